#include "geometry/family.h"

#include <inttypes.h>
#include <stdio.h>

#include "geometry/families/families.h"

/* Of those that share a GGUF architecture, the first stands for all. */
static const struct pt_family *const families[] = {
    &pt_llama_family,
    &pt_mistral_family,
    &pt_mixtral_family,
    &pt_qwen2_family,
    &pt_qwen3_family,
    &pt_qwen2_moe_family,
    &pt_qwen3_moe_family,
    &pt_phi3_family,
    &pt_gemma2_family,
    &pt_gemma3_text_family,
    &pt_gemma3_family,
    &pt_gpt2_family,
    &pt_gpt_oss_family,
    &pt_deepseek_v3_family,
    &pt_deepseek_v4_family,
    &pt_qwen4_exp_family,
    &pt_qwen4_exp_text_family,
    &pt_qwen4_exp_gguf_family,
    NULL,
};

const struct pt_family *pt_family_by_model_type(const char *model_type)
{
    return pt_family_of_source(model_type, false);
}

const struct pt_family *pt_family_of_source(const char *model_type, bool gguf)
{
    for (const struct pt_family *const *family = families; model_type && *family; family++) {
        if ((!gguf || (*family)->gguf_architecture) && pt_equal((*family)->model_type, model_type))
            return *family;
    }
    return NULL;
}

const struct pt_dimension *pt_family_expert_count(const struct pt_family *family)
{
    for (const struct pt_dimension *dimension = family->dimensions; dimension->name; dimension++) {
        if (dimension->role == PT_DIMENSION_EXPERTS)
            return dimension;
    }
    return NULL;
}

const struct pt_family *pt_family_by_gguf_architecture(const char *architecture, bool experts)
{
    const struct pt_family *found = NULL;
    for (const struct pt_family *const *family = families; *family; family++) {
        if (!(*family)->gguf_architecture || !pt_equal((*family)->gguf_architecture, architecture))
            continue;
        if (experts == (pt_family_expert_count(*family) != NULL))
            return *family;
        found = found ? found : *family;
    }
    return found;
}

bool pt_share_architecture(const struct pt_family *a, const struct pt_family *b)
{
    return a && b && a->gguf_architecture && b->gguf_architecture &&
           pt_equal(a->gguf_architecture, b->gguf_architecture);
}

bool pt_family_switch(const struct pt_family *family, const char *key, const cJSON *setting)
{
    const struct pt_switch *found = family->switches;
    while (found->name && !pt_equal(found->name, key))
        found++;
    return setting ? pt_setting_is_on(setting) : found->by_default;
}

const struct pt_family *pt_family_with(enum pt_tensor_role role)
{
    const struct pt_family *const *family = families;
    while (*family && !(*family)->rule_for[role])
        family++;
    return *family;
}

bool pt_name_is_for(const char *name, enum pt_tensor_role role)
{
    for (const struct pt_family *const *family = families; *family; family++) {
        const char *rule = (*family)->rule_for[role];
        if (rule && pt_ends_with(name, rule) && !pt_equal(name, rule) &&
            name[strlen(name) - strlen(rule) - 1] == '.')
            return true;
    }
    return false;
}

/* Without a leading zero, so that each number has one spelling. */
static const char *read_number(const char *text, uint64_t *number)
{
    const char *rest = pt_parse_digits(text, number);
    return rest && (*text != '0' || rest == text + 1) ? rest : NULL;
}

static bool fits(const char *pattern, const char *name, uint64_t *expert)
{
    for (; *pattern && *pattern == *name && *pattern != '#'; pattern++)
        name++;
    if (*pattern != '#')
        return *pattern == *name;
    name = read_number(name, expert);
    return name && pt_equal(pattern + 1, name);
}

enum naming { CANONICAL, GGUF, RULE };

static struct pt_place find_rule(const struct pt_family *family, const char *name, enum naming naming)
{
    for (const struct pt_rule_set *set = family->rule_sets; name && set->forms[0]; set++) {
        for (size_t form = 0; form < PT_MAX_FORMS && set->forms[form]; form++) {
            for (const struct pt_rule *rule = set->forms[form]; rule->name; rule++) {
                const char *pattern = naming == GGUF ? rule->gguf_name : rule->name;
                uint64_t expert = 0;
                if (pattern && (naming == RULE ? pt_equal(pattern, name) : fits(pattern, name, &expert)))
                    return (struct pt_place){rule, 0, expert};
            }
        }
    }
    return (struct pt_place){0};
}

static struct pt_place match_in_layer(const struct pt_family *family, const char *name, const char *layers,
                                      enum naming naming)
{
    uint64_t layer = 0;
    const char *rest = name ? read_number(pt_after_prefix(name, layers), &layer) : NULL;
    struct pt_place place = find_rule(family, pt_after_prefix(rest, "."), naming);
    place.layer = layer;
    return place.rule && place.rule->scope == PT_SCOPE_LAYER ? place : (struct pt_place){0};
}

static const char *start_of(const struct pt_prefix *prefix, enum pt_rule_scope scope)
{
    if (scope == PT_SCOPE_HEAD || scope == PT_SCOPE_FILE)
        return scope == PT_SCOPE_HEAD && prefix->head ? prefix->head : "";
    return prefix->model;
}

struct pt_place pt_family_match(const struct pt_family *family, const struct pt_prefix *prefix,
                                const char *name)
{
    static const enum pt_rule_scope scopes[] = {PT_SCOPE_MODEL, PT_SCOPE_HEAD, PT_SCOPE_FILE};
    struct pt_place place =
        match_in_layer(family, pt_after_prefix(name, prefix->model), prefix->layers, CANONICAL);
    for (size_t i = 0; !place.rule && i < PT_COUNT(scopes); i++) {
        const char *start = start_of(prefix, scopes[i]);
        struct pt_place found = find_rule(family, pt_after_prefix(name, start), CANONICAL);
        if (found.rule && found.rule->scope != PT_SCOPE_LAYER &&
            pt_equal(start_of(prefix, found.rule->scope), start))
            place = found;
    }
    return place;
}

struct pt_place pt_family_match_gguf(const struct pt_family *family, const char *name)
{
    struct pt_place place = match_in_layer(family, name, "blk.", GGUF);
    if (place.rule)
        return place;
    place = find_rule(family, name, GGUF);
    return place.rule && place.rule->scope != PT_SCOPE_LAYER ? place : (struct pt_place){0};
}

const struct pt_rule *pt_family_rule(const struct pt_family *family, const char *rule_name)
{
    return find_rule(family, rule_name, RULE).rule;
}

/* A final norm alone is no evidence: other naming schemes have a "norm.weight" too. */
const struct pt_prefix *pt_family_prefix(const struct pt_family *family, const struct pt_pack *pack)
{
    const struct pt_prefix *best = NULL;
    size_t most = 0;
    for (const struct pt_prefix *prefix = family->prefixes; prefix->model; prefix++) {
        size_t matches = 0;
        for (size_t i = 0; i < pack->tensors.count; i++) {
            const struct pt_tensor *tensor = &pack->tensors.items[i];
            const char *name = tensor->slice ? NULL : pt_after_prefix(tensor->name, prefix->model);
            matches += match_in_layer(family, name, prefix->layers, CANONICAL).rule != NULL;
        }
        for (const struct pt_rule *rule = family->rule_sets->forms[0]; rule->name; rule++) {
            matches += rule->scope == PT_SCOPE_EMBEDDING &&
                       pt_pack_find(pack, pt_place_name(prefix, (struct pt_place){.rule = rule}).text);
        }
        if (matches > most) {
            most = matches;
            best = prefix;
        }
    }
    return best;
}

struct pt_rule_name pt_place_name(const struct pt_prefix *prefix, struct pt_place place)
{
    struct pt_rule_name name;
    const char *start = start_of(prefix, place.rule->scope);
    const char *own = place.rule->name;
    const char *mark = strchr(own, '#');
    if (place.rule->scope != PT_SCOPE_LAYER)
        snprintf(name.text, sizeof name.text, "%s%s", start, own);
    else if (!mark)
        snprintf(name.text, sizeof name.text, "%s%s%" PRIu64 ".%s", start, prefix->layers, place.layer, own);
    else
        snprintf(name.text, sizeof name.text, "%s%s%" PRIu64 ".%.*s%" PRIu64 "%s", start, prefix->layers,
                 place.layer, (int)(mark - own), own, place.expert, mark + 1);
    return name;
}

struct pt_rule_name pt_place_gguf_name(struct pt_place place)
{
    const struct pt_rule rule = {place.rule->gguf_name, .scope = place.rule->scope};
    place.rule = &rule;
    return pt_place_name(&(struct pt_prefix){"", "", "blk."}, place);
}

enum pt_gguf_order pt_rule_gguf_order(const struct pt_family *family, const struct pt_rule *rule)
{
    return rule->gguf_order == PT_GGUF_ROPE_ROWS && !family->gguf_interleaves_rope ? PT_GGUF_AS_IS
                                                                                   : rule->gguf_order;
}

bool pt_rule_gguf_adds_one(const struct pt_family *family, const struct pt_rule *rule)
{
    return family->norms_add_one && pt_ends_with(rule->name, "norm.weight");
}

const struct pt_family *pt_applied_family(const struct pt_pack *pack)
{
    return pack->family_rules ? pt_family_by_model_type(pack->family) : NULL;
}
