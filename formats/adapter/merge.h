/* A base with an adapter merged, as a pack that an export takes like any other. It holds no values: each
 * changed tensor has an update, which is applied as the tensor is read. */
#ifndef PT_FORMATS_ADAPTER_MERGE_H
#define PT_FORMATS_ADAPTER_MERGE_H

#include "formats/adapter/placing.h"
#include "formats/rows/update.h"

/* It must stay where it was made, and the base and the adapter must outlive it. */
struct pt_merged {
    struct pt_pack pack;
    const struct pt_adapter *adapter;
    const struct pt_run *run;
    struct pt_weights base; /* only its model, and its arena */
    struct pt_factor_cache cache;

    uint64_t old_vocabulary, vocabulary; /* 0 if the base does not say */
    bool is_untied;
    const char *new_class; /* with a head that the base lacks; may be NULL */
    uint64_t labels;       /* of a head that the adapter brings; else 0 */
};

/* It reads no weights before it has found that the adapter fits. Free it in either case. */
bool pt_merge_adapter(struct pt_merged *merge, const struct pt_pack *base, const struct pt_adapter *adapter,
                      const struct pt_run *run);
void pt_merged_free(struct pt_merged *merge);

/* What its files share. */

/* gains.c */

/* A tensor with DoRA, and the magnitudes that its lines are to have. */
struct pt_dora {
    const struct pt_tensor *tensor;
    struct pt_update *update;
    struct pt_gathering magnitudes;
    float *gains;
};

/* Reads each tensor once, and gives its update the gains. */
bool pt_find_gains(const struct pt_merged *merge, const struct pt_dora *doras, size_t count);

/* merged_sides.c */

/* The class that the base's config names; NULL if it names none. */
const char *pt_class_in(const struct pt_config *config);
/* Sets `new_class` if the base's class has no such head as the adapter's. */
bool pt_choose_class(struct pt_merged *merge, const struct pt_config *config);
/* Gives the pack the config and the card of the merged model, and takes the base's own adapter out. */
bool pt_describe_merged(struct pt_merged *merge);

#endif
