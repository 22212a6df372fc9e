/* A language model and its projector, as the one model that transformers loads. */
#include "formats/model/account.h"
#include "formats/model/config.h"
#include "formats/model/heads.h"
#include "formats/model/projector.h"

static bool refuse(const struct pt_plan *plan, const char *why)
{
    return pt_fail_advised(plan->pack->findings, PT_NOT_EXPORTABLE, PT_OWN_PROJECTOR,
                           plan->options.projector->map.files.items[0].name, NULL, "%s", why ? why : "");
}

/* The member of the projector's `joins` for this model, or NULL after a refusal. */
static const cJSON *find_join(struct pt_plan *plan)
{
    const struct pt_pack *pack = plan->options.projector;
    const struct pt_family *family = pt_applied_family(pack);
    const cJSON *join = pt_is_projector(family) && plan->weights.family
                            ? pt_json_member(family->joins, plan->weights.family->model_type)
                            : NULL;
    if (!plan->pack->source_reader->read_projector_keys)
        refuse(plan, "can join only a model that is a GGUF file");
    else if (pack->container)
        refuse(plan, "is a container; restore it, and name the projector's own file");
    else if (!pt_is_projector(family) || pack->source_reader != plan->pack->source_reader)
        refuse(plan, "is no projector of a kind that packtool has rules for");
    else if (!join)
        refuse(plan,
               pt_arena_format(&plan->arena, "is a %s projector, and no part of a %s model",
                               family->model_type, plan->pack->family ? plan->pack->family : "nameless"));
    else if (pt_classifies(&plan->weights))
        refuse(plan, "cannot join a classifier, as transformers has no class with both");
    return pt_findings_ok(pack->findings) ? join : NULL;
}

/* Within the whole model, the language model's tensors have another prefix. */
static bool rename_targets(struct pt_plan *plan, const cJSON *join)
{
    const struct pt_family *family = plan->weights.family;
    const struct pt_prefix *prefix = family->trunk.prefixes;
    while (prefix && !pt_equal(prefix->model, pt_json_string(join, "prefix")))
        prefix = prefix->next;
    if (!prefix)
        return pt_fail(plan->pack->findings, PT_BAD_DESCRIPTION,
                       plan->projector->weights.family->sources->name, NULL,
                       "joins %s under a prefix that this family lacks", family->model_type);
    for (struct pt_target *target = plan->targets.items; target < plan->targets.items + plan->targets.count;
         target++) {
        struct pt_place place = pt_family_match(family, plan->weights.model.prefix, target->name);
        if (place.rule && !(target->name = pt_arena_string(&plan->arena, pt_place_name(prefix, place).text)))
            return false;
    }
    return true;
}

static bool add_targets(struct pt_plan *projector)
{
    static const struct pt_reason repeated = {"a row of the language model's embedding", NULL};
    struct pt_weights *weights = &projector->weights;
    for (struct pt_weight *weight = weights->list.items; weight < weights->list.items + weights->list.count;
         weight++) {
        if (weight->group && !pt_plan_add_weight(projector, weight))
            return false;
        if (pt_json_member(weights->family->token_rows, weight->name))
            weight->reason = &repeated;
        else if (pt_after_prefix(weight->name, "a.") || pt_after_prefix(weight->name, "mm.a."))
            weight->reason = &pt_audio_reason;
    }
    pt_account_for_unplaced(projector);
    return pt_findings_ok(projector->pack->findings);
}

/* Moves every member, in place of any of its name. Where both are objects, their members are merged. */
/* NOLINTNEXTLINE(misc-no-recursion): the length of a setting's path bounds it */
static bool move_members(struct pt_findings *findings, cJSON *to, cJSON *from)
{
    bool ok = true;
    while (ok && from->child) {
        cJSON *member = cJSON_DetachItemViaPointer(from, from->child);
        cJSON *old = cJSON_GetObjectItemCaseSensitive(to, member->string);
        if (cJSON_IsObject(old) && cJSON_IsObject(member)) {
            ok = move_members(findings, old, member);
            cJSON_Delete(member);
        } else {
            ok = pt_config_set(findings, to, member->string, member);
        }
    }
    return ok;
}

/* `whole` is the projector's config, and `config` the language model's, which may be nested already. */
static bool nest_config(struct pt_findings *findings, cJSON *config, cJSON *whole, const cJSON *join)
{
    cJSON *text = cJSON_Duplicate(pt_text_config(config), true);
    while (config->child)
        cJSON_Delete(cJSON_DetachItemViaPointer(config, config->child));
    pt_config_remove(text, "architectures");
    pt_config_remove(whole, "architectures");
    pt_config_remove(whole, "model_type");
    cJSON *classes = pt_config_set(findings, config, "architectures", cJSON_CreateArray());
    const cJSON *tied = pt_json_member(text, "tie_word_embeddings");
    return pt_config_set(findings, config, "text_config", text) &&
           pt_config_set(findings, classes, NULL, cJSON_CreateString(pt_json_string(join, "class"))) &&
           pt_config_set(findings, config, "model_type",
                         cJSON_CreateString(pt_json_string(join, "model_type"))) &&
           pt_config_set(findings, text, "model_type",
                         cJSON_CreateString(pt_json_string(join, "text_type"))) &&
           (!tied || pt_config_set(findings, config, tied->string, cJSON_Duplicate(tied, false))) &&
           move_members(findings, config, whole);
}

static bool join_plans(struct pt_plan *plan, cJSON *config)
{
    const cJSON *join = find_join(plan);
    struct pt_plan *projector = join ? pt_begin_projector(plan, plan->options.projector) : NULL;
    if (!projector || !pt_list_weights(&projector->weights, projector->pack, PT_WEIGHTS_AS_NAMED) ||
        !pt_check_projector_width(plan))
        return false;
    projector->weights.model.language = &plan->weights.model;
    cJSON *whole = pt_model_config(&projector->weights, true);
    bool ok = whole && nest_config(plan->pack->findings, config, whole, join);
    cJSON_Delete(whole);
    if (ok)
        projector->pack->source_reader->read_projector_keys(plan, config);
    return ok && add_targets(projector) && pt_choose_types(projector) && rename_targets(plan, join) &&
           pt_take_in_projector(plan) && pt_check_target_names(plan);
}

bool pt_join_projector(struct pt_plan *plan, cJSON *config)
{
    const struct pt_finding *last = plan->pack->findings->last;
    bool ok = !plan->options.projector || join_plans(plan, config);
    return pt_advise_on_projector(plan->pack->findings, last) && ok;
}

static bool add_to_file(struct pt_plan *plan, struct pt_planned_file *file, cJSON *members)
{
    struct pt_findings *findings = plan->pack->findings;
    cJSON *root =
        file->copy_of
            ? pt_parse_side(plan->pack, file->name, PT_BAD_SIDE_FILE)
            : pt_json_parse(file->head.data, file->head.size, PT_JSON_CONFIG,
                            (struct pt_json_origin){findings, PT_BAD_SIDE_FILE, file->name, "the file"});
    bool ok = root && move_members(findings, root, members);
    pt_text_free(&file->head);
    *file = (struct pt_planned_file){file->name, .head.findings = findings};
    if (ok)
        pt_config_print(root, &file->head);
    file->size = file->head.size;
    cJSON_Delete(root);
    return ok && !file->head.failed;
}

bool pt_add_processor_files(struct pt_plan *plan, cJSON *config)
{
    bool ok = true;
    for (enum pt_root kind = 0; ok && plan->projector && kind < PT_ROOT_COUNT; kind++) {
        const char *name = pt_processor_roots[kind].file;
        cJSON *members = cJSON_DetachItemFromObjectCaseSensitive(config, pt_processor_roots[kind].root);
        for (size_t i = 0; members && i < plan->files.count; i++) {
            if (pt_equal(plan->files.items[i].name, name))
                ok = add_to_file(plan, &plan->files.items[i], members);
        }
        if (members && kind != PT_ROOT_TOKENIZER)
            ok = pt_plan_add_json(plan, name, members);
        cJSON_Delete(members);
    }
    return ok;
}
