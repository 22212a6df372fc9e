/* Importance from the weights alone. A column counts more where its input is large, which shows in three
 * places: in the norm before it, in the few large weights with which earlier layers write into the stream,
 * and in the column itself, whose weights training has left small but for a few. docs/quality.md has the
 * formulas and the measurements. */
#include <math.h>
#include <stdio.h>

#include "formats/model/importance.h"

enum {
    BAND = 1 << 19,
    READER_ROWS = 512,  /* that are read of a matrix which reads the stream */
    WRITING_EXPERTS = 8 /* that are read of a stack which writes to it */
};

struct matrix {
    uint8_t
        *estimate;  /* NULL if it has none, or shares another's. Its columns' factors, until it is finished */
    float *written; /* to each channel of the stream, as a sum of fourth powers */
};

struct estimator {
    struct pt_plan *plan;
    struct pt_target **ordered;
    struct matrix *matrices; /* by target */
    uint64_t width;          /* of the stream; 0 if no estimate needs it */
};

/* NULL if the family does not say that the matrix reads the stream. */
static const char *input_name(const struct pt_plan *plan, const struct pt_target *target)
{
    const struct pt_family *family = plan->weights.family;
    const char *name =
        target->role == PT_MATRIX_OUTPUT ? "output.weight" : pt_split_layer(target->gguf_name).rest;
    return family ? pt_json_string(family->inputs, name) : NULL;
}

static const struct pt_target *find_vector(const struct pt_plan *plan, struct pt_target *const *ordered,
                                           const struct pt_target *matrix, const char *name)
{
    struct pt_layered_name layered = {pt_split_layer(matrix->gguf_name).layer, name};
    const struct pt_target *found = name ? pt_find_target(plan, ordered, layered) : NULL;
    return found && found->elements == pt_target_columns(matrix) && found->placement_count > 0 ? found : NULL;
}

const struct pt_target *pt_input_norm(const struct pt_plan *plan, struct pt_target *const *ordered,
                                      const struct pt_target *target)
{
    return find_vector(plan, ordered, target, input_name(plan, target));
}

static const struct pt_target *input_bias(const struct pt_plan *plan, struct pt_target *const *ordered,
                                          const struct pt_target *target)
{
    const char *norm = input_name(plan, target);
    const char *ending = norm ? strrchr(norm, '.') : NULL;
    char name[128];
    bool is_named =
        ending && (size_t)snprintf(name, sizeof name, "%.*s.bias", (int)(ending - norm), norm) < sizeof name;
    return is_named ? find_vector(plan, ordered, target, name) : NULL;
}

static bool writes_to_stream(const struct pt_target *target)
{
    return target->role == PT_MATRIX_ATTENTION_OUTPUT || target->role == PT_MATRIX_DOWN;
}

static bool is_estimated(const struct pt_target *target)
{
    return target->importance.source == PT_IMPORTANCE_ESTIMATE;
}

/* An estimate is one row, and each of a stack of down matrices has an input of its own. */
void pt_choose_estimates(struct pt_plan *plan, struct pt_target *const *ordered)
{
    bool names_inputs = plan->weights.family && plan->weights.family->inputs;
    for (size_t i = 0; names_inputs && i < plan->targets.count; i++) {
        struct pt_target *target = ordered[i];
        if (target->role != PT_MATRIX_FLOAT && target->importance.source == PT_IMPORTANCE_NONE &&
            pt_target_columns(target) <= PT_MOST_WEIGHED_COLUMNS &&
            (writes_to_stream(target) ? target->shape.rank == 2 : input_name(plan, target) != NULL))
            target->importance.source = PT_IMPORTANCE_ESTIMATE;
    }
}

static struct matrix *matrix_of(const struct estimator *estimator, const struct pt_target *target)
{
    return &estimator->matrices[target - estimator->plan->targets.items];
}

static bool needs_rows(const struct estimator *estimator, const struct pt_target *target)
{
    return estimator->width > 0 && writes_to_stream(target) &&
           pt_matrix_elements(target) == estimator->width * pt_target_columns(target);
}

static bool needs_columns(const struct estimator *estimator, const struct pt_target *target)
{
    return matrix_of(estimator, target)->estimate && target->role != PT_MATRIX_OUTPUT;
}

static uint64_t values_to_read(void *context, const struct pt_target *target)
{
    if (!needs_rows(context, target) && !needs_columns(context, target))
        return 0;
    return PT_MIN(target->elements, writes_to_stream(target) ? WRITING_EXPERTS * pt_matrix_elements(target)
                                                             : READER_ROWS * pt_target_columns(target));
}

/* The lanes fix the order of the additions, and let the compiler use vectors. */
static float sum_of_fourths(const float *values, size_t count)
{
    enum { LANES = 16 };
    float sums[LANES] = {0};
    size_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) {
            float square = values[at + lane] * values[at + lane];
            sums[lane] += square * square;
        }
    }
    float sum = 0;
    for (; at < count; at++)
        sum += (values[at] * values[at]) * (values[at] * values[at]);
    for (size_t lane = 0; lane < LANES; lane++)
        sum += sums[lane];
    return sum;
}

static void add_to_columns(const float *restrict row, size_t count, float *restrict squares,
                           float *restrict fourths)
{
    for (size_t i = 0; i < count; i++) {
        float square = row[i] * row[i];
        squares[i] += square;
        fourths[i] += square * square;
    }
}

static int compare_floats(const void *left, const void *right)
{
    float a = *(const float *)left;
    float b = *(const float *)right;
    return (a > b) - (a < b);
}

/* Values that say nothing, as those with an overflow or with mostly zeros do, become ones. */
static void divide_by_median(float *values, size_t count, float *spare)
{
    bool are_finite = true;
    for (size_t i = 0; i < count; i++)
        are_finite &= isfinite(values[i]) != 0;
    if (are_finite)
        pt_sort(memcpy(spare, values, count * sizeof *spare), count, sizeof *spare, compare_floats);
    float median = are_finite ? spare[count / 2] : 0;
    for (size_t i = 0; i < count; i++)
        values[i] = median > 0 ? values[i] / median : 1;
}

/* From each column's sums of squares and of fourth powers, which it overwrites. */
static void store_column_factors(const struct estimator *estimator, const struct pt_target *target,
                                 float *squares, float *fourths, float *factors)
{
    size_t columns = pt_target_columns(target);
    float *kurtosis = fourths;
    for (size_t i = 0; i < columns; i++)
        kurtosis[i] = fourths[i] > 0 ? fourths[i] / squares[i] / squares[i] : 0;
    divide_by_median(kurtosis, columns, factors);
    divide_by_median(squares, columns, factors);
    for (size_t i = 0; i < columns; i++) {
        factors[i] = writes_to_stream(target) ? 2 + kurtosis[i]
                                              : (1 / (squares[i] + 0.02F) + 0.1F) * sqrtf(kurtosis[i]);
    }
    estimator->plan->encoders.encode[PT_BF16](factors, matrix_of(estimator, target)->estimate, columns);
}

static bool read_matrix(void *context, struct pt_target *target)
{
    const struct estimator *estimator = context;
    const struct pt_plan *plan = estimator->plan;
    struct matrix *matrix = matrix_of(estimator, target);
    bool has_columns = needs_columns(estimator, target);
    uint64_t columns = pt_target_columns(target);
    uint64_t rows = values_to_read(context, target) / columns;
    uint64_t band =
        PT_MIN(rows, (pt_is_read_in_bands(plan, target) ? PT_TRANSPOSED_BAND : BAND) / columns + 1);
    float *squares = pt_alloc(plan->pack->findings, (2 + band) * columns, sizeof *squares);
    if (!squares)
        return false;
    float *fourths = squares + columns;
    float *values = fourths + columns;
    bool ok = !needs_rows(estimator, target) ||
              (matrix->written = pt_alloc(plan->pack->findings, estimator->width, sizeof(float)));
    for (uint64_t top = 0; ok && top < rows; top += band) {
        uint64_t count = PT_MIN(band, rows - top);
        ok = pt_read_target(plan, target, top * columns, count * columns, values);
        for (uint64_t row = 0; ok && row < count; row++) {
            if (matrix->written)
                matrix->written[(top + row) % estimator->width] +=
                    sum_of_fourths(values + row * columns, columns);
            if (has_columns)
                add_to_columns(values + row * columns, columns, squares, fourths);
        }
    }
    if (ok && has_columns)
        store_column_factors(estimator, target, squares, fourths, values);
    free(squares);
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

/* `vector` may be NULL. */
static bool add_squares(const struct pt_plan *plan, const struct pt_target *vector, float *sums, float *spare)
{
    bool ok = !vector || pt_read_target(plan, vector, 0, vector->elements, spare);
    for (size_t i = 0; ok && vector && i < vector->elements; i++)
        sums[i] += spare[i] * spare[i];
    return ok;
}

static bool finish_estimate(const struct estimator *estimator, const struct pt_target *target,
                            const float *stream)
{
    const struct pt_plan *plan = estimator->plan;
    uint8_t *estimate = matrix_of(estimator, target)->estimate;
    size_t columns = pt_target_columns(target);
    float *importance = pt_alloc(plan->pack->findings, 2 * columns, sizeof *importance);
    if (!importance)
        return false;
    float *norm = importance + columns;
    bool ok = add_squares(plan, pt_input_norm(plan, estimator->ordered, target), norm, importance) &&
              add_squares(plan, input_bias(plan, estimator->ordered, target), norm, importance);
    if (needs_columns(estimator, target)) {
        plan->run->decoders->decode[PT_BF16](estimate, importance, columns);
    } else {
        /* The head's columns say nothing, and its norm counts twice. */
        for (size_t i = 0; i < columns; i++)
            importance[i] = 1;
        multiply_by_share(importance, norm, columns);
    }
    multiply_by_share(importance, norm, columns);
    if (!writes_to_stream(target) && columns == estimator->width)
        multiply_by_share(importance, stream, columns);
    pt_normalise_importance(importance, columns);
    plan->encoders.encode[PT_BF16](importance, estimate, columns);
    free(importance);
    return ok;
}

struct layer {
    struct pt_target *const *first, *const *end;
};

/* Start with an empty layer at the first target. Those of no layer come first, and count as one. */
static bool next_layer(const struct estimator *estimator, struct layer *layer)
{
    struct pt_target *const *all_end = estimator->ordered + estimator->plan->targets.count;
    layer->first = layer->end;
    while (layer->end < all_end &&
           pt_split_layer((*layer->end)->gguf_name).layer == pt_split_layer((*layer->first)->gguf_name).layer)
        layer->end++;
    return layer->first < all_end;
}

/* Matrices with one input share an estimate. V's columns and up's show that input best. */
static const struct pt_target *best_witness(const struct pt_plan *plan, struct layer layer,
                                            const struct pt_target *target)
{
    const char *input = writes_to_stream(target) ? NULL : input_name(plan, target);
    for (struct pt_target *const *each = layer.first; input && each < layer.end; each++) {
        if (((*each)->role == PT_MATRIX_VALUE || (*each)->role == PT_MATRIX_UP) && is_estimated(*each) &&
            pt_target_columns(*each) == pt_target_columns(target) &&
            strcmp(input_name(plan, *each), input) == 0)
            return *each;
    }
    return target;
}

static bool allocate_estimates(struct estimator *estimator, struct layer layer)
{
    for (struct pt_target *const *each = layer.first; each < layer.end; each++) {
        if (!is_estimated(*each))
            continue;
        uint64_t columns = pt_target_columns(*each);
        struct matrix *witness = matrix_of(estimator, best_witness(estimator->plan, layer, *each));
        if (!witness->estimate)
            witness->estimate =
                pt_arena_alloc(&estimator->plan->arena, columns, pt_type_info(PT_BF16)->block_bytes);
        if (!witness->estimate)
            return false;
        (*each)->importance.estimate = witness->estimate;
        estimator->width = writes_to_stream(*each) ? estimator->width : columns;
    }
    return true;
}

/* The roles are numbered in the order in which a layer runs them. */
static bool finish_layer(const struct estimator *estimator, struct layer layer, float *stream)
{
    for (enum pt_matrix_role role = 0; role < PT_MATRIX_ROLE_COUNT; role++) {
        for (struct pt_target *const *each = layer.first; each < layer.end; each++) {
            const struct matrix *matrix = matrix_of(estimator, *each);
            if ((*each)->role != role)
                continue;
            if (matrix->estimate && !finish_estimate(estimator, *each, stream))
                return false;
            for (size_t i = 0; matrix->written && i < estimator->width; i++)
                stream[i] += matrix->written[i];
        }
    }
    return true;
}

static bool estimate_all(struct estimator *estimator)
{
    const struct pt_plan *plan = estimator->plan;
    bool ok = true;
    for (struct layer layer = {.end = estimator->ordered}; ok && next_layer(estimator, &layer);)
        ok = allocate_estimates(estimator, layer);
    float *stream = ok ? pt_alloc(plan->pack->findings, estimator->width, sizeof *stream) : NULL;
    ok = stream &&
         pt_work_on_targets((struct pt_target_work){plan, estimator, values_to_read, read_matrix, false});
    /* The head is of no layer, and runs after them all. */
    struct layer outside = {estimator->ordered, estimator->ordered};
    for (struct layer layer = outside; ok && next_layer(estimator, &layer);) {
        if (pt_split_layer((*layer.first)->gguf_name).layer == PT_NO_LAYER)
            outside = layer;
        else
            ok = finish_layer(estimator, layer, stream);
    }
    ok = ok && finish_layer(estimator, outside, stream);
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
        .matrices = pt_alloc(plan->pack->findings, plan->targets.count, sizeof(struct matrix))};
    bool ok = estimator.ordered && estimator.matrices && estimate_all(&estimator);
    for (size_t i = 0; estimator.matrices && i < plan->targets.count; i++)
        free(estimator.matrices[i].written);
    free(estimator.matrices);
    free(estimator.ordered);
    return ok;
}
