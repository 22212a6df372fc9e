/* An EXL3 tile's bytes in the order of its ring, from which a vector level picks the states. */
#ifndef PT_FORMATS_CODECS_VECTOR_RING_H
#define PT_FORMATS_CODECS_VECTOR_RING_H

#include "formats/codecs/trellis.h"
#include "formats/codecs/vector/codes.h"

enum { RING_LEAD = 16 };

/* The bytes lie from RING_LEAD on. A copy of their end comes first, so that no state wraps, and spare bytes
 * follow, so that a load may start at any of them. */
struct ring {
    _Alignas(16) uint8_t bytes[RING_LEAD + MAX_TILE_BYTES + 16];
};

/* From a tile's order to the ring's, or back. */
static inline void swap_tile(const uint8_t *from, unsigned rate, uint8_t *to)
{
    for (unsigned i = 0; i < 2 * rate; i += 16)
        copy_swapped_words(from + i, to + i);
}

static inline void fill_ring(struct ring *ring, const uint8_t *tile, unsigned rate)
{
    copy_swapped_words(tile + 2 * rate - RING_LEAD, ring->bytes);
    swap_tile(tile, rate, ring->bytes + RING_LEAD);
}

/* A window is 16 bytes that hold the states of eight positions. This is the first; the second is rate / 16
 * bytes on, and both recur every rate / 8 bytes. */
static inline const uint8_t *ring_window(const struct ring *ring)
{
    return ring->bytes + RING_LEAD - 2;
}

#endif
