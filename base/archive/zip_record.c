#include "base/archive/zip_record.h"

#include "base/bytes.h"
#include "base/memory.h"

/* A member whose name and extra field are longer than this is spooled. */
enum { SEARCHED_BYTES = 8192, CRC_FOLLOWS_DATA = 1 << 3 };

static const uint8_t *find_record(const uint8_t *bytes, size_t size)
{
    for (size_t length = PT_ZIP_RECORD_BYTES; length <= size; length++) {
        const uint8_t *record = bytes + size - length;
        uint64_t rest =
            pt_load_le(record + PT_ZIP_NAME_LENGTH_AT, 2) + pt_load_le(record + PT_ZIP_EXTRA_LENGTH_AT, 2);
        if (memcmp(record, PT_ZIP_RECORD_MAGIC, 4) == 0 && PT_ZIP_RECORD_BYTES + rest == length)
            return record;
    }
    return NULL;
}

bool pt_zip_find_crc(const struct pt_file *zip, uint64_t start, uint64_t size, struct pt_crc *crc,
                     struct pt_findings *findings)
{
    *crc = (struct pt_crc){0};
    uint8_t before[SEARCHED_BYTES], after[8];
    size_t searched = PT_MIN(start, sizeof before);
    if (start > zip->size || size > zip->size - start || zip->size - start - size < sizeof after)
        return true;
    if (!pt_file_read(zip, start - searched, before, searched, findings))
        return false;
    const uint8_t *record = find_record(before, searched);
    if (!record || pt_load_le(record + PT_ZIP_METHOD_AT, 2) != 0)
        return true;
    const uint8_t *value = record + PT_ZIP_CRC_AT;
    if (pt_load_le(record + PT_ZIP_FLAGS_AT, 2) & CRC_FOLLOWS_DATA) {
        if (!pt_file_read(zip, start + size, after, sizeof after, findings))
            return false;
        value = memcmp(after, "PK\x07\x08", 4) == 0 ? after + 4 : after; /* the magic is optional */
    }
    *crc = (struct pt_crc){true, .value = (uint32_t)pt_load_le(value, 4)};
    return true;
}
