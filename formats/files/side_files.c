/* The files of a pack's folder that its reader did not take: kept beside the weights, or left out. */
#include "formats/files/file_names.h"
#include "formats/files/format.h"
#include "formats/files/paths.h"
#include "formats/files/sides.h"

enum { MAX_DEPTH = 8 };

struct sorter {
    struct pt_pack *pack;
    const struct pt_source *source;
    bool (*is_second_copy)(const char *name);
    const char **taken; /* sorted */
    size_t taken_count;
    /* The folder is one model's, so all that is not known to be something else belongs to it. Any other
     * folder may hold gigabytes of anything. */
    bool is_models_own;
    bool has_rivals; /* the weights have an unusual name, so others beside them are other packs */
};

/* What the download or an earlier import put there is no part of the pack, even with --keep-all. */
static bool is_foreign(const char *name)
{
    return pt_equal(name, ".git") || pt_equal(name, ".cache/huggingface") || pt_equal(name, ".huggingface") ||
           pt_ends_with(name, ".pack");
}

static bool has_file(const struct pt_folder *folder, const char *name)
{
    return pt_folder_look(folder, name).kind == PT_ENTRY_FILE;
}

/* `folder` is the file's own. */
static bool belongs(const struct sorter *sorter, const struct pt_folder *folder, const char *name,
                    const struct pt_entry *entry)
{
    enum pt_companion kind = pt_companion_kind(name);
    bool is_twin =
        (pt_equal(entry->name, PT_PICKLED_FILE_NAME) && has_file(folder, PT_SINGLE_FILE_NAME)) ||
        (pt_equal(entry->name, PT_PICKLED_ADAPTER_WEIGHTS) && has_file(folder, PT_ADAPTER_WEIGHTS)) ||
        (pt_equal(name, PT_ADAPTER_WEIGHTS) && pt_equal(sorter->source->file, PT_PICKLED_ADAPTER_WEIGHTS));
    bool is_rival = kind == PT_COMPANION_WEIGHTS && sorter->has_rivals && !strchr(name, '/');
    return sorter->is_models_own && kind >= PT_COMPANION_PAPER && !is_twin && !is_rival;
}

/* A downloader's temporary file, or aria2's control file, shows that a part of the model is still to come. */
static void check_download_trace(const struct sorter *sorter, const struct pt_folder *folder,
                                 const char *name, const struct pt_entry *trace)
{
    bool is_control = pt_ends_with(name, ".aria2");
    size_t suffix = is_control ? strlen(".aria2") : pt_unfinished_suffix_length(name);
    if (suffix == 0)
        return;
    const char *whole = pt_arena_format(&sorter->pack->arena, "%.*s", (int)(strlen(name) - suffix), name);
    if (!whole)
        return;
    const char *own_name = whole + strlen(name) - strlen(trace->name);
    if (pt_companion_kind(whole) >= PT_COMPANION_VOCABULARY &&
        belongs(sorter, folder, whole, &(struct pt_entry){.name = own_name}) &&
        (is_control || pt_folder_look(folder, own_name).size == 0))
        pt_report_advised(sorter->pack->findings, PT_BAD_SIDE_FILE,
                          "Run the download again, and let it finish.", whole, NULL,
                          "is an unfinished download: %s lies beside it", trace->name);
}

static bool sort_file(const struct sorter *sorter, const struct pt_folder *folder, const char *name,
                      const struct pt_entry *entry)
{
    struct pt_pack *pack = sorter->pack;
    if (pt_search(&name, sorter->taken, sorter->taken_count, sizeof name, pt_compare_names))
        return true;
    check_download_trace(sorter, folder, name, entry);
    bool is_side = pt_is_side_name(name);
    bool is_kept = is_side || belongs(sorter, folder, name, entry);
    /* Without its config, a pack would pass with its shapes unchecked. */
    if (is_kept && entry->kind == PT_ENTRY_ABSENT && entry->is_link)
        pt_report(pack->findings,
                  pt_equal(name, "config.json") ? PT_MISSING_FILE
                                                : pt_code_for_broken(pt_companion_kind(name)),
                  name, NULL, PT_DANGLING);
    bool is_copy = sorter->is_second_copy && sorter->is_second_copy(name);
    if (entry->kind != PT_ENTRY_FILE || (!is_kept && (!sorter->source->keep_all || is_foreign(name))))
        return PT_PUSH(&pack->left_out, pack->findings, (struct pt_left_out){name, entry->size, is_copy});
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

/* NULL if the folder has no config that names one. */
static const char *model_type_in(const struct pt_folder *folder, struct pt_arena *arena)
{
    cJSON *config = pt_peek_at_json(folder, "config.json");
    const char *type = pt_json_string(config, "model_type");
    type = type ? pt_arena_string(arena, type) : NULL;
    cJSON_Delete(config);
    return type;
}

/* An earlier checkpoint or an export of the same model, a batch's outputs, or a Python environment. */
static bool stands_apart(const struct sorter *sorter, const struct pt_folder *inner)
{
    struct pt_arena *arena = &sorter->pack->arena;
    const char *own = model_type_in(inner, arena);
    const char *outer = own ? model_type_in(sorter->source->folder, arena) : NULL;
    return (own && (!outer || pt_equal(own, outer))) || has_file(inner, "pyvenv.cfg") ||
           (has_file(inner, "trainer_state.json") && !has_file(inner, "adapter_config.json")) ||
           pt_folder_look(inner, PT_RECORD_FOLDER).kind == PT_ENTRY_FOLDER;
}

static bool sort_entries(const struct sorter *sorter, const struct pt_folder *folder, const char *prefix,
                         int depth);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static bool sort_folder(const struct sorter *sorter, const char *name, const struct pt_entry *entry,
                        int depth)
{
    struct pt_pack *pack = sorter->pack;
    struct pt_arena *arena = &pack->arena;
    const char *prefix = pt_arena_format(arena, "%s/", name);
    if (!prefix)
        return false;
    bool is_wanted = pt_equal(name, PT_TEMPLATE_FOLDER) || holds_taken_file(sorter, prefix) ||
                     (sorter->source->keep_all && !entry->is_link && !is_foreign(name));
    bool may_belong = sorter->is_models_own && pt_companion_kind(prefix) >= PT_COMPANION_PAPER &&
                      (!entry->is_link || depth == 1);
    if (depth >= MAX_DEPTH || (!is_wanted && !may_belong))
        return PT_PUSH(&pack->left_out, pack->findings, (struct pt_left_out){prefix, 0, false});
    struct pt_folder inner;
    bool ok = pt_folder_open_inner(&inner, sorter->source->folder, name, arena);
    /* A link may lead anywhere, so it is followed only to what looks like a module. */
    bool is_module = ok && (has_file(&inner, "config.json") || has_file(&inner, "adapter_config.json"));
    if (ok && !is_wanted && (stands_apart(sorter, &inner) || (entry->is_link && !is_module)))
        ok = PT_PUSH(&pack->left_out, pack->findings, (struct pt_left_out){prefix, 0, false});
    else
        ok = ok && sort_entries(sorter, &inner, prefix, depth + 1);
    pt_folder_close(&inner);
    return ok;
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
        if (!name)
            return false;
        ok &= entry->kind == PT_ENTRY_FOLDER ? sort_folder(sorter, name, entry, depth)
                                             : sort_file(sorter, folder, name, entry);
    }
    return ok;
}

bool pt_add_side_files(struct pt_pack *pack, const struct pt_source *source,
                       bool (*is_second_copy)(const char *name))
{
    const struct pt_folder *folder = source->folder;
    struct sorter sorter = {pack, source, is_second_copy, .taken_count = pack->map.files.count};
    sorter.is_models_own =
        pack->reader->is_checkpoint && (has_file(folder, "config.json") || has_file(folder, "modules.json") ||
                                        has_file(folder, "adapter_config.json"));
    sorter.has_rivals = !pt_is_named_as_model(source->file) && !pt_is_adapter_pack(pack);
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
