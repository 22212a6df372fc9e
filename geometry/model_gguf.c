#include "geometry/model.h"

#include <inttypes.h>

#include "geometry/quantised.h"

/* Why a known architecture's rules do not describe this file, or NULL if they do. */
static const char *find_obstacle(const struct pt_model *model)
{
    const char *architecture = model->family->gguf_architecture;
    const char *type = pt_settings_text(model->settings, "general.type");
    if (type && !pt_equal(type, "model"))
        return "is not a whole model (general.type)";
    const struct pt_setting *experts = pt_settings_find_under(model->settings, architecture, "expert_count");
    if (experts && experts->count > 0)
        return "is a mixture of experts, for which there are no rules";

    bool matched = false;
    for (size_t i = 0; i < model->pack->tensors.count && !matched; i++) {
        uint64_t layer = 0;
        matched = pt_family_match_gguf(model->family, model->pack->tensors.items[i].name, &layer) != NULL;
    }
    if (!matched)
        return "has no tensor of its architecture";
    if (!pt_settings_find_under(model->settings, architecture, "attention.head_count"))
        return "does not state attention.head_count";
    for (const struct pt_dimension *dimension = model->family->dimensions; dimension->name; dimension++) {
        const struct pt_setting *setting =
            pt_settings_find_under(model->settings, architecture, dimension->gguf_keys[0]);
        if (setting && setting->kind == PT_SETTING_LIST)
            return "has dimensions that differ by layer";
    }
    return NULL;
}

static struct pt_segment *segment_of(struct pt_pack *pack, const struct pt_tensor *tensor)
{
    return &pack->map.segments.items[pt_pack_index_of(pack, tensor)]; /* one for each GGUF tensor */
}

/* Plain elements are put back; blocks cannot be, so their transposition stays pending. */
static bool undo_transposition(struct pt_pack *pack, struct pt_tensor *tensor)
{
    const uint64_t dims[] = {tensor->shape.dims[1], tensor->shape.dims[0]};
    const uint64_t *kept = pt_arena_copy(&pack->arena, dims, 2, sizeof *dims);
    if (!kept)
        return false;
    tensor->shape.dims = kept;
    tensor->transposed = tensor->codec == PT_CODEC_GGML;
    if (tensor->codec == PT_CODEC_PLAIN)
        segment_of(pack, tensor)->layout = PT_LAYOUT_TRANSPOSED;
    return true;
}

static bool rename_tensor(struct pt_model *model, struct pt_tensor *tensor)
{
    uint64_t layer = 0;
    const struct pt_rule *rule = pt_family_match_gguf(model->family, tensor->name, &layer);
    if (!rule)
        return true;
    const char *name =
        pt_arena_string(&model->pack->arena, pt_rule_name(model->family, model->prefix, rule, layer).text);
    if (!name)
        return false;
    if (!pt_equal(name, tensor->name))
        tensor->stored_name = tensor->name;
    tensor->name = name;

    /* A leading 1 means nothing to ggml. */
    unsigned rule_rank = 1;
    while (rule_rank < PT_MAX_RULE_RANK && rule->shape[rule_rank])
        rule_rank++;
    while (tensor->shape.rank > rule_rank && tensor->shape.dims[0] == 1) {
        tensor->shape.rank--;
        tensor->shape.dims++;
    }
    return rule->gguf_order != PT_GGUF_TRANSPOSED || tensor->shape.rank != 2 ||
           undo_transposition(model->pack, tensor);
}

static void undo_rope_interleaving(struct pt_model *model)
{
    struct pt_pack *pack = model->pack;
    uint64_t head_rows = 0;
    if (!pt_formula_evaluate("head_dim", &model->variables, &head_rows))
        return;
    if (head_rows % 2 != 0) {
        pt_report(pack->findings, PT_BAD_CONFIG, model->settings->file, NULL,
                  "the head size is %" PRIu64 ", but q and k rows come in pairs", head_rows);
        return;
    }
    for (size_t i = 0; i < pack->tensors.count; i++) {
        struct pt_tensor *tensor = &pack->tensors.items[i];
        uint64_t layer = 0;
        const struct pt_rule *rule =
            tensor->stored_name ? pt_family_match_gguf(model->family, tensor->stored_name, &layer) : NULL;
        if (!rule || rule->gguf_order != PT_GGUF_ROPE_ROWS || tensor->codec == PT_CODEC_OPAQUE)
            continue;
        if (tensor->codec == PT_CODEC_GGML && tensor->shape.rank == 1) {
            pt_report(pack->findings, PT_UNSUPPORTED_FORMAT, pt_pack_file_of(pack, tensor), tensor->name,
                      "is a quantised bias, whose values cannot be put back in order");
            continue;
        }
        struct pt_segment *segment = segment_of(pack, tensor);
        segment->layout = PT_LAYOUT_ROPE_ROWS;
        segment->params[0] = head_rows;
    }
}

static bool choose_family(struct pt_model *model)
{
    struct pt_pack *pack = model->pack;
    pack->family = pt_settings_text(model->settings, "general.architecture");
    model->family = pack->family ? pt_family_by_gguf_architecture(pack->family) : NULL;
    const char *obstacle = model->family  ? find_obstacle(model)
                           : pack->family ? "has an architecture for which there are no rules"
                                          : "names no architecture";
    if (obstacle && pack->tensors.count > 0 && !pack->incomplete)
        pt_report(pack->findings, PT_UNKNOWN_FAMILY, model->settings->file, NULL,
                  "%s, so its tensors keep their GGUF names and order, and their shapes are not checked",
                  obstacle);
    return model->family && !obstacle;
}

void pt_model_check_gguf(struct pt_pack *pack, const struct pt_settings *metadata)
{
    struct pt_model model = {.pack = pack, .settings = metadata, .gguf = true};
    bool known = choose_family(&model);
    model.prefix = known ? model.family->prefixes : NULL;
    for (size_t i = 0; known && i < pack->tensors.count; i++)
        known = rename_tensor(&model, &pack->tensors.items[i]);
    if (!pt_pack_index(pack))
        return;
    pt_mark_scaled_gguf_weights(pack);
    if (!known || !pt_model_read_dimensions(&model))
        return;
    pt_model_check_shapes(&model);
    if (model.family->gguf_interleaves_rope)
        undo_rope_interleaving(&model);
}
