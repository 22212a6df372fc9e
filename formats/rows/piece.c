#include "formats/rows/piece.h"

#include <float.h>
#include <math.h>

/* The largest change that reading the elements as the float32 `values` made. */
static float narrowing_error(const struct pt_piece *piece, uint64_t first, size_t count, const float *values)
{
    double largest = 0;
    for (size_t i = 0; piece->tensor->type == PT_F64 && i < count; i++) {
        double wide = 0;
        memcpy(&wide, piece->planes[0].bytes + (first + i) * sizeof wide, sizeof wide);
        double error = fabs(wide - values[i]);
        largest = error > largest ? error : largest; /* fmax() here crashes gcc 12 for Arm */
    }
    return largest == 0 ? 0 : largest > FLT_MAX ? INFINITY : fmaxf((float)largest, FLT_TRUE_MIN);
}

/* The positions that decode only together. */
static size_t block_of(const struct pt_tensor *tensor)
{
    if (pt_is_stored_as_type(tensor))
        return pt_type_info(tensor->type)->block_elements;
    if (tensor->codec == PT_CODEC_NESTED)
        return PT_NESTED_GROUP;
    return tensor->codec == PT_CODEC_SCALED ? pt_type_info(tensor->scaled.code_type)->block_elements
                                            : 1 + (tensor->codec == PT_CODEC_TABLE);
}

/* A block that the range cuts is decoded aside. */
static void decode_any(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                       size_t count, float *values)
{
    size_t block = block_of(piece->tensor);
    for (size_t done = 0, taken = 0; done < count; done += taken) {
        size_t within = (first + done) % block;
        taken = within ? 0 : (count - done) / block * block;
        if (taken) {
            pt_piece_decode(piece, decoders, first + done, taken, values + done);
            continue;
        }
        float aside[PT_MAX_BLOCK_ELEMENTS];
        uint64_t start = first + done - within;
        pt_piece_decode(piece, decoders, start, PT_MIN(block, piece->count - start), aside);
        taken = PT_MIN(count - done, block - within);
        memcpy(values + done, aside + within, taken * sizeof *values);
    }
}

float pt_piece_values(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                      size_t count, bool plus_one, float *values)
{
    const struct pt_value_codec *codec = pt_value_codec(piece->tensor);
    decode_any(piece, decoders, first, count, values);
    float error = narrowing_error(piece, first, count, values);
    float factor = codec->factor ? codec->factor(piece->tensor) : 1;
    for (size_t i = 0; factor != 1 && i < count; i++)
        values[i] *= factor;
    for (size_t i = 0; piece->tensor->plus_one && !plus_one && i < count; i++)
        values[i] -= 1;
    for (size_t i = 0; !piece->tensor->plus_one && plus_one && i < count; i++) {
        float raised = values[i] + 1;
        error = fmaxf(error, (float)fabs((double)raised - 1 - values[i]));
        values[i] = raised;
    }
    return error;
}

long double pt_exact_element(const struct pt_tensor *tensor, const uint8_t *element)
{
    long double value = pt_exact_value(tensor->type, element);
    return tensor->plus_one ? value - 1 : value;
}

uint64_t pt_count_weights(const struct pt_tensor *tensor, uint64_t first, uint64_t count)
{
    if (!pt_is_tiled(tensor))
        return count;
    uint64_t weights = 0;
    for (uint64_t at = first; at < first + count; at += PT_TILE_VALUES) {
        struct pt_tile tile = pt_value_codec(tensor)->tile_at(tensor, at);
        weights += tile.rows * tile.columns;
    }
    return weights;
}

/* Widens `area` by the tiles that follow it in its rows, up to `most` in all. Returns how many it then has.
 */
static size_t join_tiles(const struct pt_tensor *tensor, uint64_t position, size_t most, struct pt_tile *area)
{
    size_t count = 1;
    for (; count < most; count++) {
        struct pt_tile next = pt_value_codec(tensor)->tile_at(tensor, position + count * PT_TILE_VALUES);
        if (next.row != area->row || next.columns == 0)
            break;
        area->columns += next.columns;
    }
    return count;
}

bool pt_tiles_to_rows(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                      uint64_t end, float *buffer, size_t tiles, pt_row_fn *take, void *context)
{
    const struct pt_tensor *tensor = piece->tensor;
    for (uint64_t at = first, count = 0; at < end; at += count * PT_TILE_VALUES) {
        struct pt_tile area = pt_value_codec(tensor)->tile_at(tensor, piece->first + at);
        count = join_tiles(tensor, piece->first + at, PT_MIN((end - at) / PT_TILE_VALUES, tiles), &area);
        if (area.rows > 0)
            pt_piece_values(piece, decoders, at, count * PT_TILE_VALUES, false, buffer);
        for (uint64_t row = 0; row < area.rows; row++) {
            float joined[PT_MOST_TILES * PT_TILE_WIDTH];
            const float *values = buffer + row * PT_TILE_WIDTH;
            for (size_t each = 0; count > 1 && each < count; each++)
                memcpy(joined + each * PT_TILE_WIDTH, values + each * PT_TILE_VALUES,
                       PT_TILE_WIDTH * sizeof *values);
            if (!take(context, (area.row + row) * tensor->shape.dims[1] + area.column, area.columns,
                      count > 1 ? joined : values))
                return false;
        }
    }
    return true;
}
