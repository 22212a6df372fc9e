/* The fast decode of a piece's planes, whatever its codec. The tensor must be decodable. */
#ifndef PT_FORMATS_ROWS_PIECE_H
#define PT_FORMATS_ROWS_PIECE_H

#include "formats/codecs/decoders.h"
#include "formats/layouts/layout.h"

/* `count` of the piece's elements, from its element `first`. For a ggml type or a trellis both are whole
 * blocks, and for F4 even. */
void pt_piece_decode(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                     size_t count, float *values);
/* False proves that all of the piece's values are finite. */
bool pt_piece_may_be_nonfinite(const struct pt_piece *piece, const struct pt_decoders *decoders);

#endif
