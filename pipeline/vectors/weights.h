/* The pack's weights, in double precision. */
#ifndef PT_PIPELINE_VECTORS_WEIGHTS_H
#define PT_PIPELINE_VECTORS_WEIGHTS_H

#include "formats/rows/values.h"
#include "pipeline/vectors/job.h"

/* Records that the answers rest on the tensor, and proves it, so that a damaged container yields none. One
 * of which only a part is needed is proved only in a container, and only if that takes no more than seconds.
 */
bool pt_use_weight(struct pt_vector_job *job, const struct pt_tensor *tensor, bool whole);
/* The same for a tensor that a family's rules give that name and shape, ignoring axes of length 1. */
const struct pt_tensor *pt_need_weight(struct pt_vector_job *job, const char *name, uint64_t rows,
                                       uint64_t columns);

/* Refuses a weight that is not finite. `narrow` is room for `count` more. */
bool pt_read_weights(const struct pt_vector_job *job, struct pt_value_reader *reader, uint64_t first,
                     size_t count, float *narrow, double *values);
/* A range of a tensor, in scratch memory. NULL for no tensor. */
const double *pt_load_weights(struct pt_vector_job *job, const struct pt_tensor *tensor, uint64_t first,
                              uint64_t count);
/* Scratch memory for `rows` rows of `width` items, if that is within PT_MAX_VECTOR_BUFFER. */
void *pt_buffer(struct pt_vector_job *job, uint64_t rows, uint64_t width, size_t size);

#endif
