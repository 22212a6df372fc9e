/* From a GGUF file's tensors to canonical ones. Each has one segment of one part, before and after. */
#include <stdio.h>

#include "geometry/layer_context.h"

struct stored {
    struct pt_tensor tensor;
    struct pt_segment segment;
    struct pt_place place; /* its rule is one of GGUF's */
    const struct pt_submodel *submodel;
};

struct pt_place pt_model_match_gguf(const struct pt_model *model, const char *name,
                                    const struct pt_submodel **submodel)
{
    const struct pt_submodel *draft = model->family->draft;
    struct pt_place place =
        model->drafts && draft->in_gguf ? pt_match_gguf(draft, name) : (struct pt_place){0};
    bool is_draft = place.rule && place.rule->scope == PT_SCOPE_LAYER && place.layer >= model->layers;
    *submodel = is_draft ? draft : &model->family->trunk;
    if (!is_draft)
        return pt_match_gguf(*submodel, name);
    return place.rule->group->in_layer || place.layer == model->layers ? place : (struct pt_place){0};
}

/* Files from before experts were stacked have "blk.0.ffn_up.7.weight". */
static struct pt_place match_single_expert(const struct pt_family *family, const char *name)
{
    const char *module = strstr(name, ".ffn_");
    const char *dot = module ? strchr(module + 1, '.') : NULL;
    uint64_t expert = 0;
    const char *suffix = dot ? pt_parse_digits(dot + 1, &expert) : NULL;
    struct pt_rule_name stack;
    if (!suffix || snprintf(stack.text, sizeof stack.text, "%.*s_exps%s", (int)(dot - name), name, suffix) >=
                       (int)sizeof stack.text)
        return (struct pt_place){0};
    struct pt_place place = pt_match_gguf(&family->trunk, stack.text);
    place.expert = expert;
    return place.rule && place.rule->undoing == PT_UNSTACK && place.rule->turns == 1 ? place
                                                                                     : (struct pt_place){0};
}

/* Plain elements are put back; blocks cannot be, so their transposition stays pending. */
static bool undo_transposition(struct pt_pack *pack, struct pt_tensor *tensor, struct pt_segment *segment)
{
    tensor->transposed = tensor->codec == PT_CODEC_GGML;
    if (tensor->codec == PT_CODEC_PLAIN)
        segment->layout = PT_LAYOUT_TRANSPOSED;
    return pt_shape_copy(&tensor->shape, PT_SHAPE(tensor->shape.dims[1], tensor->shape.dims[0]),
                         &pack->arena);
}

/* `turn` counts the tensors that a stack is cut into. */
static bool add_renamed(struct pt_model *model, const struct stored *stored, struct pt_tensor tensor,
                        struct pt_segment segment, uint64_t turn)
{
    struct pt_pack *pack = model->pack;
    const struct pt_rule *rule = stored->place.rule;
    if (rule && rule->turns > 0) {
        struct pt_layer_context context = {.prefix = model->prefix, .layer = stored->place.layer};
        if (stored->submodel->part == PT_PART_DRAFT)
            context = pt_context_at(pt_layer_scope(model, stored->place.layer));
        struct pt_place place = {rule->becomes[turn % rule->turns], context.layer,
                                 stored->place.expert + turn / rule->turns};
        const char *name = pt_arena_string(&pack->arena, pt_place_name(context.prefix, place).text);
        if (!name || (rule->undoing == PT_TRANSPOSE && tensor.shape.rank == 2 &&
                      !undo_transposition(pack, &tensor, &segment)))
            return false;
        tensor.stored_name = pt_equal(name, tensor.name) ? NULL : tensor.name;
        tensor.name = name;
        tensor.plus_one = rule->group->step == PT_STEP_PLUS_ONE && tensor.codec != PT_CODEC_OPAQUE;
    }
    return pt_pack_add_tensor(pack, &tensor) && pt_pack_add_segment(pack, &pack->map, segment);
}

/* A stack that cannot be cut goes under its first expert's name, where its shape is refused. */
static bool add_experts(struct pt_model *model, const struct stored *stack)
{
    struct pt_tensor tensor = stack->tensor;
    struct pt_segment segment = stack->segment;
    struct pt_range range = *segment.parts;
    const uint64_t *dims = tensor.shape.dims;
    unsigned turns = stack->place.rule->turns;
    uint64_t count = turns > 0 && tensor.shape.rank == 3 && dims[0] <= PT_MAX_EXPERTS && dims[1] % turns == 0
                         ? dims[0] * turns
                         : 0;
    if (count == 0 || range.size == 0 || range.size % count != 0)
        return add_renamed(model, stack, tensor, segment, 0);
    tensor.elements /= count;
    range.size /= count;
    if (tensor.codec == PT_CODEC_OPAQUE)
        tensor.opaque.bytes = range.size;
    segment.parts = &range;
    bool ok = pt_shape_copy(&tensor.shape, PT_SHAPE(dims[1] / turns, dims[2]), &model->pack->arena);
    for (uint64_t turn = 0; ok && turn < count; turn++, range.offset += range.size)
        ok = add_renamed(model, stack, tensor, segment, turn);
    return ok;
}

bool pt_fit_rank(struct pt_shape *shape, const struct pt_rule *rule, bool stacked, struct pt_arena *arena)
{
    unsigned rank = PT_MAX(rule->rank, 1U) + stacked;
    while (shape->rank > rank && shape->dims[0] == 1) {
        shape->rank--;
        shape->dims++;
    }
    unsigned ones = 0;
    while (!stacked && shape->rank + ones < rule->rank && pt_equal(rule->shape[ones], "1"))
        ones++;
    /* A formula may give a matrix one row too, as it does a reranker's head. */
    ones += !stacked && ones == 0 && shape->rank == 1 && rule->rank == 2;
    if (ones == 0)
        return true;
    uint64_t dims[PT_MAX_RULE_RANK] = {1, 1, 1, 1, 1};
    memcpy(dims + ones, shape->dims, shape->rank * sizeof *dims);
    return pt_shape_copy(shape, (struct pt_shape){shape->rank + ones, dims}, arena);
}

static bool add_stored(struct pt_model *model, struct stored *stored)
{
    stored->place = pt_model_match_gguf(model, stored->tensor.name, &stored->submodel);
    bool stacked = stored->place.rule && stored->place.rule->undoing == PT_UNSTACK;
    if (!stored->place.rule)
        stored->place = match_single_expert(model->family, stored->tensor.name);
    const struct pt_rule *rule = stored->place.rule;
    if (rule && rule->turns &&
        !pt_fit_rank(&stored->tensor.shape, rule->becomes[0], stacked, &model->pack->arena))
        return false;
    return stacked ? add_experts(model, stored)
                   : add_renamed(model, stored, stored->tensor, stored->segment, 0);
}

bool pt_model_rename_gguf(struct pt_model *model)
{
    struct pt_pack *pack = model->pack;
    struct pt_tensor *tensors = pack->tensors.items;
    struct pt_segment *segments = pack->map.segments.items;
    size_t count = pack->tensors.count;
    memset(&pack->tensors, 0, sizeof pack->tensors);
    memset(&pack->map.segments, 0, sizeof pack->map.segments);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_stored(model, &(struct stored){.tensor = tensors[i], .segment = segments[i]});
    free(tensors);
    free(segments);
    return ok;
}
