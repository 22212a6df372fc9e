/* The sections of diff's text report. */
#ifndef PT_CLI_REPORT_DIFF_H
#define PT_CLI_REPORT_DIFF_H

#include "pipeline/diff/diff.h"

/* The two lines that head a text report, after `label`. */
void pt_print_pack_title(const char *label, const char *path, const struct pt_pack *pack);

void pt_print_diff(const struct pt_diff *diff);
/* The rest of the verdict's line. */
void pt_print_diff_summary(const struct pt_diff *diff, double tolerance);

#endif
