#include "geometry/padding.h"

#include <stdio.h>

/* The bias must be one range, whose end can go to the residue. */
static bool is_trellis_bias(const struct pt_pack *pack, const struct pt_tensor *tensor,
                            const struct pt_segment *segment)
{
    char name[256];
    if (tensor->codec != PT_CODEC_PLAIN || tensor->shape.rank != 1 || !pt_ends_with(tensor->name, ".bias") ||
        segment->layout != PT_LAYOUT_VERBATIM)
        return false;
    snprintf(name, sizeof name, "%.*sweight", (int)(strlen(tensor->name) - strlen("bias")), tensor->name);
    const struct pt_tensor *weight = pt_pack_find(pack, name);
    return weight && weight->codec == PT_CODEC_TRELLIS;
}

bool pt_cut_padding(struct pt_pack *pack, const struct pt_tensor *tensor, struct pt_shape own)
{
    size_t index = pt_pack_index_of(pack, tensor);
    const struct pt_segment *segment = pt_segment_of_tensor(&pack->map, index);
    bool padded = tensor->shape.rank == own.rank &&
                  (tensor->codec == PT_CODEC_TRELLIS || is_trellis_bias(pack, tensor, segment));
    for (unsigned axis = 0; padded && axis < own.rank; axis++) {
        uint64_t size = tensor->shape.dims[axis];
        /* The reader may have cut a trellis to the size that its name has in Llama. */
        uint64_t stored = tensor->codec == PT_CODEC_TRELLIS ? pt_round_up(size, PT_TRELLIS_SIDE) : size;
        padded = own.dims[axis] > 0 &&
                 (size == own.dims[axis] || stored == pt_round_up(own.dims[axis], PT_TRELLIS_SIDE));
    }
    own.dims = padded ? pt_arena_copy(&pack->arena, own.dims, own.rank, sizeof *own.dims) : NULL;
    struct pt_range *range = own.dims ? pt_arena_copy(&pack->arena, segment->parts, 1, sizeof *range) : NULL;
    if (!range)
        return false;
    for (size_t slice = pt_pack_slices(pack, tensor); slice > 0; slice--) {
        struct pt_tensor *entry = &pack->tensors.items[index + slice - 1];
        entry->shape = own;
        pt_shape_elements(own, &entry->elements);
    }
    if (tensor->codec == PT_CODEC_PLAIN) {
        range->size = pt_tensor_bytes(tensor);
        pack->map.segments.items[segment - pack->map.segments.items].parts = range;
    }
    return true;
}
