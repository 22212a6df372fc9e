/* The CRCs that a source's files state for ranges of themselves. */
#ifndef PT_PIPELINE_PROVE_CHECKSUMS_H
#define PT_PIPELINE_PROVE_CHECKSUMS_H

#include "formats/rows/jobs.h"
#include "geometry/pack.h"

/* Takes one file's bytes in order, and leaves the CRC of each range in its `found`. */
struct pt_checksummer {
    struct pt_checksum *next, *end;
    uint64_t position;
    uint32_t crc;
};

/* Its `next` is NULL if the file states none. */
struct pt_checksummer pt_begin_checksums(const struct pt_pack *pack, size_t file);
void pt_add_to_checksums(struct pt_checksummer *summer, const uint8_t *bytes, size_t size);
/* Once all the files have been taken. */
void pt_report_checksums(const struct pt_pack *pack);

/* For a pass that does not read whole files: reads and checks the ranges that `only` starts in, or all of
 * them if that is NULL. False if one could not be read. */
bool pt_read_checksums(const struct pt_pack *pack, const struct pt_run *run, const struct pt_segment *only);

#endif
