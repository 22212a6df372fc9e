/* Reads an EXL3 tile's states, 16 at a time. */
#ifndef PT_FORMATS_CODECS_AVX2_PICKER_H
#define PT_FORMATS_CODECS_AVX2_PICKER_H

#include "formats/codecs/vector/ring.h"

static inline __m256i splat_16(unsigned value)
{
    return _mm256_set1_epi16((short)value);
}

static inline __m256i position_ends(__m256i positions, unsigned rate)
{
    return _mm256_srli_epi16(_mm256_mullo_epi16(_mm256_add_epi16(positions, splat_16(1)), splat_16(rate)), 4);
}

/* Multiplying by these stands in for the 16-bit variable shift that AVX2 lacks. Exponents are 0 to 7. */
static inline __m256i powers_of_two(__m256i exponents)
{
    __m256i powers = _mm256_set1_epi64x((long long)0x8040201008040201);
    return _mm256_and_si256(_mm256_shuffle_epi8(powers, exponents), splat_16(0xFF));
}

/* A state lies in three bytes of its window. These pick them and move them up. */
struct state_picker {
    __m256i first_two, third, shift;
};

/* For `positions` from 0 to 15, as the pattern repeats after that. Each half takes those of one window. */
static inline struct state_picker make_picker(__m256i positions, unsigned rate)
{
    __m256i window_start = _mm256_mullo_epi16(_mm256_and_si256(positions, splat_16(8)), splat_16(rate / 16));
    __m256i start = _mm256_sub_epi16(position_ends(positions, rate), window_start);
    __m256i byte = _mm256_srli_epi16(start, 3), high_byte = _mm256_slli_epi16(byte, 8);
    return (struct state_picker){_mm256_add_epi16(_mm256_or_si256(high_byte, byte), splat_16(0x0001)),
                                 _mm256_add_epi16(high_byte, splat_16(0x0280)),
                                 powers_of_two(_mm256_and_si256(start, splat_16(7)))};
}

static inline __m256i pick_states(const struct state_picker *picker, const uint8_t *low_window,
                                  const uint8_t *high_window)
{
    __m256i bytes = _mm256_set_m128i(load_16_bytes(high_window), load_16_bytes(low_window));
    return _mm256_or_si256(_mm256_mullo_epi16(_mm256_shuffle_epi8(bytes, picker->first_two), picker->shift),
                           _mm256_mulhi_epu16(_mm256_shuffle_epi8(bytes, picker->third), picker->shift));
}

#endif
