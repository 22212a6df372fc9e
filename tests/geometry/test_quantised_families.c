/* Where quantisation meets a family's rules: stacked experts, and EXL3's padding and ranks. */
#include "tests/geometry/inventories.h"
#include "tests/quantised/builder/affine.h"
#include "tests/quantised/builder/scaled.h"
#include "tests/quantised/builder/trellis.h"
#include "tests/quantised/checks.h"

enum { ROWS = 48, COLUMNS = 160 };

/* Gives a matrix of all the experts' rows a first axis. */
static void stack(struct model *model, const char *name)
{
    struct tensor *tensor = find_tensor(model, name);
    tensor->shape = SHAPE(EXPERTS, tensor->shape.dims[0] / EXPERTS, tensor->shape.dims[1]);
}

static struct weights add_mlx_stack(struct model *model, const char *module)
{
    struct affine layer =
        random_affine(module, (struct affine){(uint64_t)EXPERTS * ROWS, COLUMNS, 32, .bits = 3});
    struct weights weights = add_mlx(model, module, &layer);
    stack(model, text("%s.weight", module));
    stack(model, text("%s.scales", module));
    stack(model, text("%s.biases", module));
    set_config(model, "quantization", mlx_config(&layer));
    return weights;
}

TEST(mlx_s_stacks_become_the_publisher_s_experts)
{
    static const char *const rows[][2] = {
        {"mlp.switch_mlp.up_proj", "mlp.experts.#.up_proj"},
        {"block_sparse_moe.switch_mlp.gate_proj", "block_sparse_moe.experts.#.w1"},
        {"block_sparse_moe.switch_mlp.down_proj", "block_sparse_moe.experts.#.w2"},
        {"block_sparse_moe.switch_mlp.up_proj", "block_sparse_moe.experts.#.w3"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][0]);
        struct model model = {0};
        struct weights all = add_mlx_stack(&model, text("model.layers.0.%s", rows[i][0]));
        expect_count(expect_clean(expect_round_trip(written(&model, 2)))->pack.tensors.count, EXPERTS);
        for (size_t expert = 0; expert < EXPERTS; expert += 5)
            expect_decodes(text("model.layers.0.%s.weight", replaced(rows[i][1], "#", text("%zu", expert))),
                           ((struct weights){SHAPE(ROWS, COLUMNS), all.values + expert * ROWS * COLUMNS}));
    }
    struct model model = {0};
    add_mlx_stack(&model, "a.switch_mlp.up_proj");
    reshape_tensor(&model, "a.switch_mlp.up_proj.scales", SHAPE(ROWS, EXPERTS, 5));
    expect_fault(&model, "size-mismatch", "[48, 11, 5]", "[11, 48, 5]");
}

#define STACK "model.layers.0.mlp.experts.down_proj"

static struct weights add_fp8_stack(struct model *model, uint64_t block_rows)
{
    struct scaled layer = random_scaled(
        STACK, (struct scaled){(uint64_t)EXPERTS * ROWS, COLUMNS, 16, 64, "F8_E4M3", .scale_type = "F32"});
    struct weights weights = add_scaled(model, "x", &layer, (struct spelling){0});
    find_tensor(model, "x.weight")->name = STACK;
    find_tensor(model, "x.weight_scale")->name = STACK "_scale_inv";
    stack(model, STACK);
    stack(model, STACK "_scale_inv");
    set_config(model, "quantization_config",
               text("{\"quant_method\": \"fp8\", \"weight_block_size\": [%" PRIu64 ", 64]}", block_rows));
    return (struct weights){SHAPE(EXPERTS, ROWS, COLUMNS), weights.values};
}

TEST(a_stack_of_fp8_experts_needs_whole_blocks_of_rows)
{
    struct model model = {0};
    struct weights weights = add_fp8_stack(&model, 16);
    expect_clean(expect_round_trip(written(&model, 1)));
    expect_decodes(STACK, weights);

    /* Three blocks of 20 rows would pass from one expert into the next. */
    model = (struct model){0};
    add_fp8_stack(&model, 20);
    expect_codes(expect_round_trip(written(&model, 1)), "unknown-convention");
    expect_exit(packtool("dump", "round.pack", STACK), 3);
}

static uint64_t padded(uint64_t size)
{
    return ceil_div(size, 128) * 128;
}

/* Gives the module's true weights. */
static struct weights quantise(struct model *model, const char *module)
{
    const struct shape shape = find_tensor(model, text("%s.weight", module))->shape;
    remove_tensor(model, text("%s.weight", module));
    add_trellis(
        model, module,
        (struct trellis){padded(shape.dims[0]), padded(shape.dims[1]), 48, .codebook = PT_CODEBOOK_MCG});
    set_config(model, "quantization_config", EXL3_CONFIG);
    return corner_of(trellis_weights(model, module), shape.dims[0], shape.dims[1]);
}

TEST(the_rules_give_the_true_size_of_a_padded_matrix)
{
    static const char *const rows[][2] = {
        {"deepseek_v4", "layers.1.attn.wq_b"},
        {"deepseek_v4", "layers.3.attn.indexer.wq_b"},
        {"deepseek_v4", "layers.2.ffn.experts.10.w2"},
        {"deepseek_v4", "layers.0.ffn.shared_experts.w1"},
        {"deepseek_v3", "model.layers.0.self_attn.kv_b_proj"},
        {"deepseek_v3", "model.layers.0.self_attn.q_b_proj"},
        {"deepseek_v3", "model.layers.2.mlp.shared_experts.up_proj"},
        {"qwen4_exp", "model.language_model.layers.2.self_attn.q_proj"},
        {"qwen4_exp", "model.language_model.layers.0.linear_attn.in_proj_qkv"},
        {"qwen4_exp", "model.language_model.layers.0.mlp.shared_expert.down_proj"},
        {"phi3", "model.layers.0.self_attn.qkv_proj"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][1]);
        struct inventory it = inventory_of(rows[i][0]);
        struct weights weights = quantise(&it.model, rows[i][1]);
        expect_follows_rules(expect_round_trip(written(&it.model, 1)));
        expect_decodes(text("%s.weight", rows[i][1]), weights);
    }
}

TEST(a_padded_bias_is_cut_with_its_matrix)
{
    const char *bias = "model.layers.1.self_attn.kv_a_proj_with_mqa.bias";
    struct inventory it = inventory_of("deepseek_v3");
    const struct shape own = find_tensor(&it.model, bias)->shape;
    reshape_tensor(&it.model, bias, SHAPE(128));
    expect_codes(measure(written(&it.model, 1)), "shape-mismatch");
    quantise(&it.model, replaced(bias, ".bias", ""));
    expect_follows_rules(expect_round_trip(written(&it.model, 1)));
    expect_decodes(bias, ((struct weights){own, floats_of(find_tensor(&it.model, bias))}));
}

TEST(more_than_the_padding_is_refused)
{
    struct inventory it = inventory_of("deepseek_v4");
    reshape_tensor(&it.model, "layers.1.attn.wq_b.weight", SHAPE(257, 18));
    quantise(&it.model, "layers.1.attn.wq_b");
    expect_fault(&it.model, "shape-mismatch", "has shape [384, 128]", "give [132, 18]");
}

TEST(deepseek_v4_s_experts_in_ranks)
{
    static const char *const projections[] = {"w1", "w3", "w2"};
    struct inventory it = inventory_of("deepseek_v4");
    /* Experts 256 wide, which two ranks can share. */
    set_config(&it.model, "moe_intermediate_size", "256");
    for (size_t i = 0; i < it.model.count; i++) {
        struct tensor *tensor = &it.model.tensors[i];
        uint64_t width = strstr(tensor->name, "shared_experts") ? 512 : 256;
        if (strstr(tensor->name, "experts."))
            reshape_tensor(&it.model, tensor->name,
                           strstr(tensor->name, ".w2.") ? SHAPE(WIDTH, width) : SHAPE(width, WIDTH));
    }
    struct weights weights[COUNT(projections)];
    for (size_t i = 0; i < COUNT(projections); i++) {
        const char *module = text("layers.2.ffn.experts.10.%s", projections[i]);
        weights[i] = quantise(&it.model, module);
        cut_into_ranks(&it.model, module, i == 2, 2);
    }
    set_config(&it.model, "hybrid_tr3_tail", "{\"format\": \"exl3-trellis\", \"tp\": 2}");
    expect_follows_rules(expect_round_trip(written(&it.model, 2)));
    for (size_t i = 0; i < COUNT(projections); i++)
        expect_decodes(text("layers.2.ffn.experts.10.%s.weight", projections[i]), weights[i]);
    remove_tensors(&it.model, "10.w3.rank1.");
    expect_finding(expect_codes(measure(written(&it.model, 2)), "missing-tensor"), "missing-tensor",
                   "w3.rank1.trellis is missing");
}

RUN(CASE(mlx_s_stacks_become_the_publisher_s_experts),
    CASE(a_stack_of_fp8_experts_needs_whole_blocks_of_rows),
    CASE(the_rules_give_the_true_size_of_a_padded_matrix), CASE(a_padded_bias_is_cut_with_its_matrix),
    CASE(more_than_the_padding_is_refused), CASE(deepseek_v4_s_experts_in_ranks))
