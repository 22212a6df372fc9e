/* A batch's four reports. Whatever came from a pack or its path is escaped in each. */
#ifndef PT_CLI_BATCH_REPORT_H
#define PT_CLI_BATCH_REPORT_H

#include "cli/batch/batch.h"

/* How the report files start. No other file is replaced by one. */
#define PT_JUNIT_START "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"packtool batch\""
#define PT_MARKDOWN_START "## packtool batch"

struct pt_tally {
    enum pt_status status; /* the highest */
    size_t of[PT_ACTION_COUNT];
};
struct pt_tally pt_tally_batch(const struct pt_batch *batch);

/* "written", "up to date", "damaged" and so on. */
const char *pt_job_result(const struct pt_batch *batch, const struct pt_job *job);
/* NULL if the pack was not held against a lock. */
const char *pt_job_lock_state(const struct pt_job *job);
/* Whether there is an error or a warning. */
bool pt_has_faults(const struct pt_findings *findings);
/* The finding's advice, or NULL if it has none or `given`, which starts zeroed, has had it last for its code.
 */
const char *pt_new_advice(const struct pt_finding *finding, const char *given[PT_CODE_COUNT]);
/* "3 packs: 2 written, 1 failed" */
void pt_describe_tally(const struct pt_batch *batch, struct pt_text *text);

/* The table grows as the packs finish, so the log of a job that was killed shows how far it got. */
size_t pt_print_table_head(const struct pt_batch *batch);
void pt_print_table_row(const struct pt_batch *batch, const struct pt_job *job, size_t name_width);
/* The findings, and the verdict. */
void pt_print_table_end(const struct pt_batch *batch);

void pt_print_batch_json(const struct pt_batch *batch);
void pt_format_junit(const struct pt_batch *batch, struct pt_text *xml);
void pt_format_markdown(const struct pt_batch *batch, struct pt_text *markdown);

/* Before the work: fails if a report could not be written, or would replace something else. */
bool pt_check_report_files(struct pt_batch *batch);
void pt_write_report_files(struct pt_batch *batch);

#endif
