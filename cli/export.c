#include "pipeline/export/export.h"
#include "cli/progress.h"
#include "cli/projector.h"
#include "cli/report.h"
#include "cli/report_adapter.h"
#include "cli/report_export.h"
#include "formats/formats.h"
#include "formats/gguf/imatrix_file.h"
#include "formats/q4nx/q4nx.h"
#include "pipeline/open/hub_cache.h"
#include "pipeline/open/model_name.h"

#define TYPE_MARK "{type}"

/* The plan comes first, as that is what a batch takes the result for. */
struct export
{
    struct pt_plan plan;
    struct pt_export_options outputs[PT_MAX_TYPES];
    struct pt_imatrix imatrix;
    struct pt_arena arena;
    const char *model_name;
    struct pt_text paths[PT_MAX_TYPES];
    struct pt_pack projector;
    struct pt_adapting adapting;
    struct pt_text shared_name;
};

static const char *quantising_option_given(const struct pt_options *options)
{
    return options->size             ? "--size"
           : options->bits > 0       ? "--bits"
           : options->override_count ? "--tensor-type"
           : options->imatrix        ? "--imatrix"
           : options->no_estimate    ? "--no-estimate"
                                     : NULL;
}

const char *pt_export_option_given(const struct pt_options *options)
{
    return options->type_count       ? "--type"
           : options->exact          ? "--exact"
           : options->split_size     ? "--split-size"
           : options->pre            ? "--pre"
           : options->pooling        ? "--pooling"
           : options->tokenizer      ? "--tokenizer"
           : options->chat_template  ? "--chat-template"
           : options->edit_count     ? (strchr(*options->edits, '=') ? "--set" : "--unset")
           : options->no_tokenizer   ? "--no-tokenizer"
           : options->adapter        ? "--adapter"
           : options->base           ? "--base"
           : options->mmproj         ? "--mmproj"
           : options->no_mmproj      ? "--no-mmproj"
           : options->like           ? "--like"
           : options->float32_chunks ? "--float32-chunks"
                                     : quantising_option_given(options);
}

static void check_types(const struct pt_options *options, struct pt_findings *findings)
{
    bool is_marked = options->output && strstr(options->output, TYPE_MARK);
    if (options->type_count > 1 && options->command != &pt_export_command)
        pt_report(findings, PT_USAGE, NULL, NULL,
                  "%s takes one --type; run it once for each, with an -o of its own", options->command->name);
    else if (options->type_count > 1 && options->output && !is_marked)
        pt_report(findings, PT_USAGE, NULL, NULL,
                  "several types need " TYPE_MARK " in -o, as in -o model-" TYPE_MARK ".gguf");
    else if (is_marked && (options->type_count == 0 || options->command != &pt_export_command))
        pt_report(findings, PT_USAGE, NULL, NULL, TYPE_MARK " in -o is for export with --type");
    for (const struct pt_chosen_type *type = options->types; type < options->types + options->type_count;
         type++) {
        if (type->recipe && !options->to->stores_blocks &&
            pt_type_info(type->recipe->base)->block_elements > 1)
            pt_report(findings, PT_USAGE, NULL, NULL, "%s has no %s; use --to gguf, or another --type",
                      options->to->title, type->recipe->name);
        else if (type->recipe && type->recipe->needs_imatrix && !options->imatrix)
            pt_report(findings, PT_USAGE, NULL, NULL, "%s needs --imatrix FILE; without one, use q2_k",
                      type->recipe->name);
    }
}

static void check_quantising(const struct pt_options *options, struct pt_findings *findings)
{
    const char *given = quantising_option_given(options);
    bool is_mixed = options->size || options->bits > 0;
    bool is_typed = options->type_count > 1 || options->types->recipe;
    if (given && !options->to->stores_blocks)
        pt_report(findings, PT_USAGE, NULL, NULL, "%s is only for --to gguf", given);
    else if (is_mixed && (is_typed || options->exact || (options->size && options->bits > 0)))
        pt_report(findings, PT_USAGE, NULL, NULL, "%s chooses the types, so it cannot go with %s", given,
                  is_typed         ? "--type"
                  : options->exact ? "--exact"
                                   : "--bits");
    else if (given && !is_mixed && !is_typed && options->override_count == 0)
        pt_report(findings, PT_USAGE, NULL, NULL,
                  "%s is for quantising; add --type, such as q4_k_m, or --size", given);
}

static void check_q4nx(const struct pt_options *options, struct pt_findings *findings)
{
    const char *choice = options->types->recipe || options->type_count > 1 ? "--type"
                         : options->size                                   ? "--size"
                         : options->bits > 0                               ? "--bits"
                         : options->override_count                         ? "--tensor-type"
                         : options->split_size                             ? "--split-size"
                                                                           : NULL;
    if (choice)
        pt_report(findings, PT_USAGE, NULL, NULL,
                  "%s has no use with q4nx, which is one file whose types follow from the model's family",
                  choice);
    else if (options->like && options->float32_chunks)
        pt_report(findings, PT_USAGE, NULL, NULL,
                  "--like is for FastFlowLM, which does not read --float32-chunks");
    else if (options->output)
        pt_check_outside_stock(options->output, options->like, findings);
}

static void check_projector(const struct pt_options *options, struct pt_findings *findings)
{
    if (options->mmproj && options->no_mmproj)
        pt_report(findings, PT_USAGE, NULL, NULL, "--mmproj cannot go with --no-mmproj");
    else if (options->mmproj && options->command != &pt_export_command)
        pt_report(findings, PT_USAGE, NULL, NULL, "--mmproj is one model's, so it is only for export");
    else if (options->mmproj && !options->to->format->is_checkpoint)
        pt_report(findings, PT_USAGE, NULL, NULL,
                  "--mmproj is only for --to safetensors; a GGUF model runs with its projector as that is");
}

static void check_adapter(const struct pt_options *options, struct pt_findings *findings)
{
    if (options->adapter && options->command != &pt_export_command)
        pt_report(findings, PT_USAGE, NULL, NULL, "--adapter is one model's, so it is only for export");
    else if (options->base && (options->adapter || !options->to->stores_blocks))
        pt_report_advised(findings, PT_USAGE, "To merge, run `packtool export BASE --adapter ADAPTER`.", NULL,
                          NULL, "--base is only for writing an adapter as GGUF");
}

static bool check_options(const struct pt_options *options, struct pt_findings *findings)
{
    if (!options->to)
        return pt_fail(findings, PT_USAGE, NULL, NULL,
                       "export needs --to gguf, --to safetensors or --to q4nx");
    const struct pt_writer *writer = options->to;
    const struct pt_format *named = options->output ? pt_format_by_file_name(options->output) : NULL;
    if (named && !named->is_own_output && pt_writer_by_file_name(options->output) != writer)
        pt_report_advised(findings, PT_USAGE, writer->naming_advice, options->output, NULL,
                          "is a misleading name for %s", writer->output);
    if (writer == &pt_q4nx_writer) {
        check_q4nx(options, findings);
    } else if (options->like || options->float32_chunks) {
        pt_report(findings, PT_USAGE, NULL, NULL, "%s is only for --to q4nx, whose output is a folder",
                  options->like ? "--like" : "--float32-chunks");
    } else {
        check_types(options, findings);
        check_quantising(options, findings);
    }
    check_projector(options, findings);
    check_adapter(options, findings);
    if (writer->format->config_place != PT_CONFIG_IN_HEADER && (options->pre || options->no_tokenizer))
        pt_report(findings, PT_USAGE, NULL, NULL, "%s is only for --to gguf",
                  options->pre ? "--pre" : "--no-tokenizer");
    else if (writer->format->config_place != PT_CONFIG_IN_HEADER && options->pooling)
        pt_report(findings, PT_USAGE, NULL, NULL, "--pooling is only for --to gguf");
    else if (options->no_tokenizer && (options->pre || options->tokenizer || options->chat_template))
        pt_report(findings, PT_USAGE, NULL, NULL, "%s has no use with --no-tokenizer",
                  options->pre         ? "--pre"
                  : options->tokenizer ? "--tokenizer"
                                       : "--chat-template");
    else if (options->tokenizer && options->command != &pt_export_command)
        pt_report(findings, PT_USAGE, NULL, NULL, "--tokenizer is for one model; use export");
    return pt_findings_ok(findings);
}

static void name_first_file(struct pt_outcome *outcome, struct pt_plan *first)
{
    const char *path = first->options.path;
    bool has_parts = first->options.writer->extension && first->files.count > 1;
    outcome->first_part = has_parts
                              ? pt_arena_format(&first->arena, "%.*s%s", (int)(pt_last_name(path) - path),
                                                path, first->files.items[0].name)
                              : path;
    size_t count = 0;
    for (const struct pt_plan *plan = first; plan; plan = plan->next)
        count += plan->options.writer->extension ? plan->files.count : 1;
    outcome->further_parts = count - 1;
}

/* Each mark becomes the type, as the user spelt it. */
static const char *name_output(const char *output, const char *type, struct pt_text *path)
{
    for (const char *mark = NULL; output && *type && (mark = strstr(output, TYPE_MARK));
         output = mark + strlen(TYPE_MARK))
        pt_text_format(path, "%.*s%s", (int)(mark - output), output, type);
    if (output)
        pt_text_add(path, output);
    return output ? pt_text_string(path) : NULL;
}

/* Several types share one projector. Its name lacks each mark, and the sign that sets that off. */
static const char *name_without_types(const struct pt_options *options, struct pt_text *text)
{
    if (options->type_count < 2 || !options->output)
        return NULL;
    const char *name = pt_last_name(options->output);
    for (const char *mark = NULL; (mark = strstr(name, TYPE_MARK));) {
        bool has_sign = mark > name && strchr("-._", mark[-1]);
        pt_text_append(text, name, (size_t)(mark - name) - has_sign);
        name = mark + strlen(TYPE_MARK);
        name += text->size == 0 && (*name == '-' || *name == '_');
    }
    pt_text_format(text, "%s%s", text->size == 0 && (!*name || *name == '.') ? "model" : "", name);
    return pt_text_string(text);
}

static bool describe_outputs(struct export *export, const struct pt_options *options,
                             struct pt_findings *findings)
{
    export->shared_name.findings = findings;
    const char *shared_name = name_without_types(options, &export->shared_name);
    const char *stock = options->like ? pt_resolve_path(options->like, &export->arena) : NULL;
    bool ok = export->model_name && !export->shared_name.failed && (stock || !options->like);
    for (size_t i = 0; i < PT_MAX(options->type_count, (size_t)1); i++) {
        export->paths[i].findings = findings;
        export->outputs[i] = (struct pt_export_options){
            .writer = options->to,
            .recipe = options->types[i].recipe,
            .overrides = options->overrides,
            .override_count = options->override_count,
            .size = options->size,
            .bits = options->bits,
            .imatrix = options->imatrix ? &export->imatrix : NULL,
            .no_estimate = options->no_estimate,
            .exact = options->exact,
            .stock = stock,
            .float32_chunks = options->float32_chunks,
            .no_tokenizer = options->no_tokenizer,
            .pre = options->pre,
            .pooling = options->pooling,
            .split_size = options->split_size,
            .model_name = export->model_name,
            .tokenizer = options->tokenizer,
            .chat_template = options->chat_template,
            .edits = options->edits,
            .edit_count = options->edit_count,
            .no_projector = options->no_mmproj,
            .shared_name = shared_name,
            .projector = export->projector.reader ? &export->projector : NULL,
            .path = name_output(options->output, options->is_for_job ? "" : options->types[i].spelling,
                                &export->paths[i]),
            .force = options->force,
            .dry_run = options->dry_run,
            .superseded = options->superseded,
            .spares_unlisted = options->spares_unlisted,
            .cpu = options->cpu,
            .next = i + 1 < options->type_count ? &export->outputs[i + 1] : NULL};
        ok &= !export->paths[i].failed;
    }
    return ok && (!options->imatrix || pt_open_imatrix(&export->imatrix, options->imatrix, findings));
}

static void note_misleading_name(const struct pt_plan *plan)
{
    const struct pt_recipe *named = pt_recipes;
    while (named->name &&
           !(pt_is_searched(named->base) && strcasestr(pt_last_name(plan->options.path), named->name)))
        named++;
    const struct pt_type_info *most = pt_type_info(pt_plan_main_type(plan));
    if (named->name && plan->options.writer->stores_blocks && !plan->options.recipe &&
        most->block_elements == 1)
        pt_report(plan->pack->findings, PT_ASSUMED_SETTING, plan->options.path, NULL,
                  "is mostly %s, whatever its name says; to quantise it, add --type %s", most->name,
                  named->name);
}

static void run(struct pt_outcome *outcome)
{
    const struct pt_options *options = outcome->options;
    struct export *export = pt_alloc(outcome->findings, 1, sizeof *export);
    outcome->result = export;
    if (!export)
        return;
    export->arena.findings = outcome->findings;
    export->model_name = pt_name_model(&outcome->pack, options->operands[0], &export->arena);
    if (!pt_open_projector(&export->projector, outcome) ||
        !describe_outputs(export, options, outcome->findings))
        return;
    struct pt_plan *plan = &export->plan;
    struct pt_progress *progress = outcome->run->progress_context;
    const char *activity = progress->activity;
    progress->activity = options->is_for_job ? activity : "planning";
    struct pt_adapting_request request = {options->operands[0], options->adapter, options->base,
                                          .how = {.no_family_rules = options->no_family_rules,
                                                  .no_origin = options->no_origin,
                                                  .descriptions = options->descriptions},
                                          .is_selected = options->select != NULL};
    const struct pt_pack *pack =
        pt_begin_adapting(&export->adapting, &outcome->pack, outcome->run, request, export->outputs);
    bool ok = pack && pt_plan_export(plan, pack, outcome->run, export->outputs[0]) && options->output;
    progress->activity = activity;
    if (ok)
        note_misleading_name(plan);
    if (ok)
        pt_write_export(plan, options->dry_run ? NULL : &outcome->proof);
    outcome->wrote = plan->is_written;
    if (!plan->complete)
        return;
    outcome->output_bytes = pt_export_bytes(plan);
    if (ok)
        name_first_file(outcome, plan);
}

static const struct pt_plan *complete_plan(const struct pt_outcome *outcome)
{
    const struct pt_plan *plan = outcome->result;
    return plan && plan->complete ? plan : NULL;
}

/* The plan is all that a dry run finds. */
static void print_answer(const struct pt_outcome *outcome)
{
    const struct pt_plan *first = complete_plan(outcome);
    if (!first || !pt_findings_ok(outcome->findings))
        return;
    pt_print_checksums(outcome);
    pt_print_adapter(&((const struct export *)first)->adapting);
    pt_print_outputs(first);
    for (const struct pt_plan *plan = first; plan && outcome->options->dry_run; plan = plan->next)
        pt_print_plan(plan);
}

static void print_details(const struct pt_outcome *outcome)
{
    const struct pt_plan *first = complete_plan(outcome);
    for (const struct pt_plan *plan = first; plan && !outcome->options->dry_run; plan = plan->next)
        pt_print_plan(plan);
    pt_print_proofs(outcome);
    for (const struct pt_plan *plan = first; plan && plan->is_written; plan = plan->next)
        pt_print_rounding(plan);
}

static void describe_success(const struct pt_outcome *outcome, struct pt_text *text)
{
    if (outcome->wrote)
        pt_describe_written(outcome, text);
    else
        pt_text_add(text, "a dry run; nothing was written");
    pt_describe_projector(outcome->result, text);
    pt_describe_losses(outcome->result, text);
}

static void write_json(const struct pt_outcome *outcome, struct pt_json_writer *json)
{
    const struct pt_plan *plan = complete_plan(outcome);
    if (!plan)
        return;
    pt_write_adapter_json(&((const struct export *)plan)->adapting, json);
    if (!plan->next) {
        pt_write_plan_json(plan, "export", json);
        return;
    }
    pt_json_open_array(json, "exports");
    for (; plan; plan = plan->next)
        pt_write_plan_json(plan, NULL, json);
    pt_json_close_array(json);
}

static void free_result(void *result)
{
    struct export *export = result;
    pt_plan_free(&export->plan);
    pt_adapting_free(&export->adapting);
    pt_imatrix_free(&export->imatrix);
    pt_arena_free(&export->arena);
    pt_pack_free(&export->projector);
    pt_text_free(&export->shared_name);
    for (size_t i = 0; i < PT_MAX_TYPES; i++)
        pt_text_free(&export->paths[i]);
    free(export);
}

const struct pt_command pt_export_command = {
    .name = "export",
    .operands = "PACK",
    .output = "OUT",
    .option_groups =
        PT_OPTIONS_OUTPUT | PT_OPTIONS_PROOF | PT_OPTIONS_ORIGIN | PT_OPTIONS_EXPORT | PT_OPTIONS_RULES,
    .summary = "convert or quantise: GGUF, safetensors, q4nx",
    .description = "Writes a GGUF file that llama.cpp runs, or a folder that transformers loads, in\n"
                   "the pass that proves the pack. By default no tensor is quantised, and one that\n"
                   "already is goes into the smallest GGUF block type that holds its values, or else\n"
                   "F16. --size finds the best mix of types for a size. --type takes f32, f16, bf16,\n"
                   "or recipes of llama-quantize, which share one reading of the pack:\n"
                   "  q8_0 q6_k q5_k_m q5_k_s q5_1 q5_0 q4_k_m q4_k_s q4_1 q4_0 iq4_nl iq4_xs\n"
                   "  q3_k_l q3_k_m q3_k_s iq3_m iq3_s iq3_xs iq3_xxs q2_k q2_k_s\n"
                   "--to q4nx writes a folder for the Ryzen AI NPU, from Llama, Qwen2 or Qwen3.\n"
                   "FastFlowLM runs it with the kernels of the stock model that --like names.\n",
    .examples = "  packtool export SmolLM2-135M-Instruct/ --type q4_k_m -o smol.gguf\n"
                "  packtool export model/ --type Q4_K_M,Q8_0 --imatrix i.gguf -o m-{type}.gguf\n"
                "  packtool export model/ --size 7G --tensor-type token_embd=q8_0 -o m.gguf\n"
                "  packtool export Qwen2.5-7B-NPU/ -o qwen.gguf --exact\n"
                "  packtool export model-Q4_K_M.gguf --to safetensors -o model/\n"
                "  packtool export m.gguf --chat-template fixed.jinja -o fixed.gguf\n"
                "  packtool export base/ --adapter lora/ --type q4_k_m -o tuned.gguf\n"
                "  packtool export lora/ --base base/ -o lora.gguf\n"
                "  packtool export tuned/ --to q4nx --like models/Qwen3-4B-NPU2 -o Tuned-NPU2\n"
                "  packtool export model.pack --to gguf --dry-run\n",
    .activity = "exporting",
    .check_options = check_options,
    .run = run,
    .describe_success = describe_success,
    .print_answer = print_answer,
    .print_details = print_details,
    .write_json = write_json,
    .free_result = free_result,
};
