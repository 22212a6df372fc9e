/* A matrix of the pack times a block of positions, a tile of weights at a time. */
#ifndef PT_PIPELINE_VECTORS_PROJECTION_H
#define PT_PIPELINE_VECTORS_PROJECTION_H

#include "golden/ops/linear.h"
#include "pipeline/vectors/job.h"

struct pt_projection {
    const struct pt_tensor *tensor;
    uint64_t first; /* the matrix's first element, in a stack of them */
    uint64_t outputs, inputs;
    bool input_major; /* it is [inputs, outputs] */

    /* Set by pt_projection_prepare(). */
    uint64_t tile_rows;
    float *narrow;
    double *tile, *turned;
    bool nonzero; /* a weight read so far was not 0 */
};

bool pt_projection_prepare(struct pt_vector_job *job, struct pt_projection *projection);

/* `x` is [positions][inputs], and `dots` becomes [positions][count]: those of the outputs from `first` on. */
bool pt_project(struct pt_vector_job *job, struct pt_projection *projection, const double *x,
                uint64_t positions, uint64_t first, uint64_t count, struct pt_dot *dots);

#endif
