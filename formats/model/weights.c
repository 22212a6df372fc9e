#include "formats/model/weights.h"

struct lister {
    struct pt_weights *weights;
    const struct pt_prefix *stored_prefix;
    bool uniform;
};

/* A family that has the first of these rules fuses the rest into it. */
static const char *const fusions[][5] = {
    {"self_attn.qkv_proj.weight", "self_attn.q_proj.weight", "self_attn.k_proj.weight",
     "self_attn.v_proj.weight"},
    {"mlp.gate_up_proj.weight", "mlp.gate_proj.weight", "mlp.up_proj.weight"},
};

static struct pt_weight whole(const struct pt_tensor *tensor, struct pt_place place)
{
    return (struct pt_weight){
        tensor->name, tensor->shape, tensor->elements, place, 1, {{tensor, 0, tensor->elements}}};
}

static bool add(const struct lister *lister, struct pt_weight weight)
{
    struct pt_weights *weights = lister->weights;
    if (weight.place.rule) {
        struct pt_rule_name name = pt_place_name(weights->prefix, weight.place);
        weight.name =
            pt_equal(name.text, weight.name) ? weight.name : pt_arena_string(&weights->arena, name.text);
    }
    return weight.name && PT_PUSH(&weights->list, weights->pack->findings, weight);
}

static bool shape_as_matrix(struct pt_weights *weights, struct pt_weight *weight, uint64_t columns)
{
    return pt_shape_copy(&weight->shape, PT_SHAPE(weight->elements / columns, columns), &weights->arena);
}

static const struct pt_tensor *stored_at(const struct lister *lister, const struct pt_rule *rule,
                                         uint64_t layer)
{
    const struct pt_weights *weights = lister->weights;
    struct pt_place place = {rule, layer, 0};
    return rule ? pt_pack_find(weights->pack, pt_place_name(lister->stored_prefix, place).text) : NULL;
}

/* The joined weight that the place is a part of. False if it is part of none. */
static bool find_joined(const struct lister *lister, struct pt_place place, struct pt_weight *joined)
{
    const struct pt_family *family = lister->weights->family;
    for (size_t i = 0; i < PT_COUNT(fusions); i++) {
        if (!pt_is_one_of(place.rule->name, fusions[i] + 1))
            continue;
        *joined =
            (struct pt_weight){.name = "", .place = {pt_family_rule(family, fusions[i][0]), place.layer, 0}};
        for (const char *const *name = fusions[i] + 1; joined->place.rule && *name; name++) {
            const struct pt_tensor *part = stored_at(lister, pt_family_rule(family, *name), place.layer);
            if (!part || part->shape.rank != 2 || part->elements == 0)
                return false;
            joined->parts[joined->part_count++] = (struct pt_weight_part){part, 0, part->elements};
            joined->elements += part->elements;
        }
        return joined->place.rule && !stored_at(lister, joined->place.rule, place.layer);
    }
    return false;
}

/* The rules of the single experts that take turns in a stack; returns how many. */
static unsigned find_experts(const struct pt_family *family, const struct pt_rule *stack,
                             const struct pt_rule *rules[2])
{
    bool fused = pt_equal(stack->gguf_name, "ffn_gate_up_exps.weight");
    struct pt_rule_name own = pt_place_gguf_name((struct pt_place){stack, 0, 0});
    rules[0] = pt_family_match_gguf(family, fused ? "blk.0.ffn_gate_exps.weight" : own.text).rule;
    rules[1] = fused ? pt_family_match_gguf(family, "blk.0.ffn_up_exps.weight").rule : rules[0];
    return rules[0] && rules[1] && pt_rule_is_per_expert(rules[0]) ? 1U + fused : 0;
}

static bool add_uniform(const struct lister *lister, struct pt_weight weight)
{
    const struct pt_family *family = lister->weights->family;
    const struct pt_rule *rule = weight.place.rule;
    if (!rule->shape[0])
        return true;
    if (rule->gguf_name && pt_equal(rule->gguf_name, "ffn_gate_inp.weight"))
        weight.place.rule = pt_family_match_gguf(family, "blk.0.ffn_gate_inp.weight").rule;
    const struct pt_rule *embedding = pt_family_match_gguf(family, "token_embd.weight").rule;
    if (rule->scope == PT_SCOPE_HEAD && embedding && !stored_at(lister, embedding, 0))
        weight.place.rule = embedding;

    const struct pt_rule *experts[2];
    unsigned turns = rule->gguf_name && weight.shape.rank == 3 && weight.elements > 0
                         ? find_experts(family, rule, experts)
                         : 0;
    if (turns == 0)
        return add(lister, weight);
    uint64_t count = weight.shape.dims[0] * turns;
    weight.parts[0].count = weight.elements /= count;
    bool ok = shape_as_matrix(lister->weights, &weight, weight.shape.dims[2]);
    for (uint64_t i = 0; ok && i < count; i++, weight.parts[0].first += weight.elements) {
        weight.place = (struct pt_place){experts[i % turns], weight.place.layer, i / turns};
        ok = add(lister, weight);
    }
    return ok;
}

static bool add_tensor(const struct lister *lister, const struct pt_tensor *tensor)
{
    const struct pt_family *family = lister->weights->family;
    struct pt_place place =
        family ? pt_family_match(family, lister->stored_prefix, tensor->name) : (struct pt_place){0};
    if (!place.rule)
        return (lister->uniform && pt_ends_with(tensor->name, ".position_ids")) ||
               add(lister, whole(tensor, place));
    if (place.rule->scope == PT_SCOPE_FILE && pt_after_prefix(tensor->name, "rope_"))
        return true;
    struct pt_weight joined;
    if (find_joined(lister, place, &joined))
        return joined.parts[0].tensor != tensor ||
               (shape_as_matrix(lister->weights, &joined, tensor->shape.dims[1]) && add(lister, joined));
    return (lister->uniform ? add_uniform : add)(lister, whole(tensor, place));
}

bool pt_list_weights(struct pt_weights *weights, const struct pt_pack *pack, enum pt_weights_form form)
{
    *weights = (struct pt_weights){.pack = pack, .arena.findings = pack->findings};
    const struct pt_family *family = pt_applied_family(pack);
    struct lister lister = {weights, family ? pt_family_prefix(family, pack) : NULL,
                            form == PT_WEIGHTS_UNIFORM};
    if (lister.stored_prefix) {
        weights->family = family;
        weights->prefix = lister.uniform ? family->prefixes : lister.stored_prefix;
        for (const struct pt_dimension *dimension = family->dimensions; dimension->name; dimension++) {
            if (dimension->role == PT_DIMENSION_LAYERS)
                weights->layers = pt_weights_dimension(weights, dimension->name);
        }
    }
    for (size_t i = 0; i < pack->tensors.count; i++) {
        if (pack->tensors.items[i].slice == 0 && !add_tensor(&lister, &pack->tensors.items[i]))
            return false;
    }
    pt_sort(weights->list.items, weights->list.count, sizeof(struct pt_weight), pt_compare_names);
    return true;
}

void pt_weights_free(struct pt_weights *weights)
{
    free(weights->list.items);
    pt_arena_free(&weights->arena);
}

const struct pt_weight *pt_weight_named(const struct pt_weights *weights, const char *name)
{
    return pt_search(&name, weights->list.items, weights->list.count, sizeof(struct pt_weight),
                     pt_compare_names);
}

const struct pt_weight *pt_weight_at(const struct pt_weights *weights, struct pt_place place)
{
    return place.rule ? pt_weight_named(weights, pt_place_name(weights->prefix, place).text) : NULL;
}

const struct pt_weight *pt_weight_in_scope(const struct pt_weights *weights, enum pt_rule_scope scope)
{
    for (size_t i = 0; i < weights->list.count; i++) {
        const struct pt_rule *rule = weights->list.items[i].place.rule;
        if (rule && rule->scope == scope)
            return &weights->list.items[i];
    }
    return NULL;
}

uint64_t pt_weights_dimension(const struct pt_weights *weights, const char *name)
{
    return pt_ledger_value(&weights->pack->ledger, name).count;
}

uint64_t pt_gguf_query_scalar(const struct pt_weights *weights)
{
    uint64_t heads = pt_weights_dimension(weights, "num_attention_heads");
    return heads > 0 && weights->layers == weights->family->runtime->layers_of_odd_scale
               ? pt_weights_dimension(weights, "hidden_size") / heads
               : pt_weights_dimension(weights, "head_dim");
}
