/* The small floats. All but BF16 and E8M0 are first made into f16s, which the processor converts. */
#include "formats/codecs/vector/codes.h"

enum { SHORT_LANES = sizeof(shorts) / sizeof(int16_t) };

typedef void decode_16_fn(const uint8_t *source, float *values);

/* Runs `decode_16` over `bytes` of source. A short end goes through buffers, to stay within both arrays. */
INLINED void decode_in_steps(decode_16_fn *decode_16, size_t step_bytes, const uint8_t *source, size_t bytes,
                             float *values)
{
#pragma GCC unroll 2
    for (; bytes >= step_bytes; bytes -= step_bytes, source += step_bytes, values += 16)
        decode_16(source, values);
    if (bytes > 0) {
        uint8_t last_source[32] = {0};
        float last_values[16];
        memcpy(last_source, source, bytes);
        decode_16(last_source, last_values);
        memcpy(values, last_values, bytes * 16 / step_bytes * sizeof *values);
    }
}

/* An E4M3 with a zero bit put after its sign is an f16, of bias 15 in place of its own. */
static inline shorts e4m3_as_halves(shorts top_bytes)
{
    return top_bytes >> 1 & ~0x4000;
}

/* The FNUZ kinds have NaN in the place of -0. An f16 of all ones is a NaN. */
static inline shorts fnuz_nans(shorts top_bytes)
{
    return top_bytes == INT16_MIN;
}

static inline void decode_16_f16(const uint8_t *source, float *values)
{
    for (int i = 0; i < 16; i += 8)
        store_8(widen_8_halves(source + 2 * i), values + i);
}

/* The top half of a float32. */
static inline void decode_16_bf16(const uint8_t *source, float *values)
{
    for (int i = 0; i < 16; i += SHORT_LANES)
        store_bf16_lanes(load_shorts(source + 2 * i), values + i);
}

/* The top byte of an f16. */
static inline void decode_16_e5m2(const uint8_t *source, float *values)
{
    for (int i = 0; i < 16; i += SHORT_LANES)
        store_f16_lanes(load_top_bytes(source + i), 1, values + i);
}

/* Bias 7; 0x7F and 0xFF are NaN. */
static inline void decode_16_e4m3(const uint8_t *source, float *values)
{
    for (int i = 0; i < 16; i += SHORT_LANES) {
        shorts halves = e4m3_as_halves(load_top_bytes(source + i));
        store_f16_lanes(halves | ((halves & 0x7F << 7) == 0x7F << 7), 0x1p8F, values + i);
    }
}

/* Bias 8. */
static inline void decode_16_e4m3fnuz(const uint8_t *source, float *values)
{
    for (int i = 0; i < 16; i += SHORT_LANES) {
        shorts bytes = load_top_bytes(source + i);
        store_f16_lanes(e4m3_as_halves(bytes) | fnuz_nans(bytes), 0x1p7F, values + i);
    }
}

/* Bias 16, and the top exponent is finite, so the f16 must be halved before it is converted: by taking 1 from
 * the exponent or, where the result is subnormal, half from the bits. */
static inline void decode_16_e5m2fnuz(const uint8_t *source, float *values)
{
    for (int i = 0; i < 16; i += SHORT_LANES) {
        shorts bytes = load_top_bytes(source + i);
        shorts halves = bytes - smaller_shorts((bytes & 0x7FFF) >> 1, (shorts){0} + 0x0400);
        store_f16_lanes(halves | fnuz_nans(bytes), 1, values + i);
    }
}

/* 2^(byte - 127). The top mantissa bit makes byte 0 the subnormal 2^-127, and byte 255 a NaN. */
static inline void decode_16_e8m0(const uint8_t *source, float *values)
{
    for (int i = 0; i < 16; i += SHORT_LANES) {
        shorts exponents = load_top_bytes(source + i) >> 1 & 0x7FFF;
        store_bf16_lanes(larger_shorts(exponents, (shorts){0} + 0x40) | ((exponents == 0x7F80) & 0x40),
                         values + i);
    }
}

/* Two E2M1 elements a byte, the even one in the low nibble. The table has the top byte of each as an f16. */
static inline void decode_16_f4(const uint8_t *source, float *values)
{
    static const uint8_t top_bytes[16] = {0x00, 0x38, 0x3C, 0x3E, 0x40, 0x42, 0x44, 0x46,
                                          0x80, 0xB8, 0xBC, 0xBE, 0xC0, 0xC2, 0xC4, 0xC6};
    store_chosen_halves(source, top_bytes, values);
}

#define STEPPED_DECODER(name, decode_16, block_bytes, block_elements) \
    static void name(const uint8_t *restrict source, float *restrict values, size_t blocks) \
    { \
        decode_in_steps(decode_16, 16 * (block_bytes) / (block_elements), source, (block_bytes)*blocks, \
                        values); \
    }

STEPPED_DECODER(decode_f16, decode_16_f16, 2, 1)
STEPPED_DECODER(decode_bf16, decode_16_bf16, 2, 1)
STEPPED_DECODER(decode_e5m2, decode_16_e5m2, 1, 1)
STEPPED_DECODER(decode_e4m3, decode_16_e4m3, 1, 1)
STEPPED_DECODER(decode_e4m3fnuz, decode_16_e4m3fnuz, 1, 1)
STEPPED_DECODER(decode_e5m2fnuz, decode_16_e5m2fnuz, 1, 1)
STEPPED_DECODER(decode_e8m0, decode_16_e8m0, 1, 1)
STEPPED_DECODER(decode_f4, decode_16_f4, 1, 2)

void pt_install_vector_plain(struct pt_decoders *decoders)
{
    decoders->decode[PT_F4] = decode_f4;
    decoders->decode[PT_F8_E5M2] = decode_e5m2;
    decoders->decode[PT_F8_E4M3] = decode_e4m3;
    decoders->decode[PT_F8_E8M0] = decode_e8m0;
    decoders->decode[PT_F8_E4M3FNUZ] = decode_e4m3fnuz;
    decoders->decode[PT_F8_E5M2FNUZ] = decode_e5m2fnuz;
    decoders->decode[PT_F16] = decode_f16;
    decoders->decode[PT_BF16] = decode_bf16;
}
