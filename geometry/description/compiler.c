/* A description's other members, and the check of all its formulas. */
#include "geometry/description/compiler.h"

#include "geometry/matrix_roles.h"
#include "geometry/model.h"

static double member_number(struct pt_compiler *compiler, const cJSON *object, const char *key)
{
    const cJSON *member = pt_config_value(object, key);
    if (member && !(member->valuedouble > 0 && member->valuedouble < PT_MAX_WHOLE))
        pt_refuse_node(compiler, member, "must have a number above 0 for %s", key);
    return member ? member->valuedouble : 0;
}

static struct pt_rope_keys compile_rope_keys(struct pt_compiler *compiler, const cJSON *object, bool is_local)
{
    struct pt_rope_keys keys = {
        member_number(compiler, object, "base"), pt_member_text(compiler, object, "group"),
        pt_member_text(compiler, object, "base_key"), pt_member_text(compiler, object, "key"), is_local};
    if (keys.base == 0 || (is_local && !keys.group && !keys.base_key))
        pt_refuse_node(compiler, object,
                       "must give a rope its base, and a local one also its group or its base_key");
    if (!is_local && !keys.base_key)
        keys.base_key = "rope_theta";
    if (!pt_json_member(object, "key"))
        keys.gguf_key = is_local ? "rope.freq_base_swa" : "rope.freq_base";
    return keys;
}

static void compile_rope(struct pt_compiler *compiler)
{
    struct pt_rope_rules *rope = &compiler->family->rope;
    const cJSON *object = pt_json_member(compiler->root, "rope");
    if (!pt_check_members(compiler, object,
                          "base base_is base_key group key local width partial scalings own absent "
                          "yarn_attention untruncated "))
        return;
    rope->main = compile_rope_keys(compiler, object, false);
    if (pt_check_members(compiler, pt_json_member(object, "local"), "base base_key group key "))
        rope->local = compile_rope_keys(compiler, pt_json_member(object, "local"), true);
    if (rope->local.base > 0 && !rope->local.group != !rope->main.group)
        pt_refuse_node(compiler, object, "must give both ropes a group, or neither");
    rope->width = pt_json_member(object, "width") ? pt_member_formula(compiler, object, "width")
                                                  : pt_expect_formula(compiler, "head_dim", object);
    rope->base_formula = pt_member_formula(compiler, object, "base_is");
    rope->yarn_attention = pt_member_formula(compiler, object, "yarn_attention");
    rope->untruncated = pt_member_formula(compiler, object, "untruncated");
    rope->partial = member_number(compiler, object, "partial");
    rope->scalings = pt_member_words(compiler, object, "scalings");
    rope->own = pt_member_words(compiler, object, "own");
    rope->absent = pt_member_object(compiler, object, "absent");
    PT_EACH_MEMBER (name, rope->scalings) {
        if (pt_position_in("linear yarn llama3 longrope ", name->valuestring, strlen(name->valuestring)) < 0)
            pt_refuse_node(compiler, name,
                           "has the scaling %.60s, which is not linear, yarn, llama3 or longrope",
                           name->valuestring);
    }
}

static void compile_layer_kind(struct pt_compiler *compiler)
{
    const cJSON *object = pt_json_member(compiler->root, "layer_kind");
    static const char members[] =
        "attention window ratio top_k rope rotated values index_values state_bytes overlaps sparse_mla "
        "gguf_values gguf_index_values gguf_extra_values ";
    if (!pt_check_members(compiler, object, members))
        return;
    PT_EACH_MEMBER (member, object)
        compiler->family->layer_kind[pt_position_in(members, member->string, strlen(member->string))] =
            pt_formula_of(compiler, member);
}

static const cJSON *member_texts(struct pt_compiler *compiler, const char *key)
{
    const cJSON *object = pt_member_object(compiler, compiler->root, key);
    PT_EACH_MEMBER (member, object) {
        if (!pt_member_text(compiler, object, member->string))
            pt_refuse_node(compiler, member, "must have a string for %.100s", member->string);
    }
    return object;
}

static void compile_projector(struct pt_compiler *compiler)
{
    struct pt_family *family = compiler->family;
    family->joins = pt_member_object(compiler, compiler->root, "joins");
    family->tokens = member_texts(compiler, "tokens");
    family->token_rows = member_texts(compiler, "token_rows");
    PT_EACH_MEMBER (join, family->joins) {
        if (!pt_check_members(compiler, join, "class model_type text_type prefix "))
            return;
        family->model_class = pt_member_text(compiler, join, "class");
        if (!family->model_class || !pt_member_text(compiler, join, "model_type") ||
            !pt_member_text(compiler, join, "text_type") || !pt_member_text(compiler, join, "prefix"))
            pt_refuse_node(compiler, join, "must give %.100s its class, model_type, text_type and prefix",
                           join->string);
    }
    if (family->joins ? !family->gguf_architecture : family->tokens || family->token_rows)
        pt_refuse_node(compiler, compiler->root, "starts a projector that lacks \"joins\" or \"gguf\"");
}

static void compile_identity(struct pt_compiler *compiler)
{
    enum { MAX_ARCHITECTURE_BYTES = 60 };
    struct pt_family *family = compiler->family;
    const cJSON *root = compiler->root;
    family->model_types = pt_member_words(compiler, root, "model_type");
    family->wrappers = pt_member_words(compiler, root, "wrappers");
    family->architectures = pt_member_words(compiler, root, "gguf");
    family->model_type = cJSON_GetStringValue(pt_setting_first(family->model_types));
    family->gguf_architecture = cJSON_GetStringValue(pt_setting_first(family->architectures));
    family->model_class = pt_member_text(compiler, root, "class");
    family->class_type = pt_member_text(compiler, root, "class_type");
    family->nests_config = pt_member_switch(compiler, root, "nested", false);
    family->writes = pt_member_formula(compiler, root, "writes");
    family->serves_when = pt_member_formula(compiler, root, "serves_when");
    family->read_when = pt_member_formula(compiler, root, "read_when");
    compile_projector(compiler);
    if (!family->model_type || (family->gguf_architecture && !family->model_class))
        pt_refuse_node(
            compiler, root,
            "starts a description that lacks \"model_type\", or that has \"gguf\" and no \"class\"");
    PT_EACH_MEMBER (name, family->architectures) {
        if (strlen(name->valuestring) > MAX_ARCHITECTURE_BYTES)
            pt_refuse_node(compiler, name, "has an architecture of over %d bytes", MAX_ARCHITECTURE_BYTES);
    }
}

static void compile_traits(struct pt_compiler *compiler)
{
    struct pt_family *family = compiler->family;
    const cJSON *root = compiler->root;
    family->published_code = pt_member_words(compiler, root, "published_code");
    family->input_major = pt_member_words(compiler, root, "input_major");
    family->in_memory = pt_member_object(compiler, root, "in_memory");
    PT_EACH_MEMBER (member, family->in_memory)
        pt_member_text(compiler, family->in_memory, member->string);
    family->ignored_window = pt_member_formula(compiler, root, "ignored_window");
    family->gguf_head =
        (enum pt_gguf_head)pt_member_choice(compiler, root, "head", "if_stored always never ", 0);
    family->mlx =
        (enum pt_mlx_habit)pt_member_choice(compiler, root, "mlx", "unknown keeps_values adds_one ", 0);
    family->overflows_f16 = pt_member_switch(compiler, root, "overflows_f16", false);
    family->has_rowless_token = pt_member_switch(compiler, root, "rowless_token", false);
    family->inert = pt_member_object(compiler, root, "inert");
    PT_EACH_MEMBER (member, family->inert)
        pt_member_text(compiler, family->inert, member->string);
    const cJSON *hooks = pt_member_words(compiler, root, "hooks");
    PT_EACH_MEMBER (name, hooks) {
        family->has_ngram_hook = true;
        if (!pt_equal(name->valuestring, "ngram"))
            pt_refuse_node(compiler, name, "has the hook %.60s, and the only one is ngram",
                           name->valuestring);
    }
}

static void compile_quantising(struct pt_compiler *compiler)
{
    struct pt_family *family = compiler->family;
    family->matrix_roles = pt_member_object(compiler, compiler->root, "matrix_roles");
    PT_EACH_MEMBER (member, family->matrix_roles)
        pt_member_choice(compiler, family->matrix_roles, member->string, PT_MATRIX_ROLE_NAMES, 0);
    family->inputs = pt_member_object(compiler, compiler->root, "inputs");
    PT_EACH_MEMBER (member, family->inputs)
        pt_member_text(compiler, family->inputs, member->string);
    family->recipes = pt_member_formula(compiler, compiler->root, "recipes");
}

/* The scope of the check. It also notes the stored keys that formulas read. */
static struct pt_result check_name(const struct pt_scope *scope, const char *name)
{
    struct pt_compiler *compiler = (struct pt_compiler *)scope->owner;
    bool is_gguf = pt_after_prefix(name, "gguf.");
    if (is_gguf || pt_after_prefix(name, "config.") || pt_after_prefix(name, "text.")) {
        const char *key = strchr(name, '.') + 1;
        const cJSON **read = is_gguf ? &compiler->family->gguf_keys_read : &compiler->family->keys_read;
        struct pt_result keys = {PT_LIST, .list = *read};
        pt_result_append(&keys, (struct pt_result){PT_WORD, .word = key, .size = strlen(key)},
                         compiler->arena);
        *read = keys.list;
        compiler->failed |= !keys.list;
    }
    return (struct pt_result){.kind = pt_model_knows_name(compiler->family, name) ? PT_NULL : PT_NO_VALUE};
}

static struct pt_result check_tensor(const struct pt_scope *scope, const char *function, const char *rule,
                                     uint64_t axis)
{
    (void)function;
    (void)axis;
    const struct pt_compiler *compiler = scope->owner;
    return (struct pt_result){.kind = pt_family_rule(compiler->family, rule) ? PT_NULL : PT_NO_VALUE};
}

static void check_formulas(struct pt_compiler *compiler)
{
    struct pt_formula_memory memory = {.steps = 0};
    const struct pt_scope scope = {compiler, check_name, check_tensor, .memory = &memory};
    for (size_t i = 0; i < compiler->formulas.count && !compiler->failed; i++) {
        const struct pt_pending_formula *each = &compiler->formulas.items[i];
        const char *problem = pt_check_formula(each->formula, &scope);
        int length = problem ? (int)PT_MIN(pt_name_length(problem), (size_t)PT_MAX_FORMULA_NAME) : 0;
        if (length > 0 && problem[length] == '(')
            pt_refuse_node(compiler, each->node, "has %.60s in a formula: no such function, or no such rule",
                           problem);
        else if (length > 0)
            pt_refuse_node(compiler, each->node,
                           "has the formula \"%.200s\", in which %.*s is no setting or derived value that "
                           "can stand there%s",
                           each->formula, length, problem,
                           strlen(each->formula) == (size_t)length ? "; a word needs 'quotes' of its own"
                                                                   : "");
        else if (problem)
            pt_refuse_node(compiler, each->node,
                           "has the formula \"%.200s\", which cannot be read at %s%.40s", each->formula,
                           *problem ? "" : "its end", problem);
    }
}

const struct pt_family *pt_compile_family(const struct pt_description *files, struct pt_arena *arena)
{
    static void (*const steps[])(struct pt_compiler *) = {
        pt_merge_descriptions, compile_identity, compile_traits,     pt_compile_settings, compile_rope,
        compile_layer_kind,    pt_compile_rules, compile_quantising, check_formulas};
    struct pt_compiler compiler = {arena, .given = files};
    compiler.family = pt_compiler_alloc(&compiler, 1, sizeof *compiler.family);
    for (size_t i = 0; i < PT_COUNT(steps) && !compiler.failed; i++)
        steps[i](&compiler);
    free(compiler.formulas.items);
    if (compiler.failed)
        return NULL;
    compiler.family->is_supplied = true;
    return compiler.family;
}
