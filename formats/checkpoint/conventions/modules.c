#include "formats/checkpoint/conventions/modules.h"

#include <stdio.h>

#include "geometry/quantised.h"

struct pt_module pt_module_of(struct pt_modules *all, const struct pt_tensor *anchor)
{
    return (struct pt_module){all, anchor, (int)(pt_last_part(anchor->name) - anchor->name)};
}

const cJSON *pt_quant_setting(const struct pt_modules *all, const char *key)
{
    const cJSON *setting = NULL;
    for (const char *const *root = pt_quantisation_roots; *root && !setting; root++)
        setting = pt_config_find_under(all->config, *root, key);
    if (!setting)
        setting = pt_config_find(&all->own_config, key);
    return pt_unless_null(setting);
}

const char *pt_quant_text(const struct pt_modules *all, const char *key)
{
    return pt_setting_text(pt_quant_setting(all, key));
}

const cJSON *pt_module_setting(const struct pt_module *module, const char *key)
{
    char own[256];
    int length = snprintf(own, sizeof own, "%.*s%s", module->stem, module->anchor->name, key);
    const cJSON *setting = length < (int)sizeof own ? pt_quant_setting(module->all, own) : NULL;
    return setting ? setting : pt_quant_setting(module->all, key);
}

const struct pt_config_entry *pt_next_quant_setting(const struct pt_modules *all, const char *suffix,
                                                    const struct pt_config_entry *previous)
{
    const struct pt_config_entry *entries = all->config->index.items;
    for (size_t i = previous ? (size_t)(previous - entries) + 1 : 0; i < all->config->index.count; i++) {
        /* An original_quantization_config describes the source model, not this pack. */
        const char *path = entries[i].path;
        if (pt_ends_with(path, suffix) && (pt_quant_key_of(path) || strstr(path, ".quantization_config.")) &&
            !strstr(path, "original_") && !cJSON_IsNull(entries[i].value))
            return &entries[i];
    }
    return NULL;
}

bool pt_every_scheme(const struct pt_modules *all, unsigned bits, const char *key,
                     bool (*holds)(const cJSON *setting))
{
    bool any = false;
    for (const struct pt_config_entry *width = NULL;
         (width = pt_next_quant_setting(all, ".weights.num_bits", width));) {
        if (pt_setting_count(width->value, 0) != bits)
            continue;
        char scheme[256];
        snprintf(scheme, sizeof scheme, "%.*s", (int)(strlen(width->path) - strlen(".num_bits")),
                 width->path);
        if (!holds(pt_config_find_under(all->config, scheme, key)))
            return false;
        any = true;
    }
    return any;
}

bool pt_method_is(const struct pt_modules *all, const char *method)
{
    return all->method && strcasecmp(all->method, method) == 0;
}

static const char *member_name(const struct pt_module *module, const char *name)
{
    struct pt_text *scratch = &module->all->scratch;
    pt_text_clear(scratch);
    pt_text_append(scratch, module->anchor->name, (size_t)module->stem);
    pt_text_add(scratch, name);
    return pt_text_string(scratch);
}

/* How many names next to the anchor's share its stem, in that direction. The step doubles, then halves. */
static size_t count_neighbours(const struct pt_module *module, size_t place, bool upwards)
{
    const struct pt_pack *pack = module->all->pack;
    size_t room = upwards ? pack->tensors.count - 1 - place : place;
    size_t count = 0;
    bool growing = true;
    for (size_t step = 1; step > 0; step = growing ? step * 2 : step / 2) {
        size_t next = count + step;
        if (next <= room && strncmp(pack->by_name[upwards ? place + next : place - next].name,
                                    module->anchor->name, (size_t)module->stem) == 0)
            count = next;
        else
            growing = false;
    }
    return count;
}

const struct pt_named_tensor *pt_members(const struct pt_module *module, size_t *count)
{
    struct pt_modules *all = module->all;
    if (all->last_module.anchor != module->anchor || all->last_module.stem != module->stem) {
        size_t place = all->place_by_name[pt_pack_index_of(all->pack, module->anchor)];
        size_t before = count_neighbours(module, place, false);
        all->last_module.anchor = module->anchor;
        all->last_module.stem = module->stem;
        all->last_module.first = place - before;
        all->last_module.count = before + 1 + count_neighbours(module, place, true);
    }
    *count = all->last_module.count;
    return all->pack->by_name + all->last_module.first;
}

const struct pt_tensor *pt_member(const struct pt_module *module, const char *name)
{
    size_t high = 0;
    const struct pt_named_tensor *members = pt_members(module, &high);
    for (size_t low = 0; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(members[middle].name + module->stem, name);
        if (order == 0)
            return members[middle].tensor;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

const struct pt_tensor *pt_required_member(const struct pt_module *module, const char *name,
                                           const char *convention)
{
    struct pt_pack *pack = module->all->pack;
    const struct pt_tensor *member = pt_member(module, name);
    const char *beside = module->anchor->name + module->stem;
    if (!member && !pack->incomplete)
        pt_report(pack->findings, PT_MISSING_TENSOR, pt_pack_file_of(pack, module->anchor),
                  member_name(module, name), "is missing; %s needs it beside %s", convention,
                  *beside ? beside : module->anchor->name);
    return member;
}

static bool is_false(const cJSON *setting)
{
    return cJSON_IsFalse(setting);
}

bool pt_check_zero_points(const struct pt_module *module, unsigned bits)
{
    return !pt_every_scheme(module->all, bits, "symmetric", is_false) ||
           pt_required_member(module, "weight_zero_point", "an asymmetric scheme");
}

bool pt_check_member_shape(const struct pt_module *module, const struct pt_tensor *member,
                           struct pt_shape shape, const char *why)
{
    return !member || pt_shape_equal(member->shape, shape) ||
           pt_module_fail(module, PT_SIZE_MISMATCH, member, "has shape %s, but must have %s %s",
                          pt_shape_text(member->shape).text, pt_shape_text(shape).text, why);
}

bool pt_has_rank(const struct pt_tensor *tensor, unsigned rank)
{
    return tensor && tensor->codec == PT_CODEC_PLAIN && tensor->shape.rank == rank && tensor->elements > 0;
}

struct pt_range pt_stored_range(const struct pt_pack *pack, const struct pt_tensor *tensor)
{
    /* There is one segment for each, so far. */
    const struct pt_segment *segment = &pack->map.segments.items[pt_pack_index_of(pack, tensor)];
    if (segment->strides || segment->layout != PT_LAYOUT_VERBATIM)
        pt_report_advised(pack->findings, PT_UNSUPPORTED_TYPE,
                          "Save the model again as safetensors, or with each tensor made contiguous.",
                          pt_pack_file_of(pack, tensor), tensor->name,
                          "is a strided view, and the parts of a quantised weight are read only in order");
    return segment->parts[0];
}

uint8_t *pt_load_member(const struct pt_module *module, const struct pt_tensor *member, uint64_t most,
                        uint64_t *size)
{
    const struct pt_pack *pack = module->all->pack;
    struct pt_range range = pt_stored_range(pack, member);
    const struct pt_file *file = &pack->map.files.items[range.file];
    if (range.size != pt_tensor_bytes(member) || range.offset + range.size > file->size)
        return NULL;
    *size = PT_MIN(range.size, most);
    return (uint8_t *)pt_file_load(file, range.offset, *size, pack->findings);
}

struct pt_tensor pt_new_weight(const struct pt_module *module, const char *name, struct pt_shape shape)
{
    struct pt_arena *arena = &module->all->pack->arena;
    struct pt_tensor tensor = {0};
    if (!pt_shape_elements(shape, &tensor.elements))
        tensor.elements = 0; /* no codec takes it */
    const char *whole = member_name(module, name);
    if (pt_shape_copy(&tensor.shape, shape, arena))
        tensor.name =
            pt_equal(whole, module->anchor->name) ? module->anchor->name : pt_arena_string(arena, whole);
    tensor.stored_name = tensor.name == module->anchor->name ? NULL : module->anchor->name;
    return tensor;
}

void pt_consume(const struct pt_module *module, const struct pt_tensor *member)
{
    if (member)
        module->all->consumed[pt_pack_index_of(module->all->pack, member)] = true;
}

bool pt_is_conv1d(const struct pt_module *module)
{
    static const char *const families[] = {"gpt2", "openai-gpt", "imagegpt", "decision_transformer", NULL};
    static const char *const names[] = {".c_attn.", ".q_attn.", ".c_proj.", ".c_fc."};
    const char *family = module->all->model_type;
    for (size_t i = 0; family && i < PT_COUNT(names); i++) {
        if (pt_is_one_of(family, families) && strstr(module->anchor->name, names[i]))
            return true;
    }
    return false;
}

bool pt_add_weight(const struct pt_module *module, struct pt_tensor tensor, struct pt_segment segment,
                   const struct pt_tensor *const *members, size_t member_count)
{
    struct pt_modules *all = module->all;
    struct pt_pack *pack = all->pack;
    bool is_turned = tensor.codec == PT_CODEC_AFFINE || tensor.codec == PT_CODEC_TABLE;
    if (tensor.name && is_turned && tensor.shape.rank == 2 && pt_is_conv1d(module)) {
        tensor.transposed = true;
        if (!pt_shape_copy(&tensor.shape, PT_SHAPE(tensor.shape.dims[1], tensor.shape.dims[0]), &pack->arena))
            tensor.name = NULL;
    }
    if (tensor.name && !pt_tensor_is_valid(&tensor))
        return pt_module_fail(
            module, PT_LIMIT_EXCEEDED, module->anchor,
            "makes a weight of shape %s, with sizes or scale types that the %s codec cannot hold",
            pt_shape_text(tensor.shape).text, pt_codec_name(tensor.codec));
    pt_tensor_name_type(&tensor);
    struct pt_range parts[PT_MAX_PARTS];
    if (!segment.parts) {
        for (size_t i = 0; i < member_count; i++) {
            if (members[i])
                parts[segment.part_count++] = pt_stored_range(pack, members[i]);
        }
        segment.parts = parts;
    }
    segment.tensor_count = 1;
    segment.parts = pt_arena_copy(&pack->arena, segment.parts, segment.part_count, sizeof *segment.parts);
    struct pt_joined_weight weight = {(uint32_t)pt_pack_index_of(pack, module->anchor), 0, tensor, segment};
    if (!tensor.name || !segment.parts || !PT_PUSH(&all->weights, pack->findings, weight)) {
        all->failed = true;
        return false;
    }
    for (size_t i = 0; i < member_count; i++)
        pt_consume(module, members[i]);
    return true;
}
