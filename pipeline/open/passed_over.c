#include "pipeline/open/passed_over.h"

#include "base/json.h"
#include "base/text.h"
#include "formats/files/file_names.h"
#include "formats/files/paths.h"
#include "formats/formats.h"

bool pt_pass_over(pt_passed_over_list *list, const char *label, const char *why, enum pt_code code,
                  struct pt_findings *findings)
{
    return label && PT_PUSH(list, findings, (struct pt_passed_over){label, why, .code = code});
}

enum pt_code pt_judge_unfinished(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    for (const char *const *suffix = pt_unfinished_suffixes; name && *suffix; suffix++) {
        const char *whole = pt_ends_with(name, *suffix)
                                ? pt_arena_format(arena, "%.*s", (int)(strlen(name) - strlen(*suffix)), name)
                                : NULL;
        if (whole && pt_folder_look(folder, whole).kind == PT_ENTRY_FILE)
            return PT_PASSED_OVER;
    }
    return PT_UNFINISHED_DOWNLOAD;
}

bool pt_pass_over_archives(const struct pt_folder *folder, const char *prefix, pt_passed_over_list *list,
                           struct pt_arena *arena)
{
    bool ok = true;
    for (size_t i = 0; ok && i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        const char *why = pt_is_unfinished_archive_name(entry->name) ? "is an archive's unfinished download"
                          : pt_is_foreign_archive_name(entry->name)
                              ? "is an archive of a kind that packtool does not read"
                              : NULL;
        if (why && entry->kind == PT_ENTRY_FILE && entry->name[0] != '.')
            ok = pt_pass_over(list, pt_arena_format(arena, "%s%s", prefix, entry->name), why, PT_PASSED_OVER,
                              arena->findings);
    }
    return ok;
}

bool pt_pass_over_another(pt_passed_over_list *list, const char *label, const char *why, enum pt_code code,
                          struct pt_findings *findings)
{
    return label &&
           PT_PUSH(list, findings, (struct pt_passed_over){label, why, code, .may_be_another = true});
}

bool pt_pass_over_lost_link(const struct pt_folder *folder, const char *prefix, const char *path,
                            pt_passed_over_list *list, struct pt_arena *arena)
{
    for (size_t end = 0; end == 0 || path[end - 1];) {
        end += strcspn(path + end, "/") + 1;
        const char *start = pt_arena_format(arena, "%.*s", (int)end - 1, path);
        if (!start)
            return false;
        struct pt_entry entry = pt_folder_look(folder, start);
        if (entry.kind != PT_ENTRY_FOLDER)
            return entry.kind != PT_ENTRY_ABSENT || !entry.is_link ||
                   pt_pass_over_another(list, pt_arena_format(arena, "%s%s", prefix, start),
                                        "is a link to nothing", PT_PASSED_OVER, arena->findings);
    }
    return true;
}

bool pt_pass_over_links(const struct pt_folder *folder, const char *prefix, bool follows,
                        pt_passed_over_list *list, struct pt_arena *arena)
{
    bool ok = true;
    for (size_t i = 0; ok && i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        /* One with the name of a weight file is a pack, and fails as that. */
        if (!entry->is_link || *entry->name == '.' || pt_format_by_file_name(entry->name))
            continue;
        if (entry->kind == PT_ENTRY_ABSENT)
            ok = pt_pass_over_lost_link(folder, prefix, entry->name, list, arena);
        else if (entry->kind == PT_ENTRY_FOLDER && !follows)
            ok = pt_pass_over_another(list, pt_arena_format(arena, "%s%s", prefix, entry->name),
                                      "is a link, and was not followed; name it to take it", PT_LEFT_OUT,
                                      arena->findings);
    }
    return ok;
}

bool pt_pass_over_partial_blobs(const struct pt_folder *store, const char *prefix, pt_passed_over_list *list,
                                struct pt_arena *arena)
{
    struct pt_folder blobs;
    bool ok = pt_folder_open_inner(&blobs, store, "blobs", arena);
    for (size_t i = 0; ok && i < blobs.entries.count; i++) {
        const char *name = blobs.entries.items[i].name;
        ok = !pt_ends_with(name, "-partial") ||
             pt_pass_over(list, pt_arena_format(arena, "%sblobs/%s", prefix, name),
                          "is an unfinished download", PT_LEFT_OUT, arena->findings);
    }
    pt_folder_close(&blobs);
    return ok;
}

static bool has_file(const struct pt_folder *folder, const char *name)
{
    return pt_folder_look(folder, name).kind == PT_ENTRY_FILE;
}

static bool config_names_a_model(const struct pt_folder *folder)
{
    cJSON *config = pt_peek_at_json(folder, "config.json");
    bool named = cJSON_IsArray(pt_json_member(config, "architectures")) ||
                 pt_json_string(config, "model_type") || pt_json_string(config, "_diffusers_version");
    cJSON_Delete(config);
    return named;
}

bool pt_has_model_sides(const struct pt_folder *folder)
{
    return has_file(folder, "config.json") &&
           (has_file(folder, "tokenizer_config.json") || has_file(folder, "tokenizer.json") ||
            has_file(folder, "generation_config.json") || config_names_a_model(folder));
}
