#include "formats/adapter/peft_config.h"

#include <math.h>

#include "geometry/config.h"

enum { LONGEST_PATTERN = 1024, MOST_RANK = 1 << 16 };

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."

struct pt_module_pattern {
    const char *text;
    double value;
    bool is_name; /* which needs no regular expression; some trainers list every module so */
    regex_t expression;
};

static const char *why_unsupported(const char *key)
{
    static const char *const reasons[][2] = {
        {"alora_invocation_tokens", ", so the adapter acts only after those tokens"},
        {"layer_replication", ", so the adapted model repeats layers of its base"},
        {"arrow_config", ", so each token is routed among several adapters"},
        {"lora_bias", ", so B has a bias"},
        {"use_qalora", ", so the adapter takes pooled inputs"}};
    for (size_t i = 0; i < PT_COUNT(reasons); i++) {
        if (pt_equal(key, reasons[i][0]))
            return reasons[i][1];
    }
    return "";
}

static void check_options(const cJSON *root, struct pt_findings *findings)
{
    /* clang-format off */
    static const char *const known[] = {
        "peft_type", "peft_version", "r", "lora_alpha", "rank_pattern", "alpha_pattern", "use_rslora", "use_dora",
        "fan_in_fan_out", "target_modules", "exclude_modules", "target_parameters", "layers_to_transform",
        "layers_pattern", "modules_to_save", "bias", "trainable_token_indices", "ensure_weight_tying",
        "base_model_name_or_path", "revision", "task_type", "auto_mapping", "init_lora_weights",
        /* These only guide training, or the first values. */
        "inference_mode", "lora_dropout", "runtime_config", "megatron_core", "qalora_group_size", "eva_config",
        "corda_config", "astra_config", "lora_ga_config", "loftq_config", "merge_weights", NULL};
    /* clang-format on */
    static const char *const keep_the_base[] = {"gaussian", "eva", "orthogonal", "mica", "nora", NULL};
    for (const cJSON *member = root->child; member; member = member->next) {
        if (pt_json_is_set(member) && !pt_is_one_of(member->string, known))
            pt_report(findings, PT_UNSUPPORTED_ADAPTER, PT_ADAPTER_CONFIG, NULL,
                      "sets %s%s; packtool does not implement that", member->string,
                      why_unsupported(member->string));
    }
    const char *start = pt_json_string(root, "init_lora_weights");
    if (start && !pt_matches_any(start, keep_the_base))
        pt_report_advised(
            findings, PT_UNSUPPORTED_ADAPTER,
            "Have PEFT save it as a plain adapter, with path_initial_model_for_weight_conversion; or "
            "merge it with PEFT.",
            PT_ADAPTER_CONFIG, NULL,
            "sets init_lora_weights to %s, which changes the base's own weights before training", start);
}

/* Python's expression, as POSIX spells it. False for what the two read differently, and for repeats that
 * would take the library too much memory. */
static bool translate(const char *python, struct pt_text *posix)
{
    bool in_brackets = false;
    pt_text_add(posix, "^(.*\\.)?(");
    for (const char *at = python; *at; at++) {
        if (*at == '\\' && (at[1] == 'd' || at[1] == 'w')) {
            pt_text_format(posix, in_brackets ? "%s" : "[%s]", *++at == 'd' ? "0-9" : "A-Za-z0-9_");
        } else if (*at == '\\') {
            if (!at[1] || !strchr("._-", *++at) || (in_brackets && *at == '-'))
                return false;
            pt_text_format(posix, *at == '.' && !in_brackets ? "\\%c" : "%c", *at);
        } else if (pt_after_prefix(at, "(?:") && !in_brackets) {
            pt_text_add(posix, "(");
            at += 2;
        } else if (pt_after_prefix(at, "(?") || (*at == '[' && in_brackets) ||
                   (at > python && strchr("*+?}", at[-1]) && strchr("+{", *at)) ||
                   (*at == '{' && (at == python || at[-1] == ')' || strcspn(at, "}") > strlen("{1,2")))) {
            return false;
        } else if (*at != '?' || at == python ||
                   !strchr("*+?}", at[-1])) { /* a lazy repeat matches the same */
            in_brackets = in_brackets ? *at != ']' : *at == '[';
            pt_text_append(posix, at, 1);
        }
    }
    pt_text_add(posix, ")$");
    return strlen(python) <= LONGEST_PATTERN;
}

static bool add_pattern(struct pt_patterned *setting, const cJSON *member, struct pt_findings *findings)
{
    const char *text = member->string;
    struct pt_module_pattern *pattern = PT_APPEND(&setting->patterns, findings);
    if (!pattern)
        return false;
    *pattern = (struct pt_module_pattern){text, member->valuedouble,
                                          .is_name = !text[strspn(text, NAME_CHARACTERS)]};
    struct pt_text posix = {.findings = findings};
    int fault = pattern->is_name           ? 0
                : !translate(text, &posix) ? REG_BADPAT
                : posix.failed             ? REG_ESPACE
                               : regcomp(&pattern->expression, posix.data, REG_EXTENDED | REG_NOSUB);
    pt_text_free(&posix);
    setting->patterns.count -= fault != 0;
    if (fault == REG_ESPACE)
        pt_report_no_memory(findings);
    else if (fault)
        pt_report_advised(findings, PT_UNSUPPORTED_ADAPTER,
                          "Write it as the last parts of the modules' names.", PT_ADAPTER_CONFIG, NULL,
                          "%s has the expression %.200s, which packtool does not read", setting->patterns_key,
                          text);
    return !fault;
}

static bool check_number(const cJSON *value, const char *key, bool is_rank, struct pt_findings *findings)
{
    double number = value->valuedouble;
    return (cJSON_IsNumber(value) && (is_rank ? number >= 1 && number <= MOST_RANK && number == floor(number)
                                              : fabs(number) < 0x1p64)) ||
           pt_fail_advised(findings, PT_BAD_ADAPTER, "Correct the setting, or download the file again.",
                           PT_ADAPTER_CONFIG, NULL, "%s%s%s must be %s", key,
                           pt_equal(key, value->string) ? "" : " for ",
                           pt_equal(key, value->string) ? "" : value->string,
                           is_rank ? "a whole number from 1 to 65536" : "a number");
}

static bool check_kind(const cJSON *root, const char *key, cJSON_bool (*is_kind)(const cJSON *),
                       const char *kind, struct pt_findings *findings)
{
    const cJSON *value = pt_config_value(root, key);
    return !value || is_kind(value) ||
           pt_fail_advised(findings, PT_BAD_ADAPTER, "Correct the setting, or download the file again.",
                           PT_ADAPTER_CONFIG, NULL, "%s must be %s", key, kind);
}

static bool read_patterned(struct pt_patterned *setting, const cJSON *root, const char *key,
                           struct pt_findings *findings)
{
    enum { PEFT_DEFAULT = 8 };
    bool is_rank = pt_equal(key, "r");
    setting->findings = findings;
    const cJSON *usual = pt_json_member(root, key);
    const cJSON *patterns = pt_json_member(root, setting->patterns_key);
    setting->usual = usual ? usual->valuedouble : PEFT_DEFAULT;
    bool ok = !usual || check_number(usual, key, is_rank, findings);
    if (!check_kind(root, setting->patterns_key, cJSON_IsObject, "an object", findings))
        return false;
    for (const cJSON *member = patterns ? patterns->child : NULL; member; member = member->next)
        ok &= check_number(member, setting->patterns_key, is_rank, findings) &&
              add_pattern(setting, member, findings);
    return ok;
}

bool pt_read_peft_config(struct pt_peft_config *config, const cJSON *root, struct pt_findings *findings)
{
    *config = (struct pt_peft_config){.rank.patterns_key = "rank_pattern",
                                      .alpha.patterns_key = "alpha_pattern",
                                      .is_rank_stabilised = cJSON_IsTrue(pt_json_member(root, "use_rslora")),
                                      .is_dora = cJSON_IsTrue(pt_json_member(root, "use_dora"))};
    const char *method = pt_json_string(root, "peft_type");
    if (!method)
        return pt_fail_advised(findings, PT_UNSUPPORTED_ADAPTER, "Merge it with the program that trained it.",
                               PT_ADAPTER_CONFIG, NULL, "has no peft_type, so it is not PEFT's");
    if (!pt_equal(method, "LORA"))
        return pt_fail(findings, PT_UNSUPPORTED_ADAPTER, PT_ADAPTER_CONFIG, NULL,
                       "has the method %s, and packtool implements only LORA", method);
    check_options(root, findings);
    bool ok = read_patterned(&config->rank, root, "r", findings);
    ok &= read_patterned(&config->alpha, root, "lora_alpha", findings);
    ok &= check_kind(root, "use_rslora", cJSON_IsBool, "true or false", findings);
    ok &= check_kind(root, "use_dora", cJSON_IsBool, "true or false", findings);
    ok &= check_kind(root, "modules_to_save", cJSON_IsArray, "a list", findings);
    return ok & check_kind(root, "target_parameters", cJSON_IsArray, "a list", findings);
}

static void free_patterns(struct pt_patterned *setting)
{
    for (size_t i = 0; i < setting->patterns.count; i++) {
        if (!setting->patterns.items[i].is_name)
            regfree(&setting->patterns.items[i].expression);
    }
    free(setting->patterns.items);
}

void pt_peft_config_free(struct pt_peft_config *config)
{
    free_patterns(&config->rank);
    free_patterns(&config->alpha);
}

static bool names_module(const char *entry, const char *module)
{
    return pt_ends_with(module, entry) &&
           (pt_equal(module, entry) || module[strlen(module) - strlen(entry) - 1] == '.');
}

const char *pt_listed_as(const cJSON *list, const char *module)
{
    for (const cJSON *item = list && cJSON_IsArray(list) ? list->child : NULL; item; item = item->next) {
        if (cJSON_IsString(item) && names_module(item->valuestring, module))
            return item->valuestring;
    }
    return NULL;
}

/* As an expression, a name's dots stand for any character. */
static bool matches_as_name(const char *name, const char *module)
{
    size_t left = strlen(name);
    size_t at = strlen(module);
    for (; left > 0 && at > 0 && (name[left - 1] == '.' || name[left - 1] == module[at - 1]); left--)
        at--;
    return left == 0 && (at == 0 || module[at - 1] == '.');
}

double pt_value_for_module(const struct pt_patterned *setting, const char *module, const char **pattern)
{
    for (size_t i = 0; i < setting->patterns.count; i++) {
        const struct pt_module_pattern *each = &setting->patterns.items[i];
        *pattern = each->text;
        if (each->is_name ? matches_as_name(each->text, module)
                          : pt_expression_matches(&each->expression, module, setting->findings))
            return each->value;
    }
    *pattern = NULL;
    return setting->usual;
}
