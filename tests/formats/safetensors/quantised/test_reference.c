/* The reference decode against upstream's EXL3 answers, and against the numbers that the builders packed. */
#include <math.h>

#include "golden/trellis.h"
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/builder/scaled.h"
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/formats/safetensors/quantised/checks.h"
#include "tests/formats/safetensors/quantised/vectors.h"

/* The binary16 code of a value that has one. */
static unsigned half_code(float value)
{
    expect(rounded_to("F16", value) == value);
    float magnitude = fabsf(value);
    unsigned code =
        magnitude < 0x1p-14F ? (unsigned)(magnitude * 0x1p24F) : (bits_of(magnitude) >> 13) - (112 << 10);
    return signbit(value) ? code | 0x8000 : code;
}

TEST(codebooks_have_upstreams_hashes)
{
    const char *names[] = {
        [PT_CODEBOOK_3INST] = "3inst", [PT_CODEBOOK_MCG] = "mcg", [PT_CODEBOOK_MUL1] = "mul1"};
    for (enum pt_codebook codebook = 0; codebook < PT_CODEBOOK_COUNT; codebook++) {
        struct bytes table = {0};
        for (uint32_t code = 0; code < 65536; code++)
            add_number(&table, 2, half_code(ref_codebook_value(codebook, code)), false);
        expect_text(sha256_of_bytes(table),
                    json_text(own_vectors()->manifest, text("codebook_sha256.%s", names[codebook])));
    }
}

static struct bytes states_of(const struct pt_reference_job *job)
{
    struct bytes states = {0};
    for (uint64_t tile = 0; tile < job->rows * job->columns / 256; tile++) {
        for (unsigned position = 0; position < 256; position++)
            add_number(&states, 2, ref_trellis_state(job->source + tile * 2 * job->rate, job->rate, position),
                       false);
    }
    return states;
}

static struct bytes inner_of(const struct pt_reference_job *job)
{
    struct bytes inner = {0};
    for (uint64_t column = 0; column < job->columns; column++) {
        for (uint64_t row = 0; row < job->rows; row++) {
            uint64_t block = row / 128 * (job->columns / 128) + column / 128;
            add_number(&inner, 2,
                       half_code(ref_trellis_inner(job, block, (unsigned)(row % 128 * 128 + column % 128))),
                       false);
        }
    }
    return inner;
}

static size_t check_cases(const struct vectors *vectors, bool with_upstream_weights)
{
    size_t count = 0;
    for (const cJSON *known = json_at(vectors->manifest, "cases")->child; known;
         known = known->next, count++) {
        name_row("%s", known->string);
        struct model model =
            read_safetensors(text("%s/linear/%s.safetensors", vectors->folder, known->string));
        struct pt_reference_job job = trellis_job(&model, "layer");
        expect_text(sha256_of_bytes(states_of(&job)), json_text(known, "states_sha256"));
        expect_text(sha256_of_bytes(inner_of(&job)), json_text(known, "inner_sha256"));
        const float *values = trellis_weights(&model, "layer").values;
        expect_text(sha256_of_floats(values, job.rows * job.columns), json_text(known, "exact_f32_sha256"));
        if (!with_upstream_weights)
            continue;
        model = read_safetensors(text("%s/linear/%s.expected.safetensors", vectors->folder, known->string));
        expect_near_upstream(values, find_tensor(&model, "weight"));
        if (same(known->string, "real_llama32_1b"))
            expect(cosine_with(values, job.columns, find_tensor(&model, "original")) >= 0.98);
    }
    return count;
}

TEST(own_exl3_cases_match)
{
    expect_count(check_cases(own_vectors(), false), OWN_CASES);
}

TEST(shared_exl3_cases_match)
{
    expect_count(check_cases(shared_vectors(), true), SHARED_CASES);
}

static struct weights decoded(struct pt_reference_job job)
{
    struct weights weights = new_weights(SHAPE(job.rows, job.columns));
    pt_reference_decode(&job, 0, job.rows * job.columns, weights.values);
    return weights;
}

TEST(trellis_planes_hold_the_same_tiles_by_strip)
{
    enum { ROWS = 384, COLUMNS = 256, RATE = 40 };
    struct model model = {0};
    add_trellis(&model, LAYER, (struct trellis){ROWS, COLUMNS, RATE, .codebook = PT_CODEBOOK_MUL1});
    struct pt_reference_job stored = trellis_job(&model, LAYER), planes = stored;
    struct bytes strips = {0};
    for (size_t strip = 0; strip < ROWS / 128; strip++) {
        for (size_t line = 0; line < COLUMNS / 16; line++)
            add_bytes(&strips, stored.source + (line * (ROWS / 16) + 8 * strip) * 2 * RATE, 8 * 2 * RATE);
    }
    planes.order = PT_REFERENCE_TRELLIS_PLANES;
    planes.source = strips.data;
    expect_weights(decoded(planes), decoded(stored));
}

static const uint8_t *part(const struct model *model, const char *suffix)
{
    const struct tensor *tensor = tensor_if_any(model, text(LAYER ".%s", suffix));
    return tensor ? tensor->data : NULL;
}

static struct pt_reference_job affine_job(enum pt_reference_order order, const struct affine *layer)
{
    struct pt_reference_job job = {.order = order,
                                   .rows = layer->rows,
                                   .columns = layer->columns,
                                   .group = layer->group,
                                   .bits = layer->bits};
    expect(pt_type_from_name(layer->scale_type, &job.type));
    return job;
}

TEST(gptq_gives_what_was_packed)
{
    const unsigned widths[] = {2, 3, 4, 8};
    for (unsigned row = 0; row < 4 * COUNT(widths); row++) {
        name_row("%u", row);
        unsigned version = 1 + row % 2;
        struct affine layer =
            random_affine(LAYER, (struct affine){96, 160, 64, widths[row / 4], .shuffled = row & 2});
        layer.zeros[1] = (uint16_t)(version == 1 ? 1U << layer.bits : 0);
        struct model model = {0};
        struct weights weights = add_gptq(&model, LAYER, &layer, version);
        struct pt_reference_job job = affine_job(PT_REFERENCE_GPTQ, &layer);
        job.source = part(&model, "qweight");
        job.scales = part(&model, "scales");
        job.zeros = part(&model, "qzeros");
        job.group_index = layer.shuffled ? part(&model, "g_idx") : NULL;
        job.zero_bias = version == 1;
        expect_weights(decoded(job), weights);
    }
}

TEST(awq_gives_what_was_packed)
{
    struct affine layer = random_affine(LAYER, (struct affine){24, 96, 32, 4, .scale_type = "F16"});
    struct model model = {0};
    struct weights weights = add_awq(&model, LAYER, &layer);
    struct pt_reference_job job = affine_job(PT_REFERENCE_AWQ, &layer);
    job.source = part(&model, "qweight");
    job.scales = part(&model, "scales");
    job.zeros = part(&model, "qzeros");
    expect_weights(decoded(job), weights);
}

TEST(compressed_tensors_give_what_was_packed)
{
    for (unsigned row = 2 * 8; row < 9 * 8; row++) {
        name_row("%u", row);
        bool padded = row & 4;
        struct affine layer =
            random_affine(LAYER, (struct affine){21, 75, 16, row / 8, "BF16", row & 1, .shuffled = row & 2});
        struct model model = {0};
        struct weights weights = add_compressed(&model, LAYER, &layer, padded);
        struct pt_reference_job job = affine_job(PT_REFERENCE_COMPRESSED, &layer);
        job.source = part(&model, "weight_packed");
        job.scales = part(&model, "weight_scale");
        job.zeros = part(&model, "weight_zero_point");
        job.group_index = part(&model, "weight_g_idx");
        job.fields_per_word = padded ? 32 / layer.bits : 0;
        expect_weights(decoded(job), weights);
    }
}

TEST(planes_give_what_was_packed)
{
    for (unsigned bits = 2; bits <= 8; bits++) {
        name_row("%u bits", bits);
        struct affine layer = random_affine(LAYER, (struct affine){5, 96, 32, bits, .scale_type = "F32"});
        struct model model = {0};
        struct weights weights = add_mlx(&model, LAYER, &layer);
        struct pt_reference_job job = affine_job(PT_REFERENCE_AFFINE_PLANES, &layer);
        job.source = part(&model, "weight");
        job.scales = part(&model, "scales");
        job.offsets = part(&model, "biases");
        expect_weights(decoded(job), weights);

        /* Rows that end inside a byte, and the widest zero point. */
        layer = random_affine(LAYER, (struct affine){5, 75, 32, bits, "F32", .shuffled = true});
        layer.zeros[4] = (uint16_t)(1 << bits);
        model = (struct model){0};
        weights = add_compressed(&model, LAYER, &layer, false);
        struct bytes codes = {0}, zeros = {0};
        for (uint64_t row = 0; row < layer.rows; row++)
            add_bytes(&codes, part(&model, "weight_packed") + row * 4 * ceil_div(75 * bits, 32),
                      ceil_div(75 * bits, 8));
        for (uint64_t i = 0; i < layer.rows * layer.groups; i++)
            add_number(&zeros, bits == 8 ? 2 : 1, layer.zeros[i], false);
        job = affine_job(PT_REFERENCE_AFFINE_PLANES, &layer);
        job.source = codes.data;
        job.scales = layer.scales.data;
        job.zeros = zeros.data;
        job.group_index = part(&model, "weight_g_idx");
        expect_weights(decoded(job), weights);
    }
}

TEST(scaled_codes_give_what_was_packed)
{
    const struct scaled layers[] = {
        {11, 70, 4, 16, "F8_E4M3", .scale_type = "F32"},
        {11, 70, 0, 0, "F8_E5M2", .scale_type = "F16"},
        {11, 70, 1, 0, "I8", .scale_type = "BF16"},
        {11, 96, 1, 32, "F4", .scale_type = "F8_E8M0"},
        {11, 48, 1, 16, "F4", "F8_E4M3", .global_scale = 0.0123F},
        {11, 48, 1, 16, "F4", "F8_E4M3", 81.3F, .divides = true},
    };
    for (size_t i = 0; i < COUNT(layers); i++) {
        name_row("%zu", i);
        struct scaled layer = random_scaled(LAYER, layers[i]);
        struct model model = {0};
        struct weights weights =
            add_scaled(&model, LAYER, &layer,
                       (struct spelling){.global_scale = layer.global_scale != 0 ? "global" : NULL});
        struct pt_reference_job job = {.order = PT_REFERENCE_SCALED,
                                       .source = layer.codes.data,
                                       .scales = layer.scales.data,
                                       .rows = layer.rows,
                                       .columns = layer.columns,
                                       .block_rows = layer.block_rows,
                                       .group = layer.group,
                                       .global_scale = part(&model, "global"),
                                       .divides = layer.divides};
        expect(pt_type_from_name(layer.code_type, &job.code_type) &&
               pt_type_from_name(layer.scale_type, &job.type));
        expect_weights(decoded(job), weights);
    }
}

TEST(bitsandbytes_gives_what_was_packed)
{
    const char *types[] = {"F32", "F16", "BF16"};
    for (unsigned row = 0; row < 2 * COUNT(types); row++) {
        name_row("%u", row);
        struct bnb layer = {37, 51, 64, types[row / 2], .nested_group = row % 2 ? 8 : 0};
        struct model model = {0};
        struct weights weights = add_bnb(&model, LAYER, layer);
        struct pt_reference_job job = {.order = PT_REFERENCE_TABLE,
                                       .source = part(&model, "weight"),
                                       .scales = part(&model, "weight.absmax"),
                                       .rows = layer.rows,
                                       .columns = layer.columns,
                                       .group = layer.blocksize,
                                       .table = part(&model, "weight.quant_map"),
                                       .nested_scales = part(&model, "weight.nested_absmax"),
                                       .nested_table = part(&model, "weight.nested_quant_map"),
                                       .nested_group = layer.nested_group,
                                       .nested_offset = BNB_NESTED_OFFSET};
        expect(pt_type_from_name(layer.type, &job.type));
        expect_weights(decoded(job), weights);
    }
}

/* Every tie of binary16 and of bfloat16, and the floats on either side of it. */
TEST(narrowing_rounds_to_nearest_even)
{
    for (uint32_t tie = 0x1000; tie < 0x7F7F8000; tie += 0x1000) {
        for (uint32_t bits = tie - 1; bits <= tie + 1; bits++) {
            float value = -ref_float_from_bits(bits);
            expect(bits_of(ref_round_to_bf16(value)) == bits_of(rounded_to("BF16", value)));
            expect(bits_of(ref_round_to_f16(value)) ==
                   bits_of(value <= -65520 ? -INFINITY : rounded_to("F16", value)));
        }
    }
    expect(isinf(ref_round_to_bf16(ref_float_from_bits(0x7F7F8000))));
    expect(isnan(ref_round_to_bf16(ref_float_from_bits(0x7FFFFFFF))));
    expect(isnan(ref_round_to_f16(ref_float_from_bits(0x7F800001))));
}

RUN(CASE(codebooks_have_upstreams_hashes), CASE(own_exl3_cases_match), CASE(shared_exl3_cases_match),
    CASE(trellis_planes_hold_the_same_tiles_by_strip), CASE(gptq_gives_what_was_packed),
    CASE(awq_gives_what_was_packed), CASE(compressed_tensors_give_what_was_packed),
    CASE(planes_give_what_was_packed), CASE(scaled_codes_give_what_was_packed),
    CASE(bitsandbytes_gives_what_was_packed), CASE(narrowing_rounds_to_nearest_even))
