#include "golden/reference.h"
#include "tests/formats/q4nx/builder.h"
#include "tests/golden/reference/known_tiles.h"

#include <math.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { ROWS = 64, COLUMNS = 512, ROW = 53, COLUMN = 300 };

/* A matrix given by formula, in each kind of chunk. `code_at` and `weight` are those of (ROW, COLUMN).
 * FastFlowLM's converter produces the same bytes for the first two. */
static const struct known_chunks {
    enum q4nx_kind kind;
    enum q4nx_order order;
    size_t bytes, first_code_at, code_at;
    uint32_t crc32;
    float weight;
} known_chunks[] = {
    {Q4NX_AFFINE, Q4NX_HALF_ORDER, 20480, 1024, 18786, 0x570ce3ca, 0.252197265625F},
    {Q4NX_SIGNED, Q4NX_HALF_ORDER, 20480, 1024, 18786, 0xac975033, -0.159912109375F},
    {Q4NX_INT8, Q4NX_HALF_ORDER, 34816, 512, 31429, 0x66a58c08, -2.270751953125F},
    {Q4NX_AFFINE, Q4NX_COLUMN_ORDER, 20480, 1024, 17098, 0x12b413b6, 0.252197265625F},
    {Q4NX_AFFINE_F32, Q4NX_HALF_ORDER, 24576, 2048, 22882, 0x64e2fb75, 0.252197265625F},
    {Q4NX_SHORT_SIGNED, Q4NX_COLUMN_ORDER, 18432, 512, 15050, 0x8dcfe03c, -0.159912109375F},
    {Q4NX_K, Q4NX_COLUMN_ORDER, 18944, 512, 15434, 0x7ea3d47f, 0.0978994369506836F},
    {Q4NX_INT8, Q4NX_COLUMN_ORDER, 34816, 512, 28053, 0x7558e31f, -2.270751953125F},
    {Q4NX_ZERO_POINT, Q4NX_HALF_ORDER, 20480, 1024, 18786, 0x570ce3ca, 0.3549923896789551F},
};

static float from_bf16(size_t bits)
{
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

static struct q4nx_matrix known_matrix(const struct known_chunks *known)
{
    struct q4nx_matrix matrix = q4nx_new_matrix(known->kind, ROWS, COLUMNS);
    matrix.order = known->order;
    for (size_t i = 0; i < (size_t)ROWS * COLUMNS; i++) {
        size_t n = i / COLUMNS, k = i % COLUMNS, b = k / 32, mixed = 7 * n + 13 * k + n * k / 5;
        matrix.codes[i] = (uint8_t)(known->kind == Q4NX_INT8 ? mixed % 255 - 127 : mixed % 16);
        if (known->kind == Q4NX_K) {
            matrix.scales[i / 32] = (float)((3 * n + 29 * b) % 256);
            matrix.minima[i / 32] = (float)((5 * n + 31 * b) % 256);
            matrix.block_scales[i / 256] = from_bf16(0x3800 + n + 64 * (k / 256));
            matrix.block_minima[i / 256] = from_bf16(0xB900 + n + 64 * (k / 256));
        } else {
            matrix.scales[i / 32] = from_bf16(0x3C00 + 2 * n + 17 * b);
            matrix.minima[i / 32] = known->kind == Q4NX_SIGNED ? 0 : from_bf16(0xBD00 + 3 * n + 5 * b);
        }
    }
    return matrix;
}

static struct pt_reference_job chunk_job(const struct q4nx_matrix *matrix, const uint8_t *chunks)
{
    return (struct pt_reference_job){.source = chunks,
                                     .order = PT_REFERENCE_CHUNKS,
                                     .rows = matrix->rows,
                                     .columns = matrix->columns,
                                     .chunk_bytes = (unsigned)q4nx_chunk_bytes(matrix->kind),
                                     .chunks_across = matrix->padded_columns / 256,
                                     .column_order = matrix->order == Q4NX_COLUMN_ORDER,
                                     .is_signed = matrix->kind == Q4NX_SIGNED,
                                     .float_zeros = matrix->kind == Q4NX_ZERO_POINT};
}

static float *decoded(const struct pt_reference_job *job)
{
    float *values = scratch_alloc(job->rows * job->columns * sizeof *values);
    pt_reference_decode(job, 0, job->rows * job->columns, values);
    return values;
}

static void assert_decodes_to(struct pt_reference_job job, const float *expected)
{
    assert_memory_equal(decoded(&job), expected, job.rows * job.columns * sizeof *expected);
}

/* The checksums vouch for the builder's packing, on which the other tests rest. */
static void known_matrices_pack_to_the_known_bytes(void **state)
{
    (void)state;
    static const uint8_t first_nibbles[] = {0x70, 0x5e, 0x3c, 0x1a, 0xf8, 0xd6, 0xb4, 0x92};
    for (const struct known_chunks *known = known_chunks; known < known_chunks + COUNT(known_chunks);
         known++) {
        struct q4nx_matrix matrix = known_matrix(known);
        struct bytes chunks = q4nx_pack_chunks(&matrix);
        assert_int_equal(chunks.size, known->bytes);
        assert_int_equal(known_crc32(chunks.data, chunks.size), known->crc32);
        if (known->kind != Q4NX_INT8)
            assert_memory_equal(chunks.data + known->first_code_at, first_nibbles, sizeof first_nibbles);
    }
}

static void known_chunks_give_the_known_weight(void **state)
{
    (void)state;
    for (const struct known_chunks *known = known_chunks; known < known_chunks + COUNT(known_chunks);
         known++) {
        struct q4nx_matrix matrix = known_matrix(known);
        struct pt_reference_job job = chunk_job(&matrix, q4nx_pack_chunks(&matrix).data);
        assert_true(decoded(&job)[ROW * COLUMNS + COLUMN] == known->weight);
        assert_decodes_to(job, q4nx_matrix_values(&matrix));
    }
}

static void known_offset_holds_the_code_of_one_weight(void **state)
{
    (void)state;
    for (const struct known_chunks *known = known_chunks; known < known_chunks + COUNT(known_chunks);
         known++) {
        struct q4nx_matrix matrix = known_matrix(known);
        uint8_t *chunks = q4nx_pack_chunks(&matrix).data;
        /* ROW is odd, so a 4-bit code is the high nibble. */
        chunks[known->code_at] ^= 0x10;
        matrix.codes[ROW * COLUMNS + COLUMN] ^= known->kind == Q4NX_INT8 ? 0x10 : 1;
        const float *expected = q4nx_matrix_values(&matrix);
        assert_true(expected[ROW * COLUMNS + COLUMN] != known->weight);
        assert_decodes_to(chunk_job(&matrix, chunks), expected);
    }
}

static void padded_matrix_has_the_digest_that_the_1bit_engine_publishes(void **state)
{
    (void)state;
    struct q4nx_matrix matrix = q4nx_new_matrix(Q4NX_AFFINE, 64, 384);
    for (size_t i = 0; i < matrix.rows * matrix.columns; i++) {
        size_t n = i / matrix.columns, k = i % matrix.columns, b = k / 32;
        matrix.codes[i] = (7 * n + 13 * k) % 16;
        matrix.scales[i / 32] = (float)(0.001 * (double)(b % 7 + 1));
        matrix.minima[i / 32] = (float)(-0.05 * (double)(b % 3) - 0.01 * (double)(n % 5));
    }
    struct bytes chunks = q4nx_pack_chunks(&matrix);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char hex[2 * sizeof digest + 1];
    SHA256(chunks.data, chunks.size, digest);
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    assert_string_equal(hex, "53e598e3a50452c5d2bf1a5dd384f756962172fb9645e3161b4288370aa79f60");
    assert_decodes_to(chunk_job(&matrix, chunks.data), q4nx_matrix_values(&matrix));
}

/* The grid has a spare chunk across, and the matrix ends within a group and within a band of 32 rows. */
static void every_kind_and_order_decodes_from_a_wider_grid(void **state)
{
    (void)state;
    const float *weights = q4nx_random_weights(70, 300, 1);
    for (enum q4nx_kind kind = 0; kind < Q4NX_KIND_COUNT; kind++) {
        struct q4nx_matrix matrix = q4nx_quantise(kind, weights, 70, 300);
        matrix.padded_columns = 768;
        const float *expected = q4nx_matrix_values(&matrix);
        for (matrix.order = Q4NX_HALF_ORDER; matrix.order <= Q4NX_COLUMN_ORDER; matrix.order++) {
            const uint8_t *chunks = q4nx_pack_chunks(&matrix).data;
            assert_decodes_to(chunk_job(&matrix, chunks), expected);
            struct pt_reference_job later_bands = chunk_job(&matrix, chunks + 3 * q4nx_chunk_bytes(kind));
            later_bands.rows -= 32;
            assert_decodes_to(later_bands, expected + 32 * matrix.columns);
        }
    }
}

static void quantised_weights_decode_close_to_the_originals(void **state)
{
    (void)state;
    const float *weights = q4nx_random_weights(ROWS, COLUMNS, 2);
    for (enum q4nx_kind kind = 0; kind < Q4NX_KIND_COUNT; kind++) {
        struct q4nx_matrix matrix = q4nx_quantise(kind, weights, ROWS, COLUMNS);
        struct pt_reference_job job = chunk_job(&matrix, q4nx_pack_chunks(&matrix).data);
        const float *values = decoded(&job);
        float error = 0, energy = 0;
        for (size_t i = 0; i < (size_t)ROWS * COLUMNS; i++) {
            error += (values[i] - weights[i]) * (values[i] - weights[i]);
            energy += weights[i] * weights[i];
        }
        assert_true(sqrtf(error / energy) < (kind == Q4NX_INT8 ? 0.01F : 0.1F));
    }
}

/* 3 * (1 + 2^-23) rounds to 3 + 2^-21. A fused multiply-add would leave 3 * 2^-23 instead of 2^-21. */
static void float32_product_is_rounded_before_the_sum(void **state)
{
    (void)state;
    struct q4nx_matrix matrix = q4nx_new_matrix(Q4NX_AFFINE_F32, 1, 1);
    matrix.codes[0] = 3;
    matrix.scales[0] = 1 + 0x1p-23F;
    matrix.minima[0] = -3;
    assert_decodes_to(chunk_job(&matrix, q4nx_pack_chunks(&matrix).data), (const float[]){0x1p-21F});
}

static const uint8_t *nibble_plane(const uint8_t *codes, size_t count)
{
    uint8_t *plane = scratch_alloc(count / 2);
    for (size_t i = 0; i < count / 2; i++)
        plane[i] = (uint8_t)(codes[2 * i] | codes[2 * i + 1] << 4);
    return plane;
}

static const uint8_t *byte_plane(const float *numbers, size_t count)
{
    uint8_t *plane = scratch_alloc(count);
    for (size_t i = 0; i < count; i++)
        plane[i] = (uint8_t)numbers[i];
    return plane;
}

static const uint8_t *bf16_plane(const float *numbers, size_t count)
{
    struct bytes plane = {0};
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &numbers[i], sizeof bits);
        add_number(&plane, 2, bits >> 16, false);
    }
    return plane.data;
}

/* A row of 288 columns ends with a short block. */
static void nested_planes_hold_the_weights_of_k_chunks(void **state)
{
    (void)state;
    const struct known_chunks known = {.kind = Q4NX_K};
    const struct q4nx_matrix matrices[] = {known_matrix(&known),
                                           q4nx_quantise(Q4NX_K, q4nx_random_weights(3, 288, 3), 3, 288)};
    for (const struct q4nx_matrix *matrix = matrices; matrix < matrices + COUNT(matrices); matrix++) {
        size_t count = matrix->rows * matrix->columns, blocks = 2 * matrix->rows;
        const struct pt_reference_job job = {.order = PT_REFERENCE_NESTED,
                                             .rows = matrix->rows,
                                             .columns = matrix->columns,
                                             .source = nibble_plane(matrix->codes, count),
                                             .scales = byte_plane(matrix->scales, count / 32),
                                             .offsets = byte_plane(matrix->minima, count / 32),
                                             .block_scales = bf16_plane(matrix->block_scales, blocks),
                                             .block_offsets = bf16_plane(matrix->block_minima, blocks)};
        assert_decodes_to(job, q4nx_matrix_values(matrix));
    }
}

/* Two rows of three columns in groups of two. The scales are 1, -2 and 0.5, 4; the zeros 0.5, 3 and -1, 8. */
static void float_zero_points_have_the_type_of_the_scales(void **state)
{
    (void)state;
    static const uint8_t codes[] = {0xF0, 0x03, 0x21, 0x07};
    static const float expected[] = {-0.5F, 14.5F, -0.0F, 1, 1.5F, -4};
    static const struct {
        enum pt_type type;
        uint8_t scales[16], zeros[16];
    } planes[] = {
        {PT_F16, {0, 0x3C, 0, 0xC0, 0, 0x38, 0, 0x44}, {0, 0x38, 0, 0x42, 0, 0xBC, 0, 0x48}},
        {PT_BF16, {0x80, 0x3F, 0, 0xC0, 0, 0x3F, 0x80, 0x40}, {0, 0x3F, 0x40, 0x40, 0x80, 0xBF, 0, 0x41}},
        {PT_F32,
         {0, 0, 0x80, 0x3F, 0, 0, 0, 0xC0, 0, 0, 0, 0x3F, 0, 0, 0x80, 0x40},
         {0, 0, 0, 0x3F, 0, 0, 0x40, 0x40, 0, 0, 0x80, 0xBF, 0, 0, 0, 0x41}},
    };
    for (size_t i = 0; i < COUNT(planes); i++) {
        const struct pt_reference_job job = {.order = PT_REFERENCE_AFFINE_PLANES,
                                             .type = planes[i].type,
                                             .rows = 2,
                                             .columns = 3,
                                             .group = 2,
                                             .source = codes,
                                             .scales = planes[i].scales,
                                             .zeros = planes[i].zeros,
                                             .float_zeros = true};
        assert_decodes_to(job, expected);
    }
}

static int release_scratch(void **state)
{
    (void)state;
    scratch_release(NULL);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_matrices_pack_to_the_known_bytes),
        cmocka_unit_test(known_chunks_give_the_known_weight),
        cmocka_unit_test(known_offset_holds_the_code_of_one_weight),
        cmocka_unit_test(padded_matrix_has_the_digest_that_the_1bit_engine_publishes),
        cmocka_unit_test(every_kind_and_order_decodes_from_a_wider_grid),
        cmocka_unit_test(quantised_weights_decode_close_to_the_originals),
        cmocka_unit_test(float32_product_is_rounded_before_the_sum),
        cmocka_unit_test(nested_planes_hold_the_weights_of_k_chunks),
        cmocka_unit_test(float_zero_points_have_the_type_of_the_scales),
    };
    return cmocka_run_group_tests(tests, NULL, release_scratch);
}
