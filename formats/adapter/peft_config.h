/* What adapter_config.json says of each module. */
#ifndef PT_FORMATS_ADAPTER_PEFT_CONFIG_H
#define PT_FORMATS_ADAPTER_PEFT_CONFIG_H

#include "base/expression.h"
#include "formats/adapter/adapter.h"

/* A setting, and the patterns that give some modules another value. */
struct pt_patterned {
    const char *patterns_key;
    double usual;
    struct pt_findings *findings;
    PT_LIST(struct pt_module_pattern) patterns;
};

struct pt_peft_config {
    struct pt_patterned rank, alpha;
    bool is_rank_stabilised, is_dora;
};

/* Refuses each option that we do not implement. False if the rest cannot be used. Free it in either case. */
bool pt_read_peft_config(struct pt_peft_config *config, const cJSON *root, struct pt_findings *findings);
void pt_peft_config_free(struct pt_peft_config *config);

/* `pattern` is set to the one that gave the value, or to NULL. */
double pt_value_for_module(const struct pt_patterned *setting, const char *module, const char **pattern);

/* PEFT lists a module by its whole name, or by its last parts. This gives the first item of a list that names
 * it so; NULL if there is none, or no list. */
const char *pt_listed_as(const cJSON *list, const char *module);

#endif
