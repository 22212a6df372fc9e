/* A pack seen through its family's rules: the dimensions with their witnesses, and every shape checked. */
#ifndef PT_GEOMETRY_MODEL_H
#define PT_GEOMETRY_MODEL_H

#include "geometry/family.h"
#include "geometry/formula.h"
#include "geometry/pack.h"
#include "geometry/settings.h"

#define PT_MAX_LAYERS ((uint64_t)4096)

/* For a pack with Hugging Face names, already indexed, and the settings of its config.json. */
void pt_model_check_config(struct pt_pack *pack, const struct pt_settings *config);
/* For a GGUF pack and its metadata. Gives the tensors their canonical names and order, and indexes them. */
void pt_model_check_gguf(struct pt_pack *pack, const struct pt_settings *metadata);

/* What those two share. */

struct pt_model {
    struct pt_pack *pack;
    const struct pt_family *family;
    const struct pt_prefix *prefix;
    const struct pt_settings *settings;
    bool gguf;
    bool needs_head;
    bool biases_optional; /* the format has a bias wherever one is not all zeros */
    struct pt_variables variables;
    uint64_t layers;
};

/* Sets the variables and adds a fact for each dimension. False if the shapes cannot be derived. */
bool pt_model_read_dimensions(struct pt_model *model);
/* Reports each tensor that is missing, has another shape, or follows no rule. */
void pt_model_check_shapes(struct pt_model *model);

/* The rule's tensor, unless it is absent or its stored shape is not the weight's. */
const struct pt_tensor *pt_model_tensor(const struct pt_model *model, const struct pt_rule *rule,
                                        uint64_t layer);

#endif
