#include <inttypes.h>
#include <math.h>

#include "pipeline/prove/pack_proof.h"
#include "pipeline/vectors/job.h"

/* A container's digests cover whole planes, so a row cannot be proved without the rest. */
#define MOST_BYTES_TO_PROVE_FOR_A_PART (4096 * PT_MIB)

bool pt_use_weight(struct pt_vector_job *job, const struct pt_tensor *tensor, bool whole)
{
    const struct pt_pack *pack = job->pack;
    if (!pt_tensor_is_decodable(tensor))
        return pt_fail(job->findings, PT_UNDECODABLE, pt_pack_file_of(pack, tensor), tensor->name,
                       "holds %s, which packtool cannot decode to float32", pt_tensor_type_name(tensor));
    struct pt_used_weight *used = PT_APPEND(&job->vectors->weights, job->findings);
    if (!used)
        return false;
    used->tensor = tensor;
    if (!whole && (!pack->container || pt_pack_bytes_of(pack, tensor) > MOST_BYTES_TO_PROVE_FOR_A_PART))
        return true;
    struct pt_proof proof = {0};
    used->proved = pt_verify_pack(pack, job->run, tensor, &proof);
    pt_proof_free(&proof);
    return used->proved;
}

const struct pt_tensor *pt_need_weight(struct pt_vector_job *job, const char *name, uint64_t rows,
                                       uint64_t columns)
{
    const struct pt_tensor *tensor = pt_pack_find(job->pack, name);
    struct pt_shape shape = PT_SHAPE(rows, columns);
    if (!tensor)
        pt_report(job->findings, PT_MISSING_TENSOR, NULL, name, "is missing, and %s needs it",
                  job->operation->name);
    else if (!pt_shapes_alike(tensor->shape, shape))
        pt_report(job->findings, PT_SHAPE_MISMATCH, pt_pack_file_of(job->pack, tensor), name,
                  "has shape %s, and %s needs %s", pt_shape_text(tensor->shape).text, job->operation->name,
                  pt_shape_text(shape).text);
    else if (pt_use_weight(job, tensor, true))
        return tensor;
    return NULL;
}

bool pt_read_weights(const struct pt_vector_job *job, struct pt_value_reader *reader, uint64_t first,
                     size_t count, float *narrow, double *values)
{
    if (!pt_read_values(reader, first, count, narrow))
        return false;
    for (size_t i = 0; i < count; i++) {
        values[i] = narrow[i];
        if (!isfinite(narrow[i]))
            return pt_fail(job->findings, PT_NOT_APPLICABLE, pt_pack_file_of(job->pack, reader->tensor),
                           reader->tensor->name,
                           "is %g at element %" PRIu64 ", so there is no answer to give", values[i],
                           first + i);
    }
    return true;
}

const double *pt_load_weights(struct pt_vector_job *job, const struct pt_tensor *tensor, uint64_t first,
                              uint64_t count)
{
    double *values = tensor ? pt_buffer(job, 1, count, sizeof *values) : NULL;
    float *narrow = values ? pt_alloc(job->findings, count, sizeof *narrow) : NULL;
    if (!narrow)
        return NULL;
    struct pt_value_reader reader = pt_value_reader(job->pack, tensor, job->run->decoders);
    bool ok = pt_read_weights(job, &reader, first, count, narrow, values);
    pt_value_reader_free(&reader);
    free(narrow);
    return ok ? values : NULL;
}

void *pt_buffer(struct pt_vector_job *job, uint64_t rows, uint64_t width, size_t size)
{
    uint64_t count = 0;
    if (pt_multiply(rows, width, &count) && count <= PT_MAX_VECTOR_BUFFER)
        return pt_arena_alloc(&job->scratch, count, size);
    pt_report(job->findings, PT_LIMIT_EXCEEDED, NULL, NULL,
              "%s would hold %" PRIu64 " by %" PRIu64 " values at once, and the limit is %" PRIu64,
              job->operation->name, rows, width, PT_MAX_VECTOR_BUFFER);
    return NULL;
}
