/* The packs of one folder. */
#include "formats/files/file_names.h"
#include "formats/files/part_name.h"
#include "formats/safetensors/index.h"
#include "pipeline/open/choice.h"

/* A container is also a safetensors file, so it is asked first. */
static const struct pt_format *const formats[] = {&pt_container_format, &pt_gguf_format,
                                                  &pt_safetensors_format, &pt_npu_format, NULL};

static const struct pt_format *format_by_content(const struct pt_glimpse *glimpse)
{
    const struct pt_format *const *format = formats;
    while (*format && !((*format)->recognises && (*format)->recognises(glimpse)))
        format++;
    return *format;
}

static const struct pt_format *format_by_name(const char *name)
{
    const struct pt_format *const *format = formats;
    while (*format && !((*format)->extension && pt_ends_with(name, (*format)->extension)))
        format++;
    return pt_is_index_name(name) ? &pt_safetensors_format : *format;
}

static const struct pt_format *format_by_claim(const char *name)
{
    const struct pt_format *const *format = formats;
    while (*format && !((*format)->claims && (*format)->claims(name)))
        format++;
    return *format;
}

static bool glimpse_entry(const struct pt_folder *folder, const char *name, struct pt_glimpse *glimpse,
                          struct pt_findings *findings)
{
    struct pt_file file;
    bool ok = pt_folder_open_file(folder, name, &file, findings) && pt_glimpse(&file, glimpse, findings);
    pt_file_close(&file);
    return ok;
}

const struct pt_format *pt_format_of_file(const struct pt_folder *folder, const char *name,
                                          struct pt_findings *findings)
{
    struct pt_glimpse glimpse;
    if (!glimpse_entry(folder, name, &glimpse, findings))
        return NULL;
    const struct pt_format *format = format_by_claim(name);
    if (!format)
        format = format_by_content(&glimpse);
    if (!format)
        format = format_by_name(name);
    if (format)
        return format;
    if (pt_other_format(name) && !pt_ends_with(name, ".bin"))
        pt_report(findings, PT_UNSUPPORTED_FORMAT, name, NULL, "is %s, which packtool does not read",
                  pt_other_format(name));
    else if (!pt_report_impostor(name, &glimpse, findings))
        pt_report(findings, pt_ends_with(name, ".bin") ? PT_UNSUPPORTED_FORMAT : PT_NOT_A_PACK, name, NULL,
                  "is not a safetensors file, a GGUF file or a container");
    return NULL;
}

static const struct pt_format *format_of_entry(const struct pt_folder *folder, const struct pt_entry *entry)
{
    if (format_by_claim(entry->name))
        return format_by_claim(entry->name);
    /* A file that cannot be read is a fault only if it turns out to be needed. */
    struct pt_findings ignored;
    pt_findings_init(&ignored, NULL);
    struct pt_glimpse glimpse;
    const struct pt_format *format =
        glimpse_entry(folder, entry->name, &glimpse, &ignored) ? format_by_content(&glimpse) : NULL;
    pt_findings_free(&ignored);
    return format ? format : format_by_name(entry->name);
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
    const char *index = pt_ends_with(name, ".safetensors") ? pt_index_name_for(folder, name, arena) : NULL;
    return index && pt_folder_look(folder, index).kind == PT_ENTRY_FILE &&
           (is_part || !pt_equal(pt_as_model_name(name), PT_SINGLE_FILE_NAME));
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
    if (format == &pt_container_format)
        return PT_RANK_CONTAINER;
    if (format->claims)
        return format->claims(name) == PT_CLAIM_WEAK ? PT_RANK_EXTRA : PT_RANK_PLAIN;
    if (pt_after_prefix(name, "adapter_model."))
        return PT_RANK_EXTRA;
    name = pt_as_model_name(name);
    if (pt_equal(name, PT_SINGLE_FILE_NAME))
        return PT_RANK_USUAL_FILE;
    if (pt_equal(name, PT_INDEX_NAME))
        return PT_RANK_USUAL_INDEX;
    struct pt_part_name part;
    bool is_usual = pt_parse_part_name(name, &part) && part.prefix_length == (int)strlen("model-") &&
                    pt_after_prefix(name, "model-") && pt_ends_with(name, ".safetensors");
    return is_usual ? PT_RANK_USUAL_PARTS : PT_RANK_PLAIN;
}

/* Its rank is 0 if the entry is no pack. */
static struct pt_choice classify(const struct pt_folder *folder, const struct pt_entry *entry)
{
    struct pt_choice choice = {.file = entry->name};
    if (pt_is_unfinished_name(entry->name) || pt_is_piece_name(entry->name)) {
        bool is_weights = strstr(entry->name, ".safetensors") || strstr(entry->name, ".gguf") ||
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

/* The size of the numbered shards whose names lead to this index. */
static uint64_t numbered_shard_bytes(const struct pt_folder *folder, const char *index,
                                     struct pt_findings *findings)
{
    struct pt_arena names = {.findings = findings};
    uint64_t bytes = 0;
    for (size_t i = 0; i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        struct pt_part_name part;
        bool is_shard = pt_ends_with(entry->name, ".safetensors") && pt_parse_part_name(entry->name, &part);
        const char *own = is_shard ? pt_index_name_for(folder, entry->name, &names) : NULL;
        if (own && pt_equal(own, index))
            bytes += entry->size;
    }
    pt_arena_free(&names);
    return bytes;
}

/* An index with no numbered shards is taken to have the safetensors files that start as its name does. */
uint64_t pt_weight_bytes(const struct pt_folder *folder, const char *name, struct pt_findings *findings)
{
    uint64_t bytes = pt_is_index_name(name) ? numbered_shard_bytes(folder, name, findings) : 0;
    if (bytes > 0)
        return bytes;
    struct pt_part_name part;
    bool is_part = pt_parse_part_name(name, &part);
    size_t stem = pt_is_index_name(name) ? (size_t)(strstr(name, ".safetensors") - name) : 0;
    bool is_whole_folder = format_by_claim(name) != NULL;
    if (!is_part && !stem && !is_whole_folder)
        return pt_folder_look(folder, name).size;
    for (size_t i = 0; i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        if (is_part ? pt_is_sibling_part(&part, entry->name, NULL)
            : stem  ? strncmp(entry->name, name, stem) == 0 && pt_ends_with(entry->name, ".safetensors")
                    : !pt_ends_with(entry->name, ".pack"))
            bytes += entry->size;
    }
    return bytes;
}

static bool has_indexed_twin(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    const char *index = pt_index_name_for(folder, name, arena);
    return index && pt_folder_look(folder, index).kind == PT_ENTRY_FILE &&
           numbered_shard_bytes(folder, index, arena->findings) > 0;
}

bool pt_add_folder_choices(const struct pt_folder *folder, pt_choices *choices, struct pt_arena *arena)
{
    size_t first = choices->count;
    for (size_t i = 0; i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        /* Hidden files are AppleDouble twins and the like. */
        if (entry->name[0] == '.' || entry->kind == PT_ENTRY_FOLDER || entry->kind == PT_ENTRY_OTHER ||
            is_in_earlier_choice(folder, choices, first, entry->name, arena))
            continue;
        struct pt_choice choice = classify(folder, entry);
        if (!choice.rank)
            continue;
        /* Either may be what an earlier save left behind, so neither outranks the other. */
        if (choice.rank == PT_RANK_USUAL_FILE && has_indexed_twin(folder, entry->name, arena))
            choice.rank = PT_RANK_USUAL_INDEX;
        choice.bytes = pt_weight_bytes(folder, entry->name, arena->findings);
        if (joins_earlier_choice(choices, first, &choice))
            continue;
        struct pt_choice *added = PT_APPEND(choices, arena->findings);
        if (!added)
            return false;
        *added = choice;
    }
    return true;
}
