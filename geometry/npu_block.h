/* The geometry of an AMD Ryzen AI Token .fconst. The file has no index: every offset follows from the model's
 * dimensions. docs/formats/npu.md describes it. */
#ifndef PT_GEOMETRY_NPU_BLOCK_H
#define PT_GEOMETRY_NPU_BLOCK_H

#include <stdbool.h>
#include <stdint.h>

enum {
    PT_NPU_TILE_ROWS = 64,
    PT_NPU_HALF_ROWS = 32,
    PT_NPU_HEADER_BYTES = 64, /* before a norm's gain: epsilon as bf16, then zeros */
    PT_NPU_SPACER_BYTES = 64,
    PT_NPU_ZERO_AREA_BYTES = 64, /* of a cell, padding included */
};
#define PT_NPU_MARKER_WORD 0xFF7F0000U /* once for each attention head */
/* With dimensions up to this, no offset overflows. */
#define PT_NPU_MAX_DIMENSION ((uint64_t)1 << 22)

/* A tile is 64 rows of one matrix, or of gate and up if it is fused: a lead, then two cells for each group of
 * columns. A cell has `slots` rows: their codes, their zero points, then their bf16 scales. */
struct pt_npu_tile {
    uint64_t group, slots;
    uint64_t zeros_at, scales_at, cell_bytes;
    uint64_t lead_bytes;
    uint64_t bytes;
};

/* `group` is 128 or 32, and divides `columns`. */
struct pt_npu_tile pt_npu_tile(uint64_t group, bool fused, uint64_t columns);

static inline uint64_t pt_npu_envelope_bytes(uint64_t gains)
{
    return PT_NPU_HEADER_BYTES + 2 * gains;
}

struct pt_npu_dims {
    uint64_t hidden, heads, kv_heads, head_dim, intermediate, layers, vocabulary;
};

enum pt_npu_norms {
    PT_NPU_NO_NORMS,
    PT_NPU_SPLIT_NORMS,  /* two envelopes, k then q */
    PT_NPU_PACKED_NORMS, /* q then k, behind headers that are all zeros */
};

enum pt_npu_marker { PT_NPU_NO_MARKER, PT_NPU_MARKER_AFTER_NORMS, PT_NPU_MARKER_BEFORE_NORMS };

struct pt_npu_variant {
    uint64_t group;
    enum pt_npu_norms norms;
    enum pt_npu_marker marker;
    bool k_first; /* k, q, v as in 1.8; else q, k, v */
};

/* Offsets within a layer's block, whose first record is the input norm. A norm's offset is its header's.
 * Those of records that the variant lacks are 0. */
struct pt_npu_block {
    uint64_t q, k, v, q_norm, k_norm, marker, o, post_norm, gate_up, spacer, down;
    uint64_t stride;
    uint64_t marker_bytes;
};

/* Whether the layers' matrices are whole tiles and whole groups. How any others would be stored is unknown.
 * An intermediate size of 0 passes. */
bool pt_npu_dims_fit(const struct pt_npu_dims *dims, uint64_t group);
struct pt_npu_block pt_npu_block(const struct pt_npu_dims *dims, const struct pt_npu_variant *variant);
/* The intermediate size that gives `stride`, or 0 if none does. */
uint64_t pt_npu_solve_intermediate(const struct pt_npu_dims *dims, const struct pt_npu_variant *variant,
                                   uint64_t stride);

/* The head follows the final norm, which follows the last block. Its rows are padded to whole tiles. */
uint64_t pt_npu_head_offset(const struct pt_npu_dims *dims, const struct pt_npu_block *block);
uint64_t pt_npu_head_bytes(const struct pt_npu_dims *dims, uint64_t group);

/* The size of the 1.6 form of the file, which has bare gains and no marker or spacer. */
uint64_t pt_npu_version_1_6_bytes(const struct pt_npu_dims *dims, uint64_t group);

#endif
