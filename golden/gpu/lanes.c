/* The lanes and their memory, all of which is allocated before a pass begins. */
#include "base/bytes.h"
#include "base/memory.h"
#include "golden/gpu/state.h"

/* For all lanes together. One lane always fits, as a slab is far smaller. */
#define MOST_PINNED_BYTES (256 * PT_MIB)
#define MOST_DEVICE_BYTES (512 * PT_MIB)

#define WINDOW_BYTES (PT_GPU_WINDOW * sizeof(float))
#define WORK_BYTES (PT_GPU_WORK * sizeof(double))

static void free_buffer(const struct pt_cu_driver *driver, struct pt_gpu_buffer buffer)
{
    if (buffer.host)
        driver->cuMemFreeHost(buffer.host);
    if (buffer.device)
        driver->cuMemFree(buffer.device);
}

static void free_lane(struct pt_gpu_lane *lane)
{
    const struct pt_cu_driver *driver = &lane->gpu->driver;
    if (lane->stream) {
        driver->cuStreamSynchronize(lane->stream); /* a batch that failed half-way may still be copying */
        driver->cuStreamDestroy(lane->stream);
    }
    free_buffer(driver, lane->batch);
    free_buffer(driver, lane->window);
    free_buffer(driver, (struct pt_gpu_buffer){.device = lane->work});
}

void pt_gpu_free_lanes(struct pt_gpu *gpu)
{
    while (gpu->lane_count > 0)
        free_lane(&gpu->lanes[--gpu->lane_count]);
    gpu->reserved = (struct pt_gpu_needs){0};
}

/* The calls that make a lane. After the first failure the rest do nothing, and give NULL or 0. */
struct attempt {
    const struct pt_cu_driver *driver;
    const char *call;
    pt_cu_result result;
};

#define ATTEMPT(attempt, name, ...) \
    (!(attempt)->result && ((attempt)->call = #name, \
                            (attempt)->result = (attempt)->driver->name(__VA_ARGS__), !(attempt)->result))

static pt_cu_address allocate_on_device(struct attempt *attempt, size_t size)
{
    pt_cu_address address = 0;
    return ATTEMPT(attempt, cuMemAlloc, &address, size) ? address : 0;
}

static struct pt_gpu_buffer allocate_buffer(struct attempt *attempt, size_t size)
{
    void *host = NULL;
    if (!ATTEMPT(attempt, cuMemAllocHost, &host, size))
        return (struct pt_gpu_buffer){0};
    return (struct pt_gpu_buffer){host, allocate_on_device(attempt, size)};
}

static struct attempt add_lane(struct pt_gpu *gpu, bool trellis)
{
    struct attempt attempt = {.driver = &gpu->driver};
    struct pt_gpu_lane lane = {.gpu = gpu};
    if (!ATTEMPT(&attempt, cuStreamCreate, &lane.stream, PT_CU_STREAM_NON_BLOCKING))
        return attempt;
    lane.batch = allocate_buffer(&attempt, gpu->batch_bytes);
    lane.window = allocate_buffer(&attempt, WINDOW_BYTES);
    lane.work = trellis ? allocate_on_device(&attempt, WORK_BYTES) : 0;
    if (attempt.result)
        free_lane(&lane);
    else
        gpu->lanes[gpu->lane_count++] = lane;
    return attempt;
}

bool pt_gpu_reserve(struct pt_gpu *gpu, struct pt_gpu_needs needs)
{
    const struct pt_gpu_needs *have = &gpu->reserved;
    needs.lanes = PT_MAX(needs.lanes, 1U);
    if (!pt_gpu_enter(gpu))
        return false;
    if (needs.lanes <= have->lanes && needs.source_bytes <= have->source_bytes &&
        needs.values <= have->values && (have->has_tiles || !needs.has_tiles))
        return true;

    pt_gpu_free_lanes(gpu);
    gpu->batch_bytes = (needs.values / PT_GPU_CHUNK + PT_GPU_MAX_TASKS) * sizeof(uint64_t) +
                       needs.source_bytes + (size_t)PT_GPU_MAX_SPANS * PT_GPU_ALIGNMENT;
    uint64_t pinned = gpu->batch_bytes + WINDOW_BYTES;
    uint64_t fitting =
        PT_MIN(MOST_PINNED_BYTES / pinned, MOST_DEVICE_BYTES / (pinned + (needs.has_tiles ? WORK_BYTES : 0)));
    uint64_t wanted = PT_MIN(fitting, PT_MIN(needs.lanes, (unsigned)PT_GPU_MAX_LANES));
    do {
        struct attempt attempt = add_lane(gpu, needs.has_tiles);
        if (attempt.result == PT_CUDA_ERROR_OUT_OF_MEMORY && gpu->lane_count > 0)
            break;
        if (!pt_gpu_succeeded(gpu, attempt.call, attempt.result))
            return false;
    } while (gpu->lane_count < wanted);
    gpu->reserved = needs;
    return true;
}

struct pt_gpu_lane *pt_gpu_take_lane(struct pt_gpu *gpu)
{
    pthread_mutex_lock(&gpu->lock);
    for (;;) {
        for (struct pt_gpu_lane *lane = gpu->lanes; lane < gpu->lanes + gpu->lane_count; lane++) {
            if (!lane->taken) {
                lane->taken = true;
                pthread_mutex_unlock(&gpu->lock);
                return lane;
            }
        }
        pthread_cond_wait(&gpu->lane_returned, &gpu->lock);
    }
}

void pt_gpu_return_lane(struct pt_gpu_lane *lane)
{
    pthread_mutex_lock(&lane->gpu->lock);
    lane->taken = false;
    pthread_cond_signal(&lane->gpu->lane_returned);
    pthread_mutex_unlock(&lane->gpu->lock);
}
