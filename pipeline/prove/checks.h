/* The checks that the proving pass makes on each loaded slab. */
#ifndef PT_PIPELINE_PROVE_CHECKS_H
#define PT_PIPELINE_PROVE_CHECKS_H

#include "formats/rows/walk.h"

/* The first element at which two decodes differ. */
struct pt_difference {
    bool found;
    float value, expected;
    uint64_t element;
};

/* Among a tensor's `count` elements from `first`, by their bits. Any NaN equals any NaN. */
struct pt_difference pt_find_difference(const float *values, const float *expected, uint64_t first,
                                        size_t count);
/* What was seen of one tensor. Threads finish in any order, so only the first fault by position is kept,
 * and findings are made after the pass: the report does not depend on the thread count. */
struct pt_observations {
    uint64_t compared;
    uint64_t nonfinite;
    uint64_t huge;                 /* finite ones; the count is whole only in BF16 and F32 */
    struct pt_difference value;    /* of the fast decode from the reference */
    struct pt_difference device;   /* of a GPU's reference from the CPU's */
    struct pt_difference unsteady; /* a chunk whose digests differed, though its values then did not */
    bool nonzero, bytes_differ;
    bool nan, plus_infinity, ordinary; /* the last is finite and not zero */
    uint32_t differing_file;
    uint64_t differing_offset;
    /* These two are of the whole segment, and are kept with its first tensor. */
    uint64_t steps;         /* that survived the round trip */
    uint64_t padding_bytes; /* that are not what the format fills them with */

    struct pt_code_statistics codes;
};

void pt_observations_merge(struct pt_observations *into, const struct pt_observations *from);

/* Bytes: the planes re-encode to the source, but for padding. Leaves that encoding in `repacked`. */
void pt_check_round_trip(const struct pt_slab *slab, struct pt_observations *seen);
/* Bytes, where codes stand for other codes: those go there and back too. */
void pt_check_states(const struct pt_slab *slab, const struct pt_decoders *decoders,
                     struct pt_observations *seen);
/* Values: the fast decode of the planes equals the reference decode of the source, bit for bit. */
void pt_check_values(const struct pt_slab *slab, unsigned piece, const struct pt_run *run,
                     struct pt_observations *seen);
/* Sanity: counts what is not finite, and looks for something that is not zero. */
void pt_check_sanity(const struct pt_piece *piece, const struct pt_decoders *decoders,
                     struct pt_observations *seen);

/* Sanity of integer codes, which a round trip cannot see: how far they lie from their zero points, and how
 * the zero points follow them. */
void pt_check_codes(const struct pt_pack *pack, const struct pt_slab *slab, unsigned piece_index,
                    struct pt_observations *seen);

#endif
