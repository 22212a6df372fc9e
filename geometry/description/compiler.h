/* What the steps from a description's JSON to a pt_family share. Every node of its tree knows its file and
 * line. A fault is reported once and sticks, so a step goes on with what it has, and checks `failed` only
 * before it relies on a result. */
#ifndef PT_GEOMETRY_DESCRIPTION_COMPILER_H
#define PT_GEOMETRY_DESCRIPTION_COMPILER_H

#include "geometry/description/catalogue.h"

struct pt_node {
    cJSON json;
    const char *file;
    unsigned line;
};

struct pt_pending_formula {
    const char *formula;
    const cJSON *node;
};

struct pt_compiler {
    struct pt_arena *arena;
    struct pt_family *family;
    const struct pt_description *given;
    cJSON *root; /* all the files, merged */
    /* A formula may name what is compiled after it, so all are checked at the end. */
    PT_LIST(struct pt_pending_formula) formulas;
    size_t rule_count, entry_count;
    bool failed;
};

/* In the order of enum pt_tensor_role. */
#define PT_ROLE_NAMES \
    "none embedding head rope_table expert_numbers selection_bias ngram_table ngram_convolution " \
    "compressor_values " \
    "compressor_scores compressor_positions compressor_norm indexer_values indexer_scores " \
    "indexer_positions indexer_norm "

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `member` */
#define PT_EACH_MEMBER(member, object) \
    for (const cJSON *member = pt_next_member(NULL, object); member; member = pt_next_member(member, object))
/* NOLINTEND(bugprone-macro-parentheses) */

/* tree.c */

/* Sets `root`, and the family's sources. */
void pt_merge_descriptions(struct pt_compiler *compiler);
/* Passes over notes. The object may be NULL. */
const cJSON *pt_next_member(const cJSON *member, const cJSON *object);

/* members.c. These take an object that may be NULL, and give NULL or false for a member that is absent. */

void pt_refuse_node(struct pt_compiler *compiler, const cJSON *node, const char *format, ...) PT_PRINTF(3, 4);
/* Zeroed; NULL if memory ran out. */
void *pt_compiler_alloc(struct pt_compiler *compiler, size_t count, size_t size);
/* Empty if memory ran out. */
const char *pt_compiler_format(struct pt_compiler *compiler, const char *format, ...) PT_PRINTF(2, 3);

/* For a message: the first of them, joined by spaces. */
const char *pt_member_names(struct pt_compiler *compiler, const cJSON *object);
/* Refuses anything but an object whose members are notes, or in the list, which has a space after each. */
bool pt_check_members(struct pt_compiler *compiler, const cJSON *object, const char *known);
const cJSON *pt_member_object(struct pt_compiler *compiler, const cJSON *object, const char *key);
const char *pt_member_text(struct pt_compiler *compiler, const cJSON *object, const char *key);
bool pt_member_switch(struct pt_compiler *compiler, const cJSON *object, const char *key, bool absent);
/* A list of texts, for which one text may stand. */
const cJSON *pt_member_words(struct pt_compiler *compiler, const cJSON *object, const char *key);
/* The position of the member's text in a list like that of pt_check_members(). */
int pt_member_choice(struct pt_compiler *compiler, const cJSON *object, const char *key, const char *choices,
                     int absent);
const char *pt_member_formula(struct pt_compiler *compiler, const cJSON *object, const char *key);
/* A string is a formula already, and any other value is spelt as one. */
const char *pt_formula_of(struct pt_compiler *compiler, const cJSON *node);
const char *pt_expect_formula(struct pt_compiler *compiler, const char *formula, const cJSON *node);
/* The position of the first `size` characters of a word in such a list, or -1. */
int pt_position_in(const char *choices, const char *word, size_t size);

/* settings.c: the variables, keys and requirements. */
void pt_compile_settings(struct pt_compiler *compiler);

/* rules.c: the submodels. It needs the settings. */
void pt_compile_rules(struct pt_compiler *compiler);

/* notation.c */

/* Sets the rule's shape and terms. Without `is_moved` each axis is one factor, known by its position. A
 * tensor without labels takes the next of `unlabelled` for one. */
void pt_compile_shape(struct pt_compiler *compiler, struct pt_rule *rule, const char *shape, bool is_moved,
                      unsigned *unlabelled, const cJSON *node);
/* Refuses a group whose forms do not each hold every element once. */
void pt_check_forms(struct pt_compiler *compiler, const struct pt_group *group, const cJSON *node);

/* undoing.c: what the reader of a GGUF file can do to each tensor, and the forms that this leaves. */
void pt_compile_undoing(struct pt_compiler *compiler, const struct pt_submodel *submodel);

#endif
