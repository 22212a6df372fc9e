#include "geometry/model.h"

/* Classifiers and embedding models have the family's body and no vocabulary head. */
static bool is_language_model(const struct pt_config *config)
{
    const char *name = pt_setting_text(pt_setting_first(pt_config_find(config, "architectures")));
    return !name || pt_ends_with(name, "ForCausalLM") || pt_ends_with(name, "LMHeadModel") ||
           pt_ends_with(name, "ForConditionalGeneration");
}

bool pt_model_is_waived(const struct pt_pack *pack)
{
    if (pack->rules_waived)
        pt_report(
            pack->findings, PT_RULES_WAIVED, NULL, NULL,
            "with --no-family-rules, no shape is checked against the config, and nothing says whether a "
            "tensor is missing");
    return pack->rules_waived;
}

void pt_model_check_config(struct pt_pack *pack, const struct pt_config *config, bool may_be_padded)
{
    const char *type = pt_config_text(config, "model_type");
    pack->family = type ? pt_arena_string(&pack->arena, type) : NULL;
    if (pt_model_is_waived(pack))
        return;
    if (!pack->family) {
        pt_report(pack->findings, PT_UNKNOWN_FAMILY, config->file, NULL,
                  "%s, so shapes are not checked against a family's rules",
                  config->file ? "names no model_type" : "the pack has no config.json");
        return;
    }
    struct pt_model model = {.pack = pack,
                             .family = pt_family_by_model_type(pack->family),
                             .config = config,
                             .may_be_padded = may_be_padded};
    if (!model.family) {
        pt_report(pack->findings, PT_UNKNOWN_FAMILY, NULL, NULL,
                  "there are no rules for the family %s, so shapes are not checked against the config",
                  pack->family);
        return;
    }
    model.prefix = pt_family_prefix(model.family, pack);
    if (!model.prefix) {
        if (!pack->incomplete)
            pt_report(pack->findings, PT_UNKNOWN_FAMILY, config->file, NULL,
                      "names the family %s, but no tensor has that family's names, so shapes are not checked",
                      pack->family);
        return;
    }
    model.needs_head = model.prefix->head && is_language_model(config);
    if (pt_model_read_dimensions(&model))
        pt_model_check_shapes(&model);
}
