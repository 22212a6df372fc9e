/* What the builders share. They work from the formats' descriptions, and use nothing of formats/. */
#ifndef PT_TESTS_FORMATS_SAFETENSORS_QUANTISED_BUILDER_NUMBERS_H
#define PT_TESTS_FORMATS_SAFETENSORS_QUANTISED_BUILDER_NUMBERS_H

#include <string.h>

#include "tests/support/model.h"

/* What a tensor must decode to, row-major. */
struct weights {
    struct shape shape;
    float *values;
};

static inline bool same(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline uint64_t ceil_div(uint64_t count, uint64_t unit)
{
    return (count + unit - 1) / unit;
}

static inline uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

struct weights new_weights(struct shape shape);
/* A matrix's top left corner. */
struct weights corner_of(struct weights matrix, uint64_t rows, uint64_t columns);
/* Two matrices, one after the other along `axis`. */
struct weights joined(struct weights first, struct weights second, unsigned axis);

void store_number(uint8_t *at, unsigned width, uint64_t value);
/* The finite elements of a tensor of I8 or any float type from F4 to F32. */
float *floats_of(const struct tensor *tensor);
/* To nearest, ties to even, for F32, F16 or BF16. */
float rounded_to(const char *type, float value);

/* Finite random elements that depend on `seed`, the type and the size. E8M0 stays near 2^-7. */
struct tensor random_tensor(const char *seed, const char *type, struct shape shape);
/* MODULE.SUFFIX, holding zeros. */
struct tensor *add_part(struct model *model, const char *module, const char *suffix, const char *type,
                        struct shape shape);
/* The same, holding a copy of `data`. */
struct tensor *add_copy(struct model *model, const char *module, const char *suffix, const char *type,
                        struct shape shape, const void *data);

#endif
