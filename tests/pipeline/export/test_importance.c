/* Each block is fitted to its own columns' importance, as an imatrix gives it. */
#include <math.h>

#include "formats/model/imatrix.h"
#include "tests/pipeline/export/quantising.h"
#include "tests/pipeline/export/toy.h"
#include "tests/support/imatrix.h"

#define IMATRIX "data/i.gguf"

static void write_imatrix(const struct model *means)
{
    struct gguf gguf = imatrix_as_gguf(means);
    make_folder("data");
    write_gguf(IMATRIX, &gguf);
}

static const float *normalised(const float *means, size_t count)
{
    float *copy = (void *)copy_bytes(means, count * sizeof *means).data;
    pt_normalise_importance(copy, count);
    return copy;
}

/* The input of a matrix behind an RMS norm has the norm's weights as factors. */
static struct model imatrix_for(const struct design *design, const struct model *model)
{
    static const char *const fed[][2] = {{"attn_q", "input"}, {"ffn_up", "post_attention"}};
    struct gguf gguf = convert_to_gguf(design, model);
    struct model means = imatrix_of(&gguf);
    for (unsigned layer = 0; layer < design->layers; layer++) {
        for (size_t i = 0; i < COUNT(fed); i++) {
            const float *gains =
                f32_values(model, text("model.layers.%u.%s_layernorm.weight", layer, fed[i][1]));
            float *own = f32_values(&means, text("blk.%u.%s.weight", layer, fed[i][0]));
            for (size_t column = 0; column < design->width; column++)
                own[column] *= gains[column] * gains[column] / 2;
        }
    }
    return means;
}

static struct model write_model_and_imatrix(void)
{
    struct design design = wide_design();
    struct model model = write_wide_model();
    struct model means = imatrix_for(&design, &model);
    write_imatrix(&means);
    return means;
}

TEST(an_imatrix_weighs_each_column_in_either_format)
{
    struct model means = write_model_and_imatrix();
    struct command *command = expect_written(to_gguf("pack", "--type", "q4_k_s", "--imatrix", IMATRIX));
    const float *columns = normalised(f32_values(&means, GGUF_UP), 256);
    struct bytes source = values_of(measure("pack"), UP);
    struct bytes found = values_of(measure(GGUF), UP);
    expect_bytes(found, quantised(source, PT_Q4_K, columns, 256, false));
    expect(fabs(reported_number(command, GGUF_UP, "weighted_error") /
                    error_between(source, found, columns, 256) -
                1) < 1e-5);
    const char *output = "model.layers.0.self_attn.o_proj.weight";
    expect_bytes(values_of(measure(GGUF), output),
                 quantised(values_of(measure("pack"), output), PT_Q5_0,
                           normalised(f32_values(&means, "blk.0.attn_output.weight"), 96), 96, false));
    expect_text(reported(command, GGUF_UP, "importance"), "imatrix");
    expect_text(reported(command, "output.weight", "importance"), "estimate");
    expect_text(reported(command, "token_embd.weight", "importance"), "null");

    move_file(GGUF, "first.gguf");
    write_file("i.dat", imatrix_as_dat(&means));
    expect_written(to_gguf("pack", "--type", "q4_k_s", "--imatrix", "i.dat"));
    expect_equal_values(GGUF, "first.gguf", NULL);
    command = expect_written(to_gguf("pack", "--type", "q2_k_s", "--imatrix", "i.dat", "--no-estimate"));
    expect_text(reported(command, "output.weight", "importance"), "null");
}

TEST(the_keys_name_the_imatrix_until_the_file_is_quantised_again)
{
    write_model_and_imatrix();
    expect_written(to_gguf("pack", "--type", "q8_0", "--imatrix", IMATRIX));
    expect_text(key_of(GGUF, "quantize.imatrix.file"), NULL);
    expect_written(to_gguf("pack", "--type", "q6_k", "--imatrix", IMATRIX));
    expect_text(key_of(GGUF, "quantize.imatrix.file"), "i.gguf");
    expect_text(key_of(GGUF, "quantize.imatrix.dataset"), "wiki.txt");
    expect_text(key_of(GGUF, "quantize.imatrix.entries_count"), "14");
    expect_text(key_of(GGUF, "quantize.imatrix.chunks_count"), "6");
    move_file(GGUF, "six.gguf");
    expect_written(to_gguf("six.gguf", NULL));
    expect_text(key_of(GGUF, "quantize.imatrix.file"), "i.gguf");
    expect_written(to_gguf("six.gguf", "--type", "q4_0"));
    expect_text(key_of(GGUF, "quantize.imatrix.file"), NULL);
}

/* A chunk of the emitter would hold rows of two experts. */
TEST(each_expert_has_its_own)
{
    enum { EXPERTS = 5, ROWS = 3, COLUMNS = 256, UNREACHED = 2, SIZE = ROWS * COLUMNS * sizeof(float) };
    struct model model = toy_model();
    add_tensor(&model, TOY_LAYER "stack", "F32", SHAPE(EXPERTS, ROWS, COLUMNS));
    write_model(&model);
    describe_toy("", "[`stack`, `ffn_up_exps.weight`, `5, 3, 256`]");
    struct model means = {0};
    float *columns = add_imatrix_entry(&means, "blk.0.ffn_up_exps.weight", EXPERTS, COLUMNS);
    memset(columns + (size_t)UNREACHED * COLUMNS, 0, COLUMNS * sizeof *columns);
    write_imatrix(&means);
    expect_written(to_gguf("pack", TOY, "--type", "q3_k_s", "--imatrix", IMATRIX));
    struct bytes found = values_of(measure(GGUF), "blk.0.ffn_up_exps.weight");
    for (size_t expert = 0; expert < EXPERTS; expert++)
        expect_bytes(copy_bytes(found.data + expert * SIZE, SIZE),
                     quantised(copy_bytes(find_tensor(&model, TOY_LAYER "stack")->data + expert * SIZE, SIZE),
                               PT_Q3_K, normalised(columns + expert * COLUMNS, COLUMNS), COLUMNS, false));
}

/* IQ4 has no level 0, so the weighted error is then larger than the weighted values. */
TEST(zeros_in_the_one_column_that_counts_are_no_fault)
{
    struct model model = toy_model();
    add_tensor(&model, TOY_LAYER "w", "F32", SHAPE(7, 32));
    struct model means = {0};
    float *columns = add_imatrix_entry(&means, "blk.0.w.weight", 1, 32);
    for (size_t i = 0; i < (size_t)7 * 32; i++) {
        f32_values(&model, TOY_LAYER "w")[i] *= i % 32 == 9 ? 0 : 100;
        columns[i % 32] = i % 32 == 9 ? 1 : 1e-9F;
    }
    write_model(&model);
    write_imatrix(&means);
    describe_toy("", "[`w`, `w.weight`, `7, 32`]");
    struct command *command = expect_written(to_gguf("pack", TOY, "--type", "iq4_nl", "--imatrix", IMATRIX));
    expect(reported_number(command, "blk.0.w.weight", "weighted_error") > 1);
}

#define with_imatrix(...) to_gguf("pack", "--type", "q4_0", "--imatrix", IMATRIX, __VA_ARGS__)

TEST(an_imatrix_of_another_model_is_refused)
{
    struct model means = write_model_and_imatrix();
    remove_tensor(&means, "blk.1.attn_v.weight");
    write_imatrix(&means);
    expect_written(with_imatrix(NULL));
    remove_tensor(&means, "blk.0.attn_output.weight");
    write_imatrix(&means);
    expect_refused(with_imatrix("--dry-run"), 3, "wrong-imatrix", "has no entry for blk.0.");

    means = write_model_and_imatrix();
    remove_tensor(&means, "blk.1.ffn_down.weight");
    add_imatrix_entry(&means, "blk.1.ffn_down.weight", 1, 768);
    write_imatrix(&means);
    expect_refused(with_imatrix(NULL), 3, "wrong-imatrix", "blk.1.ffn_down.weight");
    expect_contains(expect_exit(packtool("export", "pack", "--no-tokenizer", "--type=f16,q4_0", "--imatrix",
                                         IMATRIX, "--allow=wrong-imatrix", "--to=gguf", "--dry-run"),
                                0)
                        ->err,
                    "wrong-imatrix");
    struct command *command = expect_exit(with_imatrix("--allow=wrong-imatrix"), 0);
    expect_lacks(reported(command, "blk.1.ffn_down.weight", "importance"), "imatrix");
    write_text(IMATRIX, "some text");
    expect(with_imatrix(NULL)->status != 0 && !exists(GGUF));
}

TEST(so_is_one_of_the_same_shapes_that_the_norms_contradict)
{
    static const char *const names[] = {"blk.0.attn_q.weight", "blk.1.ffn_up.weight", "blk.1.attn_q.weight"};
    struct model means = write_model_and_imatrix();
    for (size_t i = 0; i < COUNT(names); i++) {
        expect_written(with_imatrix(NULL));
        for (size_t column = 0; column < 256; column++)
            f32_values(&means, names[i])[column] = 1;
        write_imatrix(&means);
    }
    expect_refused(with_imatrix(NULL), 3, "wrong-imatrix", "3 of the model's 4 norms");
}

TEST(an_imatrix_is_neither_a_model_nor_an_output)
{
    write_model_and_imatrix();
    expect_refused(to_gguf(IMATRIX, "--type=q4_0"), 3, "not-exportable", "is an importance matrix");
    struct bytes before = read_file(IMATRIX);
    expect_refused(packtool("export", "pack", "--no-tokenizer", "--type=q4_0", "--imatrix", IMATRIX, "-o",
                            IMATRIX, "--force", "--json"),
                   4, "bad-output", "");
    expect_bytes(read_file(IMATRIX), before);
}

TEST(a_batch_writes_again_when_the_imatrix_or_an_option_changes)
{
    static const char *const rows[][3] = {{"written", "--type=q4_0"},
                                          {"skipped", "--type=Q4_0"},
                                          {"written", "--type=q4_0", "--no-estimate"},
                                          {"written", "--type=q4_0", "--tensor-type=ffn_up=q8_0"},
                                          {"written", "--type=q4_0", "--tensor-type=ffn_up=q5_0"},
                                          {"written", "--bits=5"},
                                          {"written", "--bits=6"},
                                          {"written", "--type=q4_0", "--imatrix=" IMATRIX},
                                          {"skipped", "--type=q4_0", "--imatrix=" IMATRIX},
                                          {"written", "--type=q4_0", "--imatrix=" IMATRIX}};
    struct model means = write_model_and_imatrix();
    write_text("list", "pack\n");
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("run %zu", i);
        f32_values(&means, "blk.0.ffn_down.weight")[3] += (float)(i + 1 == COUNT(rows));
        write_imatrix(&means);
        expect_json(expect_exit(packtool("batch", "list", "-o", FOLDER, "--to=gguf", "--no-tokenizer",
                                         "--json", rows[i][1], rows[i][2]),
                                0),
                    "packs.0.action", rows[i][0]);
    }
}

RUN(CASE(an_imatrix_weighs_each_column_in_either_format),
    CASE(the_keys_name_the_imatrix_until_the_file_is_quantised_again), CASE(each_expert_has_its_own),
    CASE(zeros_in_the_one_column_that_counts_are_no_fault), CASE(an_imatrix_of_another_model_is_refused),
    CASE(so_is_one_of_the_same_shapes_that_the_norms_contradict),
    CASE(an_imatrix_is_neither_a_model_nor_an_output),
    CASE(a_batch_writes_again_when_the_imatrix_or_an_option_changes))
