/* A family may spell one model in several ways. Two configs are of one model if each would export to GGUF,
 * and with the same keys. */
#include "geometry/model.h"

struct pair {
    const struct pt_model *a, *b;
};

static bool give_one_key(struct pair models, const struct pt_key *key, const char *formula)
{
    struct pt_result a = pt_model_key_value(models.a, key, formula);
    struct pt_result b = pt_model_key_value(models.b, key, formula);
    const struct pt_variable *setting = key->formula ? NULL : pt_family_variable(models.a->family, formula);
    /* A GGUF file that lacks a key which it needs says nothing of the setting. */
    bool is_unstated = setting && pt_needs_key(setting) && (a.kind == PT_NULL || b.kind == PT_NULL);
    return pt_equal(key->name, "context_length") || is_unstated || pt_results_equal(a, b);
}

static struct pt_result value_at(const struct pt_model *model, const char *formula, uint64_t layer,
                                 uint64_t index)
{
    struct pt_scope scope = pt_layer_scope(model, layer);
    scope.index = index;
    return pt_evaluate(formula, &scope);
}

static bool give_one_value(struct pair models, const char *formula, uint64_t layer, uint64_t index)
{
    struct pt_result a = value_at(models.a, formula, layer, index);
    struct pt_result b = value_at(models.b, formula, layer, index);
    return a.kind ? pt_results_equal(a, b) : !b.kind;
}

/* A setting may go into a tensor in place of a key: as its factor, or as the table that a formula fills. */
static bool fold_alike(struct pair models, const struct pt_group *group)
{
    enum { TABLE_ITEMS = 1024 };
    bool is_table = group->holds && group->forms->rules[0]->is_gguf && group->type != PT_I64;
    bool alike = true;
    for (uint64_t layer = 0; alike && layer < (group->in_layer ? models.a->layers : 1); layer++) {
        for (const struct pt_label_formula *factor = group->times; factor; factor = factor->next)
            alike &= give_one_value(models, factor->formula, layer, 0);
        for (uint64_t index = 0; alike && is_table && index < TABLE_ITEMS; index++)
            alike = give_one_value(models, group->holds, layer, index);
    }
    return alike;
}

const char *pt_find_unlike_key(const struct pt_model *a, const struct pt_model *b)
{
    const struct pt_family *family = a->family;
    struct pair models = {a, b};
    a->memory->is_quiet = b->memory->is_quiet = true;
    if (!pt_equal(family->sources->text, b->family->sources->text) || !pt_model_suits_gguf(a) ||
        !pt_model_suits_gguf(b))
        return "";
    for (const struct pt_variable *each = family->variables;
         each < family->variables + family->variable_count; each++) {
        if (each->keys && !each->is_size && !give_one_key(models, each->keys, each->name))
            return each->keys->name;
    }
    for (const struct pt_key *key = family->keys; key; key = key->next) {
        if (!give_one_key(models, key, key->formula))
            return key->name;
    }
    for (const struct pt_group *group = family->trunk.groups; group; group = group->next) {
        if (!fold_alike(models, group))
            return group->forms->rules[0]->name;
    }
    return a->memory->has_failed || b->memory->has_failed ? "" : NULL;
}
