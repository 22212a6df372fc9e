/* The conventions of narrow floats with block scales: FP8, MXFP4 and NVFP4, and compressed-tensors' plain
 * int8. Their tensors are the planes as they stand. */
#include <inttypes.h>

#include "formats/conventions/modules.h"
#include "geometry/codecs/codec.h"

enum { MX_BLOCK = 32, NV_BLOCK = 16, MAX_BLOCK = 1 << 22 };

struct matrix {
    const struct pt_module *module;
    const struct pt_tensor *scales, *global;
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
    tensor.codec = PT_CODEC_SCALED;
    tensor.type = scale_type(matrix->scales);
    tensor.scaled = matrix->scaled;
    const struct pt_tensor *members[] = {matrix->module->anchor, matrix->scales, matrix->global};
    if (pt_add_weight(matrix->module, tensor, (struct pt_segment){.layout = PT_LAYOUT_VERBATIM}, members,
                      PT_COUNT(members)))
        matrix->module->all->found[matrix->convention]++;
}

/* Codes [N, K/2], in whatever dtype holds their bytes, with a scale for each block of a row. */
static void take_fp4(struct matrix matrix, uint32_t block)
{
    const struct pt_module *module = matrix.module;
    const struct pt_tensor *codes = module->anchor;
    uint64_t rows = codes->shape.dims[0];
    uint64_t columns = 2 * pt_tensor_bytes(codes) / rows;
    matrix.scaled.code_type = PT_F4;
    matrix.scaled.block_rows = 1;
    matrix.scaled.block_columns = block;
    bool ok = pt_check_member_shape(module, matrix.scales, PT_SHAPE(rows, pt_divide_up(columns, block)),
                                    "for its codes");
    if (matrix.global && (matrix.global->elements != 1 || matrix.global->type != PT_F32))
        ok = pt_module_fail(module, PT_SIZE_MISMATCH, matrix.global, "is %s %s, but must be one F32",
                            pt_tensor_type_name(matrix.global), pt_shape_text(matrix.global->shape).text);
    if (ok)
        add_tensor(&matrix, pt_new_weight(module, "weight", PT_SHAPE(rows, columns)));
}

static void take_mxfp4(const struct pt_module *module, const struct pt_tensor *scales)
{
    take_fp4((struct matrix){.module = module, .scales = scales, .convention = PT_AS_MXFP4}, MX_BLOCK);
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
        take_fp4(matrix, NV_BLOCK);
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
           pt_member(module, "pre_quant_scale") || pt_is_conv1d(module);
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
        for (const struct pt_setting *block = NULL; (block = pt_next_quant_setting(all, keys[i], block));) {
            if (!block->pair[0] || !block->pair[1] || PT_MAX(block->pair[0], block->pair[1]) > MAX_BLOCK)
                continue;
            *stated = true;
            matrix->scaled.block_rows = (uint32_t)block->pair[0];
            matrix->scaled.block_columns = (uint32_t)block->pair[1];
            if (pt_shape_equal(scales, PT_SHAPE(pt_divide_up(sides[0], block->pair[0]),
                                                pt_divide_up(sides[1], block->pair[1]))))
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
    if (scales.rank != 2 || matrix->scales->elements == 0 || sides[0] % scales.dims[0] != 0 ||
        sides[1] % scales.dims[1] != 0 || (*stated && scales.dims[0] != sides[0]))
        return false;
    uint64_t rows = sides[0] / scales.dims[0];
    uint64_t columns = sides[1] / scales.dims[1];
    scaled->block_rows = (uint32_t)rows;
    scaled->block_columns = (uint32_t)columns;
    return is_power_of_two(rows) && is_power_of_two(columns) && PT_MAX(rows, columns) <= MAX_BLOCK;
}

static void take_bytes(const struct pt_module *module, const struct pt_tensor *scales,
                       enum pt_convention convention)
{
    const struct pt_tensor *codes = module->anchor;
    struct matrix matrix = {
        .module = module, .scales = scales, .scaled.code_type = codes->type, .convention = convention};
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

void pt_take_scaled(const struct pt_module *module)
{
    const struct pt_modules *all = module->all;
    const struct pt_tensor *codes = module->anchor;
    if (!pt_has_rank(codes, 2) || pt_is_wide_float(codes->type) || has_other_parts(module))
        return;
    const struct pt_tensor *named = pt_member(module, "weight_scale");
    const struct pt_tensor *bare = pt_member(module, "scale"); /* DeepSeek-V4 */
    const struct pt_tensor *inverse =
        pt_member(module, "weight_scale_inv"); /* it multiplies, whatever its name says */
    if (codes->type == PT_F8_E4M3 || codes->type == PT_F8_E5M2) {
        if ((named != NULL) + (bare != NULL) + (inverse != NULL) == 1)
            take_bytes(module, named ? named : bare ? bare : inverse, PT_AS_FP8);
    } else if (codes->type == PT_I8 && pt_method_is(all, "compressed-tensors")) {
        if (pt_required_member(module, "weight_scale", "compressed-tensors") && named &&
            pt_check_zero_points(module, 8))
            take_bytes(module, named, PT_AS_INT8);
    } else if (codes->type == PT_I8) {
        const char *experts = pt_settings_text(all->config, "expert_dtype");
        if (experts && pt_equal(experts, "fp4"))
            pt_required_member(module, "scale", "MXFP4");
        if (bare && bare->type == PT_F8_E8M0)
            take_mxfp4(module, bare);
    } else if (codes->type == PT_U8 &&
               (pt_method_is(all, "modelopt") || pt_member(module, "weight_scale_2") ||
                (named && named->type == PT_F8_E4M3))) {
        if (pt_required_member(module, "weight_scale", "NVFP4") && named && named->type == PT_F8_E4M3)
            take_nvfp4(module, named, false);
    } else if (codes->type == PT_U32 && pt_method_is(all, "mlx") &&
               is_exponents(pt_member(module, "scales"))) {
        const struct pt_setting *mode = pt_module_setting(module, "mode");
        if (mode && mode->text && pt_equal(mode->text, "mxfp4"))
            take_mxfp4(module, pt_member(module, "scales"));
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
