/* Two forms of the same weights define a move between them. Each term of one is a strided copy of its twin in
 * the other. */
#ifndef PT_GEOMETRY_MOVES_H
#define PT_GEOMETRY_MOVES_H

#include "geometry/family.h"

/* `count` steps, each of so many elements on the two sides. */
struct pt_stride {
    uint64_t count;
    int64_t from, to;
};

/* Outermost first, in the order of the target. */
struct pt_pattern {
    unsigned rank;
    struct pt_stride axes[2 * PT_MAX_FACTORS + 1];
};

struct pt_copy {
    uint64_t from, to, count;         /* the two places are those of its first element */
    const struct pt_pattern *pattern; /* NULL for one run */
};

/* One side of a move. */
struct pt_term_place {
    const struct pt_rule *rule;
    const struct pt_term *term;
    bool flipped; /* its last two axes are stored exchanged */
};

struct pt_term_move {
    struct pt_copy copy;
    /* For each further tensor that either side's name counts: the step on a side that holds them all. */
    struct pt_stride by_number;
};

/* These give NULL if there is none. */
const struct pt_term *pt_find_term(const struct pt_form *form, const char *labels,
                                   const struct pt_rule **rule);
const struct pt_factor *pt_find_factor(const struct pt_term *term, const char *name);

bool pt_term_has_label(const struct pt_term *term, const char *label);
bool pt_term_is_unused(const struct pt_group *group, const struct pt_term *term);

/* For a scope of a model. False, and reported, if a size has no value or pairs() has an odd one. */
bool pt_plan_term_move(struct pt_term_move *move, struct pt_term_place from, struct pt_term_place to,
                       const struct pt_scope *scope, struct pt_arena *arena);
/* Sets the copy's count and pattern, from axes in any order. False if memory ran out. */
bool pt_set_pattern(struct pt_copy *copy, struct pt_pattern pattern, struct pt_arena *arena);

/* A number that divides the length of each run, and its place on both sides. It is 1 if single values move.
 */
uint64_t pt_copy_grain(const struct pt_copy *copy);

/* False only if it takes no element from [first, end). */
static inline bool pt_copy_may_meet(const struct pt_copy *copy, uint64_t first, uint64_t end)
{
    return copy->pattern || (copy->from < end && first < copy->from + copy->count);
}

/* Gets `count` steps along the innermost axis. False stops the caller. */
typedef bool pt_line_fn(void *context, uint64_t from, uint64_t to, uint64_t count);
/* Visits, in the order of the axes, the elements whose `from` is in [first, end). The innermost axis must go
 * forwards on that side. */
bool pt_each_line(const struct pt_copy *copy, uint64_t first, uint64_t end, pt_line_fn *visit, void *context);

#endif
