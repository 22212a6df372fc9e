#include "tests/geometry/inventories.h"

#include "tests/support/families.h"

enum { LAYERS = 4, HEADS = 6, KV_HEADS = 2, HEAD = 10, MLP = 44, SHARED = 26 };
enum { QUERIES = HEADS * HEAD, KEYS = KV_HEADS * HEAD, VISION = 9, VISION_MLP = 19, PATCH = 7 };

const char *const inventory_families[] = {"mixtral",     "qwen2_moe",   "qwen3_moe", "phi3",
                                          "gemma2",      "gemma3_text", "gemma3",    "gpt_oss",
                                          "deepseek_v3", "deepseek_v4", "qwen4_exp", NULL};

static bool same(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* Either key may be NULL. */
static void state(struct inventory *it, const char *key, const char *gguf_key, uint64_t value)
{
    if (key)
        set_config(&it->model, key, text("%" PRIu64, value));
    if (gguf_key && it->architecture)
        set_gguf_u32(&it->gguf, text("%s.%s", it->architecture, gguf_key), value);
}

static struct inventory begin(const char *family, const char *architecture)
{
    struct inventory it = {.architecture = architecture};
    set_config(&it.model, "model_type", text("\"%s\"", family));
    set_config(&it.model, "tie_word_embeddings", "false");
    if (architecture)
        set_gguf_string(&it.gguf, "general.architecture", architecture);
    state(&it, "vocab_size", "vocab_size", VOCABULARY);
    state(&it, "hidden_size", "embedding_length", WIDTH);
    state(&it, "num_hidden_layers", "block_count", LAYERS);
    state(&it, "num_attention_heads", "attention.head_count", HEADS);
    return it;
}

static void enter(struct inventory *it, const char *scope, const char *gguf_scope)
{
    it->scope = scope;
    it->gguf_scope = it->architecture ? gguf_scope : NULL;
}

static void enter_layer(struct inventory *it, const char *layers, unsigned layer)
{
    enter(it, text("%s%u.", layers, layer), text("blk.%u.", layer));
}

static struct tensor *put_gguf(struct inventory *it, const char *name, struct tensor tensor)
{
    tensor.name = text("%s%s", it->gguf_scope, name);
    return append_tensor(&it->gguf.model, tensor);
}

static struct tensor *put(struct inventory *it, const char *name, const char *gguf_name, struct shape shape)
{
    struct tensor *tensor = add_tensor(&it->model, text("%s%s", it->scope, name), "F32", shape);
    if (gguf_name && it->gguf_scope)
        put_gguf(it, gguf_name, *tensor);
    return tensor;
}

/* Only in the GGUF file. */
static void put_apart(struct inventory *it, const char *name, struct shape shape)
{
    if (it->gguf_scope)
        add_tensor(&it->gguf.model, text("%s%s", it->gguf_scope, name), "F32", shape);
}

static void weight(struct inventory *it, const char *name, const char *gguf_name, struct shape shape)
{
    put(it, text("%s.weight", name), gguf_name ? text("%s.weight", gguf_name) : NULL, shape);
}

static void biased(struct inventory *it, const char *name, const char *gguf_name, struct shape shape)
{
    weight(it, name, gguf_name, shape);
    put(it, text("%s.bias", name), gguf_name ? text("%s.bias", gguf_name) : NULL, SHAPE(shape.dims[0]));
}

static void integers(struct inventory *it, const char *name, struct shape shape, const uint64_t *values)
{
    struct tensor *tensor = add_tensor(&it->model, text("%s%s", it->scope, name), "I64", shape);
    memcpy(tensor->data, values, tensor->size);
}

/* Gemma's gains are multiples of 1/64 here, so that adding 1 and taking it away is exact. */
static void norm(struct inventory *it, const char *name, const char *gguf_name, uint64_t width)
{
    weight(it, name, gguf_name, SHAPE(width));
    if (!it->architecture || !strstr(it->architecture, "gemma"))
        return;
    float *gains = scratch_alloc(2 * width * sizeof *gains);
    struct tensor *own = &it->model.tensors[it->model.count - 1];
    for (uint64_t i = 0; i < width; i++) {
        gains[i] = (float)(own->data[4 * i] - 128) / 64;
        gains[width + i] = gains[i] + 1;
    }
    own->data = (uint8_t *)gains;
    it->gguf.model.tensors[it->gguf.model.count - 1].data = (uint8_t *)(gains + width);
}

static const char *const projections[] = {"gate_proj", "up_proj", "down_proj"};
static const char *const numbered[] = {"w1", "w3", "w2"};
static const char *const gguf_projections[] = {"ffn_gate", "ffn_up", "ffn_down"};

static struct shape mlp_shape(size_t projection, uint64_t width)
{
    return projection < 2 ? SHAPE(width, WIDTH) : SHAPE(WIDTH, width);
}

static void mlp(struct inventory *it, const char *module, const char *const *words, const char *gguf_suffix,
                uint64_t width)
{
    for (size_t i = 0; i < 3; i++)
        weight(it, text("%s.%s", module, words[i]), text("%s%s", gguf_projections[i], gguf_suffix),
               mlp_shape(i, width));
}

static void experts(struct inventory *it, const char *module, const char *const *words, uint64_t width)
{
    for (size_t i = 0; i < 3; i++) {
        struct shape shape = mlp_shape(i, width);
        struct bytes stack = {0};
        for (unsigned expert = 0; expert < EXPERTS; expert++) {
            const struct tensor *one =
                put(it, text("%s.%u.%s.weight", module, expert, words[i]), NULL, shape);
            add_bytes(&stack, one->data, one->size);
        }
        if (it->gguf_scope)
            put_gguf(it, text("%s_exps.weight", gguf_projections[i]),
                     (struct tensor){NULL, find_type("F32"), SHAPE(EXPERTS, shape.dims[0], shape.dims[1]),
                                     stack.data, stack.size});
    }
}

static void attention(struct inventory *it, const char *family)
{
    bool has_biases = same(family, "qwen2_moe") || same(family, "gpt_oss");
    static const char *const names[][2] = {{"q_proj", "attn_q"}, {"k_proj", "attn_k"}, {"v_proj", "attn_v"}};
    for (size_t i = 0; i < COUNT(names) && !same(family, "phi3"); i++) {
        (has_biases ? biased : weight)(it, text("self_attn.%s", names[i][0]), names[i][1],
                                       SHAPE(i ? KEYS : QUERIES, WIDTH));
        if (i < 2 && same(family, "mixtral"))
            interleave_rows(&it->gguf.model.tensors[it->gguf.model.count - 1], HEAD);
    }
    if (same(family, "phi3"))
        weight(it, "self_attn.qkv_proj", "attn_qkv", SHAPE(QUERIES + 2 * KEYS, WIDTH));
    (same(family, "gpt_oss") ? biased : weight)(it, "self_attn.o_proj", "attn_output", SHAPE(WIDTH, QUERIES));
    if (same(family, "qwen3_moe") || strstr(family, "gemma3")) {
        norm(it, "self_attn.q_norm", "attn_q_norm", HEAD);
        norm(it, "self_attn.k_norm", "attn_k_norm", HEAD);
    }
}

static void gated_shared_expert(struct inventory *it)
{
    mlp(it, "mlp.shared_expert", projections, "_shexp", SHARED);
    struct tensor gate = *put(it, "mlp.shared_expert_gate.weight", NULL, SHAPE(1, WIDTH));
    gate.shape = SHAPE(WIDTH);
    if (it->gguf_scope)
        put_gguf(it, "ffn_gate_inp_shexp.weight", gate);
}

static void gpt_oss_parts(struct inventory *it)
{
    put(it, "self_attn.sinks", NULL, SHAPE(HEADS));
    biased(it, "mlp.router", NULL, SHAPE(EXPERTS, WIDTH));
    put(it, "mlp.experts.gate_up_proj", NULL, SHAPE(EXPERTS, WIDTH, MLP + MLP));
    put(it, "mlp.experts.gate_up_proj_bias", NULL, SHAPE(EXPERTS, MLP + MLP));
    put(it, "mlp.experts.down_proj", NULL, SHAPE(EXPERTS, MLP, WIDTH));
    put(it, "mlp.experts.down_proj_bias", NULL, SHAPE(EXPERTS, WIDTH));
}

/* Of the Qwen models, layer 2 is dense. */
static void feed_forward(struct inventory *it, const char *family, unsigned layer)
{
    if (same(family, "mixtral")) {
        weight(it, "block_sparse_moe.gate", "ffn_gate_inp", SHAPE(EXPERTS, WIDTH));
        experts(it, "block_sparse_moe.experts", numbered, MLP);
    } else if (strstr(family, "_moe") && layer != 2) {
        weight(it, "mlp.gate", "ffn_gate_inp", SHAPE(EXPERTS, WIDTH));
        experts(it, "mlp.experts", projections, EXPERT_WIDTH);
        if (same(family, "qwen2_moe"))
            gated_shared_expert(it);
    } else if (same(family, "phi3")) {
        weight(it, "mlp.gate_up_proj", "ffn_up", SHAPE(MLP + MLP, WIDTH));
        weight(it, "mlp.down_proj", "ffn_down", SHAPE(WIDTH, MLP));
    } else if (same(family, "gpt_oss")) {
        gpt_oss_parts(it);
    } else {
        mlp(it, "mlp", projections, "", MLP);
    }
}

static void decoder_ends(struct inventory *it, const char *prefix, const char *head)
{
    enter(it, prefix, "");
    weight(it, "embed_tokens", "token_embd", SHAPE(VOCABULARY, WIDTH));
    norm(it, "norm", "output_norm", WIDTH);
    enter(it, head, "");
    weight(it, "lm_head", "output", SHAPE(VOCABULARY, WIDTH));
}

static void state_heads(struct inventory *it)
{
    state(it, "num_key_value_heads", "attention.head_count_kv", KV_HEADS);
    state(it, "head_dim", "attention.key_length", HEAD);
}

static void state_experts(struct inventory *it, const char *key)
{
    state(it, key, "expert_count", EXPERTS);
    state(it, "num_experts_per_tok", "expert_used_count", CHOSEN);
}

/* Moves the config so far under text_config. */
static void nest(struct inventory *it, const char *family, const char *vision_config)
{
    set_config(&it->model, "model_type", text("\"%s_text\"", family));
    const char *nested = config_text(&it->model);
    it->model.config_count = 0;
    set_config(&it->model, "model_type", text("\"%s\"", family));
    set_config(&it->model, "text_config", nested);
    set_config(&it->model, "vision_config", vision_config);
}

static void siglip(struct inventory *it)
{
    nest(it, "gemma3",
         "{\"hidden_size\": 9, \"intermediate_size\": 19, \"num_hidden_layers\": 1, \"patch_size\": 7, "
         "\"image_size\": 35}");
    enter(it, "multi_modal_projector.", NULL);
    put(it, "mm_input_projection_weight", NULL, SHAPE(VISION, WIDTH));
    weight(it, "mm_soft_emb_norm", NULL, SHAPE(VISION));
    enter(it, "vision_tower.vision_model.", NULL);
    biased(it, "embeddings.patch_embedding", NULL, SHAPE(VISION, 3, PATCH, PATCH));
    weight(it, "embeddings.position_embedding", NULL, SHAPE(25, VISION));
    biased(it, "post_layernorm", NULL, SHAPE(VISION));
    enter(it, "vision_tower.vision_model.encoder.layers.0.", NULL);
    biased(it, "layer_norm1", NULL, SHAPE(VISION));
    biased(it, "layer_norm2", NULL, SHAPE(VISION));
    static const char *const square[] = {"q", "k", "v", "out"};
    for (size_t i = 0; i < COUNT(square); i++)
        biased(it, text("self_attn.%s_proj", square[i]), NULL, SHAPE(VISION, VISION));
    biased(it, "mlp.fc1", NULL, SHAPE(VISION_MLP, VISION));
    biased(it, "mlp.fc2", NULL, SHAPE(VISION, VISION_MLP));
}

static struct inventory decoder_inventory(const char *family, const char *architecture)
{
    struct inventory it = begin(family, architecture);
    bool multimodal = same(family, "gemma3");
    const char *prefix = multimodal ? "language_model.model." : "model.";
    state_heads(&it);
    state(&it, "intermediate_size", "feed_forward_length", MLP);
    if (same(family, "mixtral") || same(family, "gpt_oss"))
        state_experts(&it, "num_local_experts");
    if (strstr(family, "_moe")) {
        state_experts(&it, "num_experts");
        state(&it, "moe_intermediate_size", "expert_feed_forward_length", EXPERT_WIDTH);
        state(&it, "shared_expert_intermediate_size", "expert_shared_feed_forward_length", SHARED);
        set_config(&it.model, "mlp_only_layers", "[2]");
    }
    decoder_ends(&it, prefix, multimodal ? "language_model." : "");
    for (unsigned layer = 0; layer < LAYERS; layer++) {
        bool gemma = strstr(family, "gemma") != NULL;
        enter_layer(&it, text("%slayers.", prefix), layer);
        norm(&it, "input_layernorm", "attn_norm", WIDTH);
        norm(&it, "post_attention_layernorm", gemma ? "post_attention_norm" : "ffn_norm", WIDTH);
        if (gemma) {
            norm(&it, "pre_feedforward_layernorm", "ffn_norm", WIDTH);
            norm(&it, "post_feedforward_layernorm", "post_ffw_norm", WIDTH);
        }
        attention(&it, family);
        feed_forward(&it, family, layer);
    }
    if (multimodal)
        siglip(&it);
    return it;
}

static struct inventory deepseek_v3_inventory(void)
{
    enum { Q = 18, LATENT = 15, PLAIN = 5, ROTATED = 8, VALUE = 7, SHARED_COUNT = 3 };
    struct inventory it = begin("deepseek_v3", NULL);
    state_experts(&it, "n_routed_experts");
    state(&it, "q_lora_rank", NULL, Q);
    state(&it, "kv_lora_rank", NULL, LATENT);
    state(&it, "qk_nope_head_dim", NULL, PLAIN);
    state(&it, "qk_rope_head_dim", NULL, ROTATED);
    state(&it, "v_head_dim", NULL, VALUE);
    state(&it, "intermediate_size", NULL, MLP);
    state(&it, "moe_intermediate_size", NULL, 16);
    state(&it, "n_shared_experts", NULL, SHARED_COUNT);
    state(&it, "first_k_dense_replace", NULL, 2);
    set_config(&it.model, "attention_bias", "true");
    decoder_ends(&it, "model.", "");
    for (unsigned layer = 0; layer <= LAYERS; layer++) {
        enter_layer(&it, "model.layers.", layer);
        norm(&it, "input_layernorm", NULL, WIDTH);
        norm(&it, "post_attention_layernorm", NULL, WIDTH);
        biased(&it, "self_attn.q_a_proj", NULL, SHAPE(Q, WIDTH));
        norm(&it, "self_attn.q_a_layernorm", NULL, Q);
        weight(&it, "self_attn.q_b_proj", NULL, SHAPE(78, Q));
        biased(&it, "self_attn.kv_a_proj_with_mqa", NULL, SHAPE(23, WIDTH));
        norm(&it, "self_attn.kv_a_layernorm", NULL, LATENT);
        weight(&it, "self_attn.kv_b_proj", NULL, SHAPE(72, LATENT));
        biased(&it, "self_attn.o_proj", NULL, SHAPE(WIDTH, 42));
        if (layer < 2) {
            mlp(&it, "mlp", projections, "", MLP);
            continue;
        }
        weight(&it, "mlp.gate", NULL, SHAPE(EXPERTS, WIDTH));
        put(&it, "mlp.gate.e_score_correction_bias", NULL, SHAPE(EXPERTS));
        experts(&it, "mlp.experts", projections, 16);
        mlp(&it, "mlp.shared_experts", projections, "", 48);
    }
    norm(&it, "enorm", NULL, WIDTH);
    norm(&it, "hnorm", NULL, WIDTH);
    norm(&it, "shared_head.norm", NULL, WIDTH);
    weight(&it, "eh_proj", NULL, SHAPE(WIDTH, WIDTH + WIDTH));
    weight(&it, "embed_tokens", NULL, SHAPE(VOCABULARY, WIDTH));
    weight(&it, "shared_head.head", NULL, SHAPE(VOCABULARY, WIDTH));
    return it;
}

/* Heads of 22, a query latent of 18, 3 groups of 7, an indexer of 9 heads of 10, 5 streams, 2 shared experts.
 */
enum { V4_HEAD = 22, V4_Q = 18, V4_INDEX_HEAD = 10, V4_STREAMS = 120, V4_MIX = 35 };

static void v4_compressor(struct inventory *it, const char *module, const char *gguf_module, uint64_t ratio,
                          uint64_t coff, uint64_t head)
{
    put(it, text("%s.ape", module), text("%s_ape.weight", gguf_module), SHAPE(ratio, coff * head));
    weight(it, text("%s.wkv", module), text("%s_kv", gguf_module), SHAPE(coff * head, WIDTH));
    weight(it, text("%s.wgate", module), text("%s_gate", gguf_module), SHAPE(coff * head, WIDTH));
    norm(it, text("%s.norm", module), text("%s_norm", gguf_module), head);
}

static void v4_mixer(struct inventory *it, const char *name, const char *gguf_name, uint64_t mix,
                     uint64_t scales)
{
    put(it, text("%s_fn", name), text("%s_fn.weight", gguf_name), SHAPE(mix, V4_STREAMS));
    put(it, text("%s_base", name), text("%s_base.weight", gguf_name), SHAPE(mix));
    put(it, text("%s_scale", name), text("%s_scale.weight", gguf_name), SHAPE(scales));
}

static void v4_output(struct inventory *it)
{
    norm(it, "norm", "output_norm", WIDTH);
    v4_mixer(it, "hc_head", "output_hc", 5, 1);
}

static uint64_t v4_head(struct v4_design design)
{
    return design.flash ? 512 : V4_HEAD;
}

static uint64_t v4_index_head(struct v4_design design)
{
    return design.flash ? 128 : V4_INDEX_HEAD;
}

static void v4_block(struct inventory *it, struct v4_design design, uint64_t ratio, bool hashed)
{
    uint64_t coff = ratio == 4 && !design.collapsed ? 2 : 1;
    uint64_t head = v4_head(design);
    norm(it, "attn_norm", "attn_norm", WIDTH);
    norm(it, "ffn_norm", "ffn_norm", WIDTH);
    v4_mixer(it, "hc_attn", "hc_attn", V4_MIX, 3);
    v4_mixer(it, "hc_ffn", "hc_ffn", V4_MIX, 3);
    put(it, "attn.attn_sink", "attn_sinks.weight", SHAPE(HEADS));
    weight(it, "attn.wq_a", "attn_q_a", SHAPE(V4_Q, WIDTH));
    norm(it, "attn.q_norm", "attn_q_a_norm", V4_Q);
    weight(it, "attn.wq_b", "attn_q_b", SHAPE(HEADS * head, V4_Q));
    weight(it, "attn.wkv", "attn_kv", SHAPE(head, WIDTH));
    norm(it, "attn.kv_norm", "attn_kv_a_norm", head);
    weight(it, "attn.wo_a", "attn_output_a", SHAPE(21, 2 * head));
    weight(it, "attn.wo_b", "attn_output_b", SHAPE(WIDTH, 21));
    if (ratio)
        v4_compressor(it, "attn.compressor", "attn_compressor", ratio, coff, head);
    if (ratio == 4) {
        weight(it, "attn.indexer.wq_b", "indexer.attn_q_b", SHAPE(9 * v4_index_head(design), V4_Q));
        weight(it, "attn.indexer.weights_proj", "indexer.proj", SHAPE(9, WIDTH));
        v4_compressor(it, "attn.indexer.compressor", "indexer_compressor", ratio, coff,
                      v4_index_head(design));
    }
    weight(it, "ffn.gate", "ffn_gate_inp", SHAPE(EXPERTS, WIDTH));
    if (hashed) {
        uint64_t routes[VOCABULARY * CHOSEN];
        for (size_t i = 0; i < COUNT(routes); i++)
            routes[i] = i % EXPERTS;
        integers(it, "ffn.gate.tid2eid", SHAPE(VOCABULARY, CHOSEN), routes);
        put_gguf(it, "ffn_gate_tid2eid.weight", it->model.tensors[it->model.count - 1]);
    } else {
        put(it, "ffn.gate.bias", "exp_probs_b.bias", SHAPE(EXPERTS));
    }
    mlp(it, "ffn.shared_experts", numbered, "_shexp", EXPERT_WIDTH + EXPERT_WIDTH);
    experts(it, "ffn.experts", numbered, EXPERT_WIDTH);
}

static void v4_draft(struct inventory *it, struct v4_design design)
{
    bool dspark = design.dspark;
    for (unsigned block = 0; block < (dspark ? 3 : 1); block++) {
        enter(it, text("mtp.%u.", block), NULL);
        v4_block(it, design, 0, false);
        if (dspark && block == 0) {
            weight(it, "main_proj", NULL, SHAPE(WIDTH, WIDTH + WIDTH));
            norm(it, "main_norm", NULL, WIDTH);
        }
    }
    v4_output(it);
    if (dspark) {
        set_config(&it->model, "dspark_target_layer_ids", "[2, 3]");
        state(it, "dspark_block_size", NULL, 17);
        state(it, "dspark_markov_rank", NULL, 13);
        weight(it, "markov_head.markov_w1", NULL, SHAPE(VOCABULARY, 13));
        weight(it, "markov_head.markov_w2", NULL, SHAPE(VOCABULARY, 13));
        weight(it, "confidence_head.proj", NULL, SHAPE(1, WIDTH + 13));
        return;
    }
    weight(it, "e_proj", NULL, SHAPE(WIDTH, WIDTH));
    weight(it, "h_proj", NULL, SHAPE(WIDTH, WIDTH));
    norm(it, "enorm", NULL, WIDTH);
    norm(it, "hnorm", NULL, WIDTH);
}

struct inventory deepseek_v4_inventory(struct v4_design design)
{
    uint64_t ratios[46] = {0, design.flash ? 0 : 4};
    unsigned layers = design.flash ? 43 : LAYERS;
    const char *list = "[0";
    for (unsigned layer = 1; layer < layers + (design.dspark ? 3 : 1); layer++) {
        if (layer > 1 && layer < layers)
            ratios[layer] = ratios[layer - 1] == 4 ? 128 : 4;
        list = text("%s, %" PRIu64, list, ratios[layer]);
    }
    struct inventory it = begin("deepseek_v4", "deepseek4");
    state(&it, "num_hidden_layers", "block_count", layers);
    state_experts(&it, "n_routed_experts");
    state(&it, "head_dim", "attention.key_length", v4_head(design));
    state(&it, "qk_rope_head_dim", "rope.dimension_count", design.flash ? 64 : 8);
    state(&it, "q_lora_rank", "attention.q_lora_rank", V4_Q);
    state(&it, "o_groups", "attention.output_group_count", 3);
    state(&it, "o_lora_rank", "attention.output_lora_rank", 7);
    state(&it, "index_n_heads", "attention.indexer.head_count", 9);
    state(&it, "index_head_dim", "attention.indexer.key_length", v4_index_head(design));
    state(&it, "index_topk", "attention.indexer.top_k", 29);
    state(&it, "sliding_window", "attention.sliding_window", design.flash ? 128 : 31);
    state(&it, "hc_mult", "hyper_connection.count", 5);
    state(&it, "moe_intermediate_size", "expert_feed_forward_length", EXPERT_WIDTH);
    state(&it, "n_shared_experts", "expert_shared_count", 2);
    state(&it, "num_hash_layers", "hash_layer_count", 2);
    state(&it, "num_nextn_predict_layers", NULL, 1);
    set_config(&it.model, "compress_ratios", text("%s]", list));
    set_gguf_list(&it.gguf, "deepseek4.attention.compress_ratios", ratios, layers + 1);
    enter(&it, "", "");
    weight(&it, "embed", "token_embd", SHAPE(VOCABULARY, WIDTH));
    weight(&it, "head", "output", SHAPE(VOCABULARY, WIDTH));
    v4_output(&it);
    for (unsigned layer = 0; layer < layers; layer++) {
        enter_layer(&it, "layers.", layer);
        v4_block(&it, design, ratios[layer], layer < 2);
    }
    v4_draft(&it, design);
    return it;
}

/* 3 streams of rank 13; 2 key heads of 7 and 8 value heads of 7 (GGUF has one size for both), so q, k and v
 * are 84 wide; an indexer of 5 heads of 18. */
enum {
    Q4_STREAMS = 72,
    Q4_RANK = 13,
    Q4_QKV = 84,
    Q4_VALUES = 56,
    Q4_INDEX_HEAD = 18,
    Q4_PLE = 20,
    Q4_ROWS = 120
};
static const uint64_t multipliers[] = {112381549946653559, 107512210695146523, 55314113489879299};
static const uint64_t primes[] = {23, 29, 31, 37};
static const uint64_t offsets[] = {0, 23, 52, 83};

static void q4_mixer(struct inventory *it, const char *name, const char *gguf_name, bool injects)
{
    norm(it, text("%s.hc_norm", name), text("%s_norm", gguf_name), Q4_STREAMS);
    weight(it, text("%s.input_mix_weight_down", name), text("%s_down", gguf_name),
           SHAPE(Q4_RANK, Q4_STREAMS));
    weight(it, text("%s.input_mix_weight_up", name), text("%s_up", gguf_name), SHAPE(Q4_STREAMS, Q4_RANK));
    if (injects)
        weight(it, text("%s.block_inject_weight", name), text("%s_inject", gguf_name), SHAPE(3, Q4_STREAMS));
}

static void q4_linear_attention(struct inventory *it)
{
    weight(it, "linear_attn.in_proj_qkv", "attn_qkv", SHAPE(Q4_QKV, WIDTH));
    weight(it, "linear_attn.in_proj_z", "attn_gate", SHAPE(Q4_VALUES, WIDTH));
    weight(it, "linear_attn.in_proj_a", "ssm_alpha", SHAPE(8, WIDTH));
    weight(it, "linear_attn.in_proj_b", "ssm_beta", SHAPE(8, WIDTH));
    weight(it, "linear_attn.conv1d", NULL, SHAPE(Q4_QKV, 1, 9));
    put_apart(it, "ssm_conv1d.weight", SHAPE(Q4_QKV, 9));
    put(it, "linear_attn.A_log", "ssm_a", SHAPE(8));
    put(it, "linear_attn.dt_bias", "ssm_dt.bias", SHAPE(8));
    norm(it, "linear_attn.norm", "ssm_norm", 7);
    weight(it, "linear_attn.out_proj", "ssm_out", SHAPE(WIDTH, Q4_VALUES));
}

static void q4_full_attention(struct inventory *it)
{
    weight(it, "self_attn.q_proj", "attn_q", SHAPE(QUERIES + QUERIES, WIDTH));
    weight(it, "self_attn.k_proj", "attn_k", SHAPE(KEYS, WIDTH));
    weight(it, "self_attn.v_proj", "attn_v", SHAPE(KEYS, WIDTH));
    weight(it, "self_attn.o_proj", "attn_output", SHAPE(WIDTH, QUERIES));
    norm(it, "self_attn.q_norm", "attn_q_norm", HEAD);
    norm(it, "self_attn.k_norm", "attn_k_norm", HEAD);
    weight(it, "self_attn.indexer.index_qk_proj", NULL, SHAPE(108, WIDTH));
    put_apart(it, "indexer.q_proj.weight", SHAPE(90, WIDTH));
    put_apart(it, "indexer.k_proj.weight", SHAPE(Q4_INDEX_HEAD, WIDTH));
    norm(it, "self_attn.indexer.q_layernorm", "indexer.q_norm", Q4_INDEX_HEAD);
    norm(it, "self_attn.indexer.k_layernorm", "indexer.k_norm", Q4_INDEX_HEAD);
}

static void q4_layer(struct inventory *it, bool full)
{
    q4_mixer(it, "attn_hyper_connection", "hc_attn", true);
    q4_mixer(it, "mlp_hyper_connection", "hc_ffn", true);
    weight(it, "mlp.gate", "ffn_gate_inp", SHAPE(EXPERTS, WIDTH));
    put(it, "mlp.experts.gate_up_proj", NULL, SHAPE(EXPERTS, EXPERT_WIDTH + EXPERT_WIDTH, WIDTH));
    put_apart(it, "ffn_gate_exps.weight", SHAPE(EXPERTS, EXPERT_WIDTH, WIDTH));
    put_apart(it, "ffn_up_exps.weight", SHAPE(EXPERTS, EXPERT_WIDTH, WIDTH));
    put(it, "mlp.experts.down_proj", "ffn_down_exps.weight", SHAPE(EXPERTS, WIDTH, EXPERT_WIDTH));
    gated_shared_expert(it);
    (full ? q4_full_attention : q4_linear_attention)(it);
}

static void q4_ple(struct inventory *it, unsigned shards)
{
    weight(it, "ple.key_proj", "ple_key", SHAPE(Q4_STREAMS, Q4_PLE));
    weight(it, "ple.value_proj", "ple_value", SHAPE(WIDTH, Q4_PLE));
    static const char *const norms[] = {"norm_key", "norm_query", "norm_conv"};
    for (size_t i = 0; i < COUNT(norms); i++)
        norm(it, text("ple.%s", norms[i]), text("ple_%s", norms[i]), Q4_STREAMS);
    weight(it, "ple.conv1d", NULL, SHAPE(Q4_STREAMS, 1, 15));
    put_apart(it, "ple_conv1d.weight", SHAPE(Q4_STREAMS, 15));
    integers(it, "ple.ple_embedding.layer_multipliers", SHAPE(3), multipliers);
    integers(it, "ple.ple_embedding.ngram_heads_vocab_sizes", SHAPE(4), primes);
    integers(it, "ple.ple_embedding.ngram_heads_offsets", SHAPE(4), offsets);

    const struct tensor *table =
        add_tensor(&it->gguf.model, "per_layer_token_embd.weight", "F32", SHAPE(Q4_ROWS, 5));
    uint64_t rows = (Q4_ROWS + shards - 1) / shards;
    for (unsigned shard = 0; shard < shards; shard++) {
        uint64_t own = shard + 1 < shards ? rows : Q4_ROWS - shard * rows;
        put(it, text("ple.ple_embedding.ngram_embedding.shard_%u.weight", shard), NULL, SHAPE(own, 5))->data =
            table->data + shard * rows * 5 * sizeof(float);
    }
}

static void q4_settings(struct inventory *it, unsigned shards)
{
    static const struct {
        const char *key, *gguf_key;
        uint64_t value;
    } rows[] = {
        {"linear_num_key_heads", "ssm.group_count", 2},
        {"linear_key_head_dim", "ssm.state_size", 7},
        {"linear_num_value_heads", "ssm.time_step_rank", 8},
        {"linear_value_head_dim", NULL, 7},
        {NULL, "ssm.inner_size", Q4_VALUES},
        {"linear_conv_kernel_dim", "ssm.conv_kernel", 9},
        {"moe_intermediate_size", "expert_feed_forward_length", EXPERT_WIDTH},
        {"shared_expert_intermediate_size", "expert_shared_feed_forward_length", SHARED},
        {"hc_count", "hyper_connection.count", 3},
        {"hc_lowrank", "hyper_connection.low_rank", Q4_RANK},
        {"indexer_n_heads", "attention.indexer.head_count", 5},
        {"indexer_kv_heads", NULL, 1},
        {"indexer_head_dim", "attention.indexer.key_length", Q4_INDEX_HEAD},
        {"indexer_budget", "attention.indexer.top_k", 32},
        {"indexer_compress_ratio", NULL, 16},
        {"full_attention_interval", "full_attention_interval", 3},
        {"ple_embed_dim", NULL, Q4_PLE},
        {NULL, "embedding_length_per_layer_input", 5},
        {"ple_conv_kernel_size", "ple.conv_kernel", 15},
        {"ngram_size", "ple.ngram_size", 3},
        {"heads_per_ngram", "ple.heads_per_ngram", 2},
        {"ngram_vocab_size_base", NULL, 20},
        {"make_ngram_vocab_size_divisible_by", NULL, 8},
        {"eos_token_id", "ple.eos_token_id", 5},
        {"mtp_num_hidden_layers", NULL, 1},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        state(it, rows[i].key, rows[i].gguf_key, rows[i].value);
    state_heads(it);
    state_experts(it, "num_experts");
    state(it, "split_ngram_parts", NULL, shards);
    set_config(&it->model, "ple_layer_ids", "[2]");
    set_gguf_list(&it->gguf, "qwen4exp.ple.layers", (const uint64_t[]){1}, 1);
    set_gguf_list(&it->gguf, "qwen4exp.attention.compress_ratios", (const uint64_t[]){0, 0, 16, 0}, LAYERS);
    set_gguf_list(&it->gguf, "qwen4exp.ple.layer_multipliers", multipliers, COUNT(multipliers));
    set_gguf_list(&it->gguf, "qwen4exp.ple.head_vocab_sizes", primes, COUNT(primes));
    set_gguf_list(&it->gguf, "qwen4exp.ple.head_offsets", offsets, COUNT(offsets));
}

static void q4_vision(struct inventory *it)
{
    nest(it, "qwen4_exp",
         "{\"depth\": 1, \"hidden_size\": 9, \"intermediate_size\": 19, \"patch_size\": 7, "
         "\"spatial_merge_size\": 4, "
         "\"num_position_embeddings\": 25, \"out_hidden_size\": 24}");
    enter(it, "model.visual.", NULL);
    biased(it, "patch_embed.proj", NULL, SHAPE(VISION, 3, 2, PATCH, PATCH));
    weight(it, "pos_embed", NULL, SHAPE(25, VISION));
    biased(it, "blocks.0.norm1", NULL, SHAPE(VISION));
    biased(it, "blocks.0.norm2", NULL, SHAPE(VISION));
    biased(it, "blocks.0.attn.qkv", NULL, SHAPE(27, VISION));
    biased(it, "blocks.0.attn.proj", NULL, SHAPE(VISION, VISION));
    biased(it, "blocks.0.mlp.linear_fc1", NULL, SHAPE(VISION_MLP, VISION));
    biased(it, "blocks.0.mlp.linear_fc2", NULL, SHAPE(VISION, VISION_MLP));
    biased(it, "merger.norm", NULL, SHAPE(VISION));
    biased(it, "merger.linear_fc1", NULL, SHAPE(144, 144));
    biased(it, "merger.linear_fc2", NULL, SHAPE(WIDTH, 144));
}

struct inventory qwen4_exp_inventory(unsigned shards)
{
    struct inventory it = begin("qwen4_exp", "qwen4exp");
    q4_settings(&it, shards);
    enter(&it, "", "");
    weight(&it, "lm_head", "output", SHAPE(VOCABULARY, WIDTH));
    enter(&it, "model.language_model.", "");
    weight(&it, "embed_tokens", "token_embd", SHAPE(VOCABULARY, WIDTH));
    q4_mixer(&it, "hyper_connection_mixer", "output_hc", false);
    for (unsigned layer = 0; layer < LAYERS; layer++) {
        enter_layer(&it, "model.language_model.layers.", layer);
        q4_layer(&it, layer == 2);
        if (layer == 1)
            q4_ple(&it, shards);
    }
    enter(&it, "mtp.", NULL);
    q4_mixer(&it, "hyper_connection_mixer", "", false);
    weight(&it, "fc_embedding", NULL, SHAPE(WIDTH, WIDTH));
    weight(&it, "fc_hidden", NULL, SHAPE(WIDTH, WIDTH));
    norm(&it, "pre_fc_norm_embedding", NULL, WIDTH);
    norm(&it, "pre_fc_norm_hidden", NULL, Q4_STREAMS);
    enter(&it, "mtp.layers.0.", NULL);
    q4_layer(&it, true);
    q4_vision(&it);
    return it;
}

struct inventory inventory_of(const char *family)
{
    static const char *const architectures[][2] = {{"mixtral", "llama"},      {"qwen2_moe", "qwen2moe"},
                                                   {"qwen3_moe", "qwen3moe"}, {"phi3", "phi3"},
                                                   {"gemma2", "gemma2"},      {"gemma3_text", "gemma3"}};
    if (same(family, "deepseek_v3"))
        return deepseek_v3_inventory();
    if (same(family, "deepseek_v4"))
        return deepseek_v4_inventory((struct v4_design){0});
    if (same(family, "qwen4_exp"))
        return qwen4_exp_inventory(12);
    for (size_t i = 0; i < COUNT(architectures); i++) {
        if (same(family, architectures[i][0]))
            return decoder_inventory(family, architectures[i][1]);
    }
    return decoder_inventory(family, NULL);
}

struct outcome *measure_checkpoint(const struct model *model)
{
    write_pack("p", model, 1);
    return measure("p");
}

struct outcome *measure_gguf(const struct gguf *gguf)
{
    write_gguf("m.gguf", gguf);
    return measure("m.gguf");
}

struct outcome *check_follows_rules(struct place place, struct outcome *outcome)
{
    check_codes(place, outcome, "");
    check_text(place, outcome->findings.first ? outcome->findings.first->message : "", "");
    check_count(place, "family_rules", outcome->pack.family_rules, true);
    return outcome;
}

void remove_tensors(struct model *model, const char *part_of_name)
{
    size_t count = model->count;
    for (size_t i = count; i > 0; i--) {
        if (strstr(model->tensors[i - 1].name, part_of_name))
            remove_tensor(model, model->tensors[i - 1].name);
    }
    expect(model->count < count);
}
