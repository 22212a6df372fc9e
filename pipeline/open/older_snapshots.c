/* Which weights of a cache entry's other snapshots a check of everything must read: the blobs that the
 * current one lacks. */
#include "formats/files/part_name.h"
#include "pipeline/open/choice.h"
#include "pipeline/open/needs.h"

typedef PT_LIST(const char *) blobs;

static bool holds_its_weights(const struct pt_choice *choice, const char *name)
{
    const struct pt_format *format = choice->format;
    struct pt_part_name part;
    if (format->claims)
        return format->claims(name) || pt_names_weights(name);
    if (format->is_index && format->is_index(choice->file))
        return pt_parse_part_name(name, &part) && pt_format_by_file_name(name) == format;
    return pt_parse_part_name(choice->file, &part) ? pt_is_sibling_part(&part, name, NULL)
                                                   : pt_equal(name, choice->file);
}

/* Where links cannot be made, each snapshot has a copy of its own. */
static const char *blob_of(const struct pt_folder *folder, const char *place, const char *name,
                           struct pt_arena *arena)
{
    const char *target = pt_folder_read_link(folder, name, arena);
    return target ? pt_last_name(target) : pt_arena_format(arena, "%s%s", place, name);
}

/* Adds those that are not there yet. */
static bool add_blobs(const struct pt_folder *root, const struct pt_choice *choice, blobs *seen,
                      struct pt_arena *arena)
{
    struct pt_folder folder;
    bool ok = pt_folder_open_inner(&folder, root, choice->folder, arena);
    for (size_t i = 0; ok && i < folder.entries.count; i++) {
        if (!holds_its_weights(choice, folder.entries.items[i].name))
            continue;
        const char *blob = blob_of(&folder, choice->folder, folder.entries.items[i].name, arena);
        size_t at = 0;
        while (blob && at < seen->count && !pt_equal(seen->items[at], blob))
            at++;
        ok = blob && (at < seen->count || PT_PUSH(seen, arena->findings, blob));
    }
    pt_folder_close(&folder);
    return ok;
}

/* A runtime's own files in a subfolder are a second form, and often of a kind that is not
 * read. */
static bool is_model(const struct pt_choice *choice)
{
    const char *commit = strstr(choice->folder, "snapshots/") + strlen("snapshots/");
    bool is_at_top = strchr(commit, '/')[1] == '\0';
    return choice->format && choice->rank >= PT_RANK_EXTRA && !choice->is_tagged &&
           (!choice->format->claims || (choice->best && is_at_top));
}

bool pt_offer_older_weights(const struct pt_folder *root, pt_choices *choices, size_t first,
                            struct pt_arena *arena)
{
    bool has_older = false;
    for (size_t i = first; i < choices->count; i++)
        has_older |= choices->items[i].is_older;
    blobs seen = {0};
    bool ok = true;
    for (size_t i = first; ok && has_older && i < choices->count; i++)
        ok = choices->items[i].is_older || !is_model(&choices->items[i]) ||
             add_blobs(root, &choices->items[i], &seen, arena);
    size_t kept = first;
    for (size_t i = first; ok && i < choices->count; i++) {
        struct pt_choice choice = choices->items[i];
        size_t known = seen.count;
        bool is_compared = choice.is_older && is_model(&choice);
        ok = !is_compared || add_blobs(root, &choice, &seen, arena);
        choice.offered |= seen.count > known;
        if (!is_compared || choice.offered)
            choices->items[kept++] = choice;
    }
    choices->count = kept;
    free((void *)seen.items);
    return ok;
}
