/* Reads an EXL3 tile's states, four at a time. */
#ifndef PT_FORMATS_CODECS_NEON_PICKER_H
#define PT_FORMATS_CODECS_NEON_PICKER_H

#include "formats/codecs/vector/ring.h"

/* A state lies in three bytes of its window. These pick them and move them down. */
struct state_picker {
    uint8x16_t bytes;
    int32x4_t shift;
};

/* For `positions` from 0 to 15, as the pattern repeats after that. All four are of one window. */
static inline struct state_picker make_picker(uint32x4_t positions, unsigned rate)
{
    uint32x4_t start = ((positions + 1) * rate >> 4) - (positions & 8) * (rate / 16);
    return (struct state_picker){vreinterpretq_u8_u32((start >> 3) * 0x010101 + 0xFF000102),
                                 vreinterpretq_s32_u32(start & 7) - 8};
}

/* The bits above the states are left as they fall. */
static inline uint32x4_t pick_states(const struct state_picker *picker, const uint8_t *window)
{
    return vshlq_u32(vreinterpretq_u32_u8(vqtbl1q_u8(vld1q_u8(window), picker->bytes)), picker->shift);
}

#endif
