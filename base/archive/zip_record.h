/* The record before each member of a zip. libarchive keeps a member's CRC to itself, and one that is read in
 * place needs it. */
#ifndef PT_BASE_ARCHIVE_ZIP_RECORD_H
#define PT_BASE_ARCHIVE_ZIP_RECORD_H

#include "base/file.h"

#define PT_ZIP_RECORD_MAGIC "PK\x03\x04"

/* Offsets in the record. The name and an extra field follow it, and then the data. */
enum {
    PT_ZIP_FLAGS_AT = 6,
    PT_ZIP_METHOD_AT = 8,
    PT_ZIP_CRC_AT = 14,
    PT_ZIP_NAME_LENGTH_AT = 26,
    PT_ZIP_EXTRA_LENGTH_AT = 28,
    PT_ZIP_RECORD_BYTES = 30,
};

/* Looks for the record of a stored member whose `size` bytes lie at `start`. `crc->known` is false if there
 * is none. */
bool pt_zip_find_crc(const struct pt_file *zip, uint64_t start, uint64_t size, struct pt_crc *crc,
                     struct pt_findings *findings);

#endif
