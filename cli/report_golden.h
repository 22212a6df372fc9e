/* golden's parts of the two reports. The outcome's result is a struct pt_vectors. */
#ifndef PT_CLI_REPORT_GOLDEN_H
#define PT_CLI_REPORT_GOLDEN_H

#include "cli/command.h"

void pt_print_golden_sections(const struct pt_outcome *outcome);
void pt_print_golden_success(const struct pt_outcome *outcome);
void pt_write_golden_json(const struct pt_outcome *outcome, struct pt_json_writer *json);

#endif
