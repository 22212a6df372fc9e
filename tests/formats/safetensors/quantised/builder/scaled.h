/* Float codes with block scales: FP8, MXFP4 and NVFP4 under their several names, and bitsandbytes. */
#ifndef PT_TESTS_FORMATS_SAFETENSORS_QUANTISED_BUILDER_SCALED_H
#define PT_TESTS_FORMATS_SAFETENSORS_QUANTISED_BUILDER_SCALED_H

#include "tests/formats/safetensors/quantised/builder/numbers.h"

struct scaled {
    uint64_t rows, columns;
    uint64_t block_rows, group; /* 0 is the whole axis */
    const char *code_type, *scale_type;
    float global_scale; /* 0 if there is none */
    bool divides;

    struct tensor codes, scales; /* what random_scaled() fills in */
};

/* How a convention stores them. What is NULL is `weight`, `weight_scale`, or the layer's own type. */
struct spelling {
    const char *codes, *scales, *global_scale;
    const char *code_type, *scale_type;
};

struct scaled random_scaled(const char *seed, struct scaled layer);
struct weights add_scaled(struct model *model, const char *module, const struct scaled *layer,
                          struct spelling spelling);
/* gpt-oss: NAME_blocks and NAME_scales. The layer's rows are those of all experts. Gives [experts, in, out].
 */
struct weights add_experts(struct model *model, const char *name, const struct scaled *layer,
                           uint64_t experts);

struct bnb {
    uint64_t rows, columns, blocksize;
    const char *type;      /* F32, F16 or BF16 */
    const char *storage;   /* the dtype of `weight`; U8 if NULL */
    uint64_t nested_group; /* 0 without double quantisation */
    bool fp4;
};

#define BNB_NESTED_OFFSET 0.04296875F

/* The codes and scales are random, and depend on the module's name. */
struct weights add_bnb(struct model *model, const char *module, struct bnb layer);

#endif
