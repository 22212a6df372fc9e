/* The parallel walk that every command's pass is built on: segments cut into slabs, taken in file order. */
#ifndef PT_FORMATS_ROWS_WALK_H
#define PT_FORMATS_ROWS_WALK_H

#include "formats/rows/piece.h"
#include "formats/rows/slab.h"
#include "golden/gpu/runner.h"

struct pt_proof;
struct pt_walk;

/* Work that a walk's threads do beside its slabs. Up to half of them start with it, and the others join in
 * when the slabs run out. */
struct pt_errands {
    size_t count;
    uint64_t bytes; /* for the progress */
    /* False, with the cause reported, stops the walk. */
    bool (*run)(void *context, size_t index, struct pt_walk *walk);
    void *context;
};

/* Counts an errand's bytes as done. False if the walk has stopped. */
bool pt_walk_advance(struct pt_walk *walk, uint64_t bytes);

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
    /* If set, pt_prove() compares every value with the reference on it. Otherwise the reason may be given. */
    struct pt_gpu *gpu;
    bool gpu_is_optional; /* if it fails, the CPU takes over */
    const struct pt_gpu_reason *why_no_gpu;
    bool wide_slabs;           /* set by pt_prove() for a GPU */
    struct pt_errands errands; /* likewise, for the origin check */
};

/* The threads that a walk over so many bytes is worth. */
unsigned pt_walk_threads(unsigned most, uint64_t bytes);
/* Makes slabs of at least 1 MiB. Each costs a GPU four calls to its driver, which serves one thread at a
 * time. */
void pt_widen_slabs(const struct pt_segment *segment, struct pt_stepping *stepping);

/* Reports the interruption if the callback asks for one. */
bool pt_run_progress(const struct pt_run *run, uint64_t done, uint64_t total, struct pt_findings *findings);

/* Gets a slab that is aimed but not loaded. False, with the cause reported, stops the walk. */
typedef bool pt_visit_fn(void *context, const struct pt_slab *slab);

/* The segments must have passed pt_check_segments(). False if the walk was stopped. */
bool pt_walk(const struct pt_pack *pack, const struct pt_segment *segments, size_t count,
             const struct pt_run *run, pt_visit_fn *visit, void *context);

#endif
