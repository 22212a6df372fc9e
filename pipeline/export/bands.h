/* Puts together the runs of a target that are needed whole, and that arrive in parts: the values of a block
 * that two slabs share, or the blocks of a band of rows that the writer rearranges. */
#ifndef PT_PIPELINE_EXPORT_BANDS_H
#define PT_PIPELINE_EXPORT_BANDS_H

#include "formats/model/plan.h"

/* Bytes of a target's values, or of its blocks. */
struct pt_band_range {
    const struct pt_target *target;
    bool is_encoded;
    uint64_t start, size;
};

struct pt_open_band {
    struct pt_open_band *next;
    struct pt_band_range range;
    uint64_t missing;
    uint8_t bytes[];
};

/* Slabs are taken in order, so few bands are open at a time. */
struct pt_bands {
    struct pt_findings *findings;
    pthread_mutex_t lock;
    struct pt_open_band *open;
};

/* Takes the target's bytes from `offset`, which lie within the band. If that is then complete, it sets
 * `whole`, which the caller frees. Safe on any thread. */
bool pt_add_to_band(struct pt_bands *bands, struct pt_band_range range, uint64_t offset, const void *bytes,
                    size_t size, struct pt_open_band **whole);
void pt_bands_free(struct pt_bands *bands);

#endif
