/* The text report. */
#include "cli/batch/report.h"
#include "cli/report.h"
#include "cli/terminal.h"

enum { RESULT_WIDTH = 11, ORIGIN_WIDTH = 9, WIDEST_NAME = 60 };

static bool has_table(const struct pt_batch *batch)
{
    return !batch->options->json && !batch->options->quiet;
}

size_t pt_print_table_head(const struct pt_batch *batch)
{
    size_t width = strlen("pack");
    for (size_t i = 0; i < batch->share.count; i++)
        width = PT_MAX(width, PT_MIN(strlen(batch->share.items[i]->name), (size_t)WIDEST_NAME));
    if (!has_table(batch) || batch->share.count == 0)
        return width;
    printf("%s%-*s  %-*s  %8s  ", pt_style(stdout, PT_STYLE_BOLD), RESULT_WIDTH, "result", (int)width, "pack",
           "size");
    if (batch->options->dry_run)
        printf("source");
    else
        printf("%-*s  %8s  remark", ORIGIN_WIDTH, "origin", "time");
    printf("%s\n", pt_style(stdout, PT_STYLE_PLAIN));
    fflush(stdout);
    return width;
}

/* The other reports have the format and the content id, for which 80 columns have no room. */
static void print_outcome(const struct pt_job *job)
{
    printf("%-*s  %6.2f s", ORIGIN_WIDTH, job->origin ? job->origin : "", job->seconds);
    const struct pt_finding *error = pt_first_finding(job->findings, PT_SEVERITY_ERROR);
    const struct pt_finding *fault = error ? error : pt_first_finding(job->findings, PT_SEVERITY_WARNING);
    if (fault)
        printf("  %s", pt_code_info(fault->code)->name);
    if (!error && (job->lock_state == PT_LOCK_ADDED || job->lock_state == PT_LOCK_UPDATED))
        printf("%s lock %s", fault ? "," : " ", job->lock_state == PT_LOCK_ADDED ? "added" : "updated");
}

void pt_print_table_row(const struct pt_batch *batch, const struct pt_job *job, size_t name_width)
{
    static const enum pt_style styles[] = {PT_STYLE_PLAIN, PT_STYLE_GOOD, PT_STYLE_FAINT, PT_STYLE_BAD};
    if (!has_table(batch))
        return;
    printf("%s%-*s%s  ", pt_style(stdout, styles[job->action]), RESULT_WIDTH, pt_job_result(batch, job),
           pt_style(stdout, PT_STYLE_PLAIN));
    pt_print_escaped(stdout, job->name, name_width);
    printf("  %8s  ", job->path ? pt_short_bytes(job->bytes).text : "");
    if (batch->options->dry_run)
        pt_print_escaped(stdout, job->source, 0);
    else
        print_outcome(job);
    printf("\n");
    fflush(stdout);
}

static void print_faults(const struct pt_findings *findings, struct pt_findings *faults)
{
    pt_print_findings(findings, PT_SEVERITY_WARNING, faults);
    pt_print_findings(findings, PT_SEVERITY_ERROR, faults);
}

static void print_verdict(const struct pt_batch *batch, struct pt_findings *faults)
{
    enum pt_status status = pt_tally_batch(batch).status;
    struct pt_text tally = {.findings = faults};
    pt_describe_tally(batch, &tally);
    printf("\n%s%s%s: %s (%.2f s)\n", pt_style(stdout, status == PT_STATUS_OK ? PT_STYLE_GOOD : PT_STYLE_BAD),
           pt_status_name(status), pt_style(stdout, PT_STYLE_PLAIN), pt_text_string(&tally), batch->seconds);
    pt_text_free(&tally);
}

void pt_print_table_end(const struct pt_batch *batch)
{
    struct pt_findings faults = PT_FINDINGS_INIT;
    for (size_t i = 0; i < batch->share.count; i++) {
        const struct pt_job *job = batch->share.items[i];
        if (job->action == PT_NOT_RUN || !pt_has_faults(job->findings))
            continue;
        fprintf(stderr, "\nIn %s", pt_style(stderr, PT_STYLE_BOLD));
        pt_print_escaped(stderr, job->name, 0);
        fprintf(stderr, "%s, from ", pt_style(stderr, PT_STYLE_PLAIN));
        pt_print_escaped(stderr, job->source, 0);
        fputs(":\n", stderr);
        print_faults(job->findings, &faults);
    }
    if (has_table(batch))
        pt_print_findings(batch->findings, PT_SEVERITY_NOTE, &faults);
    if (pt_has_faults(batch->findings) && batch->share.count > 0)
        fputs("\nIn the batch as a whole:\n", stderr);
    print_faults(batch->findings, &faults);
    if (has_table(batch) && (batch->share.count > 0 || pt_findings_ok(batch->findings)))
        print_verdict(batch, &faults);
    if (!pt_findings_ok(&faults))
        fputs("error[out-of-memory]: the report is incomplete\n", stderr);
    pt_findings_free(&faults);
}
