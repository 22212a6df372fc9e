/* An EXL3 tile's bytes to its states, and back. */
#include "formats/codecs/kernels.h"
#include "formats/codecs/trellis.h"
#include "formats/codecs/unrolling.h"

/* Inlined with a constant rate, so that every shift is a constant. */
#define FOR_EACH_RATE(X) X(16) X(24) X(32) X(40) X(48) X(56) X(64) X(80) X(96) X(112) X(128)

/* At every rate, this many positions fill whole words. */
enum { PERIOD = 64 };

INLINED void unpack_at(const uint8_t *restrict tile, unsigned rate, uint16_t *restrict states)
{
    uint64_t window = load_u32(tile + 2 * rate - 4);
    for (int period = 0; period < TILE_STATES / PERIOD; period++, states += PERIOD) {
#pragma GCC unroll 64
        for (unsigned p = 0; p < PERIOD; p++) {
            unsigned start = p * rate / 16, end = (p + 1) * rate / 16;
            if ((end + 31) / 32 != (start + 31) / 32) {
                window = window << 32 | load_u32(tile);
                tile += 4;
            }
            states[p] = (uint16_t)(window >> (0U - end) % 32);
        }
    }
}

/* A state is the one before it, moved up by its symbol's bits. Zero if this one is. */
static inline uint16_t misfit(unsigned before, unsigned state, unsigned symbol_bits)
{
    return (uint16_t)((before << symbol_bits ^ state) & ~0U << symbol_bits);
}

INLINED bool obey_recurrence(const uint16_t *states, unsigned rate)
{
    unsigned even_bits = rate / 16, odd_bits = rate / 8 - even_bits;
    uint16_t broken = misfit(states[TILE_STATES - 1], states[0], even_bits);
    for (int p = 2; p < TILE_STATES; p += 2)
        broken |= misfit(states[p - 1], states[p], even_bits);
    for (int p = 1; p < TILE_STATES; p += 2)
        broken |= misfit(states[p - 1], states[p], odd_bits);
    return broken == 0;
}

/* Under the recurrence every second state ends with both symbols. */
INLINED bool pack_at(const uint16_t *restrict states, unsigned rate, uint8_t *restrict tile)
{
    unsigned pair_bits = rate / 8;
    uint64_t window = 0;
    for (int first = 0; first < TILE_STATES; first += PERIOD) {
#pragma GCC unroll 32
        for (unsigned pair = 0; pair < PERIOD / 2; pair++) {
            unsigned end = (pair + 1) * pair_bits;
            window = window << pair_bits | (states[first + 2 * pair + 1] & ((1U << pair_bits) - 1));
            if (end % 32 < pair_bits) {
                uint32_t word = (uint32_t)(window >> end % 32);
                memcpy(tile, &word, sizeof word);
                tile += sizeof word;
            }
        }
    }
    return obey_recurrence(states, rate);
}

void pt_portable_states(const uint8_t *restrict tile, unsigned rate, uint16_t *restrict states)
{
#define UNPACK(constant) \
    if (rate == (constant)) \
        unpack_at(tile, constant, states);
    FOR_EACH_RATE(UNPACK)
}

bool pt_portable_pack_states(const uint16_t *restrict states, unsigned rate, uint8_t *restrict tile)
{
#define PACK(constant) \
    if (rate == (constant)) \
        return pack_at(states, constant, tile);
    FOR_EACH_RATE(PACK)
    return false;
}
