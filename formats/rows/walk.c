#include "formats/rows/walk.h"

#include <stddef.h>
#include <stdlib.h>

/* What lies between a window's slabs is consumed in jobs of this size. */
#define GAP_BYTES PT_MIB
#define SAMPLE_BYTES (8 * PT_KIB)
/* The fetcher's memory and its spool hold the rest. */
#define MOST_FETCHED_VIEW_BYTES (8 * PT_MIB)

struct place {
    const struct pt_segment *segment;
};

/* Segments that are handed out in order. A file with a window has a lane of its own, so that several files
 * can be consumed at once; all other segments share one. */
struct lane {
    struct pt_window *window; /* NULL for the shared one */
    const struct place *next, *end;
    const struct pt_segment *segment; /* being handed out */
    struct pt_stepping stepping;
    uint64_t next_step, end_step;
    bool is_in_prelude;
    uint64_t viewed; /* how much of the window's file */
    unsigned workers;
};

struct walker {
    const struct pt_pack *pack;
    struct pt_walk walk;
    struct place *order;
    struct lane *lanes;
    size_t lane_count;
    size_t first_untouched, first_unfinished;
    const struct pt_file *fetched; /* any of the pack's files that is; NULL if none is */
};

struct worker {
    struct lane *lane;
    void (*background)(void *context); /* the job is this, or a prelude's, or a slab, or else only a view */
    const struct pt_segment *prelude_of;
    bool has_slab;
    struct pt_slab slab;
    struct pt_view view;
    max_align_t scratch[];
};

void pt_widen_slabs(const struct pt_segment *segment, struct pt_stepping *stepping)
{
    uint64_t step_bytes = pt_step_bytes(segment, stepping);
    if (step_bytes)
        stepping->per_slab = PT_MAX(stepping->per_slab, PT_MIB / step_bytes);
}

static bool is_thin(const struct walker *walker, const struct lane *lane)
{
    return walker->walk.samples && lane->stepping.parts[0].runs > 1 &&
           pt_file_is_fetched(&walker->pack->map.files.items[lane->segment->parts[0].file]);
}

static void begin_segment(const struct walker *walker, struct lane *lane)
{
    struct pt_stepping *stepping = &lane->stepping;
    lane->segment = lane->next++->segment;
    pt_plan_segment(walker->pack, lane->segment, stepping);
    if (walker->walk.wide_slabs)
        pt_widen_slabs(lane->segment, stepping);
    lane->next_step = 0;
    lane->end_step = stepping->count;
    if (walker->walk.samples && stepping->count > 0) {
        if (!is_thin(walker, lane))
            stepping->per_slab = PT_MAX(SAMPLE_BYTES / PT_MAX(pt_step_bytes(lane->segment, stepping), 1), 1);
        lane->next_step = stepping->count / 2 / stepping->per_slab * stepping->per_slab;
        lane->end_step = lane->next_step + 1;
    }
    lane->is_in_prelude = walker->walk.prelude.take != NULL;
}

static bool has_slabs_left(const struct walker *walker, struct lane *lane)
{
    while (lane->next_step >= lane->end_step && lane->next < lane->end)
        begin_segment(walker, lane);
    return lane->next_step < lane->end_step;
}

static bool has_jobs_left(const struct walker *walker, struct lane *lane)
{
    return has_slabs_left(walker, lane) || (lane->window && lane->viewed < lane->window->file->size);
}

/* The last worker to leave a finished lane gives its memory back. */
static void leave_lane(struct worker *worker)
{
    if (worker->lane && --worker->lane->workers == 0 && worker->lane->window)
        pt_window_close(worker->lane->window);
    worker->lane = NULL;
}

/* A thread keeps to its lane, then starts another, and at last helps with those that are left. Fetched files
 * arrive one after the other, so there it helps first. */
static bool choose_lane(struct walker *walker, struct worker *worker)
{
    while (!worker->lane || !has_jobs_left(walker, worker->lane)) {
        leave_lane(worker);
        while (walker->first_unfinished < walker->first_untouched &&
               !has_jobs_left(walker, &walker->lanes[walker->first_unfinished]))
            walker->first_unfinished++;
        bool helps = walker->first_untouched == walker->lane_count ||
                     (walker->fetched && walker->first_unfinished < walker->first_untouched);
        size_t index = helps ? walker->first_unfinished : walker->first_untouched++;
        if (index == walker->lane_count)
            return false;
        worker->lane = &walker->lanes[index];
        worker->lane->workers++;
    }
    return true;
}

/* The window serves the first part, which is the largest. A slab that crosses it by columns needs all of it,
 * and if that is too much it reads for itself, as it does its other parts. */
static bool is_viewed(const struct lane *lane)
{
    const struct pt_segment *segment = lane->segment;
    return lane->window && !segment->shard_count &&
           (lane->stepping.parts[0].runs == 1 ||
            segment->parts[0].size <=
                (pt_file_is_fetched(lane->window->file) ? MOST_FETCHED_VIEW_BYTES : PT_MAX_VIEW_BYTES));
}

static struct pt_range range_to_view(const struct lane *lane, const struct pt_slab *slab)
{
    struct pt_range range = slab->segment->parts[0];
    const struct pt_part_steps *steps = &slab->stepping.parts[0];
    if (steps->runs == 1)
        range = (struct pt_range){range.file, range.offset + slab->first_step * steps->bytes,
                                  slab->part_sizes[0]};
    if (!is_viewed(lane) || range.size > PT_MAX_VIEW_BYTES)
        range = (struct pt_range){range.file, slab->segment->parts[0].offset, 0};
    return range;
}

/* Other threads may finish the segment's slabs, and many more, before a prelude's job has read it. */
static void keep_segment(const struct walker *walker, const struct pt_segment *segment, bool keeps)
{
    for (unsigned part = 0; walker->fetched && !segment->strides && part < segment->part_count; part++) {
        struct pt_range range;
        for (uint64_t at = 0, end = segment->parts[part].size; at < end; at += range.size) {
            range = pt_segment_range(segment, part, at, end - at);
            pt_file_keep(&walker->pack->map.files.items[range.file], range.offset, range.size, keeps);
        }
    }
}

static bool take_job(void *context, void *scratch, uint64_t *bytes)
{
    struct walker *walker = context;
    struct worker *worker = scratch;
    *bytes = 0;
    worker->background = walker->walk.background;
    walker->walk.background = NULL;
    if (worker->background)
        return true;
    if (!choose_lane(walker, worker))
        return false;

    struct lane *lane = worker->lane;
    const struct pt_prelude *prelude = &walker->walk.prelude;
    worker->has_slab = has_slabs_left(walker, lane);
    lane->is_in_prelude = worker->has_slab && lane->is_in_prelude &&
                          prelude->take(prelude->context, lane->segment, worker->scratch, bytes);
    worker->prelude_of = lane->is_in_prelude ? lane->segment : NULL;
    if (lane->is_in_prelude) {
        keep_segment(walker, lane->segment, true);
        return true;
    }
    worker->slab.is_thin = worker->has_slab && is_thin(walker, lane);
    if (worker->has_slab)
        pt_slab_outline(&worker->slab, walker->pack, lane->segment, &lane->stepping, lane->next_step);
    if (lane->window) {
        uint64_t size = lane->window->file->size;
        struct pt_range range =
            worker->has_slab ? range_to_view(lane, &worker->slab) : (struct pt_range){0, size, 0};
        if (!worker->has_slab || range.offset > lane->viewed + GAP_BYTES) {
            worker->has_slab = false;
            range = (struct pt_range){0, lane->viewed, PT_MIN(size - lane->viewed, GAP_BYTES)};
        }
        pt_view_take(&worker->view, lane->window, range.offset, range.size);
        *bytes = PT_MAX(lane->viewed, range.offset + range.size) - lane->viewed;
        lane->viewed += *bytes;
    }
    if (worker->has_slab) {
        lane->next_step += lane->stepping.per_slab;
        *bytes += worker->slab.steps * pt_step_bytes(lane->segment, &lane->stepping);
    }
    return true;
}

static bool run_job(void *context, void *scratch)
{
    const struct walker *walker = context;
    struct worker *worker = scratch;
    if (worker->background) {
        worker->background(walker->walk.background_context);
        return true;
    }
    if (worker->prelude_of) {
        bool ok = walker->walk.prelude.run(walker->walk.prelude.context, worker->scratch);
        keep_segment(walker, worker->prelude_of, false);
        return ok;
    }
    worker->slab.view = &worker->view;
    worker->slab.scratch = worker->scratch;
    bool ok = pt_view_load(&worker->view) &&
              (!worker->has_slab || (pt_slab_give_memory(&worker->slab, walker->pack->findings) &&
                                     walker->walk.visit(walker->walk.context, &worker->slab)));
    return pt_view_release(&worker->view) && ok;
}

static void free_worker(void *scratch)
{
    pt_slab_free(&((struct worker *)scratch)->slab);
}

static int by_place(const void *left, const void *right)
{
    const struct pt_range *a = ((const struct place *)left)->segment->parts;
    const struct pt_range *b = ((const struct place *)right)->segment->parts;
    return a->file != b->file ? (a->file > b->file) - (a->file < b->file)
                              : (a->offset > b->offset) - (a->offset < b->offset);
}

static struct pt_window *window_of(const struct walker *walker, size_t file)
{
    return walker->walk.windows && walker->walk.windows[file].consume ? &walker->walk.windows[file] : NULL;
}

/* Returns the bytes of all the jobs. */
static uint64_t lay_lanes(struct walker *walker)
{
    const struct pt_segment *segments = walker->walk.segments;
    struct place *next = walker->order;
    struct place *end = walker->order + walker->walk.count;
    struct place *windowed = end;
    uint64_t bytes = 0;
    for (size_t i = 0; i < walker->walk.count; i++) {
        /* A window only moves on, and a view goes back over other segments' bytes. */
        bool is_in_window = !segments[i].is_view && window_of(walker, segments[i].parts[0].file);
        (is_in_window ? --windowed : next++)->segment = &segments[i];
        bytes += pt_segment_bytes(&segments[i]);
    }
    walker->lanes[walker->lane_count++] = (struct lane){.next = walker->order, .end = windowed};
    pt_sort(windowed, (size_t)(end - windowed), sizeof *windowed, by_place);
    for (size_t file = 0; file < walker->pack->map.files.count; file++) {
        struct pt_window *window = window_of(walker, file);
        if (!window)
            continue;
        for (next = windowed; windowed < end && windowed->segment->parts[0].file == file;)
            windowed++;
        pt_window_open(window);
        walker->lanes[walker->lane_count++] = (struct lane){window, next, windowed, .segment = NULL};
        bytes += window->file->size;
    }
    return bytes;
}

/* What the slabs of the lane's segment read for themselves. */
static void expect_segment(const struct walker *walker, const struct lane *lane)
{
    const struct pt_segment *segment = lane->segment;
    for (unsigned part = is_viewed(lane); !segment->strides && part < segment->part_count; part++) {
        const struct pt_part_steps *steps = &lane->stepping.parts[part];
        uint64_t at = 0;
        uint64_t end = segment->parts[part].size;
        if (is_thin(walker, lane)) {
            end = steps->run_bytes *
                  pt_thin_runs(&walker->pack->tensors.items[segment->first_tensor], &lane->stepping, part);
        } else if (walker->walk.samples && steps->runs == 1 && steps->bytes) {
            at = lane->next_step * steps->bytes;
            end = PT_MIN(end, at + lane->stepping.per_slab * steps->bytes);
        }
        for (struct pt_range range; at < end; at += range.size) {
            range = pt_segment_range(segment, part, at, end - at);
            pt_file_expect(&walker->pack->map.files.items[range.file], range.offset, range.size);
        }
    }
}

/* Tells the fetched files all that a copy of the lane will read, in its order. */
static void expect_lane(const struct walker *walker, struct lane lane)
{
    const struct pt_file *file = lane.window ? lane.window->file : NULL;
    for (; has_slabs_left(walker, &lane); lane.next_step = lane.end_step) {
        uint64_t start = lane.segment->parts[0].offset;
        if (file && start > lane.viewed)
            pt_file_expect(file, lane.viewed, start - lane.viewed);
        lane.viewed = PT_MAX(lane.viewed, start);
        expect_segment(walker, &lane);
    }
    if (file)
        pt_file_expect(file, lane.viewed, file->size);
}

static void expect_walk(struct walker *walker)
{
    const struct pt_file_map *map = &walker->pack->map;
    for (size_t i = 0; walker->walk.loads_slabs && i < map->files.count; i++)
        walker->fetched = pt_file_is_fetched(&map->files.items[i]) ? &map->files.items[i] : walker->fetched;
    if (walker->fetched)
        pt_file_expect_nothing(walker->fetched);
    for (size_t i = 0; walker->fetched && i < walker->lane_count; i++)
        expect_lane(walker, walker->lanes[i]);
}

bool pt_walk(const struct pt_pack *pack, const struct pt_run *run, struct pt_walk walk)
{
    struct walker walker = {pack, walk, pt_alloc(pack->findings, walk.count, sizeof *walker.order),
                            .lanes = NULL};
    if (walker.order)
        walker.lanes =
            pt_alloc(pack->findings, 1 + (walk.windows ? pack->map.files.count : 0), sizeof *walker.lanes);
    bool ok = walker.lanes != NULL;
    if (ok) {
        uint64_t bytes = lay_lanes(&walker) + walk.prelude.total_bytes;
        expect_walk(&walker);
        ok = pt_run_jobs(run,
                         (struct pt_jobs){&walker, sizeof(struct worker) + walk.scratch_bytes, bytes,
                                          take_job, run_job, free_worker},
                         pack->findings);
    }
    if (walker.fetched)
        pt_file_expect_nothing(walker.fetched);
    for (size_t i = 1; i < walker.lane_count; i++)
        pt_window_close(walker.lanes[i].window);
    free(walker.lanes);
    free(walker.order);
    return ok;
}
