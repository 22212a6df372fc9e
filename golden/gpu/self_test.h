/* Whether a device decodes rightly. A wrong answer is the device's failure, as PT_GPU_DISTRUSTED. */
#ifndef PT_GOLDEN_GPU_SELF_TEST_H
#define PT_GOLDEN_GPU_SELF_TEST_H

#include "golden/gpu/runner.h"
#include "golden/known_answers.h"

enum { PT_PROBE_COLUMNS = 256, PT_PROBE_LEAST_ROWS = 128 };

/* What all probes read. A probe is a job on seeded random bytes (probes.c). */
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

/* What every device goes through when it is opened: two known answers, and the start of every probe. */
bool pt_gpu_self_test(struct pt_gpu *gpu);

/* The device's values have the digest that the upstream library's had. */
bool pt_gpu_check_known_answer(struct pt_gpu *gpu, const struct pt_known_answer *answer);
/* The digests of the probe's values equal those of the CPU reference. */
bool pt_gpu_check_probe(struct pt_gpu *gpu, const struct pt_probe *probe);

#endif
