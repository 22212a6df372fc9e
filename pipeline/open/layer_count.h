#ifndef PT_PIPELINE_OPEN_LAYER_COUNT_H
#define PT_PIPELINE_OPEN_LAYER_COUNT_H

#include "geometry/pack.h"

/* Counts the layers of a pack that no family's rules were applied to. For one that they were applied to,
 * checks the config's list of layers. */
void pt_check_layer_count(const struct pt_pack *pack);

#endif
