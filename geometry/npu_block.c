#include "geometry/npu_block.h"

#include "base/bytes.h"

struct pt_npu_tile pt_npu_tile(uint64_t group, bool fused, uint64_t columns)
{
    struct pt_npu_tile tile = {.group = group, .slots = fused ? 2 * PT_NPU_HALF_ROWS : PT_NPU_HALF_ROWS};
    tile.zeros_at = group * tile.slots / 2;
    tile.scales_at = tile.zeros_at + PT_NPU_ZERO_AREA_BYTES;
    tile.cell_bytes = tile.scales_at + 2 * tile.slots;
    tile.lead_bytes = (group == 128 ? 2 : 4) * tile.cell_bytes;
    tile.bytes = tile.lead_bytes + 2 * (columns / group) * tile.cell_bytes;
    return tile;
}

static uint64_t matrix_bytes(uint64_t group, bool fused, uint64_t rows, uint64_t columns)
{
    return pt_divide_up(rows, PT_NPU_TILE_ROWS) * pt_npu_tile(group, fused, columns).bytes;
}

bool pt_npu_dims_fit(const struct pt_npu_dims *dims, uint64_t group)
{
    uint64_t unit =
        group > PT_NPU_TILE_ROWS ? group : PT_NPU_TILE_ROWS; /* of what is both rows and columns */
    uint64_t q_rows = dims->heads * dims->head_dim;
    uint64_t kv_rows = dims->kv_heads * dims->head_dim;
    return dims->hidden % unit == 0 && q_rows % unit == 0 && dims->intermediate % unit == 0 &&
           kv_rows % PT_NPU_TILE_ROWS == 0 && q_rows <= PT_NPU_MAX_DIMENSION &&
           kv_rows <= PT_NPU_MAX_DIMENSION;
}

static uint64_t place(uint64_t *next, uint64_t bytes)
{
    *next += bytes;
    return *next - bytes;
}

struct pt_npu_block pt_npu_block(const struct pt_npu_dims *dims, const struct pt_npu_variant *variant)
{
    uint64_t group = variant->group;
    uint64_t q_rows = dims->heads * dims->head_dim;
    uint64_t kv_bytes = matrix_bytes(group, false, dims->kv_heads * dims->head_dim, dims->hidden);
    uint64_t norm_bytes = pt_npu_envelope_bytes(dims->head_dim);
    struct pt_npu_block block = {.marker_bytes = variant->marker == PT_NPU_NO_MARKER ? 0 : 4 * dims->heads};

    uint64_t next = pt_npu_envelope_bytes(dims->hidden);
    if (variant->k_first)
        block.k = place(&next, kv_bytes);
    block.q = place(&next, matrix_bytes(group, false, q_rows, dims->hidden));
    if (!variant->k_first)
        block.k = place(&next, kv_bytes);
    block.v = place(&next, kv_bytes);
    if (variant->marker == PT_NPU_MARKER_BEFORE_NORMS)
        block.marker = place(&next, block.marker_bytes);
    if (variant->norms != PT_NPU_NO_NORMS) {
        bool k_first = variant->norms == PT_NPU_SPLIT_NORMS;
        *(k_first ? &block.k_norm : &block.q_norm) = place(&next, norm_bytes);
        *(k_first ? &block.q_norm : &block.k_norm) = place(&next, norm_bytes);
    }
    if (variant->marker == PT_NPU_MARKER_AFTER_NORMS)
        block.marker = place(&next, block.marker_bytes);
    block.o = place(&next, matrix_bytes(group, false, dims->hidden, q_rows));
    block.post_norm = place(&next, pt_npu_envelope_bytes(dims->hidden));
    block.gate_up = place(&next, matrix_bytes(group, true, dims->intermediate, dims->hidden));
    block.spacer = place(&next, PT_NPU_SPACER_BYTES);
    block.down = place(&next, matrix_bytes(group, false, dims->hidden, dims->intermediate));
    block.stride = next;
    return block;
}

uint64_t pt_npu_solve_intermediate(const struct pt_npu_dims *dims, const struct pt_npu_variant *variant,
                                   uint64_t stride)
{
    /* The stride is linear in the intermediate size, so two points give it. */
    struct pt_npu_dims trial = *dims;
    trial.intermediate = 0;
    uint64_t base = pt_npu_block(&trial, variant).stride;
    uint64_t unit = trial.intermediate =
        variant->group > PT_NPU_TILE_ROWS ? variant->group : PT_NPU_TILE_ROWS;
    uint64_t step = pt_npu_block(&trial, variant).stride - base;
    if (stride <= base || (stride - base) % step != 0 || (stride - base) / step > PT_NPU_MAX_DIMENSION / unit)
        return 0;
    return (stride - base) / step * unit;
}

uint64_t pt_npu_head_offset(const struct pt_npu_dims *dims, const struct pt_npu_block *block)
{
    return dims->layers * block->stride + pt_npu_envelope_bytes(dims->hidden);
}

uint64_t pt_npu_head_bytes(const struct pt_npu_dims *dims, uint64_t group)
{
    return matrix_bytes(group, false, dims->vocabulary, dims->hidden);
}

uint64_t pt_npu_version_1_6_bytes(const struct pt_npu_dims *dims, uint64_t group)
{
    const struct pt_npu_variant plain = {.group = group};
    uint64_t stride =
        pt_npu_block(dims, &plain).stride - 2 * (uint64_t)PT_NPU_HEADER_BYTES - PT_NPU_SPACER_BYTES;
    return dims->layers * stride + pt_npu_head_bytes(dims, group);
}
