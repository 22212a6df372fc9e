/* SplitMix64: seeded, and the same on every machine. */
#ifndef PT_TESTS_SUPPORT_RANDOM_H
#define PT_TESTS_SUPPORT_RANDOM_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t next_random(uint64_t *state)
{
    uint64_t z = *state += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

static inline void random_bytes(uint8_t *bytes, size_t size, uint64_t *state)
{
    uint64_t word = 0;
    for (size_t i = 0; i < size; i++, word >>= 8) {
        word = i % 8 ? word : next_random(state);
        bytes[i] = (uint8_t)word;
    }
}

#endif
