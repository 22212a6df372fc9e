/* Right size, wrong content, and no record: long runs of zeros. */
#include "tests/pipeline/open/downloads.h"

enum { SHORTEST = 4096, LONG = 65536, ROWS = 701, COLUMNS = 320, ROW = COLUMNS * 4, SIZE = ROWS * ROW };

/* Zeroes `size` bytes from `at` in a lone tensor, with other bytes on both sides. Gives their place in the
 * file. */
static uint64_t write_with_run(const char *name, const char *type, struct shape shape, uint64_t at,
                               uint64_t size)
{
    struct model model = {0};
    struct tensor *tensor = add_tensor(&model, name, type, shape);
    memset(tensor->data, 0x11, tensor->size);
    memset(tensor->data + at, 0, size);
    write_pack("p", &model, 1);
    return file_size("p/" WEIGHTS) - tensor->size + at;
}

TEST(a_run_is_measured_exactly_wherever_it_lies)
{
    static const uint64_t starts[] = {
        0, 17, 16385, 262144 - SHORTEST / 2, 262144 - SHORTEST + 1, 500001, SIZE - SHORTEST};
    for (size_t i = 0; i < COUNT(starts); i++) {
        name_row("from %" PRIu64, starts[i]);
        write_with_run("w", "F32", SHAPE(ROWS, COLUMNS), starts[i], SHORTEST - 1);
        expect_clean(verify("p"));
        uint64_t place = write_with_run("w", "F32", SHAPE(ROWS, COLUMNS), starts[i], SHORTEST);
        struct outcome *outcome = run_job((struct job){VERIFY, "p", .run.threads = 1 + (unsigned)i % 3});
        expect_finding(expect_codes(outcome, "zero-run"), "zero-run", WEIGHTS, "tensor w", "4096 zero bytes",
                       text("byte %" PRIu64 " ", place));
        expect_count(outcome->findings.status, PT_STATUS_DAMAGED);
    }
}

TEST(it_is_damage_unless_a_record_vouches_for_the_file)
{
    write_with_run("w", "F32", SHAPE(ROWS, COLUMNS), 999, 300000);
    expect_contains(expect_exit(packtool("import", "p", "-o", "p.pack"), 1)->err, "300000 zero bytes");
    expect(!exists("p.pack"));
    record_local_dir("p");
    struct command *command = expect_exit(packtool("import", "p", "-o", "p.pack", "--json"), 0);
    expect_json(command, "sanity.zero_runs", "1");
    expect_json(command, "findings.1.excuse", "published");
    expect_count(expect_codes(verify("p.pack"), "zero-run")->findings.status, PT_STATUS_OK);
    expect_exit(packtool("verify", "p.pack", "--strict"), 1);
    expect_exit(packtool("verify", "p", "--no-origin"), 1);
    flip_a_weight("p/" WEIGHTS);
    expect_codes(verify("p"), "origin-mismatch zero-run");
}

TEST(a_file_that_is_mostly_zeros_is_damaged_even_if_they_keep_to_tensors)
{
    struct model model = {0};
    for (int i = 0; i < 6; i++)
        add_tensor(&model, text("w%d", i), "F16", SHAPE(ROWS, COLUMNS + 2 * i));
    for (int i = 5; i >= 2; i--) {
        memset(model.tensors[i].data, 0, model.tensors[i].size);
        write_pack("p", &model, 1);
        expect_count(verify("p")->findings.status, i > 3 ? PT_STATUS_OK : PT_STATUS_DAMAGED);
    }
}

TEST(zeros_that_honest_models_have)
{
    write_with_run("bias", "F32", SHAPE(SIZE / 4), 0, 2 * (uint64_t)LONG);
    expect_clean(verify("p"));
    write_with_run("w", "F32", SHAPE(ROWS, COLUMNS), 0, SIZE);
    expect_codes(verify("p"), "all-zero");

    enum { SIDE = 2048 };
    for (int pruned = 0; pruned < 2; pruned++) {
        name_row(pruned ? "pruned columns" : "a causal mask");
        struct model model = {0};
        float *values = (float *)add_tensor(&model, "w", "F32", SHAPE(SIDE / 8, SIDE))->data;
        for (size_t i = 0; i < (size_t)SIDE * SIDE / 8; i++)
            values[i] = pruned ? (i % SIDE < 700 ? values[i] : 0) : (float)(i % SIDE <= i / SIDE);
        write_pack("p", &model, 1);
        expect_clean(verify("p"));
    }
}

TEST(only_whole_rows_of_a_vocabulary_may_be_zero)
{
    static const struct {
        const char *name;
        uint64_t first_row, rows, shift;
        const char *codes;
    } rows[] = {
        {"model.embed_tokens.weight", 600, 101, 0, ""}, {"lm_head.weight", 30, 60, 0, ""},
        {"lm_head.weight", 600, 101, 100, "zero-run"},  {"lm_head.weight", 300, 401, 0, "zero-run"},
        {"up_proj.weight", 600, 101, 0, "zero-run"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        write_with_run(rows[i].name, "F32", SHAPE(ROWS, COLUMNS), rows[i].first_row * ROW + rows[i].shift,
                       rows[i].rows * ROW - rows[i].shift);
        expect_count(expect_codes(verify("p"), rows[i].codes)->findings.status,
                     rows[i].shift ? PT_STATUS_DAMAGED : PT_STATUS_OK);
    }
}

TEST(in_quantised_blocks)
{
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "w", "Q8_0", SHAPE(ROWS, COLUMNS));
    struct gguf_places places = write_gguf("m.gguf", &gguf);
    expect_clean(verify("m.gguf"));
    put_zeros("m.gguf", places.tensors[0].data + 34, LONG);
    expect_finding(expect_codes(verify("m.gguf"), "zero-run"), "zero-run", "m.gguf", "tensor w");
}

/* A slab of a GPTQ matrix holds a short stretch of each of the file's rows. */
TEST(in_a_matrix_that_is_read_by_columns)
{
    struct model model = {0};
    uint8_t *codes = add_tensor(&model, "m.qweight", "I32", SHAPE(256, 1024))->data;
    memset(codes, 0x87, (size_t)256 * 1024 * 4);
    memset(add_tensor(&model, "m.qzeros", "I32", SHAPE(16, 128))->data, 0x77, (size_t)16 * 128 * 4);
    add_tensor(&model, "m.scales", "F16", SHAPE(16, 1024));
    set_config(&model, "quantization_config",
               "{\"quant_method\": \"gptq\", \"bits\": 4, \"group_size\": 128}");
    write_pack("p", &model, 1);
    expect_clean(verify("p"));
    memset(codes + 700001, 0, LONG);
    write_pack("p", &model, 1);
    expect_finding(verify("p"), "zero-run", "m.weight", "65536 zero bytes");
}

TEST(a_few_zeros_beside_whole_rows_are_damage_only_among_dense_weights)
{
    uint64_t place = write_with_run("w", "F32", SHAPE(ROWS, COLUMNS), 9 * ROW - 12, 5 * ROW + 12);
    expect_count(expect_codes(verify("p"), "zero-run")->findings.status, PT_STATUS_DAMAGED);
    put_zeros("p/" WEIGHTS, place - ROW - 488, 4);
    expect_clean(verify("p"));
    write_with_run("w", "F32", SHAPE(ROWS, COLUMNS), (uint64_t)9 * ROW, 5 * ROW + 12);
    expect_codes(verify("p"), "zero-run");
    write_with_run("w", "F32", SHAPE(ROWS, COLUMNS), 9 * ROW - 7, 5 * ROW + 14);
    expect_clean(verify("p"));
}

RUN(CASE(a_run_is_measured_exactly_wherever_it_lies), CASE(it_is_damage_unless_a_record_vouches_for_the_file),
    CASE(a_file_that_is_mostly_zeros_is_damaged_even_if_they_keep_to_tensors),
    CASE(zeros_that_honest_models_have), CASE(only_whole_rows_of_a_vocabulary_may_be_zero),
    CASE(in_quantised_blocks), CASE(in_a_matrix_that_is_read_by_columns),
    CASE(a_few_zeros_beside_whole_rows_are_damage_only_among_dense_weights))
