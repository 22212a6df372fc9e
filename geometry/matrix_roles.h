/* What a GGUF file's matrices do in the model, as far as quantising tells them apart. */
#ifndef PT_GEOMETRY_MATRIX_ROLES_H
#define PT_GEOMETRY_MATRIX_ROLES_H

#include "geometry/family.h"

enum pt_matrix_role {
    PT_MATRIX_FLOAT, /* it is never quantised */
    PT_MATRIX_OTHER,
    PT_MATRIX_EIGHT_BIT,
    PT_MATRIX_EMBEDDING,
    PT_MATRIX_OUTPUT, /* the head, or an embedding that serves as one */
    PT_MATRIX_QUERY,
    PT_MATRIX_KEY,
    PT_MATRIX_VALUE,
    PT_MATRIX_QKV,
    PT_MATRIX_ATTENTION_OUTPUT,
    PT_MATRIX_GATE,
    PT_MATRIX_UP,
    PT_MATRIX_DOWN,
    PT_MATRIX_ROLE_COUNT,
};
#define PT_MATRIX_ROLE_NAMES \
    "float other eight_bit embedding output query key value qkv attention_output gate up down "

#define PT_NO_LAYER UINT64_MAX

/* A name, as GGUF's "blk.N." or the usual "model.layers.N.", and the rest. */
struct pt_layered_name {
    uint64_t layer;
    const char *rest;
};
struct pt_layered_name pt_split_layer(const char *name);

/* The patterns that hold for every architecture. NULL if memory ran out. */
const cJSON *pt_usual_matrix_roles(struct pt_arena *arena);
/* The family may be NULL. A pattern that starts with an architecture and a slash holds only for that one. */
enum pt_matrix_role pt_matrix_role(const struct pt_family *family, const cJSON *usual,
                                   const char *architecture, const char *name);

#endif
