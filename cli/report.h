/* The two reports. Results go to stdout; in the text report, errors and warnings go to stderr. */
#ifndef PT_CLI_REPORT_H
#define PT_CLI_REPORT_H

#include "base/json_writer.h"
#include "cli/command.h"
#include "geometry/model.h"
#include "pipeline/diff/diff.h"

void pt_print_json_report(const struct pt_outcome *outcome);
void pt_print_text_report(const struct pt_outcome *outcome);
/* Moves the writer's text to stdout. */
void pt_flush_json(struct pt_json_writer *json);
/* Adds the member "output". */
void pt_write_output(struct pt_json_writer *json, const char *path, uint64_t bytes);
/* Adds the member "against", if there is a comparison with the Hub. */
void pt_write_comparison(const struct pt_outcome *outcome, struct pt_json_writer *json);
/* Adds the member "findings", and moves the writer's text to stdout as it goes. */
void pt_print_json_findings(struct pt_json_writer *json, const struct pt_findings *findings);
/* Adds the findings, closes the object, prints the rest and frees the writer. */
void pt_end_json_report(struct pt_json_writer *json, const struct pt_findings *findings);

/* Sections of the text report, for the commands to choose from. */
/* The pack's name, format and size, as rows under `label`. */
void pt_print_pack(const char *label, const char *path, const struct pt_pack *pack);
void pt_print_types(const struct pt_pack *pack);
/* Whether a weight that was changed on its way here would have been noticed. */
void pt_print_checksums(const struct pt_outcome *outcome);
/* Those, and the files that are left out. */
void pt_print_what_was_checked(const struct pt_outcome *outcome);
/* Who recorded the digests of the files that matched. There must be such a file. */
const char *pt_name_keeper(const struct pt_outcome *outcome);
void pt_print_facts(const struct pt_pack *pack);
void pt_print_folded_facts(const struct pt_pack *pack);
void pt_print_block_map(const struct pt_pack *pack);
/* The `most` largest kinds. */
void pt_print_folded_tensors(const struct pt_pack *pack, size_t most);
void pt_print_all_tensors(const struct pt_pack *pack);
void pt_print_account(const struct pt_pack *pack);
/* Hidden files, such as Git's and the downloader's, are left to --json. */
bool pt_is_worth_listing(const char *left_out);
void pt_print_left_out(const struct pt_outcome *outcome);
void pt_print_proofs(const struct pt_outcome *outcome);
/* Alike findings are folded, and each kind is followed by what to do next. */
void pt_print_findings(const struct pt_findings *findings, enum pt_severity severity,
                       struct pt_findings *faults);
/* "wrote PATH (SIZE, SECONDS)" */
void pt_describe_written(const struct pt_outcome *outcome, struct pt_text *text);
/* The first line of a text report: `verdict` in the colour of `ok`, and then `rest`. */
void pt_print_verdict(const char *verdict, bool ok, const char *rest);
/* ": ", or ", with 2 warnings: " */
void pt_lead_on_from_verdict(size_t warnings, struct pt_text *text);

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

/* What `measure` derives from a model's geometry. */

/* `context` is the tokens to give the cache's size for, or 0. */
void pt_print_model(const struct pt_model *model, uint64_t context);
void pt_write_model(const struct pt_model *model, uint64_t context, struct pt_json_writer *json);

/* The sections of diff's report. */

/* With `charts`, also the error of each layer. */
void pt_print_diff(const struct pt_diff *diff, bool charts);
/* The rest of the verdict's line. */
void pt_describe_diff(const struct pt_diff *diff, double tolerance, struct pt_text *text);

#endif
