/* ONNX MatMulNBits at 4 bits. A step is a row, and the parts come in the order of the planes. Codes are
 * padded to whole groups. Zero points are nibbles, padded to whole bytes with params[0]; without them every
 * one is 8. */
#include "formats/layouts/layout.h"

enum { IMPLICIT_ZERO = 8 };

struct row_shape {
    size_t columns, groups;
    size_t code_bytes, padded_code_bytes, zero_bytes;
};

static struct row_shape row_shape(const struct pt_tensor *tensor)
{
    size_t columns = tensor->shape.dims[1];
    size_t groups = pt_divide_up(columns, tensor->affine.group);
    return (struct row_shape){columns, groups, pt_divide_up(columns, 2), groups * tensor->affine.group / 2,
                              pt_divide_up(groups, 2)};
}

static bool has_zeros(const struct pt_segment *segment)
{
    return segment->part_count > PT_PLANE_ZEROS;
}

static bool plan(const struct pt_segment *segment, const struct pt_tensor *tensor,
                 struct pt_stepping *stepping)
{
    if (segment->tensor_count != 1 || segment->part_count < 2 || segment->part_count > 3 ||
        segment->big_endian || segment->params[0] > 15 || !pt_is_plain_4_bit(tensor) || tensor->transposed ||
        tensor->affine.group % 2 != 0)
        return false;
    struct row_shape row = row_shape(tensor);
    stepping->count = tensor->shape.dims[0];
    stepping->elements[0] = row.columns;
    stepping->parts[PT_PLANE_CODES].bytes = row.padded_code_bytes;
    stepping->parts[PT_PLANE_SCALES].bytes = row.groups * pt_type_info(tensor->type)->block_bytes;
    stepping->parts[PT_PLANE_ZEROS].bytes = row.zero_bytes;
    for (unsigned part = 0; part < segment->part_count; part++)
        stepping->parts[part].runs = 1;
    return true;
}

static void unpack(const struct pt_slab *slab)
{
    const struct pt_piece *piece = &slab->pieces[0];
    struct row_shape row = row_shape(piece->tensor);
    memcpy(piece->planes[PT_PLANE_SCALES].bytes, slab->parts[PT_PLANE_SCALES],
           slab->part_sizes[PT_PLANE_SCALES]);
    for (size_t index = 0; index < slab->steps; index++) {
        uint8_t *codes = piece->planes[PT_PLANE_CODES].bytes + index * row.code_bytes;
        uint8_t *zeros = piece->planes[PT_PLANE_ZEROS].bytes + index * row.groups;
        memcpy(codes, slab->parts[PT_PLANE_CODES] + index * row.padded_code_bytes, row.code_bytes);
        if (row.columns % 2)
            codes[row.code_bytes - 1] &= 15;
        memset(zeros, IMPLICIT_ZERO, row.groups);
        for (size_t i = 0; has_zeros(slab->segment) && i < row.groups; i++)
            zeros[i] = slab->parts[PT_PLANE_ZEROS][index * row.zero_bytes + i / 2] >> i % 2 * 4 & 15;
    }
}

static void repack(const struct pt_slab *slab, uint8_t *const parts[])
{
    const struct pt_piece *piece = &slab->pieces[0];
    struct row_shape row = row_shape(piece->tensor);
    memcpy(parts[PT_PLANE_SCALES], piece->planes[PT_PLANE_SCALES].bytes, slab->part_sizes[PT_PLANE_SCALES]);
    for (size_t index = 0; index < slab->steps; index++) {
        uint8_t *codes = parts[PT_PLANE_CODES] + index * row.padded_code_bytes;
        const uint8_t *zeros = piece->planes[PT_PLANE_ZEROS].bytes + index * row.groups;
        memcpy(codes, piece->planes[PT_PLANE_CODES].bytes + index * row.code_bytes, row.code_bytes);
        memset(codes + row.code_bytes, 0, row.padded_code_bytes - row.code_bytes);
        for (size_t i = 0; has_zeros(slab->segment) && i < row.groups; i += 2) {
            uint64_t high = i + 1 < row.groups ? zeros[i + 1] : slab->segment->params[0];
            parts[PT_PLANE_ZEROS][index * row.zero_bytes + i / 2] = (uint8_t)((zeros[i] & 15U) | high << 4);
        }
    }
}

static void describe(const struct pt_slab *slab, unsigned piece, struct pt_reference_job *job)
{
    *job = pt_describe_planes(&slab->pieces[piece]);
    job->order = PT_REFERENCE_NBITS;
    job->source = slab->parts[PT_PLANE_CODES];
    job->scales = slab->parts[PT_PLANE_SCALES];
    job->zeros = has_zeros(slab->segment) ? slab->parts[PT_PLANE_ZEROS] : NULL;
}

static uint8_t padding_bits(const struct pt_slab *slab, unsigned part, uint64_t at)
{
    struct row_shape row = row_shape(slab->pieces[0].tensor);
    if (part == PT_PLANE_SCALES)
        return 0;
    uint64_t used = part == PT_PLANE_CODES ? row.columns : row.groups;
    uint64_t low = 2 * (at % slab->stepping.parts[part].bytes);
    return (uint8_t)((low >= used ? 0x0F : 0) | (low + 1 >= used ? 0xF0 : 0));
}

const struct pt_layout_ops pt_nbits_layout = {
    "nbits", plan, unpack, repack, describe, .padding_bits = padding_bits, .padding = PT_PADDING_IS_ANYTHING};
