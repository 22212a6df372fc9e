/* Whole models across formats: names, tied heads, configs. */
#include "base/text.h"
#include "tests/pipeline/diff/fixtures.h"

#define HEAD "lm_head.weight"

static struct model model_of(const char *family, bool tied)
{
    struct design design = tiny_design(family);
    design.tied = tied;
    return build_whole_model(&design);
}

static struct gguf gguf_of(const char *family)
{
    struct design design = tiny_design(family);
    struct model model = build_whole_model(&design);
    return convert_to_gguf(&design, &model);
}

TEST(a_model_is_identical_to_its_gguf_file_and_its_container)
{
    static const char *const families[] = {"llama", "mistral", "qwen2", "qwen3", "gpt2"};
    for (size_t i = 0; i < COUNT(families); i++) {
        begin_row("%s", families[i]);
        struct design design = tiny_design(families[i]);
        design.prefix = i == 4 ? "transformer." : design.prefix;
        struct model model = build_whole_model(&design);
        write_pack("a", &model, 3);
        struct gguf gguf = convert_to_gguf(&design, &model);
        write_split_gguf("b/m", &gguf, 2);
        expect_exit(packtool("import", "b", "-o", "b.pack"), 0);
        for (size_t form = 0; form < 2; form++) {
            struct command *command = expect_exit(diff_json("a", form ? "b.pack" : "b"), 0);
            expect_json(command, "diff.counts.identical", text("%zu", model.count));
            expect_text(settings_of(command), "");
        }
    }
}

TEST(select_chooses_on_the_side_that_has_several)
{
    struct model model = model_of("llama", false);
    write_pack("a", &model, 1);
    struct gguf same = gguf_of("llama");
    struct gguf other = gguf_of("qwen2");
    write_gguf("b/same.gguf", &same);
    write_gguf("b/other.gguf", &other);
    expect_exit(diff_json("a", "b"), 3);
    expect_exit(diff_json("a", "b", "--select=same"), 0);
    expect_exit(diff_json("b", "a/model.safetensors", "--select=other"), 1);
    expect_exit(diff_json("a", "b", "--select=neither"), 2);
}

static void fuse(struct model *model, const char *name, const char *const *parts)
{
    struct tensor fused = *find_tensor(model, parts[0]);
    struct bytes bytes = {0};
    for (; *parts; parts++) {
        add_bytes(&bytes, find_tensor(model, *parts)->data, find_tensor(model, *parts)->size);
        remove_tensor(model, *parts);
    }
    fused.shape.dims[0] = bytes.size / sizeof(float) / fused.shape.dims[1];
    append_tensor(model, (struct tensor){name, fused.type, fused.shape, bytes.data, bytes.size});
}

TEST(phi3s_projections_are_joined)
{
    struct model apart = model_of("llama", false);
    struct model fused = model_of("llama", false);
    set_config(&apart, "model_type", "\"phi3\"");
    set_config(&fused, "model_type", "\"phi3\"");
    for (uint64_t layer = 0; layer < tiny_design("llama").layers; layer++) {
#define IN_LAYER(name) text("model.layers.%" PRIu64 "." name "_proj.weight", layer)
        fuse(&fused, IN_LAYER("self_attn.qkv"),
             ARGUMENTS(IN_LAYER("self_attn.q"), IN_LAYER("self_attn.k"), IN_LAYER("self_attn.v")));
        fuse(&fused, IN_LAYER("mlp.gate_up"), ARGUMENTS(IN_LAYER("mlp.gate"), IN_LAYER("mlp.up")));
    }
    expect_json(expect_exit(diff_models(&fused, &apart), 0), "diff.counts.identical",
                text("%zu", fused.count));
    const char *changed = "model.layers.1.self_attn.v_proj.weight";
    scale_tensor(&apart, changed, 2);
    struct command *command = expect_exit(diff_models(&apart, &fused), 1);
    expect_json(command, WORST "name", "model.layers.1.self_attn.qkv_proj.weight");
    expect_json(command, WORST "differing_values",
                text("%" PRIu64, shape_elements(find_tensor(&apart, changed)->shape)));
}

TEST(a_tied_embedding_stands_in_for_the_head)
{
    struct model tied = model_of("llama", true);
    struct model stored = model_of("llama", false);
    struct command *command = expect_exit(diff_models(&tied, &stored), 1);
    expect_json(command, WORST "name", HEAD);
    expect_json(command, WORST "status", "different");
    expect_json(command, WORST "a.tied_to", "model.embed_tokens.weight");
    expect_text(settings_of(command), "tie_word_embeddings: true, false");

    find_tensor(&stored, HEAD)->data = find_tensor(&stored, "model.embed_tokens.weight")->data;
    expect_text(settings_of(expect_exit(diff_models(&tied, &stored), 0)), "");
    expect_contains(expect_exit(packtool("diff", "b", "a", "--strict"), 0)->out, "B stores no head");

    struct model headless = model_of("llama", true);
    for (size_t i = 0; i < headless.count; i++)
        headless.tensors[i].name += strlen("model.");
    set_config(&headless, "tie_word_embeddings", "false");
    command = expect_exit(diff_models(&headless, &stored), 1);
    expect_json(command, WORST "status", "only_b");
    expect_json(command, "diff.counts.identical", text("%zu", headless.count));
}

TEST(settings_are_listed_and_fail_if_they_change_the_results)
{
    struct model a = model_of("llama", true);
    struct model b = model_of("llama", true);
    set_config(&a, "rope_theta", "10000.0");
    set_config(&a, "rope_scaling", "{\"type\": \"linear\", \"factor\": 2}");
    set_config(&a, "torch_dtype", "\"float32\"");
    set_config(&a, "transformers_version", "\"4\"");
    set_config(&a, "pad_token_id", "null");
    set_config(&a, "list", "[1, {\"x\": NaN, \"y\": 2}]");
    set_config(&b, "rope_theta", NULL);
    set_config(&b, "rope_parameters", "{\"rope_theta\": 10000, \"factor\": 2.0, \"rope_type\": \"linear\"}");
    set_config(&b, "hidden_act", "\"silu\"");
    set_config(&b, "dtype", "\"float32\"");
    set_config(&b, "list", "[1, {\"y\": 2, \"x\": NaN}]");
    expect_text(settings_of(expect_exit(diff_models(&a, &b), 0)), "");
    expect_exit(diff_json("a", "b", "--strict"), 0);
    set_config(&b, "dtype", "\"float16\"");
    expect_text(settings_of(expect_exit(diff_models(&a, &b), 0)), "dtype: float32, float16");
    expect_contains(expect_exit(packtool("diff", "a", "b", "--strict"), 1)->err, "leave out --strict");
    expect_contains(packtool("diff", "a", "b")->out, "every tensor is identical; 1 setting differs\n");
    set_config(&b, "dtype", NULL);
    expect_text(settings_of(diff_models(&a, &b)), "");

    set_config(&b, "rope_parameters", "{\"rope_theta\": 500000, \"rope_type\": \"default\"}");
    set_config(&b, "list", "[1, {\"x\": Infinity, \"y\": 2}]");
    set_config(&b, "extra", "{\"deep\": true}");
    expect_text(
        settings_of(expect_exit(diff_models(&a, &b), 1)),
        "extra.deep: null, true; list: [1,{\"x\":\"NaN\",\"y\":2}], [1,{\"x\":\"Infinity\",\"y\":2}]; "
        "rope_scaling.factor: 2, null; rope_scaling.rope_type: linear, null; rope_theta: 10000, 500000");
    expect_json(diff_json("a", "b"), "verdict", "different");
    expect_json(diff_json("a", "b"), "diff.deciding",
                "[\"rope_scaling.factor\",\"rope_scaling.rope_type\",\"rope_theta\"]");
    expect_contains(packtool("diff", "a", "b", "--allow", "different-setting")->out,
                    "ok, with 1 warning: every tensor is identical, but the packs differ in "
                    "rope_scaling.factor and more\n");
}

static void set_gguf_real(struct gguf *gguf, const char *name, float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    set_gguf_key(gguf, (struct gguf_key){name, GGUF_F32, .bits = bits});
}

TEST(across_formats_only_what_both_state_is_compared)
{
    struct model model = model_of("llama", tiny_design("llama").tied);
    set_config(&model, "rms_norm_eps", "1.00000001e-5");
    set_config(&model, "hidden_act", "\"swish\"");
    set_config(&model, "use_cache", "true");
    set_config(&model, "eos_token_id", "[1, 2]");
    write_pack("a", &model, 1);
    struct gguf gguf = gguf_of("llama");
    set_gguf_real(&gguf, "llama.attention.layer_norm_rms_epsilon", 1e-5F);
    set_gguf_u32(&gguf, "tokenizer.ggml.eos_token_id", 2);
    write_gguf("b.gguf", &gguf);
    expect_text(settings_of(expect_exit(diff_json("a", "b.gguf"), 0)), "");

    set_gguf_real(&gguf, "llama.rope.freq_base", 500000);
    set_gguf_real(&gguf, "llama.rope.scaling.factor", 4);
    set_gguf_u32(&gguf, "tokenizer.ggml.eos_token_id", 3);
    write_gguf("c.gguf", &gguf);
    expect_text(settings_of(diff_json("a", "c.gguf")),
                "eos_token_id: [1,2], 3; rope_scaling.rope_type: null, linear; rope_theta: 10000, 500000");
}

TEST(two_gguf_files_are_compared_key_by_key)
{
    struct gguf gguf = gguf_of("llama");
    struct gguf_key tokens = {"tokenizer.ggml.merges", GGUF_ARRAY, .string = "a b", .item_kind = GGUF_STRING,
                              .count = 3};
    set_gguf_key(&gguf, tokens);
    struct tensor *table =
        add_tensor(&gguf.model, "rope_freqs.weight", "F32", SHAPE(tiny_design("llama").head_size / 2));
    for (size_t i = 0; i < table->size / sizeof(float); i++)
        ((float *)table->data)[i] = (float)(i % 2 + 1);
    write_gguf("a.gguf", &gguf);
    write_split_gguf("b/m", &gguf, 2);
    expect_text(settings_of(expect_exit(diff_json("a.gguf", "b"), 0)), "");

    tokens.string = "a c";
    set_gguf_key(&gguf, tokens);
    set_gguf_string(&gguf, "general.author", "someone");
    ((float *)table->data)[0] = 3;
    write_gguf("c.gguf", &gguf);
    struct command *command = diff_json("a.gguf", "c.gguf");
    expect_contains(settings_of(command), "general.author: null, someone; ");
    expect_contains(settings_of(command), "tokenizer.ggml.merges: 3 items, digest ");
    expect_json(expect_exit(command, 1), WORST "name", "rope_freqs.weight");

    struct model model = model_of("llama", tiny_design("llama").tied);
    write_pack("d", &model, 1);
    expect_contains(settings_of(expect_exit(diff_json("d", "c.gguf"), 1)),
                    "rope_scaling.rope_type: null, longrope");
}

TEST(a_window_that_one_side_lacks_is_a_difference)
{
    struct model a = model_of("mistral", false);
    struct model b = model_of("mistral", false);
    set_config(&a, "sliding_window", "null");
    set_config(&b, "sliding_window", NULL);
    expect_text(settings_of(diff_models(&a, &b)), "sliding_window: null, 4096");

    struct gguf gguf = gguf_of("mistral");
    write_gguf("m.gguf", &gguf);
    expect_text(settings_of(diff_json("a", "m.gguf")), "");
    set_config(&a, "sliding_window", "2");
    set_config(&b, "sliding_window", "1000000");
    write_both(&a, &b);
    expect_text(settings_of(diff_json("m.gguf", "a")), "sliding_window: null, 2");
    expect_text(settings_of(diff_json("m.gguf", "b")), "");
}

TEST(an_absent_attention_factor_is_the_one_that_longrope_derives)
{
    struct design design = tiny_design("phi3");
    design.width = design.heads * design.head_size;
    struct model model = build_whole_model(&design);
    const char *list = text("[1%s]", repeated(", 2", design.head_size / 2 - 1));
    set_config(&model, "max_position_embeddings", "4096");
    set_config(&model, "original_max_position_embeddings", "64");
    set_config(&model, "sliding_window", "null");
    static const char *const factors[] = {"", ", \"attention_factor\": 1.41421356237",
                                          ", \"attention_factor\": 2"};
    for (size_t i = 0; i < COUNT(factors); i++) {
        set_config(&model, "rope_scaling",
                   text("{\"type\": \"longrope\", \"long_factor\": %s, \"short_factor\": %s%s}", list, list,
                        factors[i]));
        write_pack(text("%zu", i), &model, 1);
        expect_exit(
            packtool("export", text("%zu", i), "--to", "gguf", "--no-tokenizer", "-o", text("%zu.gguf", i)),
            0);
    }
    expect_text(settings_of(diff_json("1", "0.gguf")), "");
    expect_text(settings_of(diff_json("2", "2.gguf")), "");
    expect_text(settings_of(diff_json("2", "0.gguf")), "rope_scaling.attention_factor: 2, null");
    expect_text(settings_of(diff_json("0", "2.gguf")), "rope_scaling.attention_factor: null, 2");
}

TEST(only_a_setting_that_changes_the_results_decides)
{
    static const char *const rows[][4] = {
        {"llama", "rms_norm_eps", "0.5", "[\"rms_norm_eps\"]"},
        {"llama", "hidden_act", "\"relu\"", "[\"hidden_act\"]"},
        {"mistral", "sliding_window", "3", "[\"sliding_window\"]"},
        {"llama", "hidden_act", "\"swish\"", "[]"},
        {"llama", "max_position_embeddings", "77", "[]"},
        {"llama", "unsloth_fixed", "true", "[]"},
        {"qwen2", "sliding_window", "3", "[]"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s %s", rows[i][0], rows[i][1]);
        struct model a = model_of(rows[i][0], true);
        struct model b = model_of(rows[i][0], true);
        set_config(&b, rows[i][1], rows[i][2]);
        expect_json(expect_exit(diff_models(&a, &b), !pt_equal(rows[i][3], "[]")), "diff.deciding",
                    rows[i][3]);
    }
    name_row("an unknown family");
    struct model a = model_of("llama", true);
    struct model b = model_of("llama", true);
    set_config(&a, "model_type", "\"later\"");
    set_config(&b, "model_type", "\"later\"");
    set_config(&b, "hidden_dropout", "0.1");
    expect_exit(diff_models(&a, &b), 0);
    set_config(&b, "logit_scale", "2");
    expect_json(expect_exit(diff_models(&a, &b), 1), "diff.deciding", "[\"logit_scale\"]");
}

TEST(a_context_that_was_capped_at_the_window_is_the_same_model)
{
    struct model model = model_of("mistral", true);
    set_config(&model, "sliding_window", "3");
    write_pack("a", &model, 1);
    expect_exit(packtool("export", "a", "-o", "a.gguf", "--no-tokenizer"), 0);
    expect_exit(diff_json("a", "a.gguf"), 0);
}

#define TOKENIZER(second) \
    "{\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false}, \"model\": {\"type\": " \
    "\"BPE\", \"vocab\": {\"a\": 0, \"" second "\": 1, \"aa\": 2}, \"merges\": [\"a a\"]}}"

TEST(a_tokenizer_a_template_or_an_adapter_decides)
{
    static const char *const rows[][3] = {
        {"tokenizer.json", " " TOKENIZER("b"), "[]"},
        {"tokenizer.json", TOKENIZER("c"), "[\"the tokenizer's tokens\"]"},
        {"tokenizer_config.json", "{\"eos_token\": \"a\"}", "[\"the end-of-text token\"]"},
        {"chat_template.jinja", "{{ m }}", "[\"the chat template\"]"},
        {"adapter_config.json", "{}", "[\"adapter_config.json\"]"},
    };
    struct model model = model_of("llama", true);
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        write_both(&model, &model);
        for (const char *side = "ab"; *side; side++) {
            write_text(text("%c/tokenizer.json", *side), TOKENIZER("b"));
            write_text(text("%c/tokenizer_config.json", *side), "{\"eos_token\": \"aa\"}");
        }
        write_text(text("b/%s", rows[i][0]), rows[i][1]);
        expect_exit(packtool("export", "a", "-o", "a.gguf"), 0);
        expect_json(expect_exit(diff_json("a", "b"), i > 0), "diff.deciding", rows[i][2]);
        expect_json(expect_exit(diff_json("a.gguf", "b"), i > 0), "diff.deciding", rows[i][2]);
    }
}

#define ADDED(flag) "\"added_tokens\": [{\"id\": 3, \"content\": \"<t>\", \"special\": true, " flag "}]"

TEST(what_gguf_has_no_key_for_decides_between_folders)
{
    static const char *const rows[][4] = {
        {"2_Dense/config.json", "{\"activation\": \"Tanh\"}", "{\"activation\": \"Identity\"}",
         "2_Dense/config.json"},
        {"config_sentence_transformers.json", "{\"prompts\": {\"q\": \"Q: \"}}",
         "{\"prompts\": {\"q\": \"Q: \"}, \"default_prompt_name\": \"q\"}",
         "config_sentence_transformers.json"},
        {"config_sentence_transformers.json", "{\"__version__\": 1}", "{\"__version__\": 2}", NULL},
        {"tokenizer.json", "\"normalizer\": null", "\"normalizer\": {\"type\": \"NFC\"}", "the normaliser"},
        {"tokenizer.json", ADDED("\"lstrip\": false"), ADDED("\"lstrip\": true"),
         "how added tokens are matched"},
        {"tokenizer.json", ADDED("\"lstrip\": false"), ADDED("\"rstrip\": false"), NULL},
    };
    struct model model = model_of("llama", true);
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        write_both(&model, &model);
        for (int side = 0; side < 2; side++) {
            const char *content = rows[i][1 + side];
            write_text(text("%c/tokenizer_config.json", "ab"[side]), "{\"eos_token\": \"aa\"}");
            write_text(text("%c/%s", "ab"[side], rows[i][0]),
                       *content == '{' ? content : text("{%s, %s", content, &TOKENIZER("b")[1]));
        }
        expect_json(expect_exit(diff_json("a", "b"), rows[i][3] != NULL), "diff.deciding",
                    rows[i][3] ? text("[\"%s\"]", rows[i][3]) : "[]");
    }
}

RUN(CASE(only_a_setting_that_changes_the_results_decides),
    CASE(a_context_that_was_capped_at_the_window_is_the_same_model),
    CASE(a_tokenizer_a_template_or_an_adapter_decides), CASE(select_chooses_on_the_side_that_has_several),
    CASE(a_model_is_identical_to_its_gguf_file_and_its_container), CASE(phi3s_projections_are_joined),
    CASE(a_tied_embedding_stands_in_for_the_head),
    CASE(settings_are_listed_and_fail_if_they_change_the_results),
    CASE(across_formats_only_what_both_state_is_compared), CASE(two_gguf_files_are_compared_key_by_key),
    CASE(a_window_that_one_side_lacks_is_a_difference),
    CASE(an_absent_attention_factor_is_the_one_that_longrope_derives),
    CASE(what_gguf_has_no_key_for_decides_between_folders))
