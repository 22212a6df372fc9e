#include "golden/gpu/driver.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define LIBRARY "libcuda.so.1"

const char *pt_gpu_obstacle_name(enum pt_gpu_obstacle obstacle)
{
    static const char *const names[] = {
        [PT_GPU_NO_OBSTACLE] = "none",      [PT_GPU_NOT_WANTED] = "not-wanted",
        [PT_GPU_NOT_BUILT] = "not-built",   [PT_GPU_NO_DRIVER] = "no-driver",
        [PT_GPU_OLD_DRIVER] = "old-driver", [PT_GPU_NO_DEVICE] = "no-device",
        [PT_GPU_UNUSABLE] = "unusable",     [PT_GPU_UNSUPPORTED_CHIP] = "unsupported-chip",
        [PT_GPU_DISTRUSTED] = "distrusted", [PT_GPU_SMALL_PACK] = "small-pack",
        [PT_GPU_EXCLUSIVE] = "exclusive",
    };
    return names[obstacle];
}

struct pt_cuda_version pt_cuda_version(int number)
{
    struct pt_cuda_version version;
    snprintf(version.text, sizeof version.text, "%d.%d", number / 1000, number % 1000 / 10);
    return version;
}

void pt_gpu_explain(struct pt_gpu_reason *reason, enum pt_gpu_obstacle obstacle, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason->text, sizeof reason->text, format, arguments);
    va_end(arguments);
    reason->obstacle = obstacle;
}

bool pt_cu_succeeded(const struct pt_cu_driver *driver, const char *call, pt_cu_result result,
                     struct pt_gpu_reason *reason)
{
    if (result == PT_CUDA_SUCCESS)
        return true;
    const char *name = NULL;
    const char *text = NULL;
    if (result == PT_CUDA_ERROR_STUB_LIBRARY)
        pt_gpu_explain(reason, PT_GPU_NO_DRIVER,
                       "no CUDA driver is installed: " LIBRARY " is the toolkit's stub");
    else if (result == PT_CUDA_ERROR_NO_DEVICE)
        pt_gpu_explain(reason, PT_GPU_NO_DEVICE, "the CUDA driver sees no device");
    else if (result == PT_CUDA_ERROR_NO_BINARY_FOR_GPU)
        pt_gpu_explain(reason, PT_GPU_UNSUPPORTED_CHIP, "the chip is not supported: the kernels are for %s",
                       pt_gpu_build.architectures);
    else if (result == PT_CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        pt_gpu_explain(reason, PT_GPU_OLD_DRIVER,
                       "the CUDA driver is too old to compile the kernels for this chip");
    else if (driver->cuGetErrorName && driver->cuGetErrorName(result, &name) == PT_CUDA_SUCCESS &&
             driver->cuGetErrorString(result, &text) == PT_CUDA_SUCCESS)
        pt_gpu_explain(reason, PT_GPU_UNUSABLE, "%s failed with %s (%s)", call, name, text);
    else
        pt_gpu_explain(reason, PT_GPU_UNUSABLE, "%s failed with CUDA error %u", call, result);
    return false;
}

static bool find(void *library, const char *symbol, void *member, struct pt_gpu_reason *reason)
{
    void *function = dlsym(library, symbol);
    memcpy(member, &function, sizeof function);
    return function ||
           pt_gpu_refuse(reason, PT_GPU_OLD_DRIVER, "the CUDA driver is too old: it lacks %s", symbol);
}

bool pt_cu_load(struct pt_cu_driver *driver, struct pt_gpu_reason *reason)
{
    *driver = (struct pt_cu_driver){0};
    if (!pt_gpu_build.image)
        return pt_gpu_refuse(reason, PT_GPU_NOT_BUILT, "this packtool was built without CUDA");
    /* It is never unloaded: the driver's threads and exit handlers outlive its last context. */
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        const char *error = dlerror();
        if (!error || strstr(error, LIBRARY ": cannot open shared object file") == error)
            return pt_gpu_refuse(reason, PT_GPU_NO_DRIVER, "no CUDA driver is installed");
        return pt_gpu_refuse(reason, PT_GPU_NO_DRIVER, "no CUDA driver could be loaded: %s", error);
    }

    /* Machine code runs on any driver of its toolkit's major version. */
    if (!find(library, "cuDriverGetVersion", &driver->cuDriverGetVersion, reason) ||
        !pt_cu_succeeded(driver, "cuDriverGetVersion", driver->cuDriverGetVersion(&driver->version), reason))
        return false;
    if (driver->version / 1000 < pt_gpu_build.toolkit / 1000)
        return pt_gpu_refuse(reason, PT_GPU_OLD_DRIVER,
                             "the CUDA driver is too old: it runs CUDA %s, and the kernels need %d.0",
                             pt_cuda_version(driver->version).text, pt_gpu_build.toolkit / 1000);

#define FIND(name, suffix, ...) find(library, #name #suffix, &driver->name, reason) &&
    return PT_CU_FUNCTIONS(FIND) pt_cu_succeeded(driver, "cuInit", driver->cuInit(0), reason);
#undef FIND
}
