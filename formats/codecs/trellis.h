/* EXL3's geometry and constants.
 *
 * A tile's little-endian 32-bit words, each read from its top bit, form a ring. Position p of 256 ends at bit
 * (p + 1) * rate / 16, and its state is the 16 bits before that. From the lowest, the bits of p are bits
 * 0 and 3 of the input, 3 of the output, 1 and 2 of the input, and 0 to 2 of the output. */
#ifndef PT_FORMATS_CODECS_TRELLIS_H
#define PT_FORMATS_CODECS_TRELLIS_H

#include "formats/codecs/fields.h"
#include "geometry/types.h"

enum {
    TILE_SIDE = 16,
    TILE_STATES = TILE_SIDE * TILE_SIDE,
    BLOCK_SIDE = 128,
    BLOCK_TILES = BLOCK_SIDE / TILE_SIDE, /* along one side */
    MAX_TILE_BYTES = 256,
};

/* Each codebook starts by hashing the state, modulo 2^32. */
#define MULTIPLIER_3INST 89226354U
#define INCREMENT_3INST 64248484U
#define MULTIPLIER_MCG 0xCBAC1FEDU
#define MULTIPLIER_MUL1 0x83DCD12DU

static inline uint32_t codebook_multiplier(enum pt_codebook codebook)
{
    return codebook == PT_CODEBOOK_MUL1  ? MULTIPLIER_MUL1
           : codebook == PT_CODEBOOK_MCG ? MULTIPLIER_MCG
                                         : MULTIPLIER_3INST;
}

static inline uint32_t codebook_increment(enum pt_codebook codebook)
{
    return codebook == PT_CODEBOOK_3INST ? INCREMENT_3INST : 0;
}

/* 3inst and mcg add the hash's halves as f16s, after (half & HALF_KEPT) ^ HALF_FLIPPED. Their values are
 * multiples of 2^-13. mul1 takes MUL1_SLOPE * (the sum of the hash's bytes) + MUL1_OFFSET units of 2^-17. */
enum { HALF_KEPT = 0x8FFF, HALF_FLIPPED = 0x3B60, MUL1_SLOPE = 887, MUL1_OFFSET = -452608 };

/* Values are below 4, so 2^19 units, and 12 of the Hadamard transform's 14 stages fit int32. */
static inline float codebook_unit(bool is_mul1)
{
    return is_mul1 ? 0x1p-17F : 0x1p-13F;
}

#endif
