#include "pipeline/export/bands.h"

static bool is_same(struct pt_band_range a, struct pt_band_range b)
{
    return a.target == b.target && a.is_encoded == b.is_encoded && a.start == b.start;
}

bool pt_add_to_band(struct pt_bands *bands, struct pt_band_range range, uint64_t offset, const void *bytes,
                    size_t size, struct pt_open_band **whole)
{
    pthread_mutex_lock(&bands->lock);
    struct pt_open_band **link = &bands->open;
    while (*link && !is_same((*link)->range, range))
        link = &(*link)->next;
    if (!*link && (*link = pt_alloc(bands->findings, 1, sizeof **link + range.size)))
        **link = (struct pt_open_band){.range = range, .missing = range.size};
    struct pt_open_band *band = *link;
    if (band) {
        memcpy(band->bytes + (offset - range.start), bytes, size);
        band->missing -= size;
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
