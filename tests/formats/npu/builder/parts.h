/* The files of a pack other than the .fconst. */
#ifndef PT_TESTS_FORMATS_NPU_BUILDER_PARTS_H
#define PT_TESTS_FORMATS_NPU_BUILDER_PARTS_H

#include "tests/formats/npu/builder/weights.h"

/* A matrix as the graph and the metadata name it: model.layers.7.attn.q_proj and /model/layers.7/attn/q_proj.
 */
struct npu_stem {
    char dotted[NPU_NAME_BYTES], slashed[NPU_NAME_BYTES];
};
/* `projection` replaces the last part, unless it is NULL. */
struct npu_stem npu_stem(const char *projection, const struct npu_tensor *tensor);

void npu_write_graphs(const struct npu_spec *spec, const char *folder, const struct npu_built *built);
void npu_write_configs(const struct npu_spec *spec, const char *folder, const struct npu_built *built);
void npu_write_metadata(const struct npu_spec *spec, const char *folder, const struct npu_built *built);
void npu_write_state(const char *folder, const struct npu_built *built);

#endif
