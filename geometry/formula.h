/* The formulas of family descriptions, such as "num_attention_heads*head_dim". They are kept as text so that
 * a finding can show the formula with its values. docs/descriptions.md has the language. */
#ifndef PT_GEOMETRY_FORMULA_H
#define PT_GEOMETRY_FORMULA_H

#include "geometry/config.h"

enum { PT_MAX_FORMULA_NAME = 128 };
/* Whole numbers are exact up to this; a result beyond it has no value. */
#define PT_MAX_WHOLE 0x1p53

struct pt_result {
    enum pt_result_kind {
        PT_NO_VALUE,
        PT_NULL,
        PT_SWITCH,
        PT_WHOLE,
        PT_REAL,
        PT_WORD,
        PT_LIST, /* or an object */
    } kind;
    double number;
    const char *word; /* not terminated */
    size_t size;
    const cJSON *list;
};

#define PT_NO_RESULT ((struct pt_result){PT_NO_VALUE, .number = 0})

/* What the formulas of one model share. A description is input, so their work is bounded. */
struct pt_formula_memory {
    struct pt_arena arena;
    uint64_t steps;
    unsigned depth;
    bool is_spent;        /* one of the two passed its limit, so no formula has a value any more */
    uint64_t local_reads; /* rises whenever a result depends on the layer or the index */
};

struct pt_scope {
    const void *owner;
    struct pt_result (*name)(const struct pt_scope *scope, const char *name);
    /* For has(), size() and values(). */
    struct pt_result (*tensor)(const struct pt_scope *scope, const char *function, const char *rule,
                               uint64_t axis);
    struct pt_formula_memory *memory;
    bool in_layer;
    uint64_t layer, index;
};

struct pt_result pt_evaluate(const char *formula, const struct pt_scope *scope);
/* Computes nothing, but has the scope look up every name. Returns where the formula goes wrong, or NULL. */
const char *pt_check_formula(const char *formula, const struct pt_scope *scope);
/* The length of the name that `text` starts with; 0 if it starts with none. */
size_t pt_name_length(const char *text);

static inline struct pt_result pt_whole(uint64_t count)
{
    return (struct pt_result){PT_WHOLE, .number = (double)count};
}

static inline struct pt_result pt_switch(bool on)
{
    return (struct pt_result){PT_SWITCH, .number = on};
}

static inline bool pt_is_number(struct pt_result result)
{
    return result.kind == PT_SWITCH || result.kind == PT_WHOLE || result.kind == PT_REAL;
}

static inline bool pt_is_count(struct pt_result result)
{
    return (result.kind == PT_SWITCH || result.kind == PT_WHOLE) && result.number >= 0;
}

static inline bool pt_is_word(struct pt_result result, const char *word)
{
    return result.kind == PT_WORD && strlen(word) == result.size && !memcmp(word, result.word, result.size);
}

/* results.c */

/* A null for NULL. */
struct pt_result pt_result_of(const cJSON *setting);
bool pt_is_true(struct pt_result result);
/* Real numbers need agree only to the precision of a float32, which is how GGUF holds them. */
bool pt_results_equal(struct pt_result a, struct pt_result b);
/* Whether a list, which may be NULL, has such an item. */
bool pt_result_is_in(struct pt_result result, const cJSON *list);
/* Appends to a list in the arena, which starts as a result of that kind with no `list`. If memory runs out it
 * has no value. */
void pt_result_append(struct pt_result *list, struct pt_result item, struct pt_arena *arena);
/* Words have no quotes. */
void pt_describe_result(struct pt_result result, struct pt_text *text);

#endif
