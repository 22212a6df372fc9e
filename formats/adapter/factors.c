/* A move of a weight is a move of its factors. Each axis of a move runs along the matrices, the rows or the
 * columns on either side, so those of the rows move one factor, and those of the columns the other. Shares
 * that meet in one matrix take separate places along its rank, with zeros around them. */
#include <math.h>

#include "formats/adapter/placing.h"

enum along { MATRIX, ROW, COLUMN };
enum { MOST_AXES = 2 * PT_MAX_FACTORS };

/* A tensor as a stack of matrices: the elements in a step along each. */
struct grid {
    uint64_t matrices, rows, columns;
};

static uint64_t step_along(struct grid grid, enum along along)
{
    return along == MATRIX ? grid.rows * grid.columns : along == ROW ? grid.columns : 1;
}

static enum along along_of(struct grid grid, uint64_t stride)
{
    return stride >= step_along(grid, MATRIX) ? MATRIX : stride >= grid.columns ? ROW : COLUMN;
}

static uint64_t index_along(struct grid grid, uint64_t element, enum along along)
{
    return along == MATRIX ? element / step_along(grid, MATRIX)
           : along == ROW  ? element / grid.columns % grid.rows
                           : element % grid.columns;
}

/* `count` steps, each of so many lines or matrices. */
struct axis {
    uint64_t count, from_step, to_step;
    enum along from, to;
};

struct move {
    const struct pt_share *share;
    struct grid own;
    struct axis axes[MOST_AXES];
    unsigned axis_count;
    bool is_turned; /* the weight's rows become the tensor's columns */
    uint64_t first_rank;
    bool shares_right; /* with the move before it */
};

/* How many steps stay within one row, or one matrix. A pattern joins axes that follow each other. */
static uint64_t steps_within(struct grid grid, uint64_t stride, uint64_t count)
{
    enum along along = along_of(grid, stride);
    return along == MATRIX ? count : PT_MIN(count, step_along(grid, along - 1) / stride);
}

static bool split_axis(struct move *move, struct grid grid, struct pt_stride stride)
{
    if (stride.from <= 0)
        return false;
    for (uint64_t from = (uint64_t)stride.from, to = (uint64_t)stride.to, left = stride.count; left > 1;) {
        struct axis axis = {steps_within(grid, to, steps_within(move->own, from, left)),
                            .from = along_of(move->own, from), .to = along_of(grid, to)};
        axis.from_step = from / step_along(move->own, axis.from);
        axis.to_step = to / step_along(grid, axis.to);
        if (axis.count < 2 || left % axis.count != 0 || from % step_along(move->own, axis.from) != 0 ||
            to % step_along(grid, axis.to) != 0 || move->axis_count == MOST_AXES)
            return false;
        move->axes[move->axis_count++] = axis;
        move->is_turned |= axis.from + axis.to == ROW + COLUMN;
        from *= axis.count;
        to *= axis.count;
        left /= axis.count;
    }
    return true;
}

/* The side of the weight that gives the tensor's rows, or its columns. */
static enum along source_of(const struct move *move, enum along side)
{
    return move->is_turned ? ROW + COLUMN - side : side;
}

static bool plan_move(struct move *move, const struct pt_share *share, struct grid grid)
{
    const struct pt_change *change = share->change;
    *move =
        (struct move){share, .own = {change->matrices, share->inputs_first ? change->inputs : change->outputs,
                                     share->inputs_first ? change->outputs : change->inputs}};
    struct pt_pattern pattern =
        share->copy.pattern ? *share->copy.pattern : (struct pt_pattern){1, {{share->copy.count, 1, 1}}};
    bool ok = share->step.kind == PT_STEP_NONE || share->step.kind == PT_STEP_TIMES;
    for (unsigned i = 0; ok && i < pattern.rank; i++)
        ok = split_axis(move, grid, pattern.axes[i]);
    for (const struct axis *axis = move->axes; axis < move->axes + move->axis_count; axis++)
        ok &= axis->to == MATRIX || axis->from == source_of(move, axis->to);
    return ok;
}

static uint64_t last_matrix(const struct move *move, struct grid grid)
{
    uint64_t last = index_along(grid, move->share->copy.to, MATRIX);
    for (const struct axis *axis = move->axes; axis < move->axes + move->axis_count; axis++)
        last += axis->to == MATRIX ? (axis->count - 1) * axis->to_step : 0;
    return last;
}

static uint64_t count_along(const struct move *move, enum along along)
{
    uint64_t count = 1;
    for (const struct axis *axis = move->axes; axis < move->axes + move->axis_count; axis++)
        count *= axis->to == along ? axis->count : 1;
    return count;
}

/* Terms of one module that take whole rows, such as its q, k and v, need its right factor only once. */
static bool has_right_of(const struct move *move, const struct move *other, struct grid grid)
{
    bool has = move->share->change == other->share->change && grid.matrices == 1 && move->own.matrices == 1;
    for (const struct move *const *each = (const struct move *const[]){move, other, NULL}; *each; each++)
        has &= !(*each)->is_turned && (*each)->own.columns == grid.columns &&
               pt_copy_grain(&(*each)->share->copy) % grid.columns == 0;
    return has;
}

/* Where one side's lines go: the steps in the joined factor. */
struct side {
    enum along along;
    int64_t by_matrix, by_line, by_rank;
};

static bool place_side(struct pt_placement *part, const struct move *move, struct grid grid, struct side side,
                       struct pt_lora_factor factor, uint64_t rank, struct pt_arena *arena)
{
    const struct pt_copy *copy = &move->share->copy;
    enum along own = source_of(move, side.along);
    struct pt_pattern pattern = {1, {{rank, factor.by_rank, side.by_rank}}};
    for (const struct axis *axis = move->axes; axis < move->axes + move->axis_count; axis++) {
        int64_t from = axis->from == MATRIX ? factor.by_matrix : axis->from == own ? factor.by_line : 0;
        if (axis->to == MATRIX || axis->to == side.along)
            pattern.axes[pattern.rank++] = (struct pt_stride){
                axis->count, from * (int64_t)axis->from_step,
                (axis->to == MATRIX ? side.by_matrix : side.by_line) * (int64_t)axis->to_step};
    }
    part->source = factor.tensor;
    part->copy.from = index_along(move->own, copy->from, MATRIX) * (uint64_t)factor.by_matrix +
                      index_along(move->own, copy->from, own) * (uint64_t)factor.by_line;
    part->copy.to = index_along(grid, copy->to, MATRIX) * (uint64_t)side.by_matrix +
                    index_along(grid, copy->to, side.along) * (uint64_t)side.by_line +
                    move->first_rank * (uint64_t)side.by_rank;
    return pt_set_pattern(&part->copy, pattern, arena);
}

static struct pt_value_step times(double factor)
{
    return (struct pt_value_step){(float)factor == 1 ? PT_STEP_NONE : PT_STEP_TIMES, false, (float)factor};
}

struct joiner {
    struct pt_factors *factors;
    struct pt_factor_request request;
    struct grid grid;
    struct pt_placement *left, *right, *magnitudes;
    uint64_t gained_lines;
    struct pt_arena *arena;
};

/* The scale goes on the left, which no two moves share. */
static bool add_parts(struct joiner *joiner, const struct move *move)
{
    struct pt_factors *factors = joiner->factors;
    const struct pt_share *share = move->share;
    const struct pt_change *change = share->change;
    struct grid grid = joiner->grid;
    int64_t rank = (int64_t)factors->rank;
    int64_t columns = (int64_t)grid.columns;
    bool turns = joiner->request.turns_right;
    struct side left = {ROW, (int64_t)grid.rows * rank, rank, 1};
    struct side right = {COLUMN, columns * rank, turns ? rank : 1, turns ? 1 : columns};
    bool b_is_left = share->inputs_first == move->is_turned;
    double factor = share->step.kind == PT_STEP_NONE ? 1
                    : share->step.undone             ? 1 / (double)share->step.factor
                                                     : share->step.factor;
    double later = joiner->request.alpha != 0 ? joiner->request.alpha / (double)rank : 1;

    struct pt_placement *part = &joiner->left[factors->left.part_count++];
    part->step = times(change->scale * factor / later);
    if (!place_side(part, move, grid, left, b_is_left ? change->b : change->a, change->rank, joiner->arena) ||
        (!move->shares_right && !place_side(&joiner->right[factors->right.part_count++], move, grid, right,
                                            b_is_left ? change->a : change->b, change->rank, joiner->arena)))
        return false;
    if (!change->magnitudes)
        return true;
    struct side gained = {b_is_left ? ROW : COLUMN, b_is_left ? (int64_t)grid.rows : columns, 1, 0};
    uint64_t length = b_is_left ? grid.columns : grid.rows;
    /* A line's norm is that of the module's only if it has all of the module's inputs and no others. */
    if (length == change->inputs && count_along(move, ROW + COLUMN - gained.along) == length &&
        (factors->magnitudes.part_count == 0 || factors->magnitudes_by_column != b_is_left))
        joiner->gained_lines += share->copy.count / length;
    factors->magnitudes_by_column = !b_is_left;
    factors->magnitudes.elements = grid.matrices * (uint64_t)gained.by_matrix;
    part = &joiner->magnitudes[factors->magnitudes.part_count++];
    part->step = times(fabs(factor));
    return place_side(part, move, grid, gained, (struct pt_lora_factor){change->magnitudes, 0, 1, 0}, 1,
                      joiner->arena);
}

/* A convolution is one matrix, whose rows are its kernels. */
static struct grid grid_of(const struct pt_share *share)
{
    struct pt_shape shape = share->shape;
    uint64_t elements = 0;
    pt_shape_elements(shape, &elements);
    if (shape.rank < 2)
        return (struct grid){1, 1, elements};
    if (share->own_shape.rank > 2 && share->change->kind != PT_MODULE_STACK)
        return (struct grid){1, shape.dims[0], elements / shape.dims[0]};
    uint64_t rows = shape.dims[shape.rank - 2 + share->is_flipped];
    uint64_t columns = shape.dims[shape.rank - 1 - share->is_flipped];
    return (struct grid){elements / rows / columns, rows, columns};
}

static bool refuse_form(const struct pt_share *share, const char *what, struct pt_findings *findings)
{
    return pt_fail_advised(findings, PT_NOT_EXPORTABLE, PT_MERGE_ORIGINAL, NULL,
                           pt_change_label(share->change), "falls in %s, whose form %s", share->name, what);
}

/* Gives each move its place along the rank, and returns how many moves there are. */
static size_t plan_moves(struct joiner *joiner, const struct pt_share *first, const struct pt_share *end,
                         struct move *moves, uint64_t *ranks)
{
    struct move *move = moves;
    for (const struct pt_share *share = first; share < end; share++) {
        if (!share->change->rank)
            continue;
        if (!plan_move(move, share, joiner->grid))
            return refuse_form(share, "does not keep its rows and columns apart", joiner->arena->findings);
        uint64_t low = index_along(joiner->grid, share->copy.to, MATRIX);
        uint64_t high = last_matrix(move, joiner->grid);
        move->shares_right = move > moves && has_right_of(move, move - 1, joiner->grid);
        for (uint64_t matrix = low; matrix <= high; matrix++)
            move->first_rank = PT_MAX(move->first_rank, ranks[matrix]);
        move->first_rank = move->shares_right ? move[-1].first_rank : move->first_rank;
        for (uint64_t matrix = low; matrix <= high; matrix++)
            ranks[matrix] = move->first_rank + share->change->rank;
        joiner->factors->rank = PT_MAX(joiner->factors->rank, ranks[low]);
        move++;
    }
    return (size_t)(move - moves);
}

bool pt_join_factors(struct pt_factors *factors, const struct pt_share *first, const struct pt_share *end,
                     struct pt_factor_request request, struct pt_arena *arena)
{
    while (first + 1 < end && !first->change->rank)
        first++;
    *factors = (struct pt_factors){0};
    if (!first->change->rank)
        return true;
    size_t most = (size_t)(end - first);
    struct grid grid = grid_of(first);
    struct joiner joiner = {
        factors,
        request,
        grid,
        pt_arena_alloc(arena, most, sizeof *joiner.left),
        pt_arena_alloc(arena, most, sizeof *joiner.right),
        pt_arena_alloc(arena, first->change->magnitudes ? most : 0, sizeof *joiner.magnitudes),
        .arena = arena};
    *factors = (struct pt_factors){grid.matrices,
                                   grid.rows,
                                   grid.columns,
                                   .left.parts = joiner.left,
                                   .right.parts = joiner.right,
                                   .magnitudes.parts = joiner.magnitudes};
    struct move *moves = pt_alloc(arena->findings, most, sizeof *moves);
    uint64_t *ranks = pt_alloc(arena->findings, grid.matrices, sizeof *ranks);
    size_t count = moves && ranks && joiner.left && joiner.right && joiner.magnitudes
                       ? plan_moves(&joiner, first, end, moves, ranks)
                       : 0;
    bool ok = count > 0;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_parts(&joiner, &moves[i]);
    free(moves);
    free(ranks);
    return ok && (joiner.gained_lines == factors->magnitudes.elements ||
                  refuse_form(first, "does not have DoRA's outputs as its own", arena->findings));
}
