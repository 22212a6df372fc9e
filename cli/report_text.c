/* The text report: the verdict, then what is wrong, then a few rows, and with --verbose the details. */
#include "cli/report.h"
#include "cli/terminal.h"
#include "pipeline/open/open_pack.h"

/* The name comes last, so that a long one pushes no other column aside. */
static void print_survey(const struct pt_survey *survey)
{
    enum { NAME_AT = 39 };
    for (const struct pt_surveyed *pack = survey->packs; pack < survey->packs + survey->count; pack++) {
        printf("  %s%-11s%s  %9s  %-11s", pt_style(stdout, pack->status ? PT_STYLE_BAD : PT_STYLE_GOOD),
               pt_status_name(pack->status), pt_style(stdout, PT_STYLE_PLAIN),
               pt_short_bytes(pack->bytes).text, pack->format ? pack->format : "");
        bool fits = NAME_AT + strlen(pack->select) <= pt_line_width(stdout);
        fputs(fits ? "  " : "\n    ", stdout);
        pt_print_name(stdout, pack->select, strlen(pack->select), strlen("    "));
        printf("\n");
    }
}

void pt_describe_written(const struct pt_outcome *outcome, struct pt_text *text)
{
    pt_text_format(text, "wrote %s", outcome->first_part ? outcome->first_part : outcome->options->output);
    if (outcome->further_parts)
        pt_text_format(text, " and %zu more", outcome->further_parts);
    pt_text_format(text, " (%s, %.2f s)", pt_short_bytes(outcome->output_bytes).text, outcome->seconds);
}

void pt_lead_on_from_verdict(size_t warnings, struct pt_text *text)
{
    if (warnings)
        pt_text_format(text, ", with %s warning%s", pt_grouped(warnings).text, pt_plural(warnings));
    pt_text_add(text, ": ");
}

void pt_print_verdict(const char *verdict, bool ok, const char *rest)
{
    printf("%s%s%s", pt_style(stdout, ok ? PT_STYLE_GOOD : PT_STYLE_BAD), verdict,
           pt_style(stdout, PT_STYLE_PLAIN));
    pt_print_wrapped(stdout, rest, strlen(verdict), 2);
}

/* A command that opens its own packs has no use for a survey of them. */
static const struct pt_survey *survey_of(const struct pt_outcome *outcome)
{
    return outcome->options->command->run_unopened ? NULL : outcome->pack.survey;
}

static void print_first_line(const struct pt_outcome *outcome, struct pt_findings *faults)
{
    const struct pt_options *options = outcome->options;
    const struct pt_findings *findings = outcome->findings;
    const char *verdict = pt_verdict_name(findings);
    bool ok = pt_findings_ok(findings);
    const char *unwritten = options->output && !outcome->wrote ? "nothing was written" : NULL;
    struct pt_text text = {.findings = faults};
    pt_lead_on_from_verdict(ok ? pt_count_warnings(findings) : 0, &text);
    if (ok && survey_of(outcome))
        pt_text_format(&text, "%s holds %s packs; choose one with --select NAME", options->operands[0],
                       pt_grouped(survey_of(outcome)->count).text);
    else if (ok || (options->command == &pt_diff_command && pt_equal(verdict, "different")))
        options->command->describe_success(outcome, &text);
    else if (findings->status == PT_STATUS_ERROR)
        pt_text_add(&text, unwritten ? unwritten : "the run did not finish");
    else
        pt_text_format(&text, "%s error%s%s%s", pt_grouped(findings->errors).text,
                       pt_plural(findings->errors), unwritten ? "; " : "", unwritten ? unwritten : "");
    pt_print_verdict(verdict, ok, pt_text_string(&text));
    pt_text_free(&text);
}

static void print_rows(const struct pt_outcome *outcome)
{
    const struct pt_options *options = outcome->options;
    const struct pt_command *command = options->command;
    if (survey_of(outcome)) {
        print_survey(survey_of(outcome));
        return;
    }
    if (!command->run_unopened)
        pt_print_pack(command == &pt_diff_command ? "A"
                      : options->output           ? "source"
                                                  : "pack",
                      options->operands[0], &outcome->pack);
    command->print_answer(outcome);
}

void pt_print_text_report(const struct pt_outcome *outcome)
{
    /* Printing may itself run out of memory, and must not change the list that it walks. */
    struct pt_findings faults = PT_FINDINGS_INIT;
    const struct pt_options *options = outcome->options;
    bool ok = pt_findings_ok(outcome->findings);
    bool is_unopened = outcome->result && options->command->run_unopened;
    bool about_pack = !options->quiet && (is_unopened || ((outcome->pack.format || outcome->pack.survey) &&
                                                          outcome->findings->status != PT_STATUS_USAGE));
    if (about_pack)
        print_first_line(outcome, &faults);
    if (about_pack && ok)
        print_rows(outcome);
    pt_print_findings(outcome->findings, PT_SEVERITY_ERROR, &faults);
    pt_print_findings(outcome->findings, PT_SEVERITY_WARNING, &faults);
    if (about_pack)
        pt_print_findings(outcome->findings, PT_SEVERITY_NOTE, &faults);
    if (about_pack && !ok) {
        printf("\n");
        print_rows(outcome);
    }
    if (about_pack && options->verbose && !survey_of(outcome) && options->command->print_details)
        options->command->print_details(outcome);
    if (!pt_findings_ok(&faults))
        fputs("error[out-of-memory]: the report is incomplete\n", stderr);
    pt_findings_free(&faults);
}
