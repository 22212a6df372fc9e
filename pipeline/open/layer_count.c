#include "pipeline/open/layer_count.h"

#include <inttypes.h>

#include "formats/files/sides.h"
#include "geometry/family.h"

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

static uint64_t count_of(const struct pt_setting *setting)
{
    return setting && setting->kind == PT_SETTING_COUNT ? setting->count : 0;
}

/* A tower, or the other half of an encoder and decoder, has a count of its own. */
static bool is_stated_elsewhere(const struct pt_settings *config, uint64_t layers)
{
    for (size_t i = 0; i < config->list.count; i++) {
        const struct pt_setting *setting = &config->list.items[i];
        const char *dot = strrchr(setting->key, '.');
        if (count_of(setting) == layers && pt_is_one_of(dot ? dot + 1 : setting->key, count_keys))
            return true;
    }
    return false;
}

static void report_missing(const struct pt_pack *pack, const struct pt_settings *settings,
                           const struct pt_setting *stated, struct stack stack)
{
    pt_report(pack->findings, PT_MISSING_LAYERS, settings->file, NULL,
              "%s is %" PRIu64 ", but the tensors named %.*sN hold %" PRIu64 " layer%s", stated->key,
              stated->count, (int)stack.prefix_length, stack.prefix, stack.layers, pt_plural(stack.layers));
}

/* The count includes the layers that predict further tokens, and a file may have those alone or lack them. */
static void count_gguf_layers(const struct pt_pack *pack, const struct pt_settings *keys)
{
    const char *architecture = pt_settings_text(keys, "general.architecture");
    const char *type = pt_settings_text(keys, "general.type");
    if (!architecture || (type && !pt_equal(type, "model")))
        return;
    const struct pt_setting *stated = pt_settings_find_under(keys, architecture, "block_count");
    uint64_t drafts = count_of(pt_settings_find_under(keys, architecture, "nextn_predict_layers"));
    struct stack stack = find_main_stack(pack, count_of(stated));
    if (stack.layers > drafts && stack.layers + drafts < count_of(stated))
        report_missing(pack, keys, stated, stack);
}

/* A layer may then have no weights, or run several times. */
static bool counts_otherwise(const struct pt_settings *config)
{
    static const char *const signs[] = {"*block_configs", "*loop*", "*_cycles", "*recurrent_layers", NULL};
    for (size_t i = 0; i < config->list.count; i++) {
        if (pt_matches_any(config->list.items[i].key, signs))
            return true;
    }
    return false;
}

static void count_config_layers(const struct pt_pack *pack, const struct pt_settings *config)
{
    /* The config describes the weights that have a usual name. */
    const char *first = pt_source_map(pack)->files.items[0].name;
    if ((!pt_is_named_as_model(first) && pt_companion_kind(first) != PT_COMPANION_COPY) ||
        counts_otherwise(config))
        return;
    const struct pt_setting *stated = NULL;
    for (const char *const *key = count_keys; *key && !count_of(stated); key++)
        stated = pt_settings_find_for_text(config, *key);
    struct stack stack = find_main_stack(pack, count_of(stated));
    if (stack.layers > 0 && stack.layers < count_of(stated) && !is_stated_elsewhere(config, stack.layers))
        report_missing(pack, config, stated, stack);
}

static void check_layer_types(const struct pt_pack *pack, const struct pt_settings *config)
{
    const struct pt_setting *types = pt_settings_find_for_text(config, "layer_types");
    uint64_t layers = count_of(pt_settings_find_for_text(config, "num_hidden_layers"));
    if (types && types->kind == PT_SETTING_LIST && layers && types->count != layers)
        pt_report_advised(
            pack->findings, PT_BAD_SIDE_FILE,
            "Give layer_types one entry for each layer that the model kept.", config->file, NULL,
            "layer_types has %" PRIu64 " entries for %" PRIu64 " layers, which transformers refuses",
            types->count, layers);
}

void pt_check_layer_count(const struct pt_pack *pack)
{
    bool is_gguf = pt_has_config_in_header(pack);
    const struct pt_family *family = pt_applied_family(pack);
    if (pack->rules_waived || pack->tensors.count == 0 || pack->caveats.of[PT_MISSING_LAYERS].text ||
        pack->source_reader->config_place == PT_CONFIG_INFERRED || (family && (is_gguf || !family->runtime)))
        return;
    struct pt_arena arena = {.findings = pack->findings};
    struct pt_settings settings;
    if (pt_load_settings(pack, &settings, &arena))
        (family ? check_layer_types : is_gguf ? count_gguf_layers : count_config_layers)(pack, &settings);
    pt_settings_free(&settings);
    pt_arena_free(&arena);
}
