#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "pipeline/vectors/job.h"

enum { BATCH = 4096 };

static const char rule[] =
    "An output NAME that has a tensor NAME" PT_SCALE_SUFFIX
    " passes if abs(yours - NAME) <= tolerance * NAME" PT_SCALE_SUFFIX
    " for every element. Any other output must be equal. To have packtool compare them, save "
    "yours under the same names and give the file to `packtool golden --check`.";

static void put_names(struct pt_json_writer *json, const struct pt_vectors *vectors, bool inputs,
                      struct pt_text *text)
{
    pt_text_clear(text);
    for (size_t i = 0; i < vectors->count; i++) {
        if ((vectors->items[i].role == PT_VECTOR_INPUT) == inputs)
            pt_text_format(text, "%s%s", text->size ? ", " : "", vectors->items[i].name);
    }
    pt_json_put_string(json, inputs ? "inputs" : "outputs", pt_text_string(text));
}

/* No path, time or host fact: the same pack and request give the same bytes. */
static bool put_metadata(const struct pt_vector_job *job, struct pt_json_writer *json)
{
    const struct pt_vectors *vectors = job->vectors;
    struct pt_text text = {.findings = job->findings};
    pt_vector_file_open_metadata(json);
    pt_json_put_string(json, "vectors", PT_VECTORS_FORMAT);
    pt_json_put_string(json, "operation", vectors->operation);
    pt_json_put_string(json, "formula", vectors->formula);
    for (size_t i = 0; i < vectors->parameters.count; i++)
        pt_json_put_string(json, vectors->parameters.items[i].key, vectors->parameters.items[i].value);
    for (size_t i = 0; i < vectors->weights.count; i++)
        pt_text_format(&text, "%s%s", i ? ", " : "", vectors->weights.items[i].tensor->name);
    pt_json_put_string(json, "weights", pt_text_string(&text));
    put_names(json, vectors, true, &text);
    put_names(json, vectors, false, &text);
    for (size_t i = 0; i < vectors->count; i++) {
        pt_text_clear(&text);
        pt_text_format(&text, "about.%s", vectors->items[i].name);
        pt_json_put_string(json, pt_text_string(&text), vectors->items[i].about);
    }
    pt_json_put_string(json, "rule", rule);
    if (vectors->derivation) {
        pt_text_clear(&text);
        pt_text_format(&text, "%.15g", vectors->tolerance);
        pt_json_put_string(json, "precision", vectors->precision);
        pt_json_put_string(json, "tolerance", pt_text_string(&text));
        pt_json_put_string(json, "tolerance_origin", job->request.tolerance_given ? "given" : "derived");
        pt_json_put_string(json, "derivation", vectors->derivation);
    }
    pt_json_close_object(json);
    bool ok = !text.failed;
    pt_text_free(&text);
    return ok;
}

/* The widest types come first, so that every tensor is aligned for a reader that maps the file. */
static void place_tensors(struct pt_vector_job *job, struct pt_json_writer *json)
{
    for (unsigned width = sizeof(double); width > 0; width /= 2) {
        for (size_t i = 0; i < job->vectors->count; i++) {
            struct pt_vector *vector = &job->vectors->items[i];
            if (pt_type_info(vector->type)->block_bytes == width)
                vector->offset = pt_vector_file_place(json, vector->name, vector->type,
                                                      pt_vector_shape(vector), &job->total_bytes);
            if (vector->role == PT_VECTOR_ROUNDED && width == sizeof(float)) {
                char name[64];
                snprintf(name, sizeof name, "%s" PT_SCALE_SUFFIX, vector->name);
                vector->scale_offset =
                    pt_vector_file_place(json, name, PT_F32, pt_vector_shape(vector), &job->total_bytes);
            }
        }
    }
}

bool pt_write_header(struct pt_vector_job *job)
{
    struct pt_json_writer json = {.text.findings = job->findings};
    bool ok = put_metadata(job, &json);
    place_tensors(job, &json);
    ok = ok && !json.text.failed;
    if (ok && job->request.output) {
        uint64_t start = 0;
        ok = pt_vector_file_start(&job->output.sink, &json, job->total_bytes, &start);
        for (size_t i = 0; i < job->vectors->count; i++) {
            job->vectors->items[i].offset += start;
            job->vectors->items[i].scale_offset += start;
        }
        job->vectors->output_bytes = start + job->total_bytes;
    }
    pt_text_free(&json.text);
    return ok;
}

bool pt_write_bytes(struct pt_vector_job *job, uint64_t offset, const void *bytes, size_t size)
{
    job->done_bytes += size;
    return pt_run_progress(job->run, job->done_bytes, job->total_bytes, job->findings) &&
           (!job->request.output || pt_sink_write(&job->output.sink, offset, bytes, size, job->findings));
}

static void store_value(uint8_t *bytes, enum pt_type type, unsigned width, double value)
{
    if (type == PT_F64)
        memcpy(bytes, &value, sizeof value);
    else if (type == PT_F32)
        memcpy(bytes, &(float){(float)value}, sizeof(float));
    else
        pt_store_le(bytes, width, (uint64_t)value);
}

bool pt_write_values(struct pt_vector_job *job, const struct pt_vector *vector, uint64_t first, size_t count,
                     const double *values)
{
    unsigned width = pt_type_info(vector->type)->block_bytes;
    for (size_t done = 0; done < count; done += BATCH) {
        size_t taken = PT_MIN(count - done, (size_t)BATCH);
        uint8_t bytes[BATCH * sizeof(double)];
        for (size_t i = 0; i < taken; i++)
            store_value(bytes + i * width, vector->type, width, values[done + i]);
        if (!pt_write_bytes(job, vector->offset + (first + done) * width, bytes, taken * width))
            return false;
    }
    return true;
}

bool pt_emit_exact(struct pt_vector_job *job, struct pt_vector *vector, uint64_t first, size_t count,
                   const double *values)
{
    return pt_write_values(job, vector, first, count, values) &&
           pt_compare(job, vector, first, count, values, NULL);
}

float pt_stored_scale(const struct pt_vector_job *job, double scale)
{
    return (float)fmax(scale, pt_precision_info(job->precision)->least_normal);
}

bool pt_emit_answers(struct pt_vector_job *job, struct pt_vector *vector, uint64_t first, size_t count,
                     const struct pt_answer *answers)
{
    for (size_t done = 0; done < count; done += BATCH) {
        size_t taken = PT_MIN(count - done, (size_t)BATCH);
        double values[BATCH];
        float scales[BATCH];
        for (size_t i = 0; i < taken; i++) {
            struct pt_answer answer = answers[done + i];
            if (!(fabs(answer.value) <= FLT_MAX && answer.scale <= FLT_MAX))
                return pt_fail(job->findings, PT_NOT_APPLICABLE, NULL, NULL,
                               "element %" PRIu64 " of %s leaves the range of float32 with these weights and "
                               "inputs, so engines would not agree on it",
                               first + done + i, vector->name);
            values[i] = answer.value;
            scales[i] = pt_stored_scale(job, answer.scale);
        }
        if (!pt_write_values(job, vector, first + done, taken, values) ||
            !pt_write_bytes(job, vector->scale_offset + (first + done) * sizeof *scales, scales,
                            taken * sizeof *scales) ||
            !pt_compare(job, vector, first + done, taken, values, scales))
            return false;
    }
    return true;
}
