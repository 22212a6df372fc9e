/* Both decoders share the grids, so their agreement says nothing about them. */
#include "geometry/iq_grids.h"

#include <openssl/sha.h>
#include <stdint.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define ROWS_OF(grid) grid, sizeof(grid) / sizeof(grid)[0]

/* `digest` is the start of the SHA-256 of the table as row-major int8. */
static void check_grid(const uint64_t *rows, size_t row_count, size_t width, int sum, uint64_t digest)
{
    uint8_t table[2048 * 8];
    size_t size = row_count * width;
    assert_true(size <= sizeof table);
    int found_sum = 0;
    for (size_t i = 0; i < size; i++) {
        table[i] = (uint8_t)(rows[i / width] >> 8 * (i % width));
        found_sum += (int8_t)table[i];
    }
    assert_int_equal(found_sum, sum);

    uint8_t sha256[SHA256_DIGEST_LENGTH];
    assert_non_null(SHA256(table, size, sha256));
    uint64_t found_digest = 0;
    for (size_t i = 0; i < sizeof found_digest; i++)
        found_digest = found_digest << 8 | sha256[i];
    assert_int_equal(found_digest, digest);
}

static void grids_have_their_sums_and_digests(void **state)
{
    (void)state;
    static const uint64_t iq1[] = {PT_GRID_IQ1};
    static const uint64_t iq2_xxs[] = {PT_GRID_IQ2_XXS};
    static const uint64_t iq2_xs[] = {PT_GRID_IQ2_XS};
    static const uint64_t iq2_s[] = {PT_GRID_IQ2_S};
    static const uint64_t iq3_xxs[] = {PT_GRID_IQ3_XXS};
    static const uint64_t iq3_s[] = {PT_GRID_IQ3_S};
    check_grid(ROWS_OF(iq1), 8, -15, 0x07540ffc1aeaf6ad);
    check_grid(ROWS_OF(iq2_xxs), 8, 38611, 0x05826b5d3e472a3a);
    check_grid(ROWS_OF(iq2_xs), 8, 81582, 0x06e47aaca60b4dc1);
    check_grid(ROWS_OF(iq2_s), 8, 167589, 0xe1aa1473412b0552);
    check_grid(ROWS_OF(iq3_xxs), 4, 25592, 0x46e35f5a997efdee);
    check_grid(ROWS_OF(iq3_s), 4, 12748, 0xbd1af4945a1717c6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(grids_have_their_sums_and_digests)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
