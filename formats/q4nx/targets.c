/* The tensors of a q4nx export, and their chunks. */
#include <inttypes.h>

#include "formats/layouts/chunks.h"
#include "formats/model/account.h"
#include "formats/model/forms.h"
#include "formats/model/importance.h"
#include "formats/model/llama3_rope.h"
#include "formats/q4nx/writing.h"
#include "formats/safetensors/header.h"
#include "formats/safetensors/safetensors.h"

/* The runtimes find these by name, and ignore any other. */
static const struct slot {
    const char *name, *gguf_name; /* after the layer's number, unless it is outside the layers */
    enum pt_matrix_role role;
    const char *only_in; /* a family; may be NULL */
} outer_slots[] =
    {
        {PT_Q4NX_EMBEDDING, "token_embd.weight", PT_MATRIX_FLOAT, NULL},
        {"model.norm.weight", "output_norm.weight", PT_MATRIX_FLOAT, NULL},
        {PT_Q4NX_HEAD, "output.weight", PT_MATRIX_OUTPUT, NULL},
},
  layer_slots[] = {
      {"input_layernorm.weight", "attn_norm.weight", PT_MATRIX_FLOAT, NULL},
      {"post_attention_layernorm.weight", "ffn_norm.weight", PT_MATRIX_FLOAT, NULL},
      {"self_attn.q_proj.weight", "attn_q.weight", PT_MATRIX_QUERY, NULL},
      {"self_attn.k_proj.weight", "attn_k.weight", PT_MATRIX_KEY, NULL},
      {"self_attn.v_proj.weight", "attn_v.weight", PT_MATRIX_VALUE, NULL},
      {"self_attn.o_proj.weight", "attn_output.weight", PT_MATRIX_ATTENTION_OUTPUT, NULL},
      {"mlp.gate_proj.weight", "ffn_gate.weight", PT_MATRIX_GATE, NULL},
      {"mlp.up_proj.weight", "ffn_up.weight", PT_MATRIX_UP, NULL},
      {"mlp.down_proj.weight", "ffn_down.weight", PT_MATRIX_DOWN, NULL},
      {"self_attn.q_proj.bias", "attn_q.bias", PT_MATRIX_FLOAT, "qwen2"},
      {"self_attn.k_proj.bias", "attn_k.bias", PT_MATRIX_FLOAT, "qwen2"},
      {"self_attn.v_proj.bias", "attn_v.bias", PT_MATRIX_FLOAT, "qwen2"},
      {"self_attn.q_norm.weight", "attn_q_norm.weight", PT_MATRIX_FLOAT, "qwen3"},
      {"self_attn.k_norm.weight", "attn_k_norm.weight", PT_MATRIX_FLOAT, "qwen3"},
};

static const struct pt_q4nx_family *family_of(const struct pt_plan *plan)
{
    return pt_q4nx_family(plan->weights.family->model_type);
}

static enum pt_type matrix_type(const struct pt_plan *plan)
{
    return plan->options.float32_chunks               ? PT_FLOAT32_GROUP
           : family_of(plan)->codec == PT_Q4NX_SIGNED ? PT_SIGNED_GROUP
                                                      : PT_AFFINE_GROUP;
}

/* An NPU pack drops a bias of zeros, and a tied model has no head. */
static bool find_weight(struct pt_plan *plan, const char *name, struct pt_weight *weight)
{
    const struct pt_weights *weights = &plan->weights;
    const struct pt_weight *found = pt_weight_named(weights, name);
    if (!found && pt_equal(name, PT_Q4NX_HEAD) && pt_weights_dimension(weights, "tie_word_embeddings"))
        found = pt_weight_named(weights, PT_Q4NX_EMBEDDING);
    const char *matrix =
        !found && pt_ends_with(name, ".bias")
            ? pt_arena_format(&plan->arena, "%.*sweight", (int)(strlen(name) - strlen("bias")), name)
            : NULL;
    const struct pt_weight *biased = matrix ? pt_weight_named(weights, matrix) : NULL;
    if (!found && !biased)
        return pt_fail_advised(plan->pack->findings, PT_NOT_EXPORTABLE, "Export a whole language model.",
                               NULL, name, "is missing, and a q4nx runtime needs it");
    *weight = found ? *found : (struct pt_weight){.shape = {1, biased->shape.dims}};
    weight->name = name;
    return true;
}

static bool add_target(struct pt_plan *plan, const struct slot *slot, const char *name, const char *gguf_name)
{
    struct pt_weight weight;
    struct pt_target *target =
        name && gguf_name && find_weight(plan, name, &weight) ? pt_plan_add_weight(plan, &weight) : NULL;
    if (!target)
        return false;
    bool is_chunked = slot->role != PT_MATRIX_FLOAT;
    target->gguf_name = gguf_name;
    target->role = slot->role;
    target->wanted_type = is_chunked ? matrix_type(plan) : PT_BF16;
    target->band_rows = is_chunked ? PT_CHUNK_ROWS : 0;
    return !is_chunked || pt_target_columns(target) % PT_CHUNK_GROUP == 0 ||
           pt_fail_advised(plan->pack->findings, PT_NOT_EXPORTABLE,
                           "No NPU kernel has such a size; export it --to gguf.", NULL, name,
                           "has rows of %" PRIu64 ", which are no whole groups of %d",
                           pt_target_columns(target), PT_CHUNK_GROUP);
}

static bool family_has(const struct pt_plan *plan, const struct slot *slot)
{
    return !slot->only_in || pt_equal(slot->only_in, plan->weights.family->model_type);
}

static bool is_slot(const struct pt_plan *plan, const char *name)
{
    struct pt_layered_name split = pt_split_layer(name);
    bool is_outer = split.layer == PT_NO_LAYER;
    const struct slot *slots = is_outer ? outer_slots : layer_slots;
    bool is = false;
    for (size_t i = 0; i < (is_outer ? PT_COUNT(outer_slots) : PT_COUNT(layer_slots)); i++)
        is |= pt_equal(slots[i].name, split.rest) && family_has(plan, &slots[i]);
    return is && (is_outer || split.layer < plan->weights.model.layers);
}

bool pt_add_q4nx_targets(struct pt_plan *plan)
{
    struct pt_weights *weights = &plan->weights;
    bool ok = true;
    for (size_t i = 0; ok && i < PT_COUNT(outer_slots); i++)
        ok = add_target(plan, &outer_slots[i], outer_slots[i].name, outer_slots[i].gguf_name);
    for (uint64_t layer = 0; layer < weights->model.layers; layer++) {
        for (const struct slot *slot = layer_slots; ok && slot < layer_slots + PT_COUNT(layer_slots);
             slot++) {
            ok = !family_has(plan, slot) ||
                 add_target(plan, slot,
                            pt_arena_format(&plan->arena, "model.layers.%" PRIu64 ".%s", layer, slot->name),
                            pt_arena_format(&plan->arena, "blk.%" PRIu64 ".%s", layer, slot->gguf_name));
        }
    }
    for (struct pt_weight *weight = weights->list.items; weight < weights->list.items + weights->list.count;
         weight++)
        weight->group = is_slot(plan, weight->name) ? weight->group : NULL;
    pt_account_for_unplaced(plan);
    struct pt_target **ordered = ok && pt_findings_ok(plan->pack->findings) ? pt_order_targets(plan) : NULL;
    ok = ordered && pt_choose_importance(plan, ordered, weights->model.layers, true);
    free(ordered);
    return ok;
}

/* No runtime loads it, but the published files have it. A GGUF file's own is kept to the bit. */
bool pt_add_q4nx_rope_table(struct pt_plan *plan, const cJSON *config)
{
    const struct pt_tensor *own =
        plan->options.edit_count ? NULL : pt_pack_find(plan->pack, PT_Q4NX_ROPE_TABLE);
    struct pt_q4nx_settings settings;
    bool ok = pt_open_q4nx_settings(&settings, plan, config, "config.json");
    uint64_t pairs = settings.rope.scaling ? pt_weights_dimension(&plan->weights, "head_dim") / 2 : 0;
    float *divisors = ok && pairs ? pt_arena_alloc(&plan->arena, pairs, sizeof *divisors) : NULL;
    uint8_t *table = divisors ? pt_arena_alloc(&plan->arena, pairs, sizeof(uint16_t)) : NULL;
    struct pt_target *target = table ? pt_plan_add_target(plan, PT_Q4NX_ROPE_TABLE, PT_SHAPE(pairs)) : NULL;
    if (target)
        pt_llama3_divisors(pt_stated_llama3_rope(&settings.model), settings.rope.base, pairs, divisors);
    pt_close_q4nx_settings(&settings);
    if (!target || (own && own->elements == pairs && !pt_read_all_values(plan->pack, own, divisors)))
        return ok && pairs == 0;
    plan->encoders.encode[PT_BF16](divisors, table, pairs);
    target->made = table;
    target->fixed_type = PT_BF16;
    return true;
}

static const struct pt_chunk_kind *kind_of(const struct pt_target *target)
{
    return pt_chunk_kind(target->type == PT_FLOAT32_GROUP ? PT_FLOAT32_CHUNK : PT_USUAL_CHUNK);
}

/* Only FastFlowLM needs the MLP's padding, and it does not read float32 chunks. */
static struct pt_q4nx_grid grid_of(const struct pt_plan *plan, const struct pt_target *target)
{
    return pt_q4nx_grid(target->name, target->shape.dims[0], target->shape.dims[1],
                        family_of(plan)->pads_mlp && target->type != PT_FLOAT32_GROUP);
}

/* As FastFlowLM's converter has them: BF16 first, and then by name. */
static int compare_targets(const void *left, const void *right)
{
    const struct pt_target *a = *(struct pt_target *const *)left;
    const struct pt_target *b = *(struct pt_target *const *)right;
    return a->band_rows != b->band_rows ? (a->band_rows ? 1 : -1) : strcmp(a->name, b->name);
}

bool pt_add_q4nx_file(struct pt_plan *plan)
{
    struct pt_target **ordered = pt_order_targets(plan);
    if (!ordered)
        return false;
    pt_sort(ordered, plan->targets.count, sizeof(struct pt_target *), compare_targets);
    struct pt_json_writer header = pt_begin_safetensors_header(plan->pack->findings);
    uint64_t offset = 0;
    for (size_t i = 0; i < plan->targets.count; i++) {
        struct pt_target *target = ordered[i];
        target->file = plan->files.count;
        target->offset = offset;
        if (target->band_rows) {
            struct pt_q4nx_grid grid = grid_of(plan, target);
            uint64_t chunks = grid.down * grid.across;
            target->bytes = chunks * kind_of(target)->bytes;
            pt_safetensors_write_entry(&header, target->name, PT_I8, PT_SHAPE(chunks, kind_of(target)->bytes),
                                       offset, target->bytes);
        } else {
            pt_safetensors_write_entry(&header, target->name, PT_BF16, target->shape, offset, target->bytes);
        }
        offset += target->bytes;
    }
    free(ordered);
    return pt_add_safetensors_file(plan, PT_Q4NX_FILE, &header, plan->targets.items,
                                   plan->targets.items + plan->targets.count);
}

/* The blocks that one chunk holds. */
struct blocks {
    const uint8_t *first;
    size_t rows, groups;
    size_t row_bytes;
};

/* The constants let each copy compile to one move. The signed codec is two's complement, and has no offsets.
 */
static inline __attribute__((always_inline)) void gather_rows(struct blocks blocks, size_t factor_bytes,
                                                              bool is_signed, struct pt_chunk_rows *rows)
{
    enum { CODE_BYTES = PT_CHUNK_GROUP / 2 };
    typedef uint8_t codes_vector __attribute__((vector_size(CODE_BYTES)));
    size_t codes_at = is_signed ? factor_bytes : 2 * factor_bytes;
    for (size_t row = 0; row < blocks.rows; row++) {
        const uint8_t *block = blocks.first + row * blocks.row_bytes;
        for (size_t at = row * PT_GROUPS_ACROSS_CHUNK, end = at + blocks.groups; at < end;
             at++, block += codes_at + CODE_BYTES) {
            codes_vector codes;
            memcpy(&codes, block + codes_at, sizeof codes);
            if (is_signed)
                codes ^= 0x88;
            else
                memcpy(rows->factors[1] + at * factor_bytes, block + factor_bytes, factor_bytes);
            memcpy(rows->factors[0] + at * factor_bytes, block, factor_bytes);
            memcpy(rows->codes + at * CODE_BYTES, &codes, sizeof codes);
        }
    }
}

/* The file starts as zeros, so chunks that are all padding are not written. */
bool pt_write_q4nx_band(const struct pt_plan *plan, const struct pt_target *target, uint64_t first_row,
                        uint64_t rows, const uint8_t *blocks)
{
    enum { CHUNKS_AT_ONCE = 32 };
    const struct pt_chunk_kind *kind = kind_of(target);
    size_t block_bytes = pt_type_info(target->type)->block_bytes;
    size_t groups = pt_target_columns(target) / PT_CHUNK_GROUP;
    uint64_t offset = target->offset + first_row / PT_CHUNK_ROWS * grid_of(plan, target).across * kind->bytes;
    struct pt_chunk_rows gathered = {0};
    uint8_t chunks[CHUNKS_AT_ONCE * PT_FLOAT32_CHUNK];
    size_t size = 0;
    for (size_t group = 0; group < groups; group += PT_GROUPS_ACROSS_CHUNK) {
        struct blocks part = {blocks + group * block_bytes, rows,
                              PT_MIN(groups - group, (size_t)PT_GROUPS_ACROSS_CHUNK), groups * block_bytes};
        if (part.groups < PT_GROUPS_ACROSS_CHUNK)
            memset(&gathered, 0, sizeof gathered);
        if (target->type == PT_SIGNED_GROUP)
            gather_rows(part, sizeof(uint16_t), true, &gathered);
        else if (target->type == PT_AFFINE_GROUP)
            gather_rows(part, sizeof(uint16_t), false, &gathered);
        else
            gather_rows(part, sizeof(float), false, &gathered);
        pt_pack_chunk_of_groups(kind, &gathered, chunks + size);
        size += kind->bytes;
        if (size + kind->bytes <= sizeof chunks && group + part.groups < groups)
            continue;
        if (!pt_sink_write(&plan->sinks[target->file], offset, chunks, size, plan->pack->findings))
            return false;
        offset += size;
        size = 0;
    }
    return true;
}
