/* An importance matrix, as llama-imatrix writes it: for each input column of a model's matrices, the mean
 * square of the activation that multiplies it. Only its index is held in memory. */
#ifndef PT_FORMATS_MODEL_IMATRIX_H
#define PT_FORMATS_MODEL_IMATRIX_H

#include "base/file.h"
#include "geometry/tensor.h"

struct pt_imatrix_entry {
    const char *name; /* of the tensor in GGUF */
};

struct pt_imatrix {
    const char *name;    /* the last part of its path */
    const char *dataset; /* NULL if it names none */
    uint32_t chunk_count;
    size_t entry_count;
};

/* NULL if there is none. */
const struct pt_imatrix_entry *pt_imatrix_find(const struct pt_imatrix *imatrix, const char *name);

/* The mean squares of one matrix of a tensor of that shape, which was checked: one for each column. They are
 * all zero for an expert that no token reached. Safe on any thread. */
bool pt_read_imatrix(const struct pt_imatrix *imatrix, const struct pt_imatrix_entry *entry,
                     struct pt_shape shape, uint64_t matrix, float *mean_squares);

/* Scales mean squares to a mean of 1, and into the range of `struct pt_emphasis`. All zeros become ones. */
void pt_normalise_importance(float *values, size_t count);

struct pt_imatrix_tensor {
    const char *name; /* in GGUF */
    struct pt_shape shape;
    bool is_expected; /* a matrix that every run of the model multiplies by, so any imatrix of it has one */
};

/* Refuses an imatrix of another model. `tensors` are all of this model's. */
bool pt_check_imatrix(const struct pt_imatrix *imatrix, const struct pt_imatrix_tensor *tensors, size_t count,
                      struct pt_findings *findings);

void pt_imatrix_free(struct pt_imatrix *imatrix);

#endif
