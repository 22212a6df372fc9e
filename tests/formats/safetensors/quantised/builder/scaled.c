#include "tests/formats/safetensors/quantised/builder/scaled.h"

#include <inttypes.h>

struct scaled random_scaled(const char *seed, struct scaled layer)
{
    layer.block_rows = layer.block_rows ? layer.block_rows : layer.rows;
    layer.group = layer.group ? layer.group : layer.columns;
    layer.codes = random_tensor(seed, layer.code_type, SHAPE(layer.rows, layer.columns));
    layer.scales =
        random_tensor(text("%s scales", seed), layer.scale_type,
                      SHAPE(ceil_div(layer.rows, layer.block_rows), ceil_div(layer.columns, layer.group)));
    return layer;
}

static struct weights weights_of(const struct scaled *layer)
{
    struct weights weights = {layer->codes.shape, floats_of(&layer->codes)};
    float *scales = floats_of(&layer->scales);
    for (uint64_t i = 0; layer->global_scale != 0 && i < shape_elements(layer->scales.shape); i++)
        scales[i] = layer->divides ? scales[i] / layer->global_scale : scales[i] * layer->global_scale;
    for (uint64_t row = 0; row < layer->rows; row++) {
        const float *of_row = scales + row / layer->block_rows * layer->scales.shape.dims[1];
        for (uint64_t column = 0; column < layer->columns; column++)
            weights.values[row * layer->columns + column] *= of_row[column / layer->group];
    }
    return weights;
}

static const char *or_else(const char *first, const char *second)
{
    return first ? first : second;
}

struct weights add_scaled(struct model *model, const char *module, const struct scaled *layer,
                          struct spelling spelling)
{
    const struct type *stored = find_type(or_else(spelling.code_type, layer->code_type));
    uint64_t width = layer->codes.size / layer->rows / stored->block_bytes * stored->block_elements;
    add_copy(model, module, or_else(spelling.codes, "weight"), stored->name, SHAPE(layer->rows, width),
             layer->codes.data);
    add_copy(model, module, or_else(spelling.scales, "weight_scale"),
             or_else(spelling.scale_type, layer->scale_type), layer->scales.shape, layer->scales.data);
    if (spelling.global_scale)
        store_number(
            add_part(model, module, spelling.global_scale, "F32", layer->divides ? SHAPE(1) : SCALAR)->data,
            4, bits_of(layer->global_scale));
    return weights_of(layer);
}

struct weights add_experts(struct model *model, const char *name, const struct scaled *layer,
                           uint64_t experts)
{
    uint64_t outputs = layer->rows / experts, inputs = layer->columns;
    append_tensor(model, (struct tensor){text("%s_blocks", name), find_type("U8"),
                                         SHAPE(experts, outputs, inputs / 32, 16), layer->codes.data,
                                         layer->codes.size});
    append_tensor(model, (struct tensor){text("%s_scales", name), find_type("U8"),
                                         SHAPE(experts, outputs, inputs / 32), layer->scales.data,
                                         layer->scales.size});
    struct weights stored = weights_of(layer), turned = new_weights(SHAPE(experts, inputs, outputs));
    for (uint64_t row = 0; row < layer->rows; row++) {
        for (uint64_t input = 0; input < inputs; input++)
            turned.values[(row / outputs * inputs + input) * outputs + row % outputs] =
                stored.values[row * inputs + input];
    }
    return turned;
}

static const float nf4_table[16] = {
    -1,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.09105004F, 0,
    0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F, 0.44070983F,  0.562617F,    0.72295684F,  1};

static const float *add_random(struct model *model, const char *module, const char *suffix, uint64_t count)
{
    return floats_of(add_tensor(model, text("%s.weight.%s", module, suffix), "F32", SHAPE(count)));
}

static const float *add_table(struct model *model, const char *module, bool fp4)
{
    if (fp4)
        return add_random(model, module, "quant_map", 16);
    struct tensor *table = add_part(model, module, "weight.quant_map", "F32", SHAPE(16));
    for (size_t i = 0; i < 16; i++)
        store_number(table->data + 4 * i, 4, bits_of(nf4_table[i]));
    return nf4_table;
}

static const float *add_absmax(struct model *model, const char *module, uint64_t blocks,
                               uint64_t nested_group)
{
    if (!nested_group)
        return add_random(model, module, "absmax", blocks);
    const uint8_t *codes = add_tensor(model, text("%s.weight.absmax", module), "U8", SHAPE(blocks))->data;
    const float *scales = add_random(model, module, "nested_absmax", ceil_div(blocks, nested_group));
    const float *table = add_random(model, module, "nested_quant_map", 256);
    float *absmax = scratch_alloc(blocks * sizeof *absmax);
    for (uint64_t i = 0; i < blocks; i++)
        absmax[i] = table[codes[i]] * scales[i / nested_group] + BNB_NESTED_OFFSET;
    return absmax;
}

static void add_state(struct model *model, const char *module, struct bnb layer)
{
    const char *kind = layer.fp4 ? "fp4" : "nf4";
    const char *dtype = same(layer.type, "F32")   ? "float32"
                        : same(layer.type, "F16") ? "float16"
                                                  : "bfloat16";
    struct bytes json = {0};
    add_text(&json,
             "{\"quant_type\": \"%s\", \"blocksize\": %" PRIu64 ", \"dtype\": \"%s\", \"shape\": [%" PRIu64
             ", %" PRIu64 "]",
             kind, layer.blocksize, dtype, layer.rows, layer.columns);
    if (layer.nested_group)
        add_text(&json,
                 ", \"nested_blocksize\": %" PRIu64
                 ", \"nested_dtype\": \"float32\", \"nested_offset\": %.17g",
                 layer.nested_group, (double)BNB_NESTED_OFFSET);
    add_text(&json, "}");
    add_copy(model, module, text("weight.quant_state.bitsandbytes__%s", kind), "U8", SHAPE(json.size),
             json.data);
}

struct weights add_bnb(struct model *model, const char *module, struct bnb layer)
{
    uint64_t count = layer.rows * layer.columns;
    struct tensor codes = random_tensor(module, "U8", SHAPE(ceil_div(count, 2)));
    const struct type *storage = find_type(or_else(layer.storage, "U8"));
    add_copy(model, module, "weight", storage->name, SHAPE(codes.size / storage->block_bytes, 1), codes.data);
    const float *absmax = add_absmax(model, module, ceil_div(count, layer.blocksize), layer.nested_group);
    const float *table = add_table(model, module, layer.fp4);
    add_state(model, module, layer);

    struct weights weights = new_weights(SHAPE(layer.rows, layer.columns));
    for (uint64_t i = 0; i < count; i++) {
        unsigned code = i % 2 == 0 ? codes.data[i / 2] >> 4 : codes.data[i / 2] & 15;
        weights.values[i] = rounded_to(layer.type, table[code] * absmax[i / layer.blocksize]);
    }
    return weights;
}
