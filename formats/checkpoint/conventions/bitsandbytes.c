/* bitsandbytes at 4 bits. NF4 and FP4 differ only in their table, which the pack stores. */
#include <inttypes.h>

#include "base/json.h"
#include "formats/checkpoint/conventions/modules.h"

enum { MAX_STATE_BYTES = 1 << 16 };

static bool read_dtype(const cJSON *state, enum pt_type *type)
{
    static const struct {
        const char *name;
        enum pt_type type;
    } dtypes[] = {{"float32", PT_F32}, {"float16", PT_F16}, {"bfloat16", PT_BF16}};
    const char *name = pt_json_string(state, "dtype");
    for (size_t i = 0; name && i < PT_COUNT(dtypes); i++) {
        *type = dtypes[i].type;
        if (pt_equal(name, dtypes[i].name))
            return true;
    }
    return false;
}

/* The true shape and the block sizes are in a tensor of JSON text. */
static bool read_state(const struct pt_module *module, const struct pt_tensor *stored,
                       struct pt_tensor *tensor)
{
    struct pt_pack *pack = module->all->pack;
    uint64_t size = 0;
    char *text = (char *)pt_load_member(module, stored, MAX_STATE_BYTES, &size);
    struct pt_json_origin origin = {pack->findings, PT_BAD_QUANTISATION, pt_pack_file_of(pack, stored),
                                    stored->name};
    cJSON *state = text ? pt_json_parse(text, size, PT_JSON_CONFIG, origin) : NULL;
    free(text);
    if (!state)
        return false;
    uint64_t dims[PT_MAX_RANK];
    uint64_t block = 0;
    uint64_t nested_block = 0;
    size_t rank = 0;
    enum pt_type type = PT_F32;
    const cJSON *nested = pt_json_member(state, "nested_blocksize");
    const cJSON *offset = pt_json_member(state, "nested_offset");
    bool ok = pt_json_counts(pt_json_member(state, "shape"), dims, PT_MAX_RANK, &rank) &&
              read_dtype(state, &type) && pt_json_count(pt_json_member(state, "blocksize"), &block) &&
              block <= UINT32_MAX &&
              (!nested || (pt_json_count(nested, &nested_block) && nested_block > 0 &&
                           nested_block <= UINT32_MAX && cJSON_IsNumber(offset)));
    if (ok) {
        *tensor = pt_new_weight(module, "weight", (struct pt_shape){(unsigned)rank, dims});
        tensor->codec = PT_CODEC_TABLE;
        tensor->type = type;
        tensor->table = (struct pt_table){(uint32_t)block, (uint32_t)nested_block,
                                          nested ? (float)offset->valuedouble : 0};
    }
    cJSON_Delete(state);
    return (ok && pt_tensor_is_valid(tensor)) ||
           pt_module_fail(module, PT_BAD_QUANTISATION, stored,
                          "lacks a usable shape, dtype, blocksize or nested setting");
}

void pt_take_bitsandbytes(const struct pt_module *module)
{
    static const char *const names[PT_MAX_PLANES] = {"weight", "weight.absmax", "weight.quant_map",
                                                     "weight.nested_absmax", "weight.nested_quant_map"};
    const struct pt_tensor *state = pt_member(module, "weight.quant_state.bitsandbytes__nf4");
    state = state ? state : pt_member(module, "weight.quant_state.bitsandbytes__fp4");
    if (!state && pt_member(module, "weight.absmax"))
        pt_required_member(module, "weight.quant_state.bitsandbytes__nf4", "bitsandbytes");
    struct pt_tensor tensor;
    if (!state || !read_state(module, state, &tensor))
        return;

    struct pt_planes planes = pt_tensor_planes(&tensor);
    const struct pt_tensor *members[PT_MAX_PLANES] = {0};
    bool ok = true;
    for (unsigned i = 0; i < planes.count; i++) {
        const struct pt_plane *plane = &planes.items[i];
        members[i] = pt_required_member(module, names[i], "bitsandbytes");
        /* The codes may be kept in any dtype. */
        if (members[i] &&
            (pt_tensor_bytes(members[i]) != plane->size || (i > 0 && members[i]->type != plane->type)))
            ok = pt_module_fail(
                module, PT_SIZE_MISMATCH, members[i],
                "is %s %s, but its quant_state, with shape %s, calls for %" PRIu64 " bytes of %s",
                pt_tensor_type_name(members[i]), pt_shape_text(members[i]->shape).text,
                pt_shape_text(tensor.shape).text, plane->size, pt_type_info(plane->type)->name);
        ok &= members[i] != NULL;
    }
    if (!ok || !pt_add_weight(module, tensor, (struct pt_segment){.layout = PT_LAYOUT_VERBATIM}, members,
                              planes.count))
        return;
    pt_consume(module, state);
    module->all->found[PT_AS_BITSANDBYTES]++;
}
