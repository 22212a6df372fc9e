/* The plan of a GGUF export. A GGUF source keeps its keys; any other has them made from its config. */
#include <stdio.h>

#include "formats/gguf/edits.h"
#include "formats/gguf/head_keys.h"
#include "formats/model/account.h"
#include "formats/model/projector.h"

static bool is_replaced(const struct pt_export_options *options, struct pt_gguf_string key)
{
    return pt_gguf_string_starts(key, "split.") || pt_gguf_string_is(key, "general.alignment") ||
           ((options->recipe || pt_is_mixed(options)) && pt_gguf_string_is(key, "general.file_type")) ||
           (pt_may_search(options) && pt_gguf_string_starts(key, "quantize.")) ||
           (options->no_tokenizer && pt_is_tokenizer_key(key)) ||
           (options->pre && pt_gguf_string_is(key, PT_PRE_KEY));
}

/* Without a token list, llama.cpp needs a key for the size of the vocabulary. */
static void put_vocabulary_size(const struct pt_gguf_keys *source, struct pt_gguf_keys *keys)
{
    struct pt_gguf_string architecture;
    struct pt_gguf_value tokens;
    char name[128];
    if (!pt_gguf_get_string(source, "general.architecture", &architecture) || architecture.size > 100 ||
        !pt_gguf_find(source, PT_TOKENS_KEY, &tokens))
        return;
    snprintf(name, sizeof name, "%.*s.vocab_size", (int)architecture.size, architecture.data);
    if (!pt_gguf_has(source, name))
        pt_gguf_put_number(keys, name, PT_GGUF_U32, (double)tokens.left);
}

/* llama.cpp reads rules of the tokenizer from the name, so the base's stays in it. */
static void describe_merged(struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    struct pt_gguf_keys changed = {.bytes.findings = plan->pack->findings};
    struct pt_gguf_string base = {"", 0};
    pt_gguf_get_string(keys, "general.name", &base);
    const char *name = pt_arena_format(&plan->arena, "%.*s%s%s", (int)PT_MIN(base.size, (size_t)INT16_MAX),
                                       base.data, base.size ? " + " : "", plan->options.model_name);
    pt_gguf_replace_key(keys, "general.uuid", &changed);
    pt_gguf_replace_string(keys, "general.name", name ? name : "");
    if (!plan->weights.family)
        return;
    struct pt_rule_name key = pt_architecture_key(plan->weights.model.architecture, "vocab_size");
    pt_gguf_put_number(&changed, key.text, PT_GGUF_U32,
                       (double)pt_weights_dimension(&plan->weights, "vocab_size"));
    if (pt_gguf_has(keys, key.text))
        pt_gguf_replace_key(keys, key.text, &changed);
    pt_gguf_keys_free(&changed);
}

static bool plan_from_gguf(struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    if (plan->options.pooling != PT_POOLING_NONE)
        return pt_fail_advised(plan->pack->findings, PT_USAGE,
                               "Change its key with --set ARCHITECTURE.pooling_type=N.", NULL, NULL,
                               "--pooling is for a checkpoint, and the pack is a GGUF file");
    struct pt_gguf_keys source;
    bool ok = pt_load_gguf_keys(plan->pack, &source);
    if (ok)
        pt_translate_ollama_keys(&plan->weights, &source);
    for (size_t i = 0; ok && i < source.starts.count; i++) {
        if (!is_replaced(&plan->options, pt_gguf_key_at(&source, i).name))
            pt_gguf_copy_key(keys, &source, i);
    }
    if (plan->options.no_tokenizer)
        put_vocabulary_size(&source, keys);
    if (ok && plan->pack->unmerged)
        describe_merged(plan, keys);
    if (ok && plan->options.pre && !pt_replaces_tokenizer(plan))
        pt_replace_pre(plan, &source, keys);
    pt_gguf_keys_free(&source);
    struct pt_tokenizer_request request = {plan->pack->family, 0, plan->options.pre,
                                           .ids = {PT_NO_TOKEN, PT_NO_TOKEN, PT_NO_TOKEN}};
    return ok && pt_mirror_gguf_targets(plan) &&
           (!pt_replaces_tokenizer(plan) || pt_put_new_tokenizer(plan, request, keys));
}

static bool refuse_family(const struct pt_pack *pack)
{
    if (!pack->family && pt_has_side(pack, "config.json"))
        return pt_fail_advised(pack->findings, PT_NOT_EXPORTABLE,
                               "Add model_type to it, or use --to safetensors.", "config.json", NULL,
                               "has no model_type, and GGUF needs the family");
    if (!pack->family)
        return pt_fail_advised(pack->findings, PT_NOT_EXPORTABLE,
                               "Give the folder that holds its config.json.", NULL, NULL,
                               "the pack has no config.json, and so names no family, which GGUF needs");
    if (pt_converts(pack->rules) && pack->container && !pack->rules_waived)
        return pt_fail_advised(
            pack->findings, PT_NOT_EXPORTABLE, "Restore the container, and export that folder.", NULL, NULL,
            "the container was imported without the %s rules, and a GGUF export needs them", pack->family);
    if (pt_converts(pack->rules))
        return pt_fail_advised(pack->findings, PT_NOT_EXPORTABLE,
                               "llama.cpp loads only a model that follows them. Correct its config.json, or "
                               "use --to safetensors.",
                               NULL, NULL,
                               "the %s rules were not applied to this pack, and a GGUF export needs them",
                               pack->family);
    return pt_fail_advised(pack->findings, PT_NOT_EXPORTABLE,
                           "Describe it with --family FILE, as docs/descriptions.md shows; or export it --to "
                           "safetensors, for llama.cpp's convert_hf_to_gguf.py.",
                           NULL, NULL, "packtool has no GGUF mapping for the family %s%s", pack->family,
                           pack->unserved ? pack->unserved : "");
}

static const char *choose_architecture(struct pt_plan *plan)
{
    const struct pt_model *model = &plan->weights.model;
    if (!model->family->writes)
        return model->family->gguf_architecture;
    struct pt_result name = pt_model_evaluate(model, model->family->writes);
    if (pt_result_is_in(name, model->family->architectures))
        return pt_arena_format(&plan->arena, "%.*s", (int)name.size, name.word);
    if (name.kind)
        pt_report(plan->pack->findings, PT_BAD_DESCRIPTION, model->family->sources->name, NULL,
                  "must give one of the words of \"gguf\" for \"writes\"");
    return NULL;
}

static bool plan_from_config(struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    const struct pt_pack *pack = plan->pack;
    cJSON *config = pt_model_config(&plan->weights, true);
    const char *architecture = config ? choose_architecture(plan) : NULL;
    if (!architecture) {
        cJSON_Delete(config);
        return false;
    }
    pt_gguf_put_string(keys, "general.architecture", architecture);
    pt_gguf_put_string(keys, "general.type", "model");
    pt_gguf_put_string(keys, "general.name", plan->options.model_name);
    pt_put_card_keys(plan, keys);
    pt_write_sampling_keys(plan, keys);
    pt_account_for_config(plan, config);
    struct pt_metadata metadata = {plan, pack->findings, &plan->weights.model, architecture, keys};
    bool ok = pt_choose_modules(plan);
    pt_write_model_keys(&metadata);
    ok = ok && !plan->weights.model.memory->formulas.is_spent && pt_add_gguf_targets(plan);
    struct pt_tokenizer_request request = {pack->family, pt_token_count(&plan->weights), plan->options.pre,
                                           pt_config_token_ids(config)};
    cJSON_Delete(config);
    if (plan->options.no_tokenizer && !plan->options.sizes_only &&
        request.rows != pt_weights_dimension(&plan->weights, "vocab_size"))
        pt_report(pack->findings, PT_UNLOADABLE, NULL, NULL,
                  "the embedding has spare rows, and llama.cpp loads such a %s model only with its tokenizer",
                  pack->family);
    return ok &&
           (pt_replaces_tokenizer(plan)
                ? pt_put_new_tokenizer(plan, request, keys)
                : plan->options.no_tokenizer || pt_tokenizer_to_gguf(pack, request, keys)) &&
           pt_write_head_keys(&metadata);
}

static bool plan_from_adapter(struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    const struct pt_model *model = &plan->weights.model;
    const char *architecture = model->gguf ? model->architecture : choose_architecture(plan);
    return architecture && pt_plan_gguf_adapter(plan, architecture, keys);
}

static bool becomes_keys(const struct pt_plan *plan, const char *name)
{
    static const char *const settings[] = {"config.json", "generation_config.json", NULL};
    if (pt_is_adapter_pack(plan->pack))
        return pt_equal(name, PT_ADAPTER_CONFIG) || pt_is_of_tokenizer(pt_companion_kind(name));
    bool is_own = !strchr(name, '/') || pt_after_prefix(name, PT_TEMPLATE_FOLDER "/");
    return plan->pack->source_reader != &pt_gguf_format &&
           (pt_matches_any(name, settings) || pt_is_module_file(&plan->modules, name) ||
            (is_own && !plan->options.no_tokenizer && pt_is_of_tokenizer(pt_companion_kind(name))));
}

static bool make_plan(struct pt_plan *plan)
{
    const struct pt_pack *pack = plan->pack;
    struct pt_gguf_keys keys = {.bytes.findings = pack->findings};
    bool from_gguf = pack->source_reader == &pt_gguf_format;
    bool is_adapter = pt_is_adapter_pack(pack);
    const struct pt_pack *model = is_adapter ? plan->options.second_pack : pack;
    if (!model)
        return pt_fail_advised(pack->findings, PT_NOT_EXPORTABLE, "Name the base with --base PACK.", NULL,
                               NULL, "the pack is an adapter, whose file follows its base's shapes");
    bool is_whole = !from_gguf && !is_adapter;
    bool ok = (from_gguf || pt_converts(pt_applied_family(model)) || refuse_family(model)) &&
              pt_list_weights(&plan->weights, model, is_whole ? PT_WEIGHTS_FOR_GGUF : PT_WEIGHTS_NONE) &&
              (is_whole    ? plan_from_config
               : from_gguf ? plan_from_gguf
                           : plan_from_adapter)(plan, &keys);
    if (plan->options.no_tokenizer && !is_adapter)
        pt_gguf_put_string(&keys, "tokenizer.ggml.model", "none");
    pt_put_imatrix_keys(plan, &keys);
    ok = ok && pt_put_new_template(plan, &keys) && pt_edit_gguf_keys(plan, &keys);
    if (ok && from_gguf && !keys.bytes.failed)
        pt_check_gguf_loads(plan, &keys);
    if (ok)
        pt_account_for_files(plan, becomes_keys);
    plan->has_tokenizer = pt_gguf_has(&keys, PT_TOKENS_KEY);
    plan->lacks_chat_template =
        plan->has_tokenizer && !from_gguf && !plan->modules.pooling && !pt_gguf_has(&keys, PT_TEMPLATE_KEY);
    ok = ok && pt_findings_ok(pack->findings) && !keys.bytes.failed &&
         (!is_whole || pt_plan_gguf_projector(plan, &keys)) && pt_want_types(plan, &keys);
    if (ok)
        pt_begin_gguf_files(plan, &keys);
    ok = ok && pt_choose_types(plan) && pt_finish_gguf_files(plan, &keys) &&
         (!plan->projector || pt_take_in_projector(plan));
    pt_gguf_keys_free(&keys);
    return ok;
}

const struct pt_writer pt_gguf_writer = {
    .format = &pt_gguf_format,
    .title = "GGUF",
    .runtime = "llama.cpp",
    .extension = ".gguf",
    .output = "a GGUF file",
    .naming_advice = "End the name with .gguf.",
    .stores_blocks = true,
    .plan = make_plan,
};
