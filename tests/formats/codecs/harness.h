/* What the codec tests share: one run for each CPU level, and the blocks to try. */
#ifndef PT_TESTS_FORMATS_CODECS_HARNESS_H
#define PT_TESTS_FORMATS_CODECS_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "formats/codecs/decoders.h"

/* Every test's state. */
struct subject {
    enum pt_cpu_level level;
    struct pt_decoders decoders;
};

/* Fills `subject` for the level that the one argument names. False, after a TAP plan that says why, if this
 * CPU lacks the level. */
bool choose_subject(int argc, char **argv, struct subject *subject);

typedef void type_check_fn(const struct pt_decoders *decoders, enum pt_type type);

/* Runs `check` on every type that has a decoder. */
void for_each_type(void **state, type_check_fn *check);

/* The bytes end where their allocation ends, so that AddressSanitizer sees a read past them. */
struct blocks {
    enum pt_type type;
    size_t count, block_bytes, block_elements;
    uint8_t *bytes, *allocation;
};

/* They begin `misalignment` bytes after an aligned address. */
struct blocks random_blocks(enum pt_type type, size_t count, size_t misalignment);

/* Random blocks with zeros, subnormals, extremes, infinities and NaNs wherever a scale or element could lie.
 */
struct blocks special_blocks(enum pt_type type);

void free_blocks(struct blocks *blocks);

/* Never NULL. */
void *allocate(size_t size);

/* The caller frees the result. */
float *reference_values(const struct blocks *blocks);

/* Room for a decoder's values, `lead` floats after an aligned address, with guards on both sides. */
struct output {
    float *values;
    size_t count, lead;
};

struct output guarded_output(size_t count, size_t lead);

/* Fails unless the guards are whole and the values have the expected bits, any NaN standing for any other.
 * Frees the output. */
void check_output(const char *name, struct output output, const float *expected);

#endif
