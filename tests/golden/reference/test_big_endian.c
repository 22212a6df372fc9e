#include "golden/reference.h"
#include "tests/golden/reference/known_answers.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

struct example {
    enum pt_type type;
    float first_value;
    uint8_t block[210];
};

static void check_examples(const struct example *examples, size_t count)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        const struct pt_reference_job job = {
            .source = example->block, .type = example->type, .big_endian = true};
        float value;
        pt_reference_decode(&job, 0, 1, &value);
        if (value != example->first_value)
            fail_msg("%s gave %a, expected %a", pt_type_info(example->type)->name, value,
                     example->first_value);
    }
}

static void plain_elements_start_at_their_top_byte(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {PT_I16, -2, {0xFF, 0xFE}},
        {PT_U16, 0x0102, {0x01, 0x02}},
        {PT_F16, 0x1.004p0F, {0x3C, 0x01}},
        {PT_BF16, -2.5F, {0xC0, 0x20}},
        {PT_I32, -0x0102, {0xFF, 0xFF, 0xFE, 0xFE}},
        {PT_U32, 0x010203, {0x00, 0x01, 0x02, 0x03}},
        {PT_F32, 0x1.020406p0F, {0x3F, 0x81, 0x02, 0x03}},
        {PT_F64, 0x1.123456p0F, {0x3F, 0xF1, 0x23, 0x45, 0x60, 0x00, 0x00, 0x00}},
        {PT_I64, -2, {0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFE}},
        {PT_U64, 0x010203p24F, {0x00, 0x00, 0x01, 0x02, 0x03, 0x00, 0x00, 0x00}},
    };
    check_examples(examples, sizeof examples / sizeof examples[0]);
}

/* In each block d is 2 (40 00), and m or dmin is 0.5 (38 00). */
static void blocks_swap_their_wide_numbers_and_nothing_else(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {PT_Q4_0, (3 - 8) * 2, {0x40, 0x00, 0x03}},
        {PT_Q4_1, 3 * 2 + 0.5F, {0x40, 0x00, 0x38, 0x00, 0x03}},
        {PT_Q5_0, (16 + 3 - 16) * 2, {0x40, 0x00, 0x00, 0x00, 0x00, 0x01, 0x03}},
        {PT_Q5_1, (16 + 3) * 2 + 0.5F, {0x40, 0x00, 0x38, 0x00, 0x00, 0x00, 0x00, 0x01, 0x03}},
        {PT_IQ4_XS, 2 * (3 * 16 + 5 - 32) * -127, {0x40, 0x00, 0x00, 0x03, 0x05}},
        {PT_Q8_0, -3 * 2, {0x40, 0x00, 0xFD}},
        {PT_Q2_K, 2 * 5 * 3 - 0.5F * 7, {0x75, [16] = 0x03, [80] = 0x40, 0x00, 0x38, 0x00}},
        {PT_Q4_K, 2 * 5 * 3 - 0.5F * 7, {0x40, 0x00, 0x38, 0x00, 0x05, [8] = 0x07, [16] = 0x03}},
        {PT_Q6_K, 2 * 5 * (3 - 32), {0x03, [192] = 0x05, [208] = 0x40, 0x00}},
        {PT_MXFP4, 1.5F * 4, {127 + 2, 0x03}},
    };
    check_examples(examples, sizeof examples / sizeof examples[0]);
}

static void reverse(uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size / 2; i++) {
        uint8_t byte = bytes[i];
        bytes[i] = bytes[size - 1 - i];
        bytes[size - 1 - i] = byte;
    }
}

static uint64_t big_endian_digest(const struct pt_known_answer *answer)
{
    const struct pt_type_info *info = pt_type_info(answer->type);
    uint8_t *input = known_answer_input(answer);
    float *values = calloc(known_answer_elements(answer), sizeof *values);
    assert_true(input && values);
    for (size_t block = 0; block < answer->blocks; block++) {
        uint8_t *numbers = input + block * answer->block_bytes + info->big_endian.offset;
        for (size_t i = 0; i < info->big_endian.count; i++)
            reverse(numbers + i * info->big_endian.width, info->big_endian.width);
        if (info->big_endian.word_offset)
            reverse(input + block * answer->block_bytes + info->big_endian.word_offset, 4);
    }
    const struct pt_reference_job job = {.source = input, .type = answer->type, .big_endian = true};
    pt_reference_decode(&job, 0, known_answer_elements(answer), values);
    uint64_t digest = known_answer_digest(values, known_answer_elements(answer));
    free(values);
    free(input);
    return digest;
}

/* The reference never reads the table's offsets, so this checks each against the other. */
static void swapping_as_the_type_table_says_keeps_the_known_answers(void **state)
{
    (void)state;
    for (size_t i = 0; i < PT_KNOWN_ANSWER_COUNT; i++) {
        const struct pt_known_answer *answer = &pt_known_answers[i];
        const struct pt_type_info *info = pt_type_info(answer->type);
        if (info->big_endian.known && big_endian_digest(answer) != answer->digest)
            fail_msg("%s decodes differently when big-endian", info->name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_elements_start_at_their_top_byte),
        cmocka_unit_test(blocks_swap_their_wide_numbers_and_nothing_else),
        cmocka_unit_test(swapping_as_the_type_table_says_keeps_the_known_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
