#include "geometry/layer_count.h"

#include <inttypes.h>

/* The first that a config has is the model's own. */
static const char *const count_keys[] = {
    "num_hidden_layers",  "n_layer",        "n_layers",           "num_layers", "decoder_layers",
    "num_decoder_layers", "encoder_layers", "num_encoder_layers", "depth",      NULL};

/* The tensors whose names are PREFIX N. REST, for one prefix. */
struct stack {
    const char *prefix;
    size_t prefix_length;
    uint64_t layers, elements;
};

/* The length of what precedes the layer's number in a name such as model.layers.3.mlp.weight; or 0. */
static size_t find_layer_number(const char *name, uint64_t *number)
{
    static const char *const words[] = {"layers.", "layer.", "h.", "blocks.", "block.", "blk.", NULL};
    const char *word = name;
    for (const char *dot; (dot = strchr(word, '.')); word = dot + 1) {
        const char *after = pt_parse_digits(dot + 1, number);
        if (!after || *after != '.')
            continue;
        for (const char *const *known = words; *known; known++) {
            if (pt_after_prefix(word, *known))
                return (size_t)(dot + 1 - name);
        }
        break;
    }
    return 0;
}

/* The stack with the most weights, or any that has `wanted` layers. Sorted names keep each layer together. */
static struct stack find_main_stack(const struct pt_pack *pack, uint64_t wanted)
{
    struct stack best = {0};
    for (size_t i = 0; i < pack->tensors.count && best.layers != wanted;) {
        uint64_t last = 0;
        struct stack stack = {pack->by_name[i].name, find_layer_number(pack->by_name[i].name, &last), 1, 0};
        for (uint64_t number = 0; stack.prefix_length && i < pack->tensors.count &&
                                  strncmp(pack->by_name[i].name, stack.prefix, stack.prefix_length) == 0;
             i++) {
            if (!find_layer_number(pack->by_name[i].name, &number))
                continue;
            stack.layers += number != last;
            stack.elements += pack->by_name[i].tensor->elements;
            last = number;
        }
        i += stack.prefix_length == 0;
        if (stack.prefix_length && (stack.elements > best.elements || stack.layers == wanted))
            best = stack;
    }
    return best;
}

/* A tower, or the other half of an encoder and decoder, has a count of its own. */
static bool is_stated_elsewhere(const struct pt_config *config, uint64_t layers)
{
    for (size_t i = 0; i < config->index.count; i++) {
        const struct pt_config_entry *entry = &config->index.items[i];
        if (pt_setting_count(entry->value, 0) == layers &&
            pt_is_one_of(pt_last_part(entry->path), count_keys))
            return true;
    }
    return false;
}

static void report_missing(const struct pt_pack *pack, const struct pt_config *config, const cJSON *stated,
                           struct stack stack)
{
    pt_report(pack->findings, PT_MISSING_LAYERS, config->file, NULL,
              "%s is %" PRIu64 ", but the tensors named %.*sN hold %" PRIu64 " layer%s",
              pt_config_path(config, stated), pt_setting_count(stated, 0), (int)stack.prefix_length,
              stack.prefix, stack.layers, pt_plural(stack.layers));
}

/* The count includes the layers that predict further tokens, and a file may have those alone or lack them. */
static void count_gguf_layers(const struct pt_pack *pack, const struct pt_config *keys)
{
    const char *architecture = pt_config_text(keys, "general.architecture");
    const char *type = pt_config_text(keys, "general.type");
    if (!architecture || (type && !pt_equal(type, "model")))
        return;
    const cJSON *stated = pt_config_find_under(keys, architecture, "block_count");
    uint64_t drafts = pt_setting_count(pt_config_find_under(keys, architecture, "nextn_predict_layers"), 0);
    struct stack stack = find_main_stack(pack, pt_setting_count(stated, 0));
    if (stack.layers > drafts && stack.layers + drafts < pt_setting_count(stated, 0))
        report_missing(pack, keys, stated, stack);
}

/* A layer may then have no weights, or run several times. */
static bool counts_otherwise(const struct pt_config *config)
{
    static const char *const signs[] = {"*block_configs", "*loop*", "*_cycles", "*recurrent_layers", NULL};
    for (size_t i = 0; i < config->index.count; i++) {
        if (pt_matches_any(config->index.items[i].path, signs))
            return true;
    }
    return false;
}

static void count_config_layers(const struct pt_pack *pack, const struct pt_config *config)
{
    if (counts_otherwise(config))
        return;
    const cJSON *stated = NULL;
    for (const char *const *key = count_keys; *key && !pt_setting_count(stated, 0); key++)
        stated = pt_config_find_for_text(config, *key);
    struct stack stack = find_main_stack(pack, pt_setting_count(stated, 0));
    if (stack.layers > 0 && stack.layers < pt_setting_count(stated, 0) &&
        !is_stated_elsewhere(config, stack.layers))
        report_missing(pack, config, stated, stack);
}

void pt_count_layers(const struct pt_pack *pack, const struct pt_config *config)
{
    (config->is_gguf ? count_gguf_layers : count_config_layers)(pack, config);
}

void pt_check_layer_types(const struct pt_pack *pack, const struct pt_config *config)
{
    const cJSON *types = pt_config_find_for_text(config, "layer_types");
    uint64_t layers = pt_setting_count(pt_config_find_for_text(config, "num_hidden_layers"), 0);
    if (cJSON_IsArray(types) && layers && pt_setting_length(types) != layers)
        pt_report_advised(
            pack->findings, PT_BAD_SIDE_FILE,
            "Give layer_types one entry for each layer that the model kept.", config->file, NULL,
            "layer_types has %" PRIu64 " entries for %" PRIu64 " layers, which transformers refuses",
            pt_setting_length(types), layers);
}
