/* What the two drivers share: libFuzzer's, and the suite's, which only runs the seeds. */
#ifndef PT_TESTS_FUZZ_HARNESS_H
#define PT_TESTS_FUZZ_HARNESS_H

#include "tests/support/scratch.h"

/* These need an empty working directory, and leave it so. */

/* Gives each of the entry's seeds to `take`. */
void for_each_seed(void (*take)(unsigned number, struct bytes seed));
bool run_input(const uint8_t *data, size_t size, bool is_seed);

#endif
