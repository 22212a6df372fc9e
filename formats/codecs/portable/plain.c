/* The dtypes whose elements stand alone. */
#include "formats/codecs/fields.h"
#include "formats/codecs/kernels.h"

/* A decoder that reads each element as `type` and applies `convert`. */
#define ELEMENT_DECODER(name, type, convert) \
    static void name(const uint8_t *restrict source, float *restrict values, size_t count) \
    { \
        for (size_t i = 0; i < count; i++) { \
            type element; \
            memcpy(&element, source + i * sizeof element, sizeof element); \
            values[i] = convert(element); \
        } \
    }

static inline float bool_to_float(uint8_t byte)
{
    return (float)(byte != 0);
}

static inline float fp8_to_float(uint32_t byte, int mantissa_bits, int bias, bool is_nan)
{
    return float_from_bits((byte & 0x80) << 24 | widen_magnitude(byte & 0x7F, mantissa_bits, bias) |
                           (mask_if(is_nan) & QUIET_NAN_BITS));
}

/* The top byte of an f16. */
static inline float e5m2_to_float(uint32_t byte)
{
    return half_to_float(byte << 8);
}

/* No infinity; 0x7F and 0xFF are NaN. */
static inline float e4m3_to_float(uint32_t byte)
{
    return fp8_to_float(byte, 3, 7, (byte & 0x7F) == 0x7F);
}

/* The FNUZ kinds have a bias one higher, no infinity, and NaN in the place of -0. */
static inline float e4m3fnuz_to_float(uint32_t byte)
{
    return fp8_to_float(byte, 3, 8, byte == 0x80);
}

static inline float e5m2fnuz_to_float(uint32_t byte)
{
    return fp8_to_float(byte, 2, 16, byte == 0x80);
}

/* 2^(byte - 127). The top mantissa bit makes byte 0 the subnormal 2^-127, and byte 255 a NaN. */
static inline float e8m0_to_float(uint32_t byte)
{
    return float_from_bits(byte << 23 | (mask_if((uint8_t)(byte + 1) < 2) & 0x00400000));
}

/* C's conversions round once, to nearest even. */
ELEMENT_DECODER(decode_u8, uint8_t, (float))
ELEMENT_DECODER(decode_i8, int8_t, (float))
ELEMENT_DECODER(decode_u16, uint16_t, (float))
ELEMENT_DECODER(decode_i16, int16_t, (float))
ELEMENT_DECODER(decode_u32, uint32_t, (float))
ELEMENT_DECODER(decode_i32, int32_t, (float))
ELEMENT_DECODER(decode_u64, uint64_t, (float))
ELEMENT_DECODER(decode_i64, int64_t, (float))
ELEMENT_DECODER(decode_f64, double, (float))
ELEMENT_DECODER(decode_f32, uint32_t, float_from_bits)
ELEMENT_DECODER(decode_f16, uint16_t, half_to_float)
ELEMENT_DECODER(decode_bf16, uint16_t, bf16_to_float)
ELEMENT_DECODER(decode_bool, uint8_t, bool_to_float)
ELEMENT_DECODER(decode_e5m2, uint8_t, e5m2_to_float)
ELEMENT_DECODER(decode_e4m3, uint8_t, e4m3_to_float)
ELEMENT_DECODER(decode_e8m0, uint8_t, e8m0_to_float)
ELEMENT_DECODER(decode_e4m3fnuz, uint8_t, e4m3fnuz_to_float)
ELEMENT_DECODER(decode_e5m2fnuz, uint8_t, e5m2fnuz_to_float)

/* Two E2M1 elements a byte, the even one in the low nibble. */
static void decode_f4(const uint8_t *restrict source, float *restrict values, size_t bytes)
{
    static const float e2m1[16] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6, -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};
    for (size_t i = 0; i < bytes; i++) {
        values[2 * i] = e2m1[source[i] & 15];
        values[2 * i + 1] = e2m1[source[i] >> 4];
    }
}

void pt_install_portable_plain(struct pt_decoders *decoders)
{
    decoders->decode[PT_BOOL] = decode_bool;
    decoders->decode[PT_F4] = decode_f4;
    decoders->decode[PT_U8] = decode_u8;
    decoders->decode[PT_I8] = decode_i8;
    decoders->decode[PT_F8_E5M2] = decode_e5m2;
    decoders->decode[PT_F8_E4M3] = decode_e4m3;
    decoders->decode[PT_F8_E8M0] = decode_e8m0;
    decoders->decode[PT_F8_E4M3FNUZ] = decode_e4m3fnuz;
    decoders->decode[PT_F8_E5M2FNUZ] = decode_e5m2fnuz;
    decoders->decode[PT_I16] = decode_i16;
    decoders->decode[PT_U16] = decode_u16;
    decoders->decode[PT_F16] = decode_f16;
    decoders->decode[PT_BF16] = decode_bf16;
    decoders->decode[PT_I32] = decode_i32;
    decoders->decode[PT_U32] = decode_u32;
    decoders->decode[PT_F32] = decode_f32;
    decoders->decode[PT_F64] = decode_f64;
    decoders->decode[PT_I64] = decode_i64;
    decoders->decode[PT_U64] = decode_u64;
}
