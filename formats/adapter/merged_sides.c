/* What a merged model's files say that its base's do not. */
#include <inttypes.h>
#include <stdio.h>

#include "formats/adapter/merge.h"
#include "formats/files/card.h"
#include "formats/files/listed_parts.h"
#include "formats/model/account.h"
#include "formats/model/config_tree.h"

const char *pt_class_in(const struct pt_config *config)
{
    return pt_setting_text(pt_setting_first(pt_config_find(config, "architectures")));
}

bool pt_choose_class(struct pt_merged *merge, const struct pt_config *config)
{
    static const char *const tasks[][2] = {{"SEQ_CLS", "ForSequenceClassification"},
                                           {"TOKEN_CLS", "ForTokenClassification"},
                                           {"QUESTION_ANS", "ForQuestionAnswering"}};
    const cJSON *settings = merge->adapter->config;
    const char *task = pt_json_string(settings, "task_type");
    const char *trained = pt_json_string(pt_json_member(settings, "auto_mapping"), "base_model_class");
    const char *own = pt_class_in(config);
    const char *ending = NULL;
    for (size_t i = 0; i < PT_COUNT(tasks); i++) {
        if (task ? pt_equal(task, tasks[i][0])
                 : pt_ends_with(trained ? trained
                                : own   ? own
                                        : "",
                                tasks[i][1]))
            ending = tasks[i][1];
    }
    if (!ending)
        return pt_fail(merge->pack.findings, PT_UNSUPPORTED_ADAPTER, PT_ADAPTER_CONFIG, NULL,
                       "has no task_type that says what the adapter's head is for");
    if (!own)
        return config->is_gguf ||
               pt_fail_advised(
                   merge->pack.findings, PT_NOT_EXPORTABLE, PT_MERGE_ORIGINAL, NULL, NULL,
                   "the adapter has a head of its own, and the base's config names no class to give it to");
    const char *end = strstr(own, "For");
    end = end ? end : strstr(own, "LMHead");
    end = end ? end : own + strlen(own) - (pt_ends_with(own, "Model") ? strlen("Model") : 0);
    if (!pt_ends_with(own, ending))
        merge->new_class = pt_arena_format(&merge->pack.arena, "%.*s%s", (int)(end - own), own, ending);
    return merge->new_class || pt_ends_with(own, ending);
}

static uint64_t count_labels(const cJSON *config)
{
    const cJSON *labels = pt_config_value(config, "id2label");
    return labels ? (uint64_t)cJSON_GetArraySize(labels)
                  : pt_setting_count(pt_config_value(config, "num_labels"), 2);
}

/* A trainer may have saved its config beside the adapter, with the labels' names. */
static void put_labels(struct pt_merged *merge, cJSON *config)
{
    struct pt_findings *findings = merge->pack.findings;
    cJSON *trained = pt_parse_side(merge->adapter->pack, "config.json", PT_BAD_SIDE_FILE);
    const cJSON *names = count_labels(trained) == merge->labels ? pt_config_value(trained, "id2label") : NULL;
    if (names || merge->new_class || count_labels(config) != merge->labels) {
        const cJSON *ids = names ? pt_config_value(trained, "label2id") : NULL;
        pt_config_remove(config, "num_labels");
        cJSON *by_id = pt_config_set(findings, config, "id2label",
                                     names ? cJSON_Duplicate(names, true) : cJSON_CreateObject());
        cJSON *by_name = pt_config_set(findings, config, "label2id",
                                       ids ? cJSON_Duplicate(ids, true) : cJSON_CreateObject());
        for (uint64_t label = 0; !names && label < merge->labels; label++) {
            char name[32];
            snprintf(name, sizeof name, "LABEL_%" PRIu64, label);
            if (!pt_config_add(findings, by_id, name + strlen("LABEL_"), cJSON_CreateString(name)) ||
                !pt_config_add(findings, by_name, name, pt_config_count(label)))
                break;
        }
    }
    cJSON_Delete(trained);
}

static bool change_config(struct pt_merged *merge)
{
    struct pt_findings *findings = merge->pack.findings;
    bool is_resized = merge->vocabulary != merge->old_vocabulary;
    if (!(is_resized || merge->is_untied || merge->labels) || pt_has_config_in_header(&merge->pack) ||
        !pt_has_side(&merge->pack, "config.json"))
        return true;
    cJSON *config = pt_parse_side(&merge->pack, "config.json", PT_BAD_CONFIG);
    if (!config)
        return false;
    cJSON *text = (cJSON *)pt_text_config(config);
    for (cJSON *const *part = (cJSON *const[]){config, text, NULL}; *part; part++) {
        if (is_resized && (*part == text || pt_json_member(*part, "vocab_size")))
            pt_config_set(findings, *part, "vocab_size", pt_config_count(merge->vocabulary));
        if (merge->is_untied)
            pt_config_set(findings, *part, "tie_word_embeddings", cJSON_CreateFalse());
    }
    if (merge->new_class)
        pt_config_set(findings, config, "architectures", cJSON_CreateStringArray(&merge->new_class, 1));
    if (merge->labels)
        put_labels(merge, config);
    bool ok = pt_overlay_config(&merge->pack, "config.json", config, &merge->pack.arena);
    cJSON_Delete(config);
    return ok;
}

static cJSON *read_card(const struct pt_pack *pack, struct pt_arena *arena)
{
    const char *text = pt_front_matter(pack, &(const char *){0}, arena);
    return text ? pt_parse_front_matter(text, pack->findings) : NULL;
}

/* A text in JSON's quotes is one in YAML's too. */
static void add_quoted(struct pt_text *card, const char *before, const char *text)
{
    pt_text_add(card, before);
    pt_print_json_string(text, card);
    pt_text_add(card, "\n");
}

static void add_member(struct pt_text *card, const char *key, const cJSON *source,
                       bool (*is_fit)(const char *text))
{
    const cJSON *value = pt_config_value(source, key);
    bool is_list = value && value->child;
    bool is_named = false;
    for (const cJSON *item = pt_setting_first(value); item && cJSON_IsString(item);
         item = is_list ? item->next : NULL) {
        if (!*item->valuestring || !is_fit(item->valuestring))
            continue;
        if (!is_named)
            pt_text_format(card, "%s:%s", key, is_list ? "\n" : "");
        is_named = true;
        add_quoted(card, is_list ? "- " : " ", item->valuestring);
    }
}

/* Neither the base's card nor the adapter's describes the merged model, so it gets a new card with what still
 * holds of theirs. */
static bool write_card(struct pt_merged *merge)
{
    static const struct pt_reason replaced = {"the base's card, in whose place the merged model has its own",
                                              NULL};
    struct pt_arena *arena = &merge->pack.arena;
    cJSON *own = read_card(merge->adapter->pack, arena);
    cJSON *inherited = read_card(&merge->pack, arena);
    struct pt_text card = {.findings = merge->pack.findings};
    pt_text_add(&card, "---\n");
    const cJSON *licensed = pt_config_value(own, "license") ? own : inherited;
    add_member(&card, "license", licensed, pt_is_no_path);
    add_member(&card, "license_name", licensed, pt_is_no_path);
    add_member(&card, "license_link", licensed, pt_is_public_link);
    add_member(&card, "language", pt_config_value(own, "language") ? own : inherited, pt_is_no_path);
    add_member(&card, "datasets", own, pt_is_repository_id);
    const char *base = pt_base_repository(merge->adapter);
    if (base) {
        add_quoted(&card, "base_model: ", base);
        pt_text_add(&card, "base_model_relation: finetune\n");
    }
    bool is_empty = card.size <= strlen("---\n");
    pt_text_format(&card, "---\n\nThis is %s with a LoRA adapter merged into its weights.\n",
                   base ? base : "a model");
    cJSON_Delete(own);
    cJSON_Delete(inherited);
    bool ok = pt_hide_side(&merge->pack, PT_CARD_FILE, &replaced, arena) &&
              (is_empty ||
               (!card.failed && pt_overlay_side(&merge->pack, PT_CARD_FILE, card.data, card.size, arena)));
    pt_text_free(&card);
    return ok;
}

/* Whether the base and the adapter have this very file, as they do if they lie in one folder. */
static bool is_shared(const struct pt_pack *pack, const struct pt_file *file)
{
    const struct pt_file *own = pt_file_map_find(&pack->map, pt_last_name(file->name));
    return own && own->device == file->device && own->inode == file->inode;
}

/* transformers would apply an adapter that it found in the output. */
static bool hide_adapters(struct pt_merged *merge)
{
    static const struct pt_reason merged = {"the adapter, which is merged", NULL};
    static const struct pt_reason other = {"another adapter, which is not merged", "the base's own adapter"};
    const struct pt_file *const *sides = pt_list_sides(&merge->pack, &merge->pack.arena);
    bool ok = sides != NULL;
    for (bool is_reported = false; ok && *sides; sides++) {
        const char *name = (*sides)->name;
        if (pt_companion_kind(name) != PT_COMPANION_ADAPTER)
            continue;
        bool is_merged = is_shared(merge->adapter->pack, *sides);
        if (!is_merged && !is_reported)
            pt_report_advised(merge->pack.findings, PT_UNMERGED_ADAPTER,
                              "If the weights have it merged already, give --allow unmerged-adapter. If not, "
                              "merge it first.",
                              name, NULL, "is of another adapter, which lies beside the base's weights");
        is_reported |= !is_merged;
        ok = pt_hide_side(&merge->pack, name, is_merged ? &merged : &other, &merge->pack.arena);
    }
    return ok;
}

/* The base's modules make an embedder of it, and no longer apply once the adapter brings its own, or a head.
 */
static bool hide_modules(struct pt_merged *merge)
{
    static const struct pt_reason replaced = {"of the base's sentence model, which the adapter replaces",
                                              NULL};
    cJSON *modules = pt_parse_modules(&merge->pack);
    const struct pt_file *const *sides = pt_list_sides(&merge->pack, &merge->pack.arena);
    bool ok = sides != NULL;
    for (; ok && *sides; sides++)
        ok = !pt_is_file_of_modules(modules, (*sides)->name) ||
             pt_hide_side(&merge->pack, (*sides)->name, &replaced, &merge->pack.arena);
    cJSON_Delete(modules);
    return ok;
}

static bool take_side(struct pt_merged *merge, const char *name)
{
    static const struct pt_reason replaced = {"the adapter has its own", NULL};
    struct pt_file file;
    if (!pt_open_side(merge->adapter->pack, name, &file))
        return false;
    bool ok = pt_hide_side(&merge->pack, name, &replaced, &merge->pack.arena) &&
              pt_overlay_file(&merge->pack, &file, &merge->pack.arena);
    pt_file_close(&file);
    return ok;
}

/* A trainer saves the settings that it used beside the adapter, and sentence-transformers its trained
 * modules. Only a checkpoint has a place for such files. */
static bool account_for_side(struct pt_merged *merge, const char *name, const cJSON *modules)
{
    static const char *const settings[] = {"generation_config.json", "*processor_config.json", NULL};
    struct pt_findings *findings = merge->pack.findings;
    enum pt_companion kind = pt_companion_kind(name);
    bool is_module = pt_is_file_of_modules(modules, name);
    if (merge->pack.source_reader->is_checkpoint &&
        (is_module || (!strchr(name, '/') && pt_matches_any(name, settings))))
        return take_side(merge, name);
    if (is_module ? pt_equal(name, PT_MODULES_FILE)
                  : kind == PT_COMPANION_WEIGHTS && !pt_why_dispensable(pt_last_name(name)))
        pt_report_advised(findings, PT_DROPPED_FILE,
                          is_module ? PT_MERGE_ORIGINAL : "Merge it with the program that trained it.", name,
                          NULL,
                          "lies beside the adapter and changes the model, and the merge has no place for it");
    else if (!is_module && kind > PT_COMPANION_PAPER && !pt_is_of_tokenizer(kind) &&
             !pt_equal(name, PT_ADAPTER_CONFIG))
        pt_report(findings, PT_LEFT_OUT, name, NULL, "lies beside the adapter, and is left out");
    return true;
}

static bool take_sides(struct pt_merged *merge)
{
    const struct pt_pack *own = merge->adapter->pack;
    if (is_shared(&merge->pack, own->map.files.items) && pt_file_map_find(&own->map, "config.json"))
        return true;
    cJSON *modules = pt_parse_modules(own);
    const struct pt_file *const *sides = pt_list_sides(own, &merge->pack.arena);
    bool ok = sides && (!(modules || merge->new_class) || hide_modules(merge));
    for (; ok && *sides; sides++)
        ok = account_for_side(merge, (*sides)->name, modules);
    cJSON_Delete(modules);
    return ok;
}

bool pt_describe_merged(struct pt_merged *merge)
{
    return change_config(merge) && write_card(merge) && hide_adapters(merge) && take_sides(merge);
}
