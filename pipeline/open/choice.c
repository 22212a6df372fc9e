/* The search for packs through a folder and its subfolders. */
#include "pipeline/open/choice.h"

#include "formats/files/companions.h"
#include "formats/files/file_names.h"
#include "formats/files/part_name.h"
#include "formats/files/paths.h"
#include "formats/model/projector.h"
#include "pipeline/open/hub_cache.h"
#include "pipeline/open/ollama.h"

enum { MAX_DEPTH = 64, MAX_ENTRIES = 1000000 };

static const char *const hidden_stores[] = {".cache/huggingface/hub", ".ollama/models", NULL};

struct search {
    const struct pt_folder *root;
    const char *path;
    bool all;
    pt_choices *choices;
    struct pt_arena *arena;
    pt_passed_over_list *passed; /* NULL unless it is a batch's */
    bool with_outputs;
    size_t entries;
};

struct place {
    const char *folder, *label; /* each empty, or ending with a slash */
    int depth;
    bool is_secondary;
};

static bool search_folder(struct search *search, const struct pt_folder *folder, struct place place);

/* `name` is the subfolder's, and `shown` what it adds to labels. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static bool descend(struct search *search, struct place place, const char *name, bool shown)
{
    if (place.is_secondary && !search->all)
        return true;
    if (++place.depth > MAX_DEPTH)
        return pt_fail(search->arena->findings, PT_LIMIT_EXCEEDED, search->path, NULL,
                       "has folders more than %d deep; name the pack's own folder", MAX_DEPTH);
    const char *inner_name = name ? pt_arena_format(search->arena, "%s%s", place.folder, name) : NULL;
    if (!inner_name)
        return false;
    place.folder = pt_arena_format(search->arena, "%s/", inner_name);
    place.label = shown ? pt_arena_format(search->arena, "%s%s/", place.label, name) : place.label;
    struct pt_folder inner;
    bool ok = pt_folder_open_inner(&inner, search->root, inner_name, search->arena) && place.folder &&
              place.label && search_folder(search, &inner, place);
    pt_folder_close(&inner);
    return ok;
}

/* The snapshot of the main branch, or the only one, stands for the entry. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static bool search_hub_entry(struct search *search, const struct pt_folder *entry, struct place place)
{
    const char *current = pt_hub_commit(entry, "main", search->arena);
    struct pt_folder snapshots;
    bool ok = pt_folder_open_inner(&snapshots, entry, "snapshots", search->arena);
    size_t first = search->choices->count;
    for (size_t i = 0; ok && i < snapshots.entries.count; i++) {
        const struct pt_entry *snapshot = &snapshots.entries.items[i];
        if (snapshot->kind != PT_ENTRY_FOLDER || snapshot->is_link)
            continue;
        bool is_current = current ? pt_equal(snapshot->name, current) : snapshots.entries.count == 1;
        struct place inner = place;
        inner.is_secondary |= current && !is_current;
        size_t own = search->choices->count;
        ok = descend(search, inner, pt_arena_format(search->arena, "snapshots/%s", snapshot->name),
                     !is_current);
        for (; own < search->choices->count; own++)
            search->choices->items[own].is_older = inner.is_secondary && !place.is_secondary;
    }
    pt_folder_close(&snapshots);
    return ok && (!search->with_outputs ||
                  pt_offer_older_weights(search->root, search->choices, first, search->arena));
}

static bool add_choice(const struct search *search, struct pt_choice choice)
{
    return choice.folder && choice.label && PT_PUSH(search->choices, search->arena->findings, choice);
}

static bool are_one_model(const struct pt_ollama_model *a, const struct pt_ollama_model *b)
{
    bool same = a->format && a->is_layer == b->is_layer && pt_equal(a->blob, b->blob) &&
                a->has_adapter == b->has_adapter && a->alias_count == b->alias_count;
    for (size_t i = 0; same && i < a->alias_count; i++)
        same = pt_equal(a->aliases[i].target, b->aliases[i].target);
    return same;
}

static uint64_t blob_bytes(const struct pt_folder *store, const struct pt_ollama_model *model,
                           struct pt_arena *arena)
{
    uint64_t bytes = model->aliases ? 0 : pt_look_in(store, "blobs/", model->blob, arena).size;
    for (size_t i = 0; model->aliases && i < model->alias_count; i++)
        bytes += pt_look_in(store, "blobs/", model->aliases[i].target, arena).size;
    return bytes;
}

/* Of several tags for one blob, the first is offered. Only a check of everything takes a projector or an
 * adapter. */
static bool add_ollama_models(const struct search *search, const struct pt_folder *store, struct place place)
{
    struct pt_arena *arena = search->arena;
    pt_ollama_models models = {0};
    bool ok = pt_list_ollama_models(store, &models, arena);
    for (size_t i = 0; ok && i < models.count; i++) {
        const struct pt_ollama_model *model = &models.items[i];
        const char *label = pt_arena_format(arena, "%s%s", place.label, model->name);
        if (!model->format) {
            ok = !search->passed ||
                 pt_pass_over_another(
                     search->passed, label,
                     "has a manifest that cannot be read, or that names no weights which packtool knows",
                     search->with_outputs ? PT_PASSED_OVER : PT_LEFT_OUT, arena->findings);
            continue;
        }
        size_t first = 0;
        while (!are_one_model(&models.items[first], model))
            first++;
        bool is_secondary = place.is_secondary || first < i || (model->is_layer && !search->with_outputs);
        ok = (model->is_layer && !search->all) ||
             add_choice(search,
                        (struct pt_choice){
                            pt_arena_format(arena, "%sblobs/", place.folder), model->blob, label,
                            model->format, blob_bytes(store, model, arena), PT_RANK_PLAIN, .is_tagged = true,
                            .aliases = model->aliases, .alias_count = model->alias_count,
                            .has_adapter = model->has_adapter, .has_projector = model->has_projector,
                            .is_secondary = is_secondary, .offered = !is_secondary});
    }
    free(models.items);
    return ok;
}

/* Until a file of huggingface_hub's is whole, it lies elsewhere and has another name. */
static bool add_incomplete(const struct search *search, const struct pt_folder *folder, struct place place)
{
    const char *file = pt_find_incomplete(folder, search->arena);
    return !file ||
           add_choice(search, (struct pt_choice){
                                  place.folder, file,
                                  pt_arena_format(search->arena, "%s%s", place.label, strrchr(file, '/') + 1),
                                  .rank = PT_RANK_UNFINISHED, .is_secondary = place.is_secondary,
                                  .offered = !place.is_secondary});
}

/* It may be of another quantisation, or be left from a download that was begun again. */
static bool note_incomplete(const struct search *search, const struct pt_folder *folder, struct place place)
{
    const char *file =
        search->with_outputs && !place.is_secondary ? pt_find_incomplete(folder, search->arena) : NULL;
    return !file || pt_pass_over(search->passed,
                                 pt_arena_format(search->arena, "%s%s", place.label, pt_last_name(file)),
                                 "is an unfinished download", PT_LEFT_OUT, search->arena->findings);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static bool search_hidden_stores(struct search *search, const struct pt_folder *folder, struct place place)
{
    bool ok = true;
    for (const char *const *store = hidden_stores; ok && *store; store++)
        ok = pt_folder_look(folder, *store).kind == PT_ENTRY_FOLDER
                 ? descend(search, place, *store, true)
                 : pt_pass_over_lost_link(folder, place.folder, *store, search->passed, search->arena);
    return ok;
}

bool pt_has_hidden_store(const struct pt_folder *folder)
{
    const char *const *store = hidden_stores;
    while (*store && pt_folder_look(folder, *store).kind != PT_ENTRY_FOLDER)
        store++;
    return *store != NULL;
}

/* Whether the folder is one model's, so that its subfolders hold other forms of the same. A repository of
 * files that describe themselves may have a config too, and keeps its larger quantisations in subfolders. */
static bool owns_subfolders(const struct search *search, const struct pt_folder *folder,
                            const struct pt_choice *best)
{
    bool is_adapter =
        best->rank == PT_RANK_EXTRA && pt_folder_look(folder, PT_ADAPTER_CONFIG).kind == PT_ENTRY_FILE;
    if (((best->rank >= PT_RANK_USUAL_PARTS || is_adapter) && !search->passed) ||
        (best->format && best->format->claims && best->rank == PT_RANK_PLAIN))
        return true;
    return !(best->format &&
             (best->format->config_place == PT_CONFIG_IN_HEADER || best->format->is_own_output)) &&
           pt_folder_look(folder, "config.json").kind == PT_ENTRY_FILE;
}

static bool may_hold_packs(const struct pt_folder *folder, const struct pt_entry *entry)
{
    return entry->kind == PT_ENTRY_FOLDER && entry->name[0] != '.' && !pt_equal(entry->name, "__MACOSX") &&
           !pt_equal(entry->name, "lost+found") && !pt_is_other_part_of_cache(folder, entry->name);
}

static uint64_t most_bytes(const pt_choices *choices, size_t first, enum pt_rank rank)
{
    uint64_t most = 0;
    for (size_t i = first; i < choices->count; i++)
        most = choices->items[i].rank == rank ? PT_MAX(most, choices->items[i].bytes) : most;
    return most;
}

/* A file of an unusual name may be the pickled model, quantised. No quantiser saves as much as this. */
static bool is_part_of_model(const struct pt_choice *choice, uint64_t model_bytes)
{
    enum { MOST_SHRINKING = 20 };
    return pt_after_prefix(choice->file, PT_PROJECTOR_PREFIX) ||
           (pt_companion_kind(choice->file) == PT_COMPANION_WEIGHTS &&
            (choice->bytes < model_bytes / MOST_SHRINKING ||
             pt_matches_any(choice->file, PT_PATTERNS("*head.*", "*heads.*", "*projector*", "*linear.*"))));
}

static enum pt_rank settle_top_rank(pt_choices *choices, size_t first)
{
    uint64_t pickled = most_bytes(choices, first, PT_RANK_USUAL_PICKLE);
    enum pt_rank top = 0;
    for (size_t i = first; i < choices->count; i++) {
        struct pt_choice *choice = &choices->items[i];
        if (choice->is_archive)
            continue;
        if (pickled > 0 && choice->rank == PT_RANK_PLAIN && is_part_of_model(choice, pickled))
            choice->rank = PT_RANK_EXTRA;
        top = PT_MAX(top, choice->rank);
    }
    return top == PT_RANK_OTHER_PICKLE &&
                   most_bytes(choices, first, PT_RANK_UNREADABLE) > most_bytes(choices, first, top)
               ? PT_RANK_UNREADABLE
               : top;
}

/* Completes the choices from `first` on, which are one folder's. True if that is one model's. */
static bool rank_choices(const struct search *search, const struct pt_folder *folder, struct place place,
                         size_t first)
{
    pt_choices *choices = search->choices;
    enum pt_rank top = settle_top_rank(choices, first);
    bool is_model = false;
    for (size_t i = first; i < choices->count; i++) {
        struct pt_choice *choice = &choices->items[i];
        choice->best = !choice->is_archive && choice->rank == top;
        is_model |= choice->best && owns_subfolders(search, folder, choice);
    }
    for (size_t i = first; i < choices->count; i++) {
        struct pt_choice *choice = &choices->items[i];
        choice->folder = place.folder;
        choice->is_secondary = place.is_secondary;
        choice->best |= choice->is_archive && !is_model;
        choice->offered = choice->best && !place.is_secondary;
    }
    return is_model;
}

/* The folder's choices, with those of its subfolders, start at `first`. */
static bool pass_over_the_rest(const struct search *search, const struct pt_folder *folder,
                               struct place place, size_t first)
{
    if (!search->passed || place.is_secondary)
        return true;
    bool lacks_weights = search->choices->count == first && pt_has_model_sides(folder);
    return pt_pass_over_archives(folder, place.folder, search->passed, search->arena) &&
           (!search->with_outputs ||
            pt_pass_over_links(folder, place.folder, place.depth == 0, search->passed, search->arena)) &&
           (!lacks_weights ||
            pt_pass_over(search->passed, place.label, "has a model's config, and no weights", PT_MISSING_FILE,
                         search->arena->findings));
}

/* A batch keeps a record of each output, named after it; a split file's is named after the whole. */
static bool is_batch_output(const struct search *search, const struct pt_folder *folder, const char *name,
                            bool is_folder)
{
    struct pt_part_name part;
    const struct pt_writer *writer = is_folder ? NULL : pt_writer_by_file_name(name);
    bool is_part = writer && pt_parse_part_name(name, &part);
    const char *whole =
        is_part ? pt_arena_format(search->arena, "%.*s%s", part.prefix_length - 1, name, writer->extension)
                : name;
    if (!whole || (is_part && pt_folder_look(folder, whole).kind == PT_ENTRY_FILE))
        return false; /* the output is the whole, and these may be its source */
    const char *record =
        pt_arena_format(search->arena, PT_RECORD_FOLDER "/%s%s.json", whole, is_folder ? ".folder" : "");
    return record && pt_folder_look(folder, record).kind == PT_ENTRY_FILE;
}

static void drop_batch_outputs(const struct search *search, const struct pt_folder *folder, size_t first)
{
    pt_choices *choices = search->choices;
    size_t kept = first;
    for (size_t i = first; i < choices->count; i++) {
        const char *file = choices->items[i].file;
        const char *of_model = pt_after_prefix(file, PT_PROJECTOR_PREFIX);
        if (!is_batch_output(search, folder, file, false) &&
            !(of_model && is_batch_output(search, folder, of_model, false)))
            choices->items[kept++] = choices->items[i];
    }
    choices->count = kept;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static bool search_folder(struct search *search, const struct pt_folder *folder, struct place place)
{
    search->entries += folder->entries.count;
    if (search->entries > MAX_ENTRIES)
        return pt_fail(search->arena->findings, PT_LIMIT_EXCEEDED, search->path, NULL,
                       "holds more than %d files and folders; name the pack's own folder", MAX_ENTRIES);
    bool has_outputs = search->passed && !search->with_outputs && place.depth > 0 &&
                       pt_folder_look(folder, PT_RECORD_FOLDER).kind == PT_ENTRY_FOLDER;
    if (has_outputs && !pt_pass_over(search->passed, place.folder,
                                     "holds a batch's outputs; name the folder itself to take them",
                                     PT_LEFT_OUT, search->arena->findings))
        return false;
    if (pt_is_hub_entry(folder, "", search->arena))
        return search_hub_entry(search, folder, place);
    pt_choices *choices = search->choices;
    size_t first = choices->count;
    bool ok = add_ollama_models(search, folder, place);
    if (!ok || choices->count > first)
        return ok && (!search->with_outputs ||
                      pt_pass_over_partial_blobs(folder, place.folder, search->passed, search->arena));
    ok = pt_add_folder_choices(folder, choices, search->arena);
    if (ok && has_outputs)
        drop_batch_outputs(search, folder, first);
    for (size_t i = first; ok && i < choices->count; i++) {
        choices->items[i].label = pt_arena_format(search->arena, "%s%s", place.label, choices->items[i].file);
        ok = choices->items[i].label != NULL;
    }
    if (!ok) {
        choices->count = first;
        return false;
    }
    struct place own = place;
    place.is_secondary |= rank_choices(search, folder, place, first);
    for (size_t i = 0; ok && i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        /* Links are followed only at the top, where people gather models with them, so none can loop. */
        if (may_hold_packs(folder, entry) && (!entry->is_link || place.depth == 0) &&
            !(has_outputs && is_batch_output(search, folder, entry->name, true)))
            ok = descend(search, place, entry->name, true);
    }
    ok = ok && (!search->with_outputs || place.is_secondary || search_hidden_stores(search, folder, place));
    bool has_pack = false;
    for (size_t i = first; i < choices->count; i++)
        has_pack |= choices->items[i].rank != PT_RANK_OTHER_PICKLE;
    return ok && (has_pack ? note_incomplete(search, folder, own) : add_incomplete(search, folder, own)) &&
           pass_over_the_rest(search, folder, place, first);
}

/* Without a config, a file under a name that no loader looks for is likelier data than a second pack. */
static void thin_out_strays(const struct search *search)
{
    pt_choices *choices = search->choices;
    bool has_pack = false;
    for (size_t i = 0; i < choices->count; i++)
        has_pack |= choices->items[i].offered && choices->items[i].rank > PT_RANK_OTHER_PICKLE;
    for (size_t i = 0; has_pack && i < choices->count; i++) {
        struct pt_choice *choice = &choices->items[i];
        const struct pt_choice *next = choice;
        while (next < choices->items + choices->count - 1 && next->rank == PT_RANK_OTHER_PICKLE)
            next++;
        /* huggingface_hub's unfinished file is listed after those of its folder. */
        bool is_awaited = next->rank == PT_RANK_UNFINISHED && pt_equal(next->folder, choice->folder);
        if (choice->offered && choice->rank == PT_RANK_OTHER_PICKLE)
            choice->offered =
                !is_awaited &&
                pt_look_in(search->root, choice->folder, "config.json", search->arena).kind == PT_ENTRY_FILE;
    }
}

/* Containers give way to anything else, wherever they lie, and archives to what is unpacked. */
static void thin_out(pt_choices *choices)
{
    bool has_unpacked = false;
    bool has_archive = false;
    for (size_t i = 0; i < choices->count; i++) {
        const struct pt_choice *choice = &choices->items[i];
        has_archive |= choice->offered && choice->is_archive;
        has_unpacked |= choice->offered && !choice->is_archive && choice->rank != PT_RANK_CONTAINER;
    }
    for (size_t i = 0; i < choices->count; i++) {
        struct pt_choice *choice = &choices->items[i];
        choice->is_spare_archive = choice->offered && choice->is_archive && has_unpacked;
        if (choice->is_spare_archive || (choice->rank == PT_RANK_CONTAINER && (has_unpacked || has_archive)))
            choice->offered = false;
    }
}

static bool run_search(struct search search)
{
    bool ok = search_folder(&search, search.root, (struct place){"", "", 0, false});
    thin_out_strays(&search);
    thin_out(search.choices);
    return ok;
}

bool pt_list_choices(const struct pt_folder *folder, const char *path, bool all, pt_choices *choices,
                     struct pt_arena *arena)
{
    return run_search((struct search){folder, path, all, choices, .arena = arena});
}

bool pt_search_for_many(const struct pt_folder *folder, const char *path, bool with_outputs,
                        pt_choices *choices, pt_passed_over_list *passed, struct pt_arena *arena)
{
    return run_search(
        (struct search){folder, path, true, choices, arena, passed, .with_outputs = with_outputs});
}

size_t pt_count_offered(const pt_choices *choices)
{
    size_t count = 0;
    for (size_t i = 0; i < choices->count; i++)
        count += choices->items[i].offered;
    return count;
}
