/* NPU packs, whose config may have to come from the other witnesses. */
#include "formats/model/llama3_rope.h"
#include "tests/formats/npu/fixture.h"
#include "tests/pipeline/export/exports.h"

#include <math.h>

static struct npu_spec spec_of(enum npu_line line, enum npu_config config)
{
    struct npu_spec spec = small(line, NPU_NO_NORMS);
    spec.dims.head_dim = 64;
    spec.dims.layers = 3;
    spec.config = config;
    spec.rope_theta = 250000;
    spec.epsilon = 1e-5;
    return spec;
}

TEST(every_line_goes_into_blocks_with_its_config_rebuilt)
{
    const enum npu_line lines[] = {NPU_1_9, NPU_1_8, NPU_HYBRID, NPU_ONNX};
    for (size_t i = 0; i < COUNT(lines); i++) {
        begin_row("line %zu", i);
        struct npu_spec spec = spec_of(lines[i], i % 2 ? NPU_NO_CONFIG : NPU_EMPTY_CONFIG);
        spec.symmetric = i == 1;
        spec.full_range = i == 0;
        build(spec);
        expect_exit(packtool("import", "pack", "-o", "m.pack"), 0);
        struct command *command =
            expect_exit(to_gguf(i % 2 ? "pack" : "m.pack", "--exact", "--allow=odd-codes"), 0);
        expect_contains(command->out, "it is 250000, which alone fits");
        expect_text(planned(command, "blk.2.ffn_down.weight"), spec.full_range ? "Q5_0 exact" : "Q4_0 exact");
        expect_equal_values(GGUF, "pack", NULL);
        expect_text(key_of(GGUF, "qwen2.rope.freq_base"), "250000");
        expect_text(key_of(GGUF, "qwen2.attention.layer_norm_rms_epsilon"), "1e-05");
        expect_text(key_of(GGUF, "qwen2.context_length"), "48");

        expect_exit(to_folder("pack", "--exact", "--allow=odd-codes"), 0);
        expect_text(list_files(FOLDER), "config.json model.safetensors");
        expect_clean(measure(FOLDER));
        expect_equal_values(FOLDER, "pack", NULL);
        expect_text(config_of("eos_token_id"), "[2,3]");
        expect_text(config_of("pad_token_id"), "null");
    }
}

static uint64_t find_cosines(const struct fixture *fixture)
{
    const float first_row[] = {1, 1, 1, 1, 1, 1, 1, 1};
    struct bytes data = read_file(fixture->graph_data);
    const uint8_t *found = memmem(data.data, data.size, first_row, sizeof first_row);
    expect(found);
    return (uint64_t)(found - data.data);
}

/* With the frequencies of the slower pairs divided as Llama 3 divides them. */
static void build_scaled(const char *family, enum npu_config config, double factor)
{
    struct npu_spec spec = spec_of(NPU_1_9, config);
    spec.family = family;
    spec.qkv_bias = false;
    spec.float_type = PT_F32;
    spec.positions = 4096;
    const struct fixture *fixture = build(spec);
    float *cosines = scratch_alloc(spec.positions * 32 * sizeof *cosines);
    for (size_t i = 0; i < spec.positions * 32; i++) {
        size_t position = i / 32;
        double frequency = pow(500000, -(double)(i % 32) / 32);
        cosines[i] = (float)cos((double)position * frequency /
                                pt_llama3_divisor(pt_usual_llama3_rope(factor), frequency));
    }
    patch_file(fixture->graph_data, find_cosines(fixture), cosines, spec.positions * 32 * sizeof *cosines);
}

TEST(a_scaled_table_is_not_taken_for_a_plain_one)
{
    build_scaled("llama", NPU_EMPTY_CONFIG, 32);
    expect_contains(expect_written(to_folder("pack", NULL))->out, "it is 500000 with Llama 3's scaling");
    expect_text(config_of("rope_scaling.factor"), "32");
    build_scaled("llama", NPU_EMPTY_CONFIG, 1);
    expect_written(to_folder("pack", NULL));
    expect_text(config_of("rope_scaling"), NULL);
    build_scaled("llama", NPU_EMPTY_CONFIG, 3);
    expect_refused(to_folder("pack", NULL), 3, "not-exportable", "no base fits the graph's table of cosines");
    expect_refused(to_gguf("pack", NULL), 3, "not-exportable", "no config states rope_theta");

    name_row("a config that states the base is believed");
    build_scaled("llama", NPU_FULL_CONFIG, 3);
    expect_lacks(expect_written(to_folder("pack", NULL))->out, "assumed-setting");
}

TEST(what_nothing_states_is_not_guessed)
{
    struct npu_spec spec = spec_of(NPU_1_9, NPU_EMPTY_CONFIG);
    spec.positions = 8;
    build(spec);
    expect_refused(to_gguf("pack", NULL), 3, "not-exportable", "the graph has no table of cosines");
    write_text("pack/config.json", "{\"rope_theta\": 123.0}");
    expect_written(to_gguf("pack", NULL));
    edit_text("pack/genai_config.json", "context_length", "other");
    expect_refused(to_gguf("pack", NULL), 3, "not-exportable", "no config states max_position_embeddings");

    build(spec_of(NPU_1_9, NPU_EMPTY_CONFIG));
    edit_text("pack/genai_config.json", "\"type\"", "\"other\"");
    expect_refused(to_folder("pack", NULL), 3, "not-exportable", "no config states model_type");

    spec = spec_of(NPU_ONNX, NPU_EMPTY_CONFIG);
    spec.epsilon = 0;
    build(spec);
    expect_refused(to_folder("pack", NULL), 3, "not-exportable", "no config states rms_norm_eps");

    build_scaled("mistral", NPU_EMPTY_CONFIG, 1);
    expect_contains(expect_written(to_folder("pack", NULL))->out, "no config states a sliding window");
    expect_text(config_of("sliding_window"), "null");
}

TEST(a_quantised_head_is_untied)
{
    struct npu_spec spec = spec_of(NPU_1_9, NPU_FULL_CONFIG);
    spec.tied = true;
    build(spec);
    expect_written(to_folder("pack", NULL));
    expect_text(config_of("tie_word_embeddings"), "false");
    expect_text(planned(expect_written(to_gguf("pack", NULL)), "output.weight"), "Q4_0 exact");
}

TEST(a_bias_that_the_family_lacks_is_refused)
{
    struct npu_spec spec = spec_of(NPU_1_9, NPU_FULL_CONFIG);
    spec.family = "mistral";
    build(spec);
    expect_contains(expect_exit(to_gguf("pack", NULL), 3)->out, "k_proj.bias");

    name_row("Llama has a switch for them");
    spec.family = "llama";
    build(spec);
    expect_written(to_gguf("pack", NULL));
    expect_equal_values(GGUF, "pack", NULL);
}

TEST(a_family_without_rules_needs_its_config_and_the_users_leave)
{
    struct npu_spec spec = small(NPU_1_9, NPU_PACKED_NORMS);
    build(spec);
    expect_refused(to_folder("pack", NULL), 3, "unloadable", "named and split as Llama's");
    expect_exit(to_folder("pack", "--allow", "unloadable"), 0);
    expect(pt_pack_find(&measure(FOLDER)->pack, "model.layers.0.self_attn.key_layernorm.weight"));
    spec.config = NPU_EMPTY_CONFIG;
    build(spec);
    expect_refused(to_folder("pack", NULL), 3, "not-exportable", "which settings hunyuan_v1_dense needs");
}

RUN(CASE(every_line_goes_into_blocks_with_its_config_rebuilt),
    CASE(a_scaled_table_is_not_taken_for_a_plain_one), CASE(what_nothing_states_is_not_guessed),
    CASE(a_quantised_head_is_untied), CASE(a_bias_that_the_family_lacks_is_refused),
    CASE(a_family_without_rules_needs_its_config_and_the_users_leave))
