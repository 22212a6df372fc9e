#include "pipeline/open/looking_ahead.h"

#include "formats/files/companions.h"
#include "formats/files/part_name.h"
#include "formats/formats.h"

enum { SMALL_SIDE_BYTES = 64 << 10, HEADER_BYTES = 128 << 10, HEADER_SHARE = 512, MOST_PAPERS = 32 };

static bool is_paper(const char *name)
{
    return pt_companion_kind(name) == PT_COMPANION_PAPER;
}

/* A repository may have thousands of pictures, or dozens of files that each describe themselves. */
bool pt_is_known_by_name(const struct pt_folder *folder, const char *name)
{
    const struct pt_format *format = pt_format_by_file_name(name);
    return folder->repository &&
           (format ? format->config_place == PT_CONFIG_IN_HEADER : pt_is_side_name(name) || is_paper(name));
}

/* A header seldom takes more than 100 KB, or more than a small share of its file. */
static void expect_ends(const struct pt_folder *folder, const struct pt_entry *entry)
{
    struct pt_file file;
    if (entry->kind != PT_ENTRY_FILE || entry->name[0] == '.' ||
        !pt_folder_open_file(folder, entry->name, &file, folder->findings))
        return;
    bool is_wanted_whole = pt_is_side_name(entry->name) && file.size <= SMALL_SIDE_BYTES;
    pt_file_expect(
        &file, 0, is_wanted_whole ? file.size : PT_MIN(file.size / HEADER_SHARE + 1, (uint64_t)HEADER_BYTES));
    pt_file_expect(&file, file.size - 1, 1);
    pt_file_close(&file);
}

void pt_look_ahead_for_packs(const struct pt_folder *folder)
{
    for (size_t i = 0; folder->repository && i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        struct pt_part_name part;
        if (!pt_is_known_by_name(folder, entry->name) && !pt_parse_part_name(entry->name, &part))
            expect_ends(folder, entry);
    }
}

/* An index is named as its parts are, up to the first dot. */
static bool is_of_set(const char *name, const char *file)
{
    struct pt_part_name part;
    return pt_parse_part_name(name, &part) &&
           (pt_is_sibling_part(&part, file, NULL) ||
            (pt_ends_with(file, ".json") && strncmp(name, file, strcspn(file, ".")) == 0));
}

void pt_look_ahead_for_pack(const struct pt_folder *folder, const char *file)
{
    size_t papers = 0;
    for (size_t i = 0; folder->repository && i < folder->entries.count; i++) {
        const char *name = folder->entries.items[i].name;
        bool is_beside =
            !folder->named && (pt_is_side_name(name) || (is_paper(name) && papers++ < MOST_PAPERS));
        if (is_beside || pt_equal(name, file) || is_of_set(name, file))
            expect_ends(folder, &folder->entries.items[i]);
    }
}
