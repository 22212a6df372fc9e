/* The plan of a folder that transformers loads: weights, config and tokenizer. */
#include "formats/model/account.h"
#include "formats/model/config.h"
#include "formats/model/config_tree.h"
#include "formats/model/module_files.h"
#include "formats/model/projector.h"
#include "formats/safetensors/edits.h"
#include "formats/safetensors/safetensors.h"
#include "geometry/quantised.h"

/* llama.cpp and an NPU runtime use every tensor that they load, and transformers only those of its class. */
static bool add_targets(struct pt_plan *plan)
{
    const struct pt_weights *weights = &plan->weights;
    bool takes_all = !pt_converts(weights->family) || plan->pack->source_reader->is_checkpoint;
    for (const struct pt_weight *weight = weights->list.items;
         weight < weights->list.items + weights->list.count; weight++) {
        if ((takes_all || weight->group) && !pt_is_dense_weight(weight) && !pt_plan_add_weight(plan, weight))
            return false;
    }
    if (!takes_all)
        pt_account_for_unplaced(plan);
    return !weights->family || (pt_check_target_names(plan) && pt_add_dense_targets(plan));
}

static bool is_tokenizer(const char *name)
{
    return !strchr(name, '/') && pt_companion_kind(name) == PT_COMPANION_VOCABULARY;
}

/* A GGUF or NPU pack's other files describe its own weights or runtime, and a GGUF file has its tokenizer. */
static bool is_carried(const struct pt_plan *plan, const char *name)
{
    static const char *const papers[] = {"licen[sc]e*", "notice*", "readme*", NULL};
    static const char *const of_storage[] = {"quantization_config.json", "quantize_config.json",
                                             "quant_config.json", "hf_quant_config.json", NULL};
    static const char *const of_transformers[] = {"config.json", "generation_config.json",
                                                  "*processor_config.json", "*.py", NULL};
    enum pt_companion kind = pt_companion_kind(name);
    if (pt_is_overlaid(plan->pack, name))
        return true;
    if (plan->pack->source_reader->is_checkpoint)
        return kind >= PT_COMPANION_PAPER && (plan->keeps_quantisation || !pt_is_one_of(name, of_storage));
    return pt_is_side_name(name) && (pt_matches_any(name, papers) ||
                                     (plan->pack->source_reader->config_place != PT_CONFIG_IN_HEADER &&
                                      (pt_is_of_tokenizer(kind) || pt_matches_any(name, of_transformers))));
}

/* What from_pretrained converts the weights to. NULL leaves the publisher's choice, which the model was made
 * for. */
static const char *choose_dtype(const struct pt_plan *plan, const cJSON *config)
{
    enum pt_type type = pt_plan_main_type(plan);
    const cJSON *stated = pt_config_value(config, "dtype") ? pt_config_value(config, "dtype")
                                                           : pt_config_value(config, "torch_dtype");
    bool overflows = plan->weights.family && plan->weights.family->overflows_f16;
    for (const struct pt_target *target = plan->targets.items;
         target < plan->targets.items + plan->targets.count; target++) {
        overflows |= target->type == PT_BF16 && target->fidelity == PT_ROUNDED;
        if (target->type == PT_F32 && target->placement_count &&
            plan->placements.items[target->first_placement].source->codec != PT_CODEC_PLAIN)
            return "float32";
    }
    if (stated && !plan->options.recipe && !overflows)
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

/* Tensors alone are all that some files are meant to hold. A tokenizer or an adapter shows that more was. */
static void report_no_config(const struct pt_plan *plan)
{
    const struct pt_pack *pack = plan->pack;
    bool is_adapter = pt_is_adapter_pack(pack);
    const char *needed = is_adapter ? PT_ADAPTER_CONFIG : "config.json";
    if (pt_has_side(pack, needed) && is_adapter)
        return;
    if (!pt_has_side(pack, needed) && (is_adapter || plan->has_tokenizer))
        pt_report_advised(pack->findings, PT_UNLOADABLE, "Put that file beside the weights.", NULL, NULL,
                          "the pack has no %s, so nothing would load the export", needed);
    else
        pt_report(pack->findings, PT_LEFT_OUT, NULL, NULL,
                  "the export has no config.json: the pack has none");
}

static bool add_config(struct pt_plan *plan, cJSON *config)
{
    static const char *const ids[] = {"bos_token_id", "eos_token_id", "pad_token_id"};
    struct pt_findings *findings = plan->pack->findings;
    if (!config->child) {
        if (plan->pack->source_reader->config_place != PT_CONFIG_IN_HEADER)
            report_no_config(plan);
        return pt_edit_configs(plan, config);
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
    if (!pt_edit_configs(plan, config))
        return false;
    struct pt_text text = {.findings = findings};
    pt_config_print(config, &text);
    return pt_plan_add_file(plan, "config.json", &text);
}

static bool add_tokenizer(struct pt_plan *plan)
{
    const struct pt_finding *last = plan->pack->findings->last;
    const struct pt_format *source = plan->pack->source_reader;
    if (!pt_plan_side_files(plan, is_carried) ||
        (source->add_tokenizer_files && !source->add_tokenizer_files(plan)))
        return false;
    for (size_t i = 0; i < plan->files.count; i++)
        plan->has_tokenizer |= is_tokenizer(plan->files.items[i].name);
    if (!plan->has_tokenizer && plan->pack->findings->last == last)
        pt_report(plan->pack->findings, PT_LEFT_OUT, NULL, NULL,
                  "the pack has no tokenizer, so the export has none");
    pt_account_for_files(plan, is_carried);
    pt_check_module_folders(plan->pack);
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

static bool make_plan(struct pt_plan *plan)
{
    if (!check_layout(plan->pack))
        return false;
    cJSON *config = pt_list_weights(&plan->weights, plan->pack, PT_WEIGHTS_AS_NAMED)
                        ? pt_model_config(&plan->weights, true)
                        : NULL;
    if (config && plan->pack->source_reader->check_loadable)
        plan->pack->source_reader->check_loadable(plan);
    bool ok = config && pt_rebuild_head(plan, config) && add_targets(plan) &&
              pt_findings_ok(plan->pack->findings) && pt_choose_types(plan) &&
              pt_join_projector(plan, config) && pt_lay_out_safetensors(plan) && add_tokenizer(plan) &&
              pt_add_module_files(plan) && pt_add_processor_files(plan, config) && add_config(plan, config);
    cJSON_Delete(config);
    return ok && pt_findings_ok(plan->pack->findings);
}

const struct pt_writer pt_safetensors_writer = {
    .format = &pt_safetensors_format,
    .title = "safetensors",
    .runtime = "transformers",
    .output = "the folder that --to safetensors writes",
    .naming_advice = "Give -o a folder's name.",
    .plan = make_plan,
};
