#include "pipeline/open/listing.h"

#include "base/hub/name.h"
#include "formats/files/companions.h"
#include "formats/files/part_name.h"

static int compare_labels(const void *left, const void *right)
{
    return strcmp(((const struct pt_choice *)left)->label, ((const struct pt_choice *)right)->label);
}

static void leave_folder(struct pt_listing *listing)
{
    pt_folder_close(&listing->inner);
    listing->place = NULL;
    listing->shared.count = 0;
}

void pt_listing_free(struct pt_listing *listing)
{
    if (!listing->arena.findings)
        return;
    leave_folder(listing);
    pt_folder_close(&listing->root);
    free(listing->choices.items);
    free(listing->shared.items);
    free(listing->shown.items);
    pt_arena_free(&listing->arena);
    pt_findings_free(&listing->findings);
    *listing = (struct pt_listing){0};
}

static void search(struct pt_listing *listing, const char *path)
{
    pt_listing_free(listing);
    pt_findings_init(&listing->findings, NULL);
    listing->arena.findings = &listing->findings;
    listing->path = pt_arena_string(&listing->arena, path);
    bool ok = listing->path && pt_folder_open(&listing->root, path, &listing->arena) &&
              !listing->root.named &&
              pt_list_choices(&listing->root, path, true, &listing->choices, &listing->arena);
    if (!ok || listing->findings.first)
        listing->choices.count = 0;
    pt_sort(listing->choices.items, listing->choices.count, sizeof(struct pt_choice), compare_labels);
}

/* One file that is a whole pack, and that no other pack's reader takes or looks at. */
static bool is_lone(const struct pt_choice *choice)
{
    const struct pt_format *format = choice->format;
    struct pt_part_name part;
    enum pt_companion kind = pt_companion_kind(choice->file);
    return format && !format->claims && !format->dialect_of && !format->has_state_dicts &&
           !choice->is_tagged && (choice->rank == PT_RANK_PLAIN || choice->rank == PT_RANK_CONTAINER) &&
           !(format->is_index && format->is_index(choice->file)) &&
           !pt_parse_part_name(choice->file, &part) && !pt_is_named_as_model(choice->file) &&
           !pt_is_side_name(choice->file) &&
           (kind == PT_COMPANION_COPY || kind == PT_COMPANION_WEIGHTS || kind == PT_COMPANION_FOREIGN);
}

static const struct pt_choice *find_label(const struct pt_listing *listing, const char *label)
{
    return pt_search(&(struct pt_choice){.label = label}, listing->choices.items, listing->choices.count,
                     sizeof(struct pt_choice), compare_labels);
}

static bool enter_folder(struct pt_listing *listing, const struct pt_choice *choice)
{
    if (listing->place && pt_equal(listing->place, choice->folder))
        return true;
    leave_folder(listing);
    struct pt_arena *arena = &listing->arena;
    int length = (int)strlen(choice->folder) - 1;
    const char *name = length < 0 ? "." : pt_arena_format(arena, "%.*s", length, choice->folder);
    bool ok = name && pt_folder_open_inner(&listing->inner, &listing->root, name, arena);
    int prefix = (int)(strlen(choice->label) - strlen(choice->file));
    for (size_t i = 0; ok && i < listing->inner.entries.count; i++) {
        const struct pt_entry *entry = &listing->inner.entries.items[i];
        const char *label = pt_arena_format(arena, "%.*s%s", prefix, choice->label, entry->name);
        const struct pt_choice *other = label ? find_label(listing, label) : NULL;
        ok = label && ((other && is_lone(other)) || PT_PUSH(&listing->shared, arena->findings, *entry));
    }
    listing->place = ok && !listing->findings.first ? choice->folder : NULL;
    return listing->place != NULL;
}

static bool show_alone(struct pt_listing *listing, const char *file, struct pt_folder *folder)
{
    const struct pt_entry *own =
        pt_search(&file, folder->entries.items, folder->entries.count, sizeof *own, pt_compare_names);
    listing->shown.count = 0;
    bool ok = own && PT_PUSH(&listing->shown, &listing->findings, *own);
    for (size_t i = 0; ok && i < listing->shared.count; i++)
        ok = PT_PUSH(&listing->shown, &listing->findings, listing->shared.items[i]);
    pt_sort(listing->shown.items, listing->shown.count, sizeof *own, pt_compare_names);
    folder->entries.items = listing->shown.items;
    folder->entries.count = listing->shown.count;
    return ok;
}

const struct pt_choice *pt_find_listed(struct pt_listing *listing, const char *path, const char *label,
                                       bool shows_all, struct pt_folder *folder)
{
    if (pt_is_hub_name(path))
        return NULL;
    if (!listing->path || !pt_equal(listing->path, path))
        search(listing, path);
    const struct pt_choice *choice = find_label(listing, label);
    if (!choice || !choice->format || choice->is_tagged || !enter_folder(listing, choice))
        return NULL;
    *folder = listing->inner;
    return shows_all || !is_lone(choice) || show_alone(listing, choice->file, folder) ? choice : NULL;
}
