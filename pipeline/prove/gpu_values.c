#include "pipeline/prove/gpu_values.h"

_Static_assert((int)PT_MAX_SEGMENT_TENSORS <= (int)PT_GPU_MAX_TASKS &&
                   PT_MAX_PARTS + PT_MAX_SEGMENT_TENSORS * PT_MAX_PLANES <= PT_GPU_MAX_SPANS,
               "a slab must fit in a batch");

static uint64_t decodable_values(const struct pt_piece *piece)
{
    return pt_tensor_is_decodable(piece->tensor) ? piece->count : 0;
}

struct pt_gpu_needs pt_gpu_needs_of(const struct pt_pack *pack, unsigned threads)
{
    struct pt_gpu_needs needs = {0};
    uint64_t bytes = 0;
    for (size_t index = 0; index < pack->map.segments.count; index++) {
        const struct pt_segment *segment = &pack->map.segments.items[index];
        struct pt_stepping stepping;
        if (!pt_plan_segment(pack, segment, &stepping) || stepping.count == 0)
            continue;
        /* The first slab is the largest. A job reads its parts, or else planes that are no larger. */
        struct pt_slab slab = {0};
        pt_widen_slabs(segment, &stepping);
        pt_slab_outline(&slab, pack, segment, &stepping, 0);
        uint64_t source_bytes = 0;
        uint64_t values = 0;
        for (unsigned part = 0; part < segment->part_count; part++)
            source_bytes += slab.part_sizes[part];
        for (unsigned i = 0; i < segment->tensor_count; i++)
            values += decodable_values(&slab.pieces[i]);
        needs.source_bytes = PT_MAX(needs.source_bytes, source_bytes);
        needs.values = PT_MAX(needs.values, values);
        needs.has_tiles |= pt_is_tiled(slab.pieces[0].tensor);
        bytes += pt_segment_bytes(segment);
    }
    needs.lanes = pt_threads_for(threads, bytes);
    return needs;
}

/* Task n is piece n. One that cannot be decoded has no elements. */
static void describe_slab(const struct pt_slab *slab, struct pt_gpu_batch *batch)
{
    *batch = (struct pt_gpu_batch){.task_count = slab->segment->tensor_count};
    for (unsigned part = 0; part < slab->segment->part_count; part++)
        batch->spans[batch->span_count++] = (struct pt_gpu_span){slab->parts[part], slab->part_sizes[part]};
    for (unsigned index = 0; index < batch->task_count; index++) {
        const struct pt_piece *piece = &slab->pieces[index];
        batch->tasks[index].count = decodable_values(piece);
        if (batch->tasks[index].count == 0)
            continue;
        pt_layout_ops(slab->segment->layout)->describe(slab, index, &batch->tasks[index].job);
        for (unsigned i = 0; i < piece->plane_count; i++)
            batch->spans[batch->span_count++] =
                (struct pt_gpu_span){piece->planes[i].bytes, piece->planes[i].size};
    }
}

/* Returns the end of the digests. */
static uint64_t *digest_piece(const struct pt_piece *piece, const struct pt_decoders *decoders,
                              const struct pt_value_digester *digester, uint64_t *digests)
{
    _Alignas(64) float values[PT_TILE_VALUES];
    for (uint64_t at = 0, end = decodable_values(piece); at < end;
         at += pt_decode_grain(piece->tensor, PT_GPU_CHUNK)) {
        size_t count = PT_MIN(end - at, pt_decode_grain(piece->tensor, PT_GPU_CHUNK));
        pt_piece_decode(piece, decoders, at, count, values);
        for (size_t i = 0; i < count; i += PT_GPU_CHUNK)
            *digests++ = pt_digest_values(digester, values + i, PT_MIN(count - i, (size_t)PT_GPU_CHUNK));
    }
    return digests;
}

/* The digests differ at `element` of the piece, so its values are fetched. The CPU reference tells a wrong
 * decoder from a wrong device. */
static bool find_difference(struct pt_gpu_lane *lane, const struct pt_gpu_batch *batch, unsigned task,
                            const struct pt_piece *piece, const struct pt_decoders *decoders,
                            uint64_t element, struct pt_observations *seen)
{
    float on_gpu[PT_TILE_VALUES];
    float on_cpu[PT_TILE_VALUES];
    uint64_t at = element - element % pt_decode_grain(piece->tensor, PT_GPU_CHUNK);
    size_t count = PT_MIN(piece->count - at, pt_decode_grain(piece->tensor, PT_GPU_CHUNK));
    if (!pt_gpu_values(lane, task, at, count, on_gpu))
        return false;
    pt_reference_decode(&batch->tasks[task].job, at, count, on_cpu);
    seen->device = pt_find_difference(on_gpu, on_cpu, piece->first + at, count);
    if (seen->device.found)
        return true;
    pt_piece_decode(piece, decoders, at, count, on_cpu);
    seen->value = pt_find_difference(on_cpu, on_gpu, piece->first + at, count);
    if (!seen->value.found)
        seen->unsteady = (struct pt_difference){.found = true, .element = piece->first + element};
    return true;
}

static bool compare_digests(struct pt_gpu_lane *lane, const struct pt_gpu_batch *batch,
                            const struct pt_slab *slab, const struct pt_decoders *decoders,
                            const uint64_t *fast, struct pt_observations *seen)
{
    for (unsigned task = 0; task < batch->task_count; task++) {
        const struct pt_piece *piece = &slab->pieces[task];
        const uint64_t *reference = pt_gpu_digests(lane, task);
        uint64_t chunks = pt_divide_up(batch->tasks[task].count, PT_GPU_CHUNK);
        uint64_t chunk = 0;
        while (chunk < chunks && fast[chunk] == reference[chunk])
            chunk++;
        if (chunk < chunks &&
            !find_difference(lane, batch, task, piece, decoders, chunk * PT_GPU_CHUNK, &seen[task]))
            return false;
        seen[task].compared = pt_count_weights(piece->tensor, piece->first, batch->tasks[task].count);
        fast += chunks;
    }
    return true;
}

bool pt_check_values_on_gpu(const struct pt_slab *slab, const struct pt_run *run,
                            const struct pt_value_digester *digester, struct pt_observations *seen,
                            struct pt_findings *findings)
{
    struct pt_gpu_batch batch;
    describe_slab(slab, &batch);
    uint64_t chunks = 0;
    for (unsigned task = 0; task < batch.task_count; task++)
        chunks += pt_divide_up(batch.tasks[task].count, PT_GPU_CHUNK);
    if (chunks == 0)
        return true;
    uint64_t *fast = pt_alloc(findings, chunks, sizeof *fast);
    if (!fast)
        return false;

    /* The copy and the kernels run while this thread decodes, and while the others read. */
    struct pt_gpu_lane *lane = pt_gpu_take_lane(run->gpu);
    bool ok = pt_gpu_submit(lane, &batch);
    uint64_t *next = fast;
    for (unsigned task = 0; ok && task < batch.task_count; task++)
        next = digest_piece(&slab->pieces[task], run->decoders, digester, next);
    ok = ok && pt_gpu_wait(lane) && compare_digests(lane, &batch, slab, run->decoders, fast, seen);
    pt_gpu_return_lane(lane);
    free(fast);
    return ok;
}
