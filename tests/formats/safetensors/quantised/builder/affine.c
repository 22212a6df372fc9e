#include "tests/formats/safetensors/quantised/builder/affine.h"

#include <inttypes.h>

#include "tests/support/random.h"

struct affine random_affine(const char *seed, struct affine layer)
{
    layer.scale_type = layer.scale_type ? layer.scale_type : "F16";
    layer.groups = ceil_div(layer.columns, layer.group);
    struct shape by_group = SHAPE(layer.rows, layer.groups);
    layer.scales = random_tensor(text("%s scales", seed), layer.scale_type, by_group);
    layer.offsets = random_tensor(text("%s offsets", seed), layer.scale_type, by_group);
    layer.codes = random_tensor(seed, "U8", SHAPE(layer.rows, layer.columns)).data;
    uint64_t state = layer.codes[0];
    unsigned top = (1U << layer.bits) - 1;

    layer.zeros = scratch_alloc(layer.rows * layer.groups * sizeof *layer.zeros);
    for (uint64_t i = 0; i < layer.rows * layer.groups; i++)
        layer.zeros[i] = (uint16_t)(layer.symmetric ? top / 2 + 1 : 1 + next_random(&state) % top);

    layer.group_of = scratch_alloc(layer.columns * sizeof *layer.group_of);
    for (uint64_t column = 0; column < layer.columns; column++) {
        uint64_t other = layer.shuffled ? next_random(&state) % (column + 1) : column;
        layer.group_of[column] = layer.group_of[other];
        layer.group_of[other] = (uint32_t)(column / layer.group);
    }

    /* Most codes lie near their zero point, as real ones do; a quarter are anywhere. */
    for (uint64_t row = 0, i = 0; row < layer.rows; row++) {
        for (uint64_t column = 0; column < layer.columns; column++, i++) {
            unsigned near =
                layer.zeros[row * layer.groups + layer.group_of[column]] - 1U + layer.codes[i] % 2;
            layer.codes[i] = (uint8_t)(layer.codes[i] < 192 ? near : next_random(&state) & top);
        }
    }
    return layer;
}

static struct weights weights_of(const struct affine *layer, bool with_offsets)
{
    struct weights weights = new_weights(SHAPE(layer->rows, layer->columns));
    const float *scales = floats_of(&layer->scales), *offsets = floats_of(&layer->offsets);
    for (uint64_t row = 0, i = 0; row < layer->rows; row++) {
        for (uint64_t column = 0; column < layer->columns; column++, i++) {
            uint64_t group = row * layer->groups + layer->group_of[column];
            weights.values[i] = with_offsets ? (float)layer->codes[i] * scales[group] + offsets[group]
                                             : (float)(layer->codes[i] - layer->zeros[group]) * scales[group];
        }
    }
    return weights;
}

/* Sets `bits` bits, from bit `at`, of the stream of words that runs along `axis` in line `line` of a matrix.
 */
static void put_field(struct tensor *words, unsigned axis, uint64_t line, uint64_t at, unsigned bits,
                      unsigned value)
{
    uint64_t width = words->shape.dims[1], shifted = (uint64_t)(value & ((1U << bits) - 1)) << at % 8;
    for (uint64_t byte = at / 8; shifted; byte++, shifted >>= 8) {
        uint64_t word = axis == 0 ? byte / 4 * width + line : line * width + byte / 4;
        words->data[4 * word + byte % 4] |= (uint8_t)shifted;
    }
}

static void add_scales_by_group(struct model *model, const char *module, const struct affine *layer)
{
    struct tensor *scales =
        add_part(model, module, "scales", layer->scale_type, SHAPE(layer->groups, layer->rows));
    unsigned width = scales->type->block_bytes;
    for (uint64_t i = 0; i < layer->rows * layer->groups; i++)
        memcpy(scales->data + (i % layer->groups * layer->rows + i / layer->groups) * width,
               layer->scales.data + i * width, width);
}

static void add_group_index(struct model *model, const char *module, const char *suffix,
                            const struct affine *layer)
{
    struct tensor *index = add_part(model, module, suffix, "I32", SHAPE(layer->columns));
    for (uint64_t column = 0; column < layer->columns; column++)
        store_number(index->data + 4 * column, 4, layer->group_of[column]);
}

struct weights add_gptq(struct model *model, const char *module, const struct affine *layer, unsigned version)
{
    unsigned bits = layer->bits;
    struct tensor *part =
        add_part(model, module, "qweight", "I32", SHAPE(ceil_div(layer->columns * bits, 32), layer->rows));
    for (uint64_t row = 0; row < layer->rows; row++) {
        for (uint64_t column = 0; column < layer->columns; column++)
            put_field(part, 0, row, column * bits, bits, layer->codes[row * layer->columns + column]);
    }
    part = add_part(model, module, "qzeros", "I32", SHAPE(layer->groups, ceil_div(layer->rows * bits, 32)));
    for (uint64_t i = 0; i < layer->rows * layer->groups; i++)
        put_field(part, 1, i % layer->groups, i / layer->groups * bits, bits,
                  layer->zeros[i] - (version == 1));
    add_scales_by_group(model, module, layer);
    add_group_index(model, module, "g_idx", layer);
    return weights_of(layer, false);
}

struct weights add_awq(struct model *model, const char *module, const struct affine *layer)
{
    static const unsigned output_in_nibble[8] = {0, 2, 4, 6, 1, 3, 5, 7};
    struct tensor codes = *add_part(model, module, "qweight", "I32", SHAPE(layer->columns, layer->rows / 8));
    struct tensor zeros = *add_part(model, module, "qzeros", "I32", SHAPE(layer->groups, layer->rows / 8));
    for (uint64_t nibble = 0; nibble < layer->rows; nibble++) {
        uint64_t row = nibble / 8 * 8 + output_in_nibble[nibble % 8];
        for (uint64_t column = 0; column < layer->columns; column++)
            put_field(&codes, 1, column, 4 * nibble, 4, layer->codes[row * layer->columns + column]);
        for (uint64_t group = 0; group < layer->groups; group++)
            put_field(&zeros, 1, group, 4 * nibble, 4, layer->zeros[row * layer->groups + group]);
    }
    add_scales_by_group(model, module, layer);
    return weights_of(layer, false);
}

static uint64_t field_start(uint64_t field, unsigned bits, bool padded)
{
    return padded ? field / (32 / bits) * 32 + field % (32 / bits) * bits : field * bits;
}

static uint64_t words_for(uint64_t fields, unsigned bits, bool padded)
{
    return padded ? ceil_div(fields, 32 / bits) : ceil_div(fields * bits, 32);
}

struct weights add_compressed(struct model *model, const char *module, const struct affine *layer,
                              bool padded)
{
    unsigned bits = layer->bits;
    struct tensor *part = add_part(model, module, "weight_packed", "I32",
                                   SHAPE(layer->rows, words_for(layer->columns, bits, padded)));
    for (uint64_t row = 0; row < layer->rows; row++) {
        for (uint64_t column = 0; column < layer->columns; column++)
            put_field(part, 1, row, field_start(column, bits, padded), bits,
                      layer->codes[row * layer->columns + column]);
    }
    add_copy(model, module, "weight_scale", layer->scale_type, layer->scales.shape, layer->scales.data);
    part = add_part(model, module, "weight_shape", "I64", SHAPE(2));
    store_number(part->data, 8, layer->rows);
    store_number(part->data + 8, 8, layer->columns);
    if (!layer->symmetric) {
        part = add_part(model, module, "weight_zero_point", "I32",
                        SHAPE(words_for(layer->rows, bits, padded), layer->groups));
        for (uint64_t i = 0; i < layer->rows * layer->groups; i++)
            put_field(part, 0, i % layer->groups, field_start(i / layer->groups, bits, padded), bits,
                      layer->zeros[i]);
    }
    if (layer->shuffled)
        add_group_index(model, module, "weight_g_idx", layer);
    return weights_of(layer, false);
}

struct weights add_mlx(struct model *model, const char *module, const struct affine *layer)
{
    struct tensor *part =
        add_part(model, module, "weight", "U32", SHAPE(layer->rows, layer->columns * layer->bits / 32));
    for (uint64_t row = 0; row < layer->rows; row++) {
        for (uint64_t column = 0; column < layer->columns; column++)
            put_field(part, 1, row, column * layer->bits, layer->bits,
                      layer->codes[row * layer->columns + column]);
    }
    add_copy(model, module, "scales", layer->scale_type, layer->scales.shape, layer->scales.data);
    add_copy(model, module, "biases", layer->scale_type, layer->offsets.shape, layer->offsets.data);
    return weights_of(layer, true);
}

static const char *json_bool(bool value)
{
    return value ? "true" : "false";
}

const char *gptq_config(const struct affine *layer, unsigned version)
{
    return text(
        "{\"quant_method\": \"gptq\", \"bits\": %u, \"group_size\": %d, \"desc_act\": %s, \"sym\": %s, "
        "\"checkpoint_format\": \"%s\"}",
        layer->bits, layer->group == layer->columns ? -1 : (int)layer->group, json_bool(layer->shuffled),
        json_bool(layer->symmetric), version == 1 ? "gptq" : "gptq_v2");
}

const char *awq_config(const struct affine *layer)
{
    return text("{\"quant_method\": \"awq\", \"bits\": 4, \"group_size\": %" PRIu64
                ", \"version\": \"gemm\", \"zero_point\": true}",
                layer->group);
}

const char *compressed_config(const struct affine *layer)
{
    bool by_channel = layer->group == layer->columns;
    return text(
        "{\"quant_method\": \"compressed-tensors\", \"format\": \"pack-quantized\", \"config_groups\": "
        "{\"group_0\": {\"targets\": [\"Linear\"], \"weights\": {\"type\": \"int\", \"num_bits\": %u, "
        "\"group_size\": %s, \"strategy\": \"%s\", \"symmetric\": %s, \"actorder\": %s}}}}",
        layer->bits, by_channel ? "null" : text("%" PRIu64, layer->group), by_channel ? "channel" : "group",
        json_bool(layer->symmetric), layer->shuffled ? "\"group\"" : "null");
}

const char *mlx_config(const struct affine *layer)
{
    return text("{\"group_size\": %" PRIu64 ", \"bits\": %u}", layer->group, layer->bits);
}
