#include "cli/report_quantising.h"

#include "cli/terminal.h"

enum { MOST_PRINTED_KINDS = 12 };

static bool is_weighed(const struct pt_target *target)
{
    return target->importance.entry || target->importance.estimate;
}

/* A pattern is sought anywhere in a name, and so may take more than was meant. */
static void print_override(const struct pt_plan *plan, const struct pt_type_override *override)
{
    enum { MOST_NAMED = 4 };
    const char *named[MOST_NAMED + 1];
    size_t kinds = 0;
    size_t tensors = 0;
    for (size_t i = 0; i < plan->targets.count; i++) {
        const struct pt_target *target = &plan->targets.items[i];
        const char *kind = target->override == override ? pt_split_layer(target->name).rest : NULL;
        size_t at = 0;
        while (kind && at < kinds && !pt_equal(named[at], kind))
            at++;
        if (kind && at == kinds && kinds <= MOST_NAMED)
            named[kinds++] = kind;
        tensors += kind != NULL;
    }
    struct pt_text text = {.findings = plan->pack->findings};
    pt_text_format(&text, "%s takes %s tensor%s", override->text, pt_grouped(tensors).text,
                   pt_plural(tensors));
    for (size_t i = 0; i < kinds; i++)
        pt_text_format(&text, "%s%s", i ? ", " : ": ", i < MOST_NAMED ? named[i] : "and others");
    pt_print_labelled("override", &text);
    pt_text_free(&text);
}

void pt_print_overrides(const struct pt_plan *plan)
{
    for (size_t i = 0; i < plan->options.override_count; i++)
        print_override(plan, &plan->options.overrides[i]);
}

void pt_print_importance(const struct pt_plan *plan)
{
    size_t counts[PT_IMPORTANCE_IMATRIX + 1] = {0};
    for (size_t i = 0; i < plan->targets.count; i++) {
        const struct pt_target *target = &plan->targets.items[i];
        counts[target->importance.source] += pt_is_searched(target->type) && target->is_quantised;
    }
    const char *const sources[] = {"unknown", "estimated from the weights", "from the imatrix"};
    struct pt_text text = {.findings = plan->pack->findings};
    const char *before = "importance is ";
    for (size_t source = PT_COUNT(counts); source-- > 0;) {
        if (counts[source] == 0)
            continue;
        pt_text_format(&text, "%s%s for %s tensor%s", before, sources[source],
                       pt_grouped(counts[source]).text, pt_plural(counts[source]));
        before = ", ";
    }
    if (plan->options.imatrix && counts[PT_IMPORTANCE_IMATRIX] == 0)
        pt_text_format(&text, "%sthe imatrix changes no tensor", text.size ? "; " : "");
    if (text.size > 0) {
        printf("  ");
        pt_print_wrapped(stdout, pt_text_string(&text), 2, 4);
    }
    pt_text_free(&text);
}

/* Encoded tensors of one type whose names differ only in their layer. */
struct kind {
    const struct pt_target *worst;
    struct pt_layered_name name;
    size_t tensors;
    struct pt_encoding_error error;
    bool is_weighed;
};

typedef PT_LIST(struct kind) kind_list;

static double weighted_error(const struct pt_target *target)
{
    return pt_relative_error(target->error.weighted);
}

static int by_name(const void *left, const void *right)
{
    const struct kind *a = left;
    const struct kind *b = right;
    int order = strcmp(a->name.rest, b->name.rest);
    order = order ? order : (a->name.layer == PT_NO_LAYER) - (b->name.layer == PT_NO_LAYER);
    return order ? order : (int)a->worst->type - (int)b->worst->type;
}

static int worst_first(const void *left, const void *right)
{
    double a = pt_relative_error(((const struct kind *)left)->error.weighted);
    double b = pt_relative_error(((const struct kind *)right)->error.weighted);
    return a != b ? (a < b ? 1 : -1) : by_name(left, right);
}

static kind_list list_kinds(const struct pt_plan *plan)
{
    kind_list kinds = {0};
    for (size_t i = 0; plan->is_written && i < plan->targets.count; i++) {
        const struct pt_target *target = &plan->targets.items[i];
        if (target->error.plain.error > 0 && !PT_PUSH(&kinds, plan->pack->findings,
                                                      (struct kind){target, pt_split_layer(target->name), 1,
                                                                    target->error, is_weighed(target)}))
            break;
    }
    pt_sort(kinds.items, kinds.count, sizeof *kinds.items, by_name);
    size_t count = 0;
    for (size_t i = 0; i < kinds.count; i++) {
        const struct kind *each = &kinds.items[i];
        if (count == 0 || by_name(&kinds.items[count - 1], each) != 0) {
            kinds.items[count++] = *each;
            continue;
        }
        struct kind *kind = &kinds.items[count - 1];
        kind->tensors++;
        kind->is_weighed |= each->is_weighed;
        kind->worst = weighted_error(each->worst) > weighted_error(kind->worst) ? each->worst : kind->worst;
        pt_add_errors(&kind->error, &each->error);
    }
    kinds.count = count;
    pt_sort(kinds.items, kinds.count, sizeof *kinds.items, worst_first);
    return kinds;
}

static const char *kind_name(const struct kind *kind, struct pt_text *name)
{
    pt_text_clear(name);
    if (kind->name.layer != PT_NO_LAYER)
        pt_text_format(name, "%.*s*.", (int)strcspn(kind->worst->name, "0123456789"), kind->worst->name);
    pt_text_add(name, kind->name.rest);
    return pt_text_string(name);
}

void pt_print_errors_by_kind(const struct pt_plan *plan)
{
    kind_list kinds = list_kinds(plan);
    struct pt_text name = {.findings = plan->pack->findings};
    if (kinds.count > 0)
        printf("    error  weighted  tensors  type     kind\n");
    for (size_t i = 0; i < PT_MIN(kinds.count, (size_t)MOST_PRINTED_KINDS); i++) {
        const struct kind *kind = &kinds.items[i];
        printf("  %6.2f%%", 100 * pt_relative_error(kind->error.plain));
        if (kind->is_weighed)
            printf("  %7.2f%%", 100 * pt_relative_error(kind->error.weighted));
        else
            printf("  %8s", "-");
        printf("  %7s  %-7s  ", pt_grouped(kind->tensors).text, pt_type_info(kind->worst->type)->name);
        pt_print_wrapped(stdout, kind_name(kind, &name), 39, 39);
    }
    if (kinds.count > MOST_PRINTED_KINDS)
        printf("  and %zu more with less error, which --json lists\n", kinds.count - MOST_PRINTED_KINDS);
    pt_text_free(&name);
    free(kinds.items);
}

/* Threads add to the sums in any order, so only a float's digits are given. */
static void write_errors(const struct pt_encoding_error *error, bool with_weights,
                         struct pt_json_writer *json)
{
    pt_json_put_real(json, "relative_error", (double)(float)pt_relative_error(error->plain));
    if (with_weights)
        pt_json_put_real(json, "weighted_error", (double)(float)pt_relative_error(error->weighted));
}

void pt_write_errors_by_kind(const struct pt_plan *plan, struct pt_json_writer *json)
{
    if (!pt_may_quantise(&plan->options))
        return;
    pt_json_put_real(json, "bits_per_weight", pt_model_bits_per_weight(plan));
    if (!plan->is_written)
        return;
    kind_list kinds = list_kinds(plan);
    struct pt_text name = {.findings = plan->pack->findings};
    pt_json_open_array(json, "errors");
    for (size_t i = 0; i < kinds.count; i++) {
        const struct kind *kind = &kinds.items[i];
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "kind", kind_name(kind, &name));
        pt_json_put_string(json, "type", pt_type_info(kind->worst->type)->name);
        pt_json_put_count(json, "tensors", kind->tensors);
        write_errors(&kind->error, kind->is_weighed, json);
        pt_json_put_string(json, "worst", kind->worst->name);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
    pt_text_free(&name);
    free(kinds.items);
}

void pt_write_quantising_json(const struct pt_plan *plan, const struct pt_target *target,
                              struct pt_json_writer *json)
{
    static const char *const sources[] = {NULL, "estimate", "imatrix"};
    if (!target->is_quantised)
        return;
    pt_json_put_string(json, "importance",
                       pt_is_searched(target->type) ? sources[target->importance.source] : NULL);
    if (target->is_requantised)
        pt_json_put_real(json, "added_error", (double)(float)pt_relative_error(target->expected_error));
    if (plan->is_written)
        write_errors(&target->error, is_weighed(target), json);
}
