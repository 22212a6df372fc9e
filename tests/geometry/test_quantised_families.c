/* Where quantisation meets a family's rules: stacked experts, and EXL3's padding and ranks. */
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/builder/scaled.h"
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/formats/safetensors/quantised/checks.h"
#include "tests/geometry/inventories.h"
#include "tests/support/families.h"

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
    expect_codes(measure(written(&it.model, 1)), "size-unconfirmed");
    struct tensor *stored = find_tensor(&it.model, bias);
    memset(stored->data + stored->size / 128 * own.dims[0], 0, stored->size / 128 * (128 - own.dims[0]));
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

TEST(a_stack_of_fp8_experts_needs_its_scales)
{
    struct model model = {0};
    add_fp8_stack(&model, 16);
    expect_sound(&model);
    remove_tensor(&model, STACK "_scale_inv");
    expect_fault(&model, "missing-tensor", STACK "_scale_inv", "beside " STACK);

    name_row("no method is declared, and another weight has scales");
    set_config(&model, "quantization_config", NULL);
    expect_sound(&model);
    struct scaled layer = random_scaled("m", (struct scaled){24, 40, 1, 0, "F8_E4M3", .scale_type = "F32"});
    add_scaled(&model, "m", &layer, (struct spelling){0});
    expect_fault(&model, "missing-tensor", STACK "_scale_inv");
}

TEST(a_weight_of_integers_is_never_given_as_values)
{
    const char *name = "model.layers.1.mlp.up_proj.weight";
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    expect_exit(packtool("dump", written(&model, 1), name), 0);
    retype(&model, name, "I32");
    expect_finding(expect_codes(expect_round_trip(written(&model, 1)), "unknown-convention"),
                   "unknown-convention", name, "is I32");
    expect_exit(packtool("dump", "pack", name), 3);
    expect_exit(packtool("dump", "round.pack", name), 3);
}

static struct weights turned(struct weights weights)
{
    const uint64_t *dims = weights.shape.dims;
    struct weights result = new_weights(SHAPE(dims[1], dims[0]));
    for (size_t i = 0; i < dims[0] * dims[1]; i++)
        result.values[i % dims[1] * dims[0] + i / dims[1]] = weights.values[i];
    return result;
}

/* attn.c_proj is square, so no shape shows which way round it lies. */
TEST(a_quantised_conv1d_keeps_the_publisher_s_axes)
{
    static const char *const modules[] = {"h.1.attn.c_proj", "h.0.attn.c_attn", "h.1.mlp.c_proj"};
    struct design design = tiny_design("gpt2");
    design.width = 96;
    design.mlp_width = 160;
    design.heads = design.kv_heads = 3;
    for (unsigned kind = 0; kind < 5; kind++) {
        begin_row("kind %u", kind);
        struct model model = build_model(&design);
        struct weights weights[COUNT(modules)];
        for (size_t i = 0; i < COUNT(modules); i++) {
            const struct shape own = find_tensor(&model, text("%s.weight", modules[i]))->shape;
            remove_tensor(&model, text("%s.weight", modules[i]));
            struct affine layer = random_affine(
                modules[i], (struct affine){own.dims[1], own.dims[0], 32, 4, .shuffled = kind == 1});
            weights[i] = kind < 2    ? add_gptq(&model, modules[i], &layer, 2)
                         : kind == 2 ? add_awq(&model, modules[i], &layer)
                         : kind == 3 ? add_compressed(&model, modules[i], &layer, false)
                                     : add_bnb(&model, modules[i],
                                               (struct bnb){own.dims[1], own.dims[0], 64, .type = "F16"});
            set_config(&model, "quantization_config", kind < 2 ? gptq_config(&layer, 2) : NULL);
        }
        expect_follows_rules(expect_round_trip(written(&model, 2)));
        for (size_t i = 0; i < COUNT(modules); i++)
            expect_decodes(text("%s.weight", modules[i]), turned(weights[i]));
    }
}

TEST(a_conv1d_in_fp8_is_not_decoded)
{
    struct scaled layer = random_scaled("m", (struct scaled){24, 24, 1, 0, "F8_E4M3", .scale_type = "F32"});
    struct model model = {0};
    add_scaled(&model, "h.0.attn.c_proj", &layer, (struct spelling){0});
    set_config(&model, "model_type", "\"mpt\"");
    expect_sound(&model);
    set_config(&model, "model_type", "\"openai-gpt\"");
    expect_fault(&model, "unknown-convention", "does not decode");
}

static void stack_as_mlx(struct model *model, const char *block, const char *own, const char *word)
{
    struct bytes all = {0};
    struct tensor stacked = {0};
    for (unsigned expert = 0; expert < EXPERTS; expert++) {
        stacked = *find_tensor(model, text("%s.experts.%u.%s.weight", block, expert, own));
        add_bytes(&all, stacked.data, stacked.size);
        remove_tensor(model, stacked.name);
    }
    append_tensor(model, (struct tensor){text("%s.switch_mlp.%s.weight", block, word), stacked.type,
                                         SHAPE(EXPERTS, stacked.shape.dims[0], stacked.shape.dims[1]),
                                         all.data, all.size});
}

TEST(mlx_s_plain_stacks_are_the_publisher_s_experts_too)
{
    const char *block = "model.layers.1.block_sparse_moe";
    struct inventory it = inventory_of("mixtral");
    const char *id = content_id(verify(written(&it.model, 1)));
    stack_as_mlx(&it.model, block, "w1", "gate_proj");
    stack_as_mlx(&it.model, block, "w2", "down_proj");
    stack_as_mlx(&it.model, block, "w3", "up_proj");
    expect_text(content_id(expect_follows_rules(expect_round_trip(written(&it.model, 2)))), id);
    set_config(&it.model, "quantization_config", "{\"quant_method\": \"unheard-of\"}");
    expect_text(content_id(verify(written(&it.model, 1))), id);
    set_config(&it.model, "model_type", "\"unheard-of\"");
    expect(pt_pack_find(&measure(written(&it.model, 1))->pack, text("%s.switch_mlp.up_proj.weight", block)));
}

TEST(gpt_oss_s_single_experts_are_stacked_for_transformers)
{
    static const char *const words[] = {"gate_proj", "up_proj", "down_proj"};
    struct inventory it = inventory_of("gpt_oss");
    expect_exit(packtool("export", written(&it.model, 1), "--to", "safetensors", "--dry-run"), 0);
    const uint64_t inner = find_tensor(&it.model, "model.layers.1.mlp.experts.down_proj")->shape.dims[1];
    remove_tensors(&it.model, "layers.1.mlp.experts.");
    for (size_t i = 0; i < EXPERTS * COUNT(words); i++) {
        const char *module = text("model.layers.1.mlp.experts.%zu.%s", i / 3, words[i % 3]);
        struct shape shape = i % 3 == 2 ? SHAPE(WIDTH, inner) : SHAPE(inner, WIDTH);
        add_tensor(&it.model, text("%s.weight", module), "F16", shape);
        add_padded_bias(&it.model, module, shape.dims[0]);
        quantise(&it.model, module);
    }
    expect_follows_rules(expect_round_trip(written(&it.model, 1)));
    expect_exit(packtool("export", "round.pack", "--to", "safetensors", "--type", "f32", "-o", "out"), 0);
    const float *up =
        (const float *)values_of(measure("pack"), "model.layers.1.mlp.experts.3.up_proj.weight").data;
    const float *stack =
        (const float *)values_of(measure("out"), "model.layers.1.mlp.experts.gate_up_proj").data;
    for (uint64_t i = 0; i < inner * WIDTH; i++)
        expect(stack[(3 * WIDTH + i % WIDTH) * 2 * inner + 2 * (i / WIDTH) + 1] == up[i]);
    remove_tensors(&it.model, "experts.3.up_proj.");
    expect_fault(&it.model, "missing-tensor", "experts.3.up_proj.weight");
}

TEST(a_conv1d_that_mlx_left_plain_is_not_guessed_at)
{
    struct affine layer = random_affine("m", (struct affine){96, 32, 32, .bits = 4});
    struct model model = {0};
    add_mlx(&model, "h.0.attn.c_attn", &layer);
    add_tensor(&model, "h.0.attn.c_proj.weight", "F16", SHAPE(32, 32));
    set_config(&model, "quantization", mlx_config(&layer));
    set_config(&model, "model_type", "\"mpt\"");
    expect_sound(&model);
    set_config(&model, "model_type", "\"openai-gpt\"");
    expect_fault(&model, "unsupported-format", "c_proj.weight", "axes");
}

TEST(the_rules_cut_a_padded_layer_that_exl3_left_unquantised)
{
    const char *module = "model.layers.0.self_attn.kv_a_proj_with_mqa";
    struct inventory it = inventory_of("deepseek_v3");
    struct tensor own = *find_tensor(&it.model, text("%s.weight", module));
    struct bytes expected = values_of(measure(written(&it.model, 1)), own.name);
    remove_tensor(&it.model, own.name);
    struct tensor *stored = add_tensor_of(&it.model, own.name, own.type, SHAPE(128, 128));
    size_t row_bytes = own.size / own.shape.dims[0];
    memset(stored->data, 0, stored->size);
    for (size_t row = 0; row < own.shape.dims[0]; row++)
        memcpy(stored->data + row * stored->size / 128, own.data + row * row_bytes, row_bytes);
    expect_codes(measure(written(&it.model, 1)), "shape-mismatch");
    quantise(&it.model, "model.layers.0.self_attn.kv_b_proj");
    expect_follows_rules(expect_round_trip(written(&it.model, 1)));
    expect_bytes(values_of(measure("round.pack"), own.name), expected);
}

TEST(mlx_may_cut_deepseek_s_up_projection_in_two)
{
    struct inventory it = inventory_of("deepseek_v3");
    remove_tensors(&it.model, "kv_b_proj");
    for (int layer = 0; layer < 5; layer++) {
        add_tensor(&it.model, text("model.layers.%d.self_attn.embed_q.weight", layer), "F32",
                   SHAPE(6, 15, 5));
        add_tensor(&it.model, text("model.layers.%d.self_attn.unembed_out.weight", layer), "F32",
                   SHAPE(6, 7, 15));
    }
    expect_clean(expect_round_trip(written(&it.model, 1)));
    expect_exit(packtool("export", "pack", "--to=safetensors", "-o", "out"), 0);
    const float *keys =
        (const float *)find_tensor(&it.model, "model.layers.1.self_attn.embed_q.weight")->data;
    const float *joined =
        (const float *)values_of(measure("out"), "model.layers.1.self_attn.kv_b_proj.weight").data;
    for (size_t i = 0; i < (size_t)6 * 15 * 5; i++)
        expect(joined[(i / 75 * (5 + 7) + i % 5) * 15 + i / 5 % 15] == keys[i]);
    reshape_tensor(&it.model, "model.layers.1.self_attn.embed_q.weight", SHAPE(6, 5, 15));
    expect_finding(measure(written(&it.model, 1)), "shape-mismatch", "layers.1.self_attn.embed_q");
}

RUN(CASE(mlx_s_stacks_become_the_publisher_s_experts),
    CASE(a_stack_of_fp8_experts_needs_whole_blocks_of_rows),
    CASE(the_rules_give_the_true_size_of_a_padded_matrix), CASE(a_padded_bias_is_cut_with_its_matrix),
    CASE(more_than_the_padding_is_refused), CASE(deepseek_v4_s_experts_in_ranks),
    CASE(a_stack_of_fp8_experts_needs_its_scales), CASE(a_weight_of_integers_is_never_given_as_values),
    CASE(a_quantised_conv1d_keeps_the_publisher_s_axes), CASE(a_conv1d_in_fp8_is_not_decoded),
    CASE(mlx_s_plain_stacks_are_the_publisher_s_experts_too),
    CASE(gpt_oss_s_single_experts_are_stacked_for_transformers),
    CASE(a_conv1d_that_mlx_left_plain_is_not_guessed_at),
    CASE(the_rules_cut_a_padded_layer_that_exl3_left_unquantised),
    CASE(mlx_may_cut_deepseek_s_up_projection_in_two))
