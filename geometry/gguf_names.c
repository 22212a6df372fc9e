/* From a GGUF file's tensors to canonical ones. Each has one segment of one part, before and after. */
#include <stdio.h>

#include "geometry/model.h"

/* A stored tensor, and the rules that take turns in it: a stack may hold each expert's gate, then its up. */
struct stored {
    struct pt_tensor tensor;
    struct pt_segment segment;
    struct pt_place places[2];
    unsigned place_count;
};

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
    struct pt_place place = pt_family_match_gguf(family, stack.text);
    place.expert = expert;
    return place;
}

static bool match_fused_stack(const struct pt_family *family, struct stored *stored)
{
    static const char *const halves[] = {"ffn_gate_exps.weight", "ffn_up_exps.weight"};
    const char *name = stored->tensor.name;
    const char *own = strstr(name, ".ffn_");
    bool fused = own && pt_equal(own, ".ffn_gate_up_exps.weight") && stored->tensor.shape.rank == 3 &&
                 stored->tensor.shape.dims[1] % 2 == 0;
    for (size_t i = 0; fused && i < PT_COUNT(halves); i++) {
        struct pt_rule_name half;
        snprintf(half.text, sizeof half.text, "%.*s.%s", (int)(own - name), name, halves[i]);
        stored->places[i] = pt_family_match_gguf(family, half.text);
        fused = stored->places[i].rule && pt_rule_is_per_expert(stored->places[i].rule);
    }
    return fused;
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

static bool add_renamed(struct pt_model *model, struct pt_tensor tensor, struct pt_segment segment,
                        struct pt_place place)
{
    struct pt_pack *pack = model->pack;
    const char *name =
        place.rule ? pt_arena_string(&pack->arena, pt_place_name(model->prefix, place).text) : tensor.name;
    if (!name)
        return false;
    if (!pt_equal(name, tensor.name))
        tensor.stored_name = tensor.name;
    tensor.name = name;
    if (place.rule && place.rule->gguf_order == PT_GGUF_TRANSPOSED && tensor.shape.rank == 2 &&
        !undo_transposition(pack, &tensor, &segment))
        return false;
    tensor.plus_one =
        place.rule && pt_rule_gguf_adds_one(model->family, place.rule) && tensor.codec != PT_CODEC_OPAQUE;
    return pt_pack_add_tensor(pack, &tensor) && pt_pack_add_segment(pack, &pack->map, segment);
}

/* A stack that cannot be cut goes under its first expert's name, where its shape is refused. */
static bool add_experts(struct pt_model *model, const struct stored *stack)
{
    struct pt_tensor tensor = stack->tensor;
    struct pt_segment segment = stack->segment;
    struct pt_range range = *segment.parts;
    const uint64_t *dims = tensor.shape.dims;
    uint64_t count = tensor.shape.rank == 3 && dims[0] <= PT_MAX_EXPERTS ? dims[0] * stack->place_count : 0;
    if (count == 0 || range.size == 0 || range.size % count != 0)
        return add_renamed(model, tensor, segment, stack->places[0]);
    tensor.elements /= count;
    range.size /= count;
    if (tensor.codec == PT_CODEC_OPAQUE)
        tensor.opaque.bytes = range.size;
    segment.parts = &range;
    bool ok =
        pt_shape_copy(&tensor.shape, PT_SHAPE(dims[1] / stack->place_count, dims[2]), &model->pack->arena);
    for (uint64_t i = 0; ok && i < count; i++, range.offset += range.size) {
        struct pt_place place = stack->places[i % stack->place_count];
        place.expert = i / stack->place_count;
        ok = add_renamed(model, tensor, segment, place);
    }
    return ok;
}

/* A leading 1 means nothing to ggml, so a file may have more of them than the rule, or leave the rule's out.
 */
static bool fit_rank(struct pt_pack *pack, struct pt_shape *shape, const struct pt_rule *rule, bool stacked)
{
    unsigned rank = 1;
    while (rank < PT_MAX_RULE_RANK && rule->shape[rank])
        rank++;
    while (shape->rank > rank + stacked && shape->dims[0] == 1) {
        shape->rank--;
        shape->dims++;
    }
    bool lacks_one = rank == 2 && shape->rank == 1 && pt_equal(rule->shape[0], "1");
    return !lacks_one || pt_shape_copy(shape, PT_SHAPE(1, shape->dims[0]), &pack->arena);
}

static bool add_stored(struct pt_model *model, struct stored *stored)
{
    struct pt_place *place = stored->places;
    stored->place_count = match_fused_stack(model->family, stored) ? 2 : 1;
    if (stored->place_count == 1)
        *place = pt_family_match_gguf(model->family, stored->tensor.name);
    bool stacked = place->rule && pt_rule_is_per_expert(place->rule);
    if (!place->rule)
        *place = match_single_expert(model->family, stored->tensor.name);
    if (place->rule && !fit_rank(model->pack, &stored->tensor.shape, place->rule, stacked))
        return false;
    return stacked ? add_experts(model, stored) : add_renamed(model, stored->tensor, stored->segment, *place);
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
