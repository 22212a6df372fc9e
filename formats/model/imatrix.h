/* An importance matrix, as llama-imatrix writes it: for each input column of a model's matrices, the mean
 * square of the activation that multiplies it. Only its index is held in memory. */
#ifndef PT_FORMATS_MODEL_IMATRIX_H
#define PT_FORMATS_MODEL_IMATRIX_H

#include "base/file.h"
#include "base/memory.h"
#include "geometry/tensor.h"

/* Sums of squares in float32, matrix after matrix, and the counts that divide them. */
struct pt_imatrix_entry {
    const char *name; /* of the tensor in GGUF */
    uint64_t sums_at, sum_count;
    uint64_t counts_at, count_count; /* one count for each matrix, or one for all */
};

struct pt_imatrix {
    const char *name;    /* the last part of its path */
    const char *dataset; /* NULL if it names none */
    uint32_t chunk_count;
    struct pt_imatrix_entry *entries; /* by name */
    size_t entry_count;

    struct pt_file file;
    bool is_legacy; /* a .dat file: a count is an int32, and 0 stands for 1 */
    bool is_big_endian;
    struct pt_findings *findings; /* takes the faults of later reads */
    struct pt_arena arena;
};

/* For a parser, once the entries are listed: sorts them, checks every value, and drops those that counted no
 * token. */
bool pt_index_imatrix(struct pt_imatrix *imatrix);

/* NULL if there is none. A matrix without an entry takes that of one with the same input, as Q does from a
 * fused QKV. For an embedding that is also the output, ask for "output.weight" too. */
const struct pt_imatrix_entry *pt_imatrix_find(const struct pt_imatrix *imatrix, const char *name);

/* Whether the entry has a value for each column of each matrix. After pt_check_imatrix(), it can only be
 * false under --allow. */
bool pt_imatrix_fits(const struct pt_imatrix_entry *entry, struct pt_shape shape);

/* The mean squares of one matrix of a tensor of that shape: one for each column. They are all zero for an
 * expert that no token reached, and for an entry that does not fit. Safe on any thread. */
bool pt_read_imatrix(const struct pt_imatrix *imatrix, const struct pt_imatrix_entry *entry,
                     struct pt_shape shape, uint64_t matrix, float *mean_squares);

/* Scales mean squares to a mean of 1, and into the range of `struct pt_emphasis`. All zeros become ones. */
void pt_normalise_importance(float *values, size_t count);

/* A witness against an imatrix that has the right shapes, and was made from other weights. For a matrix whose
 * input comes straight from an RMS norm without a bias, where `gains` is the factor on each column, as GGUF
 * stores it. A fine-tune agrees with its base in most layers, and other weights disagree in most; so judge by
 * the majority. An entry that does not fit agrees. False only if reading failed. */
bool pt_compare_imatrix_with_norm(const struct pt_imatrix *imatrix, const struct pt_imatrix_entry *entry,
                                  struct pt_shape shape, const float *gains, bool *agrees);

struct pt_imatrix_tensor {
    const char *name; /* in GGUF */
    struct pt_shape shape;
    bool is_expected; /* a matrix that every run of the model multiplies by, so any imatrix of it has one */
};

/* Whether a matrix is one of the usual projections of the first `layers`, after which come MTP blocks. */
bool pt_imatrix_expects(const char *name, uint64_t layers);

/* Refuses an imatrix of another model, unless --allow overrules that. `tensors` are all of this model's. */
bool pt_check_imatrix(const struct pt_imatrix *imatrix, const struct pt_imatrix_tensor *tensors, size_t count,
                      struct pt_findings *findings);

/* Also takes one that is zeroed. */
void pt_imatrix_free(struct pt_imatrix *imatrix);

#endif
