/* The values proof with the reference on a GPU. Both sides digest what they decode, and values cross the bus
 * only where two digests differ. */
#ifndef PT_PIPELINE_PROVE_GPU_VALUES_H
#define PT_PIPELINE_PROVE_GPU_VALUES_H

#include "pipeline/prove/checks.h"
#include "pipeline/prove/value_digest.h"

/* What a pass over the pack on that many threads takes of a GPU. */
struct pt_gpu_needs pt_gpu_needs_of(const struct pt_pack *pack, unsigned threads);

/* pt_check_values() for every value of all the slab's pieces; `seen` has one for each. False if the run's GPU
 * failed, which is left for the caller to report, or memory ran out. */
bool pt_check_values_on_gpu(const struct pt_slab *slab, const struct pt_run *run,
                            const struct pt_value_digester *digester, struct pt_observations *seen,
                            struct pt_findings *findings);

#endif
