#include "pipeline/open/traces.h"

#include "formats/files/file_names.h"

/* A runtime that downloads for itself adds this, to a plain name or to a blob's. */
#define IN_PROGRESS ".downloadInProgress"

static const struct pt_trace_place *find_place(struct pt_trace_finder *finder, const char *folder)
{
    for (size_t i = finder->places.count; i > 0; i--) {
        if (pt_equal(finder->places.items[i - 1].folder, folder))
            return &finder->places.items[i - 1];
    }
    struct pt_arena *arena = finder->arena;
    struct pt_trace_place place = {.folder = pt_arena_string(arena, folder)};
    struct pt_folder inner = {0};
    bool ok = place.folder && (pt_folder_look(&finder->download->folder, folder).kind != PT_ENTRY_FOLDER ||
                               pt_folder_open_inner(&inner, &finder->download->folder, folder, arena));
    place.names = ok ? pt_arena_alloc(arena, inner.entries.count + 1, sizeof *place.names) : NULL;
    for (size_t i = 0; place.names && i < inner.entries.count; i++) {
        if (pt_ends_with(inner.entries.items[i].name, ".incomplete"))
            place.names[place.count++] = inner.entries.items[i].name;
    }
    pt_folder_close(&inner);
    return place.names && PT_PUSH(&finder->places, arena->findings, place)
               ? &finder->places.items[finder->places.count - 1]
               : NULL;
}

static bool add_if_there(const struct pt_trace_finder *finder, const char *path, pt_traces *traces)
{
    if (!path || pt_folder_look(&finder->download->folder, path).kind != PT_ENTRY_FILE)
        return path != NULL;
    path = pt_arena_string(finder->arena, path);
    return path && PT_PUSH(traces, finder->arena->findings, path);
}

bool pt_list_incomplete(struct pt_trace_finder *finder, const char *folder, const char *digest,
                        pt_traces *traces)
{
    const struct pt_trace_place *place = folder ? find_place(finder, folder) : NULL;
    bool ok = place != NULL;
    for (size_t i = 0; ok && i < place->count; i++) {
        if (strstr(place->names[i], digest))
            ok = add_if_there(finder, pt_arena_format(finder->arena, "%s/%s", folder, place->names[i]),
                              traces);
    }
    return ok;
}

bool pt_list_traces(struct pt_trace_finder *finder, const char *name, const char *digest, pt_traces *traces)
{
    const struct pt_download *download = finder->download;
    struct pt_arena scratch = {.findings = finder->arena->findings};
    int folder = (int)(pt_last_name(name) - name);
    bool ok = add_if_there(finder, pt_arena_format(&scratch, "%s" IN_PROGRESS, name), traces) &&
              pt_list_incomplete(finder, pt_arena_format(&scratch, "%.*s.", folder, name), digest, traces);
    for (const char *const *suffix = pt_unfinished_suffixes; ok && *suffix; suffix++)
        ok = add_if_there(finder, pt_arena_format(&scratch, "%s%s", name, *suffix), traces);
    if (ok && download->inner && download->keeper == PT_KEEPER_HUB_CACHE)
        ok = add_if_there(finder, pt_arena_format(&scratch, "%sblobs/%s" IN_PROGRESS, download->home, digest),
                          traces) &&
             pt_list_incomplete(finder, pt_arena_format(&scratch, "%sblobs", download->home), digest, traces);
    if (ok && download->inner && download->keeper == PT_KEEPER_LOCAL_DIR)
        ok = pt_list_incomplete(
            finder, pt_arena_format(&scratch, "%s%s%.*s.", download->home, download->inner, folder, name),
            digest, traces);
    pt_arena_free(&scratch);
    return ok;
}
