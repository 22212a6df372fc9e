/* The reference decode: each value straight from the source's bytes, by the format's own formula. It shares
 * no decoding code with formats/, so their agreement is evidence. */
#ifndef PT_GOLDEN_REFERENCE_H
#define PT_GOLDEN_REFERENCE_H

#include "geometry/types.h"

/* How a run of source bytes holds the rows of a canonical [rows, columns] matrix. */
enum pt_reference_order {
    PT_REFERENCE_IN_ORDER,   /* as they are; `rows` and `columns` are not used */
    PT_REFERENCE_ROPE_ROWS,  /* GGUF's Llama q and k: rows interleaved within each head of `head_rows` */
    PT_REFERENCE_TRANSPOSED, /* the source is [columns, rows] */
    /* The rest are affine: (code - zero) * scale, with 4-bit codes and `group` columns to a scale. */
    PT_REFERENCE_TILE_WEIGHTS,  /* whole tiles of a Ryzen AI .fconst; `type` is not used */
    PT_REFERENCE_TILE_BIAS,     /* the biases in those tiles' leads: an element's index is its row */
    PT_REFERENCE_NBITS,         /* ONNX MatMulNBits: rows of codes padded to whole groups */
    PT_REFERENCE_AFFINE_PLANES, /* the container's planes: rows of codes padded to whole bytes */
};

/* Plain data, so that it can be a kernel's argument. */
struct pt_reference_job {
    const uint8_t *source;
    enum pt_type type; /* never PT_CLASS_NO_FLOAT32 */
    bool big_endian;   /* only for types whose big-endian form is known */
    enum pt_reference_order order;
    uint64_t rows, columns, head_rows;
    /* MatMulNBits and planes: `scales` are of `type`, which is F32, F16 or BF16. MatMulNBits has two `zeros`
     * a byte, or NULL if all are 8; planes have one a byte. */
    const uint8_t *scales, *zeros;
    uint64_t group;
    bool fused; /* the tiles hold two matrices, gate and up */
    bool up;    /* decode the second of them */
};

/* Canonical elements [first, first + count) of the job, in row-major order. Every NaN is 0x7FC00000. */
void pt_reference_decode(const struct pt_reference_job *job, uint64_t first, uint64_t count, float *values);

#endif
