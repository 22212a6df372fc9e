/* Long runs of zero bytes among weights. A downloader that reserves a file's size first leaves them when it
 * stops. */
#ifndef PT_FORMATS_STREAM_ZERO_RUNS_H
#define PT_FORMATS_STREAM_ZERO_RUNS_H

#include "formats/stream/origin_check.h"

/* Longer than a row, since real models have rows of zeros. */
#define PT_LONG_ZERO_RUN (64 * PT_KIB)

/* A few probes of a loaded slab. Every long run makes this true of some slab of its segment. */
bool pt_may_hold_zero_run(const struct pt_slab *slab);
/* Reads the segment again and reports its longest run, but not in a file that matched its record. `found`
 * counts the reports. False if it could not be read. */
bool pt_check_zero_runs(const struct pt_pack *pack, const struct pt_segment *segment,
                        const struct pt_run *run, const struct pt_origin_check *origin, uint64_t *found);

#endif
