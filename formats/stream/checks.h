/* The checks that the proving pass makes on each loaded slab. */
#ifndef PT_FORMATS_STREAM_CHECKS_H
#define PT_FORMATS_STREAM_CHECKS_H

#include "formats/stream/walk.h"

/* What was seen of one tensor. Threads finish in any order, so only the first fault by position is kept,
 * and findings are made after the pass: the report does not depend on the thread count. */
struct pt_observations {
    uint64_t compared;
    uint64_t nonfinite;
    bool nonzero;
    bool values_differ, bytes_differ;
    float fast, reference;
    uint64_t differing_element;
    uint32_t differing_file;
    uint64_t differing_offset;
};

void pt_observations_merge(struct pt_observations *into, const struct pt_observations *from);

/* Bytes: the planes re-encode to the source. */
void pt_check_round_trip(const struct pt_slab *slab, struct pt_observations *seen);
/* Values: the fast decode of the planes equals the reference decode of the source, bit for bit. */
void pt_check_values(const struct pt_slab *slab, unsigned piece, const struct pt_run *run,
                     struct pt_observations *seen);
/* Sanity: counts what is not finite, and looks for something that is not zero. */
void pt_check_sanity(const struct pt_piece *piece, const struct pt_decoders *decoders,
                     struct pt_observations *seen);

#endif
