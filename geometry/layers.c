#include "geometry/layers.h"

#include <math.h>

#include "geometry/rope.h"

enum { MLA_VALUES = 512, MLA_ROTATED = 64, MLA_BYTES = 584 };
enum { INDEX_VALUES = 128, INDEX_FP8_BYTES = 132, INDEX_MXFP4_BYTES = 68 };

static const char *const attention_names[] = {"full",   "sliding",   "latent",      "compressed", "indexed",
                                              "linear", "recurrent", "convolution", "none"};

bool pt_read_norm_epsilon(const struct pt_model *model, double *epsilon)
{
    const cJSON *setting =
        pt_model_stated(model, model->gguf ? "attention.layer_norm_rms_epsilon" : "rms_norm_eps");
    struct pt_scope scope = pt_model_scope(model);
    const struct pt_variable *variable = pt_family_variable(model->family, "rms_norm_eps");
    *epsilon = setting    ? pt_setting_real(setting, 0)
               : variable ? pt_evaluate(variable->formula, &scope).number
                          : 0;
    return !setting || (*epsilon > 0 && isfinite(*epsilon)) ||
           pt_fail(model->pack->findings, PT_BAD_CONFIG, model->config->file, NULL,
                   "%s must be a number above 0", pt_model_path(model, setting));
}

static struct pt_result member_of(const struct pt_scope *scope, enum pt_kind_member member)
{
    const char *formula = ((const struct pt_model *)scope->owner)->family->layer_kind[member];
    return pt_evaluate(formula ? formula : member == PT_LAYER_ROTATED ? "rotated" : "null", scope);
}

static uint64_t count_or(const struct pt_scope *scope, enum pt_kind_member member, uint64_t otherwise)
{
    struct pt_result result = member_of(scope, member);
    return pt_is_count(result) ? (uint64_t)result.number : otherwise;
}

static uint64_t count_of(const struct pt_scope *scope, enum pt_kind_member member)
{
    return count_or(scope, member, 0);
}

struct pt_layer_kind pt_model_layer(const struct pt_model *model, uint64_t number)
{
    struct pt_scope scope = pt_layer_scope(model, number);
    struct pt_layer_kind layer = {PT_ATTENTION_FULL,
                                  pt_has_settings(model) ? count_of(&scope, PT_LAYER_WINDOW) : 0,
                                  count_of(&scope, PT_LAYER_RATIO),
                                  count_of(&scope, PT_LAYER_TOP_K),
                                  .entry_values = count_of(&scope, PT_LAYER_VALUES),
                                  .index_values = count_of(&scope, PT_LAYER_INDEX_VALUES),
                                  .state_bytes = count_of(&scope, PT_LAYER_STATE_BYTES),
                                  .overlaps = count_of(&scope, PT_LAYER_OVERLAPS)};
    struct pt_result attention = member_of(&scope, PT_LAYER_ATTENTION);
    for (size_t i = 0; i < PT_COUNT(attention_names); i++)
        layer.attention = pt_is_word(attention, attention_names[i]) ? (enum pt_attention)i : layer.attention;
    if ((layer.attention == PT_ATTENTION_SLIDING && !layer.window) ||
        (layer.attention == PT_ATTENTION_COMPRESSED && !layer.ratio))
        layer.attention = PT_ATTENTION_FULL;
    struct pt_result rope = member_of(&scope, PT_LAYER_ROPE);
    const struct pt_rope_keys *keys =
        pt_is_word(rope, "local") ? &model->family->rope.local : &model->family->rope.main;
    if (rope.word && keys->base > 0)
        layer.rope = pt_read_rope(model, keys, count_of(&scope, PT_LAYER_ROTATED));
    return layer;
}

struct pt_layer_in_gguf pt_model_layer_in_gguf(const struct pt_model *model, uint64_t number,
                                               const struct pt_layer_kind *layer)
{
    struct pt_scope scope = pt_layer_scope(model, number);
    enum pt_kind_member needed =
        layer->attention == PT_ATTENTION_CONVOLUTION ? PT_LAYER_GGUF_EXTRA_VALUES
        : layer->attention == PT_ATTENTION_LINEAR || layer->attention == PT_ATTENTION_RECURRENT
            ? PT_LAYER_STATE_BYTES
            : PT_LAYER_VALUES;
    return (struct pt_layer_in_gguf){
        .is_known = layer->attention == PT_ATTENTION_NONE || pt_is_count(member_of(&scope, needed)),
        .window = model->family->ignored_window ? 0 : layer->window,
        .values = count_or(&scope, PT_LAYER_GGUF_VALUES, layer->entry_values),
        .index_values = count_or(&scope, PT_LAYER_GGUF_INDEX_VALUES, layer->index_values),
        .extra_values = count_of(&scope, PT_LAYER_GGUF_EXTRA_VALUES)};
}

bool pt_layers_alike(const struct pt_layer_kind *a, const struct pt_layer_kind *b)
{
    const struct pt_rope *x = &a->rope;
    const struct pt_rope *y = &b->rope;
    return a->attention == b->attention && a->window == b->window && a->ratio == b->ratio &&
           a->top_k == b->top_k && x->width == y->width && x->base == y->base && x->factor == y->factor &&
           pt_equal(x->scaling ? x->scaling : "", y->scaling ? y->scaling : "");
}

const char *pt_attention_name(enum pt_attention attention)
{
    return attention_names[attention];
}

const char *pt_cache_storage_name(enum pt_cache_storage storage)
{
    static const char *const names[] = {"bf16", "fp8_ds_mla", "fp8_ds_mla_mxfp4"};
    return names[storage];
}

static bool add_entries(uint64_t *bytes, uint64_t entries, uint64_t values, uint64_t bytes_each)
{
    uint64_t product = 0;
    return pt_multiply(entries, values, &product) && pt_multiply(product, bytes_each, &product) &&
           pt_add(*bytes, product, bytes);
}

bool pt_model_cache_bytes(const struct pt_model *model, enum pt_cache_storage storage, uint64_t tokens,
                          uint64_t *bytes)
{
    *bytes = 0;
    struct pt_scope scope = pt_model_scope(model);
    bool ok = storage == PT_CACHE_BF16 || count_of(&scope, PT_LAYER_SPARSE_MLA);
    for (uint64_t number = 0; ok && number < model->layers; number++) {
        struct pt_layer_kind layer = pt_model_layer(model, number);
        uint64_t compressed = layer.attention == PT_ATTENTION_COMPRESSED ? tokens / layer.ratio : 0;
        uint64_t entries = (layer.window ? PT_MIN(tokens, layer.window) : tokens) + compressed;
        if (storage == PT_CACHE_BF16)
            ok = add_entries(bytes, entries, layer.entry_values, 2) &&
                 add_entries(bytes, layer.ratio ? tokens / layer.ratio : tokens, layer.index_values, 2);
        else
            ok = layer.entry_values == MLA_VALUES && layer.rope.width == MLA_ROTATED &&
                 (layer.index_values == 0 || layer.index_values == INDEX_VALUES) &&
                 add_entries(bytes, entries, 1, MLA_BYTES) &&
                 add_entries(bytes, compressed, layer.index_values > 0,
                             storage == PT_CACHE_FP8_DS_MLA ? INDEX_FP8_BYTES : INDEX_MXFP4_BYTES);
    }
    return ok;
}
