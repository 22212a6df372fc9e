#include <math.h>

#include "cli/report.h"
#include "cli/terminal.h"
#include "formats/model/weights.h"
#include "formats/rows/npy.h"

struct dump {
    struct pt_outcome *outcome;
    const struct pt_sink *sink; /* NULL without -o */
};

double pt_standard_deviation(const struct pt_statistics *statistics)
{
    return statistics->count ? sqrt(statistics->squared_deviations / (double)statistics->count) : NAN;
}

/* Each batch is centred on its own mean and then merged, so a large offset does not swamp a small spread. */
static void add_to_statistics(struct pt_statistics *statistics, const float *values, size_t count)
{
    for (size_t i = 0; i < count && statistics->preview_count < PT_PREVIEW_VALUES; i++)
        statistics->preview[statistics->preview_count++] = values[i];
    uint64_t finite = 0;
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i]))
            continue;
        finite++;
        sum += values[i];
        statistics->zeros += values[i] == 0;
        statistics->least = statistics->least <= values[i] ? statistics->least : values[i];
        statistics->most = statistics->most >= values[i] ? statistics->most : values[i];
    }
    statistics->nonfinite += count - finite;
    if (finite == 0)
        return;
    double mean = sum / (double)finite;
    for (size_t i = 0; i < count; i++)
        statistics->squared_deviations += isfinite(values[i]) ? (values[i] - mean) * (values[i] - mean) : 0;
    if (statistics->count == 0)
        statistics->mean = mean;
    double shift = mean - statistics->mean;
    double share = (double)finite / (double)(statistics->count + finite);
    statistics->squared_deviations += shift * shift * (double)statistics->count * share;
    statistics->mean += shift * share;
    statistics->count += finite;
}

static bool append(const struct dump *dump, const void *bytes, size_t size)
{
    uint64_t offset = dump->outcome->output_bytes;
    dump->outcome->output_bytes += size;
    return !dump->sink || pt_sink_write(dump->sink, offset, bytes, size, dump->outcome->findings);
}

static bool consume(void *context, const float *values, size_t count)
{
    const struct dump *dump = context;
    add_to_statistics(&dump->outcome->statistics, values, count);
    return append(dump, values, count * sizeof *values);
}

static bool prove_parts(struct pt_outcome *outcome, const struct pt_weight *weight)
{
    bool ok = true;
    for (size_t i = 0; ok && i < weight->part_count; i++) {
        if (i > 0 && weight->parts[i].source == weight->parts[i - 1].source)
            continue;
        pt_proof_free(&outcome->proof);
        outcome->proof = (struct pt_proof){0};
        ok = pt_verify_pack(&outcome->pack, outcome->run, weight->parts[i].source, &outcome->proof);
    }
    return ok;
}

static bool stream_weight(struct dump *dump, const struct pt_weight *weight)
{
    const struct pt_outcome *outcome = dump->outcome;
    size_t band = PT_MIN(weight->elements, (uint64_t)PT_TRANSPOSED_BAND);
    float *values = pt_alloc(outcome->findings, band, sizeof *values);
    bool ok = values != NULL;
    for (uint64_t first = 0; ok && first < weight->elements; first += band) {
        size_t count = PT_MIN(weight->elements - first, band);
        ok = pt_run_progress(outcome->run, first * sizeof *values, weight->elements * sizeof *values,
                             outcome->findings) &&
             pt_gather((struct pt_gathering){&outcome->pack, outcome->run->decoders, weight->parts,
                                             .part_count = weight->part_count},
                       first, count, values, &(float){0}) &&
             consume(dump, values, count);
    }
    free(values);
    return ok;
}

/* With a `weight`, the tensor only describes that. */
static bool stream(struct pt_outcome *outcome, const struct pt_tensor *tensor, const struct pt_weight *weight,
                   const struct pt_sink *sink)
{
    struct dump dump = {outcome, sink};
    struct pt_text header = {.findings = outcome->findings};
    pt_npy_header(tensor->shape, &header);
    outcome->statistics = (struct pt_statistics){.least = NAN, .most = NAN, .mean = NAN};
    /* The tensor is proved first, so that a damaged container never yields plausible values. */
    bool ok = !header.failed &&
              (!sink || pt_sink_check_space(sink, header.size + tensor->elements * sizeof(float),
                                            outcome->findings)) &&
              (weight ? prove_parts(outcome, weight)
                      : pt_verify_pack(&outcome->pack, outcome->run, tensor, &outcome->proof)) &&
              append(&dump, header.data, header.size) &&
              (weight ? stream_weight(&dump, weight)
                      : pt_stream_values(&outcome->pack, tensor, outcome->run, consume, &dump)) &&
              pt_check_sources_unchanged(&outcome->pack);
    pt_text_free(&header);
    outcome->dumped_is_gathered = weight != NULL;
    outcome->dumped = ok ? tensor : NULL;
    return ok;
}

static void dump_tensor(struct pt_outcome *outcome, const struct pt_tensor *tensor,
                        const struct pt_weight *weight)
{
    const struct pt_options *options = outcome->options;
    const struct pt_pack *pack = &outcome->pack;
    if (!pt_tensor_is_decodable(tensor)) {
        pt_report(outcome->findings, PT_UNDECODABLE, pt_pack_file_of(pack, tensor), tensor->name,
                  "holds %s, which packtool cannot decode to float32", pt_tensor_type_name(tensor));
    } else if (!options->output) {
        stream(outcome, tensor, weight, NULL);
    } else {
        struct pt_output_file output;
        outcome->wrote =
            pt_output_file_open(&output, pt_destination_for(pack, options->output, options->force),
                                outcome->findings) &&
            stream(outcome, tensor, weight, &output.sink) && pt_output_file_commit(&output);
        pt_output_file_close(&output);
    }
}

/* A weight that the pack holds in another form has no tensor of its own, so a copy of its first part's stands
 * in. */
static void run(struct pt_outcome *outcome)
{
    struct pt_pack *pack = &outcome->pack;
    const char *name = outcome->options->operands[1];
    struct pt_weights weights = {0};
    bool is_listed = !pt_pack_find(pack, name) && pack->family_rules &&
                     pt_list_weights(&weights, pack, PT_WEIGHTS_UNIFORM);
    const struct pt_weight *weight = is_listed ? pt_weight_named(&weights, name) : NULL;
    if (weight && weight->part_count && weight->group && weight->group->role != PT_FOR_EMBEDDING &&
        pt_tensor_is_decodable(weight->parts->source)) {
        struct pt_tensor *stand_in = pt_arena_copy(&pack->arena, weight->parts->source, 1, sizeof *stand_in);
        if (stand_in && pt_shape_copy(&stand_in->shape, weight->shape, &pack->arena)) {
            stand_in->stored_name = pt_stored_name(stand_in);
            stand_in->name = name;
            stand_in->elements = weight->elements;
            dump_tensor(outcome, stand_in, weight);
        }
    } else if (pt_findings_ok(pack->findings)) {
        const struct pt_tensor *tensor = pt_pack_need(pack, name);
        if (tensor)
            dump_tensor(outcome, tensor, NULL);
    }
    pt_weights_free(&weights);
}

static void print_answer(const struct pt_outcome *outcome)
{
    const struct pt_tensor *tensor = outcome->dumped;
    const struct pt_statistics *statistics = &outcome->statistics;
    if (!tensor)
        return;
    struct pt_text text = {.findings = outcome->findings};
    pt_text_format(&text, "%s %s %s", tensor->name, pt_shape_text(tensor->shape).text,
                   pt_tensor_type_name(tensor));
    pt_print_labelled("tensor", &text);
    pt_text_format(&text, "%s, of them %s zero and %s NaN or infinite", pt_grouped(tensor->elements).text,
                   pt_grouped(statistics->zeros).text, pt_grouped(statistics->nonfinite).text);
    pt_print_labelled("values", &text);
    if (statistics->count)
        pt_text_format(&text, "%.9g to %.9g, mean %.6g, std %.6g", statistics->least, statistics->most,
                       statistics->mean, pt_standard_deviation(statistics));
    pt_print_labelled("range", &text);
    for (unsigned i = 0; i < statistics->preview_count; i++)
        pt_text_format(&text, "%s%.4g", i ? " " : "", (double)statistics->preview[i]);
    pt_print_labelled("first", &text);
    pt_text_free(&text);
}

static void describe_success(const struct pt_outcome *outcome, struct pt_text *text)
{
    if (outcome->wrote)
        pt_describe_written(outcome, text);
    else
        pt_text_add(text, "decoded the tensor; add -o FILE.npy to save its values");
}

const struct pt_command pt_dump_command = {
    .name = "dump",
    .operands = "PACK TENSOR",
    .output = "FILE.npy",
    .output_optional = true,
    .option_groups = PT_OPTIONS_OUTPUT | PT_OPTIONS_PROOF | PT_OPTIONS_RULES,
    .purpose = PT_PURPOSE_LOOK,
    .summary = "decode one tensor to float32",
    .description = "Decodes one tensor and shows its statistics; with -o it also writes the values\n"
                   "for NumPy. TENSOR is a canonical name, as `measure --tensors` lists it, and the\n"
                   "values come in the shape and row order of the publisher's checkpoint.\n",
    .examples = "  packtool dump smol.pack model.norm.weight\n"
                "  packtool dump model.gguf model.layers.0.self_attn.q_proj.weight -o q.npy\n",
    .activity = "decoding",
    .run = run,
    .describe_success = describe_success,
    .print_answer = print_answer,
};
