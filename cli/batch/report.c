/* What the reports share, and their files. */
#include "cli/batch/report.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/output_steps.h"
#include "cli/batch/files.h"
#include "cli/terminal.h"

struct pt_tally pt_tally_batch(const struct pt_batch *batch)
{
    struct pt_tally tally = {.status = batch->findings->status};
    bool is_damaged = false;
    for (size_t i = 0; i < batch->share.count; i++) {
        const struct pt_job *job = batch->share.items[i];
        tally.of[job->action]++;
        if (job->action == PT_FAILED)
            tally.status = PT_MAX(tally.status, job->findings->status);
        is_damaged |= job->findings->status == PT_STATUS_DAMAGED;
    }
    /* Whoever verifies a cache asks for damage, which a pack in an unknown format must not hide. */
    if (pt_only_verifies(batch) && is_damaged && tally.status != PT_STATUS_ERROR)
        tally.status = PT_STATUS_DAMAGED;
    return tally;
}

static const char *action_text(const struct pt_batch *batch, enum pt_action action)
{
    static const char *const texts[] = {"not run", "written", "up to date", "failed", "ok"};
    return action == PT_NOT_RUN && batch->options->dry_run ? "listed" : texts[action];
}

const char *pt_job_result(const struct pt_batch *batch, const struct pt_job *job)
{
    return job->action == PT_FAILED ? pt_status_name(job->findings->status) : action_text(batch, job->action);
}

const char *pt_job_lock_state(const struct pt_job *job)
{
    static const char *const names[] = {NULL, "matched", "added", "updated", "mismatch"};
    bool was_not_saved =
        job->action == PT_FAILED && (job->lock_state == PT_LOCK_ADDED || job->lock_state == PT_LOCK_UPDATED);
    return was_not_saved ? NULL : names[job->lock_state];
}

bool pt_has_faults(const struct pt_findings *findings)
{
    return !pt_findings_ok(findings) || pt_first_finding(findings, PT_SEVERITY_WARNING);
}

const char *pt_new_advice(const struct pt_finding *finding, const char *given[PT_CODE_COUNT])
{
    const char *advice = pt_finding_advice(finding);
    if (!advice || (given[finding->code] && pt_equal(given[finding->code], advice)))
        return NULL;
    given[finding->code] = advice;
    return advice;
}

void pt_describe_tally(const struct pt_batch *batch, struct pt_text *text)
{
    static const enum pt_action order[] = {PT_VERIFIED, PT_WRITTEN, PT_SKIPPED, PT_FAILED, PT_NOT_RUN};
    struct pt_tally tally = pt_tally_batch(batch);
    pt_text_format(text, "%s pack%s", pt_grouped(batch->share.count).text, pt_plural(batch->share.count));
    if (batch->options->shard)
        pt_text_format(text, " in shard %u/%u", batch->options->shard, batch->options->shard_count);
    const char *joint = ": ";
    for (size_t i = 0; i < PT_COUNT(order); i++) {
        if (tally.of[order[i]] == 0)
            continue;
        pt_text_format(text, "%s%s %s", joint, pt_grouped(tally.of[order[i]]).text,
                       action_text(batch, order[i]));
        joint = ", ";
    }
}

/* GitHub's commands all add to a step's summary, so this one does too. */
static bool is_step_summary(const char *path)
{
    const char *summary = getenv("GITHUB_STEP_SUMMARY");
    return summary && pt_equal(summary, path);
}

static bool starts_with(const char *path, const char *start, struct pt_findings *findings)
{
    struct pt_file file;
    if (!pt_file_open(&file, AT_FDCWD, path, findings))
        return false;
    char *head = pt_file_load(&file, 0, PT_MIN(file.size, strlen(start)), findings);
    bool ok =
        head && (file.size == 0 || pt_equal(head, start) ||
                 pt_fail_advised(findings, PT_BAD_OUTPUT, "Give --junit or --markdown another name.", path,
                                 NULL, "is not an earlier report of this kind, so it is not replaced"));
    free(head);
    pt_file_close(&file);
    return ok;
}

static bool check_report_file(struct pt_batch *batch, const char *path, const char *start)
{
    if (!path || is_step_summary(path))
        return true;
    const char *folder = pt_output_parent(path, &batch->arena);
    struct stat status;
    return folder && pt_make_folders(folder, &batch->arena) &&
           pt_output_check_replaceable(&(struct pt_destination){.force = true}, path, batch->findings) &&
           (stat(path, &status) != 0 || starts_with(path, start, batch->findings));
}

bool pt_check_report_files(struct pt_batch *batch)
{
    return check_report_file(batch, batch->options->junit, PT_JUNIT_START) &&
           check_report_file(batch, batch->options->markdown, PT_MARKDOWN_START);
}

static void append_to_file(const char *path, const struct pt_text *text)
{
    FILE *file = fopen(path, "ae");
    bool written = file && fprintf(file, "\n%s", pt_text_string(text)) >= 0;
    if (!file || fclose(file) != 0 || !written)
        pt_report_errno(text->findings, path, "write it");
}

static void write_report_file(struct pt_batch *batch, const char *path, const char *start,
                              void (*format)(const struct pt_batch *batch, struct pt_text *text))
{
    /* Checked again: under another spelling, the path may be that of a file that this run has written. */
    if (!path || !check_report_file(batch, path, start))
        return;
    struct pt_text text = {.findings = batch->findings};
    format(batch, &text);
    if (!text.failed && is_step_summary(path))
        append_to_file(path, &text);
    else
        pt_replace_file(path, false, &text);
    pt_text_free(&text);
}

void pt_write_report_files(struct pt_batch *batch)
{
    write_report_file(batch, batch->options->markdown, PT_MARKDOWN_START, pt_format_markdown);
    write_report_file(batch, batch->options->junit, PT_JUNIT_START, pt_format_junit);
}
