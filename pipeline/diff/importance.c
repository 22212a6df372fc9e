/* Errors that are weighed by an importance matrix. Each matrix's importance has a mean of 1, so the experts
 * of a stack count alike. */
#include "pipeline/diff/importance.h"

#include <math.h>

bool pt_assign_entries(struct pt_diff *diff)
{
    if (!pt_check_imatrix_weights(diff->imatrix, &diff->weights[0]))
        return false;
    for (struct pt_pair *pair = diff->pairs.items; pair < diff->pairs.items + diff->pairs.count; pair++) {
        if (pair->likeness != PT_NOT_COMPARED)
            continue;
        size_t side = !pt_equal(pair->weights[0]->name, pair->name); /* the one that is no stand-in */
        pair->entry = pt_imatrix_entry_of(diff->imatrix, &diff->weights[side], pair->weights[side]);
    }
    return true;
}

static bool load(struct pt_weigher *weigher, uint64_t matrix, size_t columns)
{
    if (weigher->importance && weigher->matrix == matrix)
        return true;
    if (!weigher->importance)
        weigher->importance = pt_alloc(weigher->imatrix->findings, columns, sizeof(float));
    if (!weigher->importance ||
        !pt_read_imatrix(weigher->imatrix, weigher->pair->entry, weigher->pair->weights[0]->shape, matrix,
                         weigher->importance))
        return false;
    pt_normalise_importance(weigher->importance, columns);
    weigher->matrix = matrix;
    return true;
}

const float *pt_importance_at(struct pt_weigher *weigher, uint64_t position, size_t *count)
{
    struct pt_shape shape = weigher->pair->weights[0]->shape;
    uint64_t columns = shape.rank > 0 ? shape.dims[shape.rank - 1] : 1;
    uint64_t rows = shape.rank > 1 ? shape.dims[shape.rank - 2] : 1;
    *count = PT_MIN(*count, columns - position % columns);
    return load(weigher, position / columns / rows, columns) ? weigher->importance + position % columns
                                                             : NULL;
}

void pt_sum_up_importance(struct pt_diff *diff)
{
    double plain = 0;
    double weighted = 0;
    double elements = 0;
    for (const struct pt_pair *pair = diff->pairs.items; pair < diff->pairs.items + diff->pairs.count;
         pair++) {
        if (!pair->entry || isnan(pair->relative_rms))
            continue;
        double count = (double)pair->weights[0]->elements;
        plain += count * pair->relative_rms * pair->relative_rms;
        weighted += count * pair->weighted_rms * pair->weighted_rms;
        elements += count;
        diff->overall.tensors++;
    }
    diff->overall.relative_rms = elements > 0 ? sqrt(plain / elements) : NAN;
    diff->overall.weighted_rms = elements > 0 ? sqrt(weighted / elements) : NAN;
}

bool pt_pair_lacks_entry(const struct pt_pair *pair)
{
    return !pair->entry && !isnan(pair->relative_rms) && pair->weights[0]->shape.rank >= 2;
}
