/* Safetensors' rows in the tables of formats, and their operations. */
#ifndef PT_FORMATS_SAFETENSORS_SAFETENSORS_H
#define PT_FORMATS_SAFETENSORS_SAFETENSORS_H

#include "formats/model/plan.h"

extern const struct pt_format pt_safetensors_format;
extern const struct pt_writer pt_safetensors_writer;

bool pt_safetensors_is_indexed(const struct pt_folder *folder, const char *name, struct pt_arena *arena);
struct pt_standing pt_safetensors_standing(const struct pt_folder *folder, const char *name,
                                           struct pt_arena *arena);
/* Refuses names under which transformers would not load the weights. */
void pt_check_names_load(const struct pt_plan *plan);

#endif
