/* A model's weights, a row at a time and in any order, so that no pack needs much memory. */
#ifndef PT_TESTS_FORMATS_NPU_BUILDER_WEIGHTS_H
#define PT_TESTS_FORMATS_NPU_BUILDER_WEIGHTS_H

#include "tests/formats/npu/builder/builder.h"

/* A quantised row: a byte for each code and zero point. The scales fit the spec's `scale_type`. */
struct npu_row {
    uint64_t group, groups;
    bool symmetric;
    uint8_t *codes, *zeros;
    float *scales;
};

static inline bool npu_has_fconst(const struct npu_spec *spec)
{
    return spec->line != NPU_HYBRID && spec->line != NPU_ONNX;
}

static inline bool npu_k_is_first(const struct npu_spec *spec)
{
    return (spec->line == NPU_1_8) != spec->swap_qk;
}

uint64_t npu_group_of(const struct npu_spec *spec, enum npu_role role);

struct npu_row npu_row_for(const struct npu_spec *spec, const struct npu_tensor *tensor);
void npu_row_free(struct npu_row *row);
void npu_quantised_row(const struct npu_spec *spec, const struct npu_tensor *tensor, uint64_t index,
                       struct npu_row *row);
/* A row of the embedding, or a whole gain or bias, not yet rounded to the type that stores it. */
void npu_float_row(const struct npu_spec *spec, const struct npu_tensor *tensor, uint64_t index,
                   float *values);

void npu_checkpoint_row(struct npu_checkpoint *checkpoint, const struct npu_tensor *tensor, uint64_t index,
                        float *values);
const char *npu_checkpoint_folder(const struct npu_checkpoint *checkpoint);

#endif
