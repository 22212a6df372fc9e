#include "formats/rows/walk.h"

#include "base/threads.h"

struct pt_walk {
    const struct pt_pack *pack;
    const struct pt_run *run;
    pt_visit_fn *visit;
    void *context;
    uint64_t total_bytes;

    pthread_mutex_t lock;
    const struct pt_segment *segment; /* being handed out */
    const struct pt_segment *next_segment;
    size_t segments_left;
    struct pt_stepping stepping;
    uint64_t next_step;
    uint64_t done_bytes;
    size_t next_errand;
    unsigned errand_starters; /* threads that may still start with errands */
    bool stopped;
};

bool pt_run_progress(const struct pt_run *run, uint64_t done, uint64_t total, struct pt_findings *findings)
{
    return !run->progress || run->progress(run->progress_context, done, total) ||
           pt_fail(findings, PT_INTERRUPTED, NULL, NULL, "interrupted by a signal");
}

unsigned pt_walk_threads(unsigned most, uint64_t bytes)
{
    return (unsigned)PT_MIN(most, bytes / PT_SLAB_BYTES + 1);
}

void pt_widen_slabs(const struct pt_segment *segment, struct pt_stepping *stepping)
{
    uint64_t step_bytes = pt_step_bytes(segment, stepping);
    if (step_bytes)
        stepping->per_slab = PT_MAX(stepping->per_slab, PT_MIB / step_bytes);
}

/* The caller holds the lock. False when nothing is left. */
static bool take_slab(struct pt_walk *walk, struct pt_slab *slab)
{
    while (walk->next_step >= walk->stepping.count) {
        if (walk->segments_left == 0)
            return false;
        walk->segments_left--;
        walk->segment = walk->next_segment++;
        pt_plan_segment(walk->pack, walk->segment, &walk->stepping);
        if (walk->run->wide_slabs)
            pt_widen_slabs(walk->segment, &walk->stepping);
        walk->next_step = 0;
    }
    walk->stopped = !pt_run_progress(walk->run, walk->done_bytes, walk->total_bytes, walk->pack->findings) ||
                    !pt_slab_aim(slab, walk->pack, walk->segment, &walk->stepping, walk->next_step);
    walk->next_step += walk->stepping.per_slab;
    return !walk->stopped;
}

bool pt_walk_advance(struct pt_walk *walk, uint64_t bytes)
{
    pthread_mutex_lock(&walk->lock);
    walk->done_bytes = PT_MIN(walk->total_bytes, walk->done_bytes + bytes);
    walk->stopped = walk->stopped ||
                    !pt_run_progress(walk->run, walk->done_bytes, walk->total_bytes, walk->pack->findings);
    bool goes_on = !walk->stopped;
    pthread_mutex_unlock(&walk->lock);
    return goes_on;
}

/* The caller holds the lock. */
static void run_errands(struct pt_walk *walk)
{
    const struct pt_errands *errands = &walk->run->errands;
    while (!walk->stopped && walk->next_errand < errands->count) {
        size_t index = walk->next_errand++;
        pthread_mutex_unlock(&walk->lock);
        bool ok = errands->run(errands->context, index, walk);
        pthread_mutex_lock(&walk->lock);
        walk->stopped |= !ok;
    }
}

static void *work(void *context)
{
    struct pt_walk *walk = context;
    struct pt_slab slab = {0};
    pthread_mutex_lock(&walk->lock);
    if (walk->errand_starters > 0) {
        walk->errand_starters--;
        run_errands(walk);
    }
    while (!walk->stopped && take_slab(walk, &slab)) {
        pthread_mutex_unlock(&walk->lock);
        bool ok = walk->visit(walk->context, &slab);
        pthread_mutex_lock(&walk->lock);
        walk->done_bytes = PT_MIN(
            walk->total_bytes, walk->done_bytes + slab.steps * pt_step_bytes(slab.segment, &slab.stepping));
        walk->stopped |= !ok;
    }
    run_errands(walk);
    pthread_mutex_unlock(&walk->lock);
    pt_slab_free(&slab);
    return NULL;
}

bool pt_walk(const struct pt_pack *pack, const struct pt_segment *segments, size_t count,
             const struct pt_run *run, pt_visit_fn *visit, void *context)
{
    struct pt_walk walk = {.pack = pack,
                           .run = run,
                           .visit = visit,
                           .context = context,
                           .total_bytes = run->errands.bytes,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .next_segment = segments,
                           .segments_left = count};
    for (size_t i = 0; i < count; i++)
        walk.total_bytes += pt_segment_bytes(&segments[i]);
    unsigned threads = pt_walk_threads(run->threads, walk.total_bytes);
    walk.errand_starters = threads / 2;
    pt_run_on_threads(threads, work, &walk);
    return !walk.stopped;
}
