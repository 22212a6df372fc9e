/* The reference decode on a CUDA device. Source bytes go in, and a digest of each chunk of values comes out.
 */
#ifndef PT_GOLDEN_GPU_RUNNER_H
#define PT_GOLDEN_GPU_RUNNER_H

#include <stddef.h>

#include "golden/reference.h"

enum {
    PT_GPU_CHUNK = 2048, /* values to a digest, which golden/gpu/digest.h defines */
    PT_GPU_MAX_TASKS = 4,
    PT_GPU_MAX_SPANS = 32,
    PT_GPU_ANY_DEVICE = -1,
    PT_GPU_ANY_SHARED_DEVICE = -2, /* that other programs can open meanwhile */
};

/* Why no GPU is used. */
enum pt_gpu_obstacle {
    PT_GPU_NO_OBSTACLE,
    PT_GPU_NOT_WANTED, /* for the caller: the runner never gives it */
    PT_GPU_SMALL_PACK, /* likewise */
    PT_GPU_NOT_BUILT,
    PT_GPU_NO_DRIVER,
    PT_GPU_OLD_DRIVER,
    PT_GPU_NO_DEVICE,
    PT_GPU_UNSUPPORTED_CHIP,
    PT_GPU_EXCLUSIVE,  /* its compute mode admits one process at most */
    PT_GPU_UNUSABLE,   /* it is full or busy, or a call failed */
    PT_GPU_DISTRUSTED, /* it gave a wrong answer */
};

struct pt_gpu_reason {
    enum pt_gpu_obstacle obstacle;
    char text[400];
};

const char *pt_gpu_obstacle_name(enum pt_gpu_obstacle obstacle);

/* The kernels in this program. */
struct pt_gpu_build {
    int toolkit;               /* 1000 * major + 10 * minor; 0 if there are none */
    const char *architectures; /* such as "sm_75 sm_80 compute_75" */
    const void *image;
};
extern const struct pt_gpu_build pt_gpu_build;

/* "13.0" for 13000. */
struct pt_cuda_version {
    char text[24];
};
struct pt_cuda_version pt_cuda_version(int number);

struct pt_gpu_identity {
    int index;
    char name[128];
    int major, minor; /* the compute capability */
    int driver;       /* the newest CUDA that it runs, numbered as `toolkit` is */
};

/* What the largest batch takes, and how many threads will bring batches. */
struct pt_gpu_needs {
    unsigned lanes;
    uint64_t source_bytes, values;
    bool has_tiles; /* which are decoded in stages, in memory of their own */
};

struct pt_gpu;

/* That device, or the first that works, once it has passed the known answers and has memory for `needs`.
 * NULL, with the reason, if there is none. A child of fork() cannot use it. */
struct pt_gpu *pt_gpu_open(int device, struct pt_gpu_needs needs, struct pt_gpu_reason *reason);
/* Takes NULL too. No lane may be out, here or in pt_gpu_reserve(). */
void pt_gpu_close(struct pt_gpu *gpu);
/* Makes room for other needs. Where memory is short there are fewer lanes than were asked for. */
bool pt_gpu_reserve(struct pt_gpu *gpu, struct pt_gpu_needs needs);
const struct pt_gpu_identity *pt_gpu_identity(const struct pt_gpu *gpu);
/* The first failure, once a function here has returned false; else NULL. After it the device takes no work.
 */
const char *pt_gpu_failure(struct pt_gpu *gpu);

/* Jobs that share their bytes. Each pointer of a job must point into one of the spans; only the spans that
 * are pointed into are copied. */
struct pt_gpu_batch {
    unsigned task_count, span_count;
    struct pt_gpu_task {
        struct pt_reference_job job;
        uint64_t count; /* of its elements, from the first */
    } tasks[PT_GPU_MAX_TASKS];
    struct pt_gpu_span {
        const uint8_t *bytes;
        uint64_t size;
    } spans[PT_GPU_MAX_SPANS];
};

/* A stream with its buffers, for one thread at a time. Taking one waits until one is free. */
struct pt_gpu_lane;
struct pt_gpu_lane *pt_gpu_take_lane(struct pt_gpu *gpu);
void pt_gpu_return_lane(struct pt_gpu_lane *lane);

/* Starts the copy and the kernels, and returns while they run. Unless it fails, pt_gpu_wait() comes next. */
bool pt_gpu_submit(struct pt_gpu_lane *lane, const struct pt_gpu_batch *batch);
bool pt_gpu_wait(struct pt_gpu_lane *lane);
/* After the wait, and until the next batch: a digest for each of a task's chunks, of which the last may be
 * short; and its values, for the ranges that pt_reference_decode() takes. */
const uint64_t *pt_gpu_digests(const struct pt_gpu_lane *lane, unsigned task);
bool pt_gpu_values(struct pt_gpu_lane *lane, unsigned task, uint64_t first, uint64_t count, float *values);

/* The key of a position in a chunk, for a caller that digests its own values; see golden/gpu/digest.h. */
uint32_t pt_gpu_digest_key(unsigned position);

#endif
