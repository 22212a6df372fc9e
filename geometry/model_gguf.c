#include "geometry/model.h"

#include <inttypes.h>

#include "geometry/description/catalogue.h"
#include "geometry/quantised.h"

/* Why a known architecture's rules do not describe this file, or NULL if they do. */
static const char *find_obstacle(const struct pt_model *model)
{
    const struct pt_family *family = model->family;
    const char *type = pt_config_text(model->config, "general.type");
    if (type && !pt_equal(type, "model") && !pt_is_projector(family))
        return "is not a whole model (general.type)";
    if (pt_is_true(pt_result_of(pt_model_setting(model, "expert_count"))) &&
        !pt_family_variable(family, "num_experts"))
        return "is a mixture of experts, for which there are no rules";

    bool matched = false;
    for (size_t i = 0; i < model->pack->tensors.count && !matched; i++)
        matched = pt_match_gguf(&family->trunk, model->pack->tensors.items[i].name).rule != NULL;
    if (!matched)
        return "has no tensor of its architecture";
    if (pt_holds_only_drafts(model))
        return "holds only MTP blocks, for a model in another file";
    if (pt_family_has_key(family, "attention.head_count") && !pt_model_setting(model, "attention.head_count"))
        return "does not state attention.head_count";
    for (const struct pt_variable *each = family->variables;
         each < family->variables + family->variable_count; each++) {
        if (each->is_size && each->keys && !each->back && cJSON_IsArray(pt_model_key(model, each->keys)))
            return "has dimensions that differ by layer";
    }
    return NULL;
}

static void unpair_rows(const struct pt_model *model)
{
    struct pt_pack *pack = model->pack;
    for (size_t i = 0; i < pack->tensors.count; i++) {
        struct pt_tensor *tensor = &pack->tensors.items[i];
        struct pt_place place =
            pt_model_match_gguf(model, pt_stored_name(tensor), &(const struct pt_submodel *){0});
        if (!place.rule || place.rule->undoing != PT_UNPAIR_ROWS || tensor->codec == PT_CODEC_OPAQUE)
            continue;
        struct pt_scope scope = pt_layer_scope(model, place.layer);
        uint64_t head_rows = 0;
        if (!pt_scope_count(&scope, place.rule->head_rows, &head_rows))
            return;
        if (head_rows % 2 != 0 || head_rows == 0) {
            (void)pt_model_refuse(model, "the head size is %" PRIu64 ", but q and k rows come in pairs",
                                  head_rows);
            return;
        }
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

static bool choose_family(struct pt_model *model, struct pt_pack *pack, const struct pt_config *metadata)
{
    pack->family = pt_config_text(metadata, "general.architecture");
    if (pack->rules_waived) {
        pt_report(pack->findings, PT_RULES_WAIVED, metadata->file, NULL,
                  "is read with --no-family-rules, so its tensors keep their GGUF names and order, and their "
                  "shapes are not checked");
        return false;
    }
    pt_choose_gguf_family(pack, metadata);
    if (pack->rules && !pt_model_begin(model, pack, pack->rules, metadata))
        return false;
    const char *obstacle = pack->rules    ? find_obstacle(model)
                           : pack->family ? "has an architecture for which there are no rules"
                                          : "names no architecture";
    if (obstacle && pack->tensors.count > 0 && !pack->incomplete)
        pt_report(pack->findings, PT_UNKNOWN_FAMILY, metadata->file, NULL,
                  "%s, so its tensors keep their GGUF names and order, and their shapes are not checked",
                  obstacle);
    return !obstacle;
}

void pt_model_check_gguf(struct pt_pack *pack, const struct pt_config *metadata)
{
    struct pt_model model = {0};
    bool known = choose_family(&model, pack, metadata);
    if (known) {
        pack->family = pack->rules->model_type;
        pt_model_count_gguf_drafts(&model);
        known = pt_model_rename_gguf(&model);
    }
    if (pt_pack_index(pack)) {
        pt_mark_scaled_gguf_weights(pack);
        if (known && pt_model_read_dimensions(&model)) {
            pt_model_check_shapes(&model);
            unpair_rows(&model);
        }
    }
    pt_model_free(&model);
}
