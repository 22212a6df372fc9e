#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "pipeline/vectors/job.h"

void pt_note_difference(struct pt_vector *vector, uint64_t index, const char *format, ...)
{
    if (vector->differing++ > 0 && index >= vector->first_differing)
        return;
    vector->first_differing = index;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(vector->difference, sizeof vector->difference, format, arguments);
    va_end(arguments);
}

/* Bytes have their own rule for the shape: see pages.c. */
static bool bind_output(struct pt_vector_job *job, struct pt_vector *vector)
{
    const struct pt_header_entry *entry = pt_vector_file_tensor(&job->check, vector->name);
    if (!entry)
        return true;
    vector->checked = true;
    if (vector->type == PT_U8 || pt_shapes_alike(entry->tensor.shape, pt_vector_shape(vector))) {
        vector->stored = entry;
    } else {
        pt_note_difference(vector, 0, "has shape %s, not %s", pt_shape_text(entry->tensor.shape).text,
                           pt_shape_text(pt_vector_shape(vector)).text);
        vector->misshapen = true;
        vector->differing = PT_MAX(pt_vector_elements(vector), entry->tensor.elements);
    }
    return pt_vector_file_check_type(&job->check, entry);
}

bool pt_bind_outputs(struct pt_vector_job *job)
{
    bool ok = true;
    for (size_t i = 0; job->request.check && i < job->vectors->count; i++)
        ok &= job->vectors->items[i].role == PT_VECTOR_INPUT || bind_output(job, &job->vectors->items[i]);
    return ok;
}

static void note_value(struct pt_vector *vector, uint64_t index, double found, double expected,
                       double allowed)
{
    /* Most differences are not the first, and need no words. */
    if (vector->differing > 0 && index >= vector->first_differing) {
        vector->differing++;
        return;
    }
    uint64_t width = vector->rank == 2 ? vector->dims[1] : 1;
    struct pt_shape_text at =
        pt_shape_text((struct pt_shape){vector->rank, (uint64_t[]){index / width, index % width}});
    if (vector->role == PT_VECTOR_ROUNDED)
        pt_note_difference(vector, index, "is %.9g at %s, not %.9g: off by %.3g, where %.3g is allowed",
                           found, at.text, expected, fabs(found - expected), allowed);
    else
        pt_note_difference(vector, index, "is %.16g at %s, not %.16g", found, at.text, expected);
}

bool pt_compare(const struct pt_vector_job *job, struct pt_vector *vector, uint64_t first, size_t count,
                const double *expected, const float *scales)
{
    double found[4096];
    for (size_t i = 0; vector->stored && i < count; i++) {
        size_t at = i % PT_COUNT(found);
        if (at == 0 && !pt_vector_file_read(&job->check, vector->stored, first + i,
                                            PT_MIN(count - i, PT_COUNT(found)), found))
            return false;
        if (found[at] == expected[i] || (isnan(found[at]) && isnan(expected[i])))
            continue;
        double error = isnan(found[at]) ? INFINITY : fabs(found[at] - expected[i]);
        double allowed = scales ? job->vectors->tolerance * scales[i] : 0;
        if (scales)
            vector->worst = fmax(vector->worst, error / scales[i]);
        if (!(error <= allowed))
            note_value(vector, first + i, found[at], expected[i], allowed);
    }
    return true;
}

#define SAME_INPUTS "Give the check the options or the --input that the engine had."

/* An engine may compute in a narrower type than it saves in, and its pages have no dtype to show it. */
static const char *advise(const struct pt_vector_job *job, const struct pt_vector *first)
{
    static const char fault[] = SAME_INPUTS " If it has them, the engine goes wrong at this step.";
    if (first->misshapen)
        return SAME_INPUTS " If it has them, check the order of the axes.";
    if (first->type == PT_BOOL)
        return "A mask is true where a key is visible. " SAME_INPUTS;
    if (job->precision == PT_PRECISION_BF16 || job->request.tolerance_given ||
        !(job->operation->takes & PT_TAKES_PRECISION))
        return fault;
    bool small = true;
    bool any_rounded = false;
    for (size_t i = 0; i < job->vectors->count; i++) {
        const struct pt_vector *vector = &job->vectors->items[i];
        small &=
            !vector->differing || (vector->worst > 0 && vector->worst <= pt_tolerance(PT_PRECISION_BF16, 0));
        any_rounded |= vector->checked && vector->role == PT_VECTOR_ROUNDED;
    }
    if (first->type == PT_U8 && !any_rounded)
        return "Pages do not show the engine's precision: if it computes in 16 bits, say so with "
               "--precision.";
    return small ? "The errors are no larger than bf16's: if the engine computes in 16 bits, say so with "
                   "--precision."
                 : fault;
}

static void report_difference(struct pt_vector_job *job, const struct pt_vector *vector)
{
    char count[64] = "";
    if (vector->stored)
        snprintf(count, sizeof count, "; %" PRIu64 " %s", vector->differing,
                 vector->type == PT_U8 ? (vector->differing == 1 ? "entry differs" : "entries differ")
                                       : (vector->differing == 1 ? "value differs" : "values differ"));
    pt_report_advised(job->findings, PT_DIFFERENT, advise(job, vector), job->request.check, vector->name,
                      "%s%s", vector->difference, count);
}

/* Outputs are declared in the order of the computation, so the first that differs is the one to look at. */
void pt_conclude_check(struct pt_vector_job *job)
{
    const struct pt_vectors *vectors = job->vectors;
    unsigned shown = 0;
    bool reported = false;
    for (const struct pt_vector *vector = vectors->items; vector < vectors->items + vectors->count;
         vector++) {
        shown |= vector->checked ? vector->shows : 0;
        if (vector->differing && !reported)
            report_difference(job, vector);
        reported |= vector->differing > 0;
    }
    for (const struct pt_vector *vector = vectors->items; vector < vectors->items + vectors->count;
         vector++) {
        if (vector->shows & ~shown)
            pt_report_advised(job->findings, PT_DIFFERENT, "Save the engine's result under that name.",
                              job->request.check, vector->name, "is not there, and it is a result of %s",
                              vectors->operation);
        shown |= vector->shows;
    }
}
