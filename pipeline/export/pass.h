/* An export's tensors, written by the proving pass. */
#ifndef PT_PIPELINE_EXPORT_PASS_H
#define PT_PIPELINE_EXPORT_PASS_H

#include "formats/model/plan.h"
#include "pipeline/prove/prove.h"

/* Runs every proof, and sets each target's fidelity and error by what was written, in this plan and those
 * that follow it. Their sinks start as zeros. */
bool pt_write_targets(struct pt_plan *plan, struct pt_proof *proof);

#endif
