#include "golden/reference.h"
#include "tests/golden/reference/known_answers.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* The caller frees the result. */
static float *decode_known_input(const struct pt_known_answer *answer)
{
    uint8_t *input = known_answer_input(answer);
    float *values = calloc(known_answer_elements(answer), sizeof *values);
    assert_true(input && values);
    const struct pt_reference_job job = {.source = input, .type = answer->type};
    pt_reference_decode(&job, 0, known_answer_elements(answer), values);
    free(input);
    return values;
}

static uint32_t decoded_bits(enum pt_type type, uint64_t element)
{
    uint8_t source[8];
    for (unsigned i = 0; i < sizeof source; i++)
        source[i] = (uint8_t)(element >> 8 * i);
    const struct pt_reference_job job = {.source = source, .type = type};
    float value;
    pt_reference_decode(&job, 0, 1, &value);
    return bits_of(value);
}

static void every_type_matches_its_oracle(void **state)
{
    (void)state;
    int mismatches = 0;
    for (size_t i = 0; i < PT_KNOWN_ANSWER_COUNT; i++) {
        const struct pt_known_answer *answer = &pt_known_answers[i];
        float *values = decode_known_input(answer);
        if (known_answer_digest(values, known_answer_elements(answer)) != answer->digest) {
            print_error("%s differs from %s\n", pt_type_info(answer->type)->name, answer->oracle);
            mismatches++;
        }
        free(values);
    }
    assert_int_equal(mismatches, 0);
}

static void no_decodable_type_lacks_an_answer(void **state)
{
    (void)state;
    for (enum pt_type type = 0; type < PT_TYPE_COUNT; type++) {
        if (pt_type_info(type)->type_class != PT_CLASS_NO_FLOAT32 && !pt_is_chunk_group(type) &&
            !known_answer_for(type))
            fail_msg("%s has no known answer", pt_type_info(type)->name);
    }
}

static void type_table_has_the_oracles_block_sizes(void **state)
{
    (void)state;
    for (size_t i = 0; i < PT_KNOWN_ANSWER_COUNT; i++) {
        const struct pt_known_answer *answer = &pt_known_answers[i];
        const struct pt_type_info *info = pt_type_info(answer->type);
        if (info->block_elements != answer->block_elements || info->block_bytes != answer->block_bytes)
            fail_msg("%s has another block size in %s", info->name, answer->oracle);
    }
}

/* The digest takes all NaNs as one, so it cannot see this. */
static void every_nan_is_canonical(void **state)
{
    (void)state;
    size_t nans = 0, others = 0;
    for (size_t i = 0; i < PT_KNOWN_ANSWER_COUNT; i++) {
        float *values = decode_known_input(&pt_known_answers[i]);
        for (size_t j = 0; j < known_answer_elements(&pt_known_answers[i]); j++) {
            if (bits_of(values[j]) == 0x7FC00000)
                nans++;
            else if (isnan(values[j]))
                others++;
        }
        free(values);
    }
    assert_true(nans > 0);
    assert_int_equal(others, 0);
}

/* Random 64-bit numbers all but never fall on a tie, or so near one that rounding twice shows. */
static void wide_numbers_round_once_to_nearest_even(void **state)
{
    (void)state;
    assert_int_equal(decoded_bits(PT_I64, 0x1000001000000000), bits_of(0x1p60F));
    assert_int_equal(decoded_bits(PT_I64, 0x1000001000000001), bits_of(0x1.000002p60F));
    assert_int_equal(decoded_bits(PT_I64, 0x1000003000000000), bits_of(0x1.000004p60F));
    assert_int_equal(decoded_bits(PT_I64, 0x8000000000000000), bits_of(-0x1p63F));
    assert_int_equal(decoded_bits(PT_U64, 0x8000008000000000), bits_of(0x1p63F));
    assert_int_equal(decoded_bits(PT_U64, 0x8000008000000001), bits_of(0x1.000002p63F));
    assert_int_equal(decoded_bits(PT_U64, UINT64_MAX), bits_of(0x1p64F));
    assert_int_equal(decoded_bits(PT_F64, 0x3FF0000010000000), bits_of(1.0F));
    assert_int_equal(decoded_bits(PT_F64, 0x3FF0000010000001), bits_of(0x1.000002p0F));
    assert_int_equal(decoded_bits(PT_F64, 0x3FF0000030000000), bits_of(0x1.000004p0F));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_matches_its_oracle),
        cmocka_unit_test(no_decodable_type_lacks_an_answer),
        cmocka_unit_test(type_table_has_the_oracles_block_sizes),
        cmocka_unit_test(every_nan_is_canonical),
        cmocka_unit_test(wide_numbers_round_once_to_nearest_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
