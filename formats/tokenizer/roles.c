
#include "formats/tokenizer/llama_cpp.h"
#include "formats/tokenizer/reading.h"

/* transformers cuts a token that a config names out of any text. `name` is its text, or an object with it. */
static int64_t take_special(struct pt_vocabulary *vocabulary, const cJSON *name)
{
    const char *text = cJSON_IsString(name) ? name->valuestring : pt_json_string(name, "content");
    int64_t id = text && *text ? pt_find_token(vocabulary, text) : PT_NO_TOKEN;
    if (id != PT_NO_TOKEN && vocabulary->tokens[id].type != PT_TOKEN_UNKNOWN)
        vocabulary->tokens[id].type = PT_TOKEN_CONTROL;
    return id;
}

static void take_names(struct pt_vocabulary *vocabulary, const cJSON *config, int64_t *roles)
{
    for (size_t role = 0; role < PT_ROLE_COUNT; role++) {
        if (roles[role] == PT_NO_TOKEN)
            roles[role] = take_special(vocabulary, pt_json_member(config, pt_role_names[role].config_key));
    }
    static const char *const lists[] = {"additional_special_tokens", "extra_special_tokens"};
    for (size_t i = 0; i < PT_COUNT(lists); i++) {
        const cJSON *list = pt_json_member(config, lists[i]);
        for (const cJSON *name = list ? list->child : NULL; name; name = name->next)
            take_special(vocabulary, name);
    }
}

static bool is_start_or_stop(const struct pt_rowless_token *token, const void *config)
{
    bool is = false;
    for (size_t role = PT_BOS; role <= PT_EOS; role++) {
        const cJSON *name = pt_json_member(config, pt_role_names[role].config_key);
        const char *text = cJSON_IsString(name) ? name->valuestring : pt_json_string(name, "content");
        is |= text && pt_equal(text, token->text);
    }
    return is;
}

static bool has_id(const struct pt_rowless_token *token, const void *id)
{
    return token->id == *(const uint64_t *)id;
}

static int64_t if_token(const struct pt_vocabulary *vocabulary, int64_t id)
{
    return id >= 0 && id < vocabulary->count ? id : PT_NO_TOKEN;
}

/* By the tokenizer's configs, then the model's, then the vocabulary's own file. */
static bool name_roles(struct pt_tokenizer_reading *reading)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    cJSON *map = NULL;
    if (!pt_read_small_json(reading, "special_tokens_map.json", &map))
        return false;
    int64_t roles[PT_ROLE_COUNT];
    for (size_t role = 0; role < PT_ROLE_COUNT; role++)
        roles[role] = PT_NO_TOKEN;
    take_names(vocabulary, reading->config, roles);
    take_names(vocabulary, map, roles);
    bool by_config = pt_json_member(reading->config, pt_role_names[PT_EOS].config_key) != NULL;
    pt_check_has_row(reading, by_config ? PT_TOKENIZER_CONFIG : "special_tokens_map.json",
                     "starts or ends a text with", is_start_or_stop, by_config ? reading->config : map);
    cJSON_Delete(map);

    /* The classes for byte-level BPE have this token by default, and vocab.json cannot mark it as special. */
    int64_t end = vocabulary->is_byte_level ? pt_find_token(vocabulary, "<|endoftext|>") : PT_NO_TOKEN;
    if (end != PT_NO_TOKEN) {
        vocabulary->tokens[end].type = PT_TOKEN_CONTROL;
        vocabulary->roles[PT_EOS] = end;
    }
    const char *unknown = pt_json_string(pt_json_member(reading->root, "model"), "unk_token");
    if (unknown)
        vocabulary->roles[PT_UNK] = pt_find_token(vocabulary, unknown);

    const int64_t by_model[] = {[PT_BOS] = reading->request.ids.bos,
                                [PT_EOS] = reading->request.ids.eos,
                                [PT_PAD] = reading->request.ids.pad};
    for (size_t role = 0; role < PT_ROLE_COUNT; role++) {
        if (roles[role] == PT_NO_TOKEN && role < PT_COUNT(by_model))
            roles[role] = if_token(vocabulary, by_model[role]);
        if (roles[role] != PT_NO_TOKEN)
            vocabulary->roles[role] = roles[role];
    }
    return true;
}

/* The tokens that a post-processor puts before a text, or after it. */
struct border {
    size_t count;
    int64_t id;
};

static void add_to_border(const struct pt_vocabulary *vocabulary, struct border *border, const cJSON *id)
{
    uint64_t value = 0;
    border->count++;
    border->id = pt_json_count(id, &value) ? if_token(vocabulary, (int64_t)value) : PT_NO_TOKEN;
}

static void read_template(const struct pt_vocabulary *vocabulary, const cJSON *step, struct border *borders)
{
    const cJSON *single = pt_json_member(step, "single");
    size_t side = PT_BOS;
    for (const cJSON *item = single ? single->child : NULL; item; item = item->next) {
        const char *name = pt_json_string(pt_json_member(item, "SpecialToken"), "id");
        const cJSON *ids =
            name ? pt_json_member(pt_json_member(pt_json_member(step, "special_tokens"), name), "ids") : NULL;
        for (const cJSON *id = ids ? ids->child : NULL; id; id = id->next)
            add_to_border(vocabulary, &borders[side], id);
        side = name ? side : PT_EOS;
    }
}

static bool settle_border(struct pt_tokenizer_reading *reading, enum pt_role role, struct border border)
{
    int64_t *id = &reading->vocabulary.roles[role];
    if (border.count == 1 && *id == PT_NO_TOKEN)
        *id = border.id;
    bool is_role = border.count == 1 && border.id != PT_NO_TOKEN && border.id == *id;
    if (border.count && !is_role)
        pt_report(
            reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
            "its post-processor puts something other than the %s alone %s a text, which llama.cpp cannot",
            pt_role_names[role].config_key, role == PT_BOS ? "before" : "after");
    return is_role;
}

static bool adds_role(struct pt_tokenizer_reading *reading, enum pt_role role, const struct border *border)
{
    const char *key = role == PT_BOS ? "add_bos_token" : "add_eos_token";
    if (!border) {
        bool by_default = role == PT_BOS && !reading->root && !reading->vocabulary.is_byte_level;
        return pt_json_flag(reading->config, key, by_default) &&
               reading->vocabulary.roles[role] != PT_NO_TOKEN;
    }
    bool adds = settle_border(reading, role, *border);
    if (pt_json_flag(reading->config, key, adds) != adds && adds == (border->count > 0))
        pt_report(reading->findings, PT_ASSUMED_SETTING, PT_TOKENIZER_CONFIG, NULL,
                  "%s is %s, but %s's post-processor says otherwise and is followed", key,
                  adds ? "false" : "true", reading->file);
    return adds;
}

static void read_borders(struct pt_tokenizer_reading *reading)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    struct pt_steps steps = pt_steps_of(reading->root, "post_processor");
    struct border borders[2] = {0};
    bool stated = false; /* a step such as ByteLevel says nothing of them */
    for (size_t i = 0; i < steps.count; i++) {
        const cJSON *step = steps.items[i];
        if (pt_step_is(step, "TemplateProcessing")) {
            stated = true;
            read_template(vocabulary, step, borders);
        } else if (pt_step_is(step, "RobertaProcessing") || pt_step_is(step, "BertProcessing")) {
            stated = true;
            add_to_border(vocabulary, &borders[PT_BOS], cJSON_GetArrayItem(pt_json_member(step, "cls"), 1));
            add_to_border(vocabulary, &borders[PT_EOS], cJSON_GetArrayItem(pt_json_member(step, "sep"), 1));
        }
    }
    vocabulary->adds_bos = adds_role(reading, PT_BOS, stated ? &borders[PT_BOS] : NULL);
    vocabulary->adds_eos = adds_role(reading, PT_EOS, stated ? &borders[PT_EOS] : NULL);
}

/* llama.cpp stops at three ids, and at some texts. */
static void add_stop(struct pt_tokenizer_reading *reading, const char *file, const cJSON *item)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    uint64_t id = 0;
    if (!pt_json_count(item, &id))
        return;
    pt_check_has_row(reading, file, "stops at", has_id, &id);
    if (id >= vocabulary->count || !vocabulary->tokens[id].text)
        return;
    static const enum pt_role stops[] = {PT_EOS, PT_EOT, PT_EOM};
    int64_t *vacant = NULL;
    for (size_t i = PT_COUNT(stops); i-- > 0;) {
        if (vocabulary->roles[stops[i]] == (int64_t)id)
            return;
        vacant = vocabulary->roles[stops[i]] == PT_NO_TOKEN ? &vocabulary->roles[stops[i]] : vacant;
    }
    if (vacant != &vocabulary->roles[PT_EOS] && pt_is_known_stop(vocabulary->tokens[id].text))
        return;
    if (vacant)
        *vacant = (int64_t)id;
    else
        pt_report_advised(reading->findings, PT_IGNORED_SETTING,
                          "Give --allow ignored-setting, and give llama.cpp that text with --reverse-prompt.",
                          file, NULL,
                          "GGUF has room for three stop tokens, so llama.cpp may not stop at \"%.60s\"",
                          vocabulary->tokens[id].text);
}

/* generate() goes by generation_config.json, or else by config.json. */
static bool read_stops(struct pt_tokenizer_reading *reading)
{
    const char *file =
        pt_has_side(reading->pack, "generation_config.json") ? "generation_config.json" : "config.json";
    if (!pt_has_side(reading->pack, file))
        return true;
    cJSON *root = pt_parse_side(reading->pack, file, PT_BAD_TOKENIZER);
    const cJSON *stops = pt_json_member(root, "eos_token_id");
    add_stop(reading, file, stops);
    for (const cJSON *item = cJSON_IsArray(stops) ? stops->child : NULL; item; item = item->next)
        add_stop(reading, file, item);
    cJSON_Delete(root);
    return root != NULL;
}

bool pt_read_roles(struct pt_tokenizer_reading *reading)
{
    if (!name_roles(reading))
        return false;
    read_borders(reading);
    if (!read_stops(reading))
        return false;
    if (reading->vocabulary.roles[PT_EOS] == PT_NO_TOKEN)
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "no file names an end-of-text token, so llama.cpp will stop at id %d",
                  reading->vocabulary.is_byte_level ? 11 : 2);
    return true;
}
