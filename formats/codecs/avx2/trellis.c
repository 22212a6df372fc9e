/* EXL3 blocks to their final weights. The steps are separate loops because one long chain of dependent
 * instructions overlaps badly. */
#include "formats/codecs/avx2/picker.h"

#define LANES 8
#define MULTIPLY_ADD multiply_add
#include "formats/codecs/hadamard.h"

/* The halves of 32-bit hashes. Three 16-bit multiplications cost less than two 32-bit ones. */
struct hashes {
    __m256i low, high;
};

static inline struct hashes multiply_states(__m256i states, uint32_t multiplier)
{
    __m256i low = splat_16(multiplier), high = splat_16(multiplier >> 16);
    return (struct hashes){
        _mm256_mullo_epi16(states, low),
        _mm256_add_epi16(_mm256_mulhi_epu16(states, low), _mm256_mullo_epi16(states, high))};
}

static inline struct hashes add_to_hashes(struct hashes hashes, uint32_t increment)
{
    __m256i low = _mm256_add_epi16(hashes.low, splat_16(increment));
    __m256i no_carry = _mm256_cmpeq_epi16(_mm256_max_epu16(low, hashes.low), low);
    __m256i high = _mm256_add_epi16(hashes.high, splat_16((increment >> 16) + 1));
    return (struct hashes){low, _mm256_add_epi16(high, no_carry)};
}

static inline __m256i as_halves(__m256i hashes)
{
    return _mm256_xor_si256(_mm256_and_si256(hashes, splat_16(HALF_KEPT)), splat_16(HALF_FLIPPED));
}

/* What 16 values are made from: two f16s each or, for mul1, the sum of the hash's bytes alone. */
struct terms {
    __m256i first, second;
};

INLINED void set_terms(enum pt_codebook codebook, __m256i states, struct terms *terms)
{
    struct hashes hashes = multiply_states(states, codebook_multiplier(codebook));
    if (codebook == PT_CODEBOOK_MUL1) {
        __m256i ones = _mm256_set1_epi8(1);
        terms->first =
            _mm256_add_epi16(_mm256_maddubs_epi16(hashes.low, ones), _mm256_maddubs_epi16(hashes.high, ones));
        return;
    }
    if (codebook == PT_CODEBOOK_3INST)
        hashes = add_to_hashes(hashes, INCREMENT_3INST);
    *terms = (struct terms){as_halves(hashes.low), as_halves(hashes.high)};
}

/* The first or second eight values, in the codebook's units. */
INLINED ints add_terms(enum pt_codebook codebook, const struct terms *terms, int half)
{
    const uint8_t *first = (const uint8_t *)&terms->first + 16 * half;
    const uint8_t *second = (const uint8_t *)&terms->second + 16 * half;
    if (codebook != PT_CODEBOOK_MUL1)
        return round_like_half(add(widen_8_halves(first), widen_8_halves(second)), 1 / codebook_unit(false));
    __m256 sums = _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(load_16_bytes(first)));
    return round_like_half(multiply_add(sums, broadcast(MUL1_SLOPE), broadcast(MUL1_OFFSET)), 1);
}

/* Each eight positions have their even inputs first. */
INLINED void hash_tile(enum pt_codebook codebook, const struct state_picker *picker, const struct ring *ring,
                       unsigned rate, struct terms *terms)
{
    const uint8_t *window = ring_window(ring);
#pragma GCC unroll 4
    for (int i = 0; i < TILE_STATES / 16; i++, window += rate / 8)
        set_terms(codebook, pick_states(picker, window, window + rate / 16), &terms[i]);
}

/* The registers' halves start with input bit 0. After its stage, input bit 2 changes places with it. */
INLINED void place_tile(enum pt_codebook codebook, const struct terms *terms, int tile, struct strip *strip)
{
    for (int run = 0; run < TILE_STATES / RUN_STATES; run++, terms += 2) {
        ints x[RUN_VECTORS];
        UNROLLED
        for (int i = 0; i < 2; i++) {
            ints pair[2] = {add_terms(codebook, &terms[0], i), add_terms(codebook, &terms[1], i)};
            butterflies(pair, 2, 1);
            x[2 * i] = (ints)_mm256_permute2x128_si256((__m256i)pair[0], (__m256i)pair[1], 0x20);
            x[2 * i + 1] = (ints)_mm256_permute2x128_si256((__m256i)pair[0], (__m256i)pair[1], 0x31);
        }
        place_run(x, tile, run, strip);
    }
}

INLINED void fill_strip(const struct pt_trellis_block *block, enum pt_codebook codebook, int index,
                        struct strip *strip)
{
    unsigned rate = block->rate;
    struct state_picker picker =
        make_picker(_mm256_setr_epi16(0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15), rate);
    /* All are filled first, as a load that spans two recent stores stalls. */
    struct ring rings[BLOCK_TILES];
    for (int tile = 0; tile < BLOCK_TILES; tile++)
        fill_ring(&rings[tile], tile_of_strip(block, index, tile), rate);
    struct terms terms[BLOCK_TILES][TILE_STATES / 16];
    for (int tile = 0; tile < BLOCK_TILES; tile++)
        hash_tile(codebook, &picker, &rings[tile], rate, terms[tile]);
    for (int tile = 0; tile < BLOCK_TILES; tile++)
        place_tile(codebook, terms[tile], tile, strip);
}

void pt_vector_trellis(const struct pt_trellis_block *block, float *restrict values)
{
    decode_by_strips(fill_strip, block, values);
}
