#include "pipeline/repair/zeros.h"

#include "base/bytes.h"
#include "base/text.h"

/* A run that lies within one block is too short to count. */
enum { BLOCK_BYTES = PT_SECTOR_BYTES / 2, MAX_RUNS = 1 << 16 };

struct scanner {
    struct pt_scan *scan;
    struct pt_findings *findings;
    uint64_t start; /* of the zeros that end what has been seen */
};

static bool end_run(struct scanner *scanner, uint64_t end, uint64_t least)
{
    pt_range_list *runs = &scanner->scan->runs;
    return end - scanner->start < least || runs->count == MAX_RUNS ||
           PT_PUSH(runs, scanner->findings,
                   (struct pt_range){.offset = scanner->start, .size = end - scanner->start});
}

static bool watch(void *context, uint64_t offset, const uint8_t *bytes, size_t size)
{
    struct scanner *scanner = context;
    for (size_t at = 0; at < size; at += BLOCK_BYTES) {
        size_t end = PT_MIN(at + BLOCK_BYTES, size);
        size_t first = at;
        if (!bytes[at] && pt_all_zero(bytes + at, end - at))
            continue;
        while (!bytes[first])
            first++;
        while (!bytes[end - 1])
            end--;
        if (!end_run(scanner, offset + first, PT_SECTOR_BYTES))
            return false;
        scanner->start = offset + end;
    }
    return true;
}

bool pt_scan_file(struct pt_scan *scan, const struct pt_file *file, const char *digest,
                  const struct pt_run *run, struct pt_findings *findings)
{
    struct scanner scanner = {scan, findings, 0};
    struct pt_sha_text found;
    scan->runs.count = 0;
    bool ok = pt_digest_file(file, (struct pt_digest_request){pt_is_blob_id(digest), run, watch, &scanner},
                             &found, findings) &&
              end_run(&scanner, file->size, 1);
    scan->matches = ok && pt_equal(found.text, digest);
    return ok;
}
