/* An EXL3 tile's bytes to its states, and back. */
#include "formats/codecs/neon/picker.h"

void pt_vector_states(const uint8_t *restrict tile, unsigned rate, uint16_t *restrict states)
{
    struct ring ring;
    fill_ring(&ring, tile, rate);
    struct state_picker pickers[4];
    UNROLLED
    for (uint32_t i = 0; i < 4; i++)
        pickers[i] = make_picker((uint32x4_t){0, 1, 2, 3} + 4 * i, rate);
    const uint8_t *window = ring_window(&ring);
    for (int p = 0; p < TILE_STATES; p += 16, window += rate / 8) {
        UNROLLED
        for (unsigned i = 0; i < 2; i++) {
            uint32x4_t first = pick_states(&pickers[2 * i], window + i * (rate / 16));
            uint32x4_t second = pick_states(&pickers[2 * i + 1], window + i * (rate / 16));
            vst1q_u16(states + p + 8 * i,
                      vuzp1q_u16(vreinterpretq_u16_u32(first), vreinterpretq_u16_u32(second)));
        }
    }
}

/* A state is the one before it, moved up by its symbol's bits. */
static bool obey_recurrence(const uint16_t *states, unsigned rate)
{
    unsigned even_bits = rate / 16, odd_bits = rate / 8 - even_bits;
    int16x8_t shift = vreinterpretq_s16_u32(vdupq_n_u32(even_bits | odd_bits << 16));
    uint16x8_t earlier = vld1q_u16(states + TILE_STATES - 8), changed = vdupq_n_u16(0);
#pragma GCC unroll 4
    for (int p = 0; p < TILE_STATES; p += 8) {
        uint16x8_t eight = vld1q_u16(states + p);
        changed |= vshlq_u16(vextq_u16(earlier, eight, 7), shift) ^ eight;
        earlier = eight;
    }
    return !any_bit(vreinterpretq_s16_u16(vshlq_u16(changed, -shift)));
}

/* For each of 16 bytes of the ring, the first position that ends at or after its end. */
static uint8x16_t positions_of_bytes(unsigned rate)
{
    uint16x8_t fours[4];
    UNROLLED
    for (int i = 0; i < 4; i++) {
        float32x4_t last = (float32x4_t){127, 255, 383, 511} + 512 * (float)i; /* in sixteenths of a bit */
        fours[i] = vreinterpretq_u16_u32(vcvtq_u32_f32(last / (float)rate));
    }
    return vuzp1q_u8(vreinterpretq_u8_u16(vuzp1q_u16(fours[0], fours[1])),
                     vreinterpretq_u8_u16(vuzp1q_u16(fours[2], fours[3])));
}

/* For eight positions: the shift that drops the bits after the last whole byte. */
static inline int16x8_t past_whole_bytes(int16_t first, unsigned rate)
{
    int16x8_t ends = ((int16x8_t){1, 2, 3, 4, 5, 6, 7, 8} + first) * (int16_t)rate >> 4;
    return -(ends & 7);
}

/* Each state holds the last whole byte of the ring before its end, and every byte is some state's. */
bool pt_vector_pack_states(const uint16_t *restrict states, unsigned rate, uint8_t *restrict tile)
{
    int16x8_t first_shift = past_whole_bytes(0, rate), second_shift = past_whole_bytes(8, rate);
    uint8x16_t chosen = positions_of_bytes(rate);
    struct ring ring;
    uint8_t *next = ring.bytes;
    for (int p = 0; p < TILE_STATES; p += 16, next += rate / 8) {
        uint8x16_t first = vreinterpretq_u8_u16(vshlq_u16(vld1q_u16(states + p), first_shift));
        uint8x16_t second = vreinterpretq_u8_u16(vshlq_u16(vld1q_u16(states + p + 8), second_shift));
        vst1q_u8(next, vqtbl1q_u8(vuzp1q_u8(first, second), chosen));
    }
    bool obeyed = obey_recurrence(states, rate); /* here, it gives those stores time to land */
    swap_tile(ring.bytes, rate, tile);
    return obeyed;
}
