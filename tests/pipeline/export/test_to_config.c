/* The config.json of an exported folder: rebuilt from GGUF's keys, or the source's own with few changes. */
#include "tests/formats/safetensors/quantised/builder/numbers.h"
#include "tests/geometry/inventories.h"
#include "tests/pipeline/export/exports.h"

static void set_real(struct gguf *gguf, const char *name, float value)
{
    set_gguf_key(gguf, (struct gguf_key){name, GGUF_F32, .bits = bits_of(value)});
}

static struct gguf gguf_of(const char *family)
{
    struct design design = runnable_design(family);
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    set_gguf_u32(&gguf, text("%s.context_length", family), 777);
    set_real(&gguf, text("%s.attention.layer_norm_rms_epsilon", family), 1e-5F);
    set_real(&gguf, text("%s.rope.freq_base", family), 500000);
    return gguf;
}

static struct command *rebuild(const struct gguf *gguf)
{
    write_gguf("m.gguf", gguf);
    return to_folder("m.gguf", NULL);
}

static void add_divisors(struct gguf *gguf, const char *module, float last)
{
    float divisors[16];
    for (size_t i = 0; i < COUNT(divisors); i++)
        divisors[i] = i + 1 < COUNT(divisors) ? 1.5F : last;
    add_copy(&gguf->model, module, "weight", "F32", SHAPE(16), divisors);
}

TEST(from_gguf_alone)
{
    struct gguf gguf = gguf_of("qwen3");
    set_gguf_u32(&gguf, "tokenizer.ggml.eos_token_id", 36);
    set_gguf_u32(&gguf, "tokenizer.ggml.padding_token_id", 37);
    struct command *command = expect_written(rebuild(&gguf));
    expect_lacks(command->out, "assumed-setting");
    expect_contains(command->out, "left-out");
    expect_text(list_files(FOLDER), "config.json model.safetensors");
    expect_text(read_text(FOLDER "/config.json"),
                "{\n  \"architectures\": [\n    \"Qwen3ForCausalLM\"\n  ],\n  \"model_type\": \"qwen3\",\n"
                "  \"hidden_size\": 96,\n  \"num_hidden_layers\": 3,\n  \"vocab_size\": 37,\n"
                "  \"max_position_embeddings\": 777,\n  \"tie_word_embeddings\": false,\n  "
                "\"num_attention_heads\": 6,\n"
                "  \"num_key_value_heads\": 2,\n  \"head_dim\": 32,\n  \"intermediate_size\": 160,\n"
                "  \"rms_norm_eps\": 1e-05,\n  \"hidden_act\": \"silu\",\n  \"attention_bias\": false,\n"
                "  \"rope_theta\": 500000.0,\n  \"bos_token_id\": null,\n  \"eos_token_id\": 36,\n"
                "  \"pad_token_id\": null,\n  \"dtype\": \"float32\"\n}\n");
}

TEST(a_missing_key_is_refused_or_named)
{
    struct gguf gguf = gguf_of("llama");
    remove_gguf_key(&gguf, "llama.rope.freq_base");
    expect_contains(expect_written(rebuild(&gguf))->out,
                    "no key states the rope base, so rope_theta is 10000");
    remove_gguf_key(&gguf, "llama.attention.layer_norm_rms_epsilon");
    expect_refused(rebuild(&gguf), 3, "not-exportable", "nothing states rms_norm_eps");
}

TEST(the_number_of_chosen_experts_is_never_the_family_s_default)
{
    struct gguf gguf = inventory_of("mixtral").gguf;
    set_gguf_u32(&gguf, "llama.context_length", 777);
    set_real(&gguf, "llama.attention.layer_norm_rms_epsilon", 1e-5F);
    write_gguf("stated.gguf", &gguf);
    remove_gguf_key(&gguf, "llama.expert_used_count");
    expect_refused(rebuild(&gguf), 3, "not-exportable", "nothing states num_experts_per_tok");
    expect_written(to_folder("stated.gguf", NULL));
}

TEST(llama3s_scaling_is_found_in_its_table)
{
    static const char scaling[] = "{\"rope_type\":\"llama3\",\"factor\":32,\"low_freq_factor\":1,\"high_freq_"
                                  "factor\":4,\"original_max_position_embeddings\":8192}";
    struct design design = runnable_design("llama");
    struct model model = build_model(&design);
    set_config(&model, "rope_theta", "500000");
    set_config(&model, "rope_scaling", scaling);
    write_model(&model);
    expect_written(to_gguf("pack", NULL));
    /* As in the published Llama 3.2 1B, which has twice as many pairs. */
    const float *divisors = (const void *)values_of(measure(GGUF), "rope_freqs.weight").data;
    expect(divisors[7] == 1 && divisors[8] > 3.2922F && divisors[8] < 3.2923F && divisors[9] == 32);
    move_file(GGUF, "m.gguf");
    expect_text(planned(expect_written(to_folder("m.gguf", NULL)), "rope_freqs.weight"), NULL);
    expect_text(config_of("rope_scaling"), scaling);
}

TEST(other_scalings)
{
    struct gguf gguf = gguf_of("llama");
    set_real(&gguf, "llama.rope.scale_linear", 2);
    expect_written(rebuild(&gguf));
    expect_text(config_of("rope_scaling"), "{\"rope_type\":\"linear\",\"factor\":2}");
    set_gguf_string(&gguf, "llama.rope.scaling.type", "yarn");
    expect_written(rebuild(&gguf));
    expect_text(config_of("rope_scaling.original_max_position_embeddings"), "777");
    add_divisors(&gguf, "rope_freqs", 9);
    expect_refused(rebuild(&gguf), 3, "not-exportable", "both a table of divisors and a scaling factor");
    set_gguf_string(&gguf, "llama.rope.scaling.type", "none");
    expect_written(rebuild(&gguf));
    expect_text(config_of("rope_scaling.rope_type"), "longrope");
    expect_text(config_of("rope_scaling.short_factor.15"), "9");
    expect_text(config_of("rope_scaling.attention_factor"), "1");
}

TEST(a_rope_that_no_config_can_state)
{
    struct gguf gguf = gguf_of("llama");
    add_divisors(&gguf, "rope_freqs", -1);
    expect_refused(rebuild(&gguf), 3, "not-exportable", "does not hold a number above 0");
    gguf = gguf_of("llama");
    add_divisors(&gguf, "rope_factors_short", 2);
    expect_refused(rebuild(&gguf), 3, "not-exportable", "rope_factors_short.weight lacks the other list");
    add_divisors(&gguf, "rope_factors_long", 3);
    expect_written(rebuild(&gguf));
    gguf = gguf_of("llama");
    set_real(&gguf, "llama.rope.scaling.attn_factor", 2);
    expect_refused(rebuild(&gguf), 3, "not-exportable", "attn_factor");
    gguf = gguf_of("qwen3");
    set_gguf_u32(&gguf, "qwen3.rope.dimension_count", 16);
    expect_refused(rebuild(&gguf), 3, "not-exportable", "rope.dimension_count");
}

static void write_with_config(const char *config)
{
    struct model model = {0};
    add_tensor(&model, "a", "BF16", SHAPE(3, 5));
    add_tensor(&model, "b", "BF16", SHAPE(7));
    write_model(&model);
    write_text("pack/config.json", config);
}

TEST(a_sources_own_config_keeps_its_spelling)
{
    static const char config[] = "{\"s\": \"1 \\\" [N\\u00e9\", \"a\": [1.0, 1, -Infinity, [], NaN, "
                                 "9007199254740993, 1e-05], \"o\": {}}";
    static const char printed[] =
        "{\n  \"s\": \"1 \\\" [N\xC3\xA9\",\n  \"a\": [\n    1.0,\n    1,\n    -Infinity,\n    [],\n    "
        "NaN,\n"
        "    9007199254740993,\n    1e-05\n  ],\n  \"o\": {},\n  \"dtype\": \"bfloat16\"\n}\n";
    write_with_config(text("\xEF\xBB\xBF%s", config));
    expect_written(to_folder("pack", NULL));
    expect_text(read_text(FOLDER "/config.json"), printed);
    for (int big_endian = 0; big_endian < 2; big_endian++) {
        struct bytes wide = {0};
        add_number(&wide, 2, 0xFEFF, big_endian);
        for (const char *at = config; *at; at++)
            add_number(&wide, 2, (uint8_t)*at, big_endian);
        write_file("pack/config.json", wide);
        expect_written(to_folder("pack", NULL));
        expect_text(read_text(FOLDER "/config.json"), printed);
    }
}

TEST(the_dtype_follows_a_type_that_was_asked_for)
{
    write_with_config("{\"torch_dtype\": \"float32\", \"text_config\": {\"dtype\": \"float32\"}}");
    expect_written(to_folder("pack", NULL));
    expect_text(config_of("torch_dtype"), "float32");
    expect_written(to_folder("pack", "--type", "f16"));
    expect_text(config_of("torch_dtype"), "float16");
    expect_text(config_of("text_config.dtype"), "float16");
    expect_text(config_of("dtype"), NULL);
}

TEST(token_ids_are_null_only_without_a_tokenizer)
{
    struct design design = runnable_design("llama");
    struct model model = build_model(&design);
    set_config(&model, "eos_token_id", "5");
    write_model(&model);
    expect_contains(expect_written(to_folder("pack", "--strict"))->out, "the pack has no tokenizer");
    expect_text(config_of("bos_token_id"), "null");
    expect_text(config_of("eos_token_id"), "5");
    write_text("pack/tokenizer.json", "{}");
    expect_lacks(expect_written(to_folder("pack", NULL))->out, "left-out");
    expect_text(config_of("bos_token_id"), NULL);
}

TEST(a_tensor_that_transformers_would_ignore_is_refused)
{
    struct gguf gguf = gguf_of("qwen2");
    expect_written(rebuild(&gguf));
    add_tensor(&gguf.model, "output.bias", "F32", SHAPE(37));
    expect_refused(rebuild(&gguf), 3, "dropped-tensor", "output.bias");
}

/* transformers 4 refuses any other key there. */
TEST(phi3_s_longrope_has_three_keys)
{
    struct gguf gguf = inventory_of("phi3").gguf;
    set_gguf_u32(&gguf, "phi3.context_length", 4096);
    set_gguf_u32(&gguf, "phi3.rope.scaling.original_context_length", 16);
    set_gguf_u32(&gguf, "phi3.rope.dimension_count", 2);
    set_real(&gguf, "phi3.attention.layer_norm_rms_epsilon", 1e-5F);
    set_real(&gguf, "phi3.rope.scaling.attn_factor", 1.7320508F); /* sqrt(1 + ln 256 / ln 16) */
    add_copy(&gguf.model, "rope_factors_long", "weight", "F32", SHAPE(1), (float[]){2.5F});
    add_copy(&gguf.model, "rope_factors_short", "weight", "F32", SHAPE(1), (float[]){1.5F});
    expect_written(rebuild(&gguf));
    expect_text(config_of("rope_scaling"),
                "{\"type\":\"longrope\",\"long_factor\":[2.5],\"short_factor\":[1.5]}");
    expect_text(config_of("original_max_position_embeddings"), "16");
    set_real(&gguf, "phi3.rope.scaling.attn_factor", 1.25F);
    expect_written(rebuild(&gguf));
    expect_text(config_of("rope_scaling.attention_factor"), "1.25");
}

RUN(CASE(from_gguf_alone), CASE(a_missing_key_is_refused_or_named),
    CASE(the_number_of_chosen_experts_is_never_the_family_s_default),
    CASE(llama3s_scaling_is_found_in_its_table), CASE(other_scalings), CASE(a_rope_that_no_config_can_state),
    CASE(a_sources_own_config_keeps_its_spelling), CASE(the_dtype_follows_a_type_that_was_asked_for),
    CASE(token_ids_are_null_only_without_a_tokenizer),
    CASE(a_tensor_that_transformers_would_ignore_is_refused), CASE(phi3_s_longrope_has_three_keys))
