#include "formats/model/account.h"

const struct pt_reason *pt_why_dispensable(const char *name)
{
    static const struct {
        struct pt_reason reason;
        const char *patterns[12];
    } kinds[] = {
        {{"a buffer that loaders compute", NULL},
         {"*.inv_freq", "*.position_ids", "*.cos_cached", "*.sin_cached", "*.causal_mask", "*.masked_bias"}},
        {{"a scale for activations, which the export leaves unrounded", NULL},
         {"*.[qkv]_scale", "*.kv_scale", "*.[qkv]_zero_point", "*.prob_scale", "*.input_scale",
          "*.activation_scale", "*.input_zero_point", "*.input_global_scale", "*_proj.output_scale"}},
        {{"a pooler that the language model does not use", NULL}, {"pooler.*", "*.pooler.*"}},
        {{"a trainer's value head", NULL}, {"v_head.*", "value_head.*"}},
    };
    for (size_t i = 0; i < PT_COUNT(kinds); i++) {
        if (pt_matches_any(name, kinds[i].patterns))
            return &kinds[i].reason;
    }
    static const char *const towers[] = {
        "*vision_tower.*", "*vision_model.*", "visual.*", "*.visual.*", "*multi_modal_projector.*",
        "*mm_projector.*", "*audio_tower.*",  "v.*",      "mm.*",       NULL};
    static const char *const drafts[] = {"mtp.*", "*.mtp.*", "*.mtp_layers.*", NULL};
    return pt_matches_any(name, towers)   ? &pt_tower_reason
           : pt_matches_any(name, drafts) ? &pt_draft_reason
                                          : NULL;
}

/* All buffers share one reason, so any buffer's name finds it. */
bool pt_is_buffer(const char *name)
{
    return pt_why_dispensable(name) == pt_why_dispensable(".position_ids");
}

bool pt_is_adapter_tensor(const char *name)
{
    return strstr(name, ".lora_") || strstr(name, ".modules_to_save.");
}

void pt_account_for_unplaced(struct pt_plan *plan)
{
    const struct pt_weights *weights = &plan->weights;
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < weights->list.count; i++) {
        const struct pt_weight *weight = &weights->list.items[i];
        const char *name = weight->name;
        const struct pt_reason *reason = weight->group    ? NULL
                                         : weight->reason ? weight->reason
                                                          : pt_why_dispensable(name);
        /* A block or a tower that is written must be written whole. */
        if (reason == &pt_draft_reason && weights->model.drafts && weights->family->draft->in_gguf)
            reason = NULL;
        if (reason == &pt_tower_reason && pt_is_projector(weights->family))
            reason = NULL;
        if (reason)
            pt_plan_omit(plan, PT_OMITTED_TENSOR, name, reason);
        if (weight->group || reason)
            continue;
        static const struct pt_reason no_place = {"the output's runtime has no place for it",
                                                  "tensors that change the model"};
        pt_plan_omit(plan, PT_OMITTED_TENSOR, name, &no_place);
        first = count++ ? first : name;
    }
    if (!first)
        return;
    const char *others = count > 1 ? pt_arena_format(&plan->arena, "and %zu more have", count - 1) : "has";
    pt_report_advised(plan->pack->findings, PT_DROPPED_TENSOR,
                      pt_is_adapter_tensor(first) ? PT_MERGE_FIRST : NULL, NULL, first,
                      "%s no place in the %s model that %s runs", others ? others : "has",
                      weights->family->model_type, plan->options.writer->runtime);
}
