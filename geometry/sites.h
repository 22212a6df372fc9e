/* A walk over a model: each layer of the trunk and of its annexes, and what each has outside its layers. */
#ifndef PT_GEOMETRY_SITES_H
#define PT_GEOMETRY_SITES_H

#include "geometry/model.h"

struct pt_site {
    const struct pt_model *model;
    enum pt_part part;
    const struct pt_rule_set *rule_sets;
    const struct pt_prefix *prefix;
    const char *layers;
    bool in_layer;
    uint64_t layer;
    struct pt_variables variables;
    void *context;
};

/* An annex is visited only if the pack has some of it. */
void pt_visit_sites(const struct pt_model *model, void (*visit)(const struct pt_site *site), void *context);

struct pt_rule_name pt_site_name(const struct pt_site *site, const struct pt_rule *rule, uint64_t expert);
/* How many tensors the rule has here. */
uint64_t pt_site_count(const struct pt_site *site, const struct pt_rule *rule);
/* An axis whose formula overflows is UINT64_MAX, which no tensor has. */
struct pt_shape pt_site_shape(const struct pt_site *site, const struct pt_rule *rule,
                              uint64_t dims[PT_MAX_RULE_RANK]);
/* Whether the set's `when` holds. */
bool pt_site_has(const struct pt_site *site, const struct pt_rule_set *set);

/* What a pack holds under a rule's name: the weight, or codes and scales that we do not decode. */
struct pt_holding {
    const struct pt_tensor *tensor;
    const struct pt_named_tensor *members;
    size_t member_count;
};
struct pt_holding pt_find_holding(const struct pt_model *model, struct pt_rule_name name);
bool pt_site_holds(const struct pt_site *site, const struct pt_rule *rule, uint64_t expert);

#endif
