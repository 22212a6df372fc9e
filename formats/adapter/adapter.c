/* From an adapter's tensors to its changes. */
#include "formats/adapter/adapter.h"

#include <inttypes.h>
#include <math.h>

#include "formats/adapter/peft_config.h"
#include "formats/files/card.h"
#include "formats/model/account.h"

#define WRAPPED ".base_layer"

enum slot { SAVED, A, B, MAGNITUDES, NEW_ROWS, SLOT_COUNT };

/* A tensor's part in the change to a weight. */
struct entry {
    const char *weight;
    const char *module; /* the name that the config's patterns are held against */
    enum slot slot;
    enum pt_module_kind kind;
    const struct pt_tensor *tensor;
};

struct reader {
    struct pt_adapter *adapter;
    struct pt_findings *findings;
    struct pt_peft_config config;
    PT_LIST(struct entry) entries;
};

#define refuse(reader, code, tensor, ...) \
    pt_fail((reader)->findings, code, pt_pack_file_of((reader)->adapter->pack, tensor), (tensor)->name, \
            __VA_ARGS__)

static const cJSON *setting(const struct reader *reader, const char *key)
{
    return pt_config_value(reader->adapter->config, key);
}

/* What precedes the ending; NULL if the name has another. */
static char *before(const struct reader *reader, const char *name, const char *ending)
{
    return pt_ends_with(name, ending)
               ? pt_arena_format(&reader->adapter->arena, "%.*s", (int)(strlen(name) - strlen(ending)), name)
               : NULL;
}

/* Those that target_parameters may name: any module's weight, and then the experts' own, in the order in
 * which models define them. */
static const char *const parameters[] = {"weight", "gate_up_proj", "gate_proj", "up_proj", "down_proj", NULL};

/* PEFT wraps a module once for each of its targeted parameters, in that order, and saves no parameter's name.
 * False if none of the module's is targeted. */
static bool name_parameter(const struct reader *reader, struct entry *entry, char *module)
{
    size_t depth = 0;
    for (; pt_ends_with(module, WRAPPED); depth++)
        module[strlen(module) - strlen(WRAPPED)] = '\0';
    const cJSON *targets = setting(reader, "target_parameters");
    size_t count = !targets ? 0 : pt_equal(pt_last_part(module), "experts") ? PT_COUNT(parameters) - 1 : 1;
    const char *fused = targets ? pt_arena_format(&reader->adapter->arena, "%s.gate_up_proj", module) : NULL;
    for (size_t i = count; i > 0; i--) {
        const char *name = pt_arena_format(&reader->adapter->arena, "%s.%s", module, parameters[i - 1]);
        /* PEFT passes over an entry that the model lacks, and none has both the fused and the single ones. */
        bool is_fused =
            pt_is_one_of(parameters[i - 1], (const char *const[]){"gate_proj", "up_proj", NULL}) && fused &&
            pt_listed_as(targets, fused);
        if (name && !is_fused && pt_listed_as(targets, name) && depth-- == 0) {
            entry->weight = entry->module = name;
            entry->kind = i > 1 ? PT_MODULE_STACK : PT_MODULE_LINEAR;
            return true;
        }
    }
    return false;
}

/* A parameter beside those that we know would shift their places among the wrappers. */
static void check_parameters(const struct reader *reader)
{
    const cJSON *targets = setting(reader, "target_parameters");
    for (const cJSON *item = targets ? targets->child : NULL; item; item = item->next) {
        if (!cJSON_IsString(item) || !pt_is_one_of(pt_last_part(item->valuestring), parameters))
            pt_report(reader->findings, PT_UNSUPPORTED_ADAPTER, PT_ADAPTER_CONFIG, NULL,
                      "target_parameters has %s, and packtool knows only weights and experts' projections",
                      cJSON_IsString(item) ? item->valuestring : "an item that is no name");
    }
}

static bool name_module(const struct reader *reader, struct entry *entry, char *module)
{
    bool is_wrapper = pt_ends_with(module, WRAPPED);
    if (name_parameter(reader, entry, module))
        return true;
    entry->module = module;
    entry->weight = pt_arena_format(&reader->adapter->arena, "%s.weight", module);
    return entry->weight && (!is_wrapper || refuse(reader, PT_BAD_ADAPTER, entry->tensor,
                                                   "is of a parameter that target_parameters does not list"));
}

/* PEFT may also save a module that it copied under the inner names of the copy and of the original. */
static bool is_second_name(const struct reader *reader, const char *name)
{
    static const char *const inner[] = {".original_module.", ".modules_to_save.default.", ".modules_to_save.",
                                        NULL};
    const char *const *part = inner;
    while (*part && !strstr(name, *part))
        part++;
    const char *at = *part ? strstr(name, *part) : NULL;
    const char *outer =
        at ? pt_arena_format(&reader->adapter->arena, "%.*s.%s", (int)(at - name), name, at + strlen(*part))
           : NULL;
    return outer && pt_pack_find(reader->adapter->pack, outer);
}

static bool name_saved(const struct reader *reader, struct entry *entry, const char *name)
{
    const char *parameter = pt_last_part(name);
    char *module =
        pt_arena_format(&reader->adapter->arena, "%.*s", (int)(parameter - name) - (parameter > name), name);
    if (!module)
        return false;
    for (const char *const *wrapper = (const char *const[]){WRAPPED, ".token_adapter", NULL}; *wrapper;
         wrapper++)
        module[strlen(module) - (pt_ends_with(module, *wrapper) ? strlen(*wrapper) : 0)] = '\0';
    entry->module = module;
    entry->weight = pt_arena_format(&reader->adapter->arena, "%s%s%s", module, *module ? "." : "", parameter);
    return entry->weight != NULL;
}

/* False for a tensor that is no part of a change. */
static bool name_for_peft(const struct reader *reader, struct entry *entry)
{
    /* A state dict that was saved directly has the adapter's name too. */
    static const struct {
        const char *ending;
        enum slot slot;
        enum pt_module_kind kind;
    } endings[] = {{".lora_A.weight", A, PT_MODULE_LINEAR},
                   {".lora_B.weight", B, PT_MODULE_LINEAR},
                   {".lora_A.default.weight", A, PT_MODULE_LINEAR},
                   {".lora_B.default.weight", B, PT_MODULE_LINEAR},
                   {".lora_embedding_A", A, PT_MODULE_EMBEDDING},
                   {".lora_embedding_B", B, PT_MODULE_EMBEDDING},
                   {".lora_magnitude_vector", MAGNITUDES, PT_MODULE_LINEAR},
                   {".lora_magnitude_vector.weight", MAGNITUDES, PT_MODULE_LINEAR},
                   {".token_adapter.trainable_tokens_delta", NEW_ROWS, PT_MODULE_EMBEDDING}};
    const char *name = pt_after_prefix(entry->tensor->name, "base_model.model.");
    name = name ? name : entry->tensor->name;
    for (size_t i = 0; i < PT_COUNT(endings); i++) {
        char *module = before(reader, name, endings[i].ending);
        entry->slot = endings[i].slot;
        entry->kind = endings[i].kind;
        if (module)
            return name_module(reader, entry, module);
    }
    entry->slot = SAVED;
    if (is_second_name(reader, entry->tensor->name) ||
        (pt_ends_with(name, ".lora_B.bias") && cJSON_IsTrue(setting(reader, "lora_bias"))))
        return false;
    if (pt_is_adapter_tensor(name) || strstr(name, ".original_module."))
        return refuse(reader, PT_UNSUPPORTED_ADAPTER, entry->tensor,
                      "is of a kind that packtool does not implement");
    return name_saved(reader, entry, name);
}

static bool name_for_gguf(const struct reader *reader, struct entry *entry)
{
    entry->slot = pt_ends_with(entry->tensor->name, ".lora_a") ? A : B;
    entry->weight = entry->module =
        before(reader, entry->tensor->name, entry->slot == A ? ".lora_a" : ".lora_b");
    if (!entry->weight)
        return refuse(reader, PT_UNSUPPORTED_ADAPTER, entry->tensor, "is neither a lora_a nor a lora_b");
    entry->kind = pt_equal(entry->weight, "token_embd.weight") ? PT_MODULE_EMBEDDING
                  : entry->tensor->shape.rank == 3             ? PT_MODULE_STACK
                                                               : PT_MODULE_LINEAR;
    return true;
}

static bool refuse_pair(const struct reader *reader, const struct pt_tensor *a, const struct pt_tensor *b)
{
    return refuse(reader, PT_BAD_ADAPTER, b, "has shape %s, which does not go with its A's %s",
                  pt_shape_text(b->shape).text, pt_shape_text(a->shape).text);
}

/* A is [rank, inputs], where a convolution has several axes of inputs, and B is [outputs, rank]. A stack has
 * them as [experts * rank, inputs] and [outputs, rank * experts]. */
static bool measure_for_peft(const struct reader *reader, struct pt_change *change, const char *module)
{
    const struct pt_tensor *a = change->a.tensor;
    const struct pt_tensor *b = change->b.tensor;
    const char *pattern = NULL;
    uint64_t rank = (uint64_t)pt_value_for_module(&reader->config.rank, module, &pattern);
    uint64_t stored = a->shape.dims[0];
    if (b->shape.dims[1] != stored || b->elements != b->shape.dims[0] * stored)
        return refuse_pair(reader, a, b);
    if (module == change->name && stored > rank)
        change->kind = PT_MODULE_STACK; /* a parameter that is called weight may be one too */
    if (change->kind == PT_MODULE_STACK ? stored % rank != 0 : stored != rank)
        return refuse(reader, PT_BAD_ADAPTER, a,
                      "has rank %" PRIu64 "%s, but the config gives %" PRIu64 ", by %s%s", stored,
                      change->kind == PT_MODULE_STACK ? " over all its experts" : "", rank,
                      pattern ? "rank_pattern for " : "r", pattern ? pattern : "");
    change->rank = rank;
    change->matrices = stored / rank;
    change->inputs = a->elements / stored;
    change->outputs = b->shape.dims[0];
    change->a = (struct pt_lora_factor){a, (int64_t)(rank * change->inputs), 1, (int64_t)change->inputs};
    change->b = (struct pt_lora_factor){b, 1, (int64_t)stored, (int64_t)change->matrices};
    change->scale = pt_value_for_module(&reader->config.alpha, module, &pattern) /
                    (reader->config.is_rank_stabilised ? sqrt((double)rank) : (double)rank);
    return true;
}

/* A is [experts, rank, inputs], but [inputs, rank] for the embedding, and B is [experts, outputs, rank]. */
static bool measure_for_gguf(const struct reader *reader, struct pt_change *change)
{
    const struct pt_tensor *a = change->a.tensor;
    const struct pt_tensor *b = change->b.tensor;
    const uint64_t *own = a->shape.dims + a->shape.rank - 2;
    bool is_turned = change->kind == PT_MODULE_EMBEDDING;
    change->outputs = b->shape.dims[b->shape.rank - 2];
    change->rank = b->shape.dims[b->shape.rank - 1];
    change->matrices = b->elements / change->outputs / change->rank;
    change->inputs = own[!is_turned];
    if (own[is_turned] != change->rank || a->elements != change->matrices * own[0] * own[1])
        return refuse_pair(reader, a, b);
    int64_t rank = (int64_t)change->rank;
    int64_t inputs = (int64_t)change->inputs;
    change->a = (struct pt_lora_factor){a, rank * inputs, is_turned ? rank : 1, is_turned ? 1 : inputs};
    change->b = (struct pt_lora_factor){b, rank * (int64_t)change->outputs, rank, 1};
    change->scale = reader->adapter->alpha != 0 ? reader->adapter->alpha / (double)rank : 1;
    return true;
}

static bool check_magnitudes(const struct reader *reader, const struct pt_change *change)
{
    const struct pt_tensor *magnitudes = change->magnitudes;
    if (!magnitudes)
        return !reader->config.is_dora ||
               refuse(reader, PT_BAD_ADAPTER, change->a.tensor, "has no magnitudes, but use_dora is true");
    if (!reader->config.is_dora)
        return refuse(reader, PT_BAD_ADAPTER, magnitudes, "is DoRA's, but use_dora is false");
    return (magnitudes->elements == change->outputs && change->matrices == 1) ||
           refuse(reader, PT_BAD_ADAPTER, magnitudes, "has shape %s, but its B has %" PRIu64 " outputs",
                  pt_shape_text(magnitudes->shape).text, change->outputs);
}

/* PEFT ignores the tensors of a module that its list does not target. A tied head is added to that list. */
static bool check_targeted(const struct reader *reader, const struct entry *entry)
{
    const cJSON *targets = setting(reader, "target_modules");
    return !cJSON_IsArray(targets) || entry->module == entry->weight ||
           pt_listed_as(targets, entry->module) || cJSON_IsTrue(setting(reader, "ensure_weight_tying")) ||
           refuse(reader, PT_BAD_ADAPTER, entry->tensor, "is of a module that target_modules does not list");
}

static bool read_factors(const struct reader *reader, struct pt_change *change,
                         const struct entry *const slots[])
{
    const struct entry *found = slots[A] ? slots[A] : slots[B] ? slots[B] : slots[MAGNITUDES];
    if (!slots[A] || !slots[B])
        return !found ||
               refuse(reader, PT_BAD_ADAPTER, found->tensor, "has no %s to go with it", slots[A] ? "B" : "A");
    for (enum slot slot = A; slot <= B; slot++) {
        const struct pt_tensor *tensor = slots[slot]->tensor;
        if (tensor->shape.rank < 2 || tensor->elements == 0)
            return refuse(reader, PT_BAD_ADAPTER, tensor, "has shape %s, and is no matrix",
                          pt_shape_text(tensor->shape).text);
    }
    change->kind = slots[A]->kind;
    change->a.tensor = slots[A]->tensor;
    change->b.tensor = slots[B]->tensor;
    return reader->adapter->config ? measure_for_peft(reader, change, slots[A]->module) &&
                                         check_magnitudes(reader, change) && check_targeted(reader, slots[A])
                                   : measure_for_gguf(reader, change);
}

/* The config has one list, or a list for each module. */
static bool read_new_places(const struct reader *reader, struct pt_change *change, const struct entry *entry)
{
    const struct pt_tensor *rows = entry->tensor;
    const cJSON *list = setting(reader, "trainable_token_indices");
    if (list && cJSON_IsObject(list)) {
        for (list = list->child; list && !pt_ends_with(entry->module, list->string);)
            list = list->next;
    }
    size_t count = rows->shape.rank == 2 ? rows->shape.dims[0] : 0;
    size_t listed = 0;
    uint64_t *places = pt_arena_alloc(&reader->adapter->arena, pt_setting_length(list), sizeof *places);
    change->new_places = places;
    return places && ((count > 0 && pt_json_counts(list, places, pt_setting_length(list), &listed) &&
                       listed == count) ||
                      refuse(reader, PT_BAD_ADAPTER, rows,
                             "has shape %s, and trainable_token_indices does not list a token for each row",
                             pt_shape_text(rows->shape).text));
}

/* PEFT copies each module whose name ends with an entry, and all that it holds. */
static bool is_own_copy(const struct reader *reader, const char *weight)
{
    const cJSON *list = setting(reader, "modules_to_save");
    for (const cJSON *item = list ? list->child : NULL; item; item = item->next) {
        const char *entry = cJSON_IsString(item) && *item->valuestring ? item->valuestring : NULL;
        for (const char *at = entry ? strstr(weight, entry) : NULL; at; at = strstr(at + 1, entry)) {
            if (at[strlen(entry)] == '.')
                return true;
        }
    }
    return false;
}

static bool add_change(struct reader *reader, const struct entry *first, const struct entry *end)
{
    const struct entry *slots[SLOT_COUNT] = {0};
    bool ok = true;
    for (const struct entry *entry = first; entry < end; entry++) {
        if (slots[entry->slot])
            ok = refuse(reader, PT_BAD_ADAPTER, entry->tensor, "stands for the same values as %s",
                        slots[entry->slot]->tensor->name);
        else if (!pt_tensor_is_decodable(entry->tensor) || !pt_holds_reals(entry->tensor))
            ok = refuse(reader, PT_UNSUPPORTED_ADAPTER, entry->tensor,
                        "is %s, and packtool merges only floats", pt_tensor_type_name(entry->tensor));
        slots[entry->slot] = entry;
    }
    struct pt_change change = {
        (slots[A] ? slots[A] : first)->weight, slots[SAVED] ? slots[SAVED]->tensor : NULL,
        slots[SAVED] && is_own_copy(reader, first->weight), slots[NEW_ROWS] ? slots[NEW_ROWS]->tensor : NULL,
        .magnitudes = slots[MAGNITUDES] ? slots[MAGNITUDES]->tensor : NULL};
    ok = ok && (!slots[NEW_ROWS] || read_new_places(reader, &change, slots[NEW_ROWS])) &&
         read_factors(reader, &change, slots);
    return !ok || PT_PUSH(&reader->adapter->changes, reader->findings, change);
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    int order = strcmp(a->weight, b->weight);
    return order ? order : strcmp(a->tensor->name, b->tensor->name);
}

static bool read_changes(struct reader *reader)
{
    const struct pt_pack *pack = reader->adapter->pack;
    if (pack->tensors.count == 0)
        return pt_fail_advised(
            reader->findings, PT_BAD_ADAPTER,
            "A trainer that shards the model may save an empty file. Save it from gathered weights.",
            pack->map.files.items[0].name, NULL, "holds no tensors");
    for (size_t i = 0; i < pack->tensors.count; i++) {
        struct entry entry = {.tensor = &pack->tensors.items[i]};
        if ((reader->adapter->config ? name_for_peft : name_for_gguf)(reader, &entry) &&
            !PT_PUSH(&reader->entries, reader->findings, entry))
            return false;
    }
    const struct entry *entries = reader->entries.items;
    pt_sort(reader->entries.items, reader->entries.count, sizeof *entries, compare_entries);
    for (size_t first = 0, end = 0; first < reader->entries.count; first = end) {
        while (end < reader->entries.count && pt_equal(entries[end].weight, entries[first].weight))
            end++;
        if (!add_change(reader, entries + first, entries + end))
            return false;
    }
    return !reader->findings->out_of_memory.message;
}

static bool read_peft_settings(struct reader *reader)
{
    struct pt_adapter *adapter = reader->adapter;
    if (!pt_has_side(adapter->pack, PT_ADAPTER_CONFIG))
        return pt_fail_advised(reader->findings, PT_MISSING_FILE,
                               "Name the folder that holds it and the weights.", PT_ADAPTER_CONFIG, NULL,
                               "is not in the adapter, and only it gives the scale");
    adapter->config = pt_parse_side(adapter->pack, PT_ADAPTER_CONFIG, PT_BAD_ADAPTER);
    if (!adapter->config || !pt_read_peft_config(&reader->config, adapter->config, reader->findings))
        return false;
    check_parameters(reader);
    const char *base = pt_json_string(adapter->config, "base_model_name_or_path");
    adapter->base_name = base && *base ? base : NULL;
    adapter->alpha = reader->config.alpha.usual *
                     (reader->config.is_rank_stabilised ? sqrt(reader->config.rank.usual) : 1);
    return true;
}

static bool read_gguf_settings(const struct reader *reader, const struct pt_config *keys)
{
    struct pt_adapter *adapter = reader->adapter;
    const char *method = pt_config_text(keys, "adapter.type");
    const char *architecture = pt_config_text(keys, "general.architecture");
    const char *base = pt_after_prefix(pt_config_text(keys, "general.base_model.0.repo_url"), PT_HUB_SITE);
    adapter->alpha = pt_setting_real(pt_config_find(keys, "adapter.lora.alpha"), 0);
    adapter->architecture = pt_arena_string(&adapter->arena, architecture ? architecture : "none");
    adapter->base_name = base ? pt_arena_string(&adapter->arena, base) : NULL;
    if (!method || !pt_equal(method, "lora"))
        return pt_fail(reader->findings, PT_UNSUPPORTED_ADAPTER, keys->file, NULL,
                       "has the adapter.type %s, and packtool implements only lora",
                       method ? method : "none");
    if (pt_config_find(keys, "adapter.alora.invocation_tokens"))
        pt_report(reader->findings, PT_UNSUPPORTED_ADAPTER, keys->file, NULL,
                  "sets adapter.alora.invocation_tokens, so the adapter acts only after those tokens");
    return adapter->architecture != NULL;
}

bool pt_is_adapter(const struct pt_pack *pack)
{
    if (!pt_has_config_in_header(pack))
        return pt_is_adapter_pack(pack);
    struct pt_config keys;
    const char *kind = pt_load_config(pack, &keys) ? pt_config_text(&keys, "general.type") : NULL;
    bool is = kind && pt_equal(kind, "adapter");
    pt_config_free(&keys);
    return is;
}

bool pt_read_adapter(struct pt_adapter *adapter, const struct pt_pack *pack)
{
    *adapter = (struct pt_adapter){pack, .arena.findings = pack->findings};
    struct reader reader = {adapter, .findings = pack->findings};
    struct pt_config keys = {0};
    bool ok = !pt_has_config_in_header(pack) || pt_load_config(pack, &keys);
    if (ok && !pt_is_adapter(pack))
        ok = pt_fail_advised(
            pack->findings, PT_USAGE,
            "An adapter is PEFT's folder, with adapter_model.safetensors, or llama.cpp's file of one.",
            pt_source_map(pack)->files.items[0].name, NULL, "is no adapter");
    ok = ok && (keys.file ? read_gguf_settings(&reader, &keys) : read_peft_settings(&reader)) &&
         read_changes(&reader);
    pt_config_free(&keys);
    pt_peft_config_free(&reader.config);
    free(reader.entries.items);
    return ok;
}

void pt_adapter_free(struct pt_adapter *adapter)
{
    cJSON_Delete(adapter->config);
    free(adapter->changes.items);
    pt_arena_free(&adapter->arena);
}

const char *pt_change_label(const struct pt_change *change)
{
    return (change->a.tensor ? change->a.tensor : change->saved ? change->saved : change->new_rows)->name;
}
