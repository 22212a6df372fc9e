/* What a model is called. */
#ifndef PT_PIPELINE_OPEN_MODEL_NAME_H
#define PT_PIPELINE_OPEN_MODEL_NAME_H

#include "geometry/pack.h"

/* For the pack that was opened from `path`: by its card, its repository or its folder, in that order. The
 * name is the arena's UTF-8, and is never a path. NULL if memory ran out. */
const char *pt_name_model(const struct pt_pack *pack, const char *path, struct pt_arena *arena);
/* The repository's name without its owner's, if the absolute `path` lies in a Hub cache; else NULL. */
const char *pt_name_in_hub_cache(const char *path, struct pt_arena *arena);

#endif
