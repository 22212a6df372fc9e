/* measure --fit: the answer, and the export command that gives a model which fits. */
#ifndef PT_CLI_REPORT_FIT_H
#define PT_CLI_REPORT_FIT_H

#include "cli/command.h"
#include "pipeline/fit/fit.h"

/* Start it zeroed. */
struct pt_fit_report {
    bool is_complete;
    struct pt_fit fit;
    const struct pt_fit_choice *advised; /* may be NULL */
    struct pt_text command;              /* the export that gives that choice; empty if none is needed */
};

void pt_make_fit_report(struct pt_fit_report *report, const struct pt_outcome *outcome);
void pt_fit_report_free(struct pt_fit_report *report);
/* The rest of the verdict's line. */
void pt_describe_fit(const struct pt_fit *fit, struct pt_text *text);
/* For a report that is complete. */
void pt_print_fit(const struct pt_fit_report *report);
void pt_write_fit(const struct pt_fit_report *report, struct pt_json_writer *json);

#endif
