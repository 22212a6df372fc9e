/* What a Token file's own bytes say of its stride, with no use of the dimensions: the spacing of its markers,
 * and a vote among its epsilon headers. */
#ifndef PT_FORMATS_NPU_SCAN_H
#define PT_FORMATS_NPU_SCAN_H

#include "base/file.h"
#include "base/memory.h"

struct pt_marker_run {
    uint64_t offset, words;
};

struct pt_npu_scan {
    PT_LIST(uint64_t) anchors; /* whole epsilon headers, at multiples of 4 */
    uint64_t anchors_end;      /* they are complete up to here */
    PT_LIST(struct pt_marker_run) markers;
};

/* Scans about the first GiB, and not past `end`. An `epsilon` of 0 finds no anchors. Runs of fewer than
 * `least_words` marker words are taken for chance. Free the scan even if this fails. */
bool pt_npu_scan(struct pt_npu_scan *scan, const struct pt_file *file, uint64_t end, uint16_t epsilon,
                 uint64_t least_words, struct pt_findings *findings);
void pt_npu_scan_free(struct pt_npu_scan *scan);

/* Orders items whose first member is a uint64_t. */
pt_compare_fn pt_compare_offsets;

/* The commonest of some distances. */
struct pt_poll {
    uint64_t distance;
    size_t votes, ballots;
    unsigned lag;
    bool won;
};

/* Between consecutive markers; it wins with a majority. */
struct pt_poll pt_poll_markers(const struct pt_npu_scan *scan, struct pt_findings *findings);
/* Between anchors `lag` apart, for each of `lags`, which ends with 0. The first lag at which one distance has
 * 80% wins, or else the first at which one has two thirds. If none does, this is the best showing. */
struct pt_poll pt_poll_anchors(const struct pt_npu_scan *scan, const unsigned *lags,
                               struct pt_findings *findings);

/* The anchors' offsets within a block of `stride` bytes. */
struct pt_residues {
    uint64_t blocks;  /* that were scanned whole */
    size_t recurring; /* offsets, 0 among them, that have an anchor in most of those blocks */
    size_t strays;    /* anchors at other offsets */
    uint64_t first[8];
};

struct pt_residues pt_count_residues(const struct pt_npu_scan *scan, uint64_t stride, uint64_t most_blocks,
                                     struct pt_findings *findings);

#endif
