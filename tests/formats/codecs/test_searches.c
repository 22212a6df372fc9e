/* The encoders that search, judged through the reference decode. scripts/bench compares their error with
 * ggml's. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/codecs/encoders.h"
#include "formats/codecs/grids.h"
#include "formats/codecs/layouts.h"
#include "formats/codecs/search/neighbours.h"
#include "golden/reference.h"
#include "tests/formats/codecs/harness.h"
#include "tests/formats/codecs/random.h"

enum { VALUES = 6 * 256 };

#define LARGEST_HALF 65504.0F

static const struct row {
    enum pt_type type;
    float most_error;      /* squared, over the squares of bell_values() */
    float lowest, highest; /* the range of a block that also holds 0, in units of the largest f16 */
    uint64_t digest;
} rows[] = {
    {PT_Q4_0, 0.0061F, -8, 8, 0xEB52DBBAA0AF03BC},
    {PT_Q4_1, 0.0047F, -1, 15, 0x467C974CC4E8B6F4},
    {PT_SIGNED_GROUP, 0.0061F, -8, 8, 0x5C69A568A60C486A},
    {PT_AFFINE_GROUP, 0.0047F, -1, 15, 0x922CDE2D031AD98A},
    {PT_FLOAT32_GROUP, 0.0047F, -1, 15, 0x48FCF0AB0230BEA2},
    {PT_Q5_0, 0.0015F, -16, 16, 0xFADAE129EDAD9E84},
    {PT_Q5_1, 0.0011F, -1, 31, 0xA029D6D289C66422},
    {PT_IQ4_NL, 0.0053F, -127, 127, 0x6914F5170CE328A8},
    {PT_Q2_K, 0.067F, -15, 15 * 3, 0xE06C1851DCE87F86},
    {PT_Q3_K, 0.0194F, -32 * 4, 32 * 4, 0xAC04BB2F0628448B},
    {PT_Q4_K, 0.0048F, -63, 63 * 15, 0xC27C891079CF3DCB},
    {PT_Q5_K, 0.00118F, -63, 63 * 31, 0xEB16336890372518},
    {PT_Q6_K, 0.00026F, -128 * 32, 128 * 32, 0x7898C091579E685B},
    {PT_IQ4_XS, 0.0054F, -32 * 127, 32 * 127, 0xE1A3962EFC2C8D17},
    {PT_IQ3_XXS, 0.0312F, -31 * 15.5F, 31 * 15.5F, 0x3374864D4E44B549},
    {PT_IQ3_S, 0.0159F, -31 * 15, 31 * 15, 0x0D9561D6F43DC80F},
};

#define ROWS_END (rows + sizeof rows / sizeof *rows)

static const struct pt_emphasis no_emphasis;

static pt_search_fn *search_at(enum pt_cpu_level level, enum pt_type type)
{
    struct pt_encoders encoders;
    pt_encoders_init(&encoders, level);
    return encoders.search[type];
}

static pt_search_fn *search_of(void **state, const struct row *row)
{
    return search_at(((const struct subject *)*state)->level, row->type);
}

static size_t blocks_in(const struct row *row, size_t values)
{
    return values / pt_type_info(row->type)->block_elements;
}

static size_t bytes_of(const struct row *row, size_t values)
{
    return blocks_in(row, values) * pt_type_info(row->type)->block_bytes;
}

/* No file holds q4nx's groups, so the reference does not know them. */
static float group_value(enum pt_type type, const uint8_t *block, size_t index)
{
    size_t width = type == PT_FLOAT32_GROUP ? 4 : 2;
    float factors[2] = {0};
    for (size_t i = 0; i < 2; i++)
        memcpy((uint8_t *)&factors[i] + sizeof(float) - width, block + i * width, width);
    int code = block[pt_type_info(type)->block_bytes - 16 + index % 16] >> index / 16 * 4 & 15;
    return type == PT_SIGNED_GROUP ? (float)(code - 8) * factors[0] : (float)code * factors[0] + factors[1];
}

static void decode(const struct row *row, const uint8_t *bytes, size_t count, float *values)
{
    if (!pt_is_chunk_group(row->type))
        pt_reference_decode(&(struct pt_reference_job){.source = bytes, .type = row->type}, 0, count, values);
    for (size_t i = 0; pt_is_chunk_group(row->type) && i < count; i++)
        values[i] = group_value(row->type, bytes + bytes_of(row, i), i % 32);
}

static void round_trip(void **state, const struct row *row, const float *values, struct pt_emphasis emphasis,
                       size_t count, float *decoded)
{
    uint8_t bytes[VALUES];
    assert_true(search_of(state, row)(values, emphasis, bytes, blocks_in(row, count)));
    decode(row, bytes, count, decoded);
    float fast[VALUES];
    ((const struct subject *)*state)->decoders.decode[row->type](bytes, fast, blocks_in(row, count));
    assert_memory_equal(fast, decoded, count * sizeof *fast);
}

/* The squared error over the sum of squares. `weights` may be NULL. */
static double relative_error(const float *values, const float *decoded, const float *weights, size_t count)
{
    double error = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
        double weight = weights ? weights[i] : 1;
        double difference = (double)values[i] - decoded[i];
        error += weight * difference * difference;
        squares += weight * values[i] * values[i];
    }
    return error / squares;
}

static void expect_at_most(const struct row *row, double found, double most)
{
    if (!(found <= most))
        fail_msg("%s: %g is more than %g", pt_type_info(row->type)->name, found, most);
}

/* Each is a sum of four uniform numbers. Their deviation is about 2^exponent. */
static void bell_values(uint64_t seed, int exponent, float *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t random = known_answer_splitmix64(&seed);
        int sum =
            (int16_t)random + (int16_t)(random >> 16) + (int16_t)(random >> 32) + (int16_t)(random >> 48);
        values[i] = ldexpf((float)sum, exponent - 15);
    }
}

/* Powers of two, from 2^least to 2^most. */
static void random_importance(uint64_t seed, int least, int most, float *importance, size_t count)
{
    for (size_t i = 0; i < count; i++)
        importance[i] =
            ldexpf(1, least + (int)(known_answer_splitmix64(&seed) % (uint64_t)(most - least + 1)));
}

/* Each run of 16 or 32 values is of one kind, and each 256 have a size of their own, from subnormal up. */
static void awkward_values(uint64_t seed, float values[VALUES])
{
    static const int exponents[] = {-140, -70, -41, -27, -23, -18, -12, -6, 0, 9};
    size_t run = 16 << seed % 2;
    int exponent = 0;
    for (size_t first = 0; first < VALUES; first += run) {
        uint64_t random = known_answer_splitmix64(&seed);
        if (first % 256 == 0)
            exponent = exponents[(random >> 32) % (sizeof exponents / sizeof *exponents)];
        float *group = values + first;
        bell_values(random, exponent - (random >> 8 & 3 ? 0 : (int)(random >> 16 & 15)), group, run);
        float head = group[0];
        for (size_t i = 0; i < run; i++) {
            const float kinds[] = {group[i],          group[i] * 0,         head,
                                   fabsf(group[i]),   -fabsf(group[i]),     i % 2 ? head : -head,
                                   i == 5 ? head : 0, head + group[i] / 512};
            group[i] = kinds[random % 8];
        }
    }
}

static void a_level_has_its_own_searches(void **state)
{
    bool is_portable = ((const struct subject *)*state)->level == PT_CPU_PORTABLE;
    for (const struct row *row = rows; row < ROWS_END; row++)
        assert_int_equal(search_of(state, row) == search_at(PT_CPU_PORTABLE, row->type), is_portable);
}

/* Every level, compiler and architecture must give these. A change to the search changes them. */
static void the_bytes_are_pinned(void **state)
{
    bool all_match = true;
    for (const struct row *row = rows; row < ROWS_END; row++) {
        uint64_t digest = 0;
        for (uint64_t round = 0; round < 12; round++) {
            float values[VALUES], importance[VALUES];
            uint8_t bytes[VALUES];
            if (round < 4)
                bell_values(round, -5, values, VALUES);
            else
                awkward_values(round, values);
            random_importance(round, round < 8 ? -3 : -14, round < 8 ? 4 : 24, importance, VALUES);
            struct pt_emphasis emphasis = {round % 4 < 2 ? importance : NULL, round % 3 == 0};
            assert_true(search_of(state, row)(values, emphasis, bytes, blocks_in(row, VALUES)));
            for (size_t i = 0; i < bytes_of(row, VALUES); i++)
                digest = (digest ^ bytes[i]) * UINT64_C(0x100000001B3);
        }
        if (digest != row->digest)
            print_error("%s has the digest 0x%016llX\n", pt_type_info(row->type)->name,
                        (unsigned long long)digest);
        all_match &= digest == row->digest;
    }
    assert_true(all_match);
}

static void the_error_is_small(void **state)
{
    float values[VALUES], decoded[VALUES];
    bell_values(1, -5, values, VALUES);
    for (const struct row *row = rows; row < ROWS_END; row++) {
        round_trip(state, row, values, no_emphasis, VALUES, decoded);
        expect_at_most(row, relative_error(values, decoded, NULL, VALUES), row->most_error);
    }
}

static void importance_steers_the_error(void **state)
{
    float values[VALUES], importance[VALUES], plain[VALUES], steered[VALUES];
    bell_values(2, -5, values, VALUES);
    for (size_t i = 0; i < VALUES; i++)
        importance[i] = i % 13 == 0 ? 100 : 1;
    for (const struct row *row = rows; row < ROWS_END; row++) {
        round_trip(state, row, values, no_emphasis, VALUES, plain);
        round_trip(state, row, values, (struct pt_emphasis){.importance = importance}, VALUES, steered);
        expect_at_most(row, relative_error(values, steered, importance, VALUES),
                       0.6 * relative_error(values, plain, importance, VALUES));
    }
}

/* The weights that the flag stands for give nearly the same error, and no weights give more. */
static void large_values_can_be_favoured(void **state)
{
    float values[VALUES], weights[VALUES], plain[VALUES], favoured[VALUES], weighted[VALUES];
    bell_values(3, -5, values, VALUES);
    for (size_t i = 0; i < VALUES; i += 37)
        values[i] *= 4;
    for (const struct row *row = rows; row < ROWS_END; row++) {
        size_t length = pt_type_info(row->type)->block_elements;
        for (size_t first = 0; first < VALUES; first += length) {
            float squares = 0;
            for (size_t i = first; i < first + length; i++)
                squares += values[i] * values[i];
            for (size_t i = first; i < first + length; i++)
                weights[i] = sqrtf(2 + values[i] * values[i] * (float)length / squares);
        }
        round_trip(state, row, values, no_emphasis, VALUES, plain);
        round_trip(state, row, values, (struct pt_emphasis){.favours_large = true}, VALUES, favoured);
        round_trip(state, row, values, (struct pt_emphasis){.importance = weights}, VALUES, weighted);
        expect_at_most(row, relative_error(weighted, favoured, NULL, VALUES),
                       0.01 * relative_error(weighted, plain, NULL, VALUES));
    }
}

static void decoded_values_come_back_nearly_unchanged(void **state)
{
    float values[VALUES], once[VALUES], twice[VALUES];
    bell_values(4, -5, values, VALUES);
    for (const struct row *row = rows; row < ROWS_END; row++) {
        round_trip(state, row, values, no_emphasis, VALUES, once);
        round_trip(state, row, once, no_emphasis, VALUES, twice);
        expect_at_most(row, relative_error(once, twice, NULL, VALUES), 0.05 * row->most_error);
    }
}

/* Values all over the range of IQ4_NL's levels, so that the estimate of their index is tried everywhere. */
static void iq4_takes_the_nearest_level(void **state)
{
    const struct row row = {.type = PT_IQ4_NL};
    float values[VALUES], decoded[VALUES];
    uint8_t bytes[VALUES];
    for (size_t i = 0; i < VALUES; i++)
        values[i] = (float)(i * 337 % VALUES) - 800;
    assert_true(search_of(state, &row)(values, no_emphasis, bytes, VALUES / 32));
    decode(&row, bytes, VALUES, decoded);
    for (size_t i = 0; i < VALUES; i++) {
        float d = half_to_float(load_u16(bytes + i / 32 * IQ4_NL_BYTES));
        for (size_t code = 0; code < 16; code++)
            assert_true(fabsf(values[i] - decoded[i]) <=
                        fabsf(values[i] - d * (float)iq4_levels[code]) + 1e-3F);
    }
}

/* Each run ends where its allocation does, and starts at no multiple of a vector's size. */
static void a_block_depends_on_no_other(void **state)
{
    float values[VALUES], importance[VALUES];
    awkward_values(5, values);
    bell_values(5, 0, values, VALUES / 2);
    random_importance(5, -6, 6, importance, VALUES);
    for (const struct row *row = rows; row < ROWS_END; row++) {
        uint8_t whole[VALUES];
        assert_true(search_of(state, row)(values, (struct pt_emphasis){importance, true}, whole,
                                          blocks_in(row, VALUES)));
        size_t length = pt_type_info(row->type)->block_elements;
        for (size_t first = 0, count = 0; first + count <= VALUES; first += count, count += length) {
            float *some_values = allocate((1 + count) * sizeof(float));
            float *some_importance = allocate((3 + count) * sizeof(float));
            uint8_t *bytes = allocate(1 + bytes_of(row, count));
            memcpy(some_values + 1, values + first, count * sizeof(float));
            memcpy(some_importance + 3, importance + first, count * sizeof(float));
            assert_true(search_of(state, row)(
                some_values + 1, (struct pt_emphasis){some_importance + 3, true}, bytes + 1, count / length));
            assert_memory_equal(bytes + 1, whole + bytes_of(row, first), bytes_of(row, count));
            free(some_values);
            free(some_importance);
            free(bytes);
        }
    }
}

static void a_group_decodes_with_the_least_scales(void **state)
{
    for (const struct row *row = rows; row < ROWS_END; row++) {
        for (unsigned bits = 1; pt_is_chunk_group(row->type) && bits < 0x2000; bits += 37) {
            uint8_t block[FLOAT32_GROUP_BYTES];
            for (size_t i = 0; i < sizeof block; i++)
                block[i] = (uint8_t)(i < FLOAT32_GROUP_CODES ? bits >> i % 2 * 8 : i * 29);
            float expected[32], fast[32];
            decode(row, block, 32, expected);
            ((const struct subject *)*state)->decoders.decode[row->type](block, fast, 1);
            assert_memory_equal(fast, expected, sizeof fast);
        }
    }
}

static void zeros_and_constants_are_kept(void **state)
{
    const float constants[] = {0, -0.0F, 1, -1, 0.0123F, -345.6F};
    float values[VALUES], decoded[VALUES];
    for (size_t i = 0; i < VALUES; i++)
        values[i] = constants[i / 256];
    for (const struct row *row = rows; row < ROWS_END; row++) {
        for (int favours_large = 0; favours_large < 2; favours_large++) {
            round_trip(state, row, values, (struct pt_emphasis){.favours_large = favours_large}, VALUES,
                       decoded);
            for (size_t i = 0; i < VALUES; i++)
                expect_at_most(row, fabsf(decoded[i] - values[i]),
                               fabsf(values[i]) / (pt_is_chunk_group(row->type) ? 256.0F : 1000.0F));
        }
    }
}

/* At a deviation of 2^-16, d is subnormal in every type, and is below the least f16 in some. */
static void a_subnormal_d_loses_little(void **state)
{
    float values[VALUES], decoded[VALUES];
    for (const struct row *row = rows; row < ROWS_END; row++) {
        for (int exponent = -16; exponent < -9; exponent += 3) {
            bell_values(1, exponent, values, VALUES);
            round_trip(state, row, values, no_emphasis, VALUES, decoded);
            expect_at_most(row, relative_error(values, decoded, NULL, VALUES), 1.5 * row->most_error);
        }
        bell_values(1, -20, values, VALUES);
        round_trip(state, row, values, no_emphasis, VALUES, decoded);
        expect_at_most(row, relative_error(values, decoded, NULL, VALUES), 0.25);
    }
}

/* The small group's own step is less than half of d. */
static void a_group_beside_a_far_larger_one_is_not_lost(void **state)
{
    const struct row row = {.type = PT_Q6_K};
    float values[256], decoded[256];
    bell_values(6, 0, values, 256);
    bell_values(7, -9, values, 16);
    round_trip(state, &row, values, no_emphasis, 256, decoded);
    expect_at_most(&row, relative_error(values, decoded, NULL, 16), 0.05);
}

/* Such a group has all its values on one or two levels, and the line through those has a positive offset. */
static void a_nearly_constant_group_does_not_spoil_its_block(void **state)
{
    float values[VALUES], decoded[VALUES];
    bell_values(9, 0, values, VALUES);
    for (size_t i = 0; i < VALUES; i++)
        values[i] = i / 32 % 2 ? values[i] : 3 + values[i] / (float)(8 << i / 256);
    for (const struct row *row = rows; row < ROWS_END; row++) {
        round_trip(state, row, values, no_emphasis, VALUES, decoded);
        expect_at_most(row, relative_error(values, decoded, NULL, VALUES), row->most_error / 3);
    }
}

static void awkward_blocks_decode_no_worse_than_zeros(void **state)
{
    float values[VALUES], importance[VALUES], decoded[VALUES];
    for (uint64_t round = 0; round < 4; round++) {
        awkward_values(100 + round, values);
        random_importance(round, -14, 24, importance, VALUES);
        const float *weights = round % 4 < 2 ? importance : NULL;
        for (const struct row *row = rows; row < ROWS_END; row++) {
            round_trip(state, row, values, (struct pt_emphasis){.importance = weights}, VALUES, decoded);
            for (size_t first = 0; first < VALUES; first += 256)
                expect_at_most(
                    row,
                    relative_error(values + first, decoded + first, weights ? weights + first : NULL, 256),
                    1);
        }
    }
}

static void what_is_not_finite_or_is_huge_is_refused(void **state)
{
    const float faults[] = {NAN, INFINITY, -INFINITY, FLT_MAX, -1e15F};
    float values[VALUES];
    uint8_t bytes[VALUES];
    bell_values(8, 0, values, VALUES);
    for (const struct row *row = rows; row < ROWS_END; row++) {
        size_t count = blocks_in(row, 256) == 1 ? 512 : 256 + 96;
        for (size_t at = 0; at < count; at += 23) {
            float value = values[at];
            values[at] = faults[at % 5];
            assert_false(search_of(state, row)(values, no_emphasis, bytes, blocks_in(row, count)));
            values[at] = value;
        }
        assert_true(search_of(state, row)(values, no_emphasis, bytes, blocks_in(row, count)));
    }
}

static void the_largest_value_of_a_type_is_kept_and_the_next_refused(void **state)
{
    for (const struct row *row = rows; row < ROWS_END; row++) {
        for (int side = 0; side < 2; side++) {
            float values[256] = {0}, decoded[256];
            uint8_t bytes[256];
            values[201] = LARGEST_HALF * (side ? row->highest : row->lowest);
            round_trip(state, row, values, no_emphasis, 256, decoded);
            bool holds_zero = row->type != PT_IQ3_XXS && row->type != PT_IQ3_S;
            expect_at_most(row, relative_error(values, decoded, NULL, 256), holds_zero ? 0.01 : 0.16);
            values[201] *= 1.001F;
            assert_false(search_of(state, row)(values, no_emphasis, bytes, blocks_in(row, 256)));
        }
    }
}

/* The grids have no row of four high levels, so these need a larger d than one such value among zeros. */
static void iq3_refuses_a_run_of_values_that_no_row_reaches(void **state)
{
    const struct row iq3[] = {{.type = PT_IQ3_XXS}, {.type = PT_IQ3_S}};
    for (const struct row *row = iq3; row < iq3 + 2; row++) {
        float values[256] = {0}, decoded[256];
        uint8_t bytes[256];
        for (size_t i = 64; i < 96; i++)
            values[i] = LARGEST_HALF * 31 * 14;
        assert_false(search_of(state, row)(values, no_emphasis, bytes, 1));
        for (size_t i = 64; i < 96; i++)
            values[i] /= 3;
        round_trip(state, row, values, no_emphasis, 256, decoded);
        expect_at_most(row, relative_error(values, decoded, NULL, 256), 0.02);
    }
}

/* The 256 runs of eight values have every pattern of signs. In each, one value is the smallest, and another
 * may be by far the least important. */
static void iq3_xxs_makes_signs_even_where_it_costs_least(void **state)
{
    const struct row row = {.type = PT_IQ3_XXS};
    for (size_t first = 0; first < 256; first += 32) {
        float values[256], importance[256], plain[256], weighted[256];
        bell_values(first, -2, values, 256);
        for (size_t i = 0; i < 256; i++) {
            float size = i % 8 == i / 8 % 7 ? 0.1F : 0.5F + fabsf(values[i]);
            values[i] = (first + i / 8) >> i % 8 & 1 ? -size : size;
            importance[i] = i % 8 == i / 8 % 7 + 1 ? 0.001F : 1;
        }
        round_trip(state, &row, values, no_emphasis, 256, plain);
        round_trip(state, &row, values, (struct pt_emphasis){.importance = importance}, 256, weighted);
        for (size_t i = 0; i < 256; i++) {
            bool is_odd = __builtin_parity((unsigned)(first + i / 8));
            assert_int_equal(values[i] * plain[i] < 0, is_odd && fabsf(values[i]) < 0.5F);
            assert_int_equal(values[i] * weighted[i] < 0, is_odd && importance[i] < 1);
        }
    }
}

/* By squared distance from the cell, and then by index. A byte of the grid is `unit` times a level. */
static double row_order(const uint32_t *grid, double unit, size_t row, int cell)
{
    double distance = 0;
    for (int i = 0; i < 4; i++) {
        double miss = bit_field(grid[row], 8 * i, 8) / unit - (2 + 4 * bit_field(cell, 3 * i, 3));
        distance += miss * miss;
    }
    return 1000 * distance + (double)row;
}

static void expect_nearest_rows(const uint32_t *table, const uint32_t *grid, size_t row_count, double unit)
{
    for (int cell = 0; cell < PT_CELLS; cell += 63) {
        for (size_t place = 0; place < PT_NEIGHBOURS; place += 3) {
            uint32_t entry = table[PT_NEIGHBOURS * cell + place];
            size_t row = entry >> PT_ROW_SHIFT;
            assert_true(row < row_count);
            for (int i = 0; i < 4; i++)
                assert_true(bit_field(entry, PT_LEVEL_BITS * i, PT_LEVEL_BITS) * unit ==
                            bit_field(grid[row], 8 * i, 8));
            double order = row_order(grid, unit, row, cell);
            size_t nearer = 0;
            for (size_t other = 0; other < row_count; other++)
                nearer += row_order(grid, unit, other, cell) < order;
            assert_int_equal(nearer, place);
        }
    }
}

static void iq3_neighbours_are_the_nearest_rows_in_order(void **state)
{
    (void)state;
    expect_nearest_rows(pt_iq3_xxs_neighbours(), pt_codec_grid_iq3_xxs, 256, 2);
    expect_nearest_rows(pt_iq3_s_neighbours(), pt_codec_grid_iq3_s, 512, 0.5);
}

int main(int argc, char **argv)
{
    struct subject subject;
    if (!choose_subject(argc, argv, &subject))
        return 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_level_has_its_own_searches, &subject),
        cmocka_unit_test_prestate(the_bytes_are_pinned, &subject),
        cmocka_unit_test_prestate(the_error_is_small, &subject),
        cmocka_unit_test_prestate(importance_steers_the_error, &subject),
        cmocka_unit_test_prestate(large_values_can_be_favoured, &subject),
        cmocka_unit_test_prestate(decoded_values_come_back_nearly_unchanged, &subject),
        cmocka_unit_test_prestate(iq4_takes_the_nearest_level, &subject),
        cmocka_unit_test_prestate(a_block_depends_on_no_other, &subject),
        cmocka_unit_test_prestate(zeros_and_constants_are_kept, &subject),
        cmocka_unit_test_prestate(a_group_decodes_with_the_least_scales, &subject),
        cmocka_unit_test_prestate(a_subnormal_d_loses_little, &subject),
        cmocka_unit_test_prestate(a_group_beside_a_far_larger_one_is_not_lost, &subject),
        cmocka_unit_test_prestate(a_nearly_constant_group_does_not_spoil_its_block, &subject),
        cmocka_unit_test_prestate(awkward_blocks_decode_no_worse_than_zeros, &subject),
        cmocka_unit_test_prestate(what_is_not_finite_or_is_huge_is_refused, &subject),
        cmocka_unit_test_prestate(the_largest_value_of_a_type_is_kept_and_the_next_refused, &subject),
        cmocka_unit_test_prestate(iq3_refuses_a_run_of_values_that_no_row_reaches, &subject),
        cmocka_unit_test_prestate(iq3_xxs_makes_signs_even_where_it_costs_least, &subject),
        cmocka_unit_test_prestate(iq3_neighbours_are_the_nearest_rows_in_order, &subject),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
