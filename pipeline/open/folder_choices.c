/* The packs of one folder. */
#include "formats/files/file_names.h"
#include "formats/files/part_name.h"
#include "pipeline/open/choice.h"
#include "pipeline/open/looking_ahead.h"

static bool read_entry_ends(const struct pt_folder *folder, const char *name, struct pt_file_ends *ends,
                            struct pt_findings *findings)
{
    struct pt_file file;
    bool ok = pt_folder_open_file(folder, name, &file, findings) && pt_read_file_ends(&file, ends, findings);
    pt_file_close(&file);
    return ok;
}

const struct pt_format *pt_format_of_file(const struct pt_folder *folder, const char *name,
                                          struct pt_findings *findings)
{
    struct pt_file_ends ends;
    if (!read_entry_ends(folder, name, &ends, findings))
        return NULL;
    const struct pt_format *format = pt_format_by_claim(name);
    if (!format)
        format = pt_format_by_content(&ends, name);
    if (!format)
        format = pt_format_by_file_name(name);
    if (format)
        return format;
    if (pt_other_format(name) && !pt_ends_with(name, ".bin"))
        pt_report(findings, PT_UNSUPPORTED_FORMAT, name, NULL, "is %s, which packtool does not read",
                  pt_other_format(name));
    else if (!pt_report_wrong_format(name, &ends, findings))
        pt_report(findings, pt_ends_with(name, ".bin") ? PT_UNSUPPORTED_FORMAT : PT_NOT_A_PACK, name, NULL,
                  PT_IS_NO_PACK_FILE);
    return NULL;
}

static const struct pt_format *format_of_entry(const struct pt_folder *folder, const struct pt_entry *entry)
{
    if (pt_format_by_claim(entry->name))
        return pt_format_by_claim(entry->name);
    if (pt_is_known_by_name(folder, entry->name))
        return pt_format_by_file_name(entry->name);
    /* A file that cannot be read is a fault only if it turns out to be needed. */
    struct pt_findings ignored = PT_FINDINGS_INIT;
    struct pt_file_ends ends;
    const struct pt_format *format = read_entry_ends(folder, entry->name, &ends, &ignored)
                                         ? pt_format_by_content(&ends, entry->name)
                                         : NULL;
    pt_findings_free(&ignored);
    return format ? format : pt_format_by_file_name(entry->name);
}

/* A set of parts is one choice: its index if it has one, else its first part. */
static bool is_in_earlier_choice(const struct pt_folder *folder, const pt_choices *choices, size_t first,
                                 const char *name, struct pt_arena *arena)
{
    struct pt_part_name part;
    bool is_part = pt_parse_part_name(name, &part);
    for (size_t i = choices->count; is_part && i > first; i--) {
        if (pt_is_sibling_part(&part, choices->items[i - 1].file, NULL))
            return true;
    }
    const struct pt_format *format = pt_format_by_file_name(name);
    return format && format->is_indexed && format->is_indexed(folder, name, arena);
}

/* A folder has one pack of a format that claims by name, and its firmest file stands for it. Weights in other
 * formats count as one too, and the largest file stands for them. */
static bool joins_earlier_choice(pt_choices *choices, size_t first, const struct pt_choice *choice)
{
    const struct pt_format *format = choice->format;
    bool is_single = format ? format->claims != NULL : choice->rank == PT_RANK_UNREADABLE;
    for (size_t i = first; is_single && i < choices->count; i++) {
        struct pt_choice *earlier = &choices->items[i];
        if (format ? earlier->format != format : earlier->rank != PT_RANK_UNREADABLE)
            continue;
        if (format ? format->claims(choice->file) > format->claims(earlier->file)
                   : choice->bytes > earlier->bytes)
            *earlier = *choice;
        return true;
    }
    return false;
}

static enum pt_rank rank_of(const struct pt_format *format, const char *name)
{
    if (format->is_own_output)
        return PT_RANK_CONTAINER;
    bool is_extra = format->claims ? format->claims(name) == PT_CLAIM_WEAK
                                   : pt_after_prefix(name, "adapter_model") != NULL;
    return is_extra ? PT_RANK_EXTRA : PT_RANK_PLAIN;
}

/* Such as NAME.EXTENSION.part */
static bool has_weights_extension_within(const char *name)
{
    const struct pt_format *const *format = pt_formats;
    while (*format &&
           !((*format)->extension && !(*format)->is_own_output && strstr(name, (*format)->extension)))
        format++;
    return *format != NULL;
}

/* Its rank is 0 if the entry is no pack. */
static struct pt_choice classify(const struct pt_folder *folder, const struct pt_entry *entry)
{
    struct pt_choice choice = {.file = entry->name};
    if (pt_is_unfinished_name(entry->name) || pt_is_piece_name(entry->name)) {
        bool is_weights = has_weights_extension_within(entry->name) ||
                          pt_after_prefix(entry->name, "sha256-") || format_of_entry(folder, entry);
        bool is_later_piece = pt_is_piece_name(entry->name) && !strstr(entry->name, ".part1of");
        choice.rank = is_weights && !is_later_piece ? PT_RANK_UNFINISHED : 0;
        return choice;
    }
    choice.format = format_of_entry(folder, entry);
    choice.is_archive = !choice.format && pt_is_archive_name(entry->name);
    if (choice.format)
        choice.rank = rank_of(choice.format, entry->name);
    else if (choice.is_archive)
        choice.rank = PT_RANK_PLAIN;
    else if (pt_other_format(entry->name))
        choice.rank = PT_RANK_UNREADABLE;
    return choice;
}

static struct pt_standing standing_in(const struct pt_format *format, const struct pt_folder *folder,
                                      const char *name, struct pt_arena *arena)
{
    struct pt_standing standing = format && format->standing ? format->standing(folder, name, arena)
                                                             : (struct pt_standing){PT_RANK_PLAIN, 0};
    struct pt_part_name part;
    bool is_part = pt_parse_part_name(name, &part);
    if (standing.bytes || (!is_part && !pt_format_by_claim(name))) {
        standing.bytes = standing.bytes ? standing.bytes : pt_folder_look(folder, name).size;
        return standing;
    }
    for (const struct pt_entry *entry = folder->entries.items;
         entry < folder->entries.items + folder->entries.count; entry++) {
        const struct pt_format *other = is_part ? NULL : pt_format_by_file_name(entry->name);
        if (is_part ? pt_is_sibling_part(&part, entry->name, NULL) : !other || !other->is_own_output)
            standing.bytes += entry->size;
    }
    return standing;
}

struct pt_standing pt_standing_of(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    return standing_in(pt_format_by_file_name(name), folder, name, arena);
}

bool pt_add_folder_choices(const struct pt_folder *folder, pt_choices *choices, struct pt_arena *arena)
{
    size_t first = choices->count;
    pt_look_ahead_for_packs(folder);
    for (size_t i = 0; i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        /* Hidden files are AppleDouble twins and the like. */
        if (entry->name[0] == '.' || entry->kind == PT_ENTRY_FOLDER || entry->kind == PT_ENTRY_OTHER ||
            is_in_earlier_choice(folder, choices, first, entry->name, arena))
            continue;
        struct pt_choice choice = classify(folder, entry);
        if (!choice.rank)
            continue;
        const struct pt_format *format = choice.format ? choice.format : pt_format_by_file_name(entry->name);
        struct pt_standing standing = standing_in(format, folder, entry->name, arena);
        choice.bytes = standing.bytes;
        if (choice.format && (choice.rank == PT_RANK_PLAIN || standing.rank < choice.rank))
            choice.rank = standing.rank;
        if (choice.rank && !joins_earlier_choice(choices, first, &choice) &&
            !PT_PUSH(choices, arena->findings, choice))
            return false;
    }
    return true;
}
