#include "tests/pipeline/vectors/models.h"

const char *const all_forms[4] = {"p", "m.gguf", "p.pack", "g.pack"};

const struct ngram_design tiny_ngrams = {
    64,
    5,
    1234,
    3,
    2,
    20,
    8,
    12,
    (const uint64_t[]){112381549946653559, 107512210695146523, 55314113489879299},
    (const uint64_t[]){23, 29, 31, 37},
    (const uint64_t[]){0, 23, 52, 83},
    false};

void write_all_forms(const struct forms *forms)
{
    write_pack("p", &forms->model, 2);
    write_gguf("m.gguf", &forms->gguf);
    expect_exit(packtool("import", "p", "-o", "p.pack"), 0);
    expect_exit(packtool("import", "m.gguf", "-o", "g.pack"), 0);
}

struct row {
    const char *name, *gguf_name; /* either may be NULL */
    struct shape shape;
};

static void add_rows(struct forms *forms, const char *prefix, const char *gguf_prefix, const struct row *rows,
                     size_t count)
{
    for (const struct row *row = rows; row < rows + count; row++) {
        struct model apart = {.hollow = forms->model.hollow};
        struct tensor tensor =
            *add_tensor(row->name ? &forms->model : &apart, text("%s%s", prefix, row->name ? row->name : ""),
                        "F32", row->shape);
        if (!row->gguf_name)
            continue;
        tensor.name = text("%s%s%s", gguf_prefix, row->gguf_name,
                           strstr(row->gguf_name, ".bias") || same(row->gguf_name, "ssm_a") ? "" : ".weight");
        append_tensor(&forms->gguf.model, tensor);
    }
}
#define ADD_ROWS(forms, prefix, gguf_prefix, ...) \
    add_rows(forms, prefix, gguf_prefix, (struct row[]){__VA_ARGS__}, COUNT(((struct row[]){__VA_ARGS__})))

struct setting {
    const char *key, *gguf_key; /* either may be NULL */
    uint64_t value;
};

static void add_settings(struct forms *forms, const char *architecture, const struct setting *settings)
{
    set_gguf_string(&forms->gguf, "general.architecture", architecture);
    for (; settings->key || settings->gguf_key; settings++) {
        if (settings->key)
            set_config(&forms->model, settings->key, text("%" PRIu64, settings->value));
        if (settings->gguf_key)
            set_gguf_u32(&forms->gguf, text("%s.%s", architecture, settings->gguf_key), settings->value);
    }
}

static void add_compressor(struct forms *forms, const char *prefix, const char *gguf_prefix, uint64_t ratio,
                           uint64_t width, uint64_t hidden)
{
    uint64_t row = ratio == 4 ? 2 * width : width;
    ADD_ROWS(forms, prefix, gguf_prefix, {"ape", "ape", SHAPE(ratio, row)},
             {"wkv.weight", "kv", SHAPE(row, hidden)}, {"wgate.weight", "gate", SHAPE(row, hidden)},
             {"norm.weight", "norm", SHAPE(width)});
}

/* clang-format off */
struct forms *build_deepseek(uint64_t hidden, uint64_t head_dim, uint64_t rope_width)
{
    static const uint64_t ratios[] = {0, 128, 4};
    uint64_t index_dim = rope_width ? rope_width : 2;
    struct forms *forms = scratch_alloc(sizeof *forms);
    add_settings(forms, "deepseek4", (struct setting[]){
        {"num_hidden_layers", "block_count", 3},
        {"hidden_size", "embedding_length", hidden},
        {"vocab_size", "vocab_size", 11},
        {"num_attention_heads", "attention.head_count", 1},
        {"head_dim", "attention.key_length", head_dim},
        {"qk_rope_head_dim", "rope.dimension_count", rope_width},
        {"q_lora_rank", "attention.q_lora_rank", 3},
        {"o_lora_rank", "attention.output_lora_rank", 5},
        {"o_groups", "attention.output_group_count", 1},
        {"n_routed_experts", "expert_count", 1},
        {"num_experts_per_tok", "expert_used_count", 1},
        {"n_shared_experts", "expert_shared_count", 1},
        {"moe_intermediate_size", "expert_feed_forward_length", 7},
        {"num_hash_layers", "hash_layer_count", 0},
        {"num_nextn_predict_layers", NULL, 0},
        {"hc_mult", "hyper_connection.count", 1},
        {"index_n_heads", "attention.indexer.head_count", 1},
        {"index_head_dim", "attention.indexer.key_length", index_dim},
        {"index_topk", "attention.indexer.top_k", 512},
        {"sliding_window", "attention.sliding_window", 128},
        {"rope_theta", "rope.freq_base", 10000},
        {"compress_rope_theta", "attention.compress_rope_freq_base", 160000},
        {NULL, "rope.scaling.factor", 16},
        {NULL, "rope.scaling.original_context_length", 65536},
        {0}});
    set_config(&forms->model, "model_type", "\"deepseek_v4\"");
    set_config(&forms->model, "compress_ratios", "[0, 128, 4]");
    set_config(&forms->model, "rope_scaling",
               "{\"type\": \"yarn\", \"factor\": 16, \"original_max_position_embeddings\": 65536}");
    set_gguf_list(&forms->gguf, "deepseek4.attention.compress_ratios", ratios, COUNT(ratios));

    ADD_ROWS(forms, "", "",
        {"embed.weight", "token_embd", SHAPE(11, hidden)}, {"head.weight", "output", SHAPE(11, hidden)},
        {"norm.weight", "output_norm", SHAPE(hidden)}, {"hc_head_fn", "output_hc_fn", SHAPE(1, hidden)},
        {"hc_head_base", "output_hc_base", SHAPE(1)}, {"hc_head_scale", "output_hc_scale", SHAPE(1)});
    for (size_t layer = 0; layer < COUNT(ratios); layer++) {
        const char *prefix = text("layers.%zu.", layer);
        const char *block = text("blk.%zu.", layer);
        ADD_ROWS(forms, prefix, block,
            {"attn_norm.weight", "attn_norm", SHAPE(hidden)}, {"ffn_norm.weight", "ffn_norm", SHAPE(hidden)},
            {"hc_attn_fn", "hc_attn_fn", SHAPE(3, hidden)}, {"hc_ffn_fn", "hc_ffn_fn", SHAPE(3, hidden)},
            {"hc_attn_base", "hc_attn_base", SHAPE(3)}, {"hc_ffn_base", "hc_ffn_base", SHAPE(3)},
            {"hc_attn_scale", "hc_attn_scale", SHAPE(3)}, {"hc_ffn_scale", "hc_ffn_scale", SHAPE(3)},
            {"attn.attn_sink", "attn_sinks", SHAPE(1)},
            {"attn.wq_a.weight", "attn_q_a", SHAPE(3, hidden)},
            {"attn.q_norm.weight", "attn_q_a_norm", SHAPE(3)},
            {"attn.wq_b.weight", "attn_q_b", SHAPE(head_dim, 3)},
            {"attn.wkv.weight", "attn_kv", SHAPE(head_dim, hidden)},
            {"attn.kv_norm.weight", "attn_kv_a_norm", SHAPE(head_dim)},
            {"attn.wo_a.weight", "attn_output_a", SHAPE(5, head_dim)},
            {"attn.wo_b.weight", "attn_output_b", SHAPE(hidden, 5)},
            {"ffn.gate.weight", "ffn_gate_inp", SHAPE(1, hidden)},
            {"ffn.gate.bias", "exp_probs_b.bias", SHAPE(1)},
            {"ffn.shared_experts.w1.weight", "ffn_gate_shexp", SHAPE(7, hidden)},
            {"ffn.shared_experts.w3.weight", "ffn_up_shexp", SHAPE(7, hidden)},
            {"ffn.shared_experts.w2.weight", "ffn_down_shexp", SHAPE(hidden, 7)},
            {"ffn.experts.0.w1.weight", NULL, SHAPE(7, hidden)}, {NULL, "ffn_gate_exps", SHAPE(1, 7, hidden)},
            {"ffn.experts.0.w3.weight", NULL, SHAPE(7, hidden)}, {NULL, "ffn_up_exps", SHAPE(1, 7, hidden)},
            {"ffn.experts.0.w2.weight", NULL, SHAPE(hidden, 7)}, {NULL, "ffn_down_exps", SHAPE(1, hidden, 7)});
        if (ratios[layer])
            add_compressor(forms, text("%sattn.compressor.", prefix), text("%sattn_compressor_", block),
                           ratios[layer], head_dim, hidden);
    }
    ADD_ROWS(forms, "layers.2.attn.indexer.", "blk.2.indexer.",
        {"wq_b.weight", "attn_q_b", SHAPE(index_dim, 3)}, {"weights_proj.weight", "proj", SHAPE(1, hidden)});
    add_compressor(forms, "layers.2.attn.indexer.compressor.", "blk.2.indexer_compressor_", 4, index_dim, hidden);
    return forms;
}

static void add_mixer(struct forms *forms, const char *prefix, const char *gguf_prefix, bool injects)
{
    ADD_ROWS(forms, prefix, gguf_prefix, {"hc_norm.weight", "norm", SHAPE(10)},
        {"input_mix_weight_down.weight", "down", SHAPE(3, 10)}, {"input_mix_weight_up.weight", "up", SHAPE(10, 3)});
    if (injects)
        ADD_ROWS(forms, prefix, gguf_prefix, {"block_inject_weight.weight", "inject", SHAPE(2, 10)});
}

static void add_linear_layer(struct forms *forms, const char *prefix, const char *block)
{
    add_mixer(forms, text("%sattn_hyper_connection.", prefix), text("%shc_attn_", block), true);
    add_mixer(forms, text("%smlp_hyper_connection.", prefix), text("%shc_ffn_", block), true);
    ADD_ROWS(forms, text("%smlp.", prefix), block,
        {"gate.weight", "ffn_gate_inp", SHAPE(2, 5)},
        {"experts.gate_up_proj", NULL, SHAPE(2, 14, 5)},
        {NULL, "ffn_gate_exps", SHAPE(2, 7, 5)}, {NULL, "ffn_up_exps", SHAPE(2, 7, 5)},
        {"experts.down_proj", "ffn_down_exps", SHAPE(2, 5, 7)},
        {"shared_expert.gate_proj.weight", "ffn_gate_shexp", SHAPE(9, 5)},
        {"shared_expert.up_proj.weight", "ffn_up_shexp", SHAPE(9, 5)},
        {"shared_expert.down_proj.weight", "ffn_down_shexp", SHAPE(5, 9)},
        {"shared_expert_gate.weight", NULL, SHAPE(1, 5)}, {NULL, "ffn_gate_inp_shexp", SHAPE(5)});
    ADD_ROWS(forms, text("%slinear_attn.", prefix), block,
        {"in_proj_qkv.weight", "attn_qkv", SHAPE(24, 5)}, {"in_proj_z.weight", "attn_gate", SHAPE(8, 5)},
        {"in_proj_a.weight", "ssm_alpha", SHAPE(1, 5)}, {"in_proj_b.weight", "ssm_beta", SHAPE(1, 5)},
        {"conv1d.weight", NULL, SHAPE(24, 1, 2)}, {NULL, "ssm_conv1d", SHAPE(24, 2)},
        {"A_log", "ssm_a", SHAPE(1)}, {"dt_bias", "ssm_dt.bias", SHAPE(1)},
        {"norm.weight", "ssm_norm", SHAPE(8)}, {"out_proj.weight", "ssm_out", SHAPE(5, 8)});
}
/* clang-format on */

static void add_constants(struct forms *forms, const char *name, const char *key, const uint64_t *values,
                          uint64_t count)
{
    struct tensor *tensor = add_tensor(&forms->model, name, "I64", SHAPE(count));
    tensor->data = copy_bytes(values, tensor->size).data;
    set_gguf_list(&forms->gguf, key, values, count);
}

static void add_table(struct forms *forms, const struct ngram_design *design, const char *prefix,
                      uint64_t rows)
{
    forms->gguf.model.hollow = design->hollow;
    struct tensor table =
        *add_tensor(&forms->gguf.model, "per_layer_token_embd.weight", "F32", SHAPE(rows, QWEN_ROW_WIDTH));
    for (uint64_t i = 0; table.data && i < rows * QWEN_ROW_WIDTH; i++) {
        uint64_t value = i / QWEN_ROW_WIDTH * 8 + i % QWEN_ROW_WIDTH;
        store_number(table.data + 4 * i, 4, bits_of((float)value));
    }
    uint64_t shard_rows = rows / design->shards;
    for (uint64_t shard = 0; shard < design->shards; shard++) {
        uint64_t size = table.size / design->shards;
        append_tensor(
            &forms->model,
            (struct tensor){text("%sple_embedding.ngram_embedding.shard_%" PRIu64 ".weight", prefix, shard),
                            table.type, SHAPE(shard_rows, QWEN_ROW_WIDTH),
                            table.data ? table.data + shard * size : NULL, size});
    }
}

static void add_ple(struct forms *forms, const struct ngram_design *design, uint64_t width)
{
    const char *prefix = QWEN_PLE;
    uint64_t heads = width / QWEN_ROW_WIDTH;
    ADD_ROWS(forms, prefix, "blk.1.ple_", {"key_proj.weight", "key", SHAPE(10, width)},
             {"value_proj.weight", "value", SHAPE(5, width)}, {"norm_key.weight", "norm_key", SHAPE(10)},
             {"norm_query.weight", "norm_query", SHAPE(10)}, {"norm_conv.weight", "norm_conv", SHAPE(10)},
             {"conv1d.weight", "conv1d", SHAPE(10, 1, QWEN_TAPS)});
    find_tensor(&forms->gguf.model, "blk.1.ple_conv1d.weight")->shape = SHAPE(10, QWEN_TAPS);
    add_constants(forms, QWEN_PLE "ple_embedding.layer_multipliers", "qwen4exp.ple.layer_multipliers",
                  design->multipliers, design->order);
    add_constants(forms, QWEN_PLE "ple_embedding.ngram_heads_vocab_sizes", "qwen4exp.ple.head_vocab_sizes",
                  design->sizes, heads);
    add_constants(forms, QWEN_PLE "ple_embedding.ngram_heads_offsets", "qwen4exp.ple.head_offsets",
                  design->offsets, heads);
    uint64_t used = design->offsets[heads - 1] + design->sizes[heads - 1];
    add_table(forms, design, prefix, ceil_div(used, design->divisor) * design->divisor);
}

struct forms *build_qwen(const struct ngram_design *design)
{
    uint64_t width = (design->order - 1) * design->heads_per_order * QWEN_ROW_WIDTH;
    struct forms *forms = scratch_alloc(sizeof *forms);
    /* clang-format off */
    add_settings(forms, "qwen4exp", (struct setting[]){
        {"num_hidden_layers", "block_count", 2},
        {"hidden_size", "embedding_length", 5},
        {"vocab_size", NULL, design->vocabulary},
        {"num_attention_heads", "attention.head_count", 1},
        {"num_key_value_heads", "attention.head_count_kv", 1},
        {"head_dim", "attention.key_length", 16},
        {"full_attention_interval", "full_attention_interval", 4},
        {"linear_num_key_heads", "ssm.group_count", 1},
        {"linear_num_value_heads", "ssm.time_step_rank", 1},
        {"linear_key_head_dim", "ssm.state_size", 8},
        {"linear_value_head_dim", "ssm.inner_size", 8},
        {"linear_conv_kernel_dim", "ssm.conv_kernel", 2},
        {"num_experts", "expert_count", 2},
        {"num_experts_per_tok", "expert_used_count", 1},
        {"moe_intermediate_size", "expert_feed_forward_length", 7},
        {"shared_expert_intermediate_size", "expert_shared_feed_forward_length", 9},
        {"hc_count", "hyper_connection.count", 2},
        {"hc_lowrank", "hyper_connection.low_rank", 3},
        {"ple_embed_dim", NULL, width},
        {NULL, "embedding_length_per_layer_input", QWEN_ROW_WIDTH},
        {"ple_conv_kernel_size", "ple.conv_kernel", QWEN_TAPS},
        {"ngram_size", "ple.ngram_size", design->order},
        {"heads_per_ngram", "ple.heads_per_ngram", design->heads_per_order},
        {"eos_token_id", "ple.eos_token_id", design->eos},
        {"seed", NULL, design->seed},
        {"ngram_vocab_size_base", NULL, design->prime_base},
        {"make_ngram_vocab_size_divisible_by", NULL, design->divisor},
        {"split_ngram_parts", NULL, design->shards},
        {0}});
    /* clang-format on */
    set_config(&forms->model, "model_type", "\"qwen4_exp_text\"");
    set_config(&forms->model, "ple_layer_ids", "[2]");
    set_gguf_list(&forms->gguf, "qwen4exp.ple.layers", (uint64_t[]){1}, 1);
    add_mixer(forms, "model.hyper_connection_mixer.", "output_hc_", false);
    add_linear_layer(forms, "model.layers.0.", "blk.0.");
    add_linear_layer(forms, "model.layers.1.", "blk.1.");
    add_ple(forms, design, width);
    forms->model.hollow = design->hollow;
    ADD_ROWS(forms, "", "", {"model.embed_tokens.weight", "token_embd", SHAPE(design->vocabulary, 5)},
             {"lm_head.weight", "output", SHAPE(design->vocabulary, 5)});
    return forms;
}
