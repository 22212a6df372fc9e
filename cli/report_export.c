#include "cli/report_export.h"

#include "cli/report.h"
#include "cli/report_quantising.h"
#include "cli/terminal.h"
#include "formats/files/companions.h"
#include "formats/model/edits.h"
#include "pipeline/diff/diff.h"

enum { NAMED_TENSORS = 3 };

static const char *const fidelity_names[] = {"exact", "rounded", "may round"};

/* Targets that are treated alike. */
struct row {
    const struct pt_target *first;
    const char *from;
    uint64_t tensors, bytes;
    struct pt_error_sums expected_error;
};

static const char *source_type(const struct pt_plan *plan, const struct pt_target *target)
{
    if (target->placement_count == 0)
        return "made";
    const struct pt_placement *placements = &plan->placements.items[target->first_placement];
    const char *name = pt_tensor_type_name(placements->source);
    for (size_t i = 1; i < target->placement_count; i++) {
        if (!pt_equal(name, pt_tensor_type_name(placements[i].source)))
            return "mixed";
    }
    return name;
}

static bool belongs(const struct row *row, const struct pt_target *target, const char *from)
{
    return pt_equal(row->from, from) && row->first->type == target->type &&
           row->first->fidelity == target->fidelity &&
           pt_equal(row->first->remark ? row->first->remark : "", target->remark ? target->remark : "");
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1)
                                : (a->first > b->first) - (a->first < b->first);
}

static void print_row(const struct pt_plan *plan, const struct row *row, size_t from_width)
{
    const struct pt_target *first = row->first;
    printf("  %7s %9s  ", pt_grouped(row->tensors).text, pt_short_bytes(row->bytes).text);
    size_t at = 21 + pt_print_escaped(stdout, row->from, from_width);
    at += (size_t)printf("  %-7s  ", pt_type_info(first->type)->name);
    struct pt_text text = {.findings = plan->pack->findings};
    if (first->is_requantised && first->fidelity != PT_EXACT)
        pt_text_format(&text, "quantised again, which adds an error of about %.2g%%",
                       100 * pt_relative_error(row->expected_error));
    else
        pt_text_add(&text, first->fidelity == PT_MAY_ROUND && first->is_quantised
                               ? "quantised"
                               : fidelity_names[first->fidelity]);
    if (first->remark)
        pt_text_format(&text, "; %s", first->remark);
    size_t named = 0;
    for (const struct pt_target *target = first;
         first->fidelity == PT_ROUNDED && row->tensors <= NAMED_TENSORS && named < row->tensors; target++) {
        if (belongs(row, target, source_type(plan, target)))
            pt_text_format(&text, "%s%s", named++ ? ", " : ": ", target->name);
    }
    pt_print_wrapped(stdout, pt_text_string(&text), at, at);
    pt_text_free(&text);
}

static bool is_first_of_its_reason(const struct pt_plan *plan, const struct pt_omission *omission)
{
    const struct pt_omission *first = plan->omissions.items;
    while (first->reason != omission->reason)
        first++;
    return first == omission;
}

/* Settings that change nothing are left to --json: every config has them. */
static void print_omissions(const struct pt_plan *plan)
{
    struct pt_text text = {.findings = plan->pack->findings};
    for (size_t i = 0; i < plan->omissions.count; i++) {
        const struct pt_omission *first = &plan->omissions.items[i];
        if ((first->kind == PT_OMITTED_SETTING && !first->reason->loss) ||
            !is_first_of_its_reason(plan, first))
            continue;
        size_t count = 0;
        for (const struct pt_omission *each = first; each < plan->omissions.items + plan->omissions.count;
             each++) {
            if (each->reason == first->reason && pt_is_worth_listing(each->name) && count++ < NAMED_TENSORS)
                pt_text_format(&text, "%s%s", count > 1 ? ", " : "", each->name);
        }
        if (count > NAMED_TENSORS)
            pt_text_format(&text, " and %zu more", count - NAMED_TENSORS);
        if (count > 0)
            pt_text_format(&text, ": %s", first->reason->text);
        pt_print_labelled("left out", &text);
    }
    pt_text_free(&text);
}

/* The file that it is written to, or read from. */
static const char *projector_name(const struct pt_plan *projector)
{
    return projector->files.count ? projector->files.items[0].name : projector->pack->map.files.items[0].name;
}

void pt_describe_projector(const struct pt_plan *plan, struct pt_text *text)
{
    if (plan->projector)
        pt_text_format(text, ", with the projector %s", projector_name(plan->projector));
}

static uint64_t projector_bytes(const struct pt_plan *projector)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < projector->targets.count; i++)
        bytes += projector->targets.items[i].bytes;
    return projector->files.count ? pt_plan_bytes(projector) : bytes;
}

static void print_projector_share(const struct pt_plan *projector)
{
    printf("  of these, the projector has %s tensors in %s, mostly %s\n",
           pt_grouped(projector->targets.count).text, pt_short_bytes(projector_bytes(projector)).text,
           pt_type_info(pt_plan_main_type(projector))->name);
}

void pt_describe_losses(const struct pt_plan *plan, struct pt_text *text)
{
    const char *before = ", without ";
    for (size_t i = 0; i < plan->omissions.count; i++) {
        const struct pt_omission *omission = &plan->omissions.items[i];
        if (omission->reason->loss && is_first_of_its_reason(plan, omission)) {
            pt_text_format(text, "%s%s", before, omission->reason->loss);
            before = " or ";
        }
    }
}

static void describe_output(const struct pt_plan *plan, struct pt_text *text)
{
    const struct pt_export_options *options = &plan->options;
    if ((plan->next || plan->previous) && options->path)
        pt_text_format(text, "%s: ", options->path);
    pt_text_format(text, "%s, %s%s", options->writer->title, options->recipe ? "" : "mostly ",
                   options->recipe ? options->recipe->name : pt_type_info(pt_plan_main_type(plan))->name);
    if (plan->next || plan->previous || !plan->is_written)
        pt_text_format(text, ", %s", pt_short_bytes(pt_plan_bytes(plan)).text);
    if (pt_may_quantise(options))
        pt_text_format(text, ", %.2f bits a weight in all", pt_model_bits_per_weight(plan));
    if (options->writer->extension && pt_is_adapter_pack(plan->pack))
        pt_text_add(text, "; the adapter alone, for llama.cpp's --lora");
    else
        pt_text_add(text, plan->has_tokenizer ? ", with the tokenizer" : ", with no tokenizer");
    pt_text_add(text, plan->lacks_chat_template ? " and no chat template" : "");
}

/* The encoders of blocks sum their errors, and those of floats note only the largest. */
static void describe_values(const struct pt_plan *plan, struct pt_text *text)
{
    struct pt_encoding_error error = {0};
    uint64_t changed = 0;
    bool is_requantised = false;
    for (size_t i = 0; i < plan->targets.count; i++) {
        const struct pt_target *target = &plan->targets.items[i];
        changed += target->fidelity == PT_ROUNDED;
        is_requantised |= target->is_requantised && target->fidelity == PT_ROUNDED;
        pt_add_errors(&error, &target->error);
    }
    if (changed == 0) {
        pt_text_add(text, plan->options.adapter ? "none was rounded" : "none changed");
        return;
    }
    pt_text_format(text, "%s of %s tensors were rounded, ", pt_grouped(changed).text,
                   pt_grouped(plan->targets.count).text);
    if (error.plain.error > 0)
        pt_text_format(text, "with a relative error of %.2g%%", 100 * pt_relative_error(error.plain));
    else
        pt_text_format(text, "no value by more than %.2g", (double)error.largest);
    if (is_requantised)
        pt_text_add(text, "; the source was quantised already, so its own error comes on top");
}

void pt_print_outputs(const struct pt_plan *first)
{
    struct pt_text text = {.findings = first->pack->findings};
    const struct pt_plan *last = first;
    for (const struct pt_plan *plan = first; plan; last = plan, plan = plan->next) {
        describe_output(plan, &text);
        pt_print_labelled("output", &text);
        if (plan->is_written)
            describe_values(plan, &text);
        pt_print_labelled("values", &text);
    }
    pt_print_overrides(first);
    /* The name may come from a folder's, which the user may not want published. */
    if (first->options.writer->format->config_place == PT_CONFIG_IN_HEADER &&
        !pt_has_config_in_header(first->pack) && !pt_is_edited(first, "general.name"))
        pt_text_format(&text, "\"%s\", unless you --set general.name", first->options.model_name);
    pt_print_labelled("name", &text);
    print_omissions(last);
    pt_text_free(&text);
}

void pt_print_plan(const struct pt_plan *plan)
{
    PT_LIST(struct row) rows = {0};
    size_t from_width = strlen("from");
    for (size_t i = 0; i < plan->targets.count; i++) {
        const struct pt_target *target = &plan->targets.items[i];
        const char *from = source_type(plan, target);
        size_t index = 0;
        while (index < rows.count && !belongs(&rows.items[index], target, from))
            index++;
        struct row *row = index < rows.count ? &rows.items[index] : PT_APPEND(&rows, plan->pack->findings);
        if (!row)
            break;
        *row = (struct row){row->first ? row->first : target,
                            from,
                            row->tensors + 1,
                            row->bytes + target->bytes,
                            {row->expected_error.error + target->expected_error.error,
                             row->expected_error.signal + target->expected_error.signal}};
        from_width = PT_MAX(from_width, strlen(from));
    }
    pt_sort(rows.items, rows.count, sizeof *rows.items, compare_rows);
    const struct pt_recipe *recipe = plan->options.recipe;
    bool is_named = plan->next || plan->previous;
    char title[160];
    snprintf(title, sizeof title, "Plan%s%s: %s, %s in %zu file%s, %s tokenizer", is_named ? " for " : "",
             !is_named ? ""
             : recipe  ? recipe->name
                       : "auto",
             plan->options.writer->title, pt_short_bytes(pt_plan_bytes(plan)).text, plan->files.count,
             pt_plural(plan->files.count), plan->has_tokenizer ? "with the" : "with no");
    pt_print_heading(title);
    if (plan->was_revised)
        printf("  The weights differ from their samples, so the first plan was changed.\n");
    printf("  tensors      size  %-*s  to       values\n", (int)from_width, "from");
    for (size_t i = 0; i < rows.count; i++)
        print_row(plan, &rows.items[i], from_width);
    free(rows.items);
    if (plan->projector)
        print_projector_share(plan->projector);
    pt_print_importance(plan);
}

static const struct pt_target *find_worst(const struct pt_plan *plan, uint64_t *rounded)
{
    const struct pt_target *worst = plan->targets.items;
    *rounded = 0;
    for (const struct pt_target *target = worst; target < plan->targets.items + plan->targets.count;
         target++) {
        *rounded += target->fidelity == PT_ROUNDED;
        worst = target->error.largest > worst->error.largest ? target : worst;
    }
    return worst;
}

void pt_print_rounding(const struct pt_plan *plan)
{
    uint64_t rounded = 0;
    const struct pt_target *worst = find_worst(plan, &rounded);
    struct pt_text text = {.findings = plan->pack->findings};
    if (plan->next || plan->previous)
        pt_text_format(&text, "%s: ", plan->options.path);
    if (rounded)
        pt_text_format(&text, "%s of %s tensors rounded; the largest error is %.3g, in %s",
                       pt_grouped(rounded).text, pt_grouped(plan->targets.count).text,
                       (double)worst->error.largest, worst->name);
    else
        pt_text_format(&text, "no value %s in any of the %s tensors",
                       plan->options.adapter ? "was rounded" : "changed",
                       pt_grouped(plan->targets.count).text);
    char title[64] = "Written";
    if (plan->next || plan->previous)
        snprintf(title, sizeof title, "Written as %s",
                 plan->options.recipe ? plan->options.recipe->name : "auto");
    pt_print_heading(title);
    printf("  ");
    pt_print_wrapped(stdout, pt_text_string(&text), 2, 2);
    pt_print_errors_by_kind(plan);
    pt_text_free(&text);
}

static void write_target(const struct pt_plan *plan, const struct pt_target *target,
                         struct pt_json_writer *json)
{
    static const char *const values[] = {"exact", "rounded", "may-round"};
    pt_json_open_object(json, NULL);
    pt_json_put_string(json, "name", target->name);
    pt_json_put_counts(json, "shape", target->shape.dims, target->shape.rank);
    pt_json_put_string(json, "from", source_type(plan, target));
    pt_json_put_string(json, "type", pt_type_info(target->type)->name);
    pt_json_put_count(json, "bytes", target->bytes);
    pt_json_put_string(json, "file", plan->files.items[target->file].name);
    pt_json_put_string(json, "values", values[target->fidelity]);
    pt_json_put_string(json, "remark", target->remark);
    if (plan->is_written)
        pt_json_put_real(json, "largest_error", target->error.largest);
    pt_write_quantising_json(plan, target, json);
    pt_json_close_object(json);
}

static void write_projector(const struct pt_plan *projector, struct pt_json_writer *json)
{
    pt_json_open_object(json, "projector");
    pt_json_put_string(json, "name", projector_name(projector));
    pt_json_put_count(json, "bytes", projector_bytes(projector));
    pt_json_put_count(json, "tensors", projector->targets.count);
    if (projector->keys)
        pt_write_setting(json, "keys", projector->keys);
    pt_json_close_object(json);
}

void pt_write_plan_json(const struct pt_plan *plan, const char *key, struct pt_json_writer *json)
{
    bool written = plan->is_written;
    uint64_t rounded = 0;
    const struct pt_target *worst = find_worst(plan, &rounded);
    pt_json_open_object(json, key);
    pt_json_put_string(json, "to", plan->options.writer->format->name);
    pt_json_put_string(json, "type", plan->options.recipe ? plan->options.recipe->name : NULL);
    pt_json_put_string(json, "path", plan->options.path);
    pt_json_put_bool(json, "written", written);
    pt_json_put_count(json, "bytes", pt_plan_bytes(plan));
    pt_json_put_bool(json, "tokenizer", plan->has_tokenizer);
    bool is_settled = true;
    for (size_t i = 0; i < plan->targets.count; i++)
        is_settled &= plan->targets.items[i].fidelity != PT_MAY_ROUND;
    pt_json_put_count_if(json, "rounded_tensors", rounded, is_settled);
    if (written)
        pt_json_put_real(json, "largest_error", worst->error.largest);
    pt_write_errors_by_kind(plan, json);
    if (plan->keys)
        pt_write_setting(json, "keys", plan->keys);
    if (plan->projector)
        write_projector(plan->projector, json);
    else
        pt_json_put_string(json, "projector", NULL);
    pt_json_open_array(json, "files");
    for (size_t i = 0; i < plan->files.count; i++) {
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "name", plan->files.items[i].name);
        pt_json_put_count(json, "bytes", plan->files.items[i].size);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
    pt_json_open_array(json, "left_out");
    for (size_t i = 0; i < plan->omissions.count; i++) {
        static const char *const kinds[] = {"tensor", "file", "setting"};
        const struct pt_omission *omission = &plan->omissions.items[i];
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "kind", kinds[omission->kind]);
        pt_json_put_string(json, "name", omission->name);
        pt_json_put_string(json, "reason", omission->reason->text);
        pt_json_put_string(json, "loss", omission->reason->loss);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
    pt_json_open_array(json, "tensors");
    for (size_t i = 0; i < plan->targets.count; i++)
        write_target(plan, &plan->targets.items[i], json);
    pt_json_close_array(json);
    pt_json_close_object(json);
}
