/* Values of EXL3's trellises. */
#include <math.h>

#include "formats/rows/codec.h"

static void decode_trellis(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                           size_t count, float *values)
{
    const struct pt_trellis *trellis = &piece->tensor->trellis;
    uint64_t across = trellis->columns / PT_TRELLIS_SIDE;
    for (uint64_t index = first / PT_TRELLIS_BLOCK; count > 0;
         index++, count -= PT_TRELLIS_BLOCK, values += PT_TRELLIS_BLOCK) {
        const struct pt_trellis_block block = {
            piece->planes[PT_PLANE_CODES].bytes + index * PT_TRELLIS_SIDE * trellis->rate,
            trellis->rate,
            trellis->codebook,
            piece->planes[PT_PLANE_SCALES].bytes + index % across * 2 * PT_TRELLIS_SIDE,
            piece->planes[PT_PLANE_OUTPUT_SCALES].bytes + index / across * 2 * PT_TRELLIS_SIDE,
        };
        decoders->trellis(&block, values);
    }
}

/* Codebook values are below 4, so finite scales give finite weights. */
static bool screen_trellis(const struct pt_piece *piece, const struct pt_decoders *decoders)
{
    return pt_plane_has_large(piece, PT_PLANE_SCALES, decoders, INFINITY) ||
           pt_plane_has_large(piece, PT_PLANE_OUTPUT_SCALES, decoders, INFINITY);
}

static struct pt_tile tile_at(const struct pt_tensor *tensor, uint64_t position)
{
    const struct pt_trellis *trellis = &tensor->trellis;
    uint64_t across = trellis->columns / PT_TILE_WIDTH;
    struct pt_tile tile = {.row = trellis->first_row + position / PT_TILE_VALUES / across * PT_TILE_WIDTH,
                           .column =
                               trellis->first_column + position / PT_TILE_VALUES % across * PT_TILE_WIDTH};
    const uint64_t *dims = tensor->shape.dims;
    if (tile.row < dims[0] && tile.column < dims[1]) {
        tile.rows = PT_MIN(dims[0] - tile.row, (uint64_t)PT_TILE_WIDTH);
        tile.columns = PT_MIN(dims[1] - tile.column, (uint64_t)PT_TILE_WIDTH);
    }
    return tile;
}

static float factor(const struct pt_tensor *tensor)
{
    return ldexpf(1, tensor->trellis.shift);
}

static float largest_scale(const struct pt_piece *piece, unsigned plane, const struct pt_decoders *decoders)
{
    float largest = 0;
    for (uint64_t at = 0; at < piece->planes[plane].size; at += 2 * (uint64_t)PT_TRELLIS_SIDE) {
        float scales[PT_TRELLIS_SIDE];
        decoders->decode[PT_F16](piece->planes[plane].bytes + at, scales, PT_TRELLIS_SIDE);
        for (size_t i = 0; i < PT_TRELLIS_SIDE; i++)
            largest = fmaxf(largest, fabsf(scales[i]));
    }
    return largest;
}

/* Values are below 4 before the two Hadamard passes, each of which multiplies the largest by at most the root
 * of 128. */
static float bound(const struct pt_piece *piece, const struct pt_decoders *decoders)
{
    return 4 * PT_TRELLIS_SIDE * largest_scale(piece, PT_PLANE_SCALES, decoders) *
           largest_scale(piece, PT_PLANE_OUTPUT_SCALES, decoders) * factor(piece->tensor);
}

/* The ranks of an EXL3 layer were cut from one, so each repeats its scales on the side that was not cut. */
static void check_repeated_scales(const struct pt_pack *pack, const struct pt_tensor *rank,
                                  const struct pt_digest *digests)
{
    if (!rank->trellis.repeats_scales)
        return;
    bool by_rows = rank->trellis.first_row > 0;
    unsigned plane = by_rows ? PT_PLANE_SCALES : PT_PLANE_OUTPUT_SCALES;
    if (!pt_digest_equal(digests[rank->first_plane + plane],
                         digests[(rank - rank->slice)->first_plane + plane]))
        pt_report(pack->findings, PT_BAD_QUANTISATION, pt_pack_file_of(pack, rank), rank->name,
                  "has another %s in rank %u than in rank 0, and the ranks of one layer must repeat it",
                  by_rows ? "suh" : "svh", (unsigned)rank->slice);
}

const struct pt_value_codec pt_trellis_values = {.decode = decode_trellis,
                                                 .may_be_nonfinite = screen_trellis,
                                                 .tile_at = tile_at,
                                                 .factor = factor,
                                                 .bound = bound,
                                                 .check_repeats = check_repeated_scales};
