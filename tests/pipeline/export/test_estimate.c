/* Importance that is estimated from the weights. A column that counts more gets less error. */
#include "tests/pipeline/export/quantising.h"
#include "tests/pipeline/export/toy.h"

enum { COLUMN = 77, WIDTH = 256, MLP_WIDTH = 512 };

#define LAYER(number, name) "model.layers." #number "." name ".weight"

/* `family` is an option, or NULL. */
static bool is_favoured_in(const char *tensor, size_t columns, const char *family)
{
    const float only[MLP_WIDTH] = {[COLUMN] = 1};
    const char *types[] = {"--type=f32", "--type=q4_0", "--type=q4_0"};
    struct bytes values[COUNT(types)];
    for (size_t i = 0; i < COUNT(types); i++) {
        expect_written(to_gguf("pack", types[i], i == 2 ? "--no-estimate" : "--threads=2",
                               i == 0 ? "--threads=2" : "--tensor-type=^output|embd=q4_0", family));
        values[i] = values_of(measure(GGUF), tensor);
    }
    return error_between(values[0], values[1], only, columns) <
           0.7 * error_between(values[0], values[2], only, columns);
}

static bool is_favoured(const char *tensor)
{
    return is_favoured_in(tensor, WIDTH, NULL);
}

/* With norms of ones, so that each test has one cause. */
static struct model even_model(void)
{
    struct design design = wide_design();
    design.vocabulary = 301;
    struct model model = build_model(&design);
    for (struct tensor *tensor = model.tensors; tensor < model.tensors + model.count; tensor++) {
        for (size_t i = 0; tensor->shape.rank == 1 && i < WIDTH; i++)
            f32_values(&model, tensor->name)[i] = 1;
    }
    return model;
}

TEST(a_norm_counts_for_the_matrices_that_it_feeds)
{
    struct model model = even_model();
    f32_values(&model, LAYER(1, "post_attention_layernorm"))[COLUMN] = -40;
    write_model(&model);
    expect(is_favoured(LAYER(1, "mlp.gate_proj")));
    expect(!is_favoured(LAYER(0, "mlp.gate_proj")));
    expect(!is_favoured(LAYER(1, "self_attn.q_proj")));
    expect(!is_favoured("lm_head.weight"));
    f32_values(&model, "model.norm.weight")[COLUMN] = 40;
    write_model(&model);
    expect(is_favoured("lm_head.weight"));
    expect(!is_favoured("model.embed_tokens.weight"));
}

TEST(what_a_layer_writes_counts_for_the_matrices_after_it)
{
    struct model model = even_model();
    for (size_t i = 0; i < 512; i++)
        f32_values(&model, LAYER(0, "mlp.down_proj"))[(size_t)COLUMN * 512 + i] *= 60;
    write_model(&model);
    expect(is_favoured(LAYER(1, "mlp.gate_proj")));
    expect(is_favoured("lm_head.weight"));
    expect(!is_favoured(LAYER(0, "mlp.gate_proj")));
}

TEST(a_bias_of_a_norm_counts_too)
{
    struct design design = tiny_design("gpt2");
    design.width = WIDTH;
    design.heads = design.kv_heads = 4;
    design.head_size = WIDTH / 4;
    design.mlp_width = MLP_WIDTH;
    struct model model = build_model(&design);
    for (size_t i = 0; i < WIDTH; i++) {
        f32_values(&model, "ln_f.weight")[i] = 1;
        f32_values(&model, "ln_f.bias")[i] = 0;
    }
    write_model(&model);
    expect(!is_favoured("wte.weight"));
    f32_values(&model, "ln_f.bias")[COLUMN] = -40;
    write_model(&model);
    expect(is_favoured("wte.weight"));
}

TEST(a_small_column_of_up_counts_for_the_gate)
{
    struct model model = even_model();
    for (size_t row = 0; row < MLP_WIDTH; row++)
        f32_values(&model, UP)[row * WIDTH + COLUMN] /= 20;
    write_model(&model);
    expect(is_favoured(LAYER(1, "mlp.gate_proj")));
    expect(!is_favoured(LAYER(1, "self_attn.q_proj")));
}

TEST(a_column_of_down_counts_if_one_weight_stands_out)
{
    struct model model = even_model();
    f32_values(&model, LAYER(1, "mlp.down_proj"))[COLUMN] = 1000;
    write_model(&model);
    expect(is_favoured_in(LAYER(1, "mlp.down_proj"), MLP_WIDTH, NULL));
    expect(!is_favoured_in(LAYER(0, "mlp.down_proj"), MLP_WIDTH, NULL));
}

/* The toy's roles have the stack of down matrices run first. */
TEST(experts_write_to_the_stream_and_read_it)
{
    enum { EXPERTS = 11, TOY_WIDTH = 96, DOWN_COLUMNS = 64 };
    describe_toy(
        "`inputs`: {`ffn_up_exps.weight`: ``}, `matrix_roles`: {`ffn_down_exps.*`: `attention_output`},",
        "[`up`, `ffn_up_exps.weight`, `11, 13, 96`], [`down`, `ffn_down_exps.weight`, `11, 96, 64`]");
    for (size_t expert = 7; expert <= 8; expert++) {
        struct model model = toy_model();
        add_tensor(&model, TOY_LAYER "up", "F32", SHAPE(EXPERTS, 13, TOY_WIDTH));
        add_tensor(&model, TOY_LAYER "down", "F32", SHAPE(EXPERTS, TOY_WIDTH, DOWN_COLUMNS));
        f32_values(&model, TOY_LAYER "down")[(expert * TOY_WIDTH + COLUMN) * DOWN_COLUMNS] = 1000;
        write_model(&model);
        /* Only the first eight are read. */
        expect(is_favoured_in("blk.0.ffn_up_exps.weight", TOY_WIDTH, "--family=" TOY_FILE) == (expert == 7));
    }
    expect_text(reported(to_gguf("pack", TOY, "--type=q4_0", "--dry-run"), "blk.0.ffn_down_exps.weight",
                         "importance"),
                "null");
}

TEST(a_matrix_of_zeros_does_no_harm)
{
    struct model model = even_model();
    memset(f32_values(&model, UP), 0, sizeof(float) * MLP_WIDTH * WIDTH);
    f32_values(&model, UP)[COLUMN] = 1;
    write_model(&model);
    expect(reported_number(expect_exit(to_gguf("pack", "--type", "q4_0"), 0), "blk.1.ffn_gate.weight",
                           "weighted_error") < 0.1);
}

TEST(a_norm_of_zeros_or_of_huge_weights_does_no_harm)
{
    const float gains[] = {0, 1e30F};
    for (size_t i = 0; i < COUNT(gains); i++) {
        struct model model = even_model();
        for (size_t column = 0; column < WIDTH; column++)
            f32_values(&model, LAYER(1, "post_attention_layernorm"))[column] = gains[i];
        write_model(&model);
        expect(reported_number(expect_exit(to_gguf("pack", "--type", "q4_0"), 0), GGUF_UP, "relative_error") <
               0.1);
    }
}

TEST(a_family_that_names_no_inputs_gets_none)
{
    write_wide_model();
    expect_text(reported(to_gguf("pack", "--type=q4_0", "--dry-run"), GGUF_UP, "importance"), "estimate");
    write_text("mine.json",
               "{\"model_type\": \"llama\", \"gguf\": \"llama\", \"use\": [\"llama\"], \"inputs\": null}");
    expect_text(
        reported(expect_written(to_gguf("pack", "--type=q4_0", "--family=mine.json")), GGUF_UP, "importance"),
        "null");
}

RUN(CASE(a_norm_counts_for_the_matrices_that_it_feeds),
    CASE(what_a_layer_writes_counts_for_the_matrices_after_it), CASE(a_bias_of_a_norm_counts_too),
    CASE(a_small_column_of_up_counts_for_the_gate), CASE(a_column_of_down_counts_if_one_weight_stands_out),
    CASE(experts_write_to_the_stream_and_read_it), CASE(a_matrix_of_zeros_does_no_harm),
    CASE(a_norm_of_zeros_or_of_huge_weights_does_no_harm), CASE(a_family_that_names_no_inputs_gets_none))
