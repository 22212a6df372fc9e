/* `diff` on the kinds of tokenizer that have settings of their own, and `verify` on a cut tiktoken.model. */
#include "tests/formats/tokenizer/fixtures.h"
#include "tests/support/command.h"
#include "tests/support/families.h"
#include "tests/support/safetensors.h"

#define TOKENIZER "tokenizer.json"

static void write_weights(const char *folder, uint64_t rows)
{
    struct design design = tiny_design("llama");
    design.vocabulary = rows;
    struct model model = build_model(&design);
    write_pack(folder, &model, 1);
}

static void expect_deciding(const char *other, const char *part)
{
    expect_json(expect_exit(packtool("diff", other, "pack", "--json"), part != NULL), "diff.deciding",
                part ? text("[\"%s\"]", part) : "[]");
}

TEST(each_setting_decides_against_the_gguf_file)
{
    const char *map = base64(blanking_charsmap("\t\n\r"));
    const struct {
        void (*write)(void);
        const char *file, *from, *to, *part;
    } rows[] = {
        {write_wordpiece, TOKENIZER, "'lowercase':true", "'lowercase':false", "the normaliser"},
        {write_wordpiece, TOKENIZER, "accents':null", "accents':false", "the normaliser"},
        {write_wordpiece, TOKENIZER, "accents':null", "accents':true", NULL},
        {write_wordpiece, TOKENIZER, "BertProcessing", "RobertaProcessing", "add_sep_token"},
        {write_wordpiece, TOKENIZER, "'unk_token':'[UNK]'", "'unk_token':'[PAD]'", "the unknown token"},
        {write_vocab_txt, "vocab.txt", "##b", "b", "the tokenizer's tokens"},
        {write_unigram, TOKENIZER, "-3.1", "-3.2", "the tokenizer's scores"},
        {write_unigram, TOKENIZER, "['<unk>',0]", "['<unk>',-1]", NULL},
        {write_unigram, TOKENIZER, map, base64(blanking_charsmap("\t\n\r\v")), "the normaliser"},
        {write_unigram, TOKENIZER, "{'type':'WhitespaceSplit'},", "", "the normaliser"},
        {write_tekken, "tekken.json", "Y2M=", "Y2I=", NULL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%zu", i);
        write_weights("pack", RANK_ROWS);
        rows[i].write();
        expect_exit(packtool("export", "pack", "-o", "m.gguf"), 0);
        expect_deciding("m.gguf", NULL);
        edit_json(rows[i].file, rows[i].from, rows[i].to);
        expect_deciding("m.gguf", rows[i].part);
    }
}

TEST(names_that_differ_in_ignore_merges_decide_only_if_it_matters)
{
    for (int is_made = 0; is_made < 2; is_made++) {
        begin_row("%d", is_made);
        write_weights("pack", RANK_ROWS);
        write_byte_level();
        if (!is_made)
            edit_json(TOKENIZER, ",'ab c'", "");
        expect_exit(packtool("export", "pack", "-o", "m.gguf", "--pre=inkling2", "--allow=ignored-setting"),
                    0);
        expect_exit(packtool("export", "m.gguf", "-o", "n.gguf", "--pre=gpt-4o", "--allow=ignored-setting"),
                    0);
        remove_tree("pack");
        expect_exit(packtool("export", "n.gguf", "-o", "pack", "--to", "safetensors"), 0);
        expect_deciding("m.gguf", is_made ? NULL : "the pre-tokenizer");
    }
}

TEST(ranks_that_stop_short_within_a_line_are_cut)
{
    write_weights("pack", 2000);
    write_text("pack/tiktoken.model", text("%sYQ== 1", repeated("YQ== 0\n", 847)));
    expect_clean(verify("pack"));
    write_text("pack/tiktoken.model", text("%sYQ== 1", repeated("YQ== 0\n", 846)));
    expect_finding(verify("pack"), "bad-side-file", "within line 847");
}

RUN(CASE(each_setting_decides_against_the_gguf_file),
    CASE(names_that_differ_in_ignore_merges_decide_only_if_it_matters),
    CASE(ranks_that_stop_short_within_a_line_are_cut))
