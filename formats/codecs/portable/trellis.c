/* EXL3 blocks to their final weights. */
#include "formats/codecs/kernels.h"

#define LANES 4
#include "formats/codecs/hadamard.h"

/* What a tile's values are made from: the halves of each hash or, for mul1, the sum of its bytes alone. */
struct terms {
    _Alignas(words) uint16_t first[TILE_STATES], second[TILE_STATES];
};

/* In 16-bit steps, because SSE2 cannot multiply 32-bit lanes. */
INLINED void hash_tile(enum pt_codebook codebook, const uint16_t *restrict states,
                       struct terms *restrict terms)
{
    uint32_t multiplier = codebook_multiplier(codebook), increment = codebook_increment(codebook);
    for (int p = 0; p < TILE_STATES; p++) {
        uint32_t state = states[p];
        uint16_t low = (uint16_t)(state * (uint16_t)multiplier + increment);
        uint16_t carry = (uint16_t)((state * (uint16_t)multiplier >> 16) + (low < (uint16_t)increment));
        uint16_t high = (uint16_t)(state * (multiplier >> 16) + (increment >> 16) + carry);
        if (codebook == PT_CODEBOOK_MUL1) {
            terms->first[p] = (uint16_t)((low & 0xFF) + (low >> 8) + (high & 0xFF) + (high >> 8));
        } else {
            terms->first[p] = low;
            terms->second[p] = high;
        }
    }
}

/* The f16 that the top half of each lane stands for, times 2^12. Its exponent is 12 to 15, so it widens by a
 * shift and a change of bias. */
INLINED floats widen_hashes(words hashes)
{
    uint32_t kept = 0x80000000 | (HALF_KEPT & 0x7FFF) << 13;
    return (floats)(((words)((ints)hashes >> 3) & kept) ^ ((HALF_FLIPPED << 13) + ((127 - 15 + 12) << 23)));
}

/* The even or odd positions of the eight from `p`, in the codebook's units. */
INLINED ints add_terms(enum pt_codebook codebook, const struct terms *terms, int p, int odd)
{
    words first = (words) * (const stored_ints *)(terms->first + p);
    if (codebook == PT_CODEBOOK_MUL1) {
        floats sums = __builtin_convertvector((ints)(odd ? first >> 16 : first & 0xFFFF), floats);
        return round_like_half(sums * (float)MUL1_SLOPE + (float)MUL1_OFFSET, 1);
    }
    words second = (words) * (const stored_ints *)(terms->second + p);
    int up = odd ? 0 : 16;
    return round_like_half(widen_hashes(first << up) + widen_hashes(second << up),
                           0x1p-12F / codebook_unit(false));
}

INLINED void fill_strip(const struct pt_trellis_block *block, enum pt_codebook codebook, int index,
                        struct strip *strip)
{
    for (int tile = 0; tile < BLOCK_TILES; tile++) {
        uint16_t states[TILE_STATES];
        struct terms terms;
        pt_portable_states(tile_of_strip(block, index, tile), block->rate, states);
        hash_tile(codebook, states, &terms);
        for (int run = 0; run < TILE_STATES / RUN_STATES; run++) {
            ints x[RUN_VECTORS];
            UNROLLED
            for (int i = 0; i < RUN_VECTORS; i++)
                x[i] = add_terms(codebook, &terms, RUN_STATES * run + 8 * (i / 2), i % 2);
            butterflies(x, RUN_VECTORS, 4);
            place_run(x, tile, run, strip);
        }
    }
}

void pt_portable_trellis(const struct pt_trellis_block *block, float *restrict values)
{
    decode_by_strips(fill_strip, block, values);
}
