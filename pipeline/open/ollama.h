/* Ollama's store: manifests/HOST/OWNER/MODEL/TAG lists layers, each of which is blobs/sha256-DIGEST. */
#ifndef PT_PIPELINE_OPEN_OLLAMA_H
#define PT_PIPELINE_OPEN_OLLAMA_H

#include "base/folder.h"

struct pt_ollama_model {
    const char *name;               /* as Ollama shows it, but for the host: [OWNER/]MODEL:TAG */
    const struct pt_format *format; /* NULL if the manifest cannot be read, and then it has only a name */
    const char *blob;               /* of its weights; or with aliases, the first of those that has weights */
    /* A model with a blob for each tensor is read as a folder of numbered shards and its JSON files. */
    const struct pt_alias *aliases;
    size_t alias_count;
    bool has_adapter, has_projector;
    bool is_layer; /* such an adapter or projector itself, named MODEL:TAG+KIND */
};

typedef PT_LIST(struct pt_ollama_model) pt_ollama_models;

/* Adds none unless the folder is such a store. Free the items even if this fails. */
bool pt_list_ollama_models(const struct pt_folder *folder, pt_ollama_models *models, struct pt_arena *arena);

#endif
