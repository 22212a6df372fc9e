#include "golden/reference.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { MAX_ELEMENTS = 192, Q8_0_ELEMENTS = 32, Q8_0_BYTES = 34 };

/* Also from every later start, as a caller may begin inside a row or a block. */
static void assert_decodes_to(const struct pt_reference_job *job, const float *expected, size_t count)
{
    float values[MAX_ELEMENTS];
    for (size_t first = 0; first < count; first++) {
        pt_reference_decode(job, first, count - first, values);
        assert_memory_equal(values, expected + first, (count - first) * sizeof *values);
    }
}

/* Q8_0 blocks of scale 1, in which source element n has the value n - 128. */
static void fill_counting_blocks(uint8_t *blocks)
{
    for (size_t n = 0; n < MAX_ELEMENTS; n++) {
        uint8_t *block = blocks + n / Q8_0_ELEMENTS * Q8_0_BYTES;
        block[0] = 0x00;
        block[1] = 0x3C;
        block[2 + n % Q8_0_ELEMENTS] = (uint8_t)(n - 128);
    }
}

static void in_order_needs_no_shape(void **state)
{
    (void)state;
    uint8_t source[MAX_ELEMENTS / Q8_0_ELEMENTS * Q8_0_BYTES];
    fill_counting_blocks(source);
    float expected[MAX_ELEMENTS];
    for (int n = 0; n < MAX_ELEMENTS; n++)
        expected[n] = (float)(n - 128);
    const struct pt_reference_job job = {.source = source, .type = PT_Q8_0, .order = PT_REFERENCE_IN_ORDER};
    assert_decodes_to(&job, expected, MAX_ELEMENTS);
}

/* Heads of six rows, since with four the permutation is its own inverse. Each value is 10 * row + column. */
static void rope_rows_return_to_the_halves_of_their_head(void **state)
{
    (void)state;
    static const uint8_t source[] = {
        0,  1,  2,  3,  30,  31,  32,  33,  10, 11, 12, 13, 40,  41,  42,  43,
        20, 21, 22, 23, 50,  51,  52,  53,  60, 61, 62, 63, 90,  91,  92,  93,
        70, 71, 72, 73, 100, 101, 102, 103, 80, 81, 82, 83, 110, 111, 112, 113,
    };
    enum { ROWS = 12, COLUMNS = 4 };
    float expected[ROWS * COLUMNS];
    for (int row = 0; row < ROWS; row++) {
        for (int column = 0; column < COLUMNS; column++)
            expected[row * COLUMNS + column] = (float)(10 * row + column);
    }
    const struct pt_reference_job job = {.source = source,
                                         .type = PT_U8,
                                         .order = PT_REFERENCE_ROPE_ROWS,
                                         .rows = ROWS,
                                         .columns = COLUMNS,
                                         .head_rows = 6};
    assert_decodes_to(&job, expected, sizeof source);
}

static void transposed_source_is_columns_by_rows(void **state)
{
    (void)state;
    static const uint8_t source[] = {0, 10, 20, 1, 11, 21, 2, 12, 22, 3, 13, 23, 4, 14, 24};
    static const float expected[] = {0, 1, 2, 3, 4, 10, 11, 12, 13, 14, 20, 21, 22, 23, 24};
    const struct pt_reference_job job = {
        .source = source, .type = PT_U8, .order = PT_REFERENCE_TRANSPOSED, .rows = 3, .columns = 5};
    assert_decodes_to(&job, expected, sizeof source);
}

static void transposed_blocks_run_down_the_columns(void **state)
{
    (void)state;
    enum { ROWS = 64, COLUMNS = 3 };
    uint8_t source[MAX_ELEMENTS / Q8_0_ELEMENTS * Q8_0_BYTES];
    fill_counting_blocks(source);
    float expected[ROWS * COLUMNS];
    int next_in_source = -128;
    for (int column = 0; column < COLUMNS; column++) {
        for (int row = 0; row < ROWS; row++)
            expected[row * COLUMNS + column] = (float)next_in_source++;
    }
    const struct pt_reference_job job = {.source = source,
                                         .type = PT_Q8_0,
                                         .order = PT_REFERENCE_TRANSPOSED,
                                         .rows = ROWS,
                                         .columns = COLUMNS};
    assert_decodes_to(&job, expected, MAX_ELEMENTS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(in_order_needs_no_shape),
        cmocka_unit_test(rope_rows_return_to_the_halves_of_their_head),
        cmocka_unit_test(transposed_source_is_columns_by_rows),
        cmocka_unit_test(transposed_blocks_run_down_the_columns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
