/* (block scale * scale) * code + block offset * offset: q4nx's K chunks. Its one type is "U4g32-U8g256-BF16".
 */
#include <stdio.h>

#include "geometry/codecs/codec.h"

static struct pt_planes planes(const struct pt_tensor *tensor)
{
    uint64_t rows = pt_matrix_rows(tensor);
    uint64_t columns = pt_tensor_row_length(tensor);
    uint64_t blocks = pt_divide_up(columns, PT_NESTED_BLOCK);
    return (struct pt_planes){5,
                              {
                                  pt_row_plane("codes", PT_U8, rows, columns / 2, columns),
                                  pt_row_plane("scales", PT_U8, rows, columns / PT_NESTED_GROUP, columns),
                                  pt_row_plane("offsets", PT_U8, rows, columns / PT_NESTED_GROUP, columns),
                                  pt_row_plane("block_scales", tensor->type, rows, blocks, columns),
                                  pt_row_plane("block_offsets", tensor->type, rows, blocks, columns),
                              }};
}

static bool is_valid(const struct pt_tensor *tensor)
{
    return tensor->shape.rank == 2 && pt_has_modest_size(tensor) && tensor->type == PT_BF16 &&
           pt_tensor_row_length(tensor) % PT_NESTED_GROUP == 0;
}

static void name_type(struct pt_tensor *tensor)
{
    snprintf(tensor->type_name, sizeof tensor->type_name, "U4g%d-U8g%d-BF16", PT_NESTED_GROUP,
             PT_NESTED_BLOCK);
}

static bool parse_type(struct pt_tensor *tensor, const char *text, const uint64_t *params)
{
    (void)text;
    (void)params;
    tensor->type = PT_BF16;
    return true;
}

const struct pt_codec_ops pt_nested_codec = {"nested", planes, is_valid, parse_type, name_type, NULL};
