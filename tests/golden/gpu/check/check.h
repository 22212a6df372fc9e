/* The program behind scripts/gpu-check. It works in a temporary folder, and links no test library. */
#ifndef PT_TESTS_GOLDEN_GPU_CHECK_CHECK_H
#define PT_TESTS_GOLDEN_GPU_CHECK_CHECK_H

#include "tests/golden/gpu/samples.h"
#include "tests/support/scratch.h"

struct verified {
    bool ok;
    const char *error; /* the first, or "" */
    uint64_t compared, total, undecoded_tensors;
};

/* Verifies the pack, and imports it too unless `output` is NULL. */
struct verified verify_pack(const char *path, const char *output, const struct pt_run *run);

/* Prints the rates for a 4-bit pack of that size. False if something failed, which a missed target is not. */
bool measure_rates(const struct pt_run *run, uint64_t bytes);

#endif
