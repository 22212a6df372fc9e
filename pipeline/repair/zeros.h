/* A file's digest and its runs of zeros, from one reading. */
#ifndef PT_PIPELINE_REPAIR_ZEROS_H
#define PT_PIPELINE_REPAIR_ZEROS_H

#include "geometry/file_map.h"
#include "pipeline/open/file_digest.h"

enum { PT_SECTOR_BYTES = 512 };
/* A downloader's chunks are at least this long. Shorter runs are more often the file's own. */
enum { PT_LONG_RUN_BYTES = 64 << 10 };

struct pt_scan {
    bool matches;
    /* In order: those of a disk sector or more, and one of any size that ends the file. Free the items. */
    pt_range_list runs;
};

/* `digest` is a SHA-256 or a Git id. */
bool pt_scan_file(struct pt_scan *scan, const struct pt_file *file, const char *digest,
                  const struct pt_run *run, struct pt_findings *findings);

#endif
