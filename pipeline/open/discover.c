#include "pipeline/open/discover.h"

#include "formats/files/file_names.h"
#include "formats/files/paths.h"
#include "pipeline/open/choice.h"
#include "pipeline/open/hub_cache.h"

/* "ORG--NAME" for anything in a Hub cache entry, else the path's last component. */
static const char *name_of_path(const char *path, bool is_file, struct pt_arena *arena)
{
    const char *whole = pt_absolute_path(path, is_file, arena);
    if (!whole)
        return NULL;
    const char *name = strrchr(whole, '/') + 1;
    const char *entry = pt_hub_entry_of_snapshot(whole, arena);
    if (entry)
        return pt_hub_short_name(entry);
    if (is_file)
        return pt_stem(name, arena);
    return *name ? pt_hub_short_name(name) : "model";
}

static bool has_neighbour(const pt_choices *choices, size_t index)
{
    for (size_t i = 0; i < choices->count; i++) {
        const struct pt_choice *other = &choices->items[i];
        if (i != index && other->offered && pt_equal(other->folder, choices->items[index].folder))
            return true;
    }
    return false;
}

static const char *stem_of(const struct pt_choice *choice, struct pt_arena *arena)
{
    if (!choice->is_tagged)
        return strchr(choice->file, '/') ? "model" : pt_stem(choice->file, arena);
    char *stem = pt_arena_string(arena, pt_last_name(choice->label));
    if (stem)
        *strrchr(stem, ':') = '-';
    return stem;
}

/* The folders of `label`, and then `stem` unless it is NULL, with hyphens between them. */
static const char *join_names(const char *label, const char *stem, struct pt_arena *arena)
{
    struct pt_text name = {.findings = arena->findings};
    for (const char *slash; (slash = strchr(label, '/')); label = slash + 1) {
        const char *start = pt_hub_short_name(label);
        pt_text_format(&name, "%s%.*s", name.size ? "-" : "", (int)(slash - start), start);
    }
    if (stem)
        pt_text_format(&name, "%s%s", name.size ? "-" : "", stem);
    const char *kept = name.failed ? NULL : pt_arena_string(arena, pt_text_string(&name));
    pt_text_free(&name);
    return kept;
}

/* The folders that lead to it, and then its file if that tells it from others. Empty if nothing does. */
static const char *name_within(const pt_choices *choices, size_t index, struct pt_arena *arena)
{
    const struct pt_choice *choice = &choices->items[index];
    const char *stem = stem_of(choice, arena);
    if (!stem)
        return NULL;
    bool is_named = choice->is_tagged || has_neighbour(choices, index) || choice->is_archive ||
                    (!strchr(choice->label, '/') && !pt_is_usual_stem(stem) &&
                     !(choice->format && choice->format->claims));
    return join_names(choice->label, is_named ? stem : NULL, arena);
}

static bool add(pt_found_packs *found, struct pt_found_pack pack, struct pt_arena *arena)
{
    return pack.path && pack.name && PT_PUSH(found, arena->findings, pack);
}

/* An archive's packs take its name, and only add their own if there are several. */
static bool add_archived(const char *path, const char *name, const pt_choices *choices, pt_found_packs *found,
                         struct pt_arena *arena)
{
    size_t count = pt_count_offered(choices);
    bool ok = name != NULL;
    for (size_t i = 0; ok && i < choices->count; i++) {
        const struct pt_choice *choice = &choices->items[i];
        if (!choice->offered)
            continue;
        const char *own = count > 1 ? name_within(choices, i, arena) : "";
        const char *full = own && *own ? pt_arena_format(arena, "%s-%s", name, own) : name;
        ok = own &&
             add(found, (struct pt_found_pack){path, count > 1 ? choice->label : NULL, full, choice->bytes},
                 arena);
    }
    return ok;
}

struct finds {
    bool with_outputs;
    pt_found_packs *found;
    pt_passed_over_list *passed;
};

/* One that cannot be read is listed as it is, to fail in its turn. */
static bool add_archive(struct pt_found_pack archive, const char *label, struct finds finds,
                        struct pt_arena *arena)
{
    pt_found_packs *found = finds.found;
    size_t first = finds.passed->count;
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_arena kept = {&quiet, arena->blocks};
    struct pt_folder folder;
    pt_choices choices = {0};
    bool readable =
        pt_folder_open(&folder, archive.path, &kept) && !folder.named &&
        pt_list_batch_choices(&folder, archive.path, finds.with_outputs, &choices, finds.passed, &kept);
    arena->blocks = kept.blocks;
    pt_folder_close(&folder);
    bool ok = readable ? add_archived(archive.path, archive.name, &choices, found, arena)
                       : add(found, archive, arena);
    for (size_t i = first; ok && readable && i < finds.passed->count; i++) {
        struct pt_passed_over *item = &finds.passed->items[i];
        item->label = pt_arena_format(arena, "%s/%s", label, item->label);
        ok = item->label != NULL;
    }
    finds.passed->count = ok && readable ? finds.passed->count : first;
    free(choices.items);
    pt_findings_free(&quiet);
    return ok;
}

static bool add_choices(const char *path, const pt_choices *choices, struct finds finds,
                        struct pt_arena *arena)
{
    bool ok = true;
    for (size_t i = 0; ok && i < choices->count; i++) {
        const struct pt_choice *choice = &choices->items[i];
        if (!choice->offered && !choice->is_spare_archive)
            continue;
        const char *name = name_within(choices, i, arena);
        struct pt_found_pack pack = {path, choice->label,
                                     name && !*name ? name_of_path(path, false, arena) : name, choice->bytes};
        if (choice->is_archive) {
            pack.path = pt_arena_format(arena, "%s%s%s%s", path, pt_ends_with(path, "/") ? "" : "/",
                                        choice->folder, choice->file);
            pack.select = NULL;
        }
        ok = pack.path && (choice->is_archive ? add_archive(pack, choice->label, finds, arena)
                                              : add(finds.found, pack, arena));
    }
    return ok;
}

static bool add_file(const char *path, const struct pt_folder *folder, pt_found_packs *found,
                     struct pt_arena *arena)
{
    const char *stem = pt_stem(folder->named, arena);
    const char *parent = pt_arena_format(arena, "%.*s.", (int)(strlen(path) - strlen(folder->named)), path);
    if (!stem || !parent)
        return false;
    const char *name = pt_is_usual_stem(stem) ? name_of_path(parent, false, arena) : stem;
    uint64_t bytes = pt_standing_of(folder, folder->named, arena).bytes;
    return add(found, (struct pt_found_pack){path, NULL, name, bytes}, arena);
}

static const char *name_of_lost(const char *path, bool is_archive, const char *label, struct pt_arena *arena)
{
    if (!*label)
        return name_of_path(path, is_archive, arena);
    const char *file = pt_last_name(label);
    const char *stem = *file ? pt_stem(file, arena) : "";
    return stem ? join_names(label, *stem ? stem : NULL, arena) : NULL;
}

bool pt_discover_packs(const char *given, bool with_outputs, pt_found_packs *found,
                       pt_passed_over_list *passed, struct pt_arena *arena)
{
    const char *path = pt_resolve_path(given, arena);
    if (!path)
        return false;
    size_t before = found->count;
    struct pt_folder folder;
    pt_choices choices = {0};
    bool ok = pt_folder_open(&folder, path, arena);
    if (ok && folder.named) {
        ok = add_file(path, &folder, found, arena);
    } else if (ok) {
        ok = pt_list_batch_choices(&folder, given, with_outputs, &choices, passed, arena);
        ok &= folder.archive
                  ? add_archived(path, name_of_path(path, true, arena), &choices, found, arena)
                  : add_choices(path, &choices, (struct finds){with_outputs, found, passed}, arena);
    }
    bool has_lost = false;
    bool has_outputs = false; /* where no pack was found, nothing else can have been left out without loss */
    for (size_t i = 0; i < passed->count; i++) {
        struct pt_passed_over *item = &passed->items[i];
        if (pt_is_lost_model(item))
            item->name = name_of_lost(path, folder.archive != NULL, item->label, arena);
        has_lost |= item->name != NULL;
        has_outputs |= item->code == PT_LEFT_OUT;
    }
    if (ok && found->count == before && !has_lost)
        ok = pt_fail(arena->findings, PT_NOT_A_PACK, given, NULL, PT_HOLDS_NO_PACK "%s",
                     has_outputs ? " outside the output folder of a batch" : "");
    free(choices.items);
    bool is_remote = folder.repository != NULL;
    pt_folder_close(&folder);
    /* After a fetch has failed, each of its packs would fail in the same way. */
    if (is_remote && arena->findings->status == PT_STATUS_ERROR) {
        found->count = before;
        return false;
    }
    return ok;
}
