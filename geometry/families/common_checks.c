/* Checks of settings that several families make. */
#include "geometry/families/families.h"

#include <inttypes.h>
#include <stdio.h>

bool pt_check_chosen_experts(struct pt_model *model)
{
    uint64_t chosen = pt_model_value(model, "num_experts_per_tok");
    if (model->experts > 0 && (chosen > model->experts || (chosen == 0 && !model->gguf)))
        (void)pt_model_refuse(model, "num_experts_per_tok is %" PRIu64 ", but must be from 1 to %s, %" PRIu64,
                              chosen, pt_family_expert_count(model->family)->name, model->experts);
    return true; /* the shapes can be derived all the same */
}

bool pt_check_layer_names(const struct pt_model *model, const char *key, const char *const *allowed)
{
    const cJSON *list = pt_model_stated(model, key);
    if (list && pt_setting_texts(list) < PT_MAX(model->layers, (uint64_t)1))
        return pt_model_refuse(model, "%s must have a name for each of the %" PRIu64 " layers",
                               pt_model_path(model, list), model->layers);
    for (uint64_t layer = 0; list && layer < model->layers; layer++) {
        const char *name = pt_setting_item(list, layer)->valuestring;
        if (!pt_is_one_of(name, allowed))
            return pt_model_refuse(model, "%s has \"%.64s\" for layer %" PRIu64 ", which no %s model has",
                                   pt_model_path(model, list), name, layer, model->family->model_type);
    }
    return true;
}

void pt_leave_out_appended_blocks(struct pt_model *model)
{
    uint64_t appended = model->gguf ? pt_model_count_or(model, "nextn_predict_layers", 0) : 0;
    char name[64];
    snprintf(name, sizeof name, "blk.%" PRIu64 ".nextn.eh_proj.weight", model->layers - 1);
    if (appended < model->layers && pt_pack_find(model->pack, name))
        model->layers -= appended;
}

uint64_t pt_named_draft_blocks(const struct pt_pack *pack, const char *prefix)
{
    size_t found = 0;
    const struct pt_named_tensor *members = pt_pack_find_prefix(pack, prefix, &found);
    uint64_t named = 0;
    for (size_t i = 0; i < found; i++) {
        uint64_t block = 0;
        if (pt_parse_digits(members[i].name + strlen(prefix), &block))
            named = PT_MAX(named, block + 1);
    }
    return named;
}

void pt_witness_draft_blocks(const struct pt_model *model, const char *prefix, const char *count,
                             const char *witness)
{
    struct pt_pack *pack = model->pack;
    uint64_t named = pt_named_draft_blocks(pack, prefix);
    struct pt_fact *fact = pt_add_fact(pack, "mtp_blocks");
    /* Engines skip these blocks, so many packs leave them out. */
    if (named > 0 && witness)
        pt_witness_count(fact, witness, pt_model_value(model, count));
    if (!pack->incomplete)
        pt_witness_count(fact, "tensor names", named);
    pt_fact_settle(fact, PT_WITNESS_CONFLICT, model->config->file, pack->findings);
}
