/* A pack's weights as a runtime knows them, however its format cut or stacked them. */
#ifndef PT_FORMATS_MODEL_WEIGHTS_H
#define PT_FORMATS_MODEL_WEIGHTS_H

#include "geometry/family.h"

/* Canonical elements of one of the pack's tensors. They are whole rows. */
struct pt_weight_part {
    const struct pt_tensor *tensor;
    uint64_t first, count;
};

/* Its parts lie end to end. */
struct pt_weight {
    const char *name;
    struct pt_shape shape;
    uint64_t elements;
    struct pt_place place; /* its rule is NULL if it follows none */
    unsigned part_count;
    struct pt_weight_part parts[3];
};

/* In both forms, projections that the publisher fuses are joined, and GGUF's rope tables are left out. */
enum pt_weights_form {
    PT_WEIGHTS_AS_NAMED,
    /* The same model gives the same list from any format: it has the family's first prefix, one matrix for
     * each expert, no buffers, and an embedding even where a tied pack stores only its head. */
    PT_WEIGHTS_UNIFORM,
};

struct pt_weights {
    const struct pt_pack *pack;
    const struct pt_family *family; /* NULL unless its rules were applied; then every tensor is one weight */
    const struct pt_prefix *prefix; /* of the names here */
    uint64_t layers;
    struct pt_arena arena;
    PT_LIST(struct pt_weight) list; /* sorted by name */
};

/* For a pack without errors. Free the weights in either case. */
bool pt_list_weights(struct pt_weights *weights, const struct pt_pack *pack, enum pt_weights_form form);
void pt_weights_free(struct pt_weights *weights);

/* These give NULL if there is none. */
const struct pt_weight *pt_weight_named(const struct pt_weights *weights, const char *name);
const struct pt_weight *pt_weight_at(const struct pt_weights *weights, struct pt_place place);
/* The embedding or the head. */
const struct pt_weight *pt_weight_in_scope(const struct pt_weights *weights, enum pt_rule_scope scope);

/* By its name in config.json; 0 if the pack does not show it. */
uint64_t pt_weights_dimension(const struct pt_weights *weights, const char *name);
/* The `query_pre_attn_scalar` that llama.cpp takes. The family must have a runtime. */
uint64_t pt_gguf_query_scalar(const struct pt_weights *weights);

#endif
