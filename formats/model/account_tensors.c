#include "formats/model/account.h"
#include "formats/safetensors/wrappers.h"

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
          "*.input_zero_point", "*.input_global_scale", "*_proj.output_scale"}},
        {{"a pooler that the language model does not use", NULL}, {"pooler.*", "*.pooler.*"}},
        {{"a trainer's value head", NULL}, {"v_head.*", "value_head.*"}},
        {{"a tower for pictures or sound, which text does not pass through", "the vision or audio tower"},
         {"*vision_tower.*", "*vision_model.*", "visual.*", "*.visual.*", "*multi_modal_projector.*",
          "*mm_projector.*", "*audio_tower.*", "v.*", "mm.*"}},
        {{"a block that only drafts further tokens", "the MTP block"},
         {"mtp.*", "*.mtp.*", "*.mtp_layers.*"}},
    };
    for (size_t i = 0; i < PT_COUNT(kinds); i++) {
        if (pt_matches_any(name, kinds[i].patterns))
            return &kinds[i].reason;
    }
    return NULL;
}

bool pt_is_buffer(const char *name)
{
    return pt_why_dispensable(name) == pt_why_dispensable(".position_ids");
}

static bool is_of_adapter(const char *name)
{
    return strstr(name, ".lora_") || strstr(name, ".modules_to_save.");
}

#define MERGE_FIRST "Merge the adapter into its base with PEFT's merge_and_unload(), and export that."

void pt_account_for_unused(struct pt_plan *plan, const bool *used)
{
    const struct pt_weights *weights = &plan->weights;
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < weights->list.count; i++) {
        const char *name = weights->list.items[i].name;
        const struct pt_reason *reason = used[i] ? NULL : pt_why_dispensable(name);
        if (reason)
            pt_plan_omit(plan, PT_OMITTED_TENSOR, name, reason);
        if (used[i] || reason)
            continue;
        static const struct pt_reason no_place = {"the output's runtime has no place for it",
                                                  "tensors that change the model"};
        pt_plan_omit(plan, PT_OMITTED_TENSOR, name, &no_place);
        first = count++ ? first : name;
    }
    if (!first)
        return;
    const char *others = count > 1 ? pt_arena_format(&plan->arena, "and %zu more have", count - 1) : "has";
    pt_report_advised(plan->pack->findings, PT_DROPPED_TENSOR, is_of_adapter(first) ? MERGE_FIRST : NULL,
                      NULL, first, "%s no place in the %s model that %s runs", others ? others : "has",
                      weights->family->model_type, plan->options.to_gguf ? "llama.cpp" : "transformers");
}

/* The layers of an adapter that was saved inside its base. */
static const struct pt_tensor *find_inner_adapter(const struct pt_pack *pack)
{
    const struct pt_tensor *found = NULL;
    bool is_plain_class = pack->family_rules;
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        found = !found && is_of_adapter(tensor->name) ? tensor : found;
        is_plain_class |= tensor->stored_name && strstr(tensor->stored_name, ".base_layer.");
    }
    return is_plain_class ? found : NULL;
}

void pt_check_names_load(const struct pt_plan *plan)
{
    const struct pt_pack *pack = plan->pack;
    if (!pt_equal(pt_source_format(pack), "safetensors") || pt_is_adapter_pack(pack))
        return;
    struct pt_arena arena = {.findings = pack->findings};
    struct pt_settings config;
    bool ok = pt_load_settings(pack, &config, &arena);
    const char *wrapper = ok ? pt_find_wrapper(pack, &config) : NULL;
    const struct pt_tensor *adapter = ok ? find_inner_adapter(pack) : NULL;
    if (wrapper)
        pt_report_advised(
            pack->findings, PT_UNLOADABLE, "Restore the container, and export that folder.", NULL, NULL,
            "the tensors' names have %s in them, under which transformers finds no weights", wrapper);
    else if (adapter)
        pt_report_advised(pack->findings, PT_UNMERGED_ADAPTER, MERGE_FIRST, NULL, adapter->name,
                          "is of an adapter that was saved among the weights, and that loaders would ignore");
    else if (ok && pack->family && pt_family_by_model_type(pack->family) && !pack->family_rules &&
             !pack->rules_waived && !pt_settings_find(&config, "auto_map") &&
             !pt_family_prefix(pt_family_by_model_type(pack->family), pack))
        pt_report(
            pack->findings, PT_UNLOADABLE, "config.json", NULL,
            "names the family %s, but no tensor has its names, so transformers would load random weights",
            pack->family);
    pt_settings_free(&config);
    pt_arena_free(&arena);
}
