#include "formats/rows/update.h"

#include <math.h>

#define MOST_IDLE_BYTES (8 * PT_MIB)

/* Those of one matrix. */
struct pt_loaded_factors {
    struct pt_loaded_factors *older;
    const struct pt_update *update;
    uint64_t matrix;
    size_t users, bytes;
    float values[]; /* the left factor, then the right */
};

void pt_factor_cache_free(struct pt_factor_cache *cache)
{
    while (cache->newest) {
        struct pt_loaded_factors *factors = cache->newest;
        cache->newest = factors->older;
        free(factors);
    }
}

static void drop_idle(struct pt_factor_cache *cache)
{
    uint64_t idle = 0;
    for (struct pt_loaded_factors **at = &cache->newest, *factors; (factors = *at);) {
        idle += factors->users ? 0 : factors->bytes;
        if (factors->users || idle <= MOST_IDLE_BYTES) {
            at = &factors->older;
        } else {
            *at = factors->older;
            free(factors);
        }
    }
}

static double largest_of(const float *values, size_t count)
{
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fabsf(values[i]) <= largest ? largest : isnan(values[i]) ? INFINITY : fabsf(values[i]);
    return largest;
}

static struct pt_loaded_factors *load(const struct pt_update *update, uint64_t matrix)
{
    struct pt_findings *findings = update->left.pack->findings;
    size_t left = update->rows * update->rank;
    size_t right = update->rank * update->columns;
    size_t bytes = sizeof(struct pt_loaded_factors) + (left + right) * sizeof(float);
    struct pt_loaded_factors *factors = pt_alloc(findings, 1, bytes);
    if (!factors)
        return NULL;
    *factors = (struct pt_loaded_factors){NULL, update, matrix, .bytes = bytes};
    float *values = factors->values;
    if (pt_gather(update->left, matrix * left, left, values, &(float){0}) &&
        pt_gather(update->right, matrix * right, right, values + left, &(float){0}) &&
        (largest_of(values, left) * largest_of(values + left, right) * (double)update->rank < 0x1p120 ||
         pt_fail(findings, PT_BAD_ADAPTER, NULL, update->left.parts->source->name,
                 "gives a product that float32 does not hold")))
        return factors;
    free(factors);
    return NULL;
}

/* Loading takes a small share of the time that the product does, so the other threads may wait for it. */
static struct pt_loaded_factors *take_factors(const struct pt_update *update, uint64_t matrix)
{
    struct pt_factor_cache *cache = update->cache;
    pthread_mutex_lock(&cache->lock);
    struct pt_loaded_factors *factors = cache->newest;
    while (factors && (factors->update != update || factors->matrix != matrix))
        factors = factors->older;
    if (!factors) {
        drop_idle(cache);
        factors = load(update, matrix);
        if (factors) {
            factors->older = cache->newest;
            cache->newest = factors;
        }
    }
    if (factors)
        factors->users++;
    pthread_mutex_unlock(&cache->lock);
    return factors;
}

static bool add_product(const struct pt_update *update, uint64_t row, uint64_t column,
                        struct pt_product product)
{
    struct pt_loaded_factors *factors = take_factors(update, row / update->rows);
    if (!factors)
        return false;
    product.left = factors->values + row % update->rows * update->rank;
    product.right = factors->values + update->rows * update->rank + column;
    update->left.decoders->add_product(&product);
    pthread_mutex_lock(&update->cache->lock);
    factors->users--;
    pthread_mutex_unlock(&update->cache->lock);
    return true;
}

static void apply_gains(const struct pt_update *update, uint64_t top, uint64_t column, struct pt_product part)
{
    for (uint64_t row = top; row < top + part.rows; row++, part.values += part.stride) {
        const float *gains =
            update->gains + (update->gains_by_column ? row / update->rows * update->columns + column : row);
        for (size_t i = 0; update->gains_by_column && i < part.columns; i++)
            part.values[i] *= gains[i];
        for (size_t i = 0; !update->gains_by_column && i < part.columns; i++)
            part.values[i] *= *gains;
    }
}

static bool replace_rows(const struct pt_update *update, uint64_t first, uint64_t end, float *values)
{
    struct pt_value_reader reader =
        pt_value_reader(update->left.pack, update->new_rows, update->left.decoders);
    reader.sparse = true;
    bool ok = true;
    for (uint64_t i = 0; ok && i < update->new_rows->shape.dims[0]; i++) {
        uint64_t start = update->new_places[i] * update->columns;
        uint64_t from = PT_MAX(start, first);
        uint64_t to = PT_MIN(start + update->columns, end);
        ok = from >= to || pt_read_values(&reader, i * update->columns + (from - start), to - from,
                                          values + (from - first));
    }
    pt_value_reader_free(&reader);
    return ok;
}

bool pt_apply_update(const struct pt_update *update, uint64_t first, size_t count, float *values)
{
    uint64_t end = first + count;
    if (update->new_rows && !replace_rows(update, first, end, values))
        return false;
    /* Each part is whole rows of one matrix, or some of one row. */
    for (uint64_t at = first; update->rank && at < end;) {
        uint64_t row = at / update->columns;
        uint64_t column = at % update->columns;
        uint64_t rows = column ? 0 : PT_MIN((end - at) / update->columns, update->rows - row % update->rows);
        struct pt_product part = {values + (at - first), .rows = PT_MAX(rows, (uint64_t)1),
                                  .columns = PT_MIN(update->columns - column, end - at), .rank = update->rank,
                                  .stride = update->columns};
        if (!add_product(update, row, column, part))
            return false;
        if (update->gains)
            apply_gains(update, row, column, part);
        at += part.rows * part.columns;
    }
    return true;
}
