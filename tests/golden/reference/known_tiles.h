/* Known answers for .fconst tiles: a 128 x 256 matrix given by formula, in each of the four kinds of tile.
 * AMD's published packers produce the same bytes for groups of 128. */
#ifndef PT_TESTS_GOLDEN_REFERENCE_KNOWN_TILES_H
#define PT_TESTS_GOLDEN_REFERENCE_KNOWN_TILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { KNOWN_ROWS = 128, KNOWN_COLUMNS = 256, KNOWN_ROW = 109, KNOWN_COLUMN = 201, KNOWN_TILE_KINDS = 4 };

/* The offsets and the weight are those of (KNOWN_ROW, KNOWN_COLUMN), in the up matrix if fused. */
static const struct known_tiles {
    size_t group;
    bool fused;
    size_t cell, lead, bytes, code_at, zero_at, scale_at;
    uint32_t crc32;
    float weight;
} known_tiles[KNOWN_TILE_KINDS] = {
    {128, false, 2176, 4352, 26112, 24742, 25990, 26074, 0xbfdd568d, 0.32080078125F},
    {128, true, 4288, 8576, 51456, 50022, 51286, 51418, 0xa70dbf8b, -1.181640625F},
    {32, false, 640, 2560, 25600, 23846, 24198, 24282, 0x0ffe2f11, 448.0F},
    {32, true, 1216, 4864, 48640, 45670, 46038, 46170, 0x60be7540, -1125.0F},
};

/* `up` is 1 for the second matrix of a fused tile. */
static inline uint8_t known_code(size_t row, size_t column, size_t up)
{
    return (7 * row + 13 * column + row * column / 5 + 3 * up) % 16;
}

static inline uint8_t known_zero(size_t row, size_t group, size_t up)
{
    return (5 * row + 3 * group + row / 16 + up) % 16;
}

static inline uint16_t known_scale_bits(size_t row, size_t group, size_t up)
{
    return (uint16_t)(0x3C00 + 2 * row + 257 * group + up);
}

/* For groups of 128; the others have no bias. */
static inline uint16_t known_bias_bits(size_t row, size_t up)
{
    return (uint16_t)(0x3F00 + row + 128 * up);
}

/* The CRC-32 of zlib. */
static inline uint32_t known_crc32(const uint8_t *bytes, size_t size)
{
    uint32_t crc = 0xFFFFFFFF;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
    }
    return ~crc;
}

#endif
