/* --family, from the user's file to the container that keeps it. */
#include "tests/pipeline/export/toy.h"

#define RULE "[`w.weight`, `x.weight`, `2, 3`, `3, 2`]"
#define GAIN "`settings`: {`gain`: {`default`: 1.0, `key`: `gain:f32`}, `act`: {`fixed`: [`silu`]}},"

static struct model start(void)
{
    struct model model = toy_model();
    add_counting(&model, "w.weight", SHAPE(2, 3), 1);
    set_config(&model, "gain", "0.5");
    write_model(&model);
    describe_toy(GAIN, RULE);
    return model;
}

TEST(a_description_is_taken_only_when_it_is_asked_for)
{
    start();
    copy_file(TOY_FILE, "pack/" TOY_FILE);
    expect_contains(
        json_text(expect_refused(to_gguf("pack", NULL), 3, "not-exportable", "toy")->json, "findings"),
        "--family");
    expect_json(expect_exit(packtool("measure", "pack", "--json"), 0), "family_rules", "false");
    expect_json(expect_exit(packtool("measure", "pack", "--json", TOY), 0), "family_rules", "true");
    expect_contains(json_text(expect_written(to_gguf("pack", TOY))->json, "export.keys"), "\"toy.gain\":0.5");
    expect_text(key_of(GGUF, "toy.gain"), "0.5");
    move_file(GGUF, "there.gguf");
    expect_written(to_folder("there.gguf", TOY));
    expect_text(config_of("gain"), "0.5");
    expect_text(config_of("architectures.0"), "ToyForCausalLM");
}

TEST(what_it_does_not_cover_is_refused_by_name)
{
    struct model model = start();
    set_config(&model, "logit_scale", "2");
    write_model(&model);
    expect_ignored(to_gguf("pack", TOY), "logit_scale");
    describe_toy(GAIN "`inert`: {`logit_*`: `only training uses it`},", RULE);
    expect_written(to_gguf("pack", TOY));

    model = start();
    set_config(&model, "act", "\"relu\"");
    write_model(&model);
    expect_ignored(to_gguf("pack", TOY), "relu");

    model = start();
    add_counting(&model, "gate.weight", SHAPE(2), 1);
    write_model(&model);
    expect_refused(to_gguf("pack", TOY), 3, "dropped-tensor", "gate.weight");

    start();
    describe_toy(GAIN "`require`: {`gain >= 1`: `llama.cpp would take {gain} for 1`},", RULE);
    expect_ignored(to_gguf("pack", TOY), "would take 0.5 for 1");
    describe_toy(GAIN "`serves_when`: `config.gain > 1`,", RULE);
    expect_contains(json_text(expect_exit(to_gguf("pack", TOY), 3)->json, "findings"),
                    "toy unless config.gain > 1 (here 0.5 > 1)");
    describe_toy(GAIN "`writes`: `'other'`,", RULE);
    expect_refused(to_gguf("pack", TOY), 2, "bad-description", "one of the words of");
    describe_toy(GAIN "`derived`: {`token_count`: `V - 1`},", RULE);
    expect_refused(to_gguf("pack", TOY), 3, "unloadable", "only with its tokenizer");
    describe_toy(GAIN "`require`: {`text.absent > 1`: `so`},", RULE);
    expect_refused(to_gguf("pack", TOY), 1, "bad-config", "text.absent > 1 to have a value");
}

TEST(so_is_a_key_inside_an_object)
{
    static const char members[] =
        "`settings`: {`ffn.act.name`: {`fixed`: [`silu`]}, `ffn.norm`: {`fixed`: [1.0]}},"
        "`keys`: {`top`: `config.ffn.top ?? 2`}, `inert`: {`ffn.jitter`: `it is off`},";
    struct model model = start();
    describe_toy(members, RULE);
    set_config(&model, "gain", NULL);
    set_config(&model, "ffn", "{\"act\": {\"name\": \"silu\", \"limit\": 7}, \"top\": 2, \"jitter\": 0}");
    write_model(&model);
    expect_ignored(to_gguf("pack", TOY), "has ffn.act.limit, which");
    edit_text("pack/config.json", ", \"limit\": 7", "");
    expect_written(to_gguf("pack", TOY));
    move_file(GGUF, "there.gguf");
    expect_written(to_folder("there.gguf", TOY));
    /* transformers refuses a whole number where its config class has a float. */
    expect_contains(read_text(FOLDER "/config.json"), "\"norm\": 1.0");
}

TEST(a_key_that_llama_cpp_needs_must_have_a_value)
{
    struct model model = start();
    describe_toy("`settings`: {`gain`: {`type`: `real`, `key`: `gain:f32`}},", RULE);
    expect_written(to_gguf("pack", TOY));
    set_config(&model, "gain", "null");
    write_model(&model);
    expect_refused(to_gguf("pack", TOY), 3, "unloadable", "has no gain");
}

TEST(a_fixed_switch_can_govern_biases)
{
    struct model model = start();
    describe_toy("`settings`: {`gain`: 1.0, `biased`: {`fixed`: [true]}},",
                 "[`w.weight`, `x.weight`, `2, 3`, {`bias`: `biased`}]");
    expect_contains(
        json_text(expect_refused(to_gguf("pack", TOY), 1, "missing-tensor", "w.bias")->json, "findings"),
        "check that file first");
    add_counting(&model, "w.bias", SHAPE(2), 1);
    write_model(&model);
    expect_written(to_gguf("pack", TOY));
}

/* Zeros stand for a bias that a layer lacks. For a norm they would silence the layer. */
TEST(only_a_bias_may_be_absent_from_one_layer_of_a_gguf_file)
{
    static const char *const names[] = {"n.bias", "n.weight"};
    for (size_t i = 0; i < COUNT(names); i++) {
        begin_row("%s", names[i]);
        struct model model = toy_model();
        add_counting(&model, names[i], SHAPE(2), 1);
        add_tensor(&model, "model.layers.0.all", "F32", SHAPE(3));
        add_tensor(&model, "model.layers.1.all", "F32", SHAPE(3));
        set_config(&model, "num_hidden_layers", "2");
        write_model(&model);
        describe_toy(
            "", text("[`all`, `all`, `3`], [`%s`, `%s`, `2`, {`when`: `layer == 0`}]", names[i], names[i]));
        expect_written(to_gguf("pack", TOY));
        move_file(GGUF, "there.gguf");
        describe_toy("`settings`: {`on`: false},",
                     text("[`all`, `all`, `3`], [`%s`, `%s`, `2`, {`if`: `on`}]", names[i], names[i]));
        if (i == 0)
            expect_text(
                spelt_tensor((expect_written(to_folder("there.gguf", TOY)), FOLDER), "model.layers.1.n.bias"),
                "[2] 0 0");
        else
            expect_refused(to_folder("there.gguf", TOY), 1, "missing-tensor", "blk.1.n.weight");
    }
}

TEST(a_value_that_depends_on_itself_is_the_descriptions_fault)
{
    start();
    describe_toy(GAIN "`derived`: {`a`: `b + b`, `b`: `layer ?? a + a`}, `keys`: {`k:u32[]`: `a`},", RULE);
    expect_written(to_gguf("pack", TOY));
    edit_text(TOY_FILE, "layer ??", "layer +");
    expect_refused(to_gguf("pack", TOY), 2, "bad-description", "may depend on itself");
}

TEST(each_of_several_serves_its_own_packs)
{
    struct model model = start();
    move_file("pack", "in/a");
    set_config(&model, "model_type", "\"other\"");
    write_pack("in/b", &model, 1);
    write_text("other.json",
               replaced(replaced(read_text(TOY_FILE), "\"toy\"", "\"other\""), "x.weight", "y.weight"));
    expect_exit(
        packtool("batch", "in", "-o", "all", "--to=gguf", "--no-tokenizer", TOY, "--family", "other.json"),
        0);
    expect_text(spelt_tensor("all/a.gguf", "blk.0.x.weight"), spelt_tensor("all/b.gguf", "blk.0.y.weight"));
}

TEST(a_key_that_it_does_not_cover_is_refused_on_the_way_back)
{
    start();
    describe_toy(GAIN "`keys`: {`twice:f32`: `2*gain`},", RULE);
    expect_written(to_gguf("pack", TOY));
    move_file(GGUF, "there.gguf");
    expect_written(to_folder("there.gguf", TOY));
    edit_text(TOY_FILE, "2*gain", "4*gain");
    expect_ignored(to_folder("there.gguf", TOY), "twice is 1, and a config can only give 2");
    describe_toy(GAIN, RULE);
    expect_ignored(to_folder("there.gguf", TOY), "toy.twice");
    edit_text(TOY_FILE, "\"gain:f32\"", "[\"gain:f32\", \"twice:f32\"]");
    expect_ignored(to_folder("there.gguf", TOY), "twice is 1, and a config can only give 0.5");

    static const char *const rows[][2] = {{"`rope.freq_base_swa:f32`: 10", NULL},
                                          {"`rope.freq_base_swa:f32`: 20", "freq_base_swa"},
                                          {"`attention.sliding_window`: 8", "sliding_window"}};
    static const char rope[] = GAIN "`rope`: {`base`: 10, `width`: 2},";
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        describe_toy(text("%s `keys`: {%s},", rope, rows[i][0]), RULE);
        expect_written(to_gguf("pack", TOY));
        move_file(GGUF, "there.gguf");
        describe_toy(rope, RULE);
        check_outcome(HERE, to_folder("there.gguf", TOY), rows[i][1] ? 3 : 0,
                      rows[i][1] ? "ignored-setting" : NULL, rows[i][1]);
    }
}

TEST(diff_sees_a_setting_that_went_into_a_tensor)
{
    static const char *const rows[][2] = {
        {"1.0", "[`w.weight`, `x.weight`, `2, 3`, {`times`: `gain`}]"},
        {"`values('table') ? values('table')[1] : 1.0`",
         "[`w.weight`, `x.weight`, `2, 3`], [null, `table`, `2`, {`holds`: `index*gain`}]"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][1]);
        struct model model = start();
        move_file("pack", "halved");
        set_config(&model, "gain", "1.0");
        write_model(&model);
        describe_toy(text("`settings`: {`gain`: {`default`: 1.0, `back`: %s}},", rows[i][0]), rows[i][1]);
        expect_written(to_gguf("pack", TOY));
        expect_exit(packtool("diff", "pack", GGUF, TOY), 0);
        expect_exit(packtool("diff", "halved", GGUF, TOY), 1);
    }
}

TEST(a_container_holds_it)
{
    start();
    expect_written(to_gguf("pack", TOY));
    move_file(GGUF, "direct.gguf");
    make_folder("held");
    expect_exit(packtool("import", "pack", "-o", "held/pack", TOY), 0);
    expect_exit(packtool("import", "direct.gguf", "-o", "gguf.pack", TOY), 0);
    remove_tree(TOY_FILE);
    expect_contains(json_text(expect_written(to_gguf("held/pack", NULL))->json, "findings"),
                    "holds toy.json");
    expect_same_files(GGUF, "direct.gguf");
    expect_contains(expect_exit(packtool("diff", "held/pack", "direct.gguf"), 1)->out,
                    "give it with --family");
    expect_written(to_folder("gguf.pack", NULL));
    expect_equal_values(FOLDER, "pack", NULL);
    expect_exit(packtool("restore", "held/pack", "-o", "again"), 0);
    expect_same_files("again", "pack");
}

TEST(it_comes_before_a_built_in_family_and_says_if_it_was_not_used)
{
    struct design design = runnable_design("llama");
    struct model model = build_model(&design);
    write_model(&model);
    describe_toy("", "");
    expect_refused(to_gguf("pack", TOY, "--strict"), 2, "unused-family", "toy.json was not used");
    expect_exit(packtool("batch", "pack", "-o", "all", "--strict", TOY), 0);
    expect_exit(to_gguf("pack", TOY), 0);
    expect_text(key_of(GGUF, "general.architecture"), "llama");
    write_text(TOY_FILE, "{\"model_type\": \"llama\", \"gguf\": \"mine\", \"use\": [\"llama\"]}");
    expect_lacks(json_text(expect_written(to_gguf("pack", TOY))->json, "findings"), "supplied-family");
    expect_text(key_of(GGUF, "general.architecture"), "mine");
}

TEST(a_file_as_editors_save_it)
{
    start();
    expect_written(to_gguf("pack", TOY));
    move_file(GGUF, "clean.gguf");
    const char *clean = read_text(TOY_FILE);
    struct bytes saved[2] = {copy_bytes("\xEF\xBB\xBF", 3), copy_bytes("\xFF\xFE", 2)};
    for (const char *at = clean; *at; at++) {
        add_text(&saved[0], "%s%c", *at == '\n' ? "\r" : "", *at);
        add_number(&saved[1], 2, (uint8_t)*at, false);
    }
    for (size_t i = 0; i < COUNT(saved); i++) {
        write_file(TOY_FILE, saved[i]);
        expect_written(to_gguf("pack", TOY));
        expect_same_files(GGUF, "clean.gguf");
    }
    write_text(TOY_FILE, text("%s%s", clean, repeated(" ", (128 << 10) - strlen(clean))));
    expect_written(to_gguf("pack", TOY));
    write_text(TOY_FILE, text("%s%s", clean, repeated(" ", 128 << 10)));
    expect_refused(to_gguf("pack", TOY), 2, "bad-description", "the limit");
    write_file(TOY_FILE, copy_bytes(clean, strlen(clean) + 1));
    expect_refused(to_gguf("pack", TOY), 2, "bad-description", "NUL");
    write_text(TOY_FILE, replaced(clean, "]]}}", "],]}}"));
    expect_refused(to_gguf("pack", TOY), 2, "bad-description",
                   "line 3 is not valid JSON: a syntax error, at ]}}");
}

TEST(a_batch_converts_again_when_it_changes)
{
    start();
    move_file("pack", "in/a");
    static const char *const actions[] = {"written", "skipped", "written"};
    for (size_t i = 0; i < COUNT(actions); i++) {
        if (i == 2)
            edit_text(TOY_FILE, "x.weight", "y.weight");
        struct command *command =
            packtool("batch", "in", "-o", "all", "--to=gguf", "--no-tokenizer", "--json", TOY);
        expect_json(expect_exit(command, 0), "packs.0.action", actions[i]);
    }
    expect_text(spelt_tensor("all/a.gguf", "blk.0.y.weight"), "[3, 2] 1 4 2 5 3 6");
    for (size_t i = 0; i < COUNT(actions); i++) {
        if (i == 2)
            edit_text(TOY_FILE, "y.weight", "z.weight");
        expect_json(expect_exit(packtool("batch", "in", "-o", "packs", "--json", TOY), 0), "packs.0.action",
                    actions[i]);
    }
    expect(planned(expect_written(to_gguf("packs/a.pack", NULL)), "blk.0.z.weight"));
}

TEST(mlx_has_added_to_the_norms_where_it_turned_a_convolution)
{
    static const char rules[] = "[`norm.weight`, `norm.weight`, `2`, {`value`: `+1`}],"
                                "[`conv1d.weight`, `conv.weight`, `2, 1, 3`, `2, 3`]";
    struct model model = toy_model();
    add_counting(&model, "norm.weight", SHAPE(2), 1);
    add_counting(&model, "conv1d.weight", SHAPE(2, 3, 1), 1);
    write_model(&model);
    describe_toy("", rules);
    expect_refused(to_gguf("pack", TOY), 3, "own-runtime", "mlx-lm");
    describe_toy("`mlx`: `keeps_values`,", rules);
    expect_written(to_gguf("pack", TOY));
    expect_text(spelt_tensor(GGUF, "blk.0.norm.weight"), "[2] 2 3");
    describe_toy("`mlx`: `adds_one`,", rules);
    expect_written(to_gguf("pack", TOY));
    expect_text(spelt_tensor(GGUF, "blk.0.norm.weight"), "[2] 1 2");
    expect_text(spelt_tensor(GGUF, "blk.0.conv.weight"), "[2, 3] 1 2 3 4 5 6");
    expect_exit(packtool("diff", "pack", GGUF, TOY), 0);
    reshape_tensor(&model, TOY_LAYER "conv1d.weight", SHAPE(2, 1, 3));
    write_model(&model);
    expect_written(to_gguf("pack", TOY));
    expect_text(spelt_tensor(GGUF, "blk.0.norm.weight"), "[2] 2 3");
}

RUN(CASE(a_description_is_taken_only_when_it_is_asked_for), CASE(what_it_does_not_cover_is_refused_by_name),
    CASE(so_is_a_key_inside_an_object), CASE(a_key_that_llama_cpp_needs_must_have_a_value),
    CASE(a_fixed_switch_can_govern_biases), CASE(only_a_bias_may_be_absent_from_one_layer_of_a_gguf_file),
    CASE(a_value_that_depends_on_itself_is_the_descriptions_fault),
    CASE(each_of_several_serves_its_own_packs), CASE(a_key_that_it_does_not_cover_is_refused_on_the_way_back),
    CASE(diff_sees_a_setting_that_went_into_a_tensor), CASE(a_container_holds_it),
    CASE(it_comes_before_a_built_in_family_and_says_if_it_was_not_used), CASE(a_file_as_editors_save_it),
    CASE(a_batch_converts_again_when_it_changes),
    CASE(mlx_has_added_to_the_norms_where_it_turned_a_convolution))
