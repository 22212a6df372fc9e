#include <inttypes.h>

#include "geometry/description/catalogue.h"
#include "pipeline/vectors/projection.h"

enum {
    USUAL_LENGTH = 5,
    BLOCK = 1 << 20, /* values of x, and of y, at a time */
    MOST_POSITIONS = 256,
};

static const struct pt_tensor *find_weight(struct pt_vector_job *job)
{
    const struct pt_pack *pack = job->pack;
    const char *name = job->request.tensor;
    if (!name) {
        pt_report(job->findings, PT_USAGE, NULL, NULL, "linear needs --tensor NAME");
        return NULL;
    }
    const char *of_module = pt_arena_format(&job->scratch, "%s.weight", name);
    if (!of_module)
        return NULL;
    return !pt_pack_find(pack, name) && pt_pack_find(pack, of_module) ? pt_pack_find(pack, of_module)
                                                                      : pt_pack_need(pack, name);
}

static bool is_input_major(const struct pt_pack *pack, const struct pt_tensor *tensor)
{
    return pack->rules && pt_lists_word(pack->rules->input_major, tensor->name);
}

/* A vector is one row, and all axes before the last two number the matrices of a stack. */
static bool choose_matrix(struct pt_vector_job *job, struct pt_projection *matrix, uint64_t *stack)
{
    const struct pt_tensor *tensor = matrix->tensor;
    struct pt_shape shape = tensor->shape;
    struct pt_given_count expert = job->request.expert;
    if (shape.rank == 0 || tensor->elements == 0)
        return pt_fail(job->findings, PT_NOT_APPLICABLE, NULL, tensor->name,
                       "has shape %s, which is no matrix", pt_shape_text(shape).text);
    uint64_t columns = shape.dims[shape.rank - 1];
    uint64_t rows = shape.rank > 1 ? shape.dims[shape.rank - 2] : 1;
    *stack = tensor->elements / (rows * columns);
    if (expert.given && (shape.rank < 3 || expert.value >= *stack))
        return pt_fail(job->findings, PT_USAGE, NULL, tensor->name,
                       "has shape %s, so there is no expert %" PRIu64, pt_shape_text(shape).text,
                       expert.value);
    matrix->first = expert.value * rows * columns;
    matrix->input_major = is_input_major(job->pack, tensor);
    matrix->outputs = matrix->input_major ? columns : rows;
    matrix->inputs = matrix->input_major ? rows : columns;

    pt_put_text(job, "tensor", tensor->name);
    pt_put_text(job, "type", pt_tensor_type_name(tensor));
    if (shape.rank > 2)
        pt_put_count(job, "expert", expert.value);
    pt_put_bool(job, "input_major", matrix->input_major);
    return pt_use_weight(job, tensor, *stack == 1);
}

/* MODULE.bias goes with MODULE.weight, and NAME_bias with any other NAME. `bias` stays NULL without one. */
static bool load_bias(struct pt_vector_job *job, const struct pt_projection *matrix, uint64_t stack,
                      const double **bias)
{
    const char *weight = matrix->tensor->name;
    bool of_module = pt_ends_with(weight, ".weight") || pt_equal(weight, "weight");
    const char *name = pt_arena_format(&job->scratch, of_module ? "%.*sbias" : "%.*s_bias",
                                       (int)(strlen(weight) - (of_module ? strlen("weight") : 0)), weight);
    const struct pt_tensor *tensor = name ? pt_pack_find(job->pack, name) : NULL;
    const struct pt_family *family =
        job->pack->rules || !tensor ? job->pack->rules : pt_family_with(PT_FOR_SELECTION_BIAS, &job->scratch);
    bool fits = tensor && !pt_name_is_for(family, name, PT_FOR_SELECTION_BIAS) &&
                pt_shapes_alike(tensor->shape, PT_SHAPE(stack, matrix->outputs));
    pt_put_text(job, "bias", fits ? name : "none");
    if (fits && pt_use_weight(job, tensor, true))
        *bias = pt_load_weights(job, tensor, job->request.expert.value * matrix->outputs, matrix->outputs);
    return name && (!fits || *bias);
}

static bool multiply(struct pt_vector_job *job, struct pt_projection *matrix, const double *bias,
                     const struct pt_vector *x, struct pt_vector *y)
{
    uint64_t length = x->dims[0];
    uint64_t block = PT_MIN(PT_MIN(length, (uint64_t)MOST_POSITIONS), BLOCK / matrix->inputs);
    if (block == 0)
        block = 1;
    uint64_t span = PT_MIN(matrix->outputs, BLOCK / block);
    double *inputs = pt_buffer(job, block, matrix->inputs, sizeof *inputs);
    struct pt_dot *dots = inputs ? pt_buffer(job, block, span, sizeof *dots) : NULL;
    struct pt_answer *answers = dots ? pt_buffer(job, 1, span, sizeof *answers) : NULL;
    bool ok = answers && pt_projection_prepare(job, matrix);
    for (uint64_t start = 0; ok && start < length; start += block) {
        uint64_t positions = PT_MIN(length - start, block);
        ok = pt_fetch(job, x, start * matrix->inputs, positions * matrix->inputs, inputs);
        for (uint64_t first = 0; ok && first < matrix->outputs; first += span) {
            uint64_t count = PT_MIN(matrix->outputs - first, span);
            ok = pt_project(job, matrix, inputs, positions, first, count, dots);
            for (uint64_t position = 0; ok && position < positions; position++) {
                for (uint64_t i = 0; i < count; i++)
                    answers[i] = pt_dot_answer(dots[position * count + i], bias ? bias[first + i] : 0);
                ok = pt_emit_answers(job, y, (start + position) * matrix->outputs + first, count, answers);
            }
        }
    }
    return ok;
}

static bool run(struct pt_vector_job *job)
{
    struct pt_projection matrix = {.tensor = find_weight(job)};
    uint64_t stack = 0;
    uint64_t length = 0;
    const double *bias = NULL;
    if (!matrix.tensor || !choose_matrix(job, &matrix, &stack) || !load_bias(job, &matrix, stack, &bias) ||
        !pt_choose_length(job, "x", matrix.inputs, USUAL_LENGTH, &length))
        return false;
    pt_derive_tolerance(
        job, matrix.inputs,
        "The scale of y is the root sum of squares of its terms W[i][k] * x[k], of b[i] and of y.");
    struct pt_vector *x =
        pt_declare_input(job, "x", PT_F32, PT_SHAPE(length, matrix.inputs), "[length, in]: one input a row");
    x->generate = pt_random_activation;
    struct pt_vector *y =
        pt_declare_rounded(job, "y", PT_SHAPE(length, matrix.outputs), "[length, out]: one output a row");
    y->shows = 1;
    if (!pt_begin(job) || !multiply(job, &matrix, bias, x, y))
        return false;
    if (!matrix.nonzero && !job->vectors->weights.items[0].proved)
        pt_report(job->findings, PT_ALL_ZERO, pt_pack_file_of(job->pack, matrix.tensor), matrix.tensor->name,
                  "has nothing but zeros in matrix %" PRIu64, job->request.expert.value);
    return true;
}

const struct pt_operation pt_linear_operation = {
    .name = "linear",
    .formula =
        "y[t] = W x[t] + b, where W is `tensor`, decoded, in its canonical row order, and b is `bias`. In "
        "a stack, W and b are those of `expert`. If `input_major`, W is stored [in, out], and y[t] = x[t] "
        "W + b.",
    .input = "x",
    .rounded = {"y"},
    .takes = PT_TAKES_TENSOR | PT_TAKES_EXPERT | PT_TAKES_SEED | PT_TAKES_ROUNDING,
    .run = run,
};
