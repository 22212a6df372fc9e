#include <stdio.h>

#include "cli/report.h"
#include "cli/report_export.h"
#include "cli/terminal.h"
#include "formats/formats.h"
#include "pipeline/export/export.h"

static bool check_options(const struct pt_options *options, struct pt_findings *findings)
{
    if (!options->to)
        return pt_fail(findings, PT_USAGE, NULL, NULL, "export needs --to gguf or --to safetensors");
    const struct pt_writer *writer = options->to;
    const struct pt_format *named = options->output ? pt_format_by_file_name(options->output) : NULL;
    if (named && !named->is_own_output && pt_writer_by_file_name(options->output) != writer)
        pt_report_advised(findings, PT_USAGE, writer->naming_advice, options->output, NULL,
                          "is a misleading name for %s", writer->output);
    if (!writer->stores_blocks && options->type && pt_equal(options->type, "q8_0"))
        pt_report(findings, PT_USAGE, NULL, NULL, "%s has no q8_0; use --to gguf, or another --type",
                  writer->title);
    if (writer->format->config_place != PT_CONFIG_IN_HEADER && (options->pre || options->no_tokenizer))
        pt_report(findings, PT_USAGE, NULL, NULL, "%s is only for --to gguf",
                  options->pre ? "--pre" : "--no-tokenizer");
    else if (options->pre && options->no_tokenizer)
        pt_report(findings, PT_USAGE, NULL, NULL, "--pre has no use with --no-tokenizer");
    return pt_findings_ok(findings);
}

static bool find_type(const char *name, enum pt_type *type)
{
    for (*type = 0; name && *type < PT_TYPE_COUNT; (*type)++) {
        if (strcasecmp(name, pt_type_info(*type)->name) == 0)
            return true;
    }
    return false;
}

/* The last part of the pack's path, less a container's extension. A Hub cache's snapshot goes by its
 * repository. */
static void name_model(const char *path, struct pt_text *name)
{
    char *whole = realpath(path, NULL);
    const char *repository = whole ? strstr(whole, "/models--") : NULL;
    const char *start = whole ? strrchr(whole, '/') + 1 : "";
    if (repository) {
        const char *after_owner = strstr(repository + strlen("/models--"), "--");
        start = after_owner ? after_owner + 2 : start;
    }
    size_t size = strcspn(start, "/") - (!repository && pt_ends_with(start, ".pack") ? strlen(".pack") : 0);
    if (size > 0 && pt_is_utf8(start, size))
        pt_text_append(name, start, size);
    else
        pt_text_add(name, "model");
    free(whole);
}

static void show_plan(struct pt_outcome *outcome, const struct pt_plan *plan)
{
    if (outcome->options->json || outcome->options->quiet)
        return;
    if (plan->was_revised)
        printf("\nThe weights differ from their samples, so the plan changed.\n");
    else
        pt_print_title(outcome);
    pt_print_plan(plan);
    fflush(stdout);
    outcome->titled = true;
}

static void name_first_part(struct pt_outcome *outcome, struct pt_plan *plan)
{
    const char *output = outcome->options->output;
    if (!plan->options.writer->extension || plan->files.count < 2)
        return;
    outcome->first_part = pt_arena_format(&plan->arena, "%.*s%s", (int)(pt_last_name(output) - output),
                                          output, plan->files.items[0].name);
    outcome->further_parts = plan->files.count - 1;
}

static void run(struct pt_outcome *outcome)
{
    const struct pt_options *options = outcome->options;
    struct pt_plan *plan = pt_alloc(outcome->findings, 1, sizeof *plan);
    outcome->result = plan;
    if (!plan)
        return;
    struct pt_text name = {.findings = outcome->findings};
    name_model(options->operands[0], &name);
    struct pt_export_options how = {.writer = options->to,
                                    .exact = options->exact,
                                    .no_tokenizer = options->no_tokenizer,
                                    .pre = options->pre,
                                    .split_size = options->split_size,
                                    .model_name = pt_text_string(&name),
                                    .path = options->output,
                                    .force = options->force,
                                    .dry_run = options->dry_run,
                                    .superseded = options->superseded,
                                    .spares_unlisted = options->spares_unlisted,
                                    .cpu = options->cpu};
    how.typed = find_type(options->type, &how.type);
    bool ok = pt_plan_export(plan, &outcome->pack, outcome->run, how) && options->output;
    if (plan->complete)
        show_plan(outcome, plan);
    outcome->wrote =
        ok && pt_write_export(plan, options->dry_run ? NULL : &outcome->proof) && !options->dry_run;
    pt_text_free(&name);
    if (!plan->complete)
        return;
    if (plan->was_revised)
        show_plan(outcome, plan);
    outcome->output_bytes = pt_plan_bytes(plan);
    if (ok)
        name_first_part(outcome, plan);
}

static void print_sections(const struct pt_outcome *outcome)
{
    pt_print_proofs(outcome);
    if (outcome->wrote)
        pt_print_rounding(outcome->result);
}

static void print_success(const struct pt_outcome *outcome)
{
    if (outcome->wrote)
        pt_print_written(outcome);
    else
        printf("a dry run; nothing was written");
    pt_print_losses(outcome->result);
}

static void write_json(const struct pt_outcome *outcome, struct pt_json_writer *json)
{
    const struct pt_plan *plan = outcome->result;
    if (plan && plan->complete)
        pt_write_plan_json(plan, outcome->wrote, json);
}

static void free_result(void *result)
{
    pt_plan_free(result);
    free(result);
}

const struct pt_command pt_export_command = {
    .name = "export",
    .operands = "PACK",
    .output = "OUT",
    .option_groups =
        PT_OPTIONS_OUTPUT | PT_OPTIONS_PROOF | PT_OPTIONS_ORIGIN | PT_OPTIONS_EXPORT | PT_OPTIONS_RULES,
    .summary = "write it --to gguf or --to safetensors",
    .description = "Writes a GGUF file that llama.cpp runs, or a folder that transformers loads, in\n"
                   "the pass that proves the pack. Nothing is quantised a second time: by default a\n"
                   "quantised tensor goes into the smallest GGUF block type that holds its values\n"
                   "exactly, and becomes F16 only where there is none. The plan says which.\n",
    .examples = "  packtool export Qwen2.5-7B-NPU/ -o qwen.gguf --exact\n"
                "  packtool export SmolLM2-135M-Instruct/ --to gguf --type q8_0 -o smol.gguf\n"
                "  packtool export model-Q4_K_M.gguf --to safetensors -o model/\n"
                "  packtool export model.pack --to gguf --dry-run\n",
    .activity = "exporting",
    .check_options = check_options,
    .run = run,
    .print_sections = print_sections,
    .print_success = print_success,
    .write_json = write_json,
    .free_result = free_result,
};
