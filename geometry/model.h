/* A pack seen through its family's rules: the dimensions with their witnesses, and every shape checked. */
#ifndef PT_GEOMETRY_MODEL_H
#define PT_GEOMETRY_MODEL_H

#include "geometry/config.h"
#include "geometry/family.h"

#define PT_MAX_LAYERS ((uint64_t)4096)
#define PT_MAX_EXPERTS ((uint64_t)65536)
#define PT_MAX_DIMENSION ((uint64_t)UINT32_MAX) /* so that the product of two cannot overflow */

/* For a pack with Hugging Face names, already indexed, and its config.json. */
void pt_model_check_config(struct pt_pack *pack, const struct pt_config *config, bool may_be_padded);
/* For a GGUF pack and its metadata. Gives the tensors their canonical names and order, and indexes them. */
void pt_model_check_gguf(struct pt_pack *pack, const struct pt_config *metadata);

/* Notes it, if the user has waived the rules. */
bool pt_model_is_waived(const struct pt_pack *pack);

/* What the checks share. */

struct pt_model {
    struct pt_pack *pack;
    const struct pt_family *family;
    const struct pt_prefix *prefix;
    const struct pt_config *config;
    bool gguf;
    bool needs_head;
    bool may_be_padded;   /* see padding.h */
    bool biases_optional; /* the format has a bias wherever one is not all zeros */
    struct pt_variables variables;
    uint64_t layers, experts;
};

/* The model of a pack that has passed its family's rules, from its facts and its source's config. */
bool pt_model_recall(struct pt_model *model, const struct pt_pack *pack, const struct pt_config *config);

/* Gives the pack's tensors canonical names and shapes, and tells stacked experts apart. */
bool pt_model_rename_gguf(struct pt_model *model);
/* Sets the variables and adds a fact for each dimension. False if the shapes cannot be derived. */
bool pt_model_read_dimensions(struct pt_model *model);
bool pt_model_check_limits(const struct pt_model *model, uint64_t layers, uint64_t experts);
/* Reports each tensor that is missing, has another shape, or follows no rule. */
void pt_model_check_shapes(struct pt_model *model);

/* The place's tensor, unless it is absent or its stored shape is not the weight's. */
const struct pt_tensor *pt_model_tensor(const struct pt_model *model, struct pt_place place);

/* The name of the layer's tensor for a role that the family has a rule for. */
struct pt_rule_name pt_model_name_for(const struct pt_model *model, enum pt_tensor_role role, uint64_t layer);

/* model_settings.c */

/* A key of the language model: under the GGUF architecture, under text_config, or at the top. */
const cJSON *pt_model_setting(const struct pt_model *model, const char *key);
/* The same, but NULL for a null too. */
const cJSON *pt_model_stated(const struct pt_model *model, const char *key);
uint64_t pt_model_count_or(const struct pt_model *model, const char *key, uint64_t otherwise);
/* A formula's value, or 0. */
uint64_t pt_model_value(const struct pt_model *model, const char *formula);
/* The model's variables, with the layer's own. */
struct pt_variables pt_model_layer_variables(const struct pt_model *model, enum pt_part part, uint64_t layer);

/* These report a setting that is not what it must be. */
bool pt_model_read_count(const struct pt_model *model, const cJSON *setting, uint64_t least, uint64_t *value);
bool pt_model_check_counts(const struct pt_model *model, const cJSON *list);
/* Sets the variable `name` from that key of config.json, or from `gguf_key`. With a `fallback` below `least`
 * the key must be there. */
bool pt_model_read_number(struct pt_model *model, const char *name, const char *gguf_key, uint64_t least,
                          uint64_t fallback);
/* Refuses settings for which the formula is false. */
bool pt_model_demand(const struct pt_model *model, const char *formula);
/* Sets a variable for each of `numbers`, whose keys are at the top of config.json if `at_top`. */
bool pt_model_read_numbers(struct pt_model *model, const struct pt_default *numbers, bool at_top);
/* Sets every variable that is no dimension. */
bool pt_model_read_others(struct pt_model *model);

#define pt_model_path(model, setting) pt_config_path((model)->config, setting)
#define pt_model_refuse(model, ...) \
    pt_fail((model)->pack->findings, PT_BAD_CONFIG, (model)->config->file, NULL, __VA_ARGS__)

#endif
