/* Qwen4Exp in GGUF. Its converter changes values in ways that are not known in full, so the tensors keep
 * their GGUF names. The second form of a set is the merged one that newer loaders also take. */
#include "geometry/families/qwen4_exp.h"
#include "geometry/ngram.h"

#define R "hc_lowrank"

static const struct pt_prefix prefixes[] = {{"", "", "blk."}, {0}};

/* clang-format off */
static const struct pt_dimension dimensions[] = {
    {H, NULL, {"embedding_length"}, .shown_by = {"token_embd.weight", 1, NULL}},
    {"num_hidden_layers", NULL, {"block_count"}, .role = PT_DIMENSION_LAYERS},
    {A, NULL, {"attention.head_count"}, .shown_by = {"attn_output.weight", 1, D}},
    {"num_key_value_heads", NULL, {"attention.head_count_kv"}, {"attn_k.weight", 0, D}, .gguf_absent = A},
    {D, NULL, {"attention.key_length", "attention.value_length"}, .shown_by = {"attn_q_norm.weight", 0, NULL}},
    {"linear_num_key_heads", NULL, .gguf_keys = {"ssm.group_count"}},
    {"linear_key_head_dim", NULL, .gguf_keys = {"ssm.state_size"}},
    {NV, NULL, {"ssm.time_step_rank"}, .shown_by = {"ssm_a", 0, NULL}},
    {DV, NULL, {"ssm.state_size"}, .shown_by = {"ssm_norm.weight", 0, NULL}},
    {"linear_conv_kernel_dim", NULL, {"ssm.conv_kernel"}, .shown_by = {"ssm_conv1d.weight", 1, NULL}},
    {C, NULL, {"hyper_connection.count"}, .shown_by = {"hc_attn_inject.weight", 0, NULL}},
    {R, NULL, {"hyper_connection.low_rank"}, .shown_by = {"output_hc_down.weight", 0, NULL}},
    {V, NULL, {"vocab_size"}, {"token_embd.weight", 0, NULL}, .role = PT_DIMENSION_VOCABULARY},
    {E, NULL, {"expert_count"}, {"ffn_gate_inp.weight", 0, NULL}, .role = PT_DIMENSION_EXPERTS},
    PT_CHOSEN_EXPERTS(NULL),
    {I, NULL, {"expert_feed_forward_length"}, .shown_by = {"ffn_down_exps.weight", 2, NULL}},
    {S, NULL, {"expert_shared_feed_forward_length"}, .shown_by = {"ffn_gate_shexp.weight", 0, NULL}},
    {0},
};

static const struct pt_rule ends[] = {
    {"token_embd.weight",     NULL, PT_SCOPE_EMBEDDING, .shape = {V, H}},
    {"output.weight",         NULL, PT_SCOPE_HEAD,      .shape = {V, H}},
    {"output_hc_norm.weight", NULL, PT_SCOPE_MODEL,     .shape = {STREAMS}},
    {"output_hc_down.weight", NULL, PT_SCOPE_MODEL,     .shape = {R, STREAMS}},
    {"output_hc_up.weight",   NULL, PT_SCOPE_MODEL,     .shape = {STREAMS, R}},
    {0},
};

static const struct pt_rule block[] = {
    {"hc_attn_norm.weight",       .shape = {STREAMS}},
    {"hc_attn_up.weight",         .shape = {STREAMS, R}},
    {"hc_ffn_norm.weight",        .shape = {STREAMS}},
    {"hc_ffn_up.weight",          .shape = {STREAMS, R}},
    {"ffn_gate_inp.weight",       .shape = {E, H}},
    {"ffn_gate_inp_shexp.weight", .shape = {H}},
    {"ffn_gate_shexp.weight",     .shape = {S, H}},
    {"ffn_up_shexp.weight",       .shape = {S, H}},
    {"ffn_down_shexp.weight",     .shape = {H, S}},
    {0},
};

static const struct pt_rule mixers[] = {
    {"hc_attn_down.weight",   .shape = {R, STREAMS}},
    {"hc_attn_inject.weight", .shape = {C, STREAMS}},
    {"hc_ffn_down.weight",    .shape = {R, STREAMS}},
    {"hc_ffn_inject.weight",  .shape = {C, STREAMS}},
    {0},
};

static const struct pt_rule merged_mixers[] = {
    {"hc_attn_down_inject.weight", .shape = {R "+" C, STREAMS}},
    {"hc_ffn_down_inject.weight",  .shape = {R "+" C, STREAMS}},
    {0},
};

static const struct pt_rule gate_and_up[] = {
    {"ffn_gate_exps.weight", .shape = {E, I, H}},
    {"ffn_up_exps.weight",   .shape = {E, I, H}},
    {0},
};
static const struct pt_rule merged_gate_and_up[] = {{"ffn_gate_up_exps.weight", .shape = {E, "2*" I, H}}, {0}};
static const struct pt_rule down[] = {{"ffn_down_exps.weight", .shape = {E, H, I}}, {0}};

static const struct pt_rule linear_inputs[] = {
    {"attn_qkv.weight",  .shape = {QKV, H}},
    {"attn_gate.weight", .shape = {NV "*" DV, H}},
    {0},
};
static const struct pt_rule merged_linear_inputs[] = {{"attn_qkv_gate.weight", .shape = {QKV "+" NV "*" DV, H}}, {0}};

static const struct pt_rule linear_gates[] = {
    {"ssm_alpha.weight", .shape = {NV, H}},
    {"ssm_beta.weight",  .shape = {NV, H}},
    {0},
};
static const struct pt_rule merged_linear_gates[] = {{"ssm_beta_alpha.weight", .shape = {"2*" NV, H}}, {0}};

static const struct pt_rule linear_attention[] = {
    {"ssm_a",             .shape = {NV}},
    {"ssm_dt.bias",       .shape = {NV}},
    {"ssm_conv1d.weight", .shape = {QKV, "linear_conv_kernel_dim"}},
    {"ssm_norm.weight",   .shape = {DV}},
    {"ssm_out.weight",    .shape = {H, NV "*" DV}},
    {0},
};

static const struct pt_rule full_attention[] = {
    {"attn_q.weight",      .shape = {"2*" A "*" D, H}},
    {"attn_k.weight",      .shape = {KV, H}},
    {"attn_v.weight",      .shape = {KV, H}},
    {"attn_output.weight", .shape = {H, A "*" D}},
    {"attn_q_norm.weight", .shape = {D}},
    {"attn_k_norm.weight", .shape = {D}},
    {0},
};

static const struct pt_rule indexer[] = {
    {"indexer.q_proj.weight", .shape = {"indexer_n_heads*" DI, H}},
    {"indexer.k_proj.weight", .shape = {DI, H}},
    {"indexer.q_norm.weight", .shape = {DI}},
    {"indexer.k_norm.weight", .shape = {DI}},
    {0},
};

static const struct pt_rule ple[] = {
    {"ple_key.weight",        .shape = {STREAMS, P}},
    {"ple_value.weight",      .shape = {H, P}},
    {"ple_norm_key.weight",   .shape = {STREAMS}},
    {"ple_norm_query.weight", .shape = {STREAMS}},
    {"ple_norm_conv.weight",  .shape = {STREAMS}},
    {"ple_conv1d.weight",     .shape = {STREAMS, "ple_conv_kernel_size"}},
    {0},
};

static const struct pt_rule ple_table[] = {
    {"per_layer_token_embd.weight", NULL, PT_SCOPE_MODEL, .shape = {"ngram_rows", "ngram_width"}},
    {0},
};

static const struct pt_rule_set rule_sets[] = {
    {.forms = {ends}},
    {.forms = {block}},
    {.forms = {mixers, merged_mixers}},
    {.forms = {gate_and_up, merged_gate_and_up}, .use = PT_USE_ROUTED},
    {.forms = {down}, .use = PT_USE_ROUTED},
    {.forms = {linear_inputs, merged_linear_inputs}, .when = IS_LINEAR, .never_else = true},
    {.forms = {linear_gates, merged_linear_gates}, .when = IS_LINEAR, .never_else = true},
    {.forms = {linear_attention}, .when = IS_LINEAR, .never_else = true},
    {.forms = {full_attention}, .when = "full_attention", .never_else = true},
    {.forms = {indexer}, .when = IS_INDEXED, .never_else = true},
    {.forms = {ple}, .when = "in_ple_layer_ids", .never_else = true},
    {.forms = {ple_table}, .when = "ngram_rows > 0", .never_else = true, .use = PT_USE_TABLE},
    PT_END_OF_SETS,
};
/* clang-format on */

static bool derive(struct pt_model *model)
{
    bool ok = pt_qwen4_exp_derive(model);
    /* The one table lies outside the layers. */
    struct pt_ngram ngram = {.rows = 0};
    for (uint64_t layer = 0; ok && layer < model->layers; layer++)
        pt_model_ngram(model, layer, &ngram);
    pt_variables_set(&model->variables, "ngram_rows", ngram.rows);
    return pt_model_read_number(model, "ssm.inner_size", "ssm.inner_size", 1,
                                pt_model_value(model, NV "*" DV)) &&
           pt_model_demand(model, "ssm.inner_size == " NV "*" DV) && ok;
}

const struct pt_family pt_qwen4_exp_gguf_family = {
    .model_type = "qwen4_exp",
    .gguf_architecture = "qwen4exp",
    .keeps_gguf_names = true,
    .prefixes = prefixes,
    .attention = {10000, .layer = pt_qwen4_exp_layer},
    .dimensions = dimensions,
    .rule_sets = rule_sets,
    .rule_for = {[PT_FOR_NGRAM_TABLE] = "per_layer_token_embd.weight",
                 [PT_FOR_NGRAM_CONVOLUTION] = "ple_conv1d.weight"},
    .derive = derive,
    .witness = pt_ngram_witness,
    .derive_layer = pt_qwen4_exp_derive_layer,
};
