/* One set of codes, zero points and scales, packed in any of the affine conventions. */
#ifndef PT_TESTS_FORMATS_SAFETENSORS_QUANTISED_BUILDER_AFFINE_H
#define PT_TESTS_FORMATS_SAFETENSORS_QUANTISED_BUILDER_AFFINE_H

#include "tests/formats/safetensors/quantised/builder/numbers.h"

struct affine {
    uint64_t rows, columns, group;
    unsigned bits;
    const char *scale_type; /* F16 if NULL */
    bool symmetric;         /* every zero point is 2^(bits - 1) */
    bool shuffled;          /* act-order: the columns of a group are scattered */

    /* What random_affine() fills in. A test may change it before packing. */
    uint64_t groups;
    uint8_t *codes;                /* [rows, columns] */
    uint16_t *zeros;               /* [rows, groups], from 1 to 2^bits - 1, which every convention can hold */
    struct tensor scales, offsets; /* [rows, groups]; MLX has the offsets in place of zero points */
    uint32_t *group_of;            /* [columns] */
};

struct affine random_affine(const char *seed, struct affine layer);

/* Each adds MODULE's tensors, and gives the weights that they stand for. */
struct weights add_gptq(struct model *model, const char *module, const struct affine *layer,
                        unsigned version);
struct weights add_awq(struct model *model, const char *module, const struct affine *layer);
/* `padded` is the layout of compressed-tensors 0.14, in which no field straddles two words. */
struct weights add_compressed(struct model *model, const char *module, const struct affine *layer,
                              bool padded);
struct weights add_mlx(struct model *model, const char *module, const struct affine *layer);

/* The `quantization_config` that each convention's own tools write; for MLX, `quantization`. */
const char *gptq_config(const struct affine *layer, unsigned version);
const char *awq_config(const struct affine *layer);
const char *compressed_config(const struct affine *layer);
const char *mlx_config(const struct affine *layer);

#endif
