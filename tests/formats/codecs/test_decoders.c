/* The fast decoders of one CPU level, against the reference and against other people's decoders. */
#include "tests/formats/codecs/harness.h"
#include "tests/golden/reference/known_answers.h"

/* The output begins `lead` floats after an aligned address. Frees the blocks. */
static void compare_with_reference(const struct pt_decoders *decoders, struct blocks blocks, size_t lead)
{
    float *expected = reference_values(&blocks);
    struct output output = guarded_output(blocks.count * blocks.block_elements, lead);
    decoders->decode[blocks.type](blocks.bytes, output.values, blocks.count);
    check_output(pt_type_info(blocks.type)->name, output, expected);
    free(expected);
    free_blocks(&blocks);
}

static void every_type_with_values_has_a_decoder(void **state)
{
    const struct subject *subject = *state;
    for (int type = 0; type < PT_TYPE_COUNT; type++) {
        bool has_values = pt_type_info(type)->type_class != PT_CLASS_NO_FLOAT32 || known_answer_for(type);
        if (has_values != (subject->decoders.decode[type] != NULL))
            fail_msg("%s: %s decoder", pt_type_info(type)->name, has_values ? "no" : "an unexpected");
    }
}

/* Without this, a level that installed nothing would pass every other test. */
static void a_level_has_its_own_block_decoders(void **state)
{
    const struct subject *subject = *state;
    struct pt_decoders portable;
    pt_decoders_init(&portable, PT_CPU_PORTABLE);
    for (int type = 0; type < PT_TYPE_COUNT; type++) {
        bool is_portable = subject->decoders.decode[type] == portable.decode[type];
        if (pt_type_info(type)->type_class == PT_CLASS_GGML_BLOCK &&
            is_portable != (subject->level == PT_CPU_PORTABLE))
            fail_msg("%s: the decoder is another level's", pt_type_info(type)->name);
    }
}

static void a_level_has_its_own_float_kernels(void **state)
{
    const struct subject *subject = *state;
    struct pt_decoders portable;
    pt_decoders_init(&portable, PT_CPU_PORTABLE);
    bool is_portable = subject->level == PT_CPU_PORTABLE;
    assert_int_equal(subject->decoders.decode[PT_F16] == portable.decode[PT_F16], is_portable);
    assert_int_equal(subject->decoders.may_be_nonfinite[PT_F16] == portable.may_be_nonfinite[PT_F16],
                     is_portable);
}

static void check_known_answer(const struct pt_decoders *decoders, enum pt_type type)
{
    const struct pt_known_answer *answer = known_answer_for(type);
    assert_non_null(answer);
    uint8_t *input = known_answer_input(answer);
    assert_non_null(input);
    float *values = allocate(known_answer_elements(answer) * sizeof *values);
    decoders->decode[type](input, values, answer->blocks);
    if (known_answer_digest(values, known_answer_elements(answer)) != answer->digest)
        fail_msg("%s differs from %s", pt_type_info(type)->name, answer->oracle);
    free(values);
    free(input);
}

static void known_answers_match(void **state)
{
    for_each_type(state, check_known_answer);
}

static void check_random_blocks(const struct pt_decoders *decoders, enum pt_type type)
{
    size_t count = (1 << 19) / pt_type_info(type)->block_elements + 1;
    compare_with_reference(decoders, random_blocks(type, count, 0), 0);
}

static void random_blocks_match(void **state)
{
    for_each_type(state, check_random_blocks);
}

static void check_special_blocks(const struct pt_decoders *decoders, enum pt_type type)
{
    compare_with_reference(decoders, special_blocks(type), 0);
}

static void special_scales_match(void **state)
{
    for_each_type(state, check_special_blocks);
}

static void check_short_runs(const struct pt_decoders *decoders, enum pt_type type)
{
    size_t longest = pt_type_info(type)->type_class == PT_CLASS_GGML_BLOCK ? 9 : 131;
    for (size_t count = 0; count <= longest; count++) {
        for (size_t misalignment = 0; misalignment < 16; misalignment++)
            compare_with_reference(decoders, random_blocks(type, count, misalignment),
                                   (misalignment + count) % 8);
    }
}

static void every_length_and_alignment_matches(void **state)
{
    for_each_type(state, check_short_runs);
}

int main(int argc, char **argv)
{
    struct subject subject;
    if (!choose_subject(argc, argv, &subject))
        return 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(every_type_with_values_has_a_decoder, &subject),
        cmocka_unit_test_prestate(a_level_has_its_own_block_decoders, &subject),
        cmocka_unit_test_prestate(a_level_has_its_own_float_kernels, &subject),
        cmocka_unit_test_prestate(known_answers_match, &subject),
        cmocka_unit_test_prestate(random_blocks_match, &subject),
        cmocka_unit_test_prestate(special_scales_match, &subject),
        cmocka_unit_test_prestate(every_length_and_alignment_matches, &subject),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
