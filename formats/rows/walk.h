/* The parallel walk that every command's pass is built on: segments cut into slabs. */
#ifndef PT_FORMATS_ROWS_WALK_H
#define PT_FORMATS_ROWS_WALK_H

#include "base/window.h"
#include "formats/rows/jobs.h"
#include "formats/rows/piece.h"
#include "formats/rows/slab.h"

/* Gets a slab that is aimed but not loaded. False stops the walk. */
typedef bool pt_visit_fn(void *context, const struct pt_slab *slab);

/* Jobs that read a segment's tensors for themselves. They are handed out before its slabs, so that the bytes
 * are read from the disk or the network once for both. They use the walk's scratch. */
struct pt_prelude {
    void *context;
    uint64_t total_bytes;
    /* As in `struct pt_jobs`. */
    bool (*take)(void *context, const struct pt_segment *segment, void *scratch, uint64_t *bytes);
    bool (*run)(void *context, void *scratch);
};

/* The segments must have passed pt_check_segments(). The members after `context` are optional. */
struct pt_walk {
    const struct pt_segment *segments;
    size_t count;
    pt_visit_fn *visit;
    void *context;
    size_t scratch_bytes; /* for each thread; they start as zeros */
    bool loads_slabs;     /* each with pt_slab_load(), so that files that are fetched can expect that */
    bool wide_slabs;
    bool samples; /* only a few KiB from the middle of each segment */
    /* One for each of the pack's files. Each that has a consumer is fed its whole file, from the slabs' own
     * reads. */
    struct pt_window *windows;
    struct pt_prelude prelude;
    /* One more job, which is handed out first. */
    void (*background)(void *context);
    void *background_context;
};

/* False if the walk was stopped. */
bool pt_walk(const struct pt_pack *pack, const struct pt_run *run, struct pt_walk walk);

/* Makes slabs of at least 1 MiB. Each costs a GPU four calls to its driver, which serves one thread at a
 * time. */
void pt_widen_slabs(const struct pt_segment *segment, struct pt_stepping *stepping);

#endif
