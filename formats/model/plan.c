#include "formats/model/plan.h"

void pt_plan_free(struct pt_plan *plan)
{
    for (size_t i = 0; i < plan->files.count; i++)
        pt_text_free(&plan->files.items[i].head);
    free(plan->files.items);
    free(plan->omissions.items);
    free(plan->placements.items);
    free(plan->targets.items);
    pt_weights_free(&plan->weights);
    pt_arena_free(&plan->arena);
}

uint64_t pt_plan_bytes(const struct pt_plan *plan)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->files.count; i++)
        bytes += plan->files.items[i].size;
    return bytes;
}

enum pt_type pt_plan_main_type(const struct pt_plan *plan)
{
    uint64_t elements[PT_TYPE_COUNT] = {0};
    enum pt_type most = PT_F32;
    for (size_t i = 0; i < plan->targets.count; i++) {
        enum pt_type type = plan->targets.items[i].type;
        elements[type] += plan->targets.items[i].elements;
        most = elements[type] > elements[most] ? type : most;
    }
    return most;
}

struct pt_target *pt_plan_add_target(struct pt_plan *plan, const char *name, struct pt_shape shape)
{
    shape.dims = pt_arena_copy(&plan->arena, shape.dims, shape.rank, sizeof *shape.dims);
    struct pt_target *target = name && shape.dims ? PT_APPEND(&plan->targets, plan->pack->findings) : NULL;
    if (!target)
        return NULL;
    *target = (struct pt_target){.name = name, .shape = shape, .first_placement = plan->placements.count};
    pt_shape_elements(shape, &target->elements);
    return target;
}

bool pt_plan_place(struct pt_plan *plan, const struct pt_weight *weight, struct pt_placement how)
{
    how.target = plan->targets.count - 1;
    struct pt_target *target = &plan->targets.items[how.target];
    for (const struct pt_weight_part *part = weight->parts; part < weight->parts + weight->part_count;
         part++) {
        struct pt_placement *placement = PT_APPEND(&plan->placements, plan->pack->findings);
        if (!placement)
            return false;
        how.source = part->tensor;
        how.first = part->first;
        how.count = part->count;
        how.target_first = target->placement_count++ ? placement[-1].target_first + placement[-1].count : 0;
        *placement = how;
    }
    return true;
}

struct pt_planned_file *pt_plan_add_file(struct pt_plan *plan, const char *name, struct pt_text *head)
{
    struct pt_planned_file *file =
        name && !head->failed ? PT_APPEND(&plan->files, plan->pack->findings) : NULL;
    if (file)
        *file = (struct pt_planned_file){name, *head, .size = head->size};
    else
        pt_text_free(head);
    *head = (struct pt_text){.findings = plan->pack->findings};
    return file;
}

bool pt_plan_omit(struct pt_plan *plan, enum pt_omitted kind, const char *name,
                  const struct pt_reason *reason)
{
    name = pt_arena_string(&plan->arena, name);
    return name && PT_PUSH(&plan->omissions, plan->pack->findings, (struct pt_omission){kind, name, reason});
}
