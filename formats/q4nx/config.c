/* A q4nx pack's config.json, as transformers would need it. FastFlowLM's kernels have the rope and the
 * epsilon built in, so a published config may be wrong or silent on what they never read. */
#include "formats/model/config.h"
#include "formats/files/sides.h"
#include "formats/model/forms.h"
#include "formats/model/llama3_rope.h"
#include "formats/q4nx/q4nx.h"
#include "geometry/rope.h"

#define COPY_SETTING "Copy it from the original model's config.json into the pack's."

void pt_remove_q4nx_keys(cJSON *config)
{
    for (cJSON *member = config->child, *next = NULL; member; member = next) {
        next = member->next;
        if (pt_matches_any(member->string, PT_PATTERNS("flm_version", "addr_*", "q4nx_*")))
            cJSON_Delete(cJSON_DetachItemViaPointer(config, member));
    }
}

static void fill_token_ids(const struct pt_rebuild *rebuild)
{
    static const char *const ids[] = {"bos_token_id", "eos_token_id"};
    cJSON *tokenizer = pt_peek_at_side(rebuild->pack, "tokenizer_config.json");
    for (size_t i = 0; i < PT_COUNT(ids); i++) {
        const cJSON *stated = pt_config_value(tokenizer, ids[i]);
        bool is_list = pt_setting_counts(stated) > 1;
        if (stated && (is_list || !pt_config_value(rebuild->config, ids[i])))
            pt_rebuild_set(rebuild, ids[i], cJSON_Duplicate(stated, true));
    }
    cJSON_Delete(tokenizer);
}

/* The table is bf16, which is too coarse to be exported, but shows which scaling the model has. */
bool pt_apply_rope_table(const struct pt_pack *pack, const struct pt_model *model, cJSON *config)
{
    const struct pt_tensor *table = pt_pack_find(pack, PT_Q4NX_ROPE_TABLE);
    bool is_readable = table && table->elements > 0 && pt_tensor_is_decodable(table);
    float *divisors = is_readable ? pt_alloc(pack->findings, table->elements, sizeof *divisors) : NULL;
    bool agrees = true;
    if (divisors && pt_read_all_values(pack, table, divisors)) {
        struct pt_rope rope = pt_read_rope(model, &model->family->rope.main, 2 * table->elements);
        struct pt_llama3_rope llama3 =
            rope.scaling ? pt_stated_llama3_rope(model) : pt_usual_llama3_rope(divisors[table->elements - 1]);
        agrees = (!rope.scaling || pt_equal(rope.scaling, "llama3")) &&
                 pt_llama3_gives(llama3, rope.base, divisors, table->elements, 0x1p-7);
        if (agrees && !rope.scaling && llama3.factor != 1)
            pt_llama3_describe(llama3, config, pack->findings);
    }
    free(divisors);
    return agrees;
}

void pt_rebuild_from_q4nx(const struct pt_rebuild *rebuild)
{
    pt_remove_q4nx_keys(rebuild->config);
    if (!rebuild->family)
        return;
    /* Qwen3's published config names Llama's class. */
    pt_config_remove(rebuild->config, "architectures");
    pt_rebuild_from_tensors(rebuild);
    fill_token_ids(rebuild);
    if (!rebuild->to_run)
        return;
    const struct pt_model *model = &rebuild->weights->model;
    const char *lacking = !pt_rope_setting(model, &rebuild->family->rope.main, "rope_theta") ? "rope_theta"
                          : !pt_model_stated(model, "rms_norm_eps")                          ? "rms_norm_eps"
                                                                                             : NULL;
    if (lacking)
        pt_report_advised(rebuild->pack->findings, PT_NOT_EXPORTABLE, COPY_SETTING, "config.json", NULL,
                          "does not state %s, which FastFlowLM has built in", lacking);
    else if (!pt_apply_rope_table(rebuild->pack, model, rebuild->config))
        pt_report_advised(
            rebuild->pack->findings, PT_NOT_EXPORTABLE,
            "Copy rope_theta and rope_scaling from the original model's config.json into the pack's.", NULL,
            PT_Q4NX_ROPE_TABLE, "is not the table that config.json's rope gives");
}
