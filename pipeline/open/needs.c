#include "pipeline/open/needs.h"

#include "formats/files/companions.h"
#include "formats/files/file_names.h"
#include "formats/files/listed_parts.h"
#include "formats/files/part_name.h"
#include "formats/files/paths.h"
#include "formats/formats.h"

enum { MAX_POINTER_BYTES = 1024 };

#define EACH_FILE(file, comparison) \
    for (struct pt_compared_file *file = (comparison)->files.items, /* NOLINT(bugprone-macro-parentheses) */ \
             *end_of_##file = (file) ? (file) + (comparison)->files.count : NULL; \
         (file) != end_of_##file; (file)++)

bool pt_names_index(const char *name)
{
    return strstr(pt_last_name(name), ".index.") && pt_ends_with(name, ".json");
}

bool pt_names_weights(const char *name)
{
    name = pt_last_name(name);
    return !pt_names_index(name) && (pt_format_by_file_name(name) || pt_other_format(name)) &&
           pt_companion_kind(name) != PT_COMPANION_TRAINING;
}

static size_t folder_length(const struct pt_compared_file *file)
{
    return (size_t)(pt_last_name(file->name) - file->name);
}

static bool lies_under(const struct pt_compared_file *file, const struct pt_compared_file *other)
{
    return strncmp(file->name, other->name, folder_length(other)) == 0;
}

static bool lies_beside(const struct pt_compared_file *file, const struct pt_compared_file *other)
{
    return folder_length(file) == folder_length(other) && lies_under(file, other);
}

static struct pt_compared_file *find_beside(struct pt_comparison *comparison,
                                            const struct pt_compared_file *other, const char *name)
{
    const char *path =
        pt_arena_format(&comparison->arena, "%.*s%s", (int)folder_length(other), other->name, name);
    return path ? pt_search(&path, comparison->files.items, comparison->files.count, sizeof *other,
                            pt_compare_names)
                : NULL;
}

static void raise_need(struct pt_compared_file *file, enum pt_need need)
{
    if (file)
        file->need = PT_MAX(file->need, need);
}

static bool has_own_config(const struct pt_compared_file *file)
{
    const struct pt_format *format = pt_format_by_file_name(pt_last_name(file->name));
    return format && format->config_place == PT_CONFIG_IN_HEADER;
}

/* A clone without LFS, and a copy of one, has a pointer for every large file, wanted or not. */
static bool is_idle_pointer(struct pt_comparison *comparison, const struct pt_compared_file *file)
{
    const struct pt_download *download = &comparison->download;
    bool is_clone = download->inner
                        ? download->keeper == PT_KEEPER_GIT
                        : pt_folder_look(&download->folder, ".gitattributes").kind == PT_ENTRY_FILE;
    return is_clone && file->local &&
           (pt_names_weights(file->name) || pt_companion_kind(file->name) < PT_COMPANION_PAPER) &&
           pt_folder_look(&download->folder, file->local).size < MAX_POINTER_BYTES &&
           pt_after_prefix(pt_read_small_file(&download->folder, file->local, &comparison->arena),
                           PT_LFS_POINTER_START);
}

/* A record alone does not count: people delete the weights that they no longer want. */
static bool was_chosen(struct pt_comparison *comparison, const struct pt_compared_file *file)
{
    if (file->local)
        return !is_idle_pointer(comparison, file);
    return file->trace || pt_folder_look(&comparison->download.folder, file->name).is_link;
}

/* A small file that a loader may read, and that the download had. */
static bool was_lost(struct pt_comparison *comparison, const struct pt_compared_file *file)
{
    const struct pt_download *download = &comparison->download;
    enum pt_companion kind = pt_companion_kind(file->name);
    if (!download->inner || kind < PT_COMPANION_CODE || kind > PT_COMPANION_SETTINGS)
        return false;
    const char *record = pt_arena_format(&comparison->arena, "%s%s%s" PT_METADATA_SUFFIX, download->home,
                                         download->inner, file->name);
    return download->keeper == PT_KEEPER_GIT ||
           (record && pt_folder_look(&download->folder, record).kind == PT_ENTRY_FILE);
}

/* Weights beside a file of an unusual name are other packs. In a folder such as Downloads, nothing goes with
 * a file that describes itself. */
static bool goes_with(const struct pt_comparison *comparison, const struct pt_compared_file *file,
                      const struct pt_compared_file *named)
{
    if (has_own_config(named))
        return comparison->download.inner && pt_is_side_name(file->name);
    bool is_rival = pt_names_weights(file->name) && lies_beside(file, named) &&
                    !pt_is_named_as_model(pt_last_name(named->name));
    return pt_companion_kind(file->name) >= PT_COMPANION_PAPER && !pt_names_index(file->name) && !is_rival;
}

/* The folder's copy may be cut or edited, and is used only if it has the right size. */
static cJSON *parse_index(struct pt_comparison *comparison, const struct pt_compared_file *index)
{
    const struct pt_folder *folder = &comparison->download.folder;
    cJSON *root = index->local && pt_folder_look(folder, index->local).size == index->listed->size
                      ? pt_peek_at_json(folder, index->local)
                      : NULL;
    if (root)
        return root;
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_file file = {.fd = -1};
    if (pt_hub_open_file(comparison->repository, index->listed, &file, &quiet))
        root = pt_json_parse_file(&file, PT_BAD_INDEX, &quiet);
    pt_file_close(&file);
    pt_pass_on_machine_faults(&quiet, comparison->arena.findings);
    pt_findings_free(&quiet);
    return root;
}

/* An index's name has the extension of its parts, as in NAME.bin.index.json. */
static bool may_list_needed_file(struct pt_comparison *comparison, const struct pt_compared_file *index)
{
    EACH_FILE(file, comparison)
    {
        const char *extension = strrchr(pt_last_name(file->name), '.');
        if (file->need && extension && pt_names_weights(file->name) && lies_beside(file, index) &&
            strstr(pt_last_name(index->name), extension))
            return true;
    }
    return false;
}

static void join_listed_parts(struct pt_comparison *comparison, struct pt_compared_file *index)
{
    cJSON *root = parse_index(comparison, index);
    const cJSON *map = pt_json_member(root, "weight_map");
    const char *last = "";
    for (const cJSON *entry = map ? map->child : NULL; entry; entry = entry->next) {
        if (!cJSON_IsString(entry) || pt_equal(entry->valuestring, last))
            continue;
        last = entry->valuestring;
        struct pt_compared_file *part = find_beside(comparison, index, last);
        if (part && !part->set)
            part->set = index->set = index;
    }
    cJSON_Delete(root);
}

/* Whoever chose one part needs them all. `first` is the one index that is needed for its own sake, or NULL.
 */
static void complete_sets(struct pt_comparison *comparison, struct pt_compared_file *first)
{
    if (first && pt_names_index(first->name))
        join_listed_parts(comparison, first);
    EACH_FILE(index, comparison)
    {
        if (pt_names_index(index->name) && !index->set && may_list_needed_file(comparison, index))
            join_listed_parts(comparison, index);
    }
    EACH_FILE(file, comparison)
    {
        struct pt_part_name part;
        if (!file->need || file->set || !pt_parse_part_name(file->name, &part))
            continue;
        EACH_FILE(other, comparison)
        other->set = pt_is_sibling_part(&part, other->name, NULL) ? file : other->set;
    }
    /* Patterns such as *.json bring the indexes of weights that were not wanted. */
    EACH_FILE(file, comparison)
    {
        if (!file->need || !file->set || (pt_names_index(file->name) && file != first))
            continue;
        EACH_FILE(other, comparison)
        raise_need(other->set == file->set ? other : NULL, PT_NEED_REQUIRED);
    }
}

static bool has_weights_under(struct pt_comparison *comparison, const struct pt_compared_file *config)
{
    EACH_FILE(file, comparison)
    {
        if (file->need && pt_names_weights(file->name) && lies_under(file, config))
            return true;
    }
    /* The user's own, under a name that the repository does not have. */
    const struct pt_folder *folder = &comparison->download.folder;
    for (size_t i = 0; folder_length(config) == 0 && i < folder->entries.count; i++) {
        const char *name = folder->entries.items[i].name;
        if (pt_names_weights(name) && !find_beside(comparison, config, name))
            return true;
    }
    return false;
}

/* Those that a loader would fetch for this config; or the only ones beside it. */
static struct pt_compared_file *find_usual_weights(struct pt_comparison *comparison,
                                                   const struct pt_compared_file *config)
{
    static const char *const usual[] = {PT_SINGLE_FILE_NAME,
                                        PT_INDEX_NAME,
                                        "diffusion_pytorch_" PT_SINGLE_FILE_NAME,
                                        "diffusion_pytorch_" PT_INDEX_NAME,
                                        PT_ADAPTER_WEIGHTS,
                                        "pytorch_model.bin",
                                        "pytorch_model.bin.index.json"};
    struct pt_compared_file *found = NULL;
    for (size_t i = 0; !found && i < PT_COUNT(usual); i++)
        found = find_beside(comparison, config, usual[i]);
    if (found)
        return found;
    struct pt_part_name part;
    EACH_FILE(file, comparison)
    {
        if (!pt_names_weights(file->name) || !lies_beside(file, config))
            continue;
        if (found && !(pt_parse_part_name(found->name, &part) && pt_is_sibling_part(&part, file->name, NULL)))
            return NULL;
        found = found ? found : file;
    }
    return found;
}

static bool has_at_top(const struct pt_comparison *comparison, const char *name)
{
    return pt_folder_look(&comparison->download.folder, name).kind == PT_ENTRY_FILE;
}

/* Without its modules, a sentence model still loads as an encoder, and gives other vectors. */
static enum pt_need add_modules(struct pt_comparison *comparison)
{
    bool is_listed = false;
    EACH_FILE(file, comparison)
    is_listed |= pt_equal(file->name, PT_MODULES_FILE);
    enum pt_need need = has_at_top(comparison, PT_MODULES_FILE)              ? PT_NEED_REQUIRED
                        : is_listed && has_at_top(comparison, "config.json") ? PT_NEED_USED
                                                                             : PT_NEED_NONE;
    EACH_FILE(file, comparison)
    {
        if (pt_matches_any(file->name, PT_PATTERNS("[0-9]*_*/config.json")))
            raise_need(file, need);
        else if (need && pt_matches_any(file->name, PT_PATTERNS(PT_MODULES_FILE, "sentence_*_config.json",
                                                                "config_sentence_transformers.json")))
            raise_need(file, PT_NEED_USED);
    }
    return need;
}

/* A config with no weights at all has lost them. In a subfolder it may be that of another form of the model,
 * unless the model is made of its subfolders. */
static void add_lost_weights(struct pt_comparison *comparison)
{
    bool has_parts = add_modules(comparison) || has_at_top(comparison, "model_index.json");
    EACH_FILE(file, comparison)
    {
        const char *name = pt_last_name(file->name);
        bool is_config = pt_equal(name, "config.json") || pt_equal(name, PT_ADAPTER_CONFIG);
        bool counts =
            name == file->name || (has_parts && pt_companion_kind(file->name) >= PT_COMPANION_PAPER);
        if (!file->need || !counts || !(is_config || pt_equal(name, ".gitattributes")) ||
            has_weights_under(comparison, file))
            continue;
        struct pt_compared_file *weights = find_usual_weights(comparison, file);
        raise_need(weights, file->need);
        complete_sets(comparison, weights);
    }
}

/* With tokenizer.json, a loader needs no other form of the vocabulary. */
static void add_sides(struct pt_comparison *comparison, const struct pt_compared_file *weights)
{
    const struct pt_compared_file *whole = find_beside(comparison, weights, "tokenizer.json");
    bool has_vocabulary = false;
    EACH_FILE(file, comparison)
    has_vocabulary |= file->local && lies_beside(file, weights) &&
                      pt_companion_kind(pt_last_name(file->name)) == PT_COMPANION_VOCABULARY;
    EACH_FILE(file, comparison)
    {
        const char *name = pt_last_name(file->name);
        enum pt_companion kind = pt_companion_kind(name);
        if (!lies_beside(file, weights))
            continue;
        if (kind == PT_COMPANION_VOCABULARY || pt_equal(name, "merges.txt"))
            raise_need(whole && file != whole ? NULL : file,
                       has_vocabulary && kind == PT_COMPANION_VOCABULARY ? PT_NEED_USED : PT_NEED_REQUIRED);
        else if (pt_matches_any(name, PT_PATTERNS("config.json", "tokenizer_config.json")) ||
                 (pt_equal(name, PT_ADAPTER_CONFIG) &&
                  pt_companion_kind(pt_last_name(weights->name)) == kind))
            raise_need(file, PT_NEED_REQUIRED);
        else if (kind == PT_COMPANION_TOKENIZER ||
                 pt_matches_any(name, PT_PATTERNS("generation_config.json", "*processor_config.json",
                                                  "*quant*config.json")))
            raise_need(file, PT_NEED_USED);
    }
}

/* In a format that claims files by their names, a pack is its whole folder. */
static void add_whole_folder(struct pt_comparison *comparison, const struct pt_compared_file *claimed)
{
    EACH_FILE(file, comparison)
    {
        if (lies_beside(file, claimed) &&
            pt_companion_kind(pt_last_name(file->name)) > PT_COMPANION_TRAINING &&
            pt_companion_kind(pt_last_name(file->name)) != PT_COMPANION_PAPER)
            raise_need(file, PT_NEED_USED);
    }
}

bool pt_find_needs(struct pt_comparison *comparison, struct pt_compared_file *named)
{
    /* Any other file is no pack, and stands for its folder. */
    raise_need(named, PT_NEED_REQUIRED);
    comparison->named = named =
        named && (pt_names_weights(named->name) || pt_names_index(named->name)) ? named : NULL;
    EACH_FILE(file, comparison)
    {
        if (!named || goes_with(comparison, file, named))
            raise_need(file, was_chosen(comparison, file) ? PT_NEED_REQUIRED
                             : was_lost(comparison, file) ? PT_NEED_USED
                                                          : PT_NEED_NONE);
    }
    complete_sets(comparison, named);
    if (!named)
        add_lost_weights(comparison);
    const struct pt_compared_file *done = NULL;
    EACH_FILE(file, comparison)
    {
        const char *name = pt_last_name(file->name);
        const struct pt_format *claimant = pt_format_by_claim(name);
        if (file->need != PT_NEED_REQUIRED)
            continue;
        if (claimant && claimant->claims(name) == PT_CLAIM_FIRM) {
            add_whole_folder(comparison, file);
        } else if (pt_names_weights(name) && !has_own_config(file) && (!file->set || file->set != done) &&
                   pt_companion_kind(file->name) >= PT_COMPANION_COPY &&
                   (name == file->name || pt_companion_kind(file->name) > PT_COMPANION_COPY)) {
            add_sides(comparison, file);
            done = file->set;
        }
    }
    return pt_findings_ok(comparison->arena.findings);
}
