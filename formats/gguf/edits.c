/* --set and --unset for a GGUF output. */
#include "formats/gguf/edits.h"

#include <errno.h>
#include <float.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "base/spelling.h"
#include "formats/gguf/head_keys.h"
#include "formats/gguf/key_values.h"
#include "formats/gguf/known_keys.h"
#include "formats/tokenizer/template_syntax.h"

#define LIST_THE_KEYS "`packtool measure PACK --metadata` lists the keys."

struct editor {
    struct pt_key_edit edit;
    struct pt_plan *plan;
    struct pt_gguf_keys *keys;
    const char *architecture;
    const char *own; /* the rest of a key under the architecture; else NULL */
    bool exists, is_known, is_list;
    struct pt_gguf_value old;
    enum pt_gguf_kind kind;
    struct pt_gguf_keys made; /* the new key alone */
};

#define refuse(editor, ...) pt_refuse_edit(&(editor)->edit, PT_BAD_EDIT, __VA_ARGS__)

static bool is_real(enum pt_gguf_kind kind)
{
    return kind == PT_GGUF_F32 || kind == PT_GGUF_F64;
}

static bool is_whole(enum pt_gguf_kind kind)
{
    return pt_gguf_width(kind) > 0 && !is_real(kind) && kind != PT_GGUF_BOOL;
}

static bool holds_token_ids(const char *key)
{
    return fnmatch("tokenizer.*_token_id", key, 0) == 0 || pt_equal(key, "tokenizer.ggml.suppress_tokens");
}

static bool check_is_free(const struct editor *editor)
{
    static const struct {
        const char *pattern, *advice;
    } fixed[] = {
        {"general.architecture", "The tensors' names and the other keys are those of this architecture."},
        {"general.type", "The tensors decide what kind of file it is."},
        {"adapter.type", "The tensors decide what kind of file it is."},
        {"general.alignment", "packtool aligns tensors to 32 bytes, which needs no key."},
        {"general.file_type", "It follows from the tensors' types, which --type changes."},
        {"general.quantization_version", "It follows from the tensors' types, which --type changes."},
        {"split.*", "Use --split-size."},
        {PT_TEMPLATE_KEY "s", "Set or unset " PT_TEMPLATE_KEY ".NAME, and the list follows."},
        {"tokenizer.ggml.model", "Use --tokenizer or --no-tokenizer."},
        {PT_TOKENS_KEY, "Use --tokenizer or --no-tokenizer."},
        {"tokenizer.ggml.token_type*", "Use --tokenizer or --no-tokenizer."},
        {"tokenizer.ggml.scores", "Use --tokenizer or --no-tokenizer."},
        {"tokenizer.ggml.merges", "Use --tokenizer or --no-tokenizer."},
        {"tokenizer.ggml.precompiled_charsmap", "Use --tokenizer or --no-tokenizer."}};
    for (size_t i = 0; i < PT_COUNT(fixed); i++) {
        if (fnmatch(fixed[i].pattern, editor->edit.key, 0) == 0)
            return refuse(editor, fixed[i].advice, "the key cannot be changed on its own");
    }
    if (editor->plan->options.pre && pt_equal(editor->edit.key, PT_PRE_KEY))
        return refuse(editor, "Give only one of them.", "--pre sets that key too");
    return !editor->plan->options.chat_template || !pt_equal(editor->edit.key, PT_TEMPLATE_KEY) ||
           refuse(editor, "Give only one of them.", "--chat-template sets that key too");
}

static void offer_key(struct pt_guess *guess, const char *key)
{
    size_t length = strlen(key);
    size_t typed = strlen(guess->typed);
    if (length > typed && key[length - typed - 1] == '.' && pt_ends_with(key, guess->typed) &&
        (guess->distance > 0 || !*guess->question))
        pt_suggest_word(guess, key);
    pt_offer_word(guess, key);
}

/* Among the well-known keys, or else among the file's. */
static void guess_key(const struct editor *editor, bool among_known, struct pt_guess *guess)
{
    static const char *const of_transformers[][2] = {
        {"max_position_embeddings", "context_length"},
        {"rope_theta", "rope.freq_base"},
        {"temperature", "general.sampling.temp"},
        {"repetition_penalty", "general.sampling.penalty_repeat"},
        {"pad_token_id", "tokenizer.ggml.padding_token_id"}};
    for (size_t i = 0; i < PT_COUNT(of_transformers); i++) {
        const char *key = of_transformers[i][1];
        if (!pt_equal(guess->typed, of_transformers[i][0]))
            continue;
        pt_suggest_word(
            guess, pt_find_known_key(key, NULL) ? key : pt_architecture_key(editor->architecture, key).text);
        return;
    }
    for (const struct pt_known_key *known = pt_known_keys; among_known && known->name; known++) {
        struct pt_rule_name whole = pt_architecture_key(editor->architecture, known->name);
        const char *after_prefix = strchr(guess->typed, '.');
        if (known->is_under_architecture && after_prefix && pt_equal(after_prefix + 1, known->name))
            pt_suggest_word(guess, whole.text);
        else if (!strchr(known->name, '*'))
            offer_key(guess, known->is_under_architecture ? whole.text : known->name);
    }
    for (size_t i = 0; !among_known && i < editor->keys->starts.count; i++) {
        const char *key = pt_copy_gguf_string(&editor->plan->arena, pt_gguf_key_at(editor->keys, i).name);
        if (key)
            offer_key(guess, key);
    }
}

static bool refuse_unknown(const struct editor *editor)
{
    struct pt_guess guess = {.typed = editor->edit.key};
    guess_key(editor, false, &guess);
    if (!editor->edit.value)
        return refuse(editor, LIST_THE_KEYS, "the output has no such key%s", guess.question);
    guess_key(editor, true, &guess);
    return refuse(
        editor,
        "To add a key of your own, give it a prefix and a type, as in my.key=str:TEXT or my.key=int:1.",
        "the output has no such key, and it is no well-known one%s", guess.question);
}

/* A stated type does not make a mistyped key work. */
static bool check_new_key(const struct editor *editor)
{
    struct pt_guess guess = {.typed = editor->edit.key};
    guess_key(editor, true, &guess);
    const char *key = editor->edit.key;
    if (key[strspn(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-")] ||
        strlen(key) > PT_LONGEST_WORD)
        return refuse(editor, NULL, "a new key has at most %d letters, digits, dots, dashes and underscores",
                      PT_LONGEST_WORD);
    if (!*guess.question && strchr(key, '.') && !pt_after_prefix(key, "tokenizer.") &&
        !pt_after_prefix(key, "general.sampling."))
        return true;
    pt_refuse_edit(&editor->edit, PT_IGNORED_SETTING, "Check the key's spelling.",
                   "packtool knows of no such key that llama.cpp reads%s", guess.question);
    return editor->plan->pack->findings->policy.allowed[PT_IGNORED_SETTING];
}

static bool choose_kind(struct editor *editor)
{
    const char *type = editor->edit.type;
    const struct pt_known_key *known = pt_find_known_key(editor->edit.key, editor->own);
    editor->is_known = known != NULL;
    if (!known && !editor->exists && !type)
        return refuse_unknown(editor);
    enum pt_gguf_kind stated = PT_GGUF_U8;
    while (type && stated < PT_GGUF_KIND_COUNT && !pt_equal(type, pt_gguf_type_names[stated]))
        stated++;
    bool any_whole = type && pt_equal(type, "int");
    bool any_real = type && pt_equal(type, "float");
    if (!known && !editor->exists) {
        editor->is_list = stated == PT_GGUF_ARRAY;
        editor->kind = editor->is_list ? PT_GGUF_STRING
                       : any_whole     ? (*editor->edit.value == '-' ? PT_GGUF_I32 : PT_GGUF_U32)
                       : any_real      ? PT_GGUF_F32
                                       : stated;
        return check_new_key(editor);
    }
    /* llama.cpp fails on a well-known key of another kind, so setting one mends it. */
    editor->is_list = known ? known->is_list : editor->old.is_array;
    editor->kind = known ? known->kind : editor->old.kind;
    enum pt_gguf_kind whole = editor->is_list ? PT_GGUF_ARRAY : editor->kind;
    return !type || stated == whole || (any_whole && is_whole(whole)) || (any_real && is_real(whole)) ||
           (stated == PT_GGUF_STRING && holds_token_ids(editor->edit.key)) ||
           refuse(editor, "Leave the type out.", "the key's type is %s, not %s", pt_gguf_type_names[whole],
                  type);
}

static bool append_token_id(struct editor *editor, const char *text, bool is_text)
{
    struct pt_gguf_value tokens = {.left = pt_embedding_rows(editor->plan)};
    struct pt_gguf_value stated;
    if (pt_gguf_find(editor->keys, PT_TOKENS_KEY, &stated))
        tokens = stated;
    uint64_t id = 0;
    int64_t found = pt_gguf_token_id(editor->keys, text);
    if (is_text || !pt_parse_count(text, 0, UINT64_MAX, &id)) {
        if (found == PT_NO_TOKEN)
            return refuse(editor, "`packtool measure PACK --metadata` lists the special tokens.",
                          "\"%.60s\" is neither an id nor the text of a token", text);
        id = (uint64_t)found;
    }
    pt_gguf_append_number(&editor->made.bytes, editor->kind, (double)id);
    return id < tokens.left || refuse(editor, "Ids are counted from 0.",
                                      "there is no id %" PRIu64 " among %" PRIu64 " tokens", id, tokens.left);
}

static bool append_whole(struct editor *editor, const char *text)
{
    unsigned bits = 8 * pt_gguf_width(editor->kind);
    bool is_signed = *pt_gguf_type_names[editor->kind] == 'i';
    bool is_negative = is_signed && *text == '-';
    const char *digits = text + is_negative;
    uint64_t most = UINT64_MAX >> (64 - bits + is_signed);
    errno = 0;
    uint64_t size = strtoull(digits, NULL, 10);
    if (!*digits || digits[strspn(digits, "0123456789")] || errno || size > most + is_negative)
        return refuse(editor, NULL,
                      "it takes a whole number from %s%" PRIu64 " to %" PRIu64 ", not \"%.60s\"",
                      is_signed ? "-" : "", is_signed ? most + 1 : 0, most, text);
    pt_text_append(&editor->made.bytes, &(uint64_t){is_negative ? 0 - size : size}, bits / 8);
    return true;
}

static bool append_item(struct editor *editor, const char *text, bool is_text)
{
    char *rest = NULL;
    double number = strtod(text, &rest);
    if (editor->kind == PT_GGUF_STRING) {
        pt_gguf_append_text(&editor->made.bytes, text);
        return true;
    }
    if (is_whole(editor->kind))
        return holds_token_ids(editor->edit.key) ? append_token_id(editor, text, is_text)
                                                 : append_whole(editor, text);
    if (editor->kind == PT_GGUF_BOOL) {
        number = strcasecmp(text, "true") == 0;
        if (number == 0 && strcasecmp(text, "false") != 0)
            return refuse(editor, NULL, "it takes true or false, not \"%.60s\"", text);
    } else if (rest == text || *rest ||
               !(fabs(number) <= (editor->kind == PT_GGUF_F32 ? FLT_MAX : DBL_MAX))) {
        return refuse(editor, NULL, "it takes a finite number, not \"%.60s\"", text);
    }
    pt_gguf_append_number(&editor->made.bytes, editor->kind, number);
    return true;
}

/* JSON, or items with commas between them. */
static cJSON *parse_list(const struct editor *editor)
{
    if (*editor->edit.value == '[')
        return pt_parse_edit_value(&editor->edit);
    cJSON *list = cJSON_CreateArray();
    for (char *rest = pt_arena_string(&editor->plan->arena, editor->edit.value); rest;) {
        char *item = strsep(&rest, ",");
        item += strspn(item, " ");
        for (size_t length = strlen(item); length && item[length - 1] == ' '; length--)
            item[length - 1] = '\0';
        bool is_count = editor->kind != PT_GGUF_STRING && pt_parse_count(item, 0, UINT64_MAX, &(uint64_t){0});
        if (*item)
            pt_config_set(editor->plan->pack->findings, list, NULL,
                          is_count ? pt_json_number(item) : cJSON_CreateString(item));
    }
    return list;
}

static bool make_key(struct editor *editor)
{
    if (!editor->is_list) {
        pt_gguf_begin_key(&editor->made, editor->edit.key, editor->kind);
        return append_item(editor, editor->edit.value,
                           editor->edit.type && pt_equal(editor->edit.type, "str"));
    }
    cJSON *list = parse_list(editor);
    bool ok = list && list->child && editor->kind != PT_GGUF_ARRAY;
    for (const cJSON *item = ok ? list->child : NULL; item; item = item->next)
        ok &= item->valuestring || cJSON_IsBool(item);
    if (ok)
        pt_gguf_put_array(&editor->made, editor->edit.key, editor->kind, (uint64_t)cJSON_GetArraySize(list));
    else
        refuse(editor, "To remove the key, use --unset.", "it takes a list of %s, as A,B or [\"A\", \"B\"]",
               pt_gguf_type_names[editor->kind]);
    for (const cJSON *item = ok ? list->child : NULL; ok && item; item = item->next)
        ok = append_item(editor,
                         item->valuestring    ? item->valuestring
                         : cJSON_IsTrue(item) ? "true"
                                              : "false",
                         cJSON_IsString(item));
    cJSON_Delete(list);
    return ok;
}

/* What llama.cpp would not load, or would compute nothing sensible with. */
static bool check_setting(const struct editor *editor, double number)
{
    static const char *const positive[] = {"*context_length",     "rope.freq_base*",          "*epsilon",
                                           "rope.scaling.factor", "attention.sliding_window", NULL};
    static const char *const scalings[] = {"none", "linear", "yarn", "longrope", NULL};
    enum { POOLING_RANK = 4 };
    const char *own = editor->own;
    double experts = 0;
    pt_gguf_get_number(editor->keys, pt_architecture_key(editor->architecture, "expert_count").text,
                       &experts);
    if (pt_matches_any(own, positive) && !(number > 0))
        return refuse(editor, NULL, "it must be above 0");
    if (pt_equal(own, "rope.scaling.type") && !pt_is_one_of(editor->edit.value, scalings))
        return refuse(editor, NULL, "it takes none, linear, yarn or longrope");
    if (pt_equal(own, "expert_used_count") && (number < 1 || number > experts))
        return refuse(editor, NULL, "it must be from 1 to the %.0f experts that the model has", experts);
    if (pt_equal(own, "pooling_type") && number > POOLING_RANK)
        return refuse(editor, NULL,
                      "it takes 0 (none), 1 (mean), 2 (first token), 3 (last token) or 4 (rank)");
    if (pt_equal(own, "pooling_type") && number == POOLING_RANK &&
        !pt_has_target(editor->plan, PT_PATTERNS("cls.*")))
        return pt_risk_edit(&editor->edit, "the model has no head to rank with");
    return true;
}

/* Most keys under the architecture give the tensors' shapes or the layers' kinds. */
static bool check_architecture(const struct editor *editor, struct pt_gguf_value made)
{
    static const char *const optional[] = {"rope.scaling.*",
                                           "rope.scale_linear",
                                           "rope.freq_base*",
                                           "pooling_type",
                                           "attention.causal",
                                           "*softcapping",
                                           NULL};
    static const char *const adjustable[] = {"attention.sliding_window", "expert_used_count",
                                             "expert_weights_norm", "classifier.output_labels", NULL};
    const char *own = editor->own;
    if (!editor->edit.value)
        return pt_matches_any(own, optional) || pt_risk_edit(&editor->edit, "the model needs that key");
    if (pt_equal(own, "context_length") && pt_has_target(editor->plan, PT_PATTERNS("position_embd.*")))
        return pt_risk_edit(&editor->edit, "it counts the rows of the table of positions");
    bool is_free = editor->is_known || (editor->exists && made.left == editor->old.left &&
                                        (is_real(editor->kind) || pt_is_one_of(own, adjustable)));
    if (!is_free)
        return pt_risk_edit(&editor->edit, editor->exists ? "it describes the tensors or the layers"
                                                          : "packtool does not know its type or its effect");
    double number = 0;
    pt_gguf_next_number(&made, &number);
    return check_setting(editor, number);
}

static bool check_tokenizer(const struct editor *editor)
{
    const char *value = editor->edit.value;
    if (!pt_gguf_has(editor->keys, PT_TOKENS_KEY) && value)
        return refuse(editor, "Give one with --tokenizer.", "the output has no tokenizer");
    if (pt_equal(editor->edit.key, PT_PRE_KEY) && !value)
        return pt_risk_edit(&editor->edit, "the tokenizer needs that key");
    if (pt_equal(editor->edit.key, PT_PRE_KEY))
        pt_check_new_pre(editor->keys, value);
    if (value && pt_equal(editor->edit.key, PT_RERANK_KEY))
        return (strstr(value, "{query}") && strstr(value, "{document}")) ||
               refuse(editor, "A reranker's prompt is a plain text, and no Jinja template.",
                      "the value must have {query} and {document} in it");
    /* A word names one of llama.cpp's own templates. */
    bool is_word = value && *value && !value[strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789-")];
    const char *fault = value && !is_word && pt_after_prefix(editor->edit.key, PT_TEMPLATE_KEY)
                            ? pt_find_template_fault(value)
                            : NULL;
    return !fault || refuse(editor, "For a file, use --chat-template FILE.", "the value %s", fault);
}

static const char *show_key(const struct editor *editor)
{
    struct pt_gguf_value value;
    if (!pt_gguf_find(editor->keys, editor->edit.key, &value))
        return NULL;
    cJSON *json = pt_gguf_value_as_json(value, editor->plan->pack->findings);
    const char *shown = pt_show_edited(json, &editor->plan->arena);
    cJSON_Delete(json);
    return shown;
}

static bool is_unchanged(const struct editor *editor)
{
    const struct pt_text *made = &editor->made.bytes;
    const char *start = editor->exists ? editor->old.name.data - sizeof(uint64_t) : NULL;
    const struct pt_text *all = &editor->keys->bytes;
    return start && made->size > 0 && made->size <= (size_t)(all->data + all->size - start) &&
           memcmp(start, made->data, made->size) == 0;
}

static bool apply(struct editor *editor)
{
    const struct pt_key_edit *edit = &editor->edit;
    const char *own = pt_after_prefix(edit->key, editor->architecture);
    editor->own = own && *own == '.' ? own + 1 : NULL;
    editor->exists = pt_gguf_find(editor->keys, edit->key, &editor->old);
    if (!check_is_free(editor) ||
        !(edit->value ? choose_kind(editor) && make_key(editor) : editor->exists || refuse_unknown(editor)) ||
        editor->made.bytes.failed)
        return false;
    struct pt_gguf_value made = edit->value ? pt_gguf_key_at(&editor->made, 0) : editor->old;
    if (!is_unchanged(editor) && ((editor->own && !check_architecture(editor, made)) ||
                                  (pt_after_prefix(edit->key, "tokenizer.") && !check_tokenizer(editor))))
        return false;
    const char *before = show_key(editor);
    bool renames = pt_equal(edit->key, "general.name") && pt_gguf_has(editor->keys, PT_TOKENS_KEY);
    bool as_phi3 = renames && pt_is_named_as_phi3(editor->keys);
    pt_gguf_replace_key(editor->keys, edit->key, &editor->made);
    if (renames && pt_name_for_tokenizer(editor->keys, as_phi3))
        pt_report(editor->plan->pack->findings, PT_ASSUMED_SETTING, NULL, NULL,
                  "llama.cpp tokenizes as for Phi-3 if general.name says so, and the name was made to agree "
                  "with the tokenizer");
    pt_note_edit(edit, NULL, before, show_key(editor));
    return true;
}

/* Keys that need each other, where an edit touched one of them. */
static void check_pairs(const struct pt_plan *plan, const struct pt_gguf_keys *keys, const char *architecture)
{
    struct pt_rule_name type = pt_architecture_key(architecture, "rope.scaling.type");
    struct pt_rule_name factor = pt_architecture_key(architecture, "rope.scaling.factor");
    const char *const pairs[][2] = {{"tokenizer.ggml.add_bos_token", "tokenizer.ggml.bos_token_id"},
                                    {"tokenizer.ggml.add_eos_token", "tokenizer.ggml.eos_token_id"},
                                    {type.text, factor.text}};
    for (size_t i = 0; i < PT_COUNT(pairs); i++) {
        double is_on = 0;
        struct pt_gguf_string word;
        pt_gguf_get_number(keys, pairs[i][0], &is_on);
        if (pt_gguf_get_string(keys, pairs[i][0], &word))
            is_on = pt_gguf_string_is(word, "linear") || pt_gguf_string_is(word, "yarn");
        if (is_on != 0 && !pt_gguf_has(keys, pairs[i][1]) &&
            (pt_is_edited(plan, pairs[i][0]) || pt_is_edited(plan, pairs[i][1])))
            pt_report_advised(plan->pack->findings, PT_BAD_EDIT, "Set that key too.", NULL, NULL,
                              "%s needs %s", pairs[i][0], pairs[i][1]);
    }
}

bool pt_edit_gguf_keys(struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    struct pt_gguf_string stated = {"", 0};
    pt_gguf_get_string(keys, "general.architecture", &stated);
    const char *architecture = pt_copy_gguf_string(&plan->arena, stated);
    bool ok = architecture != NULL;
    for (size_t i = 0; architecture && !keys->bytes.failed && i < plan->options.edit_count; i++) {
        struct editor editor = {.plan = plan,
                                .keys = keys,
                                .architecture = architecture,
                                .made.bytes.findings = plan->pack->findings};
        bool is_applied = pt_read_edit(plan, i, pt_gguf_type_names, &editor.edit) && apply(&editor);
        if (is_applied && !keys->bytes.failed && pt_after_prefix(editor.edit.key, PT_TEMPLATE_KEY "."))
            pt_gguf_list_templates(keys);
        pt_gguf_keys_free(&editor.made);
        ok &= is_applied;
    }
    if (ok && !keys->bytes.failed)
        check_pairs(plan, keys, architecture);
    return ok && !keys->bytes.failed;
}
