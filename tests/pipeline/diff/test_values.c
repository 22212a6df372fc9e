/* What diff finds of one tensor. */
#include <math.h>

#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/pipeline/diff/fixtures.h"

TEST(the_three_figures_take_a_as_the_reference)
{
    struct model a = {0};
    struct model b = {0};
    add_floats(&a, "w", 3, 0, 0, 0, 0, 0, 0, 0, 4);
    add_floats(&b, "w", 6, 0, 0, 0, 0, 0, 0, 2, 3);
    struct command *command = expect_exit(diff_models(&a, &b), 1);
    expect_json(command, "verdict", "different");
    expect_json(command, "findings.2.code", "different");
    expect_json(command, WORST "status", "different");
    expect_json(command, WORST "differing_values", "3");
    expect_near(command, WORST "relative_rms", sqrt(14) / 5);
    expect_near(command, WORST "largest_error", 3);
    expect_near(command, WORST "cosine", 30.0 / 35);
    expect_near(diff_json("b", "a"), WORST "relative_rms", sqrt(14) / 7);
}

TEST(the_tolerance_is_the_last_value_that_passes)
{
    struct model a = {0};
    struct model b = {0};
    add_floats(&a, "w", 4);
    add_floats(&b, "w", 5);
    write_both(&a, &b);
    struct command *command = expect_exit(diff_json("a", "b", "--tolerance", "0.25"), 0);
    expect_json(command, WORST "status", "different");
    expect_json(command, WORST "passes", "true");
    expect_json(expect_exit(diff_json("a", "b", "--tolerance", "0.2499"), 1), WORST "passes", "false");
}

TEST(identical_needs_one_type_and_the_same_bits)
{
    struct model a = {0};
    add_floats(&a, "w", 1.5F, 0);
    expect_json(expect_exit(diff_models(&a, &a), 0), WORST "status", "identical");
    struct model others[3] = {0};
    add_floats(&others[0], "w", 1.5F, -0.0F);
    ADD(&others[1], "w", "F16", uint16_t, 0x3E00, 0);
    ADD(&others[2], "w", "F64", double, 1.5, 0);
    for (size_t i = 0; i < COUNT(others); i++) {
        name_row("%zu", i);
        struct command *command = expect_exit(diff_models(&a, &others[i]), 0);
        expect_json(command, WORST "status", "equal");
        expect_json(command, WORST "relative_rms", "0");
    }
}

TEST(no_tolerance_covers_a_nan_or_a_reference_of_zeros)
{
    static const struct {
        float a, b;
        const char *says; /* NULL if they are alike */
    } rows[] = {
        {NAN, NAN, NULL},
        {NAN, -NAN, NULL},
        {INFINITY, INFINITY, NULL},
        {NAN, 1, "where a side"},
        {0, INFINITY, "where a side"},
        {INFINITY, -INFINITY, "where a side"},
        {NAN, INFINITY, "where a side"},
        {0, 1e-30F, "all zero in A"},
    };
    for (size_t i = 0; i < 2 * COUNT(rows); i++) {
        name_row("%zu", i);
        float values[2][9] = {0};
        values[0][i % 2 * 8] = rows[i / 2].a; /* in the vector loop, and after it */
        values[1][i % 2 * 8] = rows[i / 2].b;
        values[0][3] = values[1][3] = isfinite(rows[i / 2].a + rows[i / 2].b) ? 0.0F : 1.0F;
        struct model a = {0};
        struct model b = {0};
        add_vector(&a, "w", "F32", 9, values[0]);
        add_vector(&b, "w", "F32", 9, values[1]);
        write_both(&a, &b);
        struct command *command =
            expect_exit(diff_json("a", "b", "--tolerance", "1e300"), rows[i / 2].says != NULL);
        expect_json(command, WORST "relative_rms", rows[i / 2].says ? "null" : "0");
        expect_contains(json_text(command->json, "findings"),
                        rows[i / 2].says ? rows[i / 2].says : "non-finite");
    }
}

TEST(a_nan_on_both_sides_hides_no_other_difference)
{
    struct model a = {0};
    struct model b = {0};
    add_floats(&a, "w", NAN, 2, 0, 0, 0, 0, 0, 0);
    add_floats(&b, "w", NAN, 3, 0, 0, 0, 0, 0, 0);
    expect_near(expect_exit(diff_models(&a, &b), 1), WORST "relative_rms", 0.5);
}

TEST(what_float32_would_round_is_compared_exactly)
{
    struct model models[14] = {0};
    ADD(&models[0], "w", "I32", int32_t, -1, 16777216);
    ADD(&models[1], "w", "I32", int32_t, -1, 16777217);
    ADD(&models[2], "w", "I64", int64_t, INT64_MIN);
    ADD(&models[3], "w", "I64", int64_t, INT64_MIN + 1);
    ADD(&models[4], "w", "U64", uint64_t, UINT64_MAX);
    ADD(&models[5], "w", "U64", uint64_t, UINT64_MAX - 1);
    ADD(&models[6], "w", "F64", double, 0.1);
    add_floats(&models[7], "w", 0.1F);
    ADD(&models[8], "w", "F64", double, 1e300);
    ADD(&models[9], "w", "F64", double, 2e300);
    ADD(&models[10], "w", "U32", uint32_t, UINT32_MAX);
    ADD(&models[11], "w", "I32", int32_t, -1);
    ADD(&models[12], "w", "F64", double, 1, 1e-300);
    ADD(&models[13], "w", "F64", double, 1, 0);
    const double errors[] = {1, 1, 1, (double)0.1F - 0.1, 1e300, 0x1p32, 1e-300};
    for (size_t i = 0; i < COUNT(errors); i++) {
        name_row("%zu", i);
        expect_near(expect_exit(diff_models(&models[2 * i], &models[2 * i + 1]), 1), WORST "largest_error",
                    errors[i]);
        expect_json(expect_exit(diff_json("a", "a"), 0), WORST "status", "identical");
    }
    struct model wider = {0};
    ADD(&wider, "w", "I64", int64_t, -1, 16777217);
    expect_json(expect_exit(diff_models(&models[1], &wider), 0), WORST "status", "equal");
}

TEST(what_cannot_be_decoded_is_compared_by_its_bytes_or_not_at_all)
{
    static const char *const types[] = {"C64", "F6_E2M3"};
    for (size_t i = 0; i < COUNT(types); i++) {
        name_row("%s", types[i]);
        struct model a = {0};
        struct model b = {0};
        add_tensor(&a, "w", types[i], SHAPE(3, 1000004));
        struct tensor *tensor = add_tensor(&b, "w", types[i], SHAPE(3, 1000004));
        expect_json(expect_exit(diff_models(&a, &b), 0), WORST "status", "identical");
        tensor->data[tensor->size - 1] ^= 1;
        write_both(&a, &b);
        struct command *command = expect_exit(diff_json("a", "b", "--tolerance", "9"), 1);
        expect_json(command, WORST "differing_values", "null");
        expect_contains(json_text(command->json, "findings"), "differs in its bytes");
    }
    struct model a = {0};
    struct model b = {0};
    ADD(&a, "w", "C64", uint64_t, 0);
    ADD(&b, "w", "U64", uint64_t, 0);
    struct command *command = expect_exit(diff_models(&a, &b), 3);
    expect_json(command, WORST "status", "not_compared");
    expect_contains(json_text(command->json, "findings"), "undecodable");
    add_floats(&a, "x", 1);
    expect_json(expect_exit(diff_models(&a, &b), 1), "verdict", "different");
}

TEST(shapes_and_names_must_match_and_the_worst_comes_first)
{
    struct model a = {0};
    struct model b = {0};
    static const char *const names[] = {"same", "little", "much", "empty"};
    for (size_t i = 0; i < COUNT(names); i++) {
        add_tensor(&a, names[i], "F32", SHAPE(i == 3 ? 0 : 5));
        add_tensor(&b, names[i], "F32", SHAPE(i == 3 ? 0 : 5));
    }
    scale_tensor(&b, "little", 1.25F);
    scale_tensor(&b, "much", -1);
    add_tensor(&a, "turned", "F32", SHAPE(2, 3));
    add_tensor(&b, "turned", "F32", SHAPE(3, 2));
    add_tensor(&a, "old", "F32", SCALAR);
    add_tensor(&b, "new", "F32", SCALAR);
    write_both(&a, &b);
    struct command *command = expect_exit(diff_json("a", "b", "--tolerance", "100"), 1);
    static const char *const order[] = {"turned", "old", "new", "much", "little", "empty", "same"};
    for (size_t i = 0; i < COUNT(order); i++)
        expect_json(command, text("diff.tensors.%zu.name", i), order[i]);
    expect_json(command, "diff.counts",
                "{\"identical\":2,\"equal\":0,\"not_compared\":0,\"different\":2,\"only_b\":1,\"only_a\":1,"
                "\"other_shape\":1}");
    expect_json(command, WORST "b.shape", "[3,2]");
    expect_json(command, "diff.tensors.1.b", "null");
    expect_json(command, "diff.tensors.3.cosine", "-1");
    const char *findings = json_text(command->json, "findings");
    expect_contains(findings, "turned is [2, 3] in A and [3, 2] in B");
    expect_contains(findings, "old is only in A");
    expect_contains(findings, "new is only in B");
    expect_lacks(findings, "much");
}

TEST(one_changed_value_is_found_anywhere_at_any_thread_count)
{
    enum { SIZE = 4200007 };
    struct model a = {0};
    struct model b = {0};
    add_tensor(&a, "w", "F32", SHAPE(SIZE));
    float *values = (float *)add_tensor(&b, "w", "F32", SHAPE(SIZE))->data;
    static const size_t places[] = {0, 4095, 4096, 2097151, 2097152, 4194304, SIZE - 1};
    for (size_t i = 0; i < COUNT(places); i++)
        values[places[i]] = nextafterf(values[places[i]], 9);
    for (unsigned i = 0; i < 1500; i++) {
        add_tensor(&a, text("small.%u.w", i), "BF16", SHAPE(3));
        add_tensor(&b, text("small.%u.w", i), "BF16", SHAPE(3));
    }
    write_both(&a, &b);
    struct command *one = expect_exit(diff_json("a", "b", "--threads", "1"), 1);
    expect_json(one, WORST "differing_values", "7");
    expect_json(one, "diff.counts.identical", "1500");
    expect_text(diff_json("a", "b", "--threads", "7")->out, one->out);
    expect_text(diff_json("a", "b", "--cpu", "portable")->out, one->out);
}

static void expect_equal_to(const struct model *quantised, struct weights weights)
{
    struct model plain = {0};
    struct tensor *tensor = add_tensor(&plain, "model.proj.weight", "F32", weights.shape);
    memcpy(tensor->data, weights.values, tensor->size);
    expect_json(expect_exit(diff_models(quantised, &plain), 0), WORST "status", "equal");
    ((float *)tensor->data)[shape_elements(weights.shape) - 1] += 1;
    expect_json(expect_exit(diff_models(&plain, quantised), 1), WORST "differing_values", "1");
}

TEST(quantised_weights_equal_their_values)
{
    struct model gptq = {0};
    struct affine layer =
        random_affine("seed", (struct affine){.rows = 2400, .columns = 896, .group = 128, .bits = 4});
    set_config(&gptq, "quantization_config", gptq_config(&layer, 2));
    expect_equal_to(&gptq, add_gptq(&gptq, "model.proj", &layer, 2));

    struct model exl3 = {0};
    set_config(&exl3, "quantization_config", EXL3_CONFIG);
    add_trellis(&exl3, "model.proj", (struct trellis){.rows = 2688, .columns = 896, .rate = 32});
    expect_equal_to(&exl3, trellis_weights(&exl3, "model.proj"));
}

RUN(CASE(the_three_figures_take_a_as_the_reference), CASE(the_tolerance_is_the_last_value_that_passes),
    CASE(identical_needs_one_type_and_the_same_bits), CASE(no_tolerance_covers_a_nan_or_a_reference_of_zeros),
    CASE(a_nan_on_both_sides_hides_no_other_difference), CASE(what_float32_would_round_is_compared_exactly),
    CASE(what_cannot_be_decoded_is_compared_by_its_bytes_or_not_at_all),
    CASE(shapes_and_names_must_match_and_the_worst_comes_first),
    CASE(one_changed_value_is_found_anywhere_at_any_thread_count), CASE(quantised_weights_equal_their_values))
