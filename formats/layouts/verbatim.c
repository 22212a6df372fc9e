/* The source already holds the planes: part n is plane n. */
#include "formats/layouts/layout.h"

static bool plan(const struct pt_segment *segment, const struct pt_tensor *tensor,
                 struct pt_stepping *stepping)
{
    struct pt_planes planes = pt_tensor_planes(tensor);
    if (segment->tensor_count != 1 || segment->part_count != planes.count || segment->big_endian)
        return false;
    uint64_t elements = 1;
    for (unsigned i = 0; i < planes.count; i++)
        elements = PT_MAX(elements, planes.items[i].block_elements);
    stepping->count = pt_tensor_extent(tensor) / elements;
    stepping->elements[0] = elements;
    for (unsigned i = 0; i < planes.count; i++) {
        stepping->parts[i].bytes = pt_plane_offset(&planes.items[i], elements);
        stepping->parts[i].runs = 1;
    }
    return true;
}

static void describe(const struct pt_slab *slab, unsigned piece, struct pt_reference_job *job)
{
    *job = (struct pt_reference_job){.source = slab->parts[0], .type = slab->pieces[piece].tensor->type};
}

const struct pt_layout_ops pt_verbatim_layout = {.name = "verbatim", .plan = plan, .describe = describe};
