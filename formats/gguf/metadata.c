#include "formats/gguf/metadata.h"
#include "formats/gguf/gguf.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum { LLAMA_CPP_LAYERS = 512 };

static const enum pt_gguf_kind kinds[] = {
    [PT_KEY_U32] = PT_GGUF_U32, [PT_KEY_I32] = PT_GGUF_I32,   [PT_KEY_U64] = PT_GGUF_U64,
    [PT_KEY_F32] = PT_GGUF_F32, [PT_KEY_BOOL] = PT_GGUF_BOOL, [PT_KEY_STRING] = PT_GGUF_STRING};

static bool fits(enum pt_key_type type, struct pt_result value)
{
    double number = value.number;
    if (type == PT_KEY_STRING || !pt_is_number(value))
        return type == PT_KEY_STRING && value.kind == PT_WORD;
    if (type == PT_KEY_F32 || type == PT_KEY_BOOL)
        return fabs(number) <= FLT_MAX;
    return number == floor(number) && number >= (type == PT_KEY_I32 ? INT32_MIN : 0) &&
           number <= (type == PT_KEY_I32   ? INT32_MAX
                      : type == PT_KEY_U32 ? UINT32_MAX
                                           : 0x1p63);
}

static bool check_fit(const struct pt_metadata *metadata, const char *name, enum pt_key_type type,
                      struct pt_result value)
{
    static const char *const wanted[] = {"a whole number below 2^32",
                                         "a whole number of 32 bits",
                                         "a whole number that is not negative",
                                         "a number",
                                         "true or false",
                                         "a string"};
    if (fits(type, value))
        return true;
    struct pt_text text = {.findings = metadata->findings};
    pt_describe_result(value, &text);
    pt_report(metadata->findings, PT_NOT_EXPORTABLE, "config.json", NULL, "gives %s for %s, which must be %s",
              pt_text_string(&text), name, wanted[type]);
    pt_text_free(&text);
    return false;
}

static void put_list(const struct pt_metadata *metadata, const char *name, enum pt_key_type type,
                     const cJSON *first)
{
    uint64_t count = 0;
    for (const cJSON *item = first; item; item = item->next, count++) {
        if (!check_fit(metadata, name, type, pt_result_of(item)))
            return;
    }
    pt_gguf_put_array(metadata->keys, name, kinds[type], count);
    for (const cJSON *item = first; item; item = item->next) {
        struct pt_result value = pt_result_of(item);
        uint64_t wide = pt_setting_count(item, (uint64_t)fabs(type == PT_KEY_U64 ? value.number : 0));
        if (type == PT_KEY_STRING)
            pt_gguf_append_string(&metadata->keys->bytes, value.word, value.size);
        else if (type == PT_KEY_U64)
            pt_text_append(&metadata->keys->bytes, &wide, sizeof wide);
        else
            pt_gguf_append_number(&metadata->keys->bytes, kinds[type],
                                  type == PT_KEY_BOOL ? value.number != 0 : value.number);
    }
}

static void put(const struct pt_metadata *metadata, const struct pt_key *key, struct pt_result value)
{
    struct pt_rule_name own = pt_architecture_key(metadata->architecture, key->name);
    const char *name = key->is_whole_name ? key->name : own.text;
    if (value.kind <= PT_NULL)
        return;
    if (pt_gguf_has(metadata->keys, name)) {
        pt_report(metadata->findings, PT_BAD_DESCRIPTION, NULL, NULL,
                  "the key %s is written by packtool, and by the description too", name);
    } else if (value.kind == PT_LIST) {
        put_list(metadata, name, key->type, value.list ? value.list->child : NULL);
    } else if (check_fit(metadata, name, key->type, value) && value.word) {
        const char *text = pt_arena_format(&metadata->plan->arena, "%.*s", (int)value.size, value.word);
        pt_gguf_put_string(metadata->keys, name, text ? text : "");
    } else if (fits(key->type, value)) {
        pt_gguf_put_number(metadata->keys, name, kinds[key->type],
                           key->type == PT_KEY_BOOL ? value.number != 0 : value.number);
    }
}

void pt_metadata_count(const struct pt_metadata *metadata, const char *key, double count)
{
    put(metadata, &(struct pt_key){key, .type = PT_KEY_U32}, (struct pt_result){PT_REAL, .number = count});
}

void pt_metadata_real(const struct pt_metadata *metadata, const char *key, double real)
{
    put(metadata, &(struct pt_key){key, .type = PT_KEY_F32}, (struct pt_result){PT_REAL, .number = real});
}

/* Within the window, attention is the same with it and without. */
static struct pt_result cap_at_ignored_window(const struct pt_metadata *metadata, struct pt_result context)
{
    const struct pt_model *model = metadata->model;
    double window = floor(pt_ignored_window(&metadata->plan->weights));
    if (window < 1 || window >= context.number)
        return context;
    pt_report(metadata->findings, PT_ASSUMED_SETTING, "config.json", NULL,
              "sliding_window is %.0f%s, and llama.cpp has no window for %s, so context_length is that and "
              "not %.0f",
              window, pt_model_setting(model, "sliding_window") ? "" : " by default",
              model->family->model_type, context.number);
    return pt_whole((uint64_t)window);
}

static void write_key(const struct pt_metadata *metadata, const struct pt_key *key, const char *formula)
{
    struct pt_result value = pt_model_key_value(metadata->model, key, formula);
    if (pt_equal(key->name, "context_length"))
        value = cap_at_ignored_window(metadata, value);
    if (pt_equal(key->name, "block_count"))
        value.number += (double)(pt_model_gguf_blocks(metadata->model) - metadata->model->layers);
    put(metadata, key, value);
}

void pt_write_model_keys(const struct pt_metadata *metadata)
{
    const struct pt_model *model = metadata->model;
    const struct pt_family *family = model->family;
    for (const struct pt_variable *each = family->variables;
         each < family->variables + family->variable_count; each++) {
        if (pt_needs_key(each) && !each->each_layer && pt_model_evaluate(model, each->name).kind == PT_NULL)
            pt_report(metadata->findings, PT_UNLOADABLE, "config.json", NULL,
                      "has no %s, and llama.cpp needs it as %s", each->key_in_config, each->keys->name);
        for (const struct pt_key *key = each->keys; key; key = key->next) {
            if (family->rope.main.base == 0 || !pt_equal(key->name, "rope.dimension_count"))
                write_key(metadata, key, each->name);
        }
    }
    for (const struct pt_key *key = family->keys; key; key = key->next)
        write_key(metadata, key, key->formula);
    uint64_t blocks = pt_model_gguf_blocks(model);
    if (blocks > model->layers)
        pt_metadata_count(metadata, "nextn_predict_layers", (double)model->drafts);
    if (blocks > LLAMA_CPP_LAYERS)
        pt_report(metadata->findings, PT_NOT_EXPORTABLE, "config.json", NULL,
                  "the model has %" PRIu64 " layers, and llama.cpp loads at most %d", blocks,
                  LLAMA_CPP_LAYERS);
    pt_model_check_requirements(model, PT_TO_GGUF);
    if (cJSON_IsFalse(pt_model_setting(model, "is_causal")) &&
        !pt_family_has_key(family, "attention.causal") && !pt_family_setting(family, "is_causal"))
        put(metadata, &(struct pt_key){"attention.causal", .type = PT_KEY_BOOL}, pt_switch(false));
    if (family->rope.main.base > 0)
        pt_write_rope_keys(metadata, pt_model_evaluate(model, "max_position_embeddings").number);
}

/* Rules of generate() that are on, and that llama.cpp has no key for. */
static void list_other_rules(struct pt_plan *plan, const cJSON *config)
{
    static const struct pt_reason reason = {"a default of generation that GGUF has no key for",
                                            "some defaults of generation"};
    static const char *const rules[] = {
        "begin_suppress_tokens", "*ngram_size",    "bad_words_ids", "forced_*", "sequence_bias",
        "min_*length",           "min_new_tokens", "stop_strings",  NULL};
    for (const cJSON *member = config ? config->child : NULL; member; member = member->next) {
        bool is_on = member->child || cJSON_IsString(member) || member->valuedouble != 0;
        if (pt_matches_any(member->string, rules)
                ? is_on
                : pt_equal(member->string, "num_beams") && member->valuedouble > 1)
            pt_plan_omit(plan, PT_OMITTED_SETTING, member->string, &reason);
    }
}

void pt_write_sampling_keys(struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    static const struct {
        const char *name, *key;
        enum pt_gguf_kind kind;
    } defaults[] = {{"top_k", "general.sampling.top_k", PT_GGUF_I32},
                    {"top_p", "general.sampling.top_p", PT_GGUF_F32},
                    {"min_p", "general.sampling.min_p", PT_GGUF_F32},
                    {"temperature", "general.sampling.temp", PT_GGUF_F32},
                    {"repetition_penalty", "general.sampling.penalty_repeat", PT_GGUF_F32}};
    cJSON *config = pt_parse_side(plan->pack, "generation_config.json", PT_BAD_SIDE_FILE);
    for (size_t i = 0; i < PT_COUNT(defaults); i++) {
        const cJSON *value = pt_config_value(config, defaults[i].name);
        if (value && cJSON_IsNumber(value) && fabs(value->valuedouble) <= INT32_MAX)
            pt_gguf_put_number(keys, defaults[i].key, defaults[i].kind, value->valuedouble);
    }
    list_other_rules(plan, config);
    cJSON_Delete(config);
}
