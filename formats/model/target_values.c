#include "formats/model/target_values.h"

#include "formats/layouts/layout.h"

bool pt_splits_blocks(const struct pt_placement *placement, uint64_t block)
{
    const struct pt_pattern *pattern = placement->copy.pattern;
    const struct pt_stride *inner = pattern ? &pattern->axes[pattern->rank - 1] : NULL;
    return (inner && (inner->from != 1 || inner->to != 1)) || pt_copy_grain(&placement->copy) % block != 0;
}

/* Slices that lie side by side may be stored far apart. */
static bool slices_split_blocks(const struct pt_pack *pack, const struct pt_tensor *tensor, uint64_t block)
{
    bool splits = false;
    for (size_t i = pt_is_tiled(tensor) ? pt_pack_slices(pack, tensor) : 0; i > 0; i--)
        splits |= pt_value_codec(tensor)->tile_at(&tensor[i - 1], 0).column % block != 0;
    return splits;
}

bool pt_target_splits_blocks(const struct pt_plan *plan, const struct pt_target *target, uint64_t block)
{
    bool splits = false;
    for (size_t i = 0; i < target->placement_count; i++) {
        const struct pt_placement *placement = &plan->placements.items[target->first_placement + i];
        splits |=
            pt_splits_blocks(placement, block) || slices_split_blocks(plan->pack, placement->source, block);
    }
    return splits;
}

bool pt_is_read_in_bands(const struct pt_plan *plan, const struct pt_target *target)
{
    return pt_target_splits_blocks(plan, target, 1) ||
           (target->placement_count > 0 &&
            pt_is_tiled(plan->placements.items[target->first_placement].source));
}

bool pt_read_target(const struct pt_plan *plan, const struct pt_target *target, uint64_t first, size_t count,
                    float *values)
{
    struct pt_gathering weight = {plan->pack, plan->run->decoders,
                                  plan->placements.items + target->first_placement, target->placement_count,
                                  .sparse = count * sizeof *values < PT_SLAB_BYTES &&
                                            !pt_is_read_in_bands(plan, target)};
    return pt_gather(weight, first, count, values, &(float){0});
}

struct queue {
    struct pt_target_work work;
    size_t next;
};

static bool take_target(void *context, void *scratch, uint64_t *bytes)
{
    struct queue *queue = context;
    const struct pt_plan *plan = queue->work.plan;
    for (*bytes = 0; *bytes == 0 && queue->next < plan->targets.count; queue->next++) {
        *(size_t *)scratch = queue->next;
        *bytes = queue->work.cost(queue->work.context, &plan->targets.items[queue->next]) * sizeof(float);
    }
    return *bytes > 0;
}

static bool run_target(void *context, void *scratch)
{
    const struct pt_target_work *work = &((struct queue *)context)->work;
    return work->run(work->context, &work->plan->targets.items[*(size_t *)scratch]);
}

/* Over the network, a job that reads a few rows does little but wait. One that needs a whole matrix for them
 * takes too much memory to have many beside it. */
static bool would_only_wait(const struct pt_plan *plan)
{
    const struct pt_pack *pack = plan->pack;
    bool waits = pack->on_hub != NULL;
    for (size_t i = 0; waits && i < plan->targets.count; i++)
        waits = !pt_is_read_in_bands(plan, &plan->targets.items[i]);
    struct pt_stepping stepping;
    for (size_t i = 0; waits && i < pack->map.segments.count; i++)
        waits = pt_plan_segment(pack, &pack->map.segments.items[i], &stepping) && stepping.parts[0].runs == 1;
    return waits;
}

bool pt_work_on_targets(struct pt_target_work work)
{
    struct queue queue = {work, 0};
    struct pt_jobs jobs = {&queue, sizeof(size_t), .take = take_target, .run = run_target};
    for (size_t i = 0; i < work.plan->targets.count; i++)
        jobs.total_bytes += work.cost(work.context, &work.plan->targets.items[i]) * sizeof(float);
    struct pt_run run = *work.plan->run;
    run.threads = work.is_sparse && would_only_wait(work.plan) ? PT_MAX(run.threads, 16U) : run.threads;
    return jobs.total_bytes == 0 || pt_run_jobs(&run, jobs, work.plan->pack->findings);
}

static int compare_to_target(const void *name, const void *target)
{
    struct pt_layered_name a = *(const struct pt_layered_name *)name;
    struct pt_layered_name b = pt_split_layer((*(struct pt_target *const *)target)->gguf_name);
    /* No layer wraps round to 0. */
    return a.layer != b.layer ? (a.layer + 1 < b.layer + 1 ? -1 : 1) : strcmp(a.rest, b.rest);
}

static int compare_targets(const void *left, const void *right)
{
    struct pt_layered_name name = pt_split_layer((*(struct pt_target *const *)left)->gguf_name);
    return compare_to_target(&name, right);
}

struct pt_target **pt_order_targets(const struct pt_plan *plan)
{
    struct pt_target **ordered =
        pt_alloc(plan->pack->findings, plan->targets.count, sizeof(struct pt_target *));
    for (size_t i = 0; ordered && i < plan->targets.count; i++)
        ordered[i] = &plan->targets.items[i];
    pt_sort(ordered, ordered ? plan->targets.count : 0, sizeof(struct pt_target *), compare_targets);
    return ordered;
}

struct pt_target *pt_find_target(const struct pt_plan *plan, struct pt_target *const *ordered,
                                 struct pt_layered_name name)
{
    struct pt_target **found =
        pt_search(&name, ordered, plan->targets.count, sizeof(struct pt_target *), compare_to_target);
    return found ? *found : NULL;
}
