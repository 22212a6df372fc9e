/* The progress line. */
#ifndef PT_CLI_PROGRESS_H
#define PT_CLI_PROGRESS_H

#include <stdint.h>

#include "base/clock.h"
#include "base/findings.h"
#include "base/signals.h"

struct pt_progress {
    struct pt_findings *findings;
    const char *activity;
    bool visible, drawn;
    double phase_started, last_drawn;
    uint64_t total;
};

/* The line is shown only on a terminal, and only once the work has taken long enough to wonder about. */
void pt_progress_start(struct pt_progress *progress, const char *activity, bool quiet,
                       struct pt_findings *findings);
/* A pt_run's callback. */
bool pt_progress_update(void *context, uint64_t done, uint64_t total);
void pt_progress_end(struct pt_progress *progress);

#endif
