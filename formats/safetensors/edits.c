#include "formats/safetensors/edits.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "base/spelling.h"
#include "formats/model/config_tree.h"
#include "formats/tokenizer/listing.h"

#define GENERATION_FILE "generation_config.json"

enum kind { TEXT, WHOLE, REAL, SWITCH, JSON, UNKNOWN };
static const char *const type_names[] = {"str", "int", "float", "bool", "json", NULL};

static const struct known_key {
    const char *name;
    enum kind kind;
    bool is_of_generation;
} known_keys[] = {{"bos_token_id", WHOLE, false},
                  {"eos_token_id", WHOLE, false},
                  {"pad_token_id", WHOLE, false},
                  {"max_position_embeddings", WHOLE, false},
                  {"original_max_position_embeddings", WHOLE, false},
                  {"sliding_window", WHOLE, false},
                  {"rope_theta", REAL, false},
                  {"rope_type", TEXT, false},
                  {"factor", REAL, false},
                  {"rope_scaling", JSON, false},
                  {"use_cache", SWITCH, false},
                  {"do_sample", SWITCH, true},
                  {"temperature", REAL, true},
                  {"top_p", REAL, true},
                  {"min_p", REAL, true},
                  {"repetition_penalty", REAL, true},
                  {"top_k", WHOLE, true},
                  {"max_new_tokens", WHOLE, true},
                  {0}};

struct editor {
    struct pt_plan *plan;
    cJSON *config, *generation; /* the second is NULL if the output has no such file */
    struct pt_planned_file *generation_file;
    bool changed_generation;
    struct pt_token_listing tokens;
    bool tried_tokens, has_tokens;
    struct pt_key_edit edit;
    const char *name; /* the last part of its key */
};

#define refuse(editor, ...) pt_refuse_edit(&(editor)->edit, PT_BAD_EDIT, __VA_ARGS__)

static const struct pt_vocabulary *vocabulary_of(struct editor *editor)
{
    if (!editor->tried_tokens)
        editor->has_tokens =
            pt_list_tokens(&editor->tokens, editor->plan->pack, pt_embedding_rows(editor->plan));
    editor->tried_tokens = true;
    return editor->has_tokens ? &editor->tokens.reading.vocabulary : NULL;
}

/* generate() stops at the ids of a config, whatever the tokenizer says. */
static void add_stop(struct editor *editor, uint64_t id, const char *text)
{
    struct pt_findings *findings = editor->plan->pack->findings;
    cJSON *inner = cJSON_GetObjectItemCaseSensitive(editor->config, "text_config");
    cJSON *holder =
        editor->generation ? editor->generation
        : pt_config_value(inner, "eos_token_id") && !pt_config_value(editor->config, "eos_token_id")
            ? inner
            : editor->config;
    const cJSON *stated = pt_config_value(holder, "eos_token_id");
    if (pt_setting_lists(stated, id) || pt_setting_count(stated, UINT64_MAX) == id || !holder->child)
        return;
    cJSON *stops = stated ? cJSON_CreateArray() : pt_config_count(id);
    if (stated)
        pt_config_set(findings, stops, NULL, pt_config_count(id));
    for (const cJSON *item = pt_setting_first(stated); item; item = item == stated ? NULL : item->next)
        pt_config_set(findings, stops, NULL, cJSON_Duplicate(item, true));
    pt_config_set(findings, holder, "eos_token_id", stops);
    editor->changed_generation |= holder == editor->generation;
    pt_report(findings, PT_EDITED, editor->generation ? GENERATION_FILE : "config.json", NULL,
              "eos_token_id gains %" PRIu64 ", as the new tokenizer ends a text with \"%.60s\"", id, text);
}

static bool is_in_text(const struct pt_rowless_token *token, const void *text)
{
    return *token->text && strstr(text, token->text);
}

static void check_new_tokenizer(struct editor *editor)
{
    const struct pt_pack *pack = editor->plan->pack;
    struct pt_tokenizer_reading *reading = &editor->tokens.reading;
    if (!vocabulary_of(editor) || !pt_embedding_rows(editor->plan)) {
        if (pack->findings->status != PT_STATUS_ERROR)
            pt_report(pack->findings,
                      editor->tokens.quiet.status == PT_STATUS_DAMAGED ? PT_BAD_TOKENIZER
                                                                       : PT_WRONG_TOKENIZER,
                      NULL, NULL, "the new tokenizer cannot be held against the embedding: %s",
                      editor->tokens.fault ? editor->tokens.fault : "the pack does not show its rows");
        return;
    }
    reading->findings = pack->findings;
    if (!pt_settle_rowless(reading))
        return;
    pt_check_rows_are_used(editor->plan, editor->tokens.count);
    size_t size = 0;
    char *file = pt_has_side(pack, PT_TEMPLATE_FILE) ? pt_load_side(pack, PT_TEMPLATE_FILE, &size) : NULL;
    const char *template = file ? file : pt_json_string(reading->config, "chat_template");
    pt_check_has_row(reading, NULL, "the chat template has", is_in_text, template ? template : "");
    free(file);
    pt_check_borders_have_rows(reading, reading->config, PT_TOKENIZER_CONFIG);
    const char *end = pt_role_text(&reading->vocabulary, PT_EOS);
    if (end && reading->vocabulary.kind != PT_WORDPIECE && pt_has_side(pack, PT_TOKENIZER_CONFIG))
        add_stop(editor, (uint64_t)reading->vocabulary.roles[PT_EOS], end);
}

/* The object that holds the key's last part; NULL if the path leads through anything else. */
static cJSON *find_parent(const struct editor *editor, cJSON *object)
{
    char *rest = pt_arena_string(&editor->plan->arena, editor->edit.key);
    for (const char *part = strsep(&rest, "."); rest; part = strsep(&rest, "."))
        object = cJSON_GetObjectItemCaseSensitive(object, part);
    return cJSON_IsObject(object) ? object : NULL;
}

/* A member of the same name elsewhere in the config is the one that counts. */
/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static void guess_key(const struct editor *editor, const cJSON *object, const char *prefix,
                      struct pt_guess *guess, bool *is_elsewhere)
{
    for (const cJSON *member = cJSON_IsObject(object) ? object->child : NULL; member; member = member->next) {
        const char *path = pt_arena_format(&editor->plan->arena, "%s%s", prefix, member->string);
        const char *inner = path ? pt_arena_format(&editor->plan->arena, "%s.", path) : NULL;
        if (!inner)
            return;
        bool is_same =
            pt_equal(member->string, editor->name) ||
            (pt_equal(editor->name, "rope_scaling") && pt_equal(member->string, "rope_parameters"));
        if (is_same && !*is_elsewhere && !pt_matches_any(path, PT_PATTERNS("vision*", "audio*"))) {
            pt_suggest_word(guess, path);
            *is_elsewhere = true;
        }
        pt_offer_word(guess, path);
        guess_key(editor, member, inner, guess, is_elsewhere);
    }
}

static const struct known_key *find_known(const char *name)
{
    const struct known_key *known = known_keys;
    while (known->name && !pt_equal(known->name, name))
        known++;
    return known->name ? known : NULL;
}

static bool check_new_key(const struct editor *editor, bool has_parent)
{
    struct pt_guess guess = {.typed = editor->edit.key};
    bool is_elsewhere = false;
    guess_key(editor, editor->config, "", &guess, &is_elsewhere);
    guess_key(editor, editor->generation, "", &guess, &is_elsewhere);
    if (!editor->edit.value || !has_parent)
        return refuse(editor, "`packtool measure PACK --metadata` lists the keys.",
                      "config.json has no such %s%s", editor->edit.value ? "object" : "key", guess.question);
    if (pt_matches_any(editor->name, PT_PATTERNS("chat_template", "*_token")))
        return refuse(editor, "Use --chat-template or --tokenizer.",
                      "that is the tokenizer's setting, and --set changes the model's configs");
    bool is_known = find_known(editor->name) != NULL;
    if (is_known && (!is_elsewhere || pt_ends_with(editor->name, "_token_id")))
        return true;
    for (const struct known_key *known = known_keys; known->name && !is_known; known++)
        pt_offer_word(&guess, known->name);
    if (!editor->edit.type)
        return refuse(editor, "To add a key of your own, state its type, as in KEY=str:TEXT or KEY=int:1.",
                      "config.json has no such key%s", guess.question);
    if (!*guess.question)
        return true;
    pt_refuse_edit(&editor->edit, PT_IGNORED_SETTING, "Check the key's spelling.",
                   "config.json has no such key%s", guess.question);
    return editor->plan->pack->findings->policy.allowed[PT_IGNORED_SETTING];
}

static enum kind kind_of(const cJSON *value)
{
    return !value                                          ? UNKNOWN
           : cJSON_IsString(value)                         ? TEXT
           : cJSON_IsBool(value)                           ? SWITCH
           : cJSON_IsArray(value) || cJSON_IsObject(value) ? JSON
           : !cJSON_IsNumber(value)                        ? UNKNOWN
           : strpbrk(value->valuestring, ".eE")            ? REAL
                                                           : WHOLE;
}

static cJSON *read_token_id(struct editor *editor, const char *text, bool is_text)
{
    uint64_t id = 0;
    uint64_t rows = pt_embedding_rows(editor->plan);
    if (is_text || !pt_parse_count(text, 0, UINT64_MAX, &id)) {
        const struct pt_vocabulary *vocabulary = vocabulary_of(editor);
        int64_t found = vocabulary ? pt_find_token(vocabulary, text) : PT_NO_TOKEN;
        if (found != PT_NO_TOKEN)
            return pt_config_count((uint64_t)found);
        refuse(editor, "`packtool measure PACK --metadata` lists the special tokens.",
               "\"%.60s\" is neither an id nor the text of a token", text);
        return NULL;
    }
    if (!rows && vocabulary_of(editor))
        rows = editor->tokens.count;
    if (id < rows)
        return pt_config_count(id);
    refuse(editor, "Ids are counted from 0.", "there is no id %" PRIu64 " among %" PRIu64 " tokens", id,
           rows);
    return NULL;
}

/* Only the ids that end a text may be several. */
static cJSON *read_token_ids(struct editor *editor, const cJSON *parsed)
{
    bool is_text = editor->edit.type && pt_equal(editor->edit.type, "str");
    if (cJSON_IsNull(parsed) && !is_text)
        return cJSON_CreateNull();
    if (is_text || !cJSON_IsArray(parsed) || !parsed->child || !pt_equal(editor->name, "eos_token_id"))
        return read_token_id(editor, editor->edit.value, is_text);
    cJSON *list = cJSON_CreateArray();
    for (const cJSON *item = parsed->child; item; item = item->next) {
        cJSON *id = read_token_id(editor, item->valuestring ? item->valuestring : "", cJSON_IsString(item));
        if (!id || !pt_config_set(editor->plan->pack->findings, list, NULL, id)) {
            cJSON_Delete(list);
            return NULL;
        }
    }
    return list;
}

/* Publishers write some real numbers as whole ones. */
static enum kind choose_kind(const struct editor *editor, const cJSON *old)
{
    const struct known_key *known = find_known(editor->name);
    enum kind kind = known ? known->kind : kind_of(old);
    return kind == WHOLE &&
                   pt_matches_any(editor->name, PT_PATTERNS("*theta", "*factor", "*dropout", "*scale"))
               ? REAL
               : kind;
}

static cJSON *read_value(struct editor *editor, const cJSON *old, const cJSON *parsed)
{
    static const char *const wanted[] = {"a text", "a whole number", "a number", "true or false", "JSON"};
    const char *text = editor->edit.value;
    if (pt_matches_any(editor->name, PT_PATTERNS("*_token_id", "*_token_index")))
        return read_token_ids(editor, parsed);
    enum kind kind = choose_kind(editor, old);
    enum kind stated = TEXT;
    while (editor->edit.type && !pt_equal(type_names[stated], editor->edit.type))
        stated++;
    if (kind == UNKNOWN)
        kind = editor->edit.type ? stated : parsed ? JSON : TEXT;
    if (editor->edit.type && stated != kind && stated != JSON) {
        refuse(editor, "Leave the type out.", "the key's type is %s, not %s", type_names[kind],
               editor->edit.type);
        return NULL;
    }
    if (kind == TEXT && stated != JSON)
        return cJSON_CreateString(text);
    if (kind == SWITCH && pt_matches_any(text, PT_PATTERNS("true", "false")))
        return cJSON_CreateBool(strcasecmp(text, "true") == 0);
    if (kind == REAL && kind_of(parsed) == WHOLE) {
        const char *spelling = pt_arena_format(&editor->plan->arena, "%s.0", parsed->valuestring);
        return spelling ? pt_json_number(spelling) : NULL;
    }
    bool may_be_null = kind == JSON ? !cJSON_IsArray(old) : pt_equal(editor->name, "sliding_window");
    bool fits = kind != JSON ? kind_of(parsed) == kind && isfinite(parsed->valuedouble)
                : pt_equal(editor->name, "rope_scaling")
                    ? cJSON_IsObject(parsed)
                    : parsed && (kind_of(old) != JSON || (parsed->type & 0xFF) == (old->type & 0xFF));
    if (fits || (cJSON_IsNull(parsed) && may_be_null))
        return cJSON_Duplicate(parsed, true);
    refuse(editor, NULL, "it takes %s, not \"%.60s\"",
           cJSON_IsArray(old)    ? "a JSON list"
           : cJSON_IsObject(old) ? "a JSON object"
                                 : wanted[kind],
           text);
    return NULL;
}

static bool describes_tensors(const struct editor *editor, const cJSON *value)
{
    const struct pt_family *family = editor->plan->weights.family;
    const char *name = editor->name;
    if (pt_equal(name, "tie_word_embeddings"))
        return !cJSON_IsFalse(value) || !pt_has_target(editor->plan, PT_PATTERNS("*lm_head.weight"));
    if (pt_matches_any(name, PT_PATTERNS("max_position_embeddings", "n_positions")))
        return pt_has_target(editor->plan,
                             PT_PATTERNS("*position_embeddings.*", "*wpe.*", "*embed_positions.*"));
    if (pt_matches_any(name, PT_PATTERNS("num_experts_per_tok", "num_beams", "*_window_size", "*ngram_size")))
        return false;
    bool does =
        pt_matches_any(name, PT_PATTERNS("model_type", "architectures", "*_size", "*_dim", "*_rank", "num_*",
                                         "n_*", "d_*", "*_bias", "*layer_types", "*_config"));
    for (size_t i = 0; family && i < family->variable_count; i++) {
        const struct pt_variable *setting = &family->variables[i];
        does |= (setting->is_size || setting->switches_rules) && setting->key_in_config &&
                pt_equal(setting->key_in_config, name);
    }
    return does || (pt_equal(name, "id2label") &&
                    pt_has_target(editor->plan, PT_PATTERNS("classifier.*", "score.*")) &&
                    cJSON_GetArraySize(value) != cJSON_GetArraySize(pt_json_member(editor->config, name)));
}

static bool check_value(const struct editor *editor, const cJSON *old, const cJSON *value)
{
    const char *name = editor->name;
    uint64_t experts = editor->plan->weights.family ? editor->plan->weights.model.experts : 0;
    if (cJSON_Compare(old, value, true))
        return true;
    if (cJSON_GetNumberValue(value) <= 0 &&
        pt_matches_any(name, PT_PATTERNS("*max_position_embeddings", "*theta", "*_eps", "*epsilon", "factor",
                                         "sliding_window", "num_experts_per_tok")))
        return refuse(editor, NULL, "it must be above 0");
    if (pt_equal(name, "num_experts_per_tok") && experts && pt_setting_count(value, 0) > experts)
        return refuse(editor, NULL, "the model has only %" PRIu64 " experts", experts);
    if (pt_matches_any(name, PT_PATTERNS("dtype", "torch_dtype")) && value && cJSON_IsString(value) &&
        !pt_is_one_of(value->valuestring, PT_PATTERNS("float16", "bfloat16", "float32")))
        return refuse(editor, NULL, "it takes float16, bfloat16 or float32");
    return !describes_tensors(editor, value) ||
           pt_risk_edit(&editor->edit, "it describes the tensors or the layers");
}

static bool change(struct editor *editor, cJSON *parent, const cJSON *value, const char *file)
{
    struct pt_arena *arena = &editor->plan->arena;
    pt_note_edit(&editor->edit, file, pt_show_edited(pt_json_member(parent, editor->name), arena),
                 pt_show_edited(value, arena));
    pt_config_remove(parent, editor->name);
    return !value || pt_config_set(arena->findings, parent, editor->name, cJSON_Duplicate(value, true));
}

/* generate() goes by generation_config.json, so a key that it has is changed there too. */
static bool apply(struct editor *editor)
{
    const char *dot = strrchr(editor->edit.key, '.');
    editor->name = dot ? dot + 1 : editor->edit.key;
    const struct known_key *known = find_known(editor->edit.key);
    cJSON *parent = find_parent(editor, editor->config);
    const cJSON *stated = pt_json_member(parent, editor->name);
    const cJSON *for_generation = dot ? NULL : pt_json_member(editor->generation, editor->name);
    const cJSON *old = stated ? stated : for_generation;
    bool is_of_generation = known && known->is_of_generation && !stated;
    if (!editor->config->child || (is_of_generation && !editor->generation))
        return refuse(editor, "Put that file beside the weights.", "the output has no %s",
                      editor->config->child ? GENERATION_FILE : "config.json");
    if (!old && !check_new_key(editor, parent != NULL))
        return false;
    cJSON *parsed = editor->edit.value ? pt_parse_edit_value(&editor->edit) : NULL;
    size_t errors = editor->plan->pack->findings->errors;
    cJSON *value = editor->edit.value ? read_value(editor, old, parsed) : NULL;
    if (editor->edit.value && !value && editor->plan->pack->findings->errors == errors)
        pt_report_no_memory(editor->plan->pack->findings);
    bool ok = (value || !editor->edit.value) && check_value(editor, old, value);
    if (ok && (stated || !(for_generation || is_of_generation)))
        ok = change(editor, parent, value, "config.json");
    if (ok && (for_generation || is_of_generation)) {
        ok = change(editor, editor->generation, value, GENERATION_FILE);
        editor->changed_generation = true;
    }
    cJSON_Delete(value);
    cJSON_Delete(parsed);
    return ok;
}

bool pt_edit_configs(struct pt_plan *plan, cJSON *config)
{
    if (!pt_replaces_tokenizer(plan) && !plan->options.edit_count)
        return true;
    struct editor editor = {plan, .config = config};
    for (size_t i = 0; i < plan->files.count; i++) {
        if (pt_equal(plan->files.items[i].name, GENERATION_FILE))
            editor.generation_file = &plan->files.items[i];
    }
    editor.generation = editor.generation_file ? pt_peek_at_side(plan->pack, GENERATION_FILE) : NULL;
    if (pt_replaces_tokenizer(plan))
        check_new_tokenizer(&editor);
    bool ok = true;
    for (size_t i = 0; i < plan->options.edit_count; i++)
        ok &= pt_read_edit(plan, i, type_names, &editor.edit) && apply(&editor);
    if (editor.changed_generation && editor.generation_file) {
        struct pt_text text = {.findings = plan->pack->findings};
        pt_config_print(editor.generation, &text);
        pt_text_free(&editor.generation_file->head);
        *editor.generation_file = (struct pt_planned_file){GENERATION_FILE, text, .size = text.size};
        ok &= !text.failed;
    }
    if (editor.tried_tokens)
        pt_token_listing_free(&editor.tokens);
    cJSON_Delete(editor.generation);
    return ok;
}
