/* Runs of zero bytes among weights. A downloader that reserves a file's size first leaves them where it
 * stops, and they ignore the model's rows. Pruning, padding and masks leave zeros too, and those keep to its
 * rows and columns. A container is judged by the bytes of its source. */
#ifndef PT_PIPELINE_PROVE_ZERO_RUNS_H
#define PT_PIPELINE_PROVE_ZERO_RUNS_H

#include "pipeline/prove/origin_check.h"

/* A few probes of a loaded slab: a bit for each part that may hold a run. */
uint8_t pt_probe_for_zeros(const struct pt_slab *slab);
/* Reads the suspect parts again, and reports their runs. `suspects` has the probes' bits by the first tensor
 * of each segment, and `found` counts the reports. False if the pack could not be read. */
bool pt_check_zero_runs(const struct pt_pack *pack, const struct pt_run *run, uint8_t *suspects,
                        const struct pt_origin_check *origin, uint64_t *found);

#endif
