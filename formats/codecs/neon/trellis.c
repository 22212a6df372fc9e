/* EXL3 blocks to their final weights. There are registers enough to take a run from its bits to the strip. */
#include "formats/codecs/neon/picker.h"

#define LANES 4
#define MULTIPLY_ADD(a, b, c) vfmaq_f32(c, a, b)
#include "formats/codecs/hadamard.h"

/* In the codebook's units. */
INLINED ints look_up_states(enum pt_codebook codebook, uint32x4_t states)
{
    uint32x4_t hashes = states * codebook_multiplier(codebook) + codebook_increment(codebook);
    if (codebook == PT_CODEBOOK_MUL1) {
        float32x4_t sums = vcvtq_f32_u32(vpaddlq_u16(vpaddlq_u8(vreinterpretq_u8_u32(hashes))));
        return round_like_half(vfmaq_n_f32(vdupq_n_f32(MUL1_OFFSET), sums, MUL1_SLOPE), 1);
    }
    floats_8 halves =
        widen_halves(vreinterpretq_f16_u16((vreinterpretq_u16_u32(hashes) & HALF_KEPT) ^ HALF_FLIPPED));
    return round_like_half(vpaddq_f32(halves.first, halves.second), 1 / codebook_unit(false));
}

INLINED void fill_strip(const struct pt_trellis_block *block, enum pt_codebook codebook, int index,
                        struct strip *strip)
{
    unsigned rate = block->rate;
    struct state_picker pickers[4]; /* the even and the odd positions of two windows */
    UNROLLED
    for (uint32_t i = 0; i < 4; i++)
        pickers[i] = make_picker((uint32x4_t){0, 2, 4, 6} + (8 * (i / 2) + i % 2), rate);
    /* All are filled first, as a load that spans two recent stores stalls. */
    struct ring rings[BLOCK_TILES];
    for (int tile = 0; tile < BLOCK_TILES; tile++)
        fill_ring(&rings[tile], tile_of_strip(block, index, tile), rate);
    for (int tile = 0; tile < BLOCK_TILES; tile++) {
        const uint8_t *first = ring_window(&rings[tile]);
        for (int run = 0; run < TILE_STATES / RUN_STATES; run++, first += rate / 4) {
            ints x[RUN_VECTORS];
            UNROLLED
            for (unsigned i = 0; i < RUN_VECTORS; i++) {
                const uint8_t *window = first + i / 4 * (rate / 8) + i / 2 % 2 * (rate / 16);
                x[i] = look_up_states(codebook, pick_states(&pickers[i % 4], window) & 0xFFFF);
            }
            butterflies(x, RUN_VECTORS, 4);
            place_run(x, tile, run, strip);
        }
    }
}

void pt_vector_trellis(const struct pt_trellis_block *block, float *restrict values)
{
    decode_by_strips(fill_strip, block, values);
}
