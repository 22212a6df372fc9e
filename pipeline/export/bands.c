#include "pipeline/export/bands.h"

#include <math.h>

struct pt_open_band {
    struct pt_open_band *next;
    const struct pt_target *target;
    uint64_t first, missing;
    float values[];
};

/* Fills in a part of the band of `size` elements from `start`. Sets `whole` to it if it is then complete. */
static bool fill(struct pt_bands *bands, const struct pt_target *target, uint64_t start, uint64_t size,
                 uint64_t first, size_t count, const float *values, struct pt_open_band **whole)
{
    struct pt_open_band **link = &bands->open;
    while (*link && ((*link)->target != target || (*link)->first != start))
        link = &(*link)->next;
    if (!*link) {
        *link = pt_alloc(bands->plan->pack->findings, 1, sizeof **link + size * sizeof *values);
        if (!*link)
            return false;
        **link = (struct pt_open_band){.target = target, .first = start, .missing = size};
    }
    memcpy((*link)->values + (first - start), values, count * sizeof *values);
    (*link)->missing -= count;
    if ((*link)->missing == 0) {
        *whole = *link;
        *link = (*whole)->next;
    }
    return true;
}

bool pt_add_to_bands(struct pt_bands *bands, const struct pt_target *target, uint64_t first, size_t count,
                     const float *values, float *largest_error)
{
    uint64_t columns = pt_target_columns(target);
    bool ok = true;
    for (uint64_t at = first, taken = 0; ok && at < first + count; at += taken) {
        uint64_t start = at - at % (target->band_rows * columns);
        uint64_t size = PT_MIN(target->band_rows * columns, target->elements - start);
        taken = PT_MIN(first + count, start + size) - at;
        struct pt_open_band *whole = NULL;
        float error = 0;
        pthread_mutex_lock(&bands->lock);
        ok = fill(bands, target, start, size, at, taken, values + (at - first), &whole);
        pthread_mutex_unlock(&bands->lock);
        if (whole)
            ok = bands->plan->options.writer->write_band(bands->plan, target, start / columns, size / columns,
                                                         whole->values, &bands->sinks[target->file], &error);
        *largest_error = fmaxf(*largest_error, error);
        free(whole);
    }
    return ok;
}

void pt_bands_free(struct pt_bands *bands)
{
    for (struct pt_open_band *band = bands->open; band; band = bands->open) {
        bands->open = band->next;
        free(band);
    }
}
