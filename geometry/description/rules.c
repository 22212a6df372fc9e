/* A description's rules, as the groups of each submodel. */
#include "geometry/description/compiler.h"
#include "geometry/moves.h"

#define MODIFIERS \
    "when only if bias optional under value times type counts_as role left_out refused holds unused "

enum {
    MAX_RULES = 1024,
    MAX_ENTRIES = 4096,
    MAX_FORMS = 12,
    MAX_NESTING = 16,
    MAX_NAME_BYTES = 120,
    MAX_PREFIX_BYTES = 60
};

/* What holds for every entry inside an object. */
struct context {
    struct pt_compiler *compiler;
    const struct pt_submodel *submodel;
    const struct pt_group ***end;
    enum pt_rule_scope scope;
    struct pt_group group;
    const char *under;
    bool has_bias;
    const char *bias_switch;
    const void *bias_bundle;
    unsigned depth;
};

/* An entry's tensors, before they are compiled. */
struct sketch {
    unsigned count;
    struct sketched_form {
        enum pt_side_of_form side;
        unsigned count;
        struct {
            const char *name, *shape;
            const cJSON *node;
        } tensors[PT_MAX_FORM_RULES];
    } forms[MAX_FORMS];
};

static const char *take_switch(struct pt_compiler *compiler, const cJSON *node)
{
    struct pt_variable *setting =
        cJSON_IsString(node) ? (struct pt_variable *)pt_family_variable(compiler->family, node->valuestring)
                             : NULL;
    if (setting && setting->fixed && cJSON_IsBool(setting->fixed->child))
        setting->type = PT_SETTING_SWITCH;
    if (!setting || setting->type != PT_SETTING_SWITCH) {
        pt_refuse_node(compiler, node, "must name a setting that is true or false for %s", node->string);
        return NULL;
    }
    setting->switches_rules = true;
    return setting->name;
}

static const char *as_condition(struct pt_compiler *compiler, const char *formula)
{
    return strpbrk(formula, "|?") ? pt_compiler_format(compiler, "(%s)", formula) : formula;
}

static const char *text_or(struct pt_compiler *compiler, const cJSON *object, const char *key,
                           const char *inherited)
{
    const char *text = pt_member_text(compiler, object, key);
    return text ? text : inherited;
}

/* One formula, or an object with one for each label. */
static const struct pt_label_formula *compile_factors(struct pt_compiler *compiler, const cJSON *node)
{
    const struct pt_label_formula *list = NULL;
    bool by_label = cJSON_IsObject(node);
    for (const cJSON *each = by_label ? pt_next_member(NULL, node) : node; each;
         each = by_label ? pt_next_member(each, node) : NULL) {
        struct pt_label_formula *factor = pt_compiler_alloc(compiler, 1, sizeof *factor);
        if (factor)
            *factor = (struct pt_label_formula){by_label ? each->string : NULL, pt_formula_of(compiler, each),
                                                list};
        list = factor;
    }
    return list;
}

static void read_conditions(struct context *context, const cJSON *object)
{
    struct pt_compiler *compiler = context->compiler;
    struct pt_group *group = &context->group;
    const char *when = pt_member_formula(compiler, object, "when");
    if (when)
        group->when = group->when
                          ? pt_compiler_format(compiler, "%s && %s", as_condition(compiler, group->when),
                                               as_condition(compiler, when))
                          : when;
    if (pt_json_member(object, "if")) {
        group->only_if = take_switch(compiler, pt_json_member(object, "if"));
        group->bundle = object;
    }
    const cJSON *bias = pt_json_member(object, "bias");
    if (bias) {
        context->has_bias = !cJSON_IsFalse(bias);
        context->bias_switch = cJSON_IsBool(bias) ? NULL : take_switch(compiler, bias);
        context->bias_bundle = bias;
    }
    group->never_else = pt_member_switch(compiler, object, "only", group->never_else);
    group->optional = pt_member_switch(compiler, object, "optional", group->optional);
}

static void read_modifiers(struct context *context, const cJSON *object)
{
    static const enum pt_type types[] = {PT_F32, PT_I32, PT_I64};
    struct pt_compiler *compiler = context->compiler;
    struct pt_group *group = &context->group;
    read_conditions(context, object);
    const char *under = pt_member_text(compiler, object, "under");
    context->under = under ? pt_compiler_format(compiler, "%s%s", context->under, under) : context->under;
    group->step =
        (enum pt_step_kind)pt_member_choice(compiler, object, "value", "same +1 exp -exp ", (int)group->step);
    if (pt_json_member(object, "times")) {
        if (group->step != PT_STEP_NONE && group->step != PT_STEP_TIMES)
            pt_refuse_node(compiler, object, "gives a tensor both \"value\" and \"times\"");
        group->step = PT_STEP_TIMES;
        group->times = compile_factors(compiler, pt_json_member(object, "times"));
    }
    int type = pt_member_choice(compiler, object, "type", "f32 i32 i64 ", -1);
    group->type = type < 0 ? group->type : types[type];
    group->use = (enum pt_use)pt_member_choice(compiler, object, "counts_as", "always routed table constant ",
                                               (int)group->use);
    group->role =
        (enum pt_tensor_role)pt_member_choice(compiler, object, "role", PT_ROLE_NAMES, (int)group->role);
    group->left_out = text_or(compiler, object, "left_out", group->left_out);
    group->refused = text_or(compiler, object, "refused", group->refused);
    if (pt_json_member(object, "holds"))
        group->holds = pt_member_formula(compiler, object, "holds");
    if (pt_json_member(object, "unused"))
        group->unused = pt_member_words(compiler, object, "unused");
}

/* "{E}", "{E+FIRST}" or "{=NUMBER}" becomes "#". */
static void compile_name(const struct context *context, struct pt_rule *rule, const char *name,
                         const cJSON *node)
{
    struct pt_compiler *compiler = context->compiler;
    bool leaves_layer = !rule->is_gguf && pt_after_prefix(name, "../");
    name += leaves_layer ? strlen("../") : 0;
    /* GGUF has no place outside the layers for an MTP block's tensors. */
    rule->scope = *name == '/'                                                          ? PT_SCOPE_FILE
                  : leaves_layer                                                        ? PT_SCOPE_MODEL
                  : !rule->is_gguf                                                      ? context->scope
                  : context->group.in_layer || context->submodel->part == PT_PART_DRAFT ? PT_SCOPE_LAYER
                                                                                        : PT_SCOPE_MODEL;
    name = *name == '/'    ? name + 1
           : rule->is_gguf ? name
                           : pt_compiler_format(compiler, "%s%s", context->under, name);
    const char *open = strchr(name, '{');
    size_t length = open ? pt_name_length(open + 1) : 0;
    const char *close = open ? strchr(open, '}') : NULL;
    if (!*name || strlen(name) > MAX_NAME_BYTES || strchr(name, '#') ||
        (open && (!close || strchr(close, '{') || !strchr(length ? "+}" : "=", open[1 + length])))) {
        pt_refuse_node(
            compiler, node,
            "must have names of 1 to %d bytes, with no # and at most one {NAME}, {NAME+FIRST} or {=NUMBER}",
            MAX_NAME_BYTES);
    } else if (open) {
        const char *first = open + 1 + length;
        if (length)
            rule->count = pt_expect_formula(
                compiler, pt_compiler_format(compiler, "%.*s", (int)length, open + 1), node);
        rule->first =
            first == close
                ? NULL
                : pt_expect_formula(compiler,
                                    pt_compiler_format(compiler, "%.*s", (int)(close - first - 1), first + 1),
                                    node);
        name = pt_compiler_format(compiler, "%.*s#%s", (int)(open - name), name, close + 1);
    }
    rule->name = name;
}

static bool has_move(const struct sketch *sketch)
{
    const char *first = sketch->forms->tensors->shape;
    bool moves = false;
    for (const struct sketched_form *form = sketch->forms; form < sketch->forms + sketch->count; form++) {
        const char *shape = form->tensors->shape;
        moves |= form->count > 1 || !first != !shape ||
                 (first && (!pt_equal(first, shape) || strchr(first, ':'))) ||
                 !strchr(form->tensors->name, '{') != !strchr(sketch->forms->tensors->name, '{');
    }
    return moves && sketch->count > 1;
}

static void check_role(struct pt_compiler *compiler, const struct pt_group *group, const cJSON *node)
{
    static const char *const tables[] = {"rope_freqs.weight", "rope_factors_long.weight",
                                         "rope_factors_short.weight", NULL};
    if (group->role == PT_FOR_ROPE_TABLE &&
        (group->forms->count > 1 || !pt_is_one_of(group->forms->rules[0]->name, tables)))
        pt_refuse_node(compiler, node,
                       "gives the role rope_table to a tensor that packtool's rope code does not write");
    if ((group->role == PT_FOR_EMBEDDING || group->role == PT_FOR_HEAD) && group->in_layer)
        pt_refuse_node(compiler, node, "puts the embedding or the head into a layer");
}

static void check_sides(struct pt_compiler *compiler, const struct pt_group *group, const cJSON *node)
{
    bool has_own = group->forms->side == PT_FORM_LOADED;
    bool has_gguf = pt_group_form(group, PT_FORM_GGUF) != NULL;
    if (group->forms->side == PT_FORM_FOREIGN)
        pt_refuse_node(compiler, node, "has foreign forms, and none that transformers loads");
    if (has_own && has_gguf ? group->holds || group->left_out : has_gguf && !group->holds)
        pt_refuse_node(compiler, node,
                       "must have \"holds\" for a tensor that only GGUF has, and neither that nor "
                       "\"left_out\" for one that both sides have");
    if (group->holds && group->type == PT_I32)
        pt_refuse_node(compiler, node, "has \"holds\" for a tensor of i32, and that gives only f32 or i64");
    if (group->step != PT_STEP_NONE && group->forms->rules[0]->rank == 0)
        pt_refuse_node(compiler, node, "changes the values of a tensor, and gives it no axes");
    for (const struct pt_label_formula *factor = group->times; factor && factor->label;
         factor = factor->next) {
        bool is_used = false;
        for (unsigned i = 0; i < group->forms->count; i++) {
            for (unsigned term = 0; term < group->forms->rules[i]->term_count; term++)
                is_used |= pt_term_has_label(&group->forms->rules[i]->terms[term], factor->label);
        }
        if (!is_used)
            pt_refuse_node(compiler, node, "has a factor for the label %.60s, which no term has",
                           factor->label);
    }
}

static bool has_name_of(const struct pt_group *group, const struct pt_rule *rule)
{
    bool has = false;
    for (const struct pt_form *form = group->forms; form; form = form->next) {
        for (const struct pt_rule *const *own = form->rules; own < form->rules + form->count; own++)
            has |= (*own)->is_gguf == rule->is_gguf && (*own)->scope == rule->scope &&
                   pt_equal((*own)->name, rule->name);
    }
    return has;
}

/* Rules under different conditions may share a name. If both then apply, the export finds that. */
static void check_names(const struct context *context, const struct pt_group *group, const cJSON *node)
{
    for (const struct pt_group *earlier = context->submodel->groups; earlier; earlier = earlier->next) {
        if (earlier->when && group->when && !pt_equal(earlier->when, group->when))
            continue;
        if (group->role == earlier->role && (group->role == PT_FOR_EMBEDDING || group->role == PT_FOR_HEAD))
            pt_refuse_node(
                context->compiler, node,
                "gives a role that the part \"%.60s\" has already; give your part that name to replace it",
                earlier->part_name);
        for (const struct pt_form *form = group->forms; form; form = form->next) {
            for (const struct pt_rule *const *rule = form->rules; rule < form->rules + form->count; rule++) {
                if (has_name_of(earlier, *rule))
                    pt_refuse_node(context->compiler, node,
                                   "names %s, as the part \"%.60s\" does already; give your part that name "
                                   "to replace it",
                                   (*rule)->name, earlier->part_name);
            }
        }
    }
}

static void add_group(const struct context *context, const struct sketch *sketch, const cJSON *node)
{
    struct pt_compiler *compiler = context->compiler;
    struct pt_group *group = pt_compiler_alloc(compiler, 1, sizeof *group);
    struct pt_form *forms = pt_compiler_alloc(compiler, sketch->count, sizeof *forms);
    if (sketch->count == 0)
        pt_refuse_node(compiler, node, "has an entry that names no tensor");
    if (compiler->failed)
        return;
    *group = context->group;
    group->forms = forms;
    bool is_moved = has_move(sketch);
    for (unsigned f = 0; f < sketch->count; f++) {
        const struct sketched_form *own = &sketch->forms[f];
        forms[f] =
            (struct pt_form){own->side, own->count, .next = f + 1 < sketch->count ? &forms[f + 1] : NULL};
        for (unsigned i = 0, unlabelled = 0; i < own->count; i++) {
            struct pt_rule *rule = pt_compiler_alloc(compiler, 1, sizeof *rule);
            if (++compiler->rule_count > MAX_RULES)
                pt_refuse_node(compiler, node, "is past the limit of %d tensors", MAX_RULES);
            if (compiler->failed)
                return;
            *rule = (struct pt_rule){.is_gguf = own->side == PT_FORM_GGUF,
                                     .is_of_projector = context->submodel->is_projector,
                                     .group = group};
            compile_name(context, rule, own->tensors[i].name, own->tensors[i].node);
            pt_compile_shape(compiler, rule, own->tensors[i].shape, is_moved, &unlabelled,
                             own->tensors[i].node);
            forms[f].rules[i] = rule;
        }
    }
    check_sides(compiler, group, node);
    check_role(compiler, group, node);
    pt_check_forms(compiler, group, node);
    if (!compiler->failed)
        check_names(context, group, node);
    **context->end = compiler->failed ? NULL : group;
    *context->end = &group->next;
}

/* A bias has its weight's axes but the last, or a norm's only one. */
static void add_biases(struct context context, struct sketch sketch, const cJSON *node)
{
    struct pt_compiler *compiler = context.compiler;
    for (struct sketched_form *form = sketch.forms; form < sketch.forms + sketch.count; form++) {
        for (unsigned i = 0; i < form->count; i++) {
            const char *name = form->tensors[i].name;
            const char *shape = form->tensors[i].shape;
            if (!pt_ends_with(name, ".weight") || !shape)
                return;
            form->tensors[i].name =
                pt_compiler_format(compiler, "%.*sbias", (int)(strlen(name) - strlen("weight")), name);
            if (strchr(shape, ','))
                form->tensors[i].shape =
                    pt_compiler_format(compiler, "%.*s", (int)(strrchr(shape, ',') - shape), shape);
        }
    }
    if (context.bias_switch) {
        context.group.only_if = context.bias_switch;
        context.group.bundle = context.bias_bundle;
    }
    context.group.role = PT_FOR_NOTHING;
    context.group.step = context.group.step == PT_STEP_TIMES ? PT_STEP_TIMES : PT_STEP_NONE;
    add_group(&context, &sketch, node);
}

static struct sketched_form *add_form(struct pt_compiler *compiler, struct sketch *sketch,
                                      enum pt_side_of_form side, const cJSON *node)
{
    if (sketch->count == MAX_FORMS)
        pt_refuse_node(compiler, node, "has more than %d forms", MAX_FORMS);
    if (compiler->failed)
        return NULL;
    sketch->forms[sketch->count] = (struct sketched_form){.side = side};
    return &sketch->forms[sketch->count++];
}

static bool is_text_or_null(const cJSON *node)
{
    return cJSON_IsString(node) || cJSON_IsNull(node);
}

static void sketch_row(struct context *context, struct sketch *sketch, const cJSON *row)
{
    struct pt_compiler *compiler = context->compiler;
    const cJSON *items[4] = {NULL};
    const cJSON *rest = row->child;
    for (size_t i = 0; i < PT_COUNT(items) && is_text_or_null(rest); i++, rest = rest->next)
        items[i] = rest;
    if (!items[2] || (rest && (rest->next || !cJSON_IsObject(rest)))) {
        pt_refuse_node(
            compiler, row,
            "must have a row as [name, GGUF name, shape], then perhaps the GGUF shape, and modifiers");
        return;
    }
    if (pt_check_members(compiler, rest, MODIFIERS))
        read_modifiers(context, rest);
    for (size_t side = 0; side < 2; side++) {
        const char *shape = cJSON_GetStringValue(items[side && items[3] ? 3 : 2]);
        for (const char *name = cJSON_GetStringValue(items[side]); name;
             name = pt_after_prefix(strchr(name, '|'), "|")) {
            struct sketched_form *form =
                add_form(compiler, sketch, side ? PT_FORM_GGUF : PT_FORM_LOADED, row);
            if (!form)
                return;
            form->count = 1;
            form->tensors->name = pt_compiler_format(compiler, "%.*s", (int)strcspn(name, "|"), name);
            form->tensors->shape = shape;
            form->tensors->node = row;
        }
    }
}

static void sketch_forms(struct pt_compiler *compiler, struct sketch *sketch, enum pt_side_of_form side,
                         const cJSON *forms)
{
    bool is_list = cJSON_IsArray(forms);
    for (const cJSON *object = is_list ? forms->child : forms; object;
         object = is_list ? object->next : NULL) {
        struct sketched_form *form = add_form(compiler, sketch, side, object);
        bool ok = form && cJSON_IsObject(object) && pt_next_member(NULL, object);
        PT_EACH_MEMBER (tensor, object) {
            ok = ok && cJSON_IsString(tensor) && form->count < PT_MAX_FORM_RULES;
            if (!ok)
                break;
            form->tensors[form->count].name = tensor->string;
            form->tensors[form->count].shape = tensor->valuestring;
            form->tensors[form->count++].node = tensor;
        }
        if (!ok)
            pt_refuse_node(compiler, object,
                           "must have a form as an object that maps 1 to %d names to their shapes",
                           PT_MAX_FORM_RULES);
    }
}

static void add_tensors(struct context context, const cJSON *entry)
{
    struct sketch sketch = {0};
    if (cJSON_IsArray(entry)) {
        sketch_row(&context, &sketch, entry);
    } else {
        sketch_forms(context.compiler, &sketch, PT_FORM_LOADED, pt_config_value(entry, "hf"));
        sketch_forms(context.compiler, &sketch, PT_FORM_FOREIGN, pt_config_value(entry, "foreign"));
        sketch_forms(context.compiler, &sketch, PT_FORM_GGUF, pt_config_value(entry, "gguf"));
    }
    add_group(&context, &sketch, entry);
    if (context.has_bias && !context.compiler->failed)
        add_biases(context, sketch, entry);
}

/* A list is one of entries where `is_list`, and else a row. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it */
static void add_entry(struct context context, const cJSON *entry, bool is_list)
{
    struct pt_compiler *compiler = context.compiler;
    if (entry && (++context.depth > MAX_NESTING || ++compiler->entry_count > MAX_ENTRIES))
        pt_refuse_node(compiler, entry,
                       "has rules that contain themselves, or more than %d levels or %d entries", MAX_NESTING,
                       MAX_ENTRIES);
    if (!entry || compiler->failed)
        return;
    if (cJSON_IsString(entry)) {
        const cJSON *lists = pt_member_object(compiler, compiler->root, "shared");
        const cJSON *shared = pt_json_member(lists, entry->valuestring);
        if (!shared)
            pt_refuse_node(
                compiler, entry,
                "names the rules %.100s, and a row needs brackets of its own; \"shared\" has only: %s",
                entry->valuestring, pt_member_names(compiler, lists));
        add_entry(context, shared, true);
    } else if (cJSON_IsArray(entry) && is_list) {
        PT_EACH_MEMBER (item, entry)
            add_entry(context, item, false);
    } else if (cJSON_IsArray(entry)) {
        add_tensors(context, entry);
    } else if (pt_check_members(compiler, entry,
                                pt_json_member(entry, "rules") ? "rules " MODIFIERS
                                                               : "hf foreign gguf " MODIFIERS)) {
        read_modifiers(&context, entry);
        if (pt_json_member(entry, "rules"))
            add_entry(context, pt_json_member(entry, "rules"), true);
        else
            add_tensors(context, entry);
    }
}

static void add_part(struct context context, const cJSON *part, enum pt_rule_scope scope)
{
    context.scope = scope;
    context.group = (struct pt_group){
        .part_name = part ? part->string : NULL, .in_layer = scope == PT_SCOPE_LAYER, .type = PT_TYPE_COUNT};
    add_entry(context, part, true);
}

static void add_parts(struct context context, const char *key, enum pt_rule_scope scope)
{
    const cJSON *parts = pt_member_object(context.compiler, context.compiler->root, key);
    PT_EACH_MEMBER (part, parts)
        add_part(context, part, scope);
}

static const struct pt_prefix **add_prefix(struct pt_compiler *compiler, const struct pt_prefix **end,
                                           struct pt_prefix prefix, const cJSON *node)
{
    if (!prefix.model || !prefix.layers || strlen(prefix.model) > MAX_PREFIX_BYTES ||
        strlen(prefix.layers) > MAX_PREFIX_BYTES / 2 ||
        (prefix.outer && strlen(prefix.outer) > MAX_PREFIX_BYTES))
        pt_refuse_node(compiler, node,
                       "must give a prefix its \"model\" and its \"layers\", of up to %d and %d bytes",
                       MAX_PREFIX_BYTES, MAX_PREFIX_BYTES / 2);
    struct pt_prefix *kept = pt_compiler_alloc(compiler, 1, sizeof *kept);
    if (!kept)
        return end;
    *kept = prefix;
    *end = kept;
    return &kept->next;
}

static void compile_trunk(struct pt_compiler *compiler)
{
    struct pt_submodel *trunk = &compiler->family->trunk;
    const cJSON *prefixes = pt_json_member(compiler->root, "prefixes");
    trunk->is_projector = pt_is_projector(compiler->family);
    const struct pt_prefix **last = &trunk->prefixes;
    PT_EACH_MEMBER (each, prefixes) {
        if (pt_check_members(compiler, each, "model outer layers "))
            last = add_prefix(compiler, last,
                              (struct pt_prefix){pt_member_text(compiler, each, "model"),
                                                 pt_member_text(compiler, each, "outer"),
                                                 pt_member_text(compiler, each, "layers"), NULL},
                              each);
    }
    if (!trunk->prefixes)
        pt_refuse_node(compiler, prefixes ? prefixes : compiler->root,
                       "must give a list of prefixes; the block base has the usual ones");
    const struct pt_group **end = &trunk->groups;
    struct context context = {compiler, trunk, &end, .under = ""};
    add_parts(context, "model", PT_SCOPE_MODEL);
    add_parts(context, "outer", PT_SCOPE_OUTER);
    add_parts(context, "layer", PT_SCOPE_LAYER);
    trunk->in_gguf = true;
    pt_compile_undoing(compiler, trunk);
}

static struct pt_submodel *compile_submodel(struct pt_compiler *compiler, const cJSON *object,
                                            enum pt_part part)
{
    bool is_draft = part == PT_PART_DRAFT;
    struct pt_submodel *submodel = pt_compiler_alloc(compiler, 1, sizeof *submodel);
    if (!submodel || !pt_check_members(compiler, object,
                                       is_draft ? "prefixes layers model layer stated witness in_gguf "
                                                : "prefixes layers model layer count "))
        return NULL;
    submodel->part = part;
    submodel->layer_count = pt_member_formula(compiler, object, is_draft ? "stated" : "count");
    submodel->witness = pt_member_formula(compiler, object, "witness");
    submodel->in_gguf = pt_member_switch(compiler, object, "in_gguf", is_draft);
    const struct pt_prefix **last = &submodel->prefixes;
    const cJSON *prefixes = pt_member_words(compiler, object, "prefixes");
    PT_EACH_MEMBER (each, prefixes)
        last = add_prefix(
            compiler, last,
            (struct pt_prefix){each->valuestring, "", text_or(compiler, object, "layers", ""), NULL}, each);
    if (!submodel->prefixes && !is_draft)
        pt_refuse_node(compiler, object, "must give the tower's prefixes");
    const struct pt_group **end = &submodel->groups;
    struct context context = {compiler, submodel, &end, .under = ""};
    add_part(context, pt_json_member(object, "model"), PT_SCOPE_MODEL);
    add_part(context, pt_json_member(object, "layer"), PT_SCOPE_LAYER);
    const struct pt_group **shared = end;
    if (is_draft)
        add_parts(context, "layer", PT_SCOPE_LAYER);
    submodel->first_shared = *shared;
    pt_compile_undoing(compiler, submodel);
    return submodel;
}

void pt_compile_rules(struct pt_compiler *compiler)
{
    compile_trunk(compiler);
    struct pt_submodel *last = &compiler->family->trunk;
    struct pt_submodel *draft =
        compile_submodel(compiler, pt_json_member(compiler->root, "draft"), PT_PART_DRAFT);
    last->next = compiler->family->draft = draft;
    last = draft ? draft : last;
    const cJSON *towers = pt_member_object(compiler, compiler->root, "towers");
    PT_EACH_MEMBER (each, towers) {
        struct pt_submodel *tower = compile_submodel(compiler, each, PT_PART_VISION);
        if (tower)
            tower->drafts_tokens = pt_equal(each->string, "mtp");
        last->next = tower;
        last = tower ? tower : last;
    }
}
