#include "pipeline/diff/elements.h"

bool pt_is_wide(const struct pt_tensor *tensor)
{
    return tensor->codec == PT_CODEC_PLAIN && pt_type_exceeds_float32(tensor->type);
}

long double pt_wide_value(const struct pt_tensor *tensor, const uint8_t *element)
{
    long double value = pt_exact_value(tensor->type, element);
    return tensor->plus_one ? value - 1 : value;
}

static bool load_byte(struct pt_value_reader *reader, uint64_t offset)
{
    const struct pt_piece *piece = reader->piece;
    if (piece && offset - piece->planes[0].offset < piece->planes[0].size)
        return true;
    size_t index = pt_pack_index_of(reader->pack, reader->tensor);
    const struct pt_segment *segment = pt_segment_of_tensor(&reader->pack->map, index);
    size_t place = index - segment->first_tensor;
    struct pt_stepping stepping;
    pt_plan_segment(reader->pack, segment, &stepping);
    struct pt_plane plane = pt_tensor_planes(reader->tensor).items[0];
    uint64_t step = offset / plane.block_bytes * plane.block_elements / stepping.elements[place];
    bool loaded = pt_slab_aim(&reader->slab, reader->pack, segment, &stepping, step) &&
                  pt_slab_load(&reader->slab, reader->pack);
    reader->piece = loaded ? &reader->slab.pieces[place] : NULL;
    return loaded;
}

bool pt_read_plane(struct pt_value_reader *reader, uint64_t offset, size_t size, uint8_t *bytes)
{
    for (size_t done = 0; done < size;) {
        if (!load_byte(reader, offset + done))
            return false;
        uint64_t within = offset + done - reader->piece->planes[0].offset;
        size_t taken = PT_MIN(size - done, reader->piece->planes[0].size - within);
        memcpy(bytes + done, reader->piece->planes[0].bytes + within, taken);
        done += taken;
    }
    return true;
}
