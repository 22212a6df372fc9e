/* What the runner's files share. */
#ifndef PT_GOLDEN_GPU_STATE_H
#define PT_GOLDEN_GPU_STATE_H

#include <pthread.h>
#include <sys/types.h>

#include "golden/gpu/driver.h"
#include "golden/gpu/kernels.h"

enum {
    PT_GPU_MAX_LANES = 64,
    PT_GPU_ALIGNMENT = 256,   /* of each span in a buffer, as of a device allocation */
    PT_GPU_WINDOW = 16384,    /* values that come back at a time: a trellis block */
    PT_GPU_WORK = 64 * 16384, /* trellis elements in flight on a lane; their doubles stay in a large L2 */
};

/* A buffer in pinned memory, and its twin on the device. */
struct pt_gpu_buffer {
    uint8_t *host;
    pt_cu_address device;
};

struct pt_gpu_lane {
    struct pt_gpu *gpu;
    bool taken;
    struct CUstream_st *stream;
    struct pt_gpu_buffer batch;  /* its digests, then its spans */
    struct pt_gpu_buffer window; /* PT_GPU_WINDOW floats */
    pt_cu_address work;          /* PT_GPU_WORK doubles, if a trellis is expected */
    struct pt_gpu_placed_task {
        struct pt_reference_job job; /* with the device's addresses */
        uint64_t first_digest;
    } tasks[PT_GPU_MAX_TASKS];
};

struct pt_gpu {
    struct pt_cu_driver driver;
    struct pt_gpu_identity identity;
    pid_t process;
    int device;
    struct CUctx_st *context;
    struct CUmod_st *module;
    struct CUfunc_st *kernels[PT_KERNEL_COUNT];

    struct pt_gpu_needs reserved;
    size_t batch_bytes;
    unsigned lane_count;
    struct pt_gpu_lane lanes[PT_GPU_MAX_LANES];

    pthread_mutex_t lock; /* of `taken` and `failure` */
    pthread_cond_t lane_returned;
    struct pt_gpu_reason failure;
};

/* These keep the first failure. */
void pt_gpu_set_failure(struct pt_gpu *gpu, enum pt_gpu_obstacle obstacle, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define pt_gpu_fail(...) (pt_gpu_set_failure(__VA_ARGS__), false)
bool pt_gpu_succeeded(struct pt_gpu *gpu, const char *call, pt_cu_result result);
#define PT_CU_CALL(gpu, name, ...) pt_gpu_succeeded(gpu, #name, (gpu)->driver.name(__VA_ARGS__))

/* Makes the context current, which the driver keeps for each thread. False once the device has failed. */
bool pt_gpu_enter(struct pt_gpu *gpu);
void pt_gpu_free_lanes(struct pt_gpu *gpu);

#endif
