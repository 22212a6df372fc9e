/* ONNX Runtime GenAI's names for weights, and Hugging Face's. */
#include "formats/npu/npu.h"

#include "base/text.h"

static const char *without_suffix(const char *name, const char *suffix, struct pt_arena *arena)
{
    return name && pt_ends_with(name, suffix)
               ? pt_arena_format(arena, "%.*s", (int)(strlen(name) - strlen(suffix)), name)
               : name;
}

bool pt_is_codes_name(const char *name)
{
    return pt_ends_with(name, ".qweight") || pt_ends_with(name, "_Q4");
}

bool pt_is_scales_name(const char *name)
{
    return pt_ends_with(name, ".MatMulNBits.scales") || pt_ends_with(name, ".weight_scales");
}

const char *pt_companion_name(const char *codes, bool zeros, struct pt_arena *arena)
{
    bool dotted = pt_ends_with(codes, ".qweight");
    const char *stem = without_suffix(codes, dotted ? ".qweight" : "_Q4", arena);
    const char *suffix = dotted ? (zeros ? ".qzeros" : ".scales") : (zeros ? "_zero_points" : "_scales");
    return stem ? pt_arena_format(arena, "%s%s", stem, suffix) : NULL;
}

const char *pt_module_name(const char *name, struct pt_arena *arena)
{
    static const char *const suffixes[] = {"_Q4",          ".qweight", ".weight", ".bias",
                                           ".MatMulNBits", ".MatMul",  ".Add"};
    /* onnxruntime's quantisers add their own endings, such as _Q4G32. */
    const char *quantised = name ? strstr(name, ".MatMul.weight_Q") : NULL;
    if (quantised)
        return pt_arena_format(arena, "%.*s", (int)(quantised - name), name);
    for (size_t i = 0; i < PT_COUNT(suffixes); i++)
        name = without_suffix(name, suffixes[i], arena);
    return name;
}

const char *pt_npu_after_layer(const char *name, uint64_t *layer)
{
    return pt_parse_digits(pt_after_prefix(name, "model.layers."), layer);
}

const char *pt_canonical_name(const char *name, struct pt_arena *arena)
{
    if (!name)
        return NULL;
    const char *embedding = strstr(name, "embed_tokens");
    if (embedding && (pt_equal(embedding, "embed_tokens") || pt_equal(embedding, "embed_tokens.weight")))
        return pt_arena_format(arena, "model.%s", embedding);
    uint64_t layer = 0;
    const char *rest = pt_npu_after_layer(name, &layer);
    if (!rest)
        return name;
    if (pt_equal(rest, ".final_norm_layernorm.weight"))
        return PT_NPU_FINAL_NORM;
    const char *member = pt_after_prefix(rest, ".attn.");
    if (!member)
        return name;
    if (pt_equal(member + (*member != '\0'), "_norm.layernorm.weight"))
        return pt_arena_format(arena, "%.*s.self_attn.%c_norm.weight", (int)(rest - name), name, *member);
    return pt_arena_format(arena, "%.*s.self_attn.%s", (int)(rest - name), name, member);
}

const char *pt_name_in_family(const char *name, const char *family, struct pt_arena *arena)
{
    static const char *const hunyuan[][2] = {{"q_norm.weight", "query_layernorm.weight"},
                                             {"k_norm.weight", "key_layernorm.weight"}};
    for (size_t i = 0; name && pt_after_prefix(family, "hunyuan") && i < PT_COUNT(hunyuan); i++) {
        if (pt_ends_with(name, hunyuan[i][0]))
            return pt_arena_format(arena, "%.*s%s", (int)(strlen(name) - strlen(hunyuan[i][0])), name,
                                   hunyuan[i][1]);
    }
    return name;
}
