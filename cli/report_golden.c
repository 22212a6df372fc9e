#include "cli/report_golden.h"

#include "cli/report.h"
#include "cli/terminal.h"

enum { LABEL_WIDTH = 22, LONGEST_VALUE = 56, LONGEST_INLINE_NAME = 48 };

static const struct pt_vectors *finished(const struct pt_outcome *outcome)
{
    const struct pt_vectors *vectors = outcome->result;
    return vectors && vectors->complete ? vectors : NULL;
}

static const char *status_of(const struct pt_vector *vector)
{
    return !vector->checked ? "absent" : vector->differing ? "differs" : "agrees";
}

static void print_parameters(const struct pt_vectors *vectors)
{
    pt_print_heading(vectors->operation);
    for (size_t i = 0; i < vectors->parameters.count; i++) {
        const struct pt_vector_parameter *parameter = &vectors->parameters.items[i];
        bool long_list = strlen(parameter->value) > LONGEST_VALUE && strchr(parameter->value, ',');
        printf("  %-*s", LABEL_WIDTH, parameter->key);
        if (long_list)
            printf("%.*s, ...", (int)strcspn(parameter->value, ","), parameter->value);
        else
            pt_print_escaped(stdout, parameter->value, 0);
        printf("\n");
    }
    if (vectors->derivation)
        printf("  %-*s%g of each value's scale, for an engine in %s\n", LABEL_WIDTH, "tolerance",
               vectors->tolerance, vectors->precision);
}

static void print_weights(const struct pt_vectors *vectors)
{
    if (vectors->weights.count > 0)
        pt_print_heading("Weights");
    for (size_t i = 0; i < vectors->weights.count; i++) {
        const struct pt_used_weight *used = &vectors->weights.items[i];
        printf("  ");
        pt_print_escaped(stdout, used->tensor->name, 0);
        printf("%s%s %s, %s\n", strlen(used->tensor->name) > LONGEST_INLINE_NAME ? "\n    " : " ",
               pt_shape_text(used->tensor->shape).text, pt_tensor_type_name(used->tensor),
               used->proved ? "proved" : "read in part and not proved");
    }
}

static void print_check(const struct pt_vector *vector)
{
    enum pt_style style = !vector->checked    ? PT_STYLE_FAINT
                          : vector->differing ? PT_STYLE_BAD
                                              : PT_STYLE_GOOD;
    printf("%s%s%s", pt_style(stdout, style), status_of(vector), pt_style(stdout, PT_STYLE_PLAIN));
    if (vector->misshapen)
        printf(" in its shape");
    else if (vector->differing)
        printf(" in %s%s", pt_grouped(vector->differing).text,
               vector->type == PT_U8 ? " of its entries" : "");
    if (vector->worst > 0)
        printf(", by %.2g at most", vector->worst);
}

static void print_vectors(const struct pt_vectors *vectors, bool inputs, bool checked)
{
    bool any = false;
    for (const struct pt_vector *vector = vectors->items; vector < vectors->items + vectors->count;
         vector++) {
        if ((vector->role == PT_VECTOR_INPUT) != inputs)
            continue;
        if (!any)
            pt_print_heading(inputs    ? "Inputs"
                             : checked ? "Outputs (errors are in units of each value's scale)"
                                       : "Outputs");
        any = true;
        printf("  %-*s%-5s%-16s ", LABEL_WIDTH, vector->name, pt_type_info(vector->type)->name,
               pt_shape_text(pt_vector_shape(vector)).text);
        if (inputs || !checked)
            printf("%s", inputs                            ? vector->origin
                         : vector->role == PT_VECTOR_EXACT ? "exact"
                                                           : "with a scale");
        else
            print_check(vector);
        printf("\n");
    }
}

void pt_print_golden_sections(const struct pt_outcome *outcome)
{
    const struct pt_vectors *vectors = finished(outcome);
    if (!vectors)
        return;
    print_parameters(vectors);
    print_weights(vectors);
    print_vectors(vectors, true, false);
    print_vectors(vectors, false, outcome->options->golden.check != NULL);
}

void pt_print_golden_success(const struct pt_outcome *outcome)
{
    const struct pt_vectors *vectors = outcome->result;
    size_t checked = 0;
    size_t absent = 0;
    for (size_t i = 0; i < vectors->count; i++) {
        checked += vectors->items[i].checked;
        absent += vectors->items[i].role != PT_VECTOR_INPUT && !vectors->items[i].checked;
    }
    if (outcome->options->golden.check) {
        printf("%zu output%s", checked, checked == 1 ? " agrees" : "s agree");
        if (absent)
            printf(", and %zu %s not in the file", absent, absent == 1 ? "is" : "are");
        printf("%s", outcome->wrote ? "; " : "");
    }
    if (outcome->wrote)
        pt_print_written(outcome);
}

static void write_vectors(struct pt_json_writer *json, const struct pt_vectors *vectors, bool inputs,
                          bool checked)
{
    pt_json_open_array(json, inputs ? "inputs" : "outputs");
    for (const struct pt_vector *vector = vectors->items; vector < vectors->items + vectors->count;
         vector++) {
        if ((vector->role == PT_VECTOR_INPUT) != inputs)
            continue;
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "name", vector->name);
        pt_json_put_string(json, "type", pt_type_info(vector->type)->name);
        pt_json_put_counts(json, "shape", vector->dims, vector->rank);
        if (inputs)
            pt_json_put_string(json, "origin", vector->origin);
        else
            pt_json_put_bool(json, "exact", vector->role == PT_VECTOR_EXACT);
        if (checked)
            pt_json_put_string(json, "status", status_of(vector));
        if (vector->checked)
            pt_json_put_count(json, "differing", vector->differing);
        if (vector->checked && vector->role == PT_VECTOR_ROUNDED)
            pt_json_put_real(json, "worst_error", vector->worst);
        if (vector->differing)
            pt_json_put_count(json, "first_differing", vector->first_differing);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
}

void pt_write_golden_json(const struct pt_outcome *outcome, struct pt_json_writer *json)
{
    const struct pt_vectors *vectors = finished(outcome);
    if (!vectors)
        return;
    pt_json_open_object(json, "golden");
    pt_json_put_string(json, "operation", vectors->operation);
    pt_json_open_object(json, "parameters");
    for (size_t i = 0; i < vectors->parameters.count; i++) {
        const struct pt_vector_parameter *parameter = &vectors->parameters.items[i];
        (parameter->is_text ? pt_json_put_string : pt_json_put_literal)(json, parameter->key,
                                                                        parameter->value);
    }
    pt_json_close_object(json);
    if (vectors->derivation) {
        pt_json_put_string(json, "precision", vectors->precision);
        pt_json_put_real(json, "tolerance", vectors->tolerance);
        pt_json_put_string(json, "derivation", vectors->derivation);
    }
    pt_json_open_array(json, "weights");
    for (size_t i = 0; i < vectors->weights.count; i++) {
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "name", vectors->weights.items[i].tensor->name);
        pt_json_put_bool(json, "proved", vectors->weights.items[i].proved);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
    write_vectors(json, vectors, true, false);
    write_vectors(json, vectors, false, outcome->options->golden.check != NULL);
    pt_json_close_object(json);
}
