/* What the files that rebuild a config share. */
#ifndef PT_FORMATS_MODEL_REBUILD_H
#define PT_FORMATS_MODEL_REBUILD_H

#include "formats/model/config.h"
#include "formats/model/config_tree.h"

struct pt_rebuild {
    const struct pt_weights *weights;
    const struct pt_pack *pack;
    const struct pt_runtime *runtime; /* NULL for an NPU pack of a family that has none */
    cJSON *config;
    bool to_run;
};

/* Sets a member of the config. */
cJSON *pt_rebuild_set(const struct pt_rebuild *rebuild, const char *key, cJSON *value);
/* Adds what the config lacks of the family's name, the dimensions, and the switches that the tensors show. */
void pt_rebuild_from_tensors(const struct pt_rebuild *rebuild);

#endif
