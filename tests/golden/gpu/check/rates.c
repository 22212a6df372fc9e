/* Throughput, in bytes of a Q4_K pack a second. Each rate is the best of three. */
#include <stdio.h>
#include <time.h>

#include "golden/gpu/state.h"
#include "pipeline/prove/gpu_values.h"
#include "tests/golden/gpu/check/check.h"
#include "tests/support/files.h"
#include "tests/support/gguf.h"

#define FILE_NAME "rates.gguf"
enum { ROW_WEIGHTS = 4096, ROW_BYTES = ROW_WEIGHTS / 256 * 144, MOST_ROWS = 14336, RUNS = 3 };

struct bench {
    const struct pt_run *run;
    struct pt_pack pack;
    uint64_t bytes;
    struct pt_slab loaded;                    /* the pack's first slab */
    const struct pt_value_digester *digester; /* set while the fast decode is also digested */
};

/* Does the work once. Gives the bytes that it covered, or 0 if it failed. */
typedef uint64_t work_fn(struct bench *bench);

/* Tensors of an 8B model's size. One tensor's bytes are written into each, so that memory stays small. */
static uint64_t write_4_bit_pack(uint64_t bytes)
{
    struct shape shape = SHAPE(PT_MIN(bytes / ROW_BYTES, (uint64_t)MOST_ROWS), ROW_WEIGHTS);
    struct model one = {0};
    const struct tensor *tensor = add_tensor(&one, "w", "Q4_K", shape);
    struct gguf gguf = {.model.hollow = true};
    while (model_bytes(&gguf.model) + tensor->size <= bytes)
        add_tensor(&gguf.model, text("w%zu", gguf.model.count), "Q4_K", shape);
    struct gguf_places places = write_gguf(FILE_NAME, &gguf);
    for (size_t i = 0; i < gguf.model.count; i++)
        patch_file(FILE_NAME, places.tensors[i].data, tensor->data, tensor->size);
    return model_bytes(&gguf.model);
}

/* From pinned memory, in copies large enough to reach the bus's own rate. */
static uint64_t copy_to_device(struct bench *bench)
{
    enum { COPIES = 16 };
    struct pt_gpu *gpu = bench->run->gpu;
    uint64_t size = PT_MIN(bench->bytes, 32 * PT_MIB);
    if (!pt_gpu_reserve(gpu, (struct pt_gpu_needs){1, .source_bytes = size}))
        return 0;
    struct pt_gpu_lane *lane = pt_gpu_take_lane(gpu);
    bool ok = true;
    for (int i = 0; ok && i < COPIES; i++)
        ok = PT_CU_CALL(gpu, cuMemcpyHtoDAsync, lane->batch.device, lane->batch.host, size, lane->stream);
    ok = pt_gpu_wait(lane) && ok;
    pt_gpu_return_lane(lane);
    return ok ? COPIES * size : 0;
}

static uint64_t walk(struct bench *bench, size_t tensors, pt_visit_fn *visit)
{
    const struct pt_file_map *map = &bench->pack.map;
    tensors = PT_MIN(tensors, map->segments.count);
    return pt_walk(&bench->pack, bench->run,
                   (struct pt_walk){map->segments.items, tensors, visit, bench, .wide_slabs = true})
               ? bench->bytes / map->segments.count * tensors
               : 0;
}

static bool read_slab(void *context, const struct pt_slab *slab)
{
    return pt_slab_load(slab, &((struct bench *)context)->pack);
}

/* These take the bytes from memory, so that reading is no part of them. */

static bool decode_slab(void *context, const struct pt_slab *slab)
{
    const struct bench *bench = context;
    _Alignas(64) float values[PT_GPU_CHUNK];
    for (uint64_t at = 0; at < slab->pieces[0].count; at += PT_GPU_CHUNK) {
        size_t count = PT_MIN(slab->pieces[0].count - at, (uint64_t)PT_GPU_CHUNK);
        pt_piece_decode(&bench->loaded.pieces[0], bench->run->decoders, at, count, values);
        if (bench->digester && pt_digest_values(bench->digester, values, count) == 0)
            return false;
    }
    return true;
}

static bool decode_slab_by_reference(void *context, const struct pt_slab *slab)
{
    const struct pt_reference_job job = pt_describe_planes(&((struct bench *)context)->loaded.pieces[0]);
    float values[PT_GPU_CHUNK];
    for (uint64_t at = 0; at < slab->pieces[0].count; at += PT_GPU_CHUNK)
        pt_reference_decode(&job, at, PT_MIN(slab->pieces[0].count - at, (uint64_t)PT_GPU_CHUNK), values);
    return true;
}

static bool decode_slab_on_gpu(void *context, const struct pt_slab *slab)
{
    const struct bench *bench = context;
    const struct pt_gpu_batch batch = {
        1,
        1,
        {{pt_describe_planes(&bench->loaded.pieces[0]), slab->pieces[0].count}},
        {{bench->loaded.parts[0], slab->part_sizes[0]}}};
    struct pt_gpu_lane *lane = pt_gpu_take_lane(bench->run->gpu);
    bool ok = pt_gpu_submit(lane, &batch) && pt_gpu_wait(lane);
    pt_gpu_return_lane(lane);
    return ok;
}

static uint64_t read_file_only(struct bench *bench)
{
    return walk(bench, SIZE_MAX, read_slab);
}

static uint64_t fast_decode(struct bench *bench)
{
    return walk(bench, SIZE_MAX, decode_slab);
}

static uint64_t fast_decode_and_digest(struct bench *bench)
{
    struct pt_value_digester digester;
    pt_value_digester_init(&digester, pt_cpu_best_level());
    bench->digester = &digester;
    uint64_t bytes = fast_decode(bench);
    bench->digester = NULL;
    return bytes;
}

static uint64_t cpu_reference(struct bench *bench)
{
    return walk(bench, 2, decode_slab_by_reference);
}

static uint64_t gpu_reference(struct bench *bench)
{
    return pt_gpu_reserve(bench->run->gpu, pt_gpu_needs_of(&bench->pack, bench->run->threads))
               ? walk(bench, SIZE_MAX, decode_slab_on_gpu)
               : 0;
}

static uint64_t full_verification(struct bench *bench)
{
    struct verified found = verify_pack(FILE_NAME, NULL, bench->run);
    if (!found.ok)
        printf("FAILED  %s\n", found.error);
    return found.ok && found.compared == found.total ? bench->bytes : 0;
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* In GB/s; 0 if the work failed. */
static double rate_of(struct bench *bench, const char *name, work_fn *work)
{
    double best = 0;
    for (int run = 0; run < RUNS; run++) {
        double start = seconds_now();
        uint64_t bytes = work(bench);
        if (bytes == 0) {
            const char *failure = pt_gpu_failure(bench->run->gpu);
            printf("FAILED  %s%s%s\n", name, failure ? ": " : "", failure ? failure : "");
            return 0;
        }
        double rate = (double)bytes / (seconds_now() - start) / 1e9;
        best = PT_MAX(best, rate);
    }
    printf("  %-38s%8.2f GB/s%9.2f G weights/s\n", name, best, best * ROW_WEIGHTS / ROW_BYTES);
    return best;
}

static bool print_rates(struct bench *bench)
{
    enum { COPY, READ, DECODE, DIGEST, ON_CPU, ON_GPU, FULL, ROWS };
    static const struct {
        const char *name;
        work_fn *work;
    } rows[ROWS] = {
        [COPY] = {"host-to-device copy", copy_to_device},
        [READ] = {"reading the file (cached, if it fits)", read_file_only},
        [DECODE] = {"fast decode", fast_decode},
        [DIGEST] = {"fast decode, with its digest", fast_decode_and_digest},
        [ON_CPU] = {"CPU reference", cpu_reference},
        [ON_GPU] = {"GPU reference, with its copies", gpu_reference},
        [FULL] = {"full verification on the GPU", full_verification},
    };
    double rates[ROWS];
    printf("\nA Q4_K pack of %.0f MB, on %u threads:\n", (double)bench->bytes / 1e6, bench->run->threads);
    for (int row = 0; row < ROWS; row++) {
        rates[row] = rate_of(bench, rows[row].name, rows[row].work);
        if (rates[row] == 0)
            return false;
    }
    double bus = 0.7 * rates[COPY];
    double target = PT_MIN(bus, PT_MIN(rates[READ], rates[DECODE]));
    printf("  The target is %.2f GB/s, the slowest of 70%% of the copy, reading and the fast decode: %s, at "
           "%.0f%%.\n",
           target, rates[FULL] >= target ? "met" : "MISSED", 100 * rates[FULL] / target);
    printf("  Reading, decoding and digesting share the cores, and together allow %.2f GB/s.\n\n",
           1 / (1 / rates[READ] + 1 / rates[DIGEST]));
    return true;
}

bool measure_rates(const struct pt_run *run, uint64_t bytes)
{
    struct bench bench = {run, .bytes = write_4_bit_pack(bytes)};
    struct pt_findings findings;
    pt_findings_init(&findings, NULL);
    struct pt_stepping stepping;
    bool ok = pt_open_pack(&bench.pack, FILE_NAME, (struct pt_open_options){0}, &findings) &&
              pt_plan_segment(&bench.pack, bench.pack.map.segments.items, &stepping);
    if (ok)
        pt_widen_slabs(bench.pack.map.segments.items, &stepping);
    ok = ok && pt_slab_aim(&bench.loaded, &bench.pack, bench.pack.map.segments.items, &stepping, 0) &&
         pt_slab_load(&bench.loaded, &bench.pack) && print_rates(&bench);
    if (!pt_findings_ok(&findings))
        printf("FAILED  %s\n", findings.first->message);
    pt_slab_free(&bench.loaded);
    pt_pack_free(&bench.pack);
    pt_findings_free(&findings);
    return ok;
}
