#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/hash.h"
#include "pipeline/vectors/job.h"

bool pt_shapes_alike(struct pt_shape a, struct pt_shape b)
{
    for (unsigned i = 0, j = 0;; i++, j++) {
        while (i < a.rank && a.dims[i] == 1)
            i++;
        while (j < b.rank && b.dims[j] == 1)
            j++;
        if (i == a.rank || j == b.rank)
            return i == a.rank && j == b.rank;
        if (a.dims[i] != b.dims[j])
            return false;
    }
}

static bool length_of_input(const struct pt_vector_job *job, const char *name, uint64_t width,
                            uint64_t *length)
{
    const char *file = job->inputs->file.name;
    const struct pt_header_entry *entry = pt_vector_file_tensor(job->inputs, name);
    if (!entry)
        return pt_fail(job->findings, PT_BAD_VECTORS, file, name, "is not there, and it is the input of %s",
                       job->operation->name);
    const struct pt_tensor *tensor = &entry->tensor;
    *length = tensor->elements / width;
    if (*length == 0 || !pt_shapes_alike(tensor->shape, PT_SHAPE(*length, width)))
        return pt_fail(job->findings, PT_BAD_VECTORS, file, name,
                       "has shape %s, and must be one sequence: [length, %" PRIu64 "]",
                       pt_shape_text(tensor->shape).text, width);
    return *length <= PT_MAX_VECTOR_LENGTH ||
           pt_fail(job->findings, PT_LIMIT_EXCEEDED, file, name, "has %" PRIu64 " rows, and the limit is %d",
                   *length, PT_MAX_VECTOR_LENGTH);
}

bool pt_choose_length(struct pt_vector_job *job, const char *name, uint64_t width, uint64_t usual,
                      uint64_t *length)
{
    *length = job->request.length.given ? job->request.length.value : usual;
    if (name && job->inputs && !length_of_input(job, name, width, length))
        return false;
    pt_put_count(job, "length", *length);
    if (name && !job->inputs && !job->request.tokens)
        pt_put_count(job, "seed", job->request.seed.value);
    return true;
}

bool pt_bind_input(struct pt_vector_job *job, struct pt_vector *vector)
{
    if (!job->inputs) {
        vector->origin = !vector->generate ? "default" : job->request.tokens ? "given" : "seeded";
        return true;
    }
    vector->generate = NULL;
    vector->stored = pt_vector_file_tensor(job->inputs, vector->name);
    vector->origin = vector->stored ? "given" : "default";
    if (!vector->stored)
        return true;
    const struct pt_tensor *tensor = &vector->stored->tensor;
    if (vector->type == PT_F32 && tensor->type == PT_F64)
        vector->type = PT_F64;
    if (!pt_shapes_alike(tensor->shape, pt_vector_shape(vector)))
        return pt_fail(job->findings, PT_BAD_VECTORS, job->inputs->file.name, vector->name,
                       "has shape %s, and must be %s", pt_shape_text(tensor->shape).text,
                       pt_shape_text(pt_vector_shape(vector)).text);
    return pt_vector_file_check_type(job->inputs, vector->stored);
}

static bool check_value(const struct pt_vector_job *job, const struct pt_vector *vector, uint64_t index,
                        double value)
{
    const char *file = vector->stored ? job->inputs->file.name : NULL;
    if (vector->limit == 0)
        return fabs(value) <= FLT_MAX ||
               pt_fail(job->findings, PT_BAD_VECTORS, file, vector->name,
                       "is %g at element %" PRIu64 ", and inputs must be finite in float32", value, index);
    return (value >= 0 && value < (double)vector->limit && value == floor(value)) ||
           pt_fail(job->findings, PT_BAD_VECTORS, file, vector->name,
                   "is %.17g at element %" PRIu64 ", and must be %s: a whole number from 0 to %" PRIu64,
                   value, index, vector->limit_name, vector->limit - 1);
}

bool pt_fetch(const struct pt_vector_job *job, const struct pt_vector *vector, uint64_t first, size_t count,
              double *values)
{
    if (vector->stored && !pt_vector_file_read(job->inputs, vector->stored, first, count, values))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!vector->stored)
            values[i] = vector->generate ? vector->generate(job, vector, first + i) : vector->absent;
        if (!check_value(job, vector, first + i, values[i]))
            return false;
    }
    return true;
}

uint64_t pt_random_bits(const struct pt_vector_job *job, const struct pt_vector *vector, uint64_t index)
{
    /* No two inputs of an operation start with the same letter. */
    const uint64_t key[] = {job->request.seed.value, index << 8 | (uint8_t)vector->name[0]};
    return pt_hash(key, sizeof key).low;
}

double pt_random_activation(const struct pt_vector_job *job, const struct pt_vector *vector, uint64_t index)
{
    enum { MOST = 110 };
    return ((double)(pt_random_bits(job, vector, index) % (2 * MOST + 1)) - MOST) / 64;
}
