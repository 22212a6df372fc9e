/* A walk over the layers of a model and of its submodels. Each is also visited once for the weights that lie
 * outside its layers. */
#ifndef PT_GEOMETRY_LAYER_CONTEXT_H
#define PT_GEOMETRY_LAYER_CONTEXT_H

#include "geometry/model.h"

struct pt_layer_context {
    const struct pt_model *model;
    enum pt_part part;
    const struct pt_rule_set *rule_sets;
    const struct pt_prefix *prefix;
    bool in_layer; /* false for the weights outside the layers */
    uint64_t layer;
    struct pt_variables variables;
    void *state; /* the visitor's own */
};

/* A submodel is visited only if the pack has some of it. */
void pt_visit_layers(const struct pt_model *model, void (*visit)(const struct pt_layer_context *context),
                     void *state);

struct pt_rule_name pt_context_name(const struct pt_layer_context *context, const struct pt_rule *rule,
                                    uint64_t expert);
/* How many tensors the rule has here. */
uint64_t pt_context_count(const struct pt_layer_context *context, const struct pt_rule *rule);
/* An axis whose formula overflows is UINT64_MAX, which no tensor has. */
struct pt_shape pt_context_shape(const struct pt_layer_context *context, const struct pt_rule *rule,
                                 uint64_t dims[PT_MAX_RULE_RANK]);
/* Whether the set's `when` holds. */
bool pt_context_has(const struct pt_layer_context *context, const struct pt_rule_set *set);

/* What a pack holds under a rule's name: the weight, or codes and scales that we do not decode. */
struct pt_holding {
    const struct pt_tensor *tensor;
    const struct pt_named_tensor *members;
    size_t member_count;
};
struct pt_holding pt_find_holding(const struct pt_model *model, struct pt_rule_name name);
bool pt_context_holds(const struct pt_layer_context *context, const struct pt_rule *rule, uint64_t expert);

#endif
