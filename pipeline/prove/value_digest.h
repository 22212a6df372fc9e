/* The fast side's digest of a chunk of values, to set against a GPU's. golden/gpu/digest.h defines it. */
#ifndef PT_PIPELINE_PROVE_VALUE_DIGEST_H
#define PT_PIPELINE_PROVE_VALUE_DIGEST_H

#include "base/cpu.h"
#include "golden/gpu/runner.h"

struct pt_value_digester {
    _Alignas(32) uint32_t keys[PT_GPU_CHUNK];
    uint64_t key_sum;
    enum pt_cpu_level level;
};

void pt_value_digester_init(struct pt_value_digester *digester, enum pt_cpu_level level);
/* `count` is at most PT_GPU_CHUNK. */
uint64_t pt_digest_values(const struct pt_value_digester *digester, const float *values, size_t count);

#endif
