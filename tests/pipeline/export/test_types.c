/* --type and --exact, and the float types of what cannot stay as it is. */
#include <math.h>

#include "tests/formats/safetensors/quantised/builder/numbers.h"
#include "tests/pipeline/export/exports.h"

#define UP "model.layers.2.mlp.up_proj.weight"
#define GGUF_UP "blk.2.ffn_up.weight"

static struct model model_of(const char *type)
{
    struct design design = runnable_design("llama");
    design.matrix_type = design.vector_type = type;
    return build_model(&design);
}

static void put_float(struct model *model, const char *name, size_t index, float value)
{
    store_number(find_tensor(model, name)->data + 4 * index, 4, bits_of(value));
}

TEST(auto_keeps_plain_matrices_and_widens_vectors)
{
    const char *const types[] = {"F32", "F16", "BF16"};
    for (size_t i = 0; i < COUNT(types); i++) {
        name_row("%s", types[i]);
        struct model model = model_of(types[i]);
        write_model(&model);
        struct command *command = expect_written(to_gguf("pack", "--exact"));
        expect_text(planned(command, GGUF_UP), text("%s exact", types[i]));
        expect_text(planned(command, "output_norm.weight"), "F32 exact");
        expect_text(key_of(GGUF, "general.file_type"), i == 2 ? "32" : text("%zu", i));
        expect_equal_values(GGUF, "pack", NULL);
        expect_text(planned(expect_written(to_folder("pack", NULL)), "model.norm.weight"),
                    text("%s exact", types[i]));
        expect_text(content_id(verify(FOLDER)), content_id(verify("pack")));
    }
}

TEST(a_narrower_type_rounds_and_the_largest_error_is_measured)
{
    struct model model = model_of("F32");
    put_float(&model, UP, 160 * 96 - 1, 1024.25F);
    write_model(&model);
    const char *const types[][2] = {{"f16", "F16"}, {"bf16", "BF16"}};
    for (size_t i = 0; i < COUNT(types); i++) {
        expect_text(planned(expect_exit(to_gguf("pack", "--type", types[i][0], "--dry-run"), 0), GGUF_UP),
                    text("%s may-round", types[i][1]));
        struct command *command = expect_written(to_gguf("pack", "--type", types[i][0]));
        expect_text(planned(command, GGUF_UP), text("%s rounded", types[i][1]));
        expect_text(planned(command, "output_norm.weight"), "F32 exact");
        expect_json(command, "export.largest_error", "0.25");
        const float *source = floats_of(find_tensor(&model, UP));
        const float *found = (const void *)values_of(measure(GGUF), UP).data;
        for (size_t at = 0; at < (size_t)160 * 96; at++)
            expect(found[at] == rounded_to(types[i][1], source[at]));
    }
    expect_contains(
        packtool("export", "pack", "--to", "safetensors", "--type", "f16", "-o", "text", "-v")->out,
        "the largest error is 0.25, in " UP);
}

TEST(exact_judges_by_the_values)
{
    struct model model = model_of("BF16");
    write_model(&model);
    expect_written(to_folder("pack", "--type", "f32"));
    move_file(FOLDER, "wide");
    expect_text(planned(expect_written(to_gguf("wide", "--type", "bf16", "--exact")), GGUF_UP), "BF16 exact");
    expect_equal_values(GGUF, "pack", NULL);
    expect_refused(to_gguf("wide", "--type", "q8_0", "--exact"), 3, "would-round",
                   GGUF_UP " has values that Q8_0 would round");

    const struct pt_pack *wide = &measure("wide")->pack;
    const struct pt_range *range =
        pt_segment_of_tensor(&wide->map, pt_pack_index_of(wide, pt_pack_find(wide, UP)))->parts;
    flip_bits("wide/model.safetensors", range->offset + range->size - 4, 1);
    struct command *command =
        expect_refused(to_gguf("wide", "--type", "bf16", "--exact"), 3, "would-round", GGUF_UP);
    expect_count(cJSON_GetArraySize(json_at(command->json, "findings")),
                 2); /* and the note on the rope base */
}

TEST(a_value_past_the_types_range_is_refused)
{
    struct model model = model_of("F32");
    put_float(&model, UP, 5, 65519);
    write_model(&model);
    expect_written(to_gguf("pack", "--type", "f16"));
    put_float(&model, UP, 5, 65520);
    write_model(&model);
    expect_refused(to_gguf("pack", "--type", "f16"), 3, "would-round",
                   GGUF_UP " has a value that is too large for F16");
    expect_written(to_gguf("pack", "--type", "bf16"));

    name_row("a NaN stays one, but Q8_0 has none");
    put_float(&model, UP, 5, NAN);
    write_model(&model);
    expect_refused(to_gguf("pack", "--type", "f16"), 1, "non-finite", UP);
    expect_exit(to_gguf("pack", "--type", "f16", "--allow", "non-finite"), 0);
    expect(isnan(((const float *)(const void *)values_of(measure(GGUF), UP).data)[5]));
    expect_contains(expect_exit(to_gguf("pack", "--type", "q8_0", "--allow", "non-finite"), 3)->out,
                    "or is not finite");
}

TEST(q8_0_needs_rows_of_whole_blocks)
{
    struct design design = runnable_design("llama");
    design.mlp_width = 176;
    struct model model = build_model(&design);
    write_model(&model);
    struct command *command = expect_written(to_gguf("pack", "--type", "q8_0"));
    expect_text(planned(command, GGUF_UP), "Q8_0 rounded");
    expect_text(planned(command, "blk.2.ffn_down.weight"), "F16 rounded");
    expect_text(key_of(GGUF, "general.file_type"), "7");
}

static void write_lone(const char *type, const void *data)
{
    struct gguf gguf = {0};
    set_gguf_string(&gguf, "general.architecture", "unheard-of");
    add_copy(&gguf.model, "a", "weight", type, SHAPE(1, 32), data);
    write_gguf("m.gguf", &gguf);
}

#define to_bare_folder(...) to_folder("m.gguf", "--allow=unloadable", __VA_ARGS__)

TEST(blocks_become_the_half_type_that_suits_them)
{
    const struct {
        uint16_t scale;
        int8_t code;
        const char *expected;
    } rows[] = {{0x3C00, 127, "F16 exact"},
                {0x3C01, 127, "F16 rounded"},
                {0x7800, 4, "BF16 exact"},
                {0x7801, 4, "BF16 rounded"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].expected);
        uint8_t block[34] = {[33] = (uint8_t)rows[i].code};
        store_number(block, 2, rows[i].scale);
        write_lone("Q8_0", block);
        expect_text(planned(expect_exit(to_bare_folder("--dry-run"), 0), "a.weight"), rows[i].expected);
        expect_text(planned(expect_exit(to_bare_folder(NULL), 0), "a.weight"), rows[i].expected);
        expect_text(planned(expect_exit(to_bare_folder("--exact"), 0), "a.weight"), "F32 exact");
        expect_equal_values(FOLDER, "m.gguf", NULL);
    }
}

TEST(doubles_and_integers)
{
    double values[32] = {1, 1 + 0x1p-40};
    write_lone("F64", values);
    expect_text(planned(expect_exit(to_bare_folder("--exact"), 0), "a.weight"), "F64 exact");
    expect_json(expect_exit(to_bare_folder("--type", "f32"), 0), "export.largest_error", "9.09494702e-13");
    expect_contains(expect_exit(to_bare_folder("--type", "f32", "--exact"), 3)->out, "would-round");

    const int64_t integers[32] = {INT64_MAX, -3};
    write_lone("I64", integers);
    expect_text(planned(expect_exit(to_bare_folder("--type", "f16"), 0), "a.weight"), "I64 exact");
    expect_text(content_id(verify(FOLDER)), content_id(verify("m.gguf")));

    struct model model = model_of("F32");
    find_tensor(&model, UP)->type = find_type("I32");
    write_model(&model);
    expect_refused(to_gguf("pack", NULL), 3, "undecodable", UP " is quantised");
}

TEST(an_unknown_architecture_keeps_what_its_writer_left_in_f32)
{
    struct gguf gguf = {0};
    set_gguf_string(&gguf, "general.architecture", "unheard-of");
    add_tensor(&gguf.model, "a.weight", "F32", SHAPE(3, 64));
    write_gguf("wide.gguf", &gguf);
    expect_text(planned(expect_written(to_gguf("wide.gguf", "--type", "q8_0")), "a.weight"), "Q8_0 rounded");
    add_tensor(&gguf.model, "b.weight", "F16", SHAPE(5, 64));
    write_gguf("mixed.gguf", &gguf);
    struct command *command = expect_written(to_gguf("mixed.gguf", "--type", "q8_0"));
    expect_text(planned(command, "a.weight"), "F32 exact");
    expect_text(planned(command, "b.weight"), "Q8_0 rounded");
}

RUN(CASE(auto_keeps_plain_matrices_and_widens_vectors),
    CASE(a_narrower_type_rounds_and_the_largest_error_is_measured), CASE(exact_judges_by_the_values),
    CASE(a_value_past_the_types_range_is_refused), CASE(q8_0_needs_rows_of_whole_blocks),
    CASE(blocks_become_the_half_type_that_suits_them), CASE(doubles_and_integers),
    CASE(an_unknown_architecture_keeps_what_its_writer_left_in_f32))
