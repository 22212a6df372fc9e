#include "formats/export/export.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/output_steps.h"
#include "formats/export/pass.h"
#include "formats/pack_io.h"
#include "formats/source/part_name.h"

static bool is_one_file(const struct pt_plan *plan)
{
    return plan->options.to_gguf && plan->files.count == 1;
}

/* The parts of a split file go beside the name that was given. */
static struct pt_destination destination_of(struct pt_plan *plan)
{
    bool beside = plan->options.to_gguf && !is_one_file(plan);
    const char *path = beside ? pt_output_parent(plan->options.path, &plan->arena) : plan->options.path;
    struct pt_destination destination = pt_destination_for(plan->pack, path, plan->options.force);
    destination.among_others = beside;
    return destination;
}

static bool is_planned(const struct pt_plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->files.count; i++) {
        if (pt_equal(plan->files.items[i].name, name))
            return true;
    }
    return false;
}

static bool will_go(const void *context, const char *name)
{
    const struct pt_plan *plan = context;
    return is_planned(plan, name) ||
           (plan->options.superseded && pt_is_one_of(name, plan->options.superseded));
}

/* Each part's name has the number of parts, so llama.cpp never mixes two sets; but a user may load the older.
 */
static void note_earlier_parts(struct pt_plan *plan, const char *path)
{
    struct pt_part_name ours;
    struct pt_findings ignored; /* writing will report a folder that is at fault */
    pt_findings_init(&ignored, NULL);
    struct pt_arena arena = {.findings = &ignored};
    struct pt_folder folder;
    bool ok = pt_folder_open(&folder, path, &arena) && pt_parse_part_name(plan->files.items[0].name, &ours);
    for (size_t i = 0; ok && i < folder.entries.count; i++) {
        struct pt_part_name other;
        if (pt_parse_part_name(folder.entries.items[i].name, &other) && other.number == 1 &&
            other.total != ours.total && other.prefix_length == ours.prefix_length &&
            strncmp(other.name, ours.name, (size_t)ours.prefix_length) == 0)
            pt_report(plan->pack->findings, PT_LEFT_OUT, other.name, NULL,
                      "starts an earlier set of parts, which this export does not replace");
    }
    pt_folder_close(&folder);
    pt_arena_free(&arena);
    if (ignored.out_of_memory.message)
        pt_report_no_memory(plan->pack->findings);
    pt_findings_free(&ignored);
}

static void note_large_files(const struct pt_plan *plan)
{
    const struct pt_planned_file *largest = plan->files.items;
    for (size_t i = 1; i < plan->files.count; i++)
        largest = plan->files.items[i].size > largest->size ? &plan->files.items[i] : largest;
    if (plan->options.split_size && largest->size > plan->options.split_size)
        pt_report(plan->pack->findings, PT_OVERSIZE_PART, largest->name, NULL,
                  "has %" PRIu64 " bytes, more than --split-size, as no tensor or tokenizer is cut",
                  largest->size);
}

static bool check_destination(struct pt_plan *plan)
{
    const struct pt_export_options *options = &plan->options;
    struct pt_findings *findings = plan->pack->findings;
    struct pt_destination destination = destination_of(plan);
    if (!destination.path)
        return false;
    if (options->to_gguf && pt_ends_with(options->path, "/"))
        return pt_fail(findings, PT_BAD_OUTPUT, options->path, NULL,
                       "names a folder, and the output is a file");
    if (!options->to_gguf && options->force &&
        !pt_check_no_stale_files(options->path, will_go, plan, findings))
        return false;
    if (destination.among_others && !options->superseded)
        note_earlier_parts(plan, destination.path);
    /* A real run looks once it has cleared away what a killed one left. */
    return !options->dry_run || pt_output_check_space(destination.path, pt_plan_bytes(plan), &plan->arena);
}

bool pt_plan_export(struct pt_plan *plan, const struct pt_pack *pack, const struct pt_run *run,
                    struct pt_export_options options)
{
    *plan = (struct pt_plan){.pack = pack, .run = run, .options = options, .arena.findings = pack->findings};
    pt_encoders_init(&plan->encoders, options.cpu);
    if (pack->tensors.count == 0)
        return pt_fail_advised(pack->findings, PT_NOT_EXPORTABLE, "Name a pack with weights.", NULL, NULL,
                               "the pack holds no tensors");
    plan->complete =
        pt_check_quantisation(plan) && (options.to_gguf ? pt_plan_gguf : pt_plan_safetensors)(plan);
    if (plan->complete)
        note_large_files(plan);
    return plan->complete && (!options.path || check_destination(plan));
}

static bool fill_files(struct pt_plan *plan, const struct pt_sink *sinks, struct pt_proof *proof)
{
    for (size_t i = 0; i < plan->files.count; i++) {
        const struct pt_text *head = &plan->files.items[i].head;
        if (!pt_sink_write(&sinks[i], 0, head->data, head->size, plan->pack->findings))
            return false;
    }
    return pt_write_targets(plan, sinks, proof) && pt_check_sources_unchanged(plan->pack);
}

static bool write_file(struct pt_plan *plan, struct pt_proof *proof)
{
    struct pt_findings *findings = plan->pack->findings;
    struct pt_output_file output;
    bool ok = pt_output_file_open(&output, destination_of(plan), findings) &&
              pt_sink_check_space(&output.sink, pt_plan_bytes(plan), findings) &&
              (ftruncate(output.sink.fd, (off_t)pt_plan_bytes(plan)) == 0 ||
               pt_fail_errno(findings, output.sink.name, "create it")) &&
              (!proof || (fill_files(plan, &output.sink, proof) && pt_output_file_commit(&output)));
    pt_output_file_close(&output);
    return ok;
}

static bool write_folder(struct pt_plan *plan, struct pt_proof *proof)
{
    struct pt_destination destination = destination_of(plan);
    struct pt_file *files = pt_arena_alloc(&plan->arena, plan->files.count, sizeof *files);
    if (!files || !destination.path)
        return false;
    for (size_t i = 0; i < plan->files.count; i++)
        files[i] = (struct pt_file){.name = plan->files.items[i].name, .size = plan->files.items[i].size};
    struct pt_output_folder output;
    bool ok = pt_output_folder_open(&output, destination, files, plan->files.count, plan->pack->findings) &&
              (!proof || (fill_files(plan, output.sinks, proof) && pt_output_folder_commit(&output)));
    pt_output_folder_close(&output);
    return ok;
}

bool pt_write_export(struct pt_plan *plan, struct pt_proof *proof)
{
    return (is_one_file(plan) ? write_file : write_folder)(plan, proof);
}
