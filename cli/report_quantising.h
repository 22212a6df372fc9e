/* What an export's report says of quantising. These add nothing for a plan that does not quantise. */
#ifndef PT_CLI_REPORT_QUANTISING_H
#define PT_CLI_REPORT_QUANTISING_H

#include "base/json_writer.h"
#include "formats/model/plan.h"

/* What each pattern of --tensor-type takes. */
void pt_print_overrides(const struct pt_plan *plan);
void pt_print_importance(const struct pt_plan *plan);
void pt_print_errors_by_kind(const struct pt_plan *plan);
/* Members of the plan's object, and of a tensor's. */
void pt_write_errors_by_kind(const struct pt_plan *plan, struct pt_json_writer *json);
void pt_write_quantising_json(const struct pt_plan *plan, const struct pt_target *target,
                              struct pt_json_writer *json);

#endif
