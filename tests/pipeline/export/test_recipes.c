/* Which type a recipe, a family and --tensor-type give each tensor. tests/interop/test_recipes.py holds every
 * recipe against llama-quantize. */
#include "tests/pipeline/export/quantising.h"
#include "tests/pipeline/export/toy.h"

static void write_hollow(uint64_t layers, uint64_t kv_heads, bool tied)
{
    struct design design = wide_design();
    design.layers = layers;
    design.heads = 16;
    design.head_size = 48;
    design.kv_heads = kv_heads;
    design.tied = tied;
    design.hollow = true;
    struct model model = build_model(&design);
    write_model(&model);
}

#define plan_of(...) expect_exit(to_gguf("pack", "--dry-run", __VA_ARGS__), 0)

/* The digit of each layer's type: "64" for Q6_K and then Q4_K. */
static const char *digits(const struct command *command, const char *tensor, unsigned layers)
{
    char *found = scratch_alloc(layers + 1);
    for (unsigned i = 0; i < layers; i++)
        found[i] = *strpbrk(reported(command, text("blk.%u.%s.weight", i, tensor), "type"), "0123456789");
    return found;
}

TEST(places_decide_for_values_and_for_down)
{
    static const char *const rows[][4] = {
        {"q4_k_m", "66446446446446666", "66446446446446666", "Q4_K"},
        {"Q4_K_S", "55554444444444444", "55444444444444444", "Q4_K"},
        {"Q3_K", "55444444444444444", "54444444444444444", "Q4_K"},
        {"q3_k_l", "55555555555555555", "55555555555555555", "Q5_K"},
        {"q2_k", "44444444444444444", "33333333333333333", "Q3_K"},
        {"iq4_xs", "55555555555555555", "55444444444444444", "IQ4_XS"},
    };
    write_hollow(17, 4, false);
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        struct command *command = plan_of("--type", rows[i][0]);
        expect_text(digits(command, "attn_v", 17), rows[i][1]);
        expect_text(digits(command, "ffn_down", 17), rows[i][2]);
        expect_text(reported(command, "blk.5.attn_output.weight", "type"), rows[i][3]);
        expect_text(reported(command, "output.weight", "type"), "Q6_K");
        expect_text(reported(command, "token_embd.weight", "type"), reported(command, GGUF_UP, "type"));
        expect_text(planned(command, "blk.0.ffn_norm.weight"), "F32 exact");
    }
}

TEST(heads_depth_and_a_tied_embedding_count)
{
    write_hollow(2, 8, true);
    struct command *command = plan_of("--type", "q2_k");
    expect_text(digits(command, "attn_v", 2), "33");
    expect_text(reported(command, "token_embd.weight", "type"), "Q6_K");
    const unsigned rows[][3] = {{80, 8, '5'}, {79, 8, '3'}, {80, 16, '3'}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        write_hollow(rows[i][0], rows[i][1], true);
        expect_count(*digits(plan_of("--type", "q3_k_s"), "attn_v", 1), rows[i][2]);
    }
}

static struct command *plan_toy(const char *members, const char *type, const char *option)
{
    struct model model = toy_model();
    add_tensor(&model, TOY_LAYER "a", "BF16", SHAPE(3, 256));
    add_tensor(&model, TOY_LAYER "b", "BF16", SHAPE(5, 96));
    add_tensor(&model, TOY_LAYER "c", "BF16", SHAPE(7, 40));
    add_tensor(&model, TOY_LAYER "d", "BF16", SHAPE(1, 512));
    add_tensor(&model, TOY_LAYER "e", "BF16", SHAPE(2, 768));
    write_model(&model);
    describe_toy(members, "[`a`, `long.weight`, `3, 256`], [`b`, `short.weight`, `5, 96`],"
                          "[`c`, `odd.weight`, `7, 40`], [`d`, `row.weight`, `1, 512`],"
                          "[`e`, `laurel_l.weight`, `2, 768`]");
    return to_gguf("pack", TOY, "--type", type, option);
}

TEST(rows_that_a_block_does_not_divide_fall_back)
{
    static const char *const rows[][3] = {{"q2_k", "Q2_K", "Q4_0"},     {"q3_k_s", "Q3_K", "Q4_0"},
                                          {"q4_k_m", "Q4_K", "Q5_0"},   {"q5_k_s", "Q5_K", "Q5_1"},
                                          {"q6_k", "Q6_K", "Q8_0"},     {"iq4_xs", "IQ4_XS", "IQ4_NL"},
                                          {"iq3_s", "IQ3_S", "IQ4_NL"}, {"iq3_xxs", "IQ3_XXS", "IQ4_NL"},
                                          {"q4_1", "Q4_1", "Q4_1"},     {"q8_0", "Q8_0", "Q8_0"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        struct command *command = expect_written(plan_toy("", rows[i][0], NULL));
        expect_text(reported(command, "blk.0.long.weight", "type"), rows[i][1]);
        expect_text(reported(command, "blk.0.short.weight", "type"), rows[i][2]);
        expect_text(reported(command, "blk.0.odd.weight", "type"), "F16");
        expect_text(reported(command, "blk.0.odd.weight", "remark"), "rows are no multiple of 32");
        expect_text(reported(command, "token_embd.weight", "type"), "Q8_0");
        expect_text(planned(command, "blk.0.row.weight"), "BF16 exact");
        expect_text(planned(command, "blk.0.laurel_l.weight"), "BF16 exact");
    }
}

TEST(a_description_gives_roles)
{
    static const char *const rows[][3] = {
        {"`matrix_roles`: {`lo*`: `float`},", "BF16", "BF16"},
        {"`matrix_roles`: {`l*`: `down`, `long.weight`: `eight_bit`},", "Q8_0", "Q5_K"},
        {"`matrix_roles`: {`l*`: `down`}, `recipes`: `'falcon'`,", "Q4_K", "Q4_K"},
        {"`matrix_roles`: {`l*`: `output`},", "Q3_K", "Q3_K"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        struct command *command = expect_written(plan_toy(rows[i][0], "q3_k_l", NULL));
        expect_text(reported(command, "blk.0.long.weight", "type"), rows[i][1]);
        expect_text(reported(command, "blk.0.laurel_l.weight", "type"), rows[i][2]);
    }
    expect_refused(plan_toy("`recipes`: `'huge'`,", "q4_0", NULL), 2, "bad-description", "'large', 'falcon'");
}

TEST(the_first_pattern_that_matches_gives_the_type)
{
    write_hollow(12, 4, false);
    struct command *command = plan_of("--type", "q4_k_m", "--tensor-type", "blk\\.(1|10)\\.ffn_down=Q2_k",
                                      "--tensor-type=ffn_down=iq3_s", "--tensor-type", "^output=bf16");
    expect_text(digits(command, "ffn_down", 12), "323333333323");
    expect_text(digits(command, "attn_v", 12), "644644644666");
    expect_text(reported(command, "output.weight", "type"), "BF16");
    expect_text(planned(command, "output_norm.weight"), "F32 exact");
    command = plan_of("--tensor-type", "BLK\\.\\d[\\d]\\.attn_v=Q8_0", "--tensor-type=attn_v=q5_0");
    expect_text(digits(command, "attn_v", 12), "555555555588");
    expect_contains(
        packtool("export", "pack", "--dry-run", "--no-tokenizer", "--tensor-type=output.weight=q8_0")->out,
        "output.weight=q8_0 takes 13 tensors: output.weight, attn_output.weight\n");
    command = plan_of("--tensor-type", "attn_v=q8_0");
    expect_text(digits(command, "attn_v", 2), "88");
    expect_text(planned(command, GGUF_UP), "F32 exact");
    command = expect_written(plan_toy("", "q8_0", "--tensor-type=short=q4_k"));
    expect_text(reported(command, "blk.0.short.weight", "type"), "Q5_0");
    expect_text(reported(command, "blk.0.short.weight", "remark"), "rows are no multiple of 256");
}

TEST(a_pattern_that_changes_nothing_is_refused)
{
    expect_refused(plan_toy("", "q4_0", "--tensor-type=lung=q8_0"), 2, "no-such-tensor", "matches no tensor");
    expect_refused(plan_toy("", "q4_0", "--tensor-type=laurel=q8_0"), 2, "no-such-tensor",
                   "must stay in float");
    expect_refused(plan_toy("", "q4_0", "--tensor-type=^output=q8_0"), 2, "no-such-tensor",
                   "a tied head is named");
    expect_refused(to_gguf("pack", TOY, "--tensor-type=blk=q8_0", "--tensor-type=long=q4_0"), 2,
                   "no-such-tensor", "long=q4_0 matches only");
    expect_written(to_gguf("pack", TOY, "--tensor-type=long=q4_0", "--tensor-type=blk=q8_0"));
}

TEST(usage)
{
    const char *const rows[][4] = {
        {"not \"q4_k_xl\"", "--type=q4_k_xl"},
        {"not \"q4_0,iq2_s\"", "--type=q4_0,iq2_s"},
        {"not \",\"", "--type=,"},
        {"several types need {type}", "--type=q4_0,q8_0"},
        {"several types need {type}", "--type=q4_0", "--type=auto"},
        {"q2_k_s needs --imatrix", "--type=q2_k_s"},
        {"PATTERN=TYPE", "--tensor-type=attn_v"},
        {"PATTERN=TYPE", "--tensor-type==q4_0"},
        {"PATTERN=TYPE", "--tensor-type=attn_v=q4_k_m"},
        {"PATTERN=TYPE", "--tensor-type=*attn_v=q4_k"},
        {"PATTERN=TYPE", "--tensor-type=attn_k=q4_k,attn_v=q4_k"},
        {"PATTERN=TYPE", text("--tensor-type=%s=q4_k", repeated("a", 1025))},
        {"a size such as", "--size=7X"},
        {"a size such as", "--size=0"},
        {"from 1 to 32", "--bits=4,5"},
        {"from 1 to 32", "--bits=nan"},
        {"--size chooses the types, so it cannot go with --type", "--size=7G", "--type=q4_0"},
        {"cannot go with --bits", "--size=7G", "--bits=4"},
        {"--bits chooses the types, so it cannot go with --exact", "--bits=4", "--exact"},
        {"--imatrix is for quantising", "--imatrix=absent"},
        {"--no-estimate is for quantising", "--no-estimate", "--type=auto"},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_refused(to_gguf("absent", rows[i][1], rows[i][2]), 2, "usage", rows[i][0]);
    expect_refused(to_folder("absent", "--type=q4_k_m"), 2, "usage", "safetensors has no q4_k_m");
    expect_refused(to_folder("absent", "--size=7G"), 2, "usage", "--size is only for --to gguf");
    expect_refused(packtool("export", "absent", "-o", "{type}.gguf", "--json"), 2, "usage", "with --type");
    expect_refused(packtool("batch", "absent", "-o", FOLDER, "--to=gguf", "--type=q4_0,q8_0", "--json"), 2,
                   "usage", "batch takes one --type");
    expect_refused(packtool("batch", "absent", "-o", FOLDER, "--imatrix=i", "--json"), 2, "usage",
                   "--imatrix needs --to");
    write_hollow(1, 4, false);
    expect_json(plan_of("--type=q4_k", "--type=Q4_K_M"), "export.type", "q4_k_m");
    plan_of("--size=1.5GiB", "--type=auto");
    plan_of("--size", "2 gb");
    plan_of(text("--tensor-type=%s|up.w=q4_k", repeated("\\d", 509)));
    expect_json(
        expect_exit(packtool("export", "pack", "--type=q4_0", "--dry-run", "--no-tokenizer", "--json"), 0),
        "export.to", "gguf");
    struct command *command =
        packtool("export", "pack", "-o", "m-Q4_K_M.gguf", "--dry-run", "--no-tokenizer", "--json");
    expect_contains(json_text(command->json, "findings"), "is mostly F32, whatever its name says");
    command = packtool("export", "pack", "-o", "m-Q4_K_M.gguf", "--dry-run", "--no-tokenizer", "--json",
                       "--type=q4_k");
    expect_lacks(json_text(command->json, "findings"), "whatever its name says");
}

RUN(CASE(places_decide_for_values_and_for_down), CASE(heads_depth_and_a_tied_embedding_count),
    CASE(rows_that_a_block_does_not_divide_fall_back), CASE(a_description_gives_roles),
    CASE(the_first_pattern_that_matches_gives_the_type), CASE(a_pattern_that_changes_nothing_is_refused),
    CASE(usage))
