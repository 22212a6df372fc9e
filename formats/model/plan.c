#include "formats/model/plan.h"

#include "formats/model/config_tree.h"
#include "formats/model/edits.h"

bool pt_may_search(const struct pt_export_options *options)
{
    bool searches = options->writer->has_own_types || pt_is_mixed(options) ||
                    (options->recipe && pt_is_searched(options->recipe->base));
    for (size_t i = 0; i < options->override_count; i++)
        searches |= pt_is_searched(options->overrides[i].type);
    return searches;
}

/* NOLINTNEXTLINE(misc-no-recursion): a projector has none of its own */
static void free_members(struct pt_plan *plan)
{
    if (plan->projector)
        free_members(plan->projector);
    free(plan->projector);
    for (size_t i = 0; i < plan->files.count; i++)
        pt_text_free(&plan->files.items[i].head);
    free(plan->files.items);
    cJSON_Delete(plan->keys);
    free(plan->omissions.items);
    free(plan->placements.items);
    free(plan->targets.items);
    pt_weights_free(&plan->weights);
    pt_arena_free(&plan->arena);
}

void pt_plan_free(struct pt_plan *plan)
{
    while (plan->next) {
        struct pt_plan *further = plan->next;
        plan->next = further->next;
        free_members(further);
        free(further);
    }
    free_members(plan);
    pt_replacement_free(plan->replacement);
}

uint64_t pt_plan_bytes(const struct pt_plan *plan)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->files.count; i++)
        bytes += plan->files.items[i].size;
    return bytes;
}

uint64_t pt_plan_weights(const struct pt_plan *plan)
{
    uint64_t weights = 0;
    for (size_t i = 0; i < plan->targets.count; i++)
        weights += plan->targets.items[i].elements;
    return weights;
}

double pt_bits_per_weight(const struct pt_plan *plan, uint64_t bytes)
{
    return 8 * (double)bytes / (double)PT_MAX(pt_plan_weights(plan), (uint64_t)1);
}

double pt_model_bits_per_weight(const struct pt_plan *plan)
{
    uint64_t bytes = pt_plan_bytes(plan) - (plan->projector ? pt_plan_bytes(plan->projector) : 0);
    uint64_t weights = pt_plan_weights(plan) - (plan->projector ? pt_plan_weights(plan->projector) : 0);
    return 8 * (double)bytes / (double)PT_MAX(weights, (uint64_t)1);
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
    bool is_copied = pt_shape_copy(&shape, shape, &plan->arena);
    struct pt_target *target = name && is_copied ? PT_APPEND(&plan->targets, plan->pack->findings) : NULL;
    if (!target)
        return NULL;
    *target =
        (struct pt_target){.name = name,
                           .gguf_name = name,
                           .shape = shape,
                           .fixed_type = PT_TYPE_COUNT,
                           .first_placement = plan->placements.count,
                           .wanted_type = plan->options.recipe ? plan->options.recipe->base : PT_TYPE_COUNT};
    pt_shape_elements(shape, &target->elements);
    return target;
}

struct pt_target *pt_plan_add_weight(struct pt_plan *plan, const struct pt_weight *weight)
{
    struct pt_target *target = pt_plan_add_target(plan, weight->name, weight->shape);
    if (!target)
        return NULL;
    target->made = weight->made;
    if (weight->made)
        target->fixed_type = weight->group->type == PT_I64 ? PT_I64 : PT_F32;
    else if (weight->group && plan->options.writer->stores_blocks)
        target->fixed_type = weight->group->type;
    for (; target->placement_count < weight->part_count; target->placement_count++) {
        if (!PT_PUSH(&plan->placements, plan->pack->findings, weight->parts[target->placement_count]))
            return NULL;
        plan->placements.items[plan->placements.count - 1].target = plan->targets.count - 1;
    }
    return target;
}

bool pt_check_target_names(const struct pt_plan *plan)
{
    /* A description need not make sense of a model that it refuses. */
    if (!pt_findings_ok(plan->pack->findings))
        return true;
    const char **names = pt_alloc(plan->pack->findings, plan->targets.count, sizeof *names);
    for (size_t i = 0; names && i < plan->targets.count; i++)
        names[i] = plan->targets.items[i].name;
    bool ok = names != NULL;
    pt_sort(names, ok ? plan->targets.count : 0, sizeof *names, pt_compare_names);
    for (size_t i = 1; ok && i < plan->targets.count; i++)
        ok = !pt_equal(names[i - 1], names[i]) ||
             pt_fail(plan->pack->findings, PT_BAD_DESCRIPTION, plan->weights.family->sources->name, names[i],
                     "is the name that two rules give a tensor");
    free(names);
    return ok;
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

bool pt_plan_add_json(struct pt_plan *plan, const char *name, const cJSON *tree)
{
    struct pt_text text = {.findings = plan->pack->findings};
    pt_config_print(tree, &text);
    return pt_plan_add_file(plan, name, &text) != NULL;
}

bool pt_has_target(const struct pt_plan *plan, const char *const *patterns)
{
    for (size_t i = 0; i < plan->targets.count; i++) {
        if (pt_matches_any(plan->targets.items[i].name, patterns))
            return true;
    }
    return false;
}

bool pt_plan_omit(struct pt_plan *plan, enum pt_omitted kind, const char *name,
                  const struct pt_reason *reason)
{
    name = pt_arena_string(&plan->arena, name);
    return name && PT_PUSH(&plan->omissions, plan->pack->findings, (struct pt_omission){kind, name, reason});
}
