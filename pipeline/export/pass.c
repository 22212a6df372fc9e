#include "pipeline/export/pass.h"

#include <math.h>

#include "formats/rows/update.h"
#include "pipeline/export/emitter.h"
#include "pipeline/prove/pack_proof.h"

enum { NO_PLACEMENT = 0, MERGED_AT_ONCE = 1 << 16 };

/* Placements by their source's index, as chains of indexes counted from 1. */
struct chains {
    size_t *first, *next;
};

struct pass {
    struct pt_plan *plan; /* the first; all have the same placements */
    struct chains of_slabs, of_bands;
    struct pt_bands bands;
    pthread_mutex_t lock;
    uint64_t *gathered; /* by target: the elements whose bands have been handed out */
    size_t
        sourceless; /* the chain of bands whose source lies in no segment, as an adapter's own tensors do */
};

/* A thread's memory. */
struct worker_scratch {
    struct pass *pass;
    struct pt_plan *plan;
    const struct pt_tensor *tensor; /* whose piece is being written */
    struct pt_placement band;       /* the part of a gathered target that is being written */
    struct pt_emitter emitter;
    float values[PT_MOST_TILES * PT_TILE_VALUES];
};

static struct worker_scratch *prepare(struct worker_scratch *worker, struct pass *pass)
{
    worker->pass = pass;
    worker->emitter.bands = &pass->bands;
    return worker;
}

static bool emit(struct worker_scratch *worker, const struct pt_placement *placement, struct pt_span span,
                 float earlier_change)
{
    struct pt_plan *plan = worker->plan;
    struct pt_target *target = &plan->targets.items[placement->target];
    struct pt_encoding_error error = {.largest = earlier_change};
    bool rounds_scales = false;
    bool ok = pt_emit(&worker->emitter, plan, placement, span, &error);
    bool stands =
        !target->is_guessed || pt_guess_stands(plan, target, span.piece, error.largest, &rounds_scales);
    if (error.largest == 0 && error.plain.signal == 0 && stands && !rounds_scales)
        return ok;
    pthread_mutex_lock(&worker->pass->lock);
    pt_add_errors(&target->error, &error);
    worker->pass->plan->guessed_wrong |= !stands;
    if (rounds_scales && target->fidelity == PT_EXACT) {
        target->fidelity = PT_ROUNDED;
        target->remark = pt_why_scales_round(target->type);
        plan->was_revised = true;
    }
    pthread_mutex_unlock(&worker->pass->lock);
    return ok && stands;
}

/* A further plan may lack the projector's targets. */
static bool gathers(const struct pt_plan *plan, size_t target)
{
    return target < plan->targets.count && plan->targets.items[target].is_gathered;
}

/* A projector that is a pack of its own has a pass of its own. */
static size_t count_own_targets(const struct pt_plan *plan)
{
    const struct pt_plan *projector = plan->projector;
    return plan->targets.count - (projector && projector->pack != plan->pack ? projector->targets.count : 0);
}

static size_t first_placement(const struct pass *pass, const struct pt_tensor *tensor)
{
    return pass->of_slabs.first[pt_pack_index_of(pass->plan->pack, tensor) - tensor->slice];
}

static bool emit_everywhere(struct worker_scratch *worker, struct pt_span span)
{
    const struct pass *pass = worker->pass;
    for (size_t at = first_placement(pass, worker->tensor); at != NO_PLACEMENT;
         at = pass->of_slabs.next[at - 1]) {
        const struct pt_placement *placement = &pass->plan->placements.items[at - 1];
        if (placement->target < worker->plan->targets.count && !gathers(worker->plan, placement->target) &&
            pt_copy_may_meet(&placement->copy, span.first, span.end) && !emit(worker, placement, span, 0))
            return false;
    }
    return true;
}

static bool emit_for_all_plans(struct worker_scratch *worker, struct pt_span span)
{
    bool ok = true;
    for (worker->plan = worker->pass->plan; ok && worker->plan; worker->plan = worker->plan->next)
        ok = emit_everywhere(worker, span);
    return ok;
}

static bool emit_row(void *worker, uint64_t first, size_t count, const float *values)
{
    return emit_for_all_plans(worker, (struct pt_span){first, first + count, NULL, values});
}

static bool emit_merged(struct worker_scratch *worker, const struct pt_piece *piece)
{
    bool ok = true;
    for (uint64_t at = 0; ok && at < piece->count; at += MERGED_AT_ONCE) {
        size_t count = PT_MIN(piece->count - at, (uint64_t)MERGED_AT_ONCE);
        pt_piece_values(piece, worker->pass->plan->run->decoders, at, count, false, worker->values);
        ok = pt_apply_update(worker->tensor->update, piece->first + at, count, worker->values) &&
             emit_row(worker, piece->first + at, count, worker->values);
    }
    return ok;
}

static bool write_slab(void *context, const struct pt_slab *slab)
{
    struct pass *pass = context;
    const struct pt_pack *pack = pass->plan->pack;
    struct worker_scratch *worker = prepare(slab->scratch, pass);
    bool ok = true;
    for (const struct pt_piece *piece = slab->pieces;
         ok && piece < slab->pieces + slab->segment->tensor_count; piece++) {
        worker->tensor = &pack->tensors.items[pt_pack_index_of(pt_unmerged(pack), piece->tensor)];
        const struct pt_tensor *whole = worker->tensor - worker->tensor->slice;
        if (first_placement(pass, whole) == NO_PLACEMENT || pt_is_merged_apart(whole))
            continue;
        ok = whole->update ? emit_merged(worker, piece)
             : pt_is_tiled(piece->tensor)
                 ? pt_tiles_to_rows(piece, pass->plan->run->decoders, 0, piece->count, worker->values,
                                    PT_MOST_TILES, emit_row, worker)
                 : emit_for_all_plans(
                       worker, (struct pt_span){piece->first, piece->first + piece->count, piece, NULL});
    }
    return ok && pt_emitter_flush(&worker->emitter);
}

static bool is_gathered_by_any(const struct pt_plan *plan, size_t target)
{
    while (plan && !gathers(plan, target))
        plan = plan->next;
    return plan != NULL;
}

/* Takes from the chain what has no band left. */
static bool take_band_of(struct pass *pass, size_t *chain, struct pt_placement *band)
{
    for (; *chain != NO_PLACEMENT; *chain = pass->of_bands.next[*chain - 1]) {
        size_t index = pass->plan->placements.items[*chain - 1].target;
        const struct pt_target *target = &pass->plan->targets.items[index];
        uint64_t first = pass->gathered[index];
        if (first == target->elements)
            continue;
        uint64_t columns = pt_target_columns(target);
        uint64_t most =
            columns > PT_TRANSPOSED_BAND ? PT_TRANSPOSED_BAND : PT_TRANSPOSED_BAND / columns * columns;
        *band = (struct pt_placement){.copy = {first, first, PT_MIN(target->elements - first, most), NULL},
                                      .target = index};
        pass->gathered[index] += band->copy.count;
        return true;
    }
    return false;
}

/* A slab has a few whole rows, which are a few values of each row of a transpose. So such a target is read on
 * its own, a band of its rows at a time, when the pass comes to the first of its sources. */
static bool take_band(void *context, const struct pt_segment *segment, void *scratch, uint64_t *bytes)
{
    struct pass *pass = context;
    struct worker_scratch *worker = prepare(scratch, pass);
    bool has = take_band_of(pass, &pass->sourceless, &worker->band);
    for (size_t i = 0; !has && i < segment->tensor_count; i++)
        has = take_band_of(pass, &pass->of_bands.first[segment->first_tensor + i], &worker->band);
    *bytes = has ? worker->band.copy.count * sizeof(float) : 0;
    return has;
}

static bool write_band(void *context, void *scratch)
{
    struct pt_plan *plan = ((struct pass *)context)->plan;
    struct worker_scratch *worker = scratch;
    const struct pt_copy *band = &worker->band.copy;
    const struct pt_target *target = &plan->targets.items[worker->band.target];
    struct pt_gathering weight = {plan->pack, plan->run->decoders,
                                  plan->placements.items + target->first_placement,
                                  .part_count = target->placement_count};
    float *values = pt_alloc(plan->pack->findings, band->count, sizeof *values);
    struct pt_span span = {band->from, band->from + band->count, NULL, values};
    float change = 0;
    bool ok = values && pt_gather(weight, band->from, band->count, values, &change);
    for (worker->plan = plan; ok && worker->plan; worker->plan = worker->plan->next)
        ok = !gathers(worker->plan, worker->band.target) || emit(worker, &worker->band, span, change);
    free(values);
    return ok && pt_emitter_flush(&worker->emitter);
}

static bool write_made(const struct pt_plan *plan, const struct pt_target *target)
{
    return !target->made || pt_sink_write(&plan->sinks[target->file], target->offset, target->made,
                                          target->bytes, plan->pack->findings);
}

/* Zeros would do better than such blocks, so the encoder has failed. Only values that are too small for any
 * scale of f16 come out so. */
static bool is_noise(const struct pt_encoding_error *error)
{
    return error->plain.error > error->plain.signal && error->weighted.error > error->weighted.signal &&
           error->largest > 0x1p-14F;
}

static void conclude(const struct pt_plan *plan, struct pt_target *target)
{
    struct pt_findings *findings = plan->pack->findings;
    const struct pt_type_info *type = pt_type_info(target->type);
    float largest = target->error.largest;
    if (target->fidelity == PT_EXACT && largest > 0 && target->fixed_type != PT_I32)
        pt_report(findings, PT_VALUE_MISMATCH, NULL, target->name,
                  "was planned as exact, but a value changes by %g as %s", (double)largest, type->name);
    else if (isinf(largest) && type->block_elements > 1)
        pt_report_advised(
            findings, PT_WOULD_ROUND,
            pt_is_chunk_group(target->type)
                ? "Check the source with `packtool verify`."
                : "Check the source with `packtool verify`. If it is sound, keep this tensor in float, with "
                  "--tensor-type NAME=bf16.",
            NULL, target->name, "has a value that is too large for %s, or is not finite", type->name);
    else if (isinf(largest))
        pt_report(findings, PT_WOULD_ROUND, NULL, target->name, "has a value that is too large for %s",
                  type->name);
    else if (is_noise(&target->error))
        pt_report(findings, PT_VALUE_MISMATCH, NULL, target->name,
                  "decodes from %s with a relative error of %.3g", type->name,
                  pt_relative_error(target->error.plain));
    target->fidelity = largest > 0 ? PT_ROUNDED : PT_EXACT;
}

static void add_to_chain(size_t *chain, size_t *next, size_t placement)
{
    next[placement] = *chain;
    *chain = placement + 1;
}

static void chain_placements(struct pass *pass)
{
    const struct pt_plan *plan = pass->plan;
    for (size_t i = plan->placements.count; i-- > 0;) {
        const struct pt_placement *placement = &plan->placements.items[i];
        if (placement->target >= count_own_targets(plan))
            continue;
        size_t source = pt_pack_index_of(plan->pack, placement->source);
        bool has_slabs = source < pt_unmerged(plan->pack)->tensors.count && placement->source->elements > 0;
        if (plan->next || !gathers(plan, placement->target))
            add_to_chain(&pass->of_slabs.first[source], pass->of_slabs.next, i);
        if (is_gathered_by_any(plan, placement->target))
            add_to_chain(has_slabs ? &pass->of_bands.first[source] : &pass->sourceless, pass->of_bands.next,
                         i);
    }
}

/* NULL if every target got all of its values. */
static const struct pt_target *find_unfinished(const struct pass *pass)
{
    for (size_t i = 0; i < count_own_targets(pass->plan); i++) {
        const struct pt_target *target = &pass->plan->targets.items[i];
        if (is_gathered_by_any(pass->plan, i) && pass->gathered[i] < target->elements)
            return target;
    }
    return pass->bands.open ? pass->bands.open->range.target : NULL;
}

static bool run_pass(struct pass *pass, struct pt_proof *proof)
{
    struct pt_plan *plan = pass->plan;
    struct pt_findings *findings = plan->pack->findings;
    struct pt_prelude bands = {pass, 0, take_band, write_band};
    for (size_t i = 0; i < count_own_targets(plan); i++)
        bands.total_bytes +=
            is_gathered_by_any(plan, i) ? plan->targets.items[i].elements * sizeof(float) : 0;
    chain_placements(pass);
    struct pt_proof_request request = {.sink = write_slab,
                                       .sink_context = pass,
                                       .sink_scratch_bytes = sizeof(struct worker_scratch),
                                       .prelude = bands};
    bool ok = pt_prove_pack(pt_unmerged(plan->pack), plan->run, request, proof);
    const struct pt_target *unfinished = ok ? find_unfinished(pass) : NULL;
    if (unfinished)
        return pt_fail(findings, PT_VALUE_MISMATCH, NULL, unfinished->name, "did not get all of its values");
    for (; plan; plan = plan->next) {
        for (size_t i = 0; ok && i < count_own_targets(plan); i++) {
            ok = write_made(plan, &plan->targets.items[i]);
            conclude(plan, &plan->targets.items[i]);
        }
    }
    return ok && pt_findings_ok(findings);
}

static bool make_chains(struct chains *chains, const struct pt_plan *plan, struct pt_arena *arena)
{
    chains->first = pt_arena_alloc(arena, plan->pack->tensors.count, sizeof(size_t));
    chains->next = pt_arena_alloc(arena, plan->placements.count, sizeof(size_t));
    return chains->first && chains->next;
}

static bool write_own_targets(struct pt_plan *plan, struct pt_proof *proof)
{
    struct pt_arena arena = {.findings = plan->pack->findings};
    struct pass pass = {plan, .bands = {arena.findings, .lock = PTHREAD_MUTEX_INITIALIZER},
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .gathered = pt_arena_alloc(&arena, plan->targets.count, sizeof(uint64_t))};
    bool ok = pass.gathered && make_chains(&pass.of_slabs, plan, &arena) &&
              make_chains(&pass.of_bands, plan, &arena) && run_pass(&pass, proof);
    pt_bands_free(&pass.bands);
    pt_arena_free(&arena);
    return ok;
}

/* The device was made ready for the model's pack, so this one is proved on the CPU. */
static bool write_joined_projector(struct pt_plan *plan)
{
    struct pt_plan *projector = plan->projector;
    struct pt_target *placed = plan->targets.items + count_own_targets(plan);
    for (size_t i = 0; i < projector->targets.count; i++) {
        projector->targets.items[i].file = placed[i].file;
        projector->targets.items[i].offset = placed[i].offset;
    }
    struct pt_run on_cpu = *plan->run;
    on_cpu.gpu = NULL;
    projector->run = &on_cpu;
    projector->sinks = plan->sinks;
    struct pt_proof proof = {0};
    bool ok = write_own_targets(projector, &proof) && pt_check_sources_unchanged(projector->pack);
    pt_proof_free(&proof);
    projector->run = plan->run;
    for (size_t i = 0; i < projector->targets.count; i++) {
        placed[i].error = projector->targets.items[i].error;
        placed[i].fidelity = projector->targets.items[i].fidelity;
    }
    return ok;
}

bool pt_write_targets(struct pt_plan *plan, struct pt_proof *proof)
{
    return write_own_targets(plan, proof) &&
           (count_own_targets(plan) == plan->targets.count || write_joined_projector(plan));
}
