/* A description's settings, derived values, keys and requirements. */
#include "geometry/description/compiler.h"

enum { MAX_KEY_BYTES = 100 };

/* "NAME", "NAME:TYPE" or "NAME:TYPE[]" */
static struct pt_key *compile_key(struct pt_compiler *compiler, const char *text, const cJSON *node)
{
    struct pt_key *key = pt_compiler_alloc(compiler, 1, sizeof *key);
    if (!key)
        return NULL;
    key->is_whole_name = *text == '/';
    text += key->is_whole_name;
    size_t size = strcspn(text, ":");
    const char *type = text[size] ? text + size + 1 : "u32";
    key->by_layer = pt_ends_with(type, "[]");
    int position =
        pt_position_in("u32 i32 u64 f32 bool string ", type, strlen(type) - (key->by_layer ? 2 : 0));
    if (position < 0 || size == 0 || size > MAX_KEY_BYTES)
        pt_refuse_node(compiler, node,
                       "has the key %.100s, which must be NAME or NAME:TYPE, with a type of u32, i32, u64, "
                       "f32, bool or string",
                       text);
    key->type = (enum pt_key_type)PT_MAX(position, 0);
    key->name = pt_compiler_format(compiler, "%.*s", (int)size, text);
    return key;
}

/* "RULE:AXIS" or "RULE:AXIS/SETTING" */
static void compile_shown_by(struct pt_compiler *compiler, struct pt_variable *setting, const cJSON *object)
{
    const char *text = pt_member_text(compiler, object, "shown_by");
    if (!text)
        return;
    const char *colon = strchr(text, ':');
    uint64_t axis = 0;
    const char *rest = colon ? pt_parse_digits(colon + 1, &axis) : NULL;
    if (!rest || axis >= PT_MAX_RULE_RANK || (*rest && *rest != '/')) {
        pt_refuse_node(compiler, pt_json_member(object, "shown_by"),
                       "must have NAME:AXIS or NAME:AXIS/SETTING for shown_by");
        return;
    }
    setting->shown_by.rule = pt_compiler_format(compiler, "%.*s", (int)(colon - text), text);
    setting->shown_by.axis = (unsigned)axis;
    setting->shown_by.per =
        *rest ? pt_expect_formula(compiler, rest + 1, pt_json_member(object, "shown_by")) : NULL;
}

static enum pt_setting_type implied_type(const struct pt_variable *setting, const cJSON *by_default)
{
    if (setting->fixed)
        return PT_SETTING_ANY;
    if (setting->is_real)
        return PT_SETTING_REAL;
    if (cJSON_IsBool(by_default))
        return PT_SETTING_SWITCH;
    if (by_default && cJSON_IsNumber(by_default))
        return by_default->valuedouble < 0 ? PT_SETTING_ANY : PT_SETTING_COUNT;
    return *setting->formula == '\'' ? PT_SETTING_WORD : PT_SETTING_ANY;
}

static const cJSON *member_list(struct pt_compiler *compiler, const cJSON *object, const char *key)
{
    const cJSON *list = pt_config_value(object, key);
    if (list && (!cJSON_IsArray(list) || !list->child))
        pt_refuse_node(compiler, list, "must have a list of values for %s", key);
    return compiler->failed ? NULL : list;
}

static void compile_setting(struct pt_compiler *compiler, struct pt_variable *setting, const cJSON *object)
{
    if (!pt_check_members(
            compiler, object,
            "default null named also is from type key absent back fixed each_layer respell one_of size "
            "may_be_zero zero_is_null shown_by "))
        return;
    const char *named = pt_member_text(compiler, object, "named");
    const cJSON *by_default = pt_json_member(object, "default");
    setting->key_in_config = named ? named : setting->name;
    setting->fixed = member_list(compiler, object, "fixed");
    setting->one_of = member_list(compiler, object, "one_of");
    setting->respell = pt_member_object(compiler, object, "respell");
    setting->also = pt_member_words(compiler, object, "also");
    setting->if_null = pt_member_formula(compiler, object, "null");
    setting->is = pt_member_formula(compiler, object, "is");
    setting->from = pt_member_formula(compiler, object, "from");
    setting->absent = pt_member_formula(compiler, object, "absent");
    setting->back = pt_member_formula(compiler, object, "back");
    setting->each_layer = pt_member_switch(compiler, object, "each_layer", false);
    setting->may_be_zero = pt_member_switch(compiler, object, "may_be_zero", false);
    setting->zero_is_null = pt_member_switch(compiler, object, "zero_is_null", false);
    setting->is_size = pt_member_switch(compiler, object, "size", setting->may_be_zero);
    compile_shown_by(compiler, setting, object);
    const cJSON *first_fixed = setting->fixed ? setting->fixed->child : NULL;
    setting->formula = by_default     ? pt_formula_of(compiler, by_default)
                       : !first_fixed ? "null"
                       : cJSON_IsString(first_fixed)
                           ? pt_compiler_format(compiler, "'%s'", first_fixed->valuestring)
                           : pt_formula_of(compiler, first_fixed);

    const struct pt_key **end = &setting->keys;
    const cJSON *keys = pt_member_words(compiler, object, "key");
    PT_EACH_MEMBER (name, keys) {
        struct pt_key *key = compile_key(compiler, name->valuestring, name);
        *end = key;
        end = key ? &key->next : end;
    }
    const cJSON *example = by_default ? by_default : first_fixed;
    setting->is_real = (example && cJSON_IsNumber(example) && strpbrk(example->valuestring, ".eE")) ||
                       (setting->keys && setting->keys->type == PT_KEY_F32);
    setting->type = (enum pt_setting_type)pt_member_choice(compiler, object, "type",
                                                           "any count counts real positive switch word ",
                                                           (int)implied_type(setting, by_default));
    setting->is_real |= setting->type == PT_SETTING_REAL;
    if (setting->is_size && (setting->each_layer || setting->is_real))
        pt_refuse_node(compiler, object, "makes %s a size, which must be one whole number", setting->name);
}

static struct pt_variable *add_variable(struct pt_compiler *compiler, const cJSON *member)
{
    struct pt_family *family = compiler->family;
    const char *name = member->string;
    if (pt_name_length(name) != strlen(name) || !*name || strlen(name) >= PT_MAX_FORMULA_NAME ||
        pt_position_in("layer index draft drafts rotated in_gguf true false null in ", name, strlen(name)) >=
            0)
        pt_refuse_node(compiler, member, "has %.100s, which cannot be a name in formulas", name);
    else if (pt_family_variable(family, name))
        pt_refuse_node(compiler, member, "derives %s, which is a setting too", name);
    else if (family->variable_count == PT_MAX_VARIABLES)
        pt_refuse_node(compiler, member, "is past the limit of %d settings and derived values",
                       PT_MAX_VARIABLES);
    if (compiler->failed)
        return NULL;
    struct pt_variable *variable = (struct pt_variable *)&family->variables[family->variable_count++];
    variable->name = name;
    return variable;
}

static void compile_variables(struct pt_compiler *compiler)
{
    bool is_projector = pt_is_projector(compiler->family);
    const char *const needed[] = {"hidden_size", "num_hidden_layers",
                                  is_projector ? "projection_dim" : "vocab_size"};
    const cJSON *settings = pt_member_object(compiler, compiler->root, "settings");
    const cJSON *derived = pt_member_object(compiler, compiler->root, "derived");
    compiler->family->variables = pt_compiler_alloc(
        compiler, (size_t)cJSON_GetArraySize(settings) + (size_t)cJSON_GetArraySize(derived),
        sizeof(struct pt_variable));
    PT_EACH_MEMBER (member, settings) {
        struct pt_variable *setting = add_variable(compiler, member);
        if (setting)
            compile_setting(compiler, setting, member);
    }
    PT_EACH_MEMBER (member, derived) {
        struct pt_variable *variable = add_variable(compiler, member);
        if (variable)
            variable->formula = pt_formula_of(compiler, member);
    }
    for (size_t i = 0; i < PT_COUNT(needed); i++) {
        const struct pt_variable *variable = pt_family_variable(compiler->family, needed[i]);
        if (!variable || !variable->is_size)
            pt_refuse_node(compiler, compiler->root,
                           "starts a description without the size %s; the block %s has it", needed[i],
                           is_projector ? "projector" : "base");
    }
}

static bool has_key(const struct pt_key *keys, const struct pt_key *wanted)
{
    while (keys && (keys == wanted || !pt_equal(keys->name, wanted->name)))
        keys = keys->next;
    return keys != NULL;
}

/* llama.cpp refuses a file that has a key twice. */
static void check_unique(struct pt_compiler *compiler, const struct pt_key *key, const cJSON *node)
{
    bool repeats = has_key(compiler->family->keys, key);
    for (size_t i = 0; i < compiler->family->variable_count; i++)
        repeats |= has_key(compiler->family->variables[i].keys, key);
    if (repeats)
        pt_refuse_node(compiler, node,
                       "gives the key %s, which has a value already; remove the other with a null",
                       key->name);
}

static void compile_keys(struct pt_compiler *compiler)
{
    const struct pt_key **end = &compiler->family->keys;
    const cJSON *keys = pt_member_object(compiler, compiler->root, "keys");
    PT_EACH_MEMBER (member, keys) {
        struct pt_key *key = compile_key(compiler, member->string, member);
        const cJSON *object = cJSON_IsObject(member) ? member : NULL;
        if (!key || (object && !pt_check_members(compiler, object, "is absent read ")))
            return;
        key->formula = object ? pt_member_formula(compiler, object, "is") : pt_formula_of(compiler, member);
        key->absent = pt_member_formula(compiler, object, "absent");
        key->is_compared = !cJSON_IsNull(pt_json_member(object, "read"));
        key->read = pt_member_formula(compiler, object, "read");
        if (!key->formula)
            pt_refuse_node(compiler, member, "must give the key's formula as \"is\"");
        check_unique(compiler, key, member);
        *end = key;
        end = &key->next;
    }
    const cJSON *settings = pt_json_member(compiler->root, "settings");
    for (size_t i = 0; i < compiler->family->variable_count && !compiler->failed; i++) {
        const struct pt_variable *setting = &compiler->family->variables[i];
        for (const struct pt_key *key = setting->keys; key; key = key->next)
            check_unique(compiler, key, pt_json_member(settings, setting->name));
    }
}

static void check_reason(struct pt_compiler *compiler, const char *reason, const cJSON *node)
{
    for (const char *open = reason; (open = strchr(open, '{')); open++) {
        if (!strchr(open, '}'))
            pt_refuse_node(compiler, node, "has a { that is not closed");
        pt_expect_formula(compiler,
                          pt_compiler_format(compiler, "%.*s", (int)strcspn(open + 1, "}"), open + 1), node);
    }
}

static void compile_requirements(struct pt_compiler *compiler)
{
    static const enum pt_code codes[] = {PT_IGNORED_SETTING, PT_NOT_EXPORTABLE, PT_UNLOADABLE,
                                         PT_ASSUMED_SETTING, PT_BAD_CONFIG};
    const struct pt_requirement **end = &compiler->family->requirements;
    const cJSON *all = pt_member_object(compiler, compiler->root, "require");
    PT_EACH_MEMBER (member, all) {
        const cJSON *object = cJSON_IsString(member) ? NULL : member;
        struct pt_requirement *requirement = pt_compiler_alloc(compiler, 1, sizeof *requirement);
        if (!requirement ||
            (object && !pt_check_members(compiler, object, "because else when to each_layer stops ")))
            return;
        requirement->formula = pt_expect_formula(compiler, member->string, member);
        requirement->reason = object ? pt_member_text(compiler, object, "because") : member->valuestring;
        requirement->code = codes[pt_member_choice(
            compiler, object, "else", "ignored-setting not-exportable unloadable assumed-setting bad-config ",
            0)];
        requirement->on_way_back = pt_member_choice(compiler, object, "to", "gguf safetensors ", 0);
        requirement->each_layer = pt_member_switch(compiler, object, "each_layer", false);
        requirement->when = pt_member_formula(compiler, object, "when");
        requirement->stops = pt_member_switch(compiler, object, "stops", false);
        if (requirement->reason)
            check_reason(compiler, requirement->reason, member);
        *end = requirement;
        end = &requirement->next;
    }
}

void pt_compile_settings(struct pt_compiler *compiler)
{
    compile_variables(compiler);
    compile_keys(compiler);
    compile_requirements(compiler);
}
