#include "pipeline/export/bands.h"

uint64_t pt_band_size(const struct pt_target *target)
{
    return target->band_rows ? target->band_rows * pt_target_columns(target)
                             : pt_type_info(target->type)->block_elements;
}

bool pt_add_to_band(struct pt_bands *bands, const struct pt_target *target, uint64_t first, size_t count,
                    const float *values, struct pt_open_band **whole)
{
    uint64_t start = first - first % pt_band_size(target);
    uint64_t size = PT_MIN(pt_band_size(target), target->elements - start);
    pthread_mutex_lock(&bands->lock);
    struct pt_open_band **link = &bands->open;
    while (*link && ((*link)->target != target || (*link)->first != start))
        link = &(*link)->next;
    if (!*link && (*link = pt_alloc(bands->findings, 1, sizeof **link + size * sizeof *values)))
        **link = (struct pt_open_band){.target = target, .first = start, .size = size, .missing = size};
    struct pt_open_band *band = *link;
    if (band) {
        memcpy(band->values + (first - start), values, count * sizeof *values);
        band->missing -= count;
    }
    *whole = band && band->missing == 0 ? band : NULL;
    if (*whole)
        *link = band->next;
    pthread_mutex_unlock(&bands->lock);
    return band != NULL;
}

void pt_bands_free(struct pt_bands *bands)
{
    for (struct pt_open_band *band = bands->open; band; band = bands->open) {
        bands->open = band->next;
        free(band);
    }
}
