/* --size and --bits. */
#include "tests/pipeline/export/quantising.h"

#define within(size, ...) to_gguf("pack", text("--size=%" PRIu64, size), __VA_ARGS__)

static uint64_t planned_bytes(struct command *command)
{
    return (uint64_t)json_at(expect_exit(command, 0)->json, "export.bytes")->valuedouble;
}

static uint64_t least_size(const char *option)
{
    const char *message = json_text(within(UINT64_C(1000), option)->json, "findings");
    expect_contains(message, "the smallest types take ");
    return strtoull(strstr(message, "take ") + strlen("take "), NULL, 10);
}

TEST(the_least_size_is_exact)
{
    write_wide_model();
    uint64_t least = least_size(NULL);
    expect_refused(within(least - 1, NULL), 3, "size-too-small", text("--size allows %" PRIu64, least - 1));
    struct command *command = expect_written(within(least, NULL));
    expect_count(file_size(GGUF), least);
    expect_text(reported(command, GGUF_UP, "type"), "Q2_K");
    expect_text(key_of(GGUF, "general.file_type"), "10");
    expect_refused(to_gguf("pack", "--bits=2"), 3, "size-too-small", "--bits allows");
}

TEST(no_size_is_passed_and_little_is_left)
{
    write_wide_model();
    uint64_t least = least_size(NULL);
    for (uint64_t size = least; size < 3 * least; size += least / 3 + 1) {
        name_row("%" PRIu64 " bytes", size);
        uint64_t bytes = planned_bytes(within(size, "--dry-run"));
        expect(bytes <= size && bytes > size - size / 30);
    }
    uint64_t size = planned_bytes(within(2 * least, "--dry-run"));
    expect_written(within(2 * least, "--threads=3"));
    expect_count(file_size(GGUF), size);
    expect_count(planned_bytes(within(size, "--dry-run")), size);
    expect(planned_bytes(within(size, "--dry-run", "--split-size=1K")) <= size);
    double bits =
        json_at(expect_written(to_gguf("pack", "--bits=4.5"))->json, "export.bits_per_weight")->valuedouble;
    expect(bits > 4.4 && bits <= 4.5);
    expect_count(bits * (2 * (3 * 512 + 2 * 96 + 2 * 32 + 2) + 2 * 37 + 1) * 256 / 8 + 0.5, file_size(GGUF));
}

static double bytes_in(const struct command *command, const char *tensor)
{
    return reported_number(command, tensor, "bytes");
}

TEST(a_matrix_that_loses_more_gets_more)
{
    struct model model = write_wide_model();
    struct command *command = expect_exit(to_gguf("pack", "--bits=4", "--dry-run", "--no-estimate"), 0);
    expect(bytes_in(command, "blk.0.attn_v.weight") / 32 > bytes_in(command, "blk.0.attn_q.weight") / 96);
    /* Two levels fit the smallest type. */
    for (size_t i = 0; i < (size_t)512 * 256; i++)
        f32_values(&model, UP)[i] = i % 2 ? 0.25F : -0.25F;
    write_model(&model);
    command = expect_exit(to_gguf("pack", "--bits=6", "--dry-run", "--no-estimate"), 0);
    expect(bytes_in(command, GGUF_UP) * 3 < bytes_in(command, "blk.0.ffn_up.weight") * 2);
}

TEST(the_last_mlp_gets_the_most_and_the_first_the_next)
{
    struct design design = wide_design();
    design.layers = 3;
    struct model model = build_model(&design);
    write_model(&model);
    double bytes[3] = {0};
    for (int bits = 4; bits <= 6; bits++) {
        struct command *command =
            expect_exit(to_gguf("pack", text("--bits=%d", bits), "--dry-run", "--no-estimate"), 0);
        for (size_t layer = 0; layer < COUNT(bytes); layer++)
            bytes[layer] += bytes_in(command, text("blk.%zu.ffn_up.weight", layer));
    }
    expect(bytes[2] > 1.05 * bytes[0] && bytes[0] > 1.05 * bytes[1]);
}

TEST(an_encoders_embedding_gets_less_than_a_tied_head)
{
    struct design design = wide_design();
    design.tied = true;
    design.vocabulary = 1500;
    struct model model = build_model(&design);
    write_model(&model);
    write_text("mine.json", "{\"model_type\": \"llama\", \"gguf\": \"llama\", \"use\": [\"llama\"],"
                            "\"keys\": {\"attention.causal:bool\": {\"is\": false}}}");
    double head = bytes_in(to_gguf("pack", "--bits=5", "--dry-run"), "token_embd.weight");
    expect(1.3 *
               bytes_in(to_gguf("pack", "--bits=5", "--dry-run", "--family=mine.json"), "token_embd.weight") <
           head);
}

TEST(with_room_to_spare_nothing_is_lost)
{
    write_wide_model();
    expect_json(expect_written(to_gguf("pack", "--size=1G")), "export.rounded_tensors", "0");
    expect_written(to_gguf("pack", "--type=q4_0"));
    move_file(GGUF, "four.gguf");
    expect_text(planned(expect_written(to_gguf("four.gguf", "--bits=8")), GGUF_UP), "Q4_0 exact");
    expect(reported(expect_written(to_gguf("four.gguf", "--bits=3.5")), GGUF_UP, "added_error"));
}

TEST(a_sample_does_not_hide_a_matrix)
{
    struct model model = write_wide_model();
    float *values = f32_values(&model, UP);
    values[256 * 200 + 3] = 1e5F;
    write_model(&model);
    expect_text(reported(expect_written(to_gguf("pack", "--bits=17")), GGUF_UP, "type"), "BF16");
    values[256 * 200 + 3] = 0;
    for (size_t row = 0; row < 512; row++)
        memset(values + row * 256, 0, row == 200 ? 0 : 256 * sizeof *values);
    write_model(&model);
    expect_text(planned(expect_exit(to_gguf("pack", "--size=1G"), 0), GGUF_UP), "F32 exact");
    struct command *command = expect_exit(to_gguf("pack", "--bits=6"), 0);
    expect(reported_number(command, GGUF_UP, "relative_error") < 0.06);
}

TEST(a_tensor_that_the_user_typed_stays_and_counts)
{
    write_wide_model();
    uint64_t least = least_size("--tensor-type=1.ffn_up=f16");
    expect_count(least - least_size(NULL), 512 * (512 - 84));
    expect_text(reported(expect_written(within(least, "--tensor-type=1.ffn_up=f16")), GGUF_UP, "type"),
                "F16");
    expect_text(reported(expect_written(to_gguf("pack", "--size=1G", "--tensor-type=1.ffn_up=q2_k")), GGUF_UP,
                         "type"),
                "Q2_K");
}

RUN(CASE(the_least_size_is_exact), CASE(no_size_is_passed_and_little_is_left),
    CASE(a_matrix_that_loses_more_gets_more), CASE(the_last_mlp_gets_the_most_and_the_first_the_next),
    CASE(an_encoders_embedding_gets_less_than_a_tied_head), CASE(with_room_to_spare_nothing_is_lost),
    CASE(a_sample_does_not_hide_a_matrix), CASE(a_tensor_that_the_user_typed_stays_and_counts))
