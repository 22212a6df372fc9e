/* Safetensors' rows in the tables of formats, their operations, and the steps of those. */
#ifndef PT_FORMATS_SAFETENSORS_SAFETENSORS_H
#define PT_FORMATS_SAFETENSORS_SAFETENSORS_H

#include "formats/model/plan.h"
#include "geometry/config.h"
#include "geometry/pack.h"

extern const struct pt_format pt_safetensors_format;
extern const struct pt_writer pt_safetensors_writer;

bool pt_safetensors_is_indexed(const struct pt_folder *folder, const char *name, struct pt_arena *arena);
struct pt_standing pt_safetensors_standing(const struct pt_folder *folder, const char *name,
                                           struct pt_arena *arena);
/* Refuses names under which transformers would not load the weights. */
void pt_check_names_load(const struct pt_plan *plan);

/* files.c */

/* For targets that have their types. */
bool pt_lay_out_safetensors(struct pt_plan *plan);

/* wrappers.c */

/* Gives the tensors the names of the bare model, and indexes them again. */
bool pt_strip_wrappers(struct pt_pack *pack, const struct pt_config *config);

#endif
