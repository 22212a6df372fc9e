#include <inttypes.h>

#include "cli/report.h"
#include "cli/terminal.h"

enum { MAX_LISTED_NUMBERS = 160 }; /* characters */

struct keyed {
    const char *key; /* equal for findings that differ only in a layer's or an expert's number */
    const struct pt_finding *finding;
    size_t position;
};

struct group {
    const struct keyed *members;
    size_t count;
};

static const char *key_of(const struct pt_finding *finding, struct pt_text *scratch, struct pt_arena *arena)
{
    const char *file = finding->file ? finding->file : "";
    /* Where the fault lies with the config, the shard that holds the tensor does not matter. */
    bool file_matters = finding->code != PT_SHAPE_MISMATCH && finding->code != PT_EXTRA_TENSOR;
    pt_text_clear(scratch);
    pt_text_format(scratch, "%d %s", (int)finding->code, file_matters ? file : "");
    if (finding->tensor)
        pt_fold_name(finding->message + strlen(file), scratch, NULL);
    else
        pt_text_add(scratch, finding->message);
    return pt_arena_string(arena, pt_text_string(scratch));
}

static int compare_keyed(const void *left, const void *right)
{
    const struct keyed *a = left;
    const struct keyed *b = right;
    int order = strcmp(a->key, b->key);
    if (order == 0 && a->finding->tensor && b->finding->tensor)
        order = strverscmp(a->finding->tensor, b->finding->tensor);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

static int compare_groups(const void *left, const void *right)
{
    const struct keyed *a = ((const struct group *)left)->members;
    const struct keyed *b = ((const struct group *)right)->members;
    if (a->finding->code != b->finding->code)
        return a->finding->code < b->finding->code ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* "the same for 12 more, layers.*.bias where * is 1-11, 13" */
static void describe_others(const struct group *group, struct pt_text *text)
{
    struct pt_text pattern = {.findings = text->findings};
    struct pt_text numbers = {.findings = text->findings};
    struct pt_text list = {.findings = text->findings};
    uint64_t previous = 0;
    size_t run_start = 0; /* in `list`, after the first number of a run; 0 if there is no run to extend */
    size_t i = 1;
    for (; i < group->count && list.size < MAX_LISTED_NUMBERS && group->members[i].finding->tensor; i++) {
        pt_text_clear(&pattern);
        pt_text_clear(&numbers);
        pt_fold_name(group->members[i].finding->tensor, &pattern, &numbers);
        uint64_t number = 0;
        bool single = pt_parse_count(pt_text_string(&numbers), 0, UINT64_MAX, &number);
        if (single && run_start && number == previous + 1) {
            list.size = run_start;
            pt_text_format(&list, "-%" PRIu64, number);
        } else if (numbers.size) {
            pt_text_format(&list, "%s%s", list.size ? ", " : "", pt_text_string(&numbers));
            run_start = single ? list.size : 0;
        }
        previous = number;
    }
    pt_text_format(text, "the same for %s more", pt_grouped(group->count - 1).text);
    if (list.size)
        pt_text_format(text, ": %s where * is %s%s", pt_text_string(&pattern), pt_text_string(&list),
                       i < group->count ? ", ... (--json lists all)" : "");
    pt_text_free(&pattern);
    pt_text_free(&numbers);
    pt_text_free(&list);
}

static void print_group(FILE *stream, const struct group *group, struct pt_text *scratch)
{
    static const enum pt_style styles[] = {PT_STYLE_BAD, PT_STYLE_WARNING, PT_STYLE_FAINT};
    static const char *const excuses[PT_EXCUSE_COUNT] = {"", " (it was published so)", " (allowed)", ""};
    const struct pt_finding *finding = group->members->finding;
    const char *severity = pt_severity_name(finding->severity);
    const char *code = pt_code_info(finding->code)->name;
    fprintf(stream, "%s%s[%s]%s", pt_style(stream, styles[finding->severity]), severity, code,
            pt_style(stream, PT_STYLE_PLAIN));
    pt_text_clear(scratch);
    pt_text_format(scratch, ": %s%s", finding->message, excuses[finding->excuse]);
    pt_print_wrapped(stream, scratch->failed ? finding->message : pt_text_string(scratch),
                     strlen(severity) + strlen(code) + 2, 2);
    if (group->count == 1)
        return;
    pt_text_clear(scratch);
    describe_others(group, scratch);
    fputs("  ", stream);
    pt_print_wrapped(stream, pt_text_string(scratch), 2, 2);
}

/* Prints the first groups that share a code and its advice, and returns how many there are. */
static size_t print_code(FILE *stream, const struct group *groups, size_t count, size_t most, bool may_go_on,
                         struct pt_text *scratch)
{
    enum pt_code code = groups->members->finding->code;
    const char *advice = pt_finding_advice(groups->members->finding);
    size_t hidden = 0;
    size_t i = 0;
    for (; i < count && groups[i].members->finding->code == code &&
           pt_finding_advice(groups[i].members->finding) == advice;
         i++) {
        if (i < most)
            print_group(stream, &groups[i], scratch);
        else
            hidden += groups[i].count;
    }
    if (hidden)
        fprintf(stream, "  and %s more of this kind; --json lists all\n", pt_grouped(hidden).text);
    const struct pt_finding *first = groups->members->finding;
    bool is_error = first->severity == PT_SEVERITY_ERROR;
    if (advice && (is_error || !first->excuse)) {
        fputs("  -> ", stream);
        pt_print_wrapped(stream, advice, 5, 5);
    }
    if (is_error && may_go_on && !(advice && strstr(advice, "--allow ")))
        fprintf(stream, "     To go on regardless, add --allow %s.\n", pt_code_info(code)->name);
    return i;
}

static bool can_all_be_allowed(const struct pt_findings *findings)
{
    const struct pt_finding *finding = findings->first;
    while (finding && (finding->severity != PT_SEVERITY_ERROR || pt_code_can_be_allowed(finding->code)))
        finding = finding->next;
    return !finding;
}

void pt_print_findings(const struct pt_findings *findings, enum pt_severity severity,
                       struct pt_findings *faults)
{
    static const size_t most_groups[] = {
        [PT_SEVERITY_ERROR] = 12, [PT_SEVERITY_WARNING] = 12, [PT_SEVERITY_NOTE] = 4};
    struct pt_arena arena = {.findings = faults};
    struct pt_text scratch = {.findings = faults};
    PT_LIST(struct keyed) keyed = {0};
    PT_LIST(struct group) groups = {0};
    for (const struct pt_finding *finding = findings->first; finding; finding = finding->next) {
        const char *key = finding->severity == severity ? key_of(finding, &scratch, &arena) : NULL;
        if (key)
            (void)PT_PUSH(&keyed, faults, (struct keyed){key, finding, keyed.count});
    }
    pt_sort(keyed.items, keyed.count, sizeof *keyed.items, compare_keyed);
    struct group *group = NULL;
    for (size_t i = 0; i < keyed.count; i++) {
        if (!group || !pt_equal(group->members->key, keyed.items[i].key)) {
            group = PT_APPEND(&groups, faults);
            if (!group)
                break;
            group->members = &keyed.items[i];
        }
        group->count++;
    }
    pt_sort(groups.items, groups.count, sizeof *groups.items, compare_groups);

    FILE *stream = severity == PT_SEVERITY_NOTE ? stdout : stderr;
    fflush(stdout);
    for (size_t i = 0; i < groups.count;)
        i += print_code(stream, groups.items + i, groups.count - i, most_groups[severity],
                        can_all_be_allowed(findings), &scratch);
    fflush(stream);
    free(keyed.items);
    free(groups.items);
    pt_text_free(&scratch);
    pt_arena_free(&arena);
}
