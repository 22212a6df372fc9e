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
    stepping->count = pt_divide_up(pt_tensor_extent(tensor), elements);
    stepping->elements[0] = elements;
    for (unsigned i = 0; i < planes.count; i++) {
        const struct pt_plane *plane = &planes.items[i];
        uint64_t blocks = plane->block_elements ? elements / plane->block_elements : 0;
        stepping->parts[i] = (struct pt_part_steps){blocks * plane->block_bytes, 1, plane->size};
    }
    return true;
}

static const uint8_t *plane_bytes(const struct pt_piece *piece, unsigned plane)
{
    return plane < piece->plane_count ? piece->planes[plane].bytes : NULL;
}

static void describe_affine(const struct pt_piece *piece, struct pt_reference_job *job)
{
    const struct pt_affine *affine = &piece->tensor->affine;
    job->order = PT_REFERENCE_AFFINE_PLANES;
    job->bits = affine->bits;
    job->group = affine->group;
    *(affine->offsets ? &job->offsets : &job->zeros) = plane_bytes(piece, PT_PLANE_ZEROS);
    job->float_zeros = affine->float_zeros;
    job->group_index = plane_bytes(piece, PT_PLANE_GROUPS);
}

static void describe_nested(const struct pt_piece *piece, struct pt_reference_job *job)
{
    job->order = PT_REFERENCE_NESTED;
    job->offsets = plane_bytes(piece, PT_PLANE_OFFSETS);
    job->block_scales = plane_bytes(piece, PT_PLANE_BLOCK_SCALES);
    job->block_offsets = plane_bytes(piece, PT_PLANE_BLOCK_OFFSETS);
}

static void describe_scaled(const struct pt_piece *piece, struct pt_reference_job *job)
{
    const struct pt_scaled *scaled = &piece->tensor->scaled;
    job->order = PT_REFERENCE_SCALED;
    job->code_type = scaled->code_type;
    job->block_rows = scaled->block_rows ? scaled->block_rows : job->rows;
    job->group = scaled->block_columns ? scaled->block_columns : job->columns;
    job->global_scale = plane_bytes(piece, PT_PLANE_GLOBAL);
    job->scale_use = scaled->use;
    job->divides = scaled->global == PT_GLOBAL_OVER;
}

static void describe_table(const struct pt_piece *piece, struct pt_reference_job *job)
{
    const struct pt_table *table = &piece->tensor->table;
    job->order = PT_REFERENCE_TABLE;
    job->rows = 1;
    job->columns = piece->count;
    job->group = table->block;
    job->table = plane_bytes(piece, PT_PLANE_TABLE);
    job->nested_scales = plane_bytes(piece, PT_PLANE_NESTED_SCALES);
    job->nested_table = plane_bytes(piece, PT_PLANE_NESTED_TABLE);
    job->nested_group = table->nested_block;
    job->nested_offset = table->nested_offset;
}

static void describe_trellis(const struct pt_piece *piece, struct pt_reference_job *job)
{
    const struct pt_trellis *trellis = &piece->tensor->trellis;
    job->order = PT_REFERENCE_TRELLIS_PLANES;
    job->columns = trellis->columns;
    job->rows = piece->count / trellis->columns;
    job->rate = trellis->rate;
    job->codebook = trellis->codebook;
    job->offsets = plane_bytes(piece, PT_PLANE_OUTPUT_SCALES);
}

struct pt_reference_job pt_describe_planes(const struct pt_piece *piece)
{
    static void (*const by_codec[PT_CODEC_COUNT])(const struct pt_piece *, struct pt_reference_job *) = {
        [PT_CODEC_AFFINE] = describe_affine, [PT_CODEC_SCALED] = describe_scaled,
        [PT_CODEC_TABLE] = describe_table,   [PT_CODEC_TRELLIS] = describe_trellis,
        [PT_CODEC_NESTED] = describe_nested,
    };
    const struct pt_tensor *tensor = piece->tensor;
    struct pt_reference_job job = {.source = plane_bytes(piece, PT_PLANE_CODES),
                                   .scales = plane_bytes(piece, PT_PLANE_SCALES),
                                   .type = tensor->type,
                                   .columns = pt_tensor_row_length(tensor)};
    job.rows = piece->count / job.columns;
    if (by_codec[tensor->codec])
        by_codec[tensor->codec](piece, &job);
    return job;
}

void pt_describe_as_planes(const struct pt_slab *slab, unsigned piece, struct pt_reference_job *job)
{
    *job = pt_describe_planes(&slab->pieces[piece]);
}

const struct pt_layout_ops pt_verbatim_layout = {"verbatim", plan, .describe = pt_describe_as_planes};
