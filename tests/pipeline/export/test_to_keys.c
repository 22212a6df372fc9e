/* From a config to GGUF's keys: what is written, warned of and refused. The interop checks run the results.
 */
#include <math.h>

#include "tests/pipeline/export/exports.h"

#define YARN "\"rope_type\": \"yarn\", \"factor\": 4.0, \"original_max_position_embeddings\": 64"
#define SIXTEEN(x) "[" x ", 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]"
#define LONGROPE(first) \
    "{\"type\": \"longrope\", \"original_max_position_embeddings\": 32, \"short_factor\": " SIXTEEN( \
        "1") ", \"long_factor\": " SIXTEEN(first) "}"

/* `settings` are keys and their JSON, in turn. */
static struct command *export_with(const char *family, const char *const *settings)
{
    struct design design = runnable_design(family);
    struct model model = build_model(&design);
    if (!pt_equal(family, "gpt2"))
        set_config(&model, "max_position_embeddings", "2048");
    for (; *settings; settings += 2)
        set_config(&model, settings[0], settings[1]);
    write_model(&model);
    return to_gguf("pack", NULL);
}
#define EXPORT(family, ...) export_with(family, ARGUMENTS(__VA_ARGS__))

TEST(dimensions_and_scalars)
{
    expect_written(EXPORT("llama", "rms_norm_eps", "3e-4", "rope_theta", "12345.5"));
    const char *const rows[][2] = {{"general.architecture", "llama"},
                                   {"general.name", "pack"},
                                   {"general.quantization_version", "2"},
                                   {"llama.context_length", "2048"},
                                   {"llama.embedding_length", "96"},
                                   {"llama.block_count", "3"},
                                   {"llama.feed_forward_length", "160"},
                                   {"llama.attention.head_count", "6"},
                                   {"llama.attention.head_count_kv", "2"},
                                   {"llama.attention.key_length", "32"},
                                   {"llama.attention.value_length", "32"},
                                   {"llama.rope.dimension_count", "32"},
                                   {"llama.vocab_size", "37"},
                                   {"llama.rope.freq_base", "12345.5"},
                                   {"llama.attention.layer_norm_rms_epsilon", "0.0003"},
                                   {"tokenizer.ggml.model", "none"},
                                   {"llama.rope.scaling.type", NULL}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        expect_text(key_of(GGUF, rows[i][0]), rows[i][1]);
    }
}

TEST(a_default_rope_base_is_never_silent)
{
    expect_contains(expect_written(EXPORT("qwen3", NULL))->out, "states no rope_theta, so the base is 10000");
    expect_lacks(expect_written(EXPORT("qwen3", "rope_parameters", "{\"rope_theta\": 500}"))->out,
                 "assumed-setting");
    expect_text(key_of(GGUF, "qwen3.rope.freq_base"), "500");
}

TEST(rope_scalings)
{
    expect_written(EXPORT("qwen3", "rope_scaling", "{" YARN ", \"attention_factor\": 2}"));
    expect_text(key_of(GGUF, "qwen3.rope.scaling.type"), "yarn");
    expect_text(key_of(GGUF, "qwen3.rope.scaling.factor"), "4");
    expect_text(key_of(GGUF, "qwen3.rope.scaling.original_context_length"), "64");
    expect_text(key_of(GGUF, "qwen3.rope.scaling.attn_factor"), text("%.7g", 2 / (1 + 0.1 * log(4))));

    expect_written(EXPORT("llama", "rope_parameters", "{\"type\": \"linear\", \"factor\": 3}"));
    expect_text(key_of(GGUF, "llama.rope.scaling.factor"), "3");

    expect_written(EXPORT("llama", "rope_scaling", LONGROPE("7.5")));
    expect_text(key_of(GGUF, "llama.rope.scaling.attn_factor"), text("%.7g", sqrt(1 + 6.0 / 5)));
    expect(*(const float *)(const void *)values_of(measure(GGUF), "rope_factors_long.weight").data == 7.5F);
}

TEST(ignored_settings_are_refused)
{
    const char *const rows[][5] = {
        /* family, key, a value that is ignored, one that is not, the refusal */
        {"llama", "hidden_act", "\"relu\"", "\"swish\"", "hidden_act is relu"},
        {"gpt2", "activation_function", "\"gelu\"", "\"gelu_new\"", "activation_function is gelu,"},
        {"gpt2", "scale_attn_by_inverse_layer_idx", "true", "false",
         "scale_attn_by_inverse_layer_idx is true"},
        {"gpt2", "add_cross_attention", "true", "false", "add_cross_attention is true"},
        {"llama", "architectures", "[\"LlamaBiModel\"]", "[\"LLaMAForCausalLM\"]", "names LlamaBiModel"},
        {"llama", "auto_map", "{\"AutoModel\": \"own.Own\"}", "{\"AutoTokenizer\": \"own.Own\"}",
         "as own.Own"},
        {"llama", "rope_scaling", "{" YARN ", \"beta_slow\": 2}", "{" YARN ", \"beta_slow\": 1}",
         "beta_slow"},
        {"llama", "rope_scaling", "{" YARN ", \"truncate\": false}", "{" YARN ", \"truncate\": true}",
         "truncate"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][4]);
        expect_ignored(EXPORT(rows[i][0], rows[i][1], rows[i][2]), rows[i][4]);
        expect_exit(to_gguf("pack", "--allow=ignored-setting"), 0);
        expect_written(EXPORT(rows[i][0], rows[i][1], rows[i][3]));
    }
}

TEST(a_window_that_llama_cpp_ignores_caps_the_context)
{
    const char *const rows[][6] = {
        {"mistral", "llama", "2047", "sliding_window", "2047"},
        {"mistral", "llama", "2048", "sliding_window", "2049"},
        {"mistral", "llama", "4096", "max_position_embeddings", "4097"},
        {"qwen2", "qwen2", "2048", "sliding_window", "5"},
        {"qwen2", "qwen2", "5", "sliding_window", "5", "use_sliding_window"},
        {"llama", "llama", "2048", "rope_scaling", "{\"type\": \"dynamic\"}"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        expect_written(EXPORT(rows[i][0], rows[i][3], rows[i][4], rows[i][5], "true"));
        expect_text(key_of(GGUF, text("%s.context_length", rows[i][1])), rows[i][2]);
    }
}

TEST(two_rope_settings_must_agree)
{
    const char *parameters = "{\"rope_type\": \"linear\", \"factor\": 2, \"rope_theta\": 5e5}";
    expect_ignored(EXPORT("llama", "rope_parameters", parameters, "rope_theta", "1e4"), "rope_theta and");
    expect_written(EXPORT("llama", "rope_parameters", parameters, "rope_theta", "500000"));
    expect_ignored(EXPORT("llama", "rope_parameters", parameters, "rope_scaling",
                          "{\"type\": \"linear\", \"factor\": 3}"),
                   "rope_scaling and");
    expect_ignored(
        EXPORT("llama", "rope_parameters", parameters, "rope_scaling", "{\"type\": \"yarn\", \"factor\": 2}"),
        "rope_scaling and");
    expect_written(EXPORT("llama", "rope_parameters", parameters, "rope_scaling",
                          "{\"type\": \"linear\", \"factor\": 2}"));
}

TEST(settings_that_make_no_sense)
{
    const char *const rows[][3] = {
        {"rope_theta", "\"high\"", "rope_theta must be a number above 0"},
        {"rms_norm_eps", "0", "rms_norm_eps must be a number above 0"},
        {"rope_theta", "NaN", "rope_theta must be a number above 0"},
        {"rope_scaling", "{\"type\": \"linear\"}", "needs factor"},
        {"rope_scaling", "{\"type\": \"llama3\", \"factor\": 8, \"high_freq_factor\": 4}",
         "needs low_freq_factor"},
        {"rope_scaling", LONGROPE("1, 1"), "long_factor must be a list of 16 numbers"},
        {"rope_scaling", LONGROPE("0"), "long_factor must be a list of 16 numbers"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][1]);
        expect_refused(EXPORT("llama", rows[i][0], rows[i][1]), 1, "bad-config", rows[i][2]);
    }
}

static struct command *export_design(struct design design)
{
    struct model model = build_model(&design);
    write_model(&model);
    return to_gguf("pack", NULL);
}

TEST(models_that_llama_cpp_would_not_load)
{
    expect_refused(EXPORT("llama", "rope_scaling", "{\"type\": \"novel\"}"), 3, "not-exportable", "novel");
    expect_refused(EXPORT("qwen3", "rope_scaling", LONGROPE("1")), 3, "not-exportable",
                   "does not apply to a qwen3");
    expect_refused(EXPORT("llama", "max_position_embeddings", "4294967296"), 3, "not-exportable",
                   "below 2^32");
    expect_written(EXPORT("llama", "max_position_embeddings", "4294967295"));

    struct design design = runnable_design("qwen2");
    design.head_size = 32;
    expect_refused(export_design(design), 3, "not-exportable", "num_attention_heads * head_dim is 192");
    design = runnable_design("qwen3");
    design.attention_bias = true;
    expect_refused(export_design(design), 3, "not-exportable",
                   "o_proj.bias is a bias that llama.cpp does not load");
    design = tiny_design("llama");
    design.head_size = 5;
    expect_refused(export_design(design), 3, "not-exportable", "whole pairs");
    design.head_size = design.width = design.mlp_width = 2;
    design.layers = 512;
    expect_written(export_design(design));
    design.layers = 513;
    expect_refused(export_design(design), 3, "not-exportable", "513 layers");
}

TEST(bytes_beside_a_missing_weight_do_not_stand_for_it)
{
    struct design design = runnable_design("llama");
    struct model model = build_model(&design);
    add_tensor(&model, "model.norm.bias", "I8", SHAPE(96));
    write_model(&model);
    expect_written(to_folder("pack", NULL));
    remove_tensor(&model, "model.norm.weight");
    write_model(&model);
    expect_contains(expect_exit(packtool("measure", "pack"), 1)->err, "model.norm.weight is missing");
    find_tensor(&model, "model.norm.bias")->name = "model.norm.codes";
    write_model(&model);
    expect_refused(to_gguf("pack", NULL), 3, "undecodable", "model.norm.codes");
    expect_refused(to_folder("pack", NULL), 3, "undecodable", "model.norm.codes");
}

TEST(gguf_needs_a_family_with_a_mapping)
{
    expect_refused(EXPORT("llama", "model_type", "\"unheard-of\""), 3, "not-exportable",
                   "no GGUF mapping for the family unheard-of");
    expect_written(to_folder("pack", NULL));
    remove_tree("pack/config.json");
    expect_refused(to_gguf("pack", NULL), 3, "not-exportable", "names no family");
    expect_contains(expect_written(to_folder("pack", NULL))->out, "the export has no config.json");
    expect_written(EXPORT("llama", NULL));
    expect_refused(to_gguf("pack", "--no-family-rules"), 3, "not-exportable", "rules were not applied");
}

TEST(a_gguf_source_keeps_its_keys)
{
    struct design design = runnable_design("llama");
    struct model model = build_model(&design);
    for (unsigned version = 1; version <= 3; version += 2) {
        struct gguf gguf = convert_to_gguf(&design, &model);
        make_loadable(&gguf);
        gguf.version = version;
        gguf.big_endian = version == 3;
        set_gguf_alignment(&gguf, 64);
        remove_gguf_key(&gguf, "llama.vocab_size");
        set_gguf_key(&gguf, (struct gguf_key){"own.signed", GGUF_I16, .bits = 0xFFFE});
        set_gguf_key(&gguf, (struct gguf_key){"tokenizer.ggml.tokens", GGUF_ARRAY, .string = "t",
                                              .item_kind = GGUF_STRING, .count = 37});
        set_gguf_string(&gguf, "tokenizer.ggml.pre", "old");
        set_gguf_string(&gguf, "own.long", repeated("0123456789", 300));
        write_gguf("m.gguf", &gguf);
        expect_exit(packtool("export", "m.gguf", "--to", "gguf", "--pre", "qwen2", "-o", GGUF, "--force"), 0);
        expect_text(expect_clean(measure(GGUF))->pack.variant, "v3");
        expect_text(key_of(GGUF, "own.signed"), "-2");
        expect_text(key_of(GGUF, "own.long"), repeated("0123456789", 300));
        expect_text(key_of(GGUF, "tokenizer.ggml.pre"), "qwen2");
        expect_text(key_of(GGUF, "general.alignment"), NULL);
        expect_equal_values(GGUF, "m.gguf", NULL);
        expect_exit(to_gguf("m.gguf", NULL), 0);
        expect_text(key_of(GGUF, "tokenizer.ggml.pre"), NULL);
        expect_text(key_of(GGUF, "llama.vocab_size"), "37");
    }
}

TEST(a_gguf_sources_pre_is_a_witness_against_the_users)
{
    struct design design = runnable_design("llama");
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    make_loadable(&gguf);
    set_gguf_string(&gguf, "tokenizer.ggml.pre", "smollm");
    write_gguf("m.gguf", &gguf);
    expect_written(packtool("export", "m.gguf", "--to=gguf", "--pre=smollm", "-o", GGUF, "--json"));
    remove_outputs();
    expect_ignored(packtool("export", "m.gguf", "--to=gguf", "--pre=qwen2", "-o", GGUF, "--json", "--force"),
                   "is smollm, but --pre");
    expect_ignored(packtool("export", "m.gguf", "--to=gguf", "--pre=smolm", "-o", GGUF, "--json", "--force"),
                   "does not know the name");
}

TEST(attention_in_both_directions_goes_there_and_back)
{
    expect_written(EXPORT("qwen3", "is_causal", "true"));
    expect_text(key_of(GGUF, "qwen3.attention.causal"), NULL);
    expect_written(EXPORT("qwen3", "is_causal", "false"));
    expect_text(key_of(GGUF, "qwen3.attention.causal"), "0");
    move_file(GGUF, "m.gguf");
    expect_written(to_folder("m.gguf", NULL));
    expect_text(config_of("is_causal"), "false");
}

TEST(longrope_s_choice_of_factors_is_noted)
{
    expect_contains(expect_written(EXPORT("llama", "rope_scaling", LONGROPE("7.5")))->out, "-c 32");
    expect_lacks(
        expect_written(EXPORT("llama", "rope_scaling", LONGROPE("7.5"), "max_position_embeddings", "32"))
            ->out,
        "-c 32");
}

RUN(CASE(a_gguf_sources_pre_is_a_witness_against_the_users), CASE(dimensions_and_scalars),
    CASE(a_default_rope_base_is_never_silent), CASE(rope_scalings), CASE(ignored_settings_are_refused),
    CASE(a_window_that_llama_cpp_ignores_caps_the_context), CASE(two_rope_settings_must_agree),
    CASE(settings_that_make_no_sense), CASE(models_that_llama_cpp_would_not_load),
    CASE(bytes_beside_a_missing_weight_do_not_stand_for_it), CASE(gguf_needs_a_family_with_a_mapping),
    CASE(a_gguf_source_keeps_its_keys), CASE(attention_in_both_directions_goes_there_and_back),
    CASE(longrope_s_choice_of_factors_is_noted))
