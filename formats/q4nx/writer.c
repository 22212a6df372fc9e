/* The plan of a folder that FastFlowLM or the 1bit engine loads. */
#include "formats/model/config.h"
#include "formats/q4nx/writing.h"
#include "formats/safetensors/edits.h"

static bool check_family(const struct pt_pack *pack)
{
    const struct pt_family *rules = pt_applied_family(pack);
    const struct pt_q4nx_family *family = pt_q4nx_family(pack->family);
    if (pt_is_adapter_pack(pack))
        return pt_fail_advised(pack->findings, PT_NOT_EXPORTABLE,
                               "Give its base model as the pack, and add --adapter ADAPTER.", NULL, NULL,
                               "the pack is an adapter, and no q4nx runtime loads one");
    if (!family || !family->is_canonical)
        return pt_fail_advised(
            pack->findings, PT_NOT_EXPORTABLE,
            pack->family ? "Export it --to gguf." : "Give the folder that holds its config.json.", NULL, NULL,
            "packtool writes q4nx for llama, qwen2 and qwen3, and the pack %s%s",
            pack->family ? "is of the family " : "names no family", pack->family ? pack->family : "");
    return (rules && !rules->is_supplied && pt_equal(rules->model_type, pack->family)) ||
           pt_fail_advised(
               pack->findings, PT_NOT_EXPORTABLE, "Export the source without --no-family-rules or --family.",
               NULL, NULL,
               "packtool's own %s rules were not applied to this pack, and a q4nx export needs them",
               pack->family);
}

static bool check_edits(const struct pt_plan *plan)
{
    for (size_t i = 0; i < plan->options.edit_count; i++) {
        const char *edit = plan->options.edits[i];
        if (pt_matches_any(edit, PT_PATTERNS("flm_version*", "q4nx_source*")))
            return pt_fail_advised(
                plan->pack->findings, PT_BAD_EDIT,
                "--like STOCK_FOLDER gives the flm_version of your own FastFlowLM.", NULL, NULL,
                "%.*s cannot be changed: with a wrong one, a runtime misreads the weights or deletes them",
                (int)strcspn(edit, "="), edit);
    }
    return true;
}

static void note_runtime(const struct pt_plan *plan)
{
    const struct pt_export_options *options = &plan->options;
    if (options->stock)
        pt_report(plan->pack->findings, PT_RUNTIME, NULL, NULL,
                  "FastFlowLM loads the folder once its model_list.json has an entry for it, and its kernels "
                  "are found under its name; docs/formats/q4nx.md has the steps");
    else if (options->float32_chunks)
        pt_report(plan->pack->findings, PT_RUNTIME, NULL, NULL, PT_ONLY_1BIT_READS_FLOAT32);
    else
        pt_report(plan->pack->findings, PT_RUNTIME, NULL, NULL,
                  "only the 1bit engine%s loads the folder; for FastFlowLM, add --like with the stock "
                  "model's folder",
                  pt_plan_main_type(plan) == PT_SIGNED_GROUP ? ", from November 2026 on," : "");
}

/* The mark is the 1bit engine's, and tells a reader the order of the codes. */
static bool add_config(struct pt_plan *plan, cJSON *own)
{
    struct pt_findings *findings = plan->pack->findings;
    cJSON *stock = plan->options.stock ? pt_take_stock(plan, own) : NULL;
    cJSON *config = plan->options.stock ? stock : own;
    if (!config)
        return false;
    if (!stock)
        pt_config_set(findings, config, "flm_version", cJSON_CreateString(PT_VERSION_OF_NO_FASTFLOWLM));
    cJSON *mark = pt_config_set(findings, config, "q4nx_source", cJSON_CreateObject());
    pt_config_set(findings, mark, "converter", cJSON_CreateString(PT_Q4NX_CONVERTER));
    pt_config_set(findings, mark, "layout",
                  cJSON_CreateString(plan->options.float32_chunks ? "q4nx-2" : "q4nx-1"));
    struct pt_text text = {.findings = findings};
    pt_config_print(config, &text);
    cJSON_Delete(stock);
    return pt_plan_add_file(plan, "config.json", &text);
}

/* The types come last, since choosing them reads the weights. */
static bool make_plan(struct pt_plan *plan)
{
    struct pt_findings *findings = plan->pack->findings;
    cJSON *config = check_family(plan->pack) && check_edits(plan) &&
                            (!plan->options.path ||
                             pt_check_outside_stock(plan->options.path, plan->options.stock, findings)) &&
                            pt_list_weights(&plan->weights, plan->pack, PT_WEIGHTS_UNIFORM)
                        ? pt_model_config(&plan->weights, true)
                        : NULL;
    if (config)
        pt_begin_q4nx_config(plan, config);
    bool ok = config && pt_add_q4nx_targets(plan) && pt_add_q4nx_sides(plan) &&
              pt_edit_configs(plan, config) && pt_settle_q4nx_config(plan, config) &&
              pt_add_q4nx_tokenizer(plan, config) && pt_add_q4nx_rope_table(plan, config) &&
              add_config(plan, config) && pt_findings_ok(findings) && pt_choose_types(plan) &&
              pt_add_q4nx_file(plan);
    cJSON_Delete(config);
    if (ok)
        note_runtime(plan);
    return ok && pt_findings_ok(findings);
}

const struct pt_writer pt_q4nx_writer = {
    .format = &pt_q4nx_format,
    .title = "q4nx",
    .runtime = "the NPU",
    .output = "the folder that --to q4nx writes",
    .naming_advice = "Give -o a folder's name; model.q4nx is written inside it.",
    .has_own_types = true,
    .reads_tokenizer = true,
    .plan = make_plan,
    .write_band = pt_write_q4nx_band,
};
