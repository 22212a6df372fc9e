/* The conventions of narrow floats with block scales: FP8, MXFP4 and NVFP4, and compressed-tensors' plain
 * int8. Their tensors are the planes as they stand. */

#include "formats/checkpoint/conventions/modules.h"
#include "geometry/codecs/codec.h"

enum { MX_BLOCK = 32, NV_BLOCK = 16, MODELOPT_BLOCK = 128, MAX_BLOCK = 1 << 22 };

struct matrix {
    const struct pt_module *module;
    const struct pt_tensor *scales, *global;
    bool has_e4m3_bytes; /* its scales are stored as U8, and are no exponents */
    struct pt_scaled scaled;
    enum pt_convention convention;
};

/* Exponents may be stored as bytes. */
static enum pt_type scale_type(const struct pt_tensor *scales)
{
    return scales->type == PT_U8 ? PT_F8_E8M0 : scales->type;
}

static void add_tensor(const struct matrix *matrix, struct pt_tensor tensor)
{
    const struct pt_module *module = matrix->module;
    tensor.codec = PT_CODEC_SCALED;
    tensor.type = matrix->has_e4m3_bytes ? PT_F8_E4M3 : scale_type(matrix->scales);
    tensor.scaled = matrix->scaled;
    const struct pt_tensor *members[] = {module->anchor, matrix->scales, matrix->global};
    if (pt_is_switch_stack(module)
            ? pt_add_switch_experts(module, tensor, members, 2)
            : pt_add_weight(module, tensor, (struct pt_segment){.layout = PT_LAYOUT_VERBATIM}, members,
                            PT_COUNT(members)))
        module->all->found[matrix->convention]++;
}

/* Rows of codes in whatever dtype holds their bytes, with a scale for each block of a row. MLX may stack
 * them. */
static void take_packed(struct matrix matrix, enum pt_type code_type, uint32_t block)
{
    const struct pt_module *module = matrix.module;
    const struct pt_tensor *codes = module->anchor;
    unsigned rank = codes->shape.rank;
    uint64_t rows = codes->shape.dims[rank - 2];
    uint64_t columns =
        codes->shape.dims[rank - 1] * pt_type_info(codes->type)->block_bytes * (code_type == PT_F4 ? 2 : 1);
    matrix.scaled.code_type = code_type;
    matrix.scaled.block_rows = 1;
    matrix.scaled.block_columns = block;
    const uint64_t dims[] = {codes->shape.dims[0], rows, pt_divide_up(columns, block)};
    bool ok = pt_check_member_shape(module, matrix.scales, (struct pt_shape){rank, dims + 3 - rank},
                                    "for its codes");
    if (matrix.global && (matrix.global->elements != 1 || matrix.global->type != PT_F32))
        ok = pt_module_fail(module, PT_SIZE_MISMATCH, matrix.global, "is %s %s, but must be one F32",
                            pt_tensor_type_name(matrix.global), pt_shape_text(matrix.global->shape).text);
    if (ok)
        add_tensor(&matrix, pt_new_weight(module, "weight", PT_SHAPE(rows, columns)));
}

static void take_mxfp4(const struct pt_module *module, const struct pt_tensor *scales)
{
    take_packed((struct matrix){.module = module, .scales = scales, .convention = PT_AS_MXFP4}, PT_F4,
                MX_BLOCK);
}

/* Some of ModelOpt's presets have groups of 32, which its settings then state. */
static uint32_t find_nv_block(const struct pt_module *module, const struct pt_tensor *scales)
{
    const struct pt_modules *all = module->all;
    bool is_stated = false;
    for (const struct pt_config_entry *size = NULL;
         !is_stated && (size = pt_next_quant_setting(all, ".group_size", size));)
        is_stated = pt_setting_count(size->value, 0) == MX_BLOCK;
    for (size_t i = 0; i < all->own_config.index.count && !is_stated; i++)
        is_stated = pt_ends_with(all->own_config.index.items[i].path, ".group_size") &&
                    pt_setting_count(all->own_config.index.items[i].value, 0) == MX_BLOCK;
    uint64_t columns = 2 * module->anchor->shape.dims[1];
    return is_stated && pt_has_rank(scales, 2) && scales->shape.dims[1] != pt_divide_up(columns, NV_BLOCK)
               ? MX_BLOCK
               : NV_BLOCK;
}

/* ModelOpt multiplies by its global scale, and compressed-tensors divides by its own. */
static void take_nvfp4(const struct pt_module *module, const struct pt_tensor *scales, bool divides)
{
    struct matrix matrix = {
        .module = module,
        .scales = scales,
        .global = pt_required_member(module, divides ? "weight_global_scale" : "weight_scale_2", "NVFP4"),
        .scaled.global = divides ? PT_GLOBAL_OVER : PT_GLOBAL_TIMES,
        .convention = PT_AS_NVFP4};
    if (matrix.global)
        take_packed(matrix, PT_F4, find_nv_block(module, scales));
}

static bool is_exponents(const struct pt_tensor *scales)
{
    return scales && scales->codec == PT_CODEC_PLAIN && scale_type(scales) == PT_F8_E8M0;
}

/* These change the decode in ways that the scaled codec cannot hold, or that are not confirmed. Nothing shows
 * which way round a square Conv1D lies. */
static bool has_other_parts(const struct pt_module *module)
{
    return pt_member(module, "weight_zero_point") || pt_member(module, "weight_g_idx") ||
           pt_member(module, "pre_quant_scale") || pt_member(module, "global_scale") || pt_is_conv1d(module);
}

void pt_take_packed_fp4(const struct pt_module *module)
{
    if (!pt_has_rank(module->anchor, 2) || module->anchor->type != PT_U8 || has_other_parts(module))
        return;
    const struct pt_tensor *scales = pt_required_member(module, "weight_scale", "compressed-tensors");
    if (is_exponents(scales))
        take_mxfp4(module, scales);
    else if (scales && scales->type == PT_F8_E4M3)
        take_nvfp4(module, scales, true);
}

static bool is_power_of_two(uint64_t number)
{
    return number > 0 && (number & (number - 1)) == 0;
}

/* Edge blocks may be partial, so the shapes alone can leave a block's size open: the config comes first. */
static bool find_block(struct matrix *matrix, bool *stated)
{
    static const char *const keys[] = {".weight_block_size", ".weights.block_structure"};
    const struct pt_modules *all = matrix->module->all;
    const uint64_t *sides = matrix->module->anchor->shape.dims;
    struct pt_shape scales = matrix->scales->shape;
    /* ModelOpt keeps the axes that its blocks were reduced over. */
    bool is_reduced = scales.rank == 4 && scales.dims[1] == 1 && scales.dims[3] == 1;
    const uint64_t blocks[] = {is_reduced ? scales.dims[0] : 0, is_reduced ? scales.dims[2] : 0};
    scales = is_reduced ? (struct pt_shape){2, blocks} : scales;
    for (size_t i = 0; i < PT_COUNT(keys); i++) {
        for (const struct pt_config_entry *entry = NULL;
             (entry = pt_next_quant_setting(all, keys[i], entry));) {
            uint64_t block[2];
            size_t count = 0;
            if (!pt_json_counts(entry->value, block, 2, &count) || count < 2 || !block[0] || !block[1] ||
                PT_MAX(block[0], block[1]) > MAX_BLOCK)
                continue;
            *stated = true;
            matrix->scaled.block_rows = (uint32_t)block[0];
            matrix->scaled.block_columns = (uint32_t)block[1];
            if (pt_shape_equal(scales,
                               PT_SHAPE(pt_divide_up(sides[0], block[0]), pt_divide_up(sides[1], block[1]))))
                return true;
        }
    }
    struct pt_scaled *scaled = &matrix->scaled;
    if (*stated && scales.rank == 2 && matrix->scales->elements == 1 && pt_method_is(all, "fp8"))
        return false;
    if (matrix->scales->elements == 1 || pt_shape_equal(scales, PT_SHAPE(sides[0])) ||
        pt_shape_equal(scales, PT_SHAPE(sides[0], 1))) {
        scaled->block_rows = matrix->scales->elements > 1;
        scaled->block_columns = 0;
        return true;
    }
    if (scales.rank != 2 || matrix->scales->elements == 0 || (*stated && scales.dims[0] != sides[0]))
        return false;
    uint64_t rows = sides[0] / scales.dims[0];
    uint64_t columns = sides[1] / scales.dims[1];
    bool is_even = sides[0] % scales.dims[0] == 0 && sides[1] % scales.dims[1] == 0 &&
                   is_power_of_two(rows) && is_power_of_two(columns) && PT_MAX(rows, columns) <= MAX_BLOCK;
    /* ModelOpt pads to its blocks, and no config has their size. */
    scaled->block_rows = is_even ? (uint32_t)rows : MODELOPT_BLOCK;
    scaled->block_columns = is_even ? (uint32_t)columns : MODELOPT_BLOCK;
    return is_even ||
           (is_reduced && pt_shape_equal(scales, PT_SHAPE(pt_divide_up(sides[0], MODELOPT_BLOCK),
                                                          pt_divide_up(sides[1], MODELOPT_BLOCK))));
}

static void take_bytes(const struct pt_module *module, const struct pt_tensor *scales,
                       enum pt_convention convention)
{
    const struct pt_tensor *codes = module->anchor;
    struct matrix matrix = {
        .module = module, .scales = scales, .scaled.code_type = codes->type, .convention = convention};
    if (convention == PT_AS_BITSANDBYTES)
        matrix.scaled.use = PT_SCALE_IS_ABSMAX;
    else if (pt_quant_text(module->all, "weight_scale_semantics"))
        matrix.scaled.use = PT_SCALE_DIVIDES;
    bool stated = false;
    if (scales->codec != PT_CODEC_PLAIN || (!pt_is_wide_float(scales->type) && !is_exponents(scales)))
        return;
    if (find_block(&matrix, &stated))
        add_tensor(&matrix, pt_new_weight(module, "weight", codes->shape));
    else if (module->all->method)
        (void)pt_module_fail(
            module, PT_SIZE_MISMATCH, scales,
            "has shape %s, which is not one scale for the %s weight, one for each row, or one for each %s",
            pt_shape_text(scales->shape).text, pt_shape_text(codes->shape).text,
            stated ? "of the config's blocks" : "whole block");
}

/* The scales are bytes in each of these modes. */
static void take_mlx_floats(const struct pt_module *module)
{
    const char *stated = pt_setting_text(pt_setting_first(pt_module_setting(module, "mode")));
    const char *mode = stated ? stated : "";
    struct matrix matrix = {.module = module, .scales = pt_member(module, "scales")};
    if (!is_exponents(matrix.scales))
        return;
    matrix.has_e4m3_bytes = pt_equal(mode, "nvfp4");
    matrix.convention = matrix.has_e4m3_bytes     ? PT_AS_NVFP4
                        : pt_equal(mode, "mxfp8") ? PT_AS_FP8
                                                  : PT_AS_MXFP4;
    if (matrix.convention != PT_AS_MXFP4 || pt_equal(mode, "mxfp4"))
        take_packed(matrix, matrix.convention == PT_AS_FP8 ? PT_F8_E4M3 : PT_F4,
                    matrix.has_e4m3_bytes ? NV_BLOCK : MX_BLOCK);
}

/* A weight_format other than 0 names a tiled order of some GPU's, which bitsandbytes no longer reads. */
static void take_bitsandbytes_int8(const struct pt_module *module)
{
    const struct pt_tensor *scales = pt_required_member(module, "SCB", "bitsandbytes");
    const struct pt_tensor *format = pt_member(module, "weight_format");
    uint64_t size = 0;
    uint8_t *order = format ? pt_load_member(module, format, 1, &size) : NULL;
    bool is_in_rows = !format || (order && order[0] == 0);
    free(order);
    if (!scales || !is_in_rows ||
        !pt_check_member_shape(module, scales, PT_SHAPE(module->anchor->shape.dims[0]), "for its codes"))
        return;
    take_bytes(module, scales, PT_AS_BITSANDBYTES);
    if (module->all->consumed[pt_pack_index_of(module->all->pack, scales)])
        pt_consume(module, format);
}

void pt_take_scaled(const struct pt_module *module)
{
    const struct pt_modules *all = module->all;
    const struct pt_tensor *codes = module->anchor;
    if (pt_is_wide_float(codes->type) || has_other_parts(module))
        return;
    if (codes->type == PT_U32 && pt_method_is(all, "mlx") &&
        (pt_has_rank(codes, 2) || pt_is_switch_stack(module)))
        take_mlx_floats(module);
    if (!pt_has_rank(codes, 2))
        return;
    const struct pt_tensor *named = pt_member(module, "weight_scale");
    const struct pt_tensor *bare = pt_member(module, "scale"); /* DeepSeek-V4 */
    const struct pt_tensor *inverse =
        pt_member(module, "weight_scale_inv"); /* only GPTQModel's is what its name says */
    if (codes->type == PT_F8_E4M3 || codes->type == PT_F8_E5M2) {
        if ((named != NULL) + (bare != NULL) + (inverse != NULL) == 1)
            take_bytes(module, named ? named : bare ? bare : inverse, PT_AS_FP8);
    } else if (codes->type == PT_I8 && pt_method_is(all, "compressed-tensors")) {
        if (pt_required_member(module, "weight_scale", "compressed-tensors") && named &&
            pt_check_zero_points(module, 8))
            take_bytes(module, named, PT_AS_INT8);
    } else if (codes->type == PT_I8 && pt_method_is(all, "bitsandbytes")) {
        take_bitsandbytes_int8(module);
    } else if (codes->type == PT_I8) {
        const char *experts = pt_config_text(all->config, "expert_dtype");
        if (experts && pt_equal(experts, "fp4"))
            pt_required_member(module, "scale", "MXFP4");
        if (bare && bare->type == PT_F8_E8M0)
            take_mxfp4(module, bare);
    } else if (codes->type == PT_U8 &&
               (pt_method_is(all, "modelopt") || pt_member(module, "weight_scale_2") ||
                (named && named->type == PT_F8_E4M3))) {
        if (pt_required_member(module, "weight_scale", "NVFP4") && named && named->type == PT_F8_E4M3)
            take_nvfp4(module, named, false);
    }
}

/* gpt-oss: NAME_blocks [E, N, K/32, 16] and NAME_scales [E, N, K/32]. transformers has NAME as [E, K, N]. */
void pt_take_expert_blocks(const struct pt_module *module)
{
    const struct pt_tensor *codes = module->anchor;
    if (!pt_has_rank(codes, 4) || codes->type != PT_U8 || codes->shape.dims[3] != MX_BLOCK / 2)
        return;
    struct pt_module stem = {module->all, codes, (int)(strlen(codes->name) - strlen("_blocks"))};
    const uint64_t *dims = codes->shape.dims;
    struct matrix matrix = {.module = module,
                            .scales = pt_required_member(&stem, "_scales", "MXFP4"),
                            .scaled = {.code_type = PT_F4, .block_rows = 1, .block_columns = MX_BLOCK},
                            .convention = PT_AS_MXFP4};
    if (!is_exponents(matrix.scales) ||
        !pt_check_member_shape(module, matrix.scales, (struct pt_shape){3, dims}, "for its blocks"))
        return;
    struct pt_tensor tensor = pt_new_weight(&stem, "", PT_SHAPE(dims[0], dims[2] * MX_BLOCK, dims[1]));
    tensor.transposed = true;
    add_tensor(&matrix, tensor);
}
