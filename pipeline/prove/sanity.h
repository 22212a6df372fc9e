/* Judges a tensor's values by what the proving pass saw of them. */
#ifndef PT_PIPELINE_PROVE_SANITY_H
#define PT_PIPELINE_PROVE_SANITY_H

#include "pipeline/prove/checks.h"
#include "pipeline/prove/prove.h"

bool pt_is_matrix_of_weights(const struct pt_tensor *tensor);
/* Also adds to the proof's counts. */
void pt_report_sanity(const struct pt_pack *pack, const struct pt_tensor *tensor,
                      const struct pt_observations *seen, struct pt_proof *proof);
/* Reports an adapter whose every B is zero. Call it once pt_report_sanity() has seen every tensor. */
void pt_report_untrained(const struct pt_pack *pack, const struct pt_proof *proof);

#endif
