#include "cli/report.h"
#include "cli/terminal.h"
#include "formats/container/container.h"
#include "pipeline/open/open_pack.h"

enum { SURVEY_COLUMNS = 39 }; /* beside a pack's name */

static void describe_format(const char *format, const char *variant, struct pt_text *text)
{
    pt_text_add(text, format);
    if (variant && !pt_equal(variant, format))
        pt_text_format(text, " %s", variant);
}

void pt_print_pack_title(const char *label, const char *path, const struct pt_pack *pack)
{
    struct pt_text text = {.findings = pack->findings};
    pt_text_add(&text, ": ");
    describe_format(pack->format, pack->variant, &text);
    if (pack->container && pack->container->source_format) {
        pt_text_add(&text, " of ");
        describe_format(pack->container->source_format, pack->container->source_variant, &text);
    }
    if (pack->family)
        pt_text_format(&text, ", %s", pack->family);
    printf("%s%s", label, pt_style(stdout, PT_STYLE_BOLD));
    size_t at = strlen(label) + pt_print_escaped(stdout, path, 0);
    printf("%s", pt_style(stdout, PT_STYLE_PLAIN));
    pt_print_wrapped(stdout, pt_text_string(&text), at, 2);
    pt_text_free(&text);
    if (pack->on_hub)
        printf("%*scommit %.40s%s\n", (int)strlen(label), "", strchr(pack->on_hub, '@') + 1,
               pack->findings->policy.purpose == PT_PURPOSE_LOOK ? "; fetched weights are not hashed" : "");
    if (pack->by_name)
        printf("%*s%s tensor%s, %s weights, %s in %s file%s%s\n", (int)strlen(label), "",
               pt_grouped(pt_pack_tensor_count(pack)).text, pt_plural(pt_pack_tensor_count(pack)),
               pt_short_count(pt_pack_elements(pack)).text,
               pt_short_bytes(pt_file_map_bytes(&pack->map)).text, pt_grouped(pack->map.files.count).text,
               pt_plural(pack->map.files.count), pack->incomplete ? ", as far as could be read" : "");
}

static void print_survey(const char *path, const struct pt_survey *survey)
{
    printf("%s", pt_style(stdout, PT_STYLE_BOLD));
    pt_print_escaped(stdout, path, 0);
    printf("%s: %s packs\n\n", pt_style(stdout, PT_STYLE_PLAIN), pt_grouped(survey->count).text);
    size_t width = 0;
    for (size_t i = 0; i < survey->count; i++)
        width = PT_MAX(width, strlen(survey->packs[i].select));
    for (size_t i = 0; i < survey->count; i++) {
        const struct pt_surveyed *pack = &survey->packs[i];
        printf("  ");
        pt_print_name(stdout, pack->select, width, SURVEY_COLUMNS);
        printf("  %9s  %-11s  %s%s%s\n", pt_short_bytes(pack->bytes).text, pack->format ? pack->format : "",
               pt_style(stdout, pack->status ? PT_STYLE_BAD : PT_STYLE_GOOD), pt_status_name(pack->status),
               pt_style(stdout, PT_STYLE_PLAIN));
    }
}

static bool is_diff(const struct pt_outcome *outcome)
{
    return outcome->options->command == &pt_diff_command;
}

void pt_print_title(const struct pt_outcome *outcome)
{
    pt_print_pack_title(is_diff(outcome) ? "A " : "", outcome->options->operands[0], &outcome->pack);
}

void pt_print_written(const struct pt_outcome *outcome)
{
    printf("wrote ");
    pt_print_escaped(stdout, outcome->first_part ? outcome->first_part : outcome->options->output, 0);
    if (outcome->further_parts)
        printf(" and %zu more", outcome->further_parts);
    printf(" (%s, %.2f s)", pt_short_bytes(outcome->output_bytes).text, outcome->seconds);
}

static void print_verdict(const struct pt_outcome *outcome)
{
    const struct pt_findings *findings = outcome->findings;
    bool ok = pt_findings_ok(findings);
    size_t warnings = 0;
    for (const struct pt_finding *finding = findings->first; finding; finding = finding->next)
        warnings += finding->severity == PT_SEVERITY_WARNING;
    printf("%s%s%s", pt_style(stdout, ok ? PT_STYLE_GOOD : PT_STYLE_BAD), pt_verdict_name(findings),
           pt_style(stdout, PT_STYLE_PLAIN));
    if (ok && warnings)
        printf(", with %s warning%s", pt_grouped(warnings).text, pt_plural(warnings));
    printf(": ");
    if (ok && outcome->pack.survey && !outcome->options->command->run_unopened)
        printf("choose one with --select NAME, or take them all with `packtool batch`");
    else if (ok || (is_diff(outcome) && pt_equal(pt_verdict_name(findings), "different")))
        outcome->options->command->print_success(outcome);
    else if (findings->status == PT_STATUS_ERROR)
        printf("%s", outcome->options->output && !outcome->wrote ? "nothing was written"
                                                                 : "the run did not finish");
    else
        printf("%s error%s%s", pt_grouped(findings->errors).text, pt_plural(findings->errors),
               outcome->options->output && !outcome->wrote ? "; nothing was written" : "");
    printf("\n");
}

void pt_print_text_report(const struct pt_outcome *outcome)
{
    /* Printing may itself run out of memory, and must not change the list that it walks. */
    struct pt_findings faults = PT_FINDINGS_INIT;
    bool is_unopened = outcome->result && outcome->options->command->run_unopened;
    bool about_pack =
        !outcome->options->quiet && (is_unopened || ((outcome->pack.format || outcome->pack.survey) &&
                                                     outcome->findings->status != PT_STATUS_USAGE));
    if (about_pack && outcome->pack.survey && !is_unopened) {
        print_survey(outcome->options->operands[0], outcome->pack.survey);
        printf("\n");
    } else if (about_pack) {
        if (!outcome->titled)
            pt_print_title(outcome);
        outcome->options->command->print_sections(outcome);
        printf("\n");
        pt_print_findings(outcome->findings, PT_SEVERITY_NOTE, &faults);
    }
    pt_print_findings(outcome->findings, PT_SEVERITY_WARNING, &faults);
    pt_print_findings(outcome->findings, PT_SEVERITY_ERROR, &faults);
    if (about_pack)
        print_verdict(outcome);
    if (!pt_findings_ok(&faults))
        fputs("error[out-of-memory]: the report is incomplete\n", stderr);
    pt_findings_free(&faults);
}
