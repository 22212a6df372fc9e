/* Makes q4nx matrices and packs from the format's description. It shares no code with formats/ or golden/.
 * Everything is in scratch memory. */
#ifndef PT_TESTS_FORMATS_Q4NX_BUILDER_H
#define PT_TESTS_FORMATS_Q4NX_BUILDER_H

#include "tests/support/families.h"

enum q4nx_kind {
    Q4NX_AFFINE,       /* 5120 bytes: code * scale + minimum */
    Q4NX_SIGNED,       /* 5120 bytes: a nibble in two's complement, times the scale */
    Q4NX_ZERO_POINT,   /* 5120 bytes: (code - zero) * scale */
    Q4NX_AFFINE_F32,   /* 6144 bytes: affine, with float32 scales and minima */
    Q4NX_SHORT_SIGNED, /* 4608 bytes: signed, without the second plane */
    Q4NX_K,            /* 4736 bytes: (block scale * scale) * code + block minimum * minimum */
    Q4NX_INT8,         /* 8704 bytes: int8 * scale */
    Q4NX_KIND_COUNT,
};

enum q4nx_order { Q4NX_HALF_ORDER, Q4NX_COLUMN_ORDER };

/* The arrays are row-major and have no padding. A float is rounded to bf16 where the chunk stores one. */
struct q4nx_matrix {
    enum q4nx_kind kind;
    enum q4nx_order order;
    size_t rows, columns;
    size_t padded_rows, padded_columns; /* the chunk grid: multiples of 32 and 256, which a test may raise */
    uint8_t *codes;                     /* one to a byte, as stored: a signed -1 is 15, or 255 at 8 bits */
    /* One for each 32 columns. `minima` has the zero points of that kind. In the K kind both are 0 to 255. */
    float *scales, *minima;
    float *block_scales, *block_minima; /* the K kind: one for each 256 columns */
};

size_t q4nx_chunk_bytes(enum q4nx_kind kind);
/* All zeros, in half order, on the smallest grid. */
struct q4nx_matrix q4nx_new_matrix(enum q4nx_kind kind, size_t rows, size_t columns);
/* The chunks of the whole grid. */
struct bytes q4nx_pack_chunks(const struct q4nx_matrix *matrix);
/* The weights that those chunks hold, as [rows, columns]. */
float *q4nx_matrix_values(const struct q4nx_matrix *matrix);

/* Nearly Gaussian bf16 values. The deviation is about 0.02, and varies by group and by row. */
float *q4nx_random_weights(size_t rows, size_t columns, uint64_t seed);
/* Affine kinds span each group's range, as Q4_1 does. Signed kinds give -8 to its largest magnitude, as Q4_0
 * does, so about half of their scales are negative. The result is in half order, on the smallest grid. */
struct q4nx_matrix q4nx_quantise(enum q4nx_kind kind, const float *weights, size_t rows, size_t columns);

/* Each writer of the format describes a matrix in its own way. */
enum q4nx_header_form {
    Q4NX_HEADER_DENSE,       /* I8 [chunks, bytes], and no metadata */
    Q4NX_HEADER_GRID,        /* I8 [rows / 32, columns / 256, bytes], and no metadata */
    Q4NX_HEADER_EARLY,       /* Q4NX [padded rows, padded columns], and numbers in the metadata */
    Q4NX_HEADER_1BIT_GGUF,   /* the grid's shape, metadata of strings, and tensors at multiples of 64 */
    Q4NX_HEADER_1BIT_FCONST, /* the dense shape, and nested metadata */
};

struct q4nx_options {
    struct design design; /* the family (llama, qwen2 or qwen3), the dimensions and `tied` */
    enum q4nx_kind kind;
    enum q4nx_order order;
    enum q4nx_header_form header_form;
    bool pad_mlp_to_512; /* as FastFlowLM does for Qwen2 */
    bool rope_freqs;     /* adds that tensor, and Llama 3's rope_scaling to the config */
    uint64_t seed;
};

/* An untied model with H 288, I 160, NH 8, NKV 4, D 24, V 200 and 2 layers. Every matrix has padded columns,
 * and the head has padded rows too. The other options are those in which `kind` and `family` are published.
 */
struct q4nx_options q4nx_tiny_options(const char *family, enum q4nx_kind kind);
/* For files that are committed or mutated: one layer, in which each matrix has one chunk or two. */
struct q4nx_options q4nx_least_options(const char *family, enum q4nx_kind kind);

struct q4nx_pack {
    struct q4nx_options options;
    /* The config, and the tensors as stored, in the file's order. Edit them through tests/support/model.h. */
    struct model model;
    const char *metadata; /* the JSON of __metadata__, or NULL for none */
    size_t alignment;     /* of each tensor in the file; 1 leaves no gaps */
    struct q4nx_named_matrix *matrices;
};

/* A tied head is quantised from the embedding. */
struct q4nx_pack q4nx_build(const struct q4nx_options *options);

/* A copy that shares the pack's arrays. Changes reach the file only through q4nx_set_matrix(). */
struct q4nx_matrix q4nx_get_matrix(const struct q4nx_pack *pack, const char *name);
/* Packs `matrix` in place of the tensor of that name, or after the last tensor if there is none. */
void q4nx_set_matrix(struct q4nx_pack *pack, const char *name, const struct q4nx_matrix *matrix);
/* Quantises a matrix's original weights in another kind or order, on the same grid. */
void q4nx_requantise(struct q4nx_pack *pack, const char *name, enum q4nx_kind kind, enum q4nx_order order);

struct q4nx_values {
    struct shape shape; /* without padding */
    size_t count;
    const float *data;
};

/* What a reader must give for a matrix or a BF16 tensor. */
struct q4nx_values q4nx_expected_values(const struct q4nx_pack *pack, const char *name);

/* The header's JSON, without the spaces that follow it in the file. */
char *q4nx_header(const struct q4nx_pack *pack);
/* Writes model.q4nx and config.json. Other files in the folder stay. */
void q4nx_write(const char *folder, const struct q4nx_pack *pack);
/* The same with an edited header. The data lies where q4nx_header() says. */
void q4nx_write_with_header(const char *folder, const struct q4nx_pack *pack, const char *header);

#endif
