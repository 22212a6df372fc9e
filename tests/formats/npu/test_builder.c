/* The other tests trust the builder, so it answers to published figures and to the checkpoint it was given.
 */
#include "tests/formats/npu/builder/fconst.h"
#include "tests/formats/npu/builder/floats.h"
#include "tests/formats/npu/fixture.h"
#include "tests/golden/reference/known_tiles.h"
#include "tests/support/families.h"
#include "tests/support/safetensors.h"

static void put_known_row(struct npu_tile tile, uint8_t *tiles, size_t n, size_t up)
{
    uint8_t codes[KNOWN_COLUMNS], zeros[KNOWN_COLUMNS];
    float scales[KNOWN_COLUMNS];
    struct npu_row row = {tile.group, KNOWN_COLUMNS / tile.group, false, codes, zeros, scales};
    for (size_t k = 0; k < KNOWN_COLUMNS; k++) {
        codes[k] = known_code(n, k, up);
        zeros[k] = known_zero(n, k, up);
        scales[k] = npu_from_bits((uint32_t)known_scale_bits(n, k, up) << 16);
    }
    npu_put_row(tile, tiles + n / 64 * tile.bytes, n % 64, up, &row);
    if (tile.group == 128)
        npu_put_bias(tile, tiles + n / 64 * tile.bytes, n % 64, up,
                     npu_from_bits((uint32_t)known_bias_bits(n, up) << 16));
}

TEST(tiles_have_the_known_checksums)
{
    for (const struct known_tiles *known = known_tiles; known < known_tiles + KNOWN_TILE_KINDS; known++) {
        struct npu_tile tile = npu_tile(KNOWN_COLUMNS, known->group, known->fused);
        expect_count(2 * tile.bytes, known->bytes);
        uint8_t *tiles = scratch_alloc(known->bytes);
        for (size_t up = 0; up <= known->fused; up++) {
            for (size_t n = 0; n < KNOWN_ROWS; n++)
                put_known_row(tile, tiles, n, up);
        }
        expect_count(known_crc32(tiles, known->bytes), known->crc32);
    }
}

TEST(records_fall_where_smollm2_has_them)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.dims = (struct npu_dimensions){576, 9, 3, 64, 1536, 30, 49152};
    spec.group = 32;
    spec.qkv_bias = false;
    spec.sparse = true;
    const struct fixture *pack = build(spec);
    static const uint64_t published[NPU_ROLE_COUNT] = {
        [NPU_Q] = 1216,           [NPU_K] = 231616,    [NPU_V] = 308416,     [NPU_O] = 385252,
        [NPU_POST_NORM] = 615652, [NPU_GATE] = 616868, [NPU_DOWN] = 1784292, [NPU_HEAD] = 70809976};
    for (int role = 0; role < NPU_ROLE_COUNT; role++) {
        if (published[role])
            expect_count(pack->built.at[role], published[role]);
    }
    expect_count(file_size(pack->fconst), 90470776);
}

TEST(narrowing_rounds_to_nearest_even)
{
    expect_count(npu_bf16(1e-6F), 0x3586);
    expect_count(npu_bf16(0x1.01p0F), 0x3F80);
    expect_count(npu_bf16(0x1.03p0F), 0x3F82);
    expect_count(npu_f16(-0x1.002p0F), 0xBC00);
    expect_count(npu_f16(0x1.006p0F), 0x3C02);
    expect_count(npu_f16(0x2.8p-24F), 2);
    expect(npu_round_to(PT_F16, -0x3.8p-24F) == -0x4p-24F);
}

/* Four bits leave an error of about a tenth; a misplaced row or matrix leaves more than one. */
static void expect_close(const struct outcome *found, const struct outcome *original, const char *name,
                         const char *original_name)
{
    const float *values = floats_of(found, name), *originals = floats_of(original, original_name);
    double error = 0, size = 0;
    for (uint64_t i = 0; i < pt_pack_find(&found->pack, name)->elements; i++) {
        error += (values[i] - originals[i]) * (values[i] - originals[i]);
        size += originals[i] * originals[i];
    }
    if (!(error < 0.15 * 0.15 * size))
        fail_at(HERE, "%s is off by %g of its size", name, sqrt(error / size));
}

TEST(a_quantised_checkpoint_comes_back_under_its_own_names)
{
    static const struct {
        const char *family;
        enum npu_line line;
        bool tied;
    } rows[] = {{"llama", NPU_1_9, true},
                {"qwen2", NPU_1_8, false},
                {"qwen3", NPU_1_9, false},
                {"qwen2", NPU_HYBRID, true}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%zu", i);
        const struct design design = {.family = rows[i].family,
                                      .vocabulary = 200,
                                      .width = 256,
                                      .mlp_width = 640,
                                      .layers = 3,
                                      .heads = 4,
                                      .kv_heads = 2,
                                      .head_size = 96,
                                      .tied = rows[i].tied,
                                      .prefix = "model.",
                                      .matrix_type = "BF16",
                                      .vector_type = "BF16"};
        struct model model = build_model(&design);
        write_pack("checkpoint", &model, 2);
        write_text("checkpoint/merges.txt", "a b\n");
        struct npu_spec spec = small(rows[i].line, NPU_NO_NORMS);
        npu_open_checkpoint(&spec, "checkpoint");
        build(spec);
        npu_close_checkpoint(&spec);

        const struct outcome *original = measure("checkpoint"), *found = expect_restores();
        expect_same_files("restored/merges.txt", "checkpoint/merges.txt");
        expect_count(found->pack.tensors.count, model.count + rows[i].tied);
        for (size_t t = 0; t < model.count; t++)
            expect_close(found, original, model.tensors[t].name, model.tensors[t].name);
        if (rows[i].tied)
            expect_close(found, original, "lm_head.weight", "model.embed_tokens.weight");
    }
}

RUN(CASE(tiles_have_the_known_checksums), CASE(records_fall_where_smollm2_has_them),
    CASE(narrowing_rounds_to_nearest_even), CASE(a_quantised_checkpoint_comes_back_under_its_own_names))
