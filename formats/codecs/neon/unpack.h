/* The packings that each level undoes in a way of its own, under the names that avx2/unpack.h also gives. */
#ifndef PT_FORMATS_CODECS_NEON_UNPACK_H
#define PT_FORMATS_CODECS_NEON_UNPACK_H

#include "formats/codecs/neon/codes.h"

static inline uint8x16_t broadcast_u32(const uint8_t *source)
{
    return vreinterpretq_u8_u32(vdupq_n_u32(load_u32(source)));
}

static inline uint8x16_t join_words(uint64_t first, uint64_t second)
{
    return vreinterpretq_u8_u64((uint64x2_t){first, second});
}

/* The low nibbles of 16 bytes, then their high nibbles. */
static inline bytes_32 load_nibbles(const uint8_t *packed)
{
    uint8x16_t bytes = vld1q_u8(packed);
    return (bytes_32){vandq_u8(bytes, vdupq_n_u8(15)), vshrq_n_u8(bytes, 4)};
}

/* The same for each 8 of the 16 bytes. */
static inline bytes_32 load_nibbles_by_eight(const uint8_t *packed)
{
    bytes_32 nibbles = load_nibbles(packed);
    uint64x2_t low = vreinterpretq_u64_u8(nibbles.first), high = vreinterpretq_u64_u8(nibbles.second);
    return (bytes_32){vreinterpretq_u8_u64(vzip1q_u64(low, high)),
                      vreinterpretq_u8_u64(vzip2q_u64(low, high))};
}

/* In load_nibbles()'s order. */
static inline struct floats_32 widen_nibbles(const uint8_t *packed)
{
    return widen_32(load_nibbles(packed));
}

/* (nibble - 8) * d */
static inline void store_centred_nibbles(const uint8_t *packed, floats_8 d, float *values)
{
    struct floats_32 wide = widen_32(subtract_zero(load_nibbles(packed), 8));
    UNROLLED
    for (int i = 0; i < 4; i++)
        store_8(multiply(wide.eights[i], d), values + 8 * i);
}

/* Byte i is -1 if bit i of the four bytes is set, else 0. */
static inline bytes_32 load_bit_masks(const uint8_t *bits)
{
    uint8x16_t word = broadcast_u32(bits), bit = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
    return (bytes_32){vtstq_u8(vqtbl1q_u8(word, join_words(0, EACH_BYTE(1))), bit),
                      vtstq_u8(vqtbl1q_u8(word, join_words(EACH_BYTE(2), EACH_BYTE(3))), bit)};
}

/* d for each set bit of four bytes, and -d for each clear one. */
static inline void store_signs(const uint8_t *bits, floats_8 d, float *values)
{
    uint32x4_t word = vreinterpretq_u32_u8(broadcast_u32(bits));
    UNROLLED
    for (int i = 0; i < 32; i += 4)
        vst1q_f32(values + i,
                  vbslq_f32(vtstq_u32(word, (uint32x4_t){1, 2, 4, 8} << i), d.first, vnegq_f32(d.first)));
}

/* Two bits - 1, for the four neighbours in each of eight bytes. Each byte is copied to its four places. */
static inline bytes_32 load_centred_pairs(const uint8_t *packed)
{
    uint8x16_t bytes = vreinterpretq_u8_u64(vdupq_n_u64(load_u64(packed)));
    uint8x16_t owner = {0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3};
    int8x16_t down = {0, -2, -4, -6, 0, -2, -4, -6, 0, -2, -4, -6, 0, -2, -4, -6};
    bytes_32 moved = {vshlq_u8(vqtbl1q_u8(bytes, owner), down), vshlq_u8(vqtbl1q_u8(bytes, owner + 4), down)};
    return subtract_zero(byte_fields(moved, 0, 3), 1);
}

/* A byte is a fraction of 256 whose base-3 digits are the trits. Tripling it drops the first. */
static inline bytes_32 drop_trit(bytes_32 fractions)
{
    return (bytes_32){fractions.first * 3, fractions.second * 3};
}

static inline uint8x16_t first_trits_of_16(uint8x16_t fractions)
{
    return vsubq_u8(vcltq_u8(fractions, vdupq_n_u8(86)), vcgtq_u8(fractions, vdupq_n_u8(170)));
}

/* The first trit, less 1: -1 below 86, and 1 above 170. */
static inline bytes_32 first_trit(bytes_32 fractions)
{
    return (bytes_32){first_trits_of_16(fractions.first), first_trits_of_16(fractions.second)};
}

/* 16 fractions, then the same less one trit. */
static inline bytes_32 load_fractions_twice(const uint8_t *packed)
{
    return (bytes_32){vld1q_u8(packed), vld1q_u8(packed) * 3};
}

/* The first 16 of `fractions`, then four copies of four more, less 0, 1, 2 and 3 trits. */
static inline bytes_32 append_four_fractions(bytes_32 fractions, const uint8_t *packed)
{
    uint8x16_t powers = {1, 1, 1, 1, 3, 3, 3, 3, 9, 9, 9, 9, 27, 27, 27, 27};
    return (bytes_32){fractions.first, vmulq_u8(broadcast_u32(packed), powers)};
}

/* Four unsigned E4M3 bytes, moved up seven bits and read as f16s; 0x7F is 0. */
static inline floats_8 widen_nvfp4_scales(const uint8_t *packed)
{
    uint8x8_t bytes = vget_low_u8(broadcast_u32(packed)), largest = vdup_n_u8(0x7F);
    uint16x8_t halves = vshll_n_u8(vand_u8(bytes, vbic_u8(largest, vceq_u8(bytes, largest))), 7);
    float32x4_t four = vcvt_f32_f16(vreinterpret_f16_u16(vget_low_u16(halves)));
    return (floats_8){four, four};
}

/* 16 nibbles, the low one of a byte first. Each chooses the top byte of an f16. */
static inline void store_chosen_halves(const uint8_t *packed, const uint8_t top_bytes[16], float *values)
{
    uint8x16_t bytes = vreinterpretq_u8_u64(vdupq_n_u64(load_u64(packed))), zeros = vdupq_n_u8(0);
    uint8x16_t nibbles = vzip1q_u8(vandq_u8(bytes, vdupq_n_u8(15)), vshrq_n_u8(bytes, 4));
    uint8x16_t tops = vqtbl1q_u8(vld1q_u8(top_bytes), nibbles);
    store_8(widen_halves(vreinterpretq_f16_u8(vzip1q_u8(zeros, tops))), values);
    store_8(widen_halves(vreinterpretq_f16_u8(vzip2q_u8(zeros, tops))), values + 8);
}

/* The first eight fields of a word. */
static inline floats_8 widen_fields(uint32_t word, int width)
{
    uint32x4_t words = vdupq_n_u32(word), mask = vdupq_n_u32((1U << width) - 1);
    int32x4_t down = (int32x4_t){0, -1, -2, -3} * width;
    return (floats_8){vcvtq_f32_u32(vandq_u32(vshlq_u32(words, down), mask)),
                      vcvtq_f32_u32(vandq_u32(vshlq_u32(words, down - 4 * width), mask))};
}

/* The top nibbles of eight u32s. */
static inline floats_8 widen_top_nibbles(const uint8_t *words)
{
    bytes_32 bytes = load_32_bytes(words);
    return (floats_8){vcvtq_f32_u32(vshrq_n_u32(vreinterpretq_u32_u8(bytes.first), 28)),
                      vcvtq_f32_u32(vshrq_n_u32(vreinterpretq_u32_u8(bytes.second), 28))};
}

/* Bits 12 to 14 of eight u16s. */
static inline floats_8 widen_iq1_s_scales(const uint8_t *words)
{
    return widen_shorts(vreinterpretq_s16_u8(vld1q_u8(words)) >> 12 & 7);
}

/* 16 bytes, each under a ninth bit from the u16 at `high`. */
static inline void join_ninth_bits(const uint8_t *low, const uint8_t *high, uint16_t *indices)
{
    uint8x16_t bytes = vld1q_u8(low), ninths = vshrq_n_u8(load_bit_masks(high).first, 7);
    vst1q_u16(indices, vreinterpretq_u16_u8(vzip1q_u8(bytes, ninths)));
    vst1q_u16(indices + 8, vreinterpretq_u16_u8(vzip2q_u8(bytes, ninths)));
}

/* A row of an IQ grid. */
typedef int8x8_t grid_row;

static inline grid_row load_row(const uint64_t *row)
{
    return vreinterpret_s8_u64(vld1_u64(row));
}

static inline grid_row join_rows(const uint32_t *first, const uint32_t *second)
{
    return vreinterpret_s8_u32((uint32x2_t){*first, *second});
}

/* The masked bytes are negated as ~x + 1. */
static inline floats_8 widen_signed_row(grid_row magnitudes, grid_row masks)
{
    return widen_shorts(vsubl_s8(veor_s8(magnitudes, masks), masks));
}

#endif
