/* Gathers values into bands of whole rows, for a target that its writer stores in tiles or planes. */
#ifndef PT_PIPELINE_EXPORT_BANDS_H
#define PT_PIPELINE_EXPORT_BANDS_H

#include "formats/model/plan.h"

/* Slabs are taken in order, so few bands are open at a time. */
struct pt_bands {
    const struct pt_plan *plan;
    const struct pt_sink *sinks;
    pthread_mutex_t lock;
    struct pt_open_band *open;
};

/* Takes the target's elements from `first`, and writes each band that they complete. Safe on any thread. */
bool pt_add_to_bands(struct pt_bands *bands, const struct pt_target *target, uint64_t first, size_t count,
                     const float *values, float *largest_error);
void pt_bands_free(struct pt_bands *bands);

#endif
