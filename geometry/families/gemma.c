/* Gemma 2 and Gemma 3. A norm multiplies by 1 + its weight, and a GGUF file stores that sum. */
#include "geometry/families/families.h"

#define H "hidden_size"
#define VH "vision_config.hidden_size"
#define VF "vision_config.intermediate_size"
#define PATCH "vision_config.patch_size"
#define SIDE "(vision_config.image_size/" PATCH ")"

#define LAYER_DIMENSIONS \
    PT_WIDTH_AND_DEPTH("2304", "26"), PT_HEAD_COUNTS("8", "4", NULL), PT_HEAD_SIZE("256", NULL), \
        PT_MLP_WIDTH("9216")

static const struct pt_dimension gemma2_dimensions[] = {LAYER_DIMENSIONS, PT_VOCABULARY("256000"), {0}};
static const struct pt_dimension gemma3_dimensions[] = {LAYER_DIMENSIONS, PT_VOCABULARY("262208"), {0}};

/* SigLIP's. */
static const struct pt_default vision_numbers[] = {
    {VH, "768", NULL},
    {VF, "3072", NULL},
    {"vision_config.num_hidden_layers", "12", NULL},
    {"vision_config.num_channels", "3", NULL},
    {"vision_config.image_size", "224", NULL},
    {PATCH, "16", NULL},
    {0},
};

/* clang-format off */
static const struct pt_rule norms[] = {
    {"input_layernorm.weight",            "attn_norm.weight",           .shape = {H}},
    {"post_attention_layernorm.weight",   "post_attention_norm.weight", .shape = {H}},
    {"pre_feedforward_layernorm.weight",  "ffn_norm.weight",            .shape = {H}},
    {"post_feedforward_layernorm.weight", "post_ffw_norm.weight",       .shape = {H}},
    {0},
};

static const struct pt_rule tower[] = {
    {"embeddings.patch_embedding.weight",    NULL, PT_SCOPE_MODEL, .shape = {VH, "vision_config.num_channels", PATCH, PATCH}},
    {"embeddings.patch_embedding.bias",      NULL, PT_SCOPE_MODEL, .shape = {VH}},
    {"embeddings.position_embedding.weight", NULL, PT_SCOPE_MODEL, .shape = {SIDE "*" SIDE, VH}},
    PT_NORM_WITH_BIAS("post_layernorm", PT_SCOPE_MODEL, VH),
    PT_NORM_WITH_BIAS("layer_norm1", PT_SCOPE_LAYER, VH),
    PT_NORM_WITH_BIAS("layer_norm2", PT_SCOPE_LAYER, VH),
    PT_LINEAR_WITH_BIAS("self_attn.q_proj", PT_SCOPE_LAYER, VH, VH),
    PT_LINEAR_WITH_BIAS("self_attn.k_proj", PT_SCOPE_LAYER, VH, VH),
    PT_LINEAR_WITH_BIAS("self_attn.v_proj", PT_SCOPE_LAYER, VH, VH),
    PT_LINEAR_WITH_BIAS("self_attn.out_proj", PT_SCOPE_LAYER, VH, VH),
    PT_LINEAR_WITH_BIAS("mlp.fc1", PT_SCOPE_LAYER, VF, VH),
    PT_LINEAR_WITH_BIAS("mlp.fc2", PT_SCOPE_LAYER, VH, VF),
    {0},
};

static const struct pt_rule projector[] = {
    {"mm_input_projection_weight", NULL, PT_SCOPE_MODEL, .shape = {VH, H}},
    {"mm_soft_emb_norm.weight",    NULL, PT_SCOPE_MODEL, .shape = {VH}},
    {0},
};

#define COMMON_SETS \
    {.forms = {pt_decoder_ends}}, \
    {.forms = {norms}}, \
    {.forms = {pt_qkv_rules}}, \
    {.forms = {pt_output_rules}}, \
    PT_ATTENTION_BIAS_SETS, \
    {.forms = {pt_mlp_rules}}, \
    {.forms = {pt_decoder_buffers}, .optional = true}
/* clang-format on */

static const struct pt_rule_set gemma2_rule_sets[] = {COMMON_SETS, PT_END_OF_SETS};
static const struct pt_rule_set gemma3_rule_sets[] = {
    COMMON_SETS, {.forms = {pt_qk_norm_rules}}, PT_END_OF_SETS};
static const struct pt_rule_set tower_sets[] = {{.forms = {tower}}, PT_END_OF_SETS};
static const struct pt_rule_set projector_sets[] = {{.forms = {projector}}, PT_END_OF_SETS};

static const struct pt_submodel submodels[] = {
    {tower_sets,
     PT_PART_VISION,
     {"vision_tower.vision_model.", "model.vision_tower.vision_model.", "vision_tower.",
      "model.vision_tower."},
     "encoder.layers.",
     "vision_config.num_hidden_layers",
     vision_numbers},
    {projector_sets,
     PT_PART_VISION,
     {"multi_modal_projector.", "model.multi_modal_projector."},
     .numbers = vision_numbers},
    {0},
};

/* llama.cpp always caps Gemma 2's logits. Under a cap this large, tanh is a straight line. */
#define NO_CAP 1e9

static const struct pt_runtime gemma2_runtime = {
    .model_class = "Gemma2ForCausalLM",
    .scalars = {PT_CONTEXT_LENGTH(8192),
                PT_RMS_EPSILON(1e-6),
                {"sliding_window", "attention.sliding_window", .whole = true, .absent = 4096,
                 .gguf_absent = 4096},
                {"attn_logit_softcapping", "attn_logit_softcapping", false, 50, 50, NO_CAP, .optional = true},
                {"final_logit_softcapping", "final_logit_softcapping", false, 30, 30, NO_CAP,
                 .optional = true}},
    .fixed = {PT_TANH_GELU("hidden_activation"), {"use_bidirectional_attention", "false", {"false"}}},
    .rope_scalings = PT_USUAL_SCALINGS,
    .global_period = 2,
    .layers_of_odd_scale = 46,
    .gguf_head = PT_HEAD_NEVER,
    .overflows_f16 = true,
};

/* The layers with a window have a rope of their own, which is never scaled. */
static struct pt_layer_kind describe_gemma3_layer(const struct pt_model *model, uint64_t number)
{
    static const struct pt_rope_keys local = {"sliding_attention",
                                              "rope_local_base_freq",
                                              {"rope.freq_base_swa", "rope.local.freq_base"},
                                              10000,
                                              .unscaled = true};
    struct pt_layer_kind layer = pt_decoder_layer(model, number);
    if (layer.window)
        layer.rope = pt_read_rope(model, &local, layer.rope.width);
    return layer;
}

const struct pt_family pt_gemma2_family = {
    .model_type = "gemma2",
    .gguf_architecture = "gemma2",
    .norms_add_one = true,
    .prefixes = pt_decoder_prefixes,
    .attention = {10000, "layer%2 == 0", .window = 4096},
    .dimensions = gemma2_dimensions,
    .switches = {PT_TIES_HEAD(true), {"attention_bias", false}},
    .rule_sets = gemma2_rule_sets,
    .runtime = &gemma2_runtime,
};

static const struct pt_runtime gemma3_runtime = {
    .model_class = "Gemma3ForCausalLM",
    .unused_field = "attn_logit_softcapping",
    .scalars = {PT_CONTEXT_LENGTH(131072),
                PT_RMS_EPSILON(1e-6),
                {"sliding_window", "attention.sliding_window", .whole = true, .absent = 4096,
                 .optional = true},
                {"final_logit_softcapping", "final_logit_softcapping", .optional = true}},
    .fixed = {PT_TANH_GELU("hidden_activation"), {"use_bidirectional_attention", "false", {"false"}}},
    .rope_scalings = PT_USUAL_SCALINGS,
    .local_rope_theta = 1e4,
    .global_period = 6,
    .layers_of_odd_scale = 62,
    .overflows_f16 = true,
};

/* clang-format off */
#define GEMMA3 \
    .gguf_architecture = "gemma3", \
    .norms_add_one = true, \
    .has_rowless_token = true, \
    .prefixes = pt_decoder_prefixes, \
    .attention = {1000000, "(layer+1)%sliding_window_pattern > 0", 4096, .layer = describe_gemma3_layer}, \
    .dimensions = gemma3_dimensions, \
    .switches = {PT_TIES_HEAD(true), {"attention_bias", false}}, \
    .rule_sets = gemma3_rule_sets, \
    .runtime = &gemma3_runtime
/* clang-format on */

const struct pt_family pt_gemma3_text_family = {"gemma3_text", GEMMA3};
const struct pt_family pt_gemma3_family = {"gemma3", GEMMA3, .nests_config = true, .submodels = submodels};
