/* The ways in which a GGUF file rearranges a tensor: byte order, interleaved rows, transposition. */
#include "formats/layouts/layout.h"
#include "formats/layouts/transpose.h"

static bool is_one_typed_tensor(const struct pt_segment *segment, const struct pt_tensor *tensor)
{
    return segment->tensor_count == 1 && segment->part_count == 1 && pt_is_stored_as_type(tensor) &&
           (!segment->big_endian || pt_type_info(tensor->type)->big_endian.known);
}

static const struct pt_type_info *type_of(const struct pt_slab *slab)
{
    return pt_type_info(slab->pieces[0].tensor->type);
}

static inline void reverse_numbers(uint8_t *first, const uint8_t *end, size_t stride, unsigned width)
{
    for (size_t at = 0; at < (size_t)(end - first); at += stride)
        pt_store_le(first + at, width, __builtin_bswap64(pt_load_le(first + at, width)) >> (64 - 8 * width));
}

/* Turns a whole slab's blocks from one byte order to the other, if the source is big-endian. */
static void convert_byte_order(const struct pt_slab *slab, uint8_t *blocks)
{
    const struct pt_type_info *type = type_of(slab);
    const uint8_t *end = blocks + slab->part_sizes[0];
    for (size_t i = 0; slab->segment->big_endian && i < type->big_endian.count; i++) {
        uint8_t *first = blocks + type->big_endian.offset + i * type->big_endian.width;
        /* Constant widths let the compiler drop the copies. */
        if (type->big_endian.width == 2)
            reverse_numbers(first, end, type->block_bytes, 2);
        else if (type->big_endian.width == 4)
            reverse_numbers(first, end, type->block_bytes, 4);
        else if (type->big_endian.width == 8)
            reverse_numbers(first, end, type->block_bytes, 8);
    }
    if (slab->segment->big_endian && type->big_endian.word_offset)
        reverse_numbers(blocks + type->big_endian.word_offset, end, type->block_bytes, 4);
}

static void describe_in_order(const struct pt_slab *slab, unsigned piece, struct pt_reference_job *job)
{
    *job = pt_describe_planes(&slab->pieces[piece]);
    job->source = slab->parts[0];
    job->big_endian = slab->segment->big_endian;
}

/* Swapped: a step is a block. */

static bool plan_swapped(const struct pt_segment *segment, const struct pt_tensor *tensor,
                         struct pt_stepping *stepping)
{
    struct pt_segment in_order = *segment;
    in_order.big_endian = false;
    return is_one_typed_tensor(segment, tensor) && pt_verbatim_layout.plan(&in_order, tensor, stepping);
}

static void unpack_swapped(const struct pt_slab *slab)
{
    convert_byte_order(slab, memcpy(slab->pieces[0].planes[0].bytes, slab->parts[0], slab->part_sizes[0]));
}

static void repack_swapped(const struct pt_slab *slab, uint8_t *const parts[])
{
    convert_byte_order(slab, memcpy(parts[0], slab->pieces[0].planes[0].bytes, slab->part_sizes[0]));
}

const struct pt_layout_ops pt_swapped_layout = {"swapped", plan_swapped, unpack_swapped, repack_swapped,
                                                .describe = describe_in_order};

/* Rope rows: a step is a head. Repacking does not use canonical_row(), so that the round trip checks it. */

static bool plan_rope_rows(const struct pt_segment *segment, const struct pt_tensor *tensor,
                           struct pt_stepping *stepping)
{
    uint64_t head_rows = segment->params[0];
    if (!is_one_typed_tensor(segment, tensor) || tensor->transposed || tensor->shape.rank == 0 ||
        tensor->elements == 0 || head_rows == 0 || head_rows % 2 != 0 ||
        tensor->shape.dims[0] % head_rows != 0)
        return false;
    uint64_t row_bytes = 0;
    if (!pt_type_bytes(tensor->type, tensor->elements / tensor->shape.dims[0], &row_bytes))
        return false;
    stepping->count = tensor->shape.dims[0] / head_rows;
    stepping->elements[0] = tensor->elements / stepping->count;
    stepping->parts[0] = (struct pt_part_steps){head_rows * row_bytes, 1, 0};
    return true;
}

/* In a head of `head_rows`, GGUF's row 2t is canonical row t, and 2t + 1 is t + head_rows / 2. */
static uint64_t canonical_row(uint64_t row, uint64_t head_rows)
{
    uint64_t in_head = row % head_rows;
    return row - in_head + in_head / 2 + in_head % 2 * (head_rows / 2);
}

static void unpack_rope_rows(const struct pt_slab *slab)
{
    size_t head_rows = slab->segment->params[0];
    size_t row_bytes = slab->stepping.parts[0].bytes / head_rows;
    uint8_t *plane = slab->pieces[0].planes[0].bytes;
    for (size_t row = 0; row < slab->steps * head_rows; row++)
        memcpy(plane + canonical_row(row, head_rows) * row_bytes, slab->parts[0] + row * row_bytes,
               row_bytes);
    convert_byte_order(slab, plane);
}

static void repack_rope_rows(const struct pt_slab *slab, uint8_t *const parts[])
{
    size_t half = slab->segment->params[0] / 2;
    size_t head_bytes = slab->stepping.parts[0].bytes;
    size_t row_bytes = head_bytes / (2 * half);
    for (size_t head = 0; head < slab->steps; head++) {
        const uint8_t *canonical = slab->pieces[0].planes[0].bytes + head * head_bytes;
        uint8_t *pair = parts[0] + head * head_bytes;
        for (size_t t = 0; t < half; t++, pair += 2 * row_bytes) {
            memcpy(pair, canonical + t * row_bytes, row_bytes);
            memcpy(pair + row_bytes, canonical + (t + half) * row_bytes, row_bytes);
        }
    }
    convert_byte_order(slab, parts[0]);
}

static void describe_rope_rows(const struct pt_slab *slab, unsigned piece, struct pt_reference_job *job)
{
    describe_in_order(slab, piece, job);
    job->order = PT_REFERENCE_ROPE_ROWS;
    job->head_rows = slab->segment->params[0];
    job->rows = slab->steps * job->head_rows;
    job->columns = slab->stepping.elements[0] / job->head_rows;
}

const struct pt_layout_ops pt_rope_rows_layout = {"rope-rows", plan_rope_rows, unpack_rope_rows,
                                                  repack_rope_rows, .describe = describe_rope_rows};

/* Transposed: a step is a canonical row, which is one element of every source row. */

static bool plan_transposed(const struct pt_segment *segment, const struct pt_tensor *tensor,
                            struct pt_stepping *stepping)
{
    const struct pt_type_info *type = pt_type_info(tensor->type);
    if (!is_one_typed_tensor(segment, tensor) || type->block_elements != 1 || tensor->shape.rank != 2 ||
        tensor->elements == 0)
        return false;
    stepping->count = tensor->shape.dims[0];
    stepping->elements[0] = tensor->shape.dims[1];
    stepping->parts[0] = (struct pt_part_steps){type->block_bytes, tensor->shape.dims[1], 0};
    return true;
}

static void transpose(const struct pt_slab *slab, uint8_t *to, const uint8_t *from, size_t rows,
                      size_t columns)
{
    pt_transpose(to, from, rows, columns, type_of(slab)->block_bytes);
    convert_byte_order(slab, to);
}

static void unpack_transposed(const struct pt_slab *slab)
{
    transpose(slab, slab->pieces[0].planes[0].bytes, slab->parts[0], slab->stepping.elements[0], slab->steps);
}

static void repack_transposed(const struct pt_slab *slab, uint8_t *const parts[])
{
    transpose(slab, parts[0], slab->pieces[0].planes[0].bytes, slab->steps, slab->stepping.elements[0]);
}

static void describe_transposed(const struct pt_slab *slab, unsigned piece, struct pt_reference_job *job)
{
    describe_in_order(slab, piece, job);
    job->order = PT_REFERENCE_TRANSPOSED;
    job->rows = slab->steps;
    job->columns = slab->stepping.elements[0];
}

const struct pt_layout_ops pt_transposed_layout = {"transposed", plan_transposed, unpack_transposed,
                                                   repack_transposed, .describe = describe_transposed};
