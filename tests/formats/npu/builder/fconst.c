#include "tests/formats/npu/builder/fconst.h"

#include <inttypes.h>
#include <stdlib.h>

#include "tests/formats/npu/builder/files.h"
#include "tests/formats/npu/builder/floats.h"

struct writer {
    const struct npu_spec *spec;
    struct npu_built *built;
    FILE *file;
    uint64_t layer, origin; /* offsets are noted from `origin` */
};

struct npu_tile npu_tile(uint64_t columns, uint64_t group, bool fused)
{
    struct npu_tile tile = {.group = group, .slots = fused ? 64 : 32};
    tile.codes = group * tile.slots / 2;
    tile.cell = tile.codes + 64 + 2 * tile.slots;
    tile.lead = (group == 32 ? 4 : 2) * tile.cell;
    tile.bytes = tile.lead + 2 * (columns / group) * tile.cell;
    return tile;
}

/* Each column has a word for eight slots. */
static void put_codes(uint8_t *restrict words, const uint8_t *restrict codes, uint64_t count, uint64_t shift)
{
    for (uint64_t c = 0; c < count; c++) {
        uint32_t word;
        memcpy(&word, words + 4 * c, sizeof word);
        word |= (uint32_t)codes[c] << (unsigned)shift;
        memcpy(words + 4 * c, &word, sizeof word);
    }
}

void npu_put_row(struct npu_tile tile, uint8_t *bytes, uint64_t index, bool up, const struct npu_row *row)
{
    uint64_t slot = (up ? 32 : 0) + index % 32;
    for (uint64_t b = 0; b < row->groups; b++) {
        uint8_t *cell = bytes + tile.lead + (2 * b + index / 32) * tile.cell;
        put_codes(cell + slot / 8 * 4 * tile.group, row->codes + b * tile.group, tile.group, 4 * (slot % 8));
        cell[tile.codes + slot / 2] |= (uint8_t)(row->zeros[b] << 4 * (slot % 2));
        pt_store_le(cell + tile.codes + 64 + 2 * slot, 2, npu_bf16(row->scales[b]));
    }
}

void npu_put_bias(struct npu_tile tile, uint8_t *bytes, uint64_t index, bool up, float bias)
{
    pt_store_le(bytes + index / 32 * tile.cell + 2 * ((up ? 32 : 0) + index % 32), 2, npu_bf16(bias));
}

static uint64_t here(const struct writer *writer)
{
    return npu_position(writer->file) - writer->origin;
}

/* The caller frees it. */
static float *read_vector(const struct writer *writer, const struct npu_tensor *tensor)
{
    float *values = npu_alloc(tensor->columns * sizeof *values);
    npu_float_row(writer->spec, tensor, 0, values);
    return values;
}

static void write_tiles(const struct writer *writer, const struct npu_tensor *matrices, struct npu_tile tile,
                        const float *bias)
{
    struct npu_row row = npu_row_for(writer->spec, matrices);
    uint8_t *bytes = npu_alloc(tile.bytes);
    for (uint64_t first = 0; first < matrices->rows; first += 64) {
        memset(bytes, 0, tile.bytes);
        for (uint64_t n = first; n < first + 64 && n < matrices->rows; n++) {
            for (uint64_t up = 0; up < tile.slots / 32; up++) {
                npu_quantised_row(writer->spec, &matrices[up], n, &row);
                npu_put_row(tile, bytes, n - first, up, &row);
            }
            if (bias)
                npu_put_bias(tile, bytes, n - first, false, bias[n]);
        }
        npu_write(writer->file, bytes, tile.bytes);
    }
    free(bytes);
    npu_row_free(&row);
}

/* A sparse matrix keeps its first tile's biases, by which a reader tells that it has any. */
static void skip_tiles(const struct writer *writer, uint64_t rows, struct npu_tile tile, const float *bias)
{
    uint64_t size = pt_divide_up(rows, 64) * tile.bytes;
    if (bias) {
        uint8_t *lead = npu_alloc(tile.lead);
        for (uint64_t n = 0; n < 64; n++)
            npu_put_bias(tile, lead, n, false, bias[n]);
        npu_write(writer->file, lead, tile.lead);
        size -= tile.lead;
        free(lead);
    }
    npu_skip(writer->file, size);
}

/* NPU_GATE brings up with it. */
static void write_matrix(const struct writer *writer, enum npu_role role)
{
    const struct npu_spec *spec = writer->spec;
    const struct npu_tensor matrices[] = {npu_tensor(spec, role, writer->layer),
                                          npu_tensor(spec, NPU_UP, writer->layer)};
    struct npu_tile tile = npu_tile(matrices->columns, npu_group_of(spec, role), role == NPU_GATE);
    if (matrices->columns % tile.group || (role != NPU_HEAD && matrices->rows % 64))
        npu_die("%s is not whole tiles of 64 rows and groups of %" PRIu64, matrices->name, tile.group);
    float *bias = NULL;
    if (role <= NPU_V && spec->qkv_bias) {
        struct npu_tensor tensor = npu_tensor(spec, NPU_Q_BIAS + role, writer->layer);
        bias = read_vector(writer, &tensor);
    }
    writer->built->at[role] = here(writer);
    if (spec->sparse)
        skip_tiles(writer, matrices->rows, tile, bias);
    else
        write_tiles(writer, matrices, tile, bias);
    free(bias);
}

static void write_gain(const struct writer *writer, enum npu_role role)
{
    struct npu_tensor tensor = npu_tensor(writer->spec, role, writer->layer);
    float *values = read_vector(writer, &tensor);
    uint8_t *bytes = npu_alloc(2 * tensor.columns);
    npu_store_floats(bytes, PT_BF16, values, tensor.columns);
    npu_write(writer->file, bytes, 2 * tensor.columns);
    free(bytes);
    free(values);
}

static void write_64_bytes(const struct writer *writer, uint16_t first_two)
{
    uint8_t bytes[64] = {0};
    pt_store_le(bytes, 2, first_two);
    npu_write(writer->file, bytes, sizeof bytes);
}

static void write_envelope(const struct writer *writer, enum npu_role role)
{
    bool packed = writer->spec->norms == NPU_PACKED_NORMS && (role == NPU_Q_NORM || role == NPU_K_NORM);
    writer->built->at[role] = here(writer);
    write_64_bytes(writer, packed ? 0 : npu_bf16((float)writer->spec->epsilon));
    write_gain(writer, role);
}

static void write_marker_if(const struct writer *writer, enum npu_marker place)
{
    const struct npu_spec *spec = writer->spec;
    enum npu_marker marker = spec->marker;
    if (marker == NPU_USUAL_MARKER && spec->line == NPU_1_9 && spec->norms != NPU_PACKED_NORMS)
        marker = NPU_MARKER_AFTER_NORMS;
    if (marker != place)
        return;
    writer->built->marker = here(writer);
    for (uint64_t head = 0; head < spec->dims.heads; head++)
        npu_write(writer->file, "\x00\x00\x7f\xff", 4);
}

static void write_block(const struct writer *writer)
{
    const struct npu_spec *spec = writer->spec;
    write_envelope(writer, NPU_INPUT_NORM);
    write_matrix(writer, npu_k_is_first(spec) ? NPU_K : NPU_Q);
    write_matrix(writer, npu_k_is_first(spec) ? NPU_Q : NPU_K);
    write_matrix(writer, NPU_V);
    write_marker_if(writer, NPU_MARKER_BEFORE_NORMS);
    if (spec->norms != NPU_NO_NORMS) {
        write_envelope(writer, spec->norms == NPU_SPLIT_NORMS ? NPU_K_NORM : NPU_Q_NORM);
        write_envelope(writer, spec->norms == NPU_SPLIT_NORMS ? NPU_Q_NORM : NPU_K_NORM);
    }
    write_marker_if(writer, NPU_MARKER_AFTER_NORMS);
    write_matrix(writer, NPU_O);
    write_envelope(writer, NPU_POST_NORM);
    write_matrix(writer, NPU_GATE);
    writer->built->spacer = here(writer);
    write_64_bytes(writer, 1);
    write_matrix(writer, NPU_DOWN);
}

/* Gains are bare, and a block ends with the next one's. */
static void write_1_6_block(const struct writer *writer)
{
    for (enum npu_role role = NPU_Q; role <= NPU_O; role++)
        write_matrix(writer, role);
    write_gain(writer, NPU_POST_NORM);
    write_matrix(writer, NPU_GATE);
    write_matrix(writer, NPU_DOWN);
    struct writer next = *writer;
    next.layer++;
    write_gain(&next, next.layer < writer->spec->dims.layers ? NPU_INPUT_NORM : NPU_FINAL_NORM);
}

void npu_write_final_norm(const struct npu_spec *spec, FILE *file)
{
    struct npu_built unused;
    write_envelope(&(struct writer){.spec = spec, .built = &unused, .file = file}, NPU_FINAL_NORM);
}

void npu_write_fconst(const struct npu_spec *spec, const char *folder, struct npu_built *built)
{
    struct writer writer = {.spec = spec, .built = built, .file = npu_create(folder, built->fconst)};
    for (; writer.layer < spec->dims.layers; writer.layer++) {
        writer.origin = npu_position(writer.file);
        if (spec->line == NPU_1_6)
            write_1_6_block(&writer);
        else
            write_block(&writer);
        built->stride = here(&writer);
    }
    writer.origin = 0;
    if (spec->line != NPU_1_6)
        write_envelope(&writer, NPU_FINAL_NORM);
    if (spec->head != NPU_HEAD_IN_GRAPH)
        write_matrix(&writer, NPU_HEAD);
    npu_skip(writer.file, spec->zero_run);
    built->fconst_bytes = here(&writer);
    npu_close(writer.file);
}
