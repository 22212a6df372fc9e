/* The text report. */
#include "cli/batch/report.h"
#include "cli/report.h"
#include "cli/terminal.h"
#include "formats/container/container.h"
#include "pipeline/open/hub_cache.h"

/* The name comes last, so that a long one pushes no other column aside. */
enum {
    RESULT_WIDTH = 11,
    BYTES_WIDTH = 8,
    CHECKSUMS_WIDTH = 9,
    NAME_AT = RESULT_WIDTH + BYTES_WIDTH + CHECKSUMS_WIDTH + 6
};

static bool has_table(const struct pt_batch *batch)
{
    return !batch->options->json && !batch->options->quiet;
}

void pt_print_table_head(const struct pt_batch *batch)
{
    if (!has_table(batch) || batch->share.count == 0)
        return;
    printf("%s%-*s  %*s  %-*s  pack%s\n", pt_style(stdout, PT_STYLE_BOLD), RESULT_WIDTH, "result",
           BYTES_WIDTH, "size", CHECKSUMS_WIDTH, batch->options->dry_run ? "" : "checksums",
           pt_style(stdout, PT_STYLE_PLAIN));
    fflush(stdout);
}

/* The other reports have the format and the content id, for which 80 columns have no room. */
static void describe_job(const struct pt_batch *batch, const struct pt_job *job, struct pt_text *text)
{
    const struct pt_finding *error = pt_first_finding(job->findings, PT_SEVERITY_ERROR);
    const struct pt_finding *fault = error ? error : pt_first_finding(job->findings, PT_SEVERITY_WARNING);
    if (pt_only_verifies(batch))
        pt_add_repository_path(text, job->source);
    else
        pt_text_add(text, job->name);
    if (!fault && pt_only_verifies(batch) && pt_find_finding(job->findings, PT_UNKNOWN_FAMILY))
        pt_text_add(text, ": shapes not checked");
    if (batch->options->dry_run)
        pt_text_format(text, ", from %s", job->source);
    if (fault)
        pt_text_format(text, ": %s", pt_code_info(fault->code)->name);
    if (!error && (job->lock_state == PT_LOCK_ADDED || job->lock_state == PT_LOCK_UPDATED))
        pt_text_format(text, "%s lock %s", fault ? "," : ":",
                       job->lock_state == PT_LOCK_ADDED ? "added" : "updated");
    if (batch->options->verbose && job->action != PT_NOT_RUN)
        pt_text_format(text, " (%.2f s)", job->seconds);
}

/* A container has checksums of its own, whatever its download recorded. */
static const char *checksums_of(const struct pt_job *job)
{
    if (job->identified && job->action != PT_FAILED && pt_equal(job->format, pt_container_format.name))
        return "matched";
    return !job->origin                                                      ? ""
           : pt_equal(job->origin, pt_origin_status_name(PT_FILE_NO_RECORD)) ? "none"
                                                                             : job->origin;
}

void pt_print_table_row(const struct pt_batch *batch, const struct pt_job *job)
{
    static const enum pt_style styles[] = {PT_STYLE_PLAIN, PT_STYLE_GOOD, PT_STYLE_FAINT, PT_STYLE_BAD,
                                           PT_STYLE_GOOD};
    if (!has_table(batch))
        return;
    printf("%s%-*s%s  %*s  %-*s  ", pt_style(stdout, styles[job->action]), RESULT_WIDTH,
           pt_job_result(batch, job), pt_style(stdout, PT_STYLE_PLAIN), BYTES_WIDTH,
           job->path ? pt_short_bytes(job->bytes).text : "", CHECKSUMS_WIDTH, checksums_of(job));
    struct pt_findings faults = PT_FINDINGS_INIT;
    struct pt_text text = {.findings = &faults};
    describe_job(batch, job, &text);
    pt_print_wrapped(stdout, text.failed ? job->name : pt_text_string(&text), NAME_AT, NAME_AT + 2);
    fflush(stdout);
    pt_text_free(&text);
    pt_findings_free(&faults);
}

static void print_faults(const struct pt_findings *findings, struct pt_findings *faults)
{
    pt_print_findings(findings, PT_SEVERITY_ERROR, faults);
    pt_print_findings(findings, PT_SEVERITY_WARNING, faults);
}

static void print_verdict(const struct pt_batch *batch, struct pt_findings *faults)
{
    enum pt_status status = pt_tally_batch(batch).status;
    struct pt_text tally = {.findings = faults};
    size_t warnings = pt_count_warnings(batch->findings);
    for (size_t i = 0; i < batch->share.count; i++)
        warnings += pt_count_warnings(batch->share.items[i]->findings);
    pt_lead_on_from_verdict(status == PT_STATUS_OK ? warnings : 0, &tally);
    pt_describe_tally(batch, &tally);
    pt_text_format(&tally, " (%.2f s)", batch->seconds);
    printf("\n");
    pt_print_verdict(pt_status_name(status), status == PT_STATUS_OK, pt_text_string(&tally));
    pt_text_free(&tally);
}

void pt_print_table_end(const struct pt_batch *batch)
{
    struct pt_findings faults = PT_FINDINGS_INIT;
    struct pt_text title = {.findings = &faults};
    for (size_t i = 0; i < batch->share.count; i++) {
        const struct pt_job *job = batch->share.items[i];
        bool has_notes = batch->options->verbose && has_table(batch) && job->findings->first;
        if (job->action == PT_NOT_RUN || !(has_notes || pt_has_faults(job->findings)))
            continue;
        pt_text_clear(&title);
        pt_text_add(&title, "In ");
        if (pt_only_verifies(batch))
            pt_add_repository_path(&title, job->source);
        else
            pt_text_format(&title, "%s, from %s", job->name, job->source);
        pt_text_add(&title, ":");
        fprintf(stderr, "\n%s", pt_style(stderr, PT_STYLE_BOLD));
        pt_print_wrapped(stderr, pt_text_string(&title), 0, 2);
        fputs(pt_style(stderr, PT_STYLE_PLAIN), stderr);
        print_faults(job->findings, &faults);
        if (has_notes)
            pt_print_findings(job->findings, PT_SEVERITY_NOTE, &faults);
    }
    pt_text_free(&title);
    if (has_table(batch))
        pt_print_findings(batch->findings, PT_SEVERITY_NOTE, &faults);
    if (pt_has_faults(batch->findings) && batch->share.count > 0)
        fputs(pt_only_verifies(batch) ? "\nIn the folder as a whole:\n" : "\nIn the batch as a whole:\n",
              stderr);
    print_faults(batch->findings, &faults);
    if (has_table(batch) && (batch->share.count > 0 || pt_findings_ok(batch->findings)))
        print_verdict(batch, &faults);
    if (!pt_findings_ok(&faults))
        fputs("error[out-of-memory]: the report is incomplete\n", stderr);
    pt_findings_free(&faults);
}
