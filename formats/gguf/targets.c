/* The tensors of a GGUF export. */
#include "formats/gguf/gguf.h"

#include "formats/model/account.h"

/* llama.cpp adds these, where it multiplies by the others. */
static bool is_no_matrix(const char *name, struct pt_shape shape)
{
    return shape.rank < 2 || !pt_ends_with(name, ".weight");
}

static bool add_weight(struct pt_plan *plan, const struct pt_weight *weight)
{
    struct pt_target *target = pt_plan_add_weight(plan, weight);
    if (target && target->fixed_type == PT_TYPE_COUNT &&
        (weight->made || is_no_matrix(weight->name, weight->shape)))
        target->fixed_type = PT_F32;
    return target != NULL;
}

static void refuse(const struct pt_plan *plan, const struct pt_weight *weight, const char *why)
{
    pt_report(plan->pack->findings, PT_NOT_EXPORTABLE, NULL,
              weight && weight->part_count ? weight->parts->source->name : NULL, "%s in a %s model", why,
              plan->weights.family->model_type);
}

static bool add_head(struct pt_plan *plan, const struct pt_weight *head)
{
    static const struct pt_reason is_tied = {"it is tied, and llama.cpp takes the embedding", NULL};
    static const struct pt_reason no_logits = {"a reranker gives scores, and no logits", NULL};
    const struct pt_family *family = plan->weights.family;
    const struct pt_group *group = pt_family_group(family, PT_FOR_HEAD);
    const struct pt_form *form = group ? pt_group_form(group, PT_FORM_GGUF) : NULL;
    const struct pt_weight *embedding = pt_weight_for(&plan->weights, PT_FOR_EMBEDDING);
    bool tied = pt_weights_dimension(&plan->weights, "tie_word_embeddings");
    if (head && plan->modules.pooling == PT_POOLING_RANK)
        return pt_plan_omit(plan, PT_OMITTED_TENSOR, head->parts->source->name, &no_logits);
    if (head && family->gguf_head != PT_HEAD_NEVER)
        return add_weight(plan, head);
    if (head && tied)
        return pt_plan_omit(plan, PT_OMITTED_TENSOR, head->parts->source->name, &is_tied);
    if (head)
        refuse(plan, head, "is not tied to the embedding, and llama.cpp loads no head of its own");
    else if (form && !tied && !group->optional &&
             (plan->modules.pooling == PT_POOLING_NONE || family->gguf_head == PT_HEAD_ALWAYS))
        refuse(plan, NULL,
               "the pack has no language model head and does not tie one, and llama.cpp needs it");
    if (head || !form || !tied || !embedding || family->gguf_head != PT_HEAD_ALWAYS)
        return true;
    struct pt_weight copy = *embedding;
    copy.name = form->rules[0]->name;
    return add_weight(plan, &copy);
}

bool pt_add_gguf_targets(struct pt_plan *plan)
{
    const struct pt_weights *weights = &plan->weights;
    const struct pt_weight *head = pt_weight_for(weights, PT_FOR_HEAD);
    bool has_head = false;
    bool ok = true;
    for (const struct pt_weight *weight = weights->list.items;
         ok && weight < weights->list.items + weights->list.count; weight++) {
        if (!has_head && (!weight->group || weight->group->in_layer || weight == head))
            ok = (has_head = true) && add_head(plan, head);
        if (weight->group && weight->group->refused)
            refuse(plan, weight, weight->group->refused);
        ok = ok && (!weight->group || weight == head || add_weight(plan, weight));
    }
    ok = ok && (has_head || add_head(plan, head));
    if (ok)
        pt_account_for_unplaced(plan);
    return ok && pt_check_target_names(plan);
}

/* For an architecture that has no rules, by the habits of llama.cpp's converter. */
static bool is_named_for_f32(const char *name)
{
    static const char *const patterns[] = {"*ffn_gate_inp*", "*position_embd*", "*token_types*",
                                           "*conv*",         "*norm*",          NULL};
    return pt_matches_any(name, patterns);
}

/* A head that an adapter unties lies in no segment, and counts as stored verbatim. */
static const struct pt_segment *stored_segment(const struct pt_pack *pack, const struct pt_tensor *tensor)
{
    static const struct pt_segment verbatim = {.layout = PT_LAYOUT_VERBATIM};
    const struct pt_segment *segment =
        pt_segment_of_tensor(pt_source_map(pack), pt_pack_index_of(pack, tensor));
    return segment ? segment : &verbatim;
}

static bool mirror_part(struct pt_plan *plan, const struct pt_tensor *tensor, uint64_t first,
                        struct pt_placement *part)
{
    const struct pt_segment *segment = stored_segment(plan->pack, tensor);
    const uint64_t *dims = tensor->shape.dims;
    *part = (struct pt_placement){tensor,
                                  {0, first, tensor->elements, NULL},
                                  .step.kind = tensor->plus_one ? PT_STEP_PLUS_ONE : PT_STEP_NONE};
    if (segment->layout == PT_LAYOUT_TRANSPOSED)
        return pt_copy_transposing(&part->copy, tensor->elements, dims[0], dims[1], &plan->arena);
    if (segment->layout != PT_LAYOUT_ROPE_ROWS)
        return true;
    int64_t row = (int64_t)(tensor->elements / dims[0]);
    int64_t head = (int64_t)segment->params[0] * row;
    struct pt_pattern pattern = {4,
                                 {{dims[0] / segment->params[0], head, head},
                                  {2, head / 2, row},
                                  {segment->params[0] / 2, row, 2 * row},
                                  {(uint64_t)row, 1, 1}}};
    return pt_set_pattern(&part->copy, pattern, &plan->arena);
}

/* Restacks the `count` tensors that the reader split from one GGUF tensor, which may hold each expert's gate
 * and then its up. */
static bool mirror(struct pt_plan *plan, const struct pt_tensor *first, size_t count, bool keeps_f32)
{
    const struct pt_weights *weights = &plan->weights;
    const char *name = pt_stored_name(first);
    const struct pt_rule *rule =
        weights->family ? pt_model_match_gguf(&weights->model, name, &(const struct pt_submodel *){0}).rule
                        : NULL;
    const struct pt_segment *segment = stored_segment(plan->pack, first);
    struct pt_placement *parts = pt_arena_alloc(&plan->arena, count, sizeof *parts);
    struct pt_weight weight = {name, first->shape, count * first->elements, parts, .part_count = count};
    const uint64_t *dims = first->shape.dims;
    uint64_t turns = rule && rule->turns && count % rule->turns == 0 ? rule->turns : 1;
    uint64_t stored[3] = {0};
    if (first->shape.rank == 2 &&
        (count > 1 || (rule && rule->undoing == PT_UNSTACK && first->stored_name))) {
        memcpy(stored, (const uint64_t[]){count / turns, turns * dims[0], dims[1]}, sizeof stored);
        weight.shape = (struct pt_shape){3, stored};
    } else if (first->transposed || segment->layout == PT_LAYOUT_TRANSPOSED) {
        memcpy(stored, (const uint64_t[]){dims[1], dims[0], 0}, sizeof stored);
        weight.shape = (struct pt_shape){2, stored};
    }
    bool ok = parts && (!rule || !rule->turns || pt_fit_rank(&weight.shape, rule, false, &plan->arena));
    for (size_t i = 0; ok && i < count; i++)
        ok = mirror_part(plan, &first[i], i * first->elements, &parts[i]);
    if (!ok || !add_weight(plan, &weight))
        return false;
    struct pt_target *target = &plan->targets.items[plan->targets.count - 1];
    if ((rule ? rule->group->type == PT_F32 : is_named_for_f32(name)) ||
        (keeps_f32 && first->codec == PT_CODEC_PLAIN && first->type == PT_F32))
        target->fixed_type = PT_F32;
    if (rule && rule->group->type == PT_I32)
        target->fixed_type = PT_I32;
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
    keeps_f32 &= !plan->weights.family;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && pt_equal(pt_stored_name(&tensors[end]), pt_stored_name(&tensors[first])))
            end++;
        /* Ollama keeps a tower in the model's own file, where llama.cpp refuses it. */
        const struct pt_reason *reason =
            plan->weights.family ? pt_why_dispensable(pt_stored_name(&tensors[first])) : NULL;
        if (reason && reason->loss ? !pt_plan_omit(plan, PT_OMITTED_TENSOR, tensors[first].name, reason)
                                   : !mirror(plan, &tensors[first], end - first, keeps_f32))
            return false;
    }
    return true;
}
