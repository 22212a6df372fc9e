/* Looking things up in a family. */
#include "geometry/family.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

/* Of a language model, and of a projector. */
static const struct pt_prefix gguf_prefixes[] = {{"", "", "blk.", NULL}, {"", "", "v.blk.", NULL}};

static bool is_gguf_prefix(const struct pt_submodel *submodel, const struct pt_prefix *prefix)
{
    return prefix == &gguf_prefixes[submodel->is_projector];
}

const struct pt_variable *pt_family_variable(const struct pt_family *family, const char *name)
{
    for (size_t i = 0; i < family->variable_count; i++) {
        if (*family->variables[i].name == *name && pt_equal(family->variables[i].name, name))
            return &family->variables[i];
    }
    return NULL;
}

const struct pt_variable *pt_family_setting(const struct pt_family *family, const char *key)
{
    for (size_t i = 0; i < family->variable_count; i++) {
        const struct pt_variable *each = &family->variables[i];
        if (each->key_in_config && (pt_equal(each->key_in_config, key) || pt_lists_word(each->also, key)))
            return each;
    }
    return NULL;
}

static bool lists_key(const struct pt_key *key, const char *name, bool is_whole)
{
    while (key && (key->is_whole_name != is_whole || !pt_equal(key->name, name)))
        key = key->next;
    return key != NULL;
}

static bool has_key(const struct pt_family *family, const char *name, bool is_whole)
{
    bool has = lists_key(family->keys, name, is_whole);
    for (size_t i = 0; i < family->variable_count; i++)
        has |= lists_key(family->variables[i].keys, name, is_whole);
    return has;
}

bool pt_family_has_key(const struct pt_family *family, const char *name)
{
    return has_key(family, name, false);
}

bool pt_family_has_whole_key(const struct pt_family *family, const char *name)
{
    return has_key(family, name, true);
}

bool pt_lists_word(const cJSON *list, const char *word)
{
    const cJSON *item = list && word ? list->child : NULL;
    while (item && fnmatch(item->valuestring, word, 0) != 0)
        item = item->next;
    return item != NULL;
}

bool pt_share_architecture(const struct pt_family *a, const struct pt_family *b)
{
    return pt_converts(a) && pt_converts(b) &&
           (pt_equal(a->gguf_architecture, b->gguf_architecture) || a->writes || b->writes);
}

const struct pt_group *pt_family_group(const struct pt_family *family, enum pt_tensor_role role)
{
    const struct pt_group *group = family ? family->trunk.groups : NULL;
    while (group && group->role != role)
        group = group->next;
    return group;
}

const struct pt_form *pt_group_form(const struct pt_group *group, enum pt_side_of_form side)
{
    const struct pt_form *form = group->forms;
    while (form && form->side != side)
        form = form->next;
    return form;
}

bool pt_name_is_for(const struct pt_family *family, const char *name, enum pt_tensor_role role)
{
    const struct pt_group *group = pt_family_group(family, role);
    const char *rule = group ? group->forms->rules[0]->name : NULL;
    return rule && pt_ends_with(name, rule) && !pt_equal(name, rule) &&
           name[strlen(name) - strlen(rule) - 1] == '.';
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

static struct pt_place find_rule(const struct pt_submodel *submodel, const char *name,
                                 enum pt_rule_scope scope, bool is_gguf)
{
    for (const struct pt_group *group = submodel->groups; name && group; group = group->next) {
        for (const struct pt_form *form = group->forms; form; form = form->next) {
            bool is_of_side = is_gguf ? form->side == PT_FORM_GGUF : form->side <= PT_FORM_FOREIGN;
            for (unsigned i = 0; is_of_side && i < form->count; i++) {
                uint64_t expert = 0;
                if (form->rules[i]->scope == scope && fits(form->rules[i]->name, name, &expert))
                    return (struct pt_place){form->rules[i], 0, expert};
            }
        }
    }
    return (struct pt_place){0};
}

static struct pt_place match_in_layer(const struct pt_submodel *submodel, const struct pt_prefix *prefix,
                                      const char *name)
{
    uint64_t layer = 0;
    const char *rest =
        read_number(pt_after_prefix(pt_after_prefix(name, prefix->model), prefix->layers), &layer);
    struct pt_place place =
        find_rule(submodel, pt_after_prefix(rest, "."), PT_SCOPE_LAYER, is_gguf_prefix(submodel, prefix));
    place.layer = place.rule ? layer : 0;
    return place;
}

static const char *start_of(const struct pt_prefix *prefix, enum pt_rule_scope scope)
{
    if (scope == PT_SCOPE_OUTER || scope == PT_SCOPE_FILE)
        return scope == PT_SCOPE_OUTER && prefix->outer ? prefix->outer : "";
    return prefix->model;
}

static struct pt_place match(const struct pt_submodel *submodel, const struct pt_prefix *prefix,
                             const char *name)
{
    struct pt_place place = match_in_layer(submodel, prefix, name);
    for (enum pt_rule_scope scope = PT_SCOPE_MODEL; !place.rule && scope <= PT_SCOPE_FILE; scope++)
        place = find_rule(submodel, pt_after_prefix(name, start_of(prefix, scope)), scope,
                          is_gguf_prefix(submodel, prefix));
    return place;
}

struct pt_place pt_family_match(const struct pt_family *family, const struct pt_prefix *prefix,
                                const char *name)
{
    return match(&family->trunk, prefix, name);
}

struct pt_place pt_match_gguf(const struct pt_submodel *submodel, const char *name)
{
    return match(submodel, &gguf_prefixes[submodel->is_projector], name);
}

bool pt_has_gguf_rule(const struct pt_family *family, const char *name)
{
    return pt_match_gguf(&family->trunk, name).rule ||
           (family->draft && pt_match_gguf(family->draft, name).rule);
}

const struct pt_rule *pt_group_rule(const struct pt_group *group, const char *rule_name)
{
    for (const struct pt_form *form = group->forms; form; form = form->next) {
        for (unsigned i = 0; i < form->count; i++) {
            if (pt_equal(form->rules[i]->name, rule_name))
                return form->rules[i];
        }
    }
    return NULL;
}

const struct pt_rule *pt_family_rule(const struct pt_family *family, const char *rule_name)
{
    for (const struct pt_submodel *submodel = &family->trunk;
         rule_name && submodel && submodel->part != PT_PART_VISION; submodel = submodel->next) {
        for (const struct pt_group *group = submodel->groups; group; group = group->next) {
            if (pt_group_rule(group, rule_name))
                return pt_group_rule(group, rule_name);
        }
    }
    return NULL;
}

/* A final norm alone is no evidence: other naming schemes have a "norm.weight" too. */
const struct pt_prefix *pt_family_prefix(const struct pt_family *family, const struct pt_pack *pack)
{
    const struct pt_group *embedding = pt_family_group(family, PT_FOR_EMBEDDING);
    const struct pt_prefix *best = NULL;
    size_t most = 0;
    for (const struct pt_prefix *prefix = family->trunk.prefixes; prefix; prefix = prefix->next) {
        size_t matches = 0;
        for (size_t i = 0; i < pack->tensors.count; i++) {
            const struct pt_tensor *tensor = pt_tensor_in_turn(pack, i);
            matches += !tensor->slice && match_in_layer(&family->trunk, prefix, tensor->name).rule;
        }
        matches +=
            embedding &&
            pt_pack_find(pack,
                         pt_place_name(prefix, (struct pt_place){.rule = embedding->forms->rules[0]}).text);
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
    char layer[sizeof name.text / 4] = "";
    char expert[24] = "";
    const char *own = place.rule->name;
    size_t before = strcspn(own, "#");
    prefix = place.rule->is_gguf ? &gguf_prefixes[place.rule->is_of_projector] : prefix;
    if (place.rule->scope == PT_SCOPE_LAYER)
        snprintf(layer, sizeof layer, "%.32s%" PRIu64 ".", prefix->layers, place.layer);
    if (own[before])
        snprintf(expert, sizeof expert, "%" PRIu64, place.expert);
    snprintf(name.text, sizeof name.text, "%s%s%.*s%s%s", start_of(prefix, place.rule->scope), layer,
             (int)before, own, expert, own + before + (own[before] != '\0'));
    return name;
}
