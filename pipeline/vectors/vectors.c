#include "pipeline/vectors/vectors.h"

#include <math.h>

#include "pipeline/prove/pack_proof.h"
#include "pipeline/vectors/job.h"

static const struct pt_operation *const operations[] = {
    &pt_linear_operation,    &pt_compressor_operation, &pt_attention_keys_operation,
    &pt_ngram_ids_operation, &pt_ple_conv_operation,   &pt_fp8_ds_mla_operation,
};

const char *pt_operation_name(size_t index)
{
    return index < PT_COUNT(operations) ? operations[index]->name : NULL;
}

static const struct pt_operation *find_operation(const char *name)
{
    for (size_t i = 0; i < PT_COUNT(operations); i++) {
        if (pt_equal(operations[i]->name, name))
            return operations[i];
    }
    return NULL;
}

static bool find_precision(const char *name, enum pt_precision *precision)
{
    for (enum pt_precision each = 0; name && each < PT_PRECISION_COUNT; each++) {
        if (strcasecmp(pt_own_spelling(name), pt_precision_info(each)->name) == 0) {
            *precision = each;
            return true;
        }
    }
    return false;
}

static void check_options(const struct pt_vector_request *request, const struct pt_operation *operation,
                          struct pt_findings *findings)
{
    const struct {
        const char *name;
        unsigned bit;
        bool given;
    } options[] = {
        {"--tensor", PT_TAKES_TENSOR, request->tensor != NULL},
        {"--expert", PT_TAKES_EXPERT, request->expert.given},
        {"--layer", PT_TAKES_LAYER, request->layer.given},
        {"--indexer", PT_TAKES_INDEXER, request->indexer},
        {"--page-entries", PT_TAKES_PAGE_ENTRIES, request->page_entries.given},
        {"--tokens", PT_TAKES_TOKENS, request->tokens != NULL},
        {"--seed", PT_TAKES_SEED, request->seed.given},
        {"--precision", PT_TAKES_PRECISION, request->precision != NULL},
        {"--tolerance", PT_TAKES_TOLERANCE, request->tolerance_given},
    };
    for (size_t i = 0; i < PT_COUNT(options); i++) {
        if (options[i].given && !(operation->takes & options[i].bit))
            pt_report(findings, PT_USAGE, NULL, NULL, "%s does not take %s", operation->name,
                      options[i].name);
    }
}

bool pt_check_vector_request(const struct pt_vector_request *request, struct pt_findings *findings)
{
    const struct pt_operation *operation = find_operation(request->operation);
    if (!operation)
        return pt_fail(
            findings, PT_USAGE, NULL, NULL,
            "there is no operation \"%s\"; there are linear, compressor, attention-keys, ngram-ids, "
            "ple-conv and fp8-ds-mla",
            request->operation);
    check_options(request, operation, findings);
    enum pt_precision precision = PT_PRECISION_F32;
    if (request->precision && !find_precision(request->precision, &precision))
        pt_report(findings, PT_USAGE, NULL, NULL, "--precision takes f32, f16 or bf16, not \"%s\"",
                  request->precision);
    bool seeded = request->seed.given || request->length.given;
    if (operation->input && seeded + (request->input != NULL) + (request->tokens != NULL) > 1)
        pt_report(findings, PT_USAGE, NULL, NULL,
                  "the inputs have one source: --input, --tokens, or --seed and --length");
    if (!request->output && !request->check)
        pt_report(findings, PT_USAGE, NULL, NULL,
                  "golden needs -o FILE" PT_VECTOR_FILE_SUFFIX " or --check FILE");
    return pt_findings_ok(findings);
}

static bool refuse_metadata(const struct pt_vector_file *user, const char *key)
{
    return pt_fail(user->findings, PT_BAD_VECTORS, user->file.name, NULL,
                   "has \"%.32s\" for the %s in its metadata, which packtool never writes",
                   pt_vector_file_metadata(user, key), key);
}

static bool inherit_count(const struct pt_vector_file *user, const char *key, uint64_t least, uint64_t most,
                          struct pt_given_count *count)
{
    const char *text = pt_vector_file_metadata(user, key);
    if (count->given || !text)
        return true;
    count->given = pt_parse_count(text, least, most, &count->value);
    return count->given || refuse_metadata(user, key);
}

static bool says(const struct pt_vector_file *user, const char *key, const char *value)
{
    const char *text = pt_vector_file_metadata(user, key);
    return text && pt_equal(text, value);
}

/* A file that packtool wrote for this operation, or one with a copy of its metadata, says what it is about.
 */
static bool describes(const struct pt_vector_file *user, const struct pt_vector_request *request)
{
    return says(user, "vectors", PT_VECTORS_FORMAT) && says(user, "operation", request->operation);
}

/* A derived tolerance is derived again, so only one that the user set is carried over. */
static bool inherit_tolerance(struct pt_vector_request *request, const struct pt_vector_file *user)
{
    const char *text = pt_vector_file_metadata(user, "tolerance");
    if (request->tolerance_given || request->precision || !text || !says(user, "tolerance_origin", "given"))
        return true;
    char *end = NULL;
    request->tolerance = strtod(text, &end);
    request->tolerance_given =
        end != text && *end == '\0' && request->tolerance >= 0 && isfinite(request->tolerance);
    return request->tolerance_given || refuse_metadata(user, "tolerance");
}

static bool inherit(struct pt_vector_request *request, const struct pt_vector_file *user)
{
    if (!describes(user, request))
        return true;
    if (!inherit_tolerance(request, user))
        return false;
    request->indexer |= says(user, "indexer", "true");
    request->precision = request->precision ? request->precision : pt_vector_file_metadata(user, "precision");
    const char *tensor = pt_vector_file_metadata(user, "tensor");
    request->tensor = request->tensor ? request->tensor : tensor;
    struct pt_given_count layer = {0};
    if (!inherit_count(user, "layer", 0, UINT64_MAX, &layer))
        return false;
    request->layer = request->layer.given ? request->layer : layer;
    /* An expert belongs to its tensor, and a page's size to its compressor. */
    bool same_tensor = tensor && pt_equal(request->tensor, tensor);
    bool same_pages = request->layer.value == layer.value && !request->indexer;
    return (!same_tensor || inherit_count(user, "expert", 0, UINT64_MAX, &request->expert)) &&
           inherit_count(user, "length", 1, PT_MAX_VECTOR_LENGTH, &request->length) &&
           inherit_count(user, "seed", 0, UINT64_MAX, &request->seed) &&
           (!same_pages ||
            inherit_count(user, "page_entries", 1, PT_MAX_PAGE_ENTRIES, &request->page_entries));
}

/* Outputs that were saved in 16 bits cannot be closer than that. */
static enum pt_precision precision_of_outputs(const struct pt_vector_job *job, enum pt_precision precision)
{
    for (size_t i = 0; i < job->check.header.entries.count; i++) {
        const struct pt_tensor *tensor = &job->check.header.entries.items[i].tensor;
        enum pt_precision saved = tensor->type == PT_BF16  ? PT_PRECISION_BF16
                                  : tensor->type == PT_F16 ? PT_PRECISION_F16
                                                           : PT_PRECISION_F32;
        if (pt_is_one_of(tensor->name, job->operation->rounded))
            precision = PT_MAX(precision, saved);
    }
    return precision;
}

/* A cache's pages are an input or an output, and only the metadata tells which. */
static bool checked_file_has_inputs(const struct pt_vector_job *job)
{
    return pt_vector_file_tensor(&job->check, job->operation->input) ||
           (says(&job->check, "inputs", "pages") && pt_vector_file_tensor(&job->check, "pages"));
}

static bool open_user_files(struct pt_vector_job *job)
{
    struct pt_vector_request *request = &job->request;
    const struct pt_decoders *decoders = job->run->decoders;
    bool ok = !request->input || pt_vector_file_open(&job->input, request->input, decoders, &job->scratch);
    ok &= !request->check || pt_vector_file_open(&job->check, request->check, decoders, &job->scratch);
    if (!ok)
        return false;
    const char *main_input = job->operation->input;
    bool chosen = request->seed.given || request->length.given || request->tokens;
    if (main_input && request->input)
        job->inputs = &job->input;
    else if (main_input && !chosen && checked_file_has_inputs(job))
        job->inputs = &job->check;

    bool precision_given = request->precision != NULL;
    if (!inherit(request, &job->input) || !inherit(request, &job->check))
        return false;
    if (main_input && !chosen && !job->inputs && describes(&job->check, request) &&
        !pt_vector_file_metadata(&job->check, "seed"))
        return pt_fail(job->findings, PT_BAD_VECTORS, job->check.file.name, NULL,
                       "lacks the inputs, and by its metadata they were not seeded; give them with --input");
    find_precision(request->precision, &job->precision);
    if (!precision_given)
        job->precision = precision_of_outputs(job, job->precision);
    return true;
}

/* The user's files are inputs too, which an output never replaces. */
static bool open_output(struct pt_vector_job *job)
{
    struct pt_destination destination =
        pt_destination_for(job->pack, job->request.output, job->request.force);
    return (!job->input.open || pt_add_inputs(&destination, &job->input.file, 1, &job->scratch)) &&
           (!job->check.open || pt_add_inputs(&destination, &job->check.file, 1, &job->scratch)) &&
           pt_output_file_open(&job->output, destination, job->findings);
}

static bool nothing_changed(const struct pt_vector_job *job)
{
    return pt_check_sources_unchanged(job->pack) &&
           (!job->input.open || pt_file_check_unchanged(&job->input.file, job->findings)) &&
           (!job->check.open || pt_file_check_unchanged(&job->check.file, job->findings));
}

bool pt_make_vectors(const struct pt_pack *pack, const struct pt_run *run, struct pt_vector_request request,
                     struct pt_vectors *vectors)
{
    const struct pt_operation *operation = find_operation(request.operation);
    *vectors = (struct pt_vectors){
        .arena.findings = pack->findings, .operation = operation->name, .formula = operation->formula};
    struct pt_vector_job job = {.pack = pack,
                                .run = run,
                                .findings = pack->findings,
                                .operation = operation,
                                .request = request,
                                .vectors = vectors,
                                .scratch.findings = pack->findings,
                                .output.sink.fd = -1};
    vectors->complete = open_user_files(&job) && (!request.output || open_output(&job)) &&
                        operation->run(&job) && nothing_changed(&job) && pt_findings_ok(job.findings);
    vectors->wrote = vectors->complete && request.output && pt_output_file_commit(&job.output);
    if (vectors->complete && request.check)
        pt_conclude_check(&job);
    pt_output_file_close(&job.output);
    pt_vector_file_close(&job.input);
    pt_vector_file_close(&job.check);
    pt_close_model(&job.opened);
    pt_arena_free(&job.scratch);
    return pt_findings_ok(job.findings);
}

void pt_vectors_free(struct pt_vectors *vectors)
{
    free(vectors->parameters.items);
    free(vectors->weights.items);
    pt_arena_free(&vectors->arena);
}
