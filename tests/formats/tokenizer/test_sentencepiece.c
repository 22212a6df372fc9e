/* SentencePiece into GGUF keys, from tokenizer.model, tokenizer.json or both. */
#include <math.h>

#include "formats/gguf/gguf.h"
#include "tests/formats/tokenizer/fixtures.h"

#define ROWS PIECE_ROWS
#define MODEL "pack/tokenizer.model"
#define NO_FIELDS ((struct bytes){0})

TEST(every_key_of_a_model_file)
{
    write_model();
    struct conversion *made = expect_converted(convert(ROWS + 1));
    expect_key(made, "model", "llama");
    expect_key(made, "pre", "default");
    expect_key_start(made, "tokens", "<unk>|<s>|</s>|" MARK "|a|b|ab|" MARK "ab|<0x00>|");
    expect_contains(key_text(made, "tokens"), "<0xFF>|[PAD264]");
    expect_key(made, "token_type", text("2|3|3|1|1|1|1|1|%s5", repeated("6|", 256)));
    expect_key(made, "scores", text("0|0|0|-7|-8|-9|-2.5|-4|%s-10000", repeated("0|", 256)));
    expect_key(made, "unknown_token_id", "0");
    expect_key(made, "bos_token_id", "1");
    expect_key(made, "eos_token_id", "2");
    expect_key(made, "add_bos_token", "1");
    expect_key(made, "add_space_prefix", "1");
    expect_key(made, "merges", NULL);
    expect_outcome(convert(ROWS - 1), "bad-tokenizer", NULL);
}

TEST(the_models_settings)
{
    static const struct {
        const char *trainer, normalizer[3], *code, *part;
        size_t normalizer_size;
    } rows[] = {
        {"\x18\x01", "", "", NULL, 0},
        {"\x18\x04", "", "unsupported-tokenizer", "words or characters", 0},
        {"\xC0\x01\x01", "", "unsupported-tokenizer", "after a word", 0},
        {"", "\x28", "unsupported-tokenizer", "no mark", 2},
        {"", "\x20\x01", "ignored-setting", "remove_extra_whitespaces", 2},
        {"", "\x12\x01", "ignored-setting", "normalisation", 3},
        {"", "\x12", "", NULL, 2},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%zu", i);
        write_file(MODEL, encode_model(standard_pieces(), ROWS, rows[i].trainer,
                                       copy_bytes(rows[i].normalizer, rows[i].normalizer_size)));
        expect_outcome(convert(ROWS), rows[i].code, rows[i].part);
    }
    write_file(MODEL,
               encode_model(standard_pieces(), ROWS, "\xC8\x02\x02\xD0\x02\x01", copy_bytes("\x18", 2)));
    struct conversion *made = expect_converted(convert(ROWS));
    expect_key(made, "add_space_prefix", "0");
    expect_key(made, "bos_token_id", "2");
    expect_key(made, "eos_token_id", "1");
    write_file(MODEL, encode_model(standard_pieces(), ROWS - 1, "", NO_FIELDS));
    expect_outcome(convert(ROWS), "left-out", "byte pieces");
    write_text(MODEL, "IQ== 0\nIg== 1\n");
    expect_outcome(convert(ROWS), "unknown-pre-tokenizer", "tiktoken");
}

TEST(bad_pieces_are_refused)
{
    static const struct piece bad[] = {{"", 0, 1}, {"x", NAN, 1}, {"x", 0, 7}, {"x", 0, 0}, {"\xFF", 0, 1}};
    for (size_t i = 0; i < COUNT(bad); i++) {
        begin_row("%zu", i);
        struct piece *pieces = standard_pieces();
        pieces[6] = bad[i];
        write_file(MODEL, encode_model(pieces, ROWS, "", NO_FIELDS));
        expect_outcome(convert(ROWS), "bad-tokenizer", "has a piece");
    }
    write_model();
    for (unsigned i = 0; i < 9; i++) {
        resize_file(MODEL, file_size(MODEL) - 1);
        expect_outcome(convert(ROWS), "bad-tokenizer", "is cut");
    }
}

TEST(added_tokens_lie_over_the_pieces)
{
    write_model();
    write_json("added_tokens.json", "{'<x>':264}");
    write_json("tokenizer_config.json",
               "{'add_bos_token':false,'add_prefix_space':false,'added_tokens_decoder':{"
               "'5':{'content':'<new>','special':true},'7':{'content':'" MARK "ab'}}}");
    struct pt_tokenizer_request request = request_for(ROWS + 1);
    request.pre = "qwen2";
    struct conversion *made = expect_converted(convert_as(request));
    expect_key_start(made, "tokens", "<unk>|<s>|</s>|" MARK "|a|<new>|ab| ab|");
    expect_key(made, "token_type", text("2|3|3|1|1|3|1|4|%s4", repeated("6|", 256)));
    expect_key_start(made, "scores", "0|0|0|-7|-8|-1000|-2.5|-1000|");
    expect_key(made, "add_bos_token", "0");
    expect_key(made, "add_space_prefix", "0");
    expect_key(made, "pre", "default");
    expect_finding(made->outcome, "left-out", "--pre");
}

TEST(scores_come_from_the_model_file_only_if_it_agrees)
{
    const char *by_rank = "-2|-2|-2|-2|-2|-2|0|-1|-2|";
    write_pieces_json();
    struct conversion *made = expect_converted(convert(ROWS));
    expect_key_start(made, "scores", by_rank);
    expect_key_start(made, "token_type", "3|1|3|1|1|1|1|1|6|");
    expect_key(made, "unknown_token_id", "0");
    expect_key(made, "add_space_prefix", "1");

    write_model();
    made = expect_converted(convert(ROWS));
    expect_key_start(made, "scores", "0|0|0|-7|-8|-9|-2.5|-4|0|");
    expect_text(notes_of(made->outcome), "");

    edit_json("tokenizer.json", "'a':4,'b':5", "'a':5,'b':4");
    made = expect_converted(convert(ROWS));
    expect_key_start(made, "scores", by_rank);
    expect_finding(made->outcome, "left-out", "another vocabulary");

    write_pieces_json();
    resize_file(MODEL, 100);
    made = expect_converted(convert(ROWS));
    expect_key_start(made, "scores", by_rank);
    expect_finding(made->outcome, "left-out", "is cut");
}

#define PREPEND "{'type':'Prepend','prepend':'" MARK "'},"
#define METASPACE "{'type':'Metaspace','replacement':'" MARK "',"

TEST(the_space_before_a_text)
{
    static const char *const rows[][3] = {
        {"null", "0", ""},
        {"{'type':'Split','pattern':{'String':' '},'behavior':'MergedWithPrevious'}", "0", ""},
        {METASPACE "'prepend_scheme':'first','split':false}", "1", ""},
        {METASPACE "'prepend_scheme':'never','split':true}", "0", ""},
        {METASPACE "'add_prefix_space':false}", "0", ""},
        {"{'type':'Digits'}", "0", "ignored-setting"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][0]);
        write_pieces_json();
        edit_json("tokenizer.json", PREPEND, "");
        edit_json("tokenizer.json", "'pre_tokenizer':null", text("'pre_tokenizer':%s", rows[i][0]));
        expect_key(expect_outcome(convert(ROWS), rows[i][2], NULL), "add_space_prefix", rows[i][1]);
    }
    edit_json("tokenizer.json", "{'type':'Digits'}", METASPACE "'split':true}");
    edit_json("tokenizer.json",
              "},"
              "'merges':[",
              ",'a" MARK "':264},'merges':[['a','" MARK "'],");
    expect_outcome(convert(ROWS + 1), "ignored-setting", "merges that cross");
    write_pieces_json();
    edit_json("tokenizer.json", PREPEND, "{'type':'NFKC'},");
    expect_outcome(convert(ROWS), "ignored-setting", "NFKC");
    write_pieces_json();
    edit_json("tokenizer.json", "'unk_token'", "'ignore_merges':true,'unk_token'");
    expect_outcome(convert(ROWS), "ignored-setting", "ignore_merges");
}

static struct conversion *convert_named(const char *name, const char *first_added, bool strips)
{
    write_model();
    const char *flag = strips ? "true" : "false";
    write_json("tokenizer_config.json",
               text("{'added_tokens_decoder':{'2':{'content':'</s>','rstrip':%s},'264':{'content':'%s'},"
                    "'265':{'content':'<|user|>','rstrip':%s}}}",
                    flag, first_added, flag));
    struct conversion *made = begin_conversion();
    pt_gguf_put_string(&made->keys, "general.architecture", "phi3");
    pt_gguf_put_string(&made->keys, "general.name", name);
    made->ok = pt_tokenizer_to_gguf(&made->outcome->pack, request_for(ROWS + 2), &made->keys);
    expect_key(made, "general.architecture", "phi3");
    return made;
}

TEST(the_name_agrees_with_tokens_that_swallow_whitespace)
{
    const char *end = "<|endoftext|>";
    expect_key(expect_converted(convert_named("my-PHI-3-mini", end, true)), "general.name", "my-PHI-3-mini");
    expect_key(expect_converted(convert_named("tuned", end, true)), "general.name", "tuned (Phi-3)");
    expect_key(expect_converted(convert_named("phi3 of Phi-3.5", end, false)), "general.name",
               "phi 3 of Phi 3.5");
    expect_key(expect_converted(convert_named("phi-4 3", end, false)), "general.name", "phi-4 3");
    expect_key(expect_outcome(convert_named("phi3", "<other>", true), "left-out", "2 added tokens"),
               "general.name", "phi 3");
}

/* As in Gemma's. */
TEST(a_tab_may_stand_for_its_byte_piece)
{
    write_pieces_json();
    write_model();
    edit_json("tokenizer.json", "<0x09>", "\\t");
    expect_key_start(expect_converted(convert(ROWS)), "scores", "0|0|0|-7|-8|-9|-2.5|-4|0|");
    edit_json("tokenizer.json", "<0x0A>", "\\r");
    expect_outcome(convert(ROWS), "left-out", "byte pieces");
}

TEST(normalised_added_tokens_get_a_note)
{
    write_pieces_json();
    expect_lacks(notes_of(convert(ROWS)->outcome), "left-out");
    write_json("tokenizer_config.json",
               "{'eos_token':'</s>','added_tokens_decoder':{'1':{'content':'<s>','normalized':true}}}");
    expect_outcome(convert(ROWS), "left-out", "matched after the normaliser");
}

static void write_gemma4(void)
{
    write_pieces_json();
    edit_json("tokenizer.json", "{'type':'Prepend','prepend':'" MARK "'},", "");
    write_json("added_tokens.json", "{'<|turn>':264,'<turn|>':265,'<|channel>':266,'<|video|>':267}");
    write_json("tokenizer_config.json",
               "{'bos_token':'<s>','eos_token':'</s>','eot_token':'<turn|>','add_bos_token':true,"
               "'extra_special_tokens':['<|turn>','<|channel>']}");
}

TEST(gemma4_keeps_its_merges_and_shows_its_markers)
{
    write_gemma4();
    struct conversion *made = expect_converted(convert(ROWS + 4));
    expect_text(notes_of(made->outcome), "");
    expect_key(made, "model", "gemma4");
    expect_key(made, "merges", "a b|" MARK " ab");
    expect_key(made, "scores", NULL);
    expect_key(made, "token_type", text("3|3|3|1|1|1|1|1|%s3|3|4|3", repeated("6|", 256)));
    expect_key(made, "eot_token_id", "265");
    expect_tokenizer(rebuilt(made), "model.merges", "[['a','b'],['" MARK "','ab']]");
    expect_tokenizer(made, "model.byte_fallback", "true");
    expect_tokenizer(made, "normalizer.normalizers.0.type", "Replace");
    expect_tokenizer(made, "added_tokens.5.content", "<|channel>");
    expect_tokenizer(made, "added_tokens.5.special", "true");

    edit_json("tokenizer_config.json", "'add_bos_token':true,", "");
    made = expect_converted(convert(ROWS + 4));
    expect_key(made, "add_bos_token", "1");
    expect_finding(made->outcome, "assumed-setting", "adds no BOS");
}

TEST(what_gemma4s_kind_cannot_hold_is_written_with_scores)
{
    static const char *const rows[][4] = {
        {"added_tokens.json", "<|turn>", "<start_of_turn>", "llama"},
        {"tokenizer_config.json", "'bos_token':'<s>',", "", "llama"},
        {"tokenizer.json", "'normalizers':[", "'normalizers':[{'type':'Prepend','prepend':'" MARK "'},",
         "llama"},
        {"tokenizer.json", "},'merges':[", ",'\\n':268,'a\\n':269},'merges':[['a','\\n'],", "llama"},
        {"tokenizer.json", "},'merges':[", ",'\\n':268,'\\n\\n':269},'merges':[['\\n','\\n'],", "gemma4"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][2]);
        write_gemma4();
        edit_json(rows[i][0], rows[i][1], rows[i][2]);
        expect_key(expect_converted(convert(ROWS + 6)), "model", rows[i][3]);
    }
}

RUN(CASE(gemma4_keeps_its_merges_and_shows_its_markers),
    CASE(what_gemma4s_kind_cannot_hold_is_written_with_scores), CASE(normalised_added_tokens_get_a_note),
    CASE(every_key_of_a_model_file), CASE(the_models_settings), CASE(bad_pieces_are_refused),
    CASE(added_tokens_lie_over_the_pieces), CASE(scores_come_from_the_model_file_only_if_it_agrees),
    CASE(the_space_before_a_text), CASE(the_name_agrees_with_tokens_that_swallow_whitespace),
    CASE(a_tab_may_stand_for_its_byte_piece))
