/* The digests of a pack's planes, gathered from slabs in any order, and the ids that follow from them. */
#ifndef PT_FORMATS_ROWS_DIGESTS_H
#define PT_FORMATS_ROWS_DIGESTS_H

#include "base/hash.h"
#include "formats/layouts/layout.h"

struct pt_digester {
    struct pt_digest *planes; /* leaf sums, by plane number */
    struct pt_findings *findings;
    pthread_mutex_t lock;
    /* Leaves that straddle slabs wait here for their other bytes. Slabs are taken in order, so they are few.
     */
    struct pt_open_leaf *open, *spare;
};

/* Free it even if this fails. */
bool pt_digester_init(struct pt_digester *digester, const struct pt_pack *pack);
void pt_digester_free(struct pt_digester *digester);
/* Safe on any thread. */
bool pt_digester_add(struct pt_digester *digester, const struct pt_slab *slab);

/* Reports each of the tensor's planes whose digest is not the recorded one. */
bool pt_digests_match(const struct pt_pack *pack, const struct pt_tensor *tensor,
                      const struct pt_digest *found, const struct pt_digest *recorded);

/* docs/container.md defines both. */
bool pt_content_id(const struct pt_pack *pack, const struct pt_digest *planes, struct pt_digest *id);
bool pt_side_digest(const struct pt_pack *pack, struct pt_digest *digest);

bool pt_file_leaf_sum(const struct pt_file *file, uint64_t offset, uint64_t size, struct pt_digest *sum,
                      struct pt_findings *findings);

#endif
