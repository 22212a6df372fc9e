/* The kernels' own source, as C. */
#include <string.h>

#include "tests/golden/gpu/double/parts.h"

static uint32_t current_thread;

#define REACH(array, index, access) \
    (*(__typeof__(array))reach(DEVICE, (uintptr_t)((array) + (index)), sizeof *(array), sizeof *(array), \
                               access))

#define PT_KERNEL static void
#define PT_THREAD current_thread
#define PT_REF_READ(array, index) REACH(array, index, READ)
#define PT_WRITE(array, index, value) (REACH(array, index, WRITE) = (value))
#define PT_ATOMIC_ADD(array, index, value) (REACH(array, index, READ) += (value))
#define PT_UNROLLED
#define PT_ROLLED
#include "golden/gpu/kernels.cu"

#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

#define ROW(constant, name) {#name, name},
static const struct {
    const char *name;
    void (*run)(struct pt_kernel_arguments);
} kernels[] = {PT_KERNELS(ROW)};

int find_kernel(const char *name)
{
    for (int kernel = 0; kernel < PT_KERNEL_COUNT; kernel++) {
        if (strcmp(kernels[kernel].name, name) == 0)
            return kernel;
    }
    return -1;
}

static void set_flushing(bool on)
{
#if defined(__x86_64__)
    _MM_SET_FLUSH_ZERO_MODE(on ? _MM_FLUSH_ZERO_ON : _MM_FLUSH_ZERO_OFF);
    _MM_SET_DENORMALS_ZERO_MODE(on ? _MM_DENORMALS_ZERO_ON : _MM_DENORMALS_ZERO_OFF);
#else
    (void)on;
#endif
}

void run_launch(const struct launch *launch, bool flush_subnormals)
{
    set_flushing(flush_subnormals);
    for (unsigned i = 0; i < launch->threads; i++) {
        current_thread = launch->backwards ? launch->threads - 1 - i : i;
        kernels[launch->kernel].run(launch->arguments);
    }
    set_flushing(false);
}
