/* (code - zero) * scale, or code * scale + offset. Named like "U4g128-F16", "U3g64-BF16-offset",
 * "U4g32-BF16-floatzero" and "U4g32-F16-shuffled". */
#include <inttypes.h>
#include <stdio.h>

#include "geometry/codecs/codec.h"

static struct pt_planes planes(const struct pt_tensor *tensor)
{
    const struct pt_affine *affine = &tensor->affine;
    uint64_t rows = pt_matrix_rows(tensor);
    uint64_t columns = pt_tensor_row_length(tensor);
    uint64_t groups = pt_divide_up(columns, affine->group);
    /* GPTQ's first version has zero points up to 2^bits. */
    enum pt_type zero_type = affine->offsets || affine->float_zeros ? tensor->type
                             : affine->bits == 8                    ? PT_U16
                                                                    : PT_U8;
    return (struct pt_planes){
        affine->shuffled ? 4 : 3,
        {
            pt_row_plane("codes", PT_U8, rows, pt_divide_up(columns * affine->bits, 8), columns),
            pt_row_plane("scales", tensor->type, rows, groups, columns),
            pt_row_plane(affine->offsets ? "offsets" : "zeros", zero_type, rows, groups, columns),
            pt_row_plane("groups", PT_I32, 1, columns, 0),
        }};
}

static bool is_valid(const struct pt_tensor *tensor)
{
    return tensor->shape.rank == 2 && pt_has_modest_size(tensor) && tensor->affine.group > 0 &&
           tensor->affine.bits >= 2 && tensor->affine.bits <= 8 && pt_is_wide_float(tensor->type);
}

static void name_type(struct pt_tensor *tensor)
{
    const struct pt_affine *affine = &tensor->affine;
    snprintf(tensor->type_name, sizeof tensor->type_name, "U%ug%" PRIu32 "-%.4s%s%s", (unsigned)affine->bits,
             affine->group, pt_type_info(tensor->type)->name,
             affine->offsets       ? "-offset"
             : affine->float_zeros ? "-floatzero"
                                   : "",
             affine->shuffled ? "-shuffled" : "");
}

static bool parse_type(struct pt_tensor *tensor, const char *text, const uint64_t *params)
{
    (void)params;
    uint32_t bits = 0;
    text = pt_parse_number(pt_after_prefix(text, "U"), &bits);
    text = pt_parse_number(pt_after_prefix(text, "g"), &tensor->affine.group);
    text = pt_parse_type(pt_after_prefix(text, "-"), &tensor->type);
    tensor->affine.bits = (uint8_t)bits;
    tensor->affine.offsets = text && strstr(text, "-offset");
    tensor->affine.float_zeros = text && strstr(text, "-floatzero");
    tensor->affine.shuffled = text && strstr(text, "-shuffled");
    return text != NULL;
}

const struct pt_codec_ops pt_affine_codec = {"affine", planes, is_valid, parse_type, name_type, NULL};

void pt_tensor_make_affine(struct pt_tensor *tensor, uint32_t group, enum pt_type scale_type)
{
    tensor->codec = PT_CODEC_AFFINE;
    tensor->type = scale_type;
    tensor->affine = (struct pt_affine){.group = group, .bits = 4};
    name_type(tensor);
}
