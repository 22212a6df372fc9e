#include "pipeline/export/pass.h"

#include <math.h>

#include "base/threads.h"
#include "formats/rows/values.h"
#include "pipeline/export/emitter.h"
#include "pipeline/prove/pack_proof.h"

enum {
    SIDE = PT_TRELLIS_SIDE,
    TRELLIS_BLOCKS = 32, /* decoded at a time */
    BAND = 1 << 21,      /* values of a matrix that is being transposed; each band reads all of it */
    NO_PLACEMENT = 0,
};

/* A thread's memory, which it takes for one slab. */
struct desk {
    struct desk *next;
    float *values;
    size_t capacity;
    struct pt_emitter emitter;
};

struct pass {
    struct pt_plan *plan;
    const struct pt_sink *sinks;
    /* Each tensor's placements, as a chain of indexes counted from 1. */
    size_t *first_placement, *next_placement;

    pthread_mutex_t lock;
    struct desk *idle;
    size_t flipped; /* the placement whose bands are being handed out */
    uint64_t flipped_done, flipped_bytes, total_flipped_bytes;
    bool stopped;
};

static struct desk *take_desk(struct pass *pass)
{
    pthread_mutex_lock(&pass->lock);
    struct desk *desk = pass->idle;
    pass->idle = desk ? desk->next : NULL;
    pthread_mutex_unlock(&pass->lock);
    desk = desk ? desk : pt_alloc(pass->plan->pack->findings, 1, sizeof *desk);
    if (desk) {
        desk->emitter.plan = pass->plan;
        desk->emitter.sinks = pass->sinks;
    }
    return desk;
}

static bool return_desk(struct pass *pass, struct desk *desk, bool ok)
{
    if (!desk)
        return false;
    ok = ok && pt_emitter_flush(&desk->emitter);
    desk->emitter.size = 0;
    pthread_mutex_lock(&pass->lock);
    desk->next = pass->idle;
    pass->idle = desk;
    pthread_mutex_unlock(&pass->lock);
    return ok;
}

static float *room_for_values(struct desk *desk, size_t count)
{
    if (count > desk->capacity) {
        free(desk->values);
        desk->values = pt_alloc(desk->emitter.plan->pack->findings, count, sizeof *desk->values);
        desk->capacity = desk->values ? count : 0;
    }
    return desk->values;
}

static bool emit(struct pass *pass, struct desk *desk, const struct pt_placement *placement,
                 struct pt_span span)
{
    float error = 0;
    bool ok = pt_emit(&desk->emitter, placement, span, &error);
    if (error > 0) {
        pthread_mutex_lock(&pass->lock);
        struct pt_target *target = &pass->plan->targets.items[placement->target];
        target->largest_error = fmaxf(target->largest_error, error);
        pthread_mutex_unlock(&pass->lock);
    }
    return ok;
}

static size_t first_placement(const struct pass *pass, const struct pt_tensor *tensor)
{
    return pass->first_placement[pt_pack_index_of(pass->plan->pack, tensor) - tensor->slice];
}

static bool emit_everywhere(struct pass *pass, struct desk *desk, const struct pt_tensor *tensor,
                            struct pt_span span)
{
    for (size_t at = first_placement(pass, tensor); at != NO_PLACEMENT; at = pass->next_placement[at - 1]) {
        if (!emit(pass, desk, &pass->plan->placements.items[at - 1], span))
            return false;
    }
    return true;
}

/* Blocks that lie side by side become rows, less their padding. */
static bool emit_trellis_blocks(struct pass *pass, struct desk *desk, const struct pt_piece *piece,
                                uint64_t at, size_t blocks)
{
    const struct pt_tensor *tensor = piece->tensor;
    uint64_t block = (piece->first + at) / PT_TRELLIS_BLOCK;
    uint64_t top = tensor->trellis.first_row + block / (tensor->trellis.columns / SIDE) * SIDE;
    uint64_t left = tensor->trellis.first_column + block % (tensor->trellis.columns / SIDE) * SIDE;
    uint64_t columns = tensor->shape.dims[1];
    if (left >= columns)
        return true;
    float *decoded = room_for_values(desk, (size_t)TRELLIS_BLOCKS * PT_TRELLIS_BLOCK);
    if (!decoded)
        return false;
    pt_piece_decode(piece, pass->plan->run->decoders, at, blocks * PT_TRELLIS_BLOCK, decoded);
    float factor = ldexpf(1, tensor->trellis.shift);
    size_t width = PT_MIN(columns - left, blocks * SIDE);
    for (uint64_t row = 0; row < SIDE && top + row < tensor->shape.dims[0]; row++) {
        float values[TRELLIS_BLOCKS * SIDE];
        for (size_t each = 0; each < blocks; each++) {
            for (size_t i = 0; i < SIDE; i++)
                values[each * SIDE + i] = decoded[each * PT_TRELLIS_BLOCK + row * SIDE + i] * factor;
        }
        uint64_t first = (top + row) * columns + left;
        if (!emit_everywhere(pass, desk, tensor, (struct pt_span){first, first + width, NULL, values}))
            return false;
    }
    return true;
}

static bool emit_piece(struct pass *pass, struct desk *desk, const struct pt_piece *piece)
{
    const struct pt_tensor *tensor = piece->tensor;
    if (tensor->codec != PT_CODEC_TRELLIS)
        return emit_everywhere(pass, desk, tensor,
                               (struct pt_span){piece->first, piece->first + piece->count, piece, NULL});
    uint64_t across = tensor->trellis.columns / SIDE;
    for (uint64_t at = 0, blocks = 0; at < piece->count; at += blocks * PT_TRELLIS_BLOCK) {
        blocks = PT_MIN(across - (piece->first + at) / PT_TRELLIS_BLOCK % across, (uint64_t)TRELLIS_BLOCKS);
        if (!emit_trellis_blocks(pass, desk, piece, at, blocks))
            return false;
    }
    return true;
}

static bool write_slab(void *context, const struct pt_slab *slab)
{
    struct pass *pass = context;
    struct desk *desk = take_desk(pass);
    bool ok = desk != NULL;
    for (unsigned i = 0; ok && i < slab->segment->tensor_count; i++) {
        const struct pt_piece *piece = &slab->pieces[i];
        ok = first_placement(pass, piece->tensor) == NO_PLACEMENT || emit_piece(pass, desk, piece);
    }
    return return_desk(pass, desk, ok);
}

/* A slab has a few whole rows, which are a few values of each row of the transpose. So a tensor that must be
 * transposed is read again after the pass, a band of the output's rows at a time. */

/* Rows [first, first + rows) of the canonical matrix's transpose. */
static bool read_columns(struct pt_value_reader *reader, uint64_t first, size_t rows, float *band)
{
    enum { LINES = 16 };
    uint64_t height = reader->tensor->shape.dims[0];
    uint64_t width = reader->tensor->shape.dims[1];
    float *lines = pt_alloc(reader->pack->findings, LINES * width, sizeof *lines);
    bool ok = lines != NULL;
    for (uint64_t top = 0; ok && top < height; top += LINES) {
        size_t count = PT_MIN(height - top, (uint64_t)LINES);
        ok = pt_read_values(reader, top * width, count * width, lines);
        for (size_t row = 0; ok && row < rows; row++) {
            for (size_t line = 0; line < count; line++)
                band[row * height + top + line] = lines[line * width + first + row];
        }
    }
    free(lines);
    return ok;
}

static bool write_band(struct pass *pass, const struct pt_placement *placement, uint64_t first, size_t count)
{
    uint64_t columns = pt_target_columns(&pass->plan->targets.items[placement->target]);
    struct pt_value_reader reader =
        pt_value_reader(pass->plan->pack, placement->source, pass->plan->run->decoders);
    struct desk *desk = take_desk(pass);
    float *band = desk ? room_for_values(desk, count) : NULL;
    bool ok = band &&
              (placement->transposed ? read_columns(&reader, first / columns, count / columns, band)
                                     : pt_read_values(&reader, first, count, band)) &&
              emit(pass, desk, placement, (struct pt_span){first, first + count, NULL, band});
    pt_value_reader_free(&reader);
    return return_desk(pass, desk, ok);
}

static void *write_flipped(void *context)
{
    struct pass *pass = context;
    const struct pt_plan *plan = pass->plan;
    pthread_mutex_lock(&pass->lock);
    while (!pass->stopped && pass->flipped < plan->placements.count) {
        const struct pt_placement *placement = &plan->placements.items[pass->flipped];
        if (!pt_placement_flips(placement) || pass->flipped_done == placement->count) {
            pass->flipped++;
            pass->flipped_done = 0;
            continue;
        }
        uint64_t columns = pt_target_columns(&plan->targets.items[placement->target]);
        uint64_t first = placement->first + pass->flipped_done;
        size_t count = PT_MIN(placement->count - pass->flipped_done, PT_MAX(BAND / columns, 1) * columns);
        pass->flipped_done += count;
        bool ok =
            pt_run_progress(plan->run, pass->flipped_bytes, pass->total_flipped_bytes, plan->pack->findings);
        pass->flipped_bytes += count * sizeof(float);
        pthread_mutex_unlock(&pass->lock);
        ok = ok && write_band(pass, placement, first, count);
        pthread_mutex_lock(&pass->lock);
        pass->stopped |= !ok;
    }
    pthread_mutex_unlock(&pass->lock);
    return NULL;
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
                  target->type == PT_Q8_0 ? ", or is not finite" : "");
    target->fidelity = target->largest_error > 0 ? PT_ROUNDED : PT_EXACT;
}

static bool run_pass(struct pass *pass, struct pt_proof *proof)
{
    struct pt_plan *plan = pass->plan;
    for (size_t i = plan->placements.count; i > 0; i--) {
        const struct pt_placement *placement = &plan->placements.items[i - 1];
        if (pt_placement_flips(placement)) {
            pass->total_flipped_bytes += placement->count * sizeof(float);
            continue;
        }
        size_t *first = &pass->first_placement[pt_pack_index_of(plan->pack, placement->source)];
        pass->next_placement[i - 1] = *first;
        *first = i;
    }
    if (!pt_prove_pack(plan->pack, plan->run,
                       (struct pt_proof_request){.sink = write_slab, .sink_context = pass}, proof))
        return false;
    pt_run_on_threads(pass->total_flipped_bytes ? plan->run->threads : 1, write_flipped, pass);
    for (size_t i = 0; i < plan->targets.count && !pass->stopped; i++) {
        pass->stopped = !write_made(plan, pass->sinks, &plan->targets.items[i]);
        conclude(plan, &plan->targets.items[i]);
    }
    return pt_findings_ok(plan->pack->findings);
}

bool pt_write_targets(struct pt_plan *plan, const struct pt_sink *sinks, struct pt_proof *proof)
{
    const struct pt_pack *pack = plan->pack;
    struct pass pass = {plan, sinks, pt_alloc(pack->findings, pack->tensors.count, sizeof(size_t)),
                        pt_alloc(pack->findings, plan->placements.count, sizeof(size_t)),
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    bool ok = pass.first_placement && pass.next_placement && run_pass(&pass, proof);
    for (struct desk *next = NULL; pass.idle; pass.idle = next) {
        next = pass.idle->next;
        free(pass.idle->values);
        free(pass.idle);
    }
    free(pass.first_placement);
    free(pass.next_placement);
    return ok;
}
