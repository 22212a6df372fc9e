/* Rope settings as GGUF's keys and factor tensors. transformers 5 has them in `rope_parameters`, and 4 in
 * `rope_theta` and `rope_scaling`. */
#include <math.h>

#include "formats/gguf/gguf.h"
#include "formats/gguf/metadata.h"
#include "formats/model/llama3_rope.h"

struct rope {
    const struct pt_metadata *metadata;
    const cJSON *parameters, *scaling; /* either may be NULL; the second wins */
    double base, context;
    size_t pairs;
};

static const cJSON *holder_of(const struct rope *rope, const char *key)
{
    return pt_config_value(rope->scaling, key) ? rope->scaling : rope->parameters;
}

static double number(const struct rope *rope, const char *key, double absent)
{
    return pt_metadata_number(rope->metadata, holder_of(rope, key), key, absent);
}

static double top_number(const struct rope *rope, const char *key, double absent)
{
    return pt_metadata_number(rope->metadata, rope->metadata->config, key, absent);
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
    return top_number(rope, key, number(rope, key, rope->context));
}

static void refuse(const struct rope *rope, const char *text)
{
    pt_report(rope->metadata->findings, PT_IGNORED_SETTING, "config.json", NULL, "%s", text);
}

static void put_type(const struct rope *rope, const char *type)
{
    struct pt_rule_name key = pt_architecture_key(rope->metadata->family, "rope.scaling.type");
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
    target->needs_f32 = true;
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
    double original = original_context(rope);
    double factor = number(rope, "factor", rope->context / original);
    put_type(rope, "yarn");
    pt_metadata_real(rope->metadata, "rope.scaling.factor", factor);
    pt_metadata_count(rope->metadata, "rope.scaling.original_context_length", original);
    const cJSON *some = pt_config_value(holder_of(rope, "mscale"), "mscale");
    const cJSON *all = pt_config_value(holder_of(rope, "mscale_all_dim"), "mscale_all_dim");
    double usual = yarn_attention(factor, 1);
    double attention =
        some && all && some->valuedouble > 0 && all->valuedouble > 0
            ? yarn_attention(factor, some->valuedouble) / yarn_attention(factor, all->valuedouble)
            : usual;
    attention = number(rope, "attention_factor", attention);
    if (attention != usual)
        pt_metadata_real(rope->metadata, "rope.scaling.attn_factor", attention / usual);
    if (number(rope, "beta_fast", 32) != 32 || number(rope, "beta_slow", 1) != 1)
        refuse(rope, "YaRN's beta_fast and beta_slow are not 32 and 1, which llama.cpp takes unless it is "
                     "given --yarn-beta-fast and --yarn-beta-slow");
    if (cJSON_IsFalse(pt_config_value(holder_of(rope, "truncate"), "truncate")))
        refuse(rope, "YaRN's truncate is false, and llama.cpp always truncates");
}

static void write_llama3(const struct rope *rope)
{
    struct pt_llama3_rope llama3 = {needed_number(rope, "factor"), needed_number(rope, "low_freq_factor"),
                                    needed_number(rope, "high_freq_factor"), original_context(rope)};
    float *divisors = add_table(rope, "rope_freqs.weight");
    for (size_t pair = 0; divisors && pair < rope->pairs; pair++)
        divisors[pair] = (float)pt_llama3_divisor(llama3, pt_rope_frequency(rope->base, pair, rope->pairs));
}

static void write_factor_list(const struct rope *rope, const char *key, const char *tensor)
{
    const cJSON *list = pt_config_value(holder_of(rope, key), key);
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

static const char *type_of(const cJSON *object)
{
    const cJSON *type = pt_config_value(object, "rope_type");
    type = type ? type : pt_config_value(object, "type");
    return !type ? "default" : cJSON_IsString(type) ? type->valuestring : "no string";
}

static void write_scaling(const struct rope *rope)
{
    static const struct {
        const char *type;
        enum pt_rope_scaling scaling;
        void (*write)(const struct rope *rope);
    } kinds[] = {{"linear", PT_ROPE_LINEAR, write_linear},
                 {"yarn", PT_ROPE_YARN, write_yarn},
                 {"llama3", PT_ROPE_LLAMA3, write_llama3},
                 {"longrope", PT_ROPE_LONGROPE, write_longrope}};
    const struct pt_family *family = rope->metadata->family;
    const char *type = type_of(rope->scaling ? rope->scaling : rope->parameters);
    /* Early Phi-3 configs have these names for it. */
    if (family->runtime->rope_scalings == PT_ROPE_LONGROPE &&
        (pt_equal(type, "su") || pt_equal(type, "yarn")))
        type = "longrope";
    for (size_t i = 0; i < PT_COUNT(kinds); i++) {
        if (pt_equal(type, kinds[i].type) && family->runtime->rope_scalings & kinds[i].scaling) {
            kinds[i].write(rope);
            return;
        }
    }
    if (pt_equal(type, "dynamic"))
        pt_report(rope->metadata->findings, PT_LEFT_OUT, "config.json", NULL,
                  "the dynamic rope scaling is left out; it starts only past the file's context_length");
    else if (!pt_equal(type, "default"))
        pt_report(rope->metadata->findings, PT_NOT_EXPORTABLE, "config.json", NULL,
                  "the rope scaling is %s, which llama.cpp does not apply to a %s model", type,
                  family->model_type);
}

static bool numbers_differ(const cJSON *a, const cJSON *b)
{
    return a && b && (cJSON_IsNumber(a) ? a->valuedouble != b->valuedouble : !cJSON_Compare(a, b, true));
}

static void refuse_two_readings(const struct rope *rope, const char *old_key)
{
    pt_report_advised(
        rope->metadata->findings, PT_IGNORED_SETTING,
        "transformers 4 and 5 read the two differently. Keep in config.json the one that you mean.",
        "config.json", NULL, "%s and rope_parameters disagree", old_key);
}

static void check_one_reading(const struct rope *rope)
{
    const cJSON *base = pt_config_value(rope->parameters, "rope_theta");
    const cJSON *old_base = pt_config_value(rope->metadata->config, "rope_theta");
    if (numbers_differ(base, old_base))
        refuse_two_readings(rope, "rope_theta");
    if (!cJSON_IsObject(rope->parameters) || !cJSON_IsObject(rope->scaling))
        return;
    bool differ = !pt_equal(type_of(rope->parameters), type_of(rope->scaling));
    for (const cJSON *member = rope->scaling->child; member; member = member->next)
        differ |= !cJSON_IsNull(member) &&
                  numbers_differ(member, pt_config_value(rope->parameters, member->string));
    if (differ)
        refuse_two_readings(rope, "rope_scaling");
}

static void write_local_rope(struct rope *rope)
{
    const struct pt_metadata *metadata = rope->metadata;
    const cJSON *local = pt_config_value(rope->parameters, "sliding_attention");
    double base = top_number(rope, "rope_local_base_freq", metadata->family->runtime->local_rope_theta);
    pt_metadata_real(metadata, "rope.freq_base_swa", pt_metadata_number(metadata, local, "rope_theta", base));
    if (numbers_differ(pt_config_value(local, "rope_theta"),
                       pt_config_value(metadata->config, "rope_local_base_freq")))
        refuse_two_readings(rope, "rope_local_base_freq");
    if (!pt_equal(type_of(local), "default"))
        refuse(rope,
               "the windowed layers' rope is scaled, and llama.cpp scales only that of the global layers");
    rope->parameters = pt_config_value(rope->parameters, "full_attention");
}

void pt_write_rope_keys(const struct pt_metadata *metadata, double context)
{
    const struct pt_runtime *runtime = metadata->family->runtime;
    struct rope rope = {metadata, pt_config_value(metadata->config, "rope_parameters"),
                        pt_config_value(metadata->config, "rope_scaling"), .context = context};
    if (runtime->local_rope_theta > 0)
        write_local_rope(&rope);
    check_one_reading(&rope);
    rope.base = number(&rope, "rope_theta", top_number(&rope, "rope_theta", 0));
    if (rope.base == 0) {
        rope.base = metadata->family->attention.rope_base;
        pt_report(metadata->findings, PT_ASSUMED_SETTING, "config.json", NULL,
                  "states no rope_theta, so the base is %.0f, as transformers takes it for %s", rope.base,
                  metadata->family->model_type);
    }
    pt_metadata_real(metadata, "rope.freq_base", rope.base);

    static const char partial[] = "partial_rotary_factor";
    double head = (double)pt_weights_dimension(&metadata->plan->weights, "head_dim");
    double rotated =
        runtime->partial_rotary ? floor(head * number(&rope, partial, top_number(&rope, partial, 1))) : head;
    if (rotated < 2 || rotated > head || fmod(rotated, 2) != 0) {
        pt_report(metadata->findings, PT_NOT_EXPORTABLE, "config.json", NULL,
                  "the rope turns %.0f of a head's %.0f values, and must turn whole pairs of them", rotated,
                  head);
        return;
    }
    pt_metadata_count(metadata, "rope.dimension_count", rotated);
    rope.pairs = (size_t)rotated / 2;
    write_scaling(&rope);
}
