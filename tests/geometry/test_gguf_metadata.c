/* A GGUF file's metadata against its tensors. */
#include "tests/support/families.h"
#include "tests/support/packs.h"

static struct gguf gguf_of(struct design design)
{
    struct model model = build_model(&design);
    return convert_to_gguf(&design, &model);
}

static struct outcome *measure_gguf(const struct gguf *gguf)
{
    write_gguf("m.gguf", gguf);
    return measure("m.gguf");
}

static struct outcome *expect_follows_rules(const struct gguf *gguf)
{
    struct outcome *outcome = expect_clean(measure_gguf(gguf));
    expect_text(notes_of(outcome), "");
    expect(outcome->pack.family_rules);
    return outcome;
}

TEST(each_key_is_a_witness)
{
    static const struct {
        const char *family, *key;
        uint64_t value;
        const char *fact, *codes;
    } rows[] = {
        {"llama", "embedding_length", 24, "hidden_size", "shape-mismatch witness-conflict"},
        {"llama", "feed_forward_length", 44, "intermediate_size", "shape-mismatch witness-conflict"},
        {"llama", "block_count", 3, "num_hidden_layers", "missing-tensor witness-conflict"},
        {"llama", "attention.head_count", 6, "num_attention_heads", "shape-mismatch witness-conflict"},
        {"qwen2", "attention.head_count_kv", 2, "num_key_value_heads", "shape-mismatch witness-conflict"},
        {"qwen3", "attention.key_length", 10, "head_dim", "shape-mismatch witness-conflict"},
        {"llama", "attention.value_length", 10, "head_dim", "witness-conflict"},
        {"llama", "rope.dimension_count", 10, "head_dim", "witness-conflict"},
        {"llama", "vocab_size", 37, "vocab_size", "shape-mismatch witness-conflict"},
        {"gpt2", "context_length", 13, "n_positions", "shape-mismatch witness-conflict"},
        {"gpt2", "feed_forward_length", 44, "n_inner", "shape-mismatch witness-conflict"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *key = text("%s.%s", rows[i].family, rows[i].key);
        name_row("%s", key);
        struct gguf gguf = gguf_of(tiny_design(rows[i].family));
        set_gguf_u32(&gguf, key, rows[i].value);
        expect_contains(witnesses_of(expect_follows_rules(&gguf), rows[i].fact),
                        text("%s=%" PRIu64, key, rows[i].value));
        set_gguf_u32(&gguf, key, rows[i].value + 2);
        expect_finding(expect_codes(measure_gguf(&gguf), rows[i].codes), "witness-conflict", rows[i].fact,
                       key, text("%" PRIu64, rows[i].value), text("%" PRIu64, rows[i].value + 2));
    }
}

TEST(only_llama_must_rotate_its_whole_head)
{
    struct gguf gguf = gguf_of(tiny_design("qwen3"));
    set_gguf_u32(&gguf, "qwen3.rope.dimension_count", 4);
    expect_follows_rules(&gguf);
}

TEST(the_token_list_is_a_witness)
{
    struct gguf gguf = gguf_of(tiny_design("llama"));
    expect_text(witnesses_of(expect_follows_rules(&gguf), "vocab_size"), "token list=37, tensor shapes=37");
    gguf.keys[gguf.key_count - 1].count = 36;
    expect_finding(expect_codes(measure_gguf(&gguf), "shape-mismatch witness-conflict"), "witness-conflict",
                   "36", "37");
    remove_gguf_key(&gguf, "tokenizer.ggml.tokens");
    expect_text(witnesses_of(expect_follows_rules(&gguf), "vocab_size"), "tensor shapes=37");
}

TEST(absent_keys_take_ggml_s_defaults)
{
    static const char *const families[] = {"llama", "qwen2", "qwen3"};
    for (size_t i = 0; i < COUNT(families); i++) {
        name_row("%s", families[i]);
        struct design design = tiny_design(families[i]);
        design.kv_heads = 6;
        design.head_size = 4;
        struct gguf gguf = gguf_of(design);
        write_gguf("stated.gguf", &gguf);
        remove_gguf_key(&gguf, text("%s.attention.head_count_kv", families[i]));
        remove_gguf_key(&gguf, text("%s.attention.key_length", families[i]));
        remove_gguf_key(&gguf, text("%s.attention.value_length", families[i]));
        expect_follows_rules(&gguf);
        expect_text(content_id(verify("m.gguf")), content_id(verify("stated.gguf")));
    }
}

TEST(keys_that_are_no_sizes)
{
    static const struct {
        struct gguf_key key;
        const char *says;
    } rows[] = {
        {{"llama.block_count", GGUF_U32, .bits = 0}, "llama.block_count is 0,"},
        {{"llama.block_count", GGUF_I8, .bits = 0xFD}, "is -3,"},
        {{"llama.block_count", GGUF_I64, .bits = (uint64_t)-5}, "is -5,"},
        {{"llama.embedding_length", GGUF_F32, .bits = 0x41C40000}, "is 24.5,"},
        {{"llama.embedding_length", GGUF_F64, .bits = 0x4038800000000000}, "is 24.5,"},
        {{"llama.embedding_length", GGUF_F32, .bits = 0x41C00000}, "is 24,"},
        {{"llama.embedding_length", GGUF_U64, .bits = UINT64_MAX}, "is 1.84467440737096e+19,"},
        {{"llama.embedding_length", GGUF_BOOL, .bits = 1}, "is not a number"},
        {{"llama.attention.key_length", GGUF_STRING, .string = "10"}, "is a string"},
    };
    for (size_t i = 0; i < 2 * COUNT(rows); i++) {
        name_row("row %zu, big-endian %zu", i / 2, i % 2);
        struct gguf gguf = gguf_of(tiny_design("llama"));
        gguf.big_endian = i % 2;
        set_gguf_key(&gguf, rows[i / 2].key);
        expect_finding(expect_codes(measure_gguf(&gguf), "bad-config"), "bad-config", rows[i / 2].says);
    }
}

TEST(a_dimension_that_nothing_shows)
{
    struct gguf gguf = gguf_of(tiny_design("llama"));
    remove_gguf_key(&gguf, "llama.feed_forward_length");
    expect_text(witnesses_of(expect_follows_rules(&gguf), "intermediate_size"), "tensor shapes=44");
    for (int layer = 0; layer < 3; layer++)
        remove_tensor(&gguf.model, text("blk.%d.ffn_gate.weight", layer));
    expect_finding(expect_codes(measure_gguf(&gguf), "bad-config"), "bad-config",
                   "llama.feed_forward_length");
}

TEST(interleaved_rows_come_in_pairs)
{
    struct design design = tiny_design("qwen2");
    design.head_size = 5;
    struct gguf gguf = gguf_of(design);
    expect_follows_rules(&gguf);
    design.family = "llama";
    gguf = gguf_of(design);
    expect_finding(expect_codes(measure_gguf(&gguf), "bad-config"), "bad-config", "head size is 5");
}

TEST(faults_name_the_stored_tensor_too)
{
    struct gguf gguf = gguf_of(tiny_design("qwen2"));
    remove_tensor(&gguf.model, "blk.2.attn_k.bias");
    remove_tensor(&gguf.model, "output_norm.weight");
    reshape_tensor(&gguf.model, "blk.1.ffn_down.weight", SHAPE(44, 24));
    struct outcome *outcome = expect_codes(measure_gguf(&gguf), "missing-tensor shape-mismatch");
    expect_finding(outcome, "missing-tensor", "model.layers.2.self_attn.k_proj.bias (blk.2.attn_k.bias)");
    expect_finding(outcome, "missing-tensor", "model.norm.weight (output_norm.weight)");
    expect_finding(outcome, "shape-mismatch", "stored as blk.1.ffn_down.weight", "[44, 24]", "[24, 44]");
}

TEST(the_head_and_the_rope_factors_are_optional)
{
    struct gguf gguf = gguf_of(tiny_design("llama"));
    remove_tensor(&gguf.model, "output.weight");
    add_tensor(&gguf.model, "rope_freqs.weight", "F32", SHAPE(5));
    expect(pt_pack_find(&expect_follows_rules(&gguf)->pack, "rope_freqs.weight"));
    reshape_tensor(&gguf.model, "rope_freqs.weight", SHAPE(10));
    expect_finding(expect_codes(measure_gguf(&gguf), "shape-mismatch"), "shape-mismatch", "rope_freqs",
                   "[5]");
}

TEST(outer_axes_of_one_mean_nothing)
{
    struct gguf gguf = gguf_of(tiny_design("llama"));
    write_gguf("plain.gguf", &gguf);
    find_tensor(&gguf.model, "blk.0.attn_q.weight")->shape = SHAPE(1, 1, 60, 24);
    find_tensor(&gguf.model, "output_norm.weight")->shape = SHAPE(1, 24);
    expect_follows_rules(&gguf);
    expect_text(content_id(verify("m.gguf")), content_id(verify("plain.gguf")));
    for (unsigned rank = 5; rank <= 8; rank++) {
        struct shape *shape = &find_tensor(&gguf.model, "blk.0.attn_q.weight")->shape;
        *shape = SHAPE(1, 1, 1, 1, 1, 1, 1, 1);
        shape->rank = rank;
        shape->dims[rank - 2] = 60;
        shape->dims[rank - 1] = 24;
        expect_codes(measure_gguf(&gguf), "nonstandard-gguf");
        expect_text(content_id(verify("m.gguf")), content_id(verify("plain.gguf")));
    }
}

TEST(a_file_that_the_rules_do_not_describe_keeps_its_names_and_order)
{
    static const struct {
        struct gguf_key key;
        const char *says;
    } rows[] = {
        {{"general.architecture", GGUF_STRING, .string = "mpt"}, "no rules"},
        {{"general.architecture", GGUF_U32, .bits = 1}, "names no architecture"},
        {{"general.architecture", GGUF_STRING, .string = "qwen2"}, "does not state attention.head_count"},
        {{"general.type", GGUF_STRING, .string = "adapter"}, "not a whole model"},
        {{"llama.attention.head_count_kv", GGUF_ARRAY, .bits = 2, .item_kind = GGUF_U32, .count = 3},
         "differ by layer"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].says);
        struct gguf gguf = gguf_of(tiny_design("llama"));
        set_gguf_string(&gguf, "general.type", "model");
        set_gguf_u32(&gguf, "llama.expert_count", 0);
        expect_follows_rules(&gguf);
        set_gguf_key(&gguf, rows[i].key);
        struct outcome *outcome = expect_clean(measure_gguf(&gguf));
        expect_finding(outcome, "unknown-family", rows[i].says);
        const struct tensor *q = find_tensor(&gguf.model, "blk.0.attn_q.weight");
        expect_bytes(values_of(outcome, q->name), copy_bytes(q->data, q->size));
    }
}

RUN(CASE(each_key_is_a_witness), CASE(only_llama_must_rotate_its_whole_head),
    CASE(the_token_list_is_a_witness), CASE(absent_keys_take_ggml_s_defaults), CASE(keys_that_are_no_sizes),
    CASE(a_dimension_that_nothing_shows), CASE(interleaved_rows_come_in_pairs),
    CASE(faults_name_the_stored_tensor_too), CASE(the_head_and_the_rope_factors_are_optional),
    CASE(outer_axes_of_one_mean_nothing),
    CASE(a_file_that_the_rules_do_not_describe_keeps_its_names_and_order))
