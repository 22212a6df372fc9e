/* torch.compile, DDP, FSDP and PEFT wrap a model's modules, and a checkpoint that was saved through them has
 * the wrappers in its names. transformers finds no weight under those, and starts from random ones. */

#include "formats/checkpoint/checkpoint.h"
#include "formats/files/companions.h"
#include "formats/model/account.h"

enum reach {
    ANYWHERE,
    ANYWHERE_IN_PLAIN_CLASSES, /* a model with code of its own may be built with PEFT's layers */
    WHOLE_MODEL,               /* a model may have a module of this name among others */
};

static const struct wrapper {
    const char *text;
    enum reach reach;
} wrappers[] = {{"_orig_mod.", ANYWHERE},
                {"_fsdp_wrapped_module.", ANYWHERE},
                {"_checkpoint_wrapped_module.", ANYWHERE},
                {"module.", WHOLE_MODEL},
                {"base_model.model.", WHOLE_MODEL},
                {"base_layer.", ANYWHERE_IN_PLAIN_CLASSES},
                {"original_module.", ANYWHERE_IN_PLAIN_CLASSES}};

/* The part after the next dot, or NULL. */
static const char *next_part(const char *part)
{
    const char *dot = strchr(part, '.');
    return dot ? dot + 1 : NULL;
}

static const char *find_in(const char *name, const struct wrapper *wrapper)
{
    const char *part = name;
    while (part && !pt_after_prefix(part, wrapper->text))
        part = wrapper->reach == WHOLE_MODEL ? NULL : next_part(part);
    return part;
}

/* Counts the tensors that have each wrapper, in one pass over the names. */
static void count_wrapped(const struct pt_pack *pack, size_t counts[PT_COUNT(wrappers)])
{
    bool starts_wrapper[UINT8_MAX + 1] = {0};
    for (size_t w = 0; w < PT_COUNT(wrappers); w++)
        starts_wrapper[(uint8_t)*wrappers[w].text] |= wrappers[w].reach != WHOLE_MODEL;
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const char *name = pt_tensor_in_turn(pack, i)->name;
        const char *part = name;
        while (part && !starts_wrapper[(uint8_t)*part])
            part = next_part(part);
        for (size_t w = 0; w < PT_COUNT(wrappers); w++) {
            if (wrappers[w].reach == WHOLE_MODEL ? counts[w] == i : part != NULL)
                counts[w] += find_in(name, &wrappers[w]) != NULL;
        }
    }
}

static const struct wrapper *find_wrapper(const struct pt_pack *pack, const struct pt_config *config)
{
    /* Only a config says that the names are transformers'. An adapter is loaded under its wrappers. */
    if (!pt_config_text(config, "model_type") || pt_is_adapter_pack(pack))
        return NULL;
    size_t counts[PT_COUNT(wrappers)] = {0};
    count_wrapped(pack, counts);
    for (const struct wrapper *wrapper = wrappers; wrapper < wrappers + PT_COUNT(wrappers); wrapper++) {
        size_t count = counts[wrapper - wrappers];
        if (count > 0 && (wrapper->reach != WHOLE_MODEL || count == pack->tensors.count) &&
            (wrapper->reach != ANYWHERE_IN_PLAIN_CLASSES || !pt_config_find(config, "auto_map")))
            return wrapper;
    }
    return NULL;
}

static bool strip(struct pt_pack *pack, const struct wrapper *wrapper)
{
    for (struct pt_tensor *tensor = pack->tensors.items; tensor < pack->tensors.items + pack->tensors.count;
         tensor++) {
        const char *found = find_in(tensor->name, wrapper);
        const char *bare = found ? pt_arena_format(&pack->arena, "%.*s%s", (int)(found - tensor->name),
                                                   tensor->name, found + strlen(wrapper->text))
                                 : tensor->name;
        if (!bare)
            return false;
        if (found && !tensor->stored_name)
            tensor->stored_name = tensor->name;
        tensor->name = bare;
    }
    pt_report(pack->findings, PT_ASSUMED_SETTING, NULL, NULL,
              "the tensors' names are read without %s, which a wrapper added while the model was trained",
              wrapper->text);
    return true;
}

bool pt_strip_wrappers(struct pt_pack *pack, const struct pt_config *config)
{
    enum { MOST_NESTED = 16 };
    int rounds = 0;
    for (const struct wrapper *wrapper; rounds < MOST_NESTED && (wrapper = find_wrapper(pack, config));
         rounds++) {
        if (!strip(pack, wrapper))
            return false;
    }
    if (rounds > 0 && !pt_pack_index(pack))
        return false;
    const char *prefix = pt_find_trainers_prefix(pack, config);
    return !prefix || (strip(pack, &(struct wrapper){prefix, WHOLE_MODEL}) && pt_pack_index(pack));
}

/* The layers of an adapter that was saved inside its base. */
static const struct pt_tensor *find_inner_adapter(const struct pt_pack *pack)
{
    const struct pt_tensor *found = NULL;
    bool is_plain_class = pack->family_rules;
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        found = !found && pt_is_adapter_tensor(tensor->name) ? tensor : found;
        is_plain_class |= tensor->stored_name && strstr(tensor->stored_name, ".base_layer.");
    }
    return is_plain_class ? found : NULL;
}

void pt_check_names_load(const struct pt_plan *plan)
{
    const struct pt_pack *pack = plan->pack;
    if (pt_is_adapter_pack(pack))
        return;
    struct pt_config config;
    bool ok = pt_load_config(pack, &config);
    const struct wrapper *wrapper = ok ? find_wrapper(pack, &config) : NULL;
    const struct pt_tensor *adapter = ok ? find_inner_adapter(pack) : NULL;
    if (wrapper)
        pt_report_advised(
            pack->findings, PT_UNLOADABLE, "Restore the container, and export that folder.", NULL, NULL,
            "the tensors' names have %s in them, under which transformers finds no weights", wrapper->text);
    else if (adapter)
        pt_report_advised(pack->findings, PT_UNMERGED_ADAPTER, PT_MERGE_FIRST, NULL, adapter->name,
                          "is of an adapter that was saved among the weights, and that loaders would ignore");
    else if (ok)
        pt_check_no_prefix_remains(pack, &config);
    pt_config_free(&config);
}
