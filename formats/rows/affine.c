/* Values of integer codes: scale * (code - zero point), or scale * code + offset. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/correlation.h"
#include "formats/rows/codec.h"

static int code_at(const uint8_t *row, unsigned bits, uint64_t column)
{
    uint64_t bit = column * bits;
    return (row[bit / 8] | row[(bit + bits - 1) / 8] << 8) >> bit % 8 & ((1 << bits) - 1);
}

/* Columns that share the scale and zero point `index` of their planes. */
static void decode_affine_group(const struct pt_piece *piece, const struct pt_decoders *decoders,
                                const uint8_t *codes, uint64_t index, uint64_t column, size_t count,
                                float *values)
{
    const struct pt_affine *affine = &piece->tensor->affine;
    const uint8_t *zeros = piece->planes[PT_PLANE_ZEROS].bytes;
    float scale = 0;
    pt_decode_plane(piece, PT_PLANE_SCALES, decoders, index, 1, &scale);
    float zero_or_offset = 0;
    if (affine->offsets || affine->float_zeros)
        pt_decode_plane(piece, PT_PLANE_ZEROS, decoders, index, 1, &zero_or_offset);
    else
        zero_or_offset = (float)(affine->bits == 8 ? pt_load_le(zeros + 2 * index, 2) : zeros[index]);
    for (size_t i = 0; i < count; i++) {
        float code = (float)code_at(codes, affine->bits, column + i);
        values[i] = affine->offsets ? code * scale + zero_or_offset : (code - zero_or_offset) * scale;
    }
}

/* Whole groups of 4-bit codes, from the scale and zero point `index`. */
static void decode_nibble_groups(const struct pt_piece *piece, const struct pt_decoders *decoders,
                                 const uint8_t *codes, uint64_t index, size_t groups, float *values)
{
    size_t group = piece->tensor->affine.group;
    float scales[PT_SCALE_BATCH];
    float addends[PT_SCALE_BATCH];
    pt_decode_plane(piece, PT_PLANE_SCALES, decoders, index, groups, scales);
    if (pt_is_plain_4_bit(piece->tensor)) {
        decoders->affine(codes, piece->planes[PT_PLANE_ZEROS].bytes + index, scales, group, groups, values);
        return;
    }
    pt_decode_plane(piece, PT_PLANE_ZEROS, decoders, index, groups, addends);
    if (piece->tensor->affine.offsets) {
        pt_decode_with_offsets(decoders, codes, scales, addends, group, groups, values);
        return;
    }
    float ones[PT_SCALE_BATCH];
    for (size_t i = 0; i < groups; i++) {
        ones[i] = 1;
        addends[i] = -addends[i];
    }
    pt_decode_with_offsets(decoders, codes, ones, addends, group, groups, values);
    for (size_t i = 0; i < groups; i++) {
        for (size_t column = 0; column < group; column++)
            *values++ *= scales[i];
    }
}

static size_t decode_affine_run(const struct pt_piece *piece, const struct pt_decoders *decoders,
                                uint64_t row, uint64_t column, size_t count, float *values)
{
    const struct pt_affine *affine = &piece->tensor->affine;
    uint64_t columns = pt_tensor_row_length(piece->tensor);
    size_t group = affine->group;
    uint64_t row_groups = row * pt_divide_up(columns, group);
    const uint8_t *codes =
        piece->planes[PT_PLANE_CODES].bytes + row * pt_divide_up(columns * affine->bits, 8);
    if (affine->shuffled) {
        const uint8_t *groups = piece->planes[PT_PLANE_GROUPS].bytes + 4 * column;
        for (size_t i = 0; i < count; i++)
            decode_affine_group(piece, decoders, codes, row_groups + pt_load_le(groups + 4 * i, 4),
                                column + i, 1, values + i);
        return count;
    }
    uint64_t index = row_groups + column / group;
    if (affine->bits == 4 && column % group == 0 && count >= group && group % PT_AFFINE_GRAIN == 0) {
        size_t groups = PT_MIN(count / group, (size_t)PT_SCALE_BATCH);
        decode_nibble_groups(piece, decoders, codes + column / 2, index, groups, values);
        return groups * group;
    }
    count = PT_MIN(count, group - column % group);
    decode_affine_group(piece, decoders, codes, index, column, count, values);
    return count;
}

static void decode_affine(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                          size_t count, float *values)
{
    pt_decode_by_rows(decode_affine_run, piece, decoders, first, count, values);
}

/* A code lies within 2^16 of a whole zero point. */
static bool screen_affine(const struct pt_piece *piece, const struct pt_decoders *decoders)
{
    const struct pt_affine *affine = &piece->tensor->affine;
    return pt_plane_has_large(piece, PT_PLANE_SCALES, decoders, FLT_MAX / 0x1p17F) ||
           ((affine->offsets || affine->float_zeros) &&
            pt_plane_has_large(piece, PT_PLANE_ZEROS, decoders, affine->offsets ? FLT_MAX / 2 : 0x1p15F));
}

/* The one place where a value in a plane is an index, so it is checked before anything decodes. */
static bool check_group_index(const struct pt_piece *piece, const struct pt_pack *pack)
{
    const struct pt_tensor *tensor = piece->tensor;
    if (!tensor->affine.shuffled)
        return true;
    uint64_t groups = pt_divide_up(pt_tensor_row_length(tensor), tensor->affine.group);
    for (uint64_t column = 0; column < pt_tensor_row_length(tensor); column++) {
        if (pt_load_le(piece->planes[PT_PLANE_GROUPS].bytes + 4 * column, 4) >= groups)
            return pt_fail(pack->findings, PT_BAD_QUANTISATION, pt_pack_file_of(pack, tensor), tensor->name,
                           "is damaged: column %" PRIu64 " is in none of its %" PRIu64 " groups", column,
                           groups);
    }
    return true;
}

static struct pt_code_statistics measure_codes(const struct pt_piece *piece, uint64_t count)
{
    struct pt_code_statistics found = {0};
    enum { MOST_ROWS = 64, MOST_COLUMNS = 1024, LEAST_GROUPS = 64 };
    if (!pt_is_plain_4_bit(piece->tensor) || piece->tensor->affine.group % 2 != 0)
        return found;
    struct pt_planes planes = pt_tensor_planes(piece->tensor);
    size_t columns = pt_tensor_row_length(piece->tensor);
    size_t group = piece->tensor->affine.group;
    size_t groups = PT_MIN(columns, PT_MAX((size_t)MOST_COLUMNS, group)) / group;
    uint64_t rows = count / columns;
    struct pt_correlation zeros_and_means = {0};
    uint64_t distance = 0;
    for (size_t row = 0; row < PT_MIN(rows, (uint64_t)MOST_ROWS); row++) {
        const uint8_t *codes =
            piece->planes[PT_PLANE_CODES].bytes + row * planes.items[PT_PLANE_CODES].block_bytes;
        const uint8_t *zeros =
            piece->planes[PT_PLANE_ZEROS].bytes + row * planes.items[PT_PLANE_ZEROS].block_bytes;
        for (size_t index = 0; index < groups; index++, codes += group / 2) {
            unsigned sum = 0;
            unsigned apart = 0;
            for (size_t i = 0; i < group / 2; i++) {
                sum += (codes[i] & 15U) + (codes[i] >> 4);
                apart +=
                    (unsigned)(abs((codes[i] & 15) - zeros[index]) + abs((codes[i] >> 4) - zeros[index]));
            }
            distance += apart;
            pt_correlation_add(&zeros_and_means, zeros[index], (double)sum / (double)group);
        }
    }
    if (zeros_and_means.count < LEAST_GROUPS)
        return found;
    found.distance = (float)((double)distance / (zeros_and_means.count * (double)group));
    /* Zero points that hardly vary, as symmetric ones do not, have nothing to follow the codes with. */
    double r = pt_correlation_r(&zeros_and_means);
    if (pt_correlation_x_variance(&zeros_and_means) > 0.25 && isfinite(r))
        found.zero_correlation = (float)r;
    return found;
}

const struct pt_value_codec pt_affine_values = {.decode = decode_affine,
                                                .may_be_nonfinite = screen_affine,
                                                .check_planes = check_group_index,
                                                .measure_codes = measure_codes};
