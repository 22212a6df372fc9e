#include "geometry/description/catalogue.h"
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

void pt_name_family(struct pt_pack *pack, const struct pt_config *config)
{
    const char *type = pt_config_text(config, "model_type");
    pack->family = type ? pt_arena_string(&pack->arena, type) : NULL;
    pt_choose_family(pack, type, config);
}

void pt_model_check_config(struct pt_pack *pack, const struct pt_config *config, bool may_be_padded)
{
    if (pt_model_is_waived(pack))
        return;
    if (!pack->family) {
        pt_report(pack->findings, PT_UNKNOWN_FAMILY, config->file, NULL,
                  "%s, so shapes are not checked against a family's rules",
                  config->file ? "names no model_type" : "the pack has no config.json");
        return;
    }
    if (!pack->rules) {
        pt_report(pack->findings, PT_UNKNOWN_FAMILY, NULL, NULL,
                  "there are no rules for the family %s%s, so shapes are not checked against the config",
                  pack->family, pack->unserved ? pack->unserved : "");
        return;
    }
    const struct pt_prefix *prefix = pt_family_prefix(pack->rules, pack);
    if (!prefix) {
        if (!pack->incomplete)
            pt_report(pack->findings, PT_UNKNOWN_FAMILY, config->file, NULL,
                      "names the family %s, but no tensor has that family's names, so shapes are not checked",
                      pack->family);
        return;
    }
    struct pt_model model;
    if (!pt_model_begin(&model, pack, pack->rules, config))
        return;
    model.prefix = prefix;
    model.may_be_padded = may_be_padded;
    model.needs_head = prefix->outer && is_language_model(config);
    if (pt_model_read_dimensions(&model))
        pt_model_check_shapes(&model);
    pt_model_free(&model);
}
