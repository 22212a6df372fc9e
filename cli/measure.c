#include "cli/report.h"
#include "cli/report_fit.h"
#include "cli/report_metadata.h"
#include "formats/files/format.h"
#include "formats/metadata_listing.h"
#include "pipeline/open/open_pack.h"

/* To stay within two screens, facts and kinds of tensor share their lines, and too many facts are folded. */
enum { MOST_LISTED_FACTS = 18, SHARED_LINES = 27, LEAST_KINDS = 6, MOST_KINDS = 20 };

struct measurement {
    struct pt_open_model opened;
    bool has_model;
    cJSON *metadata;
    struct pt_fit_report fit;
};

static void free_result(void *result)
{
    struct measurement *measurement = result;
    pt_close_model(&measurement->opened);
    cJSON_Delete(measurement->metadata);
    pt_fit_report_free(&measurement->fit);
    free(result);
}

static const struct pt_model *model_of(const struct pt_outcome *outcome)
{
    const struct measurement *measurement = outcome->result;
    return measurement && measurement->has_model ? &measurement->opened.model : NULL;
}

static const struct pt_fit_report *fit_of(const struct pt_outcome *outcome)
{
    const struct measurement *measurement = outcome->result;
    return measurement && measurement->fit.is_complete ? &measurement->fit : NULL;
}

/* A pack with errors is not run, and its metadata may well show why it has them. */
static void report_metadata(const struct pt_outcome *outcome, struct pt_json_writer *json)
{
    const struct measurement *measurement = outcome->result;
    struct pt_findings faults = PT_FINDINGS_INIT;
    cJSON *own = measurement || !outcome->pack.format ? NULL : pt_list_metadata(&outcome->pack, &faults);
    const cJSON *metadata = measurement ? measurement->metadata : own;
    if (metadata && json)
        pt_write_metadata(metadata, json);
    else if (metadata)
        pt_print_metadata(metadata, outcome->findings);
    cJSON_Delete(own);
    pt_findings_free(&faults);
}

static void run(struct pt_outcome *outcome)
{
    struct measurement *measurement = outcome->result = pt_alloc(outcome->findings, 1, sizeof *measurement);
    if (!measurement)
        return;
    measurement->has_model = pt_open_model(&measurement->opened, &outcome->pack);
    if (outcome->options->metadata && !outcome->pack.survey)
        measurement->metadata = pt_list_metadata(&outcome->pack, outcome->findings);
    if (outcome->options->fit && outcome->pack.survey)
        pt_report(outcome->findings, PT_USAGE, NULL, NULL, "--fit is for one pack; choose it with --select");
    else if (outcome->options->fit && pt_findings_ok(outcome->findings))
        pt_make_fit_report(&measurement->fit, outcome);
    else if (!measurement->has_model && outcome->options->context.given && pt_findings_ok(outcome->findings))
        pt_report(outcome->findings, PT_UNKNOWN_FAMILY, NULL, NULL,
                  "--context has no effect: the cache's size follows from a family's rules, and none apply");
}

static size_t count_facts(const struct pt_pack *pack)
{
    size_t count = 0;
    for (const struct pt_fact *fact = pack->ledger.first; fact; fact = fact->next)
        count++;
    return count;
}

static void write_json(const struct pt_outcome *outcome, struct pt_json_writer *json)
{
    if (model_of(outcome))
        pt_write_model(model_of(outcome), outcome->options->context.value, json);
    if (outcome->result)
        pt_write_fit(&((const struct measurement *)outcome->result)->fit, json);
    if (outcome->options->metadata)
        report_metadata(outcome, json);
}

static void print_answer(const struct pt_outcome *outcome)
{
    const struct pt_pack *pack = &outcome->pack;
    if (fit_of(outcome)) {
        pt_print_fit(fit_of(outcome));
    } else if (pack->by_name) {
        pt_print_types(pack);
        if (model_of(outcome))
            pt_print_model(model_of(outcome), outcome->options->context.value);
        pt_print_left_out(outcome);
    }
    if (outcome->options->metadata)
        report_metadata(outcome, NULL);
    if (outcome->options->tensors)
        pt_print_all_tensors(pack);
}

static void print_details(const struct pt_outcome *outcome)
{
    const struct pt_pack *pack = &outcome->pack;
    /* Where no header states the model, the witnesses are the report's point. */
    size_t facts = pack->source_reader && pack->source_reader->config_place == PT_CONFIG_INFERRED
                       ? 0
                       : count_facts(pack);
    bool folded = facts > MOST_LISTED_FACTS;
    (folded ? pt_print_folded_facts : pt_print_facts)(pack);
    pt_print_block_map(pack);
    if (!outcome->options->tensors)
        pt_print_folded_tensors(pack,
                                folded ? LEAST_KINDS : PT_MIN(SHARED_LINES - facts, (size_t)MOST_KINDS));
    if (pack->by_name)
        pt_print_account(pack);
}

static void describe_success(const struct pt_outcome *outcome, struct pt_text *text)
{
    if (fit_of(outcome))
        pt_describe_fit(&fit_of(outcome)->fit, text);
    else
        pt_text_add(text, "the headers agree; `packtool verify` also reads the weights");
}

const struct pt_command pt_measure_command = {
    .name = "measure",
    .operands = "PACK",
    .option_groups = PT_OPTIONS_LISTING | PT_OPTIONS_FILES | PT_OPTIONS_RULES,
    .purpose = PT_PURPOSE_MEASURE,
    .summary = "say what it holds, and whether it fits",
    .description = "Says what a pack holds, from its headers alone, so it takes moments at any size.\n"
                   "It finds cut, missing and mismatched files. --fit says whether llama.cpp can\n"
                   "run the model in that much memory, and which --type of export would fit.\n",
    .examples = "  packtool measure Qwen3-0.6B/\n"
                "  packtool measure Qwen3-14B/ --fit 8G --context 32k\n"
                "  packtool measure model-00002-of-00003.gguf --tensors\n"
                "  packtool measure model.gguf --metadata\n"
                "  packtool measure quants/ --select Q4_K_M --json\n",
    .activity = "measuring",
    .run = run,
    .write_json = write_json,
    .free_result = free_result,
    .describe_success = describe_success,
    .print_answer = print_answer,
    .print_details = print_details,
};
