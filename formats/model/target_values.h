/* Reading a plan's targets ahead of the pass, for the choices that depend on their values. */
#ifndef PT_FORMATS_MODEL_TARGET_VALUES_H
#define PT_FORMATS_MODEL_TARGET_VALUES_H

#include "formats/model/plan.h"

/* Whether a placement breaks up runs of so many elements. Even one is split where single values move. */
bool pt_splits_blocks(const struct pt_placement *placement, uint64_t block);
bool pt_target_splits_blocks(const struct pt_plan *plan, const struct pt_target *target, uint64_t block);
/* Whether reading a few rows costs as much as reading many: its source is in tiles, or is transposed. */
bool pt_is_read_in_bands(const struct pt_plan *plan, const struct pt_target *target);

bool pt_read_target(const struct pt_plan *plan, const struct pt_target *target, uint64_t first, size_t count,
                    float *values);

/* Work on some of the targets, on all threads. Each is one job, so no result depends on their number. */
struct pt_target_work {
    const struct pt_plan *plan;
    void *context;
    /* The values that the job reads; 0 for a target that it passes over. */
    uint64_t (*cost)(void *context, const struct pt_target *target);
    bool (*run)(void *context, struct pt_target *target);
    bool is_sparse; /* a job reads a few rows */
};
bool pt_work_on_targets(struct pt_target_work work);

/* All the targets as llama.cpp orders them: those of no layer, then layer by layer, each by name. Free it. */
struct pt_target **pt_order_targets(const struct pt_plan *plan);
/* NULL if there is none. */
struct pt_target *pt_find_target(const struct pt_plan *plan, struct pt_target *const *ordered,
                                 struct pt_layered_name name);

#endif
