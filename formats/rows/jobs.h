/* The one scheduler: jobs are handed out in order, to as many threads as the work is worth. */
#ifndef PT_FORMATS_ROWS_JOBS_H
#define PT_FORMATS_ROWS_JOBS_H

#include "base/findings.h"
#include "formats/codecs/decoders.h"
#include "golden/gpu/runner.h"

enum { PT_MAX_THREADS = 256 };

struct pt_proof;

/* How the user wants a pass run. */
struct pt_run {
    unsigned threads;
    const struct pt_decoders *decoders;
    bool compare_all; /* every value against the reference, not a sample */
    /* Called on one thread at a time. False stops the pass, as interrupted. May be NULL. */
    bool (*progress)(void *context, uint64_t done, uint64_t total);
    void *progress_context;
    /* Gets the proof of a whole pack before its output is named. False, with an error reported, keeps the
     * output from appearing. May be NULL. */
    bool (*approve)(void *context, const struct pt_proof *proof);
    void *approve_context;
    bool output_is_swept; /* for the destination's `is_swept` */
    /* If set, pt_prove() compares every value with the reference on it. Otherwise the reason may be given. */
    struct pt_gpu *gpu;
    bool gpu_is_optional; /* if it fails, the CPU takes over */
    const struct pt_gpu_reason *why_no_gpu;
};

/* Reports the interruption if the callback asks for one. */
bool pt_run_progress(const struct pt_run *run, uint64_t done, uint64_t total, struct pt_findings *findings);

/* Each thread has `scratch_bytes` of its own, which start as zeros, and in which its job is described. */
struct pt_jobs {
    void *context;
    size_t scratch_bytes;
    uint64_t total_bytes; /* for the progress, and for how many threads to start */
    /* Called on one thread at a time. Gives the next job and its share of the bytes; false if none is left.
     */
    bool (*take)(void *context, void *scratch, uint64_t *bytes);
    /* Follows each take(). False stops all the jobs. */
    bool (*run)(void *context, void *scratch);
    void (*free_scratch)(void *scratch); /* may be NULL */
};

/* The threads that so many bytes are worth. */
unsigned pt_threads_for(unsigned most, uint64_t bytes);

/* False if a job failed or the run was interrupted. */
bool pt_run_jobs(const struct pt_run *run, struct pt_jobs jobs, struct pt_findings *findings);

#endif
