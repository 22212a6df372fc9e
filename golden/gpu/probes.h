/* Jobs on seeded random bytes that reach every branch of the reference: each type, order and variant. Random
 * scales are often subnormal, infinite or NaN, which is where a GPU's arithmetic would differ. */
#ifndef PT_GOLDEN_GPU_PROBES_H
#define PT_GOLDEN_GPU_PROBES_H

#include "golden/gpu/runner.h"

enum { PT_PROBE_COLUMNS = 256, PT_PROBE_LEAST_ROWS = 128 };

/* What all probes read. */
struct pt_probe_input {
    uint64_t rows; /* a multiple of PT_PROBE_LEAST_ROWS */
    uint8_t *bytes;
    uint64_t size;
};

struct pt_probe {
    const char *name;
    struct pt_gpu_batch batch; /* of one task, for all its elements */
};

/* False if memory ran out. The caller frees `bytes`. */
bool pt_probe_input_init(struct pt_probe_input *input, uint64_t rows);
/* Probe `index`, counted from 0. False after the last. */
bool pt_probe_at(const struct pt_probe_input *input, unsigned index, struct pt_probe *probe);

#endif
