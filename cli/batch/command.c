#include <errno.h>

#include "base/output_steps.h"
#include "cli/batch/files.h"
#include "cli/batch/report.h"
#include "cli/command.h"
#include "cli/progress.h"

static bool check_options(const struct pt_options *options, struct pt_findings *findings)
{
    if (options->to)
        pt_export_command.check_options(options, findings);
    else if (pt_export_option_given(options))
        pt_report(findings, PT_USAGE, NULL, NULL, "%s needs --to gguf, --to safetensors or --to q4nx",
                  pt_export_option_given(options));
    if (options->update_lock && !options->lock)
        pt_report(findings, PT_USAGE, NULL, NULL, "--update-lock needs --lock FILE");
    const char *const names[] = {"--lock", "--junit", "--markdown", "-o"};
    const char *const paths[] = {options->lock, options->junit, options->markdown, options->output};
    for (size_t i = 0; i < PT_COUNT(paths); i++) {
        if (paths[i] && paths[i] != options->output &&
            (pt_equal(paths[i], "-") || pt_ends_with(paths[i], "/")))
            pt_report(findings, PT_USAGE, NULL, NULL, "%s needs a file's path, not \"%s\"", names[i],
                      paths[i]);
        for (size_t j = 0; paths[i] && j < i; j++) {
            if (paths[j] && pt_equal(paths[i], paths[j]))
                pt_report(findings, PT_USAGE, NULL, NULL, "%s and %s need a path each", names[j], names[i]);
        }
    }
    return pt_findings_ok(findings);
}

/* A folder that is not there yet holds no earlier outputs, and so needs no absolute path until it is made. */
static bool locate_outputs(struct pt_batch *batch)
{
    const char *path = batch->options->output;
    char *real = path ? realpath(path, NULL) : NULL;
    if (!real)
        return !path || errno == ENOENT || errno == ENOTDIR ||
               pt_fail_errno(batch->findings, path, "open it");
    batch->folder = pt_arena_string(&batch->arena, real);
    free(real);
    return batch->folder != NULL;
}

/* The folder is made before the search: another shard may be filling it by the time that the search gets
 * there. */
static bool prepare(struct pt_batch *batch)
{
    const struct pt_options *options = batch->options;
    bool has_outputs = !options->dry_run && !pt_only_verifies(batch);
    if (has_outputs && !pt_make_folders(options->output, &batch->arena))
        return false;
    if (!locate_outputs(batch) || !pt_gather_jobs(batch) || !pt_name_jobs(batch) || !pt_take_share(batch))
        return false;
    if (!has_outputs)
        return true;
    const char *records = pt_output_join(options->output, PT_RECORD_FOLDER, &batch->arena);
    if (!records || !pt_load_lock(batch) || !pt_make_folders(records, &batch->arena))
        return false;
    batch->is_swept = pt_is_swept(options->output) && pt_is_swept(records);
    return (batch->folder ||
            pt_fail(batch->findings, PT_IO_ERROR, options->output, NULL, "was removed meanwhile")) &&
           pt_find_held_entries(batch);
}

static void run_jobs(struct pt_batch *batch)
{
    pt_print_table_head(batch);
    pt_catch_signals();
    for (size_t i = 0; i < batch->share.count; i++) {
        if (pt_signal_was_caught()) {
            size_t left = batch->share.count - i;
            pt_report(batch->findings, PT_INTERRUPTED, NULL, NULL, "interrupted with %zu pack%s left", left,
                      pt_plural(left));
            break;
        }
        struct pt_job *job = batch->share.items[i];
        if (!batch->options->dry_run || !job->path)
            pt_run_job(batch, job, i + 1);
        pt_print_table_row(batch, job);
    }
    pt_gpu_close(batch->gpu);
    pt_listing_free(&batch->listing);
}

static void free_batch(struct pt_batch *batch)
{
    for (size_t i = 0; i < batch->jobs.count; i++)
        pt_findings_free(batch->jobs.items[i].findings);
    free(batch->jobs.items);
    free(batch->share.items);
    free(batch->held.items);
    free(batch->locked.items);
    pt_arena_free(&batch->arena);
}

enum pt_status pt_run_batch(const struct pt_options *options, struct pt_findings *findings)
{
    double started = pt_seconds_now();
    struct pt_batch batch = {.options = options, .findings = findings, .arena.findings = findings};
    bool may_write = !options->dry_run && pt_check_report_files(&batch);
    if ((may_write || options->dry_run) && prepare(&batch)) {
        run_jobs(&batch);
        if (may_write)
            pt_save_lock(&batch);
    }
    batch.seconds = pt_seconds_now() - started;
    pt_point_to_own_help(options->command, findings);
    if (may_write)
        pt_write_report_files(&batch);
    (options->json ? pt_print_batch_json : pt_print_table_end)(&batch);
    enum pt_status status = pt_tally_batch(&batch).status;
    free_batch(&batch);
    return status;
}

const struct pt_command pt_batch_command = {
    .name = "batch",
    .operands = "LIST|DIR",
    .output = "DIR",
    .option_groups = PT_OPTIONS_OUTPUT | PT_OPTIONS_PROOF | PT_OPTIONS_ORIGIN | PT_OPTIONS_EXPORT |
                     PT_OPTIONS_FILES | PT_OPTIONS_RULES | PT_OPTIONS_BATCH,
    .summary = "import or export many packs, for CI",
    .description = "Imports every pack under DIR, or under each path of LIST (one a line; - is\n"
                   "stdin), as NAME.pack; with --to, exports it. One failure does not stop the\n"
                   "rest, and the exit status is the highest of the packs'. A rerun skips the\n"
                   "outputs that are whole and still match their source, unless --force is given.\n"
                   "--dry-run lists the packs.\n",
    .examples = "  packtool batch models/ -o packs/\n"
                "  packtool batch models.txt -o packs/ --lock models.lock --junit report.xml\n"
                "  packtool batch models/ -o gguf/ --to gguf --type q8_0 --shard 2/4\n",
    .check_options = check_options,
    .run_many = pt_run_batch,
};
