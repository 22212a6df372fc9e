/* From views of storages to segments. A tensor whose elements follow each other is a range of the file, and
 * so is a matrix whose transpose's do. Any other is read by its strides. */
#include <inttypes.h>

#include "base/json_scanner.h"
#include "formats/layouts/layout.h"
#include "formats/pytorch/pytorch.h"
#include "geometry/codecs/codec.h"

/* Element (i, j, ...) is the storage's number first + i * strides[0] + j * strides[1] + ... */
static bool lies_in_storage(const struct pt_pickled_tensor *pickled)
{
    uint64_t last = pickled->first;
    for (unsigned axis = 0; axis < pickled->shape.rank; axis++) {
        uint64_t reach = 0;
        if (!pt_multiply(pickled->shape.dims[axis] - 1, pickled->strides[axis], &reach) ||
            !pt_add(last, reach, &last))
            return false;
    }
    return last < pickled->storage->size / pickled->dtype->width;
}

/* Leaves out the axes of length 1, whose strides mean nothing, and joins those that continue each other. */
static unsigned list_axes(const struct pt_pickled_tensor *pickled, struct pt_axis axes[PT_MAX_RANK])
{
    unsigned rank = 0;
    for (unsigned i = 0; i < pickled->shape.rank; i++) {
        struct pt_axis axis = {pickled->shape.dims[i], pickled->strides[i] * pickled->dtype->width};
        if (axis.length > 1 && rank > 0 && axes[rank - 1].stride == axis.length * axis.stride)
            axes[rank - 1] = (struct pt_axis){axes[rank - 1].length * axis.length, axis.stride};
        else if (axis.length > 1)
            axes[rank++] = axis;
    }
    return rank;
}

static bool choose_layout(struct pt_pack *pack, const struct pt_tensor *tensor,
                          const struct pt_pickled_tensor *pickled, struct pt_segment *segment)
{
    struct pt_axis axes[PT_MAX_RANK];
    unsigned rank = list_axes(pickled, axes);
    unsigned width = pickled->dtype->width;
    if (rank == 0 || (rank == 1 && axes[0].stride == width))
        return true;
    /* Narrower types may be codes, which stay in their stored order if their convention is unknown. */
    if (rank == 2 && tensor->shape.rank == 2 && pt_is_wide_float(tensor->type) && axes[0].stride == width &&
        axes[1].stride == axes[0].length * width && axes[1].length * width <= PT_MAX_STEP_BYTES) {
        segment->layout = PT_LAYOUT_TRANSPOSED;
        return true;
    }
    struct pt_strides *strides = pt_arena_alloc(&pack->arena, 1, sizeof *strides + rank * sizeof *axes);
    if (!strides)
        return false;
    strides->rank = rank;
    strides->width = width;
    memcpy(strides->axes, axes, rank * sizeof *axes);
    segment->strides = strides;
    return true;
}

/* torch counts a byte of two 4-bit floats as one element. */
static bool describe(struct pt_pack *pack, const struct pt_pickled_tensor *pickled, struct pt_tensor *tensor)
{
    uint64_t dims[PT_MAX_RANK];
    unsigned rank = pickled->shape.rank;
    memcpy(dims, pickled->shape.dims, rank * sizeof *dims);
    if (tensor->type == PT_F4 && rank > 0)
        dims[rank - 1] *= 2;
    return pt_shape_copy(&tensor->shape, (struct pt_shape){rank, dims}, &pack->arena);
}

bool pt_add_pickled_tensor(const struct pt_torch_file *torch, const char *name,
                           const struct pt_pickled_tensor *pickled)
{
    struct pt_pack *pack = torch->pack;
    const char *file = torch->file->name;
    struct pt_tensor tensor = {.codec = PT_CODEC_PLAIN};
    if (pickled->refusal)
        return pt_fail_advised(torch->findings, PT_UNSUPPORTED_TYPE,
                               "In torch, make it a plain tensor, and save the file again.", file, name,
                               "is %s", pickled->refusal);
    if (!pickled->dtype->text || !pt_type_from_name(pickled->dtype->text, &tensor.type))
        return pt_fail(torch->findings, PT_UNSUPPORTED_TYPE, file, name,
                       "is a %s, for which safetensors has no dtype", pickled->dtype->name);
    for (unsigned axis = 0; axis < pickled->shape.rank; axis++) {
        if (pickled->shape.dims[axis] > PT_JSON_MAX_INTEGER / 2)
            return pt_fail(torch->findings, PT_LIMIT_EXCEEDED, file, name,
                           "has an axis of 2^52 or more elements");
    }
    tensor.name = pt_arena_string(&pack->arena, name);
    if (!tensor.name || !describe(pack, pickled, &tensor))
        return false;
    if (!pt_shape_elements(tensor.shape, &tensor.elements) || !pt_tensor_is_valid(&tensor))
        return pt_fail(torch->findings, PT_SIZE_MISMATCH, file, name,
                       "is %s %s, which is too large or not a whole number of bytes", pickled->dtype->text,
                       pt_shape_text(tensor.shape).text);
    struct pt_range range = {torch->index, pickled->storage->offset, 0};
    if (tensor.elements == 0)
        return pt_add_stored_tensor(pack, &tensor, range);
    if (!lies_in_storage(pickled))
        return pt_fail(torch->findings, PT_BAD_OFFSET, file, name,
                       "has the shape %s and the strides %s from element %" PRIu64
                       ", which pass the end of its storage of %" PRIu64 " bytes",
                       pt_shape_text(pickled->shape).text,
                       pt_shape_text((struct pt_shape){pickled->shape.rank, pickled->strides}).text,
                       pickled->first, pickled->storage->size);
    pickled->storage->holds_weights = true;
    range.offset += pickled->first * pickled->dtype->width;
    range.size = pt_tensor_bytes(&tensor);
    return pt_add_stored_tensor(pack, &tensor, range) &&
           choose_layout(pack, &tensor, pickled, &pack->map.segments.items[pack->map.segments.count - 1]);
}

struct claim {
    struct pt_range range;
    struct pt_segment *segment;
};

/* Of two that start together the longer comes first, and of two alike the earlier tensor. */
static int compare_claims(const void *left, const void *right)
{
    const struct claim *a = left;
    const struct claim *b = right;
    if (a->range.file != b->range.file)
        return a->range.file < b->range.file ? -1 : 1;
    if (a->range.offset != b->range.offset)
        return a->range.offset < b->range.offset ? -1 : 1;
    if (a->range.size != b->range.size)
        return a->range.size > b->range.size ? -1 : 1;
    return (a->segment > b->segment) - (a->segment < b->segment);
}

bool pt_mark_views(struct pt_pack *pack, size_t first)
{
    PT_LIST(struct claim) claims = {0};
    bool ok = true;
    for (size_t i = first; i < pack->map.segments.count; i++) {
        struct pt_segment *segment = &pack->map.segments.items[i];
        segment->is_view = segment->strides != NULL;
        for (size_t part = 0; ok && part < pt_segment_range_count(segment); part++)
            ok = PT_PUSH(&claims, pack->findings,
                         (struct claim){pt_segment_nth_range(segment, part), segment});
    }
    pt_sort(claims.items, claims.count, sizeof *claims.items, compare_claims);
    struct pt_range held = {0};
    for (size_t i = 0; i < claims.count; i++) {
        const struct claim *claim = &claims.items[i];
        if (claim->segment->is_view || claim->range.size == 0)
            continue;
        claim->segment->is_view =
            claim->range.file == held.file && claim->range.offset < held.offset + held.size;
        held = claim->segment->is_view ? held : claim->range;
    }
    free(claims.items);
    return ok;
}
