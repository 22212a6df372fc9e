/* Puts any decoder through golden/known_answers.h:
 *
 *     uint8_t *input = known_answer_input(answer);
 *     decode known_answer_elements(answer) values of answer->type from it;
 *     known_answer_digest(values, known_answer_elements(answer)) must be answer->digest.
 *
 * scripts/make-known-answers has the same definitions in Python. */
#ifndef PT_GOLDEN_KNOWN_INPUTS_H
#define PT_GOLDEN_KNOWN_INPUTS_H

#include "golden/known_answers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static inline size_t known_answer_elements(const struct pt_known_answer *answer)
{
    return (size_t)answer->blocks * answer->block_elements;
}

static inline size_t known_answer_bytes(const struct pt_known_answer *answer)
{
    return (size_t)answer->blocks * answer->block_bytes;
}

static inline uint64_t known_answer_splitmix64(uint64_t *state)
{
    uint64_t mixed = *state += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
    return mixed ^ mixed >> 31;
}

/* Little-endian words: 0, 1, 2 and so on, one a block, for PT_EVERY_CODE; splitmix64's outputs for PT_RANDOM.
 * The caller frees the result, which is NULL if memory ran out. */
static inline uint8_t *known_answer_input(const struct pt_known_answer *answer)
{
    bool every_code = answer->input == PT_EVERY_CODE;
    size_t size = known_answer_bytes(answer), word_bytes = every_code ? answer->block_bytes : 8;
    uint8_t *input = malloc(size);
    if (!input)
        return NULL;
    uint64_t state = answer->seed, word = 0;
    for (size_t i = 0; i < size; i++, word >>= 8) {
        if (i % word_bytes == 0)
            word = every_code ? i / word_bytes : known_answer_splitmix64(&state);
        input[i] = (uint8_t)word;
    }
    return input;
}

/* The 64-bit FNV-1a of the values as little-endian float32, with any NaN taken as 0x7FC00000. */
static inline uint64_t known_answer_digest(const float *values, size_t count)
{
    uint64_t digest = 0xCBF29CE484222325;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = 0x7FC00000;
        if (!isnan(values[i]))
            memcpy(&bits, &values[i], sizeof bits);
        for (unsigned shift = 0; shift < 32; shift += 8)
            digest = (digest ^ (bits >> shift & 0xFF)) * 0x100000001B3;
    }
    return digest;
}

#endif
