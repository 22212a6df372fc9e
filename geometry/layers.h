/* What each layer attends to and what it keeps, as the settings have it. No tensor shows these. */
#ifndef PT_GEOMETRY_LAYERS_H
#define PT_GEOMETRY_LAYERS_H

#include <stdbool.h>
#include <stdint.h>

struct pt_model;

struct pt_rope {
    uint64_t width;      /* the values of a head that it rotates; 0 if the layer has no rope */
    double base;         /* 0 if the pack does not say */
    const char *scaling; /* as config.json names it, such as "yarn"; NULL for none */
    /* Of the scaling; 0 where the pack does not say, but for YaRN's betas, which have defaults. */
    double factor, original_context, beta_fast, beta_slow;
};

enum pt_attention {
    PT_ATTENTION_FULL,
    PT_ATTENTION_SLIDING,
    PT_ATTENTION_LATENT,     /* full, over one vector a token from which keys and values are made */
    PT_ATTENTION_COMPRESSED, /* a window, and an entry for each `ratio` tokens of all that came before */
    PT_ATTENTION_INDEXED,    /* the `top_k` tokens that an indexer picks, in groups of `ratio` */
    PT_ATTENTION_LINEAR,
    PT_ATTENTION_RECURRENT, /* a state-space layer, such as Mamba's */
    PT_ATTENTION_CONVOLUTION,
    PT_ATTENTION_NONE, /* the layer is only an MLP */
};

struct pt_layer_kind {
    enum pt_attention attention;
    uint64_t window; /* of raw keys, the query's own included; 0 for all of them */
    uint64_t ratio;
    uint64_t top_k; /* that its indexer picks; 0 if it has none */
    struct pt_rope rope;
    uint64_t entry_values; /* cached for a raw token, and for a compressed entry */
    uint64_t index_values; /* cached by the indexer for each `ratio` tokens, or each token */
    uint64_t state_bytes;  /* kept for a sequence of any length */
    bool overlaps;         /* a compressed entry also pools the `ratio` tokens before its own */
};

struct pt_layer_kind pt_model_layer(const struct pt_model *model, uint64_t number);
bool pt_layers_alike(const struct pt_layer_kind *a, const struct pt_layer_kind *b);
const char *pt_attention_name(enum pt_attention attention);

/* What llama.cpp keeps for a layer, which may be more than the model needs. */
struct pt_layer_in_gguf {
    bool is_known; /* the description has the formulas for such a layer */
    uint64_t window;
    uint64_t values, index_values; /* of each cell of the cache */
    uint64_t extra_values; /* in F32, at any length: the last inputs of convolutions, or a rotation matrix */
};

struct pt_layer_in_gguf pt_model_layer_in_gguf(const struct pt_model *model, uint64_t number,
                                               const struct pt_layer_kind *layer);

bool pt_read_norm_epsilon(const struct pt_model *model, double *epsilon);

/* The ways in which engines store a cache. */
enum pt_cache_storage {
    PT_CACHE_BF16,
    PT_CACHE_FP8_DS_MLA,
    PT_CACHE_FP8_DS_MLA_MXFP4,
    PT_CACHE_STORAGE_COUNT
};
const char *pt_cache_storage_name(enum pt_cache_storage storage);
/* For one sequence, before page padding. False if the storage cannot hold the model's entries, or the sum
 * overflows. */
bool pt_model_cache_bytes(const struct pt_model *model, enum pt_cache_storage storage, uint64_t tokens,
                          uint64_t *bytes);

#endif
