/* Which files make up a safetensors pack, given any one of them. */
#ifndef PT_FORMATS_SAFETENSORS_SHARDS_H
#define PT_FORMATS_SAFETENSORS_SHARDS_H

#include "formats/files/format.h"
#include "formats/safetensors/index.h"

struct pt_shards {
    pt_name_list names;
    struct pt_index index; /* its name is NULL if the pack has none */
    const char *why_needed;
};

/* Also adds the witnesses of the shard count, and the index to the pack's files. Free the set even if this
 * fails. */
bool pt_find_shards(struct pt_pack *pack, struct pt_source *source, struct pt_shards *shards);
void pt_shards_free(struct pt_shards *shards);

#endif
