/* The kernels: golden/'s functions, spread over threads. The threads of a launch are independent (no shared
 * memory, no barrier), so this file also runs as C in a loop, given the macros below. None uses a stack. */
#include "golden/element.h"
#include "golden/gpu/digest.h"
#include "golden/gpu/kernels.h"
#include "golden/trellis.h"

#ifdef __CUDACC__
/* Asking for only four blocks at a time leaves each thread enough registers on every chip. */
#define PT_KERNEL extern "C" __global__ __launch_bounds__(PT_BLOCK_THREADS, 4) void
#define PT_THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define PT_WRITE(array, index, value) ((array)[index] = (value))
#define PT_ATOMIC_ADD(array, index, value) atomicAdd((unsigned long long *)(array) + (index), (value))
#define PT_UNROLLED _Pragma("unroll")
#define PT_ROLLED _Pragma("unroll 1")
#endif

PT_REF_FUNCTION float launch_value(const struct pt_kernel_arguments *launch, bool trellis, uint32_t at)
{
    if (!trellis)
        return ref_element(&launch->job, launch->first + at);
    return ref_trellis_weight(&launch->job, (launch->first + at) / PT_REF_BLOCK_ELEMENTS,
                              at % PT_REF_BLOCK_ELEMENTS, PT_REF_READ(launch->work, at));
}

/* Neighbouring threads take neighbouring elements of a chunk. Integer sums do not depend on their order. */
PT_REF_FUNCTION void give_values(const struct pt_kernel_arguments *launch, bool trellis, uint32_t thread)
{
    uint32_t chunk = thread / PT_CHUNK_THREADS, start = chunk * PT_GPU_CHUNK;
    uint64_t sum = 0;
    PT_ROLLED
    for (uint32_t i = thread % PT_CHUNK_THREADS; i < PT_GPU_CHUNK && start + i < launch->count;
         i += PT_CHUNK_THREADS) {
        float value = launch_value(launch, trellis, start + i);
        if (launch->values)
            PT_WRITE(launch->values, start + i, value);
        else
            sum += ref_digest_term(value, i);
    }
    if (sum != 0)
        PT_ATOMIC_ADD(launch->digests, chunk, sum);
}

PT_KERNEL pt_decode_elements(const struct pt_kernel_arguments launch)
{
    give_values(&launch, false, PT_THREAD);
}

/* The 2^n elements that n consecutive stages mix with each other are a small transform of their own, which
 * one thread keeps in registers. */
PT_REF_FUNCTION void transform_own(double *own, unsigned stages)
{
    PT_UNROLLED
    for (unsigned stage = 0; stage < stages; stage++) {
        PT_UNROLLED
        for (unsigned pair = 0; pair < 1U << (stages - 1); pair++)
            ref_trellis_butterfly(own, stage, pair);
    }
}

PT_KERNEL pt_trellis_begin(const struct pt_kernel_arguments launch)
{
    double own[1 << PT_BEGIN_STAGES];
    uint32_t start = PT_THREAD << PT_BEGIN_STAGES;
    if (start >= launch.count)
        return;
    PT_UNROLLED
    for (unsigned i = 0; i < 1U << PT_BEGIN_STAGES; i++)
        own[i] = ref_trellis_inner(&launch.job, (launch.first + start) / PT_REF_BLOCK_ELEMENTS,
                                   start % PT_REF_BLOCK_ELEMENTS + i);
    transform_own(own, PT_BEGIN_STAGES);
    PT_UNROLLED
    for (unsigned i = 0; i < 1U << PT_BEGIN_STAGES; i++)
        PT_WRITE(launch.work, start + i, own[i]);
}

PT_KERNEL pt_trellis_mix(const struct pt_kernel_arguments launch)
{
    double own[1 << PT_MIX_STAGES];
    uint32_t thread = PT_THREAD, stride = 1U << launch.stage;
    uint32_t start = (thread >> launch.stage << (launch.stage + PT_MIX_STAGES)) + (thread & (stride - 1));
    if (start >= launch.count)
        return;
    PT_UNROLLED
    for (unsigned i = 0; i < 1U << PT_MIX_STAGES; i++)
        own[i] = PT_REF_READ(launch.work, start + i * stride);
    transform_own(own, PT_MIX_STAGES);
    PT_UNROLLED
    for (unsigned i = 0; i < 1U << PT_MIX_STAGES; i++)
        PT_WRITE(launch.work, start + i * stride, own[i]);
}

PT_KERNEL pt_trellis_finish(const struct pt_kernel_arguments launch)
{
    give_values(&launch, true, PT_THREAD);
}
