/* What all of golden's operations share: the file, --input, --check and the command line. */
#include <math.h>
#include <stdlib.h>

#include "tests/pipeline/vectors/arrays.h"

#define PACK "m.safetensors"
#define linear(...) golden(PACK, "linear", __VA_ARGS__)

static void write_vectors(void)
{
    struct model model = {0};
    add_tensor(&model, "w", "BF16", SHAPE(7, 160));
    add_tensor(&model, "other", "BF16", SHAPE(9, 160));
    write_safetensors(PACK, &model);
    expect_exit(linear("--tensor", "w", "--seed", "42", "--length", "3", "-o", WANT), 0);
}

TEST(the_file_explains_itself)
{
    write_vectors();
    static const char *const rows[][2] = {
        {"vectors", "packtool-golden-1"},
        {"operation", "linear"},
        {"tensor", "w"},
        {"type", "BF16"},
        {"seed", "42"},
        {"length", "3"},
        {"weights", "w"},
        {"inputs", "x"},
        {"outputs", "y"},
        {"precision", "f32"},
        {"tolerance", "2.9e-06"}, /* 6 * sqrt((3 + 160 + 32) / 3) * 2^-24 */
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(metadata_of(WANT, rows[i][0]), rows[i][1]);
    expect_contains(metadata_of(WANT, "derivation"),
                    "2.9e-06 = 6 * sqrt((3 * (2^-24)^2 + 192 * (2^-24)^2) / 3)");
    expect_contains(metadata_of(WANT, "formula"), "W x[t] + b");
    expect_contains(metadata_of(WANT, "rule"), "tolerance * NAME.scale");
    expect_contains(metadata_of(WANT, "about.y"), "[length, out]");
    expect_exit(packtool("verify", WANT, "--strict"), 0);

    struct command *command = linear("--input", WANT, "--precision", "bf16", "-o", MINE);
    expect_json(expect_exit(command, 0), "golden.tolerance", "0.023");
    expect_json(command, "output.bytes", text("%" PRIu64, file_size(MINE)));
    expect_json(command, "golden.inputs.0.origin", "given");
    expect_text(metadata_of(MINE, "seed"), NULL);
    expect_exit(linear("--input", WANT, "--tolerance", "0.5", "-o", MINE, "--force"), 0);
    expect_contains(metadata_of(MINE, "derivation"), "set by the user. The derived one is 2.9e-06");
    expect_text(metadata_of(MINE, "tolerance"), "0.5");
}

TEST(seeded_inputs_are_exact_in_bf16_and_follow_the_seed_alone)
{
    write_vectors();
    struct array x = read_array(WANT, "x");
    double squares = 0;
    for (size_t i = 0; i < x.count; i++) {
        expect(rounded_to("BF16", (float)x.values[i]) == x.values[i]);
        squares += x.values[i] * x.values[i] / (double)x.count;
    }
    expect(fabs(squares - 1) < 0.15);
    expect_exit(linear("--tensor", "other", "--seed", "42", "--length", "3", "-o", MINE), 0);
    expect_equal(read_array(MINE, "x"), x);
    expect_exit(linear("--tensor", "w", "--seed", "43", "--length", "3", "-o", MINE, "--force"), 0);
    expect(memcmp(read_array(MINE, "x").bytes.data, x.bytes.data, x.bytes.size) != 0);
}

TEST(inputs_may_have_any_dtype_and_a_batch_axis)
{
    write_vectors();
    struct array x = read_array(WANT, "x");
    x.shape = SHAPE(1, 3, 160);
    static const char *const types[] = {"BF16", "F32", "F64"};
    for (size_t i = 0; i < COUNT(types); i++) {
        write_array(INPUT, "x", types[i], x);
        expect_exit(linear("--tensor", "w", "--input", INPUT, "-o", MINE, "--force"), 0);
        expect_equal(read_array(MINE, "y"), read_array(WANT, "y"));
    }
    x.values[0] = 0.1;
    write_array(INPUT, "x", "F64", x);
    expect_exit(linear("--tensor", "w", "--input", INPUT, "-o", MINE, "--force"), 0);
    expect(read_array(MINE, "x").values[0] == 0.1);
}

TEST(bad_inputs_are_refused_by_name)
{
    write_vectors();
    struct array nan = new_array(SHAPE(2, 160));
    nan.values[161] = NAN;
    const struct {
        const char *name;
        struct array array;
        const char *says;
    } rows[] = {
        {"input", new_array(SHAPE(2, 160)), "tensor x is not there"},
        {"x", new_array(SHAPE(160, 2)), "[160, 2], and must be one sequence: [length, 160]"},
        {"x", new_array(SHAPE(2, 3, 160)), "one sequence"},
        {"x", new_array(SHAPE(0, 160)), "[0, 160]"},
        {"x", nan, "nan at element 161"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].says);
        write_array(INPUT, rows[i].name, "F32", rows[i].array);
        expect_refusal(linear("--tensor", "w", "--input", INPUT, "-o", MINE), 2, "bad-vectors", rows[i].says);
    }
    struct model model = {0};
    add_tensor(&model, "x", "F4", SHAPE(2, 160));
    write_safetensors(INPUT, &model);
    expect_refusal(linear("--tensor", "w", "--input", INPUT, "-o", MINE), 2, "bad-vectors", "is F4");
    write_text(INPUT, "x,y\n1,2\n3,4\n");
    expect_refusal(linear("--tensor", "w", "--input", INPUT, "-o", MINE), 2, "bad-vectors",
                   "must be a safetensors");
    copy_file(WANT, INPUT);
    resize_file(INPUT, file_size(WANT) - 1);
    expect_refusal(linear("--check", INPUT), 2, "bad-vectors", "is cut");
    write_raw_safetensors(INPUT,
                          "{\"__metadata__\": {\"vectors\": \"packtool-golden-1\", \"operation\": "
                          "\"linear\", \"length\": \"0\"}}",
                          0);
    expect_refusal(linear("--check", INPUT), 2, "bad-vectors", "\"0\" for the length");
    expect_refusal(linear("--check", "absent"), 4, "io-error", "absent");
    expect(!exists(MINE));
}

TEST(the_bound_is_the_one_that_the_file_states)
{
    write_vectors();
    double allowed = strtod(metadata_of(WANT, "tolerance"), NULL) * read_array(WANT, "y.scale").values[9];
    struct array y = read_array(WANT, "y");
    y.values[9] += 0.999 * allowed;
    write_array(MINE, "y", "F64", y);
    struct command *command = expect_exit(linear("--input", WANT, "--check", MINE), 0);
    expect_json(command, "golden.outputs.0.status", "agrees");
    expect(fabs(number_at(command->json, "golden.outputs.0.worst_error") / 2.9e-6 - 0.999) < 1e-6);

    y.values[9] += 0.002 * allowed;
    write_array(MINE, "y", "F64", y);
    command = linear("--input", WANT, "--check", MINE);
    expect_refusal(command, 1, "different", "at [1, 2]");
    expect_contains(json_text(command->json, "findings.1.advice"), "say so with --precision");
    expect_json(command, "verdict", "different");
    expect_json(command, "findings.1.tensor", "y");
    expect_json(command, "golden.outputs.0.first_differing", "9");
    expect_exit(linear("--input", WANT, "--check", MINE, "--tolerance", "3e-6"), 0);
    expect_exit(linear("--input", WANT, "--check", MINE, "--precision", "f16"), 0);

    y.values[4] = NAN;
    write_array(MINE, "y", "F64", y);
    command = linear("--input", WANT, "--check", MINE, "--tolerance", "1e300");
    expect_refusal(command, 1, "different", "is nan at [0, 4]");
    expect_lacks(json_text(command->json, "findings.1.advice"), "--tolerance");
    expect_lacks(linear("--input", WANT, "--check", MINE)->out, "--precision");
}

TEST(the_outputs_dtype_shows_the_precision)
{
    write_vectors();
    write_array(MINE, "y", "BF16", read_array(WANT, "y"));
    expect_json(expect_exit(linear("--input", WANT, "--check", MINE), 0), "golden.precision", "bf16");
    expect_exit(linear("--input", WANT, "--check", MINE, "--precision", "f32"), 1);

    struct model model = {0};
    add_array(&model, "x", "BF16", read_array(WANT, "x"));
    add_array(&model, "y", "F32", read_array(WANT, "y"));
    write_safetensors(MINE, &model);
    expect_json(expect_exit(linear("--tensor", "w", "--check", MINE), 0), "golden.precision", "f32");
}

TEST(a_check_finds_its_inputs)
{
    write_vectors();
    expect_exit(linear("--check", WANT), 0);
    expect_refusal(linear("--check", WANT, "--seed", "1"), 1, "different", "21 values differ");
    expect_refusal(linear("--check", WANT, "--tensor", "other"), 1, "different",
                   "has shape [3, 7], not [3, 9]");
    write_array(MINE, "y", "F32", read_array(WANT, "y"));
    expect_exit(linear("--check", MINE, "--tensor", "w", "--seed", "42", "--length", "3"), 0);
    expect_refusal(linear("--check", MINE), 2, "usage", "needs --tensor");
}

/* A y of zeros, with these members among its metadata. */
static void write_with_metadata(const char *members)
{
    write_raw_safetensors(
        MINE,
        text("{\"__metadata__\": {%s\"vectors\": \"packtool-golden-1\", \"operation\": "
             "\"linear\", \"tensor\": \"w\", \"length\": \"3\"}, \"y\": {\"dtype\": \"F32\", "
             "\"shape\": [3, 7], \"data_offsets\": [0, 84]}}",
             members),
        84);
}

TEST(metadata_stands_in_for_seeded_inputs_only)
{
    write_vectors();
    write_with_metadata("\"seed\": \"42\", ");
    expect_json(expect_exit(linear("--check", MINE), 1), "golden.parameters.seed", "42");
    write_with_metadata("");
    expect_refusal(linear("--check", MINE), 2, "bad-vectors", "they were not seeded");
    expect_refusal(linear("--check", MINE, "--input", WANT), 1, "different", "tensor y");
}

TEST(a_tolerance_that_the_user_set_is_carried_to_the_check)
{
    write_vectors();
    expect_text(metadata_of(WANT, "tolerance_origin"), "derived");
    expect_exit(linear("--input", WANT, "--tolerance", "0.25", "-o", INPUT), 0);
    struct array y = read_array(WANT, "y");
    y.values[9] += 0.2 * read_array(WANT, "y.scale").values[9];
    write_array(MINE, "y", "F32", y);
    expect_json(expect_exit(linear("--input", INPUT, "--check", MINE), 0), "golden.tolerance", "0.25");
    expect_exit(linear("--input", WANT, "--check", MINE), 1);
    expect_exit(linear("--input", INPUT, "--check", MINE, "--tolerance", "0.1"), 1);
    expect_exit(linear("--input", INPUT, "--check", MINE, "--precision", "bf16"), 1);

    static const char *const bad[] = {"inf", "nan", "-1", "1x", ""};
    for (size_t i = 0; i < COUNT(bad); i++) {
        write_with_metadata(
            text("\"seed\": \"42\", \"tolerance_origin\": \"given\", \"tolerance\": \"%s\", ", bad[i]));
        expect_refusal(linear("--check", MINE), 2, "bad-vectors", text("\"%s\" for the tolerance", bad[i]));
    }
}

TEST(a_file_without_the_result_does_not_pass)
{
    write_vectors();
    write_array(MINE, "out", "F32", read_array(WANT, "y"));
    struct command *command = linear("--input", WANT, "--check", MINE);
    expect_refusal(command, 1, "different", "tensor y is not there");
    expect_contains(command->out, "tensor out is no input or output of linear");
    expect_json(command, "golden.outputs.0.status", "absent");
}

TEST(a_misspelt_tensor_fails_under_strict)
{
    write_vectors();
    expect_exit(linear("--check", WANT, "--strict"), 0);
    struct model mine = {0};
    struct array y = read_array(WANT, "y");
    struct tensor *result = add_tensor(&mine, "y", "F64", SHAPE(3, 7));
    memcpy(result->data, y.values, result->size);
    add_tensor(&mine, "why", "F32", SHAPE(2));
    write_safetensors(MINE, &mine);
    expect_exit(linear("--input", WANT, "--check", MINE), 0);
    expect_refusal(linear("--input", WANT, "--check", MINE, "--strict"), 2, "unknown-vector", "tensor why");
}

TEST(the_text_report)
{
    write_vectors();
    struct command *command = expect_exit(packtool("golden", PACK, "linear", "--check", WANT, "-o", MINE), 0);
    expect_contains(command->out, "2.9e-06 of each value's scale, for an engine in f32");
    expect_contains(command->out, "w [7, 160] BF16, proved");
    expect_contains(command->out, "ok: 1 output agrees; wrote " MINE);
    command = expect_exit(packtool("golden", PACK, "linear", "--check", WANT, "--seed", "1", "-o", INPUT), 1);
    expect_contains(command->out, "differs in 21, by ");
    expect_contains(command->out, "different: 1 error\n");
    expect_contains(command->err, "tensor y is ");
    expect_text(metadata_of(INPUT, "seed"), "1");
    command = packtool("golden", PACK, "linear", "--check", WANT, "--tensor", "other");
    expect_contains(command->out, "differs in its shape\n");
}

TEST(no_input_is_replaced)
{
    write_vectors();
    struct bytes before = read_file(WANT);
    expect_refusal(linear("--tensor", "w", "-o", WANT), 4, "output-exists", WANT);
    expect_exit(linear("--input", WANT, "-o", WANT, "--force"), 4);
    expect_exit(linear("--check", WANT, "-o", WANT, "--force"), 4);
    expect_exit(linear("--tensor", "w", "-o", PACK, "--force"), 4);
    expect_exit(linear("--tensor", "none", "-o", WANT, "--force"), 2);
    expect_bytes(read_file(WANT), before);
    expect_text(list_files("."), PACK " " WANT);
}

TEST(usage_errors_come_before_the_pack_is_opened)
{
    static const struct {
        const char *arguments[7], *says;
    } rows[] = {
        {{"linaer", "-o", "f"}, "no operation \"linaer\"; there are linear, "},
        {{"linear", "--tensor", "w"}, "needs -o FILE.safetensors or --check FILE"},
        {{"linear", "-o", "f", "--layer", "1"}, "linear does not take --layer"},
        {{"ple-conv", "-o", "f", "--tensor", "w"}, "ple-conv does not take --tensor"},
        {{"attention-keys", "-o", "f", "--precision", "bf16"}, "does not take --precision"},
        {{"fp8-ds-mla", "-o", "f", "--tolerance", "1"}, "does not take --tolerance"},
        {{"linear", "-o", "f", "--precision", "fp8"}, "f32, f16 or bf16"},
        {{"linear", "-o", "f", "--length", "0"}, "from 1 to 16777216"},
        {{"linear", "-o", "f", "--length", "16777217"}, "from 1 to 16777216"},
        {{"compressor", "-o", "f", "--page-entries", "0"}, "from 1 to 65536"},
        {{"compressor", "-o", "f", "--layer", "-1"}, "from 0 up"},
        {{"linear", "-o", "f", "--input", "i", "--seed", "1"}, "one source"},
        {{"ngram-ids", "-o", "f", "--tokens", "1", "--length", "1"}, "one source"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].says);
        const char *arguments[4 + COUNT(rows[i].arguments)] = {"--json", "golden", "absent"};
        memcpy(arguments + 3, rows[i].arguments, sizeof rows[i].arguments);
        expect_refusal(finish_packtool(start_packtool(arguments, NULL)), 2, "usage", rows[i].says);
    }
}

RUN(CASE(the_file_explains_itself), CASE(seeded_inputs_are_exact_in_bf16_and_follow_the_seed_alone),
    CASE(inputs_may_have_any_dtype_and_a_batch_axis), CASE(bad_inputs_are_refused_by_name),
    CASE(the_bound_is_the_one_that_the_file_states), CASE(the_outputs_dtype_shows_the_precision),
    CASE(a_check_finds_its_inputs), CASE(metadata_stands_in_for_seeded_inputs_only),
    CASE(a_tolerance_that_the_user_set_is_carried_to_the_check),
    CASE(a_file_without_the_result_does_not_pass), CASE(a_misspelt_tensor_fails_under_strict),
    CASE(the_text_report), CASE(no_input_is_replaced), CASE(usage_errors_come_before_the_pack_is_opened))
