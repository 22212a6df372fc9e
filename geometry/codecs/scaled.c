/* code * scale[row / R][column / C], where rows run through all axes but the last. Named like
 * "F8_E4M3-128x128-F32", "F8_E4M3-1xall-F32-inverse" and "F4-1x16-F8_E4M3-times". */
#include <inttypes.h>
#include <stdio.h>

#include "geometry/codecs/codec.h"

static const char *const global_names[] = {"", "-times", "-over"};
static const char *const use_names[] = {"", "-inverse", "-absmax"};

static struct pt_planes planes(const struct pt_tensor *tensor)
{
    const struct pt_scaled *scaled = &tensor->scaled;
    uint64_t columns = pt_tensor_row_length(tensor);
    uint64_t rows = tensor->elements / columns;
    uint64_t scale_rows = scaled->block_rows ? pt_divide_up(rows, scaled->block_rows) : 1;
    uint64_t scale_columns = scaled->block_columns ? pt_divide_up(columns, scaled->block_columns) : 1;
    return (struct pt_planes){
        scaled->global ? 3 : 2,
        {
            pt_row_plane("codes", PT_U8, rows, scaled->code_type == PT_F4 ? columns / 2 : columns, columns),
            pt_row_plane("scales", tensor->type, scale_rows, scale_columns,
                         scale_rows > 1 ? scaled->block_rows * columns : 0),
            pt_row_plane("global_scale", PT_F32, 1, 1, 0),
        }};
}

static bool is_valid(const struct pt_tensor *tensor)
{
    enum pt_type code_type = tensor->scaled.code_type;
    bool whole_bytes = pt_tensor_row_length(tensor) % 2 == 0 && tensor->scaled.block_columns % 2 == 0;
    return tensor->shape.rank >= 2 && pt_has_modest_size(tensor) &&
           (code_type == PT_F8_E4M3 || code_type == PT_F8_E5M2 || code_type == PT_I8 ||
            (code_type == PT_F4 && whole_bytes)) &&
           (pt_is_wide_float(tensor->type) || tensor->type == PT_F8_E8M0 || tensor->type == PT_F8_E4M3);
}

static void name_type(struct pt_tensor *tensor)
{
    const uint32_t sides[] = {tensor->scaled.block_rows, tensor->scaled.block_columns};
    char texts[2][8] = {"all", "all"};
    for (size_t i = 0; i < 2; i++) {
        if (sides[i])
            snprintf(texts[i], sizeof texts[i], "%" PRIu32, sides[i] % 10000000);
    }
    snprintf(tensor->type_name, sizeof tensor->type_name, "%.7s-%sx%s-%.7s%.8s",
             pt_type_info(tensor->scaled.code_type)->name, texts[0], texts[1],
             pt_type_info(tensor->type)->name,
             tensor->scaled.global ? global_names[tensor->scaled.global] : use_names[tensor->scaled.use]);
}

static const char *parse_side(const char *text, uint32_t *side)
{
    *side = 0;
    return pt_after_prefix(text, "all") ? pt_after_prefix(text, "all") : pt_parse_number(text, side);
}

static bool parse_type(struct pt_tensor *tensor, const char *text, const uint64_t *params)
{
    (void)params;
    struct pt_scaled *scaled = &tensor->scaled;
    text = pt_parse_type(text, &scaled->code_type);
    text = parse_side(pt_after_prefix(text, "-"), &scaled->block_rows);
    text = parse_side(pt_after_prefix(text, "x"), &scaled->block_columns);
    text = pt_parse_type(pt_after_prefix(text, "-"), &tensor->type);
    scaled->global = pt_after_prefix(text, global_names[PT_GLOBAL_TIMES])  ? PT_GLOBAL_TIMES
                     : pt_after_prefix(text, global_names[PT_GLOBAL_OVER]) ? PT_GLOBAL_OVER
                                                                           : PT_GLOBAL_NONE;
    scaled->use = pt_after_prefix(text, use_names[PT_SCALE_DIVIDES])     ? PT_SCALE_DIVIDES
                  : pt_after_prefix(text, use_names[PT_SCALE_IS_ABSMAX]) ? PT_SCALE_IS_ABSMAX
                                                                         : PT_SCALE_MULTIPLIES;
    return text != NULL;
}

const struct pt_codec_ops pt_scaled_codec = {"scaled", planes, is_valid, parse_type, name_type, NULL};
