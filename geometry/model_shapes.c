#include "geometry/model.h"

#include <inttypes.h>

#include "geometry/quantised.h"

/* One layer of the trunk or of an annex, or what that has outside its layers. */
struct site {
    const struct pt_model *model;
    const struct pt_prefix *prefix;
    const char *layers;
    bool in_layer;
    uint64_t layer;
    struct pt_variables variables;
    bool *expected; /* for each of the pack's tensors, whether a rule has it */
};

/* What a pack holds under a rule's name: the weight, or codes and scales that we do not decode. */
struct holding {
    const struct pt_tensor *tensor;
    const struct pt_named_tensor *members;
    size_t member_count;
};

static struct holding find_holding(const struct pt_model *model, struct pt_rule_name name)
{
    struct holding holding = {.tensor = pt_pack_find(model->pack, name.text)};
    bool is_bias = pt_ends_with(name.text, ".bias");
    if (model->gguf || (holding.tensor && holding.tensor->codec != PT_CODEC_OPAQUE && !is_bias))
        return holding;
    /* The members of "up_proj.weight" start with "up_proj.", those of stacked experts with their name. */
    char *dot = strrchr(name.text, '.');
    if (dot && (is_bias || pt_equal(dot, ".weight")))
        dot[1] = '\0';
    if (pt_module_is_packed(model->pack, name.text)) {
        holding.tensor = NULL;
        holding.members = pt_pack_find_prefix(model->pack, name.text, &holding.member_count);
    }
    return holding;
}

const struct pt_tensor *pt_model_tensor(const struct pt_model *model, struct pt_place place)
{
    return find_holding(model, pt_place_name(model->family, model->prefix, place)).tensor;
}

static struct pt_rule_name name_at(const struct site *site, const struct pt_rule *rule, uint64_t expert)
{
    return pt_place_name_under(site->prefix, site->layers, (struct pt_place){rule, site->layer, expert});
}

/* How many tensors the rule has here. */
static uint64_t count_at(const struct site *site, const struct pt_rule *rule)
{
    if (site->in_layer != (rule->scope == PT_SCOPE_LAYER))
        return 0;
    return pt_rule_is_per_expert(rule) ? site->model->experts : 1;
}

/* Returns the tensor, or one of its members; NULL if there is none. */
static const struct pt_tensor *mark_expected(const struct site *site, struct holding holding)
{
    const struct pt_pack *pack = site->model->pack;
    for (size_t i = 0; i < holding.member_count; i++)
        site->expected[pt_pack_index_of(pack, holding.members[i].tensor)] = true;
    if (holding.tensor)
        site->expected[pt_pack_index_of(pack, holding.tensor)] = true;
    return holding.member_count ? holding.members->tensor : holding.tensor;
}

/* "[A*B, C] = [2*3, 4]" */
static void describe_rule(const struct site *site, const struct pt_rule *rule, struct pt_text *text)
{
    for (int substituted = 0; substituted < 2; substituted++) {
        pt_text_add(text, substituted ? " = [" : "[");
        for (unsigned axis = 0; axis < PT_MAX_RULE_RANK && rule->shape[axis]; axis++) {
            pt_text_add(text, axis ? ", " : "");
            if (substituted)
                pt_formula_substitute(rule->shape[axis], &site->variables, text);
            else
                pt_text_add(text, rule->shape[axis]);
        }
        pt_text_add(text, "]");
    }
}

/* "ratio == 4 (here 128 == 4)" */
static void describe_condition(const struct site *site, const char *condition, struct pt_text *text)
{
    pt_text_format(text, "%s (here ", condition);
    pt_formula_substitute(condition, &site->variables, text);
    pt_text_add(text, ")");
}

/* MLX keeps the input channels of an image's convolution last. */
static bool is_channels_last(struct pt_shape shape, struct pt_shape expected)
{
    bool moved = expected.rank >= 4 && shape.rank == expected.rank;
    for (unsigned axis = 0; moved && axis < shape.rank; axis++)
        moved = shape.dims[axis] == expected.dims[axis == 0 ? 0 : axis + 1 < shape.rank ? axis + 1 : 1];
    return moved;
}

static void check_shape(const struct site *site, const struct pt_rule *rule, const struct pt_tensor *tensor,
                        struct pt_shape expected)
{
    const struct pt_model *model = site->model;
    if (expected.rank == 0 || pt_shape_equal(tensor->shape, expected) ||
        is_channels_last(tensor->shape, expected))
        return;
    struct pt_text text = {.findings = model->pack->findings};
    if (tensor->stored_name)
        pt_text_format(&text, "(stored as %s) ", tensor->stored_name);
    pt_text_format(&text, "has shape %s, but the %s rules give %s, from ", pt_shape_text(tensor->shape).text,
                   model->family->model_type, pt_shape_text(expected).text);
    describe_rule(site, rule, &text);
    pt_report(model->pack->findings, PT_SHAPE_MISMATCH, pt_pack_file_of(model->pack, tensor), tensor->name,
              "%s", pt_text_string(&text));
    pt_text_free(&text);
}

static const struct pt_tensor *find_by_scope(const struct pt_model *model, enum pt_rule_scope scope)
{
    for (const struct pt_rule *rule = model->family->rule_sets->forms[0]; rule->name; rule++) {
        if (rule->scope == scope)
            return pt_model_tensor(model, (struct pt_place){.rule = rule});
    }
    return NULL;
}

static bool is_required(const struct pt_model *model, const struct pt_rule_set *set,
                        const struct pt_rule *rule)
{
    if (model->pack->incomplete)
        return false;
    if (rule->scope == PT_SCOPE_HEAD)
        return model->needs_head && !pt_model_value(model, "tie_word_embeddings");
    if (rule->scope == PT_SCOPE_EMBEDDING)
        return !pt_model_value(model, "tie_word_embeddings") || !find_by_scope(model, PT_SCOPE_HEAD);
    if (model->biases_optional && pt_ends_with(rule->name, ".bias"))
        return false;
    return !set->optional && !(model->gguf && set->only_if);
}

/* For the experts from `first` up to `end`; a rule without experts has the one numbered 0. */
static void report_missing(const struct site *site, const struct pt_rule_set *set, const struct pt_rule *rule,
                           uint64_t first, uint64_t end)
{
    const struct pt_model *model = site->model;
    if (first == end || !is_required(model, set, rule))
        return;
    struct pt_text text = {.findings = model->pack->findings};
    if (model->gguf && rule->gguf_name)
        pt_text_format(&text, "(%s) ", pt_place_gguf_name((struct pt_place){rule, site->layer, 0}).text);
    pt_text_add(&text, "is missing");
    if (end - first > 1)
        pt_text_format(&text, ", as it is for each expert up to number %" PRIu64, end - 1);
    pt_text_format(&text, "; the %s rules need it", model->family->model_type);
    if (set->only_if) {
        pt_text_format(&text, " because %s is true", set->only_if);
    } else if (set->when) {
        pt_text_add(&text, " where ");
        describe_condition(site, set->when, &text);
    }
    if (rule->scope == PT_SCOPE_HEAD)
        pt_text_add(&text, " because tie_word_embeddings is false");
    pt_text_add(&text, ", with shape ");
    describe_rule(site, rule, &text);
    pt_report(model->pack->findings, PT_MISSING_TENSOR, NULL, name_at(site, rule, first).text, "%s",
              pt_text_string(&text));
    pt_text_free(&text);
}

static void check_rule(const struct site *site, const struct pt_rule_set *set, const struct pt_rule *rule)
{
    uint64_t count = count_at(site, rule);
    uint64_t dims[PT_MAX_RULE_RANK] = {0};
    struct pt_shape expected = {0, dims};
    for (; count && expected.rank < PT_MAX_RULE_RANK && rule->shape[expected.rank]; expected.rank++) {
        if (!pt_formula_evaluate(rule->shape[expected.rank], &site->variables, &dims[expected.rank]))
            dims[expected.rank] = UINT64_MAX; /* which no tensor has */
    }
    uint64_t first_missing = 0;
    for (uint64_t expert = 0; expert < count; expert++) {
        struct holding holding = find_holding(site->model, name_at(site, rule, expert));
        if (!mark_expected(site, holding))
            continue;
        report_missing(site, set, rule, first_missing, expert);
        first_missing = expert + 1;
        if (holding.tensor)
            check_shape(site, rule, holding.tensor, expected);
    }
    report_missing(site, set, rule, first_missing, count);
}

/* The share of the form's tensors that the pack has. */
static double share_stored(const struct site *site, const struct pt_rule *form)
{
    uint64_t stored = 0;
    uint64_t all = 0;
    for (const struct pt_rule *rule = form; rule->name; rule++) {
        uint64_t count = count_at(site, rule);
        for (uint64_t expert = 0; expert < count; expert++) {
            struct holding holding = find_holding(site->model, name_at(site, rule, expert));
            stored += holding.tensor || holding.member_count;
        }
        all += count;
    }
    return stored ? (double)stored / (double)all : 0;
}

static size_t choose_form(const struct site *site, const struct pt_rule_set *set)
{
    size_t best = 0;
    double most = 0;
    for (size_t form = 1; form < PT_MAX_FORMS && set->forms[form]; form++) {
        double share = share_stored(site, set->forms[form]);
        best = share > most ? form : best;
        most = PT_MAX(share, most);
    }
    return best && share_stored(site, set->forms[0]) < most ? best : 0;
}

/* Refuses the tensors of a form that the layer may not have: it is in the form `chosen`, or in none. */
static void refuse_form(const struct site *site, const struct pt_rule_set *set, const struct pt_rule *form,
                        const struct pt_rule *chosen)
{
    struct pt_pack *pack = site->model->pack;
    struct pt_text why = {.findings = pack->findings};
    for (const struct pt_rule *rule = form; rule->name; rule++) {
        for (uint64_t expert = 0; expert < count_at(site, rule); expert++) {
            struct holding holding = find_holding(site->model, name_at(site, rule, expert));
            if (holding.tensor && site->expected[pt_pack_index_of(pack, holding.tensor)])
                continue; /* two forms share it */
            const struct pt_tensor *tensor = mark_expected(site, holding);
            if (!tensor)
                continue;
            pt_text_clear(&why);
            if (chosen) {
                pt_text_format(&why, "its layer holds these weights in another form, as %s",
                               name_at(site, chosen, 0).text);
            } else {
                pt_text_format(&why, "the %s rules have it only where ", site->model->family->model_type);
                describe_condition(site, set->when, &why);
            }
            pt_report(pack->findings, PT_MISPLACED_TENSOR, pt_pack_file_of(pack, tensor), tensor->name,
                      "is stored, but %s", pt_text_string(&why));
        }
    }
    pt_text_free(&why);
}

static void check_site(const struct site *site, const struct pt_rule_set *sets)
{
    const struct pt_model *model = site->model;
    for (const struct pt_rule_set *set = sets; set->forms[0]; set++) {
        if (set->only_if && !model->gguf && !model->biases_optional && !pt_model_value(model, set->only_if))
            continue;
        bool applies = !set->when || pt_formula_value(set->when, &site->variables);
        const struct pt_rule *chosen = applies ? set->forms[choose_form(site, set)] : NULL;
        for (const struct pt_rule *rule = chosen; rule && rule->name; rule++)
            check_rule(site, set, rule);
        for (size_t form = 0; (applies || set->never_else) && form < PT_MAX_FORMS; form++) {
            if (set->forms[form] && set->forms[form] != chosen)
                refuse_form(site, set, set->forms[form], chosen);
        }
    }
}

static void check_part(struct site site, const struct pt_rule_set *sets, enum pt_part part, uint64_t first,
                       uint64_t count)
{
    site.variables = site.model->variables;
    check_site(&site, sets);
    site.in_layer = true;
    for (site.layer = first; site.layer < first + count; site.layer++) {
        site.variables = pt_model_layer_variables(site.model, part, site.layer);
        check_site(&site, sets);
    }
}

static bool has_prefix(const struct pt_pack *pack, const char *prefix)
{
    size_t count = 0;
    pt_pack_find_prefix(pack, prefix, &count);
    return count > 0;
}

static void check_annex(struct site site, const struct pt_annex *annex)
{
    struct pt_model model = *site.model;
    struct pt_prefix prefix = *model.prefix;
    bool stored = false;
    uint64_t first = annex->prefixes[0] ? 0 : model.layers;
    for (size_t i = 0; !stored && i < PT_COUNT(annex->prefixes) && annex->prefixes[i]; i++) {
        prefix.model = annex->prefixes[i];
        stored = has_prefix(model.pack, prefix.model);
    }
    if (first) {
        const struct pt_rule any = {"", .scope = PT_SCOPE_LAYER};
        stored = has_prefix(
            model.pack, pt_place_name_under(&prefix, annex->layers, (struct pt_place){&any, first, 0}).text);
    }
    if (!stored || !pt_model_read_numbers(&model, annex->numbers, true))
        return;
    uint64_t count = annex->layer_count ? pt_model_value(&model, annex->layer_count) : 0;
    if (count > PT_MAX_LAYERS ||
        (annex->part == PT_PART_DRAFT && count * model.experts > PT_MAX_TENSORS / 3)) {
        pt_report(model.pack->findings, PT_LIMIT_EXCEEDED, model.settings->file, NULL,
                  "%s is %" PRIu64 ", and the limits are %" PRIu64 " layers and %" PRIu64 " experts in all",
                  annex->layer_count, count, PT_MAX_LAYERS, PT_MAX_TENSORS / 3);
        return;
    }
    site.model = &model;
    site.prefix = &prefix;
    site.layers = annex->layers;
    if (count > 0 || !annex->layer_count)
        check_part(site, annex->rule_sets, annex->part, first, count);
}

void pt_model_check_shapes(struct pt_model *model)
{
    struct pt_pack *pack = model->pack;
    const struct pt_family *family = model->family;
    bool *expected = pt_alloc(pack->findings, pack->tensors.count, sizeof *expected);
    if (!expected)
        return;
    const struct site site = {model, model->prefix, family->layers, .expected = expected};
    check_part(site, family->rule_sets, PT_PART_TRUNK, 0, model->layers);
    for (const struct pt_annex *annex = family->annexes; annex && annex->rule_sets && !model->gguf; annex++)
        check_annex(site, annex);
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        if (!expected[i] && tensor->slice == 0 && !pt_ends_with(tensor->name, ".position_ids"))
            pt_report(pack->findings, PT_EXTRA_TENSOR, pt_pack_file_of(pack, tensor), tensor->name,
                      "is no part of a %s model with these settings; it is kept", family->model_type);
    }
    free(expected);

    const struct pt_tensor *head = find_by_scope(model, PT_SCOPE_HEAD);
    const struct pt_tensor *embedding = find_by_scope(model, PT_SCOPE_EMBEDDING);
    if (head && embedding && pt_model_value(model, "tie_word_embeddings")) {
        pack->tied_head = head->name;
        pack->tied_embedding = embedding->name;
    }
    pack->family_rules = true;
}
