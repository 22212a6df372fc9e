/* What a download has around its pack: names on the Hub, cache refs, origin records, Git's index and Ollama's
 * manifests; and the search for packs among those. */
#include <stdlib.h>

#include "base/hub/name.h"
#include "pipeline/open/discover.h"
#include "pipeline/open/hub_cache.h"
#include "tests/faults/download_samples.h"
#include "tests/fuzz/entry.h"

void write_seeds(void)
{
    for (enum download kind = 0; kind < DOWNLOADS; kind++) {
        struct bytes seed = {0};
        write_download_sample(kind);
        put_folder(&seed, "pack");
        if (kind == HUB_CACHE_WITHOUT_LINKS)
            put_text(&seed, "repository", "org/name@main");
        else
            put_text(&seed, "repository",
                     kind % 2 ? "hf://models/org/name@refs/pr/1/a b"
                              : "https://hf.co/org/name/blob/a%2Fb/c%20d?e");
        save_seed(seed);
    }
}

/* Nothing is fetched. */
static void parse_hub_name(const char *given)
{
    struct opened *parsing = start_opening();
    struct pt_arena *arena = &parsing->pack.arena;
    struct pt_hub_name name;
    struct pt_hub_name again;
    if (judge(pt_parse_hub_name(given, &name, arena), parsing))
        insist(pt_parse_hub_name(pt_hub_name_text(name, arena), &again, arena) &&
                   pt_equal(again.repository, name.repository) && pt_equal(again.path, name.path) &&
                   pt_equal(again.revision ? again.revision : "", name.revision ? name.revision : ""),
               "a name on the Hub is written as it is read", parsing);
}

/* "pack" is the Hub cache. A name that is not in it may be any path, and so is not opened. */
static const char *cached_path(const char *name)
{
    if (pt_is_hub_name(name)) {
        parse_hub_name(name);
        return "pack";
    }
    struct opened *resolving = start_opening();
    setenv("HF_HUB_CACHE", "pack", 1);
    const char *path = pt_resolve_path(name, &resolving->pack.arena);
    judge(path != NULL, resolving);
    return path && path != name ? path : "pack";
}

static void discover(const char *path)
{
    struct opened *search = start_opening();
    pt_found_packs found = {0};
    pt_passed_over_list passed = {0};
    judge(pt_discover_packs(path, false, &found, &passed, &search->pack.arena), search);
    free(passed.items);
    for (size_t i = 0; i < found.count; i++) {
        const char *name = found.items[i].name;
        insist(pt_is_safe_name(name) && !strchr(name, '/'), "an output's name stays in its folder", search);
    }
    if (found.count > 1) {
        open_pack_with(found.items[1].path, (struct pt_open_options){.select = found.items[1].select});
        open_pack_with(path, (struct pt_open_options){.survey = true});
    }
    free(found.items);
}

bool run_entry(void)
{
    const char *path = is_file("pack/repository") ? cached_path(read_text("pack/repository")) : "pack";
    if (is_deep())
        discover(path);
    struct opened *opened = open_pack(path);
    return read_further(opened) && opened->pack.origin && opened->pack.origin->records[0].kind;
}
