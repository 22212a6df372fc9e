/* The index of a sharded pack: {"metadata": {"total_size": N}, "weight_map": {TENSOR: FILE}} */
#ifndef PT_FORMATS_CHECKPOINT_INDEX_H
#define PT_FORMATS_CHECKPOINT_INDEX_H

#include "formats/files/file_names.h"
#include "formats/files/format.h"
#include "geometry/pack.h"

/* The names that loaders look for. The index of STEM.EXTENSION is STEM.EXTENSION.index.json. */
struct pt_file_naming {
    const char *stem, *extension; /* "model", ".safetensors" */
    const char *single, *index;
    const char *diffusers_prefix; /* what diffusers puts before each */
    bool (*is_index)(const char *name);
};

struct pt_index_entry {
    const char *tensor;
    const char *file;
};

typedef PT_LIST(const char *) pt_name_list;
/* False if `name` is NULL, as after a failed allocation. */
bool pt_add_name(pt_name_list *names, const char *name, struct pt_findings *findings);

struct pt_index {
    const char *name;
    char *text;                             /* in which the entries' names lie */
    PT_LIST(struct pt_index_entry) entries; /* sorted by tensor */
    pt_name_list files;                     /* sorted, each once, all safe */
    bool has_total_size;
    uint64_t total_size;
};

/* The index that a shard or a single file would have: "NAME.safetensors.index.json" */
const char *pt_index_name_for(const struct pt_file_naming *naming, const struct pt_folder *folder,
                              const char *file, struct pt_arena *arena);
/* diffusers' name for a file, as transformers has it; any other name as it is. */
const char *pt_as_model_name(const struct pt_file_naming *naming, const char *name);

/* Faults go to `findings`, which need not be the arena's. Free the index even if this fails. */
bool pt_index_read(struct pt_index *index, const struct pt_file *file, struct pt_arena *arena,
                   struct pt_findings *findings);
void pt_index_free(struct pt_index *index);

/* Compares the index with the indexed pack's tensors, in both directions. `unread` has the sorted names of
 * the shards whose tensors are not all known. */
void pt_index_check(const struct pt_index *index, struct pt_pack *pack, const pt_name_list *unread);

/* shards.c */

struct pt_shards {
    const struct pt_file_naming *naming;
    pt_name_list names;
    struct pt_index index; /* its name is NULL if the pack has none */
    const char *why_needed;
};

/* Also adds the witnesses of the shard count, and the index to the pack's files. Free the set even if this
 * fails. */
bool pt_find_shards(struct pt_pack *pack, struct pt_source *source, const struct pt_file_naming *naming,
                    struct pt_shards *shards);
void pt_shards_free(struct pt_shards *shards);

#endif
