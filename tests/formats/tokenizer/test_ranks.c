/* tiktoken.model and tekken.json into GGUF keys. */
#include "formats/tokenizer/base64.h"
#include "tests/formats/tokenizer/fixtures.h"

#define ROWS RANK_ROWS
#define TIKTOKEN "tiktoken.model"
#define TEKKEN "tekken.json"
#define CONFIG "tokenizer_config.json"
/* bc has a lower rank than ab, so abc is made from it. */
#define MERGES "b c|a b|a bc"

TEST(base64_at_each_length)
{
    static const char *const encoded[] = {"", "+w==", "+/8=", "+/8A", "+/8AQQ=="};
    for (size_t size = 0; size < COUNT(encoded); size++) {
        struct bytes bytes = copy_bytes("\xFB\xFF\0A", size);
        char *found = base64(bytes);
        expect_text(found, encoded[size]);
        size_t decoded = 0;
        expect(pt_decode_base64(found, &decoded));
        expect_bytes(copy_bytes(found, decoded), bytes);
    }
    static const char *const broken[] = {"YQ", "YQ=", "Y===", "YQ==YQ==", "Y-8A"};
    for (size_t i = 0; i < COUNT(broken); i++)
        expect(!pt_decode_base64(text("%s", broken[i]), &(size_t){0}));
}

TEST(kimis_ranks)
{
    write_tiktoken();
    struct conversion *made = expect_converted(convert(ROWS));
    expect_key(made, "model", "gpt2");
    expect_key(made, "pre", "kimi-k2");
    expect_key(made, "tokens", "a|b|c|\u0120|bc|ab|abc|[PAD7]|[EOS]|[PAD9]");
    expect_key(made, "merges", MERGES);
    expect_key(made, "eos_token_id", "8");
    expect_key(made, "add_bos_token", "0");

    edit_json(TIKTOKEN, "IA== 3", "AH8goKGt/w== 3");
    expect_key_start(convert(ROWS), "tokens", "a|b|c|\u0100\u0121\u0120\u0142\u00A1\u0143\u00FF|");
}

/* The converter stops at the token's own rank, and would write no merge for abc. */
TEST(a_token_may_be_made_from_one_of_a_higher_rank)
{
    write_tiktoken();
    write_text("pack/" TIKTOKEN, "YQ== 0\nYg== 1\nYw== 2\nYWJj 3\nYmM= 4\n");
    expect_key(expect_converted(convert(ROWS)), "merges", "a bc|b c");
}

TEST(faults_of_tiktoken_are_named)
{
    static const char *const rows[][5] = {
        {TIKTOKEN, "YQ== 0\n", "\xEF\xBB\xBFYQ==\t 0 \r\n\r\n", "", NULL},
        {TIKTOKEN, "Yg== 1", "Yg==", "bad-tokenizer", "line 2 is not"},
        {TIKTOKEN, "Yg== 1", "Yg= 1", "bad-tokenizer", "line 2 is not"},
        {TIKTOKEN, "Yg== 1", "Yg== -1", "bad-tokenizer", "line 2 is not"},
        {TIKTOKEN, "Yg== 1", "Yg== 0", "bad-tokenizer", "id 0 to both"},
        {TIKTOKEN, "YWJj 6", "YWJj 10", "bad-tokenizer", "ids up to 10"},
        {TIKTOKEN, "YWJj 6", "Y2Nj 6", "ignored-setting", "such as \"ccc\""},
        {CONFIG, "{'8':", "{'264':", "bad-tokenizer", "is cut"},
        {CONFIG, "kimi", "other", "unknown-pre-tokenizer", "--pre"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][2]);
        write_tiktoken();
        edit_json(rows[i][0], rows[i][1], rows[i][2]);
        expect_outcome(convert(ROWS), rows[i][3], rows[i][4]);
    }
    write_tiktoken();
    edit_json(CONFIG, "{'8':", "{'263':");
    expect_converted(convert(264));
    write_text("pack/" TIKTOKEN, "\n");
    expect_outcome(convert(ROWS), "bad-tokenizer", "has no tokens");
}

TEST(ranks_in_tokenizer_model_take_the_users_name)
{
    write_tiktoken();
    write_text("pack/tokenizer.model", read_text("pack/" TIKTOKEN));
    remove_tree("pack/" TIKTOKEN);
    edit_json(CONFIG, "kimi", "other");
    struct pt_tokenizer_request request = request_for(ROWS);
    request.pre = "llama-bpe";
    struct conversion *made = expect_converted(convert_as(request));
    expect_key(made, "pre", "llama-bpe");
    expect_key(made, "merges", MERGES);
    expect_finding(made->outcome, "assumed-setting", "unchecked");

    edit_json("tokenizer.model", "YWJj 6", "Y2Nj 6");
    expect_converted(convert_as(request));
    request.pre = "dbrx";
    expect_outcome(convert_as(request), "ignored-setting", "under dbrx");
}

TEST(tekken_alone)
{
    write_tekken();
    struct conversion *made = expect_converted(convert(ROWS));
    expect_key(made, "pre", "tekken");
    expect_key(made, "tokens", "<unk>|<s>|</s>|a|b|c|\u0120|bc|ab|abc");
    expect_key(made, "token_type", "3|3|3|1|1|1|1|1|1|1");
    expect_key(made, "merges", MERGES);
    expect_key(made, "bos_token_id", "1");
    expect_key(made, "eos_token_id", "2");
    expect_key(made, "add_bos_token", "1");

    edit_json(TEKKEN, "{'vocab'",
              "{'special_tokens':[{'rank':1,'token_str':'<s>'},{'rank':0,'token_str':'</s>'}],'vocab'");
    edit_json(TEKKEN, "|\\\\p{N}|", "|\\\\p{N}{1,3}(?=(?:\\\\p{N}{3})*(?!\\\\p{N}))|\\\\p{N}{1,2}|");
    made = expect_converted(convert(ROWS));
    expect_key_start(made, "tokens", "</s>|<s>|<SPECIAL_2>|a|");
    expect_key(made, "eos_token_id", "0");
    expect_key(made, "pre", "tekken-num3");
}

TEST(faults_of_tekken_are_named)
{
    static const char *const rows[][4] = {
        {"'rank':1", "'rank':2", "bad-tokenizer", "not its place"},
        {"'Yg=='", "'Yg='", "bad-tokenizer", "not base64"},
        {"'token_bytes':'Yg==',", "", "bad-tokenizer", "not base64"},
        {"'vocab'", "'other'", "bad-tokenizer", "has no vocab"},
        {"'pattern'", "'other'", "bad-tokenizer", "has no config.pattern"},
        {"size':10", "size':12", "bad-tokenizer", "3 special tokens and 8 others"},
        {"size':10", "size':2", "bad-tokenizer", "3 special tokens and 8 others"},
        {"size':10", "size':11", "bad-tokenizer", "11 tokens, but the embedding has 10"},
        {"size':10", "size':9", "", NULL},
        {"{'vocab'", "{'special_tokens':[{'rank':3,'token_str':'x'}],'vocab'", "bad-tokenizer",
         "no rank below 3"},
        {"|\\\\p{N}|", "|", "unknown-pre-tokenizer", "its pattern"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][1]);
        write_tekken();
        edit_json(TEKKEN, rows[i][0], rows[i][1]);
        expect_outcome(convert(ROWS), rows[i][2], rows[i][3]);
    }
}

RUN(CASE(base64_at_each_length), CASE(kimis_ranks), CASE(a_token_may_be_made_from_one_of_a_higher_rank),
    CASE(faults_of_tiktoken_are_named), CASE(ranks_in_tokenizer_model_take_the_users_name),
    CASE(tekken_alone), CASE(faults_of_tekken_are_named))
