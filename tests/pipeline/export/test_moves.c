/* Each kind of move, to GGUF and back, against places that are worked out by hand. */
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/pipeline/export/toy.h"

#define SIZES "`derived`: {`Two`: 2, `Three`: 3, `Four`: 4},"

static void there_and_back(const char *rules, const struct model *model)
{
    describe_toy(SIZES, rules);
    write_model(model);
    expect_written(to_gguf("pack", TOY));
    move_file(GGUF, "there.gguf");
    expect_written(to_folder("there.gguf", TOY));
}

TEST(one_tensor_to_one)
{
    const char *name = TOY_LAYER "w.weight";
    const struct {
        struct shape shape;
        const char *from, *to, *expected;
    } rows[] = {
        {SHAPE(2, 3), "Two, Three", "Three, Two", "[3, 2] 1 4 2 5 3 6"},
        {SHAPE(2, 2), "Two', Two", "Two, Two'", "[2, 2] 1 3 2 4"},
        {SHAPE(12), "Three*Four", "Three*pairs(Four)", "[12] 1 3 2 4 5 7 6 8 9 11 10 12"},
        {SHAPE(4, 3), "Four, Three", "pairs(Four), Three", "[4, 3] 1 2 3 7 8 9 4 5 6 10 11 12"},
        {SHAPE(2, 6), "Two, Two'*Three", "Two, Three*Two'", "[2, 6] 1 4 2 5 3 6 7 10 8 11 9 12"},
        {SHAPE(2, 1, 3), "Two, 1, Three", "Two, reversed(Three)", "[2, 3] 3 2 1 6 5 4"},
        {SHAPE(3, 2), "Three, Two", "reversed(Three), Two", "[3, 2] 5 6 3 4 1 2"},
        {SHAPE(5), "a:Two + b:Three", "b:Three + a:Two", "[5] 3 4 5 1 2"},
        {SHAPE(6), "Two*(a:1 + b:Two')", "a:Two + b:Two*Two'", "[6] 1 4 2 3 5 6"},
        {SHAPE(2, 3, 2), "Two, Three, Two'", "Three, Two', Two", "[3, 2, 2] 1 7 2 8 3 9 4 10 5 11 6 12"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s to %s", rows[i].from, rows[i].to);
        struct model model = toy_model();
        add_counting(&model, "w.weight", rows[i].shape, 1);
        there_and_back(text("[`w.weight`, `x.weight`, `%s`, `%s`]", rows[i].from, rows[i].to), &model);
        expect_text(spelt_tensor("there.gguf", "blk.0.x.weight"), rows[i].expected);
        expect_text(spelt_tensor(FOLDER, name), spelt_tensor("pack", name));
        expect_exit(packtool("diff", "pack", "there.gguf", TOY), 0);
        expect_exit(packtool("dump", "there.gguf", name, "-o", "back.npy", TOY), 0);
        expect_exit(packtool("dump", "pack", name, "-o", "own.npy"), 0);
        expect_same_files("back.npy", "own.npy");
    }
}

TEST(several_tensors_on_a_side)
{
    struct model model = toy_model();
    add_counting(&model, "fused.weight", SHAPE(2, 6), 1);
    add_counting(&model, "left.weight", SHAPE(2, 1), 1);
    add_counting(&model, "right.weight", SHAPE(2, 3), 3);
    for (unsigned i = 0; i < 3; i++)
        add_counting(&model, text("e.%u.weight", i + 1), SHAPE(1, 2), 10 * i + 1);
    there_and_back("{`hf`: {`fused.weight`: `Two, Three*(g:1 + u:1)`},"
                   " `gguf`: {`g.weight`: `g:Three, Two`, `u.weight`: `u:Three, Two`}},"
                   "{`hf`: {`left.weight`: `Two, l:1`, `right.weight`: `Two, r:Three`},"
                   " `gguf`: {`joined.weight`: `Two, l:1 + r:Three`}},"
                   "[`e.{Three+1}.weight`, `stack.weight`, `1, Two`, `Two, Three`]",
                   &model);
    expect_text(spelt_tensor("there.gguf", "blk.0.g.weight"), "[3, 2] 1 7 3 9 5 11");
    expect_text(spelt_tensor("there.gguf", "blk.0.u.weight"), "[3, 2] 2 8 4 10 6 12");
    expect_text(spelt_tensor("there.gguf", "blk.0.joined.weight"), "[2, 4] 1 3 4 5 2 6 7 8");
    expect_text(spelt_tensor("there.gguf", "blk.0.stack.weight"), "[2, 3] 1 11 21 2 12 22");
    expect_equal_values(FOLDER, "pack", NULL);
}

TEST(values_change_and_change_back)
{
    static const char *const rows[][3] = {
        {"`value`: `+1`", "[3] 2 3 4", "[3] 1 2 3"},
        {"`value`: `exp`", "[3] 2.7183 7.3891 20.086", "[3] 1 2 3"},
        {"`value`: `-exp`", "[3] -2.7183 -7.3891 -20.086", "[3] 1 2 3"},
        {"`times`: `1/real(Four)`", "[3] 0.25 0.5 0.75", "[3] 1 2 3"},
        {"`times`: {`b`: `Three`}", "[3] 1 6 9", "[3] 1 2 3"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][0]);
        struct model model = toy_model();
        add_counting(&model, "w", SHAPE(3), 1);
        there_and_back(text("[`w`, `x`, `a:1 + b:Two`, {%s}]", rows[i][0]), &model);
        expect_text(spelt_tensor("there.gguf", "blk.0.x"), rows[i][1]);
        expect_text(spelt_tensor(FOLDER, TOY_LAYER "w"), rows[i][2]);
    }
}

TEST(exact_allows_a_step_only_into_float32)
{
    struct model model = toy_model();
    add_tensor(&model, TOY_LAYER "w.weight", "F16", SHAPE(2, 3));
    *find_tensor(&model, "model.embed_tokens.weight") =
        *add_tensor(&(struct model){0}, "model.embed_tokens.weight", "F16", SHAPE(11, 32));
    write_model(&model);
    describe_toy("", "[`w.weight`, `x.weight`, `2, 3`, {`times`: 0.7}]");
    expect_text(planned(expect_written(to_gguf("pack", TOY, "--exact")), "blk.0.x.weight"), "F32 rounded");
    expect_refused(to_gguf("pack", TOY, "--exact", "--type=f16"), 3, "would-round", "blk.0.x.weight");
}

TEST(what_one_side_lacks)
{
    struct model model = toy_model();
    add_counting(&model, "w.weight", SHAPE(3, 2), 1);
    there_and_back(
        "[`w.weight`, `x.weight`, `skip:1 + rest:Two', Two`, `rest:Two', Two`, {`unused`: [`skip`]}],"
        "[null, `made`, `Three`, {`holds`: `index*Four + 1`}]",
        &model);
    expect_text(spelt_tensor("there.gguf", "blk.0.x.weight"), "[2, 2] 3 4 5 6");
    expect_text(spelt_tensor("there.gguf", "blk.0.made"), "[3] 1 5 9");
    expect_text(spelt_tensor(FOLDER, TOY_LAYER "w.weight"), "[3, 2] 0 0 3 4 5 6");
    edit_text(TOY_FILE, "Four + 1", "Four + 2");
    expect_refused(to_folder("there.gguf", TOY), 3, "dropped-tensor", "blk.0.made");
}

TEST(integers_are_narrowed_only_if_they_fit)
{
    struct model model = toy_model();
    struct tensor *table = add_tensor(&model, TOY_LAYER "table", "I64", SHAPE(2));
    /* No float32 has this value. */
    memcpy(table->data, (const int64_t[]){INT32_MAX - 2, -3}, table->size);
    describe_toy(SIZES, "[`table`, `table`, `Two`, {`type`: `i32`}]");
    write_model(&model);
    expect_text(planned(expect_written(to_gguf("pack", TOY)), "blk.0.table"), "I32 exact");
    struct bytes file = read_file(GGUF);
    expect(memmem(file.data, file.size, (const int32_t[]){INT32_MAX - 2, -3}, 2 * sizeof(int32_t)));
    memcpy(table->data, &(int64_t){(int64_t)INT32_MAX + 1}, sizeof(int64_t));
    write_model(&model);
    expect_refused(to_gguf("pack", TOY), 3, "would-round", "too large for I32");
}

/* It has several slabs and several bands, and no size is a multiple of either. */
TEST(a_large_transposition_is_the_same_on_any_number_of_threads)
{
    enum { EXPERTS = 3, INPUTS = 416, OUTPUTS = 701 };
    struct model model = toy_model();
    add_counting(&model, "w.weight", SHAPE(EXPERTS, INPUTS, 2ULL * OUTPUTS), 1);
    there_and_back("{`hf`: {`w.weight`: `3, 416, 701*(g:1 + u:1)`},"
                   " `gguf`: {`g.weight`: `3, g:701, 416`, `u.weight`: `3, u:701, 416`}}",
                   &model);
    expect_equal_values(FOLDER, "pack", NULL);
    const float *up = (const float *)values_of(measure("there.gguf"), "blk.0.u.weight").data;
    for (unsigned i = 0; i < EXPERTS * INPUTS * OUTPUTS; i++) {
        unsigned row = i / (INPUTS * OUTPUTS) * INPUTS + i % INPUTS;
        expect_count(up[i], 1 + (row * OUTPUTS + i / INPUTS % OUTPUTS) * 2 + 1);
    }
    expect_written(to_gguf("pack", TOY, "--threads=5"));
    expect_same_files(GGUF, "there.gguf");
}

TEST(blocks_are_carried_only_where_the_move_keeps_them_whole)
{
    static const char *const rows[][3] = {
        {"Rows, 3*2*32", "pairs(Rows), 3*2*32", "Q4_0 exact"},
        {"Rows, 3*2*32", "Rows, 2*3*32", "Q4_0 exact"},
        {"Rows, 3*4*16", "Rows, 4*3*16", "F32 exact"},
        {"Rows, 192", "192, Rows", "F32 exact"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][1]);
        struct affine layer = random_affine("w", (struct affine){64, 192, 32, 4, .symmetric = true});
        struct model model = toy_model();
        add_gptq(&model, TOY_LAYER "w", &layer, 2);
        set_config(&model, "quantization_config", gptq_config(&layer, 2));
        describe_toy("`derived`: {`Rows`: 64},",
                     text("[`w.weight`, `x.weight`, `%s`, `%s`]", rows[i][0], rows[i][1]));
        write_model(&model);
        struct command *command = expect_exit(to_gguf("pack", TOY, "--exact", "--allow=odd-codes"), 0);
        expect_text(planned(command, "blk.0.x.weight"), rows[i][2]);
        move_file(GGUF, "there.gguf");
        expect_written(to_folder("there.gguf", TOY, "--type=f32"));
        expect_equal_values(FOLDER, "pack", TOY_LAYER "w.weight");
    }
}

TEST(two_rules_cannot_give_one_name_or_pair_an_odd_size)
{
    struct model model = toy_model();
    add_counting(&model, "v", SHAPE(3), 1);
    add_counting(&model, "w", SHAPE(3), 1);
    write_model(&model);
    describe_toy(SIZES, "[`v`, `x`, `Three`, {`when`: `H > 1`}], [`w`, `x`, `Three`, {`when`: `H > 2`}]");
    expect_refused(to_gguf("pack", TOY), 2, "bad-description", "blk.0.x");
    describe_toy(SIZES, "[`v`, `x`, `Three`], [`w`, `y`, `Three`, {`when`: `H > 1`}], [`w`, `z`, `Three`, "
                        "{`when`: `H > 2`}]");
    expect_refused(to_gguf("pack", TOY), 2, "bad-description", "placed by two rules");
    describe_toy(SIZES, "[`v`, `x`, `Three`], [`w`, `y`, `Three`, `pairs(Three)`]");
    expect_refused(to_gguf("pack", TOY), 3, "not-exportable", "whole pairs");
    describe_toy(SIZES, "[`v`, `x`, `Three`], [`w`, `y`, `Three`]");
    expect_written(to_gguf("pack", TOY));
}

RUN(CASE(one_tensor_to_one), CASE(several_tensors_on_a_side), CASE(values_change_and_change_back),
    CASE(exact_allows_a_step_only_into_float32), CASE(what_one_side_lacks),
    CASE(integers_are_narrowed_only_if_they_fit),
    CASE(a_large_transposition_is_the_same_on_any_number_of_threads),
    CASE(blocks_are_carried_only_where_the_move_keeps_them_whole),
    CASE(two_rules_cannot_give_one_name_or_pair_an_odd_size))
