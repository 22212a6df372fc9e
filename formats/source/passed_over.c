#include "formats/source/passed_over.h"

#include "base/text.h"
#include "formats/source/file_names.h"

bool pt_pass_over(pt_passed_over_list *list, struct pt_passed_over item, struct pt_findings *findings)
{
    struct pt_passed_over *added = item.label ? PT_APPEND(list, findings) : NULL;
    if (added)
        *added = item;
    return added != NULL;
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
            ok = pt_pass_over(
                list, (struct pt_passed_over){pt_arena_format(arena, "%s%s", prefix, entry->name), why, true},
                arena->findings);
    }
    return ok;
}

static bool has_file(const struct pt_folder *folder, const char *name)
{
    return pt_folder_look(folder, name).kind == PT_ENTRY_FILE;
}

bool pt_has_model_sides(const struct pt_folder *folder)
{
    return has_file(folder, "config.json") &&
           (has_file(folder, "tokenizer_config.json") || has_file(folder, "tokenizer.json") ||
            has_file(folder, "generation_config.json"));
}
