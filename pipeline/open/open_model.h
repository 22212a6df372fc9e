/* The model of an open pack, for what follows from its geometry. A container gives that of its source. */
#ifndef PT_PIPELINE_OPEN_OPEN_MODEL_H
#define PT_PIPELINE_OPEN_OPEN_MODEL_H

#include "geometry/model.h"

/* It must stay where it was opened. */
struct pt_open_model {
    struct pt_model model;
    struct pt_config config;
};

/* For a pack without errors. False if no family's rules were applied to it, which is not reported, or if its
 * config cannot be read. Close it in either case. */
bool pt_open_model(struct pt_open_model *opened, const struct pt_pack *pack);
void pt_close_model(struct pt_open_model *opened);

#endif
