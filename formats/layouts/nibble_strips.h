/* Turning 4-bit codes that are packed eight rows to a word into rows, and back. */
#ifndef PT_FORMATS_LAYOUTS_NIBBLE_STRIPS_H
#define PT_FORMATS_LAYOUTS_NIBBLE_STRIPS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "formats/layouts/shuffles.h"

enum { OCTET = 8, STRIP_COLUMNS = 32, STRIP_BYTES = OCTET * STRIP_COLUMNS / 2 };

/* A strip is 8 rows by 32 columns of codes. */
struct strip {
    bytes16 vectors[OCTET];
};

/* Rotates the 7-bit index of each byte left by one. */
static inline struct strip interleave(struct strip in)
{
    struct strip out;
#pragma GCC unroll 4
    for (size_t i = 0; i < OCTET / 2; i++)
        interleave_items(in.vectors[i], in.vectors[i + OCTET / 2], 1, &out.vectors[2 * i]);
    return out;
}

/* Between two columns' words, whose bytes pair rows, and eight bytes that pair the columns, for rows 0, 2, 4,
 * 6, 1, 3, 5, 7. It is its own inverse. */
static inline bytes16 exchange_nibbles(bytes16 bytes)
{
    words2 words = (words2)bytes;
    words2 moved = ((words >> 28) ^ words) & 0xF0F0F0F0U;
    return (bytes16)(words ^ moved ^ (moved << 28));
}

/* Nibble n of a word is row n; or, in AWQ's order, the even rows come first and then the odd. */
static inline size_t row_of_vector(size_t vector, bool awq_order)
{
    size_t nibble = vector % 4 * 2 + vector / 4;
    return awq_order ? nibble % 4 * 2 + nibble / 4 : nibble;
}

static inline void unpack_strip(const uint8_t *words, uint8_t *first_row, size_t row_bytes, size_t rows,
                                bool awq_order)
{
    struct strip strip;
#pragma GCC unroll 8
    for (size_t i = 0; i < OCTET; i++) {
        bytes16 loaded;
        memcpy(&loaded, words + i * sizeof loaded, sizeof loaded);
        strip.vectors[i] = exchange_nibbles(loaded);
    }
    strip = interleave(interleave(interleave(interleave(strip))));
#pragma GCC unroll 8
    for (size_t i = 0; i < OCTET; i++) {
        if (row_of_vector(i, awq_order) < rows)
            memcpy(first_row + row_of_vector(i, awq_order) * row_bytes, &strip.vectors[i], sizeof(bytes16));
    }
}

static inline void repack_strip(uint8_t *words, const uint8_t *first_row, size_t row_bytes, size_t rows,
                                bool awq_order)
{
    struct strip strip = {0};
#pragma GCC unroll 8
    for (size_t i = 0; i < OCTET; i++) {
        if (row_of_vector(i, awq_order) < rows)
            memcpy(&strip.vectors[i], first_row + row_of_vector(i, awq_order) * row_bytes, sizeof(bytes16));
    }
    strip = interleave(interleave(interleave(strip)));
#pragma GCC unroll 8
    for (size_t i = 0; i < OCTET; i++) {
        bytes16 exchanged = exchange_nibbles(strip.vectors[i]);
        memcpy(words + i * sizeof exchanged, &exchanged, sizeof exchanged);
    }
}

#endif
