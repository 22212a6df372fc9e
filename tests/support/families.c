#include "tests/support/families.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool is(const struct design *design, const char *family)
{
    return strcmp(design->family, family) == 0;
}

struct design tiny_design(const char *family)
{
    bool gpt2 = strcmp(family, "gpt2") == 0;
    return (struct design){.family = family,
                           .vocabulary = 37,
                           .width = 24,
                           .mlp_width = 44,
                           .layers = 3,
                           .heads = 6,
                           .kv_heads = 2,
                           .head_size = 10,
                           .positions = 13,
                           .tied = gpt2,
                           .prefix = gpt2 ? "" : "model.",
                           .matrix_type = "F32",
                           .vector_type = "F32"};
}

/* A weight, and a bias of that length unless it is 0. */
static void add_module(struct model *model, const struct design *design, const char *scope, const char *name,
                       struct shape shape, uint64_t bias)
{
    add_tensor(model, text("%s%s.weight", scope, name),
               shape.rank == 2 ? design->matrix_type : design->vector_type, shape);
    if (bias)
        add_tensor(model, text("%s%s.bias", scope, name), design->vector_type, SHAPE(bias));
}

static void set_count(struct model *model, const char *key, uint64_t count)
{
    set_config(model, key, text("%" PRIu64, count));
}

static void add_decoder_layer(struct model *model, const struct design *d, const char *scope)
{
    uint64_t q = d->heads * d->head_size;
    uint64_t kv = d->kv_heads * d->head_size;
    bool qkv_bias = d->attention_bias || is(d, "qwen2");
    add_module(model, d, scope, "input_layernorm", SHAPE(d->width), 0);
    add_module(model, d, scope, "self_attn.q_proj", SHAPE(q, d->width), qkv_bias * q);
    add_module(model, d, scope, "self_attn.k_proj", SHAPE(kv, d->width), qkv_bias * kv);
    add_module(model, d, scope, "self_attn.v_proj", SHAPE(kv, d->width), qkv_bias * kv);
    add_module(model, d, scope, "self_attn.o_proj", SHAPE(d->width, q), d->attention_bias * d->width);
    if (is(d, "qwen3")) {
        add_module(model, d, scope, "self_attn.q_norm", SHAPE(d->head_size), 0);
        add_module(model, d, scope, "self_attn.k_norm", SHAPE(d->head_size), 0);
    }
    add_module(model, d, scope, "post_attention_layernorm", SHAPE(d->width), 0);
    add_module(model, d, scope, "mlp.gate_proj", SHAPE(d->mlp_width, d->width), d->mlp_bias * d->mlp_width);
    add_module(model, d, scope, "mlp.up_proj", SHAPE(d->mlp_width, d->width), d->mlp_bias * d->mlp_width);
    add_module(model, d, scope, "mlp.down_proj", SHAPE(d->width, d->mlp_width), d->mlp_bias * d->width);
}

static void add_decoder(struct model *model, const struct design *d)
{
    add_module(model, d, d->prefix, "embed_tokens", SHAPE(d->vocabulary, d->width), 0);
    for (uint64_t layer = 0; layer < d->layers; layer++)
        add_decoder_layer(model, d, text("%slayers.%" PRIu64 ".", d->prefix, layer));
    add_module(model, d, d->prefix, "norm", SHAPE(d->width), 0);
    set_count(model, "hidden_size", d->width);
    set_count(model, "intermediate_size", d->mlp_width);
    set_count(model, "num_hidden_layers", d->layers);
    set_count(model, "num_attention_heads", d->heads);
    set_count(model, "num_key_value_heads", d->kv_heads);
    set_count(model, "head_dim", d->head_size);
    set_config(model, "attention_bias", d->attention_bias ? "true" : NULL);
    set_config(model, "mlp_bias", d->mlp_bias ? "true" : NULL);
}

static void add_gpt2(struct model *model, const struct design *d)
{
    add_module(model, d, d->prefix, "wte", SHAPE(d->vocabulary, d->width), 0);
    add_module(model, d, d->prefix, "wpe", SHAPE(d->positions, d->width), 0);
    for (uint64_t layer = 0; layer < d->layers; layer++) {
        const char *scope = text("%sh.%" PRIu64 ".", d->prefix, layer);
        add_module(model, d, scope, "ln_1", SHAPE(d->width), d->width);
        add_module(model, d, scope, "attn.c_attn", SHAPE(d->width, 3 * d->width), 3 * d->width);
        add_module(model, d, scope, "attn.c_proj", SHAPE(d->width, d->width), d->width);
        add_module(model, d, scope, "ln_2", SHAPE(d->width), d->width);
        add_module(model, d, scope, "mlp.c_fc", SHAPE(d->width, d->mlp_width), d->mlp_width);
        add_module(model, d, scope, "mlp.c_proj", SHAPE(d->mlp_width, d->width), d->width);
    }
    add_module(model, d, d->prefix, "ln_f", SHAPE(d->width), d->width);
    set_count(model, "n_embd", d->width);
    set_count(model, "n_inner", d->mlp_width);
    set_count(model, "n_layer", d->layers);
    set_count(model, "n_head", d->heads);
    set_count(model, "n_positions", d->positions);
}

struct model build_model(const struct design *design)
{
    struct model model = {.hollow = design->hollow};
    set_config(&model, "model_type", text("\"%s\"", design->family));
    set_count(&model, "vocab_size", design->vocabulary);
    set_config(&model, "tie_word_embeddings", design->tied ? "true" : "false");
    (is(design, "gpt2") ? add_gpt2 : add_decoder)(&model, design);
    if (!design->tied)
        add_module(&model, design, "", "lm_head", SHAPE(design->vocabulary, design->width), 0);
    return model;
}

static const char *const gguf_words[][2] = {
    {"embed_tokens", "token_embd"},
    {"norm", "output_norm"},
    {"lm_head", "output"},
    {"input_layernorm", "attn_norm"},
    {"post_attention_layernorm", "ffn_norm"},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.o_proj", "attn_output"},
    {"self_attn.q_norm", "attn_q_norm"},
    {"self_attn.k_norm", "attn_k_norm"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
    {"wte", "token_embd"},
    {"wpe", "position_embd"},
    {"ln_f", "output_norm"},
    {"ln_1", "attn_norm"},
    {"attn.c_attn", "attn_qkv"},
    {"attn.c_proj", "attn_output"},
    {"ln_2", "ffn_norm"},
    {"mlp.c_fc", "ffn_up"},
    {"mlp.c_proj", "ffn_down"},
};

static const char *skip_prefix(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : name;
}

static const char *gguf_name(const struct design *design, const char *name)
{
    const char *module = skip_prefix(name, design->prefix);
    const char *number = skip_prefix(module, is(design, "gpt2") ? "h." : "layers.");
    const char *scope = "";
    if (number != module) {
        char *dot = NULL;
        scope = text("blk.%lu.", strtoul(number, &dot, 10));
        module = dot + 1;
    }
    for (size_t i = 0; i < COUNT(gguf_words); i++) {
        const char *suffix = skip_prefix(module, gguf_words[i][0]);
        if (strcmp(suffix, ".weight") == 0 || strcmp(suffix, ".bias") == 0)
            return text("%s%s%s", scope, gguf_words[i][1], suffix);
    }
    return name;
}

void interleave_rows(struct tensor *tensor, uint64_t head_size)
{
    uint64_t rows = tensor->shape.dims[0];
    uint64_t row_bytes = tensor->size / rows;
    if (!tensor->data || rows % head_size || head_size % 2)
        return;
    uint8_t *moved = scratch_alloc(tensor->size);
    for (uint64_t row = 0; row < rows; row++) {
        uint64_t within = row % head_size;
        uint64_t from = row - within + within / 2 + within % 2 * (head_size / 2);
        memcpy(moved + row * row_bytes, tensor->data + from * row_bytes, row_bytes);
    }
    tensor->data = moved;
}

static void transpose(struct tensor *tensor)
{
    uint64_t rows = tensor->shape.dims[0];
    uint64_t columns = tensor->shape.dims[1];
    unsigned width = tensor->type->block_bytes;
    tensor->shape = SHAPE(columns, rows);
    if (!tensor->data)
        return;
    uint8_t *moved = scratch_alloc(tensor->size);
    for (uint64_t i = 0; i < rows * columns; i++)
        memcpy(moved + (i % columns * rows + i / columns) * width, tensor->data + i * width, width);
    tensor->data = moved;
}

static void add_keys(struct gguf *gguf, const struct design *d, const char *architecture)
{
    set_gguf_string(gguf, "general.architecture", architecture);
    set_gguf_u32(gguf, text("%s.context_length", architecture), d->positions);
    set_gguf_u32(gguf, text("%s.embedding_length", architecture), d->width);
    set_gguf_u32(gguf, text("%s.block_count", architecture), d->layers);
    set_gguf_u32(gguf, text("%s.feed_forward_length", architecture), d->mlp_width);
    set_gguf_u32(gguf, text("%s.attention.head_count", architecture), d->heads);
    if (!is(d, "gpt2")) {
        set_gguf_u32(gguf, text("%s.attention.head_count_kv", architecture), d->kv_heads);
        set_gguf_u32(gguf, text("%s.attention.key_length", architecture), d->head_size);
        set_gguf_u32(gguf, text("%s.attention.value_length", architecture), d->head_size);
    }
    set_gguf_key(gguf, (struct gguf_key){"tokenizer.ggml.tokens", GGUF_ARRAY, .string = "t",
                                         .item_kind = GGUF_STRING, .count = d->vocabulary});
}

struct gguf convert_to_gguf(const struct design *design, const struct model *model)
{
    bool llama = is(design, "llama") || is(design, "mistral");
    struct gguf gguf = {.model.hollow = model->hollow};
    add_keys(&gguf, design, llama ? "llama" : design->family);
    for (size_t i = 0; i < model->count; i++) {
        struct tensor tensor = model->tensors[i];
        if (llama && (strstr(tensor.name, ".q_proj.") || strstr(tensor.name, ".k_proj.")))
            interleave_rows(&tensor, design->head_size);
        if (strstr(tensor.name, ".c_") && tensor.shape.rank == 2)
            transpose(&tensor);
        tensor.name = gguf_name(design, tensor.name);
        append_tensor(&gguf.model, tensor);
    }
    return gguf;
}
