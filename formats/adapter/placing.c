#include "formats/adapter/placing.h"

#include <inttypes.h>

#include "formats/adapter/peft_config.h"
#include "formats/adapter/spellings.h"
#include "formats/files/sides.h"
#include "formats/model/forms.h"

struct placer {
    pt_shares *shares;
    const struct pt_adapter *adapter;
    struct pt_weights *base;
    struct pt_findings *findings;
    bool for_gguf;
    uint64_t vocabulary;
    struct pt_spellings spellings;
    bool has_conv1d;     /* in a family without rules */
    uint64_t last_layer; /* that a change is in */
    size_t tower_changes;
    const struct pt_change *first_of_tower;
};

/* The rule that has a change's name. */
struct found {
    struct pt_layer_context context;
    const struct pt_rule *rule;
    const struct pt_form *held;
    uint64_t index;
    bool has_twin; /* another form has that name for another shape */
};

#define refuse(placer, code, change, ...) \
    pt_fail((placer)->findings, code, NULL, pt_change_label(change), __VA_ARGS__)

static bool fits(const struct pt_change *change, struct pt_shape shape, bool inputs_first)
{
    uint64_t elements = 0;
    unsigned axis = change->kind == PT_MODULE_STACK;
    return shape.rank >= 2 + axis && pt_shape_elements(shape, &elements) &&
           (!axis || (shape.rank == 3 && shape.dims[0] == change->matrices)) &&
           shape.dims[axis] == (inputs_first ? change->inputs : change->outputs) &&
           elements % (change->matrices * shape.dims[axis]) == 0 &&
           elements / change->matrices / shape.dims[axis] ==
               (inputs_first ? change->outputs : change->inputs);
}

/* For a square stack. Up to 0.18, PEFT put A along a parameter's rows. Later releases do so only for experts
 * that transformers marks as transposed, and 0.19.0 only for the others. */
static bool has_a_along_rows(const cJSON *config, const struct pt_family *family)
{
    bool is_marked = pt_equal(family->model_type, "gpt_oss");
    const char *version = pt_json_string(config, "peft_version");
    if (!version || strverscmp(version, "0.19") < 0)
        return true;
    return strverscmp(version, "0.19.1") < 0 ? !is_marked : is_marked;
}

/* PEFT decides by the module's class and saves one flag for all, so the family counts for more than that. */
static bool find_order(const struct placer *placer, struct pt_share *share, bool has_twin)
{
    const struct pt_change *change = share->change;
    const struct pt_family *family = placer->base->pack->rules;
    const cJSON *config = placer->adapter->config;
    bool is_input_major = family && config && pt_lists_word(family->input_major, change->name);
    bool is_square = change->inputs == change->outputs;
    if (change->kind == PT_MODULE_EMBEDDING || !config)
        share->inputs_first = change->kind == PT_MODULE_EMBEDDING;
    else if (!is_square && (!family || change->kind == PT_MODULE_STACK))
        share->inputs_first = fits(change, share->own_shape, true);
    else if (change->kind == PT_MODULE_LINEAR)
        share->inputs_first = family ? is_input_major : placer->has_conv1d;
    else if (!family || has_twin)
        return refuse(placer, PT_UNSUPPORTED_ADAPTER, change,
                      "is for square experts, and nothing says which way they lie");
    else
        share->inputs_first = has_a_along_rows(config, family);
    return true;
}

static bool check_fit(const struct placer *placer, struct pt_share *share, const char *name, bool has_twin)
{
    const struct pt_change *change = share->change;
    struct pt_shape shape = share->own_shape;
    if (change->saved && !pt_shape_equal(change->saved->shape, shape))
        return pt_fail(placer->findings, PT_WRONG_ADAPTER, NULL, change->saved->name,
                       "has shape %s, but the base's %s has %s", pt_shape_text(change->saved->shape).text,
                       name, pt_shape_text(shape).text);
    for (uint64_t i = 0; change->new_rows && i < change->new_rows->shape.dims[0]; i++) {
        if (shape.rank != 2 || change->new_rows->shape.dims[1] != shape.dims[1] ||
            change->new_places[i] >= shape.dims[0])
            return pt_fail(
                placer->findings, PT_WRONG_ADAPTER, NULL, change->new_rows->name,
                "has a row of %" PRIu64 " values for token %" PRIu64 ", but the base's %s has shape %s",
                change->new_rows->shape.dims[1], change->new_places[i], name, pt_shape_text(shape).text);
    }
    if (!change->rank)
        return true;
    return find_order(placer, share, has_twin) &&
           (fits(change, shape, share->inputs_first) ||
            refuse(placer, PT_WRONG_ADAPTER, change,
                   "is for %" PRIu64 " matri%s of %" PRIu64 " outputs and %" PRIu64
                   " inputs, but the base's %s has shape %s",
                   change->matrices, change->matrices == 1 ? "x" : "ces", change->outputs, change->inputs,
                   name, pt_shape_text(shape).text));
}

bool pt_is_task_head(const char *name)
{
    static const char *const heads[] = {"score.*", "classifier.*", "pre_classifier.*", "qa_outputs.*", NULL};
    return pt_matches_any(name, heads);
}

/* A saved tensor may have other rows than the base's, if those are its tokens or its labels. */
static bool may_resize(const struct placer *placer, const struct pt_change *change, struct pt_shape shape)
{
    struct pt_shape saved = change->saved ? change->saved->shape : (struct pt_shape){0};
    return saved.rank > 0 && saved.rank == shape.rank && saved.dims[0] > 0 &&
           pt_shape_equal((struct pt_shape){saved.rank - 1, saved.dims + 1},
                          (struct pt_shape){shape.rank - 1, shape.dims + 1}) &&
           (pt_is_task_head(change->name) || shape.dims[0] == placer->vocabulary);
}

/* The tensor is the changed weight, whole. */
static bool add_whole(struct placer *placer, struct pt_share share, const struct pt_tensor *tensor,
                      bool has_twin)
{
    share.shape = tensor ? tensor->shape : share.shape;
    if (may_resize(placer, share.change, share.shape))
        share.shape = share.change->saved->shape;
    share.own_shape = share.shape;
    share.is_flipped = tensor && tensor->transposed;
    if (!check_fit(placer, &share, share.name, has_twin))
        return true;
    pt_shape_elements(share.shape, &share.copy.count);
    const uint64_t *end = share.shape.dims + share.shape.rank;
    return (!share.is_flipped ||
            pt_copy_transposing(&share.copy, share.copy.count, end[-2], end[-1], &placer->base->arena)) &&
           PT_PUSH(placer->shares, placer->findings, share);
}

static bool form_has(const struct pt_form *form, const struct pt_rule *rule)
{
    for (unsigned i = 0; form && i < form->count; i++) {
        if (form->rules[i] == rule)
            return true;
    }
    return false;
}

static struct pt_place match(const struct placer *placer, const char *name)
{
    const struct pt_family *family = placer->base->family;
    if (!placer->adapter->config)
        return pt_match_gguf(&family->trunk, name);
    struct pt_place place = {0};
    for (const struct pt_prefix *prefix = family->trunk.prefixes; prefix && !place.rule;
         prefix = prefix->next)
        place = pt_family_match(family, prefix, name);
    return place;
}

/* Several groups and forms may have the name. Of those that apply to its layer, the base's own comes first.
 */
static bool find_rule(const struct placer *placer, const char *name, struct found *found)
{
    const struct pt_model *model = &placer->base->model;
    struct pt_place place = placer->base->family ? match(placer, name) : (struct pt_place){0};
    if (!place.rule || place.layer >= model->layers)
        return false;
    *found = (struct found){.context = pt_context_at(place.rule->scope == PT_SCOPE_LAYER
                                                         ? pt_layer_scope(model, place.layer)
                                                         : pt_model_scope(model))};
    const struct pt_group *group = model->family->trunk.groups;
    while (group && !(pt_group_rule(group, place.rule->name) && pt_context_has(&found->context, group)))
        group = group->next;
    found->held = group ? pt_context_form(&found->context, group) : NULL;
    for (const struct pt_form *form = group ? group->forms : NULL; form; form = form->next) {
        for (const struct pt_rule *const *rule = form->rules; rule < form->rules + form->count; rule++) {
            if ((*rule)->is_gguf != place.rule->is_gguf || !pt_equal((*rule)->name, place.rule->name))
                continue;
            found->has_twin |= found->rule && found->rule->rank == 3 && (*rule)->rank == 3 &&
                               !pt_equal(found->rule->shape[2], (*rule)->shape[2]);
            found->rule = !found->rule || form == found->held ? *rule : found->rule;
        }
    }
    uint64_t first = 0;
    if (found->rule && found->rule->first)
        pt_scope_count(&found->context.scope, found->rule->first, &first);
    found->index = place.expert - first;
    return found->rule && found->index < pt_context_count(&found->context, found->rule);
}

/* That of the base's own file, or else the one that an export writes. */
static const struct pt_form *gguf_form(const struct pt_form *held)
{
    const struct pt_form *form = pt_group_form(held->rules[0]->group, PT_FORM_GGUF);
    for (; form && held->side == PT_FORM_READ; form = form->next) {
        bool has_all = form->side == PT_FORM_GGUF;
        for (unsigned i = 0; i < held->count; i++)
            has_all &= form_has(form, held->stored[i]);
        if (has_all)
            break;
    }
    return held->side == PT_FORM_GGUF ? held : form;
}

static bool describe(const struct placer *placer, const struct found *found, const struct pt_rule *rule,
                     struct pt_shape *shape)
{
    uint64_t dims[PT_MAX_RULE_RANK];
    return pt_context_shape(&found->context, rule, dims, shape) &&
           pt_shape_copy(shape, *shape, &placer->base->arena);
}

static const struct pt_tensor *name_share(const struct placer *placer, const struct found *found,
                                          const struct pt_rule *rule, uint64_t index, struct pt_share *share)
{
    share->name = pt_arena_string(&placer->base->arena, pt_context_name(&found->context, rule, index).text);
    return share->name && !placer->for_gguf ? pt_pack_find(placer->base->pack, share->name) : NULL;
}

/* Either side may have one tensor for each expert. */
static bool add_term(struct placer *placer, const struct found *found, struct pt_term_place from,
                     struct pt_term_place to, struct pt_share share)
{
    struct pt_term_move move;
    bool ok = describe(placer, found, to.rule, &share.shape) &&
              pt_find_step(&found->context, from, to, &share.step);
    uint64_t count = from.rule->count ? 1 : pt_context_count(&found->context, to.rule);
    for (uint64_t number = found->index; ok && number < found->index + count; number++) {
        const struct pt_tensor *tensor =
            name_share(placer, found, to.rule, to.rule->count ? number : 0, &share);
        share.is_flipped = tensor && tensor->transposed;
        if (number == found->index || share.is_flipped != to.flipped) {
            to.flipped = share.is_flipped;
            ok = pt_plan_term_move(&move, from, to, &found->context.scope, &placer->base->arena);
        }
        share.copy = move.copy;
        share.copy.from += number * (uint64_t)move.by_number.from;
        share.copy.to += number * (uint64_t)move.by_number.to;
        ok = ok && share.name && PT_PUSH(placer->shares, placer->findings, share);
    }
    return ok;
}

static bool add_by_rule(struct placer *placer, const struct pt_change *change, const struct found *found,
                        const struct pt_form *wanted)
{
    const struct pt_rule *own = found->rule;
    struct pt_share share = {.group = own->group, .change = change};
    if (!describe(placer, found, own, &share.own_shape))
        return false;
    if (form_has(wanted, own) || own->rank == 0) {
        share.shape = share.own_shape;
        const struct pt_tensor *tensor =
            name_share(placer, found, form_has(wanted, own) ? own : wanted->rules[0], found->index, &share);
        return share.name && add_whole(placer, share, tensor, found->has_twin);
    }
    if (placer->for_gguf && may_resize(placer, change, share.own_shape) &&
        !pt_shape_equal(change->saved->shape, share.own_shape)) {
        pt_report_advised(placer->findings, PT_NOT_EXPORTABLE, PT_MERGE_INSTEAD, NULL, change->saved->name,
                          "has %" PRIu64 " rows where the base has %" PRIu64
                          ", and llama.cpp only adds to a weight",
                          change->saved->shape.dims[0], share.own_shape.dims[0]);
        return true;
    }
    if (!check_fit(placer, &share, change->name, found->has_twin))
        return true;
    struct pt_form alone = {.count = 1, .rules = {own}};
    for (const struct pt_rule *const *rule = wanted->rules; rule < wanted->rules + wanted->count; rule++) {
        for (const struct pt_term *term = (*rule)->terms; term < (*rule)->terms + (*rule)->term_count;
             term++) {
            struct pt_term_place from = {0};
            from.term = pt_find_term(&alone, term->labels, &from.rule);
            if (from.term &&
                !add_term(placer, found, from, (struct pt_term_place){*rule, term, false}, share))
                return false;
        }
    }
    return true;
}

static bool is_of_tower(const char *name)
{
    return pt_matches_any(name, PT_PATTERNS("*vision*", "*visual*", "*audio*", "*_projector.*"));
}

/* The checkpoint's name for it. NULL if memory ran out. */
static const char *stored_name(struct placer *placer, const char *name)
{
    const struct pt_family *family = placer->base->pack->rules;
    if (!family || !family->in_memory || (placer->base->family && match(placer, name).rule) ||
        pt_find_respelt(&placer->spellings, name))
        return name;
    for (const cJSON *part = family->in_memory->child; name && part; part = part->next) {
        const char *at = !pt_equal(part->string, "note") ? strstr(name, part->string) : NULL;
        if (at)
            name = pt_arena_format(&placer->base->arena, "%.*s%s%s", (int)(at - name), name,
                                   part->valuestring, at + strlen(part->string));
    }
    return name;
}

static bool add_without_rule(struct placer *placer, const struct pt_change *change, const char *name)
{
    const struct pt_tensor *tensor = pt_find_respelt(&placer->spellings, name);
    bool is_new = !tensor && change->is_own_copy && pt_is_task_head(change->name);
    if (!placer->for_gguf && (tensor || is_new))
        return add_whole(placer,
                         (struct pt_share){tensor ? tensor->name : change->name,
                                           tensor ? tensor->shape : change->saved->shape, .change = change},
                         tensor, false);
    if (is_of_tower(name) && (tensor || placer->base->model.gguf))
        placer->first_of_tower = placer->tower_changes++ ? placer->first_of_tower : change;
    else if (tensor || is_new)
        (void)pt_fail_advised(placer->findings, PT_NOT_EXPORTABLE, PT_MERGE_INSTEAD, NULL,
                              pt_change_label(change),
                              "is of a module that has no place in an adapter for llama.cpp");
    else
        (void)refuse(placer, PT_WRONG_ADAPTER, change, "is for %s, which matches nothing in the base",
                     change->name);
    return true;
}

/* An adapter that names its modules without their layers has them in every layer, so it shows the depth of
 * its own base. */
static bool reaches_last_layer(const struct placer *placer, const struct pt_change *change)
{
    const cJSON *config = placer->adapter->config;
    const char *module = pt_arena_format(
        &placer->base->arena, "%.*s",
        (int)strlen(change->name) - (pt_ends_with(change->name, ".weight") ? (int)strlen(".weight") : 0),
        change->name);
    const char *entry =
        module && change->rank ? pt_listed_as(pt_json_member(config, "target_modules"), module) : NULL;
    struct found found;
    if (!entry || (strchr(entry, '.') && strpbrk(entry, "0123456789")) ||
        pt_config_value(config, "layers_to_transform") || pt_config_value(config, "exclude_modules") ||
        pt_config_value(config, "modules_to_save") || !find_rule(placer, change->name, &found) ||
        !found.context.scope.in_layer || found.rule->group->optional)
        return true;
    const struct pt_model *model = &placer->base->model;
    for (uint64_t layer = placer->last_layer + 1; layer < model->layers; layer++) {
        struct pt_layer_context context = pt_context_at(pt_layer_scope(model, layer));
        if (pt_context_has(&context, found.rule->group) &&
            pt_context_holds_group(&context, found.rule->group))
            return pt_fail(placer->findings, PT_WRONG_ADAPTER, PT_ADAPTER_CONFIG, NULL,
                           "targets %s in every layer, but the adapter ends after %" PRIu64
                           " layer%s, and the base has %" PRIu64,
                           entry, placer->last_layer + 1, pt_plural(placer->last_layer + 1), model->layers);
    }
    return true;
}

static bool shows_conv1d(struct placer *placer)
{
    const struct pt_adapter *adapter = placer->adapter;
    bool shows = cJSON_IsTrue(pt_json_member(adapter->config, "fan_in_fan_out"));
    for (size_t i = 0; !shows && i < adapter->changes.count; i++) {
        const struct pt_change *change = &adapter->changes.items[i];
        const struct pt_tensor *tensor = change->rank && change->kind == PT_MODULE_LINEAR
                                             ? pt_find_respelt(&placer->spellings, change->name)
                                             : NULL;
        shows = tensor && fits(change, tensor->shape, true) && !fits(change, tensor->shape, false);
    }
    return shows;
}

int pt_compare_shares(const void *left, const void *right)
{
    const struct pt_share *a = left;
    const struct pt_share *b = right;
    int order = strcmp(a->name, b->name);
    order = order ? order : strcmp(a->change->name, b->change->name);
    return order ? order : (a->copy.to > b->copy.to) - (a->copy.to < b->copy.to);
}

static bool place_all(struct placer *placer)
{
    const struct pt_change *changes = placer->adapter->changes.items;
    size_t count = placer->adapter->changes.count;
    placer->has_conv1d = !placer->base->pack->rules && shows_conv1d(placer);
    for (size_t i = 0; i < count; i++) {
        struct found found;
        const char *name = stored_name(placer, changes[i].name);
        if (!name)
            return false;
        bool has_rule = find_rule(placer, name, &found) &&
                        (!pt_is_task_head(changes[i].name) || placer->base->model.gguf);
        const struct pt_form *wanted = !has_rule || !found.held ? NULL
                                       : placer->for_gguf       ? gguf_form(found.held)
                                                                : found.held;
        if (has_rule && !wanted && found.rule->group->left_out) {
            pt_report(placer->findings, PT_LEFT_OUT, NULL, pt_change_label(&changes[i]), "is left out, as %s",
                      found.rule->group->left_out);
            continue;
        }
        if (has_rule)
            placer->last_layer =
                PT_MAX(placer->last_layer, found.context.scope.in_layer ? found.context.layer : 0);
        if (!(wanted ? add_by_rule(placer, &changes[i], &found, wanted)
                     : add_without_rule(placer, &changes[i], name)))
            return false;
    }
    for (size_t i = 0; placer->last_layer + 1 < placer->base->model.layers && i < count &&
                       reaches_last_layer(placer, &changes[i]);)
        i++;
    return true;
}

uint64_t pt_vocabulary_rows(const struct pt_weights *base)
{
    struct pt_config config = {0};
    uint64_t rows = pt_weights_dimension(base, "vocab_size");
    if (!rows && pt_load_config(base->pack, &config))
        rows = pt_setting_count(pt_config_find_for_text(&config, "vocab_size"), 0);
    pt_config_free(&config);
    return rows;
}

bool pt_place_changes(pt_shares *shares, const struct pt_adapter *adapter, struct pt_weights *base,
                      bool for_gguf)
{
    struct placer placer = {shares,
                            adapter,
                            base,
                            base->pack->findings,
                            for_gguf,
                            pt_vocabulary_rows(base),
                            .spellings.pack = base->pack};
    bool ok = place_all(&placer);
    pt_spellings_free(&placer.spellings);
    if (placer.first_of_tower)
        pt_report_advised(
            placer.findings, PT_DROPPED_TENSOR,
            "Text does not pass through them. To keep them, merge the adapter into the original model.", NULL,
            pt_change_label(placer.first_of_tower),
            "is of a tower for pictures or sound, where %zu weight%s would stay as the base has them",
            placer.tower_changes, pt_plural(placer.tower_changes));
    pt_sort(shares->items, shares->count, sizeof *shares->items, pt_compare_shares);
    return ok && !placer.findings->out_of_memory.message;
}

const struct pt_share *pt_end_of_tensor(const struct pt_share *first, const pt_shares *shares)
{
    const struct pt_share *end = first;
    while (end < shares->items + shares->count && pt_equal(end->name, first->name))
        end++;
    return end;
}
