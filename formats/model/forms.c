#include "formats/model/forms.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_MADE_ELEMENTS = 1 << 20 };

static const struct pt_tensor *stored(const struct pt_layer_context *context, const struct pt_rule *rule,
                                      uint64_t index)
{
    return pt_find_holding(context->model, pt_context_name(context, rule, index)).tensor;
}

/* An axis of 1 may stand anywhere, as it does where MLX keeps a convolution's channels last. */
static bool has_order_of(struct pt_shape shape, struct pt_shape expected)
{
    unsigned own = 0;
    for (unsigned axis = 0; axis <= expected.rank; axis++) {
        while (own < shape.rank && shape.dims[own] == 1)
            own++;
        if (axis < expected.rank && expected.dims[axis] != 1 &&
            (own == shape.rank || shape.dims[own++] != expected.dims[axis]))
            return false;
    }
    return own == shape.rank;
}

/* mlx-lm also changes the values of some families when it turns their convolutions. */
static void check_mlx(const struct pt_model *model, const struct pt_tensor *tensor)
{
    if (model->family->mlx == PT_MLX_UNKNOWN && !pt_find_finding(model->pack->findings, PT_OWN_RUNTIME))
        pt_report(model->pack->findings, PT_OWN_RUNTIME, NULL, tensor->name,
                  "is laid out as mlx-lm keeps it, which may also have changed the values of a %s model",
                  model->family->model_type);
}

bool pt_holds_form(const struct pt_layer_context *context, const struct pt_form *form, bool to_move)
{
    for (unsigned i = 0; i < form->count; i++) {
        const struct pt_rule *rule = form->rules[i];
        uint64_t dims[PT_MAX_RULE_RANK];
        struct pt_shape shape = {0};
        if (to_move && !pt_context_shape(context, rule, dims, &shape))
            return false;
        for (uint64_t index = 0, count = pt_context_count(context, rule); index < count; index++) {
            const struct pt_tensor *tensor = stored(context, rule, index);
            if (!tensor || (to_move && (!pt_tensor_is_decodable(tensor) ||
                                        (rule->rank && !has_order_of(tensor->shape, shape)))))
                return false;
            if (to_move && !pt_shape_fits(rule, tensor->shape, shape))
                check_mlx(context->model, tensor);
        }
    }
    return true;
}

/* Without its parts. */
static bool describe(const struct pt_reforming *reforming, const struct pt_rule *rule, uint64_t index,
                     struct pt_weight *weight)
{
    struct pt_weights *weights = reforming->weights;
    struct pt_layer_context naming = *reforming->context;
    naming.prefix = reforming->prefix;
    weight->group = rule->group;
    weight->name = pt_arena_string(&weights->arena, pt_context_name(&naming, rule, index).text);
    if (index > 0)
        return weight->name != NULL;
    uint64_t dims[PT_MAX_RULE_RANK];
    struct pt_shape shape;
    return weight->name && pt_context_shape(reforming->context, rule, dims, &shape) &&
           pt_shape_copy(&weight->shape, shape, &weights->arena) &&
           ((pt_shape_elements(shape, &weight->elements) && weight->elements < (uint64_t)PT_MAX_WHOLE) ||
            pt_model_refuse(&weights->model, "gives %s a shape that no tensor can have", weight->name));
}

/* A term of the wanted tensor, and its move from a tensor that is stored in order, or transposed. */
struct source {
    struct pt_term_place from, to;
    struct pt_term_move moves[2];
    bool is_planned[2];
    struct pt_value_step step;
    uint64_t tensors; /* that it takes for each wanted one */
};

bool pt_find_step(const struct pt_layer_context *context, struct pt_term_place from, struct pt_term_place to,
                  struct pt_value_step *step)
{
    const struct pt_group *group = to.rule->group;
    if (from.rule->is_gguf == to.rule->is_gguf)
        return true;
    const struct pt_label_formula *times = group->step == PT_STEP_TIMES ? group->times : NULL;
    while (times && times->label && !pt_term_has_label(to.term, times->label))
        times = times->next;
    struct pt_result factor = times ? pt_scope_evaluate(&context->scope, times->formula) : pt_whole(1);
    *step = (struct pt_value_step){group->step == PT_STEP_TIMES && factor.number == 1 ? PT_STEP_NONE
                                                                                      : group->step,
                                   from.rule->is_gguf, (float)factor.number};
    return isnormal(step->factor) ||
           (factor.kind &&
            pt_model_refuse(context->model, "gives %s a factor that is 0, or no number", to.rule->name));
}

static bool place(const struct pt_reforming *reforming, struct source *source, uint64_t number,
                  struct pt_placement *part)
{
    const struct pt_tensor *tensor =
        stored(reforming->context, source->from.rule, source->from.rule->count ? number : 0);
    struct pt_term_move *move = &source->moves[tensor->transposed];
    source->from.flipped = tensor->transposed;
    if (!source->is_planned[tensor->transposed] &&
        !pt_plan_term_move(move, source->from, source->to, &reforming->context->scope,
                           &reforming->weights->arena))
        return false;
    source->is_planned[tensor->transposed] = true;
    *part = (struct pt_placement){tensor, move->copy, source->step, 0};
    part->copy.from += number * (uint64_t)move->by_number.from;
    part->copy.to += number * (uint64_t)move->by_number.to;
    return true;
}

static bool add_moved(const struct pt_reforming *reforming, const struct pt_rule *rule)
{
    struct pt_weights *weights = reforming->weights;
    struct source sources[PT_MAX_TERMS];
    struct pt_weight weight = {0};
    unsigned count = 0;
    for (const struct pt_term *term = rule->terms; term < rule->terms + rule->term_count; term++) {
        struct source *source = &sources[count];
        *source = (struct source){.to = {rule, term, false}, .tensors = 1};
        source->from.term = pt_find_term(reforming->held, term->labels, &source->from.rule);
        if (!source->from.term || (reforming->drops_unused && pt_term_is_unused(rule->group, term)))
            continue;
        if (rule->count && source->from.rule->count && !pt_equal(rule->count, source->from.rule->count))
            return pt_model_refuse(&weights->model,
                                   "has %s in a form that numbers its tensors by another factor", rule->name);
        if (!pt_find_step(reforming->context, source->from, source->to, &source->step))
            return false;
        source->tensors = rule->count ? 1 : pt_context_count(reforming->context, source->from.rule);
        weight.part_count += source->tensors;
        count++;
    }
    for (uint64_t index = 0, tensors = pt_context_count(reforming->context, rule); index < tensors; index++) {
        struct pt_placement *part = pt_arena_alloc(&weights->arena, weight.part_count, sizeof *part);
        weight.parts = part;
        if (!part || !describe(reforming, rule, index, &weight))
            return false;
        for (struct source *source = sources; source < sources + count; source++) {
            for (uint64_t number = index; number < index + source->tensors; number++) {
                if (!place(reforming, source, number, part++))
                    return false;
            }
        }
        if (weight.part_count == 0 && reforming->drops_unused)
            continue;
        if (!PT_PUSH(&weights->list, weights->pack->findings, weight))
            return false;
    }
    return true;
}

/* A convolution of MLX's has the publisher's elements in their order, under another shape. */
static bool turn_channels(const struct pt_reforming *reforming, const struct pt_rule *rule,
                          struct pt_shape *stored_shape)
{
    uint64_t dims[PT_MAX_RULE_RANK];
    struct pt_shape shape;
    return stored_shape->rank != 3 || rule->rank != 3 || stored_shape->dims[2] != 1 ||
           (pt_context_shape(reforming->context, rule, dims, &shape) &&
            (!has_order_of(*stored_shape, shape) ||
             pt_shape_copy(stored_shape, shape, &reforming->weights->arena)));
}

/* The tensors are the wanted ones already, or a rule gives them no shape to move by. */
static bool add_renamed(const struct pt_reforming *reforming, const struct pt_rule *held,
                        const struct pt_rule *rule)
{
    struct pt_weights *weights = reforming->weights;
    struct pt_layer_context naming = *reforming->context;
    naming.prefix = reforming->prefix;
    for (uint64_t index = 0, count = pt_context_count(&naming, rule); index < count; index++) {
        struct pt_weight weight = pt_whole_weight(stored(reforming->context, held, index), &weights->arena);
        struct pt_rule_name name = pt_context_name(&naming, rule, index);
        weight.group = rule->group;
        /* GGUF holds a scalar as a vector of one. */
        if (rule->rank == 0 && held->rank > 0 && weight.elements == 1)
            weight.shape.rank = 0;
        if (reforming->is_uniform && !turn_channels(reforming, rule, &weight.shape))
            return false;
        weight.name =
            pt_equal(name.text, weight.name) ? weight.name : pt_arena_string(&weights->arena, name.text);
        if (!weight.parts || !weight.name || !PT_PUSH(&weights->list, weights->pack->findings, weight))
            return false;
    }
    return true;
}

bool pt_add_reformed(const struct pt_reforming *reforming)
{
    const struct pt_form *held = reforming->held;
    bool ok = true;
    for (unsigned i = 0; ok && i < reforming->wanted->count; i++) {
        const struct pt_rule *rule = reforming->wanted->rules[i];
        unsigned own = 0;
        while (own < held->count && held->rules[own] != rule)
            own++;
        bool is_as_stored = own < held->count && !(reforming->drops_unused && rule->group->unused);
        ok = is_as_stored || rule->rank == 0
                 ? add_renamed(reforming, is_as_stored ? rule : held->rules[0], rule)
                 : add_moved(reforming, rule);
    }
    return ok;
}

/* The elements are float32, or int64 if the group is of that type. A list gives them all at once. */
static void *compute(const struct pt_layer_context *context, const struct pt_group *group, uint64_t elements,
                     struct pt_arena *arena)
{
    const struct pt_model *model = context->model;
    struct pt_scope scope = context->scope;
    if (elements > MAX_MADE_ELEMENTS) {
        (void)pt_model_refuse(model, "gives %s more than %d elements to compute",
                              group->forms->rules[0]->name, MAX_MADE_ELEMENTS);
        return NULL;
    }
    bool is_wide = group->type == PT_I64;
    void *made = pt_arena_alloc(arena, elements, is_wide ? sizeof(int64_t) : sizeof(float));
    const cJSON *item = NULL;
    for (; made && scope.index < elements; scope.index++, item = item ? item->next : NULL) {
        struct pt_result value = item ? pt_result_of(item) : pt_scope_evaluate(&scope, group->holds);
        if (scope.index == 0 && value.list && pt_setting_length(value.list) == elements)
            value = pt_result_of(item = value.list->child);
        if (!pt_is_number(value) || (is_wide && !pt_is_count(value) && !pt_setting_is_count(item))) {
            if (!model->memory->has_failed)
                (void)pt_model_refuse(model, "gives %s no number for its element %" PRIu64,
                                      group->forms->rules[0]->name, scope.index);
            return NULL;
        }
        if (is_wide)
            ((uint64_t *)made)[scope.index] = item ? pt_setting_count(item, 0) : (uint64_t)value.number;
        else
            ((float *)made)[scope.index] = (float)value.number;
    }
    return made;
}

bool pt_add_made(const struct pt_reforming *reforming)
{
    struct pt_weights *weights = reforming->weights;
    for (unsigned i = 0; i < reforming->wanted->count; i++) {
        const struct pt_rule *rule = reforming->wanted->rules[i];
        struct pt_weight weight = {0};
        for (uint64_t index = 0, count = pt_context_count(reforming->context, rule); index < count; index++) {
            if (!describe(reforming, rule, index, &weight))
                return false;
            weight.made = rule->group->holds
                              ? compute(reforming->context, rule->group, weight.elements, &weights->arena)
                              : NULL;
            if ((rule->group->holds && !weight.made) ||
                !PT_PUSH(&weights->list, weights->pack->findings, weight))
                return false;
        }
    }
    return true;
}

bool pt_read_all_values(const struct pt_pack *pack, const struct pt_tensor *tensor, float *values)
{
    struct pt_decoders decoders;
    pt_decoders_init(&decoders, PT_CPU_PORTABLE);
    struct pt_value_reader reader = pt_value_reader(pack, tensor, &decoders);
    bool ok = pt_read_values(&reader, 0, tensor->elements, values);
    pt_value_reader_free(&reader);
    return ok;
}

/* A converter may compute it in float32, so the last few bits may differ. Integers are the witnesses' to
 * check. */
bool pt_holds_formula(const struct pt_layer_context *context, const struct pt_group *group,
                      const struct pt_tensor *tensor)
{
    if (group->type == PT_I64)
        return context->model->family->has_ngram_hook;
    struct pt_arena arena = {.findings = context->model->pack->findings};
    const float *expected =
        pt_tensor_is_decodable(tensor) ? compute(context, group, tensor->elements, &arena) : NULL;
    float *values = expected ? pt_arena_alloc(&arena, tensor->elements, sizeof *values) : NULL;
    bool holds = values && pt_read_all_values(context->model->pack, tensor, values);
    for (uint64_t i = 0; holds && i < tensor->elements; i++)
        holds = fabsf(values[i] - expected[i]) <= 0x1p-20F * fabsf(expected[i]);
    pt_arena_free(&arena);
    return holds;
}
