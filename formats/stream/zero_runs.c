#include "formats/stream/zero_runs.h"

#include <inttypes.h>

enum {
    PROBE_BYTES = 64,
    PROBE_SPACING = 16384,
    PAGE = 4096, /* a run within one is not looked for */
    SLACK = 16,  /* the weights beside a run may begin or end with zero bytes */
};

bool pt_may_hold_zero_run(const struct pt_slab *slab)
{
    for (unsigned part = 0; part < slab->segment->part_count; part++) {
        /* The slab has a stretch of each of the part's runs, and those lie apart in the file. */
        uint64_t size = slab->part_sizes[part];
        uint64_t stretch = size ? size / slab->stepping.parts[part].runs : 0;
        for (uint64_t start = 0; stretch && start < size; start += stretch) {
            for (uint64_t at = 0; at < stretch; at += PROBE_SPACING) {
                if (pt_all_zero(slab->parts[part] + start + at, PT_MIN(stretch - at, (uint64_t)PROBE_BYTES)))
                    return true;
            }
        }
    }
    return false;
}

struct scan {
    uint64_t part_size;
    uint64_t row_bytes; /* if whole rows may be zero, else 0 */
    uint64_t start;     /* of the zeros that the bytes so far end with */
    uint64_t longest_start, longest;
};

static bool is_vocabulary(const struct pt_tensor *tensor)
{
    static const char *const words[] = {"embed", "embd", "wte", "lm_head"};
    for (size_t i = 0; i < PT_COUNT(words); i++) {
        if (strstr(tensor->name, words[i]))
            return true;
    }
    return pt_is_one_of(tensor->name,
                        (const char *[]){"output.weight", "head.weight", "shared.weight", NULL});
}

/* The rows that pad a vocabulary, and those of unused tokens, are often zero. Damage does not keep to rows.
 */
static bool is_unused_rows(const struct scan *scan, uint64_t end)
{
    return scan->row_bytes && (scan->start + SLACK) % scan->row_bytes <= SLACK &&
           end % scan->row_bytes <= SLACK && end - scan->start <= scan->part_size / 2 + SLACK;
}

static void end_run(struct scan *scan, uint64_t end)
{
    if (end - scan->start > scan->longest && !is_unused_rows(scan, end)) {
        scan->longest_start = scan->start;
        scan->longest = end - scan->start;
    }
}

static void scan_page(struct scan *scan, const uint8_t *bytes, size_t size, uint64_t offset)
{
    if (pt_all_zero(bytes, size))
        return;
    size_t first = 0;
    while (bytes[first] == 0)
        first++;
    while (bytes[size - 1] == 0)
        size--;
    end_run(scan, offset + first);
    scan->start = offset + size;
}

static bool scan_part(const struct pt_pack *pack, const struct pt_segment *segment, unsigned part,
                      const struct pt_run *run, struct scan *scan)
{
    uint8_t *buffer = pt_alloc(pack->findings, PT_SLAB_BYTES, 1);
    bool ok = buffer != NULL;
    for (uint64_t at = 0; ok && at < scan->part_size;) {
        struct pt_range range =
            pt_segment_range(segment, part, at, PT_MIN(scan->part_size - at, PT_SLAB_BYTES));
        ok = pt_run_progress(run, at, scan->part_size, pack->findings) &&
             pt_file_read(&pack->map.files.items[range.file], range.offset, buffer, range.size,
                          pack->findings);
        for (uint64_t done = 0; ok && done < range.size; done += PAGE)
            scan_page(scan, buffer + done, PT_MIN(range.size - done, (uint64_t)PAGE), at + done);
        at += range.size;
    }
    end_run(scan, scan->part_size);
    free(buffer);
    return ok;
}

static bool is_vouched_for(const struct pt_origin_check *origin, uint32_t file)
{
    return origin->files && origin->files[file].status == PT_FILE_MATCHED;
}

bool pt_check_zero_runs(const struct pt_pack *pack, const struct pt_segment *segment,
                        const struct pt_run *run, const struct pt_origin_check *origin, uint64_t *found)
{
    const struct pt_tensor *tensor = &pack->tensors.items[segment->first_tensor];
    for (unsigned part = 0; part < segment->part_count; part++) {
        struct scan scan = {.part_size = segment->parts[part].size};
        if (scan.part_size < PT_LONG_ZERO_RUN ||
            (!segment->shards && is_vouched_for(origin, segment->parts[part].file)))
            continue;
        if (is_vocabulary(tensor) && scan.part_size % tensor->shape.dims[0] == 0)
            scan.row_bytes = scan.part_size / tensor->shape.dims[0];
        if (!scan_part(pack, segment, part, run, &scan))
            return false;
        /* Zero points, a group index or a bias may be nothing but zeros. */
        if (scan.longest < PT_LONG_ZERO_RUN || (part > 0 && scan.longest == scan.part_size))
            continue;
        struct pt_range place = pt_segment_range(segment, part, scan.longest_start, 1);
        if (is_vouched_for(origin, place.file))
            continue;
        ++*found;
        pt_report(pack->findings, PT_ZERO_RUN, pack->map.files.items[place.file].name, tensor->name,
                  "has %" PRIu64 " zero bytes in a row, from byte %" PRIu64 " of the file", scan.longest,
                  place.offset);
        break;
    }
    return true;
}
