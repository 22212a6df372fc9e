#include <inttypes.h>
#include <stdio.h>

#include "formats/container/residue.h"
#include "formats/safetensors/header.h"

#define LARGE_PLANE_BYTES (64 * PT_KIB)
/* Enough for the five reserved entries, whose sizes are known only at the end. */
enum { RESERVED_ENTRIES_ROOM = 640 };

struct pt_container_writer {
    const struct pt_pack *pack;
    const struct pt_sink *sink;
    struct pt_json_writer header; /* with room for its length in front */
    struct pt_text scratch;
    uint64_t data_start;
    uint64_t end; /* of the entries so far, from the start of the data */
    uint64_t padding_entries;
    uint64_t *plane_offsets; /* by plane number, from the start of the data */

    pt_range_list residue;
    uint8_t *residue_map;
    struct pt_leaf_stream stored_residue;
};

static uint64_t add_bytes_entry(struct pt_container_writer *writer, const char *name, uint64_t size)
{
    uint64_t begin = writer->end;
    pt_safetensors_write_entry(&writer->header, name, PT_U8, (struct pt_shape){1, &size}, begin, size);
    writer->end += size;
    return begin;
}

/* Planes are stored in the order of these groups, which needs the least padding. */
enum group { WHOLE_PAGES, LARGE, ALIGNED_8, ALIGNED_4, ALIGNED_2, UNALIGNED, GROUP_COUNT };

static enum group group_of(const struct pt_plane *plane)
{
    if (plane->size % PT_PAGE_BYTES == 0)
        return WHOLE_PAGES;
    if (plane->size >= LARGE_PLANE_BYTES)
        return LARGE;
    unsigned width = pt_type_info(plane->type)->block_bytes;
    return width == 8 ? ALIGNED_8 : width == 4 ? ALIGNED_4 : width == 2 ? ALIGNED_2 : UNALIGNED;
}

static void place_plane(struct pt_container_writer *writer, const struct pt_tensor *tensor,
                        const struct pt_plane *plane, uint32_t number)
{
    static const uint64_t alignments[GROUP_COUNT] = {PT_PAGE_BYTES, PT_PAGE_BYTES, 8, 4, 2, 1};
    uint64_t padding = pt_round_up(writer->end, alignments[group_of(plane)]) - writer->end;
    if (padding > 0) { /* safetensors allows no holes */
        char name[sizeof PT_PADDING_PREFIX + 20];
        snprintf(name, sizeof name, PT_PADDING_PREFIX "%" PRIu64, writer->padding_entries++);
        add_bytes_entry(writer, name, padding);
    }
    struct pt_plane_entry entry;
    pt_plane_entry(tensor, plane, &writer->scratch, &entry);
    pt_safetensors_write_entry(&writer->header, entry.name, plane->type, entry.shape, writer->end,
                               plane->size);
    writer->plane_offsets[number] = writer->end;
    writer->end += plane->size;
}

static bool place_planes(struct pt_container_writer *writer)
{
    const struct pt_pack *pack = writer->pack;
    pt_text_add(&writer->header.text,
                "LENGTH.." PT_HEADER_START PT_CONTAINER_VERSION "\",\"format\":\"pt\"}");
    writer->header.needs_comma = true;
    for (enum group group = 0; group < GROUP_COUNT; group++) {
        for (size_t index = 0; index < pack->tensors.count; index++) {
            const struct pt_tensor *tensor = &pack->tensors.items[index];
            struct pt_planes planes = pt_tensor_planes(tensor);
            for (unsigned i = 0; i < planes.count; i++) {
                if (group_of(&planes.items[i]) == group)
                    place_plane(writer, tensor, &planes.items[i], tensor->first_plane + i);
            }
        }
    }
    writer->data_start = pt_round_up(writer->header.text.size + RESERVED_ENTRIES_ROOM, PT_PAGE_BYTES);
    if (writer->data_start - 8 > PT_MAX_HEADER_BYTES)
        return pt_fail(pack->findings, PT_LIMIT_EXCEEDED, writer->sink->name, NULL,
                       "would need a header of %" PRIu64 " bytes, and safetensors allows %" PRIu64,
                       writer->data_start - 8, PT_MAX_HEADER_BYTES);
    return !writer->header.text.failed && !writer->scratch.failed;
}

static bool check_file_names(const struct pt_pack *pack)
{
    const struct pt_file_map *source = pt_source_map(pack);
    bool ok = true;
    for (size_t i = 0; i < source->files.count; i++) {
        const char *name = source->files.items[i].name;
        if (!pt_is_utf8(name, strlen(name)))
            ok = pt_fail(pack->findings, PT_LIMIT_EXCEEDED, name, NULL,
                         "has a name that is not UTF-8, which a container cannot record; rename the file");
    }
    return ok;
}

/* Less the manifest and the patches, which are small, and as if no page of the residue were all zeros. */
static bool check_space(const struct pt_container_writer *writer)
{
    const struct pt_pack *pack = writer->pack;
    uint64_t residue =
        pack->container ? pack->container->stored_pages.size : pt_ranges_bytes(&writer->residue);
    return pt_sink_check_space(
        writer->sink, writer->data_start + writer->end + residue + pt_digests_entry_bytes(pack->plane_count),
        pack->findings);
}

struct pt_container_writer *pt_container_begin(const struct pt_pack *pack, const struct pt_sink *sink)
{
    struct pt_container_writer *writer = pt_alloc(pack->findings, 1, sizeof *writer);
    if (!writer)
        return NULL;
    writer->pack = pack;
    writer->sink = sink;
    writer->header.text.findings = writer->scratch.findings = pack->findings;
    writer->plane_offsets = pt_alloc(pack->findings, pack->plane_count, sizeof *writer->plane_offsets);
    if (writer->plane_offsets && check_file_names(pack) && place_planes(writer) &&
        pt_file_map_residue(pt_source_map(pack), &writer->residue, PT_BAD_OFFSET, pack->findings) &&
        check_space(writer))
        return writer;
    pt_container_writer_free(writer);
    return NULL;
}

static bool write_data(const struct pt_container_writer *writer, uint64_t offset, const void *bytes,
                       size_t size)
{
    return pt_sink_write(writer->sink, writer->data_start + offset, bytes, size, writer->pack->findings);
}

static bool write_planes(const struct pt_container_writer *writer, const struct pt_slab *slab, unsigned first,
                         unsigned most)
{
    for (unsigned index = 0; index < slab->segment->tensor_count; index++) {
        const struct pt_piece *piece = &slab->pieces[index];
        for (unsigned i = first; i < PT_MIN(piece->plane_count, most); i++) {
            if (!piece->planes[i].repeated &&
                !write_data(writer,
                            writer->plane_offsets[piece->tensor->first_plane + i] + piece->planes[i].offset,
                            piece->planes[i].bytes, piece->planes[i].size))
                return false;
        }
    }
    return true;
}

/* Linux lets one thread write to a file at a time. The codes go last, so that a thread's short writes do not
 * each queue behind another's long one. */
bool pt_container_write_slab(void *context, const struct pt_slab *slab)
{
    return write_planes(context, slab, PT_PLANE_SCALES, PT_MAX_PLANES) &&
           write_planes(context, slab, PT_PLANE_CODES, PT_PLANE_SCALES);
}

static bool write_entry(struct pt_container_writer *writer, const char *name, const void *bytes, size_t size,
                        struct pt_digest *digest)
{
    *digest = pt_leaf_sum(bytes, size, 0);
    return write_data(writer, add_bytes_entry(writer, name, size), bytes, size);
}

static bool write_manifest(struct pt_container_writer *writer, struct pt_seal *seal)
{
    struct pt_text manifest = {.findings = writer->pack->findings};
    bool ok = pt_manifest_write(writer->pack, &manifest) &&
              write_entry(writer, PT_MANIFEST_ENTRY, manifest.data, manifest.size, &seal->manifest);
    pt_text_free(&manifest);
    return ok;
}

static bool store_pages(void *context, uint64_t offset, const uint8_t *bytes, size_t size)
{
    struct pt_container_writer *writer = context;
    for (uint64_t page = offset / PT_PAGE_BYTES; page * PT_PAGE_BYTES < offset + size; page++)
        writer->residue_map[page / 8] |= (uint8_t)(1U << page % 8);
    uint64_t at = writer->end + writer->stored_residue.size;
    pt_leaf_stream_add(&writer->stored_residue, bytes, size);
    return write_data(writer, at, bytes, size);
}

static bool write_residue(struct pt_container_writer *writer, const struct pt_run *run, struct pt_seal *seal)
{
    size_t map_size = pt_residue_map_bytes(pt_ranges_bytes(&writer->residue));
    writer->residue_map = pt_alloc(writer->pack->findings, map_size, 1);
    if (!writer->residue_map || !pt_residue_read(writer->pack, &writer->residue, run, store_pages, writer))
        return false;
    add_bytes_entry(writer, PT_RESIDUE_ENTRY, writer->stored_residue.size);
    seal->residue = pt_leaf_stream_sum(&writer->stored_residue);
    return write_entry(writer, PT_RESIDUE_MAP_ENTRY, writer->residue_map, map_size, &seal->residue_map);
}

static bool write_patches(struct pt_container_writer *writer, const struct pt_run *run,
                          const struct pt_container_contents *contents)
{
    uint64_t size = 0;
    if (!pt_patches_write(writer->pack, run, contents, writer->sink, writer->data_start + writer->end, &size))
        return false;
    if (size > 0)
        add_bytes_entry(writer, PT_PATCHES_ENTRY, size);
    return true;
}

static bool write_header(struct pt_container_writer *writer, struct pt_seal *seal)
{
    struct pt_text *text = &writer->header.text;
    pt_json_close_object(&writer->header);
    pt_text_format(text, "%*s", (int)(writer->data_start - text->size), "");
    if (text->failed)
        return false;
    pt_store_le((uint8_t *)text->data, 8, text->size - 8);
    seal->header = pt_leaf_sum((const uint8_t *)text->data, text->size, 0);
    return pt_sink_write(writer->sink, 0, text->data, text->size, writer->pack->findings);
}

static bool write_digests(const struct pt_container_writer *writer, uint64_t offset,
                          const struct pt_digest *planes, const struct pt_seal *seal)
{
    size_t count = writer->pack->plane_count;
    size_t size = pt_digests_entry_bytes(count);
    uint8_t *table = pt_alloc(writer->pack->findings, size, 1);
    if (!table)
        return false;
    for (size_t i = 0; i < count; i++)
        pt_digest_store(planes[i], table + i * PT_DIGEST_BYTES);
    pt_seal_store(seal, table + count * PT_DIGEST_BYTES);
    size_t covered = size - PT_END_MAGIC_BYTES - PT_DIGEST_BYTES;
    pt_digest_store(pt_leaf_sum(table, covered, 0), table + covered);
    memcpy(table + size - PT_END_MAGIC_BYTES, (const void *)PT_END_MAGIC, PT_END_MAGIC_BYTES);
    bool ok = write_data(writer, offset, table, size);
    free(table);
    return ok;
}

bool pt_container_finish(struct pt_container_writer *writer, const struct pt_run *run,
                         const struct pt_container_contents *contents, uint64_t *size)
{
    struct pt_seal seal = {.content_id = contents->content_id, .side_digest = contents->side_digest};
    if (!write_manifest(writer, &seal) || !write_residue(writer, run, &seal) ||
        !write_patches(writer, run, contents))
        return false;
    uint64_t digests =
        add_bytes_entry(writer, PT_DIGESTS_ENTRY, pt_digests_entry_bytes(writer->pack->plane_count));
    *size = writer->data_start + writer->end;
    return write_header(writer, &seal) && write_digests(writer, digests, contents->plane_digests, &seal);
}

void pt_container_writer_free(struct pt_container_writer *writer)
{
    if (!writer)
        return;
    pt_text_free(&writer->header.text);
    pt_text_free(&writer->scratch);
    free(writer->plane_offsets);
    free(writer->residue.items);
    free(writer->residue_map);
    free(writer);
}
