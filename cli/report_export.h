/* An export's plan and result, in the two reports. */
#ifndef PT_CLI_REPORT_EXPORT_H
#define PT_CLI_REPORT_EXPORT_H

#include "formats/model/plan.h"

/* The rows that say what each output is, how its values changed, and what is left out. */
void pt_print_outputs(const struct pt_plan *first);
void pt_print_plan(const struct pt_plan *plan);
/* Continues the verdict's line with the projector that is written or joined, if there is one. */
void pt_describe_projector(const struct pt_plan *plan, struct pt_text *text);
/* Continues the verdict's line with what the user would miss, such as a vision tower. */
void pt_describe_losses(const struct pt_plan *plan, struct pt_text *text);
/* What the writing measured. */
void pt_print_rounding(const struct pt_plan *plan);
void pt_write_plan_json(const struct pt_plan *plan, const char *key, struct pt_json_writer *json);

#endif
