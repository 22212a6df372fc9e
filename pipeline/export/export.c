#include "pipeline/export/export.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/output_steps.h"
#include "formats/files/superseded.h"
#include "pipeline/export/pass.h"
#include "pipeline/export/replacement.h"
#include "pipeline/open/companion_checks.h"
#include "pipeline/prove/pack_proof.h"

static bool is_one_file(const struct pt_plan *plan)
{
    return plan->options.writer->extension && plan->files.count == 1;
}

/* Where the planned files go. */
struct landing {
    struct pt_destination destination;
    struct pt_file *files;
};

/* What the export reads besides its pack. */
static bool add_other_inputs(struct pt_plan *plan, struct pt_destination *destination)
{
    const struct pt_export_options *options = &plan->options;
    const struct pt_replacement *replacement = plan->replacement;
    const struct pt_pack *others[] = {options->projector, options->second_pack};
    struct pt_arena *arena = &plan->arena;
    bool ok = (!options->imatrix || pt_add_inputs(destination, &options->imatrix->file, 1, arena)) &&
              (!replacement ||
               pt_add_inputs(destination, replacement->inputs.items, replacement->inputs.count, arena));
    for (size_t i = 0; ok && i < PT_COUNT(others); i++)
        ok = !others[i] ||
             pt_add_inputs(destination, others[i]->map.files.items, others[i]->map.files.count, arena);
    return ok;
}

/* The parts of a split file go beside the name that was given. */
static bool find_landing(struct pt_plan *plan, struct landing *landing)
{
    const struct pt_export_options *options = &plan->options;
    const char *folder =
        options->writer->extension ? pt_output_parent(options->path, &plan->arena) : options->path;
    landing->destination =
        pt_destination_for(plan->pack, is_one_file(plan) ? options->path : folder, options->force);
    landing->destination.among_others = options->writer->extension && !is_one_file(plan);
    landing->files = pt_arena_alloc(&plan->arena, plan->files.count, sizeof *landing->files);
    if (!folder || !landing->files || !add_other_inputs(plan, &landing->destination))
        return false;
    for (size_t i = 0; i < plan->files.count; i++)
        landing->files[i] =
            (struct pt_file){.name = plan->files.items[i].name, .size = plan->files.items[i].size};
    return pt_find_superseded(&landing->destination, folder, landing->files, plan->files.count,
                              (struct pt_earlier_files){options->superseded, options->spares_unlisted},
                              &plan->arena);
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
    if (options->writer->extension && pt_ends_with(options->path, "/"))
        return pt_fail(plan->pack->findings, PT_BAD_OUTPUT, options->path, NULL,
                       "names a folder, and the output is a file");
    /* A real run looks once it has cleared away what a killed one left. */
    struct landing landing;
    return !options->dry_run ||
           (find_landing(plan, &landing) &&
            pt_output_check_space(landing.destination.path, pt_plan_bytes(plan), &plan->arena));
}

/* A dry run of a larger pack, or of one on the Hub, reads only a sample. */
#define MOST_BYTES_OF_A_DRY_RUN ((uint64_t)2 << 30)

/* A tokenizer fills most of a header, and twenty types must not hold it twenty times. What comes
 * before it differs only in its counts. */
static bool borrow_head(struct pt_planned_file *file, const struct pt_planned_file *lender)
{
    enum { COUNTS_END = 32 };
    const struct pt_text *head = &file->head;
    size_t end = COUNTS_END;
    while (end < PT_MIN(head->size, lender->head.size) && head->data[end] == lender->head.data[end])
        end++;
    if (end == COUNTS_END)
        return true;
    struct pt_text rest = {.findings = head->findings};
    pt_text_append(&rest, head->data, COUNTS_END);
    pt_text_append(&rest, head->data + end, head->size - end);
    pt_text_free(&file->head);
    file->head = rest;
    file->borrowed.bytes = lender->head.data + COUNTS_END;
    file->borrowed.at = COUNTS_END;
    file->borrowed.size = end - COUNTS_END;
    return !rest.failed;
}

static bool make_plan(struct pt_plan *plan)
{
    const struct pt_pack *pack = plan->pack;
    pt_encoders_init(&plan->encoders, plan->options.cpu);
    plan->arena.findings = pack->findings;
    plan->last_earlier_finding = pack->findings->last;
    if (!pack->source_reader->read)
        return pt_fail_advised(pack->findings, PT_NOT_EXPORTABLE, "Use the release that imported it.", NULL,
                               NULL,
                               "the pack was imported from the format %s, which this release does not know",
                               pack->container->source_format);
    if (pack->tensors.count == 0)
        return pt_fail_advised(pack->findings, PT_NOT_EXPORTABLE, "Name a pack with weights.", NULL, NULL,
                               "the pack holds no tensors");
    plan->complete =
        (!pack->source_reader->check_exportable || pack->source_reader->check_exportable(pack)) &&
        pt_check_quantisation(plan) && plan->options.writer->plan(plan);
    if (pack->findings->status != PT_STATUS_ERROR && !plan->previous && !plan->options.sizes_only)
        pt_check_companions(pack, plan->options.no_tokenizer ? PT_CHECK_ALL_BUT_TOKENIZER : PT_CHECK_ALL);
    plan->complete &= pt_findings_ok(pack->findings);
    /* The first plan has said all that there is to say of the pack. */
    if (plan->complete && plan->previous)
        pt_forget_findings_after(pack->findings, plan->last_earlier_finding);
    if (plan->complete)
        note_large_files(plan);
    return plan->complete;
}

static bool make_plans(struct pt_plan *first, const struct pt_pack *pack, const struct pt_run *run,
                       struct pt_export_options options, struct pt_replacement *replacement, bool may_guess)
{
    *first = (struct pt_plan){pack, run, options, replacement, .may_guess = may_guess};
    bool ok = make_plan(first);
    for (struct pt_plan *plan = first; ok && plan->options.next; plan = plan->next) {
        plan->next = pt_alloc(pack->findings, 1, sizeof *plan);
        if (plan->next)
            *plan->next = (struct pt_plan){
                pack, run, *plan->options.next, replacement, .may_guess = may_guess, .previous = plan};
        ok = plan->next && make_plan(plan->next) && borrow_head(plan->next->files.items, first->files.items);
    }
    first->complete = ok;
    for (struct pt_plan *plan = first; ok && options.path && plan; plan = plan->next)
        ok = check_destination(plan);
    /* Each output's own check overlooks the others. */
    return ok && (!options.path || !first->next ||
                  pt_output_check_space(options.path, pt_export_bytes(first), &first->arena));
}

uint64_t pt_export_bytes(const struct pt_plan *plan)
{
    uint64_t bytes = 0;
    for (; plan; plan = plan->next)
        bytes += pt_plan_bytes(plan);
    return bytes;
}

bool pt_plan_export(struct pt_plan *plan, const struct pt_pack *pack, const struct pt_run *run,
                    struct pt_export_options options)
{
    if (!options.sizes_only)
        pt_pack_hold_sides(pack);
    bool is_dry = pt_is_dry(&options);
    uint64_t bytes = pt_file_map_bytes(&pack->map);
    struct pt_replacement *replacement = NULL;
    bool ok = pt_replace_sides(&replacement, pack, &options);
    *plan = (struct pt_plan){pack, run, options, .replacement = replacement};
    ok = ok && make_plans(plan, replacement ? &replacement->pack : pack, run, options, replacement,
                          !is_dry || options.sizes_only || pack->on_hub || bytes > MOST_BYTES_OF_A_DRY_RUN);
    size_t guesses = 0;
    for (size_t i = 0; ok && is_dry && i < plan->targets.count; i++)
        guesses += plan->targets.items[i].is_guessed;
    if (guesses)
        pt_report(
            pack->findings, PT_ASSUMED_SETTING, NULL, NULL,
            "a sample chose the type of %zu tensor%s; the export checks every value, and may choose again",
            guesses, pt_plural(guesses));
    return ok;
}

/* One of the two is in use. */
struct output {
    struct pt_plan *plan;
    struct pt_output_file file;
    struct pt_output_folder folder;
};

/* Sets the output's plan once there is anything to close. */
static bool open_output(struct output *output, struct pt_plan *plan)
{
    struct pt_findings *findings = plan->pack->findings;
    struct landing landing;
    if (!find_landing(plan, &landing))
        return false;
    output->plan = plan;
    landing.destination.is_swept = plan->run->output_is_swept;
    if (!is_one_file(plan)) {
        bool ok = pt_output_folder_open(&output->folder, landing.destination, landing.files,
                                        plan->files.count, findings);
        plan->sinks = output->folder.sinks;
        return ok;
    }
    const struct pt_sink *sink = plan->sinks = &output->file.sink;
    return pt_output_file_open(&output->file, landing.destination, findings) &&
           pt_sink_check_space(sink, pt_plan_bytes(plan), findings) &&
           (ftruncate(sink->fd, (off_t)pt_plan_bytes(plan)) == 0 ||
            pt_fail_errno(findings, sink->name, "create it"));
}

static void close_output(struct output *output)
{
    output->plan->sinks = NULL;
    if (is_one_file(output->plan))
        pt_output_file_close(&output->file);
    else
        pt_output_folder_close(&output->folder);
}

static bool write_head(const struct pt_planned_file *file, const struct pt_sink *sink,
                       struct pt_findings *findings)
{
    const char *own = pt_text_string(&file->head);
    size_t at = file->borrowed.at;
    return pt_sink_write(sink, 0, own, at, findings) &&
           pt_sink_write(sink, at, file->borrowed.bytes, file->borrowed.size, findings) &&
           pt_sink_write(sink, at + file->borrowed.size, own + at, file->head.size - at, findings);
}

static bool fill_files(struct pt_plan *first, struct pt_proof *proof)
{
    const struct pt_pack *pack = first->pack;
    for (const struct pt_plan *plan = first; plan; plan = plan->next) {
        for (size_t i = 0; i < plan->files.count; i++) {
            const struct pt_planned_file *file = &plan->files.items[i];
            if (file->copy_of ? !pt_copy_side(pack, plan->run, file->copy_of, &plan->sinks[i])
                              : !write_head(file, &plan->sinks[i], pack->findings))
                return false;
        }
    }
    const struct pt_imatrix *imatrix = first->options.imatrix;
    return pt_write_targets(first, proof) && pt_check_sources_unchanged(pack) &&
           (!first->options.second_pack || pt_check_sources_unchanged(first->options.second_pack)) &&
           (!imatrix || pt_file_check_unchanged(&imatrix->file, pack->findings));
}

/* No output is named before all are whole. */
static bool write_as_planned(struct pt_plan *first, struct pt_proof *proof)
{
    size_t count = 1;
    for (const struct pt_plan *plan = first->next; plan; plan = plan->next)
        count++;
    struct output *outputs = pt_alloc(first->pack->findings, count, sizeof *outputs);
    if (!outputs)
        return false;
    bool ok = true;
    struct output *output = outputs;
    for (struct pt_plan *plan = first; ok && plan; plan = plan->next)
        ok = open_output(output++, plan);
    ok = ok && (!proof || fill_files(first, proof));
    for (output = outputs; output < outputs + count && output->plan; output++) {
        ok = ok && (!proof || (is_one_file(output->plan) ? pt_output_file_commit(&output->file)
                                                         : pt_output_folder_commit(&output->folder)));
        output->plan->is_written = ok && proof;
        close_output(output);
    }
    free(outputs);
    return ok;
}

bool pt_write_export(struct pt_plan *plan, struct pt_proof *proof)
{
    bool ok = write_as_planned(plan, proof);
    if (ok || !plan->guessed_wrong || !pt_findings_ok(plan->pack->findings))
        return ok;
    struct pt_plan guess = *plan;
    pt_forget_findings_after(plan->pack->findings, plan->last_earlier_finding);
    pt_proof_free(proof);
    *proof = (struct pt_proof){0};
    plan->replacement = NULL;
    pt_plan_free(plan);
    ok = make_plans(plan, guess.pack, guess.run, guess.options, guess.replacement, false);
    for (struct pt_plan *each = plan; each; each = each->next)
        each->was_revised = true;
    return ok && write_as_planned(plan, proof);
}
