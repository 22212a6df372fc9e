/* The decoders of this folder are written once for every vector level, in the words of that level's codes.h
 * and unpack.h. A build has one such level, chosen by its architecture.
 *
 * They gather 32 codes, a byte each, and widen and scale them on the way out. Where a term is added the
 * products are exact, so a fused multiply-add changes no bit. */
#ifndef PT_FORMATS_CODECS_VECTOR_CODES_H
#define PT_FORMATS_CODECS_VECTOR_CODES_H

#if defined(__aarch64__)
#include "formats/codecs/neon/unpack.h"
#else
#include "formats/codecs/avx2/unpack.h"
#endif

static inline floats_8 broadcast_half(const uint8_t *source)
{
    return broadcast_half_bits(load_u16(source));
}

static inline shorts load_shorts(const void *source)
{
    shorts lanes;
    memcpy(&lanes, source, sizeof lanes);
    return lanes;
}

/* A run of 32 two-bit codes, moved to bit `place`. Each 32 bytes hold four runs, lowest pair first. */
static inline bytes_32 load_bit_pairs(const uint8_t *packed, int run, int place)
{
    return byte_fields(load_32_bytes(packed + 32 * (run / 4)), 2 * (run % 4) - place, 3 << place);
}

/* code * scale, with one scale for the first 16 codes and one for the rest */
static inline void store_scaled_halves(struct floats_32 codes, floats_8 first_scale, floats_8 second_scale,
                                       float *values)
{
    UNROLLED
    for (int i = 0; i < 4; i++)
        store_8(multiply(codes.eights[i], i < 2 ? first_scale : second_scale), values + 8 * i);
}

static inline void store_scaled(bytes_32 codes, floats_8 scale, float *values)
{
    store_scaled_halves(widen_32(codes), scale, scale, values);
}

/* code * scale + offset */
static inline void store_scaled_and_offset(struct floats_32 codes, floats_8 scale, floats_8 offset,
                                           float *values)
{
    UNROLLED
    for (int i = 0; i < 4; i++)
        store_8(multiply_add(codes.eights[i], scale, offset), values + 8 * i);
}

/* 32 codes that are stored as signed bytes. */
static inline void store_scaled_bytes(const uint8_t *codes, floats_8 scale, float *values)
{
    store_scaled_halves(widen_32_bytes(codes), scale, scale, values);
}

/* A block's group scales, worked out together. They are kept in memory, where a broadcast costs a load and
 * no shuffle. */
struct group_scales {
    _Alignas(sizeof(shorts)) float of[16];
};

static inline void set_8_scales(struct group_scales *scales, int first, floats_8 eight)
{
    store_8(eight, scales->of + first);
    __asm__("" : "+m"(*scales)); /* or the compiler turns the loads back into shuffles */
}

static inline floats_8 group_scale(const struct group_scales *scales, int group)
{
    return broadcast(scales->of[group]);
}

#endif
