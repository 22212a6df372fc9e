/* Importance from the weights alone. A column counts more where its input is large: where the norm before it
 * has a large weight, and where earlier layers write much into the stream. Training also shrinks the columns
 * of some matrices that meet large inputs. docs/quality.md has the measurements. */
#include <math.h>

#include "formats/model/importance.h"

/* A column's mean square is taken from the first rows. */
enum { BAND = 1 << 19, COLUMN_ROWS = 512 };

/* What was read of one matrix. Either may be NULL. */
struct squares {
    float *of_rows, *of_columns;
};

struct estimator {
    struct pt_plan *plan;
    struct pt_target **ordered;
    struct squares *squares; /* by target */
    uint64_t width;          /* of the stream */
    bool needs_stream;
};

const struct pt_target *pt_input_norm(const struct pt_plan *plan, struct pt_target *const *ordered,
                                      const struct pt_target *target)
{
    const struct pt_family *family = plan->weights.family;
    struct pt_layered_name name = pt_split_layer(target->name);
    name.rest = family ? pt_json_string(family->inputs,
                                        target->role == PT_MATRIX_OUTPUT ? "output.weight" : name.rest)
                       : NULL;
    const struct pt_target *norm = name.rest ? pt_find_target(plan, ordered, name) : NULL;
    return norm && norm->elements == pt_target_columns(target) && norm->placement_count > 0 ? norm : NULL;
}

static bool writes_to_stream(const struct pt_target *target)
{
    return target->role == PT_MATRIX_ATTENTION_OUTPUT || target->role == PT_MATRIX_DOWN;
}

static bool is_estimated(const struct pt_target *target)
{
    return target->importance.source == PT_IMPORTANCE_ESTIMATE;
}

static bool has_column_factor(const struct pt_target *target)
{
    return target->role == PT_MATRIX_VALUE || target->role == PT_MATRIX_UP ||
           target->role == PT_MATRIX_ATTENTION_OUTPUT;
}

/* No gain was measured in a model with experts. */
void pt_choose_estimates(struct pt_plan *plan, struct pt_target *const *ordered)
{
    bool is_dense = plan->weights.family && plan->weights.family->inputs;
    for (size_t i = 0; i < plan->targets.count; i++)
        is_dense &= ordered[i]->role != PT_MATRIX_DOWN || ordered[i]->shape.rank == 2;
    for (size_t i = 0; is_dense && i < plan->targets.count; i++) {
        struct pt_target *target = ordered[i];
        if (target->role != PT_MATRIX_FLOAT && target->importance.source == PT_IMPORTANCE_NONE &&
            pt_target_columns(target) <= PT_MOST_WEIGHED_COLUMNS &&
            (target->role == PT_MATRIX_ATTENTION_OUTPUT || pt_input_norm(plan, ordered, target)))
            target->importance.source = PT_IMPORTANCE_ESTIMATE;
    }
}

static bool needs_rows(const struct estimator *estimator, const struct pt_target *target)
{
    return estimator->needs_stream && writes_to_stream(target) &&
           target->elements == estimator->width * pt_target_columns(target);
}

static uint64_t values_to_read(void *context, const struct pt_target *target)
{
    return needs_rows(context, target) ? target->elements
           : is_estimated(target) && has_column_factor(target)
               ? PT_MIN(target->elements, COLUMN_ROWS * pt_target_columns(target))
               : 0;
}

/* The lanes fix the order of the additions, and let the compiler use vectors. */
static float sum_of_squares(const float *values, size_t count)
{
    enum { LANES = 16 };
    float sums[LANES] = {0};
    size_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] += values[at + lane] * values[at + lane];
    }
    float sum = 0;
    for (; at < count; at++)
        sum += values[at] * values[at];
    for (size_t lane = 0; lane < LANES; lane++)
        sum += sums[lane];
    return sum;
}

static void add_row(struct squares squares, uint64_t row, const float *values, size_t columns)
{
    if (squares.of_rows)
        squares.of_rows[row] = sum_of_squares(values, columns);
    for (size_t i = 0; squares.of_columns && row < COLUMN_ROWS && i < columns; i++)
        squares.of_columns[i] += values[i] * values[i];
}

static bool read_squares(void *context, struct pt_target *target)
{
    const struct estimator *estimator = context;
    const struct pt_plan *plan = estimator->plan;
    struct pt_findings *findings = plan->pack->findings;
    struct squares *squares = &estimator->squares[target - plan->targets.items];
    uint64_t columns = pt_target_columns(target);
    uint64_t rows = values_to_read(context, target) / columns;
    uint64_t band =
        PT_MIN(rows, (pt_is_read_in_bands(plan, target) ? PT_TRANSPOSED_BAND : BAND) / columns + 1);
    float *values = pt_alloc(findings, band * columns, sizeof *values);
    bool ok =
        values &&
        (!needs_rows(estimator, target) || (squares->of_rows = pt_alloc(findings, rows, sizeof(float)))) &&
        (!is_estimated(target) || !has_column_factor(target) ||
         (squares->of_columns = pt_alloc(findings, columns, sizeof(float))));
    for (uint64_t top = 0; ok && top < rows; top += band) {
        uint64_t count = PT_MIN(band, rows - top);
        ok = pt_read_target(plan, target, top * columns, count * columns, values);
        for (uint64_t row = 0; ok && row < count; row++)
            add_row(*squares, top + row, values + row * columns, columns);
    }
    free(values);
    return ok;
}

/* A factor that says nothing, as one of zeros or with an overflow does, is left out. */
static void multiply_by_share(float *importance, const float *factors, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)factors[i];
    for (size_t i = 0; sum > 0 && isfinite(sum) && i < count; i++)
        importance[i] *= (float)((double)factors[i] / sum * (double)count + 0.05);
}

static int compare_floats(const void *left, const void *right)
{
    float a = *(const float *)left;
    float b = *(const float *)right;
    return (a > b) - (a < b);
}

static void divide_by_columns(float *importance, const float *squares, size_t count, float *sorted)
{
    if (!isfinite(sum_of_squares(squares, count)))
        return;
    pt_sort(memcpy(sorted, squares, count * sizeof *sorted), count, sizeof *sorted, compare_floats);
    float median = sorted[count / 2];
    for (size_t i = 0; median > 0 && i < count; i++)
        importance[i] /= squares[i] / median + 0.02F;
}

static bool estimate(const struct estimator *estimator, struct pt_target *target, const float *stream)
{
    struct pt_plan *plan = estimator->plan;
    size_t columns = pt_target_columns(target);
    const struct pt_target *norm = pt_input_norm(plan, estimator->ordered, target);
    const float *own_squares = estimator->squares[target - plan->targets.items].of_columns;
    uint8_t *stored = pt_arena_alloc(&plan->arena, columns, pt_type_info(PT_BF16)->block_bytes);
    float *importance = stored ? pt_alloc(plan->pack->findings, 2 * columns, sizeof *importance) : NULL;
    if (!importance)
        return false;
    float *spare = importance + columns;
    bool ok = !norm || pt_read_target(plan, norm, 0, columns, spare);
    for (size_t i = 0; i < columns; i++) {
        importance[i] = 1;
        spare[i] *= spare[i];
    }
    multiply_by_share(importance, spare, columns);
    if (norm && target->role != PT_MATRIX_OUTPUT && columns == estimator->width)
        multiply_by_share(importance, stream, columns);
    if (own_squares)
        divide_by_columns(importance, own_squares, columns, spare);
    pt_normalise_importance(importance, columns);
    plan->encoders.encode[PT_BF16](importance, stored, columns);
    target->importance.estimate = stored;
    free(importance);
    return ok;
}

/* The roles are numbered in the order in which a layer runs them. */
static bool estimate_layer(const struct estimator *estimator, struct pt_target *const *first,
                           struct pt_target *const *end, float *stream)
{
    for (enum pt_matrix_role role = 0; role < PT_MATRIX_ROLE_COUNT; role++) {
        for (struct pt_target *const *each = first; each < end; each++) {
            if ((*each)->role != role)
                continue;
            if (is_estimated(*each) && !estimate(estimator, *each, stream))
                return false;
            const float *written = estimator->squares[*each - estimator->plan->targets.items].of_rows;
            for (size_t i = 0; written && i < estimator->width; i++)
                stream[i] += written[i];
        }
    }
    return true;
}

static bool estimate_all(struct estimator *estimator)
{
    const struct pt_plan *plan = estimator->plan;
    struct pt_target *const *all_end = estimator->ordered + plan->targets.count;
    for (struct pt_target *const *each = estimator->ordered; each < all_end; each++) {
        if (is_estimated(*each) && (*each)->role != PT_MATRIX_OUTPUT && !writes_to_stream(*each)) {
            estimator->needs_stream = true;
            estimator->width = pt_target_columns(*each);
        }
    }
    float *stream = pt_alloc(plan->pack->findings, estimator->width, sizeof *stream);
    bool ok =
        stream && pt_work_on_targets((struct pt_target_work){plan, estimator, values_to_read, read_squares});
    for (struct pt_target *const *first = estimator->ordered, *const *end = first; ok && first < all_end;
         first = end) {
        while (end < all_end && pt_split_layer((*end)->name).layer == pt_split_layer((*first)->name).layer)
            end++;
        ok = estimate_layer(estimator, first, end, stream);
    }
    free(stream);
    return ok;
}

bool pt_make_estimates(struct pt_plan *plan)
{
    plan->has_estimates = true;
    const struct pt_plan *earlier = plan->previous;
    while (earlier && !earlier->has_estimates)
        earlier = earlier->previous;
    for (size_t i = 0; earlier && i < plan->targets.count; i++)
        plan->targets.items[i].importance = earlier->targets.items[i].importance;
    if (earlier)
        return true;
    struct estimator estimator = {
        plan, pt_order_targets(plan),
        .squares = pt_alloc(plan->pack->findings, plan->targets.count, sizeof(struct squares))};
    bool ok = estimator.ordered && estimator.squares && estimate_all(&estimator);
    for (size_t i = 0; estimator.squares && i < plan->targets.count; i++) {
        free(estimator.squares[i].of_rows);
        free(estimator.squares[i].of_columns);
    }
    free(estimator.squares);
    free(estimator.ordered);
    return ok;
}
