#include "formats/tokenizer/reading.h"

/* A config names a token by its text, or by an object that has it. */
static const char *text_in(const cJSON *name)
{
    return cJSON_IsString(name) ? name->valuestring : pt_json_string(name, "content");
}

/* transformers cuts a token that is named so out of any text. */
static int64_t take_special(struct pt_vocabulary *vocabulary, const char *text)
{
    int64_t id = text && *text ? pt_find_token(vocabulary, text) : PT_NO_TOKEN;
    if (id != PT_NO_TOKEN && vocabulary->tokens[id].type != PT_TOKEN_UNKNOWN)
        vocabulary->tokens[id].type = PT_TOKEN_CONTROL;
    return id;
}

static void take_names(struct pt_vocabulary *vocabulary, const cJSON *config, int64_t *roles)
{
    for (size_t role = 0; role < PT_ROLE_COUNT; role++) {
        bool is_cls = role == PT_BOS && vocabulary->kind == PT_WORDPIECE;
        const cJSON *name = pt_json_member(config, is_cls ? "cls_token" : pt_role_names[role].config_key);
        if (roles[role] == PT_NO_TOKEN)
            roles[role] = take_special(vocabulary, text_in(name));
    }
    static const char *const lists[] = {"additional_special_tokens", "extra_special_tokens"};
    for (size_t i = 0; i < PT_COUNT(lists); i++) {
        const cJSON *list = pt_json_member(config, lists[i]);
        for (const cJSON *name = list ? list->child : NULL; name; name = name->next)
            take_special(vocabulary, text_in(name));
    }
}

static bool is_start_or_stop(const struct pt_rowless_token *token, const void *config)
{
    bool is = false;
    for (size_t role = PT_BOS; role <= PT_EOS; role++) {
        const char *text = text_in(pt_json_member(config, pt_role_names[role].config_key));
        is |= text && pt_equal(text, token->text);
    }
    return is;
}

void pt_check_borders_have_rows(const struct pt_tokenizer_reading *reading, const cJSON *config,
                                const char *file)
{
    pt_check_has_row(reading, file, "starts or ends a text with", is_start_or_stop, config);
}

static int64_t if_token(const struct pt_vocabulary *vocabulary, int64_t id)
{
    return id >= 0 && id < vocabulary->count ? id : PT_NO_TOKEN;
}

/* By the tokenizer's configs, then by its class. */
static bool name_roles(struct pt_tokenizer_reading *reading, int64_t *roles)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    cJSON *map = NULL;
    if (!pt_read_small_json(reading, "special_tokens_map.json", &map))
        return false;
    for (size_t role = 0; role < PT_ROLE_COUNT; role++)
        roles[role] = PT_NO_TOKEN;
    take_names(vocabulary, reading->config, roles);
    take_names(vocabulary, map, roles);
    bool by_config = pt_json_member(reading->config, pt_role_names[PT_EOS].config_key) != NULL;
    pt_check_borders_have_rows(reading, by_config ? reading->config : map,
                               by_config ? PT_TOKENIZER_CONFIG : "special_tokens_map.json");
    cJSON_Delete(map);
    for (size_t role = 0; role < PT_ROLE_COUNT; role++) {
        if (roles[role] == PT_NO_TOKEN)
            roles[role] = take_special(vocabulary, reading->class->tokens[role]);
    }
    /* WordPiece puts CLS and SEP round a text, and llama.cpp knows them as BOS and EOS. */
    if (vocabulary->kind == PT_WORDPIECE)
        roles[PT_EOS] = roles[PT_SEP];
    return true;
}

/* The tokens that a post-processor puts in one place, and the last of them. */
struct border {
    size_t count;
    int64_t id;
};

/* Before a text, after it, and between the two of a pair. */
struct borders {
    bool are_stated; /* a step such as ByteLevel says nothing of them */
    struct border before, after, between;
};

static void add_to_border(const struct pt_vocabulary *vocabulary, struct border *border, const cJSON *id)
{
    uint64_t value = 0;
    border->count++;
    border->id = pt_json_count(id, &value) ? if_token(vocabulary, (int64_t)value) : PT_NO_TOKEN;
}

/* `places` are for the tokens before the template's first text and after it. Any after a second are skipped.
 */
static void read_template(const struct pt_vocabulary *vocabulary, const cJSON *step, const char *key,
                          struct border *const places[2])
{
    const cJSON *items = pt_json_member(step, key);
    size_t place = 0;
    for (const cJSON *item = items ? items->child : NULL; item && place < 2; item = item->next) {
        const char *name = pt_json_string(pt_json_member(item, "SpecialToken"), "id");
        const cJSON *ids =
            name ? pt_json_member(pt_json_member(pt_json_member(step, "special_tokens"), name), "ids") : NULL;
        for (const cJSON *id = ids ? ids->child : NULL; id; id = id->next)
            add_to_border(vocabulary, places[place], id);
        place += !name;
    }
}

static struct borders read_borders(const struct pt_tokenizer_reading *reading)
{
    const struct pt_vocabulary *vocabulary = &reading->vocabulary;
    struct pt_steps steps = pt_steps_of(reading->root, "post_processor");
    struct borders borders = {0};
    for (size_t i = 0; i < steps.count; i++) {
        const cJSON *step = steps.items[i];
        bool is_roberta = pt_step_is(step, "RobertaProcessing");
        if (pt_step_is(step, "TemplateProcessing")) {
            borders.are_stated = true;
            read_template(vocabulary, step, "single",
                          (struct border *const[]){&borders.before, &borders.after});
            read_template(vocabulary, step, "pair",
                          (struct border *const[]){&(struct border){0}, &borders.between});
        } else if (is_roberta || pt_step_is(step, "BertProcessing")) {
            borders.are_stated = true;
            add_to_border(vocabulary, &borders.before, cJSON_GetArrayItem(pt_json_member(step, "cls"), 1));
            add_to_border(vocabulary, &borders.after, cJSON_GetArrayItem(pt_json_member(step, "sep"), 1));
            borders.between = (struct border){is_roberta ? 2 : 1, borders.after.id};
        }
    }
    return borders;
}

static int64_t lone_token(struct border border)
{
    return border.count == 1 ? border.id : PT_NO_TOKEN;
}

/* llama.cpp adds only BOS and EOS, so the post-processor's tokens take those roles. Another EOS is still a
 * stop token. */
static void take_borders(struct pt_tokenizer_reading *reading, const struct borders *borders, int64_t *roles)
{
    bool is_wordpiece = reading->vocabulary.kind == PT_WORDPIECE;
    if (lone_token(borders->before) != PT_NO_TOKEN && (roles[PT_BOS] == PT_NO_TOKEN || is_wordpiece))
        roles[PT_BOS] = borders->before.id;
    if (lone_token(borders->after) == PT_NO_TOKEN || borders->after.id == roles[PT_EOS])
        return;
    if (is_wordpiece)
        roles[PT_SEP] = borders->after.id;
    else
        reading->displaced_eos = roles[PT_EOS];
    roles[PT_EOS] = borders->after.id;
}

static bool needs_unknown(const struct pt_vocabulary *vocabulary)
{
    return vocabulary->kind == PT_WORDPIECE || vocabulary->kind == PT_UNIGRAM;
}

/* What is still unnamed goes by the model's config, then by the vocabulary's own file. */
static void settle_roles(struct pt_tokenizer_reading *reading, int64_t *roles)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    /* The classes for byte-level BPE have this token by default, and vocab.json cannot mark it as special. */
    int64_t end = vocabulary->kind == PT_BYTE_BPE ? take_special(vocabulary, "<|endoftext|>") : PT_NO_TOKEN;
    if (end != PT_NO_TOKEN)
        vocabulary->roles[PT_EOS] = end;
    const char *unknown = pt_json_string(pt_json_member(reading->root, "model"), "unk_token");
    if (unknown)
        vocabulary->roles[PT_UNK] = pt_find_token(vocabulary, unknown);
    /* The file's own is what a text gets, whichever a config names. */
    if (needs_unknown(vocabulary) && vocabulary->roles[PT_UNK] != PT_NO_TOKEN)
        roles[PT_UNK] = vocabulary->roles[PT_UNK];

    const int64_t by_model[] = {[PT_BOS] = reading->request.ids.bos,
                                [PT_EOS] = reading->request.ids.eos,
                                [PT_PAD] = reading->request.ids.pad};
    for (size_t role = 0; role < PT_ROLE_COUNT; role++) {
        /* BERT's configs have ids for BOS and EOS that mean nothing. */
        bool is_idle = vocabulary->kind == PT_WORDPIECE && role != PT_PAD;
        if (roles[role] == PT_NO_TOKEN && role < PT_COUNT(by_model) && !is_idle)
            roles[role] = if_token(vocabulary, by_model[role]);
        if (roles[role] != PT_NO_TOKEN)
            vocabulary->roles[role] = roles[role];
    }
}

static bool adds_role(const struct pt_tokenizer_reading *reading, enum pt_role role,
                      const struct borders *borders, bool by_default)
{
    const char *key = role == PT_BOS ? "add_bos_token" : "add_eos_token";
    int64_t id = reading->vocabulary.roles[role];
    if (!borders->are_stated)
        return pt_json_flag(reading->config, key, by_default) && id != PT_NO_TOKEN;
    struct border border = role == PT_BOS ? borders->before : borders->after;
    bool adds = id != PT_NO_TOKEN && lone_token(border) == id;
    if (border.count && !adds)
        pt_report(
            reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
            "its post-processor puts something other than the %s alone %s a text, which llama.cpp cannot",
            pt_role_names[role].config_key, role == PT_BOS ? "before" : "after");
    else if (pt_json_flag(reading->config, key, adds) != adds)
        pt_report(reading->findings, PT_ASSUMED_SETTING, PT_TOKENIZER_CONFIG, NULL,
                  "%s is %s, but %s's post-processor says otherwise and is followed", key,
                  adds ? "false" : "true", reading->file);
    return adds;
}

/* Between the texts of a pair, llama.cpp puts any EOS and then SEP if it is asked to. */
static bool adds_separator(struct pt_tokenizer_reading *reading, const struct borders *borders)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    int64_t *separator = &vocabulary->roles[PT_SEP];
    if (!borders->are_stated)
        return reading->class->adds_sep && *separator != PT_NO_TOKEN;
    struct border between = borders->between;
    if (between.count != 1U + vocabulary->adds_eos || between.id == PT_NO_TOKEN)
        return false;
    if (*separator == PT_NO_TOKEN && vocabulary->adds_eos && between.id == vocabulary->roles[PT_EOS])
        *separator = between.id;
    return between.id == *separator;
}

/* Without a key for it, llama.cpp would give a fixed id for all that it cannot spell. */
static bool settle_unknown(struct pt_tokenizer_reading *reading)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    if (!needs_unknown(vocabulary))
        return true;
    const int64_t *roles = vocabulary->roles;
    if (roles[PT_UNK] == PT_NO_TOKEN || !vocabulary->tokens[roles[PT_UNK]].text)
        return pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL, "lacks its unknown token");
    if (vocabulary->kind == PT_UNIGRAM && pt_is_added(&vocabulary->tokens[roles[PT_UNK]]))
        vocabulary->tokens[roles[PT_UNK]].type = PT_TOKEN_UNKNOWN;
    return true;
}

bool pt_read_roles(struct pt_tokenizer_reading *reading)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    int64_t roles[PT_ROLE_COUNT];
    if (!name_roles(reading, roles))
        return false;
    struct borders borders = read_borders(reading);
    take_borders(reading, &borders, roles);
    settle_roles(reading, roles);
    vocabulary->adds_bos =
        adds_role(reading, PT_BOS, &borders, vocabulary->adds_bos || reading->class->adds_bos);
    vocabulary->adds_eos = adds_role(reading, PT_EOS, &borders, reading->class->adds_eos);
    vocabulary->adds_sep = adds_separator(reading, &borders);
    return settle_unknown(reading);
}
