/* A pack's weights as a runtime knows them, however its format cut, stacked or ordered them. */
#ifndef PT_FORMATS_MODEL_WEIGHTS_H
#define PT_FORMATS_MODEL_WEIGHTS_H

#include "formats/rows/gather.h"
#include "geometry/model.h"

/* Why a part of the source is not in the output. */
struct pt_reason {
    const char *text;
    const char *loss; /* such as "the vision tower", if the verdict must name it; else NULL */
};
extern const struct pt_reason pt_tower_reason, pt_draft_reason;

struct pt_weight {
    const char *name;
    struct pt_shape shape;
    uint64_t elements;
    const struct pt_placement *parts;
    size_t part_count;
    const void *made;               /* the elements of one without parts; NULL if they are zeros */
    const struct pt_group *group;   /* NULL if it has no place in the form that was asked for */
    const struct pt_reason *reason; /* why it then needs none, if the family says */
    bool is_implied;                /* a model that lacks it is the same model */
};

/* In every form, GGUF's rope tables are left out. */
enum pt_weights_form {
    /* As transformers loads them. A checkpoint's keep their names wherever it can. */
    PT_WEIGHTS_AS_NAMED,
    /* The same, without those that only transformers needs, which the pack lacks. */
    PT_WEIGHTS_AS_STORED,
    /* The same model gives the same list from any format: it has the family's first prefix and first forms,
     * no buffers, and an embedding even where a tied pack stores only its head. */
    PT_WEIGHTS_UNIFORM,
    /* The same, with zeros for the elements that GGUF does not keep. */
    PT_WEIGHTS_KEPT_BY_ALL,
    /* As llama.cpp loads them, in the order of the layers. */
    PT_WEIGHTS_FOR_GGUF,
    PT_WEIGHTS_NONE, /* only the model */
};

/* It must stay where it was listed. */
struct pt_weights {
    const struct pt_pack *pack;
    const struct pt_family *family; /* NULL if no rules were applied, and each tensor is one weight */
    struct pt_model model;
    struct pt_config config;
    struct pt_arena arena;
    PT_LIST(struct pt_weight) list; /* sorted by name, except for GGUF */
};

/* For a pack without errors. Free the weights in either case. */
bool pt_list_weights(struct pt_weights *weights, const struct pt_pack *pack, enum pt_weights_form form);
/* The list alone, for weights that have their model. */
bool pt_list_weights_of_model(struct pt_weights *weights, enum pt_weights_form form);
/* Has the model read this config, which is copied, in place of the pack's own. */
bool pt_weights_take_config(struct pt_weights *weights, const cJSON *config);
void pt_weights_free(struct pt_weights *weights);

/* These give NULL if there is none. */
const struct pt_weight *pt_weight_named(const struct pt_weights *weights, const char *name);
const struct pt_weight *pt_weight_for(const struct pt_weights *weights, enum pt_tensor_role role);

/* By its name in formulas, or without a family by its fact; 0 if the pack does not show it. */
uint64_t pt_weights_dimension(const struct pt_weights *weights, const char *name);

/* The tokens that GGUF lists: one for each row of the embedding, unless the family derives `token_count`. */
static inline uint64_t pt_token_count(const struct pt_weights *weights)
{
    uint64_t derived = pt_weights_dimension(weights, "token_count");
    return derived ? derived : pt_weights_dimension(weights, "vocab_size");
}

/* A tensor as it is, in canonical order. It has no parts if memory ran out. */
struct pt_weight pt_whole_weight(const struct pt_tensor *tensor, struct pt_arena *arena);
/* A copy of each matrix of a tensor, from `rows` by `columns` to its transpose. */
bool pt_copy_transposing(struct pt_copy *copy, uint64_t elements, uint64_t rows, uint64_t columns,
                         struct pt_arena *arena);
/* Whether it is anything but runs of unchanged values that lie end to end. */
bool pt_weight_is_moved(const struct pt_weight *weight);

#endif
