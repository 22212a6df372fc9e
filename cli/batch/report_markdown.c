/* A job summary in GitHub's Markdown: the faults, then the table. */
#include "cli/batch/report.h"
#include "cli/terminal.h"

/* GitHub drops a summary of over 1 MiB. */
enum { FAULT_BYTES = 400000, ALL_BYTES = 900000, MOST_FINDINGS = 10, LONGEST_TEXT = 1000 };

/* As a code span. Backslash escapes would not do: sites link addresses, @names and #numbers in plain text. */
static void add_text(struct pt_text *markdown, const char *text, bool in_table)
{
    struct pt_text plain = {.findings = markdown->findings};
    pt_add_escaped(&plain, text);
    const char *start = pt_text_string(&plain);
    size_t size = PT_MIN(plain.size, (size_t)LONGEST_TEXT);
    while (((uint8_t)start[size] & 0xC0) == 0x80)
        size--;
    size_t fence = 1;
    for (size_t at = 0, run = 0; at < size; at++) {
        run = start[at] == '`' ? run + 1 : 0;
        fence = PT_MAX(fence, run + 1);
    }
    /* One space at each end is not shown, unless there is nothing but spaces. */
    bool padded =
        size == 0 || (strspn(start, " ") < size && (fence > 1 || *start == ' ' || start[size - 1] == '\\'));
    for (size_t i = 0; i < fence + padded; i++)
        pt_text_add(markdown, i < fence ? "`" : " ");
    for (size_t at = 0; at < size; at++) {
        if (in_table && start[at] == '|')
            pt_text_add(markdown, "\\");
        pt_text_append(markdown, start + at, 1);
    }
    for (size_t i = 0; i < fence + padded; i++)
        pt_text_add(markdown, padded && i == 0 ? " " : "`");
    if (size < plain.size)
        pt_text_add(markdown, "...");
    markdown->failed |= plain.failed;
    pt_text_free(&plain);
}

static void add_findings(struct pt_text *markdown, const struct pt_findings *findings)
{
    const char *given[PT_CODE_COUNT] = {0};
    size_t count = 0;
    for (enum pt_severity severity = PT_SEVERITY_ERROR; severity <= PT_SEVERITY_WARNING; severity++) {
        for (const struct pt_finding *finding = findings->first; finding; finding = finding->next) {
            if (finding->severity != severity || ++count > MOST_FINDINGS)
                continue;
            const struct pt_code_info *info = pt_code_info(finding->code);
            pt_text_format(markdown, "- **%s %s**: ", pt_severity_name(severity), info->name);
            add_text(markdown, finding->message, false);
            /* Advice may hold a command with the pack's path. */
            const char *advice = pt_new_advice(finding, given);
            if (advice) {
                pt_text_add(markdown, "\n  - ");
                add_text(markdown, advice, false);
            }
            pt_text_add(markdown, "\n");
        }
    }
    if (count > MOST_FINDINGS)
        pt_text_format(markdown, "- and %s more; `--json` lists all\n",
                       pt_grouped(count - MOST_FINDINGS).text);
}

static void add_faults(struct pt_text *markdown, const struct pt_batch *batch)
{
    if (pt_has_faults(batch->findings)) {
        pt_text_add(markdown, "\n### The batch as a whole\n\n");
        add_findings(markdown, batch->findings);
    }
    size_t left_out = 0;
    for (size_t i = 0; i < 2 * batch->share.count; i++) {
        bool failed_ones = i < batch->share.count; /* they come first */
        const struct pt_job *job = batch->share.items[failed_ones ? i : i - batch->share.count];
        if (job->action == PT_NOT_RUN || (job->action == PT_FAILED) != failed_ones ||
            !pt_has_faults(job->findings))
            continue;
        if (markdown->size > FAULT_BYTES) {
            left_out++;
            continue;
        }
        pt_text_add(markdown, "\n### ");
        add_text(markdown, job->name, false);
        pt_text_add(markdown, "\n\n");
        add_findings(markdown, job->findings);
    }
    if (left_out)
        pt_text_format(markdown, "\n%s more with faults; `--json` lists all.\n", pt_grouped(left_out).text);
}

static void add_row(struct pt_text *markdown, const struct pt_batch *batch, const struct pt_job *job)
{
    const char *stress = job->action == PT_FAILED ? "**" : "";
    pt_text_format(markdown, "| %s%s%s | ", stress, pt_job_result(batch, job), stress);
    add_text(markdown, job->name, true);
    pt_text_add(markdown, " | ");
    add_text(markdown, job->source, true);
    pt_text_format(markdown, " | %s | %s | ", job->format ? job->format : "",
                   job->path ? pt_short_bytes(job->bytes).text : "");
    char id[PT_DIGEST_TEXT_SIZE];
    if (job->identified)
        add_text(markdown, pt_digest_text(job->found.content_id, id), true);
    pt_text_format(markdown, " | %s", job->origin ? job->origin : "");
    if (batch->options->lock)
        pt_text_format(markdown, " | %s", pt_job_lock_state(job) ? pt_job_lock_state(job) : "");
    pt_text_add(markdown, " |\n");
}

void pt_format_markdown(const struct pt_batch *batch, struct pt_text *markdown)
{
    pt_text_format(markdown, PT_MARKDOWN_START ": %s\n\n", pt_status_name(pt_tally_batch(batch).status));
    pt_describe_tally(batch, markdown);
    pt_text_add(markdown, ".\n");
    add_faults(markdown, batch);
    if (batch->share.count == 0)
        return;
    pt_text_format(markdown,
                   "\n### Packs\n\n| Result | Pack | Source | Format | Size | Content id | Origin |%s\n",
                   batch->options->lock ? " Lock |" : "");
    pt_text_format(markdown, "|---|---|---|---|--:|---|---|%s\n", batch->options->lock ? "---|" : "");
    size_t shown = 0;
    for (; shown < batch->share.count && markdown->size < ALL_BYTES; shown++)
        add_row(markdown, batch, batch->share.items[shown]);
    if (shown < batch->share.count)
        pt_text_format(markdown, "\nAnd %s more; `--json` lists all.\n",
                       pt_grouped(batch->share.count - shown).text);
}
