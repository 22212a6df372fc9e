/* Writes a vocabulary as the files that transformers loads. */
#include "formats/gguf/gguf.h"

#include "formats/tokenizer/llama_cpp.h"

/* Writes JSON that is given with ' for ". */
static void put_literal(struct pt_json_writer *json, const char *literal)
{
    if (json->needs_comma)
        pt_text_add(&json->text, ",");
    for (; *literal; literal++)
        pt_text_append(&json->text, *literal == '\'' ? "\"" : literal, 1);
    json->needs_comma = true;
}

static void put_added_tokens(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary)
{
    pt_json_open_array(json, "added_tokens");
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        const struct pt_token *token = &vocabulary->tokens[id];
        if (!pt_is_added(token))
            continue;
        pt_json_open_object(json, NULL);
        pt_json_put_count(json, "id", id);
        pt_json_put_string(json, "content", token->text);
        put_literal(json, "'single_word':false,'lstrip':false");
        pt_json_put_bool(json, "rstrip", token->strips_right);
        pt_json_put_bool(json, "normalized", false);
        pt_json_put_bool(json, "special", token->type != PT_TOKEN_USER_DEFINED);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
}

static void open_step(struct pt_json_writer *json, const char *key, const char *type)
{
    pt_json_open_object(json, key);
    pt_json_put_string(json, "type", type);
}

static void open_sequence(struct pt_json_writer *json, const char *stage, const char *list)
{
    open_step(json, stage, "Sequence");
    pt_json_open_array(json, list);
}

static void close_sequence(struct pt_json_writer *json)
{
    pt_json_close_array(json);
    pt_json_close_object(json);
}

static void put_byte_level(struct pt_json_writer *json, const char *key, bool use_regex)
{
    open_step(json, key, "ByteLevel");
    put_literal(json, "'add_prefix_space':false,'trim_offsets':false");
    pt_json_put_bool(json, "use_regex", use_regex);
    pt_json_close_object(json);
}

static void put_byte_level_stages(struct pt_json_writer *json, const struct pt_splitting *splitting)
{
    put_literal(json, "'normalizer':null");
    open_sequence(json, "pre_tokenizer", "pretokenizers");
    if (splitting->single_digits)
        put_literal(json, "{'type':'Digits','individual_digits':true}");
    for (size_t i = 0; i < PT_MAX_SPLITS && splitting->regexes[i]; i++) {
        open_step(json, NULL, "Split");
        pt_json_open_object(json, "pattern");
        pt_json_put_string(json, "Regex", splitting->regexes[i]);
        pt_json_close_object(json);
        put_literal(json, "'behavior':'Isolated','invert':false");
        pt_json_close_object(json);
    }
    put_byte_level(json, NULL, splitting->gpt2_regex);
    close_sequence(json);
    put_byte_level(json, "decoder", false);
}

/* Prepend acts on each stretch between added tokens, as llama.cpp does. Metaspace would skip a leading space.
 */
static void put_sentencepiece_stages(struct pt_json_writer *json, bool adds_space)
{
    open_sequence(json, "normalizer", "normalizers");
    if (adds_space)
        put_literal(json, "{'type':'Prepend','prepend':'" PT_SPACE_MARK "'}");
    put_literal(json, "{'type':'Replace','pattern':{'String':' '},'content':'" PT_SPACE_MARK "'}");
    close_sequence(json);
    put_literal(json, "'pre_tokenizer':null");
    open_sequence(json, "decoder", "decoders");
    put_literal(json, "{'type':'Replace','pattern':{'String':'" PT_SPACE_MARK "'},'content':' '}");
    put_literal(json, "{'type':'ByteFallback'},{'type':'Fuse'}");
    if (adds_space)
        put_literal(json, "{'type':'Strip','content':' ','start':1,'stop':0}");
    close_sequence(json);
}

static const char *text_of(const struct pt_vocabulary *vocabulary, enum pt_role role)
{
    return vocabulary->roles[role] == PT_NO_TOKEN ? NULL : vocabulary->tokens[vocabulary->roles[role]].text;
}

static void put_template_item(struct pt_json_writer *json, const char *kind, const char *id,
                              unsigned sequence)
{
    pt_json_open_object(json, NULL);
    pt_json_open_object(json, kind);
    pt_json_put_string(json, "id", id);
    pt_json_put_count(json, "type_id", sequence);
    pt_json_close_object(json);
    pt_json_close_object(json);
}

static void put_template(struct pt_json_writer *json, const char *key, const struct pt_vocabulary *vocabulary,
                         unsigned sequences)
{
    pt_json_open_array(json, key);
    for (unsigned i = 0; i < sequences; i++) {
        if (vocabulary->adds_bos)
            put_template_item(json, "SpecialToken", text_of(vocabulary, PT_BOS), i);
        put_template_item(json, "Sequence", i ? "B" : "A", i);
        if (vocabulary->adds_eos)
            put_template_item(json, "SpecialToken", text_of(vocabulary, PT_EOS), i);
    }
    pt_json_close_array(json);
}

static void put_template_token(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary,
                               enum pt_role role)
{
    const char *text = text_of(vocabulary, role);
    pt_json_open_object(json, text);
    pt_json_put_string(json, "id", text);
    pt_json_put_counts(json, "ids", &(uint64_t){(uint64_t)vocabulary->roles[role]}, 1);
    pt_json_open_array(json, "tokens");
    pt_json_put_string(json, NULL, text);
    close_sequence(json);
}

static void put_post_processor(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary)
{
    open_step(json, "post_processor", "TemplateProcessing");
    put_template(json, "single", vocabulary, 1);
    put_template(json, "pair", vocabulary, 2);
    pt_json_open_object(json, "special_tokens");
    if (vocabulary->adds_bos)
        put_template_token(json, vocabulary, PT_BOS);
    if (vocabulary->adds_eos &&
        !(vocabulary->adds_bos && vocabulary->roles[PT_BOS] == vocabulary->roles[PT_EOS]))
        put_template_token(json, vocabulary, PT_EOS);
    pt_json_close_object(json);
    pt_json_close_object(json);
}

/* The fillers that pad a vocabulary to the embedding's rows were no part of it. */
static uint32_t count_without_padding(const struct pt_vocabulary *vocabulary)
{
    int64_t last_named = 0;
    for (size_t role = 0; role < PT_ROLE_COUNT; role++)
        last_named = PT_MAX(last_named, vocabulary->roles[role]);
    uint32_t count = vocabulary->count;
    while (count > last_named + 1 && vocabulary->tokens[count - 1].type == PT_TOKEN_UNUSED &&
           pt_after_prefix(vocabulary->tokens[count - 1].text, "[PAD"))
        count--;
    return count;
}

/* Added tokens stay in the vocab too: `tokenizers` would number them itself otherwise, closing any gap. */
static void put_model(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary,
                      const struct pt_pre_tokenizer *pre)
{
    open_step(json, "model", "BPE");
    put_literal(json, "'dropout':null,'continuing_subword_prefix':null,'end_of_word_suffix':null");
    pt_json_put_string(json, "unk_token", pre ? NULL : text_of(vocabulary, PT_UNK));
    pt_json_put_bool(json, "fuse_unk", !pre);
    pt_json_put_bool(json, "byte_fallback", !pre);
    pt_json_put_bool(json, "ignore_merges", pre && pre->ignores_merges);
    pt_json_open_object(json, "vocab");
    for (uint32_t id = 0, count = count_without_padding(vocabulary); id < count; id++)
        pt_json_put_count(json, vocabulary->tokens[id].text, id);
    pt_json_close_object(json);
    pt_json_open_array(json, "merges");
    for (size_t i = 0; i < vocabulary->merges.count; i++) {
        pt_json_open_array(json, NULL);
        pt_json_put_string(json, NULL, vocabulary->merges.items[i].left);
        pt_json_put_string(json, NULL, vocabulary->merges.items[i].right);
        pt_json_close_array(json);
    }
    close_sequence(json);
}

static void put_tokenizer(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary,
                          const struct pt_pre_tokenizer *pre)
{
    put_literal(json, "'version':'1.0','truncation':null,'padding':null");
    put_added_tokens(json, vocabulary);
    if (pre)
        put_byte_level_stages(json, &pre->splitting);
    else
        put_sentencepiece_stages(json, vocabulary->adds_space);
    put_post_processor(json, vocabulary);
    put_model(json, vocabulary, pre);
}

/* For the model type qwen2, transformers 5 puts Qwen's pre-tokenizer in place of the file's, whatever class
 * is named, unless the config has an auto_map. An empty one names no code. */
static void keep_pre_tokenizer(struct pt_json_writer *json, const struct pt_pre_tokenizer *pre,
                               const struct pt_gguf_keys *keys)
{
    struct pt_gguf_string architecture;
    if (!pt_gguf_get_string(keys, "general.architecture", &architecture) ||
        !pt_gguf_string_is(architecture, "qwen2") || (pre && pt_equal(pre->name, "qwen2")))
        return;
    put_literal(json, "'auto_map':{'AutoTokenizer':[null,null]}");
    pt_report(
        json->text.findings, PT_ASSUMED_SETTING, NULL, NULL,
        "this qwen2 model's tokenizer is not Qwen's, so an empty auto_map stops transformers from assuming "
        "that it is; load it without trust_remote_code");
}

static bool put_config(struct pt_json_writer *json, struct pt_vocabulary *vocabulary,
                       const struct pt_pre_tokenizer *pre, const struct pt_gguf_keys *keys)
{
    /* The one class that takes tokenizer.json as it stands, in transformers 4 and 5 alike. */
    put_literal(json, "'tokenizer_class':'PreTrainedTokenizerFast','clean_up_tokenization_spaces':false,"
                      "'model_input_names':['input_ids','attention_mask']");
    keep_pre_tokenizer(json, pre, keys);
    for (enum pt_role role = PT_BOS; role <= PT_MASK; role++) {
        /* To name an ordinary token would cut it out of every text. A null overrides a class's default. */
        const char *text = text_of(vocabulary, role);
        if (text && !pt_is_added(&vocabulary->tokens[vocabulary->roles[role]]))
            text = NULL;
        if (text || role <= PT_UNK)
            pt_json_put_string(json, pt_role_names[role].config_key, text);
    }
    return pt_put_template_member(keys, json, &vocabulary->arena);
}

static bool is_stop(const struct pt_vocabulary *vocabulary, uint32_t id)
{
    const struct pt_token *token = &vocabulary->tokens[id];
    return id == vocabulary->roles[PT_EOS] || id == vocabulary->roles[PT_EOT] ||
           id == vocabulary->roles[PT_EOM] ||
           (token->type == PT_TOKEN_CONTROL && pt_is_known_stop(token->text));
}

/* config.json names one stop token. Without the rest, a chat model such as Gemma runs on past its turn. */
static bool has_further_stops(const struct pt_vocabulary *vocabulary)
{
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        if (id != vocabulary->roles[PT_EOS] && is_stop(vocabulary, id))
            return true;
    }
    return false;
}

static void put_generation_config(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary)
{
    const int64_t *roles = vocabulary->roles;
    if (roles[PT_BOS] != PT_NO_TOKEN)
        pt_json_put_count(json, "bos_token_id", (uint64_t)roles[PT_BOS]);
    if (roles[PT_PAD] != PT_NO_TOKEN)
        pt_json_put_count(json, "pad_token_id", (uint64_t)roles[PT_PAD]);
    pt_json_open_array(json, "eos_token_id");
    if (roles[PT_EOS] != PT_NO_TOKEN)
        pt_json_put_count(json, NULL, (uint64_t)roles[PT_EOS]);
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        if (id != roles[PT_EOS] && is_stop(vocabulary, id))
            pt_json_put_count(json, NULL, id);
    }
    pt_json_close_array(json);
}

static bool add_file(pt_made_files *files, const char *name, struct pt_json_writer *json)
{
    pt_json_close_object(json);
    pt_json_end_line(json);
    bool ok =
        !json->text.failed && PT_PUSH(files, json->text.findings, (struct pt_made_file){name, json->text});
    if (!ok)
        pt_text_free(&json->text);
    return ok;
}

bool pt_write_tokenizer_files(struct pt_vocabulary *vocabulary, const struct pt_pre_tokenizer *pre,
                              const struct pt_gguf_keys *keys, pt_made_files *files)
{
    struct pt_json_writer tokenizer = {.text.findings = vocabulary->arena.findings};
    struct pt_json_writer config = tokenizer;
    struct pt_json_writer generation = tokenizer;
    pt_json_open_object(&tokenizer, NULL);
    put_tokenizer(&tokenizer, vocabulary, pre);
    if (!add_file(files, PT_TOKENIZER_JSON, &tokenizer))
        return false;
    pt_json_open_object(&config, NULL);
    if (!put_config(&config, vocabulary, pre, keys))
        config.text.failed = true;
    if (!add_file(files, PT_TOKENIZER_CONFIG, &config))
        return false;
    if (!has_further_stops(vocabulary))
        return true;
    pt_json_open_object(&generation, NULL);
    put_generation_config(&generation, vocabulary);
    return add_file(files, "generation_config.json", &generation);
}
