#include "pipeline/open/passed_over.h"

#include "base/json.h"
#include "base/text.h"
#include "formats/files/file_names.h"
#include "formats/files/paths.h"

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
