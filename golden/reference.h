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
    /* Affine: (code - zero) * scale, with `group` columns to a scale. */
    PT_REFERENCE_TILE_WEIGHTS,  /* whole tiles of a Ryzen AI .fconst; `type` is not used */
    PT_REFERENCE_TILE_BIAS,     /* the biases in those tiles' leads: an element's index is its row */
    PT_REFERENCE_NBITS,         /* ONNX MatMulNBits: rows of codes padded to whole groups */
    PT_REFERENCE_AFFINE_PLANES, /* the container's planes: rows of codes padded to whole bytes */
    PT_REFERENCE_GPTQ,          /* `source` is qweight and `zeros` is qzeros */
    PT_REFERENCE_AWQ,           /* likewise, in AWQ's GEMM layout */
    PT_REFERENCE_COMPRESSED,    /* compressed-tensors' pack-quantized; `zeros` is NULL if symmetric */
    PT_REFERENCE_CHUNKS,        /* whole rows of q4nx's chunks; `type` is not used */
    PT_REFERENCE_NESTED,        /* the container's planes of that codec */
    PT_REFERENCE_SCALED,        /* code * scale, with one scale to `block_rows` rows by `group` columns */
    PT_REFERENCE_TABLE,         /* bitsandbytes: table[code] * absmax, rounded to `type` */
    /* EXL3. Elements are numbered by 128 x 128 block, row-major within and among the blocks, and only whole
     * blocks may be asked for. `scales` is suh and `offsets` is svh. */
    PT_REFERENCE_TRELLIS,        /* as stored: [columns / 16][rows / 16][rate] words */
    PT_REFERENCE_TRELLIS_PLANES, /* the container's: [rows / 128][columns / 16][8][rate] words */
};

/* Plain data, so that it can be a kernel's argument. golden/gpu/batch.c lists its pointers. */
struct pt_reference_job {
    const uint8_t *source;
    enum pt_type type; /* never PT_CLASS_NO_FLOAT32 */
    bool big_endian;   /* only for types whose big-endian form is known */
    enum pt_reference_order order;
    uint64_t rows, columns, head_rows;
    /* MatMulNBits and planes: `scales` are of `type`, which is F32, F16 or BF16. MatMulNBits has two `zeros`
     * a byte, or NULL if all are 8; planes have U8 zeros, or U16 for 8-bit codes. */
    const uint8_t *scales, *zeros;
    uint64_t group;
    bool fused; /* the tiles hold two matrices, gate and up */
    bool up;    /* decode the second of them */

    unsigned bits;      /* of an affine code, 2 to 8; 0 means 4 */
    unsigned zero_bias; /* GPTQ: added to each stored zero */
    bool adds_by_word;  /* GPTQ: to all the zeros of a word at once, so that one carries into the next */
    bool is_signed, in_order;   /* AWQ as Quark writes it: two's complement; and rows 0 to 7 in each word */
    unsigned fields_per_word;   /* compressed-tensors: 0 where fields straddle words */
    const uint8_t *offsets;     /* planes: if set, a value is code * scale + offset */
    const uint8_t *group_index; /* I32 [columns], or NULL where groups are runs of columns */
    bool float_zeros;           /* planes: the zeros are of `type`. Chunks: the second plane has zeros */

    /* q4nx. `is_signed` is for chunks of 5120 bytes; those of 4608 always are. */
    bool column_order;
    unsigned chunk_bytes;
    uint64_t chunks_across;                      /* for each 32 rows; they may be wider than `columns` */
    const uint8_t *block_scales, *block_offsets; /* nested: BF16, where `scales` and `offsets` are U8 */

    enum pt_type code_type; /* scaled: F8_E4M3, F8_E5M2, I8 or F4 */
    uint64_t block_rows;
    const uint8_t *global_scale; /* one F32 that multiplies each scale, or NULL */
    bool divides;                /* it divides each scale instead */
    enum pt_scale_use scale_use;

    /* bitsandbytes: `table` is F32[16]. `scales` are F32, or U8 indices into `nested_table` if that is set.
     */
    const uint8_t *table, *nested_scales, *nested_table;
    uint64_t nested_group;
    float nested_offset;

    unsigned rate; /* EXL3: 16-bit words to a tile of 256 weights */
    enum pt_codebook codebook;
    bool input_signs, output_signs; /* the scales are legacy sign words rather than F16 */
};

static inline bool pt_reference_is_trellis(const struct pt_reference_job *job)
{
    return job->order == PT_REFERENCE_TRELLIS || job->order == PT_REFERENCE_TRELLIS_PLANES;
}

/* Canonical elements [first, first + count) of the job, in row-major order. Every NaN is 0x7FC00000. */
void pt_reference_decode(const struct pt_reference_job *job, uint64_t first, uint64_t count, float *values);

#endif
