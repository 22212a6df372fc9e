/* The config.json of a q4nx export. Its runtimes read only the top level, in the form of transformers 4. */
#include "formats/model/account.h"
#include "formats/model/config.h"
#include "formats/model/llama3_rope.h"
#include "formats/q4nx/writing.h"
#include "geometry/quantised.h"
#include "geometry/rope.h"

#define WOULD_DIFFER "The export would compute something else than its source."

const char *const pt_q4nx_sizes[] = {
    "hidden_size",         "intermediate_size", "num_hidden_layers", "num_attention_heads",
    "num_key_value_heads", "head_dim",          "vocab_size",        NULL};

bool pt_open_q4nx_settings(struct pt_q4nx_settings *settings, const struct pt_plan *plan, const cJSON *root,
                           const char *file)
{
    const struct pt_family *family = plan->weights.family;
    *settings = (struct pt_q4nx_settings){.config.file = file};
    if (!pt_config_index(&settings->config, root, NULL, plan->pack->findings) ||
        !pt_model_begin(&settings->model, plan->pack, family, &settings->config) ||
        !pt_check_rope_numbers(&settings->model))
        return false;
    settings->rope = pt_read_rope(&settings->model, &family->rope.main, 0);
    return true;
}

void pt_close_q4nx_settings(struct pt_q4nx_settings *settings)
{
    pt_model_free(&settings->model);
    pt_config_free(&settings->config);
}

void pt_begin_q4nx_config(const struct pt_plan *plan, cJSON *config)
{
    struct pt_findings *findings = plan->pack->findings;
    pt_check_model_class(plan, config);
    for (const char *const *root = pt_quantisation_roots; *root; root++)
        pt_config_remove(config, *root);
    pt_remove_q4nx_keys(config);
    for (const char *const *key = pt_q4nx_sizes; *key; key++)
        pt_config_set(findings, config, *key, pt_config_count(pt_weights_dimension(&plan->weights, *key)));
    pt_config_set(findings, config, "tie_word_embeddings",
                  cJSON_CreateBool(pt_weights_dimension(&plan->weights, "tie_word_embeddings") != 0));
}

bool pt_uses_silu(const struct pt_model *model)
{
    struct pt_result activation = pt_model_evaluate(model, "hidden_act");
    return pt_is_word(activation, "silu") || pt_is_word(activation, "swish");
}

static void refuse_setting(const struct pt_plan *plan, const char *setting, const char *instead)
{
    pt_report_advised(plan->pack->findings, PT_IGNORED_SETTING, WOULD_DIFFER, NULL, NULL,
                      "the model has %s, and a q4nx runtime computes only %s", setting, instead);
}

static void check_settings(const struct pt_plan *plan, const struct pt_q4nx_settings *settings)
{
    const struct pt_model *model = &settings->model;
    const struct pt_family *family = model->family;
    double window = family->ignored_window ? pt_model_evaluate(model, family->ignored_window).number : 0;
    const char *scaling = settings->rope.scaling;
    if (!pt_uses_silu(model))
        refuse_setting(plan, "another hidden_act", "SiLU");
    if (window > 0 && window < pt_model_evaluate(model, "max_position_embeddings").number)
        refuse_setting(plan, "a sliding window", "attention over the whole context");
    if (cJSON_IsFalse(pt_model_stated(model, "is_causal")))
        refuse_setting(plan, "attention in both directions", "causal attention");
    if (pt_setting_real(pt_rope_setting(model, &family->rope.main, "partial_rotary_factor"), 1) != 1)
        refuse_setting(plan, "a partial_rotary_factor", "a rope over the whole head");
    struct pt_llama3_rope llama3 = pt_stated_llama3_rope(model);
    if (scaling && !(pt_equal(scaling, "llama3") && pt_lists_word(family->rope.scalings, scaling)))
        refuse_setting(plan, "a scaled rope", "the plain one, and Llama 3's in Llama");
    else if (scaling &&
             !(llama3.factor > 0 && llama3.low > 0 && llama3.high >= llama3.low && llama3.original > 0))
        (void)pt_model_refuse(
            model, "Llama 3's rope needs a factor, a low_freq_factor and a high_freq_factor above 0");
}

bool pt_settle_q4nx_config(const struct pt_plan *plan, cJSON *config)
{
    struct pt_findings *findings = plan->pack->findings;
    struct pt_q4nx_settings settings;
    bool ok = pt_open_q4nx_settings(&settings, plan, config, "config.json");
    if (!ok) {
        pt_close_q4nx_settings(&settings);
        return false;
    }
    check_settings(plan, &settings);
    const struct pt_rope_keys *keys = &plan->weights.family->rope.main;
    pt_check_one_reading(&settings.model, keys, findings);
    if (!pt_rope_setting(&settings.model, keys, "rope_theta"))
        pt_note_assumed_base(&settings.model, findings);
    double epsilon = pt_model_evaluate(&settings.model, "rms_norm_eps").number;
    double base = settings.rope.base;
    bool is_llama3 = settings.rope.scaling && pt_equal(settings.rope.scaling, "llama3");
    struct pt_llama3_rope llama3 = pt_stated_llama3_rope(&settings.model);
    pt_close_q4nx_settings(&settings);
    pt_config_remove(config, "rope_parameters");
    pt_config_remove(config, "rope_scaling");
    pt_config_set(findings, config, "rms_norm_eps", pt_config_real((float)epsilon));
    pt_config_set(findings, config, "rope_theta", pt_config_real((float)base));
    if (is_llama3)
        pt_llama3_describe(llama3, config, findings);
    return pt_findings_ok(findings);
}
