/* A model family is data: its dimensions, and rules that derive each tensor's shape from them. The same rules
 * give the tensor's GGUF name and row order. Each family is one file of families/ and one row of family.c. */
#ifndef PT_GEOMETRY_FAMILY_H
#define PT_GEOMETRY_FAMILY_H

#include <stdbool.h>
#include <stdint.h>

/* In every list here, an entry whose first member is NULL ends the list. */

struct pt_dimension {
    const char *name; /* its key in config.json, and its name in formulas */
    /* Keys under the architecture; each is a witness, but only the first can stand alone. */
    const char *gguf_keys[3];
    const char *gguf_absent; /* a formula for when the first is absent; NULL leaves it to the shapes */
    /* The axis that witnesses it, in the first layer, after division by `per` if that is set. */
    struct {
        const char *rule;
        unsigned axis;
        const char *per;
    } shown_by;
    enum { PT_DIMENSION_SIZE, PT_DIMENSION_LAYERS, PT_DIMENSION_VOCABULARY } role;
};

/* What transformers takes for a key that config.json leaves out. A name that is no dimension is a switch. */
struct pt_default {
    const char *name;
    const char *absent;  /* a formula */
    const char *if_null; /* NULL if null means the same as absent */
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

enum { PT_MAX_RULE_RANK = 4 };

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): ordered so that a row reads well */
struct pt_rule {
    const char *name;
    const char *gguf_name; /* NULL if GGUF files never have it */
    enum pt_rule_scope scope;
    const char *shape[PT_MAX_RULE_RANK]; /* formulas; none for a buffer that may have any shape */
    enum pt_gguf_order gguf_order;
};

struct pt_rule_set {
    const struct pt_rule *rules;
    const char *only_if; /* a switch; GGUF has none, so there the set is optional */
    bool optional;
};

struct pt_prefix {
    const char *model;
    const char *head; /* NULL if a pack with this prefix was saved without its head */
};

struct pt_family {
    const char *model_type;
    const char *gguf_architecture;
    bool gguf_interleaves_rope;
    const struct pt_prefix *prefixes; /* GGUF names take the first */
    const char *layers;               /* what stands between the prefix and a layer's number */
    const struct pt_dimension *dimensions;
    const struct pt_default *defaults;
    const struct pt_rule_set *rule_sets;
};

const struct pt_family *pt_family_by_model_type(const char *model_type);
const struct pt_family *pt_family_by_gguf_architecture(const char *architecture);

/* The rule that `name` follows, or NULL. Sets `layer` for a layer's tensor. */
const struct pt_rule *pt_family_match(const struct pt_family *family, const struct pt_prefix *prefix,
                                      const char *name, uint64_t *layer);
const struct pt_rule *pt_family_match_gguf(const struct pt_family *family, const char *name, uint64_t *layer);
const struct pt_rule *pt_family_rule(const struct pt_family *family, const char *rule_name);

struct pt_rule_name {
    char text[192];
};
/* The canonical name of a rule's tensor. */
struct pt_rule_name pt_rule_name(const struct pt_family *family, const struct pt_prefix *prefix,
                                 const struct pt_rule *rule, uint64_t layer);

#endif
