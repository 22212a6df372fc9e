/* A run of elements is a few boxes. A box is halved until its bytes lie close enough for one read. */
#include "formats/rows/strided.h"

enum { SPAN_BYTES = 256 << 10, ALWAYS_READ_BYTES = 4096, MOST_WASTE = 8 };

struct reader {
    const struct pt_file *file;
    struct pt_findings *findings;
    const struct pt_strides *strides;
    uint64_t steps[PT_MAX_RANK]; /* in bytes of the plane */
    uint64_t box[PT_MAX_RANK];   /* the lengths of the box that is being read */
    uint8_t *span;
};

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the rank */
static void copy_box(const struct reader *reader, unsigned axis, uint8_t *to, const uint8_t *from)
{
    const struct pt_strides *strides = reader->strides;
    uint64_t stride = strides->axes[axis].stride;
    bool is_last = axis + 1 == strides->rank;
    if (is_last && stride == strides->width) {
        memcpy(to, from, reader->box[axis] * stride);
        return;
    }
    for (uint64_t i = 0; i < reader->box[axis]; i++) {
        if (is_last)
            memcpy(to + i * strides->width, from + i * stride, strides->width);
        else
            copy_box(reader, axis + 1, to + i * reader->steps[axis], from + i * stride);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): each call halves a number of elements */
static bool read_box(struct reader *reader, uint64_t offset, uint8_t *to)
{
    const struct pt_strides *strides = reader->strides;
    uint64_t span = strides->width;
    uint64_t bytes = strides->width;
    unsigned widest = 0;
    uint64_t stride = 0;
    for (unsigned axis = 0; axis < strides->rank; axis++) {
        span += (reader->box[axis] - 1) * strides->axes[axis].stride;
        bytes *= reader->box[axis];
        if (reader->box[axis] > 1 && strides->axes[axis].stride > stride)
            stride = strides->axes[widest = axis].stride;
    }
    if (span <= ALWAYS_READ_BYTES || span <= PT_MIN(MOST_WASTE * bytes, (uint64_t)SPAN_BYTES)) {
        if (!pt_file_peek(reader->file, offset, reader->span, span, offset + SPAN_BYTES, reader->findings))
            return false;
        copy_box(reader, 0, to, reader->span);
        return true;
    }
    uint64_t length = reader->box[widest];
    uint64_t half = length / 2;
    reader->box[widest] = half;
    bool ok = read_box(reader, offset, to);
    reader->box[widest] = length - half;
    ok = ok && read_box(reader, offset + half * stride, to + half * reader->steps[widest]);
    reader->box[widest] = length;
    return ok;
}

/* Takes the largest box that starts at byte `at` of the plane and has at most `most` bytes. Returns its size,
 * and adds its place to `offset`. */
static uint64_t take_box(struct reader *reader, uint64_t at, uint64_t most, uint64_t *offset)
{
    const struct pt_strides *strides = reader->strides;
    uint64_t size = 0;
    for (unsigned axis = 0; axis < strides->rank; axis++) {
        uint64_t step = reader->steps[axis];
        uint64_t length = strides->axes[axis].length;
        uint64_t index = at / step % length;
        *offset += index * strides->axes[axis].stride;
        reader->box[axis] = size ? length : 1;
        if (!size && at % step == 0 && most >= step) {
            reader->box[axis] = PT_MIN(most / step, length - index);
            size = reader->box[axis] * step;
        }
    }
    return size;
}

bool pt_read_strided(const struct pt_pack *pack, const struct pt_segment *segment, uint64_t at, size_t size,
                     uint8_t *bytes)
{
    const struct pt_strides *strides = segment->strides;
    struct reader reader = {&pack->map.files.items[segment->parts->file], pack->findings, strides,
                            .span = pt_alloc(pack->findings, SPAN_BYTES, 1)};
    uint64_t step = strides->width;
    for (unsigned axis = strides->rank; axis-- > 0; step *= strides->axes[axis].length)
        reader.steps[axis] = step;
    bool ok = reader.span != NULL;
    for (uint64_t done = 0, taken = 0; ok && done < size; done += taken) {
        uint64_t offset = segment->parts->offset;
        taken = take_box(&reader, at + done, size - done, &offset);
        ok = read_box(&reader, offset, bytes + done);
    }
    free(reader.span);
    return ok;
}
