#include "formats/checkpoint/index.h"

#include <inttypes.h>

#include "base/folder.h"
#include "base/json.h"
#include "base/name_sort.h"
#include "formats/files/part_name.h"

bool pt_add_name(pt_name_list *names, const char *name, struct pt_findings *findings)
{
    return name && PT_PUSH(names, findings, name);
}

/* "m.fp16" is the variant fp16 of m, whose index is m.safetensors.index.fp16.json. NULL unless that is there.
 */
static const char *find_variant_index(const struct pt_file_naming *naming, const struct pt_folder *folder,
                                      const char *stem, struct pt_arena *arena)
{
    const char *dot = stem ? strrchr(stem, '.') : NULL;
    const char *name =
        dot ? pt_arena_format(arena, "%.*s%s.index%s.json", (int)(dot - stem), stem, naming->extension, dot)
            : NULL;
    return name && pt_folder_look(folder, name).kind == PT_ENTRY_FILE ? name : NULL;
}

const char *pt_index_name_for(const struct pt_file_naming *naming, const struct pt_folder *folder,
                              const char *file, struct pt_arena *arena)
{
    struct pt_part_name part;
    if (!pt_parse_part_name(file, &part))
        return pt_arena_format(arena, "%s.index.json", file);
    /* Older diffusers puts the variant after the numbers. */
    const char *ending = part.rest + strcspn(part.rest, ".");
    int variant =
        pt_ends_with(ending, naming->extension) ? (int)(strlen(ending) - strlen(naming->extension)) : 0;
    const char *of_variant = find_variant_index(
        naming, folder, pt_arena_format(arena, "%.*s%.*s", part.prefix_length - 1, file, variant, ending),
        arena);
    if (of_variant)
        return of_variant;
    /* Some publishers name shards "model.safetensors-00001-of-00002.safetensors". */
    const char *stem = pt_arena_format(arena, "%.*s", part.prefix_length - 1, file);
    return stem ? pt_arena_format(arena, "%s%s.index.json", stem,
                                  pt_ends_with(stem, naming->extension) ? "" : naming->extension)
                : NULL;
}

const char *pt_as_model_name(const struct pt_file_naming *naming, const char *name)
{
    const char *rest = pt_after_prefix(name, naming->diffusers_prefix);
    return rest ? rest : name;
}

/* Sorts the files, and keeps each once. */
static bool reduce_files(struct pt_index *index, struct pt_findings *findings)
{
    const char **files = index->files.items;
    size_t distinct = 0;
    pt_sort(files, index->files.count, sizeof *files, pt_compare_names);
    for (size_t i = 0; i < index->files.count; i++) {
        if (distinct == 0 || !pt_equal(files[distinct - 1], files[i]))
            files[distinct++] = files[i];
    }
    index->files.count = distinct;
    return distinct < PT_MAX_FILES || /* the index is one more */
           pt_fail(findings, PT_LIMIT_EXCEEDED, index->name, NULL,
                   "lists more shards than the limit of %d files in a pack allows", PT_MAX_FILES);
}

/* The pack's files keep these names, so they are copied from the text. */
static bool settle_files(struct pt_index *index, struct pt_arena *arena, struct pt_findings *findings)
{
    bool ok = true;
    for (size_t i = 0; i < index->files.count; i++) {
        const char *file = index->files.items[i] = pt_arena_string(arena, index->files.items[i]);
        if (!file)
            return false;
        if (!pt_is_safe_name(file))
            ok = pt_fail(findings, PT_UNSAFE_PATH, index->name, NULL,
                         "names the file \"%s\", which is not a path inside the pack's folder", file);
    }
    return ok;
}

static bool settle_entries(struct pt_index *index, struct pt_findings *findings)
{
    if (index->entries.count == 0)
        return pt_fail(findings, PT_BAD_INDEX, index->name, NULL, "has no weight_map, or an empty one");
    struct pt_index_entry *entries = index->entries.items;
    size_t mapped = 0;
    bool ok = true;
    for (size_t i = 0; i < index->entries.count; i++) {
        if (entries[i].file)
            entries[mapped++] = entries[i];
        else
            ok = pt_fail(findings, PT_BAD_INDEX, index->name, entries[i].tensor,
                         "is not mapped to a file name");
    }
    index->entries.count = mapped;
    if (!pt_sort_by_name(entries, mapped, sizeof *entries, findings))
        return false;
    for (size_t i = 1; i < mapped; i++) {
        pt_prefetch_name(entries[PT_MIN(i + PT_PREFETCH_ITEMS, mapped - 1)].tensor);
        if (pt_equal(entries[i - 1].tensor, entries[i].tensor))
            ok = pt_fail(findings, PT_DUPLICATE_KEY, index->name, entries[i].tensor, "is listed twice");
    }
    return ok;
}

/* `file` is NULL for a value that is no string, which settle_entries() reports. */
static bool add_entry(struct pt_index *index, const char *tensor, const char *file,
                      struct pt_findings *findings)
{
    pt_name_list *files = &index->files;
    if (index->entries.count == PT_MAX_TENSORS)
        return pt_fail(findings, PT_LIMIT_EXCEEDED, index->name, NULL, "lists more than %" PRIu64 " tensors",
                       PT_MAX_TENSORS);
    while (file && file[0] == '.' && file[1] == '/')
        file += 2;
    /* Neighbours are nearly always in one file, so this keeps the list of names short. */
    if (file && (files->count == 0 || !pt_equal(files->items[files->count - 1], file))) {
        if ((files->count == 2 * (size_t)PT_MAX_FILES && !reduce_files(index, findings)) ||
            !pt_add_name(files, file, findings))
            return false;
    }
    return PT_PUSH(&index->entries, findings,
                   (struct pt_index_entry){tensor, file ? files->items[files->count - 1] : NULL});
}

static void read_weight_map(struct pt_index *index, struct pt_json_scanner *json)
{
    index->entries.count = index->files.count = 0;
    bool is_object = pt_json_enter_if(json, '{');
    for (const char *tensor; is_object && (tensor = pt_json_next_key(json));) {
        if (!add_entry(index, tensor, pt_json_take_string_if(json), json->origin.findings))
            pt_json_stop(json);
    }
}

static void read_metadata(struct pt_index *index, struct pt_json_scanner *json)
{
    index->has_total_size = false;
    bool is_object = pt_json_enter_if(json, '{');
    for (const char *key; is_object && (key = pt_json_next_key(json));) {
        bool is_total = pt_equal(key, "total_size");
        bool is_scalar = pt_json_peek(json) != '{' && pt_json_peek(json) != '[';
        cJSON *total = is_total && is_scalar ? pt_json_take_tree(json) : NULL;
        if (!total)
            pt_json_skip(json);
        if (is_total)
            index->has_total_size = pt_json_count(total, &index->total_size);
        cJSON_Delete(total);
    }
}

bool pt_index_read(struct pt_index *index, const struct pt_file *file, struct pt_arena *arena,
                   struct pt_findings *findings)
{
    *index = (struct pt_index){.name = file->name};
    struct pt_json_scanner json;
    if (!pt_json_scan_file(&json, file, PT_BAD_INDEX, findings))
        return false;
    index->text = json.start;
    pt_json_enter(&json, '{');
    /* As in Python, a repeated key replaces the earlier one. */
    for (const char *key; (key = pt_json_next_key(&json));) {
        if (pt_equal(key, "weight_map"))
            read_weight_map(index, &json);
        else if (pt_equal(key, "metadata"))
            read_metadata(index, &json);
        else
            pt_json_skip(&json);
    }
    if (!pt_json_finish(&json) || !reduce_files(index, findings)) {
        index->entries.count = index->files.count = 0;
        return false;
    }
    bool ok = settle_entries(index, findings);
    return settle_files(index, arena, findings) && ok;
}

void pt_index_free(struct pt_index *index)
{
    free(index->text);
    free(index->entries.items);
    free(index->files.items);
    *index = (struct pt_index){0};
}

static void check_listed(const struct pt_index *index, const struct pt_index_entry *entry,
                         struct pt_pack *pack, const char *found_in, const pt_name_list *unread)
{
    if (pt_search(&entry->file, unread->items, unread->count, sizeof(const char *), pt_compare_names))
        return;
    if (found_in)
        pt_report(pack->findings, PT_INDEX_MISMATCH, index->name, entry->tensor,
                  "is listed in %s, but stored in %s", entry->file, found_in);
    else
        pt_report(pack->findings, PT_INDEX_MISMATCH, index->name, entry->tensor,
                  "is listed in %s, but no shard holds it", entry->file);
}

/* The stored tensors lie in another order than their names, and each has a segment of its own so far. */
static void prefetch_for_check(const struct pt_index *index, size_t listed, const struct pt_pack *pack,
                               size_t stored)
{
    if (listed + PT_PREFETCH_ITEMS < index->entries.count)
        pt_prefetch_name(index->entries.items[listed + PT_PREFETCH_ITEMS].tensor);
    if (stored + 2 * (size_t)PT_PREFETCH_ITEMS >= pack->tensors.count)
        return;
    const struct pt_named_tensor *near = pt_name_in_turn(pack, stored) + PT_PREFETCH_ITEMS;
    pt_prefetch(&pack->map.segments.items[pt_pack_index_of(pack, near[PT_PREFETCH_ITEMS].tensor)].parts);
    pt_prefetch(pack->map.segments.items[pt_pack_index_of(pack, near->tensor)].parts);
}

void pt_index_check(const struct pt_index *index, struct pt_pack *pack, const pt_name_list *unread)
{
    size_t listed = 0;
    size_t stored = 0;
    while (listed < index->entries.count || stored < pack->tensors.count) {
        prefetch_for_check(index, listed, pack, stored);
        int order = listed == index->entries.count ? 1
                    : stored == pack->tensors.count
                        ? -1
                        : strcmp(index->entries.items[listed].tensor, pack->by_name[stored].name);
        if (order < 0) {
            check_listed(index, &index->entries.items[listed++], pack, NULL, unread);
            continue;
        }
        /* A name that is stored twice has been reported; the index need only agree with one of them. */
        const char *name = pack->by_name[stored].name;
        const char *file = pt_pack_file_of(pack, pack->by_name[stored++].tensor);
        bool agrees = order == 0 && pt_equal(file, index->entries.items[listed].file);
        for (; stored < pack->tensors.count && pt_equal(pack->by_name[stored].name, name); stored++)
            agrees |= order == 0 && pt_equal(pt_pack_file_of(pack, pack->by_name[stored].tensor),
                                             index->entries.items[listed].file);
        if (order > 0)
            pt_report(pack->findings, PT_INDEX_MISMATCH, file, name,
                      "is stored here, but %s does not list it", index->name);
        else if (!agrees)
            check_listed(index, &index->entries.items[listed], pack, file, unread);
        listed += order == 0;
    }
}
