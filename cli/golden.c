#include "cli/command.h"
#include "cli/report.h"
#include "cli/terminal.h"

enum { LABEL_WIDTH = 22, LONGEST_VALUE = 56, LONGEST_INLINE_NAME = 48 };

static struct pt_vector_request request_of(const struct pt_options *options)
{
    struct pt_vector_request request = options->golden;
    request.operation = options->operands[1];
    request.output = options->output;
    request.force = options->force;
    request.tolerance_given = options->tolerance_given;
    request.tolerance = options->tolerance;
    return request;
}

static bool check_options(const struct pt_options *options, struct pt_findings *findings)
{
    struct pt_vector_request request = request_of(options);
    return pt_check_vector_request(&request, findings);
}

static void run(struct pt_outcome *outcome)
{
    struct pt_vectors *vectors = pt_alloc(outcome->findings, 1, sizeof *vectors);
    if (!vectors)
        return;
    outcome->result = vectors;
    pt_make_vectors(&outcome->pack, outcome->run, request_of(outcome->options), vectors);
    outcome->wrote = vectors->wrote;
    outcome->output_bytes = vectors->output_bytes;
}

static void free_result(void *result)
{
    pt_vectors_free(result);
    free(result);
}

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

static void print_answer(const struct pt_outcome *outcome)
{
    const struct pt_vectors *vectors = finished(outcome);
    if (!vectors)
        return;
    print_parameters(vectors);
    print_weights(vectors);
    print_vectors(vectors, true, false);
    print_vectors(vectors, false, outcome->options->golden.check != NULL);
}

static void describe_success(const struct pt_outcome *outcome, struct pt_text *text)
{
    const struct pt_vectors *vectors = outcome->result;
    size_t checked = 0;
    size_t absent = 0;
    for (size_t i = 0; i < vectors->count; i++) {
        checked += vectors->items[i].checked;
        absent += vectors->items[i].role != PT_VECTOR_INPUT && !vectors->items[i].checked;
    }
    if (outcome->options->golden.check) {
        pt_text_format(text, "%zu output%s", checked, checked == 1 ? " agrees" : "s agree");
        if (absent)
            pt_text_format(text, ", and %zu %s not in the file", absent, absent == 1 ? "is" : "are");
        pt_text_format(text, "%s", outcome->wrote ? "; " : "");
    }
    if (outcome->wrote)
        pt_describe_written(outcome, text);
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

static void write_json(const struct pt_outcome *outcome, struct pt_json_writer *json)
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

const struct pt_command pt_golden_command = {
    .name = "golden",
    .operands = "PACK OP",
    .output = "FILE",
    .output_optional = true,
    .option_groups = PT_OPTIONS_OUTPUT | PT_OPTIONS_RULES | PT_OPTIONS_GOLDEN,
    .purpose = PT_PURPOSE_LOOK,
    .summary = "write known answers for an engine, or check it",
    .description = "Writes a safetensors file with inputs for one operation, its outputs computed in\n"
                   "double precision from the pack's own weights, and a tolerance. The file's\n"
                   "metadata has the formula, the parameters and the tolerance's derivation.\n"
                   "\n"
                   "Run your engine on those inputs, save its outputs under the same names, and give\n"
                   "that file to --check, with the same options or with --input and the first file.\n"
                   "It names the first value that differs, and exits with 1. Outputs in brackets\n"
                   "are optional; they show at which stage a port goes wrong.\n"
                   "\n"
                   "  OP              inputs -> outputs\n"
                   "  linear          x -> y\n"
                   "                  y = Wx + b for the --tensor of any model, in any codec\n"
                   "  compressor      x -> [values scores pooled normalised] entries|pages [decoded]\n"
                   "                  DeepSeek-V4: APE, pooling, RMSNorm, rope and the cache's pages\n"
                   "  attention-keys  -> mask, or raw_first raw_count compressed_count;\n"
                   "                  [attended_count raw_positions compressed_positions\n"
                   "                  frequencies]\n"
                   "                  DeepSeek-V4: the keys that each position may see\n"
                   "  ngram-ids       tokens [history] -> ids [context shard row embedding\n"
                   "                  next_history]\n"
                   "                  Qwen4Exp: the rows of the n-gram table\n"
                   "  ple-conv        x [mask state] -> y [next_state]\n"
                   "                  Qwen4Exp: the dilated causal convolution\n"
                   "  fp8-ds-mla      entries -> pages|decoded, or pages -> decoded\n"
                   "                  the cache's codec alone, byte for byte, on its hardest values\n"
                   "\n"
                   "A value passes if |yours - NAME| <= tolerance * NAME.scale. The tolerance is for\n"
                   "float32, unless --precision or the dtype of your outputs says otherwise.\n",
    .examples = "  packtool golden m.gguf linear --tensor lm_head.weight -o head.safetensors\n"
                "  packtool golden DeepSeek-V4-Flash/ compressor --layer 2 -o want.safetensors\n"
                "  packtool golden DeepSeek-V4-Flash/ compressor --input want.safetensors \\\n"
                "      --check mine.safetensors --precision bf16\n"
                "  packtool golden Qwen3.8-Flash-Next/ ngram-ids --tokens 9707,11,1879 \\\n"
                "      -o ids.safetensors\n",
    .activity = "computing",
    .check_options = check_options,
    .run = run,
    .describe_success = describe_success,
    .print_answer = print_answer,
    .write_json = write_json,
    .free_result = free_result,
};
