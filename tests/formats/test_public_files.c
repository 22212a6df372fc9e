/* Files that other projects wrote, as ../shared/vectors/public/README.md describes them. */
#include "tests/support/packs.h"

static const char *public_file(const char *name)
{
    return shared_file(text("vectors/public/%s", name));
}

static const char *expect_three_constant_tensors(const char *path, const char *variant, uint64_t data_start)
{
    struct outcome *outcome = expect_clean(expect_round_trip(path));
    expect_text(outcome->pack.variant, variant);
    expect_count(outcome->pack.tensors.count, 3);
    expect_count(outcome->pack.map.segments.items[0].parts[0].offset, data_start);
    for (unsigned n = 1; n <= 3; n++) {
        struct bytes expected = {0};
        for (unsigned i = 0; i < 32 * n; i++)
            add_bytes(&expected, &(float){99.0F + (float)n}, sizeof(float));
        expect_bytes(values_of(outcome, text("tensor%u", n)), expected);
    }
    return content_id(outcome);
}

TEST(the_little_endian_gguf)
{
    expect_three_constant_tensors(public_file("test-le-v3.gguf"), "v3", 448);
}

TEST(the_big_endian_gguf_has_a_key_twice)
{
    const char *path = public_file("test-be-v3.gguf");
    expect_finding(expect_codes(measure(path), "duplicate-key"), "duplicate-key", "general.architecture");

    struct bytes file = read_file(path);
    char *key = memmem(file.data, file.size, "general.architecture", 20);
    expect(key);
    key[0] = 'x';
    write_file("renamed.gguf", file);
    expect_text(expect_three_constant_tensors("renamed.gguf", "v3 big-endian", 384),
                content_id(verify(public_file("test-le-v3.gguf"))));
}

TEST(the_vocabularies_have_no_tensors_and_no_padding)
{
    static const char *const rows[][2] = {{"ggml-vocab-gpt-2.gguf", "gpt2"},
                                          {"ggml-vocab-phi-3.gguf", "phi3"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *path = public_file(rows[i][0]);
        struct outcome *outcome = expect_clean(expect_round_trip(path));
        expect_count(outcome->pack.tensors.count, 0);
        expect_text(outcome->pack.family, rows[i][1]);
        expect_count(outcome->pack.sides.items[0].range.size, file_size(path) - 24);
        expect_codes(measure(public_file(text("%s.inp", rows[i][0]))), "not-a-pack");
        expect_codes(measure(public_file(text("%s.out", rows[i][0]))), "not-a-pack");
    }
}

TEST(the_safetensors_with_a_scalar)
{
    struct outcome *outcome = expect_clean(expect_round_trip(public_file("multi_layer.safetensors")));
    expect_count(outcome->pack.tensors.count, 9);
    unsigned ranks = 0;
    for (size_t i = 0; i < 9; i++) {
        const struct pt_tensor *tensor = &outcome->pack.tensors.items[i];
        expect_text(pt_tensor_type_name(tensor), tensor->shape.rank ? "F32" : "I64");
        ranks |= 1U << tensor->shape.rank;
    }
    expect_count(ranks, 1 << 0 | 1 << 1 | 1 << 2 | 1 << 4);
}

TEST(the_f64_pair)
{
    const char *path = public_file("f64-pair.safetensors");
    struct outcome *outcome = expect_round_trip(path);
    expect_count(outcome->pack.tensors.count, 2);
    const uint8_t *stored = read_file(path).data + file_size(path) - 8 * (64 + 256);
    bool has_zero_matrix = false;
    for (size_t i = 0; i < 2; i++) {
        const struct pt_tensor *tensor = &outcome->pack.tensors.items[i];
        expect_text(pt_tensor_type_name(tensor), "F64");
        expect_text(pt_shape_text(tensor->shape).text, i ? "[16, 16]" : "[8, 8]");
        has_zero_matrix |= pt_all_zero(stored, 8 * tensor->elements);
        struct bytes expected = {0};
        for (uint64_t n = 0; n < tensor->elements; n++, stored += 8) {
            double value = 0;
            memcpy(&value, stored, sizeof value);
            add_bytes(&expected, &(float){(float)value}, sizeof(float));
        }
        expect_bytes(values_of(outcome, tensor->name), expected);
    }
    expect_codes(outcome, has_zero_matrix ? "all-zero" : "");
}

RUN(CASE(the_little_endian_gguf), CASE(the_big_endian_gguf_has_a_key_twice),
    CASE(the_vocabularies_have_no_tensors_and_no_padding), CASE(the_safetensors_with_a_scalar),
    CASE(the_f64_pair))
