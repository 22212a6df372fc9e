/* What happens around a command's work on one pack. */
#ifndef PT_CLI_PASS_H
#define PT_CLI_PASS_H

#include "cli/command.h"
#include "cli/progress.h"

/* Not to be copied: `run` points into it. */
struct pt_pass {
    struct pt_run run;
    struct pt_decoders decoders;
    struct pt_progress progress;
    struct pt_gpu_reason why_no_gpu;
};

/* Opens the pack that the first operand names. End with pt_close_outcome() in either case. */
bool pt_open_operand(struct pt_outcome *outcome);
/* Once all findings are in. The arena must outlive them. */
void pt_advise_on_repair(const struct pt_outcome *outcome, struct pt_arena *arena);
void pt_close_outcome(struct pt_outcome *outcome);
/* For a pack that did not open. Its whole files are checked too, so that one more download mends it. */
void pt_check_origin_of_damaged(struct pt_outcome *outcome);

/* Sets the outcome's run, and catches signals. `*gpu` is NULL or the device of an earlier pack; it is kept or
 * replaced, for the caller to close. Call pt_end_pass() unless it fails. */
bool pt_begin_pass(struct pt_pass *pass, struct pt_outcome *outcome, struct pt_gpu **gpu,
                   const char *activity, bool quiet);
void pt_end_pass(struct pt_pass *pass, struct pt_outcome *outcome);

#endif
