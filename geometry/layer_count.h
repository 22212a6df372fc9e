/* The number of layers is the one fact that most families state, and name their tensors by, alike. */
#ifndef PT_GEOMETRY_LAYER_COUNT_H
#define PT_GEOMETRY_LAYER_COUNT_H

#include "geometry/config.h"
#include "geometry/pack.h"

/* For a pack that no family's rules were applied to: reports layers that the config counts and it lacks. */
void pt_count_layers(const struct pt_pack *pack, const struct pt_config *config);
/* Reports a list of layer types that is not as long as the model. */
void pt_check_layer_types(const struct pt_pack *pack, const struct pt_config *config);

#endif
