#ifndef PT_BASE_THREADS_H
#define PT_BASE_THREADS_H

enum { PT_MAX_THREADS = 256 };

/* Runs `work(context)` on up to `count` threads, this one among them, and returns when all have. Threads that
 * cannot be started are done without, so `work` must take its jobs from a shared queue. */
void pt_run_on_threads(unsigned count, void *(*work)(void *), void *context);

#endif
