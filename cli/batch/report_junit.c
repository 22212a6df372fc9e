/* JUnit XML: a test case for each pack. A fault of the pack is a failure, and one of the machine an error. */
#include "cli/batch/report.h"
#include "cli/terminal.h"

enum { MOST_FINDINGS = 200 };

/* For an attribute or an element. XML cannot hold control characters even as references, so they are spelt
 * out. */
static void add_text(struct pt_text *xml, const char *text)
{
    static const char special[] = "&<>\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;"};
    struct pt_text plain = {.findings = xml->findings};
    pt_add_escaped(&plain, text);
    for (const char *at = pt_text_string(&plain); *at;) {
        size_t run = strcspn(at, special);
        pt_text_append(xml, at, run);
        at += run;
        if (*at)
            pt_text_add(xml, entities[strchr(special, *at++) - special]);
    }
    xml->failed |= plain.failed;
    pt_text_free(&plain);
}

static void add_attribute(struct pt_text *xml, const char *name, const char *value)
{
    pt_text_format(xml, " %s=\"", name);
    add_text(xml, value);
    pt_text_add(xml, "\"");
}

static void add_findings(struct pt_text *xml, const struct pt_findings *findings, enum pt_severity severity)
{
    const char *given[PT_CODE_COUNT] = {0};
    size_t count = 0;
    for (const struct pt_finding *finding = findings->first; finding; finding = finding->next) {
        if (finding->severity != severity || ++count > MOST_FINDINGS)
            continue;
        const struct pt_code_info *info = pt_code_info(finding->code);
        pt_text_format(xml, "%s[%s]: ", pt_severity_name(severity), info->name);
        add_text(xml, finding->message);
        const char *advice = pt_new_advice(finding, given);
        if (advice) {
            pt_text_add(xml, "\n  next: ");
            add_text(xml, advice);
        }
        pt_text_add(xml, "\n");
    }
    if (count > MOST_FINDINGS)
        pt_text_format(xml, "and %zu more; --json lists all\n", count - MOST_FINDINGS);
}

static bool is_failure(enum pt_status status)
{
    return status == PT_STATUS_DAMAGED || status == PT_STATUS_UNSUPPORTED;
}

static void add_faults(struct pt_text *xml, const struct pt_findings *findings)
{
    const struct pt_finding *error = pt_first_finding(findings, PT_SEVERITY_ERROR);
    if (error) {
        const char *element = is_failure(findings->status) ? "failure" : "error";
        pt_text_format(xml, "      <%s", element);
        add_attribute(xml, "type", pt_code_info(error->code)->name);
        add_attribute(xml, "message", error->message);
        pt_text_add(xml, ">");
        add_findings(xml, findings, PT_SEVERITY_ERROR);
        pt_text_format(xml, "</%s>\n", element);
    }
    if (pt_first_finding(findings, PT_SEVERITY_WARNING)) {
        pt_text_add(xml, "      <system-err>");
        add_findings(xml, findings, PT_SEVERITY_WARNING);
        pt_text_add(xml, "</system-err>\n");
    }
}

static void add_job(struct pt_text *xml, const struct pt_batch *batch, const struct pt_job *job)
{
    pt_text_format(xml, "    <testcase classname=\"packtool.%s\"", pt_batch_step(batch)->name);
    add_attribute(xml, "name", job->name);
    pt_text_format(xml, " time=\"%.3f\">\n", job->seconds);
    if (job->action == PT_NOT_RUN)
        pt_text_add(xml, "      <skipped message=\"the batch stopped before this pack\"/>\n");
    else
        add_faults(xml, job->findings);
    pt_text_format(xml, "      <system-out>result: %s\nsource: ", pt_job_result(batch, job));
    add_text(xml, job->source);
    char id[PT_DIGEST_TEXT_SIZE];
    if (job->identified)
        pt_text_format(xml, "\ncontent id: %s", pt_digest_text(job->found.content_id, id));
    pt_text_add(xml, "\n</system-out>\n    </testcase>\n");
}

static void add_counts(struct pt_text *xml, const struct pt_batch *batch, bool has_own_case)
{
    size_t failures = is_failure(batch->findings->status);
    size_t faults = !pt_findings_ok(batch->findings);
    for (size_t i = 0; i < batch->share.count; i++) {
        const struct pt_job *job = batch->share.items[i];
        faults += job->action == PT_FAILED;
        failures += job->action == PT_FAILED && is_failure(job->findings->status);
    }
    pt_text_format(xml, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\" time=\"%.3f\">\n",
                   batch->share.count + has_own_case, failures, faults - failures,
                   pt_tally_batch(batch).of[PT_NOT_RUN], batch->seconds);
}

void pt_format_junit(const struct pt_batch *batch, struct pt_text *xml)
{
    /* A fault that is no one pack's must not leave the report green. */
    bool has_own_case = pt_has_faults(batch->findings);
    pt_text_add(xml, PT_JUNIT_START);
    add_counts(xml, batch, has_own_case);
    pt_text_add(xml, "  <testsuite name=\"packtool batch");
    if (batch->options->shard)
        pt_text_format(xml, " %u/%u", batch->options->shard, batch->options->shard_count);
    pt_text_add(xml, "\"");
    add_counts(xml, batch, has_own_case);
    for (size_t i = 0; i < batch->share.count; i++)
        add_job(xml, batch, batch->share.items[i]);
    if (has_own_case) {
        pt_text_add(
            xml,
            "    <testcase classname=\"packtool.batch\" name=\"the batch as a whole\" time=\"0.000\">\n");
        add_faults(xml, batch->findings);
        pt_text_add(xml, "    </testcase>\n");
    }
    pt_text_add(xml, "  </testsuite>\n</testsuites>\n");
}
