/* Patches: the source's bytes wherever a segment's padding is not what its layout would write. They are rare,
 * so the pass only notes which segments have any, and those are read once more. */
#include "formats/container/residue.h"

#include "base/cursor.h"
#include "formats/rows/digests.h"

enum {
    HEAD_BYTES = 16, /* u32 file, u32 size, u64 offset */
    MAX_PATCH_BYTES = 4096,
    FLUSH_BYTES = 1 << 16,
};

struct writer {
    const struct pt_pack *pack;
    const struct pt_sink *sink;
    uint64_t offset;
    struct pt_text pending;
    struct pt_leaf_stream written;
};

static bool flush(struct writer *writer)
{
    struct pt_text *pending = &writer->pending;
    bool ok = !pending->failed && pt_sink_write(writer->sink, writer->offset + writer->written.size,
                                                pending->data, pending->size, writer->pack->findings);
    pt_leaf_stream_add(&writer->written, pending->data, pending->size);
    pt_text_clear(pending);
    return ok;
}

static bool add_patch(void *context, struct pt_range range, const uint8_t *bytes)
{
    struct writer *writer = context;
    uint8_t head[HEAD_BYTES];
    pt_store_le(head, 4, range.file);
    pt_store_le(head + 4, 4, range.size);
    pt_store_le(head + 8, 8, range.offset);
    pt_text_append(&writer->pending, head, sizeof head);
    pt_text_append(&writer->pending, bytes, range.size);
    return writer->pending.size < FLUSH_BYTES || flush(writer);
}

/* A patch runs on over equal bytes where a new one would cost more. Layouts with padding have one run a part,
 * so what is adjacent in memory is adjacent in the file. */
static bool add_part_patches(struct writer *writer, const struct pt_slab *slab, unsigned part)
{
    const uint8_t *source = slab->parts[part];
    const uint8_t *repacked = slab->repacked[part];
    uint64_t size = slab->part_sizes[part];
    for (uint64_t start = 0; start < size; start++) {
        if (source[start] == repacked[start])
            continue;
        uint64_t last = start;
        for (uint64_t at = start; at < PT_MIN(size, start + MAX_PATCH_BYTES) && at <= last + HEAD_BYTES; at++)
            last = source[at] != repacked[at] ? at : last;
        struct pt_range range = {slab->segment->parts[part].file, pt_slab_file_offset(slab, part, start),
                                 last - start + 1};
        if (!add_patch(writer, range, source + start))
            return false;
        start = last;
    }
    return true;
}

static bool add_slab_patches(void *context, const struct pt_slab *slab)
{
    struct writer *writer = context;
    if (!pt_slab_load(slab, writer->pack))
        return false;
    pt_layout_ops(slab->segment->layout)->repack(slab, slab->repacked);
    for (unsigned part = 0; part < slab->segment->part_count; part++) {
        if (!add_part_patches(writer, slab, part))
            return false;
    }
    return true;
}

bool pt_patches_write(const struct pt_pack *pack, const struct pt_run *run,
                      const struct pt_container_contents *contents, const struct pt_sink *sink,
                      uint64_t offset, uint64_t *size)
{
    struct writer writer = {.pack = pack, .sink = sink, .offset = offset, .pending.findings = pack->findings};
    struct pt_run in_order = *run;
    in_order.threads = 1;
    bool ok = !pack->container || pt_patches_read(pack, add_patch, &writer);
    for (size_t i = 0; ok && i < contents->patched_count; i++)
        ok = pt_walk(pack, &in_order,
                     (struct pt_walk){&pack->map.segments.items[contents->patched[i]], 1, add_slab_patches,
                                      .context = &writer});
    ok = ok && flush(&writer);
    if (ok && writer.written.size > 0) {
        uint8_t digest[PT_DIGEST_BYTES];
        pt_digest_store(pt_leaf_stream_sum(&writer.written), digest);
        pt_text_append(&writer.pending, digest, sizeof digest);
        ok = flush(&writer);
    }
    *size = writer.written.size;
    pt_text_free(&writer.pending);
    return ok;
}

static bool check_digest(const struct pt_pack *pack, uint64_t start, uint64_t end)
{
    const struct pt_file *file = &pack->map.files.items[0];
    uint8_t recorded[PT_DIGEST_BYTES];
    struct pt_digest found;
    return pt_file_read(file, end, recorded, sizeof recorded, pack->findings) &&
           pt_file_leaf_sum(file, start, end - start, &found, pack->findings) &&
           (pt_digest_equal(found, pt_digest_load(recorded)) ||
            pt_fail(pack->findings, PT_DIGEST_MISMATCH, file->name, NULL,
                    "the patches, which hold the source's padding, are damaged"));
}

static bool lies_in_source(const struct pt_file_map *source, struct pt_range range)
{
    uint64_t end = 0;
    return range.file < source->files.count && pt_add(range.offset, range.size, &end) &&
           end <= source->files.items[range.file].size;
}

bool pt_patches_read(const struct pt_pack *pack, pt_patch_fn *take, void *context)
{
    struct pt_range entry = pack->container->patches;
    if (entry.size == 0)
        return true;
    uint64_t end = entry.offset + entry.size - PT_DIGEST_BYTES;
    if (!check_digest(pack, entry.offset, end))
        return false;
    struct pt_cursor cursor;
    pt_cursor_init(&cursor, &pack->map.files.items[0], pack->findings);
    pt_cursor_skip(&cursor, entry.offset, 1);
    while (cursor.position < end) {
        uint8_t bytes[MAX_PATCH_BYTES];
        struct pt_range range = {.file = (uint32_t)pt_cursor_number(&cursor, 4)};
        range.size = pt_cursor_number(&cursor, 4);
        range.offset = pt_cursor_number(&cursor, 8);
        pt_cursor_read(&cursor, bytes, PT_MIN(range.size, sizeof bytes));
        if (cursor.failed)
            return false;
        if (cursor.overrun || cursor.position > end || range.size > sizeof bytes ||
            !lies_in_source(&pack->container->source, range))
            return pt_fail(pack->findings, PT_BAD_CONTAINER, cursor.file->name, NULL,
                           "a patch does not fit its entry, or lies outside the source's files");
        if (take && !take(context, range, bytes))
            return false;
    }
    return true;
}
