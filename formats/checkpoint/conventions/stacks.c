/* Experts that are stacked on a first axis. */
#include <inttypes.h>

#include "formats/checkpoint/conventions/modules.h"
#include "geometry/codecs/codec.h"
#include "geometry/model.h"

#define SWITCH ".switch_mlp."

/* MLX's X.switch_mlp.P is the publisher's X.experts.N.P. Mixtral has other words for P. */
static const char *expert_name(const struct pt_module *module, uint64_t expert)
{
    static const char *const words[][2] = {{"gate_proj", "w1"}, {"up_proj", "w3"}, {"down_proj", "w2"}};
    const char *name = module->anchor->name;
    const char *mark = strstr(name, SWITCH);
    const struct pt_pack *pack = module->all->pack;
    /* Its two halves of latent attention's up-projection are stacks too, with a matrix for each head. */
    if ((pt_ends_with(name, ".embed_q.weight") || pt_ends_with(name, ".unembed_out.weight")) &&
        !pt_is_wide_float(module->anchor->type) && pack->rules && !pack->rules_waived &&
        pt_family_rule(pack->rules, "self_attn.embed_q.#.weight"))
        return pt_arena_format(&module->all->pack->arena, "%.*s%" PRIu64 ".weight",
                               (int)(strlen(name) - strlen("weight")), name, expert);
    for (size_t i = 0; mark && i < PT_COUNT(words); i++) {
        const char *rest = pt_after_prefix(mark + strlen(SWITCH), words[i][0]);
        if (rest && pt_equal(rest, ".weight"))
            return pt_arena_format(&module->all->pack->arena, "%.*s.experts.%" PRIu64 ".%s.weight",
                                   (int)(mark - name), name, expert,
                                   words[i][strstr(name, ".block_sparse_moe" SWITCH) != NULL]);
    }
    return NULL;
}

bool pt_is_switch_stack(const struct pt_module *module)
{
    return pt_has_rank(module->anchor, 3) && module->anchor->shape.dims[0] <= PT_MAX_EXPERTS &&
           expert_name(module, 0);
}

bool pt_add_switch_experts(const struct pt_module *module, struct pt_tensor tensor,
                           const struct pt_tensor *const *members, size_t member_count)
{
    uint64_t experts = module->anchor->shape.dims[0];
    struct pt_range parts[PT_MAX_PARTS];
    for (size_t i = 0; i < member_count; i++) {
        parts[i] = pt_stored_range(module->all->pack, members[i]);
        parts[i].size /= experts;
    }
    tensor.stored_name = module->anchor->name;
    bool ok = tensor.name != NULL;
    for (uint64_t expert = 0; ok && expert < experts; expert++) {
        tensor.name = expert_name(module, expert);
        ok = pt_add_weight(module, tensor,
                           (struct pt_segment){.part_count = (uint8_t)member_count, .parts = parts}, members,
                           member_count);
        for (size_t i = 0; i < member_count; i++)
            parts[i].offset += parts[i].size;
    }
    return ok;
}

static bool names_single_experts(const struct pt_family *family)
{
    return family && pt_family_variable(family, "num_experts");
}

/* Without rules, nothing says what the publisher calls them. */
void pt_take_plain_stack(const struct pt_module *module)
{
    const struct pt_modules *all = module->all;
    const struct pt_tensor *stack = module->anchor;
    if (!pt_is_wide_float(stack->type) || !pt_is_switch_stack(module) || all->pack->rules_waived ||
        !names_single_experts(all->pack->rules) ||
        pt_stored_range(all->pack, stack).size != pt_tensor_bytes(stack))
        return;
    struct pt_tensor tensor = pt_new_weight(module, "weight", (struct pt_shape){2, stack->shape.dims + 1});
    tensor.type = stack->type;
    pt_add_switch_experts(module, tensor, &stack, 1);
}

void pt_check_fp8_stack(const struct pt_module *module)
{
    const struct pt_tensor *codes = module->anchor;
    const struct pt_module whole = {module->all, codes, (int)strlen(codes->name)};
    if (pt_has_rank(codes, 3) && codes->type == PT_F8_E4M3 && !pt_member(&whole, "_scale") &&
        !pt_member(&whole, "_weight_scale") && !pt_member(&whole, ".scale"))
        pt_required_member(&whole, "_scale_inv", "FP8");
}

/* The size of the blocks that `count` scales cut a side into: the whole side, single lines, or the config's.
 */
static uint64_t block_along(uint64_t side, uint64_t count, uint64_t stated)
{
    if (stated && pt_divide_up(side, stated) == count)
        return stated;
    return count == 1 ? side : count == side ? 1 : 0;
}

/* NAME [E, N, K], and NAME_scale_inv or NAME_scale with a scale for each expert, line or block. The codec's
 * blocks of rows run through all the experts, so each must have whole ones. */
void pt_take_fp8_stack(const struct pt_module *module)
{
    const struct pt_tensor *codes = module->anchor;
    const struct pt_module whole = {module->all, codes, (int)strlen(codes->name)};
    if (!pt_has_rank(codes, 3) || codes->type != PT_F8_E4M3 || !module->all->method ||
        pt_quant_text(module->all, "weight_scale_semantics"))
        return;
    const struct pt_tensor *scales = pt_member(&whole, "_scale_inv");
    scales = scales ? scales : pt_member(&whole, "_weight_scale");
    scales = scales ? scales : pt_member(&whole, "_scale");
    const uint64_t *dims = codes->shape.dims;
    if (!(pt_has_rank(scales, 3) || pt_has_rank(scales, 1)) || !pt_is_wide_float(scales->type) ||
        (scales->shape.dims[0] != dims[0] && scales->elements > 1))
        return;
    const cJSON *block = pt_quant_setting(module->all, "weight_block_size");
    uint64_t sides[2];
    for (unsigned axis = 0; axis < 2; axis++)
        sides[axis] = block_along(dims[1 + axis], scales->shape.rank == 3 ? scales->shape.dims[1 + axis] : 1,
                                  pt_setting_counts(block) == 2 ? pt_setting_count_at(block, axis) : 0);
    sides[0] = PT_MIN(sides[0], dims[1]);
    if (!sides[0] || !sides[1] || dims[1] % sides[0] != 0 || PT_MAX(sides[0], sides[1]) > UINT16_MAX)
        return;
    struct pt_tensor tensor = pt_new_weight(&whole, "", codes->shape);
    tensor.codec = PT_CODEC_SCALED;
    tensor.type = scales->type;
    tensor.scaled = (struct pt_scaled){codes->type, scales->elements == 1 ? 0 : (uint32_t)sides[0],
                                       .block_columns = (uint32_t)sides[1]};
    const struct pt_tensor *members[] = {codes, scales};
    if (pt_add_weight(module, tensor, (struct pt_segment){.layout = PT_LAYOUT_VERBATIM}, members,
                      PT_COUNT(members)))
        module->all->found[PT_AS_FP8]++;
}
