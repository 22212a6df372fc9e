/* The plan of a folder that transformers loads: weights, config and tokenizer. */
#include <stdio.h>
#include <strings.h>

#include "formats/container/entries.h"
#include "formats/export/config.h"
#include "formats/export/config_tree.h"
#include "formats/export/safetensors_files.h"
#include "geometry/quantised.h"

static bool is_source(const struct pt_plan *plan, const char *format)
{
    return pt_equal(pt_source_format(plan->pack), format);
}

/* An NPU pack drops a bias of zeros, and GGUF may have some of a switch's biases without the others. */
static bool add_missing_biases(struct pt_plan *plan, const struct pt_rule *rules)
{
    const struct pt_weights *weights = &plan->weights;
    for (const struct pt_rule *rule = rules; rule->name; rule++) {
        for (uint64_t layer = 0; layer < weights->layers && pt_ends_with(rule->name, ".bias"); layer++) {
            struct pt_rule_name name =
                pt_place_name(weights->family, weights->prefix, (struct pt_place){rule, layer, 0});
            char matrix_name[sizeof name.text + sizeof "weight"];
            snprintf(matrix_name, sizeof matrix_name, "%.*sweight", (int)(strlen(name.text) - strlen("bias")),
                     name.text);
            const struct pt_weight *matrix = pt_weight_named(weights, matrix_name);
            if (matrix && !pt_weight_named(weights, name.text) &&
                !pt_plan_add_target(plan, pt_arena_string(&plan->arena, name.text),
                                    (struct pt_shape){1, matrix->shape.dims}))
                return false;
        }
    }
    return true;
}

static bool add_targets(struct pt_plan *plan, const cJSON *config)
{
    const struct pt_weights *weights = &plan->weights;
    for (const struct pt_weight *weight = weights->list.items;
         weight && weight < weights->list.items + weights->list.count; weight++) {
        if (!pt_plan_add_target(plan, weight->name, weight->shape) ||
            !pt_plan_place(plan, weight, (struct pt_placement){0}))
            return false;
    }
    if (!weights->family || !weights->family->runtime)
        return true;
    for (const struct pt_rule_set *set = weights->family->rule_sets; set->forms[0]; set++) {
        bool needed = set->only_if ? pt_config_switch(weights->family, config, set->only_if) : !set->optional;
        if (needed && !add_missing_biases(plan, set->forms[0]))
            return false;
    }
    return true;
}

static bool starts_like(const char *name, const char *const *stems)
{
    while (*stems && strncasecmp(name, *stems, strlen(*stems)) != 0)
        stems++;
    return *stems != NULL;
}

static bool is_tokenizer(const char *name)
{
    static const char *const names[] = {"tokenizer.json", "vocab.json", "vocab.txt", "tekken.json", NULL};
    static const char *const endings[] = {".model", ".tiktoken", ".spm", ".bpe", ".codes"};
    bool is = pt_is_one_of(name, names) || pt_after_prefix(name, "sentencepiece");
    for (size_t i = 0; i < PT_COUNT(endings); i++)
        is |= pt_ends_with(name, endings[i]);
    return is;
}

/* The rest of a source's files describe its own weights or runtime. A GGUF file has its own tokenizer. */
static bool is_carried_over(const struct pt_plan *plan, const char *name)
{
    static const char *const papers[] = {"license", "licence", "notice", "readme", NULL};
    static const char *const settings[] = {"tokenizer",    "merges",        "special_tokens_map",
                                           "added_tokens", "chat_template", "generation_config",
                                           "vocab",        "normalizer",    NULL};
    if (strchr(name, '/'))
        return !is_source(plan, "gguf") && pt_after_prefix(name, PT_TEMPLATE_FOLDER "/");
    return starts_like(name, papers) ||
           (!is_source(plan, "gguf") &&
            (is_tokenizer(name) || starts_like(name, settings) ||
             pt_ends_with(name, "processor_config.json") || pt_ends_with(name, ".py")));
}

/* A GGUF or NPU pack's other files are all of its own runtime. */
static void note_other_files(const struct pt_plan *plan)
{
    enum { MOST_NAMED = 8 };
    static const char *const rewritten[] = {"config.json", "quantization_config.json", "quantize_config.json",
                                            ".gitattributes", NULL};
    const struct pt_file_map *source = pt_source_map(plan->pack);
    struct pt_text names = {.findings = plan->pack->findings};
    size_t count = 0;
    for (size_t i = 0; i < source->files.count && !is_source(plan, "gguf") && !is_source(plan, "npu"); i++) {
        const char *name = source->files.items[i].name;
        if (source->files.count > 1 && !is_carried_over(plan, name) && !strstr(name, ".safetensors") &&
            !pt_is_one_of(name, rewritten) && count++ < MOST_NAMED)
            pt_text_format(&names, "%s%s", names.size ? ", " : "", name);
    }
    if (count)
        pt_report(plan->pack->findings, PT_LEFT_OUT, NULL, NULL, "%s%s %s not copied", pt_text_string(&names),
                  count > MOST_NAMED ? " and others" : "", count > 1 ? "are" : "is");
    pt_text_free(&names);
}

static bool copy_sides(struct pt_plan *plan)
{
    const struct pt_file_map *source = pt_source_map(plan->pack);
    for (size_t i = 0; i < source->files.count; i++) {
        const char *name = source->files.items[i].name;
        if (!is_carried_over(plan, name))
            continue;
        struct pt_text text = {.findings = plan->pack->findings};
        text.data = pt_load_side(plan->pack, name, &text.size);
        if (!text.data || !pt_plan_add_file(plan, name, &text))
            return false;
        plan->has_tokenizer |= is_tokenizer(name);
    }
    return true;
}

static bool rebuild_tokenizer(struct pt_plan *plan)
{
    struct pt_gguf_keys keys;
    pt_made_files files = {0};
    bool ok = pt_load_gguf_keys(plan->pack, &keys) && pt_tokenizer_from_gguf(plan->pack, &keys, &files);
    pt_gguf_keys_free(&keys);
    for (size_t i = 0; i < files.count; i++) {
        ok = ok && pt_plan_add_file(plan, pt_arena_string(&plan->arena, files.items[i].name),
                                    &files.items[i].bytes);
        plan->has_tokenizer |= ok && is_tokenizer(files.items[i].name);
        pt_text_free(&files.items[i].bytes);
    }
    free(files.items);
    return ok;
}

/* What from_pretrained converts the weights to. NULL leaves the publisher's choice, which the model was made
 * for. */
static const char *choose_dtype(const struct pt_plan *plan, const cJSON *config)
{
    enum pt_type type = pt_plan_main_type(plan);
    const cJSON *stated = pt_config_value(config, "dtype") ? pt_config_value(config, "dtype")
                                                           : pt_config_value(config, "torch_dtype");
    bool overflows =
        plan->weights.family && plan->weights.family->runtime && plan->weights.family->runtime->overflows_f16;
    for (const struct pt_target *target = plan->targets.items;
         target < plan->targets.items + plan->targets.count; target++) {
        overflows |= target->type == PT_BF16 && target->fidelity == PT_ROUNDED;
        if (target->type == PT_F32 && target->placement_count &&
            plan->placements.items[target->first_placement].source->codec != PT_CODEC_PLAIN)
            return "float32";
    }
    if (stated && !plan->options.typed && !overflows)
        return NULL;
    return type == PT_F32                 ? "float32"
           : type == PT_BF16 || overflows ? "bfloat16"
           : type == PT_F16               ? "float16"
                                          : NULL;
}

static void update_config(const struct pt_plan *plan, cJSON *config, const char *dtype)
{
    struct pt_findings *findings = plan->pack->findings;
    for (const char *const *root = pt_quantisation_roots; *root && !plan->keeps_quantisation; root++)
        pt_config_remove(config, *root);
    bool has_old_key = pt_json_member(config, "torch_dtype") != NULL;
    if (dtype && has_old_key)
        pt_config_set(findings, config, "torch_dtype", cJSON_CreateString(dtype));
    if (dtype && (!has_old_key || pt_json_member(config, "dtype")))
        pt_config_set(findings, config, "dtype", cJSON_CreateString(dtype));
    /* The pack's own runtime uses its quantised head, and a loader that tied it would not. */
    const struct pt_tensor *head =
        plan->pack->tied_head ? pt_pack_find(plan->pack, plan->pack->tied_head) : NULL;
    if (head && head->codec != PT_CODEC_PLAIN)
        pt_config_set(findings, config, "tie_word_embeddings", cJSON_CreateFalse());
}

static bool add_config(struct pt_plan *plan, cJSON *config)
{
    static const char *const ids[] = {"bos_token_id", "eos_token_id", "pad_token_id"};
    struct pt_findings *findings = plan->pack->findings;
    if (!config->child) {
        pt_report(findings, PT_LEFT_OUT, NULL, NULL, "the export has no config.json: %s",
                  is_source(plan, "gguf") ? "packtool cannot rebuild one for this architecture"
                                          : "the pack has none");
        return true;
    }
    const char *dtype = choose_dtype(plan, config);
    cJSON *inner = cJSON_GetObjectItemCaseSensitive(config, "text_config");
    update_config(plan, config, dtype);
    if (cJSON_IsObject(inner))
        update_config(plan, inner, dtype);
    /* Left out, an id would be the family's default, which nothing here bears out. */
    for (size_t i = 0; i < PT_COUNT(ids) && !plan->has_tokenizer && plan->weights.family && !inner; i++) {
        if (!pt_json_member(config, ids[i]))
            pt_config_set(findings, config, ids[i], cJSON_CreateNull());
    }
    struct pt_text text = {.findings = findings};
    pt_config_print(config, &text);
    return pt_plan_add_file(plan, "config.json", &text);
}

static bool add_tokenizer(struct pt_plan *plan)
{
    const struct pt_finding *last = plan->pack->findings->last;
    if (!copy_sides(plan) ||
        (is_source(plan, "gguf") && !plan->options.no_tokenizer && !rebuild_tokenizer(plan)))
        return false;
    if (!plan->has_tokenizer && !plan->options.no_tokenizer && plan->pack->findings->last == last)
        pt_report(plan->pack->findings, PT_LEFT_OUT, NULL, NULL,
                  "the pack has no tokenizer, so the export has none");
    note_other_files(plan);
    return true;
}

static bool check_layout(const struct pt_pack *pack)
{
    const struct pt_finding *foreign = pt_find_finding(pack->findings, PT_FOREIGN_LAYOUT);
    return !foreign ||
           pt_fail_advised(pack->findings, PT_NOT_EXPORTABLE,
                           "Export the source with --no-family-rules to keep its own names and shapes.", NULL,
                           foreign->tensor, "%s, so transformers would not load it",
                           pt_finding_text(foreign));
}

/* llama.cpp and an NPU runtime use every tensor that they load. */
static void report_unplaced(const struct pt_plan *plan)
{
    const struct pt_weights *weights = &plan->weights;
    if (!weights->family && is_source(plan, "npu"))
        pt_report_advised(
            plan->pack->findings, PT_IGNORED_SETTING,
            "Check that transformers reports no missing or unused weights when it loads the export.", NULL,
            NULL,
            "the tensors are named and split as Llama's, and no rules confirm that the model's class takes "
            "them so");
    if (!weights->family || !weights->family->runtime ||
        (!is_source(plan, "gguf") && !is_source(plan, "npu")))
        return;
    for (size_t i = 0; i < weights->list.count; i++) {
        if (!weights->list.items[i].place.rule)
            pt_report(plan->pack->findings, PT_IGNORED_SETTING, NULL, weights->list.items[i].name,
                      "is written, but transformers' %s has no place for it", weights->family->model_type);
    }
}

bool pt_plan_safetensors(struct pt_plan *plan)
{
    if (!check_layout(plan->pack))
        return false;
    cJSON *config = pt_list_weights(&plan->weights, plan->pack, PT_WEIGHTS_AS_NAMED)
                        ? pt_model_config(&plan->weights, true)
                        : NULL;
    bool ok = config && add_targets(plan, config) && pt_choose_types(plan) && pt_lay_out_safetensors(plan) &&
              add_tokenizer(plan) && add_config(plan, config);
    cJSON_Delete(config);
    if (ok)
        report_unplaced(plan);
    return ok && pt_findings_ok(plan->pack->findings);
}
