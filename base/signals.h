/* The signals that ask a command to stop. Long work asks whether one has come, and gives up in order. */
#ifndef PT_BASE_SIGNALS_H
#define PT_BASE_SIGNALS_H

#include <stdbool.h>

/* From here on, SIGINT, SIGTERM and SIGHUP stop the pass so that it can clean up. */
void pt_catch_signals(void);
bool pt_signal_was_caught(void);
/* If one of them came, the process now dies by it, as its parent expects. */
void pt_die_by_caught_signal(void);

#endif
