/* An embedder or a classifier that came from GGUF, as sentence-transformers and transformers load it. */
#ifndef PT_FORMATS_MODEL_MODULE_FILES_H
#define PT_FORMATS_MODEL_MODULE_FILES_H

#include "formats/model/plan.h"

/* These do nothing for a checkpoint, whose files are copied. */

/* Reads the plan's modules. Gives a classifier's config its class and labels, and its weights their names. */
bool pt_rebuild_head(struct pt_plan *plan, cJSON *config);
/* Whether the weight goes into a module's own file. */
bool pt_is_dense_weight(const struct pt_weight *weight);
/* Those weights, after all other targets. */
bool pt_add_dense_targets(struct pt_plan *plan);
/* modules.json, and the configs of its steps. */
bool pt_add_module_files(struct pt_plan *plan);

#endif
