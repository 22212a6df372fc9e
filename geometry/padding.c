#include "geometry/padding.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "geometry/codecs/codec.h"

#define CHECK_CONFIG "Check that config.json is the model's own: its sizes decide what is cut."

enum { TAIL_BYTES = 16384 }; /* read at a time */
enum {
    OUTPUT_SCALES_PART = 2,
    OUTPUT_SIGNS = 2
}; /* of a trellis's segment: a part, and a bit of its parameter */

/* `tail` is the rows that were cut from a plain matrix. */
static void check_cut_rows(const struct pt_pack *pack, const struct pt_tensor *tensor, struct pt_range tail)
{
    const struct pt_file *file = &pack->map.files.items[tail.file];
    for (uint64_t at = 0; at < tail.size && pt_findings_ok(pack->findings); at += TAIL_BYTES) {
        uint8_t bytes[TAIL_BYTES];
        size_t size = PT_MIN(tail.size - at, sizeof bytes);
        if (pt_file_read(file, tail.offset + at, bytes, size, pack->findings) && !pt_all_zero(bytes, size)) {
            pt_report_advised(pack->findings, PT_SIZE_UNCONFIRMED, CHECK_CONFIG, file->name, tensor->name,
                              "is cut to the config's size, but the rows that are cut off are not zeros");
            return;
        }
    }
}

/* Newer converters give a padded output the scale 0. Older ones do not, so only a last 0 says anything. */
static void check_output_scales(const struct pt_pack *pack, const struct pt_tensor *tensor,
                                struct pt_range scales, uint64_t cut)
{
    const struct pt_file *file = &pack->map.files.items[scales.file];
    uint8_t bytes[2 * PT_TRELLIS_SIDE];
    if (!pt_file_read(file, scales.offset + scales.size - 2 * cut, bytes, 2 * cut, pack->findings))
        return;
    uint64_t live = cut;
    while (live > 0 && (pt_load_le(bytes + 2 * (live - 1), 2) & 0x7FFF) == 0)
        live--;
    if (live > 0 && live < cut)
        pt_report_advised(pack->findings, PT_SIZE_UNCONFIRMED, CHECK_CONFIG, file->name, tensor->name,
                          "is cut to the config's %" PRIu64 " outputs, but its scales show %" PRIu64,
                          tensor->shape.dims[0], tensor->shape.dims[0] + live);
}

void pt_check_cut_outputs(const struct pt_pack *pack)
{
    for (size_t i = 0; i < pack->tensors.count && pt_findings_ok(pack->findings); i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        if (tensor->codec != PT_CODEC_TRELLIS)
            continue;
        const struct pt_segment *segment = pt_segment_of_tensor(&pack->map, i);
        uint64_t end = (uint64_t)tensor->trellis.first_row + tensor->trellis.rows;
        if (end > tensor->shape.dims[0] && !(segment->params[0] & OUTPUT_SIGNS))
            check_output_scales(pack, tensor, segment->parts[OUTPUT_SCALES_PART],
                                end - tensor->shape.dims[0]);
    }
}

/* A linear layer that the converter left unquantised may be padded all the same. It must be one range, whose
 * end can go to the residue. */
static bool may_be_padded_plain(const struct pt_pack *pack, const struct pt_tensor *tensor,
                                const struct pt_segment *segment)
{
    return tensor->codec == PT_CODEC_PLAIN && pt_equal(pack->format, "exl3") &&
           pt_is_wide_float(tensor->type) && segment->layout == PT_LAYOUT_VERBATIM &&
           segment->part_count == 1 && segment->parts->size == pt_tensor_bytes(tensor) &&
           (pt_ends_with(tensor->name, ".bias")
                ? tensor->shape.rank == 1
                : tensor->shape.rank == 2 && pt_ends_with(tensor->name, ".weight"));
}

/* `range` is the segment's new one, and the tensor still has its stored shape. */
static void cut_plain(const struct pt_pack *pack, const struct pt_tensor *tensor, struct pt_shape own,
                      struct pt_segment *segment, struct pt_range *range)
{
    uint64_t stored_columns = own.rank == 2 ? tensor->shape.dims[1] : 1;
    uint64_t kept = own.dims[0] * stored_columns * pt_type_info(tensor->type)->block_bytes;
    if (own.rank == 2)
        check_cut_rows(pack, tensor,
                       (struct pt_range){range->file, range->offset + kept, range->size - kept});
    range->size = kept;
    segment->parts = range;
    if (own.rank == 2 && own.dims[1] < stored_columns) {
        segment->layout = PT_LAYOUT_PADDED_ROWS;
        segment->params[0] = stored_columns;
    }
}

bool pt_cut_padding(struct pt_pack *pack, const struct pt_tensor *tensor, struct pt_shape own)
{
    size_t index = pt_pack_index_of(pack, tensor);
    const struct pt_segment *segment = pt_segment_of_tensor(&pack->map, index);
    bool padded = tensor->shape.rank == own.rank &&
                  (tensor->codec == PT_CODEC_TRELLIS || may_be_padded_plain(pack, tensor, segment));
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
    if (tensor->codec == PT_CODEC_PLAIN)
        cut_plain(pack, tensor, own, &pack->map.segments.items[segment - pack->map.segments.items], range);
    for (size_t slice = pt_pack_slices(pack, tensor); slice > 0; slice--) {
        struct pt_tensor *entry = &pack->tensors.items[index + slice - 1];
        entry->shape = own;
        pt_shape_elements(own, &entry->elements);
    }
    return true;
}
