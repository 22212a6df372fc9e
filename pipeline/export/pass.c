#include "pipeline/export/pass.h"

#include <math.h>

#include "formats/rows/values.h"
#include "pipeline/export/emitter.h"
#include "pipeline/prove/pack_proof.h"

enum { NO_PLACEMENT = 0 };

struct pass {
    struct pt_plan *plan;
    const struct pt_sink *sinks;
    /* Each tensor's placements, as a chain of indexes counted from 1. */
    size_t *first_placement, *next_placement;
    struct pt_bands bands;
    pthread_mutex_t lock;
    size_t flipped; /* the placement whose bands are being handed out */
    uint64_t flipped_done;
};

/* A thread's memory. */
struct worker_scratch {
    struct pass *pass;
    const struct pt_tensor *tensor;     /* whose piece is being written */
    const struct pt_placement *flipped; /* or whose elements [first, end) are */
    uint64_t first, end;
    struct pt_emitter emitter;
    float values[PT_MOST_TILES * PT_TILE_VALUES];
};

static struct worker_scratch *prepare(struct worker_scratch *worker, struct pass *pass)
{
    worker->pass = pass;
    worker->emitter.plan = pass->plan;
    worker->emitter.sinks = pass->sinks;
    worker->emitter.bands = &pass->bands;
    return worker;
}

static bool emit(struct worker_scratch *worker, const struct pt_placement *placement, struct pt_span span)
{
    struct pt_plan *plan = worker->pass->plan;
    struct pt_target *target = &plan->targets.items[placement->target];
    float error = 0;
    bool small_scales = false;
    bool ok = pt_emit(&worker->emitter, placement, span, &error);
    bool stands = !target->is_guessed || pt_guess_stands(plan, target, span.piece, error, &small_scales);
    if (error == 0 && stands && !small_scales)
        return ok;
    pthread_mutex_lock(&worker->pass->lock);
    target->largest_error = fmaxf(target->largest_error, error);
    plan->guessed_wrong |= !stands;
    if (small_scales && target->fidelity == PT_EXACT) {
        target->fidelity = PT_ROUNDED;
        target->remark = PT_SMALL_SCALE;
        plan->was_revised = true;
    }
    pthread_mutex_unlock(&worker->pass->lock);
    return ok && stands;
}

static size_t first_placement(const struct pass *pass, const struct pt_tensor *tensor)
{
    return pass->first_placement[pt_pack_index_of(pass->plan->pack, tensor) - tensor->slice];
}

static bool emit_everywhere(struct worker_scratch *worker, struct pt_span span)
{
    const struct pass *pass = worker->pass;
    for (size_t at = first_placement(pass, worker->tensor); at != NO_PLACEMENT;
         at = pass->next_placement[at - 1]) {
        if (!emit(worker, &pass->plan->placements.items[at - 1], span))
            return false;
    }
    return true;
}

static bool emit_row(void *worker, uint64_t first, size_t count, const float *values)
{
    return emit_everywhere(worker, (struct pt_span){first, first + count, NULL, values});
}

static bool write_slab(void *context, const struct pt_slab *slab)
{
    struct pass *pass = context;
    struct worker_scratch *worker = prepare(slab->scratch, pass);
    bool ok = true;
    for (const struct pt_piece *piece = slab->pieces;
         ok && piece < slab->pieces + slab->segment->tensor_count; piece++) {
        worker->tensor = piece->tensor;
        if (first_placement(pass, piece->tensor) == NO_PLACEMENT)
            continue;
        ok = pt_is_tiled(piece->tensor)
                 ? pt_tiles_to_rows(piece, pass->plan->run->decoders, 0, piece->count, worker->values,
                                    PT_MOST_TILES, emit_row, worker)
                 : emit_everywhere(worker,
                                   (struct pt_span){piece->first, piece->first + piece->count, piece, NULL});
    }
    return ok && pt_emitter_flush(&worker->emitter);
}

/* A slab has a few whole rows, which are a few values of each row of the transpose. So a tensor that must be
 * transposed is read again after the pass, a band of the output's rows at a time. */
static bool take_flipped(void *context, void *scratch, uint64_t *bytes)
{
    struct pass *pass = context;
    struct worker_scratch *worker = prepare(scratch, pass);
    const struct pt_plan *plan = pass->plan;
    for (; pass->flipped < plan->placements.count; pass->flipped++, pass->flipped_done = 0) {
        const struct pt_placement *placement = &plan->placements.items[pass->flipped];
        if (!pt_placement_flips(placement) || pass->flipped_done == placement->count)
            continue;
        uint64_t columns = pt_target_columns(&plan->targets.items[placement->target]);
        uint64_t count =
            PT_MIN(placement->count - pass->flipped_done, PT_MAX(PT_TRANSPOSED_BAND / columns, 1) * columns);
        worker->flipped = placement;
        worker->first = placement->first + pass->flipped_done;
        worker->end = worker->first + count;
        pass->flipped_done += count;
        *bytes = count * sizeof(float);
        return true;
    }
    return false;
}

static bool write_flipped(void *context, void *scratch)
{
    const struct pt_plan *plan = ((struct pass *)context)->plan;
    struct worker_scratch *worker = scratch;
    struct pt_value_reader reader = pt_value_reader(plan->pack, worker->flipped->source, plan->run->decoders);
    reader.transposed = worker->flipped->transposed;
    bool ok = true;
    for (uint64_t at = worker->first; ok && at < worker->end; at += PT_TILE_VALUES) {
        size_t count = PT_MIN(worker->end - at, (uint64_t)PT_TILE_VALUES);
        ok = pt_read_values(&reader, at, count, worker->values) &&
             emit(worker, worker->flipped, (struct pt_span){at, at + count, NULL, worker->values});
    }
    pt_value_reader_free(&reader);
    return ok && pt_emitter_flush(&worker->emitter);
}

static bool write_made(const struct pt_plan *plan, const struct pt_sink *sinks,
                       const struct pt_target *target)
{
    return !target->made || pt_sink_write(&sinks[target->file], target->offset, target->made, target->bytes,
                                          plan->pack->findings);
}

static void conclude(const struct pt_plan *plan, struct pt_target *target)
{
    const char *type = pt_type_info(target->type)->name;
    if (target->fidelity == PT_EXACT && target->largest_error > 0)
        pt_report(plan->pack->findings, PT_VALUE_MISMATCH, NULL, target->name,
                  "was planned as exact, but a value changes by %g as %s", (double)target->largest_error,
                  type);
    else if (isinf(target->largest_error))
        pt_report(plan->pack->findings, PT_WOULD_ROUND, NULL, target->name,
                  "has a value that is too large for %s%s", type,
                  pt_type_info(target->type)->block_elements > 1 ? ", or is not finite" : "");
    target->fidelity = target->largest_error > 0 ? PT_ROUNDED : PT_EXACT;
}

static bool run_pass(struct pass *pass, struct pt_proof *proof)
{
    struct pt_plan *plan = pass->plan;
    struct pt_jobs flipped = {pass, sizeof(struct worker_scratch), .take = take_flipped,
                              .run = write_flipped};
    for (size_t i = plan->placements.count; i > 0; i--) {
        const struct pt_placement *placement = &plan->placements.items[i - 1];
        if (pt_placement_flips(placement)) {
            flipped.total_bytes += placement->count * sizeof(float);
            continue;
        }
        size_t *first = &pass->first_placement[pt_pack_index_of(plan->pack, placement->source)];
        pass->next_placement[i - 1] = *first;
        *first = i;
    }
    struct pt_proof_request request = {
        .sink = write_slab, .sink_context = pass, .sink_scratch_bytes = sizeof(struct worker_scratch)};
    bool ok = pt_prove_pack(plan->pack, plan->run, request, proof) &&
              (flipped.total_bytes == 0 || pt_run_jobs(plan->run, flipped, plan->pack->findings));
    for (size_t i = 0; ok && i < plan->targets.count; i++) {
        ok = write_made(plan, pass->sinks, &plan->targets.items[i]);
        conclude(plan, &plan->targets.items[i]);
    }
    return ok && pt_findings_ok(plan->pack->findings);
}

bool pt_write_targets(struct pt_plan *plan, const struct pt_sink *sinks, struct pt_proof *proof)
{
    const struct pt_pack *pack = plan->pack;
    struct pass pass = {plan,
                        sinks,
                        pt_alloc(pack->findings, pack->tensors.count, sizeof(size_t)),
                        pt_alloc(pack->findings, plan->placements.count, sizeof(size_t)),
                        .bands = {plan, sinks, .lock = PTHREAD_MUTEX_INITIALIZER},
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    bool ok = pass.first_placement && pass.next_placement && run_pass(&pass, proof);
    pt_bands_free(&pass.bands);
    free(pass.first_placement);
    free(pass.next_placement);
    return ok;
}
