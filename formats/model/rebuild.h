/* What the files that rebuild a config share. */
#ifndef PT_FORMATS_MODEL_REBUILD_H
#define PT_FORMATS_MODEL_REBUILD_H

#include "formats/gguf/keys.h"
#include "formats/model/config.h"
#include "formats/model/config_tree.h"
#include "formats/onnx/graph.h"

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

void pt_rebuild_from_gguf(const struct pt_rebuild *rebuild);
void pt_rebuild_from_npu(const struct pt_rebuild *rebuild);

/* A finite number above 0 under the architecture; else 0. */
double pt_architecture_number(const struct pt_rebuild *rebuild, const struct pt_gguf_keys *keys,
                              const char *key);
void pt_rebuild_rope_from_gguf(const struct pt_rebuild *rebuild, const struct pt_gguf_keys *keys);
/* From the graph's table of cosines. False if it has one that fits nothing known. */
bool pt_rebuild_rope_from_table(const struct pt_rebuild *rebuild, const struct pt_graph *graph);

#endif
