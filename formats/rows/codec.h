/* The seam of codecs: from a piece's planes to values. geometry/codecs/ describes the planes themselves. */
#ifndef PT_FORMATS_ROWS_CODEC_H
#define PT_FORMATS_ROWS_CODEC_H

#include <string.h>

#include "base/hash.h"
#include "formats/codecs/decoders.h"
#include "formats/codecs/fields.h"
#include "formats/layouts/layout.h"

/* Where a square of a tiled tensor lies in the canonical matrix. Padding may make it empty. */
struct pt_tile {
    uint64_t row, column, rows, columns;
};

/* How far a tensor's first codes lie from their zero points, and how the zero points follow them. 0 if not
 * known. */
struct pt_code_statistics {
    float distance, zero_correlation;
};

/* Only the first two are needed. */
struct pt_value_codec {
    /* `count` of the piece's positions from `first`, in the order of the planes, with nothing pending
     * applied. */
    void (*decode)(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                   size_t count, float *values);
    /* False proves that all of the piece's values are finite. */
    bool (*may_be_nonfinite)(const struct pt_piece *piece, const struct pt_decoders *decoders);

    /* For a codec whose positions run through squares of PT_TILE_WIDTH, and not along rows. */
    struct pt_tile (*tile_at)(const struct pt_tensor *tensor, uint64_t position);
    /* Pending: what the decoded values are to be multiplied by. */
    float (*factor)(const struct pt_tensor *tensor);
    /* A size that no value reaches, for a codec that is slow to decode and whose values need all of float32.
     */
    float (*bound)(const struct pt_piece *piece, const struct pt_decoders *decoders);

    /* Reports planes that would be unsafe to decode. */
    bool (*check_planes)(const struct pt_piece *piece, const struct pt_pack *pack);
    /* Reports planes that must repeat others and do not. `digests` has one for each plane of the pack. */
    void (*check_repeats)(const struct pt_pack *pack, const struct pt_tensor *tensor,
                          const struct pt_digest *digests);
    /* Of no more than the first `count` elements. */
    struct pt_code_statistics (*measure_codes)(const struct pt_piece *piece, uint64_t count);
};

enum { PT_TILE_WIDTH = PT_TRELLIS_SIDE, PT_TILE_VALUES = PT_TILE_WIDTH * PT_TILE_WIDTH };

extern const struct pt_value_codec pt_block_values, pt_affine_values, pt_scaled_values, pt_table_values,
    pt_trellis_values, pt_nested_values;

/* That of a tensor that cannot be decoded has no operations. */
const struct pt_value_codec *pt_value_codec(const struct pt_tensor *tensor);

/* What the codecs share. */

enum { PT_SCALE_BATCH = 256 };

/* Elements of a plane that is of the tensor's type. */
void pt_decode_plane(const struct pt_piece *piece, unsigned plane, const struct pt_decoders *decoders,
                     uint64_t first, size_t count, float *values);
static inline float pt_plane_value(const struct pt_piece *piece, const struct pt_decoders *decoders,
                                   unsigned plane, uint64_t index)
{
    enum pt_type type = piece->tensor->type;
    if (type == PT_F16 || type == PT_BF16)
        return (type == PT_F16 ? half_to_float
                               : bf16_to_float)(load_u16(piece->planes[plane].bytes + 2 * index));
    float value = 0;
    pt_decode_plane(piece, plane, decoders, index, 1, &value);
    return value;
}

/* Whether any value of such a plane is `limit` or more in size, or NaN. */
bool pt_plane_has_large(const struct pt_piece *piece, unsigned plane, const struct pt_decoders *decoders,
                        float limit);

/* code * scale + offset, for at most PT_SCALE_BATCH groups of 4-bit codes, as a pt_affine_fn takes them. */
void pt_decode_with_offsets(const struct pt_decoders *decoders, const uint8_t *codes, const float *scales,
                            const float *offsets, size_t group, size_t groups, float *values);

/* Decodes from `column` of `row`, at most `count` values that are all in that row. Returns how many it did.
 */
typedef size_t pt_row_decode_fn(const struct pt_piece *piece, const struct pt_decoders *decoders,
                                uint64_t row, uint64_t column, size_t count, float *values);

static inline void pt_decode_by_rows(pt_row_decode_fn *decode, const struct pt_piece *piece,
                                     const struct pt_decoders *decoders, uint64_t first, size_t count,
                                     float *values)
{
    uint64_t columns = pt_tensor_row_length(piece->tensor);
    for (size_t done = 0; done < count;) {
        uint64_t column = (first + done) % columns;
        done += decode(piece, decoders, (first + done) / columns, column,
                       PT_MIN(count - done, columns - column), values + done);
    }
}

static inline float pt_float_at(const uint8_t *bytes, uint64_t index)
{
    float value = 0;
    memcpy(&value, bytes + index * sizeof value, sizeof value);
    return value;
}

#endif
