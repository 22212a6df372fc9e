#include "geometry/matrix_roles.h"

#include <fnmatch.h>

#include "geometry/description/compiler.h"

struct pt_layered_name pt_split_layer(const char *name)
{
    uint64_t layer = 0;
    const char *number = pt_after_prefix(name, pt_after_prefix(name, "blk.") ? "blk." : "model.layers.");
    const char *dot = number ? pt_parse_digits(number, &layer) : NULL;
    return dot && *dot == '.' ? (struct pt_layered_name){layer, dot + 1}
                              : (struct pt_layered_name){PT_NO_LAYER, name};
}

const cJSON *pt_usual_matrix_roles(struct pt_arena *arena)
{
    static const struct pt_description any = {
        "any", "{\"model_type\": \"any\", \"use\": [\"base\", \"matrix_roles\"]}", NULL};
    const struct pt_family *family = pt_compile_family(&any, arena);
    return family ? family->matrix_roles : NULL;
}

static const char *last_match(const cJSON *patterns, const char *architecture, const char *name,
                              const char *role)
{
    PT_EACH_MEMBER (pattern, patterns) {
        const char *own = pt_after_prefix(pattern->string, architecture);
        role = fnmatch(own && *own == '/' ? own + 1 : pattern->string, name, 0) == 0 ? pattern->valuestring
                                                                                     : role;
    }
    return role;
}

enum pt_matrix_role pt_matrix_role(const struct pt_family *family, const cJSON *usual,
                                   const char *architecture, const char *name)
{
    const char *rest = pt_split_layer(name).rest;
    const char *role = last_match(family ? family->matrix_roles : NULL, architecture, rest,
                                  last_match(usual, architecture, rest, "other"));
    enum pt_matrix_role found = (enum pt_matrix_role)pt_position_in(PT_MATRIX_ROLE_NAMES, role, strlen(role));
    /* A layer may have an "output.weight" of its own, which is not the model's. */
    return rest != name && (found == PT_MATRIX_OUTPUT || found == PT_MATRIX_EMBEDDING) ? PT_MATRIX_OTHER
                                                                                       : found;
}
