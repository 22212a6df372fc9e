#include "formats/codecs/encoders.h"

#include <math.h>

#include "formats/codecs/neon/codes.h"

/* A difference is never a signalling NaN, and the instruction passes over a quiet one. */
static inline float32x4_t larger_change(float32x4_t so_far, float32x4_t before, float32x4_t after)
{
    return vmaxnmq_f32(so_far, vabdq_f32(after, before));
}

static inline floats_8 larger_changes(floats_8 so_far, floats_8 before, floats_8 after)
{
    return (floats_8){larger_change(so_far.first, before.first, after.first),
                      larger_change(so_far.second, before.second, after.second)};
}

static inline float largest_change(floats_8 changes, float other)
{
    return fmaxf(vmaxvq_f32(vmaxq_f32(changes.first, changes.second)), other);
}

static inline floats_8 load_8(const float *values)
{
    return (floats_8){vld1q_f32(values), vld1q_f32(values + 4)};
}

static inline float32x4_t canonical_nans(float32x4_t values)
{
    return vbslq_f32(vceqq_f32(values, values), values, vdupq_n_f32(float_from_bits(QUIET_NAN_BITS)));
}

float pt_vector_encode_f16(const float *restrict values, uint8_t *restrict target, size_t blocks)
{
    floats_8 changes = broadcast(0);
    for (; blocks >= 8; blocks -= 8, values += 8, target += 16) {
        floats_8 before = load_8(values);
        float16x8_t halves =
            vcvt_high_f16_f32(vcvt_f16_f32(canonical_nans(before.first)), canonical_nans(before.second));
        vst1q_u8(target, vreinterpretq_u8_f16(halves));
        changes = larger_changes(changes, before, widen_halves(halves));
    }
    return largest_change(changes, pt_portable_encode_f16(values, target, blocks));
}

static inline float32x4_t round_to_bf16(float32x4_t values)
{
    uint32x4_t bits = vreinterpretq_u32_f32(canonical_nans(values));
    return vreinterpretq_f32_u32((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000);
}

float pt_vector_encode_bf16(const float *restrict values, uint8_t *restrict target, size_t blocks)
{
    floats_8 changes = broadcast(0);
    for (; blocks >= 8; blocks -= 8, values += 8, target += 16) {
        floats_8 before = load_8(values), after = {round_to_bf16(before.first), round_to_bf16(before.second)};
        uint16x8_t tops = vuzp2q_u16(vreinterpretq_u16_f32(after.first), vreinterpretq_u16_f32(after.second));
        vst1q_u8(target, vreinterpretq_u8_u16(tops));
        changes = larger_changes(changes, before, after);
    }
    return largest_change(changes, pt_portable_encode_bf16(values, target, blocks));
}

/* The four lanes of the result are the largest sizes of four blocks, or NaN for a block that has one. */
static inline float32x4_t largest_of_blocks(const float *values)
{
    float32x4_t tops[4];
    UNROLLED
    for (size_t block = 0; block < 4; block++) {
        tops[block] = vabsq_f32(vld1q_f32(values + 32 * block));
        UNROLLED
        for (size_t i = 4; i < 32; i += 4)
            tops[block] = vmaxq_f32(tops[block], vabsq_f32(vld1q_f32(values + 32 * block + i)));
    }
    return vpmaxq_f32(vpmaxq_f32(tops[0], tops[1]), vpmaxq_f32(tops[2], tops[3]));
}

/* Eight codes, with halves rounded away from zero. */
static inline int16x8_t encode_8_codes(const float *values, float inverse, float step, floats_8 *changes)
{
    floats_8 before = load_8(values), scaled = multiply(before, broadcast(inverse));
    int32x4_t first = vcvtaq_s32_f32(scaled.first), second = vcvtaq_s32_f32(scaled.second);
    floats_8 after = multiply((floats_8){vcvtq_f32_s32(first), vcvtq_f32_s32(second)}, broadcast(step));
    *changes = larger_changes(*changes, before, after);
    return vuzp1q_s16(vreinterpretq_s16_s32(first), vreinterpretq_s16_s32(second));
}

/* Four blocks at a time, so that they share the two divisions. */
float pt_vector_encode_q8_0(const float *restrict values, uint8_t *restrict target, size_t blocks)
{
    floats_8 changes = broadcast(0);
    float odd_change = 0;
    for (; blocks >= 4; blocks -= 4, values += 128, target += 4 * Q8_0_BYTES) {
        float32x4_t exact = vdivq_f32(largest_of_blocks(values), vdupq_n_f32(127));
        if (!(vmaxvq_f32(exact) < 65504)) {
            odd_change = fmaxf(odd_change, pt_portable_encode_q8_0(values, target, 4));
            continue;
        }
        float32x4_t inverse = vdivq_f32(vdupq_n_f32(1), exact);
        float16x4_t rounded = vcvt_f16_f32(exact);
        float inverses[4];
        float steps[4];
        uint16_t halves[4];
        vst1q_f32(inverses, vbslq_f32(vcltq_f32(inverse, vdupq_n_f32(INFINITY)), inverse, vdupq_n_f32(0)));
        vst1q_f32(steps, vcvt_f32_f16(rounded));
        vst1_u16(halves, vreinterpret_u16_f16(rounded));
#pragma GCC unroll 1
        for (size_t i = 0; i < 4; i++) {
            uint8_t *block = target + Q8_0_BYTES * i;
            memcpy(block + Q8_0_D, &halves[i], sizeof *halves);
            for (size_t at = 0; at < 32; at += 16) {
                int16x8_t first = encode_8_codes(values + 32 * i + at, inverses[i], steps[i], &changes);
                int16x8_t second = encode_8_codes(values + 32 * i + at + 8, inverses[i], steps[i], &changes);
                vst1q_u8(block + Q8_0_CODES + at,
                         vuzp1q_u8(vreinterpretq_u8_s16(first), vreinterpretq_u8_s16(second)));
            }
        }
    }
    return largest_change(changes, fmaxf(odd_change, pt_portable_encode_q8_0(values, target, blocks)));
}
