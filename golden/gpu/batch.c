/* A batch's way through a lane: one copy in, the launches, one copy out. */
#include "base/bytes.h"
#include "base/memory.h"
#include "golden/gpu/state.h"
#include "golden/trellis.h"

/* Milliseconds on the slowest chip, where the watchdog of a GPU that drives a display allows seconds. */
enum { MOST_LAUNCH_ELEMENTS = 1 << 24 };

_Static_assert(PT_GPU_WINDOW % PT_REF_BLOCK_ELEMENTS == 0 && PT_GPU_WORK % PT_REF_BLOCK_ELEMENTS == 0 &&
                   PT_REF_BLOCK_ELEMENTS % PT_GPU_CHUNK == 0 && MOST_LAUNCH_ELEMENTS % PT_GPU_CHUNK == 0,
               "launches must start at a chunk, and for a trellis at a block");
_Static_assert((PT_REF_BUTTERFLY_STAGES - PT_BEGIN_STAGES) % PT_MIX_STAGES == 0, "every stage must run once");

static void *on_device(pt_cu_address address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static bool launch(struct pt_gpu_lane *lane, enum pt_kernel kernel, uint64_t threads,
                   struct pt_kernel_arguments *arguments)
{
    void *parameters[] = {arguments};
    return PT_CU_CALL(lane->gpu, cuLaunchKernel, lane->gpu->kernels[kernel],
                      (unsigned)pt_divide_up(threads, PT_BLOCK_THREADS), 1, 1, PT_BLOCK_THREADS, 1, 1, 0,
                      lane->stream, parameters, NULL);
}

/* The stream runs its launches in order, which is the barrier between a trellis's stages. */
static bool launch_decode(struct pt_gpu_lane *lane, struct pt_kernel_arguments arguments)
{
    uint64_t threads = pt_divide_up(arguments.count, PT_GPU_CHUNK) * PT_CHUNK_THREADS;
    if (!pt_reference_is_trellis(&arguments.job))
        return launch(lane, PT_KERNEL_DECODE_ELEMENTS, threads, &arguments);
    arguments.work = on_device(lane->work);
    bool ok = launch(lane, PT_KERNEL_TRELLIS_BEGIN, arguments.count >> PT_BEGIN_STAGES, &arguments);
    for (arguments.stage = PT_BEGIN_STAGES; ok && arguments.stage < PT_REF_BUTTERFLY_STAGES;
         arguments.stage += PT_MIX_STAGES)
        ok = launch(lane, PT_KERNEL_TRELLIS_MIX, arguments.count >> PT_MIX_STAGES, &arguments);
    return ok && launch(lane, PT_KERNEL_TRELLIS_FINISH, threads, &arguments);
}

static bool launch_digests(struct pt_gpu_lane *lane, const struct pt_gpu_placed_task *task, uint64_t count)
{
    uint64_t most = pt_reference_is_trellis(&task->job) ? PT_GPU_WORK : MOST_LAUNCH_ELEMENTS;
    for (uint64_t first = 0; first < count; first += most) {
        uint64_t digest = task->first_digest + first / PT_GPU_CHUNK;
        struct pt_kernel_arguments arguments = {
            .job = task->job,
            .first = first,
            .count = (uint32_t)PT_MIN(count - first, most),
            .digests = on_device(lane->batch.device + digest * sizeof(uint64_t)),
        };
        if (!launch_decode(lane, arguments))
            return false;
    }
    return true;
}

/* The lane's pinned buffer, as it is filled. */
struct staging {
    struct pt_gpu_lane *lane;
    const struct pt_gpu_batch *batch;
    uint64_t used;
    uint64_t offsets[PT_GPU_MAX_SPANS]; /* 0 until the span is copied */
};

static bool exceeds_reserve(struct pt_gpu *gpu)
{
    return pt_gpu_fail(gpu, PT_GPU_UNUSABLE, "a batch needs more memory than was reserved for it");
}

static bool relocate(struct staging *staging, const uint8_t **pointer)
{
    struct pt_gpu_lane *lane = staging->lane;
    for (unsigned i = 0; i < staging->batch->span_count; i++) {
        const struct pt_gpu_span *span = &staging->batch->spans[i];
        uintptr_t within = (uintptr_t)*pointer - (uintptr_t)span->bytes;
        if (within >= span->size)
            continue;
        if (staging->offsets[i] == 0) {
            staging->offsets[i] = pt_round_up(staging->used, PT_GPU_ALIGNMENT);
            staging->used = staging->offsets[i] + span->size;
            if (staging->used > lane->gpu->batch_bytes)
                return exceeds_reserve(lane->gpu);
            memcpy(lane->batch.host + staging->offsets[i], span->bytes, span->size);
        }
        *pointer = on_device(lane->batch.device + staging->offsets[i] + within);
        return true;
    }
    return pt_gpu_fail(lane->gpu, PT_GPU_UNUSABLE, "a job points outside its batch");
}

static bool stage_job(struct staging *staging, struct pt_reference_job *job)
{
    if (pt_reference_is_trellis(job) && !staging->lane->work)
        return exceeds_reserve(staging->lane->gpu);
    const uint8_t **pointers[] = {&job->source,       &job->scales,        &job->zeros,
                                  &job->offsets,      &job->group_index,   &job->global_scale,
                                  &job->table,        &job->nested_scales, &job->nested_table,
                                  &job->block_scales, &job->block_offsets};
    for (size_t i = 0; i < PT_COUNT(pointers); i++) {
        if (*pointers[i] && !relocate(staging, pointers[i]))
            return false;
    }
    return true;
}

bool pt_gpu_submit(struct pt_gpu_lane *lane, const struct pt_gpu_batch *batch)
{
    struct pt_gpu *gpu = lane->gpu;
    if (!pt_gpu_enter(gpu))
        return false;
    uint64_t digests = 0;
    for (unsigned i = 0; i < batch->task_count; i++) {
        lane->tasks[i] = (struct pt_gpu_placed_task){batch->tasks[i].job, digests};
        digests += pt_divide_up(batch->tasks[i].count, PT_GPU_CHUNK);
    }
    if (digests == 0)
        return true;

    /* The zeros that the sums start from travel with the bytes, which saves a call to the driver. */
    size_t digest_bytes = digests * sizeof(uint64_t);
    if (digest_bytes > gpu->batch_bytes)
        return exceeds_reserve(gpu);
    memset(lane->batch.host, 0, digest_bytes);
    struct staging staging = {lane, batch, digest_bytes, {0}};
    bool ok = true;
    for (unsigned i = 0; ok && i < batch->task_count; i++)
        ok = stage_job(&staging, &lane->tasks[i].job);

    ok = ok &&
         PT_CU_CALL(gpu, cuMemcpyHtoDAsync, lane->batch.device, lane->batch.host, staging.used, lane->stream);
    for (unsigned i = 0; ok && i < batch->task_count; i++)
        ok = launch_digests(lane, &lane->tasks[i], batch->tasks[i].count);
    return ok && PT_CU_CALL(gpu, cuMemcpyDtoHAsync, lane->batch.host, lane->batch.device, digest_bytes,
                            lane->stream);
}

/* A kernel's fault is reported here, not by its launch. */
bool pt_gpu_wait(struct pt_gpu_lane *lane)
{
    return PT_CU_CALL(lane->gpu, cuStreamSynchronize, lane->stream);
}

const uint64_t *pt_gpu_digests(const struct pt_gpu_lane *lane, unsigned task)
{
    return (const uint64_t *)lane->batch.host + lane->tasks[task].first_digest;
}

bool pt_gpu_values(struct pt_gpu_lane *lane, unsigned task, uint64_t first, uint64_t count, float *values)
{
    for (uint64_t done = 0; done < count; done += PT_GPU_WINDOW) {
        struct pt_kernel_arguments arguments = {.job = lane->tasks[task].job,
                                                .first = first + done,
                                                .count =
                                                    (uint32_t)PT_MIN(count - done, (uint64_t)PT_GPU_WINDOW),
                                                .values = on_device(lane->window.device)};
        size_t size = arguments.count * sizeof *values;
        if (!launch_decode(lane, arguments) ||
            !PT_CU_CALL(lane->gpu, cuMemcpyDtoHAsync, lane->window.host, lane->window.device, size,
                        lane->stream) ||
            !pt_gpu_wait(lane))
            return false;
        memcpy(values + done, lane->window.host, size);
    }
    return true;
}
