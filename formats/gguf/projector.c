/* The second file of a GGUF export, which holds the vision tower. */
#include "formats/model/projector.h"

#include "formats/gguf/gguf.h"
#include "formats/gguf/metadata.h"
#include "formats/model/edits.h"

/* The name and the licence tell a reader which model the projector belongs to. */
static void copy_labels(struct pt_gguf_keys *keys, const struct pt_gguf_keys *of_model)
{
    for (size_t i = 0; i < of_model->starts.count; i++) {
        struct pt_gguf_string name = pt_gguf_key_at(of_model, i).name;
        if (pt_gguf_string_is(name, "general.name") || pt_gguf_string_starts(name, "general.license"))
            pt_gguf_copy_key(keys, of_model, i);
    }
}

/* `rule` has the tensor's name and the token's text. */
static bool add_token_row(const struct pt_plan *plan, const struct pt_gguf_keys *of_model, const cJSON *rule)
{
    const struct pt_weight *embedding = pt_weight_for(&plan->weights, PT_FOR_EMBEDDING);
    uint64_t width = pt_weights_dimension(&plan->weights, "hidden_size");
    int64_t found = pt_gguf_token_id(of_model, rule->valuestring);
    uint64_t id = (uint64_t)found;
    if (found < 0 || !embedding || embedding->part_count != 1 || embedding->parts->copy.pattern ||
        (id + 1) * width > embedding->elements)
        return pt_fail(plan->pack->findings, PT_NOT_EXPORTABLE, NULL, rule->string,
                       "must hold the embedding of %s, and the export has no such token", rule->valuestring);
    struct pt_placement row = *embedding->parts;
    row.copy = (struct pt_copy){row.copy.from + id * width, 0, width, NULL};
    struct pt_target *target = pt_plan_add_weight(
        plan->projector, &(struct pt_weight){rule->string, PT_SHAPE(width), width, &row, .part_count = 1});
    if (target)
        target->fixed_type = PT_F32;
    return target != NULL;
}

/* llama.cpp marks a picture by the texts of its tokens. */
static void check_new_tokens(const struct pt_plan *plan, const struct pt_gguf_keys *of_model)
{
    const cJSON *tokens = pt_replaces_tokenizer(plan) ? plan->projector->weights.family->tokens : NULL;
    for (const cJSON *token = tokens ? tokens->child : NULL; token; token = token->next) {
        if (pt_matches_any(token->string, PT_PATTERNS("[be]oi_*", "vision_*")) &&
            pt_gguf_token_id(of_model, token->valuestring) < 0)
            pt_report(plan->pack->findings, PT_WRONG_TOKENIZER, NULL, NULL,
                      "the new tokenizer lacks %s, which marks a picture", token->valuestring);
    }
}

static const char *name_file(struct pt_plan *plan)
{
    const struct pt_export_options *options = &plan->options;
    const char *name = options->shared_name ? options->shared_name
                       : options->path      ? pt_last_name(options->path)
                                            : "model";
    return pt_arena_format(&plan->arena, PT_PROJECTOR_PREFIX "%s%s", name,
                           pt_ends_with(name, ".gguf") ? "" : ".gguf");
}

static bool plan_file(struct pt_plan *plan, const struct pt_gguf_keys *of_model)
{
    struct pt_plan *projector = plan->projector;
    struct pt_findings *findings = plan->pack->findings;
    const struct pt_family *family = projector->weights.family;
    struct pt_gguf_keys keys = {.bytes.findings = findings};
    pt_gguf_put_string(&keys, "general.architecture", family->gguf_architecture);
    pt_gguf_put_string(&keys, "general.type", "mmproj");
    copy_labels(&keys, of_model);
    pt_write_model_keys(&(struct pt_metadata){projector, findings, &projector->weights.model,
                                              family->gguf_architecture, &keys});
    check_new_tokens(plan, of_model);
    projector->options.path = name_file(plan);
    bool ok = projector->options.path && pt_add_gguf_targets(projector);
    for (const cJSON *rule = family->token_rows ? family->token_rows->child : NULL; ok && rule;
         rule = rule->next)
        ok = pt_equal(rule->string, "note") || add_token_row(plan, of_model, rule);
    ok = ok && pt_findings_ok(findings) && pt_choose_types(projector) &&
         pt_finish_gguf_files(projector, &keys);
    pt_gguf_keys_free(&keys);
    return ok;
}

static bool has_projector_beside(struct pt_plan *plan)
{
    const struct pt_plan *previous = plan->previous;
    if (!previous || !plan->options.path)
        return previous != NULL;
    const char *path = plan->options.path;
    size_t folder = (size_t)(pt_last_name(path) - path);
    return strncmp(path, previous->options.path, folder) == 0;
}

/* The language model is right without a projector, so a sound tower that llama.cpp cannot run is left out, as
 * one without a description is. Damage, and a type that would round, still stop the export. */
static bool may_go_without(struct pt_findings *findings, const struct pt_finding *last)
{
    if (findings->status != PT_STATUS_UNSUPPORTED || findings->policy.strict ||
        pt_find_finding(findings, PT_WOULD_ROUND))
        return false;
    for (struct pt_finding *finding = last ? last->next : findings->first; finding; finding = finding->next) {
        if (finding->code == PT_IGNORED_SETTING)
            finding->advice =
                "So only the language model is written. --allow ignored-setting writes the projector too.";
        else if (finding->code == PT_DROPPED_TENSOR)
            finding->advice =
                "So only the language model is written. --allow dropped-tensor writes the projector too.";
    }
    pt_demote_errors_after(findings, last, PT_NO_PROJECTOR);
    return true;
}

bool pt_plan_gguf_projector(struct pt_plan *plan, const struct pt_gguf_keys *of_model)
{
    struct pt_findings *findings = plan->pack->findings;
    if (plan->options.no_projector)
        return true;
    if (has_projector_beside(plan)) {
        plan->omissions.count = 0;
        bool ok = true;
        for (size_t i = 0; ok && i < plan->previous->omissions.count; i++)
            ok = PT_PUSH(&plan->omissions, findings, plan->previous->omissions.items[i]);
        return ok;
    }
    const struct pt_finding *last = findings->last;
    size_t count = plan->omissions.count;
    const struct pt_omission *with_tower =
        pt_arena_copy(&plan->arena, plan->omissions.items, count, sizeof *with_tower);
    bool ok = with_tower && pt_list_projector(plan) && (!plan->projector || plan_file(plan, of_model));
    if (with_tower && may_go_without(findings, last)) {
        for (plan->omissions.count = 0; plan->omissions.count < count; plan->omissions.count++)
            plan->omissions.items[plan->omissions.count] = with_tower[plan->omissions.count];
        if (plan->projector)
            pt_plan_free(plan->projector);
        free(plan->projector);
        plan->projector = NULL;
        return true;
    }
    return pt_advise_on_projector(findings, last) && ok;
}

static void put_token_ids(const struct pt_plan *plan, const struct pt_gguf_keys *of_model, cJSON *config)
{
    struct pt_findings *findings = plan->pack->findings;
    const cJSON *tokens = plan->projector->weights.family->tokens;
    for (const cJSON *token = tokens ? tokens->child : NULL; token; token = token->next) {
        if (pt_equal(token->string, "note"))
            continue;
        int64_t id = pt_gguf_token_id(of_model, token->valuestring);
        if (id >= 0)
            pt_config_set(findings, config, token->string, pt_config_count((uint64_t)id));
        else
            pt_report(findings, PT_ASSUMED_SETTING, NULL, NULL,
                      "the model has no token %s, so %s is left to transformers' default", token->valuestring,
                      token->string);
    }
}

void pt_read_projector_keys(const struct pt_plan *plan, cJSON *config)
{
    struct pt_gguf_keys keys;
    if (pt_load_gguf_keys(plan->projector->pack, &keys))
        pt_account_for_keys(plan->projector, &keys);
    pt_gguf_keys_free(&keys);
    if (pt_load_gguf_keys(plan->pack, &keys))
        put_token_ids(plan, &keys, config);
    pt_gguf_keys_free(&keys);
}
