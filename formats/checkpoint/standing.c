/* Which of a folder's files stand for a pack, by the names that loaders look for. */
#include "formats/checkpoint/checkpoint.h"
#include "formats/files/part_name.h"

bool pt_checkpoint_is_indexed(const struct pt_file_naming *naming, const struct pt_folder *folder,
                              const char *name, struct pt_arena *arena)
{
    struct pt_part_name part;
    const char *index = naming->is_index(name) ? NULL : pt_index_name_for(naming, folder, name, arena);
    return index && pt_folder_look(folder, index).kind == PT_ENTRY_FILE &&
           (pt_parse_part_name(name, &part) || !pt_equal(pt_as_model_name(naming, name), naming->single));
}

/* The size of the numbered shards whose names lead to this index. */
static uint64_t numbered_shard_bytes(const struct pt_file_naming *naming, const struct pt_folder *folder,
                                     const char *index, struct pt_findings *findings)
{
    struct pt_arena names = {.findings = findings};
    uint64_t bytes = 0;
    for (size_t i = 0; i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        struct pt_part_name part;
        bool is_shard =
            pt_ends_with(entry->name, naming->extension) && pt_parse_part_name(entry->name, &part);
        const char *own = is_shard ? pt_index_name_for(naming, folder, entry->name, &names) : NULL;
        if (own && pt_equal(own, index))
            bytes += entry->size;
    }
    pt_arena_free(&names);
    return bytes;
}

/* An index with no numbered shards is taken to have the files that start as its name does. */
static uint64_t indexed_bytes(const struct pt_file_naming *naming, const struct pt_folder *folder,
                              const char *index, struct pt_findings *findings)
{
    uint64_t numbered = numbered_shard_bytes(naming, folder, index, findings);
    size_t stem = (size_t)(strstr(index, naming->extension) - index);
    uint64_t bytes = numbered;
    for (size_t i = 0; !numbered && i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        if (strncmp(entry->name, index, stem) == 0 && pt_ends_with(entry->name, naming->extension))
            bytes += entry->size;
    }
    return bytes;
}

static enum pt_rank rank_of(const struct pt_file_naming *naming, const struct pt_folder *folder,
                            const char *name, struct pt_arena *arena)
{
    const char *usual = pt_as_model_name(naming, name);
    if (pt_equal(usual, naming->single)) {
        /* It or the indexed set may be what an earlier save left behind, so neither outranks the other. */
        const char *index = pt_index_name_for(naming, folder, name, arena);
        bool has_twin = index && pt_folder_look(folder, index).kind == PT_ENTRY_FILE &&
                        numbered_shard_bytes(naming, folder, index, arena->findings) > 0;
        return has_twin ? PT_RANK_USUAL_INDEX : PT_RANK_USUAL_FILE;
    }
    if (pt_equal(usual, naming->index))
        return PT_RANK_USUAL_INDEX;
    struct pt_part_name part;
    bool is_usual = pt_parse_part_name(usual, &part) && part.prefix_length == (int)strlen(naming->stem) + 1 &&
                    pt_after_prefix(usual, naming->stem) && pt_ends_with(usual, naming->extension);
    return is_usual ? PT_RANK_USUAL_PARTS : PT_RANK_PLAIN;
}

struct pt_standing pt_checkpoint_standing(const struct pt_file_naming *naming, const struct pt_folder *folder,
                                          const char *name, struct pt_arena *arena)
{
    return (struct pt_standing){rank_of(naming, folder, name, arena),
                                naming->is_index(name) ? indexed_bytes(naming, folder, name, arena->findings)
                                                       : 0};
}
