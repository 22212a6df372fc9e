/* The part of the CUDA driver's interface that the runner uses. It is declared here and found with dlopen(),
 * so the program links no CUDA library. driver_check.h holds all of it to the toolkit's cuda.h. */
#ifndef PT_GOLDEN_GPU_DRIVER_H
#define PT_GOLDEN_GPU_DRIVER_H

#include "golden/gpu/runner.h"

struct CUctx_st;
struct CUmod_st;
struct CUfunc_st;
struct CUstream_st;
typedef unsigned pt_cu_result;
typedef unsigned long long pt_cu_address;

/* Each is PT_ and its name in cuda.h. */
#define PT_CU_CONSTANTS(X) \
    X(CUDA_SUCCESS, 0) \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
    X(CUDA_ERROR_STUB_LIBRARY, 34) \
    X(CUDA_ERROR_NO_DEVICE, 100) \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209) \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 20) \
    X(CU_COMPUTEMODE_DEFAULT, 0) \
    X(CU_CTX_SCHED_BLOCKING_SYNC, 4) \
    X(CU_STREAM_NON_BLOCKING, 1)

#define PT_CU_CONSTANT(name, value) PT_##name = (value),
enum { PT_CU_CONSTANTS(PT_CU_CONSTANT) };
#undef PT_CU_CONSTANT

/* The name, the suffix of the symbol that cuda.h means by it, and the parameters. Without its suffix a name
 * resolves too, but to an older interface. */
#define PT_CU_FUNCTIONS(X) \
    X(cuDriverGetVersion, , int *version) \
    X(cuGetErrorName, , pt_cu_result result, const char **name) \
    X(cuGetErrorString, , pt_cu_result result, const char **text) \
    X(cuInit, , unsigned flags) \
    X(cuDeviceGetCount, , int *count) \
    X(cuDeviceGet, , int *device, int ordinal) \
    X(cuDeviceGetName, , char *name, int size, int device) \
    X(cuDeviceGetAttribute, , int *value, unsigned attribute, int device) \
    X(cuDevicePrimaryCtxSetFlags, _v2, int device, unsigned flags) \
    X(cuDevicePrimaryCtxRetain, , struct CUctx_st **context, int device) \
    X(cuDevicePrimaryCtxRelease, _v2, int device) \
    X(cuCtxSetCurrent, , struct CUctx_st *context) \
    X(cuModuleLoadData, , struct CUmod_st **module, const void *image) \
    X(cuModuleGetFunction, , struct CUfunc_st **function, struct CUmod_st *module, const char *name) \
    X(cuModuleUnload, , struct CUmod_st *module) \
    X(cuMemAlloc, _v2, pt_cu_address *address, size_t size) \
    X(cuMemFree, _v2, pt_cu_address address) \
    X(cuMemAllocHost, _v2, void **memory, size_t size) \
    X(cuMemFreeHost, , void *memory) \
    X(cuMemcpyHtoDAsync, _v2, pt_cu_address to, const void *from, size_t size, struct CUstream_st *stream) \
    X(cuMemcpyDtoHAsync, _v2, void *to, pt_cu_address from, size_t size, struct CUstream_st *stream) \
    X(cuStreamCreate, , struct CUstream_st **stream, unsigned flags) \
    X(cuStreamSynchronize, , struct CUstream_st *stream) \
    X(cuStreamDestroy, _v2, struct CUstream_st *stream) \
    X(cuLaunchKernel, , struct CUfunc_st *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, \
      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, \
      struct CUstream_st *stream, void **parameters, void **extra)

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define PT_CU_MEMBER(name, suffix, ...) pt_cu_result (*name)(__VA_ARGS__);
struct pt_cu_driver {
    int version;
    PT_CU_FUNCTIONS(PT_CU_MEMBER)
};
#undef PT_CU_MEMBER

/* Loads and initialises a driver that can run this program's kernels. */
bool pt_cu_load(struct pt_cu_driver *driver, struct pt_gpu_reason *reason);
/* If not, the reason is the result's obstacle and "cuInit failed with CUDA_ERROR_UNKNOWN (unknown error)". */
bool pt_cu_succeeded(const struct pt_cu_driver *driver, const char *call, pt_cu_result result,
                     struct pt_gpu_reason *reason);

void pt_gpu_explain(struct pt_gpu_reason *reason, enum pt_gpu_obstacle obstacle, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define pt_gpu_refuse(...) (pt_gpu_explain(__VA_ARGS__), false)

#endif
