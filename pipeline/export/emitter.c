#include "pipeline/export/emitter.h"

#include <math.h>

#include "formats/rows/carry.h"

enum { CHUNK = PT_ENCODING_CHUNK };

struct job {
    struct pt_emitter *emitter;
    const struct pt_plan *plan;
    const struct pt_placement *placement;
    const struct pt_target *target;
    const struct pt_type_info *type;
    struct pt_span span;
    struct pt_encoding_error *error;
};

static bool flush_bands(const struct pt_emitter *emitter, size_t size)
{
    const struct pt_target *target = emitter->banded;
    uint64_t row_bytes = 0;
    pt_type_bytes(target->type, pt_target_columns(target), &row_bytes);
    uint64_t all_bytes = target->elements / pt_target_columns(target) * row_bytes;
    bool ok = true;
    for (uint64_t at = emitter->offset, taken = 0; ok && at < emitter->offset + size; at += taken) {
        struct pt_band_range band = {target, true, at - at % (target->band_rows * row_bytes), 0};
        band.size = PT_MIN(target->band_rows * row_bytes, all_bytes - band.start);
        taken = PT_MIN(band.start + band.size, emitter->offset + size) - at;
        const uint8_t *blocks = emitter->buffer + (at - emitter->offset);
        struct pt_open_band *whole = NULL;
        if (taken < band.size)
            ok = pt_add_to_band(emitter->bands, band, at, blocks, taken, &whole);
        if (taken == band.size || whole)
            ok = emitter->plan->options.writer->write_band(emitter->plan, target, band.start / row_bytes,
                                                           band.size / row_bytes,
                                                           whole ? whole->bytes : blocks);
        free(whole);
    }
    return ok;
}

bool pt_emitter_flush(struct pt_emitter *emitter)
{
    size_t size = emitter->size;
    emitter->size = 0;
    return size == 0 || (emitter->banded ? flush_bands(emitter, size)
                                         : pt_sink_write(emitter->sink, emitter->offset, emitter->buffer,
                                                         size, emitter->bands->findings));
}

static uint64_t bytes_of(const struct job *job, uint64_t elements)
{
    return elements / job->type->block_elements * job->type->block_bytes;
}

/* Room for `count` of the target's elements from `to`, or NULL if a write failed. */
static uint8_t *reserve(const struct job *job, uint64_t to, size_t count)
{
    struct pt_emitter *emitter = job->emitter;
    const struct pt_sink *sink = &job->plan->sinks[job->target->file];
    const struct pt_target *banded = job->target->band_rows ? job->target : NULL;
    uint64_t offset = (banded ? 0 : job->target->offset) + bytes_of(job, to);
    size_t size = bytes_of(job, count);
    if (sink != emitter->sink || banded != emitter->banded || offset != emitter->offset + emitter->size ||
        size > sizeof emitter->buffer - emitter->size) {
        if (!pt_emitter_flush(emitter))
            return NULL;
        emitter->plan = job->plan;
        emitter->banded = banded;
        emitter->sink = sink;
        emitter->offset = offset;
    }
    emitter->size += size;
    return emitter->buffer + emitter->size - size;
}

static bool copy_run(const struct job *job, uint64_t from, uint64_t count, uint64_t to)
{
    const struct pt_piece *piece = job->span.piece;
    const uint8_t *bytes = piece->planes[0].bytes + bytes_of(job, from - piece->first);
    if (bytes_of(job, count) > PT_EMITTER_BYTES / 8)
        return pt_sink_write(&job->plan->sinks[job->target->file], job->target->offset + bytes_of(job, to),
                             bytes, bytes_of(job, count), job->plan->pack->findings);
    uint8_t *room = reserve(job, to, count);
    if (room)
        memcpy(room, bytes, bytes_of(job, count));
    return room != NULL;
}

static float largest_difference(const float *a, const float *b, size_t count)
{
    unsigned differ = 0;
    for (size_t i = 0; i < count; i++)
        differ |= a[i] != b[i];
    float largest = 0;
    for (size_t i = 0; differ && i < count; i++)
        largest = isnan(a[i]) != isnan(b[i]) ? INFINITY : fmaxf(largest, fabsf(a[i] - b[i]));
    return largest;
}

/* The blocks are decoded again, so that "exact" is a measurement. */
static float carry_chunk(const struct job *job, uint64_t from, size_t count, uint8_t *room)
{
    const struct pt_decoders *decoders = job->plan->run->decoders;
    const struct pt_piece *piece = job->span.piece;
    float before[CHUNK];
    float after[CHUNK];
    pt_carry(piece, decoders, from - piece->first, count, job->target->type, room);
    pt_piece_decode(piece, decoders, from - piece->first, count, before);
    decoders->decode[job->target->type](room, after, count / PT_CARRY_BLOCK);
    if (!pt_is_chunk_group(job->target->type))
        return largest_difference(before, after, count);
    /* Most of these round, so the report gives their errors. */
    struct pt_encoding_error own = job->plan->encoders.compare(before, after, NULL, count);
    pt_add_errors(job->error, &own);
    return own.largest;
}

static void note_change(const struct job *job, float change)
{
    job->error->largest = change > job->error->largest ? change : job->error->largest;
}

/* Whole blocks, all of one matrix. */
static bool encode(const struct job *job, const float *values, uint64_t to, size_t count,
                   float earlier_change)
{
    const struct pt_plan *plan = job->plan;
    struct pt_encoding how = {&plan->encoders, plan->run->decoders, .type = job->target->type};
    uint8_t *room = reserve(job, to, count);
    if (!room || !pt_emphasis_at(&job->emitter->importance, plan, job->target, to, &how.emphasis))
        return false;
    struct pt_encoding_error own = {0};
    if (job->type->block_elements > 1)
        pt_encode_and_compare(how, values, count, room, &own);
    else
        own.largest = plan->encoders.encode[how.type](values, room, count);
    own.largest += earlier_change;
    pt_add_errors(job->error, &own);
    return true;
}

static bool encode_part_of_block(const struct job *job, const float *values, uint64_t to, size_t count,
                                 float earlier_change)
{
    size_t length = job->type->block_elements;
    uint64_t first = to - to % length;
    struct pt_band_range block = {job->target, false, first * sizeof *values, length * sizeof *values};
    struct pt_open_band *whole = NULL;
    bool ok = pt_add_to_band(job->emitter->bands, block, to * sizeof *values, values, count * sizeof *values,
                             &whole);
    if (whole) {
        float joined[PT_MAX_BLOCK_ELEMENTS];
        ok = encode(job, memcpy(joined, whole->bytes, block.size), first, length, earlier_change);
    }
    note_change(job, earlier_change);
    free(whole);
    return ok;
}

static bool encode_chunk(const struct job *job, uint64_t from, uint64_t to, size_t count)
{
    const struct pt_piece *piece = job->span.piece;
    struct pt_value_step step = job->placement->step;
    bool adds_one = piece && step.kind == PT_STEP_PLUS_ONE && !step.undone;
    float decoded[CHUNK];
    const float *values = piece ? decoded : job->span.values + (from - job->span.first);
    float narrowed = piece ? pt_piece_values(piece, job->plan->run->decoders, from - piece->first, count,
                                             adds_one, decoded)
                           : 0;
    if (step.kind != PT_STEP_NONE && !adds_one) {
        values = memmove(decoded, values, count * sizeof *values);
        narrowed += pt_apply_step(step, decoded, count);
    }
    return (count < job->type->block_elements ? encode_part_of_block : encode)(job, values, to, count,
                                                                               narrowed);
}

/* A chunk is a part of one block, or else whole blocks. Each expert has an importance of its own. */
static size_t chunk_size(const struct job *job, uint64_t to, uint64_t left)
{
    const struct pt_target *target = job->target;
    uint64_t count = PT_MIN(left, (uint64_t)CHUNK);
    uint64_t block = job->type->block_elements;
    if (to % block != 0 || count < block)
        return PT_MIN(count, block - to % block);
    if (target->importance.entry)
        count = PT_MIN(count, pt_matrix_elements(target) - to % pt_matrix_elements(target));
    return count - count % block;
}

/* Between I32 and I64, never through a float. The error is infinite if one does not fit. */
static float resize_chunk(const struct job *job, uint64_t from, size_t count, uint8_t *room)
{
    const struct pt_piece *piece = job->span.piece;
    unsigned width = pt_type_info(piece->tensor->type)->block_bytes;
    bool fit = true;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = pt_load_le(piece->planes[0].bytes + (from - piece->first + i) * width, width);
        int64_t value = width == sizeof(int32_t) ? (int32_t)bits : (int64_t)bits;
        fit &= value == (int32_t)value;
        memcpy(room + i * job->type->block_bytes, &value, job->type->block_bytes);
    }
    return fit ? 0 : INFINITY;
}

static bool is_copy(const struct job *job)
{
    const struct pt_tensor *source = job->placement->source;
    return job->span.piece && pt_is_stored_as_type(source) && source->type == job->target->type &&
           !pt_placement_changes_values(job->placement);
}

/* `length` of the source's elements, which go to the target from `to` on. */
static bool emit_run(void *context, uint64_t from, uint64_t to, uint64_t length)
{
    const struct job *job = context;
    bool keeps_codes = job->target->carried || job->type->type_class == PT_CLASS_INTEGER;
    if ((is_copy(job) || keeps_codes) &&
        (to % job->type->block_elements != 0 || length % job->type->block_elements != 0))
        return pt_fail(job->plan->pack->findings, PT_NOT_EXPORTABLE, NULL, job->target->name,
                       "is stored in parts that are no whole blocks of %s", job->type->name);
    if (is_copy(job))
        return copy_run(job, from, length, to);
    for (uint64_t end = from + length, count = 0; from < end; from += count, to += count) {
        count = chunk_size(job, to, end - from);
        uint8_t *room = keeps_codes ? reserve(job, to, count) : NULL;
        if (room)
            note_change(job, (job->target->carried ? carry_chunk : resize_chunk)(job, from, count, room));
        else if (keeps_codes || !encode_chunk(job, from, to, count))
            return false;
    }
    return true;
}

bool pt_emit(struct pt_emitter *emitter, const struct pt_plan *plan, const struct pt_placement *placement,
             struct pt_span span, struct pt_encoding_error *error)
{
    const struct pt_target *target = &plan->targets.items[placement->target];
    struct job job = {emitter, plan, placement, target, pt_type_info(target->type), span, error};
    /* The runs come in the output's order, which lets the writes gather. */
    return pt_each_line(&placement->copy, span.first, span.end, emit_run, &job);
}
