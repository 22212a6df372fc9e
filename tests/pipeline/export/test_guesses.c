/* Types are guessed from the middle of each tensor. Whatever lies elsewhere, the output is what a dry run,
 * which reads all of it, plans. */
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/pipeline/export/exports.h"

#define MODULE "model.layers.1.mlp.up_proj"
#define TARGET "blk.1.ffn_up.weight"
#define ANY_CODES "--allow=odd-codes"
#define CHANGED "so the first plan was changed"

enum { ROWS = 1024, COLUMNS = 96 };

static struct model wide_model(void)
{
    struct design design = runnable_design("llama");
    design.mlp_width = ROWS;
    return build_model(&design);
}

/* Every value is a small multiple of 2^-7, which Q4_0, F16 and BF16 all hold. */
static struct affine even_layer(void)
{
    struct affine layer =
        random_affine("layer", (struct affine){ROWS, COLUMNS, 32, 4, "BF16", .symmetric = true});
    for (size_t i = 0; i < layer.rows * layer.groups; i++)
        store_number(layer.scales.data + 2 * i, 2, 0x3C00);
    return layer;
}

static void write_gptq(const struct affine *layer)
{
    struct model model = wide_model();
    remove_tensor(&model, MODULE ".weight");
    add_gptq(&model, MODULE, layer, 2);
    set_config(&model, "quantization_config", gptq_config(layer, 2));
    write_model(&model);
}

static void expect_plan(bool as_gguf, const char *option, const char *expected, bool changes)
{
    name_row("%s, %s", expected, option);
    const char *target = as_gguf ? TARGET : MODULE ".weight";
    struct command *dry = as_gguf ? to_gguf("pack", ANY_CODES, option, "--dry-run")
                                  : to_folder("pack", ANY_CODES, option, "--dry-run");
    struct command *real =
        as_gguf ? to_gguf("pack", ANY_CODES, option) : to_folder("pack", ANY_CODES, option);
    expect_text(planned(expect_exit(dry, 0), target), expected);
    expect_text(planned(expect_exit(real, 0), target), expected);
    expect_text(json_text(real->json, "findings"), json_text(dry->json, "findings"));
    expect_lacks(list_files("."), ".packtool");
    if (strstr(expected, "exact"))
        expect_equal_values(as_gguf ? GGUF : FOLDER, "pack", MODULE ".weight");
    remove_outputs();
    struct command *text =
        as_gguf ? packtool("export", "pack", "-o", GGUF, "--no-tokenizer", "-v", ANY_CODES, option)
                : packtool("export", "pack", "-o", FOLDER, "--to", "safetensors", "-v", ANY_CODES, option);
    check_contains(HERE, expect_exit(text, 0)->out, CHANGED, changes);
}

TEST(a_good_guess_stands)
{
    struct affine layer = even_layer();
    write_gptq(&layer);
    expect_plan(true, "--threads=2", "Q4_0 exact", false);
    expect_plan(false, "--threads=2", "F16 exact", false);
}

TEST(a_dry_run_of_a_large_pack_reads_a_sample_and_says_so)
{
    for (uint64_t gib = 1; gib <= 2; gib++) {
        struct affine layer = even_layer();
        struct model model = {0};
        add_gptq(&model, MODULE, &layer, 2);
        set_config(&model, "quantization_config", gptq_config(&layer, 2));
        model.hollow = true;
        add_tensor(&model, "table", "F16", SHAPE(gib << 19, 1024));
        write_model(&model);
        struct command *command =
            expect_exit(packtool("export", "pack", "--to=safetensors", "--dry-run", ANY_CODES), 0);
        check_contains(HERE, command->out, "a sample chose the type of 1 tensor;", gib == 2);
    }
}

TEST(codes_that_need_a_wider_block)
{
    struct affine layer = even_layer();
    layer.symmetric = false;
    layer.zeros[0] = 2;
    layer.codes[0] = 15;
    write_gptq(&layer);
    expect_plan(true, "--threads=1", "Q5_0 exact", true);
    expect_plan(true, "--threads=4", "Q5_0 exact", true);
}

TEST(a_scale_that_is_too_small_for_f16)
{
    struct affine layer = even_layer();
    store_number(layer.scales.data, 2, 0x3240);
    write_gptq(&layer);
    expect_plan(true, "--threads=2", "Q4_0 rounded", true);
    expect_plan(true, "--exact", "F32 exact", true);
}

TEST(a_value_that_is_too_large_for_f16)
{
    struct affine layer = even_layer();
    store_number(layer.scales.data + 2 * (layer.rows * layer.groups - 1), 2, 0x4900);
    write_gptq(&layer);
    expect_plan(true, "--threads=2", "BF16 exact", true);
    expect_plan(false, "--threads=2", "BF16 exact", true);

    /* Seven bits of scale times a code fit F16, and not BF16. */
    for (size_t i = 0; i + 1 < layer.rows * layer.groups; i++)
        store_number(layer.scales.data + 2 * i, 2, 0x3C7F);
    write_gptq(&layer);
    expect_plan(false, "--threads=2", "BF16 rounded", true);
}

/* Carrying it changes no value, so no error gives the guess away. */
TEST(an_infinite_scale)
{
    struct affine layer = even_layer();
    store_number(layer.scales.data, 2, 0x7F80);
    write_gptq(&layer);
    expect_text(planned(expect_exit(to_gguf("pack", "--allow=odd-codes,non-finite", "--exact"), 0), TARGET),
                "F32 exact");
}

TEST(the_names_of_parts_do_not_rest_on_a_guess)
{
    struct affine layer = even_layer();
    write_gptq(&layer);
    expect_exit(to_gguf("pack", ANY_CODES), 0);
    const char *size = text("--split-size=%dK", (int)file_size(GGUF) / 1000 + 4);
    layer.zeros[0] = 2;
    layer.codes[0] = 15;
    layer.symmetric = false;
    write_gptq(&layer);
    expect_exit(packtool("export", "pack", "-o", GGUF, "--no-tokenizer", ANY_CODES, size), 0);
    expect(exists("out-00002-of-00002.gguf"));
}

TEST(one_value_that_would_round_is_refused_under_exact)
{
    struct model model = wide_model();
    for (struct tensor *tensor = model.tensors; tensor < model.tensors + model.count; tensor++) {
        for (uint64_t i = 0; i < shape_elements(tensor->shape); i++)
            store_number(tensor->data + 4 * i, 4, bits_of((float)(i % 13) + 1));
    }
    write_model(&model);
    expect_written(to_gguf("pack", "--exact", "--type=f16"));
    store_number(find_tensor(&model, MODULE ".weight")->data, 4, bits_of(0.1F));
    write_model(&model);
    expect_refused(to_gguf("pack", "--exact", "--type=f16"), 3, "would-round", TARGET);
    expect_lacks(packtool("export", "pack", "-o", GGUF, "--no-tokenizer", "--exact", "--type=f16")->out,
                 "exact");
}

RUN(CASE(a_good_guess_stands), CASE(a_dry_run_of_a_large_pack_reads_a_sample_and_says_so),
    CASE(codes_that_need_a_wider_block), CASE(a_scale_that_is_too_small_for_f16),
    CASE(a_value_that_is_too_large_for_f16), CASE(an_infinite_scale),
    CASE(the_names_of_parts_do_not_rest_on_a_guess), CASE(one_value_that_would_round_is_refused_under_exact))
