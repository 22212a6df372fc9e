/* A model's rope settings. transformers 5 has them in `rope_parameters`, and 4 in `rope_theta` and
 * `rope_scaling`. */
#ifndef PT_GEOMETRY_ROPE_H
#define PT_GEOMETRY_ROPE_H

#include "geometry/layers.h"
#include "geometry/model.h"

/* A parameter of one of the family's ropes in config.json; NULL if it is absent or null. */
const cJSON *pt_rope_setting(const struct pt_model *model, const struct pt_rope_keys *keys, const char *key);
/* The values of a head that the rope turns. */
struct pt_result pt_rotated_width(const struct pt_scope *scope);
struct pt_rope pt_read_rope(const struct pt_model *model, const struct pt_rope_keys *keys, uint64_t width);
/* Whether only rope_parameters can state both of the family's ropes. */
static inline bool pt_keeps_ropes_apart(const struct pt_rope_rules *rules)
{
    return rules->local.group &&
           (!rules->local.base_key || pt_equal(rules->local.base_key, rules->main.base_key));
}

/* As Phi-3 has, whose configs spell it in their own way. */
static inline bool pt_has_only_longrope(const struct pt_family *family)
{
    return pt_setting_length(family->rope.scalings) == 1 && pt_lists_word(family->rope.scalings, "longrope");
}

/* An NPU pack may have an empty config.json, which is no sign that the family's defaults hold. */
bool pt_has_settings(const struct pt_model *model);

/* pt_read_rope() takes the default for a setting that is no number. This refuses such a one. */
bool pt_check_rope_numbers(const struct pt_model *model);
/* For a writer that states the rope anew. Refuses a config that transformers 4 and 5 read differently. */
void pt_check_one_reading(const struct pt_model *model, const struct pt_rope_keys *keys,
                          struct pt_findings *findings);
void pt_note_assumed_base(const struct pt_model *model, struct pt_findings *findings);
/* The key of a setting with which transformers departs from plain YaRN, or NULL. */
const char *pt_find_yarn_variant(const struct pt_model *model);

#endif
