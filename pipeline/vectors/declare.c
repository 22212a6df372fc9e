#include <inttypes.h>
#include <stdio.h>

#include "pipeline/vectors/job.h"

#define MOST_ELEMENTS ((uint64_t)1 << 36)

/* `value` lasts as long as the vectors, or is NULL after a failed allocation. */
static void put(struct pt_vector_job *job, const char *key, const char *value, bool is_text)
{
    job->failed |= !value || !PT_PUSH(&job->vectors->parameters, job->findings,
                                      (struct pt_vector_parameter){key, value, is_text});
}

void pt_put_count(struct pt_vector_job *job, const char *key, uint64_t value)
{
    put(job, key, pt_arena_format(&job->vectors->arena, "%" PRIu64, value), false);
}

void pt_put_real(struct pt_vector_job *job, const char *key, double value)
{
    put(job, key, pt_arena_format(&job->vectors->arena, "%.9g", value), false);
}

void pt_put_bool(struct pt_vector_job *job, const char *key, bool value)
{
    put(job, key, value ? "true" : "false", false);
}

void pt_put_text(struct pt_vector_job *job, const char *key, const char *value)
{
    put(job, key, pt_arena_string(&job->vectors->arena, value), true);
}

/* As text, since most readers of JSON would round a number above 2^53. */
void pt_put_list(struct pt_vector_job *job, const char *key, const uint64_t *values, size_t count)
{
    struct pt_text text = {.findings = job->findings};
    for (size_t i = 0; i < count; i++)
        pt_text_format(&text, "%s%" PRIu64, i ? ", " : "", values[i]);
    job->failed |= text.failed;
    pt_put_text(job, key, pt_text_string(&text));
    pt_text_free(&text);
}

/* To two digits, so that the number in the metadata is the very one that a check uses. */
static double shortened(double tolerance)
{
    char text[32];
    snprintf(text, sizeof text, "%.2g", tolerance);
    return strtod(text, NULL);
}

void pt_set_tolerance(struct pt_vector_job *job, double tolerance, const char *derivation)
{
    struct pt_vectors *vectors = job->vectors;
    job->derived_tolerance = shortened(tolerance);
    vectors->precision = pt_precision_info(job->precision)->name;
    vectors->tolerance = job->request.tolerance_given ? job->request.tolerance : job->derived_tolerance;
    if (derivation)
        vectors->derivation = pt_arena_format(
            &vectors->arena, "%s%g = %s",
            job->request.tolerance_given ? "The tolerance was set by the user. The derived one is " : "",
            job->derived_tolerance, derivation);
    job->failed |= !vectors->derivation;
}

void pt_derive_tolerance(struct pt_vector_job *job, uint64_t terms, const char *scale)
{
    const struct pt_precision_info *precision = pt_precision_info(job->precision);
    uint64_t steps = terms + PT_TOLERANCE_FUNCTION_STEPS;
    pt_set_tolerance(
        job, pt_tolerance(job->precision, steps),
        pt_arena_format(
            &job->scratch,
            "%d * sqrt((%d * (2^-%d)^2 + %" PRIu64
            " * (2^-24)^2) / 3): %d standard deviations of the error of an "
            "engine that rounds each quantity to %s up to %d times, and to float32 once for each of %" PRIu64
            " summed terms and %d more times for functions. A rounding to within u has the variance u^2 / 3. "
            "%s",
            PT_TOLERANCE_DEVIATIONS, PT_TOLERANCE_ROUNDINGS, precision->bits, steps, PT_TOLERANCE_DEVIATIONS,
            precision->name, PT_TOLERANCE_ROUNDINGS, terms, PT_TOLERANCE_FUNCTION_STEPS, scale));
}

struct pt_vector *pt_declare(struct pt_vector_job *job, enum pt_vector_role role, const char *name,
                             enum pt_type type, struct pt_shape shape, const char *about)
{
    struct pt_vector *vector = &job->vectors->items[job->vectors->count++];
    *vector =
        (struct pt_vector){.name = name, .about = about, .role = role, .type = type, .rank = shape.rank};
    memcpy(vector->dims, shape.dims, shape.rank * sizeof *shape.dims);
    return vector;
}

static bool is_declared(const struct pt_vectors *vectors, const char *name)
{
    for (size_t i = 0; i < vectors->count; i++) {
        const char *rest = pt_after_prefix(name, vectors->items[i].name);
        if (rest && (*rest == '\0' || pt_equal(rest, PT_SCALE_SUFFIX)))
            return true;
    }
    return false;
}

/* A misspelt name would otherwise pass in silence. */
static void warn_of_unknown_names(const struct pt_vector_job *job, const struct pt_vector_file *user)
{
    for (size_t i = 0; i < user->header.entries.count; i++) {
        const char *name = user->header.entries.items[i].tensor.name;
        if (!is_declared(job->vectors, name))
            pt_report(job->findings, PT_UNKNOWN_VECTOR, user->file.name, name,
                      "is no input or output of %s, and is ignored", job->operation->name);
    }
}

/* Fetching checks the values, so a bad one is refused before any work is done. */
static bool copy_input(struct pt_vector_job *job, const struct pt_vector *vector)
{
    double values[4096];
    uint64_t elements = pt_vector_elements(vector);
    for (uint64_t first = 0; first < elements; first += PT_COUNT(values)) {
        size_t count = PT_MIN(elements - first, PT_COUNT(values));
        if (!pt_fetch(job, vector, first, count, values) ||
            !pt_write_values(job, vector, first, count, values))
            return false;
    }
    return true;
}

static bool check_size(const struct pt_vector_job *job, const struct pt_vector *vector)
{
    uint64_t elements = 0;
    return (pt_shape_elements(pt_vector_shape(vector), &elements) && elements <= MOST_ELEMENTS) ||
           pt_fail(job->findings, PT_LIMIT_EXCEEDED, NULL, vector->name,
                   "would be %s, and the limit is 2^36 values; use a smaller --length",
                   pt_shape_text(pt_vector_shape(vector)).text);
}

bool pt_begin(struct pt_vector_job *job)
{
    struct pt_vectors *vectors = job->vectors;
    bool ok = !job->failed;
    for (size_t i = 0; ok && i < vectors->count; i++)
        ok = check_size(job, &vectors->items[i]);
    for (size_t i = 0; i < vectors->count; i++)
        ok &= vectors->items[i].role != PT_VECTOR_INPUT || pt_bind_input(job, &vectors->items[i]);
    warn_of_unknown_names(job, &job->input);
    warn_of_unknown_names(job, &job->check);
    ok = ok && pt_bind_outputs(job) && pt_write_header(job);
    for (size_t i = 0; ok && i < vectors->count; i++)
        ok = vectors->items[i].role != PT_VECTOR_INPUT || copy_input(job, &vectors->items[i]);
    return ok;
}
