/* An export accounts for all of its source. Each tensor, file, setting and key is carried, is an omission
 * that is known not to change the model, or is a refusal. */
#ifndef PT_FORMATS_MODEL_ACCOUNT_H
#define PT_FORMATS_MODEL_ACCOUNT_H

#include "formats/model/plan.h"

/* account_tensors.c */

/* Why a runtime computes the same text without the tensor of that name; NULL if nothing says so. */
const struct pt_reason *pt_why_dispensable(const char *name);
bool pt_is_buffer(const char *name);
bool pt_is_adapter_tensor(const char *name);
#define PT_MERGE_FIRST "Merge the adapter into its base with PEFT's merge_and_unload(), and export that."

/* For the weights that the output has no place for. */
void pt_account_for_unplaced(struct pt_plan *plan);

/* account_files.c */

/* Lists the files that the output lacks, and refuses those that change the model. `is_carried` says which of
 * the source's companions it has, as files or as keys. */
void pt_account_for_files(struct pt_plan *plan,
                          bool (*is_carried)(const struct pt_plan *plan, const char *name));

/* account_config.c */

/* Whether an export writes the key's value, or checks that llama.cpp does the same without it. */
bool pt_is_setting_of(const struct pt_family *family, const char *key);
/* Whether the key changes the results of no family. */
bool pt_is_inert_setting(const char *key);
/* Refuses a config that names other code than the family's, which the output's runtime would not run. */
void pt_check_model_class(const struct pt_plan *plan, const cJSON *config);
/* For a GGUF file that is made from a config. */
void pt_account_for_config(struct pt_plan *plan, const cJSON *config);
/* The same for one object of a config, whose path is `prefix`. */
void pt_account_for_settings(struct pt_plan *plan, const cJSON *object, const char *prefix);

#endif
