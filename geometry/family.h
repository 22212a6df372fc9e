/* A model family, as description/ compiles it from JSON: its settings, the rules that give each tensor's
 * shape, and how both go to GGUF and back. docs/descriptions.md explains each member. A text here that is no
 * name is a formula, and what a description leaves out is NULL. */
#ifndef PT_GEOMETRY_FAMILY_H
#define PT_GEOMETRY_FAMILY_H

#include "geometry/formula.h"
#include "geometry/pack.h"

enum {
    PT_MAX_VARIABLES = 256,
    PT_MAX_RULE_RANK = 5,
    PT_MAX_FORM_RULES = 8,
    PT_MAX_TERMS = 16,
    PT_MAX_FACTORS = 8,
    PT_MAX_TURNS = 4,
};

enum pt_key_type { PT_KEY_U32, PT_KEY_I32, PT_KEY_U64, PT_KEY_F32, PT_KEY_BOOL, PT_KEY_STRING };

struct pt_key {
    const char *name; /* under the architecture, unless `is_whole_name` */
    enum pt_key_type type;
    bool by_layer, is_whole_name;
    /* The rest is for a key that no setting holds. */
    const char *formula, *absent, *read;
    bool is_compared;
    const struct pt_key *next;
};

enum pt_setting_type {
    PT_SETTING_ANY,
    PT_SETTING_COUNT,
    PT_SETTING_COUNTS,
    PT_SETTING_REAL,
    PT_SETTING_POSITIVE,
    PT_SETTING_SWITCH,
    PT_SETTING_WORD,
};

/* A setting, or a derived value, which has only a name and a formula. */
struct pt_variable {
    const char *name;
    const char *key_in_config; /* NULL for a derived value */
    const char *formula;       /* of a setting, its default */
    const char *if_null, *is, *from, *absent, *back;
    const cJSON *also, *fixed, *one_of, *respell;
    const struct pt_key *keys; /* each is a witness, but only the first can stand alone */
    /* The axis that witnesses it, in the first layer that has the tensor, after division by `per` if set. */
    struct {
        const char *rule, *per;
        unsigned axis;
    } shown_by;
    enum pt_setting_type type;
    bool is_real; /* even where it is written as a whole number */
    bool each_layer, is_size, may_be_zero, zero_is_null;
    bool switches_rules;
};

struct pt_requirement {
    const char *formula, *when, *reason;
    enum pt_code code;
    bool on_way_back, each_layer, stops;
    const struct pt_requirement *next;
};

enum pt_rule_scope {
    PT_SCOPE_LAYER, /* PREFIX LAYERS N. NAME */
    PT_SCOPE_MODEL, /* PREFIX NAME */
    PT_SCOPE_OUTER, /* outside the prefix, as a head is */
    PT_SCOPE_FILE,  /* no prefix at all */
};

/* One index of a term. It moves `stride` places along its axis, or else numbers the tensors. */
struct pt_factor {
    const char *name; /* by which the other side knows it */
    const char *size, *stride;
    unsigned axis;
    bool numbers_tensors, in_pairs, reversed;
};

/* The elements of a tensor that have the same labels. */
struct pt_term {
    const char *labels; /* sorted, each followed by a colon */
    const char *starts[PT_MAX_RULE_RANK];
    unsigned factor_count;
    struct pt_factor factors[PT_MAX_FACTORS];
};

/* What the reader of a GGUF file does to give a tensor its Hugging Face form. */
enum pt_undoing {
    PT_KEEP, /* nothing: the tensor keeps its GGUF name */
    PT_RENAME,
    PT_UNPAIR_ROWS,
    PT_TRANSPOSE,
    PT_UNSTACK,
};

struct pt_rule {
    const char *name; /* a # stands for a number, from `first`, of which there are `count` */
    const char *count, *first;
    enum pt_rule_scope scope;
    bool is_gguf, is_of_projector;
    unsigned rank; /* 0 for a buffer that may have any shape */
    const char *shape[PT_MAX_RULE_RANK];
    const struct pt_term *terms;
    unsigned term_count;
    const struct pt_group *group;

    /* For a GGUF tensor. A stack may hold each expert's gate, then its up, so it becomes several rules. */
    enum pt_undoing undoing;
    const struct pt_rule *becomes[PT_MAX_TURNS];
    unsigned turns;
    const char *head_rows;
};

enum pt_side_of_form {
    PT_FORM_LOADED,  /* by transformers */
    PT_FORM_FOREIGN, /* in safetensors, but only for other loaders */
    PT_FORM_READ,    /* a GGUF form, as the reader leaves it */
    PT_FORM_GGUF,
};

struct pt_form {
    enum pt_side_of_form side;
    unsigned count;
    const struct pt_rule *rules[PT_MAX_FORM_RULES];
    const struct pt_rule *stored[PT_MAX_FORM_RULES]; /* in a form that was read: what each rule came from */
    const struct pt_form *next;
};

/* The tensors that commands must find by what they mean. */
enum pt_tensor_role {
    PT_FOR_NOTHING,
    PT_FOR_EMBEDDING, /* a tied pack may store only its head */
    PT_FOR_HEAD,      /* needed only by an untied language model */
    PT_FOR_ROPE_TABLE,
    PT_FOR_EXPERT_NUMBERS, /* a table from each token to its experts */
    PT_FOR_SELECTION_BIAS, /* steers a router's choice of experts, and is no part of its product */
    PT_FOR_NGRAM_TABLE,
    PT_FOR_NGRAM_CONVOLUTION,
    /* A compressor has four, in this order: values, scores, position embedding and norm. */
    PT_FOR_COMPRESSOR,
    PT_FOR_INDEXER_COMPRESSOR = PT_FOR_COMPRESSOR + 4,
};

/* What GGUF holds in place of a value. */
enum pt_step_kind { PT_STEP_NONE, PT_STEP_PLUS_ONE, PT_STEP_EXP, PT_STEP_NEGATED_EXP, PT_STEP_TIMES };

struct pt_label_formula {
    const char *label; /* NULL for every term */
    const char *formula;
    const struct pt_label_formula *next;
};

/* Weights that can be stored in several forms, each of which holds the same elements. A layer keeps to one.
 */
struct pt_group {
    const struct pt_form *forms; /* the publisher's first */
    const char *part_name;
    bool in_layer;
    const char *when;
    const char *only_if; /* a switch; GGUF has none, so there a layer has all of a bundle or none */
    const void *bundle;
    bool optional;
    bool never_else; /* where `when` is false its tensors are errors, not extras */
    /* How a token uses them: all, its chosen experts', a few rows; or they are no parameters. */
    enum pt_use { PT_USE_ALWAYS, PT_USE_ROUTED, PT_USE_TABLE, PT_USE_CONSTANT } use;
    enum pt_tensor_role role;
    enum pt_step_kind step;
    const struct pt_label_formula *times;
    enum pt_type type; /* that it must be written in; else PT_TYPE_COUNT */
    const char *left_out, *refused, *holds;
    const cJSON *unused;
    const struct pt_group *next;
};

/* Whether a runtime that lacks the group's tensors computes what it would with zeros, or with what a formula
 * gives. */
static inline bool pt_can_be_made(const struct pt_group *group)
{
    return group->left_out || group->holds || pt_ends_with(group->forms->rules[0]->name, ".bias");
}

struct pt_prefix {
    const char *model;
    const char *outer;  /* NULL if a pack with this prefix was saved without its head */
    const char *layers; /* what stands between `model` and a layer's number */
    const struct pt_prefix *next;
};

/* The language model, or weights beside it, which a pack has whole or not at all. */
struct pt_submodel {
    enum pt_part { PT_PART_TRUNK, PT_PART_DRAFT, PT_PART_VISION, PT_PART_COUNT } part;
    const struct pt_group *groups;
    const struct pt_group *first_shared; /* of MTP blocks: from here on, the groups are those of any layer */
    const struct pt_prefix *prefixes;    /* NULL for MTP blocks that are numbered on from the layers */
    const char *layer_count;             /* of MTP blocks, the number that the config states */
    const char *witness;
    bool in_gguf, is_projector;
    bool drafts_tokens; /* MTP blocks that are described as a tower is, as they are no layers of the model's
                           kind */
    const struct pt_submodel *next;
};

/* Where a pack may state one of a model's ropes. */
struct pt_rope_keys {
    double base;
    const char *group;    /* its member of rope_parameters, if that has several */
    const char *base_key; /* in an older config.json */
    const char *gguf_key;
    bool is_local; /* the model's scaling is not for this one */
};

struct pt_rope_rules {
    struct pt_rope_keys main, local; /* with a base of 0 if there is none */
    const char *base_formula, *width, *yarn_attention, *untruncated;
    double partial;
    const cJSON *scalings, *own, *absent;
};

/* The members of `layer_kind`. */
enum pt_kind_member {
    PT_LAYER_ATTENTION,
    PT_LAYER_WINDOW,
    PT_LAYER_RATIO,
    PT_LAYER_TOP_K,
    PT_LAYER_ROPE,
    PT_LAYER_ROTATED,
    PT_LAYER_VALUES,
    PT_LAYER_INDEX_VALUES,
    PT_LAYER_STATE_BYTES,
    PT_LAYER_OVERLAPS,
    PT_LAYER_SPARSE_MLA,
    PT_LAYER_GGUF_VALUES,
    PT_LAYER_GGUF_INDEX_VALUES,
    PT_LAYER_GGUF_EXTRA_VALUES,
    PT_LAYER_MEMBER_COUNT,
};

/* A file that a family was compiled from. */
struct pt_description {
    const char *name, *text;
    const struct pt_description *next;
};

struct pt_family {
    const char *model_type; /* the first of those that it serves */
    const cJSON *model_types, *wrappers;
    const struct pt_description *sources; /* its own file, then those that it uses */
    bool is_supplied;                     /* by the user */
    const struct pt_family *next;         /* that the user supplied */

    const char *gguf_architecture; /* the first of them; NULL if it has no GGUF form */
    const cJSON *architectures;
    const char *writes, *read_when, *serves_when;
    const char *model_class, *class_type;
    const cJSON *published_code;
    bool nests_config;
    /* Only a projector has these: the families whose models it goes back into, the keys of config.json that
     * hold a token's id, and the GGUF tensors that hold a token's embedding. */
    const cJSON *joins, *tokens, *token_rows;

    const struct pt_variable *variables;
    size_t variable_count;
    const struct pt_key *keys;
    const struct pt_requirement *requirements;
    const cJSON *inert;
    const cJSON *keys_read, *gguf_keys_read; /* of config.json, and under the architecture, by its formulas */

    struct pt_submodel trunk; /* the others follow it */
    const struct pt_submodel *draft;

    struct pt_rope_rules rope;
    const char *layer_kind[PT_LAYER_MEMBER_COUNT];
    const char *ignored_window;
    enum pt_gguf_head { PT_HEAD_IF_STORED, PT_HEAD_ALWAYS, PT_HEAD_NEVER } gguf_head;
    enum pt_mlx_habit {
        PT_MLX_UNKNOWN,
        PT_MLX_KEEPS_VALUES,
        PT_MLX_ADDS_ONE
    } mlx; /* when it turns a convolution */
    bool overflows_f16, has_rowless_token, has_ngram_hook;
    const cJSON *input_major, *in_memory;

    const cJSON *matrix_roles, *inputs; /* both by GGUF names, without the layer */
    const char *recipes;
};

/* These give NULL if there is none. */

static inline const struct pt_family *pt_applied_family(const struct pt_pack *pack)
{
    return pack->family_rules ? pack->rules : NULL;
}

static inline bool pt_converts(const struct pt_family *family)
{
    return family && family->gguf_architecture;
}

static inline bool pt_is_projector(const struct pt_family *family)
{
    return family && family->joins;
}

/* Whether a GGUF file must have the setting's key. */
static inline bool pt_needs_key(const struct pt_variable *setting)
{
    return setting->keys && !setting->back && !setting->absent && !setting->zero_is_null;
}

const struct pt_variable *pt_family_variable(const struct pt_family *family, const char *name);
/* The setting that a key of config.json states. */
const struct pt_variable *pt_family_setting(const struct pt_family *family, const char *key);
/* The prefix that the most of the pack's canonical names follow. */
const struct pt_prefix *pt_family_prefix(const struct pt_family *family, const struct pt_pack *pack);
/* The first rule of that name, on either side, in the language model or else its MTP blocks. */
const struct pt_rule *pt_family_rule(const struct pt_family *family, const char *rule_name);
const struct pt_rule *pt_group_rule(const struct pt_group *group, const char *rule_name);
const struct pt_group *pt_family_group(const struct pt_family *family, enum pt_tensor_role role);
const struct pt_form *pt_group_form(const struct pt_group *group, enum pt_side_of_form side);

static inline bool pt_converts_unchanged(const struct pt_group *group)
{
    return group->step == PT_STEP_NONE && pt_group_form(group, PT_FORM_GGUF);
}

/* Whether it writes that key under the architecture, or outside it. */
bool pt_family_has_key(const struct pt_family *family, const char *name);
bool pt_family_has_whole_key(const struct pt_family *family, const char *name);
/* Whether GGUF cannot tell the two apart. Either may be NULL. */
bool pt_share_architecture(const struct pt_family *a, const struct pt_family *b);
/* Whether the name ends as that of the role's rule does. The family may be NULL. */
bool pt_name_is_for(const struct pt_family *family, const char *name, enum pt_tensor_role role);
/* Whether a list, which may be NULL, has the word, or a shell pattern that matches it. */
bool pt_lists_word(const cJSON *list, const char *word);

/* A tensor's place in a submodel. The numbers are as its name has them, and 0 where it has none. */
struct pt_place {
    const struct pt_rule *rule; /* NULL if no rule has the name */
    uint64_t layer, expert;
};

struct pt_place pt_family_match(const struct pt_family *family, const struct pt_prefix *prefix,
                                const char *name);
struct pt_place pt_match_gguf(const struct pt_submodel *submodel, const char *name);
/* Whether the name is one of the language model's or of its MTP blocks'. */
bool pt_has_gguf_rule(const struct pt_family *family, const char *name);

struct pt_rule_name {
    char text[256];
};
/* The inverse of pt_family_match() and pt_match_gguf(). A GGUF rule ignores the prefix. */
struct pt_rule_name pt_place_name(const struct pt_prefix *prefix, struct pt_place place);

#endif
