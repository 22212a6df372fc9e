/* Changing and printing a config. Numbers keep their spelling, as transformers tells 1 from 1.0. */
#ifndef PT_FORMATS_MODEL_CONFIG_TREE_H
#define PT_FORMATS_MODEL_CONFIG_TREE_H

#include "base/json.h"
#include "geometry/pack.h"

/* Indented, as Python prints it. */
void pt_config_print(const cJSON *config, struct pt_text *text);
/* Appends the string in quotes, with JSON's escapes. */
void pt_print_json_string(const char *string, struct pt_text *text);

/* Gives a copy of a pack that file, in the place of any of its name. */
bool pt_overlay_config(struct pt_pack *copy, const char *name, const cJSON *config, struct pt_arena *arena);

/* These give NULL when memory runs out. */
cJSON *pt_config_count(uint64_t count);
/* The shortest decimal that gives this float32. */
cJSON *pt_config_real(float real);

/* Replaces any member of that name, and takes `value` over. Returns it; or reports that memory ran out, as it
 * has if `object` or `value` is NULL. With no key it appends to an array. */
cJSON *pt_config_set(struct pt_findings *findings, cJSON *object, const char *key, cJSON *value);
/* The same, with no search, for a key that is known to be new. */
cJSON *pt_config_add(struct pt_findings *findings, cJSON *object, const char *key, cJSON *value);
void pt_config_remove(cJSON *object, const char *key);

#endif
