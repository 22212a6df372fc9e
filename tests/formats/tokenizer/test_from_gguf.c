/* Tokenizer files from GGUF keys alone. */
#include "formats/gguf/gguf.h"
#include "tests/formats/tokenizer/fixtures.h"
#include "tests/support/command.h"

/* "name=value", with a list's items joined by "|". The first of a name counts, and one with no "=" is absent.
 */
#define BYTE_LEVEL_KEYS \
    "model=gpt2", "pre=qwen2", "tokens=a|b|ab|[PAD3]|<end>|<tool>|[PAD6]", "token_type=1|1|1|5|3|4|5", \
        "merges=a b", "eos_token_id=4"
#define PIECE_KEYS \
    "model=llama", "tokens=<unk>|<s>|</s>|a|b|ab|ba|aba", "token_type=2|3|3|1|1|1|1|1", \
        "scores=0|0|0|-9|-9|-3|-1|-2"

static void put_key(struct pt_gguf_keys *keys, const char *name, char *value)
{
    bool is_list =
        pt_is_one_of(name, ARGUMENTS("tokens", "token_type", "merges", "scores", "suppress_tokens"));
    bool is_number = pt_equal(name, "token_type") || pt_equal(name, "scores") ||
                     pt_equal(name, "suppress_tokens") || pt_equal(name, "token_type_count") ||
                     pt_ends_with(name, "_id") || pt_after_prefix(name, "add_");
    const char *full = strchr(name, '.') ? name : text("tokenizer.ggml.%s", name);
    if (!is_list && is_number) {
        pt_gguf_put_number(keys, full, PT_GGUF_I32, strtod(value, NULL));
    } else if (!is_list) {
        pt_gguf_put_string(keys, full, value);
    } else {
        size_t count = 1;
        for (const char *at = value; *at; at++)
            count += *at == '|';
        pt_gguf_put_array(keys, full, is_number ? PT_GGUF_F32 : PT_GGUF_STRING, count);
        while (value) {
            const char *item = strsep(&value, "|");
            if (is_number)
                pt_gguf_append_number(&keys->bytes, PT_GGUF_F32, strtod(item, NULL));
            else
                pt_gguf_append_string(&keys->bytes, item, strlen(item));
        }
    }
}

static struct conversion *rebuild_from(const char *const *settings)
{
    struct conversion *made = begin_conversion();
    struct bytes seen = copy_bytes(" ", 1);
    for (; *settings; settings++) {
        char *value = text("%s", *settings);
        const char *name = strsep(&value, "=");
        if (value && !strstr((char *)seen.data, text(" %s ", name)))
            put_key(&made->keys, name, value);
        add_text(&seen, "%s ", name);
    }
    made->ok = pt_tokenizer_from_gguf(&made->outcome->pack, &made->keys, &made->files);
    expect(made->ok);
    return pt_find_finding(&made->outcome->findings, PT_DROPPED_FILE) ? made : expect_converted(made);
}
#define rebuild(...) rebuild_from(ARGUMENTS(__VA_ARGS__))

TEST(byte_level_keeps_its_ids_and_loses_its_padding)
{
    struct conversion *made = rebuild(BYTE_LEVEL_KEYS, "padding_token_id=1");
    expect_tokenizer(made, "model.vocab", "{'a':0,'b':1,'ab':2,'[PAD3]':3,'<end>':4,'<tool>':5}");
    expect_tokenizer(made, "model.merges", "[['a','b']]");
    expect_tokenizer(made, "model.ignore_merges", "false");
    expect_tokenizer(made, "added_tokens.0.special", "true");
    expect_tokenizer(made, "added_tokens.1.special", "false");
    expect_tokenizer(made, "added_tokens.1.id", "5");
    expect_tokenizer(made, "post_processor.single", "[{'Sequence':{'id':'A','type_id':0}}]");
    expect_config(made, "eos_token", "<end>");
    expect_config(made, "bos_token", "null");
    expect_config(made, "pad_token", "null");
    expect_config(made, "chat_template", "absent");
    expect_text(notes_of(made->outcome), "");
    expect_tokenizer(rebuild(BYTE_LEVEL_KEYS, "padding_token_id=6"), "model.vocab.[PAD6]", "6");
    expect_config(rebuild("eos_token_id=7", BYTE_LEVEL_KEYS), "eos_token", "null");
}

TEST(absent_flags_take_llama_cpps_defaults)
{
    struct conversion *made = rebuild("pre=llama3", "bos_token_id=5", BYTE_LEVEL_KEYS);
    expect_tokenizer(made, "post_processor.single.0.SpecialToken.id", "<tool>");
    expect_tokenizer(made, "model.ignore_merges", "true");
    made = rebuild("add_bos_token=1", "add_eos_token=1", "bos_token_id=4", BYTE_LEVEL_KEYS);
    expect_tokenizer(made, "post_processor.special_tokens",
                     "{'<end>':{'id':'<end>','ids':[4],'tokens':['<end>']}}");
    expect_tokenizer(made, "post_processor.single.2.SpecialToken.id", "<end>");
    expect_tokenizer(rebuild("token_type", BYTE_LEVEL_KEYS), "added_tokens", "[]");

    made = rebuild(PIECE_KEYS);
    expect_tokenizer(made, "post_processor.single.0.SpecialToken.id", "<s>");
    expect_tokenizer(made, "normalizer.normalizers.0.type", "Prepend");
    expect_tokenizer(made, "model.unk_token", "<unk>");
    expect_config(made, "eos_token", "</s>");
    expect_tokenizer(rebuild("add_space_prefix=0", PIECE_KEYS), "normalizer.normalizers.0.type", "Replace");
}

TEST(merges_follow_the_scores)
{
    expect_tokenizer(rebuild(PIECE_KEYS), "model.merges", "[['b','a'],['ab','a'],['a','ba'],['a','b']]");
    expect_tokenizer(rebuild("token_type=2|3|3|1|1|1|1|4", PIECE_KEYS), "model.merges",
                     "[['b','a'],['a','b']]");
    expect_tokenizer(rebuild("merges=b a|a b|b a", "tokens=a|b|ab|ba|c|d|e", BYTE_LEVEL_KEYS), "model.merges",
                     "[['b','a'],['a','b']]");
}

TEST(what_cannot_be_rebuilt_is_refused_with_its_cause)
{
    const struct {
        bool is_byte_level;
        const char *change, *cause;
    } rows[] = {
        {true, "model=rwkv", "\"rwkv\""},
        {true, "pre=superbpe", "\"superbpe\""},
        {true, "model=gemma4", "does not say which"},
        {true, "model=bert", "does not say which"},
        {true, "pre=default", "how text is split"},
        {true, "pre", "how text is split"},
        {true, "pre=tekken", "does not say which"},
        {true, "tokens", "no tokens"},
        {true, "tokens=a|b|ab|c|d|e|a", "same text"},
        {true, "tokens=a|b|ab|c|d|e|\xFF", "not UTF-8"},
        {true, "token_type=1|1", "a type"},
        {true, "merges", "no merges"},
        {true, "merges=ab", "not of two"},
        {true, "merges=b a", "no token"},
        {false, "scores", "a score"},
        {false, "scores=0|0", "a score"},
        {false, "scores=0|0|0|0|0|-1|-2|nan", "not a number"},
        {false, "scores=0|0|0|0|0|-1000|-1000|-1000", "share their score"},
        {false, "tokens=<unk>|<s>|</s>|a|b|ab|ba|abc", "a character that is no token"},
        {false, text("tokens=<unk>|<s>|</s>|a|b|ab|ba|%s", repeated("a", 1025)), "longer than"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%.60s", rows[i].change);
        struct conversion *made = rows[i].is_byte_level ? rebuild(rows[i].change, BYTE_LEVEL_KEYS)
                                                        : rebuild(rows[i].change, PIECE_KEYS);
        expect_count(made->files.count, 0);
        expect_finding(made->outcome, "dropped-file", rows[i].cause);
    }
    expect_count(
        rebuild(text("tokens=<unk>|<s>|</s>|a|b|ab|ba|%s", repeated("a", 1024)), PIECE_KEYS)->files.count, 2);
}

TEST(no_tokenizer_is_no_news)
{
    struct conversion *made = rebuild("model=none", "bos_token_id=3");
    expect_count(made->files.count, 0);
    expect_text(notes_of(made->outcome), "");
    expect_count(rebuild("general.name=x")->files.count, 0);
}

TEST(further_stop_tokens_go_to_the_generation_config)
{
    struct conversion *made = rebuild("tokens=a|b|ab|<end_of_turn>|<end>|<tool>|c", "eot_token_id=5",
                                      "bos_token_id=6", BYTE_LEVEL_KEYS);
    expect_count(made->files.count, 3);
    expect_text(made->files.items[2].name, "generation_config.json");
    expect_text(made->files.items[2].bytes.data, quoted("{'bos_token_id':6,'eos_token_id':[4,3,5]}\n"));
}

TEST(chat_templates)
{
    expect_config(rebuild("tokenizer.chat_template=D\n", PIECE_KEYS), "chat_template", "D\n");
    struct conversion *made =
        rebuild("tokenizer.chat_template.rag=R", "tokenizer.chat_template=D",
                "tokenizer.chat_template.bad=\xFF", "tokenizer.chat_templates=rag", PIECE_KEYS);
    expect_config(made, "chat_template", "[{'name':'rag','template':'R'},{'name':'default','template':'D'}]");
    expect_finding(made->outcome, "dropped-file", "template bad");
}

TEST(transformers_is_kept_from_assuming_qwens_tokenizer)
{
    expect_config(rebuild("general.architecture=qwen2", BYTE_LEVEL_KEYS), "auto_map", "absent");
    expect_config(rebuild("general.architecture=qwen3", PIECE_KEYS), "auto_map", "absent");
    struct conversion *made = rebuild("general.architecture=qwen2", "pre=smollm", BYTE_LEVEL_KEYS);
    expect_config(made, "auto_map", "{'AutoTokenizer':[null,null]}");
    expect_text(notes_of(made->outcome), "assumed-setting");
    expect_config(rebuild("general.architecture=qwen35moe", "pre=qwen35", BYTE_LEVEL_KEYS), "auto_map",
                  "absent");
    expect_config(rebuild("general.architecture=qwen35moe", BYTE_LEVEL_KEYS), "auto_map",
                  "{'AutoTokenizer':[null,null]}");
}

TEST(a_name_gives_its_steps_and_its_defaults)
{
    struct conversion *made = rebuild("pre=glm5", "bos_token_id=5", BYTE_LEVEL_KEYS);
    expect_tokenizer(made, "model.ignore_merges", "true");
    expect_tokenizer(made, "post_processor.single", "[{'Sequence':{'id':'A','type_id':0}}]");
    expect_tokenizer(rebuild("pre=pixtral", "bos_token_id=5", BYTE_LEVEL_KEYS),
                     "post_processor.single.0.SpecialToken.id", "<tool>");
    made = rebuild("pre=falcon", BYTE_LEVEL_KEYS);
    expect_tokenizer(made, "pre_tokenizer.pretokenizers.0", "{'type':'Punctuation','behavior':'Contiguous'}");
    expect_tokenizer(made, "pre_tokenizer.pretokenizers.2", "{'type':'Digits','individual_digits':false}");
    expect_tokenizer(rebuild("pre=laguna", BYTE_LEVEL_KEYS), "pre_tokenizer.pretokenizers.0.behavior",
                     "MergedWithNext");
}

#define WORDPIECE_KEYS \
    "model=bert", "tokens=[PAD]|[UNK]|[CLS]|[SEP]|" MARK "a|a|" MARK "new|" MARK "[PAD7]", \
        "token_type=3|3|3|3|1|1|4|5", "unknown_token_id=1", "cls_token_id=2", "seperator_token_id=3"

TEST(wordpiece_as_the_converter_writes_it)
{
    struct conversion *made = rebuild("add_sep_token=1", WORDPIECE_KEYS);
    expect_tokenizer(made, "model.vocab", "{'[PAD]':0,'[UNK]':1,'[CLS]':2,'[SEP]':3,'a':4,'##a':5,'new':6}");
    expect_tokenizer(made, "added_tokens.4", "absent");
    expect_tokenizer(made, "normalizer.lowercase", "true");
    expect_tokenizer(made, "normalizer.strip_accents", "true");
    expect_tokenizer(made, "post_processor.pair.3", "{'Sequence':{'id':'B','type_id':1}}");
    expect_config(made, "cls_token", "[CLS]");
    expect_config(made, "pad_token", "[PAD]");
    expect_config(made, "model_input_names.1", "token_type_ids");
    expect_config(rebuild("token_type_count=1", WORDPIECE_KEYS), "model_input_names.1", "attention_mask");
    expect_finding(rebuild("unknown_token_id", WORDPIECE_KEYS)->outcome, "dropped-file", "unknown one");
}

TEST(unigram_takes_llama_cpps_defaults)
{
    struct conversion *made = rebuild("model=t5", PIECE_KEYS);
    expect_tokenizer(made, "model.unk_id", "2");
    expect_tokenizer(made, "post_processor.single.1.SpecialToken.id", "<s>");
    expect_tokenizer(made, "normalizer.normalizers", "[]");
    expect_tokenizer(made, "pre_tokenizer.prepend_scheme", "never");
    expect_finding(rebuild("model=t5", "scores=0|0|0|0|0|-1|-2|-inf", PIECE_KEYS)->outcome, "dropped-file",
                   "score");
    expect_finding(rebuild("model=t5", "precompiled_charsmap=x", PIECE_KEYS)->outcome, "dropped-file",
                   "character map");
}

TEST(suppressed_tokens_go_to_the_generation_config)
{
    expect_text(rebuild("suppress_tokens=5|99|1", BYTE_LEVEL_KEYS)->files.items[2].bytes.data,
                quoted("{'eos_token_id':[4],'suppress_tokens':[5,1]}\n"));
}

RUN(CASE(a_name_gives_its_steps_and_its_defaults), CASE(wordpiece_as_the_converter_writes_it),
    CASE(unigram_takes_llama_cpps_defaults), CASE(suppressed_tokens_go_to_the_generation_config),
    CASE(byte_level_keeps_its_ids_and_loses_its_padding), CASE(absent_flags_take_llama_cpps_defaults),
    CASE(merges_follow_the_scores), CASE(what_cannot_be_rebuilt_is_refused_with_its_cause),
    CASE(no_tokenizer_is_no_news), CASE(further_stop_tokens_go_to_the_generation_config),
    CASE(chat_templates), CASE(transformers_is_kept_from_assuming_qwens_tokenizer))
