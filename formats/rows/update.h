/* What a merged adapter does to a tensor's values, in the order of its planes. Each matrix becomes
 * (start + left * right) * gains. */
#ifndef PT_FORMATS_ROWS_UPDATE_H
#define PT_FORMATS_ROWS_UPDATE_H

#include "formats/rows/gather.h"

/* The factors that were last used, as an adapter may not fit in memory. Threads share it. */
struct pt_factor_cache {
    pthread_mutex_t lock;
    struct pt_loaded_factors *newest;
};

void pt_factor_cache_free(struct pt_factor_cache *cache);

struct pt_update {
    struct pt_gathering start; /* without parts, the tensor's own values */
    uint64_t rows, columns;    /* of each matrix */
    /* Rows that replace those of `start`, and their places. May be NULL. It is of the pack of `left`. */
    const struct pt_tensor *new_rows;
    const uint64_t *new_places;
    uint64_t rank;                   /* 0 if nothing is added */
    struct pt_gathering left, right; /* [matrices, rows, rank] and [matrices, rank, columns] */
    const float *gains;              /* for each row of each matrix, or each column; may be NULL */
    bool gains_by_column;
    struct pt_factor_cache *cache;
};

/* Whether none of its values come from its own planes. */
static inline bool pt_is_replaced(const struct pt_tensor *tensor)
{
    return tensor->update && tensor->update->start.part_count > 0;
}

/* Whether the pieces of a pass cannot give its merged values, so that it must be gathered. */
static inline bool pt_is_merged_apart(const struct pt_tensor *tensor)
{
    return pt_is_replaced(tensor) || (tensor->update && pt_is_tiled(tensor));
}

/* Changes the elements from `first`, which hold their start. */
bool pt_apply_update(const struct pt_update *update, uint64_t first, size_t count, float *values);

#endif
