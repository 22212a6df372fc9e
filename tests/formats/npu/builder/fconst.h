/* The Token .fconst. */
#ifndef PT_TESTS_FORMATS_NPU_BUILDER_FCONST_H
#define PT_TESTS_FORMATS_NPU_BUILDER_FCONST_H

#include <stdio.h>

#include "tests/formats/npu/builder/weights.h"

/* Sizes in bytes, but for the first two. A cell is codes, 64 bytes for zero points, then scales. */
struct npu_tile {
    uint64_t group, slots, codes, cell, lead, bytes;
};

struct npu_tile npu_tile(uint64_t columns, uint64_t group, bool fused);
/* Store row `index` (0..63) of a zeroed tile. */
void npu_put_row(struct npu_tile tile, uint8_t *bytes, uint64_t index, bool up, const struct npu_row *row);
void npu_put_bias(struct npu_tile tile, uint8_t *bytes, uint64_t index, bool up, float bias);

/* Writes the file that `built` names, and fills in its offsets. */
void npu_write_fconst(const struct npu_spec *spec, const char *folder, struct npu_built *built);
void npu_write_final_norm(const struct npu_spec *spec, FILE *file);

#endif
