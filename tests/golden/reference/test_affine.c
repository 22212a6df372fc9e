#include "golden/reference.h"
#include "tests/golden/reference/known_tiles.h"

#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { MAX_TILE_BYTES = 51456 };

static float from_bf16(uint16_t bits)
{
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

static void store16(uint8_t *at, uint16_t value)
{
    at[0] = (uint8_t)value;
    at[1] = (uint8_t)(value >> 8);
}

static void encode_row(const struct known_tiles *known, size_t row, size_t up, uint8_t *tiles)
{
    uint8_t *tile = tiles + row / 64 * (known->bytes / 2);
    size_t g = known->group, half = row % 64 / 32, slot = 32 * up + row % 32, shift = 4 * (slot % 2);
    size_t code_bytes = g * (known->fused ? 32 : 16);
    if (g == 128)
        store16(tile + half * known->cell + 2 * slot, known_bias_bits(row, up));
    for (size_t b = 0; b < KNOWN_COLUMNS / g; b++) {
        uint8_t *cell = tile + known->lead + (2 * b + half) * known->cell;
        for (size_t c = 0; c < g; c++)
            cell[slot / 8 * 4 * g + 4 * c + slot % 8 / 2] |=
                (uint8_t)(known_code(row, b * g + c, up) << shift);
        cell[code_bytes + slot / 2] |= (uint8_t)(known_zero(row, b, up) << shift);
        store16(cell + code_bytes + 64 + 2 * slot, known_scale_bits(row, b, up));
    }
}

/* The checksum vouches for the bytes, and so for this file's encoder. */
static struct pt_reference_job known_job(const struct known_tiles *known, uint8_t *tiles)
{
    memset(tiles, 0, known->bytes);
    for (size_t up = 0; up <= known->fused; up++) {
        for (size_t row = 0; row < KNOWN_ROWS; row++)
            encode_row(known, row, up, tiles);
    }
    assert_int_equal(known_crc32(tiles, known->bytes), known->crc32);
    return (struct pt_reference_job){.source = tiles,
                                     .order = PT_REFERENCE_TILE_WEIGHTS,
                                     .rows = KNOWN_ROWS,
                                     .columns = KNOWN_COLUMNS,
                                     .group = known->group,
                                     .fused = known->fused,
                                     .up = known->fused};
}

static float value_at(const struct pt_reference_job *job, uint64_t index)
{
    float value;
    pt_reference_decode(job, index, 1, &value);
    return value;
}

static void known_weight_needs_only_its_four_bytes(void **state)
{
    (void)state;
    for (const struct known_tiles *known = known_tiles; known < known_tiles + KNOWN_TILE_KINDS; known++) {
        uint8_t tiles[MAX_TILE_BYTES], bare[MAX_TILE_BYTES] = {0};
        struct pt_reference_job job = known_job(known, tiles);
        bare[known->code_at] = tiles[known->code_at];
        bare[known->zero_at] = tiles[known->zero_at];
        memcpy(bare + known->scale_at, tiles + known->scale_at, 2);
        job.source = bare;
        assert_true(value_at(&job, KNOWN_ROW * KNOWN_COLUMNS + KNOWN_COLUMN) == known->weight);
    }
}

static void every_tile_weight_follows_the_formulas(void **state)
{
    (void)state;
    for (const struct known_tiles *known = known_tiles; known < known_tiles + KNOWN_TILE_KINDS; known++) {
        uint8_t tiles[MAX_TILE_BYTES];
        struct pt_reference_job job = known_job(known, tiles);
        for (size_t up = 0; up <= known->fused; up++) {
            job.up = up;
            for (size_t i = 0; i < (size_t)KNOWN_ROWS * KNOWN_COLUMNS; i++) {
                size_t row = i / KNOWN_COLUMNS, column = i % KNOWN_COLUMNS, group = column / known->group;
                int steps = known_code(row, column, up) - known_zero(row, group, up);
                assert_true(value_at(&job, i) == (float)steps * from_bf16(known_scale_bits(row, group, up)));
            }
        }
    }
}

static void every_tile_bias_follows_the_formula(void **state)
{
    (void)state;
    for (const struct known_tiles *known = known_tiles; known->group == 128; known++) {
        uint8_t tiles[MAX_TILE_BYTES];
        struct pt_reference_job job = known_job(known, tiles);
        job.order = PT_REFERENCE_TILE_BIAS;
        for (size_t up = 0; up <= known->fused; up++) {
            job.up = up;
            for (size_t row = 0; row < KNOWN_ROWS; row++)
                assert_true(value_at(&job, row) == from_bf16(known_bias_bits(row, up)));
        }
    }
}

/* Two rows of nine columns in groups of four, so that codes and zero points both need padding (0xE).
 * The scales are 1, -2, 0.5 and 4, 0, 8. */
enum { ROWS = 2, COLUMNS = 9, GROUP = 4 };
static const uint8_t nbits_codes[] = {0x10, 0xF2, 0x54, 0x76, 0xE9, 0xEE, 0x3F, 0x80, 0x11, 0xF1, 0xE0, 0xEE};
static const uint8_t f16_scales[] = {0, 0x3C, 0, 0xC0, 0, 0x38, 0, 0x44, 0, 0, 0, 0x48};
static const float with_zero_points[] = {-1, 0,  1, 14, 4,     2,     -0.0F, -2, -3,
                                         60, 12, 0, 32, -0.0F, -0.0F, -0.0F, 0,  -72};

static void assert_decodes_to(struct pt_reference_job job, const float *expected)
{
    float values[ROWS * COLUMNS];
    job.rows = ROWS;
    job.columns = COLUMNS;
    job.group = GROUP;
    pt_reference_decode(&job, 0, ROWS * COLUMNS, values);
    assert_memory_equal(values, expected, sizeof values);
}

static void nbits_rows_are_padded_for_every_type_of_scale(void **state)
{
    (void)state;
    static const uint8_t zeros[] = {0x61, 0xEF, 0x20, 0xE9};
    static const uint8_t bf16_scales[] = {0x80, 0x3F, 0, 0xC0, 0, 0x3F, 0x80, 0x40, 0, 0, 0, 0x41};
    uint8_t f32_scales[2 * sizeof bf16_scales] = {0};
    for (size_t i = 0; i < sizeof bf16_scales; i += 2)
        memcpy(f32_scales + 2 * i + 2, bf16_scales + i, 2);
    const uint8_t *scales[] = {f16_scales, bf16_scales, f32_scales};
    const enum pt_type types[] = {PT_F16, PT_BF16, PT_F32};
    for (size_t i = 0; i < 3; i++) {
        const struct pt_reference_job job = {.source = nbits_codes,
                                             .type = types[i],
                                             .order = PT_REFERENCE_NBITS,
                                             .scales = scales[i],
                                             .zeros = zeros};
        assert_decodes_to(job, with_zero_points);
    }
}

static void nbits_zero_points_default_to_eight(void **state)
{
    (void)state;
    static const float expected[] = {-8, -7,  -6,  7, 8,     6,     4,     2, 0.5F,
                                     28, -20, -32, 0, -0.0F, -0.0F, -0.0F, 0, -64};
    const struct pt_reference_job job = {
        .source = nbits_codes, .type = PT_F16, .order = PT_REFERENCE_NBITS, .scales = f16_scales};
    assert_decodes_to(job, expected);
}

static void planes_are_padded_only_to_whole_bytes(void **state)
{
    (void)state;
    static const uint8_t codes[] = {0x10, 0xF2, 0x54, 0x76, 0xE9, 0x3F, 0x80, 0x11, 0xF1, 0xE0};
    static const uint8_t zeros[] = {1, 6, 15, 0, 2, 9};
    const struct pt_reference_job job = {.source = codes,
                                         .type = PT_F16,
                                         .order = PT_REFERENCE_AFFINE_PLANES,
                                         .scales = f16_scales,
                                         .zeros = zeros};
    assert_decodes_to(job, with_zero_points);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_weight_needs_only_its_four_bytes),
        cmocka_unit_test(every_tile_weight_follows_the_formulas),
        cmocka_unit_test(every_tile_bias_follows_the_formula),
        cmocka_unit_test(nbits_rows_are_padded_for_every_type_of_scale),
        cmocka_unit_test(nbits_zero_points_default_to_eight),
        cmocka_unit_test(planes_are_padded_only_to_whole_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
