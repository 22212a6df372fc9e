/* A model's Hugging Face config, whatever format the pack has. */
#ifndef PT_FORMATS_MODEL_CONFIG_H
#define PT_FORMATS_MODEL_CONFIG_H

#include "base/json.h"
#include "formats/model/config_tree.h"
#include "formats/model/weights.h"
#include "formats/tokenizer/tokenizer.h"

/* config.json as the pack has it; from GGUF or an NPU pack, what the keys or the witnesses state. Empty if
 * there is nothing to go by, and NULL on an error. For the caller to cJSON_Delete().
 * `to_run` reports each setting that is assumed, and fails on one that a runtime needs and nothing states. */
cJSON *pt_model_config(struct pt_weights *weights, bool to_run);

/* The window that the model has and llama.cpp lacks, or 0. */
double pt_ignored_window(const struct pt_weights *weights);
/* What transformers multiplies LongRoPE's cosines and sines by, unless the config says. */
double pt_longrope_attention(double factor, double original_context);
/* A setting as config.json has it: one that goes by layer is a list. NULL if it has no value. */
cJSON *pt_setting_as_json(const struct pt_model *model, const struct pt_variable *setting);

struct pt_token_ids pt_config_token_ids(const cJSON *config);

/* What the formats that rebuild a config share. */

struct pt_rebuild {
    const struct pt_weights *weights;
    const struct pt_pack *pack;
    const struct pt_family *family; /* NULL unless its rules were applied, and it converts */
    cJSON *config;
    bool to_run;
};

/* Sets a member of the config. */
cJSON *pt_rebuild_set(const struct pt_rebuild *rebuild, const char *key, cJSON *value);
/* Adds what the config lacks of the family's name, the dimensions, and the switches that the tensors show. */
void pt_rebuild_from_tensors(const struct pt_rebuild *rebuild);

#endif
