/* Importance that is estimated from the weights. A column that counts more gets less error. */
#include "tests/pipeline/export/quantising.h"

enum { COLUMN = 77, WIDTH = 256 };

#define LAYER(number, name) "model.layers." #number "." name ".weight"

static double error_of_column(const char *tensor, const char *option)
{
    float only[WIDTH] = {[COLUMN] = 1};
    expect_written(to_gguf("pack", "--type", "q4_0", "--tensor-type=^output=q4_0", option));
    return error_between(values_of(measure("pack"), tensor), values_of(measure(GGUF), tensor), only, WIDTH);
}

static bool is_favoured(const char *tensor)
{
    return error_of_column(tensor, NULL) < 0.7 * error_of_column(tensor, "--no-estimate");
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
    expect(!is_favoured(LAYER(0, "mlp.gate_proj")));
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
    CASE(what_a_layer_writes_counts_for_the_matrices_after_it),
    CASE(a_norm_of_zeros_or_of_huge_weights_does_no_harm), CASE(a_family_that_names_no_inputs_gets_none))
