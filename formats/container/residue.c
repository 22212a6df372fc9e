#include "formats/container/residue.h"

enum { BATCH_BYTES = 64 * PT_PAGE_BYTES };

struct reader {
    const struct pt_pack *pack;
    const struct pt_run *run;
    pt_residue_fn *take;
    void *context;
    uint64_t size;
    struct pt_range wanted; /* once a container's residue has passed its digest, no more than this is read */
    struct pt_leaf_stream stored;
    uint8_t batch[BATCH_BYTES];
};

uint64_t pt_ranges_bytes(const pt_range_list *ranges)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        if (!pt_add(bytes, ranges->items[i].size, &bytes))
            return UINT64_MAX;
    }
    return bytes;
}

static bool is_stored(const uint8_t *map, uint64_t page)
{
    return map[page / 8] >> page % 8 & 1;
}

uint64_t pt_residue_stored_bytes(const uint8_t *map, uint64_t residue_size)
{
    uint64_t bytes = 0;
    for (uint64_t page = 0; page < 8 * pt_residue_map_bytes(residue_size); page++) {
        if (!is_stored(map, page))
            continue;
        if (page * PT_PAGE_BYTES >= residue_size)
            return UINT64_MAX;
        bytes += PT_MIN(residue_size - page * PT_PAGE_BYTES, (uint64_t)PT_PAGE_BYTES);
    }
    return bytes;
}

/* Walks through ranges as if they lay end to end. */
struct range_cursor {
    const struct pt_range *range;
    uint64_t range_start;
};

/* The part of one range that holds up to `size` bytes from `offset`. Offsets must not go back. */
static struct pt_range range_at(struct range_cursor *cursor, uint64_t offset, uint64_t size)
{
    while (offset - cursor->range_start >= cursor->range->size)
        cursor->range_start += cursor->range++->size;
    uint64_t within = offset - cursor->range_start;
    return (struct pt_range){cursor->range->file, cursor->range->offset + within,
                             PT_MIN(size, cursor->range->size - within)};
}

static bool give(struct reader *reader, uint64_t offset, const uint8_t *bytes, size_t size)
{
    return size == 0 || !reader->take || reader->take(reader->context, offset, bytes, size);
}

static bool give_nonzero_pages(struct reader *reader, uint64_t offset, size_t size)
{
    size_t run = 0; /* where the pages that are not yet given start */
    for (size_t page = 0; page < size; page += PT_PAGE_BYTES) {
        size_t end = PT_MIN(page + PT_PAGE_BYTES, size);
        if (!pt_all_zero(reader->batch + page, end - page))
            continue;
        if (!give(reader, offset + run, reader->batch + run, page - run))
            return false;
        run = end;
    }
    return give(reader, offset + run, reader->batch + run, size - run);
}

static bool read_from_source(struct reader *reader, const pt_range_list *ranges)
{
    const struct pt_pack *pack = reader->pack;
    struct range_cursor cursor = {ranges->items, 0};
    for (uint64_t offset = 0; offset < reader->size; offset += BATCH_BYTES) {
        size_t size = PT_MIN(reader->size - offset, (uint64_t)BATCH_BYTES);
        for (size_t done = 0; done < size;) {
            struct pt_range range = range_at(&cursor, offset + done, size - done);
            if (!pt_file_read(&pack->map.files.items[range.file], range.offset, reader->batch + done,
                              range.size, pack->findings))
                return false;
            done += range.size;
        }
        if (!pt_run_progress(reader->run, offset, reader->size, pack->findings) ||
            !give_nonzero_pages(reader, offset, size))
            return false;
    }
    return true;
}

static bool read_from_container(struct reader *reader)
{
    const struct pt_pack *pack = reader->pack;
    struct pt_container *container = pack->container;
    const struct pt_file *file = &pack->map.files.items[0];
    bool in_part = container->residue_is_checked && reader->wanted.size < reader->size;
    uint64_t end = in_part ? reader->wanted.offset + reader->wanted.size : reader->size;
    uint64_t stored_at = container->stored_pages.offset;
    for (uint64_t offset = 0; offset < end;) {
        size_t size = 0;
        while (size < BATCH_BYTES && offset + size < reader->size &&
               is_stored(container->residue_map, (offset + size) / PT_PAGE_BYTES))
            size += PT_MIN(reader->size - offset - size, (uint64_t)PT_PAGE_BYTES);
        if (size > 0 && (!in_part || offset + size > reader->wanted.offset) &&
            (!pt_run_progress(reader->run, offset, reader->size, pack->findings) ||
             !pt_file_read(file, stored_at, reader->batch, size, pack->findings) ||
             !give(reader, offset, reader->batch, size)))
            return false;
        if (!in_part)
            pt_leaf_stream_add(&reader->stored, reader->batch, size);
        stored_at += size;
        offset += size ? size : PT_PAGE_BYTES;
    }
    container->residue_is_checked =
        in_part || pt_digest_equal(pt_leaf_stream_sum(&reader->stored), container->seal.residue);
    return container->residue_is_checked ||
           pt_fail(pack->findings, PT_DIGEST_MISMATCH, file->name, NULL,
                   "the residue, which holds the source's headers and side files, is damaged");
}

static bool read_residue(const struct pt_pack *pack, const pt_range_list *ranges, struct pt_range wanted,
                         const struct pt_run *run, pt_residue_fn *take, void *context)
{
    struct reader *reader = pt_alloc(pack->findings, 1, sizeof *reader);
    if (!reader)
        return false;
    reader->pack = pack;
    reader->run = run;
    reader->take = take;
    reader->context = context;
    reader->size = pt_ranges_bytes(ranges);
    reader->wanted = wanted;
    bool ok = pack->container ? read_from_container(reader) : read_from_source(reader, ranges);
    free(reader);
    return ok;
}

bool pt_residue_read(const struct pt_pack *pack, const pt_range_list *ranges, const struct pt_run *run,
                     pt_residue_fn *take, void *context)
{
    return read_residue(pack, ranges, (struct pt_range){.size = take ? UINT64_MAX : 0}, run, take, context);
}

bool pt_residue_is_intact(const struct pt_pack *pack)
{
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_pack view = *pack;
    view.findings = &quiet;
    bool is_intact = pt_residue_read(&view, &pack->container->residue, &(struct pt_run){0}, NULL, NULL);
    pt_pass_on_machine_faults(&quiet, pack->findings);
    pt_findings_free(&quiet);
    return is_intact;
}

struct scatter {
    struct range_cursor cursor;
    uint32_t first_file;
    size_t count;
    const struct pt_sink *sinks;
    struct pt_findings *findings;
};

static bool scatter_pages(void *context, uint64_t offset, const uint8_t *bytes, size_t size)
{
    struct scatter *scatter = context;
    for (size_t done = 0; done < size;) {
        struct pt_range range = range_at(&scatter->cursor, offset + done, size - done);
        bool wanted = range.file >= scatter->first_file && range.file - scatter->first_file < scatter->count;
        if (wanted && !pt_sink_write(&scatter->sinks[range.file - scatter->first_file], range.offset,
                                     bytes + done, range.size, scatter->findings))
            return false;
        done += range.size;
    }
    return true;
}

bool pt_residue_write(const struct pt_pack *pack, const struct pt_run *run, uint32_t first_file, size_t count,
                      const struct pt_sink *sinks)
{
    const pt_range_list *ranges = &pack->container->residue;
    struct scatter scatter = {{ranges->items, 0}, first_file, count, sinks, pack->findings};
    struct pt_range wanted = {0};
    for (size_t i = 0; i < ranges->count; i++) {
        const struct pt_range *range = &ranges->items[i];
        if (range->file < first_file)
            wanted.offset += range->size;
        else if (range->file - first_file < count)
            wanted.size += range->size;
    }
    return read_residue(pack, ranges, wanted, run, scatter_pages, &scatter);
}
