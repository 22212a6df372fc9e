/* The tensors of a GGUF export: their names, order and transforms. */
#include "formats/gguf/gguf.h"

#include "formats/model/account.h"
#include "formats/model/config.h"

/* llama.cpp adds or looks these up, or routes by them, in F32. */
static bool needs_f32(const char *name, struct pt_shape shape)
{
    static const char *const words[] = {"ffn_gate_inp", "position_embd", "token_types", "conv", "norm"};
    bool needs = shape.rank < 2 || !pt_ends_with(name, ".weight");
    for (size_t i = 0; i < PT_COUNT(words); i++)
        needs |= strstr(name, words[i]) != NULL;
    return needs;
}

/* `stack` is 0 for a single tensor. */
static struct pt_target *add_target(struct pt_plan *plan, const char *name, struct pt_shape shape,
                                    bool transposed, uint64_t stack)
{
    uint64_t dims[PT_MAX_RANK + 1] = {stack};
    for (unsigned axis = 0; axis < shape.rank; axis++)
        dims[1 + axis] = shape.dims[transposed ? shape.rank - 1 - axis : axis];
    struct pt_target *target =
        pt_plan_add_target(plan, name, (struct pt_shape){shape.rank + (stack > 0), dims + (stack == 0)});
    if (target)
        target->needs_f32 = needs_f32(name, target->shape);
    return target;
}

static bool add_weight(struct pt_plan *plan, struct pt_place place, const struct pt_weight *weight)
{
    const struct pt_weights *weights = &plan->weights;
    enum pt_gguf_order order = pt_rule_gguf_order(weights->family, place.rule);
    struct pt_placement how = {.head_rows =
                                   order == PT_GGUF_ROPE_ROWS ? pt_weights_dimension(weights, "head_dim") : 0,
                               .transposed = order == PT_GGUF_TRANSPOSED,
                               .plus_one = pt_rule_gguf_adds_one(weights->family, place.rule)};
    uint64_t experts = pt_rule_is_per_expert(place.rule)
                           ? pt_weights_dimension(weights, pt_family_expert_count(weights->family)->name)
                           : 0;
    bool ok = add_target(plan, pt_arena_string(&plan->arena, pt_place_gguf_name(place).text), weight->shape,
                         how.transposed, experts) &&
              pt_plan_place(plan, weight, how);
    for (place.expert = 1; ok && place.expert < experts; place.expert++) {
        const struct pt_weight *next = pt_weight_at(weights, place);
        ok = next && pt_shape_equal(next->shape, weight->shape)
                 ? pt_plan_place(plan, next, how)
                 : pt_fail(plan->pack->findings, PT_MISSING_TENSOR, NULL, weight->name,
                           "lacks one of its fellow experts");
    }
    return ok;
}

struct lister {
    struct pt_plan *plan;
    const cJSON *config;
    bool *used; /* by weight */
};

static void refuse(const struct lister *lister, const char *tensor, const char *why)
{
    pt_report(lister->plan->pack->findings, PT_NOT_EXPORTABLE, NULL, tensor, "%s in a %s model", why,
              lister->plan->weights.family->model_type);
}

static bool add_head(const struct lister *lister, struct pt_place place, const struct pt_weight *head)
{
    struct pt_plan *plan = lister->plan;
    const struct pt_family *family = plan->weights.family;
    bool tied = pt_config_switch(family, lister->config, "tie_word_embeddings");
    if (!head && !tied) {
        refuse(lister, NULL,
               "the pack has no language model head and does not tie one, and llama.cpp needs it");
    } else if (head && family->runtime->gguf_head == PT_HEAD_NEVER) {
        static const struct pt_reason is_tied = {"it is tied, and llama.cpp takes the embedding", NULL};
        if (tied)
            pt_plan_omit(plan, PT_OMITTED_TENSOR, head->name, &is_tied);
        else
            refuse(lister, head->name,
                   "is not tied to the embedding, and llama.cpp loads no head of its own");
    } else if (head || family->runtime->gguf_head == PT_HEAD_ALWAYS) {
        return add_weight(plan, place, head ? head : pt_weight_in_scope(&plan->weights, PT_SCOPE_EMBEDDING));
    }
    return true;
}

static bool add_rule(const struct lister *lister, struct pt_place place)
{
    const struct pt_weights *weights = &lister->plan->weights;
    const struct pt_weight *weight = pt_weight_at(weights, place);
    if (weight)
        lister->used[weight - weights->list.items] = true;
    if (place.rule->scope == PT_SCOPE_HEAD)
        return add_head(lister, place, weight);
    if (!weight)
        return true;
    if (pt_equal(place.rule->gguf_name, "attn_output.bias") && !weights->family->runtime->takes_output_bias)
        refuse(lister, weight->name, "is a bias that llama.cpp does not load");
    if (pt_equal(place.rule->gguf_name, "ffn_down.weight") && pt_family_expert_count(weights->family))
        refuse(lister, weight->name, "belongs to a layer without experts, which llama.cpp does not load");
    for (struct pt_place other = place;
         pt_rule_is_per_expert(place.rule) &&
         other.expert < pt_weights_dimension(weights, pt_family_expert_count(weights->family)->name);
         other.expert++) {
        const struct pt_weight *expert = pt_weight_at(weights, other);
        lister->used[(expert ? expert : weight) - weights->list.items] = true;
    }
    return add_weight(lister->plan, place, weight);
}

/* What the config switches off, transformers ignores. */
static bool add_rules(const struct lister *lister, bool in_layer, uint64_t layer)
{
    const struct pt_family *family = lister->plan->weights.family;
    for (const struct pt_rule_set *set = family->rule_sets; set->forms[0]; set++) {
        if (set->only_if && !pt_config_switch(family, lister->config, set->only_if))
            continue;
        for (const struct pt_rule *rule = set->forms[0]; rule->name; rule++) {
            if (rule->gguf_name && in_layer == (rule->scope == PT_SCOPE_LAYER) &&
                !add_rule(lister, (struct pt_place){rule, layer, 0}))
                return false;
        }
    }
    return true;
}

bool pt_add_gguf_targets(struct pt_plan *plan, const cJSON *config)
{
    struct lister lister = {plan, config,
                            pt_alloc(plan->pack->findings, plan->weights.list.count, sizeof(bool))};
    bool ok = lister.used && add_rules(&lister, false, 0);
    for (uint64_t layer = 0; ok && layer < plan->weights.layers; layer++)
        ok = add_rules(&lister, true, layer);
    if (ok)
        pt_account_for_unused(plan, lister.used);
    free(lister.used);
    return ok;
}

/* Restacks the `count` tensors that the reader split from one GGUF tensor, which may hold each expert's gate
 * and then its up. */
static bool mirror(struct pt_plan *plan, const struct pt_tensor *first, size_t count, bool keeps_f32)
{
    const struct pt_segment *segment =
        pt_segment_of_tensor(pt_source_map(plan->pack), pt_pack_index_of(plan->pack, first));
    struct pt_placement how = {.head_rows = segment->layout == PT_LAYOUT_ROPE_ROWS ? segment->params[0] : 0,
                               .transposed = first->transposed || segment->layout == PT_LAYOUT_TRANSPOSED,
                               .plus_one = first->plus_one};
    struct pt_shape shape = first->shape;
    bool fused =
        count > 1 && shape.rank == 2 && pt_ends_with(pt_stored_name(first), "ffn_gate_up_exps.weight");
    const uint64_t doubled[] = {fused ? 2 * shape.dims[0] : 0, fused ? shape.dims[1] : 0};
    shape.dims = fused ? doubled : shape.dims;
    struct pt_target *target =
        add_target(plan, pt_stored_name(first), shape, how.transposed, count > 1 ? count >> fused : 0);
    if (!target)
        return false;
    target->needs_f32 |= keeps_f32 && first->codec == PT_CODEC_PLAIN && first->type == PT_F32;
    for (const struct pt_tensor *tensor = first; tensor < first + count; tensor++) {
        if (!pt_plan_place(
                plan, &(struct pt_weight){.part_count = 1, .parts = {{tensor, 0, tensor->elements}}}, how))
            return false;
    }
    return true;
}

/* Where other matrices are narrower, an architecture that we do not know had its reasons for those in F32. */
bool pt_mirror_gguf_targets(struct pt_plan *plan)
{
    const struct pt_tensor *tensors = plan->pack->tensors.items;
    size_t count = plan->pack->tensors.count;
    bool keeps_f32 = false;
    for (size_t i = 0; i < count; i++)
        keeps_f32 |=
            tensors[i].type != PT_F32 && pt_type_info(tensors[i].type)->type_class != PT_CLASS_INTEGER;
    bool has_runtime = plan->weights.family && plan->weights.family->runtime;
    keeps_f32 &= !has_runtime;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && pt_equal(pt_stored_name(&tensors[end]), pt_stored_name(&tensors[first])))
            end++;
        /* Ollama keeps a tower in the model's own file, where llama.cpp refuses it. */
        const struct pt_reason *reason =
            has_runtime ? pt_why_dispensable(pt_stored_name(&tensors[first])) : NULL;
        if (reason && reason->loss ? !pt_plan_omit(plan, PT_OMITTED_TENSOR, tensors[first].name, reason)
                                   : !mirror(plan, &tensors[first], end - first, keeps_f32))
            return false;
    }
    return true;
}
