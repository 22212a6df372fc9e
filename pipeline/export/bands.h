/* Puts together the runs of a target that must be encoded whole, and that arrive in parts: a band of rows for
 * a writer of tiles or planes, or a block that two slabs share. */
#ifndef PT_PIPELINE_EXPORT_BANDS_H
#define PT_PIPELINE_EXPORT_BANDS_H

#include "formats/model/plan.h"

struct pt_open_band {
    struct pt_open_band *next;
    const struct pt_target *target;
    uint64_t first, size, missing;
    float values[];
};

/* Slabs are taken in order, so few bands are open at a time. */
struct pt_bands {
    struct pt_findings *findings;
    pthread_mutex_t lock;
    struct pt_open_band *open;
};

/* The elements of a target's bands. The last may have fewer. */
uint64_t pt_band_size(const struct pt_target *target);
/* Takes elements of one band. If that is then complete, it sets `whole`, which the caller frees. Safe on any
 * thread. */
bool pt_add_to_band(struct pt_bands *bands, const struct pt_target *target, uint64_t first, size_t count,
                    const float *values, struct pt_open_band **whole);
void pt_bands_free(struct pt_bands *bands);

#endif
