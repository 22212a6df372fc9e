#include "geometry/quantised.h"

#include "geometry/family.h"

/* A module has a handful of tensors; looking no further keeps the time linear. */
enum { MAX_MEMBERS = 64 };

static bool holds_codes(const struct pt_tensor *tensor)
{
    const struct pt_type_info *info = pt_type_info(tensor->type);
    return tensor->codec == PT_CODEC_PLAIN &&
           (info->type_class == PT_CLASS_INTEGER || info->block_bytes == 1);
}

static bool is_named_as_codes(const char *name)
{
    static const char *const members[] = {"qweight", "trellis", "weight_packed", NULL};
    return pt_is_one_of(pt_last_part(name), members) || pt_ends_with(name, "_blocks");
}

static bool needs_scales(const struct pt_pack *pack, const struct pt_tensor *weight, const char *module,
                         bool declared)
{
    size_t count = 0;
    const struct pt_named_tensor *members = pt_pack_find_prefix(pack, module, &count);
    bool scaled = declared;
    for (size_t i = 0; i < PT_MIN(count, (size_t)MAX_MEMBERS); i++) {
        const char *member = members[i].name + strlen(module);
        if (pt_equal(member, "weight.absmax"))
            return true; /* bitsandbytes may keep its codes in any dtype */
        scaled |= (!strchr(member, '.') && (strstr(member, "scale") || pt_equal(member, "SCB"))) ||
                  pt_equal(member, "weight.scale"); /* Ollama's */
    }
    return scaled && holds_codes(weight);
}

/* Stacked experts have no module of their own: "down_proj" lies beside "down_proj_scale_inv". */
static bool has_own_scales(const struct pt_pack *pack, const struct pt_tensor *tensor)
{
    size_t count = 0;
    const struct pt_named_tensor *members = pt_pack_find_prefix(pack, tensor->name, &count);
    for (size_t i = 0; i < PT_MIN(count, (size_t)MAX_MEMBERS); i++) {
        const char *suffix = members[i].name + strlen(tensor->name);
        if ((*suffix == '_' || *suffix == '.') && !strchr(suffix + 1, '.') && strstr(suffix, "scale"))
            return true;
    }
    return false;
}

static void make_opaque(struct pt_pack *pack, struct pt_tensor *tensor)
{
    tensor->opaque.bytes = pt_tensor_bytes(tensor);
    tensor->opaque.type_name = pt_arena_format(&pack->arena, "%s codes", pt_type_info(tensor->type)->name);
    if (!tensor->opaque.type_name)
        return;
    tensor->codec = PT_CODEC_OPAQUE;
    /* Opaque bytes stay in the source's order. */
    const struct pt_segment *own = pt_segment_of_tensor(&pack->map, pt_pack_index_of(pack, tensor));
    struct pt_segment *segment = &pack->map.segments.items[own - pack->map.segments.items];
    segment->layout = PT_LAYOUT_VERBATIM;
    segment->big_endian = tensor->transposed = tensor->plus_one = false;
}

const char *const pt_quantisation_roots[] = {"quantization_config",
                                             "text_config.quantization_config",
                                             "compression_config.quantization_config",
                                             "compression_config",
                                             "quantization",
                                             NULL};

/* An object may be empty, or say only that its sparse weights are stored as they are. */
static bool says_something(const struct pt_config *config, const char *root)
{
    const char *format = pt_setting_text(pt_config_find_under(config, root, "sparsity_config.format"));
    bool is_dense = format && pt_equal(format, "dense");
    for (size_t i = 0; i < config->index.count; i++) {
        const struct pt_config_entry *entry = &config->index.items[i];
        const char *key = pt_after_prefix(entry->path, root);
        if (key && *key == '.' && !cJSON_IsNull(entry->value) && !entry->has_entries &&
            !(is_dense && (pt_after_prefix(key, ".sparsity_config.") || pt_equal(key, ".version"))))
            return true;
    }
    return false;
}

const char *pt_declared_method(const struct pt_config *config)
{
    const char *implied = NULL;
    for (const char *const *root = pt_quantisation_roots; *root; root++) {
        const char *method = pt_setting_text(pt_config_find_under(config, *root, "quant_method"));
        if (method)
            return method;
        if (cJSON_IsObject(pt_config_find(config, *root)) && says_something(config, *root))
            implied = pt_equal(*root, "quantization") ? "mlx" : "unnamed";
    }
    return implied;
}

void pt_mark_quantised_weights(struct pt_pack *pack, const char *method, bool unknown_method)
{
    bool found = false;
    struct pt_text module = {.findings = pack->findings};
    for (size_t i = 0; i < pack->tensors.count; i++) {
        struct pt_tensor *tensor = &pack->tensors.items[i];
        if (tensor->codec != PT_CODEC_PLAIN)
            continue;
        const char *member = pt_last_part(tensor->name);
        found |= holds_codes(tensor) && is_named_as_codes(tensor->name);
        found |= unknown_method && holds_codes(tensor) && tensor->shape.rank >= 2;
        pt_text_clear(&module);
        pt_text_append(&module, tensor->name, (size_t)(member - tensor->name));
        if (pt_equal(member, "weight") ? needs_scales(pack, tensor, pt_text_string(&module), method != NULL)
                                       : holds_codes(tensor) && has_own_scales(pack, tensor)) {
            make_opaque(pack, tensor);
            found = true;
        }
    }
    pt_text_free(&module);
    if (found && pt_findings_ok(pack->findings))
        pt_report(
            pack->findings, PT_UNKNOWN_CONVENTION, NULL, NULL,
            "the pack is quantised (method: %s) in a convention that packtool does not decode; its codes "
            "and scales are kept as they are stored",
            method ? method : "not stated");
}

void pt_mark_scaled_gguf_weights(struct pt_pack *pack)
{
    const char *example = NULL;
    struct pt_text name = {.findings = pack->findings};
    for (size_t i = 0; i < pack->tensors.count; i++) {
        struct pt_tensor *tensor = &pack->tensors.items[i];
        const char *stored = pt_stored_name(tensor);
        if (tensor->codec == PT_CODEC_OPAQUE || !pt_ends_with(stored, ".weight"))
            continue;
        pt_text_clear(&name);
        pt_text_format(&name, "%.*sscale", (int)(strlen(stored) - strlen("weight")), stored);
        const struct pt_tensor *scale = name.failed ? NULL : pt_pack_find(pack, name.data);
        if (!scale)
            continue;
        example = example ? example : scale->name;
        make_opaque(pack, tensor);
    }
    pt_text_free(&name);
    if (example)
        pt_report(pack->findings, PT_UNKNOWN_CONVENTION, NULL, NULL,
                  "the pack has weights that are multiplied by a separate tensor, such as %s, which packtool "
                  "does not apply; both are kept as they are stored",
                  example);
}

void pt_mark_integer_weight(struct pt_pack *pack, const struct pt_tensor *tensor)
{
    if (tensor->codec != PT_CODEC_PLAIN || pt_type_info(tensor->type)->type_class != PT_CLASS_INTEGER)
        return;
    pt_report(pack->findings, PT_UNKNOWN_CONVENTION, pt_pack_file_of(pack, tensor), tensor->name,
              "is %s, and has no scales that packtool knows; its codes are kept as they are stored",
              pt_tensor_type_name(tensor));
    make_opaque(pack, &pack->tensors.items[pt_pack_index_of(pack, tensor)]);
}

bool pt_module_is_packed(const struct pt_pack *pack, const char *module)
{
    size_t count = 0;
    const struct pt_named_tensor *members = pt_pack_find_prefix(pack, module, &count);
    bool codes = false;
    for (size_t i = 0; i < PT_MIN(count, (size_t)MAX_MEMBERS); i++) {
        const char *member = members[i].name + strlen(module);
        if (pt_equal(member, "weight"))
            return members[i].tensor->codec == PT_CODEC_OPAQUE;
        /* The integers beside DeepSeek-V4's router are its table of experts. */
        if (!pt_equal(member, "tid2eid") && !pt_equal(member, "bias"))
            codes |= holds_codes(members[i].tensor) || members[i].tensor->codec == PT_CODEC_OPAQUE;
    }
    return codes;
}

/* Codes that the family's rules took in place of a weight. */
static const struct pt_tensor *find_stand_in(const struct pt_pack *pack)
{
    const struct pt_family *family = pt_applied_family(pack);
    const struct pt_prefix *prefix = family ? pt_family_prefix(family, pack) : NULL;
    const struct pt_tensor *found = NULL;
    struct pt_text name = {.findings = pack->findings};
    for (size_t i = 0; prefix && !found && i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        if (!holds_codes(tensor))
            continue;
        for (const char *dot = tensor->name; !found && (dot = strchr(dot, '.')); dot++) {
            pt_text_clear(&name);
            pt_text_append(&name, tensor->name, (size_t)(dot + 1 - tensor->name));
            if (!pt_module_is_packed(pack, pt_text_string(&name)))
                continue;
            pt_text_add(&name, "weight");
            found = pt_family_match(family, prefix, pt_text_string(&name)).rule ? tensor : NULL;
        }
    }
    pt_text_free(&name);
    return found;
}

const struct pt_tensor *pt_find_undecoded(const struct pt_pack *pack, bool declares_method)
{
    const struct pt_tensor *integers = NULL;
    bool decoded_any = false;
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        bool may_be_codes =
            holds_codes(tensor) && tensor->shape.rank >= 2 && !pt_ends_with(tensor->name, ".position_ids");
        if (tensor->codec == PT_CODEC_OPAQUE || (may_be_codes && is_named_as_codes(tensor->name)))
            return tensor;
        if (may_be_codes && !integers && pt_type_info(tensor->type)->type_class == PT_CLASS_INTEGER)
            integers = tensor;
        decoded_any |= tensor->codec != PT_CODEC_PLAIN;
    }
    return declares_method && !decoded_any && integers ? integers : find_stand_in(pack);
}
