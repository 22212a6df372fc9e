#include "formats/rows/slab.h"
#include "base/window.h"
#include "formats/rows/codec.h"
#include "formats/rows/strided.h"

enum { CACHE_LINE = 64 };

static void aim_piece(struct pt_piece *piece, const struct pt_tensor *tensor, uint64_t first, uint64_t end)
{
    struct pt_planes planes = pt_tensor_planes(tensor);
    end = PT_MIN(end, pt_tensor_extent(tensor));
    piece->tensor = tensor;
    piece->first = first;
    piece->count = end - first;
    piece->plane_count = planes.count;
    for (unsigned i = 0; i < planes.count; i++) {
        const struct pt_plane *plane = &planes.items[i];
        bool shared = plane->block_elements == 0;
        piece->planes[i].offset = shared ? 0 : pt_plane_offset(plane, first);
        piece->planes[i].size = shared ? plane->size : pt_plane_offset(plane, end) - piece->planes[i].offset;
        piece->planes[i].repeated = shared && first > 0;
    }
}

static uint8_t *take(uint8_t *memory, size_t *used, size_t size)
{
    size_t at = *used;
    *used += pt_round_up(size, CACHE_LINE);
    return memory ? memory + at : NULL;
}

/* Divides `memory` among the buffers, and returns how much they need. */
static size_t place_buffers(struct pt_slab *slab, uint8_t *memory)
{
    bool relaid = pt_layout_ops(slab->segment->layout)->unpack != NULL;
    size_t used = 0;
    for (unsigned part = 0; part < slab->segment->part_count; part++) {
        slab->parts[part] = take(memory, &used, slab->part_sizes[part]);
        slab->repacked[part] = relaid ? take(memory, &used, slab->part_sizes[part]) : NULL;
    }
    for (unsigned index = 0; index < slab->segment->tensor_count; index++) {
        struct pt_piece *piece = &slab->pieces[index];
        for (unsigned i = 0; i < piece->plane_count; i++)
            piece->planes[i].bytes = relaid ? take(memory, &used, piece->planes[i].size) : slab->parts[i];
    }
    return used;
}

/* The bytes that the slab has of each of a part's runs. */
static uint64_t held_bytes(const struct pt_slab *slab, unsigned part)
{
    const struct pt_part_steps *steps = &slab->stepping.parts[part];
    return steps->bytes
               ? PT_MIN(slab->steps * steps->bytes, steps->run_bytes - slab->first_step * steps->bytes)
               : steps->run_bytes;
}

void pt_slab_outline(struct pt_slab *slab, const struct pt_pack *pack, const struct pt_segment *segment,
                     const struct pt_stepping *stepping, uint64_t first_step)
{
    slab->segment = segment;
    slab->stepping = *stepping;
    slab->first_step = first_step;
    slab->steps = PT_MIN(stepping->per_slab, stepping->count - first_step);
    for (unsigned part = 0; part < segment->part_count; part++)
        slab->part_sizes[part] = held_bytes(slab, part) * stepping->parts[part].runs;
    for (unsigned i = 0; i < segment->tensor_count; i++)
        aim_piece(&slab->pieces[i], &pack->tensors.items[segment->first_tensor + i],
                  first_step * stepping->elements[i], (first_step + slab->steps) * stepping->elements[i]);
}

bool pt_slab_give_memory(struct pt_slab *slab, struct pt_findings *findings)
{
    size_t needed = place_buffers(slab, NULL);
    if (needed > slab->capacity) {
        free(slab->memory);
        slab->memory = aligned_alloc(CACHE_LINE, needed);
        slab->capacity = slab->memory ? needed : 0;
        if (!slab->memory) {
            pt_report_no_memory(findings);
            return false;
        }
    }
    place_buffers(slab, slab->memory);
    return true;
}

void pt_slab_free(struct pt_slab *slab)
{
    free(slab->memory);
    *slab = (struct pt_slab){0};
}

/* Where the slab's byte `at` of a part lies, and how many more follow it in that file. */
static struct pt_range stretch_at(const struct pt_slab *slab, unsigned part, uint64_t at)
{
    const struct pt_part_steps *steps = &slab->stepping.parts[part];
    uint64_t held = held_bytes(slab, part);
    uint64_t size = slab->steps == slab->stepping.count ? slab->part_sizes[part] - at : held - at % held;
    return pt_segment_range(slab->segment, part,
                            at / held * steps->run_bytes + slab->first_step * steps->bytes + at % held, size);
}

uint64_t pt_slab_file_offset(const struct pt_slab *slab, unsigned part, uint64_t at)
{
    return stretch_at(slab, part, at).offset;
}

uint64_t pt_thin_runs(const struct pt_tensor *tensor, const struct pt_stepping *stepping, unsigned part)
{
    uint64_t groups = stepping->parts[PT_PLANE_SCALES].runs;
    if (!stepping->parts[part].bytes)
        return 1;
    if (tensor->codec != PT_CODEC_AFFINE || tensor->affine.shuffled || groups < 2)
        return 0;
    /* The last group may be shorter than the others. */
    return part == PT_PLANE_CODES ? pt_divide_up(stepping->parts[part].runs, groups - 1) : 1;
}

/* A walk has expected its slabs' bytes, but only once those that each slab needs. */
static bool read_stretch(const struct pt_slab *slab, const struct pt_pack *pack, unsigned part, uint64_t at,
                         struct pt_range stretch)
{
    const struct pt_file *file = &pack->map.files.items[stretch.file];
    uint8_t *bytes = slab->parts[part] + at;
    if (!pt_file_is_fetched(file) ||
        (slab->view && (slab->stepping.parts[part].bytes || slab->first_step == 0)))
        return pt_view_read(part == 0 || !pt_file_is_fetched(file) ? slab->view : NULL, file, stretch.offset,
                            bytes, stretch.size, pack->findings);
    const struct pt_range *whole = &slab->segment->parts[part];
    /* One request for each of its runs would take longer than fetching them whole. */
    bool crosses = slab->stepping.parts[part].runs > 1;
    bool reads_on = (slab->reads_on || crosses) && !slab->segment->shard_count;
    return pt_file_peek(file, stretch.offset, bytes, stretch.size, reads_on ? whole->offset + whole->size : 0,
                        pack->findings);
}

bool pt_slab_load(const struct pt_slab *slab, const struct pt_pack *pack)
{
    if (slab->segment->strides)
        return pt_read_strided(pack, slab->segment, slab->first_step * slab->stepping.parts[0].bytes,
                               slab->part_sizes[0], slab->parts[0]);
    for (unsigned part = 0; part < slab->segment->part_count; part++) {
        uint64_t size = slab->part_sizes[part];
        if (slab->is_thin) {
            memset(slab->parts[part], 0, size);
            size = held_bytes(slab, part) * pt_thin_runs(slab->pieces[0].tensor, &slab->stepping, part);
        }
        for (uint64_t at = 0; at < size;) {
            struct pt_range stretch = stretch_at(slab, part, at);
            stretch.size = PT_MIN(stretch.size, size - at);
            if (!read_stretch(slab, pack, part, at, stretch))
                return false;
            at += stretch.size;
        }
    }
    const struct pt_layout_ops *layout = pt_layout_ops(slab->segment->layout);
    if (layout->unpack)
        layout->unpack(slab);
    const struct pt_value_codec *codec = pt_value_codec(slab->pieces[0].tensor);
    return !codec->check_planes || codec->check_planes(&slab->pieces[0], pack);
}

bool pt_slab_load_planes(const struct pt_slab *slab, const struct pt_pack *pack)
{
    for (const struct pt_piece *piece = slab->pieces; piece < slab->pieces + slab->segment->tensor_count;
         piece++) {
        const struct pt_segment *stored =
            pt_segment_of_tensor(&pack->map, pt_pack_index_of(pack, piece->tensor));
        for (unsigned i = 0; i < piece->plane_count; i++) {
            if (!pt_file_peek(&pack->map.files.items[0], stored->parts[i].offset + piece->planes[i].offset,
                              piece->planes[i].bytes, piece->planes[i].size,
                              stored->parts[i].offset + stored->parts[i].size, pack->findings))
                return false;
        }
    }
    return true;
}

bool pt_slab_rebuild(const struct pt_slab *slab, const struct pt_pack *pack)
{
    const struct pt_layout_ops *layout = pt_layout_ops(slab->segment->layout);
    if (!pt_slab_load_planes(slab, pack))
        return false;
    if (layout->repack)
        layout->repack(slab, slab->parts);
    return true;
}

bool pt_slab_store(const struct pt_slab *slab, const struct pt_sink *sinks, struct pt_findings *findings)
{
    for (unsigned part = 0; part < slab->segment->part_count; part++) {
        for (uint64_t at = 0; at < slab->part_sizes[part];) {
            struct pt_range stretch = stretch_at(slab, part, at);
            if (!pt_sink_write(&sinks[stretch.file], stretch.offset, slab->parts[part] + at, stretch.size,
                               findings))
                return false;
            at += stretch.size;
        }
    }
    return true;
}
