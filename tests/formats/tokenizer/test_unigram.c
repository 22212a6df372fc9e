/* Unigram into GGUF keys, from tokenizer.json or a SentencePiece file, and back. */
#include "tests/formats/tokenizer/fixtures.h"

#define ROWS UNIGRAM_ROWS
#define TOKENIZER "tokenizer.json"
#define CONFIG "tokenizer_config.json"
#define BY_WORDS "{'type':'WhitespaceSplit'},"

static void expect_charsmap(const struct conversion *made, struct bytes expected)
{
    struct pt_gguf_value map;
    expect(pt_gguf_find(&made->keys, "tokenizer.ggml.precompiled_charsmap", &map) && map.kind == PT_GGUF_U8);
    expect_bytes(copy_bytes(map.next, map.left), expected);
}

static void expect_every_key(struct conversion *made)
{
    expect_text(notes_of(expect_converted(made)->outcome), "");
    expect_key(made, "model", "t5");
    expect_key(made, "tokens", "<s>|</s>|<unk>|" MARK "|a|" MARK "a|[PAD6]");
    expect_key(made, "token_type", "3|3|2|1|1|1|5");
    expect_key(made, "scores", "0|0|0|-2|-3.1|-4|-10000");
    expect_key(made, "unknown_token_id", "2");
    expect_key(made, "bos_token_id", "0");
    expect_key(made, "eos_token_id", "1");
    expect_key(made, "add_sep_token", "1");
    expect_key(made, "add_space_prefix", "1");
    expect_key(made, "remove_extra_whitespaces", "1");
    expect_charsmap(made, blanking_charsmap("\t\n\r"));
}

TEST(tokenizer_json_there_and_back)
{
    write_unigram();
    struct conversion *made = convert(ROWS);
    expect_every_key(made);
    expect_contains(rebuilt(made)->files.items[0].bytes.data, quoted("['a',-3.0999999046325684]"));
    expect_tokenizer(made, "post_processor.pair.4", "{'Sequence':{'id':'B','type_id':0}}");
    write_text("pack/" TOKENIZER, made->files.items[0].bytes.data);
    expect_every_key(convert(ROWS));
}

#define REPLACE(regex, content) "{'type':'Replace','pattern':{'Regex':'" regex "'},'content':'" content "'}"

TEST(each_spelling_of_the_rule_for_spaces)
{
    static const char *const rows[][4] = {
        {"", "0", "left-out", "Metaspace's exceptions"},
        {REPLACE(" {2,}", " "), "1", "left-out", "at the end of a text is kept"},
        {"{'type':'Strip','strip_right':true}", "0", "left-out", "at the end of a text is dropped"},
        {"{'type':'Strip','strip_right':true}," REPLACE(" {2,}", MARK), "1", "", NULL},
        {REPLACE("\\\\A +| +\\\\z", "") "," REPLACE(" {2,}", " ") "," REPLACE("\\\\A" MARK, MARK MARK), "1",
         "", NULL},
        {REPLACE(" {2,}", ""), "0", "ignored-setting", "Replace"},
        {"{'type':'NFKC'}", "0", "ignored-setting", "NFKC"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][0]);
        write_unigram();
        edit_json(TOKENIZER, BY_WORDS, "");
        edit_json(TOKENIZER, "'pre_tokenizer'",
                  text("'normalizer':{'type':'Sequence','normalizers':[%s]},'pre_tokenizer'", rows[i][0]));
        struct conversion *made = expect_outcome(convert(ROWS), rows[i][2], rows[i][3]);
        expect_key(made, "remove_extra_whitespaces", rows[i][1]);
        expect_key(made, "precompiled_charsmap", NULL);
        if (!rows[i][3])
            expect_text(notes_of(made->outcome), "");
    }
}

TEST(faults_are_named)
{
    const char *map = base64(blanking_charsmap("\t\n\r"));
    const char *const rows[][4] = {
        {"'type':'Unigram',", "", "", NULL},
        {"-3.1", "'x'", "bad-tokenizer", "not a text and a score"},
        {"-3.1", "-1e39", "bad-tokenizer", "not a text and a score"},
        {"-3.1", "NaN", "bad-tokenizer", "not a text and a score"},
        {",-3.1", "", "bad-tokenizer", "not a text and a score"},
        {"-3.1", "-3.1,0", "bad-tokenizer", "not a text and a score"},
        {"'unk_id':2", "'unk_id':null", "bad-tokenizer", "unknown token"},
        {"'unk_id':2", "'unk_id':6", "bad-tokenizer", "unknown token"},
        {"'unk_id':2", "'unk_id':2,'byte_fallback':true", "ignored-setting", "byte_fallback"},
        {"'unk_id':2", "'unk_id':2,'byte_fallback':false", "", NULL},
        {map, "AAAA", "bad-tokenizer", "broken precompiled_charsmap"},
        {map, text("%.40s", map), "bad-tokenizer", "broken precompiled_charsmap"},
        {map, text("%s?", map), "bad-tokenizer", "broken precompiled_charsmap"},
        {map, base64(blanking_charsmap("\t\r")), "ignored-setting", "line breaks"},
        {map, "", "ignored-setting", "line breaks"},
        {"'always'", "'never'", "ignored-setting", "no space before"},
        {BY_WORDS, BY_WORDS "{'type':'Digits'},", "ignored-setting", "Digits"},
        {"'Metaspace'", "'Whitespace'", "unsupported-tokenizer", "mark for a space"},
        {"['a',", "['a" MARK "a',", "ignored-setting", "cross one"},
        {"['a',", "['" MARK MARK "',", "", NULL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%zu", i);
        write_unigram();
        edit_json(TOKENIZER, rows[i][0], rows[i][1]);
        expect_outcome(convert(ROWS), rows[i][2], rows[i][3]);
    }
}

/* <unk> <s> </s> MARK a, with spaces trimmed. */
static void write_pieces(const char *name, const char *trainer, struct bytes map)
{
    struct bytes normalizer = {0};
    add_text(&normalizer, "\x20\x01\x12%c", (int)map.size);
    add_bytes(&normalizer, map.data, map.size);
    write_file(text("pack/%s", name),
               encode_model(standard_pieces(), 5, text("\x18\x01%s", trainer), normalizer));
}

TEST(a_sentencepiece_file_is_numbered_as_its_class_numbers_it)
{
    struct bytes map = blanking_charsmap("\n");
    write_pieces("sentencepiece.bpe.model", "", map);
    expect_outcome(convert(ROWS), "unsupported-tokenizer", "how llama reads");
    struct pt_tokenizer_request request = request_for(ROWS);
    request.model_type = "xlm-roberta";
    struct conversion *made = expect_converted(convert_as(request));
    expect_key(made, "tokens", "<s>|<pad>|</s>|<unk>|" MARK "|a|<mask>");
    expect_key(made, "token_type", "3|3|3|2|1|1|3");
    expect_key(made, "scores", "0|0|0|0|-7|-8|0");
    expect_key(made, "unknown_token_id", "3");
    expect_key(made, "mask_token_id", "6");
    expect_key(made, "add_sep_token", "1");
    expect_key(made, "remove_extra_whitespaces", "1");
    expect_charsmap(made, map);
    write_json(CONFIG, "{'tokenizer_class':'CamembertTokenizer'}");
    expect_outcome(convert_as(request), "unsupported-tokenizer", "CamembertTokenizer");

    write_pieces("spiece.model", "", map);
    write_json(CONFIG, "{'tokenizer_class':'T5Tokenizer','extra_ids':2}");
    made = expect_converted(convert(ROWS));
    expect_key(made, "tokens", "<unk>|<s>|</s>|" MARK "|a|<extra_id_1>|<extra_id_0>");
    expect_key(made, "add_bos_token", "0");
    expect_key(made, "add_eos_token", "1");
    write_pieces("spiece.model", "\x98\x02\x01", map);
    expect_outcome(convert(ROWS), "ignored-setting", "byte_fallback");
    map.size--;
    write_pieces("spiece.model", "", map);
    expect_outcome(convert(ROWS), "bad-tokenizer", "broken precompiled_charsmap");
}

RUN(CASE(tokenizer_json_there_and_back), CASE(each_spelling_of_the_rule_for_spaces), CASE(faults_are_named),
    CASE(a_sentencepiece_file_is_numbered_as_its_class_numbers_it))
