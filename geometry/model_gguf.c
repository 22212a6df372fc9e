#include "geometry/model.h"

#include <inttypes.h>

#include "geometry/quantised.h"

static bool counts_experts(const struct pt_config *metadata, const char *architecture)
{
    const cJSON *experts = pt_config_find_under(metadata, architecture, "expert_count");
    return pt_setting_count(experts, pt_setting_length(experts)) > 0;
}

/* Why a known architecture's rules do not describe this file, or NULL if they do. */
static const char *find_obstacle(const struct pt_model *model)
{
    const char *architecture = model->family->gguf_architecture;
    const char *type = pt_config_text(model->config, "general.type");
    if (type && !pt_equal(type, "model"))
        return "is not a whole model (general.type)";
    if (counts_experts(model->config, architecture) && !pt_family_expert_count(model->family))
        return "is a mixture of experts, for which there are no rules";

    bool matched = false;
    for (size_t i = 0; i < model->pack->tensors.count && !matched; i++)
        matched = pt_family_match_gguf(model->family, model->pack->tensors.items[i].name).rule ||
                  (model->family->keeps_gguf_names &&
                   pt_family_match(model->family, model->family->prefixes, model->pack->tensors.items[i].name)
                       .rule);
    if (!matched)
        return "has no tensor of its architecture";
    if (!pt_model_setting(model, "attention.head_count"))
        return "does not state attention.head_count";
    for (const struct pt_dimension *dimension = model->family->dimensions; dimension->name; dimension++) {
        if (cJSON_IsArray(pt_model_setting(model, dimension->gguf_keys[0])))
            return "has dimensions that differ by layer";
    }
    return NULL;
}

static void undo_rope_interleaving(struct pt_model *model)
{
    struct pt_pack *pack = model->pack;
    uint64_t head_rows = 0;
    if (!pt_formula_evaluate("head_dim", &model->variables, &head_rows))
        return;
    if (head_rows % 2 != 0) {
        pt_report(pack->findings, PT_BAD_CONFIG, model->config->file, NULL,
                  "the head size is %" PRIu64 ", but q and k rows come in pairs", head_rows);
        return;
    }
    for (size_t i = 0; i < pack->tensors.count; i++) {
        struct pt_tensor *tensor = &pack->tensors.items[i];
        const struct pt_rule *rule =
            tensor->stored_name ? pt_family_match_gguf(model->family, tensor->stored_name).rule : NULL;
        if (!rule || rule->gguf_order != PT_GGUF_ROPE_ROWS || tensor->codec == PT_CODEC_OPAQUE)
            continue;
        if (tensor->codec == PT_CODEC_GGML && tensor->shape.rank == 1) {
            pt_report(pack->findings, PT_UNSUPPORTED_FORMAT, pt_pack_file_of(pack, tensor), tensor->name,
                      "is a quantised bias, whose values cannot be put back in order");
            continue;
        }
        struct pt_segment *segment = &pack->map.segments.items[i]; /* one for each GGUF tensor */
        segment->layout = PT_LAYOUT_ROPE_ROWS;
        segment->params[0] = head_rows;
    }
}

static bool choose_family(struct pt_model *model)
{
    struct pt_pack *pack = model->pack;
    pack->family = pt_config_text(model->config, "general.architecture");
    model->family = pack->family ? pt_family_by_gguf_architecture(pack->family,
                                                                  counts_experts(model->config, pack->family))
                                 : NULL;
    const char *obstacle = model->family  ? find_obstacle(model)
                           : pack->family ? "has an architecture for which there are no rules"
                                          : "names no architecture";
    if (pack->rules_waived) {
        pt_report(pack->findings, PT_RULES_WAIVED, model->config->file, NULL,
                  "is read with --no-family-rules, so its tensors keep their GGUF names and order, and their "
                  "shapes are not checked");
        return false;
    }
    if (obstacle && pack->tensors.count > 0 && !pack->incomplete)
        pt_report(pack->findings, PT_UNKNOWN_FAMILY, model->config->file, NULL,
                  "%s, so its tensors keep their GGUF names and order, and their shapes are not checked",
                  obstacle);
    return model->family && !obstacle;
}

void pt_model_check_gguf(struct pt_pack *pack, const struct pt_config *metadata)
{
    struct pt_model model = {.pack = pack, .config = metadata, .gguf = true};
    bool known = choose_family(&model);
    if (known) {
        pack->family = model.family->model_type;
        model.prefix = model.family->prefixes;
        known = model.family->keeps_gguf_names || pt_model_rename_gguf(&model);
    }
    if (!pt_pack_index(pack))
        return;
    pt_mark_scaled_gguf_weights(pack);
    if (!known || !pt_model_read_dimensions(&model))
        return;
    pt_model_check_shapes(&model);
    if (model.family->gguf_interleaves_rope)
        undo_rope_interleaving(&model);
}
