/* The tensors of a GGUF export: their names, order and transforms. */
#ifndef PT_FORMATS_GGUF_TARGETS_H
#define PT_FORMATS_GGUF_TARGETS_H

#include "formats/model/plan.h"

/* By the family's rules, from the plan's uniform weights. */
bool pt_add_gguf_targets(struct pt_plan *plan, const cJSON *config);
/* For a GGUF source, as it had them. */
bool pt_mirror_gguf_targets(struct pt_plan *plan);

#endif
