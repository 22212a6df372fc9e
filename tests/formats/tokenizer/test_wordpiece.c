/* WordPiece into GGUF keys, from tokenizer.json or vocab.txt, and back. */
#include "tests/formats/tokenizer/fixtures.h"

#define ROWS WORDPIECE_ROWS
#define TOKENIZER "tokenizer.json"
#define CONFIG "tokenizer_config.json"
#define TOKENS "[PAD]|[UNK]|[CLS]|[SEP]|" MARK "a|b|" MARK "##|##" MARK "a|[PAD8]"

static void expect_berts_keys(struct conversion *made)
{
    expect_key(expect_converted(made), "model", "bert");
    expect_key(made, "tokens", TOKENS);
    expect_key(made, "token_type", "3|3|3|3|1|1|1|1|5");
    expect_key(made, "unknown_token_id", "1");
    expect_key(made, "bos_token_id", "2");
    expect_key(made, "eos_token_id", "3");
    expect_key(made, "seperator_token_id", "3");
    expect_key(made, "add_eos_token", "1");
    expect_key(made, "add_sep_token", "0");
    expect_key(made, "normalizer.lowercase", "1");
    expect_key(made, "normalizer.strip_accents", "1");
    expect_key(made, "merges", NULL);
    expect_finding(made->outcome, "left-out", "Korean");
}

TEST(tokenizer_json_there_and_back)
{
    write_wordpiece();
    struct conversion *made = convert(ROWS);
    expect_berts_keys(made);
    expect_tokenizer(rebuilt(made), "model.vocab",
                     "{'[PAD]':0,'[UNK]':1,'[CLS]':2,'[SEP]':3,'a':4,'##b':5,'##':6,'##" MARK "a':7}");
    write_text("pack/" TOKENIZER, made->files.items[0].bytes.data);
    write_text("pack/" CONFIG, made->files.items[1].bytes.data);
    expect_berts_keys(convert(ROWS));
}

TEST(vocab_txt_as_editors_save_it)
{
    write_vocab_txt();
    expect_berts_keys(convert(ROWS));
    const char *lines = read_text("pack/vocab.txt");
    write_text("pack/vocab.txt", text("\xEF\xBB\xBF%s\n\n\n", replaced(lines, "\na\n", " \r\na\r\n")));
    expect_berts_keys(convert(ROWS));
    write_text("pack/vocab.txt", "[PAD]\r[UNK]\r[CLS]\r[SEP]\ra\r##b\r##\r##" MARK "a");
    expect_berts_keys(convert(ROWS));
    write_text("pack/vocab.txt", replaced(lines, "\na\n", "\n\na\n"));
    expect_key_start(expect_converted(convert(ROWS)), "tokens", "[PAD]|[UNK]|[CLS]|[SEP]|[PAD4]|" MARK "a|");
    write_text("pack/vocab.txt", replaced(lines, "\na\n", "\n\xE9\n"));
    expect_outcome(convert(ROWS), "bad-tokenizer", "not UTF-8");
    write_text("pack/vocab.txt", replaced(lines, "[UNK]", "b"));
    expect_outcome(convert(ROWS), "bad-tokenizer", "unknown token");
    write_text("pack/vocab.txt", replaced(lines, "[CLS]", "b"));
    expect_outcome(convert(ROWS), "ignored-setting", "does not put CLS");
    write_text("pack/vocab.txt", lines);
    expect_outcome(convert(7), "bad-tokenizer", "ids up to 7");
}

TEST(vocab_txt_needs_a_known_class)
{
    write_vocab_txt();
    struct pt_tokenizer_request request = request_for(ROWS);
    request.model_type = "bert";
    /* Some of BERT's configs have these ids, and mean nothing by them. */
    request.ids = (struct pt_token_ids){0, 2, 0};
    write_json(CONFIG, "{'bos_token':'[PAD]'}");
    expect_berts_keys(convert_as(request));
    expect_outcome(convert(ROWS), "unsupported-tokenizer", "how llama reads");
    write_json(CONFIG, "{'tokenizer_class':'BertJapaneseTokenizer'}");
    expect_outcome(convert_as(request), "unsupported-tokenizer", "how BertJapaneseTokenizer reads");
    write_json(CONFIG, "{'do_basic_tokenize':false}");
    expect_outcome(convert_as(request), "ignored-setting", "do_basic_tokenize");
    write_json(CONFIG, "{'tokenize_chinese_chars':false}");
    expect_outcome(convert_as(request), "ignored-setting", "Chinese");
}

TEST(case_and_accents_go_by_what_transformers_reads)
{
    static const char *const rows[][5] = {
        {"null,'lowercase':false", "{}", "0", "0", "keeps letter case"},
        {"true,'lowercase':false", "{}", "0", "1", "keeps letter case"},
        {"false,'lowercase':true", "{}", "1", "0", "keeps accents"},
        {"null,'lowercase':false", "{'tokenizer_class':'PreTrainedTokenizerFast','do_lower_case':true}", "0",
         "0", "keeps"},
        {"null,'lowercase':false", "{'tokenizer_class':'BertTokenizer','do_lower_case':true}", "1", "1",
         "do_lower_case differs"},
        {"null,'lowercase':true", "{'tokenizer_class':'BertTokenizer','strip_accents':false}", "1", "0",
         "strip_accents differs"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%zu", i);
        write_wordpiece();
        edit_json(TOKENIZER, "null,'lowercase':true", rows[i][0]);
        write_json(CONFIG, rows[i][1]);
        struct conversion *made = expect_converted(convert(ROWS));
        expect_key(made, "normalizer.lowercase", rows[i][2]);
        expect_key(made, "normalizer.strip_accents", rows[i][3]);
        expect_finding(made->outcome, "assumed-setting", rows[i][4]);
        expect_tokenizer(rebuilt(made), "normalizer.lowercase", *rows[i][2] == '1' ? "true" : "false");
        expect_tokenizer(made, "normalizer.strip_accents", *rows[i][3] == '1' ? "true" : "false");
    }
}

#define ADDED(members) "'added_tokens':[", "'added_tokens':[{'id':8," members "},"

TEST(what_llama_cpp_does_otherwise_is_named)
{
    static const char *const rows[][4] = {
        {"'type':'WordPiece',", "", "", NULL},
        {"prefix':'##'", "prefix':'@@'", "unsupported-tokenizer", "\"@@\""},
        {"BertPreTokenizer", "Whitespace", "unsupported-tokenizer", "BertPreTokenizer"},
        {"BertNormalizer", "Lowercase", "unsupported-tokenizer", "BertNormalizer"},
        {"chars':true", "chars':false", "ignored-setting", "Chinese"},
        {"text':true", "text':false", "left-out", "clean_text"},
        {"'unk_token'", "'max_input_chars_per_word':40,'unk_token'", "left-out", "over 40 characters"},
        {"'unk_token'", "'max_input_chars_per_word':39,'unk_token'", "ignored-setting", "over 39 characters"},
        {"BertProcessing", "ByteLevel", "ignored-setting", "does not put CLS"},
        {"'unk_token':'[UNK]'", "'unk_token':'?'", "bad-tokenizer", "unknown token"},
        {"'a':4", "'##\u1161':4", "", NULL},
        {"'a':4", "'\u1112\u1161':4", "ignored-setting", "has words in them"},
        {"'a':4", "'##\u0915\u093E':4", "ignored-setting", "has words in them"},
        {ADDED("'content':'covid','normalized':true"), "ignored-setting", "\"covid\""},
        {ADDED("'content':'covid','normalized':false"), "", NULL},
        {ADDED("'content':'[E1]','normalized':true"), "", NULL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][1]);
        write_wordpiece();
        edit_json(TOKENIZER, rows[i][0], rows[i][1]);
        expect_outcome(convert(ROWS), rows[i][2], rows[i][3]);
    }
}

TEST(an_added_token_keeps_its_text)
{
    write_wordpiece();
    edit_json(TOKENIZER, ADDED("'content':'b','normalized':false"));
    struct conversion *made = expect_converted(convert(ROWS));
    expect_key(made, "tokens", "[PAD]|[UNK]|[CLS]|[SEP]|" MARK "a|[PAD5]|" MARK "##|##" MARK "a|b");
    expect_key(made, "token_type", "3|3|3|3|1|5|1|1|4");
}

RUN(CASE(tokenizer_json_there_and_back), CASE(vocab_txt_as_editors_save_it),
    CASE(vocab_txt_needs_a_known_class), CASE(case_and_accents_go_by_what_transformers_reads),
    CASE(what_llama_cpp_does_otherwise_is_named), CASE(an_added_token_keeps_its_text))
