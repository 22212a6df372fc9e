/* A model family is data: its dimensions, and rules that derive each tensor's shape from them. The same rules
 * give the tensor's GGUF name and row order. Each family is one file of families/ and one row of family.c. */
#ifndef PT_GEOMETRY_FAMILY_H
#define PT_GEOMETRY_FAMILY_H

#include <stdbool.h>
#include <stdint.h>

#include "geometry/config.h"
#include "geometry/formula.h"
#include "geometry/layers.h"
#include "geometry/pack.h"
#include "geometry/runtime.h"

/* In every list here, an entry whose first member is NULL ends the list. */

struct pt_dimension {
    const char *name;   /* its key in config.json, and its name in formulas */
    const char *absent; /* a formula: what transformers takes if config.json leaves the key out */
    /* Keys under the architecture; each is a witness, but only the first can stand alone. */
    const char *gguf_keys[3];
    /* The axis that witnesses it, in the first layer that has the tensor, after division by `per` if set. */
    struct {
        const char *rule;
        unsigned axis;
        const char *per;
    } shown_by;
    const char *if_null;     /* a formula for a null in config.json; NULL if that means the same as absent */
    const char *gguf_absent; /* a formula for when the first key is absent; NULL leaves it to the shapes */
    const char *alias;       /* another key that config.json may have it under */
    enum { PT_DIMENSION_SIZE, PT_DIMENSION_LAYERS, PT_DIMENSION_VOCABULARY, PT_DIMENSION_EXPERTS } role;
    bool may_be_zero; /* as it is in a GGUF file that neither states nor shows it */
};

/* A number of config.json that is no dimension. `absent` and `if_null` are as above. */
struct pt_default {
    const char *name;
    const char *absent, *if_null;
};

struct pt_switch {
    const char *name;
    bool by_default;
};

enum pt_rule_scope {
    PT_SCOPE_LAYER,     /* PREFIX LAYERS N. NAME */
    PT_SCOPE_MODEL,     /* PREFIX NAME */
    PT_SCOPE_EMBEDDING, /* the same; a tied pack may store only its head */
    PT_SCOPE_HEAD,      /* outside the prefix; needed only by an untied language model */
    PT_SCOPE_FILE,      /* no prefix at all */
};

enum pt_gguf_order {
    PT_GGUF_AS_IS,
    PT_GGUF_ROPE_ROWS, /* interleaved within each head, if the family says so */
    PT_GGUF_TRANSPOSED,
};

enum { PT_MAX_RULE_RANK = 5, PT_MAX_FORMS = 3 };

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): ordered so that a row reads well */
struct pt_rule {
    const char *name;      /* a # stands for an expert's number */
    const char *gguf_name; /* of an expert's matrix, the stack that holds it; NULL if GGUF never has it */
    enum pt_rule_scope scope;
    const char *shape[PT_MAX_RULE_RANK]; /* formulas; none for a buffer that may have any shape */
    enum pt_gguf_order gguf_order;
};

struct pt_rule_set {
    /* The ways to store these weights, the publisher's first. A layer keeps to one. */
    const struct pt_rule *forms[PT_MAX_FORMS];
    const char *when;    /* a formula, which may use the layer's variables */
    const char *only_if; /* a switch; GGUF has none, so there a layer has all of the set or none */
    bool optional;
    bool others_are_foreign; /* transformers loads only the first form */
    bool never_else;         /* where `when` is false its tensors are errors, not extras */
    /* How a token uses them: all, its chosen experts', a few rows; or they are no parameters. */
    enum { PT_USE_ALWAYS, PT_USE_ROUTED, PT_USE_TABLE, PT_USE_CONSTANT } use;
};

struct pt_prefix {
    const char *model;
    const char *head;   /* NULL if a pack with this prefix was saved without its head */
    const char *layers; /* what stands between `model` and a layer's number */
};

/* Weights beside the language model, which a pack has whole or not at all. */
struct pt_submodel {
    const struct pt_rule_set *rule_sets;
    enum pt_part { PT_PART_TRUNK, PT_PART_DRAFT, PT_PART_VISION, PT_PART_COUNT } part;
    const char *prefixes[5]; /* the first that a name starts with; with none, its layers follow the trunk's */
    const char *layers;
    const char *layer_count;          /* a formula; NULL for no layers */
    const struct pt_default *numbers; /* as a family's, but keys from the top of config.json */
};

/* The tensors that commands must find by what they mean. */
enum pt_tensor_role {
    PT_FOR_EXPERT_NUMBERS, /* a table from each token to its experts */
    PT_FOR_SELECTION_BIAS, /* steers a router's choice of experts, and is no part of its product */
    PT_FOR_NGRAM_TABLE,
    PT_FOR_NGRAM_CONVOLUTION,
    /* A compressor has four, in this order: values, scores, position embedding and norm. */
    PT_FOR_COMPRESSOR,
    PT_FOR_INDEXER_COMPRESSOR = PT_FOR_COMPRESSOR + 4,
    PT_TENSOR_ROLE_COUNT = PT_FOR_INDEXER_COMPRESSOR + 4,
};

struct pt_family {
    const char *model_type;
    const char *gguf_architecture; /* NULL if its GGUF files have no rules */
    bool keeps_gguf_names;         /* the rules are those of the GGUF form alone, under its names */
    bool gguf_interleaves_rope;
    bool norms_add_one;               /* a norm multiplies by 1 plus its weight, and GGUF stores that sum */
    bool has_rowless_token;           /* its tokenizer has a last token that the embedding may lack */
    bool nests_config;                /* its keys are under text_config, if config.json has that */
    const struct pt_prefix *prefixes; /* GGUF names take the first */
    struct {
        double rope_base; /* the default, like `window` */
        const char
            *slides; /* a formula for the layers that have a window, unless layer_types says; or NULL */
        uint64_t window;
        bool has_mla_cache;
        struct pt_layer_kind (*layer)(const struct pt_model *model,
                                      uint64_t number); /* NULL for the decoder's */
        double epsilon;                                 /* the default for its compressors' norms */
    } attention;
    const struct pt_dimension *dimensions;
    struct pt_switch switches[4];
    const struct pt_default *numbers; /* whole numbers of config.json that are no facts; may be NULL */
    const struct pt_rule_set *rule_sets;
    const char *rule_for[PT_TENSOR_ROLE_COUNT]; /* the names of rules; NULL where it has no such tensor */
    const char *input_major[4];                 /* shell patterns for the matrices that are [in, out] */
    const struct pt_runtime *runtime;    /* NULL if GGUF and the config cannot be made from each other */
    const struct pt_submodel *submodels; /* may be NULL, like what follows */
    /* Checks the settings that formulas cannot, and sets the variables that follow from them. */
    bool (*derive)(struct pt_model *model);
    /* Adds the facts that are no dimensions. */
    void (*witness)(const struct pt_model *model);
    /* Sets the variables that differ by layer. */
    void (*derive_layer)(const struct pt_model *model, enum pt_part part, uint64_t layer,
                         struct pt_variables *variables);
};

/* NULL if there are no rules for it, or it is NULL. */
const struct pt_family *pt_family_by_model_type(const char *model_type);
/* `experts` says whether the file counts any: Mixtral shares its architecture with Llama. */
const struct pt_family *pt_family_by_gguf_architecture(const char *architecture, bool experts);
/* The rules that a pack of that model_type followed. */
const struct pt_family *pt_family_of_source(const char *model_type, bool gguf);
/* The prefix that the most of the pack's canonical names follow, or NULL. */
const struct pt_prefix *pt_family_prefix(const struct pt_family *family, const struct pt_pack *pack);
/* NULL unless the pack's shapes were checked against its family's rules. */
const struct pt_family *pt_applied_family(const struct pt_pack *pack);
/* NULL unless the family has experts. */
const struct pt_dimension *pt_family_expert_count(const struct pt_family *family);

/* Whether GGUF cannot tell the two apart. Either may be NULL. */
bool pt_share_architecture(const struct pt_family *a, const struct pt_family *b);
/* The value of a switch, by `setting` or, if that is NULL, by its default. */
bool pt_family_switch(const struct pt_family *family, const char *key, const cJSON *setting);
/* The first family that has a rule for the role. */
const struct pt_family *pt_family_with(enum pt_tensor_role role);
/* Whether the name ends as some family's rule for the role does. */
bool pt_name_is_for(const char *name, enum pt_tensor_role role);

/* A tensor's place in the language model. The numbers are 0 where the rule has none. */
struct pt_place {
    const struct pt_rule *rule; /* NULL if no rule has the name */
    uint64_t layer, expert;
};

struct pt_place pt_family_match(const struct pt_family *family, const struct pt_prefix *prefix,
                                const char *name);
/* For a stack of experts, the place of the first. */
struct pt_place pt_family_match_gguf(const struct pt_family *family, const char *name);
const struct pt_rule *pt_family_rule(const struct pt_family *family, const char *rule_name);

struct pt_rule_name {
    char text[192];
};
/* The inverses of the two matches. The second needs a rule that has a GGUF name. */
struct pt_rule_name pt_place_name(const struct pt_prefix *prefix, struct pt_place place);
struct pt_rule_name pt_place_gguf_name(struct pt_place place);

static inline bool pt_rule_is_per_expert(const struct pt_rule *rule)
{
    return strchr(rule->name, '#') != NULL;
}

/* What a GGUF file of the family does to the rule's tensor. */
enum pt_gguf_order pt_rule_gguf_order(const struct pt_family *family, const struct pt_rule *rule);
bool pt_rule_gguf_adds_one(const struct pt_family *family, const struct pt_rule *rule);

#endif
