/* The memory that llama.cpp takes to run a planned GGUF file, with its programs' defaults: one sequence, an
 * F16 cache, flash attention and batches of 512 tokens. docs/fit.md gives the formulas. */
#ifndef PT_FORMATS_MODEL_FOOTPRINT_H
#define PT_FORMATS_MODEL_FOOTPRINT_H

#include "formats/model/plan.h"

/* The cache of all layers that keep the same tokens. Sizes here are doubles, so that none can overflow. */
struct pt_cache_part {
    uint64_t window; /* 0 for every token */
    uint64_t ratio;  /* the tokens that share a cell */
    double cell_bytes;
};

enum { PT_MAX_CACHE_PARTS = 8 };

/* All that is the same for each type of the weights. */
struct pt_footprint {
    struct pt_cache_part parts[PT_MAX_CACHE_PARTS];
    size_t part_count;
    double state_bytes;
    /* Values for each token of a batch: the residual, the largest product within a layer, and the logits. */
    double width, widest_product, logits;
    double scores;        /* of an indexer, for each token of a batch and each of the context */
    bool is_encoder;      /* it keeps nothing, so its whole input is one batch */
    uint64_t own_context; /* that the model is made for; 0 if it does not say */
};

struct pt_memory_needs {
    uint64_t weights, cache, working, total;
};

/* Of a complete plan: the tensors that are loaded, which those of MTP blocks are not. */
uint64_t pt_loaded_bytes(const struct pt_plan *plan);
/* For a complete plan. False, with the reason as a finding, if the cache cannot be counted. */
bool pt_find_footprint(struct pt_footprint *footprint, const struct pt_plan *plan);
struct pt_memory_needs pt_memory_needed(const struct pt_footprint *footprint, uint64_t weights,
                                        uint64_t context);

#endif
