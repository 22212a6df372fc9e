/* Ryzen AI tiles. A step is one tile: 64 rows of one affine matrix, or of two, and of their biases.
 *
 * Within a cell, slot s is row s % 32 of the cell's half of matrix s / 32. Its code for column c is nibble
 * s % 8 of the u32 at [s / 8][c], its zero point is nibble s of the zero area, and its scale is bf16 s after
 * that. With groups of 128, the bias is bf16 s of the lead's cell for that half. */
#include "formats/layouts/layout.h"
#include "formats/layouts/nibble_strips.h"
#include "geometry/npu_block.h"

static unsigned matrix_count(const struct pt_segment *segment)
{
    return segment->layout == PT_LAYOUT_NPU_FUSED_TILES ? 2 : 1;
}

static bool has_bias(const struct pt_segment *segment, unsigned matrix)
{
    return segment->params[0] >> matrix & 1;
}

static unsigned bias_piece(const struct pt_segment *segment, unsigned matrix)
{
    return matrix_count(segment) + (matrix == 1 && has_bias(segment, 0));
}

static struct pt_npu_tile tile_of(const struct pt_segment *segment, const struct pt_tensor *matrix)
{
    return pt_npu_tile(matrix->affine.group, matrix_count(segment) == 2, matrix->shape.dims[1]);
}

static bool plan(const struct pt_segment *segment, const struct pt_tensor *tensors,
                 struct pt_stepping *stepping)
{
    unsigned matrices = matrix_count(segment);
    uint32_t group = tensors->affine.group;
    if (segment->part_count != 1 || segment->big_endian || segment->params[0] >> matrices != 0 ||
        segment->tensor_count != matrices + (unsigned)__builtin_popcountll(segment->params[0]) ||
        !pt_is_plain_4_bit(tensors) || (group != 128 && (group != 32 || segment->params[0] != 0)) ||
        tensors->shape.dims[1] % group != 0 || tensors->shape.dims[1] > PT_NPU_MAX_DIMENSION)
        return false;
    for (unsigned i = 0; i < segment->tensor_count; i++) {
        const struct pt_tensor *tensor = &tensors[i];
        bool is_matrix = i < matrices;
        if (tensors[i].transposed)
            return false;
        struct pt_shape shape = {is_matrix ? 2 : 1, tensors->shape.dims};
        if (tensor->codec != (is_matrix ? PT_CODEC_AFFINE : PT_CODEC_PLAIN) || tensor->type != PT_BF16 ||
            !pt_shape_equal(tensor->shape, shape) ||
            (is_matrix && !pt_equal(tensor->type_name, tensors->type_name)))
            return false;
        stepping->elements[i] = PT_NPU_TILE_ROWS * (is_matrix ? shape.dims[1] : 1);
    }
    stepping->count = pt_divide_up(tensors->shape.dims[0], PT_NPU_TILE_ROWS);
    stepping->parts[0] = (struct pt_part_steps){tile_of(segment, tensors).bytes, 1, 0};
    return true;
}

/* Eight slots of one half of a tile, through all of its column groups. */
struct band {
    struct pt_npu_tile tile;
    size_t slot;
    size_t groups, code_row_bytes;
    size_t rows;                     /* fewer than 8 where the head's padding begins */
    uint8_t *codes, *scales, *zeros; /* of its first row, in the planes */
    uint8_t *bias;                   /* likewise, or NULL */
    size_t lead_at, first_cell_at;   /* in the slab */
};

static struct band band_at(const struct pt_slab *slab, unsigned matrix, size_t row)
{
    const struct pt_piece *piece = &slab->pieces[matrix];
    size_t columns = piece->tensor->shape.dims[1];
    struct band band = {.tile = tile_of(slab->segment, piece->tensor), .code_row_bytes = columns / 2};
    band.slot = matrix * (size_t)PT_NPU_HALF_ROWS + row % PT_NPU_HALF_ROWS;
    band.groups = columns / band.tile.group;
    band.rows = PT_MIN(piece->count / columns - row, (size_t)OCTET);
    band.codes = piece->planes[PT_PLANE_CODES].bytes + row * band.code_row_bytes;
    band.scales = piece->planes[PT_PLANE_SCALES].bytes + row * band.groups * 2;
    band.zeros = piece->planes[PT_PLANE_ZEROS].bytes + row * band.groups;
    if (has_bias(slab->segment, matrix))
        band.bias = slab->pieces[bias_piece(slab->segment, matrix)].planes[0].bytes + row * 2;
    band.lead_at =
        row / PT_NPU_TILE_ROWS * band.tile.bytes + row / PT_NPU_HALF_ROWS % 2 * band.tile.cell_bytes;
    band.first_cell_at = band.lead_at + band.tile.lead_bytes;
    return band;
}

/* `rows` is passed apart so that the usual 8 is a constant. */
static inline __attribute__((always_inline)) void unpack_band(const uint8_t *tiles, const struct band band,
                                                              size_t rows)
{
    if (band.bias)
        memcpy(band.bias, tiles + band.lead_at + 2 * band.slot, 2 * rows);
    for (size_t index = 0; index < band.groups; index++) {
        const uint8_t *cell = tiles + band.first_cell_at + 2 * index * band.tile.cell_bytes;
        const uint8_t *words = cell + band.slot / OCTET * 4 * band.tile.group;
        for (size_t column = 0; column < band.tile.group; column += STRIP_COLUMNS, words += STRIP_BYTES)
            unpack_strip(words, band.codes + (index * band.tile.group + column) / 2, band.code_row_bytes,
                         rows, false);
        uint64_t zeros = pt_load_le(cell + band.tile.zeros_at + band.slot / 2, 4);
        for (size_t row = 0; row < rows; row++) {
            band.zeros[row * band.groups + index] = zeros >> 4 * row & 15;
            memcpy(band.scales + 2 * (row * band.groups + index),
                   cell + band.tile.scales_at + 2 * (band.slot + row), 2);
        }
    }
}

static inline __attribute__((always_inline)) void repack_band(uint8_t *tiles, const struct band band,
                                                              size_t rows)
{
    if (band.bias)
        memcpy(tiles + band.lead_at + 2 * band.slot, band.bias, 2 * rows);
    for (size_t index = 0; index < band.groups; index++) {
        uint8_t *cell = tiles + band.first_cell_at + 2 * index * band.tile.cell_bytes;
        uint8_t *words = cell + band.slot / OCTET * 4 * band.tile.group;
        for (size_t column = 0; column < band.tile.group; column += STRIP_COLUMNS, words += STRIP_BYTES)
            repack_strip(words, band.codes + (index * band.tile.group + column) / 2, band.code_row_bytes,
                         rows, false);
        uint64_t zeros = 0;
        for (size_t row = 0; row < rows; row++) {
            zeros |= (uint64_t)(band.zeros[row * band.groups + index] & 15) << 4 * row;
            memcpy(cell + band.tile.scales_at + 2 * (band.slot + row),
                   band.scales + 2 * (row * band.groups + index), 2);
        }
        pt_store_le(cell + band.tile.zeros_at + band.slot / 2, 4, zeros);
    }
}

static size_t slab_rows(const struct pt_slab *slab)
{
    return slab->pieces[0].count / slab->pieces[0].tensor->shape.dims[1];
}

static void unpack(const struct pt_slab *slab)
{
    for (size_t row = 0, rows = slab_rows(slab); row < rows; row += OCTET) {
        for (unsigned matrix = 0; matrix < matrix_count(slab->segment); matrix++) {
            struct band band = band_at(slab, matrix, row);
            if (band.rows == OCTET)
                unpack_band(slab->parts[0], band, OCTET);
            else
                unpack_band(slab->parts[0], band, band.rows);
        }
    }
}

static void repack(const struct pt_slab *slab, uint8_t *const parts[])
{
    memset(parts[0], 0, slab->part_sizes[0]);
    for (size_t row = 0, rows = slab_rows(slab); row < rows; row += OCTET) {
        for (unsigned matrix = 0; matrix < matrix_count(slab->segment); matrix++) {
            struct band band = band_at(slab, matrix, row);
            if (band.rows == OCTET)
                repack_band(parts[0], band, OCTET);
            else
                repack_band(parts[0], band, band.rows);
        }
    }
}

static void describe(const struct pt_slab *slab, unsigned piece, struct pt_reference_job *job)
{
    const struct pt_segment *segment = slab->segment;
    const struct pt_tensor *matrix = slab->pieces[0].tensor;
    bool is_bias = piece >= matrix_count(segment);
    *job = (struct pt_reference_job){
        .source = slab->parts[0],
        .type = PT_BF16,
        .order = is_bias ? PT_REFERENCE_TILE_BIAS : PT_REFERENCE_TILE_WEIGHTS,
        .rows = slab_rows(slab),
        .columns = matrix->shape.dims[1],
        .group = matrix->affine.group,
        .fused = matrix_count(segment) == 2,
        .up = is_bias ? has_bias(segment, 1) && piece == bias_piece(segment, 1) : piece == 1,
    };
}

static uint8_t padding_bits(const struct pt_slab *slab, unsigned part, uint64_t at)
{
    (void)part;
    struct pt_npu_tile tile = tile_of(slab->segment, slab->pieces[0].tensor);
    uint64_t in_tile = at % tile.bytes;
    uint64_t in_cell = in_tile % tile.cell_bytes;
    /* The slots of the byte's low and high nibbles. */
    uint64_t low = in_cell / 2;
    bool paired = false;
    if (in_tile < tile.lead_bytes) {
        if (low >= tile.slots || !has_bias(slab->segment, (unsigned)(low / PT_NPU_HALF_ROWS)))
            return 0xFF;
    } else if (in_cell >= tile.scales_at) {
        low = (in_cell - tile.scales_at) / 2;
    } else {
        paired = true;
        low = in_cell >= tile.zeros_at ? 2 * (in_cell - tile.zeros_at)
                                       : in_cell / (4 * tile.group) * OCTET + in_cell % 4 * 2;
        if (low >= tile.slots)
            return 0xFF;
    }
    uint64_t row = at / tile.bytes * PT_NPU_TILE_ROWS + in_tile / tile.cell_bytes % 2 * PT_NPU_HALF_ROWS +
                   low % PT_NPU_HALF_ROWS;
    return (uint8_t)((row >= slab_rows(slab) ? 0x0F : 0) | (row + paired >= slab_rows(slab) ? 0xF0 : 0));
}

const struct pt_layout_ops pt_npu_tiles_layout = {
    "npu-tiles", plan, unpack, repack, describe, .padding_bits = padding_bits, .steps_are_tiles = true};
const struct pt_layout_ops pt_npu_fused_tiles_layout = {
    "npu-fused-tiles", plan, unpack, repack, describe, .padding_bits = padding_bits, .steps_are_tiles = true};
