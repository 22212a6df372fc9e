/* GPTQ, AWQ, compressed-tensors and MLX packs decode to the numbers that were packed. */
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/checks.h"
#include "tests/support/families.h"

enum convention { GPTQ_V1, GPTQ_V2, AWQ, COMPRESSED, COMPRESSED_PADDED, MLX };

static struct weights add_as(enum convention convention, struct model *model, const char *module,
                             const struct affine *layer)
{
    if (convention == GPTQ_V1 || convention == GPTQ_V2) {
        unsigned version = convention == GPTQ_V1 ? 1 : 2;
        set_config(model, "quantization_config", gptq_config(layer, version));
        return add_gptq(model, module, layer, version);
    }
    if (convention == AWQ) {
        set_config(model, "quantization_config", awq_config(layer));
        return add_awq(model, module, layer);
    }
    if (convention == MLX) {
        set_config(model, "quantization", mlx_config(layer));
        return add_mlx(model, module, layer);
    }
    set_config(model, "quantization_config", compressed_config(layer));
    return add_compressed(model, module, layer, convention == COMPRESSED_PADDED);
}

/* Gives the content id. */
static const char *check_layer(enum convention convention, struct affine design, size_t shards)
{
    name_row("convention %d, [%" PRIu64 ", %" PRIu64 "], groups of %" PRIu64 ", %u bits%s%s", convention,
             design.rows, design.columns, design.group, design.bits, design.symmetric ? ", symmetric" : "",
             design.shuffled ? ", shuffled" : "");
    struct affine layer = random_affine(LAYER, design);
    struct model model = {0};
    struct weights weights = add_as(convention, &model, LAYER, &layer);
    return content_id(expect_pack(&model, shards, weights));
}

static const unsigned gptq_widths[] = {2, 3, 4, 8};

TEST(gptq_of_every_width_and_version)
{
    for (unsigned row = 0; row < 8 * COUNT(gptq_widths); row++)
        check_layer(
            row & 1 ? GPTQ_V2 : GPTQ_V1,
            (struct affine){96, 224, 32, gptq_widths[row / 8], .symmetric = row & 2, .shuffled = row & 4}, 1);
}

TEST(gptq_with_a_short_last_group_or_one_group)
{
    for (size_t i = 0; i < COUNT(gptq_widths); i++) {
        check_layer(GPTQ_V1, (struct affine){32, 160, 64, gptq_widths[i], .scale_type = "BF16"}, 1);
        check_layer(GPTQ_V2, (struct affine){32, 288, 128, gptq_widths[i], .shuffled = true}, 1);
        check_layer(GPTQ_V1, (struct affine){64, 96, 96, gptq_widths[i], .scale_type = "F16"}, 1);
    }
    check_layer(GPTQ_V1, (struct affine){24, 40, 16, .bits = 4}, 1);
    check_layer(GPTQ_V2, (struct affine){12, 20, 8, .bits = 8}, 1);
}

/* 160 columns in 3 groups could as well be groups of 54: only the config says 64. */
TEST(gptq_without_a_group_index)
{
    for (uint64_t columns = 160; columns <= 192; columns += 32) {
        struct affine layer = random_affine(LAYER, (struct affine){32, columns, 64, .bits = 4});
        struct model model = {0};
        struct weights weights = add_as(GPTQ_V1, &model, LAYER, &layer);
        const char *id = content_id(expect_pack(&model, 1, weights));
        remove_tensor(&model, LAYER ".g_idx");
        expect_text(content_id(expect_pack(&model, 1, weights)), id);
    }
}

TEST(awq)
{
    check_layer(AWQ, (struct affine){72, 384, 128, .bits = 4}, 1);
    check_layer(AWQ, (struct affine){8, 96, 32, 4, .scale_type = "BF16"}, 1);
    check_layer(AWQ, (struct affine){40, 48, 48, .bits = 4}, 1);
}

TEST(compressed_tensors_of_every_width_and_layout)
{
    for (unsigned row = 2 * 8; row < 9 * 8; row++)
        check_layer(row & 1 ? COMPRESSED_PADDED : COMPRESSED,
                    (struct affine){67, 352, 32, row / 8, "BF16", row & 2, .shuffled = row & 4}, 1);
}

TEST(compressed_tensors_that_end_inside_a_word)
{
    for (unsigned bits = 2; bits <= 8; bits++) {
        check_layer(COMPRESSED, (struct affine){101, 331, 331, bits, .scale_type = "F32"}, 1);
        check_layer(COMPRESSED_PADDED, (struct affine){101, 331, 64, bits, .scale_type = "F16"}, 1);
    }
}

TEST(mlx_of_every_width_and_group)
{
    const unsigned widths[] = {2, 3, 4, 5, 6, 8};
    const char *types[] = {"F16", "BF16", "F32"};
    for (unsigned row = 0; row < 3 * COUNT(widths); row++)
        check_layer(MLX,
                    (struct affine){13, 384, 32U << row % 3, widths[row / 3],
                                    .scale_type = types[(row + row / 3) % 3]},
                    1);
}

TEST(parts_may_lie_in_different_shards)
{
    const struct affine design = {40, 192, 64, .bits = 4};
    for (enum convention convention = GPTQ_V1; convention <= MLX; convention++)
        expect_text(check_layer(convention, design, 3), check_layer(convention, design, 1));
}

TEST(one_content_id_for_every_packing)
{
    for (unsigned row = 0; row < 4 * COUNT(gptq_widths); row++) {
        struct affine design = {96, 320, 64, gptq_widths[row / 4], .symmetric = row & 1, .shuffled = row & 2};
        const char *id = check_layer(GPTQ_V1, design, 1);
        for (enum convention convention = GPTQ_V2; convention < MLX; convention++) {
            if (convention != AWQ || (design.bits == 4 && !design.shuffled))
                expect_text(check_layer(convention, design, 1), id);
        }
    }
}

TEST(every_plane_counts_in_the_content_id)
{
    const char *ids[5];
    for (size_t change = 0; change < COUNT(ids); change++) {
        struct affine layer = random_affine(LAYER, (struct affine){40, 96, 32, 4, .shuffled = true});
        layer.codes[40 * 96 - 1] ^= change == 1;
        layer.zeros[40 * 3 - 1] = change == 2 ? 5 : 6;
        layer.scales.data[0] ^= change == 3;
        layer.group_of[0] = change == 4;
        layer.group_of[1] = change != 4;
        struct model model = {0};
        add_as(GPTQ_V2, &model, LAYER, &layer);
        ids[change] = content_id(verify(written(&model, 1)));
        for (size_t other = 0; other < change; other++)
            expect(!same(ids[other], ids[change]));
    }
}

/* Above 4 MiB of codes, in rows that divide neither a slab nor a digest's leaf. */
TEST(layers_of_several_slabs)
{
    struct affine layer = random_affine(LAYER, (struct affine){1000, 8448, 128, .bits = 4});
    struct model model = {0}, repacked = {0};
    struct weights weights = add_as(AWQ, &model, LAYER, &layer);
    const char *id = content_id(expect_pack(&model, 2, weights));
    add_as(GPTQ_V1, &repacked, LAYER, &layer);
    expect_text(content_id(run_job((struct job){VERIFY, written(&repacked, 1), .run.threads = 3})), id);

    check_layer(GPTQ_V2, (struct affine){132, 32772, 128, 8, .shuffled = true}, 1);
    check_layer(COMPRESSED_PADDED, (struct affine){601, 1411, 128, 3, .shuffled = true}, 1);
    check_layer(COMPRESSED, (struct affine){601, 1411, 128, .bits = 5}, 1);
    check_layer(MLX, (struct affine){431, 1088, 64, .bits = 6}, 1);
}

/* The family's rules see each layer at its logical shape. */
TEST(a_quantised_llama_is_held_to_its_config)
{
    struct design design = tiny_design("llama");
    design.width = 96;
    design.mlp_width = 224;
    design.head_size = 32;
    design.layers = 1;
    for (enum convention convention = GPTQ_V1; convention <= MLX; convention++) {
        name_row("convention %d", convention);
        struct model plain = build_model(&design), model = plain;
        model.count = model.capacity = 0;
        struct weights down = {0};
        for (const struct tensor *tensor = plain.tensors; tensor < plain.tensors + plain.count; tensor++) {
            if (!strstr(tensor->name, "_proj")) {
                append_tensor(&model, *tensor);
                continue;
            }
            struct affine layer = random_affine(
                tensor->name, (struct affine){tensor->shape.dims[0], tensor->shape.dims[1], 32, .bits = 4});
            down = add_as(convention, &model, replaced(tensor->name, ".weight", ""), &layer);
        }
        expect_text(notes_of(expect_clean(expect_round_trip(written(&model, 2)))), "");
        expect_decodes("model.layers.0.mlp.down_proj.weight", down);
        struct command *measured = expect_exit(packtool("measure", "pack", "--json"), 0);
        expect_json(measured, "tensor_count", text("%zu", plain.count));
        expect_json(measured, "stored_tensor_count", text("%zu", model.count));

        set_config(&model, "intermediate_size", "256");
        expect(!pt_findings_ok(&measure(written(&model, 1))->findings));
    }
}

RUN(CASE(gptq_of_every_width_and_version), CASE(gptq_with_a_short_last_group_or_one_group),
    CASE(gptq_without_a_group_index), CASE(awq), CASE(compressed_tensors_of_every_width_and_layout),
    CASE(compressed_tensors_that_end_inside_a_word), CASE(mlx_of_every_width_and_group),
    CASE(parts_may_lie_in_different_shards), CASE(one_content_id_for_every_packing),
    CASE(every_plane_counts_in_the_content_id), CASE(layers_of_several_slabs),
    CASE(a_quantised_llama_is_held_to_its_config))
