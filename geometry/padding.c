#include "geometry/padding.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "geometry/codecs/codec.h"

#define CHECK_CONFIG "Check that config.json is the model's own: its sizes decide what is cut."

enum { READ_BYTES = 16384, PROBED_ROWS = 16 };
/* Of a trellis's segment: a part, and a bit of its parameter. */
enum { OUTPUT_SCALES_PART = 2, OUTPUT_SIGNS = 2 };

bool pt_check_cut_bytes(const struct pt_pack *pack, const struct pt_tensor *tensor, struct pt_range cut)
{
    const struct pt_file *file = &pack->map.files.items[cut.file];
    for (uint64_t at = 0; at < cut.size && pt_findings_ok(pack->findings); at += READ_BYTES) {
        uint8_t bytes[READ_BYTES];
        size_t size = PT_MIN(cut.size - at, sizeof bytes);
        if (pt_file_read(file, cut.offset + at, bytes, size, pack->findings) && !pt_all_zero(bytes, size))
            return pt_fail_advised(pack->findings, PT_SIZE_UNCONFIRMED, CHECK_CONFIG, file->name,
                                   tensor->name,
                                   "is cut to the config's size, but what is cut off is not zeros");
    }
    return true;
}

struct cut_outputs {
    uint64_t count; /* 0 if there are none, or they have no scales */
    uint64_t live;  /* up to the last whose scale is not 0 */
};

static struct cut_outputs read_cut_outputs(const struct pt_pack *pack, size_t index)
{
    const struct pt_tensor *tensor = &pack->tensors.items[index];
    if (tensor->codec != PT_CODEC_TRELLIS)
        return (struct cut_outputs){0};
    const struct pt_segment *segment = pt_segment_of_tensor(&pack->map, index);
    uint64_t end = (uint64_t)tensor->trellis.first_row + tensor->trellis.rows;
    uint64_t count = end - PT_MIN(end, tensor->shape.dims[0]);
    struct pt_range scales = segment->parts[OUTPUT_SCALES_PART];
    uint8_t bytes[2 * PT_TRELLIS_SIDE];
    if (count == 0 || (segment->params[0] & OUTPUT_SIGNS) ||
        !pt_file_read(&pack->map.files.items[scales.file], scales.offset + scales.size - 2 * count, bytes,
                      2 * count, pack->findings))
        return (struct cut_outputs){0};
    uint64_t live = count;
    while (live > 0 && (pt_load_le(bytes + 2 * (live - 1), 2) & 0x7FFF) == 0)
        live--;
    return (struct cut_outputs){count, live};
}

/* Newer converters give a padded output the scale 0, and older ones do not. One such 0 shows which made the
 * pack. */
void pt_check_cut_outputs(const struct pt_pack *pack)
{
    bool marks_padding = false;
    for (size_t i = 0; i < pack->tensors.count && !marks_padding && pt_findings_ok(pack->findings); i++) {
        struct cut_outputs cut = read_cut_outputs(pack, i);
        marks_padding = cut.live < cut.count;
    }
    for (size_t i = 0; i < pack->tensors.count && marks_padding && pt_findings_ok(pack->findings); i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        uint64_t live = read_cut_outputs(pack, i).live;
        if (live > 0)
            pt_report_advised(pack->findings, PT_SIZE_UNCONFIRMED, CHECK_CONFIG,
                              pt_pack_file_of(pack, tensor), tensor->name,
                              "is cut to the config's %" PRIu64 " outputs, but its scales show %" PRIu64,
                              tensor->shape.dims[0], tensor->shape.dims[0] + live);
    }
}

/* A linear layer that the converter left unquantised may be padded all the same. It must be one range, whose
 * end can go to the residue. */
static bool may_be_padded_plain(const struct pt_tensor *tensor, const struct pt_segment *segment)
{
    return tensor->codec == PT_CODEC_PLAIN && pt_is_wide_float(tensor->type) &&
           segment->layout == PT_LAYOUT_VERBATIM && !segment->strides && segment->part_count == 1 &&
           segment->parts->size == pt_tensor_bytes(tensor) &&
           (pt_ends_with(tensor->name, ".bias")
                ? tensor->shape.rank == 1
                : tensor->shape.rank == 2 && pt_ends_with(tensor->name, ".weight"));
}

/* `range` is the segment's new one, and the tensor still has its stored shape. */
static void cut_plain(const struct pt_pack *pack, const struct pt_tensor *tensor, struct pt_shape own,
                      struct pt_segment *segment, struct pt_range *range)
{
    uint64_t stored_columns = own.rank == 2 ? tensor->shape.dims[1] : 1;
    uint64_t width = pt_type_info(tensor->type)->block_bytes;
    uint64_t row = stored_columns * width;
    uint64_t own_row = own.rank == 2 ? own.dims[1] * width : row;
    uint64_t kept = own.dims[0] * row;
    bool clean = pt_check_cut_bytes(pack, tensor,
                                    (struct pt_range){range->file, range->offset + kept, range->size - kept});
    /* Real columns show in any row. The pass looks at the padding of all. */
    for (uint64_t i = 0; clean && i < PT_MIN(own.dims[0], (uint64_t)PROBED_ROWS); i++)
        clean = pt_check_cut_bytes(
            pack, tensor, (struct pt_range){range->file, range->offset + i * row + own_row, row - own_row});
    range->size = kept;
    segment->parts = range;
    if (own_row < row) {
        segment->layout = PT_LAYOUT_PADDED_ROWS;
        segment->params[0] = stored_columns;
    }
}

bool pt_cut_padding(struct pt_pack *pack, const struct pt_tensor *tensor, struct pt_shape own)
{
    size_t index = pt_pack_index_of(pack, tensor);
    const struct pt_segment *segment = pt_segment_of_tensor(&pack->map, index);
    bool padded = tensor->shape.rank == own.rank &&
                  (tensor->codec == PT_CODEC_TRELLIS || may_be_padded_plain(tensor, segment));
    for (unsigned axis = 0; padded && axis < own.rank; axis++) {
        uint64_t size = tensor->shape.dims[axis];
        /* The reader may have cut a trellis to the size that its name has in Llama. */
        uint64_t stored = tensor->codec == PT_CODEC_TRELLIS ? pt_round_up(size, PT_TRELLIS_SIDE) : size;
        padded = own.dims[axis] > 0 &&
                 (size == own.dims[axis] || stored == pt_round_up(own.dims[axis], PT_TRELLIS_SIDE));
    }
    struct pt_range *range = padded && pt_shape_copy(&own, own, &pack->arena)
                                 ? pt_arena_copy(&pack->arena, segment->parts, 1, sizeof *range)
                                 : NULL;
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
