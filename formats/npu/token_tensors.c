/* The records of a Token file, as tensors and segments. */
#include <inttypes.h>

#include "base/bytes.h"
#include "formats/npu/token.h"

enum { NO_UNIT, ATTENTION_TILES, MLP_GROUPS, HEAD_TILES };
enum { MAX_RECORDS = 12, LARGEST_LEAD = 8576 };

struct record {
    uint64_t offset; /* first, for sorting */
    const char *label;
    const char *modules[2]; /* two for fused tiles; none for a record that is no tensor */
    uint64_t rows, columns; /* a norm has no columns */
    uint8_t unit;
    uint64_t bytes; /* of a record that is no tensor */
};

static size_t list_records(const struct pt_npu_fit *fit, struct record records[MAX_RECORDS])
{
    const struct pt_npu_block *block = &fit->block;
    uint64_t hidden = fit->dims.hidden;
    uint64_t width = fit->dims.intermediate;
    uint64_t q_rows = fit->dims.heads * fit->dims.head_dim;
    uint64_t kv_rows = fit->dims.kv_heads * fit->dims.head_dim;
    const struct record all[MAX_RECORDS] = {
        {0, "input norm", {"input_layernorm"}, hidden, 0, NO_UNIT, 0},
        {block->q, "q", {"self_attn.q_proj"}, q_rows, hidden, ATTENTION_TILES, 0},
        {block->k, "k", {"self_attn.k_proj"}, kv_rows, hidden, ATTENTION_TILES, 0},
        {block->v, "v", {"self_attn.v_proj"}, kv_rows, hidden, ATTENTION_TILES, 0},
        {block->q_norm, "q norm", {"self_attn.q_norm"}, fit->dims.head_dim, 0, NO_UNIT, 0},
        {block->k_norm, "k norm", {"self_attn.k_norm"}, fit->dims.head_dim, 0, NO_UNIT, 0},
        {block->marker, "marker", {0}, 0, 0, NO_UNIT, block->marker_bytes},
        {block->o, "o", {"self_attn.o_proj"}, hidden, q_rows, ATTENTION_TILES, 0},
        {block->post_norm, "post-attention norm", {"post_attention_layernorm"}, hidden, 0, NO_UNIT, 0},
        {block->gate_up, "gate and up", {"mlp.gate_proj", "mlp.up_proj"}, width, hidden, MLP_GROUPS, 0},
        {block->spacer, "spacer", {0}, 0, 0, NO_UNIT, PT_NPU_SPACER_BYTES},
        {block->down, "down", {"mlp.down_proj"}, hidden, width, MLP_GROUPS, 0},
    };
    size_t count = 0;
    for (size_t i = 0; i < MAX_RECORDS; i++) {
        if (i == 0 || all[i].offset > 0)
            records[count++] = all[i];
    }
    pt_sort(records, count, sizeof *records, pt_compare_offsets);
    return count;
}

bool pt_npu_add_block_map(struct pt_npu_token *token)
{
    struct record records[MAX_RECORDS];
    size_t count = list_records(&token->fit, records);
    for (size_t i = 0; i < count; i++) {
        uint64_t end = i + 1 < count ? records[i + 1].offset : token->fit.block.stride;
        struct pt_block_record record = {records[i].label, records[i].offset, end - records[i].offset,
                                         records[i].columns ? records[i].rows / PT_NPU_TILE_ROWS : 0};
        if (!PT_PUSH(&token->pack->block_map, token->pack->findings, record))
            return false;
    }
    return true;
}

static bool add_norm(struct pt_npu_token *token, const char *name, uint64_t envelope, uint64_t gains)
{
    struct pt_pack *pack = token->pack;
    struct pt_range range = {token->npu->token, envelope + PT_NPU_HEADER_BYTES, 2 * gains};
    char *bytes = name ? pt_file_load(&token->file, range.offset, range.size, pack->findings) : NULL;
    if (!bytes)
        return false;
    if (pt_all_zero((const uint8_t *)bytes, range.size))
        pt_report(pack->findings, PT_ALL_ZERO, token->file.name, name,
                  "is a gain of nothing but zeros, which would silence its layer");
    free(bytes);
    return pt_npu_add_plain(pack, name, PT_BF16, (struct pt_shape){1, &gains}, range, PT_LAYOUT_VERBATIM) &&
           pt_pack_add_overhead(pack, "headers", PT_NPU_HEADER_BYTES);
}

/* Sets a bit for each matrix that has a bias value that is not zero. */
static bool find_biases(struct pt_npu_token *token, const struct record *record, struct pt_npu_tile tile,
                        uint64_t start, const char *name, uint64_t *biases)
{
    uint64_t all = record->modules[1] ? 3 : 1;
    bool has_places = tile.group == 128;
    for (uint64_t first = 0; first < record->rows && *biases != all; first += PT_NPU_TILE_ROWS) {
        uint8_t lead[LARGEST_LEAD];
        uint64_t offset = start + first / PT_NPU_TILE_ROWS * tile.bytes;
        if (!pt_npu_probe(token, offset, lead,
                          has_places ? tile.cell_bytes + 2 * tile.slots : tile.lead_bytes))
            return false;
        if (!has_places && !pt_all_zero(lead, tile.lead_bytes))
            return pt_fail(token->pack->findings, PT_UNSUPPORTED_LINE, token->file.name, name,
                           "has data in the lead of its tile at byte %" PRIu64
                           ", which may be a bias; where groups of 32 keep one is not known",
                           offset);
        for (uint64_t slot = 0; has_places && slot < 2 * tile.slots; slot++) {
            uint64_t half = slot / tile.slots;
            if (first + half * PT_NPU_HALF_ROWS + slot % PT_NPU_HALF_ROWS < record->rows &&
                pt_load_le(lead + half * tile.cell_bytes + 2 * (slot % tile.slots), 2) != 0)
                *biases |= 1U << slot % tile.slots / PT_NPU_HALF_ROWS;
        }
    }
    return true;
}

static bool add_tiles(struct pt_npu_token *token, const struct record *record, const char *prefix,
                      uint64_t start, uint64_t group)
{
    struct pt_pack *pack = token->pack;
    unsigned matrices = record->modules[1] ? 2 : 1;
    struct pt_npu_tile tile = pt_npu_tile(group, matrices == 2, record->columns);
    struct pt_range range = {token->npu->token, start,
                             pt_divide_up(record->rows, PT_NPU_TILE_ROWS) * tile.bytes};
    struct pt_segment segment = {.layout = matrices == 2 ? PT_LAYOUT_NPU_FUSED_TILES : PT_LAYOUT_NPU_TILES,
                                 .part_count = 1,
                                 .unit = record->unit,
                                 .parts = &range};
    const uint64_t *dims =
        pt_arena_copy(&pack->arena, (const uint64_t[]){record->rows, record->columns}, 2, sizeof *dims);
    struct pt_tensor tensors[PT_MAX_SEGMENT_TENSORS];
    for (unsigned i = 0; dims && i < 2 * matrices; i++) {
        bool is_bias = i >= matrices;
        if (is_bias && !(segment.params[0] >> (i - matrices) & 1))
            continue;
        struct pt_tensor *tensor = &tensors[segment.tensor_count++];
        *tensor = (struct pt_tensor){.name = pt_arena_format(&pack->arena, "%s%s.%s", prefix,
                                                             record->modules[i % matrices],
                                                             is_bias ? "bias" : "weight"),
                                     .shape = {is_bias ? 1 : 2, dims},
                                     .elements = record->rows * (is_bias ? 1 : record->columns),
                                     .type = PT_BF16};
        if (!is_bias)
            pt_tensor_make_affine(tensor, (uint32_t)group, PT_BF16);
        if (!tensor->name ||
            (i == 0 && !find_biases(token, record, tile, start, tensor->name, &segment.params[0])))
            return false;
    }
    size_t before = pack->tensors.count;
    for (unsigned i = 0; i < segment.tensor_count; i++) {
        if (!pt_pack_add_tensor(pack, &tensors[i])) {
            pack->tensors.count = before;
            return false;
        }
    }
    return dims && pt_pack_add_segment(pack, &pack->map, segment);
}

static bool add_record(struct pt_npu_token *token, const struct record *record, const char *prefix,
                       uint64_t block)
{
    struct pt_pack *pack = token->pack;
    if (!record->modules[0])
        return pt_pack_add_overhead(pack, "headers", record->bytes);
    if (record->columns)
        return add_tiles(token, record, prefix, block + record->offset, token->fit.variant.group);
    return add_norm(token, pt_arena_format(&pack->arena, "%s%s.weight", prefix, record->modules[0]),
                    block + record->offset, record->rows);
}

bool pt_npu_add_token_tensors(struct pt_npu_token *token)
{
    struct pt_pack *pack = token->pack;
    const struct pt_npu_fit *fit = &token->fit;
    pack->units[ATTENTION_TILES - 1] = "attention tiles";
    pack->units[MLP_GROUPS - 1] = "MLP groups";
    pack->units[HEAD_TILES - 1] = "head tiles";
    struct record records[MAX_RECORDS];
    size_t count = list_records(fit, records);
    for (uint64_t layer = 0; layer < fit->dims.layers; layer++) {
        const char *prefix = pt_arena_format(&pack->arena, "model.layers.%" PRIu64 ".", layer);
        for (size_t i = 0; i < count; i++) {
            if (!prefix || !add_record(token, &records[i], prefix, layer * fit->block.stride))
                return false;
        }
    }
    if (!add_norm(token, PT_NPU_FINAL_NORM, fit->dims.layers * fit->block.stride, fit->dims.hidden))
        return false;
    if (token->head_group) {
        const struct record head = {0,          "head", {"lm_head"}, fit->dims.vocabulary, fit->dims.hidden,
                                    HEAD_TILES, 0};
        return add_tiles(token, &head, "", pt_npu_head_offset(&fit->dims, &fit->block), token->head_group);
    }
    const struct pt_matmul_node *node = pt_npu_find_graph_head(token->npu);
    return node && pt_npu_add_graph_head(token->npu, node, true);
}
