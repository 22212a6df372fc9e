#include "formats/rows/jobs.h"

#include <pthread.h>
#include <stdlib.h>

#include "formats/layouts/layout.h"

struct scheduler {
    const struct pt_run *run;
    struct pt_jobs jobs;
    struct pt_findings *findings;
    pthread_mutex_t lock;
    uint64_t done_bytes;
    bool stopped;
};

bool pt_run_progress(const struct pt_run *run, uint64_t done, uint64_t total, struct pt_findings *findings)
{
    return !run->progress || run->progress(run->progress_context, done, total) ||
           pt_fail(findings, PT_INTERRUPTED, NULL, NULL, "interrupted by a signal");
}

unsigned pt_threads_for(unsigned most, uint64_t bytes)
{
    return (unsigned)PT_MIN(most, bytes / PT_SLAB_BYTES + 1);
}

static void *work(void *context)
{
    struct scheduler *scheduler = context;
    const struct pt_jobs *jobs = &scheduler->jobs;
    void *scratch = pt_alloc(scheduler->findings, 1, jobs->scratch_bytes);
    pthread_mutex_lock(&scheduler->lock);
    scheduler->stopped |= !scratch;
    for (uint64_t bytes = 0; !scheduler->stopped && jobs->take(jobs->context, scratch, &bytes);) {
        scheduler->stopped =
            !pt_run_progress(scheduler->run, scheduler->done_bytes, jobs->total_bytes, scheduler->findings);
        pthread_mutex_unlock(&scheduler->lock);
        bool ok = jobs->run(jobs->context, scratch);
        pthread_mutex_lock(&scheduler->lock);
        scheduler->done_bytes = PT_MIN(jobs->total_bytes, scheduler->done_bytes + bytes);
        scheduler->stopped |= !ok;
    }
    pthread_mutex_unlock(&scheduler->lock);
    if (scratch && jobs->free_scratch)
        jobs->free_scratch(scratch);
    free(scratch);
    return NULL;
}

/* Threads that cannot be started are done without. */
bool pt_run_jobs(const struct pt_run *run, struct pt_jobs jobs, struct pt_findings *findings)
{
    struct scheduler scheduler = {run, jobs, findings, .lock = PTHREAD_MUTEX_INITIALIZER};
    unsigned count = pt_threads_for(PT_MIN(run->threads, (unsigned)PT_MAX_THREADS), jobs.total_bytes);
    pthread_t others[PT_MAX_THREADS];
    unsigned started = 0;
    while (started + 1 < count && pthread_create(&others[started], NULL, work, &scheduler) == 0)
        started++;
    work(&scheduler);
    while (started > 0)
        pthread_join(others[--started], NULL);
    return !scheduler.stopped;
}
