/* A GGUF file's tensors come back under the publisher's names, in the publisher's order. */
#include "tests/support/families.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

#define Q_PROJ "model.layers.0.self_attn.q_proj.weight"

static struct design one_layer(const char *family, const char *type, uint64_t width)
{
    struct design design = tiny_design(family);
    design.layers = 1;
    design.width = width;
    design.matrix_type = type;
    return design;
}

/* The model's tensors as they are, in a file of no family. */
static struct outcome *unconverted(const struct model *model)
{
    write_gguf("unconverted.gguf", &(struct gguf){.model = *model});
    return expect_clean(verify("unconverted.gguf"));
}

static void expect_canonical(const struct design *design, bool big_endian)
{
    struct model model = build_model(design);
    struct gguf gguf = convert_to_gguf(design, &model);
    gguf.big_endian = big_endian;
    write_gguf("m.gguf", &gguf);
    struct outcome *expected = unconverted(&model);
    struct outcome *outcome = expect_clean(expect_round_trip("m.gguf"));
    expect_text(notes_of(outcome), "");
    expect_text(content_id(outcome), content_id(expected));
    expect_text(content_id(run_job((struct job){VERIFY, .path = "m.gguf", .run.threads = 3})),
                content_id(expected));
    for (size_t i = 0; i < model.count; i++)
        expect_bytes(values_of(outcome, model.tensors[i].name), values_of(expected, model.tensors[i].name));
}

TEST(each_family_has_the_id_of_its_safetensors)
{
    static const char *const families[] = {"llama", "mistral", "qwen2", "qwen3", "gpt2"};
    for (size_t i = 0; i < COUNT(families); i++) {
        begin_row("%s", families[i]);
        struct design design = tiny_design(families[i]);
        design.layers = 11;
        design.mlp_bias = pt_equal(families[i], "llama");
        design.attention_bias = design.mlp_bias || pt_equal(families[i], "qwen3");
        struct model model = build_model(&design);
        struct gguf gguf = convert_to_gguf(&design, &model);
        write_pack("p", &model, 2);
        write_gguf("m.gguf", &gguf);
        struct outcome *outcome = expect_clean(expect_round_trip("m.gguf"));
        expect(outcome->pack.family_rules);
        expect_text(content_id(outcome), content_id(verify("p")));
        expect_count(outcome->proof.round_trip_bytes > 0, !pt_after_prefix(families[i], "qwen"));
    }
}

TEST(a_known_answer_for_the_row_order)
{
    struct design design = one_layer("llama", "F32", 24);
    design.attention_bias = true;
    design.head_size = 8;
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    static const float stored[] = {0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15};
    static const float canonical[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    memcpy(find_tensor(&gguf.model, "blk.0.attn_k.bias")->data, stored, sizeof stored);
    memcpy(find_tensor(&gguf.model, "blk.0.attn_v.bias")->data, stored, sizeof stored);
    write_gguf("m.gguf", &gguf);
    struct outcome *outcome = expect_clean(measure("m.gguf"));
    expect_bytes(values_of(outcome, "model.layers.0.self_attn.k_proj.bias"),
                 copy_bytes(canonical, sizeof canonical));
    expect_bytes(values_of(outcome, "model.layers.0.self_attn.v_proj.bias"),
                 copy_bytes(stored, sizeof stored));
}

TEST(q_and_k_rows_in_plain_and_block_types_over_several_slabs)
{
    static const char *const types[] = {"F32", "BF16", "Q8_0", "Q4_K", "Q6_K", "MXFP4"};
    for (size_t i = 0; i < 2 * COUNT(types); i++) {
        const void *mark = scratch_mark();
        begin_row("%s, big-endian %zu", types[i / 2], i % 2);
        struct design design = one_layer("llama", types[i / 2], i < 4 ? 320 : 768);
        design.attention_bias = true;
        design.heads = i < 4 ? 16 : 32;
        design.kv_heads = 4;
        design.head_size = 40;
        design.mlp_width = 256;
        expect_canonical(&design, i % 2);
        expect(pt_tensor_bytes(pt_pack_find(&measure("m.gguf")->pack, Q_PROJ)) > PT_SLAB_BYTES);
        scratch_release(mark);
    }
}

TEST(a_head_larger_than_a_slab)
{
    struct design design = one_layer("llama", "F32", 7001);
    design.heads = 3;
    design.kv_heads = 1;
    expect(design.head_size * design.width * sizeof(float) > PT_SLAB_BYTES);
    expect_canonical(&design, false);
}

TEST(a_head_too_large_to_reorder)
{
    for (uint64_t over = 0; over < 2; over++) {
        struct design design = one_layer("llama", "F32", 32768 + over);
        design.head_size = 128;
        design.hollow = true;
        struct model model = build_model(&design);
        struct gguf gguf = convert_to_gguf(&design, &model);
        write_gguf("m.gguf", &gguf);
        expect_codes(measure("m.gguf"), over ? "limit-exceeded" : "");
    }
    expect_finding(measure("m.gguf"), "limit-exceeded", Q_PROJ, "16777728", "16777216");
}

TEST(plain_gpt2_matrices_are_transposed_back)
{
    static const char *const types[] = {"F32", "F16", "F64", "I8"};
    for (size_t i = 0; i < 2 * COUNT(types); i++) {
        const void *mark = scratch_mark();
        begin_row("%s, big-endian %zu", types[i / 2], i % 2);
        struct design design = one_layer("gpt2", types[i / 2], 42);
        design.mlp_width = i < 2 ? 25013 : 53; /* the first passes a strided slab's 4 MiB */
        expect_canonical(&design, i % 2);
        scratch_release(mark);
    }
}

/* Gives "blk.0.ffn_up.weight" a block type. A copy called "stored" shows what its blocks decode to. */
static void expect_pending_transposition(uint64_t width, uint64_t mlp_width, bool big_endian)
{
    struct design design = one_layer("gpt2", "F16", width);
    design.mlp_width = mlp_width;
    design.hollow = true;
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    gguf.big_endian = big_endian;
    gguf.model.hollow = false;
    struct tensor blocks = *add_tensor(&gguf.model, "stored", "Q8_0", SHAPE(mlp_width, width));
    blocks.name = "blk.0.ffn_up.weight";
    *find_tensor(&gguf.model, blocks.name) = blocks;
    write_gguf("m.gguf", &gguf);

    struct outcome *outcome = expect_clean(measure("m.gguf"));
    expect(pt_pack_find(&outcome->pack, "h.0.mlp.c_fc.weight")->transposed);
    struct bytes stored = values_of(outcome, "stored");
    struct bytes expected = copy_bytes(NULL, stored.size);
    for (uint64_t i = 0; i < width * mlp_width; i++)
        memcpy(expected.data + 4 * (i % width * mlp_width + i / width), stored.data + 4 * i, 4);
    expect_bytes(values_of(outcome, "h.0.mlp.c_fc.weight"), expected);
    if (stored.size < PT_MIB) {
        expect_contains(codes_of(expect_round_trip_allowing("m.gguf", "zero-run")), "all-zero");
        expect_bytes(values_of(measure("round.pack"), "h.0.mlp.c_fc.weight"), expected);
    }
}

TEST(quantised_gpt2_matrices_are_transposed_when_decoded)
{
    expect_pending_transposition(96, 53, false);
    expect_pending_transposition(288, 53, true);
    expect_pending_transposition(96, 96, false);
    expect_pending_transposition(288, 14591, false); /* more values than one batch holds */
}

TEST(a_quantised_q_bias_is_refused)
{
    struct design design = one_layer("llama", "F32", 24);
    design.attention_bias = true;
    design.head_size = 16;
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    remove_tensor(&gguf.model, "blk.0.attn_v.bias");
    add_tensor(&gguf.model, "blk.0.attn_v.bias", "Q8_0", SHAPE(32));
    write_gguf("m.gguf", &gguf);
    expect_clean(verify("m.gguf"));
    remove_tensor(&gguf.model, "blk.0.attn_q.bias");
    add_tensor(&gguf.model, "blk.0.attn_q.bias", "Q8_0", SHAPE(96));
    write_gguf("m.gguf", &gguf);
    expect_finding(expect_codes(measure("m.gguf"), "unsupported-format"), "unsupported-format",
                   "q_proj.bias");
}

RUN(CASE(each_family_has_the_id_of_its_safetensors), CASE(a_known_answer_for_the_row_order),
    CASE(q_and_k_rows_in_plain_and_block_types_over_several_slabs), CASE(a_head_larger_than_a_slab),
    CASE(a_head_too_large_to_reorder), CASE(plain_gpt2_matrices_are_transposed_back),
    CASE(quantised_gpt2_matrices_are_transposed_when_decoded), CASE(a_quantised_q_bias_is_refused))
