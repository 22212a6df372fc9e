#include "formats/safetensors/limits.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "formats/safetensors/header.h"

#define MAX_BYTES_OF_ALL_HEADERS UINT64_C(250000000)

/* Headers within all of these are read at once, in about 200 MiB at most. Each tensor has two lists. */
enum { MODEST_HEADER_BYTES = 4 << 20, MODEST_BYTES_OF_ALL = 64 << 20, MODEST_LISTS = 2 * 500000 };

struct census {
    struct pt_findings *findings;
    uint64_t bytes, largest, lists, tensors;
};

typedef bool visit_fn(struct census *census, const struct pt_file *file, uint64_t header_bytes);

static bool add_bytes(struct census *census, const struct pt_file *file, uint64_t header_bytes)
{
    census->bytes += header_bytes;
    census->largest = PT_MAX(census->largest, header_bytes);
    return census->bytes <= MAX_BYTES_OF_ALL_HEADERS ||
           pt_fail(census->findings, PT_LIMIT_EXCEEDED, file->name, NULL,
                   "takes the pack's headers past %" PRIu64 " bytes in all", MAX_BYTES_OF_ALL_HEADERS);
}

/* Counting brackets is over ten times as fast as a scan. */
static bool add_lists(struct census *census, const struct pt_file *file, uint64_t header_bytes)
{
    char block[32 << 10];
    for (uint64_t at = 0; at < header_bytes; at += sizeof block) {
        size_t size = PT_MIN(header_bytes - at, sizeof block);
        if (!pt_file_read(file, sizeof(uint64_t) + at, block, size, census->findings))
            return false;
        uint16_t lists = 0;
        for (size_t i = 0; i < size; i++)
            lists = (uint16_t)(lists + (block[i] == '['));
        census->lists += lists;
    }
    return true;
}

static bool add_tensors(struct census *census, const struct pt_file *file, uint64_t header_bytes)
{
    return header_bytes == 0 || pt_safetensors_count_entries(file, &census->tensors, census->findings);
}

/* Passes over the files that have no header to read. */
static bool visit_headers(const struct pt_folder *folder, const pt_name_list *names, visit_fn *visit,
                          struct census *census)
{
    bool ok = true;
    for (size_t i = 0; ok && i < names->count; i++) {
        struct pt_entry entry = pt_folder_look(folder, names->items[i]);
        uint8_t prefix[sizeof(uint64_t)];
        if (entry.kind != PT_ENTRY_FILE || entry.size < sizeof prefix)
            continue;
        struct pt_findings quiet = PT_FINDINGS_INIT;
        struct pt_file file = {.fd = -1};
        if (pt_folder_open_file(folder, names->items[i], &file, &quiet) &&
            pt_file_read(&file, 0, prefix, sizeof prefix, &quiet)) {
            uint64_t length = pt_load_le(prefix, sizeof prefix);
            ok = length > PT_MIN(file.size - sizeof prefix, PT_MAX_HEADER_BYTES) ||
                 visit(census, &file, length);
        }
        pt_file_close(&file);
        pt_findings_free(&quiet);
    }
    return ok;
}

bool pt_safetensors_check_limits(const struct pt_folder *folder, const pt_name_list *names,
                                 struct pt_findings *findings)
{
    struct census census = {.findings = findings};
    if (!visit_headers(folder, names, add_bytes, &census))
        return false;
    if (census.bytes <= MODEST_HEADER_BYTES)
        return true;
    bool may_be_modest = census.largest <= MODEST_HEADER_BYTES && census.bytes <= MODEST_BYTES_OF_ALL;
    if (may_be_modest && !visit_headers(folder, names, add_lists, &census))
        return false;
    return (may_be_modest && census.lists <= MODEST_LISTS) ||
           visit_headers(folder, names, add_tensors, &census);
}
