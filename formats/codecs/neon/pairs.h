/* The operations of portable/pairs.h in NEON. One register has the first number of every pair. */
#ifndef PT_FORMATS_CODECS_NEON_PAIRS_H
#define PT_FORMATS_CODECS_NEON_PAIRS_H

#include "formats/codecs/neon/lanes.h"

typedef struct {
    int16x8_t first, second;
} pairs;

typedef struct {
    int32x4_t low, high;
} totals;

INLINED pairs all_pairs(int16_t value)
{
    return (pairs){vdupq_n_s16(value), vdupq_n_s16(value)};
}

INLINED int16x8_t nearest_shorts(lanes value)
{
    return vmovn_high_s32(vmovn_s32(vcvtnq_s32_f32(value.low)), vcvtnq_s32_f32(value.high));
}

INLINED pairs pair_up(lanes first, lanes second)
{
    return (pairs){nearest_shorts(first), nearest_shorts(second)};
}

INLINED pairs add_pairs(pairs a, pairs b)
{
    return (pairs){vaddq_s16(a.first, b.first), vaddq_s16(a.second, b.second)};
}

INLINED pairs subtract_pairs(pairs a, pairs b)
{
    return (pairs){vsubq_s16(a.first, b.first), vsubq_s16(a.second, b.second)};
}

INLINED pairs lesser_pairs(pairs a, pairs b)
{
    return (pairs){vminq_s16(a.first, b.first), vminq_s16(a.second, b.second)};
}

INLINED pairs greater_pairs(pairs a, pairs b)
{
    return (pairs){vmaxq_s16(a.first, b.first), vmaxq_s16(a.second, b.second)};
}

INLINED pairs magnitude_pairs(pairs value)
{
    return (pairs){vabsq_s16(value.first), vabsq_s16(value.second)};
}

INLINED pairs mask_pairs(pairs value, pairs mask)
{
    return (pairs){value.first & mask.first, value.second & mask.second};
}

INLINED pairs shift_up(pairs value, int bits)
{
    int16x8_t count = vdupq_n_s16((int16_t)bits);
    return (pairs){vshlq_s16(value.first, count), vshlq_s16(value.second, count)};
}

INLINED pairs shift_down(pairs value, int bits)
{
    return shift_up(value, -bits);
}

INLINED pairs scale_pairs(pairs a, pairs b)
{
    return (pairs){vqrdmulhq_s16(a.first, b.first), vqrdmulhq_s16(a.second, b.second)};
}

INLINED int16x8_t look_up_eight(int8x16_t entries, int16x8_t index)
{
    return vreinterpretq_s16_s8(vqtbl1q_s8(entries, vreinterpretq_u8_s16(index | 0x80)));
}

INLINED pairs look_up_pairs(const int8_t table[16], pairs index)
{
    int8x16_t entries = vld1q_s8(table);
    return (pairs){look_up_eight(entries, index.first), look_up_eight(entries, index.second)};
}

INLINED totals no_totals(void)
{
    return (totals){vdupq_n_s32(0), vdupq_n_s32(0)};
}

INLINED totals add_products(totals sum, pairs a, pairs b)
{
    int32x4_t low = vmlal_s16(sum.low, vget_low_s16(a.first), vget_low_s16(b.first));
    int32x4_t high = vmlal_high_s16(sum.high, a.first, b.first);
    return (totals){vmlal_s16(low, vget_low_s16(a.second), vget_low_s16(b.second)),
                    vmlal_high_s16(high, a.second, b.second)};
}

INLINED lanes totals_to_lanes(totals sum)
{
    return (lanes){vcvtq_f32_s32(sum.low), vcvtq_f32_s32(sum.high)};
}

#endif
