/* Which files make up a checkpoint, given any one of them. */
#include "formats/checkpoint/index.h"

#include <inttypes.h>

#include "formats/files/companions.h"
#include "formats/files/part_name.h"

static bool open_index(struct pt_pack *pack, const struct pt_source *source, const char *name,
                       struct pt_index *index, struct pt_findings *findings)
{
    uint32_t file = 0;
    return pt_pack_open_file(pack, source->folder, name, &file) &&
           pt_check_not_stand_in(&pack->map.files.items[file], PT_BAD_INDEX, findings) &&
           pt_index_read(index, &pack->map.files.items[file], &pack->arena, findings);
}

static bool index_covers(const struct pt_index *index, const char *file)
{
    struct pt_part_name part;
    bool is_part = pt_parse_part_name(file, &part);
    for (size_t i = 0; i < index->files.count; i++) {
        if (pt_equal(index->files.items[i], file) ||
            (is_part && pt_is_sibling_part(&part, index->files.items[i], NULL)))
            return true;
    }
    return false;
}

/* Takes the index `name` if it is there and covers the source's file. A broken one counts against the pack
 * only if it is `needed`. */
static bool try_index(struct pt_pack *pack, const struct pt_source *source, const char *name, bool needed,
                      struct pt_index *index)
{
    if (pt_folder_look(source->folder, name).kind != PT_ENTRY_FILE)
        return true;
    struct pt_findings ignored = PT_FINDINGS_INIT;
    size_t files_before = pack->map.files.count;
    bool readable = open_index(pack, source, name, index, needed ? pack->findings : &ignored);
    pt_pass_on_machine_faults(&ignored, pack->findings);
    pt_findings_free(&ignored);
    if (!readable || !index_covers(index, source->file)) {
        pt_index_free(index);
        if (pack->map.files.count > files_before)
            pt_file_close(&pack->map.files.items[--pack->map.files.count]);
    }
    return pt_findings_ok(pack->findings);
}

static bool find_index(struct pt_pack *pack, const struct pt_source *source,
                       const struct pt_file_naming *naming, struct pt_index *index)
{
    if (naming->is_index(source->file)) {
        return pt_need_file(source->folder, source->file, "it is the pack's index", &pack->arena) &&
               open_index(pack, source, source->file, index, pack->findings);
    }
    const char *own = pt_index_name_for(naming, source->folder, source->file, &pack->arena);
    /* Loaders take the single file before any index. */
    bool needs_index = !pt_equal(pt_as_model_name(naming, source->file), naming->single);
    return own && try_index(pack, source, own, needs_index, index) &&
           (index->name || pt_equal(own, naming->index) ||
            try_index(pack, source, naming->index, false, index));
}

static bool has_part(const struct pt_source *source, const struct pt_part_name *part, uint64_t number,
                     struct pt_arena *arena)
{
    const char *name = pt_sibling_part(part, number, arena);
    return name && pt_folder_look(source->folder, name).kind == PT_ENTRY_FILE;
}

/* Parts are numbered 1 to N, 0 to N - 1, or (as gpt-oss has it) 0 to N. */
static uint64_t count_by_names(const struct pt_part_name *part, bool has_zero, bool has_last)
{
    return part->total + (has_zero && has_last);
}

/* "m-11-of-12" does not show whether the numbers are padded, but the first of its set does. */
static struct pt_part_name first_of_set(const struct pt_folder *folder, const struct pt_part_name *part)
{
    struct pt_part_name first = *part;
    size_t i = 0;
    while (i < folder->entries.count && !pt_is_sibling_part(part, folder->entries.items[i].name, NULL))
        i++;
    if (i < folder->entries.count && part->name[part->prefix_length] != '0')
        pt_parse_part_name(folder->entries.items[i].name, &first);
    return first;
}

static bool list_numbered_shards(struct pt_pack *pack, const struct pt_source *source,
                                 const struct pt_part_name *part, struct pt_shards *shards)
{
    if (!pt_check_part_count(part, pack->findings))
        return false;
    struct pt_part_name first = first_of_set(source->folder, part);
    bool has_zero = has_part(source, &first, 0, &pack->arena);
    bool has_last = has_part(source, &first, part->total, &pack->arena);
    uint64_t count = count_by_names(part, has_zero, has_last);
    if (part->number > part->total)
        return pt_fail(pack->findings, PT_SHARD_MISMATCH, part->name, NULL,
                       "is named as shard %" PRIu64 " of only %" PRIu64, part->number, part->total);
    uint64_t present = 0;
    for (uint64_t i = 0; i < count; i++) {
        if (!pt_add_name(&shards->names, pt_sibling_part(&first, i + !has_zero, &pack->arena),
                         pack->findings))
            return false;
        present += pt_folder_look(source->folder, shards->names.items[i]).kind == PT_ENTRY_FILE;
    }
    struct pt_fact *fact = pt_add_fact(pack, "shard_count");
    bool may_lack_last = has_zero && !has_last && present == count;
    if (may_lack_last)
        pt_witness_abstain(fact, "file names", "abstained: a set that starts at 0 may have one more");
    else
        pt_witness_count(fact, "file names", count);
    pt_witness_count(fact, "files present", present);
    shards->why_needed = "the other shards' names count it";
    if (count > 1)
        pt_report(pack->findings, PT_NO_INDEX, NULL, NULL,
                  "no index lists these shards, so only their names say which belong together%s",
                  may_lack_last ? "; as they start at 0, a last one may be missing" : "");
    return true;
}

/* How many files the names in the index call for. Each numbered set speaks for itself, and a file outside any
 * set counts as one. False if none is numbered. */
static bool count_index_names(const struct pt_index *index, struct pt_pack *pack, uint64_t *total)
{
    bool numbered = false;
    *total = 0;
    for (size_t i = 0, members = 1; i < index->files.count; i += members) {
        struct pt_part_name part;
        members = 1;
        if (!pt_parse_part_name(index->files.items[i], &part)) {
            ++*total;
            continue;
        }
        uint64_t highest = part.number;
        for (uint64_t number = 0; i + members < index->files.count &&
                                  pt_is_sibling_part(&part, index->files.items[i + members], &number);
             members++)
            highest = PT_MAX(highest, number);
        uint64_t count = count_by_names(&part, part.number == 0, highest == part.total);
        if (count != members)
            pt_report(pack->findings, PT_SHARD_MISMATCH, index->name, NULL,
                      "lists %zu shard%s named like %s, but that name says there are %" PRIu64, members,
                      pt_plural(members), part.name, count);
        else if (highest > part.total)
            pt_report(pack->findings, PT_SHARD_MISMATCH, index->name, NULL,
                      "lists a shard numbered %" PRIu64 " in a set of %" PRIu64, highest, part.total);
        *total += count;
        numbered = true;
    }
    return numbered;
}

static bool is_complete_set(const struct pt_source *source, const struct pt_part_name *part)
{
    uint64_t present = 0;
    for (size_t i = 0; i < source->folder->entries.count; i++) {
        const struct pt_entry *entry = &source->folder->entries.items[i];
        present += entry->kind == PT_ENTRY_FILE && pt_is_sibling_part(part, entry->name, NULL);
    }
    return present >= part->total;
}

/* Weights in the folder that the index does not know: the sign that it is stale. A whole set of shards is
 * such a sign; a single file only if none of the index's own is there. */
static const char *find_other_set(const struct pt_source *source, const struct pt_shards *shards,
                                  uint64_t present)
{
    const struct pt_index *index = &shards->index;
    const char *single = NULL;
    for (size_t i = 0; i < source->folder->entries.count; i++) {
        const char *name = source->folder->entries.items[i].name;
        struct pt_part_name part;
        if (name[0] == '.' || !pt_ends_with(name, shards->naming->extension) ||
            pt_after_prefix(name, "adapter_") || pt_companion_kind(name) == PT_COMPANION_TRAINING)
            continue;
        if (!pt_parse_part_name(name, &part))
            single = single ? single : name;
        else if (part.number <= 1 && !index_covers(index, name) && is_complete_set(source, &part))
            return name;
    }
    return present == 0 && single && !index_covers(index, single) ? single : NULL;
}

static bool list_indexed_shards(struct pt_pack *pack, const struct pt_source *source,
                                struct pt_shards *shards)
{
    const struct pt_index *index = &shards->index;
    uint64_t present = 0;
    for (size_t i = 0; i < index->files.count; i++) {
        if (!pt_add_name(&shards->names, index->files.items[i], pack->findings))
            return false;
        present += pt_folder_look(source->folder, index->files.items[i]).kind == PT_ENTRY_FILE;
    }
    struct pt_fact *fact = pt_add_fact(pack, "shard_count");
    pt_witness_count(fact, "index", index->files.count);
    uint64_t by_names = 0;
    if (count_index_names(index, pack, &by_names))
        pt_witness_count(fact, "file names", by_names);
    pt_witness_count(fact, "files present", present);
    const char *other = present < index->files.count ? find_other_set(source, shards, present) : NULL;
    shards->why_needed = other
                             ? pt_arena_format(&pack->arena,
                                               "the index lists it, but may be stale: the folder has another "
                                               "set of weights, which `--select %s` takes without the index",
                                               other)
                             : "the index lists it";
    return shards->why_needed && pt_pack_add_overhead(pack, "headers", pack->map.files.items[0].size);
}

bool pt_find_shards(struct pt_pack *pack, struct pt_source *source, const struct pt_file_naming *naming,
                    struct pt_shards *shards)
{
    *shards = (struct pt_shards){naming, .why_needed = "it holds the weights"};
    if (!find_index(pack, source, naming, &shards->index))
        return false;
    struct pt_part_name part;
    bool is_part = pt_parse_part_name(source->file, &part);
    /* A file of any other name, named by itself, may have nothing to do with its neighbours. */
    source->whole_folder |=
        shards->index.name || is_part || pt_equal(pt_as_model_name(naming, source->file), naming->single);
    if (shards->index.name)
        return list_indexed_shards(pack, source, shards);
    return is_part ? list_numbered_shards(pack, source, &part, shards)
                   : pt_add_name(&shards->names, source->file, pack->findings);
}

void pt_shards_free(struct pt_shards *shards)
{
    free(shards->names.items);
    pt_index_free(&shards->index);
}
