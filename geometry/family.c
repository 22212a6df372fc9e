#include "geometry/family.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "geometry/families/families.h"

/* Of those that share a GGUF architecture, the first stands for all. */
static const struct pt_family *const families[] = {
    &pt_llama_family, &pt_mistral_family, &pt_qwen2_family, &pt_qwen3_family, &pt_gpt2_family, NULL,
};

const struct pt_family *pt_family_by_model_type(const char *model_type)
{
    const struct pt_family *const *family = families;
    while (*family && !pt_equal((*family)->model_type, model_type))
        family++;
    return *family;
}

const struct pt_family *pt_family_by_gguf_architecture(const char *architecture)
{
    const struct pt_family *const *family = families;
    while (*family && !pt_equal((*family)->gguf_architecture, architecture))
        family++;
    return *family;
}

static const struct pt_rule *find_rule(const struct pt_family *family, const char *name, bool gguf)
{
    for (const struct pt_rule_set *set = family->rule_sets; name && set->rules; set++) {
        for (const struct pt_rule *rule = set->rules; rule->name; rule++) {
            const char *rule_name = gguf ? rule->gguf_name : rule->name;
            if (rule_name && pt_equal(rule_name, name))
                return rule;
        }
    }
    return NULL;
}

static const struct pt_rule *match(const struct pt_family *family, const char *name, const char *layers,
                                   bool gguf, uint64_t *layer)
{
    const char *number = name ? pt_after_prefix(name, layers) : NULL;
    const char *rest = number ? pt_parse_digits(number, layer) : NULL;
    bool in_layer = rest && *rest == '.' && (*number != '0' || rest == number + 1);
    const struct pt_rule *rule = find_rule(family, in_layer ? rest + 1 : name, gguf);
    return rule && in_layer == (rule->scope == PT_SCOPE_LAYER) ? rule : NULL;
}

const struct pt_rule *pt_family_match(const struct pt_family *family, const struct pt_prefix *prefix,
                                      const char *name, uint64_t *layer)
{
    return match(family, pt_after_prefix(name, prefix->model), family->layers, false, layer);
}

const struct pt_rule *pt_family_match_gguf(const struct pt_family *family, const char *name, uint64_t *layer)
{
    return match(family, name, "blk.", true, layer);
}

const struct pt_rule *pt_family_rule(const struct pt_family *family, const char *rule_name)
{
    return find_rule(family, rule_name, false);
}

struct pt_rule_name pt_rule_name(const struct pt_family *family, const struct pt_prefix *prefix,
                                 const struct pt_rule *rule, uint64_t layer)
{
    struct pt_rule_name name;
    const char *start = prefix->model;
    if (rule->scope == PT_SCOPE_HEAD || rule->scope == PT_SCOPE_FILE)
        start = rule->scope == PT_SCOPE_HEAD && prefix->head ? prefix->head : "";
    if (rule->scope == PT_SCOPE_LAYER)
        snprintf(name.text, sizeof name.text, "%s%s%" PRIu64 ".%s", start, family->layers, layer, rule->name);
    else
        snprintf(name.text, sizeof name.text, "%s%s", start, rule->name);
    return name;
}
