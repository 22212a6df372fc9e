#include "formats/rows/gather.h"

#include <math.h>

#include "formats/layouts/transpose.h"

/* A line is read with its gaps if they are no wider than WIDEST_STEP. Up to LINES of a transposed matrix are
 * turned together, so that each write fills a line of the cache. */
enum { WIDEST_STEP = 16, LINES = 16, LONGEST_LINE = 1 << 14 };

static double step_exactly(struct pt_value_step step, double value)
{
    switch (step.kind) {
    case PT_STEP_PLUS_ONE:
        return step.undone ? value - 1 : value + 1;
    case PT_STEP_EXP:
        return step.undone ? log(value) : exp(value);
    case PT_STEP_NEGATED_EXP:
        return step.undone ? log(-value) : -exp(value);
    case PT_STEP_TIMES:
        return step.undone ? value / step.factor : value * step.factor;
    default:
        return value;
    }
}

float pt_apply_step(struct pt_value_step step, float *values, size_t count)
{
    float largest = 0;
    for (size_t i = 0; step.kind != PT_STEP_NONE && i < count; i++) {
        double exact = step_exactly(step, values[i]);
        float rounded = (float)exact;
        float error = isfinite(rounded) ? (float)fabs(exact - rounded) : isfinite(values[i]) ? INFINITY : 0;
        largest = error > largest ? error : largest;
        values[i] = rounded;
    }
    return largest;
}

struct gatherer {
    struct pt_value_reader reader;
    struct pt_value_step step;
    struct pt_stride inner; /* as it is walked: `from` is the weight's side, and `to` the tensor's */
    float *values;
    uint64_t first;
    float error;
    float *lines; /* room for LINES of LONGEST_LINE */
    uint64_t waiting, waiting_place, waiting_length;
};

static void flush(struct gatherer *gatherer)
{
    if (gatherer->waiting)
        pt_transpose_into((uint8_t *)(gatherer->values + (gatherer->waiting_place - gatherer->first)),
                          (size_t)gatherer->inner.from, (const uint8_t *)gatherer->lines, gatherer->waiting,
                          gatherer->waiting_length, sizeof(float));
    gatherer->waiting = 0;
}

static bool read_line(struct gatherer *gatherer, uint64_t source, size_t count, float *line)
{
    size_t gap = (size_t)gatherer->inner.to;
    float spread[WIDEST_STEP * 256];
    for (size_t done = 0; gap > 1 && done < count;) {
        size_t taken = PT_MIN(count - done, PT_COUNT(spread) / gap);
        if (!pt_read_values(&gatherer->reader, source + done * gap, (taken - 1) * gap + 1, spread))
            return false;
        for (size_t i = 0; i < taken; i++)
            line[done++] = spread[i * gap];
    }
    if (gap == 1 && !pt_read_values(&gatherer->reader, source, count, line))
        return false;
    gatherer->error = fmaxf(gatherer->error, pt_apply_step(gatherer->step, line, count));
    return true;
}

static bool take_line(void *context, uint64_t place, uint64_t source, uint64_t count)
{
    struct gatherer *gatherer = context;
    if (gatherer->inner.from == 1)
        return read_line(gatherer, source, count, gatherer->values + (place - gatherer->first));
    for (uint64_t done = 0; done < count; done += LONGEST_LINE) {
        uint64_t length = PT_MIN(count - done, (uint64_t)LONGEST_LINE);
        uint64_t own = place + done * (uint64_t)gatherer->inner.from;
        if (gatherer->waiting == LINES || own != gatherer->waiting_place + gatherer->waiting ||
            length != gatherer->waiting_length)
            flush(gatherer);
        gatherer->waiting_place = own - gatherer->waiting;
        gatherer->waiting_length = length;
        if (!read_line(gatherer, source + done * (uint64_t)gatherer->inner.to, length,
                       gatherer->lines + gatherer->waiting++ * length))
            return false;
    }
    return true;
}

static int in_stored_order(const void *left, const void *right)
{
    int64_t a = llabs(((const struct pt_stride *)left)->to);
    int64_t b = llabs(((const struct pt_stride *)right)->to);
    return (a < b) - (a > b);
}

/* The copy is turned round, so that the walk follows the tensor and is cut to the weight's range. */
static bool gather_part(struct gatherer *gatherer, const struct pt_copy *copy, uint64_t end)
{
    struct pt_pattern pattern =
        copy->pattern ? *copy->pattern : (struct pt_pattern){1, {{copy->count, 1, 1}}};
    for (struct pt_stride *axis = pattern.axes; axis < pattern.axes + pattern.rank; axis++)
        *axis = (struct pt_stride){axis->count, axis->to, axis->from};
    pt_sort(pattern.axes, pattern.rank, sizeof *pattern.axes, in_stored_order);
    if (pattern.axes[pattern.rank - 1].to < 1 || pattern.axes[pattern.rank - 1].to > WIDEST_STEP)
        pattern.axes[pattern.rank++] = (struct pt_stride){1, 1, 1};
    gatherer->inner = pattern.axes[pattern.rank - 1];
    if (gatherer->inner.from != 1 && !gatherer->lines)
        gatherer->lines =
            pt_alloc(gatherer->reader.pack->findings, (size_t)LINES * LONGEST_LINE, sizeof(float));
    bool ok = (gatherer->inner.from == 1 || gatherer->lines) &&
              pt_each_line(&(struct pt_copy){copy->to, copy->from, copy->count, &pattern}, gatherer->first,
                           end, take_line, gatherer);
    if (ok)
        flush(gatherer);
    return ok;
}

bool pt_gather(struct pt_gathering weight, uint64_t first, size_t count, float *values, float *error)
{
    struct gatherer gatherer = {.values = values, .first = first};
    memset(values, 0, count * sizeof *values);
    bool ok = true;
    for (const struct pt_placement *part = weight.parts; ok && part < weight.parts + weight.part_count;
         part++) {
        if (part->copy.to >= first + count || part->copy.count == 0)
            continue;
        gatherer.reader = pt_value_reader(weight.pack, part->source, weight.decoders);
        gatherer.reader.transposed = part->source->transposed;
        gatherer.reader.sparse = weight.sparse;
        gatherer.step = part->step;
        ok = gather_part(&gatherer, &part->copy, first + count);
        pt_value_reader_free(&gatherer.reader);
    }
    free(gatherer.lines);
    *error = fmaxf(*error, gatherer.error);
    return ok;
}
