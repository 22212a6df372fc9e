/* The operations of portable/lanes.h in NEON, on two registers. */
#ifndef PT_FORMATS_CODECS_NEON_LANES_H
#define PT_FORMATS_CODECS_NEON_LANES_H

#include <arm_neon.h>
#include <stddef.h>

#include "formats/codecs/fields.h"
#include "formats/codecs/unrolling.h"

typedef struct {
    float32x4_t low, high;
} lanes;

typedef struct {
    uint32x4_t low, high;
} lane_mask;

INLINED lanes all(float value)
{
    return (lanes){vdupq_n_f32(value), vdupq_n_f32(value)};
}

INLINED lanes load_lanes(const float *source)
{
    return (lanes){vld1q_f32(source), vld1q_f32(source + 4)};
}

INLINED void store_lanes(lanes value, float *target)
{
    vst1q_f32(target, value.low);
    vst1q_f32(target + 4, value.high);
}

INLINED void store_integers(lanes value, int32_t *target)
{
    vst1q_s32(target, vcvtq_s32_f32(value.low));
    vst1q_s32(target + 4, vcvtq_s32_f32(value.high));
}

INLINED float first_lane(lanes value)
{
    return vgetq_lane_f32(value.low, 0);
}

INLINED lanes add(lanes a, lanes b)
{
    return (lanes){vaddq_f32(a.low, b.low), vaddq_f32(a.high, b.high)};
}

INLINED lanes subtract(lanes a, lanes b)
{
    return (lanes){vsubq_f32(a.low, b.low), vsubq_f32(a.high, b.high)};
}

INLINED lanes multiply(lanes a, lanes b)
{
    return (lanes){vmulq_f32(a.low, b.low), vmulq_f32(a.high, b.high)};
}

INLINED lanes divide(lanes a, lanes b)
{
    return (lanes){vdivq_f32(a.low, b.low), vdivq_f32(a.high, b.high)};
}

INLINED lanes square_root(lanes value)
{
    return (lanes){vsqrtq_f32(value.low), vsqrtq_f32(value.high)};
}

INLINED lanes magnitude(lanes value)
{
    return (lanes){vabsq_f32(value.low), vabsq_f32(value.high)};
}

INLINED lane_mask less(lanes a, lanes b)
{
    return (lane_mask){vcltq_f32(a.low, b.low), vcltq_f32(a.high, b.high)};
}

INLINED lane_mask equal(lanes a, lanes b)
{
    return (lane_mask){vceqq_f32(a.low, b.low), vceqq_f32(a.high, b.high)};
}

INLINED bool any_lane(lane_mask mask)
{
    return vmaxvq_u32(vorrq_u32(mask.low, mask.high)) != 0;
}

INLINED lanes choose(lane_mask mask, lanes if_set, lanes if_clear)
{
    return (lanes){vbslq_f32(mask.low, if_set.low, if_clear.low),
                   vbslq_f32(mask.high, if_set.high, if_clear.high)};
}

INLINED lanes lesser(lanes a, lanes b)
{
    return (lanes){vminq_f32(a.low, b.low), vminq_f32(a.high, b.high)};
}

INLINED lanes greater(lanes a, lanes b)
{
    return (lanes){vmaxq_f32(a.low, b.low), vmaxq_f32(a.high, b.high)};
}

INLINED lanes swap_fours(lanes value)
{
    return (lanes){value.high, value.low};
}

INLINED lanes swap_twos(lanes value)
{
    return (lanes){vextq_f32(value.low, value.low, 2), vextq_f32(value.high, value.high, 2)};
}

INLINED lanes swap_ones(lanes value)
{
    return (lanes){vrev64q_f32(value.low), vrev64q_f32(value.high)};
}

INLINED lanes nearest_half(lanes value)
{
    return (lanes){vcvt_f32_f16(vcvt_f16_f32(value.low)), vcvt_f32_f16(vcvt_f16_f32(value.high))};
}

/* Transposes the low halves of four rows, and their high halves. */
INLINED void transpose_halves(lanes rows[4], lanes columns[4])
{
    UNROLLED
    for (int round = 0; round < 2; round++) {
        UNROLLED
        for (size_t j = 0; j < 2; j++) {
            lanes a = rows[j];
            lanes b = rows[j + 2];
            columns[2 * j] = (lanes){vzip1q_f32(a.low, b.low), vzip1q_f32(a.high, b.high)};
            columns[2 * j + 1] = (lanes){vzip2q_f32(a.low, b.low), vzip2q_f32(a.high, b.high)};
        }
        memcpy(rows, columns, 4 * sizeof *rows);
    }
}

INLINED void store_halves(lanes value, uint16_t *target)
{
    vst1q_u16(target, vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(value.low), value.high)));
}

INLINED void load_four_columns(const float *source, size_t stride, lanes columns[4])
{
    lanes rows[4];
    UNROLLED
    for (size_t j = 0; j < 4; j++)
        rows[j] = (lanes){vld1q_f32(source + j * stride), vld1q_f32(source + (j + 4) * stride)};
    transpose_halves(rows, columns);
}

INLINED void store_bytes(lanes first, lanes second, uint8_t *target)
{
    uint16x8_t low = vmovn_high_u32(vmovn_u32(vcvtnq_u32_f32(first.low)), vcvtnq_u32_f32(first.high));
    uint16x8_t high = vmovn_high_u32(vmovn_u32(vcvtnq_u32_f32(second.low)), vcvtnq_u32_f32(second.high));
    vst1q_u8(target, vmovn_high_u16(vmovn_u16(low), high));
}

INLINED float32x4_t four_nearest_entries(int8x16_t entries, float32x4_t index)
{
    int8x16_t found = vqtbl1q_s8(entries, vreinterpretq_u8_s32(vshlq_n_s32(vcvtnq_s32_f32(index), 24)));
    return vcvtq_f32_s32(vshrq_n_s32(vreinterpretq_s32_s8(found), 24));
}

INLINED lanes nearest_entry(const int8_t table[16], lanes index)
{
    int8x16_t entries = vld1q_s8(table);
    return (lanes){four_nearest_entries(entries, index.low), four_nearest_entries(entries, index.high)};
}

INLINED void gather_four_columns(const uint32_t *table, const int32_t starts[8], lanes columns[4])
{
    lanes rows[4];
    UNROLLED
    for (size_t j = 0; j < 4; j++)
        rows[j] = (lanes){vreinterpretq_f32_u32(vld1q_u32(table + starts[j])),
                          vreinterpretq_f32_u32(vld1q_u32(table + starts[j + 4]))};
    transpose_halves(rows, columns);
}

INLINED lanes masked_integer(lanes bits, int32_t mask)
{
    return (lanes){vcvtq_f32_s32(vandq_s32(vreinterpretq_s32_f32(bits.low), vdupq_n_s32(mask))),
                   vcvtq_f32_s32(vandq_s32(vreinterpretq_s32_f32(bits.high), vdupq_n_s32(mask)))};
}

#endif
