#include "formats/source/choice.h"

#include "formats/safetensors/index.h"
#include "formats/source/part_name.h"

/* A container is also a safetensors file, so it is asked first. */
static const struct pt_format *const formats[] = {&pt_container_format, &pt_gguf_format,
                                                  &pt_safetensors_format, &pt_npu_format, NULL};

typedef PT_LIST(struct pt_choice) choice_list;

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

static bool is_other_weights(const char *name)
{
    static const char *const extensions[] = {".bin",     ".pt",   ".pth",    ".ckpt", ".h5", ".ot",
                                             ".msgpack", ".ggml", ".tflite", ".npz",  NULL};
    const char *dot = strrchr(name, '.');
    return dot && pt_is_one_of(dot, extensions);
}

static bool choose_file(const struct pt_folder *folder, struct pt_choice *choice,
                        struct pt_findings *findings)
{
    struct pt_glimpse glimpse;
    if (!glimpse_entry(folder, folder->named, &glimpse, findings))
        return false;
    *choice = (struct pt_choice){folder->named, format_by_claim(folder->named)};
    if (!choice->format)
        choice->format = format_by_content(&glimpse);
    if (!choice->format)
        choice->format = format_by_name(folder->named);
    if (!choice->format && !pt_report_impostor(folder->named, &glimpse, findings))
        pt_report(findings, is_other_weights(folder->named) ? PT_UNSUPPORTED_FORMAT : PT_NOT_A_PACK,
                  folder->named, NULL, "is not a safetensors file, a GGUF file or a container");
    return choice->format != NULL;
}

static const struct pt_format *format_of_entry(const struct pt_folder *folder, const struct pt_entry *entry)
{
    /* Hidden files are AppleDouble twins and partial downloads. */
    if (entry->name[0] == '.' || entry->kind == PT_ENTRY_FOLDER || entry->kind == PT_ENTRY_OTHER)
        return NULL;
    if (format_by_claim(entry->name))
        return format_by_claim(entry->name);
    /* A file that cannot be read is a fault only if it turns out to be needed. */
    struct pt_findings ignored;
    pt_findings_init(&ignored, false);
    struct pt_glimpse glimpse;
    const struct pt_format *format =
        glimpse_entry(folder, entry->name, &glimpse, &ignored) ? format_by_content(&glimpse) : NULL;
    pt_findings_free(&ignored);
    return format ? format : format_by_name(entry->name);
}

/* A set of parts is one choice: its index if it has one, else its first part. */
static bool is_in_earlier_choice(const struct pt_folder *folder, const choice_list *choices, const char *name,
                                 struct pt_arena *arena)
{
    struct pt_part_name part;
    bool is_part = pt_parse_part_name(name, &part);
    for (size_t i = choices->count; is_part && i > 0; i--) {
        if (pt_is_sibling_part(&part, choices->items[i - 1].file, NULL))
            return true;
    }
    const char *index = pt_ends_with(name, ".safetensors") ? pt_index_name_for(name, arena) : NULL;
    return index && pt_folder_look(folder, index).kind == PT_ENTRY_FILE &&
           (is_part || !pt_equal(name, PT_SINGLE_FILE_NAME));
}

/* A folder has one pack of a format that claims by name, and its firmest file stands for it. */
static bool joins_earlier_claim(choice_list *choices, const struct pt_format *format, const char *name)
{
    for (size_t i = 0; format->claims && i < choices->count; i++) {
        struct pt_choice *earlier = &choices->items[i];
        if (earlier->format != format)
            continue;
        if (format->claims(name) > format->claims(earlier->file))
            earlier->file = name;
        return true;
    }
    return false;
}

static bool list_choices(const struct pt_folder *folder, choice_list *choices, struct pt_arena *arena)
{
    for (size_t i = 0; i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        if (is_in_earlier_choice(folder, choices, entry->name, arena))
            continue;
        const struct pt_format *format = format_of_entry(folder, entry);
        if (!format || joins_earlier_claim(choices, format, entry->name))
            continue;
        struct pt_choice *added = PT_APPEND(choices, arena->findings);
        if (!added)
            return false;
        *added = (struct pt_choice){entry->name, format};
    }
    return true;
}

/* The higher, the likelier that the user means it; 0 rules it out. */
static int rank(const struct pt_choice *choice, const char *select)
{
    if (select)
        return pt_equal(choice->file, select) ? 2 : strcasestr(choice->file, select) != NULL;
    /* As in transformers, the single file comes before the index. */
    if (pt_equal(choice->file, PT_SINGLE_FILE_NAME))
        return 5;
    if (pt_equal(choice->file, PT_INDEX_NAME))
        return 4;
    if (choice->format == &pt_container_format)
        return 1; /* it is probably an earlier import's output */
    return choice->format->claims && choice->format->claims(choice->file) == PT_CLAIM_WEAK ? 2 : 3;
}

static void report_no_pack(const struct pt_folder *folder, const char *path, struct pt_findings *findings)
{
    for (size_t i = 0; i < folder->entries.count; i++) {
        const char *name = folder->entries.items[i].name;
        if (is_other_weights(name)) {
            pt_report(findings, PT_UNSUPPORTED_FORMAT, path, NULL,
                      "holds weights only in a format that packtool does not read, such as %s", name);
            return;
        }
    }
    pt_report(findings, PT_NOT_A_PACK, path, NULL,
              "holds no safetensors file, GGUF file, NPU pack or container");
}

static bool choose_among(const choice_list *choices, const char *path, const char *select,
                         struct pt_choice *choice, struct pt_findings *findings)
{
    int best = 0;
    for (size_t i = 0; i < choices->count; i++)
        best = PT_MAX(best, rank(&choices->items[i], select));
    struct pt_text names = {.findings = findings};
    size_t count = 0;
    for (size_t i = 0; i < choices->count; i++) {
        if (rank(&choices->items[i], select) == best) {
            *choice = choices->items[i];
            pt_text_format(&names, "%s%s", count++ ? ", " : "", choice->file);
        }
    }
    if (best == 0)
        pt_report(findings, PT_USAGE, path, NULL, "--select %s matches none of its packs: %s", select,
                  pt_text_string(&names));
    else if (count > 1)
        pt_report(findings, PT_SEVERAL_PACKS, path, NULL, "holds %zu packs%s: %s", count,
                  select ? " that match --select" : "", pt_text_string(&names));
    pt_text_free(&names);
    return best > 0 && count == 1;
}

bool pt_choose_pack(const struct pt_folder *folder, const char *path, const char *select,
                    struct pt_choice *choice, struct pt_arena *arena)
{
    if (folder->named && select)
        return pt_fail(arena->findings, PT_USAGE, path, NULL,
                       "is a file, and --select chooses within a folder");
    if (folder->named)
        return choose_file(folder, choice, arena->findings);
    choice_list choices = {0};
    bool ok = list_choices(folder, &choices, arena);
    if (ok && choices.count == 0)
        report_no_pack(folder, path, arena->findings);
    ok = ok && choices.count > 0 && choose_among(&choices, path, select, choice, arena->findings);
    free(choices.items);
    return ok;
}
