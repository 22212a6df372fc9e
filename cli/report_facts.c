/* The facts of a large model, too many for a line each: those of one status run on. */
#include "cli/report.h"
#include "cli/terminal.h"

enum { WIDTH = 80, INDENT = 4, LONGEST_VALUE = 24 };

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
    static const enum pt_style styles[] = {PT_STYLE_FAINT, PT_STYLE_FAINT, PT_STYLE_GOOD, PT_STYLE_BAD};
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
    unsigned width = pt_terminal_width(stdout);
    pt_print_heading(pack->container ? "Facts, as recorded at import (--json has their witnesses)"
                                     : "Facts (--json has their witnesses)");
    for (size_t i = 0; i < PT_COUNT(order); i++)
        print_status(pack, order[i], width ? width : WIDTH);
}
