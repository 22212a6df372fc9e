#include "geometry/moves.h"

#include <inttypes.h>

#include "geometry/model.h"

const struct pt_term *pt_find_term(const struct pt_form *form, const char *labels,
                                   const struct pt_rule **rule)
{
    for (unsigned i = 0; i < form->count; i++) {
        *rule = form->rules[i];
        for (const struct pt_term *term = (*rule)->terms; term < (*rule)->terms + (*rule)->term_count;
             term++) {
            if (pt_equal(term->labels, labels))
                return term;
        }
    }
    return NULL;
}

const struct pt_factor *pt_find_factor(const struct pt_term *term, const char *name)
{
    for (unsigned i = 0; i < term->factor_count; i++) {
        if (pt_equal(term->factors[i].name, name))
            return &term->factors[i];
    }
    return NULL;
}

bool pt_term_has_label(const struct pt_term *term, const char *label)
{
    const char *own = term->labels;
    while (*own && !pt_after_prefix(pt_after_prefix(own, label), ":"))
        own = strchr(own, ':') + 1;
    return *own != '\0';
}

bool pt_term_is_unused(const struct pt_group *group, const struct pt_term *term)
{
    const cJSON *label = group->unused ? group->unused->child : NULL;
    while (label && !pt_term_has_label(term, label->valuestring))
        label = label->next;
    return label != NULL;
}

/* A side with its sizes worked out. Each product is within the tensor's elements, so none overflows. */
struct side {
    uint64_t strides[PT_MAX_RULE_RANK];
    uint64_t first;
};

static bool measure_side(struct side *side, struct pt_term_place place, const struct pt_scope *scope)
{
    unsigned rank = place.rule->rank;
    uint64_t stride = 1;
    side->first = 0;
    for (unsigned back = 0; back < rank; back++) {
        unsigned axis = rank - 1 - (place.flipped && rank >= 2 && back < 2 ? !back : back);
        uint64_t size = 0;
        uint64_t start = 0;
        if (!pt_scope_count(scope, place.rule->shape[axis], &size) ||
            !pt_scope_count(scope, place.term->starts[axis], &start))
            return false;
        side->strides[axis] = stride;
        side->first += start * stride;
        if (start > size || !pt_multiply(stride, size, &stride) || stride > (uint64_t)PT_MAX_WHOLE)
            return pt_model_refuse((const struct pt_model *)scope->owner,
                                   "gives %s a shape that no tensor can have", place.rule->name);
    }
    return true;
}

static bool find_stride(struct side *side, const struct pt_factor *factor, uint64_t size,
                        const struct pt_scope *scope, int64_t *stride)
{
    uint64_t within = 0;
    if (!pt_scope_count(scope, factor->stride, &within))
        return false;
    within *= factor->numbers_tensors ? 0 : side->strides[factor->axis];
    side->first += factor->reversed && size > 0 ? (size - 1) * within : 0;
    *stride = factor->reversed ? -(int64_t)within : (int64_t)within;
    return true;
}

bool pt_plan_term_move(struct pt_term_move *move, struct pt_term_place from, struct pt_term_place to,
                       const struct pt_scope *scope, struct pt_arena *arena)
{
    struct side source;
    struct side target;
    struct pt_pattern pattern = {0};
    *move = (struct pt_term_move){.by_number.count = 1};
    if (!measure_side(&source, from, scope) || !measure_side(&target, to, scope))
        return false;
    for (const struct pt_factor *own = to.term->factors; own < to.term->factors + to.term->factor_count;
         own++) {
        const struct pt_factor *twin = pt_find_factor(from.term, own->name);
        struct pt_stride axis;
        if (!pt_scope_count(scope, own->size, &axis.count) ||
            !find_stride(&source, twin, axis.count, scope, &axis.from) ||
            !find_stride(&target, own, axis.count, scope, &axis.to))
            return false;
        int64_t half = (int64_t)axis.count / 2;
        if (own->numbers_tensors || twin->numbers_tensors) {
            move->by_number = axis;
        } else if (own->in_pairs == twin->in_pairs) {
            pattern.axes[pattern.rank++] = axis;
        } else if (axis.count % 2 != 0) {
            return pt_fail(arena->findings, PT_NOT_EXPORTABLE, NULL, NULL,
                           "the head size is %" PRIu64 ", and GGUF holds q and k rows in whole pairs",
                           axis.count);
        } else {
            /* Which half, then the place in it. On the side that is in pairs, the halves alternate. */
            pattern.axes[pattern.rank++] = (struct pt_stride){2, axis.from * (twin->in_pairs ? 1 : half),
                                                              axis.to * (own->in_pairs ? 1 : half)};
            pattern.axes[pattern.rank++] = (struct pt_stride){
                (uint64_t)half, axis.from * (twin->in_pairs ? 2 : 1), axis.to * (own->in_pairs ? 2 : 1)};
        }
    }
    move->copy = (struct pt_copy){source.first, target.first, 0, NULL};
    return pt_set_pattern(&move->copy, pattern, arena);
}

static int outermost_first(const void *left, const void *right)
{
    const struct pt_stride *a = left;
    const struct pt_stride *b = right;
    return (a->to < b->to) - (a->to > b->to);
}

bool pt_set_pattern(struct pt_copy *copy, struct pt_pattern pattern, struct pt_arena *arena)
{
    copy->count = 1;
    for (struct pt_stride *axis = pattern.axes; axis < pattern.axes + pattern.rank; axis++) {
        copy->count *= axis->count;
        if (axis->to >= 0 || axis->count == 0)
            continue;
        copy->from += (axis->count - 1) * (uint64_t)axis->from;
        copy->to += (axis->count - 1) * (uint64_t)axis->to;
        *axis = (struct pt_stride){axis->count, -axis->from, -axis->to};
    }
    pt_sort(pattern.axes, pattern.rank, sizeof *pattern.axes, outermost_first);
    unsigned rank = 0;
    for (unsigned i = 0; i < pattern.rank && copy->count > 1; i++) {
        struct pt_stride axis = pattern.axes[i];
        if (axis.count == 1)
            continue;
        const struct pt_stride *outer = rank ? &pattern.axes[rank - 1] : NULL;
        if (outer && outer->from == axis.from * (int64_t)axis.count &&
            outer->to == axis.to * (int64_t)axis.count)
            axis.count *= pattern.axes[--rank].count;
        pattern.axes[rank++] = axis;
    }
    pattern.rank = rank;
    bool is_one_run = rank == 0 || (rank == 1 && pattern.axes->from == 1 && pattern.axes->to == 1);
    copy->pattern = is_one_run ? NULL : pt_arena_copy(arena, &pattern, 1, sizeof pattern);
    return is_one_run || copy->pattern;
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

uint64_t pt_copy_grain(const struct pt_copy *copy)
{
    const struct pt_pattern *pattern = copy->pattern;
    uint64_t grain = common_divisor(copy->from, copy->to);
    if (!pattern)
        return common_divisor(grain, copy->count);
    const struct pt_stride *inner = &pattern->axes[pattern->rank - 1];
    for (const struct pt_stride *axis = pattern->axes; axis < inner; axis++)
        grain = common_divisor(common_divisor(grain, (uint64_t)llabs(axis->from)), (uint64_t)axis->to);
    return inner->from == 1 && inner->to == 1 ? common_divisor(grain, inner->count) : 1;
}

struct walk {
    const struct pt_pattern *pattern;
    int64_t first, end;
    pt_line_fn *visit;
    void *context;
    /* How far the axes after each one reach, down and up. */
    int64_t below[2 * PT_MAX_FACTORS + 1], above[2 * PT_MAX_FACTORS + 1];
};

/* The steps that are needed to come from `start` to `goal` or past it, but at most `most`. */
static uint64_t steps_to(int64_t start, int64_t goal, int64_t stride, uint64_t most)
{
    return goal <= start ? 0 : PT_MIN(most, pt_divide_up((uint64_t)(goal - start), (uint64_t)stride));
}

/* NOLINTNEXTLINE(misc-no-recursion): the rank bounds it */
static bool walk_axis(const struct walk *walk, unsigned level, int64_t from, int64_t to)
{
    struct pt_stride axis = walk->pattern->axes[level];
    uint64_t step =
        axis.from > 0 ? steps_to(from + walk->above[level], walk->first, axis.from, axis.count) : 0;
    uint64_t end =
        axis.from > 0 ? steps_to(from + walk->below[level], walk->end, axis.from, axis.count) : axis.count;
    from += (int64_t)step * axis.from;
    to += (int64_t)step * axis.to;
    if (level + 1 == walk->pattern->rank)
        return step >= end || walk->visit(walk->context, (uint64_t)from, (uint64_t)to, end - step);
    for (; step < end; step++, from += axis.from, to += axis.to) {
        if (!walk_axis(walk, level + 1, from, to))
            return false;
    }
    return true;
}

bool pt_each_line(const struct pt_copy *copy, uint64_t first, uint64_t end, pt_line_fn *visit, void *context)
{
    if (!copy->pattern) {
        first = PT_MAX(first, copy->from);
        end = PT_MIN(end, copy->from + copy->count);
        return first >= end || visit(context, first, copy->to + (first - copy->from), end - first);
    }
    struct walk walk = {copy->pattern, (int64_t)first, (int64_t)end, visit, .context = context};
    for (unsigned level = copy->pattern->rank - 1; level > 0; level--) {
        int64_t reach = (int64_t)(copy->pattern->axes[level].count - 1) * copy->pattern->axes[level].from;
        walk.below[level - 1] = walk.below[level] + PT_MIN(reach, 0);
        walk.above[level - 1] = walk.above[level] + PT_MAX(reach, 0);
    }
    return walk_axis(&walk, 0, (int64_t)copy->from, (int64_t)copy->to);
}
