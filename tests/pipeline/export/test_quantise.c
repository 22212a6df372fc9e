/* What a quantising export writes, from each kind of source, and what it reports. */
#include <math.h>

#include "formats/formats.h"
#include "pipeline/export/export.h"
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/pipeline/export/quantising.h"
#include "tests/pipeline/export/toy.h"
#include "tests/support/reads.h"

#define PLAINLY "--no-estimate"
#define DOWN "model.layers.1.mlp.down_proj"
#define GGUF_DOWN "blk.1.ffn_down.weight"

static bool is_near(double found, double expected, double share)
{
    return fabs(found - expected) <= share * expected;
}

static void expect_encoded(const char *source, const char *name, enum pt_type type)
{
    expect_bytes(values_of(measure(GGUF), name),
                 quantised(values_of(measure(source), name), type, NULL, 0, false));
}

TEST(the_blocks_are_the_encoders_and_the_errors_are_theirs)
{
    write_wide_model();
    struct command *command = expect_written(to_gguf("pack", "--type", "q4_k_m", PLAINLY));
    expect_text(key_of(GGUF, "general.file_type"), "15");
    expect_contains(json_text(command->json, "export.keys"), "\"general.file_type\":15");
    expect_encoded("pack", UP, PT_Q4_K);
    expect_encoded("pack", "model.layers.0.self_attn.k_proj.weight", PT_Q4_K);
    expect_encoded("pack", "model.layers.0.self_attn.o_proj.weight", PT_Q5_0);
    expect_encoded("pack", "lm_head.weight", PT_Q6_K);
    double error = error_between(values_of(measure("pack"), UP), values_of(measure(GGUF), UP), NULL, 0);
    expect(is_near(reported_number(command, GGUF_UP, "relative_error"), error, 1e-5));
    expect_text(reported(command, GGUF_UP, "importance"), "null");
    expect(!reported(command, GGUF_UP, "weighted_error") && !reported(command, GGUF_UP, "added_error"));

    double before = 1;
    double tensors = 0;
    for (const cJSON *kind = json_at(command->json, "export.errors")->child; kind; kind = kind->next) {
        expect(json_at(kind, "relative_error")->valuedouble <= before);
        before = json_at(kind, "relative_error")->valuedouble;
        expect(reported_number(command, json_text(kind, "worst"), "relative_error") >= before * (1 - 1e-6));
        tensors += json_at(kind, "tensors")->valuedouble;
    }
    expect(tensors == 16);
    const char *report =
        packtool("export", "pack", "--type", "q4_k_m", PLAINLY, "--no-tokenizer", "-o", "text.gguf", "-v")
            ->out;
    expect_contains(report, "%         -        2  Q5_0     blk.*.attn_output.weight\n");
    expect_contains(report, "16 of 21 tensors were rounded, with a relative error of ");
    expect_lacks(report, "quantised already");
    expect_contains(
        packtool("export", "text.gguf", "--type", "q2_k", "--no-tokenizer", "-o", "again.gguf")->out,
        "quantised already");
}

TEST(threads_processors_and_containers_change_no_byte)
{
    write_wide_model();
    expect_written(to_gguf("pack", "--type", "q3_k_m", "--threads", "1"));
    move_file(GGUF, "first.gguf");
    expect_written(to_gguf("pack", "--type", "q3_k_m", "--threads", "5", "--cpu", "portable"));
    expect_same_files(GGUF, "first.gguf");
    expect_clean(import("pack", "pack.pack"));
    expect_written(to_gguf("pack.pack", "--type", "q3_k_m"));
    expect_same_files(GGUF, "first.gguf");
}

/* Its decoded values, as F32, must quantise to the same. */
static void expect_as_from_floats(const char *pack, const char *option)
{
    expect_exit(to_gguf(pack, "--type", "f32", "--allow=odd-codes"), 0);
    move_file(GGUF, "floats.gguf");
    expect_written(to_gguf("floats.gguf", "--type", "q2_k", option));
    move_file(GGUF, "expected.gguf");
    expect_exit(to_gguf(pack, "--type", "q2_k", "--allow=odd-codes", "--threads=3", option), 0);
    expect_equal_values(GGUF, "expected.gguf", NULL);
}

TEST(a_transposed_matrix_is_quantised_along_its_new_rows)
{
    struct design design = tiny_design("gpt2");
    design.width = 256;
    design.mlp_width = 288;
    design.heads = 4;
    design.layers = 2;
    struct model model = build_model(&design);
    write_model(&model);
    expect_as_from_floats("pack", NULL);
    expect_text(reported(to_gguf("pack", "--type", "q2_k", "--dry-run"), GGUF_DOWN, "type"), "Q4_0");
}

static struct model without_down(uint64_t mlp_width)
{
    struct design design = wide_design();
    design.mlp_width = mlp_width;
    struct model model = build_model(&design);
    remove_tensor(&model, DOWN ".weight");
    return model;
}

/* Each of the two slices ends in the middle of a block. */
TEST(a_block_is_put_together_from_slices)
{
    struct model model = without_down(768);
    add_trellis(&model, DOWN, (struct trellis){256, 768, .rate = 48});
    cut_into_ranks(&model, DOWN, 1, 2);
    set_config(&model, "quantization_config", EXL3_CONFIG);
    write_model(&model);
    expect_as_from_floats("pack", NULL);
}

static void write_toy_gguf(const char *table_type)
{
    struct gguf gguf = {0};
    set_gguf_string(&gguf, "general.architecture", "toy");
    set_gguf_u32(&gguf, "toy.embedding_length", 32);
    set_gguf_u32(&gguf, "toy.block_count", 1);
    set_gguf_u32(&gguf, "toy.vocab_size", 11);
    set_gguf_u32(&gguf, "toy.context_length", 64);
    add_tensor(&gguf.model, "token_embd.weight", "F32", SHAPE(11, 32));
    add_tensor(&gguf.model, "blk.0.ids.weight", table_type, SHAPE(3, 64));
    write_gguf("m.gguf", &gguf);
}

TEST(a_table_that_must_be_integers_is_refused_as_floats)
{
    describe_toy("", "[`ids`, `ids.weight`, `3, 64`, {`type`: `i32`}]");
    write_toy_gguf("I32");
    expect_text(planned(expect_written(to_gguf("m.gguf", TOY, "--size=1G")), "blk.0.ids.weight"),
                "I32 exact");
    write_toy_gguf("F16");
    expect_refused(to_gguf("m.gguf", TOY, "--size=1G"), 3, "undecodable", "needs it as integers");
}

TEST(integers_stay_integers)
{
    struct gguf gguf = {0};
    set_gguf_string(&gguf, "general.architecture", "other");
    add_tensor(&gguf.model, "blk.0.ffn_gate_ids.weight", "I32", SHAPE(3, 256));
    add_tensor(&gguf.model, "blk.0.ffn_gate.weight", "F16", SHAPE(5, 512));
    write_gguf("m.gguf", &gguf);
    static const char *const options[] = {"--type=q4_0", "--size=1G", "--bits=14", "--tensor-type=gate=q8_0"};
    for (size_t i = 0; i < COUNT(options); i++)
        expect_text(planned(expect_written(to_gguf("m.gguf", options[i])), "blk.0.ffn_gate_ids.weight"),
                    "I32 exact");
}

/* Slabs of 34-byte blocks end where they will. */
TEST(a_block_is_put_together_from_slabs)
{
    struct design design = wide_design();
    design.vocabulary = 1201;
    design.layers = 1;
    struct model model = build_model(&design);
    write_model(&model);
    expect_written(to_gguf("pack", "--type", "q8_0"));
    move_file(GGUF, "eight.gguf");
    expect_as_from_floats("eight.gguf", PLAINLY);
}

TEST(blocks_that_are_no_larger_stay)
{
    write_wide_model();
    expect_written(to_gguf("pack", "--type", "q4_0", "--tensor-type", "ffn_gate=q4_1"));
    move_file(GGUF, "four.gguf");
    struct command *command = expect_written(to_gguf("four.gguf", "--type", "q4_k_s"));
    expect_text(planned(command, GGUF_UP), "Q4_0 exact");
    expect_text(planned(command, "output.weight"), "Q6_K exact");
    expect_equal_values(GGUF, "four.gguf", UP);
    expect(!reported(command, GGUF_UP, "added_error"));
    expect_text(planned(command, "blk.0.ffn_gate.weight"), "Q4_K rounded");
    expect_text(key_of(GGUF, "general.file_type"), "2");
    expect_contains(reported(command, GGUF_UP, "remark"), "no larger than the recipe's type");
    expect_text(reported(command, "output.weight", "remark"), "null");

    expect_text(planned(expect_written(to_gguf("four.gguf", "--type", "iq4_xs")), GGUF_UP), "IQ4_XS rounded");
    command = expect_written(to_gguf("four.gguf", "--type", "q5_0", "--tensor-type", "ffn_up=q6_k"));
    expect_text(planned(command, GGUF_UP), "Q6_K rounded");
    expect_text(reported(expect_written(to_gguf("four.gguf", "--type", "q8_0")), GGUF_UP, "type"), "Q8_0");
    expect_written(to_gguf("four.gguf", "--type", "q6_k", "--exact"));
    expect_refused(to_gguf("four.gguf", "--type", "q4_k_s", "--exact"), 3, "would-round",
                   "would be quantised to Q4_K");
}

static void write_gptq(bool symmetric, bool is_last_row_wider)
{
    struct model model = without_down(512);
    struct affine layer = random_affine("layer", (struct affine){256, 512, 64, 4, .symmetric = symmetric});
    if (is_last_row_wider) {
        layer.zeros[256 * 8 - 1] = 15;
        layer.codes[256 * 512 - 1] = 0;
    }
    layer.symmetric &= !is_last_row_wider;
    add_gptq(&model, DOWN, &layer, 2);
    set_config(&model, "quantization_config", gptq_config(&layer, 2));
    write_model(&model);
}

#define from_gptq(...) expect_exit(to_gguf("pack", "--allow=odd-codes", "--type", __VA_ARGS__), 0)

TEST(codes_are_carried_where_they_fit_and_else_the_plan_gives_the_added_error)
{
    write_gptq(true, false);
    expect_text(planned(from_gptq("q4_k_s"), GGUF_DOWN), "Q4_0 exact");
    expect_equal_values(GGUF, "pack", DOWN ".weight");
    expect_text(planned(from_gptq("q2_k", "--tensor-type=1.ffn_down=q5_0"), GGUF_DOWN), "Q5_0 exact");

    write_gptq(true, true);
    expect_text(planned(from_gptq("q4_k_s", PLAINLY), GGUF_DOWN), "Q4_K rounded");
    expect_encoded("pack", DOWN ".weight", PT_Q4_K);

    write_gptq(false, false);
    expect_text(planned(from_gptq("q5_k_s"), GGUF_DOWN), "Q5_0 exact");
    double planned_error = reported_number(from_gptq("q3_k_s", "--dry-run"), GGUF_DOWN, "added_error");
    expect(is_near(planned_error, reported_number(from_gptq("q3_k_s"), GGUF_DOWN, "relative_error"), 0.1));
    expect_contains(packtool("export", "pack", "--to=gguf", "--type=q3_k_s", "--dry-run", "--no-tokenizer",
                             "--allow=odd-codes")
                        ->out,
                    text("quantised again, which adds an error of about %.2g%%", 100 * planned_error));
}

TEST(a_value_that_no_block_holds_is_refused_by_tensor)
{
    static const char *const types[] = {"q4_0", "q4_1", "q2_k", "q6_k", "iq4_xs", "iq3_s"};
    struct model model = write_wide_model();
    float *last = f32_values(&model, UP) + (size_t)512 * 256 - 1;
    *last = 1e12F;
    write_model(&model);
    for (size_t i = 0; i < COUNT(types); i++) {
        name_row("%s", types[i]);
        struct command *command =
            expect_refused(to_gguf("pack", "--type", types[i]), 3, "would-round", "too large");
        expect_contains(json_text(command->json, "findings"), GGUF_UP);
    }
    expect_written(to_gguf("pack", "--type", "q4_0", "--tensor-type", "1.ffn_up=bf16"));
    *last = 6e4F;
    write_model(&model);
    expect_written(to_gguf("pack", "--type", "q4_0"));

    const float others[] = {NAN, INFINITY};
    for (size_t i = 0; i < COUNT(others); i++) {
        f32_values(&model, DOWN ".weight")[0] = others[i];
        for (size_t row = 0; row < 512; row++)
            f32_values(&model, UP)[row * 256 + 255] = others[i];
        write_model(&model);
        expect_contains(
            json_text(expect_refused(to_gguf("pack", "--bits", "5"), 1, "non-finite", "")->json, "findings"),
            UP);
        expect_contains(expect_exit(to_gguf("pack", "--type", "q4_k", "--allow", "non-finite"), 3)->out,
                        "is not finite");
    }
}

TEST(values_below_every_scale_are_no_fault)
{
    struct model model = write_wide_model();
    for (size_t i = 0; i < (size_t)512 * 256; i++)
        f32_values(&model, UP)[i] *= 1e-9F;
    write_model(&model);
    expect(reported_number(expect_written(to_gguf("pack", "--type", "iq4_nl")), GGUF_UP, "largest_error") <
           1e-6);
}

static struct pt_export_options in_process(const char *type, const char *path)
{
    return (struct pt_export_options){pt_writer_named("gguf"),   pt_recipe_named(type), .no_estimate = true,
                                      .no_tokenizer = true,      .model_name = "pack",  .path = path,
                                      .cpu = pt_cpu_best_level()};
}

static struct outcome *export_with(struct pt_export_options options, pt_search_fn *for_q4_0)
{
    struct outcome *source = measure("pack");
    struct pt_decoders decoders;
    pt_decoders_init(&decoders, pt_cpu_best_level());
    struct pt_run run = {.threads = 2, .decoders = &decoders};
    struct pt_plan plan;
    bytes_read = 0;
    bool ok = pt_plan_export(&plan, &source->pack, &run, options);
    plan.encoders.search[PT_Q4_0] = for_q4_0 ? for_q4_0 : plan.encoders.search[PT_Q4_0];
    ok = ok && pt_write_export(&plan, &source->proof);
    pt_plan_free(&plan);
    expect(ok == pt_findings_ok(&source->findings));
    return source;
}

static bool encode_the_wrong_values(const float *restrict values, struct pt_emphasis emphasis,
                                    uint8_t *restrict target, size_t blocks)
{
    struct pt_encoders encoders;
    pt_encoders_init(&encoders, pt_cpu_best_level());
    float turned[PT_ENCODING_CHUNK];
    for (size_t i = 0; i < 32 * blocks; i++)
        turned[i] = values[i ^ 16];
    return encoders.search[PT_Q4_0](turned, emphasis, target, blocks);
}

TEST(blocks_that_do_not_decode_to_their_source_are_caught)
{
    write_wide_model();
    expect_finding(export_with(in_process("q4_0", GGUF), encode_the_wrong_values), "value-mismatch", GGUF_UP,
                   "decodes from Q4_0 with a relative error of 1.4");
    expect(!exists(GGUF));
    expect_clean(export_with(in_process("q4_0", GGUF), NULL));
}

TEST(several_types_read_the_source_once)
{
    write_wide_model();
    struct pt_export_options third = in_process("f16", "c.gguf");
    struct pt_export_options second = in_process("q6_k", "b.gguf");
    struct pt_export_options first = in_process("q4_0", "a.gguf");
    second.next = &third;
    first.next = &second;
    uint64_t size = pt_file_map_bytes(&expect_clean(export_with(first, NULL))->pack.map);
    expect(bytes_read < size + size / 50);
    expect_text(list_files("."), text("a.gguf b.gguf c.gguf %s", strstr(list_files("."), "pack/")));

    first = in_process("q4_0", "d.gguf");
    first.no_estimate = false;
    expect_clean(export_with(first, NULL));
    uint64_t for_one = bytes_read;
    second = in_process("q6_k", "e.gguf");
    second.no_estimate = false;
    first.next = &second;
    first.force = true;
    expect_clean(export_with(first, NULL));
    expect(for_one > size + size / 50 && bytes_read < for_one + size / 50);
}

#define to_several(types, ...) \
    packtool("export", "pack", "--no-tokenizer", "--json", "--type", types, "-o", "m-{type}.gguf", \
             __VA_ARGS__)

TEST(several_types_give_the_files_of_separate_runs)
{
    static const char *const types[] = {"Q8_0", "q4_K", "auto", "q5_1"};
    write_wide_model();
    write_text("pack/optimizer.pt", "left out, with one note");
    struct command *command = expect_exit(to_several("Q8_0,q4_K, auto", "--type=q5_1"), 0);
    expect_json(command, "exports.1.path", "m-q4_K.gguf");
    expect_json(command, "exports.1.type", "q4_k_m");
    expect_json(command, "exports.3.written", "true");
    expect_json(command, "output.path", "m-Q8_0.gguf");
    for (size_t i = 0; i < COUNT(types); i++) {
        expect_text(json_text(expect_written(to_gguf("pack", "--type", types[i]))->json, "findings"),
                    json_text(command->json, "findings"));
        expect_same_files(text("m-%s.gguf", types[i]), GGUF);
    }
    expect_exit(to_several("q4_0,q6_k", "--split-size=500K"), 0);
    expect_written(to_gguf("pack", "--type", "q6_k"));
    expect_equal_values("m-q6_k-00001-of-00002.gguf", GGUF, NULL);
    expect_clean(verify("m-q4_0-00001-of-00002.gguf"));
}

TEST(if_one_of_several_fails_none_appears)
{
    struct model model = write_wide_model();
    write_text("m-q6_k.gguf", "mine");
    expect_refused(to_several("q4_0,q6_k", NULL), 4, "output-exists", "m-q6_k.gguf");
    f32_values(&model, UP)[7] = 1e6F;
    write_model(&model);
    expect_refused(to_several("q6_k,q4_0", "--force"), 3, "would-round", "too large for Q4_0");
    expect_text(read_text("m-q6_k.gguf"), "mine");
    expect(!exists("m-q4_0.gguf"));
}

RUN(CASE(the_blocks_are_the_encoders_and_the_errors_are_theirs),
    CASE(threads_processors_and_containers_change_no_byte),
    CASE(a_transposed_matrix_is_quantised_along_its_new_rows), CASE(a_block_is_put_together_from_slices),
    CASE(a_block_is_put_together_from_slabs), CASE(blocks_that_are_no_larger_stay),
    CASE(integers_stay_integers), CASE(a_table_that_must_be_integers_is_refused_as_floats),
    CASE(codes_are_carried_where_they_fit_and_else_the_plan_gives_the_added_error),
    CASE(a_value_that_no_block_holds_is_refused_by_tensor), CASE(values_below_every_scale_are_no_fault),
    CASE(blocks_that_do_not_decode_to_their_source_are_caught), CASE(several_types_read_the_source_once),
    CASE(several_types_give_the_files_of_separate_runs), CASE(if_one_of_several_fails_none_appears))
