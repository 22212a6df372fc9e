/* A walk over the layers of a model and of its submodels. Each is also visited once for the weights that lie
 * outside its layers. */
#ifndef PT_GEOMETRY_LAYER_CONTEXT_H
#define PT_GEOMETRY_LAYER_CONTEXT_H

#include "geometry/model.h"

struct pt_layer_context {
    const struct pt_model *model;
    const struct pt_submodel *submodel;
    const struct pt_prefix *prefix;
    uint64_t layer; /* as Hugging Face names have it; `scope` has the number of the GGUF block */
    struct pt_scope scope;
    void *state; /* the visitor's own */
};

/* A submodel is visited only if the pack has some of it. */
void pt_visit_layers(const struct pt_model *model, void (*visit)(const struct pt_layer_context *context),
                     void *state);
/* Of the language model, or of an MTP block. */
struct pt_layer_context pt_context_at(struct pt_scope scope);
/* The first of the submodel's own prefixes that a name starts with, or NULL. */
const struct pt_prefix *pt_submodel_prefix(const struct pt_model *model, const struct pt_submodel *submodel);

/* `index` counts from 0, whatever number the first name has. */
struct pt_rule_name pt_context_name(const struct pt_layer_context *context, const struct pt_rule *rule,
                                    uint64_t index);
/* How many tensors the rule has. */
uint64_t pt_context_count(const struct pt_layer_context *context, const struct pt_rule *rule);
/* False, and reported, if an axis has no value. */
bool pt_context_shape(const struct pt_layer_context *context, const struct pt_rule *rule,
                      uint64_t dims[PT_MAX_RULE_RANK], struct pt_shape *shape);
/* Whether the group is of this visit, and its `when` holds. */
bool pt_context_has(const struct pt_layer_context *context, const struct pt_group *group);
/* Whether the switch that the group depends on, if any, is on here. */
bool pt_context_switches_on(const struct pt_layer_context *context, const struct pt_group *group);
/* Whether the pack's format could have this form. */
bool pt_context_allows(const struct pt_layer_context *context, const struct pt_form *form);
/* The form that the pack has most of, and else the first that it could have; NULL if it could have none. */
const struct pt_form *pt_context_form(const struct pt_layer_context *context, const struct pt_group *group);
/* Whether a tensor of that shape is the rule's. A leading 1 means nothing to ggml. */
bool pt_shape_fits(const struct pt_rule *rule, struct pt_shape shape, struct pt_shape expected);

/* What a pack holds under a rule's name: the weight, or codes and scales that we do not decode. */
struct pt_holding {
    const struct pt_tensor *tensor;
    const struct pt_named_tensor *members;
    size_t member_count;
};
struct pt_holding pt_find_holding(const struct pt_model *model, struct pt_rule_name name);
/* Whether it holds any tensor of the group, in any form. */
bool pt_context_holds_group(const struct pt_layer_context *context, const struct pt_group *group);
/* The rule's first tensor, also under the name that the reader gave it; NULL if there is none. */
const struct pt_tensor *pt_context_tensor(const struct pt_layer_context *context, const struct pt_rule *rule);

/* Whether any layer has a tensor that depends on the switch. */
bool pt_model_has_switched(const struct pt_model *model, const char *name);
bool pt_model_has_role(const struct pt_model *model, enum pt_tensor_role role);

#endif
