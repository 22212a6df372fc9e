/* dump: the .npy file, the statistics, and the tensors that it will not give out. */
#include <math.h>

#include "tests/support/command.h"
#include "tests/support/families.h"
#include "tests/support/safetensors.h"

#define FILE_NAME "m.safetensors"

/* Checks the header by NumPy's description of version 1.0, and gives the data. */
static struct bytes read_npy(const char *path, const char *shape)
{
    struct bytes file = read_file(path);
    expect_bytes(copy_bytes(file.data, 8), copy_bytes("\x93NUMPY\1", 8));
    size_t start = 10 + load_number(file.data + 8, 2);
    expect(start % 64 == 0 && start <= file.size);
    const char *header = text("{'descr': '<f4', 'fortran_order': False, 'shape': %s, }", shape);
    expect_text(text("%.*s", (int)start - 10, (const char *)file.data + 10),
                text("%-*s\n", (int)start - 11, header));
    return copy_bytes(file.data + start, file.size - start);
}

static void expect_near(const struct command *command, const char *path, double expected)
{
    name_row("%s is %s", path, json_text(command->json, path));
    expect(fabs(cJSON_GetNumberValue(json_at(command->json, path)) - expected) <= 1e-8 * fabs(expected));
}

TEST(npy_files_of_each_rank)
{
    const struct {
        struct shape shape;
        const char *text;
    } rows[] = {
        {SCALAR, "()"}, {SHAPE(7), "(7,)"}, {SHAPE(0, 3), "(0, 3)"}, {SHAPE(3, 101, 499), "(3, 101, 499)"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i].text);
        struct model model = {0};
        const struct tensor *tensor = add_tensor(&model, "w", "BF16", rows[i].shape);
        write_safetensors(FILE_NAME, &model);
        struct command *command = expect_exit(packtool("dump", FILE_NAME, "w", "-o", "w.npy", "--json"), 0);
        expect_json(command, "output.bytes", text("%" PRIu64, file_size("w.npy")));
        struct bytes expected = {0};
        for (uint64_t at = 0; at < tensor->size; at += 2)
            add_number(&expected, 4, load_number(tensor->data + at, 2) << 16, false);
        expect_bytes(read_npy("w.npy", rows[i].text), expected);
    }
}

TEST(q_is_the_same_from_every_format)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    write_pack("p", &model, 2);
    write_gguf("m.gguf", &gguf);
    expect_exit(packtool("import", "m.gguf", "-o", "m.pack"), 0);
    const struct tensor *q = find_tensor(&model, "model.layers.2.self_attn.q_proj.weight");
    static const char *const packs[] = {"p", "m.gguf", "m.pack"};
    for (size_t i = 0; i < COUNT(packs); i++) {
        expect_exit(packtool("dump", packs[i], q->name, "-o", "q.npy", "--force"), 0);
        expect_bytes(read_npy("q.npy", "(60, 24)"), copy_bytes(q->data, q->size));
    }
    expect_contains(expect_exit(packtool("dump", "m.gguf", "blk.2.attn_q.weight"), 2)->err, q->name);
    expect_contains(expect_exit(packtool("dump", "p", "norm.weight"), 2)->err, "error[no-such-tensor]");
}

TEST(every_nan_is_saved_alike)
{
    static const uint16_t nans[] = {0x7C01, 0xFE00, 0xFFFF};
    static const uint32_t expected[] = {0x7FC00000, 0x7FC00000, 0x7FC00000};
    struct model model = {0};
    memcpy(add_tensor(&model, "w", "F16", SHAPE(3))->data, nans, sizeof nans);
    write_safetensors(FILE_NAME, &model);
    expect_exit(packtool("dump", FILE_NAME, "w", "-o", "w.npy"), 0);
    expect_bytes(read_npy("w.npy", "(3,)"), copy_bytes(expected, sizeof expected));
}

TEST(statistics_leave_out_what_is_not_finite)
{
    static const float values[] = {NAN, 2, 0, -3, INFINITY, 9};
    struct model model = {0};
    memcpy(add_tensor(&model, "w", "F32", SHAPE(2, 3))->data, values, sizeof values);
    memcpy(add_tensor(&model, "nan", "F32", SHAPE(1))->data, values, 4);
    write_safetensors(FILE_NAME, &model);
    struct command *command = expect_exit(packtool("dump", FILE_NAME, "w", "--json"), 0);
    static const char *const rows[][2] = {{"count", "6"}, {"non_finite", "2"}, {"zeros", "1"},
                                          {"min", "-3"},  {"max", "9"},        {"mean", "2"}};
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_json(command, text("statistics.%s", rows[i][0]), rows[i][1]);
    expect_near(command, "statistics.std", sqrt((0 + 4 + 25 + 49) / 4.0));
    expect_contains(packtool("dump", FILE_NAME, "w")->out, "range       -3 to 9, mean 2, std 4.41588\n");
    expect_json(packtool("dump", FILE_NAME, "nan", "--json"), "statistics.mean", "null");
    expect_exit(packtool("dump", FILE_NAME, "w", "--strict", "-o", "w.npy"), 1);
    expect_text(list_files("."), FILE_NAME);
}

TEST(statistics_over_many_batches_with_a_large_offset)
{
    enum { N = 200003, OFFSET = 16000000 };
    struct model model = {0};
    uint8_t *data = add_tensor(&model, "ramp", "I32", SHAPE(N))->data;
    for (size_t i = 0; i < N; i++)
        memcpy(data + 4 * i, &(int32_t){OFFSET + (int32_t)i}, 4);
    write_safetensors(FILE_NAME, &model);
    struct command *command = expect_exit(packtool("dump", FILE_NAME, "ramp", "--json"), 0);
    expect_near(command, "statistics.mean", OFFSET + (N - 1) / 2.0);
    expect_near(command, "statistics.std", sqrt(((double)N * N - 1) / 12));
    expect_near(command, "statistics.max", OFFSET + N - 1);
}

TEST(what_cannot_be_decoded_is_not_dumped)
{
    struct model model = {0};
    add_tensor(&model, "complex", "C64", SHAPE(3));
    add_tensor(&model, "a.weight", "I8", SHAPE(5, 8));
    add_tensor(&model, "a.SCB", "F32", SHAPE(5));
    write_safetensors(FILE_NAME, &model);
    expect_contains(expect_exit(packtool("dump", FILE_NAME, "complex", "-o", "w.npy"), 3)->err, "holds C64");
    expect_contains(expect_exit(packtool("dump", FILE_NAME, "a.weight", "-o", "w.npy"), 3)->err,
                    "error[undecodable]");
    expect_text(list_files("."), FILE_NAME);
}

TEST(a_damaged_tensor_of_a_container_is_not_dumped)
{
    struct model model = {0};
    add_tensor(&model, "first", "F32", SHAPE(3, 5));
    add_tensor(&model, "second", "F32", SHAPE(7));
    write_safetensors(FILE_NAME, &model);
    expect_exit(packtool("import", FILE_NAME, "-o", "m.pack"), 0);
    flip_bits("m.pack", 4096 + 59, 1);
    struct command *command = expect_exit(packtool("dump", "m.pack", "first", "-o", "w.npy", "--json"), 1);
    expect_json(command, "findings.0.code", "digest-mismatch");
    expect_json(command, "findings.0.tensor", "first");
    expect_json(command, "statistics", NULL);
    expect_text(list_files("."), "m.pack " FILE_NAME);
    expect_exit(packtool("dump", "m.pack", "second"), 0);
}

TEST(it_takes_the_options_that_it_follows)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    set_config(&model, "intermediate_size", "5");
    write_pack("odd", &model, 1);
    expect_contains(expect_exit(packtool("dump", "odd", "model.norm.weight"), 1)->err, "--no-family-rules");
    expect_exit(packtool("dump", "odd", "model.norm.weight", "--no-family-rules", "--verify", "FULL",
                         "--reference", "CPU", "--cpu", "Portable"),
                0);
    expect_exit(packtool("dump", "odd", "model.norm.weight", "--no-family-rules", "--no-origin"), 2);
}

RUN(CASE(it_takes_the_options_that_it_follows), CASE(npy_files_of_each_rank),
    CASE(q_is_the_same_from_every_format), CASE(every_nan_is_saved_alike),
    CASE(statistics_leave_out_what_is_not_finite), CASE(statistics_over_many_batches_with_a_large_offset),
    CASE(what_cannot_be_decoded_is_not_dumped), CASE(a_damaged_tensor_of_a_container_is_not_dumped))
