/* The two reports. Results go to stdout; in the text report, errors and warnings go to stderr. */
#ifndef PT_CLI_REPORT_H
#define PT_CLI_REPORT_H

#include "cli/command.h"

void pt_print_json_report(const struct pt_outcome *outcome);
void pt_print_text_report(const struct pt_outcome *outcome);
/* Moves the writer's text to stdout. */
void pt_flush_json(struct pt_json_writer *json);
/* Adds the member "findings", and moves the writer's text to stdout as it goes. */
void pt_print_json_findings(struct pt_json_writer *json, const struct pt_findings *findings);

/* Sections of the text report, for the commands to choose from. */
void pt_print_title(const struct pt_outcome *outcome);
void pt_print_facts(const struct pt_pack *pack);
void pt_print_folded_facts(const struct pt_pack *pack);
void pt_print_block_map(const struct pt_pack *pack);
/* The `most` largest kinds. */
void pt_print_folded_tensors(const struct pt_pack *pack, size_t most);
void pt_print_all_tensors(const struct pt_pack *pack);
void pt_print_account(const struct pt_pack *pack);
void pt_print_left_out(const struct pt_outcome *outcome);
void pt_print_proofs(const struct pt_outcome *outcome);
/* Alike findings are folded, and each kind is followed by what to do next. */
void pt_print_findings(const struct pt_findings *findings, enum pt_severity severity,
                       struct pt_findings *faults);
/* "wrote PATH: SIZE in SECONDS" */
void pt_print_written(const struct pt_outcome *outcome);

/* Where the bytes of the pack's files go: tensors by type, largest first, then the rest. The sum is the size
 * of the files, and of a second copy of the weights that was left out, unless the pack is damaged. */
struct pt_account_row {
    const char *name;
    uint64_t bytes;
    uint64_t tensors, elements; /* 0 for what is not a type */
};
typedef PT_LIST(struct pt_account_row) pt_account;
/* Free its items. */
pt_account pt_draw_up_account(const struct pt_pack *pack);

/* The facts of each status. */
struct pt_fact_tally {
    uint64_t of[PT_FACT_CONFLICT + 1];
};
struct pt_fact_tally pt_tally_facts(const struct pt_pack *pack);

#endif
