/* How many MTP blocks a pack holds. Its tensors count them: fine-tunes lose the blocks and keep the key, and
 * some releases have the blocks and no key. */
#include "geometry/layer_context.h"

/* One more than the highest number that follows `prefix` in the name. */
static uint64_t count_in(const char *name, const char *prefix)
{
    uint64_t number = 0;
    return pt_parse_digits(pt_after_prefix(name, prefix), &number) ? number + 1 : 0;
}

static uint64_t count_blocks(const struct pt_pack *pack, const struct pt_prefix *prefix)
{
    size_t found = 0;
    const struct pt_named_tensor *members = pt_pack_find_prefix(pack, prefix->model, &found);
    uint64_t count = 0;
    for (size_t i = 0; i < found; i++)
        count = PT_MAX(count, count_in(members[i].name + strlen(prefix->model), prefix->layers));
    return count;
}

bool pt_holds_only_drafts(const struct pt_model *model)
{
    uint64_t blocks = pt_setting_count(pt_model_setting(model, "block_count"), 0);
    uint64_t stated = pt_setting_count(pt_model_setting(model, "nextn_predict_layers"), 0);
    bool has_own = false;
    for (size_t i = 0; i < model->pack->tensors.count; i++) {
        const char *name = model->pack->tensors.items[i].name;
        uint64_t number = count_in(name, "blk.");
        if (number > 0 && number + stated <= blocks)
            return false;
        has_own |= strstr(name, ".nextn.") != NULL;
    }
    return has_own && !model->pack->incomplete;
}

/* block_count counts the blocks that the key states, unless a converter left them out and kept the key. */
void pt_model_count_gguf_drafts(struct pt_model *model)
{
    uint64_t blocks = pt_setting_count(pt_model_setting(model, "block_count"), 0);
    uint64_t stated = pt_setting_count(pt_model_setting(model, "nextn_predict_layers"), 0);
    uint64_t named = 0;
    bool has_own = false;
    for (size_t i = 0; stated > 0 && i < model->pack->tensors.count; i++) {
        const char *name = pt_stored_name(&model->pack->tensors.items[i]);
        named = PT_MAX(named, count_in(name, "blk."));
        has_own |= strstr(name, ".nextn.") != NULL;
    }
    bool is_counted = model->family->draft && stated < blocks && (has_own || named + stated == blocks);
    model->drafts = is_counted ? PT_MIN(stated, PT_MAX_LAYERS + 1) : 0;
    model->layers = PT_MIN(blocks - (is_counted ? stated : 0), PT_MAX_LAYERS);
}

static struct pt_result stated_count(const struct pt_model *model)
{
    const char *formula = model->family->draft->layer_count;
    return formula ? pt_model_evaluate(model, formula) : pt_result_of(NULL);
}

void pt_model_count_drafts(struct pt_model *model)
{
    const struct pt_submodel *draft = model->family->draft;
    if (!draft || model->gguf)
        return;
    if (draft->prefixes) {
        const struct pt_prefix *prefix = pt_submodel_prefix(model, draft);
        model->drafts = prefix ? PT_MAX(count_blocks(model->pack, prefix), (uint64_t)1) : 0;
        return;
    }
    uint64_t blocks = count_blocks(model->pack, model->prefix);
    if (blocks <= model->layers)
        return;
    struct pt_layer_context context = pt_context_at(pt_layer_scope(model, model->layers));
    bool has_own = stated_count(model).number == (double)(blocks - model->layers);
    for (const struct pt_group *group = draft->groups; group != draft->first_shared; group = group->next)
        has_own |= pt_context_holds_group(&context, group);
    model->drafts = has_own ? blocks - model->layers : 0;
    model->named_layers = has_own ? PT_MIN(model->named_layers, model->layers) : model->named_layers;
}

void pt_model_witness_drafts(const struct pt_model *model)
{
    const struct pt_submodel *draft = model->family->draft;
    struct pt_pack *pack = model->pack;
    if (!draft)
        return;
    if (model->gguf) {
        pt_witness_count(pt_add_fact(pack, "mtp_blocks"),
                         model->drafts ? "nextn_predict_layers" : "tensor names", model->drafts);
        return;
    }
    struct pt_result stated = stated_count(model);
    struct pt_result witness = draft->witness ? pt_model_evaluate(model, draft->witness) : pt_result_of(NULL);
    const char *name =
        witness.word ? pt_arena_format(&pack->arena, "%.*s", (int)witness.size, witness.word) : "config";
    if (model->drafts == 0 && !pt_is_count(stated))
        return;
    struct pt_fact *fact = pt_add_fact(pack, "mtp_blocks");
    /* Engines skip these blocks, so many packs leave them out. */
    if (model->drafts > 0 && pt_is_count(stated) && name)
        pt_witness_count(fact, name, (uint64_t)stated.number);
    if (!pack->incomplete)
        pt_witness_count(fact, "tensor names", model->drafts);
    pt_fact_settle(fact, PT_WITNESS_CONFLICT, model->config->file, pack->findings);
}
