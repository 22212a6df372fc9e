/* Seeded bytes, the same on every machine. */
#ifndef PT_TESTS_FORMATS_CODECS_RANDOM_H
#define PT_TESTS_FORMATS_CODECS_RANDOM_H

#include "tests/golden/reference/known_answers.h"

static inline void fill_random(uint8_t *bytes, size_t size, uint64_t *seed)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)known_answer_splitmix64(seed);
}

#endif
