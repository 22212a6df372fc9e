#include "formats/files/superseded.h"

#include <errno.h>

#include "base/folder.h"
#include "base/output_steps.h"
#include "base/text.h"
#include "formats/files/file_names.h"
#include "formats/files/part_name.h"

struct weights_name {
    size_t stem_length;
    const char *extension; /* NULL for any other file */
    bool is_part;
};

static struct weights_name parse_name(const char *name)
{
    static const char *const endings[][2] = {
        {".gguf", ".gguf"}, {".safetensors", ".safetensors"}, {".safetensors.index.json", ".safetensors"}};
    for (size_t i = 0; i < PT_COUNT(endings); i++) {
        if (!pt_ends_with(name, endings[i][0]))
            continue;
        struct pt_part_name part;
        size_t length = strlen(name) - strlen(endings[i][0]);
        /* NAME-00001-of-00002.fp16.safetensors is a variant, and no form of NAME. */
        bool is_part = pt_parse_part_name(name, &part) && strchr(part.rest, '.') == name + length;
        return (struct weights_name){is_part ? (size_t)part.prefix_length - 1 : length, endings[i][1],
                                     is_part};
    }
    return (struct weights_name){0};
}

/* NAME.gguf or NAME.safetensors: whole, as a part of any count, or as an index. */
static bool are_forms_of_one_name(const char *a, const char *b)
{
    struct weights_name first = parse_name(a);
    struct weights_name second = parse_name(b);
    return first.extension && second.extension && pt_equal(first.extension, second.extension) &&
           first.stem_length == second.stem_length && strncmp(a, b, first.stem_length) == 0;
}

struct search {
    struct pt_destination *destination;
    const char *folder;
    const struct pt_file *files;
    size_t count;
    struct pt_arena *arena;
    const char **found;
    size_t found_count;
    bool spares_unlisted;
};

static const char *find_new(const struct search *search, const char *name,
                            bool (*matches)(const char *a, const char *b))
{
    for (size_t i = 0; i < search->count; i++) {
        if (matches(search->files[i].name, name))
            return search->files[i].name;
    }
    return NULL;
}

static bool is_input(const struct search *search, const char *name)
{
    const char *path = pt_output_join(search->folder, name, search->arena);
    struct stat status;
    if (path && stat(path, &status) == 0)
        return pt_output_is_input(search->destination, &status);
    if (path && errno != ENOENT && errno != ELOOP)
        pt_report_errno(search->arena->findings, path, "examine it");
    return false;
}

/* transformers, PEFT, sentence-transformers and FastFlowLM read these from a model's folder without being
 * told to. */
static bool is_loaded_from_folder(const char *name)
{
    static const char *const names[] = {"config.json",
                                        "generation_config.json",
                                        "tokenizer.json",
                                        "tokenizer_config.json",
                                        "special_tokens_map.json",
                                        "added_tokens.json",
                                        "chat_template.jinja",
                                        "adapter_config.json",
                                        "modules.json",
                                        NULL};
    return pt_is_one_of(name, names) || pt_matches_any(name, PT_PATTERNS("model.q4nx", "*.xclbin")) ||
           (pt_after_prefix(name, "model") && (pt_ends_with(name, ".safetensors") || pt_is_index_name(name)));
}

/* A file that is loaded by its own name, as GGUF is, may lie among any others. */
static bool is_loaded_as_folder(const struct search *search)
{
    return pt_equal(search->folder, search->destination->path) &&
           (find_new(search, "config.json", pt_equal) ||
            find_new(search, PT_SINGLE_FILE_NAME, are_forms_of_one_name));
}

static void judge_entry(struct search *search, const char *name)
{
    struct pt_findings *findings = search->arena->findings;
    bool force = search->destination->force;
    if (find_new(search, name, pt_equal) || pt_is_one_of(name, search->found))
        return;
    const char *successor = find_new(search, name, are_forms_of_one_name);
    if (successor && !(force && search->spares_unlisted) && !is_input(search, name)) {
        if (force)
            search->found[search->found_count++] = name;
        else if (search->destination->among_others && parse_name(name).is_part &&
                 parse_name(successor).is_part)
            pt_report(findings, PT_OUTPUT_EXISTS, search->folder, NULL,
                      "holds %s, a part of an earlier model of this name", name);
    } else if (force && is_loaded_from_folder(name) && is_loaded_as_folder(search)) {
        pt_report_advised(
            findings, PT_BAD_OUTPUT, "Delete the earlier model's files, or give -o another name.",
            search->folder, NULL,
            "holds %s, which would not be replaced, and a loader might take it for a part of the "
            "new model",
            name);
    }
}

/* A dry run looks twice. */
static void name_superseded(const struct search *search)
{
    struct pt_findings *findings = search->arena->findings;
    if (search->found_count == 0 || pt_find_finding(findings, PT_SUPERSEDED))
        return;
    struct pt_text names = {.findings = findings};
    for (size_t i = 0; i < search->found_count; i++)
        pt_text_format(&names, "%s%s", i ? ", " : "", search->found[i]);
    pt_report(findings, PT_SUPERSEDED, search->folder, NULL,
              "loses these files of the earlier model once the new one is whole: %s", pt_text_string(&names));
    pt_text_free(&names);
}

bool pt_find_superseded(struct pt_destination *destination, const char *folder, const struct pt_file *files,
                        size_t count, struct pt_earlier_files earlier, struct pt_arena *arena)
{
    const char *const *known = earlier.names;
    struct pt_findings *findings = arena->findings;
    struct stat status;
    if (!destination->force && !destination->among_others)
        return true;
    if (stat(folder, &status) != 0)
        return errno == ENOENT || errno == ENOTDIR || pt_fail_errno(findings, folder, "examine it");
    if (!S_ISDIR(status.st_mode))
        return true;
    size_t errors = findings->errors;
    size_t known_count = 0;
    while (known && known[known_count])
        known_count++;
    struct search search = {destination, folder,         files,
                            count,       .arena = arena, .spares_unlisted = earlier.spares_unlisted};
    struct pt_folder listed;
    if (pt_folder_open(&listed, folder, arena))
        search.found = pt_arena_alloc(arena, known_count + listed.entries.count + 1, sizeof *search.found);
    for (size_t i = 0; search.found && i < known_count; i++) {
        if (!find_new(&search, known[i], pt_equal) && !is_input(&search, known[i]))
            search.found[search.found_count++] = known[i];
    }
    for (size_t i = 0; search.found && i < listed.entries.count; i++) {
        if (listed.entries.items[i].kind == PT_ENTRY_FILE || listed.entries.items[i].kind == PT_ENTRY_ABSENT)
            judge_entry(&search, listed.entries.items[i].name);
    }
    pt_folder_close(&listed);
    destination->superseded = search.found;
    bool ok = search.found && findings->errors == errors;
    if (ok)
        name_superseded(&search);
    return ok;
}
