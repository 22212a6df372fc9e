/* Choosing, opening and closing a device. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "golden/gpu/self_test.h"
#include "golden/gpu/state.h"

enum { OLDEST_CHIP = 75 };

void pt_gpu_set_failure(struct pt_gpu *gpu, enum pt_gpu_obstacle obstacle, const char *format, ...)
{
    struct pt_gpu_reason reason = {.obstacle = obstacle};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason.text, sizeof reason.text, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&gpu->lock);
    if (!gpu->failure.obstacle)
        gpu->failure = reason;
    pthread_mutex_unlock(&gpu->lock);
}

bool pt_gpu_succeeded(struct pt_gpu *gpu, const char *call, pt_cu_result result)
{
    struct pt_gpu_reason reason;
    return pt_cu_succeeded(&gpu->driver, call, result, &reason) ||
           pt_gpu_fail(gpu, reason.obstacle, "%s", reason.text);
}

const char *pt_gpu_failure(struct pt_gpu *gpu)
{
    pthread_mutex_lock(&gpu->lock);
    bool failed = gpu->failure.obstacle;
    pthread_mutex_unlock(&gpu->lock);
    return failed ? gpu->failure.text : NULL;
}

const struct pt_gpu_identity *pt_gpu_identity(const struct pt_gpu *gpu)
{
    return &gpu->identity;
}

bool pt_gpu_enter(struct pt_gpu *gpu)
{
    if (gpu->process != getpid())
        return pt_gpu_fail(gpu, PT_GPU_UNUSABLE,
                           "the device was opened before a fork(), which CUDA does not survive");
    return !pt_gpu_failure(gpu) && PT_CU_CALL(gpu, cuCtxSetCurrent, gpu->context);
}

static bool identify(struct pt_gpu *gpu)
{
    struct pt_gpu_identity *identity = &gpu->identity;
    if (!PT_CU_CALL(gpu, cuDeviceGet, &gpu->device, identity->index) ||
        !PT_CU_CALL(gpu, cuDeviceGetName, identity->name, (int)sizeof identity->name - 1, gpu->device) ||
        !PT_CU_CALL(gpu, cuDeviceGetAttribute, &identity->major,
                    PT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu->device) ||
        !PT_CU_CALL(gpu, cuDeviceGetAttribute, &identity->minor,
                    PT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu->device))
        return false;
    return 10 * identity->major + identity->minor >= OLDEST_CHIP ||
           pt_gpu_fail(gpu, PT_GPU_UNSUPPORTED_CHIP,
                       "the chip is not supported: its compute capability is %d.%d, and the least is 7.5",
                       identity->major, identity->minor);
}

/* A context on an exclusive card would keep out the job that the card is meant for. */
static bool check_mode(struct pt_gpu *gpu, bool must_be_shared)
{
    int mode = 0;
    return PT_CU_CALL(gpu, cuDeviceGetAttribute, &mode, PT_CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, gpu->device) &&
           (mode == PT_CU_COMPUTEMODE_DEFAULT || !must_be_shared ||
            pt_gpu_fail(gpu, PT_GPU_EXCLUSIVE,
                        "its compute mode is exclusive, so it is taken only on demand"));
}

static bool load_kernels(struct pt_gpu *gpu)
{
#define NAME(constant, name) #name,
    static const char *const names[] = {PT_KERNELS(NAME)};
#undef NAME
    /* A thread that waits must sleep, not spin: the cores are busy decoding. */
    struct CUctx_st *context = NULL;
    if (!PT_CU_CALL(gpu, cuDevicePrimaryCtxSetFlags, gpu->device, PT_CU_CTX_SCHED_BLOCKING_SYNC) ||
        !PT_CU_CALL(gpu, cuDevicePrimaryCtxRetain, &context, gpu->device))
        return false;
    gpu->context = context;
    struct CUmod_st *module = NULL;
    if (!pt_gpu_enter(gpu) || !PT_CU_CALL(gpu, cuModuleLoadData, &module, pt_gpu_build.image))
        return false;
    gpu->module = module;
    for (int kernel = 0; kernel < PT_KERNEL_COUNT; kernel++) {
        if (!PT_CU_CALL(gpu, cuModuleGetFunction, &gpu->kernels[kernel], module, names[kernel]))
            return false;
    }
    return true;
}

static struct pt_gpu *open_device(const struct pt_cu_driver *driver, int index, bool must_be_shared,
                                  struct pt_gpu_needs needs, struct pt_gpu_reason *reason)
{
    struct pt_gpu *gpu = malloc(sizeof *gpu);
    if (!gpu) {
        pt_gpu_explain(reason, PT_GPU_UNUSABLE, "there is no memory to open GPU %d", index);
        return NULL;
    }
    *gpu = (struct pt_gpu){.driver = *driver,
                           .identity = {.index = index, .driver = driver->version},
                           .process = getpid(),
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .lane_returned = PTHREAD_COND_INITIALIZER};
    if (identify(gpu) && check_mode(gpu, must_be_shared) && load_kernels(gpu) && pt_gpu_self_test(gpu)) {
        pt_gpu_free_lanes(gpu);
        if (pt_gpu_reserve(gpu, needs))
            return gpu;
    }
    const char *name = gpu->identity.name;
    pt_gpu_explain(reason, gpu->failure.obstacle, "GPU %d%s%s%s cannot be used: %s", index, *name ? " (" : "",
                   name, *name ? ")" : "", gpu->failure.text);
    pt_gpu_close(gpu);
    return NULL;
}

static bool count_devices(const struct pt_cu_driver *driver, int wanted, int *count,
                          struct pt_gpu_reason *reason)
{
    pt_cu_result result = driver->cuDeviceGetCount(count);
    if (result == PT_CUDA_SUCCESS && *count == 0)
        result = PT_CUDA_ERROR_NO_DEVICE;
    if (!pt_cu_succeeded(driver, "cuDeviceGetCount", result, reason))
        return false;
    return wanted < *count ||
           pt_gpu_refuse(reason, PT_GPU_NO_DEVICE,
                         "there is no device %d: the CUDA driver sees %d, counted from 0", wanted, *count);
}

struct pt_gpu *pt_gpu_open(int device, struct pt_gpu_needs needs, struct pt_gpu_reason *reason)
{
    *reason = (struct pt_gpu_reason){0};
    struct pt_cu_driver driver;
    int count = 0;
    if (!pt_cu_load(&driver, reason) || !count_devices(&driver, device, &count, reason))
        return NULL;
    if (device >= 0)
        return open_device(&driver, device, false, needs, reason);

    /* A wrong answer ends the search, so that it is not hidden by the next card. Otherwise the reason is that
     * of the card that came furthest. */
    for (int index = 0; index < count && reason->obstacle != PT_GPU_DISTRUSTED; index++) {
        struct pt_gpu_reason own = {0};
        struct pt_gpu *gpu = open_device(&driver, index, device == PT_GPU_ANY_SHARED_DEVICE, needs, &own);
        if (gpu || own.obstacle > reason->obstacle)
            *reason = own;
        if (gpu)
            return gpu;
    }
    return NULL;
}

/* Every result was waited for before this, so a failure here takes nothing back. */
void pt_gpu_close(struct pt_gpu *gpu)
{
    if (gpu && gpu->context && gpu->process == getpid()) {
        if (gpu->driver.cuCtxSetCurrent(gpu->context) == PT_CUDA_SUCCESS) {
            pt_gpu_free_lanes(gpu);
            if (gpu->module)
                gpu->driver.cuModuleUnload(gpu->module);
            gpu->driver.cuCtxSetCurrent(NULL);
        }
        gpu->driver.cuDevicePrimaryCtxRelease(gpu->device);
    }
    free(gpu);
}
