/* Rope settings as GGUF's keys and factor tensors. */
#include <float.h>
#include <math.h>

#include "formats/gguf/gguf.h"
#include "formats/gguf/metadata.h"
#include "formats/model/llama3_rope.h"
#include "geometry/rope.h"

struct rope {
    const struct pt_metadata *metadata;
    const struct pt_rope_rules *rules;
    const struct pt_rope_keys *keys;
    double base, context;
    size_t pairs;
};

static const cJSON *setting(const struct rope *rope, const char *key)
{
    return pt_rope_setting(rope->metadata->model, rope->keys, key);
}

/* It must be above 0. */
static double number_of(const struct rope *rope, const cJSON *value, double absent)
{
    if (!value)
        return absent;
    if (cJSON_IsNumber(value) && value->valuedouble >= FLT_MIN && value->valuedouble <= FLT_MAX)
        return value->valuedouble;
    pt_report(rope->metadata->findings, PT_BAD_CONFIG, "config.json", NULL, "%s must be a number above 0",
              value->string);
    return 1;
}

static double number(const struct rope *rope, const char *key, double absent)
{
    return number_of(rope, setting(rope, key), absent);
}

static double needed_number(const struct rope *rope, const char *key)
{
    double value = number(rope, key, 0);
    if (value == 0)
        pt_report(rope->metadata->findings, PT_BAD_CONFIG, "config.json", NULL, "the rope scaling needs %s",
                  key);
    return value > 0 ? value : 1;
}

/* The config's top level wins, as Phi-3 has it there. */
static double original_context(const struct rope *rope)
{
    static const char key[] = "original_max_position_embeddings";
    const cJSON *top = pt_model_stated(rope->metadata->model, key);
    return number_of(rope, top ? top : setting(rope, key), rope->context);
}

static void refuse(const struct rope *rope, const char *text)
{
    pt_report(rope->metadata->findings, PT_IGNORED_SETTING, "config.json", NULL, "%s", text);
}

static void put_type(const struct rope *rope, const char *type)
{
    struct pt_rule_name key = pt_architecture_key(rope->metadata->architecture, "rope.scaling.type");
    pt_gguf_put_string(rope->metadata->keys, key.text, type);
}

static float *add_table(const struct rope *rope, const char *name)
{
    struct pt_plan *plan = rope->metadata->plan;
    float *values = pt_arena_alloc(&plan->arena, rope->pairs, sizeof *values);
    struct pt_target *target =
        values ? pt_plan_add_target(plan, name, (struct pt_shape){1, (const uint64_t[]){rope->pairs}}) : NULL;
    if (!target)
        return NULL;
    target->fixed_type = PT_F32;
    target->made = values;
    return values;
}

static void write_linear(const struct rope *rope)
{
    put_type(rope, "linear");
    pt_metadata_real(rope->metadata, "rope.scaling.factor", needed_number(rope, "factor"));
}

static double yarn_attention(double factor, double strength)
{
    return factor > 1 ? 1 + 0.1 * strength * log(factor) : 1;
}

/* llama.cpp works out the usual attention factor itself, and multiplies it by the key's. */
static void write_yarn(const struct rope *rope)
{
    const struct pt_model *model = rope->metadata->model;
    double original = original_context(rope);
    double factor = number(rope, "factor", rope->context / original);
    put_type(rope, "yarn");
    pt_metadata_real(rope->metadata, "rope.scaling.factor", factor);
    pt_metadata_count(rope->metadata, "rope.scaling.original_context_length", original);
    const cJSON *some = setting(rope, "mscale");
    const cJSON *all = setting(rope, "mscale_all_dim");
    double usual = yarn_attention(factor, 1);
    double attention =
        some && all && some->valuedouble > 0 && all->valuedouble > 0
            ? yarn_attention(factor, some->valuedouble) / yarn_attention(factor, all->valuedouble)
            : usual;
    attention = number(rope, "attention_factor", attention);
    double taken =
        rope->rules->yarn_attention ? pt_model_evaluate(model, rope->rules->yarn_attention).number : usual;
    if (fabs(attention - taken) > ldexp(taken, -23))
        pt_metadata_real(rope->metadata, "rope.scaling.attn_factor", attention / taken);
    if (!pt_family_has_key(model->family, "rope.scaling.yarn_beta_fast") &&
        (number(rope, "beta_fast", 32) != 32 || number(rope, "beta_slow", 1) != 1))
        refuse(rope, "YaRN's beta_fast and beta_slow are not 32 and 1, which llama.cpp takes unless it is "
                     "given --yarn-beta-fast and --yarn-beta-slow");
    if (!cJSON_IsFalse(setting(rope, "truncate")))
        return;
    if (rope->rules->untruncated && pt_is_true(pt_model_evaluate(model, rope->rules->untruncated)))
        pt_report(rope->metadata->findings, PT_ASSUMED_SETTING, "config.json", NULL,
                  "YaRN's truncate is false, and llama.cpp always truncates; at these settings that is "
                  "within its noise");
    else
        refuse(rope, "YaRN's truncate is false, and llama.cpp always truncates");
}

static void write_llama3(const struct rope *rope)
{
    struct pt_llama3_rope llama3 = {needed_number(rope, "factor"), needed_number(rope, "low_freq_factor"),
                                    needed_number(rope, "high_freq_factor"), original_context(rope)};
    float *divisors = add_table(rope, "rope_freqs.weight");
    if (divisors)
        pt_llama3_divisors(llama3, rope->base, rope->pairs, divisors);
}

static void write_factor_list(const struct rope *rope, const char *key, const char *tensor)
{
    const cJSON *list = setting(rope, key);
    float *factors = add_table(rope, tensor);
    const cJSON *item = cJSON_IsArray(list) ? list->child : NULL;
    size_t count = 0;
    for (; factors && item && count < rope->pairs && item->valuedouble > 1e-30 && item->valuedouble < 1e30;
         item = item->next)
        factors[count++] = (float)item->valuedouble;
    if (factors && (item || count < rope->pairs))
        pt_report(rope->metadata->findings, PT_BAD_CONFIG, "config.json", NULL,
                  "%s must be a list of %zu numbers above 0, one for each rotated pair", key, rope->pairs);
}

static void write_longrope(const struct rope *rope)
{
    double original = original_context(rope);
    double factor = number(rope, "factor", rope->context / original);
    double attention = pt_longrope_attention(factor, original);
    put_type(rope, "longrope");
    pt_metadata_count(rope->metadata, "rope.scaling.original_context_length", original);
    pt_metadata_real(rope->metadata, "rope.scaling.attn_factor", number(rope, "attention_factor", attention));
    write_factor_list(rope, "long_factor", "rope_factors_long.weight");
    write_factor_list(rope, "short_factor", "rope_factors_short.weight");
    if (rope->context > original)
        pt_report(rope->metadata->findings, PT_ASSUMED_SETTING, "config.json", NULL,
                  "llama.cpp takes LongRoPE's long factors for every prompt once its context is above %.0f; "
                  "give it -c %.0f for the short ones",
                  original, original);
}

static const char *name_type(const cJSON *type)
{
    return !type ? "default" : cJSON_IsString(type) ? type->valuestring : "no string";
}

static const char *type_in_use(const struct rope *rope)
{
    return name_type(setting(rope, "rope_type"));
}

static void write_scaling(const struct rope *rope)
{
    static const struct {
        const char *type;
        void (*write)(const struct rope *rope);
    } kinds[] = {{"linear", write_linear},
                 {"yarn", write_yarn},
                 {"llama3", write_llama3},
                 {"longrope", write_longrope}};
    const struct pt_family *family = rope->metadata->model->family;
    const char *type = type_in_use(rope);
    /* Early Phi-3 configs have these names for it. */
    if (pt_has_only_longrope(family) && (pt_equal(type, "su") || pt_equal(type, "yarn")))
        type = "longrope";
    for (size_t i = 0; i < PT_COUNT(kinds); i++) {
        if (pt_equal(type, kinds[i].type) && pt_lists_word(rope->rules->scalings, type)) {
            kinds[i].write(rope);
            return;
        }
    }
    if (pt_lists_word(rope->rules->own, type))
        return;
    if (pt_equal(type, "dynamic"))
        pt_report(rope->metadata->findings, PT_LEFT_OUT, "config.json", NULL,
                  "the dynamic rope scaling is left out; it starts only past the file's context_length");
    else if (!pt_equal(type, "default"))
        pt_report(rope->metadata->findings, PT_NOT_EXPORTABLE, "config.json", NULL,
                  "the rope scaling is %s, which llama.cpp does not apply to a %s model", type,
                  family->model_type);
}

static void write_local_rope(struct rope rope)
{
    rope.keys = &rope.rules->local;
    pt_check_one_reading(rope.metadata->model, rope.keys, rope.metadata->findings);
    double base = number(&rope, "rope_theta", rope.keys->base);
    if (rope.keys->gguf_key)
        pt_metadata_real(rope.metadata, rope.keys->gguf_key, base);
    else if (base != rope.base)
        refuse(&rope,
               "the windowed layers' rope has a base of its own, and llama.cpp has one for all layers");
    if (!pt_equal(type_in_use(&rope), "default") && !pt_lists_word(rope.rules->own, type_in_use(&rope)))
        refuse(&rope,
               "the windowed layers' rope is scaled, and llama.cpp scales only that of the global layers");
}

static bool write_width(struct rope *rope)
{
    const struct pt_metadata *metadata = rope->metadata;
    struct pt_result width = pt_model_evaluate(metadata->model, rope->rules->width);
    double share = number(rope, "partial_rotary_factor", 1);
    double rotated = pt_model_evaluate(metadata->model, "rotated").number;
    if (!pt_is_count(width))
        return width.kind == PT_NULL;
    if (rotated < 2 || rotated > width.number || share >= 2 || fmod(rotated, 2) != 0)
        return pt_fail(metadata->findings, PT_NOT_EXPORTABLE, "config.json", NULL,
                       "the rope turns %.0f of a head's %.0f values, and must turn whole pairs of them",
                       rotated, width.number);
    /* transformers applies the factor to every scaled rope, and then fails or turns a part of the head. */
    bool is_own = rope->rules->partial > 0 || !pt_equal(rope->rules->width, "head_dim") ||
                  pt_family_setting(metadata->model->family, "rope.partial_rotary_factor");
    if (!is_own && share != 1 && !pt_equal(type_in_use(rope), "default"))
        refuse(rope, "partial_rotary_factor is not 1, and llama.cpp turns the whole head in this family");
    pt_metadata_count(metadata, "rope.dimension_count", rotated);
    rope->pairs = (size_t)rotated / 2;
    return true;
}

void pt_write_rope_keys(const struct pt_metadata *metadata, double context)
{
    const struct pt_family *family = metadata->model->family;
    struct rope rope = {metadata, &family->rope, &family->rope.main, .context = context};
    pt_check_one_reading(metadata->model, rope.keys, metadata->findings);
    rope.base =
        family->rope.base_formula ? pt_model_evaluate(metadata->model, family->rope.base_formula).number : 0;
    rope.base = rope.base > 0 ? rope.base : number(&rope, "rope_theta", 0);
    if (rope.base == 0) {
        rope.base = rope.keys->base;
        pt_note_assumed_base(metadata->model, metadata->findings);
    }
    if (rope.keys->gguf_key)
        pt_metadata_real(metadata, rope.keys->gguf_key, rope.base);
    if (family->rope.local.base > 0)
        write_local_rope(rope);
    if (write_width(&rope))
        write_scaling(&rope);
}
