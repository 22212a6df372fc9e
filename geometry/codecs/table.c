/* bitsandbytes: table[code] * scale, in blocks that run over the flattened tensor, rounded to a dtype. Named
 * like "LUT4b64-BF16", or "LUT4b64n256-BF16" if the scales are nested. */
#include <inttypes.h>
#include <stdio.h>

#include "geometry/codecs/codec.h"

enum { MAX_BLOCK = 1 << 16 };

static struct pt_planes planes(const struct pt_tensor *tensor)
{
    const struct pt_table *table = &tensor->table;
    uint64_t nested = (uint64_t)table->block * table->nested_block;
    return (struct pt_planes){
        nested ? 5 : 3,
        {
            pt_row_plane("codes", PT_U8, pt_divide_up(tensor->elements, 2), 1, 2),
            pt_row_plane("scales", nested ? PT_U8 : PT_F32, pt_divide_up(tensor->elements, table->block), 1,
                         table->block),
            pt_row_plane("table", PT_F32, 1, 16, 0),
            pt_row_plane("nested_scales", PT_F32, nested ? pt_divide_up(tensor->elements, nested) : 0, 1,
                         nested),
            pt_row_plane("nested_table", PT_F32, 1, 256, 0),
        }};
}

static bool is_valid(const struct pt_tensor *tensor)
{
    const struct pt_table *table = &tensor->table;
    return (!tensor->transposed || tensor->shape.rank == 2) && pt_has_modest_size(tensor) &&
           pt_is_wide_float(tensor->type) && table->block > 0 && table->block % 2 == 0 &&
           table->block <= MAX_BLOCK && table->nested_block <= MAX_BLOCK;
}

static void name_type(struct pt_tensor *tensor)
{
    char nested[12] = "";
    if (tensor->table.nested_block)
        snprintf(nested, sizeof nested, "n%" PRIu32, tensor->table.nested_block);
    snprintf(tensor->type_name, sizeof tensor->type_name, "LUT4b%" PRIu32 "%s-%.4s", tensor->table.block,
             nested, pt_type_info(tensor->type)->name);
}

static size_t get_params(const struct pt_tensor *tensor, uint64_t *params)
{
    if (!tensor->table.nested_block)
        return 0;
    params[0] = pt_load_le((const uint8_t *)&tensor->table.nested_offset, sizeof(float));
    return 1;
}

static bool parse_type(struct pt_tensor *tensor, const char *text, const uint64_t *params)
{
    text = pt_parse_number(pt_after_prefix(text, "LUT4b"), &tensor->table.block);
    if (pt_after_prefix(text, "n"))
        text = pt_parse_number(text + 1, &tensor->table.nested_block);
    pt_store_le((uint8_t *)&tensor->table.nested_offset, sizeof(float), params[0]);
    return pt_parse_type(pt_after_prefix(text, "-"), &tensor->type) != NULL;
}

const struct pt_codec_ops pt_table_codec = {"table", planes, is_valid, parse_type, name_type, get_params};
