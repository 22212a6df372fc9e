/* The values of a piece, whatever its codec. Every pending transform but a transpose is applied here. The
 * tensor must be decodable. */
#ifndef PT_FORMATS_ROWS_PIECE_H
#define PT_FORMATS_ROWS_PIECE_H

#include "formats/rows/codec.h"

static inline bool pt_is_tiled(const struct pt_tensor *tensor)
{
    return pt_value_codec(tensor)->tile_at != NULL;
}

/* The positions to decode at a time: `usual`, or a tile. */
static inline size_t pt_decode_grain(const struct pt_tensor *tensor, size_t usual)
{
    return pt_is_tiled(tensor) ? PT_TILE_VALUES : usual;
}

/* `count` of the piece's positions from `first`, just as the reference decodes them. Both are whole blocks or
 * tiles, and for F4 even. */
static inline void pt_piece_decode(const struct pt_piece *piece, const struct pt_decoders *decoders,
                                   uint64_t first, size_t count, float *values)
{
    pt_value_codec(piece->tensor)->decode(piece, decoders, first, count, values);
}

/* The same as canonical values, or with `plus_one` as those plus 1, from any position but within a tile.
 * Returns the largest change that float32 made. */
float pt_piece_values(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                      size_t count, bool plus_one, float *values);

/* The exact canonical value of one element of an unquantised tensor. */
long double pt_exact_element(const struct pt_tensor *tensor, const uint8_t *element);

/* The weights among a tensor's positions: padding is none. */
uint64_t pt_count_weights(const struct pt_tensor *tensor, uint64_t first, uint64_t count);

/* Gets the canonical elements from `first`. False stops the caller. */
typedef bool pt_row_fn(void *context, uint64_t first, size_t count, const float *values);

enum { PT_MOST_TILES = 32 };

/* Turns a tiled piece's positions [first, end) into parts of canonical rows. `buffer` has room for `tiles` of
 * them, up to PT_MOST_TILES; the more, the longer the parts. */
bool pt_tiles_to_rows(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                      uint64_t end, float *buffer, size_t tiles, pt_row_fn *take, void *context);

#endif
