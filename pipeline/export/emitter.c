#include "pipeline/export/emitter.h"

#include <math.h>

#include "formats/rows/carry.h"

/* Small enough for the values to stay in the first cache between decoding and encoding. */
enum { CHUNK = 2048 };

struct job {
    struct pt_emitter *emitter;
    const struct pt_placement *placement;
    const struct pt_target *target;
    const struct pt_type_info *type;
    struct pt_span span;
    float error;
};

bool pt_emitter_flush(struct pt_emitter *emitter)
{
    size_t size = emitter->size;
    emitter->size = 0;
    return size == 0 || pt_sink_write(emitter->sink, emitter->offset, emitter->buffer, size,
                                      emitter->plan->pack->findings);
}

static uint64_t bytes_of(const struct job *job, uint64_t elements)
{
    return elements / job->type->block_elements * job->type->block_bytes;
}

/* Room for `count` of the target's elements from `to`, or NULL if a write failed. */
static uint8_t *reserve(const struct job *job, uint64_t to, size_t count)
{
    struct pt_emitter *emitter = job->emitter;
    const struct pt_sink *sink = &emitter->sinks[job->target->file];
    uint64_t offset = job->target->offset + bytes_of(job, to);
    size_t size = bytes_of(job, count);
    if (sink != emitter->sink || offset != emitter->offset + emitter->size ||
        size > sizeof emitter->buffer - emitter->size) {
        if (!pt_emitter_flush(emitter))
            return NULL;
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
        return pt_sink_write(&job->emitter->sinks[job->target->file], job->target->offset + bytes_of(job, to),
                             bytes, bytes_of(job, count), job->emitter->plan->pack->findings);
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
    const struct pt_decoders *decoders = job->emitter->plan->run->decoders;
    const struct pt_piece *piece = job->span.piece;
    float before[CHUNK];
    float after[CHUNK];
    pt_carry(piece, decoders, from - piece->first, count, job->target->type, room);
    pt_piece_decode(piece, decoders, from - piece->first, count, before);
    decoders->decode[job->target->type](room, after, count / PT_CARRY_BLOCK);
    return largest_difference(before, after, count);
}

/* Encodes values into `room`, or if that is NULL hands them to their band. */
static bool encode_chunk(const struct job *job, uint64_t from, size_t count, uint64_t to, uint8_t *room,
                         float *error)
{
    const struct pt_emitter *emitter = job->emitter;
    const struct pt_piece *piece = job->span.piece;
    struct pt_value_step step = job->placement->step;
    bool adds_one = piece && step.kind == PT_STEP_PLUS_ONE && !step.undone;
    float decoded[CHUNK];
    const float *values = piece ? decoded : job->span.values + (from - job->span.first);
    float narrowed = piece ? pt_piece_values(piece, emitter->plan->run->decoders, from - piece->first, count,
                                             adds_one, decoded)
                           : 0;
    if (step.kind != PT_STEP_NONE && !adds_one) {
        values = memmove(decoded, values, count * sizeof *values);
        narrowed += pt_apply_step(step, decoded, count);
    }
    if (room)
        *error = emitter->plan->encoders.encode[job->target->type](values, room,
                                                                   count / job->type->block_elements);
    bool ok = room || pt_add_to_bands(emitter->bands, job->target, to, count, values, error);
    *error += narrowed;
    return ok;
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
           !pt_placement_changes_values(job->placement) && !job->target->band_rows;
}

/* `length` of the source's elements, which go to the target from `to` on. */
static bool emit_run(void *context, uint64_t from, uint64_t to, uint64_t length)
{
    struct job *job = context;
    uint64_t end = from + length;
    if (to % job->type->block_elements != 0 || (end - from) % job->type->block_elements != 0)
        return pt_fail(job->emitter->plan->pack->findings, PT_NOT_EXPORTABLE, NULL, job->target->name,
                       "is stored in parts that are no whole blocks of %s", job->type->name);
    if (is_copy(job))
        return copy_run(job, from, end - from, to);
    for (; from < end; from += CHUNK, to += CHUNK) {
        size_t count = PT_MIN(end - from, (uint64_t)CHUNK);
        uint8_t *room = job->target->band_rows ? NULL : reserve(job, to, count);
        float error = 0;
        if (room && job->target->carried)
            error = carry_chunk(job, from, count, room);
        else if (room && job->type->type_class == PT_CLASS_INTEGER)
            error = resize_chunk(job, from, count, room);
        else if ((!room && !job->target->band_rows) || !encode_chunk(job, from, count, to, room, &error))
            return false;
        job->error = error > job->error ? error : job->error;
    }
    return true;
}

bool pt_emit(struct pt_emitter *emitter, const struct pt_placement *placement, struct pt_span span,
             float *largest_error)
{
    const struct pt_target *target = &emitter->plan->targets.items[placement->target];
    struct job job = {emitter, placement, target, pt_type_info(target->type), span, *largest_error};
    /* The runs come in the output's order, which lets the writes gather. */
    bool ok = pt_each_line(&placement->copy, span.first, span.end, emit_run, &job);
    *largest_error = job.error;
    return ok;
}
