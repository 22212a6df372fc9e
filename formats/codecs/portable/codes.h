/* The portable block decoders work in two steps, each a loop that compilers vectorise: unpack the codes to
 * one signed byte a value, then scale them. */
#ifndef PT_FORMATS_CODECS_PORTABLE_CODES_H
#define PT_FORMATS_CODECS_PORTABLE_CODES_H

#include "formats/codecs/kernels.h"
#include "formats/codecs/layouts.h"
#include "formats/codecs/unrolling.h"

static inline float load_half(const uint8_t *source)
{
    return half_to_float(load_u16(source));
}

/* `bytes` low nibbles, then the same bytes' high nibbles. */
static inline void unpack_nibbles(const uint8_t *restrict packed, int bytes, int8_t *restrict codes)
{
    KEEP_LOOP
    for (int i = 0; i < bytes; i++) {
        codes[i] = (int8_t)(packed[i] & 15);
        codes[bytes + i] = (int8_t)(packed[i] >> 4);
    }
}

/* 256 two-bit codes. Each run of 32 bytes holds four runs of 32 codes, lowest pair of bits first. */
static inline void unpack_bit_pairs(const uint8_t *restrict packed, int8_t *restrict codes)
{
    for (int run = 0; run < 2; run++, packed += 32, codes += 128) {
        for (int i = 0; i < 32; i++) {
            codes[i] = (int8_t)(packed[i] & 3);
            codes[32 + i] = (int8_t)(packed[i] >> 2 & 3);
            codes[64 + i] = (int8_t)(packed[i] >> 4 & 3);
            codes[96 + i] = (int8_t)(packed[i] >> 6);
        }
    }
}

static inline void store_eight_codes(int8_t *codes, uint64_t eight)
{
    memcpy(codes, &eight, sizeof eight);
}

/* (code - zero) * scale */
static inline void scale_codes(const int8_t *restrict codes, int count, int zero, float scale,
                               float *restrict values)
{
    KEEP_LOOP
    for (int i = 0; i < count; i++)
        values[i] = (float)(int8_t)(codes[i] - zero) * scale;
}

/* code * scale + offset. Subtracting a term is adding its negative, signed zeros included. */
static inline void scale_and_offset_codes(const int8_t *restrict codes, int count, float scale, float offset,
                                          float *restrict values)
{
    KEEP_LOOP
    for (int i = 0; i < count; i++)
        values[i] = (float)codes[i] * scale + offset;
}

/* levels[nibble] * scale, in unpack_nibbles()'s order. Look-ups do not vectorise, so the products come first.
 */
static inline void scale_levels(const uint8_t *restrict packed, int bytes, const int8_t levels[16],
                                float scale, float *restrict values)
{
    float products[16];
    for (int i = 0; i < 16; i++)
        products[i] = (float)levels[i] * scale;
    for (int i = 0; i < bytes; i++) {
        values[i] = products[packed[i] & 15];
        values[bytes + i] = products[packed[i] >> 4];
    }
}

#endif
