#include "pipeline/prove/checksums.h"

#include <inttypes.h>
#include <zlib.h>

struct pt_checksummer pt_begin_checksums(const struct pt_pack *pack, size_t file)
{
    struct pt_checksummer summer = {0};
    for (size_t i = 0; i < pack->checksums.count; i++) {
        struct pt_checksum *checksum = &pack->checksums.items[i];
        if (checksum->range.file != file)
            continue;
        summer.next = summer.next ? summer.next : checksum;
        summer.end = checksum + 1;
    }
    return summer;
}

void pt_add_to_checksums(struct pt_checksummer *summer, const uint8_t *bytes, size_t size)
{
    uint64_t start = summer->position;
    summer->position += size;
    for (; summer->next != summer->end && summer->next->range.offset < summer->position; summer->next++) {
        struct pt_range range = summer->next->range;
        uint64_t first = PT_MAX(range.offset, start);
        uint64_t end = PT_MIN(range.offset + range.size, summer->position);
        summer->crc = (uint32_t)crc32_z(summer->crc, bytes + (first - start), end - first);
        if (end < range.offset + range.size)
            return;
        summer->next->found = summer->crc;
        summer->crc = 0;
    }
}

static bool starts_in(const struct pt_segment *segment, struct pt_range range)
{
    for (size_t i = 0; i < pt_segment_range_count(segment); i++) {
        struct pt_range part = pt_segment_nth_range(segment, i);
        if (part.file == range.file && part.offset - range.offset < range.size)
            return true;
    }
    return false;
}

static void report(const struct pt_pack *pack, const struct pt_checksum *checksum)
{
    if (checksum->found == checksum->stated)
        return;
    const char *tensor = NULL;
    size_t count = 0;
    for (size_t i = 0; i < pack->map.segments.count; i++) {
        const struct pt_segment *segment = &pack->map.segments.items[i];
        if (starts_in(segment, checksum->range) && count++ == 0)
            tensor = pack->tensors.items[segment->first_tensor].name;
    }
    pt_report(pack->findings, PT_CRC_MISMATCH, pack->map.files.items[checksum->range.file].name, tensor,
              "%s: the %" PRIu64 " bytes from byte %" PRIu64 " have the CRC-32 %08" PRIx32
              ", but the file states %08" PRIx32,
              count > 1    ? "or another that shares its storage is damaged"
              : count == 1 ? "is damaged"
                           : "is damaged outside its weights",
              checksum->range.size, checksum->range.offset, checksum->found, checksum->stated);
}

void pt_report_checksums(const struct pt_pack *pack)
{
    for (size_t i = 0; i < pack->checksums.count; i++)
        report(pack, &pack->checksums.items[i]);
}

bool pt_read_checksums(const struct pt_pack *pack, const struct pt_run *run, const struct pt_segment *only)
{
    uint8_t buffer[64 << 10];
    for (size_t i = 0; i < pack->checksums.count; i++) {
        struct pt_checksum *checksum = &pack->checksums.items[i];
        struct pt_range range = checksum->range;
        if (only && !starts_in(only, range))
            continue;
        const struct pt_file *file = &pack->map.files.items[range.file];
        struct pt_checksummer summer = {checksum, checksum + 1, range.offset, 0};
        pt_file_expect(file, range.offset, range.size);
        for (uint64_t at = 0; at < range.size; at += sizeof buffer) {
            size_t size = PT_MIN(range.size - at, sizeof buffer);
            if (!pt_run_progress(run, at, range.size, pack->findings) ||
                !pt_file_read(file, range.offset + at, buffer, size, pack->findings))
                return false;
            pt_add_to_checksums(&summer, buffer, size);
        }
        report(pack, checksum);
    }
    return true;
}
