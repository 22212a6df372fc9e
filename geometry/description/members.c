/* Reading a description's members by their type. */
#include <stdarg.h>
#include <stdio.h>

#include "geometry/description/compiler.h"

enum { MAX_FORMULA_BYTES = 4096 };

void pt_refuse_node(struct pt_compiler *compiler, const cJSON *node, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const struct pt_node *place = (const struct pt_node *)node;
    if (!compiler->failed)
        pt_report(compiler->arena->findings, PT_BAD_DESCRIPTION, place->file, NULL, "line %u %s", place->line,
                  text);
    compiler->failed = true;
}

void *pt_compiler_alloc(struct pt_compiler *compiler, size_t count, size_t size)
{
    void *memory = pt_arena_alloc(compiler->arena, count, size);
    compiler->failed |= !memory;
    return memory;
}

const char *pt_compiler_format(struct pt_compiler *compiler, const char *format, ...)
{
    char text[MAX_FORMULA_BYTES];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (size >= MAX_FORMULA_BYTES)
        pt_refuse_node(compiler, compiler->root, "starts a description in which a formula passes %d bytes",
                       MAX_FORMULA_BYTES);
    const char *kept = compiler->failed ? NULL : pt_arena_string(compiler->arena, text);
    compiler->failed |= !kept;
    return kept ? kept : "";
}

int pt_position_in(const char *choices, const char *word, size_t size)
{
    for (int position = 0; *choices; position++) {
        size_t length = strcspn(choices, " ");
        if (length == size && strncmp(choices, word, size) == 0)
            return position;
        choices += length + 1;
    }
    return -1;
}

const char *pt_member_names(struct pt_compiler *compiler, const cJSON *object)
{
    enum { LONGEST = 600 };
    const char *names = "";
    PT_EACH_MEMBER (member, object) {
        if (strlen(names) < LONGEST)
            names = pt_compiler_format(compiler, "%s%s%.60s", names, *names ? " " : "", member->string);
    }
    return names;
}

bool pt_check_members(struct pt_compiler *compiler, const cJSON *object, const char *known)
{
    if (object && !cJSON_IsObject(object)) {
        pt_refuse_node(compiler, object, "must have an object for %.100s",
                       object->string ? object->string : "this entry");
        return false;
    }
    PT_EACH_MEMBER (member, object) {
        if (pt_position_in(known, member->string, strlen(member->string)) < 0)
            pt_refuse_node(compiler, member, "has the member %.60s, and only these exist here: %.*s",
                           member->string, (int)strlen(known) - 1, known);
    }
    return object && !compiler->failed;
}

static const cJSON *member_of_type(struct pt_compiler *compiler, const cJSON *object, const char *key,
                                   int types, const char *what)
{
    const cJSON *member = pt_config_value(object, key);
    if (!member || member->type & types)
        return member;
    pt_refuse_node(compiler, member, "must have %s for %.100s", what, key);
    return NULL;
}

const cJSON *pt_member_object(struct pt_compiler *compiler, const cJSON *object, const char *key)
{
    return member_of_type(compiler, object, key, cJSON_Object, "an object");
}

const char *pt_member_text(struct pt_compiler *compiler, const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(member_of_type(compiler, object, key, cJSON_String, "a string"));
}

bool pt_member_switch(struct pt_compiler *compiler, const cJSON *object, const char *key, bool absent)
{
    const cJSON *member = member_of_type(compiler, object, key, cJSON_True | cJSON_False, "true or false");
    return member ? cJSON_IsTrue(member) : absent;
}

const cJSON *pt_member_words(struct pt_compiler *compiler, const cJSON *object, const char *key)
{
    const cJSON *member =
        member_of_type(compiler, object, key, cJSON_String | cJSON_Array, "a list of strings");
    struct pt_node *nodes = cJSON_IsString(member) ? pt_compiler_alloc(compiler, 2, sizeof *nodes) : NULL;
    if (nodes) {
        nodes[0] = nodes[1] = *(const struct pt_node *)member;
        nodes[0].json = (cJSON){.type = cJSON_Array, .child = &nodes[1].json};
        nodes[1].json = (cJSON){.type = cJSON_String, .valuestring = member->valuestring};
        return &nodes->json;
    }
    PT_EACH_MEMBER (item, member) {
        if (!cJSON_IsString(item))
            pt_refuse_node(compiler, item, "must have a list of strings for %s", key);
    }
    return compiler->failed ? NULL : member;
}

int pt_member_choice(struct pt_compiler *compiler, const cJSON *object, const char *key, const char *choices,
                     int absent)
{
    const char *word = pt_member_text(compiler, object, key);
    int position = word ? pt_position_in(choices, word, strlen(word)) : absent;
    if (word && position < 0)
        pt_refuse_node(compiler, pt_json_member(object, key), "has %.60s for %s, which must be one of: %.*s",
                       word, key, (int)strlen(choices) - 1, choices);
    return position < 0 ? absent : position;
}

const char *pt_expect_formula(struct pt_compiler *compiler, const char *formula, const cJSON *node)
{
    if (strlen(formula) >= MAX_FORMULA_BYTES)
        pt_refuse_node(compiler, node, "has a formula of %d bytes or more", MAX_FORMULA_BYTES);
    compiler->failed = compiler->failed || !PT_PUSH(&compiler->formulas, compiler->arena->findings,
                                                    (struct pt_pending_formula){formula, node});
    return formula;
}

/* NOLINTNEXTLINE(misc-no-recursion): the scanner bounds the depth */
static const char *spell(struct pt_compiler *compiler, const cJSON *node)
{
    if (cJSON_IsObject(node))
        pt_refuse_node(compiler, node, "has an object in place of a formula");
    if (node->valuestring)
        return cJSON_IsString(node) ? pt_compiler_format(compiler, "'%s'", node->valuestring)
                                    : node->valuestring;
    const char *items = "";
    PT_EACH_MEMBER (item, node)
        items = pt_compiler_format(compiler, "%s%s%s", items, *items ? ", " : "", spell(compiler, item));
    return pt_compiler_format(compiler, "[%s]", items);
}

const char *pt_formula_of(struct pt_compiler *compiler, const cJSON *node)
{
    return node ? pt_expect_formula(compiler,
                                    cJSON_IsString(node) ? node->valuestring : spell(compiler, node), node)
                : NULL;
}

const char *pt_member_formula(struct pt_compiler *compiler, const cJSON *object, const char *key)
{
    return pt_formula_of(compiler, pt_json_member(object, key));
}
