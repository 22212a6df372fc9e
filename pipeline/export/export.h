/* Exporting a pack: plan it, then write it. Faults go to the pack's findings. */
#ifndef PT_PIPELINE_EXPORT_EXPORT_H
#define PT_PIPELINE_EXPORT_EXPORT_H

#include "formats/model/plan.h"
#include "pipeline/prove/prove.h"

/* Settles all that can be before the first byte. Free the plan in either case. */
bool pt_plan_export(struct pt_plan *plan, const struct pt_pack *pack, const struct pt_run *run,
                    struct pt_export_options options);
/* Of all its outputs. */
uint64_t pt_export_bytes(const struct pt_plan *plan);
/* Runs every proof and writes the output, whole or not at all. With no `proof` it is a dry run, which only
 * finds out whether the output could be created. If a guessed type proves wrong, it plans again and starts
 * over, so the options must still be valid. */
bool pt_write_export(struct pt_plan *plan, struct pt_proof *proof);

#endif
