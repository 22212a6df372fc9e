/* NEON's loads, arithmetic and stores, under the names that avx2/codes.h also gives. All are in ARMv8.0-A.
 * What is one register there is a pair here. */
#ifndef PT_FORMATS_CODECS_NEON_CODES_H
#define PT_FORMATS_CODECS_NEON_CODES_H

#include <arm_neon.h>

#include "formats/codecs/kernels.h"
#include "formats/codecs/layouts.h"
#include "formats/codecs/unrolling.h"

typedef struct {
    uint8x16_t first, second;
} bytes_32;

typedef struct {
    float32x4_t first, second;
} floats_8;

struct floats_32 {
    floats_8 eights[4];
};

/* One register of 16-bit lanes, which takes C's operators. */
typedef int16x8_t shorts;

static inline bytes_32 load_32_bytes(const uint8_t *source)
{
    return (bytes_32){vld1q_u8(source), vld1q_u8(source + 16)};
}

/* The intrinsics would need `down` to be a constant before inlining. */
static inline uint8x16_t fields_of_16(uint8x16_t bytes, int down, int mask)
{
    uint8x16_t moved = down >= 0 ? bytes >> down : bytes << -down;
    return down > 0 && mask == 0xFF >> down ? moved : vandq_u8(moved, vdupq_n_u8((uint8_t)mask));
}

/* The field of each byte under `mask`, moved `down` bits; up if that is negative. */
static inline bytes_32 byte_fields(bytes_32 bytes, int down, int mask)
{
    return (bytes_32){fields_of_16(bytes.first, down, mask), fields_of_16(bytes.second, down, mask)};
}

static inline bytes_32 join_bits(bytes_32 a, bytes_32 b)
{
    return (bytes_32){vorrq_u8(a.first, b.first), vorrq_u8(a.second, b.second)};
}

/* `bits` in each byte whose mask is clear, else 0. */
static inline bytes_32 bits_unless(bytes_32 masks, int bits)
{
    uint8x16_t each = vdupq_n_u8((uint8_t)bits);
    return (bytes_32){vbicq_u8(each, masks.first), vbicq_u8(each, masks.second)};
}

static inline bytes_32 subtract_zero(bytes_32 codes, int zero)
{
    uint8x16_t each = vdupq_n_u8((uint8_t)zero);
    return (bytes_32){vsubq_u8(codes.first, each), vsubq_u8(codes.second, each)};
}

static inline bytes_32 look_up(const int8_t levels[16], bytes_32 nibbles)
{
    uint8x16_t table = vreinterpretq_u8_s8(vld1q_s8(levels));
    return (bytes_32){vqtbl1q_u8(table, nibbles.first), vqtbl1q_u8(table, nibbles.second)};
}

static inline floats_8 broadcast(float value)
{
    return (floats_8){vdupq_n_f32(value), vdupq_n_f32(value)};
}

static inline floats_8 broadcast_half_bits(uint16_t half)
{
    float32x4_t four = vcvt_f32_f16(vreinterpret_f16_u16(vdup_n_u16(half)));
    return (floats_8){four, four};
}

static inline floats_8 add(floats_8 a, floats_8 b)
{
    return (floats_8){vaddq_f32(a.first, b.first), vaddq_f32(a.second, b.second)};
}

static inline floats_8 multiply(floats_8 a, floats_8 b)
{
    return (floats_8){vmulq_f32(a.first, b.first), vmulq_f32(a.second, b.second)};
}

/* a * b + c, rounded once */
static inline floats_8 multiply_add(floats_8 a, floats_8 b, floats_8 c)
{
    return (floats_8){vfmaq_f32(c.first, a.first, b.first), vfmaq_f32(c.second, a.second, b.second)};
}

static inline void store_8(floats_8 eight, float *values)
{
    vst1q_f32(values, eight.first);
    vst1q_f32(values + 4, eight.second);
}

static inline floats_8 widen_shorts(int16x8_t codes)
{
    return (floats_8){vcvtq_f32_s32(vmovl_s16(vget_low_s16(codes))), vcvtq_f32_s32(vmovl_high_s16(codes))};
}

static inline floats_8 widen_8_bytes(const void *codes)
{
    return widen_shorts(vmovl_s8(vld1_s8(codes)));
}

/* Four signed bytes from `first` on. One look-up puts each at the top of a lane, and the conversion divides
 * by 2^24 for nothing. */
static inline float32x4_t widen_4(uint8x16_t codes, uint32_t first)
{
    uint32x4_t places = ((uint32x4_t){0, 1, 2, 3} + first) << 24 | 0xFFFFFF;
    return vcvtq_n_f32_s32(vreinterpretq_s32_u8(vqtbl1q_u8(codes, vreinterpretq_u8_u32(places))), 24);
}

static inline floats_8 widen_8(uint8x16_t codes, uint32_t first)
{
    return (floats_8){widen_4(codes, first), widen_4(codes, first + 4)};
}

static inline struct floats_32 widen_32(bytes_32 codes)
{
    return (struct floats_32){{widen_8(codes.first, 0), widen_8(codes.first, 8), widen_8(codes.second, 0),
                               widen_8(codes.second, 8)}};
}

static inline struct floats_32 widen_32_bytes(const uint8_t *codes)
{
    return widen_32(load_32_bytes(codes));
}

static inline floats_8 widen_halves(float16x8_t halves)
{
    return (floats_8){vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)};
}

static inline floats_8 widen_8_halves(const uint8_t *source)
{
    return widen_halves(vreinterpretq_f16_u8(vld1q_u8(source)));
}

/* A byte at the top of each lane. */
static inline shorts load_top_bytes(const uint8_t *source)
{
    return vreinterpretq_s16_u16(vshll_n_u8(vld1_u8(source), 8));
}

static inline shorts smaller_shorts(shorts a, shorts b)
{
    return vminq_s16(a, b);
}

static inline shorts larger_shorts(shorts a, shorts b)
{
    return vmaxq_s16(a, b);
}

static inline bool any_bit(shorts lanes)
{
    return vmaxvq_u32(vreinterpretq_u32_s16(lanes)) != 0;
}

/* Each lane as an f16, times `factor`. */
static inline void store_f16_lanes(shorts lanes, float factor, float *values)
{
    store_8(multiply(widen_halves(vreinterpretq_f16_s16(lanes)), broadcast(factor)), values);
}

/* Each lane as the top half of a float32. */
static inline void store_bf16_lanes(shorts lanes, float *values)
{
    vst1q_f32(values, vreinterpretq_f32_s16(vzip1q_s16(vdupq_n_s16(0), lanes)));
    vst1q_f32(values + 4, vreinterpretq_f32_s16(vzip2q_s16(vdupq_n_s16(0), lanes)));
}

/* 16 bytes, with each 32-bit word reversed. */
static inline void copy_swapped_words(const uint8_t *from, uint8_t *to)
{
    vst1q_u8(to, vrev32q_u8(vld1q_u8(from)));
}

#endif
