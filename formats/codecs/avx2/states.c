/* An EXL3 tile's bytes to its states, and back. */
#include "formats/codecs/avx2/picker.h"

static inline __m256i first_16_positions(void)
{
    return _mm256_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

void pt_vector_states(const uint8_t *restrict tile, unsigned rate, uint16_t *restrict states)
{
    struct ring ring;
    fill_ring(&ring, tile, rate);
    struct state_picker picker = make_picker(first_16_positions(), rate);
    const uint8_t *window = ring_window(&ring);
    for (int p = 0; p < TILE_STATES; p += 16, window += rate / 8)
        _mm256_storeu_si256((void *)(states + p), pick_states(&picker, window, window + rate / 16));
}

/* A state is the one before it, moved up by its symbol's bits. */
static bool obey_recurrence(const uint16_t *states, unsigned rate)
{
    unsigned even_bits = rate / 16, odd_bits = rate / 8 - even_bits;
    __m256i shift = _mm256_set1_epi32((int)(1U << even_bits | 0x10000U << odd_bits));
    __m128i wrapped = _mm_alignr_epi8(load_16_bytes(states), load_16_bytes(states + TILE_STATES - 8), 14);
    __m256i before = _mm256_set_m128i(load_16_bytes(states + 7), wrapped);
    __m256i changed = _mm256_xor_si256(_mm256_mullo_epi16(before, shift), load_32_bytes(states));
    for (int p = 16; p < TILE_STATES; p += 16) {
        __m256i moved = _mm256_mullo_epi16(load_32_bytes(states + p - 1), shift);
        changed = _mm256_or_si256(changed, _mm256_xor_si256(moved, load_32_bytes(states + p)));
    }
    return _mm256_testz_si256(changed, _mm256_sub_epi16(_mm256_setzero_si256(), shift));
}

/* For each of 16 bytes of the ring, the first position that ends at or after its end. */
static __m128i positions_of_bytes(unsigned rate)
{
    __m256 last = _mm256_setr_ps(127, 255, 383, 511, 639, 767, 895, 1023); /* in sixteenths of a bit */
    __m256 step = _mm256_set1_ps((float)rate);
    __m256i first = _mm256_cvttps_epi32(_mm256_div_ps(last, step));
    __m256i second = _mm256_cvttps_epi32(_mm256_div_ps(_mm256_add_ps(last, _mm256_set1_ps(1024)), step));
    __m256i both = _mm256_permute4x64_epi64(_mm256_packs_epi32(first, second), 0xD8);
    return _mm_packus_epi16(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1));
}

/* Each state holds the last whole byte of the ring before its end, and every byte is some state's. */
bool pt_vector_pack_states(const uint16_t *restrict states, unsigned rate, uint8_t *restrict tile)
{
    __m256i spare_bits = _mm256_and_si256(position_ends(first_16_positions(), rate), splat_16(7));
    __m256i shift = _mm256_slli_epi16(powers_of_two(_mm256_xor_si256(spare_bits, splat_16(7))), 1);
    __m128i chosen = positions_of_bytes(rate);
    struct ring ring;
    uint8_t *next = ring.bytes;
    for (int p = 0; p < TILE_STATES; p += 16, next += rate / 8) {
        __m256i wide = _mm256_srli_epi16(_mm256_mullo_epi16(load_32_bytes(states + p), shift), 8);
        __m128i bytes = _mm_packus_epi16(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
        _mm_storeu_si128((void *)next, _mm_shuffle_epi8(bytes, chosen));
    }
    bool obeyed = obey_recurrence(states, rate); /* here, it gives those stores time to land */
    swap_tile(ring.bytes, rate, tile);
    return obeyed;
}
