/* A trainer keeps the model as a member of its own module, under any name, and that name is then before each
 * of the weights'. Only a family's rules know its names; any other's are told by transformers' habits. */
#include <stdio.h>

#include "formats/checkpoint/checkpoint.h"
#include "formats/files/companions.h"

static bool is_trainers_name(const char *name)
{
    return pt_matches_any(name, PT_PATTERNS("net.*", "network.*", "module.*", "student*", "teacher*", "ema.*",
                                            "ema_*", "base_model.*", "pretrained_model.*"));
}

static bool is_of_usual_layer(const char *name)
{
    return pt_matches_any(
        name, PT_PATTERNS("layers.[0-9]*", "h.[0-9]*", "blocks.[0-9]*", "encoder.layer*", "encoder.block*",
                          "encoder.stages.*", "decoder.layer*", "decoder.block*", "transformer.h.*",
                          "transformer.blocks.*", "transformer.layer.*", "backbone.layers.*",
                          "vision_model.encoder.*", "text_model.encoder.*", "language_model.model.layers.*",
                          "model.layers.*", "model.decoder.layers.*", "led.decoder.layers.*",
                          "model.language_model.layers.*", "timm_model.*"));
}

/* As megatron-bert has `bert`, and data2vec-audio has `data2vec_audio`. */
static bool is_in_family_name(const char *family, const char *word, size_t size)
{
    char pattern[64];
    snprintf(pattern, sizeof pattern, "*%.*s*", (int)PT_MIN(size, sizeof pattern - 3), word);
    for (char *at = pattern; (at = strchr(at, '_'));)
        *at = '?';
    return !strpbrk(pattern, "[\\") && pt_matches_any(family, PT_PATTERNS(pattern));
}

/* An encoder with a head lies under a part of its family's name. A model with a decoder does not. */
static bool is_of_named_encoder(const struct pt_pack *pack, const char *name)
{
    size_t size = strcspn(name, ".");
    if (!is_in_family_name(pack->family, name, size) ||
        !pt_matches_any(name + size, PT_PATTERNS(".embeddings.*", ".encoder.layer*", ".encoder.stages.*")))
        return false;
    char decoder[128];
    size_t count = 0;
    snprintf(decoder, sizeof decoder, "%.*s.decoder.", (int)PT_MIN(size, (size_t)100), name);
    pt_pack_find_prefix(pack, decoder, &count);
    return count == 0;
}

static bool is_of_layer(const struct pt_pack *pack, const char *name)
{
    if (!pack->rules)
        return is_of_usual_layer(name) || is_of_named_encoder(pack, name);
    for (const struct pt_prefix *prefix = pack->rules->trunk.prefixes; prefix; prefix = prefix->next) {
        const struct pt_rule *rule = pt_family_match(pack->rules, prefix, name).rule;
        if (rule && rule->scope == PT_SCOPE_LAYER)
            return true;
    }
    return false;
}

/* Whether a layer's name follows the first `size` bytes of `start`. */
static bool has_layers_under(const struct pt_pack *pack, const char *start, size_t size)
{
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const char *name = pack->tensors.items[i].name;
        if (strncmp(name, start, size) == 0 && is_of_layer(pack, name + size))
            return true;
    }
    return false;
}

/* The size of the start that all matrices' names share, and one such name. A trainer's own tensors, such as a
 * count of steps or the weights of its loss, are no matrices. */
static size_t find_shared_start(const struct pt_pack *pack, const char **start)
{
    size_t size = 0;
    *start = NULL;
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const char *name = pack->tensors.items[i].name;
        if (pack->tensors.items[i].shape.rank < 2)
            continue;
        if (!*start)
            size = strlen(*start = name);
        size_t same = 0;
        while (same < size && name[same] == (*start)[same])
            same++;
        size = same;
    }
    while (size > 0 && (*start)[size - 1] != '.')
        size--;
    return size;
}

static bool is_trainers_file(const struct pt_pack *pack)
{
    return pack->source_reader->has_state_dicts &&
           !strstr(pt_source_map(pack)->files.items[0].name, "pytorch_model");
}

/* Whether all matrices' start is right only for other classes. Any class loads its body without a prefix. */
static bool is_misleading(const struct pt_pack *pack, const struct pt_config *config, const char *start)
{
    if (pt_config_find(config, "auto_map") || pt_config_find(config, "text_config"))
        return false;
    if (!pt_after_prefix(start, "model."))
        return pt_after_prefix(start, "language_model.");
    return pack->rules ? !pt_after_prefix(pack->rules->trunk.prefixes->model, "model.")
                       : is_trainers_file(pack);
}

const char *pt_find_trainers_prefix(struct pt_pack *pack, const struct pt_config *config)
{
    enum { MAX_PREFIX_BYTES = 128 };
    const char *start = NULL;
    bool has_own_code = pt_config_find(config, "auto_map") != NULL;
    if (!pack->source_reader->has_state_dicts || !pack->family || pt_is_adapter_pack(pack) ||
        (has_own_code && !pack->rules))
        return NULL;
    size_t most = find_shared_start(pack, &start);
    if (most == 0 || (has_layers_under(pack, "", 0) && !is_misleading(pack, config, start)))
        return NULL;
    for (size_t size = 1; size <= PT_MIN(most, (size_t)MAX_PREFIX_BYTES); size++) {
        if (start[size - 1] != '.' || !has_layers_under(pack, start, size))
            continue;
        /* A class may have all its weights in one member, but not its head too. */
        const char *head = pt_arena_format(&pack->arena, "%.*slm_head.weight", (int)size, start);
        bool is_certain = (pack->rules && !has_own_code) || pt_after_prefix(start, "model.") ||
                          is_trainers_name(start) || (head && pt_pack_find(pack, head));
        return is_certain ? pt_arena_format(&pack->arena, "%.*s", (int)size, start) : NULL;
    }
    return NULL;
}

bool pt_has_layers(const struct pt_pack *pack)
{
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const char *name = pack->tensors.items[i].name;
        for (int depth = 0; name && depth < 8; depth++) {
            if (is_of_layer(pack, name))
                return true;
            name = pt_after_prefix(strchr(name, '.'), ".");
        }
    }
    return false;
}

/* A name with the first word that most names have. */
static const char *find_commonest_start(const struct pt_pack *pack)
{
    const char *best = "";
    for (size_t first = 0, end = 0, most = 0; first < pack->tensors.count; first = end) {
        const char *name = pack->by_name[first].name;
        size_t size = strcspn(name, ".") + 1;
        while (end < pack->tensors.count && strncmp(pack->by_name[end].name, name, size) == 0)
            end++;
        best = end - first > most ? name : best;
        most = PT_MAX(most, end - first);
    }
    return best;
}

/* Whether a whole model seems to lie under the first word of `name`, where the config has none within it. */
static bool holds_inner_model(const struct pt_pack *pack, const struct pt_config *config, const char *name)
{
    for (const cJSON *item = config->root->child; item; item = item->next) {
        if (cJSON_IsObject(item) && pt_json_member(item, "model_type"))
            return false;
    }
    size_t size = strcspn(name, ".");
    bool is_own = pt_after_prefix(name, "roberta.") ||
                  (pt_after_prefix(name, "bert.") && pt_equal(pack->family, "big_bird")) ||
                  (pt_after_prefix(name, "transformer.") &&
                   pt_matches_any(pack->family, PT_PATTERNS("*t5", "squeezebert")));
    return !is_own && name[size] && has_layers_under(pack, name, size + 1);
}

static bool seems_prefixed(const struct pt_pack *pack, const struct pt_config *config, const char *name)
{
    const char *shared = NULL;
    return is_trainers_name(name) ||
           (pack->source_reader->has_state_dicts &&
            (find_shared_start(pack, &shared) > 0 || holds_inner_model(pack, config, name)));
}

void pt_check_no_prefix_remains(const struct pt_pack *pack, const struct pt_config *config)
{
    if (!pack->family || !config->root || pack->family_rules || has_layers_under(pack, "", 0))
        return;
    bool is_pickled = pack->source_reader->has_state_dicts;
    bool has_own_code = pt_config_find(config, "auto_map") != NULL;
    const char *name = find_commonest_start(pack);
    const char *advice = is_pickled
                             ? "If the model is what lies under that name, give it to --state-dict, with "
                               "its dot. If the names are the model's own, add --allow unloadable."
                             : NULL;
    if (pack->rules && !pack->rules_waived && !has_own_code && !pt_family_prefix(pack->rules, pack))
        pt_report_advised(
            pack->findings, PT_UNLOADABLE, advice, "config.json", NULL,
            "names the family %s, but no tensor has its names, so transformers would load random "
            "weights; most names start with %.*s",
            pack->family, (int)strcspn(name, ".") + 1, name);
    else if (is_trainers_file(pack) || (!has_own_code && seems_prefixed(pack, config, name)))
        pt_report_advised(pack->findings, PT_UNLOADABLE, advice, NULL, NULL,
                          "transformers would load random weights if a trainer added the start of most "
                          "tensors' names, which is %.*s",
                          (int)strcspn(name, ".") + 1, name);
}
