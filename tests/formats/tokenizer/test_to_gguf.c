/* Byte-level BPE into GGUF keys, with what all tokenizers share: added tokens, special ids, chat templates.
 */
#include "tests/formats/tokenizer/fixtures.h"

#define ROWS BYTE_LEVEL_ROWS
#define TOKENIZER "tokenizer.json"
#define CONFIG "tokenizer_config.json"

static struct conversion *convert_edited(const char *from, const char *to)
{
    write_byte_level();
    edit_json(TOKENIZER, from, to);
    return convert(ROWS);
}

TEST(every_key_of_a_small_tokenizer)
{
    write_byte_level();
    struct conversion *made = expect_converted(convert(ROWS));
    expect_text(notes_of(made->outcome), "");
    expect_key(made, "model", "gpt2");
    expect_key(made, "pre", "gpt-2");
    expect_key(made, "tokens", "a|b|c|ab|abc|<end>|<tool>|[PAD7]");
    expect_key(made, "token_type", "1|1|1|1|1|3|4|5");
    expect_key(made, "merges", "a b|ab c");
    expect_key(made, "eos_token_id", "5");
    expect_key(made, "add_bos_token", "0");
    expect_key(made, "add_eos_token", "0");
    expect_key(made, "add_space_prefix", "0");
    expect_count(made->keys.starts.count, 9);
}

TEST(a_container_gives_the_keys_of_its_source)
{
    write_byte_level();
    struct conversion *direct = expect_converted(convert(ROWS));
    expect_clean(import("pack", "pack.pack"));
    remove_tree("pack");
    struct conversion *made = expect_converted(convert(ROWS));
    expect_bytes(copy_bytes(made->keys.bytes.data, made->keys.bytes.size),
                 copy_bytes(direct->keys.bytes.data, direct->keys.bytes.size));
}

TEST(merges_in_each_form)
{
    static const char *const forms[] = {"[['a','b'], [ 'ab' , 'c' ] ]", "['#version: 0.2','a b','ab c']",
                                        "['ab c','a b','ab c']", "['\\u0061\\u0020b',['ab','c']]"};
    for (size_t i = 0; i < COUNT(forms); i++)
        expect_key(expect_converted(convert_edited("['a b','ab c']", forms[i])), "merges", "a b|ab c");
    expect_key(expect_converted(convert_edited("'ab':3,'abc':4},'merges':['a b','ab c']",
                                               "' ':3,' a':4},'merges':[[' ','a']]")),
               "merges", "\u0120 a");
    expect_key(
        expect_converted(convert_edited("'vocab':{'a':0,'b':1,'c':2,'ab':3,'abc':4},'merges':['a b','ab c']",
                                        "'merges':['b a'],'x':{'vocab':'}'},'vocab':{'ba':2,'b':0,'a':1}")),
        "tokens", "b|a|ba|[PAD3]|[PAD4]|<end>|<tool>|[PAD7]");
}

TEST(escapes_are_decoded)
{
    struct conversion *made =
        convert_edited("'abc':4", "'abc':4,'\\'\\\\\\/\\n\\u00e9\\u20AC\\ud83d\\ude42\u00e9':7");
    expect_key(expect_converted(made), "tokens",
               "a|b|c|ab|abc|<end>|<tool>|\"\\/\n\u00e9\u20AC\U0001F642\u00e9");
}

TEST(a_token_with_a_nul_is_not_taken_for_another)
{
    expect_key(expect_outcome(convert_edited("'abc':4", "'abc':4,'a\\u0000b':7"), "left-out", "NUL"),
               "tokens", "a|b|c|ab|abc|<end>|<tool>|[PAD7]");
    expect_key(expect_outcome(convert_edited("<tool>", "\\u0000"), "left-out", "1 token with"), "token_type",
               "1|1|1|1|1|3|5|5");
    expect_key(expect_converted(convert_edited("<tool>", "\\ufffd")), "tokens",
               "a|b|c|ab|abc|<end>|\uFFFD|[PAD7]");
}

TEST(no_text_is_written_twice)
{
    static const struct {
        const char *from, *to, *tokens, *types, *notes;
    } rows[] = {
        {"'abc':4", "'abc':4,'c':7", "a|b|[PAD2]|ab|abc|<end>|<tool>|c", "1|1|5|1|1|3|4|1", "left-out"},
        {"<tool>", "abc", "a|b|c|ab|abc|<end>|[PAD6]|[PAD7]", "1|1|1|1|4|3|5|5", "left-out"},
        {"<tool>", "[PAD7]", "a|b|c|ab|abc|<end>|[PAD7]|[PAD7_1]", "1|1|1|1|1|3|4|5", ""},
        {"'abc':4", "'abc':4,'':7", "a|b|c|ab|abc|<end>|<tool>|[PAD7]", "1|1|1|1|1|3|4|5", ""},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i].to);
        struct conversion *made = expect_converted(convert_edited(rows[i].from, rows[i].to));
        expect_key(made, "tokens", rows[i].tokens);
        expect_key(made, "token_type", rows[i].types);
        expect_text(notes_of(made->outcome), rows[i].notes);
    }
}

TEST(only_added_tokens_may_lie_past_the_last_row)
{
    write_byte_level();
    expect_text(notes_of(expect_converted(convert(7))->outcome), "");
    struct conversion *made = expect_converted(convert(6));
    expect_key(made, "tokens", "a|b|c|ab|abc|<end>");
    expect_finding(made->outcome, "left-out", "6 rows", "1 added token,", "<tool>");
    expect_outcome(convert(4), "bad-tokenizer", "has ids up to 4, but the embedding has 4 rows");
    expect_outcome(convert_edited("'abc':4", "'abc':4,'d':8"), "bad-tokenizer", "ids up to 8");
    expect_converted(convert_edited("'abc':4", "'abc':4,'d':7"));
    expect_outcome(convert((1 << 24) + 1), "limit-exceeded", "16777217 rows");
}

TEST(added_tokens_from_each_place)
{
    write_byte_level();
    write_json("added_tokens.json", "{'<x>':7}");
    write_json(CONFIG, "{'eos_token':{'content':'<end>'},'additional_special_tokens':['<tool>'],"
                       "'added_tokens_decoder':{'8':{'content':'<|y|>'},'9':{'content':'" MARK "z'}}}");
    struct conversion *made = expect_converted(convert(10));
    expect_key(made, "tokens", "a|b|c|ab|abc|<end>|<tool>|<x>|<|y|>|" MARK "z");
    expect_key(made, "token_type", "1|1|1|1|1|3|3|4|3|4");
}

TEST(faults_are_named)
{
    static const char *const rows[][4] = {
        {"'BPE'", "'WordLevel'", "unsupported-tokenizer", "WordLevel"},
        {"'type':'BPE','vocab':{'a':0,'b':1,'c':2,'ab':3,'abc':4},'merges':['a b','ab c']",
         "'vocab':[['a',-1.5]]", "unsupported-tokenizer", "Unigram"},
        {"'BPE'", "'BPE','end_of_word_suffix':'</w>'", "unsupported-tokenizer", "end_of_word_suffix"},
        {"'BPE'", "'BPE','continuing_subword_prefix':'##'", "unsupported-tokenizer",
         "continuing_subword_prefix"},
        {BYTE_LEVEL, "{'type':'Whitespace'}", "unsupported-tokenizer", "neither byte-level"},
        {"'model'", "'other'", "bad-tokenizer", "no model.vocab"},
        {"'merges'", "'other'", "bad-tokenizer", "no model.merges"},
        {"'b':1", "'b':0", "bad-tokenizer", "id 0 to both \"a\" and \"b\""},
        {"'b':1", "'b':-1", "bad-tokenizer", "no whole number"},
        {"'b':1", "'b':1.5", "bad-tokenizer", "no whole number"},
        {"'b':1,", "'b':1 ", "bad-tokenizer", "a syntax error"},
        {"'b':1", "'\\ud83d':1", "bad-tokenizer", "a bad escape"},
        {"'b':1", "'\\q':1", "bad-tokenizer", "a bad escape"},
        {"'b':1", "'\xC3':1", "bad-tokenizer", "not UTF-8"},
        {"'b':1", "'\t':1", "bad-tokenizer", "a control character"},
        {"'a b'", "'ab'", "bad-tokenizer", "not of two tokens"},
        {"'a b'", "'a b c'", "bad-tokenizer", "not of two tokens"},
        {"'a b'", "['a']", "bad-tokenizer", "not of two tokens"},
        {"'a b'", "['a','b','c']", "bad-tokenizer", "not of two tokens"},
        {"'a b'", "'b a'", "bad-tokenizer", "merge of \"b\" and \"a\""},
        {"'a b'", "'a bc'", "bad-tokenizer", "merge of \"a\" and \"bc\""},
        {"'a':0,", "", "bad-tokenizer", "merge of \"a\" and \"b\""},
        {"]}}", "]}} {}", "bad-tokenizer", "more text"},
        {"'normalizer':null", "'normalizer':nul", "bad-tokenizer", "not valid JSON"},
        {"'id':6,", "", "bad-tokenizer", "no id or no text"},
        {"'id':6", "'id':4", "ignored-setting", "which is \"abc\""},
        {"'id':6", "'id':6,'lstrip':true", "left-out", "1 added token, such as \"<tool>\""},
        {"'id':6", "'id':6,'rstrip':true", "left-out", "rstrip"},
        {"'id':6", "'id':6,'single_word':true", "left-out", "single_word"},
        {"'normalizer':null", "'normalizer':{'type':'Lowercase'}", "ignored-setting", "Lowercase"},
        {"'add_prefix_space':false", "'add_prefix_space':true", "ignored-setting", "add_prefix_space"},
        {"'BPE'", "'BPE','dropout':0.1", "left-out", "dropout"},
        {"'BPE'", "'BPE','ignore_merges':true", "", NULL},
        {"'BPE'", "'BPE','dropout':null,'ignore_merges':false,'end_of_word_suffix':''", "", NULL},
        {"'normalizer':null", "'normalizer':{'type':'Sequence','normalizers':[]}", "", NULL},
        {"{'added", "\xEF\xBB\xBF{'added", "", NULL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s -> %s", rows[i][0], rows[i][1]);
        expect_outcome(convert_edited(rows[i][0], rows[i][1]), rows[i][2], rows[i][3]);
    }
    begin_row("no files");
    expect_outcome(convert(ROWS), "unsupported-tokenizer", "has no tokenizer.json");
    write_json(TOKENIZER, "{'pre_tokenizer':" BYTE_LEVEL ",'model':{'vocab':{},'merges':[]}}");
    expect_finding(convert(ROWS)->outcome, "bad-tokenizer", "has no tokens");
}

TEST(nfc_is_only_a_note)
{
    struct conversion *made =
        expect_converted(convert_edited("'normalizer':null", "'normalizer':{'type':'NFC'}"));
    expect_finding(made->outcome, "left-out", "NFC");
}

static void write_split(const char *digits, const char *behavior)
{
    write_byte_level();
    edit_json(TOKENIZER, BYTE_LEVEL,
              text("{'type':'Sequence','pretokenizers':[{'type':'Split','pattern':{'Regex':'REGEX'},%s},"
                   "{'type':'ByteLevel','add_prefix_space':false,'use_regex':false}]}",
                   behavior));
    edit_text("pack/" TOKENIZER, "REGEX",
              text("(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\\\r\\\\n\\\\p{L}\\\\p{N}]?\\\\p{L}+|\\\\p{N}%s|"
                   " ?[^\\\\s\\\\p{L}\\\\p{N}]+[\\\\r\\\\n]*|\\\\s*[\\r\\n]+|\\\\s+(?!\\\\S)|\\\\s+",
                   digits));
}

#define ISOLATED "'behavior':'Isolated','invert':false"

TEST(pre_follows_from_the_steps)
{
    write_split("", ISOLATED);
    expect_key(expect_converted(convert(ROWS)), "pre", "qwen2");
    write_split("{1,3}", "'behavior':'Removed','invert':true");
    expect_key(expect_converted(convert(ROWS)), "pre", "dbrx");
    edit_json(TOKENIZER, "'BPE'", "'BPE','ignore_merges':true");
    expect_key(expect_converted(convert(ROWS)), "pre", "llama-bpe");

    write_split("{1,2}", ISOLATED);
    expect_finding(expect_outcome(convert(ROWS), "unknown-pre-tokenizer", "--pre")->outcome,
                   "unknown-pre-tokenizer", "Split on (?i:", "{1,2}", "then ByteLevel");
    write_split("", "'behavior':'Removed','invert':false");
    expect_outcome(convert(ROWS), "unknown-pre-tokenizer", "--pre");
    write_split("", ISOLATED);
    edit_json(TOKENIZER, "'use_regex':false", "'use_regex':true");
    expect_outcome(convert(ROWS), "unknown-pre-tokenizer", "--pre");

    const char *digits =
        "{'type':'Sequence','pretokenizers':[{'type':'Digits','individual_digits':true}," BYTE_LEVEL "]}";
    expect_key(expect_converted(convert_edited(BYTE_LEVEL, digits)), "pre", "smollm");
    expect_outcome(convert_edited(BYTE_LEVEL, replaced(digits, "true", "false")), "unknown-pre-tokenizer",
                   "Digits");
    expect_outcome(convert_edited(BYTE_LEVEL, text("{'type':'Sequence','pretokenizers':[%s{}]}",
                                                   repeated(BYTE_LEVEL ",", 40))),
                   "unknown-pre-tokenizer", "nameless");
}

TEST(the_users_pre_is_written_and_checked_where_it_can_be)
{
    static const char *const rows[][4] = {
        {"", "megrez", "", ""},
        {"", "smollm", "ignored-setting", ""},
        {"", "brand-new", "ignored-setting", ""},
        {"{1,2}", "brand-new", "", "assumed-setting"},
        {"{1,2}", "qwen2", "", "assumed-setting"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][1]);
        write_split(rows[i][0], ISOLATED);
        struct pt_tokenizer_request request = request_for(ROWS);
        request.pre = rows[i][1];
        struct conversion *made = expect_outcome(convert_as(request), rows[i][2], NULL);
        expect_key(made, "pre", rows[i][1]);
        expect_text(notes_of(made->outcome), rows[i][3]);
    }
}

TEST(vocab_json_with_merges_txt)
{
    write_json("vocab.json", "{'a':0,'b':1,'ab':2,'<|endoftext|>':3}");
    write_json("merges.txt", "#version: 0.2\r\na b\r\n\r\n");
    expect_outcome(convert(4), "unknown-pre-tokenizer", "nor does llama");
    struct pt_tokenizer_request request = request_for(4);
    request.model_type = "gpt2";
    struct conversion *made = expect_converted(convert_as(request));
    expect_key(made, "pre", "gpt-2");
    expect_key(made, "merges", "a b");
    expect_key(made, "token_type", "1|1|1|3");
    expect_key(made, "eos_token_id", "3");
    write_json(CONFIG, "{'tokenizer_class':'Qwen2Tokenizer','add_prefix_space':true}");
    expect_key(expect_outcome(convert_as(request), "ignored-setting", "add_prefix_space"), "pre", "qwen2");
    remove_tree("pack/" CONFIG);
    write_json("merges.txt", "a b\nab\n");
    expect_outcome(convert_as(request), "bad-tokenizer", "merges.txt: line 2");
    write_json("merges.txt", "a \xFF\n");
    expect_outcome(convert_as(request), "bad-tokenizer", "not UTF-8");
}

TEST(special_ids_by_the_tokenizer_then_the_model)
{
    write_byte_level();
    write_json("special_tokens_map.json", "{'eos_token':'a','unk_token':'<tool>','pad_token':'absent'}");
    struct pt_tokenizer_request request = request_for(ROWS);
    request.ids = (struct pt_token_ids){1, 2, ROWS};
    struct conversion *made = expect_converted(convert_as(request));
    expect_key(made, "bos_token_id", "1");
    expect_key(made, "eos_token_id", "5");
    expect_key(made, "unknown_token_id", "6");
    expect_key(made, "padding_token_id", NULL);
    expect_key(made, "token_type", "1|1|1|1|1|3|3|5");

    remove_tree("pack/special_tokens_map.json");
    remove_tree("pack/" CONFIG);
    expect_outcome(convert(ROWS), "ignored-setting", "stop at id 11");
}

TEST(further_stop_tokens_get_keys_unless_llama_cpp_knows_their_text)
{
    write_byte_level();
    write_json("added_tokens.json", "{'<|im_end|>':7}");
    write_json("generation_config.json", "{'eos_token_id':[5,7,6,4,99]}");
    struct conversion *made = expect_converted(convert(ROWS));
    expect_key(made, "eot_token_id", "6");
    expect_key(made, "eom_token_id", "4");
    write_json("generation_config.json", "{'eos_token_id':[6,4,3]}");
    expect_outcome(convert(ROWS), "ignored-setting", "may not stop at \"ab\"");
}

static struct conversion *convert_template(const char *single, const char *config)
{
    write_byte_level();
    write_json(CONFIG, config);
    edit_json(TOKENIZER, "'post_processor':null",
              text("'post_processor':{'type':'TemplateProcessing','single':[%s],"
                   "'special_tokens':{'T':{'ids':[6]},'E':{'ids':[5]}}}",
                   single));
    return convert(ROWS);
}

#define TOOL "{'SpecialToken':{'id':'T'}}"
#define END "{'SpecialToken':{'id':'E'}}"
#define TEXT "{'Sequence':{'id':'A'}}"

TEST(what_goes_round_a_text)
{
    struct conversion *made =
        expect_converted(convert_template(TOOL "," TEXT "," END, "{'eos_token':'<end>'}"));
    expect_key(made, "bos_token_id", "6");
    expect_key(made, "add_bos_token", "1");
    expect_key(made, "add_eos_token", "1");

    const char *config = "{'bos_token':'<tool>','eos_token':'<end>','add_bos_token':true}";
    made = expect_converted(convert_template(TEXT, config));
    expect_key(made, "add_bos_token", "0");
    expect_finding(made->outcome, "assumed-setting", "add_bos_token is true");
    expect_key(expect_outcome(convert_template(END "," TEXT, config), "ignored-setting", "before"),
               "add_bos_token", "0");
    expect_outcome(convert_template(TOOL "," TOOL "," TEXT, config), "ignored-setting", "before");
    expect_outcome(convert_template(TEXT "," END "," END, config), "ignored-setting", "after");

    made = convert_edited("'post_processor':null",
                          "'post_processor':{'type':'RobertaProcessing','cls':['',6],'sep':['',5]}");
    expect_key(expect_converted(made), "add_eos_token", "1");
    write_byte_level();
    write_json(CONFIG, config);
    expect_key(expect_converted(convert(ROWS)), "add_bos_token", "1");
    edit_json("tokenizer.json", "'post_processor':null", "'post_processor':" BYTE_LEVEL);
    expect_key(expect_converted(convert(ROWS)), "add_bos_token", "1");
}

TEST(the_token_that_ends_a_text_becomes_eos)
{
    struct conversion *made = expect_converted(convert_template(TEXT "," TOOL, "{'eos_token':'<end>'}"));
    expect_key(made, "eos_token_id", "6");
    expect_key(made, "eot_token_id", "5");
    expect_key(made, "add_eos_token", "1");
    expect_converted(convert_template(TEXT "," TOOL, "{'eos_token':'<end>','chat_template':'<end>'}"));
    expect_outcome(convert_template(TEXT "," TOOL, "{'eos_token':'<end>','chat_template':'{{ eos_token }}'}"),
                   "ignored-setting", "one key for both");
}

TEST(a_second_separator_between_two_texts_gets_its_key)
{
    static const char *const rows[][2] = {{END, NULL}, {END "," END, "1"}, {END "," TOOL, NULL}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%zu", i);
        const char *templates = text(TEXT "," END "],'pair':[" TEXT ",%s," TEXT "," END, rows[i][0]);
        expect_key(expect_converted(convert_template(templates, "{}")), "add_sep_token", rows[i][1]);
    }
}

TEST(a_class_supplies_what_vocab_json_lacks)
{
    write_json("vocab.json", "{'<s>':0,'<pad>':1,'</s>':2,'a':3,'aa':4}");
    write_json("merges.txt", "a a\n");
    struct pt_tokenizer_request request = request_for(5);
    request.model_type = "roberta";
    struct conversion *made = expect_converted(convert_as(request));
    expect_key(made, "token_type", "3|3|3|1|1");
    expect_key(made, "add_bos_token", "1");
    expect_key(made, "add_sep_token", "1");
    write_json(CONFIG, "{'tokenizer_class':'Qwen2Tokenizer','eos_token':'</s>'}");
    request.model_type = "qwen3_next";
    expect_key(expect_converted(convert_as(request)), "pre", "qwen2");
    request.model_type = "qwen3_5_moe";
    expect_key(expect_converted(convert_as(request)), "pre", "qwen35");
}

TEST(a_regex_that_its_publisher_got_wrong_is_mended)
{
    write_split("", ISOLATED);
    struct pt_tokenizer_request request = request_for(ROWS);
    request.model_type = "qwen3_5_text";
    struct conversion *made = expect_converted(convert_as(request));
    expect_key(made, "pre", "qwen35");
    expect_finding(made->outcome, "assumed-setting", "splits as qwen2");

    write_split("{1,3}", ISOLATED);
    edit_json(TOKENIZER, "'BPE'", "'BPE','ignore_merges':true");
    write_tekken();
    made = expect_converted(convert(ROWS));
    expect_key(made, "pre", "tekken");
    expect_finding(made->outcome, "assumed-setting", "tekken.json splits as tekken");
}

/* The small tokenizer with the steps that packtool writes for a name, and with other merges. */
static struct conversion *convert_named(const char *name, bool ignores_merges, const char *merges,
                                        const char *given)
{
    write_byte_level();
    struct pt_tokenizer_request request = request_for(ROWS);
    request.pre = name;
    write_text("pack/" TOKENIZER, rebuilt(convert_as(request))->files.items[0].bytes.data);
    edit_json(TOKENIZER, "'merges':[['a','b'],['ab','c']]",
              text("'ignore_merges':%s,'merges':[%s]", ignores_merges ? "true" : "false", merges));
    request.pre = given;
    return convert_as(request);
}

#define ALL_MERGES "'a b','ab c'"

TEST(each_row_of_the_table_is_found_from_its_own_steps)
{
    for (const struct pt_pre_tokenizer *row = pt_pre_tokenizers; row->name; row++) {
        begin_row("%s", row->name);
        struct conversion *made =
            expect_converted(convert_named(row->name, row->ignores_merges, "'a b'", NULL));
        expect_key(made, "pre", pt_equal(row->name, "glm4") ? "llama-bpe" : row->name);
        expect_count(pt_find_finding(&made->outcome->findings, PT_LEFT_OUT) != NULL, row->differs != NULL);
        expect_count(pt_find_finding(&made->outcome->findings, PT_ASSUMED_SETTING) != NULL, row->is_recent);
    }
}

TEST(ignore_merges_matters_only_for_a_token_that_no_merge_makes)
{
    expect_key(expect_converted(convert_named("gpt-4o", true, ALL_MERGES, NULL)), "pre", "gpt-4o");
    expect_key(expect_converted(convert_named("gpt-4o", true, "'a b'", NULL)), "pre", "inkling2");
    expect_converted(convert_named("qwen2", true, ALL_MERGES, NULL));
    expect_outcome(convert_named("qwen2", true, "'a b'", NULL), "ignored-setting", "such as \"abc\"");
    expect_converted(convert_named("tekken", false, ALL_MERGES, NULL));
    expect_outcome(convert_named("tekken", false, "'a b'", NULL), "ignored-setting", "does not take a word");
    expect_converted(convert_named("dbrx", false, ALL_MERGES, "glm4"));
    expect_outcome(convert_named("dbrx", false, "'a b'", "glm4"), "ignored-setting", "--pre");

    /* A merge for abc exists, but "b c" comes first and nothing joins a to bc. */
    write_byte_level();
    edit_json(TOKENIZER, "4},'merges':[", "4,'bc':7},'ignore_merges':true,'merges':['b c',");
    expect_outcome(convert(ROWS), "ignored-setting", "such as \"abc\"");
}

TEST(other_spellings_of_a_regex_are_known)
{
    write_split("", ISOLATED);
    edit_text("pack/" TOKENIZER, "(?i:'s|'t|'re|'ve|'m|'ll|'d)",
              "(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])");
    expect_key(expect_converted(convert(ROWS)), "pre", "qwen2");
    convert_named("bloom", false, ALL_MERGES, NULL);
    edit_json(TOKENIZER, ISOLATED, "'behavior':'Removed','invert':true");
    expect_outcome(convert(ROWS), "unknown-pre-tokenizer", "--pre");
}

static struct conversion *convert_stops(const char *added, const char *generation)
{
    write_byte_level();
    write_json("added_tokens.json", added);
    write_json("generation_config.json", generation);
    return rebuilt(expect_converted(convert(10)));
}

TEST(the_stop_tokens_of_current_families)
{
    struct conversion *made = convert_stops("{'<|user|>':7,'<|observation|>':8}", "{'eos_token_id':[5,7,8]}");
    expect_key(made, "eot_token_id", "7");
    expect_key(made, "eom_token_id", "8");
    expect_key(convert_stops("{'<|eot|>':7}", "{'eos_token_id':5}"), "eot_token_id", "7");
    made = convert_stops("{'<|end|>':7,'<|return|>':8,'<|call|>':9}", "{'eos_token_id':[5,8,9]}");
    expect_key(made, "eot_token_id", NULL);
    expect_text(member_text(made, 2, "eos_token_id"), "[5,8,9]");
    expect_text(member_text(convert_stops("{'<|end|>':7}", "{}"), 2, "eos_token_id"), "[5,7]");
    expect_key(convert_stops("{}", "{'suppress_tokens':[6,99,2]}"), "suppress_tokens", "6|2");

    write_json("config.json", "{'eos_token_id':null,'text_config':{'eos_token_id':6}}");
    made = convert_stops("{}", "{'temperature':1}");
    expect_key(made, "eos_token_id", "5");
    expect_key(made, "eot_token_id", "6");
    expect_key(convert_stops("{}", "{'eos_token_id':5}"), "eot_token_id", NULL);
}

static struct conversion *convert_templates(const char *member)
{
    write_json(CONFIG, text("{'eos_token':'<end>','chat_template':%s}", member));
    return convert(ROWS);
}

TEST(chat_templates_from_each_place)
{
    write_byte_level();
    write_json("chat_template.json", "{'chat_template':'processor'}");
    expect_key(expect_converted(convert_templates("null")), "chat_template", "processor");
    expect_key(expect_converted(convert_templates("'config'")), "chat_template", "config");
    struct conversion *made =
        expect_converted(convert_templates("[{'name':'tool-use','template':'T'},{'name':'default','template':"
                                           "'D'},{'name':'rag','template':''}]"));
    expect_key(made, "chat_template", "D");
    expect_key(made, "chat_template.tool_use", "T");
    expect_key(made, "chat_templates", "tool_use|rag");
    expect_key(expect_outcome(convert_templates("{'a b':'1','a_b':'2'}"), "ignored-setting", "called a_b"),
               "chat_template.a_b", "1");
    expect_outcome(convert_templates("3"), "bad-tokenizer", "neither a text");
    expect_outcome(convert_templates("[{'name':'a'}]"), "bad-tokenizer", "neither a text");
    expect_outcome(convert_templates("{'':'a'}"), "bad-tokenizer", "no name");
    expect_outcome(convert_templates("'a\\u0000'"), "bad-tokenizer", "not UTF-8");
    struct bytes many = {0};
    for (unsigned i = 0; i < 256; i++)
        add_text(&many, "%s'n%u':''", i ? "," : "", i);
    expect_converted(convert_templates(text("{%s}", (char *)many.data)));
    expect_outcome(convert_templates(text("{%s,'more':''}", (char *)many.data)), "limit-exceeded", "256");

    write_text("pack/chat_template.jinja", "file\n");
    write_text("pack/additional_chat_templates/rag.jinja", "R");
    made = expect_converted(convert_templates("'config'"));
    expect_key(made, "chat_template", "file\n");
    expect_key(made, "chat_template.rag", "R");
}

TEST(a_stop_or_template_token_needs_a_row)
{
    static const char *const rows[][3] = {
        {CONFIG, "{'eos_token':'<tool>'}", "starts or ends a text with"},
        {CONFIG, "{'eos_token':'<end>','chat_template':'{{ m }}<tool>'}", "the chat template has"},
        {"generation_config.json", "{'eos_token_id':[5,6]}", "stops at"},
        {CONFIG, "{'eos_token':'<end>','chat_template':'{{ m }}<end>'}", NULL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][1]);
        write_byte_level();
        write_json(rows[i][0], rows[i][1]);
        expect_converted(convert(ROWS));
        expect_outcome(convert(6), rows[i][2] ? "ignored-setting" : "", rows[i][2]);
    }
}

TEST(json_in_utf16_gives_the_same_keys)
{
    write_byte_level();
    const char *tokens = key_text(convert(ROWS), "tokens");
    struct bytes wide = copy_bytes("\xFF\xFE", 2);
    for (const char *at = read_text("pack/" TOKENIZER); *at; at++)
        add_bytes(&wide, (char[]){*at, 0}, 2);
    write_file("pack/" TOKENIZER, wide);
    expect_key(expect_converted(convert(ROWS)), "tokens", tokens);
}

TEST(nfc_becomes_a_key)
{
    expect_key(convert_edited("'normalizer':null", "'normalizer':{'type':'NFC'}"), "normalizer.nfc", "1");
    expect_key(convert_edited("'normalizer':null", "'normalizer':null"), "normalizer.nfc", NULL);
}

TEST(a_template_file_is_read_as_python_reads_it)
{
    write_byte_level();
    write_text("pack/chat_template.jinja", "\xEF\xBB\xBF{{ a }}\r\n{{ b }}");
    expect_key(expect_converted(convert(ROWS)), "chat_template", "{{ a }}\n{{ b }}");
    write_file("pack/chat_template.jinja", copy_bytes("\xFF\xFE\xE9\0\r\0\n\0", 8));
    expect_key(expect_converted(convert(ROWS)), "chat_template", "\u00E9\n");
    write_file("pack/chat_template.jinja", copy_bytes("\xFF\xFE\xE9\0\r", 5));
    expect_outcome(convert(ROWS), "bad-tokenizer", "starts as UTF-16");
}

RUN(CASE(the_token_that_ends_a_text_becomes_eos), CASE(a_second_separator_between_two_texts_gets_its_key),
    CASE(a_class_supplies_what_vocab_json_lacks), CASE(a_regex_that_its_publisher_got_wrong_is_mended),
    CASE(each_row_of_the_table_is_found_from_its_own_steps),
    CASE(ignore_merges_matters_only_for_a_token_that_no_merge_makes),
    CASE(other_spellings_of_a_regex_are_known), CASE(the_stop_tokens_of_current_families),
    CASE(a_stop_or_template_token_needs_a_row), CASE(nfc_becomes_a_key),
    CASE(json_in_utf16_gives_the_same_keys), CASE(a_template_file_is_read_as_python_reads_it),
    CASE(every_key_of_a_small_tokenizer), CASE(a_container_gives_the_keys_of_its_source),
    CASE(merges_in_each_form), CASE(escapes_are_decoded), CASE(a_token_with_a_nul_is_not_taken_for_another),
    CASE(no_text_is_written_twice), CASE(only_added_tokens_may_lie_past_the_last_row),
    CASE(added_tokens_from_each_place), CASE(faults_are_named), CASE(nfc_is_only_a_note),
    CASE(pre_follows_from_the_steps), CASE(the_users_pre_is_written_and_checked_where_it_can_be),
    CASE(vocab_json_with_merges_txt), CASE(special_ids_by_the_tokenizer_then_the_model),
    CASE(further_stop_tokens_get_keys_unless_llama_cpp_knows_their_text), CASE(what_goes_round_a_text),
    CASE(chat_templates_from_each_place))
