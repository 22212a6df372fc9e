#include "pipeline/open/model_name.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/hub/name.h"
#include "formats/files/card.h"
#include "formats/files/paths.h"
#include "pipeline/open/hub_cache.h"

/* How many stock names may lie between a checkpoint and its run's folder. */
enum { MOST_STEPS_UP = 3 };

static const char *if_telling(const char *name)
{
    return name && pt_is_utf8(name, strlen(name)) && !pt_is_stock_name(name) ? name : NULL;
}

/* Trainers write their output folder there, which may be a path. */
static const char *name_in_card(const cJSON *card, const char *key)
{
    const char *name = pt_json_string(card, key);
    return name && !strchr(name, '\\') && (!strchr(name, '/') || pt_is_repository_id(name))
               ? if_telling(pt_last_name(name))
               : NULL;
}

const char *pt_name_in_hub_cache(const char *path, struct pt_arena *arena)
{
    const char *entry = strstr(path, "/models--");
    if (!entry)
        return NULL;
    const char *name = pt_arena_format(arena, "%.*s", (int)strcspn(entry + 1, "/"), entry + 1);
    name = name ? pt_hub_short_name(name) : NULL;
    const char *after_owner = name ? strstr(name, "--") : NULL;
    name = after_owner ? after_owner + 2 : name;
    return name && *name && pt_is_utf8(name, strlen(name)) ? name : NULL;
}

/* Only of a clone's top folder: a model further down may lie in a repository of code. Nothing but the last
 * part of the address is taken, as the rest may hold a credential. */
static const char *name_of_remote(const char *path, struct pt_arena *arena)
{
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_arena scratch = {.findings = &quiet};
    struct pt_folder folder;
    char *config = pt_folder_open_unlisted(&folder, path, &scratch)
                       ? pt_read_small_file(&folder, ".git/config", &scratch)
                       : NULL;
    char *rest = config ? strstr(config, "[remote \"origin\"]") : NULL;
    const char *name = NULL;
    for (strsep(&rest, "\n"); rest && *rest != '[' && !name;) {
        char *line = strsep(&rest, "\n");
        if (!pt_after_prefix(line + strspn(line, " \t"), "url = "))
            continue;
        for (size_t length = strlen(line); strchr("/ \r", line[length - 1]); length--)
            line[length - 1] = '\0';
        if (pt_ends_with(line, ".git"))
            line[strlen(line) - strlen(".git")] = '\0';
        if (strchr(line, '/') && pt_is_repository_id(pt_last_name(line)))
            name = pt_arena_string(arena, pt_last_name(line));
    }
    pt_folder_close(&folder);
    pt_arena_free(&scratch);
    if (quiet.out_of_memory.message)
        pt_report_no_memory(arena->findings);
    pt_findings_free(&quiet);
    return name;
}

/* Any other folder above a checkpoint may be named for a person or a client. */
static bool is_named_for_a_run(const char *name, const char *family)
{
    static const char *const of_training[] = {"sft",   "dpo", "grpo",     "orpo",  "lora",
                                              "qlora", "ft",  "finetun*", "tuned", NULL};
    size_t stem = family ? PT_MIN(strspn(family, "abcdefghijklmnopqrstuvwxyz"), (size_t)8) : 0;
    bool is = false;
    for (size_t size = 0; *name; name += size + (name[size] != '\0')) {
        char word[16];
        size = strcspn(name, "-_. ");
        snprintf(word, sizeof word, "%.*s", (int)PT_MIN(size, sizeof word), name);
        size_t digits = strspn(word, "0123456789x");
        is |= pt_matches_any(word, of_training) ||
              (isdigit((unsigned char)*word) && digits + 1 == size && strchr("bBmM", word[digits])) ||
              (stem > 0 && strncasecmp(word, family, stem) == 0 && !isalpha((unsigned char)word[stem]));
    }
    return is;
}

/* Cuts `path` down to that folder. */
static const char *name_of_run(char *path, const char *family, struct pt_arena *arena)
{
    for (int step = 0; step < MOST_STEPS_UP && *path; step++) {
        *strrchr(path, '/') = '\0';
        const char *name = pt_last_name(path);
        if (!pt_is_stock_name(name))
            return is_named_for_a_run(name, family) ? if_telling(pt_arena_string(arena, name)) : NULL;
    }
    return NULL;
}

/* Less the ending of a container or an archive. */
static const char *own_name(const char *path, struct pt_arena *arena)
{
    static const char *const endings[] = {".pack", ".zip", ".tar", ".tar.gz", ".tgz", NULL};
    const char *name = pt_last_name(path);
    size_t length = strlen(name);
    for (const char *const *ending = endings; *ending; ending++)
        length -= pt_ends_with(name, *ending) ? strlen(*ending) : 0;
    return pt_arena_format(arena, "%.*s", (int)length, name);
}

static const char *name_after_base(const cJSON *card, struct pt_arena *arena)
{
    const cJSON *bases = pt_config_value(card, "base_model");
    const char *base = pt_setting_length(bases) > 1 ? NULL : cJSON_GetStringValue(pt_setting_first(bases));
    return base && pt_is_repository_id(base) ? pt_arena_format(arena, "%s-derived", pt_last_name(base))
                                             : NULL;
}

static const char *choose(const cJSON *card, const char *family, char *path, struct pt_arena *arena)
{
    const char *name = name_in_card(card, "model_name");
    name = name ? name : pt_name_in_hub_cache(path, arena);
    const char *own = own_name(path, arena);
    /* Any folder may hold a container, an archive, or one that is just called model. */
    bool is_unwrapped = own && pt_equal(own, pt_last_name(path));
    if (!name && is_unwrapped)
        name = name_of_remote(path, arena);
    name = name ? name : if_telling(own);
    name = name ? name : name_in_card(card, "model-index");
    if (!name && is_unwrapped && !pt_equal(own, "model"))
        name = name_of_run(path, family, arena);
    return name ? name : name_after_base(card, arena);
}

const char *pt_name_model(const struct pt_pack *pack, const char *path, struct pt_arena *arena)
{
    const char *fault = NULL;
    const char *text = pt_front_matter(pack, &fault, arena);
    cJSON *card = text ? pt_parse_front_matter(text, pack->findings) : NULL;
    const char *resolved = pt_resolve_path(path, arena);
    const char *on_hub =
        resolved && pt_is_hub_name(resolved) ? pt_absolute_path(resolved, false, arena) : NULL;
    char *whole = on_hub ? strdup(on_hub) : resolved ? realpath(resolved, NULL) : NULL;
    const char *name = whole ? choose(card, pack->family, whole, arena) : NULL;
    name = pt_arena_string(arena, name ? name : "model");
    free(whole);
    cJSON_Delete(card);
    return name;
}
