/* What the kernels and the code that launches them agree on. */
#ifndef PT_GOLDEN_GPU_KERNELS_H
#define PT_GOLDEN_GPU_KERNELS_H

#include "golden/gpu/runner.h"

/* Each kernel's one parameter. All pointers are the device's. */
struct pt_kernel_arguments {
    struct pt_reference_job job;
    uint64_t first;    /* element of the job; it starts a chunk, and for a trellis a block */
    uint32_t count;    /* of elements */
    uint32_t stage;    /* for pt_trellis_mix: the first of its butterfly stages */
    double *work;      /* for a trellis: one for each element */
    uint64_t *digests; /* one for each chunk, zero at the launch */
    float *values;     /* if set, the values are stored here and not digested */
};

enum {
    PT_BLOCK_THREADS = 128,
    PT_CHUNK_THREADS = 128, /* that share a chunk, in the two kernels that give values */
    PT_BEGIN_STAGES = 2,    /* a thread of pt_trellis_begin has 2^2 elements */
    PT_MIX_STAGES = 4,      /* and one of pt_trellis_mix 2^4 */
};

#define PT_KERNELS(X) \
    X(DECODE_ELEMENTS, pt_decode_elements) \
    X(TRELLIS_BEGIN, pt_trellis_begin) \
    X(TRELLIS_MIX, pt_trellis_mix) \
    X(TRELLIS_FINISH, pt_trellis_finish)

#define PT_KERNEL_CONSTANT(constant, name) PT_KERNEL_##constant,
enum pt_kernel { PT_KERNELS(PT_KERNEL_CONSTANT) PT_KERNEL_COUNT };
#undef PT_KERNEL_CONSTANT

#endif
