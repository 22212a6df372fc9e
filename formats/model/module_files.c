#include "formats/model/module_files.h"

#include <stdio.h>

#include "formats/model/config_tree.h"
#include "formats/model/heads.h"

#define KEEP_THE_KEYS "--to gguf keeps every key. For transformers, get the original checkpoint."

/* A class with a head keeps its body under a prefix. */
static bool move_body_under_prefix(struct pt_weights *weights)
{
    static const struct pt_reason no_logits = {"a classifier gives no logits", NULL};
    const struct pt_prefix *prefix = weights->model.prefix;
    while (prefix->next && !prefix->outer)
        prefix = prefix->next;
    for (size_t i = 0; i < weights->list.count; i++) {
        struct pt_weight *weight = &weights->list.items[i];
        const char *rest = pt_after_prefix(weight->name, weights->model.prefix->model);
        if (weight->group && weight->group->role == PT_FOR_HEAD) {
            weight->group = NULL;
            weight->reason = &no_logits;
        } else if (weight->group && rest && weight->group->forms->rules[0]->scope <= PT_SCOPE_MODEL) {
            weight->name = pt_arena_format(&weights->arena, "%s%s", prefix->model, rest);
        }
        if (!weight->name)
            return false;
    }
    return true;
}

static void add_class_and_labels(struct pt_plan *plan, cJSON *config)
{
    struct pt_findings *findings = plan->pack->findings;
    const struct pt_modules *modules = &plan->modules;
    struct pt_result class = pt_model_evaluate(&plan->weights.model, "classifier_class");
    const char *name = class.word ? pt_arena_format(&plan->arena, "%.*s", (int)class.size, class.word) : NULL;
    if (name)
        pt_config_set(findings, pt_config_set(findings, config, "architectures", cJSON_CreateArray()), NULL,
                      cJSON_CreateString(name));
    cJSON *labels = pt_config_set(findings, config, "id2label", cJSON_CreateObject());
    cJSON *ids = pt_config_set(findings, config, "label2id", cJSON_CreateObject());
    for (size_t i = 0; i < PT_MAX(modules->label_count, (size_t)1); i++) {
        const char *label = modules->label_count ? modules->labels[i] : "LABEL_0";
        char number[24];
        snprintf(number, sizeof number, "%zu", i);
        pt_config_add(findings, labels, number, cJSON_CreateString(label));
        pt_config_set(findings, ids, label, pt_config_count(i));
    }
    if (modules->activation)
        pt_config_set(findings,
                      pt_config_set(findings, config, "sentence_transformers", cJSON_CreateObject()),
                      "activation_fn", cJSON_CreateString(modules->activation));
}

bool pt_rebuild_head(struct pt_plan *plan, cJSON *config)
{
    struct pt_weights *weights = &plan->weights;
    struct pt_findings *findings = plan->pack->findings;
    if (!weights->family || !weights->model.gguf)
        return true;
    plan->modules = pt_read_modules(plan->pack, &plan->arena);
    enum pt_pooling pooling = plan->modules.pooling;
    for (size_t i = 0; i < weights->list.count && !pt_pools_vectors(pooling); i++) {
        if (pt_is_dense_weight(&weights->list.items[i]))
            return pt_fail_advised(findings, PT_NOT_EXPORTABLE,
                                   "Export it --to gguf with --set ARCHITECTURE.pooling_type=N first.", NULL,
                                   weights->list.items[i].name,
                                   "is of a dense layer, and the file does not say how to pool before it");
    }
    if (!pt_classifies(weights)) {
        if (pooling == PT_POOLING_RANK)
            pt_report_advised(findings, PT_IGNORED_SETTING, KEEP_THE_KEYS, NULL, NULL,
                              "the key %s.pooling_type asks for scores, and the file has no head that a %s "
                              "class of transformers has",
                              weights->model.architecture, weights->family->model_type);
        return true;
    }
    if (!pt_drop_zero_row(weights, &plan->modules) || !move_body_under_prefix(weights))
        return false;
    add_class_and_labels(plan, config);
    return true;
}

bool pt_is_dense_weight(const struct pt_weight *weight)
{
    bool is_dense = false;
    for (const struct pt_dense_slot *slot = pt_dense_slots;
         weight->group && slot < pt_dense_slots + PT_MAX_DENSE; slot++)
        is_dense |=
            pt_group_rule(weight->group, slot->rules[0]) || pt_group_rule(weight->group, slot->rules[1]);
    return is_dense;
}

bool pt_add_dense_targets(struct pt_plan *plan)
{
    static const char *const names[] = {"linear.weight", "linear.bias"};
    for (const struct pt_dense_slot *slot = pt_dense_slots; slot < pt_dense_slots + PT_MAX_DENSE; slot++) {
        const char *file = NULL;
        for (size_t i = 0; i < PT_COUNT(names); i++) {
            const struct pt_weight *weight = pt_weight_of_rule(&plan->weights, slot->rules[i]);
            if (!weight)
                continue;
            if (i > 0 && !file)
                return pt_fail(plan->pack->findings, PT_NOT_EXPORTABLE, NULL, weight->name,
                               "is the bias of a dense layer that has no weight");
            file = file ? file : pt_arena_format(&plan->arena, "%s/model.safetensors", slot->folder);
            struct pt_target *target = file ? pt_plan_add_weight(plan, weight) : NULL;
            if (!target)
                return false;
            target->name = names[i];
            target->own_file = file;
        }
    }
    return true;
}

/* Takes the tree over. */
static bool add_json(struct pt_plan *plan, const char *folder, const char *name, cJSON *tree)
{
    const char *path = folder ? pt_arena_format(&plan->arena, "%s/%s", folder, name) : name;
    bool ok = tree && pt_plan_add_json(plan, path, tree);
    cJSON_Delete(tree);
    return ok;
}

/* Under the names that every release of sentence-transformers loads. */
static void list_step(struct pt_plan *plan, cJSON *list, const char *class, const char *folder)
{
    struct pt_findings *findings = plan->pack->findings;
    int index = cJSON_GetArraySize(list);
    char text[64];
    cJSON *step = pt_config_set(findings, list, NULL, cJSON_CreateObject());
    pt_config_set(findings, step, "idx", pt_config_count((uint64_t)index));
    snprintf(text, sizeof text, "%d", index);
    pt_config_set(findings, step, "name", cJSON_CreateString(text));
    snprintf(text, sizeof text, "%d_%s", index, class);
    pt_config_set(findings, step, "path", cJSON_CreateString(folder ? folder : text));
    snprintf(text, sizeof text, "sentence_transformers.models.%s", class);
    pt_config_set(findings, step, "type", cJSON_CreateString(text));
}

static bool add_transformer(struct pt_plan *plan, cJSON *list)
{
    uint64_t length = plan->modules.max_length
                          ? plan->modules.max_length
                          : pt_weights_dimension(&plan->weights, "max_position_embeddings");
    cJSON *config = cJSON_CreateObject();
    pt_config_set(plan->pack->findings, config, "max_seq_length",
                  length ? pt_config_count(length) : cJSON_CreateNull());
    pt_config_set(plan->pack->findings, config, "do_lower_case", cJSON_CreateFalse());
    list_step(plan, list, "Transformer", "");
    return add_json(plan, NULL, PT_TRANSFORMER_MODULE_FILE, config);
}

static bool add_pooling(struct pt_plan *plan, cJSON *list)
{
    static const char folder[] = "1_Pooling";
    cJSON *config = cJSON_CreateObject();
    pt_config_set(plan->pack->findings, config, "word_embedding_dimension",
                  pt_config_count(pt_weights_dimension(&plan->weights, "hidden_size")));
    for (enum pt_pooling mode = PT_POOLING_MEAN; mode <= PT_POOLING_LAST; mode++)
        pt_config_set(plan->pack->findings, config, pt_pooling_modes[mode][0],
                      cJSON_CreateBool(mode == plan->modules.pooling));
    list_step(plan, list, "Pooling", folder);
    return add_json(plan, folder, "config.json", config);
}

static bool add_dense(struct pt_plan *plan, cJSON *list, const struct pt_dense_slot *slot)
{
    struct pt_findings *findings = plan->pack->findings;
    const struct pt_weight *weight = pt_weight_of_rule(&plan->weights, slot->rules[0]);
    if (!weight)
        return true;
    uint64_t outputs = weight->shape.dims[0];
    cJSON *config = cJSON_CreateObject();
    pt_config_set(findings, config, "in_features", pt_config_count(outputs ? weight->elements / outputs : 0));
    pt_config_set(findings, config, "out_features", pt_config_count(outputs));
    pt_config_set(findings, config, "bias",
                  cJSON_CreateBool(pt_weight_of_rule(&plan->weights, slot->rules[1]) != NULL));
    pt_config_set(findings, config, "activation_function",
                  cJSON_CreateString("torch.nn.modules.linear.Identity"));
    list_step(plan, list, "Dense", slot->folder);
    return add_json(plan, slot->folder, "config.json", config);
}

static bool add_defaults(struct pt_plan *plan)
{
    struct pt_findings *findings = plan->pack->findings;
    const struct pt_modules *modules = &plan->modules;
    if (modules->prompt_count == 0 && !modules->similarity)
        return true;
    cJSON *config = cJSON_CreateObject();
    cJSON *prompts = pt_config_set(findings, config, "prompts", cJSON_CreateObject());
    for (size_t i = 0; i < modules->prompt_count; i++)
        pt_config_set(findings, prompts, modules->prompts[i].name,
                      cJSON_CreateString(modules->prompts[i].text));
    if (modules->similarity)
        pt_config_set(findings, config, "similarity_fn_name", cJSON_CreateString(modules->similarity));
    return add_json(plan, NULL, PT_VECTOR_DEFAULTS_FILE, config);
}

bool pt_add_module_files(struct pt_plan *plan)
{
    const struct pt_modules *modules = &plan->modules;
    if (!pt_pools_vectors(modules->pooling))
        return true;
    cJSON *list = cJSON_CreateArray();
    bool ok = add_transformer(plan, list) && add_pooling(plan, list);
    for (size_t i = 0; ok && i < PT_MAX_DENSE; i++)
        ok = add_dense(plan, list, &pt_dense_slots[i]);
    if (!modules->is_stated)
        pt_report(plan->pack->findings, PT_ASSUMED_SETTING, NULL, NULL,
                  "the file does not say whether vectors are normalised, so the folder normalises them, as "
                  "llama.cpp's programs do");
    if (modules->normalises || !modules->is_stated)
        list_step(plan, list, "Normalize", NULL);
    return add_json(plan, NULL, PT_MODULES_FILE, list) && ok && add_defaults(plan);
}
