/* A pack's facts and their witnesses, in the text report. */
#include "cli/report.h"
#include "cli/terminal.h"

enum { INDENT = 4, LONGEST_VALUE = 24 };

static const enum pt_style styles[] = {PT_STYLE_FAINT, PT_STYLE_FAINT, PT_STYLE_GOOD, PT_STYLE_BAD};

static void describe_value(struct pt_value value, struct pt_text *text)
{
    if (value.kind == PT_VALUE_COUNT)
        pt_text_add(text, pt_grouped(value.count).text);
    else
        pt_value_describe(value, text);
}

static void describe_witnesses(const struct pt_fact *fact, struct pt_text *text)
{
    bool conflict = pt_fact_status(fact) == PT_FACT_CONFLICT;
    size_t start = text->size;
    /* Those that answered come first. */
    for (unsigned i = 0; i < 2 * fact->witness_count; i++) {
        bool second_pass = i >= fact->witness_count;
        const struct pt_witness *witness = &fact->witnesses[second_pass ? i - fact->witness_count : i];
        if ((witness->value.kind == PT_VALUE_NONE) != second_pass)
            continue;
        pt_text_format(text, "%s%s",
                       text->size == start                    ? " "
                       : witness->value.kind == PT_VALUE_NONE ? "; "
                                                              : ", ",
                       witness->name);
        if (conflict && witness->value.kind != PT_VALUE_NONE) {
            pt_text_add(text, " = ");
            describe_value(witness->value, text);
        }
        if (witness->detail)
            pt_text_format(text, " (%s)", witness->detail);
    }
}

void pt_print_facts(const struct pt_pack *pack)
{
    if (!pack->ledger.first)
        return;
    pt_print_heading(pack->container ? "Witnesses, as recorded at import" : "Witnesses");
    struct pt_text text = {.findings = pack->findings};
    size_t name_width = 0;
    size_t value_width = 0;
    for (const struct pt_fact *fact = pack->ledger.first; fact; fact = fact->next) {
        pt_text_clear(&text);
        describe_value(pt_fact_value(fact), &text);
        name_width = PT_MAX(name_width, strlen(fact->name));
        value_width = PT_MAX(value_width, text.size);
    }
    for (const struct pt_fact *fact = pack->ledger.first; fact; fact = fact->next) {
        enum pt_fact_status status = pt_fact_status(fact);
        pt_text_clear(&text);
        describe_value(pt_fact_value(fact), &text);
        printf("  ");
        pt_print_escaped(stdout, fact->name, name_width + 1 + value_width - text.size);
        pt_print_escaped(stdout, pt_text_string(&text), 0);
        printf("  %s%s%s:", pt_style(stdout, styles[status]), pt_fact_status_name(status),
               pt_style(stdout, PT_STYLE_PLAIN));
        pt_text_clear(&text);
        describe_witnesses(fact, &text);
        size_t indent = name_width + value_width + 5;
        pt_print_wrapped(stdout, pt_text_string(&text), indent + strlen(pt_fact_status_name(status)) + 1,
                         indent + 2);
    }
    pt_text_free(&text);
}

/* Where there are too many facts for a line each, those of one status run on. */
static void describe(const struct pt_fact *fact, struct pt_text *text)
{
    struct pt_value value = pt_fact_value(fact);
    pt_text_add(text, fact->name);
    if (value.kind == PT_VALUE_COUNT)
        pt_text_format(text, " %s", pt_grouped(value.count).text);
    else if (value.kind == PT_VALUE_TEXT && strlen(value.text) <= LONGEST_VALUE)
        pt_text_format(text, " %s", value.text);
}

static void print_status(const struct pt_pack *pack, enum pt_fact_status status, size_t width)
{
    struct pt_text text = {.findings = pack->findings};
    const char *name = pt_fact_status_name(status);
    size_t at = 0;
    for (const struct pt_fact *fact = pack->ledger.first; fact; fact = fact->next) {
        if (pt_fact_status(fact) != status)
            continue;
        pt_text_clear(&text);
        describe(fact, &text);
        if (at == 0) {
            printf("  %s%s%s: ", pt_style(stdout, styles[status]), name, pt_style(stdout, PT_STYLE_PLAIN));
            at = strlen(name) + 4;
        } else if (at + text.size + 3 > width) {
            printf(",\n%*s", INDENT, "");
            at = INDENT;
        } else {
            printf(", ");
            at += 2;
        }
        at += pt_print_escaped(stdout, pt_text_string(&text), 0);
    }
    if (at)
        printf("\n");
    pt_text_free(&text);
}

void pt_print_folded_facts(const struct pt_pack *pack)
{
    static const enum pt_fact_status order[] = {PT_FACT_CONFLICT, PT_FACT_AGREED, PT_FACT_SINGLE,
                                                PT_FACT_UNKNOWN};
    pt_print_heading(pack->container ? "Facts, as recorded at import (--json has their witnesses)"
                                     : "Facts (--json has their witnesses)");
    for (size_t i = 0; i < PT_COUNT(order); i++)
        print_status(pack, order[i], pt_line_width(stdout));
}
