#include "formats/model/weights.h"

#include "formats/files/sides.h"
#include "formats/model/forms.h"

const struct pt_reason pt_tower_reason = {"a tower for pictures or sound, which text does not pass through",
                                          "the vision or audio tower"};
const struct pt_reason pt_draft_reason = {"a block that only drafts further tokens", "the MTP block"};

struct listed_reason {
    struct pt_reason reason;
    struct listed_reason *next;
};

struct lister {
    struct pt_weights *weights;
    enum pt_weights_form form;
    bool *is_listed; /* by tensor */
    struct listed_reason *reasons;
    bool failed;
};

bool pt_copy_transposing(struct pt_copy *copy, uint64_t elements, uint64_t rows, uint64_t columns,
                         struct pt_arena *arena)
{
    int64_t size = (int64_t)(rows * columns);
    struct pt_pattern pattern = {3,
                                 {{size ? elements / (uint64_t)size : 0, size, size},
                                  {rows, (int64_t)columns, 1},
                                  {columns, 1, (int64_t)rows}}};
    return pt_set_pattern(copy, pattern, arena);
}

struct pt_weight pt_whole_weight(const struct pt_tensor *tensor, struct pt_arena *arena)
{
    struct pt_placement part = {tensor, .copy.count = tensor->elements};
    const uint64_t *last = tensor->transposed ? tensor->shape.dims + tensor->shape.rank - 1 : NULL;
    bool ok = !last || pt_copy_transposing(&part.copy, tensor->elements, last[0], last[-1], arena);
    return (struct pt_weight){tensor->name, tensor->shape, tensor->elements,
                              ok ? pt_arena_copy(arena, &part, 1, sizeof part) : NULL, .part_count = 1};
}

bool pt_weight_is_moved(const struct pt_weight *weight)
{
    uint64_t end = 0;
    for (const struct pt_placement *part = weight->parts; part < weight->parts + weight->part_count; part++) {
        if (part->copy.pattern || part->step.kind != PT_STEP_NONE || part->copy.to != end)
            return true;
        end += part->copy.count;
    }
    return end != weight->elements;
}

static void mark_listed(const struct lister *lister, const struct pt_layer_context *context,
                        const struct pt_form *form)
{
    const struct pt_pack *pack = lister->weights->pack;
    for (unsigned i = 0; i < form->count; i++) {
        for (uint64_t index = 0, count = pt_context_count(context, form->rules[i]); index < count; index++) {
            const struct pt_tensor *tensor =
                pt_pack_find(pack, pt_context_name(context, form->rules[i], index).text);
            bool *is_listed = &lister->is_listed[pt_pack_index_of(pack, tensor)];
            if (*is_listed)
                pt_report(pack->findings, PT_BAD_DESCRIPTION, lister->weights->family->sources->name,
                          tensor->name, "is placed by two rules");
            *is_listed = true;
        }
    }
}

/* A report groups omissions by the address of their reason. */
static const struct pt_reason *reason_for(struct lister *lister, const char *text)
{
    struct listed_reason **at = &lister->reasons;
    while (*at && !pt_equal((*at)->reason.text, text))
        at = &(*at)->next;
    if (!*at)
        *at = pt_arena_copy(&lister->weights->arena, &(struct listed_reason){.reason.text = text}, 1,
                            sizeof **at);
    return *at ? &(*at)->reason : NULL;
}

/* For a group that only the pack's side has. Its tensors are listed as they are stored, if the family says
 * why the other side needs none. */
static bool add_one_sided(struct lister *lister, const struct pt_reforming *reforming,
                          const struct pt_group *group)
{
    static const char follows[] = "the settings give its values";
    struct pt_weights *weights = lister->weights;
    size_t first = weights->list.count;
    if (!group->left_out && !group->holds)
        return true;
    struct pt_reforming as_stored = *reforming;
    as_stored.wanted = reforming->held;
    if (!pt_add_reformed(&as_stored))
        return false;
    mark_listed(lister, reforming->context, reforming->held);
    for (struct pt_weight *weight = weights->list.items + first;
         weight < weights->list.items + weights->list.count; weight++) {
        weight->is_implied =
            !group->holds || pt_holds_formula(reforming->context, group, weight->parts->source);
        weight->reason =
            weight->is_implied ? reason_for(lister, group->holds ? follows : group->left_out) : NULL;
        weight->group = NULL;
    }
    return true;
}

/* An NPU pack drops a bias of zeros, and GGUF may have some of a switch's biases without the others. */
static bool must_be_made(const struct lister *lister, const struct pt_layer_context *context,
                         const struct pt_group *group)
{
    if (lister->form == PT_WEIGHTS_FOR_GGUF)
        return group->forms->side == PT_FORM_GGUF;
    const struct pt_model *model = context->model;
    if (lister->form != PT_WEIGHTS_AS_NAMED || group->optional || !(model->gguf || model->biases_optional) ||
        (group->only_if && !pt_is_true(pt_scope_evaluate(&context->scope, group->only_if))))
        return false;
    return pt_can_be_made(group) &&
           (group->left_out || group->holds || group->only_if || model->biases_optional);
}

static const struct pt_form *wanted_form(const struct lister *lister, const struct pt_group *group,
                                         const struct pt_form *held)
{
    if (lister->form == PT_WEIGHTS_FOR_GGUF)
        return pt_group_form(group, PT_FORM_GGUF);
    return lister->form <= PT_WEIGHTS_AS_STORED && held && held->side == PT_FORM_LOADED
               ? held
               : pt_group_form(group, PT_FORM_LOADED);
}

static bool needs_moving(const struct pt_form *held, const struct pt_form *wanted)
{
    return held->count != wanted->count || memcmp(held->rules, wanted->rules, sizeof held->rules) != 0;
}

static bool add_group(struct lister *lister, const struct pt_layer_context *context,
                      const struct pt_group *group)
{
    struct pt_weights *weights = lister->weights;
    const struct pt_form *held =
        pt_context_switches_on(context, group) ? pt_context_form(context, group) : NULL;
    const struct pt_prefix *first_prefix =
        context->submodel->prefixes ? context->submodel->prefixes : weights->family->trunk.prefixes;
    struct pt_reforming reforming = {weights,
                                     context,
                                     held,
                                     wanted_form(lister, group, held),
                                     lister->form <= PT_WEIGHTS_AS_STORED ? context->prefix : first_prefix,
                                     lister->form == PT_WEIGHTS_KEPT_BY_ALL,
                                     lister->form > PT_WEIGHTS_AS_STORED};
    if (!held || !pt_holds_form(context, held, false))
        return !reforming.wanted || !must_be_made(lister, context, group) || pt_add_made(&reforming);
    bool is_buffer = held->rules[0]->rank == 0 && !pt_group_form(group, PT_FORM_GGUF) && group->optional &&
                     !group->left_out;
    if (group->role == PT_FOR_ROPE_TABLE || (is_buffer && lister->form > PT_WEIGHTS_AS_STORED)) {
        mark_listed(lister, context, held);
        return true;
    }
    if (!reforming.wanted)
        return add_one_sided(lister, &reforming, group);
    if ((needs_moving(held, reforming.wanted) || group->unused) && !pt_holds_form(context, held, true))
        return true;
    size_t first = weights->list.count;
    mark_listed(lister, context, held);
    bool ok = pt_add_reformed(&reforming);
    for (size_t i = first; i < weights->list.count; i++)
        weights->list.items[i].is_implied =
            group->left_out || (group->holds && lister->form == PT_WEIGHTS_KEPT_BY_ALL &&
                                pt_holds_formula(context, group, weights->list.items[i].parts->source));
    return ok;
}

static void add_layer(const struct pt_layer_context *context)
{
    struct lister *lister = context->state;
    if (context->submodel->part == PT_PART_VISION ||
        (lister->form == PT_WEIGHTS_FOR_GGUF && !context->submodel->in_gguf))
        return;
    for (const struct pt_group *group = context->submodel->groups; group && !lister->failed;
         group = group->next)
        lister->failed = pt_context_has(context, group) && !add_group(lister, context, group);
}

/* NULL if the name has none of the submodel's prefixes. */
static const char *after_prefix(const struct pt_submodel *submodel, const char *name)
{
    const struct pt_prefix *prefix = submodel->prefixes;
    while (prefix && !pt_after_prefix(name, prefix->model))
        prefix = prefix->next;
    return prefix ? name + strlen(prefix->model) : NULL;
}

static bool is_of(const struct pt_model *model, const struct pt_submodel *submodel,
                  const struct pt_tensor *tensor)
{
    if (submodel->part == PT_PART_DRAFT && (submodel->in_gguf || model->drafts == 0))
        return false;
    uint64_t layer = 0;
    const char *name =
        pt_after_prefix(pt_after_prefix(tensor->name, model->prefix->model), model->prefix->layers);
    if (submodel->part == PT_PART_DRAFT && (model->gguf || !submodel->prefixes))
        return pt_parse_digits(model->gguf ? pt_after_prefix(pt_stored_name(tensor), "blk.") : name,
                               &layer) &&
               layer >= model->layers;
    return after_prefix(submodel, tensor->name) != NULL;
}

static bool add_other(const struct lister *lister, const struct pt_tensor *tensor)
{
    struct pt_weights *weights = lister->weights;
    if (weights->family && lister->form > PT_WEIGHTS_AS_STORED && pt_ends_with(tensor->name, ".position_ids"))
        return true;
    struct pt_weight weight = pt_whole_weight(tensor, &weights->arena);
    for (const struct pt_submodel *each = weights->family ? weights->family->trunk.next : NULL; each;
         each = each->next) {
        if (!is_of(&weights->model, each, tensor))
            continue;
        weight.reason =
            each->part == PT_PART_DRAFT || each->drafts_tokens ? &pt_draft_reason : &pt_tower_reason;
        if (lister->form == PT_WEIGHTS_UNIFORM && each->part == PT_PART_VISION)
            weight.name = pt_arena_format(&weights->arena, "%s%s", each->prefixes->model,
                                          after_prefix(each, tensor->name));
    }
    return weight.name && weight.parts && PT_PUSH(&weights->list, weights->pack->findings, weight);
}

/* A tied pack may store only its head. */
static bool take_head_as_embedding(const struct lister *lister)
{
    struct pt_weights *weights = lister->weights;
    struct pt_weight *head = (struct pt_weight *)pt_weight_for(weights, PT_FOR_HEAD);
    const struct pt_group *embedding = pt_family_group(weights->family, PT_FOR_EMBEDDING);
    const struct pt_form *form = embedding ? wanted_form(lister, embedding, NULL) : NULL;
    if (!weights->family || !head || !form || lister->form <= PT_WEIGHTS_AS_STORED ||
        pt_model_has_role(&weights->model, PT_FOR_EMBEDDING))
        return true;
    head->group = embedding;
    head->name = pt_arena_string(
        &weights->arena,
        pt_place_name(weights->family->trunk.prefixes, (struct pt_place){.rule = form->rules[0]}).text);
    return head->name != NULL;
}

static bool recall(struct pt_weights *weights)
{
    struct pt_model *model = &weights->model;
    if (!pt_model_recall(model, weights->pack, &weights->config))
        return pt_findings_ok(weights->pack->findings) &&
               pt_fail(weights->pack->findings, PT_BAD_CONFIG, NULL, NULL,
                       "the pack's settings do not give its shapes");
    model->memory->read_values = pt_read_all_values;
    model->biases_optional = weights->pack->source_reader->config_place == PT_CONFIG_INFERRED;
    if (model->biases_optional && !pt_model_stated(model, "tie_word_embeddings"))
        pt_model_set(
            model, "tie_word_embeddings",
            pt_switch(!pt_model_has_role(model, PT_FOR_HEAD) || !pt_model_has_role(model, PT_FOR_EMBEDDING)));
    return true;
}

bool pt_weights_take_config(struct pt_weights *weights, const cJSON *config)
{
    pt_model_free(&weights->model);
    pt_config_free(&weights->config);
    weights->config = (struct pt_config){"config.json", .root = cJSON_Duplicate(config, true)};
    if (!weights->config.root)
        pt_report_no_memory(weights->pack->findings);
    return weights->config.root &&
           pt_config_index(&weights->config, weights->config.root, NULL, weights->pack->findings) &&
           recall(weights);
}

bool pt_list_weights(struct pt_weights *weights, const struct pt_pack *pack, enum pt_weights_form form)
{
    *weights = (struct pt_weights){pack, pt_applied_family(pack), .arena.findings = pack->findings};
    if (weights->family && !(pt_load_config(pack, &weights->config) && recall(weights)))
        return false;
    return form == PT_WEIGHTS_NONE || pt_list_weights_of_model(weights, form);
}

bool pt_list_weights_of_model(struct pt_weights *weights, enum pt_weights_form form)
{
    const struct pt_pack *pack = weights->pack;
    size_t errors = pack->findings->errors;
    struct lister lister = {weights, form,
                            .is_listed = pt_alloc(pack->findings, pack->tensors.count, sizeof(bool))};
    if (lister.is_listed && weights->family)
        pt_visit_layers(&weights->model, add_layer, &lister);
    bool ok = lister.is_listed && !lister.failed && take_head_as_embedding(&lister);
    for (size_t i = 0; ok && i < pack->tensors.count; i++)
        ok = lister.is_listed[i] || pack->tensors.items[i].slice ||
             add_other(&lister, &pack->tensors.items[i]);
    free(lister.is_listed);
    if (form != PT_WEIGHTS_FOR_GGUF)
        pt_sort(weights->list.items, weights->list.count, sizeof(struct pt_weight), pt_compare_names);
    return ok && pack->findings->errors == errors && !pack->findings->out_of_memory.message;
}

void pt_weights_free(struct pt_weights *weights)
{
    free(weights->list.items);
    pt_model_free(&weights->model);
    pt_config_free(&weights->config);
    pt_arena_free(&weights->arena);
}

const struct pt_weight *pt_weight_named(const struct pt_weights *weights, const char *name)
{
    return pt_search(&name, weights->list.items, weights->list.count, sizeof(struct pt_weight),
                     pt_compare_names);
}

const struct pt_weight *pt_weight_for(const struct pt_weights *weights, enum pt_tensor_role role)
{
    for (size_t i = 0; i < weights->list.count; i++) {
        const struct pt_group *group = weights->list.items[i].group;
        if (group && group->role == role)
            return &weights->list.items[i];
    }
    return NULL;
}

uint64_t pt_weights_dimension(const struct pt_weights *weights, const char *name)
{
    return weights->family ? pt_model_value(&weights->model, name)
                           : pt_ledger_value(&weights->pack->ledger, name).count;
}
