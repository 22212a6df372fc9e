#include "formats/model/modules.h"

#include "geometry/family.h"

const struct pt_dense_slot pt_dense_slots[PT_MAX_DENSE] = {
    {{"dense_2.weight", "dense_2.bias"}, "2_Dense", "dense_2_width"},
    {{"dense_3.weight", "dense_3.bias"}, "3_Dense", "dense_3_width"}};

const char *const pt_pooling_modes[PT_POOLING_RANK][2] = {
    [PT_POOLING_MEAN] = {"pooling_mode_mean_tokens", "mean"},
    [PT_POOLING_FIRST] = {"pooling_mode_cls_token", "cls"},
    [PT_POOLING_LAST] = {"pooling_mode_lasttoken", "lasttoken"}};

/* One module's config. */
struct step {
    const struct pt_pack *pack;
    struct pt_modules *modules;
    const char *folder, *file;
    const cJSON *config; /* NULL if the module has none */
};

#define ignore(step, ...) \
    pt_report((step)->pack->findings, PT_IGNORED_SETTING, (step)->file, NULL, __VA_ARGS__)

/* Refuses each key that is set and that `known` lacks. A step's input and output are the `usual` ones. */
static void check_keys(const struct step *step, const char *const *known, const char *usual)
{
    for (const cJSON *member = step->config ? step->config->child : NULL; member; member = member->next) {
        bool is_usual = pt_after_prefix(member->string, "module_") && cJSON_IsString(member) &&
                        pt_equal(member->valuestring, usual);
        if (pt_json_is_set(member) && !is_usual && !pt_matches_any(member->string, known))
            ignore(step, "sets %.100s, which llama.cpp does not follow", member->string);
    }
}

static void read_pooling(const struct step *step)
{
    static const char *const known[] = {"*embedding_dimension", "pooling_mode*", "include_prompt", NULL};
    const cJSON *named = pt_json_member(step->config, "pooling_mode");
    named = pt_unless_null(pt_setting_length(named) == 1 ? named->child : named);
    int switched_on = 0;
    enum pt_pooling pooling = PT_POOLING_NONE;
    for (const cJSON *member = step->config->child; member; member = member->next)
        switched_on += pt_after_prefix(member->string, "pooling_mode_") && cJSON_IsTrue(member);
    for (enum pt_pooling mode = PT_POOLING_MEAN; mode <= PT_POOLING_LAST; mode++) {
        if (named ? cJSON_IsString(named) && pt_equal(named->valuestring, pt_pooling_modes[mode][1])
                  : cJSON_IsTrue(pt_json_member(step->config, pt_pooling_modes[mode][0])))
            pooling = mode;
    }
    if (pooling == PT_POOLING_NONE || (!named && switched_on != 1))
        ignore(step,
               "pools otherwise than by the mean, the first token or the last alone, which llama.cpp cannot");
    else if (pooling == PT_POOLING_MEAN && cJSON_IsFalse(pt_json_member(step->config, "include_prompt")))
        ignore(step, "include_prompt is false, and llama.cpp pools over the prompt too");
    check_keys(step, known, "");
    step->modules->pooling = pooling;
}

/* Without the keys, a dense layer has a bias and a tanh. */
static void read_dense(const struct step *step)
{
    static const char *const known[] = {"in_features", "out_features", "bias", "activation_function", NULL};
    struct pt_modules *modules = step->modules;
    struct pt_dense dense = {step->folder, pt_setting_count(pt_json_member(step->config, "in_features"), 0),
                             pt_setting_count(pt_json_member(step->config, "out_features"), 0),
                             !cJSON_IsFalse(pt_json_member(step->config, "bias"))};
    if (dense.inputs == 0 || dense.outputs == 0) {
        pt_report(step->pack->findings, PT_BAD_SIDE_FILE, step->file, NULL,
                  "must have whole numbers above 0 for in_features and out_features");
        return;
    }
    const struct pt_family *family = pt_applied_family(step->pack);
    const char *activation = pt_json_string(step->config, "activation_function");
    if (!activation || !pt_after_prefix(activation, "torch.") || !pt_ends_with(activation, ".Identity"))
        ignore(step, "has the activation %.100s, and llama.cpp's dense layers have none",
               activation ? activation : "tanh, by default");
    if (dense.has_bias && !pt_family_rule(family, pt_dense_slots[modules->dense_count].rules[1]))
        ignore(step, "has a bias, and llama.cpp has none for this dense layer of a %s model",
               family->model_type);
    check_keys(step, known, "sentence_embedding");
    modules->dense[modules->dense_count++] = dense;
}

static void read_normalize(const struct step *step)
{
    check_keys(step, (const char *const[]){NULL}, "sentence_embedding");
    step->modules->normalises = true;
}

static void read_logit_score(const struct step *step)
{
    static const char *const keys[] = {"true_token_id", "false_token_id", NULL};
    struct pt_modules *modules = step->modules;
    size_t count = pt_config_value(step->config, keys[1]) ? 2 : 1;
    for (size_t i = 0; i < count; i++) {
        if (!pt_json_count(pt_json_member(step->config, keys[i]), &modules->answers[i])) {
            pt_report(step->pack->findings, PT_BAD_SIDE_FILE, step->file, NULL,
                      "must have a token's id for %s", keys[i]);
            return;
        }
    }
    check_keys(step, keys, "causal_logits");
    modules->answer_count = count;
    modules->pooling = PT_POOLING_RANK;
}

typedef void read_fn(const struct step *step);

/* NULL if llama.cpp has no such step, or none after those so far. */
static read_fn *reader_for(const struct pt_pack *pack, const struct pt_modules *modules, const char *class,
                           bool is_pooled)
{
    const struct pt_family *family = pt_applied_family(pack);
    if (pt_equal(class, "Pooling"))
        return is_pooled ? NULL : read_pooling;
    if (pt_equal(class, "LogitScore"))
        return !is_pooled && family && pt_family_variable(family, "takes_softmax") ? read_logit_score : NULL;
    if (!is_pooled || modules->answer_count)
        return NULL;
    if (pt_equal(class, "Normalize"))
        return read_normalize;
    return pt_equal(class, "Dense") && family && !modules->normalises &&
                   modules->dense_count < PT_MAX_DENSE &&
                   pt_family_rule(family, pt_dense_slots[modules->dense_count].rules[0])
               ? read_dense
               : NULL;
}

/* The class of one of sentence-transformers' own modules, whose paths differ by release; else "". */
static const char *class_of(const char *type)
{
    return !strchr(type, '.')                                ? type
           : pt_after_prefix(type, "sentence_transformers.") ? strrchr(type, '.') + 1
                                                             : "";
}

static void read_steps(const struct pt_pack *pack, const cJSON *list, struct pt_modules *modules,
                       struct pt_arena *arena)
{
    bool is_pooled = false;
    for (const cJSON *module = list->child; module; module = module->next) {
        const char *type =
            pt_json_string(module, "type") ? pt_json_string(module, "type") : "a nameless module";
        const char *path = pt_json_string(module, "path") ? pt_json_string(module, "path") : "";
        const char *class = class_of(type);
        if ((module == list->child && !*path && pt_equal(class, "Transformer")) || pt_equal(class, "Dropout"))
            continue;
        read_fn *read = reader_for(pack, modules, class, is_pooled);
        if (!read || (!*path && read != read_normalize)) {
            pt_report(pack->findings, PT_DROPPED_FILE, PT_MODULES_FILE, NULL,
                      "runs %.200s%s%.200s, and llama.cpp has no such step at that place in a %s model", type,
                      *path ? " from " : "", path, pack->family ? pack->family : "GGUF");
            continue;
        }
        is_pooled = true;
        struct step step = {pack, modules, pt_arena_string(arena, path),
                            pt_arena_format(arena, "%s/config.json", path), NULL};
        cJSON *config = step.folder && step.file ? pt_parse_side(pack, step.file, PT_BAD_SIDE_FILE) : NULL;
        step.config = config;
        if (config || read == read_normalize)
            read(&step);
        else if (step.file && !pt_has_side(pack, step.file) && !pt_folder_was_left_out(pack, path))
            pt_report(pack->findings, PT_BAD_SIDE_FILE, step.file, NULL,
                      "is missing, and " PT_MODULES_FILE " needs it");
        cJSON_Delete(config);
    }
}

/* Newer releases keep the length in the tokenizer's config. */
static void read_transformer(const struct pt_pack *pack, struct pt_modules *modules)
{
    static const char *const known[] = {"max_seq_length",
                                        "do_lower_case",
                                        "transformer_task",
                                        "modality_config",
                                        "module_output_name",
                                        "unpad_inputs",
                                        NULL};
    cJSON *config = pt_parse_side(pack, PT_TRANSFORMER_MODULE_FILE, PT_BAD_SIDE_FILE);
    check_keys(&(struct step){pack, .file = PT_TRANSFORMER_MODULE_FILE, .config = config}, known, "");
    modules->lowercases = cJSON_IsTrue(pt_json_member(config, "do_lower_case"));
    modules->applies_chat_template = pt_json_member(pt_json_member(config, "modality_config"), "message");
    modules->max_length = pt_setting_count(pt_json_member(config, "max_seq_length"), 0);
    cJSON_Delete(config);
    config = modules->max_length ? NULL : pt_parse_side(pack, "tokenizer_config.json", PT_BAD_SIDE_FILE);
    modules->max_length = pt_setting_count(pt_json_member(config, "model_max_length"), modules->max_length);
    modules->max_length = modules->max_length <= UINT32_MAX ? modules->max_length : 0;
    cJSON_Delete(config);
}

static void read_defaults(const struct pt_pack *pack, struct pt_modules *modules, struct pt_arena *arena)
{
    cJSON *config = pt_parse_side(pack, PT_VECTOR_DEFAULTS_FILE, PT_BAD_SIDE_FILE);
    const char *usual = pt_json_string(config, "default_prompt_name");
    const char *similarity = pt_json_string(config, "similarity_fn_name");
    const cJSON *prompts = pt_json_member(config, "prompts");
    size_t count = cJSON_IsObject(prompts) ? (size_t)cJSON_GetArraySize(prompts) : 0;
    modules->prompts = count ? pt_arena_alloc(arena, count, sizeof *modules->prompts) : NULL;
    for (const cJSON *each = modules->prompts ? prompts->child : NULL; each; each = each->next) {
        if (!cJSON_IsString(each) || !*each->valuestring)
            continue;
        struct pt_prompt prompt = {pt_arena_string(arena, each->string),
                                   pt_arena_string(arena, each->valuestring)};
        if (prompt.name && prompt.text)
            modules->prompts[modules->prompt_count++] = prompt;
        if (usual && pt_equal(usual, each->string))
            modules->default_prompt = prompt.text;
    }
    modules->similarity = similarity ? pt_arena_string(arena, similarity) : NULL;
    modules->activation = pt_json_string(config, "activation_fn")
                              ? pt_arena_string(arena, pt_json_string(config, "activation_fn"))
                              : NULL;
    modules->vector_length = pt_setting_count(pt_json_member(config, "truncate_dim"), 0);
    cJSON_Delete(config);
}

struct pt_modules pt_read_modules(const struct pt_pack *pack, struct pt_arena *arena)
{
    struct pt_modules modules = {0};
    if (pack->source_reader->read_modules)
        pack->source_reader->read_modules(pack, &modules, arena);
    cJSON *list = pt_parse_modules(pack);
    if (list) {
        modules.is_stated = true;
        read_steps(pack, list, &modules, arena);
        read_transformer(pack, &modules);
    }
    if (pack->source_reader->is_checkpoint)
        read_defaults(pack, &modules, arena);
    cJSON_Delete(list);
    return modules;
}

void pt_check_module_folders(const struct pt_pack *pack)
{
    cJSON *list = pt_parse_modules(pack);
    for (const cJSON *module = list ? list->child : NULL; module; module = module->next) {
        const char *path = pt_module_folder(module);
        if (path && pt_folder_was_left_out(pack, path))
            pt_report(pack->findings, PT_DROPPED_FILE, PT_MODULES_FILE, NULL,
                      "needs the folder %s, which was taken for another model and left out", path);
    }
    cJSON_Delete(list);
}

bool pt_is_module_file(const struct pt_modules *modules, const char *name)
{
    static const char *const configs[] = {PT_MODULES_FILE,          PT_TRANSFORMER_MODULE_FILE,
                                          PT_VECTOR_DEFAULTS_FILE,  "*Pooling/config.json",
                                          "*Normalize/config.json", NULL};
    bool is_read = pt_matches_any(name, configs) ||
                   (modules->answer_count && pt_ends_with(name, "LogitScore/config.json"));
    for (size_t i = 0; i < modules->dense_count; i++) {
        const char *rest = pt_after_prefix(name, modules->dense[i].folder);
        is_read |= rest && pt_is_one_of(
                               rest, PT_PATTERNS("/config.json", "/model.safetensors", "/pytorch_model.bin"));
    }
    return is_read && modules->is_stated;
}
