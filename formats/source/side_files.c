/* The files of a pack's folder that its reader did not take: kept beside the weights, or left out. */
#include <strings.h>

#include "formats/source/format.h"
#include "formats/source/sides.h"

enum { MAX_DEPTH = 8 };

struct sorter {
    struct pt_pack *pack;
    const struct pt_source *source;
    bool (*is_second_copy)(const char *name);
    const char **taken; /* sorted */
    size_t taken_count;
};

/* A list of what to keep, not of what to drop: a folder may hold gigabytes of anything. */
static bool is_side_file(const char *name)
{
    static const char *const extensions[] = {".json",     ".txt", ".md",    ".model", ".jinja",
                                             ".tiktoken", ".py",  ".yaml",  ".yml",   ".vocab",
                                             ".spm",      ".bpe", ".codes", NULL};
    static const char *const stems[] = {"license", "licence",   "notice",
                                        "readme",  "modelfile", "tokenizer.model"};
    const char *template = pt_after_prefix(name, PT_TEMPLATE_FOLDER "/");
    if (template)
        return !strchr(template, '/') && pt_ends_with(name, ".jinja") && pt_is_utf8(name, strlen(name));
    if (strchr(name, '/') || !pt_is_utf8(name, strlen(name)))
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

/* What the download or an earlier import put there is no part of the pack, even with --keep-all. */
static bool is_foreign(const char *name)
{
    return pt_equal(name, ".git") || pt_equal(name, ".cache/huggingface") || pt_equal(name, ".huggingface") ||
           pt_ends_with(name, ".pack");
}

/* A side file is not parsed, as a tokenizer may be tens of megabytes. Its two ends show how downloads fail.
 */
static const char *find_fault(const char *name, const struct pt_glimpse *glimpse)
{
    const char *head = (const char *)glimpse->head;
    bool is_json = pt_ends_with(name, ".json");
    bool is_data = is_json || pt_ends_with(name, ".model"); /* a README may well start as a web page does */
    if (pt_stand_in(glimpse) && (is_data || pt_after_prefix(head, PT_LFS_POINTER_START)))
        return pt_stand_in(glimpse);
    if (glimpse->size == 0)
        return is_data ? "empty" : NULL;
    head += strspn(head, " \t\r\n");
    if (is_json && *head == '<')
        return "a saved web page, not JSON";
    size_t end = sizeof glimpse->tail;
    while (end > 0 && glimpse->tail[end - 1] && strchr(" \t\r\n", glimpse->tail[end - 1]))
        end--;
    bool is_cut = is_json && *head == '{' && head[1] != '\0' && end > 0 && glimpse->tail[end - 1] != '}';
    return is_cut ? "cut: its JSON object does not end" : NULL;
}

static bool was_reported(const struct pt_findings *findings, const char *name)
{
    for (const struct pt_finding *finding = findings->first; finding; finding = finding->next) {
        if (finding->severity != PT_SEVERITY_NOTE && finding->file && pt_equal(finding->file, name))
            return true;
    }
    return false;
}

void pt_check_side_files(const struct pt_pack *pack)
{
    for (size_t i = 0; i < pack->sides.count; i++) {
        const struct pt_file *file = &pack->map.files.items[pack->sides.items[i].range.file];
        struct pt_glimpse glimpse;
        if (!pt_equal(pack->sides.items[i].name, file->name) || !pt_glimpse(file, &glimpse, pack->findings))
            continue;
        const char *fault = find_fault(file->name, &glimpse);
        if (fault && !was_reported(pack->findings, file->name))
            pt_report(pack->findings, PT_BAD_SIDE_FILE, file->name, NULL, "is %s", fault);
    }
}

static bool leave_out(const struct sorter *sorter, struct pt_left_out left)
{
    struct pt_left_out *added = left.name ? PT_APPEND(&sorter->pack->left_out, sorter->pack->findings) : NULL;
    if (added)
        *added = left;
    return added != NULL;
}

static bool sort_file(const struct sorter *sorter, const char *name, const struct pt_entry *entry)
{
    struct pt_pack *pack = sorter->pack;
    if (pt_search(&name, sorter->taken, sorter->taken_count, sizeof name, pt_compare_names))
        return true;
    bool is_side = is_side_file(name);
    /* Without its config, a pack would pass with its shapes unchecked. */
    if (is_side && entry->kind == PT_ENTRY_ABSENT && entry->is_link)
        pt_report(pack->findings, pt_equal(name, "config.json") ? PT_MISSING_FILE : PT_BAD_SIDE_FILE, name,
                  NULL, PT_DANGLING);
    bool is_copy = sorter->is_second_copy && sorter->is_second_copy(name);
    if (entry->kind != PT_ENTRY_FILE || (!is_side && (!sorter->source->keep_all || is_foreign(name))))
        return leave_out(sorter, (struct pt_left_out){name, entry->size, is_copy});
    uint32_t index = 0;
    if (!pt_pack_open_file(pack, sorter->source->folder, name, &index))
        return false;
    uint64_t size = pack->map.files.items[index].size;
    return pt_pack_add_overhead(pack,
                                is_side   ? "side files"
                                : is_copy ? "second copy"
                                          : "other files",
                                size) &&
           (!is_side || pt_pack_add_side(pack, name, (struct pt_range){index, 0, size}));
}

static bool holds_taken_file(const struct sorter *sorter, const char *prefix)
{
    for (size_t i = 0; i < sorter->taken_count; i++) {
        if (pt_after_prefix(sorter->taken[i], prefix))
            return true;
    }
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static bool sort_entries(const struct sorter *sorter, const struct pt_folder *folder, const char *prefix,
                         int depth)
{
    struct pt_arena *arena = &sorter->pack->arena;
    bool ok = true;
    for (size_t i = 0; i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        const char *name = pt_arena_format(arena, "%s%s", prefix, entry->name);
        const char *inner_prefix =
            name && entry->kind == PT_ENTRY_FOLDER ? pt_arena_format(arena, "%s/", name) : name;
        if (!inner_prefix)
            return false;
        if (entry->kind != PT_ENTRY_FOLDER) {
            ok &= sort_file(sorter, name, entry);
        } else if (depth < MAX_DEPTH &&
                   (pt_equal(name, PT_TEMPLATE_FOLDER) || holds_taken_file(sorter, inner_prefix) ||
                    (sorter->source->keep_all && !entry->is_link && !is_foreign(name)))) {
            struct pt_folder inner;
            ok &= pt_folder_open_inner(&inner, sorter->source->folder, name, arena) &&
                  sort_entries(sorter, &inner, inner_prefix, depth + 1);
            pt_folder_close(&inner);
        } else {
            ok &= leave_out(sorter, (struct pt_left_out){inner_prefix, 0, false});
        }
    }
    return ok;
}

bool pt_add_side_files(struct pt_pack *pack, const struct pt_source *source,
                       bool (*is_second_copy)(const char *name))
{
    struct sorter sorter = {pack, source, is_second_copy, NULL, pack->map.files.count};
    sorter.taken = pt_arena_alloc(&pack->arena, sorter.taken_count, sizeof *sorter.taken);
    if (!sorter.taken)
        return false;
    for (size_t i = 0; i < sorter.taken_count; i++)
        sorter.taken[i] = pack->map.files.items[i].name;
    pt_sort(sorter.taken, sorter.taken_count, sizeof *sorter.taken, pt_compare_names);
    bool ok = sort_entries(&sorter, source->folder, "", 1);
    pt_sort(pack->sides.items, pack->sides.count, sizeof *pack->sides.items, pt_compare_names);
    return ok;
}
