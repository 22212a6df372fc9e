#include "tests/formats/safetensors/quantised/builder/trellis.h"

static const struct {
    const char *suffix;
    uint32_t value;
} markers[PT_CODEBOOK_COUNT] = {
    [PT_CODEBOOK_MCG] = {"mcg", 0xCBAC1FED}, [PT_CODEBOOK_MUL1] = {"mul1", 0x83DCD12D}};

static void add_side(struct model *model, const char *name, bool signs, uint64_t size)
{
    if (signs)
        add_tensor(model, name, "I16", SHAPE(size / 16));
    else
        add_tensor(model, text("%sh", name), "F16", SHAPE(size));
}

static void add_marker(struct model *model, const char *module, enum pt_codebook codebook)
{
    if (codebook != PT_CODEBOOK_3INST)
        store_number(add_part(model, module, markers[codebook].suffix, "I32", SCALAR)->data, 4,
                     markers[codebook].value);
}

void add_trellis(struct model *model, const char *module, struct trellis layer)
{
    add_side(model, text("%s.su", module), layer.input_signs, layer.columns);
    add_side(model, text("%s.sv", module), layer.output_signs, layer.rows);
    add_marker(model, module, layer.codebook);
    add_tensor(model, text("%s.trellis", module), "I16",
               SHAPE(layer.columns / 16, layer.rows / 16, layer.rate));
}

static const uint8_t *data_of(const struct model *model, const char *module, const char *suffix)
{
    const char *name = text("%s.%s", module, suffix);
    for (size_t i = 0; i < model->count; i++) {
        if (same(model->tensors[i].name, name))
            return model->tensors[i].data;
    }
    return NULL;
}

struct pt_reference_job trellis_job(const struct model *model, const char *module)
{
    const struct tensor *trellis = find_tensor(model, text("%s.trellis", module));
    const uint8_t *suh = data_of(model, module, "suh"), *svh = data_of(model, module, "svh");
    return (struct pt_reference_job){.order = PT_REFERENCE_TRELLIS,
                                     .source = trellis->data,
                                     .columns = 16 * trellis->shape.dims[0],
                                     .rows = 16 * trellis->shape.dims[1],
                                     .rate = (unsigned)trellis->shape.dims[2],
                                     .scales = suh ? suh : data_of(model, module, "su"),
                                     .offsets = svh ? svh : data_of(model, module, "sv"),
                                     .input_signs = !suh,
                                     .output_signs = !svh,
                                     .codebook = data_of(model, module, "mcg")    ? PT_CODEBOOK_MCG
                                                 : data_of(model, module, "mul1") ? PT_CODEBOOK_MUL1
                                                                                  : PT_CODEBOOK_3INST};
}

struct weights trellis_weights(const struct model *model, const char *module)
{
    struct pt_reference_job job = trellis_job(model, module);
    struct weights weights = new_weights(SHAPE(job.rows, job.columns));
    float *block = new_weights(SHAPE(128, 128)).values;
    for (uint64_t row = 0, first = 0; row < job.rows; row += 128) {
        for (uint64_t column = 0; column < job.columns; column += 128, first += 128 * 128) {
            pt_reference_decode(&job, first, 128 * 128, block);
            for (uint64_t i = 0; i < 128; i++)
                memcpy(weights.values + (row + i) * job.columns + column, block + 128 * i,
                       128 * sizeof *block);
        }
    }
    return weights;
}

/* `size` of the `whole` scales of a side, from `first`. */
static void add_side_part(struct model *model, const char *module, const char *suffix, bool signs,
                          const uint8_t *whole, uint64_t first, uint64_t size)
{
    if (signs)
        add_copy(model, module, suffix, "I16", SHAPE(size / 16), whole + first / 8);
    else
        add_copy(model, module, text("%sh", suffix), "F16", SHAPE(size), whole + 2 * first);
}

void cut_into_ranks(struct model *model, const char *module, unsigned axis, unsigned ranks)
{
    struct pt_reference_job job = trellis_job(model, module);
    remove_tensor(model, text("%s.trellis", module));
    remove_tensor(model, text("%s.su%s", module, job.input_signs ? "" : "h"));
    remove_tensor(model, text("%s.sv%s", module, job.output_signs ? "" : "h"));
    if (job.codebook != PT_CODEBOOK_3INST)
        remove_tensor(model, text("%s.%s", module, markers[job.codebook].suffix));

    uint64_t rows = axis == 0 ? job.rows / ranks : job.rows,
             columns = axis == 1 ? job.columns / ranks : job.columns;
    uint64_t tile_bytes = 2 * (uint64_t)job.rate;
    for (unsigned rank = 0; rank < ranks; rank++) {
        const char *part = text("%s.rank%u", module, rank);
        uint64_t row = axis == 0 ? rank * rows : 0, column = axis == 1 ? rank * columns : 0;
        uint8_t *tiles =
            add_part(model, part, "trellis", "I16", SHAPE(columns / 16, rows / 16, job.rate))->data;
        for (uint64_t line = 0; line < columns / 16; line++)
            memcpy(tiles + line * (rows / 16) * tile_bytes,
                   job.source + ((column / 16 + line) * (job.rows / 16) + row / 16) * tile_bytes,
                   rows / 16 * tile_bytes);
        add_side_part(model, part, "su", job.input_signs, job.scales, column, columns);
        add_side_part(model, part, "sv", job.output_signs, job.offsets, row, rows);
        add_marker(model, part, job.codebook);
    }
}

struct tensor *add_padded_bias(struct model *model, const char *module, uint64_t rows)
{
    struct tensor *bias = add_tensor(model, text("%s.bias", module), "F16", SHAPE(ceil_div(rows, 128) * 128));
    memset(bias->data + 2 * rows, 0, bias->size - 2 * rows);
    return bias;
}
