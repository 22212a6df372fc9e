/* gpt-oss. Its experts are stacked and input-major, with the gate's and the up's columns interleaved. */
#include "geometry/families/families.h"

#define H "hidden_size"
#define F "intermediate_size"
#define E "num_local_experts"

static const struct pt_dimension dimensions[] = {
    PT_WIDTH_AND_DEPTH("2880", "36"),
    PT_HEAD_COUNTS("64", "8", PT_HEADS),
    PT_HEAD_SIZE("64", PT_WIDTH_BY_HEADS),
    {F, "2880", .shown_by = {"mlp.experts.down_proj", 1, NULL}},
    PT_VOCABULARY("201088"),
    {E, "128", .shown_by = {"mlp.router.weight", 0, NULL}, .alias = "num_experts",
     .role = PT_DIMENSION_EXPERTS},
    PT_CHOSEN_EXPERTS("4"),
    {0},
};

/* clang-format off */
static const struct pt_rule own_rules[] = {
    {"self_attn.sinks", .shape = {"num_attention_heads"}},
    PT_LINEAR_WITH_BIAS("mlp.router", PT_SCOPE_LAYER, E, H),
    {0},
};

static const struct pt_rule experts[] = {
    {"mlp.experts.gate_up_proj",      .shape = {E, H, "2*" F}},
    {"mlp.experts.gate_up_proj_bias", .shape = {E, "2*" F}},
    {"mlp.experts.down_proj",         .shape = {E, F, H}},
    {"mlp.experts.down_proj_bias",    .shape = {E, H}},
    {0},
};

static const struct pt_rule mlx_experts[] = {
    {"mlp.experts.gate_proj.weight", .shape = {E, F, H}},
    {"mlp.experts.gate_proj.bias",   .shape = {E, F}},
    {"mlp.experts.up_proj.weight",   .shape = {E, F, H}},
    {"mlp.experts.up_proj.bias",     .shape = {E, F}},
    {"mlp.experts.down_proj.weight", .shape = {E, H, F}},
    {"mlp.experts.down_proj.bias",   .shape = {E, H}},
    {0},
};

static const struct pt_rule single_experts[] = {
    {"mlp.experts.#.gate_proj.weight", .shape = {F, H}},
    {"mlp.experts.#.gate_proj.bias",   .shape = {F}},
    {"mlp.experts.#.up_proj.weight",   .shape = {F, H}},
    {"mlp.experts.#.up_proj.bias",     .shape = {F}},
    {"mlp.experts.#.down_proj.weight", .shape = {H, F}},
    {"mlp.experts.#.down_proj.bias",   .shape = {H}},
    {0},
};
/* clang-format on */

static const struct pt_rule_set rule_sets[] = {
    PT_ATTENTION_SETS,
    PT_ATTENTION_BIAS_SETS,
    {.forms = {own_rules}},
    {.forms = {experts, mlx_experts, single_experts}, .others_are_foreign = true, .use = PT_USE_ROUTED},
    PT_END_OF_SETS,
};

/* YaRN is this family's default. */
static struct pt_layer_kind describe_layer(const struct pt_model *model, uint64_t number)
{
    struct pt_layer_kind layer = pt_decoder_layer(model, number);
    if (!pt_model_stated(model, "rope_scaling") && !pt_model_stated(model, "rope_parameters"))
        layer.rope =
            (struct pt_rope){layer.rope.width, layer.rope.base, "yarn", 32, 4096, 32, 1, .group = ""};
    return layer;
}

const struct pt_family pt_gpt_oss_family = {
    .model_type = "gpt_oss",
    .prefixes = pt_decoder_prefixes,
    .attention = {150000, "layer%2 == 0", 128, .layer = describe_layer},
    .dimensions = dimensions,
    .switches = {PT_TIES_HEAD(false), {"attention_bias", true}},
    .rule_sets = rule_sets,
    .input_major = {"*_proj"},
    .derive = pt_check_chosen_experts,
};
