#include "geometry/sites.h"

#include <inttypes.h>

#include "geometry/quantised.h"

static bool has_prefix(const struct pt_pack *pack, const char *prefix)
{
    size_t count = 0;
    pt_pack_find_prefix(pack, prefix, &count);
    return count > 0;
}

struct pt_holding pt_find_holding(const struct pt_model *model, struct pt_rule_name name)
{
    struct pt_holding holding = {.tensor = pt_pack_find(model->pack, name.text)};
    bool is_bias = pt_ends_with(name.text, ".bias");
    if (model->gguf || (holding.tensor && holding.tensor->codec != PT_CODEC_OPAQUE && !is_bias))
        return holding;
    /* The members of "up_proj.weight" start with "up_proj.", those of stacked experts with their name. */
    char *dot = strrchr(name.text, '.');
    if (dot && (is_bias || pt_equal(dot, ".weight")))
        dot[1] = '\0';
    size_t count = 0;
    const struct pt_named_tensor *members = pt_pack_find_prefix(model->pack, name.text, &count);
    /* Shards that could not be joined were reported then, unless each is quantised by itself. */
    bool in_shards =
        count > 0 && !holding.tensor && pt_after_prefix(members->name + strlen(name.text), "shard_");
    if (in_shards || (count > 0 && pt_module_is_packed(model->pack, name.text)))
        holding = (struct pt_holding){NULL, members, count};
    return holding;
}

const struct pt_tensor *pt_model_tensor(const struct pt_model *model, struct pt_place place)
{
    return pt_find_holding(model, pt_place_name(model->family, model->prefix, place)).tensor;
}

struct pt_rule_name pt_site_name(const struct pt_site *site, const struct pt_rule *rule, uint64_t expert)
{
    return pt_place_name_under(site->prefix, site->layers, (struct pt_place){rule, site->layer, expert});
}

bool pt_site_holds(const struct pt_site *site, const struct pt_rule *rule, uint64_t expert)
{
    struct pt_holding holding = pt_find_holding(site->model, pt_site_name(site, rule, expert));
    return holding.tensor || holding.member_count;
}

uint64_t pt_site_count(const struct pt_site *site, const struct pt_rule *rule)
{
    if (site->in_layer != (rule->scope == PT_SCOPE_LAYER))
        return 0;
    return pt_rule_is_per_expert(rule) ? site->model->experts : 1;
}

struct pt_shape pt_site_shape(const struct pt_site *site, const struct pt_rule *rule,
                              uint64_t dims[PT_MAX_RULE_RANK])
{
    struct pt_shape shape = {0, dims};
    for (; shape.rank < PT_MAX_RULE_RANK && rule->shape[shape.rank]; shape.rank++) {
        if (!pt_formula_evaluate(rule->shape[shape.rank], &site->variables, &dims[shape.rank]))
            dims[shape.rank] = UINT64_MAX;
    }
    return shape;
}

bool pt_site_has(const struct pt_site *site, const struct pt_rule_set *set)
{
    return !set->when || pt_formula_value(set->when, &site->variables);
}

static void visit_part(struct pt_site site, void (*visit)(const struct pt_site *), uint64_t first,
                       uint64_t count)
{
    site.variables = site.model->variables;
    visit(&site);
    site.in_layer = true;
    for (site.layer = first; site.layer < first + count; site.layer++) {
        site.variables = pt_model_layer_variables(site.model, site.part, site.layer);
        visit(&site);
    }
}

static bool find_annex(const struct pt_model *model, const struct pt_annex *annex, struct pt_prefix *prefix)
{
    if (!annex->prefixes[0]) {
        const struct pt_rule any = {"", .scope = PT_SCOPE_LAYER};
        return has_prefix(
            model->pack,
            pt_place_name_under(prefix, annex->layers, (struct pt_place){&any, model->layers, 0}).text);
    }
    for (size_t i = 0; i < PT_COUNT(annex->prefixes) && annex->prefixes[i]; i++) {
        prefix->model = annex->prefixes[i];
        if (has_prefix(model->pack, prefix->model))
            return true;
    }
    return false;
}

static void visit_annex(struct pt_site site, void (*visit)(const struct pt_site *),
                        const struct pt_annex *annex)
{
    struct pt_model model = *site.model;
    struct pt_prefix prefix = *model.prefix;
    if (!find_annex(&model, annex, &prefix) || !pt_model_read_numbers(&model, annex->numbers, true))
        return;
    uint64_t count = annex->layer_count ? pt_model_value(&model, annex->layer_count) : 0;
    if (!pt_model_check_limits(&model, count, annex->part == PT_PART_DRAFT ? model.experts : 0))
        return;
    site = (struct pt_site){&model,  annex->part,   annex->rule_sets,
                            &prefix, annex->layers, .context = site.context};
    if (count > 0 || !annex->layer_count)
        visit_part(site, visit, annex->prefixes[0] ? 0 : model.layers, count);
}

void pt_visit_sites(const struct pt_model *model, void (*visit)(const struct pt_site *site), void *context)
{
    const struct pt_family *family = model->family;
    const struct pt_site site = {model,         PT_PART_TRUNK,  family->rule_sets,
                                 model->prefix, family->layers, .context = context};
    visit_part(site, visit, 0, model->layers);
    for (const struct pt_annex *annex = family->annexes; annex && annex->rule_sets && !model->gguf; annex++)
        visit_annex(site, visit, annex);
}
