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
    const struct pt_tensor *tensor = slab->pieces[piece].tensor;
    *job = (struct pt_reference_job){.source = slab->parts[0], .type = tensor->type};
    if (tensor->codec != PT_CODEC_AFFINE)
        return;
    job->order = PT_REFERENCE_AFFINE_PLANES;
    job->scales = slab->parts[PT_PLANE_SCALES];
    job->zeros = slab->parts[PT_PLANE_ZEROS];
    job->rows = slab->steps;
    job->columns = tensor->shape.dims[1];
    job->group = tensor->affine.group;
}

const struct pt_layout_ops pt_verbatim_layout = {.name = "verbatim", .plan = plan, .describe = describe};
