#include "formats/layouts/layout.h"

#include <inttypes.h>

/* A part with many runs costs a read for each, so its slabs are larger. They grow only until a read is worth
 * its call, since a large slab falls out of the cache. */
#define WORTHWHILE_READ_BYTES (2 * PT_KIB)
#define LEAST_STRIDED_SLAB_BYTES PT_MIB
#define MOST_STRIDED_SLAB_BYTES (4 * PT_MIB)

static const struct pt_layout_ops *const layouts[PT_LAYOUT_COUNT] = {
    [PT_LAYOUT_VERBATIM] = &pt_verbatim_layout,
    [PT_LAYOUT_SWAPPED] = &pt_swapped_layout,
    [PT_LAYOUT_ROPE_ROWS] = &pt_rope_rows_layout,
    [PT_LAYOUT_TRANSPOSED] = &pt_transposed_layout,
    [PT_LAYOUT_NPU_TILES] = &pt_npu_tiles_layout,
    [PT_LAYOUT_NPU_FUSED_TILES] = &pt_npu_fused_tiles_layout,
    [PT_LAYOUT_NBITS] = &pt_nbits_layout,
    [PT_LAYOUT_GPTQ] = &pt_gptq_layout,
    [PT_LAYOUT_AWQ] = &pt_awq_layout,
    [PT_LAYOUT_COMPRESSED] = &pt_compressed_layout,
    [PT_LAYOUT_EXL3] = &pt_exl3_layout,
    [PT_LAYOUT_PADDED_ROWS] = &pt_padded_rows_layout,
    [PT_LAYOUT_JOINED] = &pt_joined_layout,
    [PT_LAYOUT_Q4NX_HALF] = &pt_q4nx_half_layout,
    [PT_LAYOUT_Q4NX_COLUMN] = &pt_q4nx_column_layout,
};

const struct pt_layout_ops *pt_layout_ops(enum pt_layout layout)
{
    return layouts[layout];
}

bool pt_layout_from_name(const char *name, enum pt_layout *layout)
{
    for (int i = 0; i < PT_LAYOUT_COUNT; i++) {
        if (pt_equal(layouts[i]->name, name)) {
            *layout = (enum pt_layout)i;
            return true;
        }
    }
    return false;
}

uint64_t pt_step_bytes(const struct pt_segment *segment, const struct pt_stepping *stepping)
{
    uint64_t bytes = 0;
    for (unsigned part = 0; part < segment->part_count; part++)
        bytes += stepping->parts[part].bytes * stepping->parts[part].runs;
    return bytes;
}

static uint64_t slab_bytes_for(const struct pt_segment *segment, uint64_t runs)
{
    if (segment->strides || runs > MOST_STRIDED_SLAB_BYTES / WORTHWHILE_READ_BYTES)
        return MOST_STRIDED_SLAB_BYTES;
    return runs > 1 ? PT_MAX(runs * WORTHWHILE_READ_BYTES, LEAST_STRIDED_SLAB_BYTES) : PT_SLAB_BYTES;
}

bool pt_plan_segment(const struct pt_pack *pack, const struct pt_segment *segment,
                     struct pt_stepping *stepping)
{
    *stepping = (struct pt_stepping){0};
    if (!layouts[segment->layout]->plan(segment, &pack->tensors.items[segment->first_tensor], stepping))
        return false;
    uint64_t most_runs = 1;
    for (unsigned part = 0; part < segment->part_count; part++) {
        struct pt_part_steps *steps = &stepping->parts[part];
        uint64_t size = 0;
        if ((steps->run_bytes == 0 && !pt_multiply(steps->bytes, stepping->count, &steps->run_bytes)) ||
            !pt_multiply(steps->run_bytes, steps->runs, &size) || size != segment->parts[part].size)
            return false;
        most_runs = PT_MAX(most_runs, steps->runs);
    }
    uint64_t slab_bytes = slab_bytes_for(segment, most_runs);
    uint64_t step_bytes = pt_step_bytes(segment, stepping);
    stepping->per_slab = step_bytes && step_bytes < slab_bytes ? slab_bytes / step_bytes : 1;
    return true;
}

/* With the parts that every step needs. */
static uint64_t step_memory(const struct pt_segment *segment, const struct pt_stepping *stepping)
{
    uint64_t bytes = 0;
    for (const struct pt_part_steps *part = stepping->parts; part < stepping->parts + segment->part_count;
         part++)
        bytes += (part->bytes ? PT_MIN(part->bytes, part->run_bytes) : part->run_bytes) * part->runs;
    return bytes;
}

bool pt_check_segments(const struct pt_pack *pack, const struct pt_file_map *map, enum pt_code code)
{
    bool ok = true;
    for (size_t i = 0; i < map->segments.count; i++) {
        const struct pt_segment *segment = pt_segment_in_turn(map, i);
        const char *file = map->files.items[segment->parts[0].file].name;
        const char *tensor = pack->tensors.items[segment->first_tensor].name;
        const char *layout = layouts[segment->layout]->name;
        struct pt_stepping stepping;
        if (!pt_plan_segment(pack, segment, &stepping))
            ok = pt_fail(pack->findings, code, file, tensor, "does not fit its bytes in the %s layout",
                         layout);
        else if (step_memory(segment, &stepping) > PT_MAX_STEP_BYTES)
            ok = pt_fail(pack->findings, PT_LIMIT_EXCEEDED, file, tensor,
                         "must be reordered (%s) in units of %" PRIu64 " bytes, and the limit is %" PRIu64,
                         layout, step_memory(segment, &stepping), PT_MAX_STEP_BYTES);
    }
    return ok;
}
