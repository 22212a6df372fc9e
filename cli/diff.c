#include <stdio.h>

#include "cli/report.h"
#include "formats/gguf/imatrix_file.h"
#include "pipeline/open/repair_advice.h"

/* A is the outcome's pack. B has findings of its own, so that each can be marked as B's; and so has the
 * imatrix, whose faults are neither pack's. */
struct result {
    struct pt_findings findings, imatrix_findings;
    struct pt_pack pack;
    struct pt_imatrix imatrix;
    struct pt_diff diff;
    bool is_complete;
    bool has_errors[2];
};

static void free_result(void *memory)
{
    struct result *result = memory;
    pt_diff_free(&result->diff);
    pt_pack_free(&result->pack);
    pt_imatrix_free(&result->imatrix);
    pt_findings_free(&result->findings);
    pt_findings_free(&result->imatrix_findings);
    free(result);
}

static void pass_on(const struct pt_finding *finding, struct pt_findings *findings)
{
    struct pt_text text = {.findings = findings};
    pt_text_format(&text, "%s (in B)", pt_finding_text(finding));
    pt_report_again(findings, finding, finding->file, finding->tensor, pt_text_string(&text));
    pt_text_free(&text);
}

/* Rules rename tensors, and a container keeps the names of its import. So beside one from before its family
 * had rules, a pack of the same format is read again without them. */
static bool read_alike(struct pt_pack *pack, const struct pt_pack *other, const char *path,
                       struct pt_open_options how)
{
    struct pt_findings *findings = pack->findings;
    if (pack->container || !pack->family_rules || !other->container || other->family_rules ||
        pack->source_reader != other->source_reader)
        return true;
    const struct pt_finding *last = findings->last;
    how.no_family_rules = true;
    pt_pack_free(pack);
    if (!pt_open_pack(pack, path, how, findings))
        return false;
    pt_forget_findings_after(findings, last);
    pt_report(findings, PT_RULES_WAIVED, NULL, NULL,
              "%s is compared without its family's rules, as the container was imported without them", path);
    return true;
}

static void run(struct pt_outcome *outcome)
{
    const struct pt_options *options = outcome->options;
    struct result *result = outcome->result = pt_alloc(outcome->findings, 1, sizeof *result);
    if (!result)
        return;
    pt_findings_init(&result->findings, &options->policy);
    pt_findings_init(&result->imatrix_findings, &options->policy);
    struct pt_imatrix *imatrix = options->imatrix ? &result->imatrix : NULL;
    struct pt_open_options how = {.select = options->select,
                                  .no_family_rules = options->no_family_rules,
                                  .select_if_several = true,
                                  .is_one_of_many = true,
                                  .descriptions = options->descriptions,
                                  .state_dict = options->state_dict};
    result->is_complete =
        pt_open_pack(&result->pack, options->operands[1], how, &result->findings) &&
        read_alike(&outcome->pack, &result->pack, options->operands[0], how) &&
        read_alike(&result->pack, &outcome->pack, options->operands[1], how) &&
        (!imatrix || pt_open_imatrix(imatrix, options->imatrix, &result->imatrix_findings)) &&
        pt_diff_packs(&result->diff, &outcome->pack, &result->pack, imatrix, outcome->run);
    pt_advise_repair(&result->pack, (struct pt_repair_words){options->operands[1], .select = options->select},
                     NULL, NULL, &result->pack.arena);
    result->has_errors[0] = !pt_findings_ok(outcome->findings);
    result->has_errors[1] = !pt_findings_ok(&result->findings);
    for (const struct pt_finding *finding = result->findings.first; finding; finding = finding->next)
        pass_on(finding, outcome->findings);
    for (const struct pt_finding *finding = result->imatrix_findings.first; finding; finding = finding->next)
        pt_report_again(outcome->findings, finding, finding->file, finding->tensor, pt_finding_text(finding));
    if (result->is_complete)
        pt_judge_diff(&result->diff, options->tolerance, outcome->findings);
}

/* With no result, A did not open and B was not tried. */
static bool has_errors(const struct pt_outcome *outcome, size_t side)
{
    const struct result *result = outcome->result;
    enum pt_status status = outcome->findings->status;
    return result ? result->has_errors[side] : side == 0 && status != PT_STATUS_USAGE;
}

static void print_answer(const struct pt_outcome *outcome)
{
    const struct result *result = outcome->result;
    if (result && result->pack.format)
        pt_print_pack("B", outcome->options->operands[1], &result->pack);
    if (result && result->is_complete)
        pt_print_diff(&result->diff, outcome->options->verbose);
    bool in_a = has_errors(outcome, 0);
    bool in_b = has_errors(outcome, 1);
    if ((in_a || in_b) && outcome->findings->status != PT_STATUS_ERROR)
        printf("\nThe fault is in %s.\n", in_a && in_b ? "both A and B" : in_a ? "A" : "B");
}

static void describe_success(const struct pt_outcome *outcome, struct pt_text *text)
{
    const struct result *result = outcome->result;
    pt_describe_diff(&result->diff, outcome->options->tolerance, text);
}

static const char *const statuses[PT_LIKENESS_COUNT] = {
    [PT_SHAPES_DIFFER] = "other_shape", [PT_ONLY_IN_A] = "only_a",          [PT_ONLY_IN_B] = "only_b",
    [PT_VALUES_DIFFER] = "different",   [PT_NOT_COMPARED] = "not_compared", [PT_VALUES_EQUAL] = "equal",
    [PT_IDENTICAL] = "identical",
};
static const char *const sides[] = {"a", "b"};

static void write_side(struct pt_json_writer *json, const struct pt_outcome *outcome, size_t side)
{
    const struct result *result = outcome->result;
    const struct pt_pack *pack = side == 0 ? &outcome->pack : result ? &result->pack : NULL;
    pt_json_open_object(json, sides[side]);
    pt_json_put_string(json, "path", outcome->options->operands[side]);
    pt_json_put_string(json, "format", pack ? pack->format : NULL);
    pt_json_put_string(json, "variant", pack ? pack->variant : NULL);
    pt_json_put_string(json, "family", pack ? pack->family : NULL);
    pt_json_put_bool(json, "has_errors", has_errors(outcome, side));
    pt_json_close_object(json);
}

static void write_pair(struct pt_json_writer *json, const struct pt_diff *diff, const struct pt_pair *pair,
                       double tolerance)
{
    pt_json_open_object(json, NULL);
    pt_json_put_string(json, "name", pair->name);
    pt_json_put_string(json, "status", statuses[pair->likeness]);
    pt_json_put_bool(json, "passes", pt_pair_passes(pair, tolerance));
    pt_json_put_real(json, "relative_rms", pair->relative_rms);
    if (diff->imatrix) {
        pt_json_put_real(json, "weighted_rms", pair->weighted_rms);
        pt_json_put_string(json, "imatrix_entry", pair->entry ? pair->entry->name : NULL);
    }
    pt_json_put_real(json, "largest_error", pair->largest_error);
    pt_json_put_real(json, "cosine", pair->cosine);
    pt_json_put_count_if(json, "differing_values", pair->sums.differing,
                         pair->sums.differing || pair->likeness >= PT_VALUES_EQUAL);
    for (size_t side = 0; side < 2; side++) {
        const struct pt_weight *weight = pair->weights[side];
        if (!weight) {
            pt_json_put_string(json, sides[side], NULL);
            continue;
        }
        pt_json_open_object(json, sides[side]);
        pt_json_put_string(json, "type", pt_tensor_type_name(weight->parts[0].source));
        pt_json_put_counts(json, "shape", weight->shape.dims, weight->shape.rank);
        if (!pt_equal(weight->name, pair->name))
            pt_json_put_string(json, "tied_to", weight->name);
        pt_json_close_object(json);
    }
    pt_json_close_object(json);
}

static void write_imatrix(struct pt_json_writer *json, const struct pt_diff *diff)
{
    pt_json_open_object(json, "imatrix");
    pt_json_put_string(json, "file", diff->imatrix->name);
    pt_json_put_count(json, "tensors", diff->overall.tensors);
    pt_json_put_real(json, "relative_rms", diff->overall.relative_rms);
    pt_json_put_real(json, "weighted_rms", diff->overall.weighted_rms);
    pt_json_open_array(json, "without_entry");
    for (size_t i = 0; i < diff->pairs.count; i++) {
        if (pt_pair_lacks_entry(&diff->pairs.items[i]))
            pt_json_put_string(json, NULL, diff->pairs.items[i].name);
    }
    pt_json_close_array(json);
    pt_json_close_object(json);
}

static void write_comparison(struct pt_json_writer *json, const struct pt_diff *diff, double tolerance)
{
    pt_json_open_object(json, "counts");
    for (size_t likeness = PT_LIKENESS_COUNT; likeness-- > 0;)
        pt_json_put_count(json, statuses[likeness], diff->counts[likeness]);
    pt_json_close_object(json);
    if (diff->imatrix)
        write_imatrix(json, diff);
    pt_json_open_array(json, "tensors");
    for (size_t i = 0; i < diff->pairs.count; i++) {
        write_pair(json, diff, &diff->pairs.items[i], tolerance);
        pt_flush_json(json);
    }
    pt_json_close_array(json);
    pt_json_open_array(json, "layers");
    for (size_t i = 0; i < diff->layers.count; i++) {
        const struct pt_layer *layer = &diff->layers.items[i];
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "stack", layer->stack);
        pt_json_put_count(json, "layer", layer->number);
        pt_json_put_string(json, "worst", layer->worst->name);
        pt_json_put_real(json, "relative_rms", layer->worst->relative_rms);
        if (diff->imatrix)
            pt_json_put_real(json, "weighted_rms", layer->worst->weighted_rms);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
    pt_json_open_array(json, "deciding");
    for (size_t i = 0; i < diff->deciding.count; i++)
        pt_json_put_string(json, NULL, diff->deciding.items[i]);
    pt_json_close_array(json);
    pt_json_open_array(json, "config");
    for (size_t i = 0; i < diff->settings.count; i++) {
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "key", diff->settings.items[i].key);
        for (size_t side = 0; side < 2; side++)
            pt_write_setting(json, sides[side], diff->settings.items[i].values[side]);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
}

static void write_json(const struct pt_outcome *outcome, struct pt_json_writer *json)
{
    const struct result *result = outcome->result;
    pt_json_open_object(json, "diff");
    write_side(json, outcome, 0);
    write_side(json, outcome, 1);
    pt_json_put_real(json, "tolerance", outcome->options->tolerance);
    if (result && result->is_complete)
        write_comparison(json, &result->diff, outcome->options->tolerance);
    pt_json_close_object(json);
}

const struct pt_command pt_diff_command = {
    .name = "diff",
    .operands = "PACK PACK",
    .option_groups = PT_OPTIONS_DIFF | PT_OPTIONS_RULES,
    .purpose = PT_PURPOSE_LOOK,
    .summary = "compare two packs, tensor by tensor",
    .description = "Compares every value of two packs, A and B, by canonical name and across any two\n"
                   "formats. A is the reference. Exits with 1 if a tensor differs by more than\n"
                   "--tolerance (by default, at all), has another shape, or is on one side only;\n"
                   "and if the tokenizer, the chat template or a setting that changes the results\n"
                   "differs. Other settings are listed, and fail only under --strict.\n"
                   "With --imatrix, errors are weighed by the importance of each column, tensors\n"
                   "have their GGUF names, and --tolerance applies to the weighted error.\n",
    .examples = "  packtool diff SmolLM2-135M smol.gguf\n"
                "  packtool diff smol-f16.gguf smol-q4_k_m.gguf --tolerance 0.1 --json\n"
                "  packtool diff SmolLM2-135M smol-q4_k_m.gguf --imatrix imatrix.gguf\n",
    .activity = "comparing",
    .run = run,
    .describe_success = describe_success,
    .print_answer = print_answer,
    .write_json = write_json,
    .free_result = free_result,
};
