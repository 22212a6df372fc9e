/* Rope settings from GGUF's keys and factor tensors, under the names that transformers 4 and 5 both read. */
#include <math.h>

#include "formats/gguf/gguf.h"
#include "formats/model/config.h"
#include "formats/model/forms.h"
#include "formats/model/llama3_rope.h"
#include "geometry/rope.h"

enum { LLAMA_CPP_BASE = 10000, MOST_PAIRS = 4096 };

struct rope {
    const struct pt_rebuild *rebuild;
    const struct pt_gguf_keys *keys;
    struct pt_findings *findings;
    double base;
    size_t pairs;
};

static double number(const struct rope *rope, const char *key, double absent)
{
    double value = pt_architecture_number(rope->rebuild, rope->keys, key);
    return value > 0 ? value : absent;
}

static void refuse(const struct rope *rope, const char *tensor, const char *why)
{
    if (rope->rebuild->to_run)
        pt_report(rope->findings, PT_NOT_EXPORTABLE, NULL, tensor, "%s", why);
}

static bool read_divisors(const struct rope *rope, const struct pt_tensor *tensor, float *divisors)
{
    bool ok = tensor->elements == rope->pairs && rope->pairs <= MOST_PAIRS && tensor->codec == PT_CODEC_PLAIN;
    if (ok && !pt_read_all_values(rope->rebuild->pack, tensor, divisors))
        return false;
    for (size_t pair = 0; ok && pair < rope->pairs; pair++)
        ok = isfinite(divisors[pair]) && divisors[pair] > 0;
    if (!ok)
        refuse(rope, tensor->name, "does not hold a number above 0 for each rotated pair");
    return ok;
}

static cJSON *begin_scaling(const struct rope *rope, const char *key, const char *type)
{
    cJSON *scaling = pt_rebuild_set(rope->rebuild, "rope_scaling", cJSON_CreateObject());
    pt_config_set(rope->findings, scaling, key, cJSON_CreateString(type));
    return scaling;
}

static double original_length(const struct rope *rope)
{
    return number(rope, "rope.scaling.original_context_length", number(rope, "context_length", 1));
}

static cJSON *original_context(const struct rope *rope)
{
    return pt_config_count((uint64_t)original_length(rope));
}

/* With one tensor for both lists, this expresses any table of divisors. */
static void add_longrope(const struct rope *rope, const struct pt_tensor *const tensors[2])
{
    static const char *const names[] = {"long_factor", "short_factor"};
    /* Phi-3 in transformers 4 takes the lists, "type" and no other key. */
    bool is_phi3 = pt_has_only_longrope(rope->rebuild->family);
    cJSON *scaling = begin_scaling(rope, is_phi3 ? "type" : "rope_type", "longrope");
    for (size_t i = 0; i < 2; i++) {
        float divisors[MOST_PAIRS];
        if (!read_divisors(rope, tensors[i], divisors))
            return;
        cJSON *list = pt_config_set(rope->findings, scaling, names[i], cJSON_CreateArray());
        for (size_t pair = 0; pair < rope->pairs; pair++)
            pt_config_set(rope->findings, list, NULL, pt_config_real(divisors[pair]));
    }
    double attention = number(rope, "rope.scaling.attn_factor", 1);
    double original = original_length(rope);
    double derived = pt_longrope_attention(number(rope, "context_length", 1) / original, original);
    if (!is_phi3 || fabs(attention - derived) > ldexp(derived, -23))
        pt_config_set(rope->findings, scaling, "attention_factor", pt_config_real((float)attention));
    if (!is_phi3)
        pt_config_set(rope->findings, scaling, "original_max_position_embeddings", original_context(rope));
    pt_rebuild_set(rope->rebuild, "original_max_position_embeddings", original_context(rope));
}

static void add_divisors(const struct rope *rope, const struct pt_tensor *tensor)
{
    float divisors[MOST_PAIRS];
    struct pt_llama3_rope llama3;
    if (!read_divisors(rope, tensor, divisors))
        return;
    if (number(rope, "rope.scaling.attn_factor", 1) == 1 &&
        pt_llama3_fit(rope->base, divisors, rope->pairs, &llama3))
        pt_llama3_describe(llama3, rope->rebuild->config, rope->findings);
    else
        add_longrope(rope, (const struct pt_tensor *const[]){tensor, tensor});
}

/* llama.cpp multiplies YaRN's own attention factor by the key's. */
static void add_factor(const struct rope *rope, bool yarn, double factor)
{
    double attention = number(rope, "rope.scaling.attn_factor", 1);
    cJSON *scaling = begin_scaling(rope, "rope_type", yarn ? "yarn" : "linear");
    pt_config_set(rope->findings, scaling, "factor", pt_config_real((float)factor));
    if (yarn)
        pt_config_set(rope->findings, scaling, "original_max_position_embeddings", original_context(rope));
    const char *formula = rope->rebuild->family->rope.yarn_attention;
    if (yarn && (attention != 1 || formula)) {
        double taken = formula ? pt_model_evaluate(&rope->rebuild->weights->model, formula).number
                               : 1 + 0.1 * log(factor);
        pt_config_set(rope->findings, scaling, "attention_factor",
                      pt_config_real((float)(attention * taken)));
    }
}

static void add_scaling(const struct rope *rope)
{
    const struct pt_pack *pack = rope->rebuild->pack;
    struct pt_gguf_string type = {"linear", 6};
    pt_gguf_get_string(
        rope->keys, pt_architecture_key(rope->rebuild->weights->model.architecture, "rope.scaling.type").text,
        &type);
    const struct pt_family *family = rope->rebuild->family;
    bool yarn = pt_gguf_string_is(type, "yarn");
    double factor = pt_gguf_string_is(type, "none")
                        ? 1
                        : number(rope, "rope.scaling.factor", number(rope, "rope.scale_linear", 1));
    const struct pt_tensor *divisors =
        pt_family_group(family, PT_FOR_ROPE_TABLE) ? pt_pack_find(pack, "rope_freqs.weight") : NULL;
    const struct pt_tensor *lists[] = {pt_pack_find(pack, "rope_factors_long.weight"),
                                       pt_pack_find(pack, "rope_factors_short.weight")};
    bool has_table = divisors || lists[0] || lists[1];
    if (!lists[0] != !lists[1])
        refuse(rope, lists[!lists[0]]->name, "lacks the other list of longrope factors");
    else if (has_table && factor != 1)
        refuse(rope, NULL,
               "the rope has both a table of divisors and a scaling factor, and a config can state only one");
    else if (lists[0])
        add_longrope(rope, lists);
    else if (divisors)
        add_divisors(rope, divisors);
    else if (!yarn && number(rope, "rope.scaling.attn_factor", 1) != 1)
        refuse(rope, NULL,
               "rope.scaling.attn_factor is set without YaRN or longrope, which a config cannot state");
    else if (factor != 1 && !pt_lists_word(family->rope.scalings, yarn ? "yarn" : "linear"))
        refuse(rope, NULL,
               yarn ? "the rope is scaled by YaRN, which transformers does not apply alike in this family"
                    : "the rope is scaled linearly, which transformers does not apply alike in this family");
    else if (factor != 1)
        add_factor(rope, yarn, factor);
    else if (family->rope.absent)
        begin_scaling(rope, "rope_type", "default");
}

static bool add_width(struct rope *rope)
{
    const struct pt_rebuild *rebuild = rope->rebuild;
    const struct pt_rope_rules *rules = &rebuild->family->rope;
    struct pt_result width = pt_model_evaluate(&rebuild->weights->model, rules->width);
    double head = width.number;
    double rotated = number(rope, "rope.dimension_count", head);
    rope->pairs = (size_t)rotated / 2;
    if (width.kind == PT_NULL)
        return true;
    if (rope->pairs == 0 || rotated > head || (rotated < head && rules->partial == 0)) {
        refuse(rope, NULL,
               "rope.dimension_count rotates a part of each head that transformers cannot rotate in this "
               "family");
        return false;
    }
    if (rotated < head || (rules->partial > 0 && rules->partial != 1)) {
        /* transformers cuts the product to a whole number, so the factor must not fall short. */
        float factor = (float)(rotated / head);
        cJSON *item = pt_rebuild_set(rebuild, "partial_rotary_factor", pt_config_real(factor));
        if (item && item->valuedouble * head < rotated)
            pt_rebuild_set(rebuild, "partial_rotary_factor", pt_config_real(nextafterf(factor, 1)));
    }
    return true;
}

void pt_rebuild_rope_from_gguf(const struct pt_rebuild *rebuild, const struct pt_gguf_keys *keys)
{
    const struct pt_rope_rules *rules = &rebuild->family->rope;
    struct rope rope = {rebuild, keys, rebuild->pack->findings, 0, 0};
    rope.base = rules->main.gguf_key ? number(&rope, rules->main.gguf_key, 0) : rules->main.base;
    if (rebuild->to_run && rope.base == 0)
        pt_report(rope.findings, PT_ASSUMED_SETTING, NULL, NULL,
                  "no key states the rope base, so rope_theta is %d, as llama.cpp takes it", LLAMA_CPP_BASE);
    rope.base = rope.base > 0 ? rope.base : LLAMA_CPP_BASE;
    pt_rebuild_set(rebuild, rules->main.base_key, pt_config_real((float)rope.base));
    if (add_width(&rope))
        add_scaling(&rope);
    if (rules->local.base == 0)
        return;
    double local = rules->local.gguf_key ? number(&rope, rules->local.gguf_key, LLAMA_CPP_BASE) : rope.base;
    if (!pt_keeps_ropes_apart(rules)) {
        pt_rebuild_set(rebuild, rules->local.base_key, pt_config_real((float)local));
        return;
    }
    cJSON *config = rebuild->config;
    cJSON *main = cJSON_DetachItemFromObjectCaseSensitive(config, "rope_scaling");
    cJSON *both = pt_rebuild_set(rebuild, "rope_parameters", cJSON_CreateObject());
    main = pt_config_set(rope.findings, both, rules->main.group, main ? main : cJSON_CreateObject());
    cJSON *own = pt_config_set(rope.findings, both, rules->local.group, cJSON_CreateObject());
    if (!pt_json_member(main, "rope_type"))
        pt_config_set(rope.findings, main, "rope_type", cJSON_CreateString("default"));
    pt_config_set(rope.findings, main, "rope_theta",
                  cJSON_DetachItemFromObjectCaseSensitive(config, rules->main.base_key));
    if (pt_json_member(config, "partial_rotary_factor"))
        pt_config_set(rope.findings, main, "partial_rotary_factor",
                      cJSON_DetachItemFromObjectCaseSensitive(config, "partial_rotary_factor"));
    pt_config_set(rope.findings, own, "rope_type", cJSON_CreateString("default"));
    pt_config_set(rope.findings, own, "rope_theta", pt_config_real((float)local));
}
