#include <strings.h>

#include "formats/source/format.h"

/* A list of what to keep, not of what to drop: a folder may hold gigabytes of anything. */
static bool is_side_file(const struct pt_entry *entry)
{
    static const char *const extensions[] = {".json",     ".txt", ".md",    ".model", ".jinja",
                                             ".tiktoken", ".py",  ".yaml",  ".yml",   ".vocab",
                                             ".spm",      ".bpe", ".codes", NULL};
    static const char *const stems[] = {"license", "licence",   "notice",
                                        "readme",  "modelfile", "tokenizer.model"};
    const char *name = entry->name;
    if (entry->kind != PT_ENTRY_FILE || !pt_is_utf8(name, strlen(name)))
        return false;
    if (name[0] == '.')
        return pt_equal(name, ".gitattributes");
    if (strstr(name, ".index.") && pt_ends_with(name, ".json"))
        return false; /* the index of some other set of weights */
    for (size_t i = 0; i < PT_COUNT(stems); i++) {
        if (strncasecmp(name, stems[i], strlen(stems[i])) == 0)
            return true;
    }
    const char *dot = strrchr(name, '.');
    return dot && pt_is_one_of(dot, extensions);
}

static bool add_side_file(struct pt_pack *pack, const struct pt_folder *folder, const char *name)
{
    uint32_t index = 0;
    if (!pt_pack_open_file(pack, folder->fd, name, &index))
        return false;
    uint64_t size = pack->map.files.items[index].size;
    return pt_pack_add_side(pack, name, (struct pt_range){index, 0, size}) &&
           pt_pack_add_overhead(pack, "side files", size);
}

static bool leave_out(struct pt_pack *pack, const struct pt_entry *entry)
{
    const char *name =
        entry->kind == PT_ENTRY_FOLDER ? pt_arena_format(&pack->arena, "%s/", entry->name) : entry->name;
    struct pt_named_bytes *added = name ? PT_APPEND(&pack->left_out, pack->findings) : NULL;
    if (added)
        *added = (struct pt_named_bytes){name, entry->size};
    return added != NULL;
}

/* Marks the entries that the pack's files are, or lie in. */
static bool mark_used(struct pt_pack *pack, const struct pt_folder *folder, bool *used)
{
    for (size_t i = 0; i < pack->map.files.count; i++) {
        const char *name = pack->map.files.items[i].name;
        const char *top = pt_arena_format(&pack->arena, "%.*s", (int)strcspn(name, "/"), name);
        if (!top)
            return false;
        const struct pt_entry *entry =
            pt_search(&top, folder->entries.items, folder->entries.count, sizeof *entry, pt_compare_names);
        if (entry)
            used[entry - folder->entries.items] = true;
    }
    return true;
}

bool pt_add_side_files(struct pt_pack *pack, const struct pt_folder *folder)
{
    bool *used = pt_arena_alloc(&pack->arena, folder->entries.count, sizeof *used);
    if (!used || !mark_used(pack, folder, used))
        return false;
    bool ok = true;
    for (size_t i = 0; i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        if (!used[i])
            ok &= is_side_file(entry) ? add_side_file(pack, folder, entry->name) : leave_out(pack, entry);
    }
    return ok;
}

const struct pt_file *pt_find_file(const struct pt_pack *pack, const char *name)
{
    for (size_t i = 0; i < pack->map.files.count; i++) {
        if (pt_equal(pack->map.files.items[i].name, name))
            return &pack->map.files.items[i];
    }
    return NULL;
}
