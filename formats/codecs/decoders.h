/* The fast decoders: one row of kernels for each element type, filled for a CPU level. */
#ifndef PT_FORMATS_CODECS_DECODERS_H
#define PT_FORMATS_CODECS_DECODERS_H

#include <stddef.h>

#include "base/cpu.h"
#include "geometry/types.h"

/* Decodes `blocks` little-endian blocks to float32. Neither pointer needs more than its type's alignment,
 * and no byte outside the blocks is read. */
typedef void pt_decode_fn(const uint8_t *restrict source, float *restrict values, size_t blocks);

/* The top three bits of the exponent are set from here on. Setting the top one of a usual weight's gets
 * there. */
#define PT_HUGE_MAGNITUDE 0x1p97F

/* A screen that runs at memory speed: false proves that every value of the blocks is finite, and in
 * BF16 and F32 also below PT_HUGE_MAGNITUDE. True only asks the caller to decode them and look. */
typedef bool pt_screen_fn(const uint8_t *source, size_t blocks);

/* Decodes whole groups of 4-bit codes, the even one in the low nibble: (code - zero) * scale. `group` is a
 * multiple of PT_AFFINE_GRAIN. */
typedef void pt_affine_fn(const uint8_t *restrict codes, const uint8_t *restrict zeros,
                          const float *restrict scales, size_t group, size_t groups, float *restrict values);
enum { PT_AFFINE_GRAIN = 16 };

/* An EXL3 tile has `rate` 16-bit words, 16 times its bits a weight: 16, 32, ... 128, or 24, 40 or 56. */
typedef void pt_states_fn(const uint8_t *restrict tile, unsigned rate, uint16_t *restrict states);
/* The inverse, from 256 states. False if they break the trellis's recurrence. */
typedef bool pt_pack_states_fn(const uint16_t *restrict states, unsigned rate, uint8_t *restrict tile);

/* 128 inputs by 128 outputs of an EXL3 layer. */
struct pt_trellis_block {
    const uint8_t *tiles; /* 64 of them, end to end: [input tile][output tile] */
    unsigned rate;
    enum pt_codebook codebook;
    const uint8_t *input_scales, *output_scales; /* 128 f16 each, of any alignment */
};
/* The block's final weights by the exact decode: 128 outputs, each a row of 128 inputs. */
typedef void pt_trellis_fn(const struct pt_trellis_block *block, float *restrict values);

/* A part of a matrix, and of the two factors whose product is added to it. */
struct pt_product {
    float *values;
    const float *left, *right; /* [rows, rank] and [rank, columns] */
    size_t rows, columns, rank;
    size_t stride; /* between the rows of `values`, and of `right` */
};
/* Each sum is taken in the order of the rank and then added, so its bits do not depend on the part. */
typedef void pt_add_product_fn(const struct pt_product *product);

struct pt_decoders {
    pt_add_product_fn *add_product;
    pt_trellis_fn *trellis;
    pt_states_fn *trellis_states;
    pt_pack_states_fn *trellis_pack;
    pt_affine_fn *affine;
    pt_decode_fn *decode[PT_TYPE_COUNT];           /* NULL for PT_CLASS_NO_FLOAT32 */
    pt_screen_fn *may_be_nonfinite[PT_TYPE_COUNT]; /* NULL where every value is finite, or there is none */
};

/* `level` must be one that pt_cpu_supports(). */
void pt_decoders_init(struct pt_decoders *decoders, enum pt_cpu_level level);

#endif
