#include "pipeline/prove/prove.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "formats/rows/tied_head.h"
#include "pipeline/prove/checksums.h"
#include "pipeline/prove/gpu_values.h"
#include "pipeline/prove/sanity.h"
#include "pipeline/prove/zero_runs.h"

struct pass {
    const struct pt_pack *pack;
    const struct pt_run *run;
    struct pt_proof_request request;
    struct pt_proof *proof;
    pthread_mutex_t lock;
    struct pt_observations *seen; /* by tensor */
    uint8_t *zero_suspects;       /* likewise */
    atomic_bool gpu_is_dropped;
    struct pt_value_digester value_digester; /* for a GPU */
};

/* An optional GPU gets no more work after its first fault, and the pass goes on without the values. */
static bool compare_on_gpu(struct pass *pass, const struct pt_slab *slab, struct pt_observations *seen)
{
    const struct pt_run *run = pass->run;
    if (atomic_load(&pass->gpu_is_dropped))
        return true;
    bool ok = pt_check_values_on_gpu(slab, run, &pass->value_digester, seen, pass->pack->findings);
    bool at_fault = !ok && pt_gpu_failure(run->gpu);
    for (unsigned i = 0; i < slab->segment->tensor_count; i++)
        at_fault |= seen[i].device.found || seen[i].unsteady.found;
    if (!at_fault || !run->gpu_is_optional)
        return ok;
    atomic_store(&pass->gpu_is_dropped, true);
    return true;
}

static bool visit_values(void *context, const struct pt_slab *slab)
{
    struct pass *pass = context;
    if (!pt_slab_load(slab, pass->pack))
        return false;
    for (unsigned i = 0; i < slab->segment->tensor_count; i++) {
        struct pt_observations seen = {0};
        if (pt_tensor_is_decodable(slab->pieces[i].tensor))
            pt_check_values(slab, i, pass->run, &seen);
        pthread_mutex_lock(&pass->lock);
        pt_observations_merge(&pass->seen[slab->segment->first_tensor + i], &seen);
        pthread_mutex_unlock(&pass->lock);
    }
    return true;
}

static bool visit(void *context, const struct pt_slab *slab)
{
    struct pass *pass = context;
    if (!pt_slab_load(slab, pass->pack))
        return false;
    const struct pt_run *run = pass->run;
    struct pt_observations seen[PT_MAX_SEGMENT_TENSORS] = {0};
    pt_check_round_trip(slab, &seen[0]);
    uint8_t suspects = pt_probe_for_zeros(slab);
    pt_check_states(slab, run->decoders, &seen[0]);
    if (run->gpu && !compare_on_gpu(pass, slab, seen))
        return false;
    for (unsigned i = 0; i < slab->segment->tensor_count; i++) {
        if (pt_tensor_is_decodable(slab->pieces[i].tensor)) {
            if (!run->gpu)
                pt_check_values(slab, i, run, &seen[i]);
            pt_check_sanity(&slab->pieces[i], run->decoders, &seen[i]);
            pt_check_codes(pass->pack, slab, i, &seen[i]);
        }
        pthread_mutex_lock(&pass->lock);
        pt_observations_merge(&pass->seen[slab->segment->first_tensor + i], &seen[i]);
        pass->zero_suspects[slab->segment->first_tensor] |= suspects;
        pthread_mutex_unlock(&pass->lock);
    }
    return pt_digester_add(&pass->proof->digester, slab) &&
           (!pass->request.sink || pass->request.sink(pass->request.sink_context, slab));
}

struct place {
    char text[64];
};

/* A tiled tensor's positions would mean nothing to a user. */
static struct place place_of(const struct pt_tensor *tensor, uint64_t element)
{
    struct place place;
    snprintf(place.text, sizeof place.text, "element %" PRIu64, element);
    if (pt_is_tiled(tensor)) {
        struct pt_tile tile = pt_value_codec(tensor)->tile_at(tensor, element);
        snprintf(place.text, sizeof place.text, "element [%" PRIu64 ", %" PRIu64 "]",
                 tile.row + element % PT_TILE_VALUES / PT_TILE_WIDTH, tile.column + element % PT_TILE_WIDTH);
    }
    return place;
}

static void report_value_faults(struct pass *pass, const struct pt_tensor *tensor,
                                const struct pt_observations *seen)
{
    struct pt_findings *findings = pass->pack->findings;
    const struct pt_gpu_identity *gpu = &pass->proof->gpu;
    const char *file = pt_pack_file_of(pass->pack, tensor);
    const char *type = pt_tensor_type_name(tensor);
    pass->proof->value_faults += seen->value.found || seen->device.found || seen->unsteady.found;
    if (seen->value.found)
        pt_report(findings, PT_VALUE_MISMATCH, file, tensor->name,
                  "(%s) decodes to %.9g at %s, but the reference gives %.9g", type, (double)seen->value.value,
                  place_of(tensor, seen->value.element).text, (double)seen->value.expected);
    if (seen->device.found)
        pt_report(findings, PT_DEVICE_ERROR, file, tensor->name,
                  "(%s) decodes to %.9g at %s on GPU %d (%s), but the same reference gives %.9g on the CPU",
                  type, (double)seen->device.value, place_of(tensor, seen->device.element).text, gpu->index,
                  gpu->name, (double)seen->device.expected);
    if (seen->unsteady.found)
        pt_report(findings, PT_DEVICE_ERROR, file, tensor->name,
                  "(%s) had another digest on GPU %d (%s) for the values from %s, which were equal when "
                  "decoded again",
                  type, gpu->index, gpu->name, place_of(tensor, seen->unsteady.element).text);
}

static void report_proof_faults(struct pass *pass, const struct pt_tensor *tensor,
                                const struct pt_observations *seen)
{
    const struct pt_pack *pack = pass->pack;
    pass->proof->round_trip_faults += seen->bytes_differ;
    if (seen->bytes_differ)
        pt_report(pack->findings, PT_ROUND_TRIP_MISMATCH, pack->map.files.items[seen->differing_file].name,
                  tensor->name, "does not re-encode to the file's bytes, first at byte %" PRIu64,
                  seen->differing_offset);
    report_value_faults(pass, tensor, seen);
}

static void conclude_round_trip(struct pass *pass, const struct pt_segment *segment)
{
    const struct pt_pack *pack = pass->pack;
    struct pt_proof *proof = pass->proof;
    const struct pt_observations *seen = &pass->seen[segment->first_tensor];
    *(pt_layout_ops(segment->layout)->repack ? &proof->round_trip_bytes : &proof->verbatim_bytes) +=
        pt_segment_bytes(segment);
    struct pt_stepping stepping;
    if (segment->unit && pt_plan_segment(pack, segment, &stepping)) {
        proof->units[segment->unit - 1].survived += seen->steps;
        proof->units[segment->unit - 1].total += stepping.count;
    }
    if (!seen->padding_bytes ||
        !PT_PUSH(&proof->patched, pack->findings, (size_t)(segment - pack->map.segments.items)))
        return;
    proof->padding_bytes += seen->padding_bytes;
    const struct pt_layout_ops *layout = pt_layout_ops(segment->layout);
    const struct pt_tensor *tensor = &pack->tensors.items[segment->first_tensor];
    if (layout->padding == PT_PADDING_IS_ZERO)
        pt_report(pack->findings, PT_NONZERO_PADDING, pt_pack_file_of(pack, tensor), tensor->name,
                  "has %" PRIu64 " byte%s of padding that the format leaves zero and this file does not; no "
                  "weight depends on padding",
                  seen->padding_bytes, pt_plural(seen->padding_bytes));
    else if (layout->padding == PT_PADDING_IS_INFERRED)
        pt_report(
            pack->findings, PT_ODD_CODES, pt_pack_file_of(pack, tensor), tensor->name,
            "has %" PRIu64
            " byte%s of data where a %s matrix of %s has only zeros, so it may have another shape or type",
            seen->padding_bytes, pt_plural(seen->padding_bytes), pt_shape_text(tensor->shape).text,
            pt_tensor_type_name(tensor));
}

static void conclude_segment(struct pass *pass, const struct pt_segment *segment)
{
    struct pt_proof *proof = pass->proof;
    conclude_round_trip(pass, segment);
    for (size_t index = segment->first_tensor; index < segment->first_tensor + segment->tensor_count;
         index++) {
        const struct pt_tensor *tensor = &pass->pack->tensors.items[index];
        const struct pt_observations *seen = &pass->seen[index];
        proof->values_total += pt_tensor_own_elements(tensor);
        report_proof_faults(pass, tensor, seen);
        if (pt_value_codec(tensor)->check_repeats && !pass->request.recorded)
            pt_value_codec(tensor)->check_repeats(pass->pack, tensor, proof->digester.planes);
        if (pass->request.recorded &&
            !pt_digests_match(pass->pack, tensor, proof->digester.planes, pass->request.recorded)) {
            proof->digest_faults++;
            continue; /* that two decoders agree on damaged bytes proves nothing */
        }
        proof->values_compared += seen->compared;
        pt_report_sanity(pass->pack, tensor, seen, proof);
    }
}

/* Nothing that the GPU compared is counted, so the proof is the one that the CPU alone gives. */
static bool fall_back_to_cpu(struct pass *pass, const struct pt_segment *segments, size_t count)
{
    struct pt_proof *proof = pass->proof;
    const struct pt_pack *pack = pass->pack;
    const char *failure = pt_gpu_failure(pass->run->gpu);
    const char *misread = NULL;
    for (size_t i = 0; i < pack->tensors.count; i++) {
        struct pt_observations *seen = &pass->seen[i];
        if (!misread && (seen->device.found || seen->unsteady.found))
            misread = pack->tensors.items[i].name;
        seen->compared = 0;
        seen->device = seen->unsteady = (struct pt_difference){0};
    }
    proof->on_gpu = false;
    proof->why_no_gpu.obstacle = misread ? PT_GPU_DISTRUSTED : PT_GPU_UNUSABLE;
    snprintf(proof->why_no_gpu.text, sizeof proof->why_no_gpu.text, "GPU %d (%s) %s %.200s", proof->gpu.index,
             proof->gpu.name, misread ? "gave values that the CPU does not confirm, in" : "failed part-way:",
             misread ? misread : failure);
    pt_report(pack->findings, PT_DISTRUSTED_DEVICE, NULL, NULL, "%s", proof->why_no_gpu.text);
    return pt_walk(pack, pass->run,
                   (struct pt_walk){segments, count, visit_values, .context = pass, .loads_slabs = true});
}

static bool walk_segments(struct pass *pass, const struct pt_segment *segments, size_t count)
{
    const struct pt_run *run = pass->run;
    bool reserved = !run->gpu || pt_gpu_reserve(run->gpu, pt_gpu_needs_of(pass->pack, run->threads));
    atomic_store(&pass->gpu_is_dropped, !reserved && run->gpu_is_optional);
    if (run->gpu)
        pt_value_digester_init(&pass->value_digester, pt_cpu_best_level());
    struct pt_walk walk = {segments,
                           count,
                           visit,
                           pass,
                           pass->request.sink_scratch_bytes,
                           .loads_slabs = true,
                           .wide_slabs = run->gpu != NULL,
                           .prelude = pass->request.prelude,
                           .background = pass->request.background,
                           .background_context = pass->request.background_context};
    bool ok =
        (reserved || run->gpu_is_optional) &&
        (pass->request.only ? pt_walk(pass->pack, run, walk) && pt_read_checksums(pass->pack, run, segments)
                            : pt_walk_with_origin_check(&pass->proof->origin, pass->pack, run, walk));
    if (atomic_load(&pass->gpu_is_dropped))
        return ok && fall_back_to_cpu(pass, segments, count);
    const char *failure = run->gpu ? pt_gpu_failure(run->gpu) : NULL;
    if (failure)
        return pt_fail(pass->pack->findings, PT_DEVICE_ERROR, NULL, NULL, "GPU %d (%s) failed part-way: %s",
                       pass->proof->gpu.index, pass->proof->gpu.name, failure);
    return ok;
}

static bool run_pass(struct pass *pass)
{
    const struct pt_pack *pack = pass->pack;
    struct pt_proof *proof = pass->proof;
    const struct pt_tensor *only = pass->request.only;
    const struct pt_segment *segments =
        only ? pt_segment_of_tensor(&pack->map, pt_pack_index_of(pack, only)) : pack->map.segments.items;
    size_t count = only ? pt_pack_slices(pack, only) : pack->map.segments.count;
    if (!walk_segments(pass, segments, count))
        return false;
    for (size_t i = 0; i < count; i++)
        conclude_segment(pass, &segments[i]);
    if (!only && !proof->digest_faults)
        pt_report_untrained(pack, proof);
    if (!only && !proof->digest_faults &&
        !pt_check_zero_runs(pack, pass->run, pass->zero_suspects, &proof->origin, &proof->zero_runs))
        return false;
    proof->complete = true;
    if (only || proof->digest_faults || proof->round_trip_faults)
        return true;
    if (!pt_check_tied_head(pack, pass->run->decoders, &proof->tied_head_compared,
                            &proof->tied_head_correlation))
        return false;
    proof->identified = pt_content_id(pack, proof->digester.planes, &proof->content_id) &&
                        pt_side_digest(pack, &proof->side_digest);
    return proof->identified;
}

bool pt_prove(const struct pt_pack *pack, const struct pt_run *run, struct pt_proof_request request,
              struct pt_proof *proof)
{
    *proof = (struct pt_proof){.on_gpu = run->gpu != NULL};
    if (run->gpu)
        proof->gpu = *pt_gpu_identity(run->gpu);
    else if (run->why_no_gpu)
        proof->why_no_gpu = *run->why_no_gpu;
    struct pass pass = {pack, run, request, proof, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (pt_digester_init(&proof->digester, pack))
        pass.seen = pt_alloc(pack->findings, pack->tensors.count, sizeof *pass.seen);
    if (pass.seen)
        pass.zero_suspects = pt_alloc(pack->findings, pack->tensors.count, 1);
    bool ok = pass.zero_suspects && run_pass(&pass);
    free(pass.seen);
    free(pass.zero_suspects);
    /* A sink may stop the pass without a fault, to start another. */
    if (!request.only && (ok || !pt_findings_ok(pack->findings)))
        pt_settle_signs(pack->findings, pt_origin_vouches, &proof->origin);
    return ok && pt_findings_ok(pack->findings);
}

void pt_proof_free(struct pt_proof *proof)
{
    pt_digester_free(&proof->digester);
    free(proof->patched.items);
    free(proof->origin.files);
}
