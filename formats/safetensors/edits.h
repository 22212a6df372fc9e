/* The changes that a user asks for in the configs of a folder that transformers loads. */
#ifndef PT_FORMATS_SAFETENSORS_EDITS_H
#define PT_FORMATS_SAFETENSORS_EDITS_H

#include "formats/model/edits.h"

/* For a plan that has all its files but config.json. Holds a new tokenizer against the embedding, and applies
 * --set and --unset to `config` and to the plan's generation_config.json. */
bool pt_edit_configs(struct pt_plan *plan, cJSON *config);

#endif
