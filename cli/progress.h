/* The progress line, and the signals that stop a pass. */
#ifndef PT_CLI_PROGRESS_H
#define PT_CLI_PROGRESS_H

#include <stdint.h>

#include "base/findings.h"

struct pt_progress {
    struct pt_findings *findings;
    const char *activity;
    bool visible, drawn;
    double phase_started, last_drawn;
    uint64_t total;
};

double pt_seconds_now(void);

/* The line is shown only on a terminal, and only once the work has taken long enough to wonder about. */
void pt_progress_start(struct pt_progress *progress, const char *activity, bool quiet,
                       struct pt_findings *findings);
/* A pt_run's callback. */
bool pt_progress_update(void *context, uint64_t done, uint64_t total);
void pt_progress_end(struct pt_progress *progress);

/* From here on, SIGINT, SIGTERM and SIGHUP stop the pass so that it can clean up. */
void pt_catch_signals(void);
bool pt_signal_was_caught(void);
/* If one of them came, the process now dies by it, as its parent expects. */
void pt_die_by_caught_signal(void);

#endif
