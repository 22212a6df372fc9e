/* DeepSeek-V3: latent attention, a few dense layers and then experts. Its MTP block is stored as one more
 * layer. */
#include "geometry/families/families.h"

#define H "hidden_size"
#define V "vocab_size"
#define A "num_attention_heads"
#define Q "q_lora_rank"
#define C "kv_lora_rank"
#define ROPE "qk_rope_head_dim"
#define QUERIES A "*(qk_nope_head_dim+" ROPE ")"
#define VALUES A "*v_head_dim"
#define E "n_routed_experts"
#define I "moe_intermediate_size"
#define S "n_shared_experts*" I

/* clang-format off */
static const struct pt_dimension dimensions[] = {
    PT_WIDTH_AND_DEPTH("7168", "61"),
    {A,                   "128",   .shown_by = {"self_attn.o_proj.weight", 1, "v_head_dim"}},
    {Q,                   "1536",  .shown_by = {"self_attn.q_a_layernorm.weight", 0, NULL}, .may_be_zero = true, .if_null = "0"},
    {C,                   "512",   .shown_by = {"self_attn.kv_a_layernorm.weight", 0, NULL}},
    {"qk_nope_head_dim",  "128",   .role = PT_DIMENSION_SIZE},
    {ROPE,                "64",    .role = PT_DIMENSION_SIZE},
    {"v_head_dim",        "128",   .role = PT_DIMENSION_SIZE},
    {"intermediate_size", "18432", .shown_by = {"mlp.gate_proj.weight", 0, NULL}},
    PT_VOCABULARY("129280"),
    {E,                   "256",   .shown_by = {"mlp.gate.weight", 0, NULL}, .alias = "num_local_experts", .role = PT_DIMENSION_EXPERTS},
    PT_CHOSEN_EXPERTS("8"),
    {I,                   "2048",  .shown_by = {"mlp.experts.#.gate_proj.weight", 0, NULL}},
    {"n_shared_experts",  "1",     .shown_by = {"mlp.shared_experts.gate_proj.weight", 0, I}, .may_be_zero = true, .if_null = "0"},
    {0},
};

static const struct pt_default numbers[] = {
    {"first_k_dense_replace", "3", NULL},
    {"num_nextn_predict_layers", "1", "0"},
    {0},
};

static const struct pt_rule latent_queries[] = {
    {"self_attn.q_a_proj.weight",      .shape = {Q, H}},
    {"self_attn.q_a_layernorm.weight", .shape = {Q}},
    {"self_attn.q_b_proj.weight",      .shape = {QUERIES, Q}},
    {0},
};

static const struct pt_rule plain_queries[] = {{"self_attn.q_proj.weight", .shape = {QUERIES, H}}, {0}};
static const struct pt_rule query_bias[] = {{"self_attn.q_a_proj.bias", .shape = {Q}}, {0}};

static const struct pt_rule attention[] = {
    {"self_attn.kv_a_proj_with_mqa.weight", .shape = {C "+" ROPE, H}},
    {"self_attn.kv_a_layernorm.weight",     .shape = {C}},
    {"self_attn.o_proj.weight",             .shape = {H, VALUES}},
    {0},
};

static const struct pt_rule up_projection[] = {
    {"self_attn.kv_b_proj.weight", .shape = {A "*(qk_nope_head_dim+v_head_dim)", C}},
    {0},
};

/* mlx-lm cuts it into a stack for the queries and one for the values. */
static const struct pt_rule absorbed_up_projection[] = {
    {"self_attn.embed_q.weight",     .shape = {A, C, "qk_nope_head_dim"}},
    {"self_attn.unembed_out.weight", .shape = {A, "v_head_dim", C}},
    {0},
};

static const struct pt_rule attention_biases[] = {
    {"self_attn.kv_a_proj_with_mqa.bias", .shape = {C "+" ROPE}},
    {"self_attn.o_proj.bias",             .shape = {H}},
    {0},
};

static const struct pt_rule router[] = {
    {"mlp.gate.weight",                  .shape = {E, H}},
    {"mlp.gate.e_score_correction_bias", .shape = {E}},
    {0},
};

static const struct pt_rule shared_experts[] = {
    {"mlp.shared_experts.gate_proj.weight", .shape = {S, H}},
    {"mlp.shared_experts.up_proj.weight",   .shape = {S, H}},
    {"mlp.shared_experts.down_proj.weight", .shape = {H, S}},
    {0},
};

static const struct pt_rule draft[] = {
    {"enorm.weight",            .shape = {H}},
    {"hnorm.weight",            .shape = {H}},
    {"eh_proj.weight",          .shape = {H, "2*" H}},
    {"embed_tokens.weight",     .shape = {V, H}},
    {"shared_head.norm.weight", .shape = {H}},
    {"shared_head.head.weight", .shape = {V, H}},
    {0},
};

#define SPARSE "layer >= first_k_dense_replace"
#define LAYER_SETS \
    {.forms = {pt_layer_norm_rules}}, \
    {.forms = {latent_queries}, .when = Q " > 0"}, \
    {.forms = {plain_queries}, .when = Q " == 0"}, \
    {.forms = {query_bias}, .when = Q " > 0", .only_if = "attention_bias"}, \
    {.forms = {attention}}, \
    {.forms = {up_projection, absorbed_up_projection}, .others_are_foreign = true}, \
    {.forms = {attention_biases}, .only_if = "attention_bias"}, \
    {.forms = {pt_mlp_rules}, .when = "layer < first_k_dense_replace"}, \
    {.forms = {router}, .when = SPARSE}, \
    {.forms = PT_EXPERT_FORMS, .when = SPARSE, .use = PT_USE_ROUTED}, \
    {.forms = {shared_experts}, .when = SPARSE " && n_shared_experts > 0"}
/* clang-format on */

static const struct pt_rule_set rule_sets[] = {{.forms = {pt_decoder_ends}},
                                               LAYER_SETS,
                                               {.forms = {pt_decoder_buffers}, .optional = true},
                                               PT_END_OF_SETS};
static const struct pt_rule_set draft_sets[] = {LAYER_SETS, {.forms = {draft}}, PT_END_OF_SETS};

static const struct pt_submodel submodels[] = {
    {draft_sets, PT_PART_DRAFT, .layers = "layers.", .layer_count = "num_nextn_predict_layers"},
    {0},
};

static struct pt_layer_kind describe_layer(const struct pt_model *model, uint64_t number)
{
    struct pt_layer_kind layer = {PT_ATTENTION_LATENT, .rope = pt_decoder_layer(model, number).rope,
                                  .entry_values = pt_model_value(model, C "+" ROPE)};
    layer.rope.width = pt_model_value(model, ROPE);
    return layer;
}

const struct pt_family pt_deepseek_v3_family = {
    .model_type = "deepseek_v3",
    .prefixes = pt_decoder_prefixes,
    .attention = {10000, .layer = describe_layer},
    .dimensions = dimensions,
    .switches = {PT_TIES_HEAD(false), {"attention_bias", false}},
    .numbers = numbers,
    .rule_sets = rule_sets,
    .submodels = submodels,
    .derive = pt_check_chosen_experts,
};
