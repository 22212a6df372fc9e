/* A pack seen through its family's rules: the dimensions with their witnesses, and every shape checked. */
#ifndef PT_GEOMETRY_MODEL_H
#define PT_GEOMETRY_MODEL_H

#include "geometry/config.h"
#include "geometry/family.h"
#include "geometry/layers.h"

#define PT_MAX_LAYERS ((uint64_t)4096)
#define PT_MAX_EXPERTS ((uint64_t)65536)
#define PT_MAX_DIMENSION ((uint64_t)UINT32_MAX) /* so that the product of two cannot overflow */

/* Sets the pack's family and its rules, which the readers of quantised weights ask for. */
void pt_name_family(struct pt_pack *pack, const struct pt_config *config);
/* For a pack with Hugging Face names, already indexed, and its config.json. */
void pt_model_check_config(struct pt_pack *pack, const struct pt_config *config, bool may_be_padded);
/* For a GGUF pack and its metadata. Gives the tensors their canonical names and order, and indexes them. */
void pt_model_check_gguf(struct pt_pack *pack, const struct pt_config *metadata);

/* Notes it, if the user has waived the rules. */
bool pt_model_is_waived(const struct pt_pack *pack);

/* A value is computed when a formula first needs it, so even a constant model changes this. */
struct pt_model_memory {
    struct pt_formula_memory formulas;
    bool is_quiet;   /* a setting or a formula that has no value is not reported */
    bool has_failed; /* a setting or a formula had no value */
    bool is_known[PT_MAX_VARIABLES];
    struct pt_result values[PT_MAX_VARIABLES];
    struct pt_fact *facts[PT_MAX_VARIABLES]; /* of the sizes, while the pack is being read */
    const char *defaults[PT_MAX_VARIABLES];  /* the formula of each size that nothing states */
    bool is_from_mlx;                        /* a convolution has its channels last */
    bool has_ngram_sizes;                    /* that the hook has checked */
    /* For values(), which gives null without it. */
    bool (*read_values)(const struct pt_pack *pack, const struct pt_tensor *tensor, float *values);
};

struct pt_model {
    struct pt_pack *pack;
    const struct pt_family *family;
    const struct pt_prefix *prefix;
    const struct pt_config *config;
    const char *architecture;        /* NULL unless `gguf` */
    const struct pt_model *language; /* that a projector feeds; may be NULL */
    bool gguf;
    bool needs_head;
    bool may_be_padded;   /* see padding.h */
    bool biases_optional; /* the format has a bias wherever one is not all zeros */
    uint64_t layers, experts;
    uint64_t drafts;                      /* MTP blocks */
    uint64_t named_layers, named_experts; /* one more than the highest number in a tensor's name */
    struct pt_model_memory *memory;
};

/* With the family's first prefix. False if memory ran out. A model must stay where it is until it is freed.
 */
bool pt_model_begin(struct pt_model *model, const struct pt_pack *pack, const struct pt_family *family,
                    const struct pt_config *config);
/* The model of a pack that has passed its family's rules, from its facts and a config of its source. Free it
 * in either case. */
bool pt_model_recall(struct pt_model *model, const struct pt_pack *pack, const struct pt_config *config);
void pt_model_free(struct pt_model *model);

/* Gives the pack's tensors canonical names and shapes, and tells stacked experts apart. */
bool pt_model_rename_gguf(struct pt_model *model);
/* Gives a shape its rule's leading ones and no others, since they mean nothing to ggml. */
bool pt_fit_rank(struct pt_shape *shape, const struct pt_rule *rule, bool stacked, struct pt_arena *arena);
/* The rule of a name in a GGUF file, and the submodel that it is of. */
struct pt_place pt_model_match_gguf(const struct pt_model *model, const char *name,
                                    const struct pt_submodel **submodel);
/* Adds a fact for each size. False if the shapes cannot be derived. */
bool pt_model_read_dimensions(struct pt_model *model);
bool pt_model_check_limits(const struct pt_model *model, uint64_t layers, uint64_t experts);
struct pt_result pt_model_resolve_size(const struct pt_model *model, const struct pt_variable *size);
/* Reports each tensor that is missing, has another shape, or follows no rule. */
void pt_model_check_shapes(struct pt_model *model);

/* The place's tensor, unless it is absent or its stored shape is not the weight's. */
const struct pt_tensor *pt_model_tensor(const struct pt_model *model, struct pt_place place);
/* The name of the layer's tensor for a role that the family has a rule for. */
struct pt_rule_name pt_model_name_for(const struct pt_model *model, enum pt_tensor_role role, uint64_t layer);

/* model_drafts.c */

/* Whether a GGUF file has only MTP blocks. llama.cpp's converter can write one beside the model's file. */
bool pt_holds_only_drafts(const struct pt_model *model);
/* From the keys and the stored names. Sets `drafts`, and `layers` if a key counts them. */
void pt_model_count_gguf_drafts(struct pt_model *model);
/* From the canonical names, once the layers are known. */
void pt_model_count_drafts(struct pt_model *model);
void pt_model_witness_drafts(const struct pt_model *model);

/* model_formulas.c */

struct pt_scope pt_model_scope(const struct pt_model *model);
struct pt_scope pt_layer_scope(const struct pt_model *model, uint64_t layer);
bool pt_model_knows_name(const struct pt_family *family, const char *name);

/* These report a formula that has no value, once for a model. */
struct pt_result pt_scope_evaluate(const struct pt_scope *scope, const char *formula);
struct pt_result pt_model_evaluate(const struct pt_model *model, const char *formula);
bool pt_scope_count(const struct pt_scope *scope, const char *formula, uint64_t *count);
/* A count, or 0 for anything else. The family need not have the formula's names. */
uint64_t pt_model_value(const struct pt_model *model, const char *formula);
/* Gives a setting or a derived value, if the family has it, in place of what the pack states. */
void pt_model_set(const struct pt_model *model, const char *name, struct pt_result value);
/* Appends the formula with the keys of config.json for its names, or with their values. */
void pt_spell_formula(const struct pt_scope *scope, const char *formula, bool with_values,
                      struct pt_text *text);

/* The layers, and the MTP blocks if GGUF has them. */
uint64_t pt_model_gguf_blocks(const struct pt_model *model);
/* A formula's value for the key: for one that goes by layer, a list, or null if every item is. */
struct pt_result pt_model_key_value(const struct pt_model *model, const struct pt_key *key,
                                    const char *formula);

/* model_likeness.c */

/* The first GGUF key or tensor in which the models' settings differ; "" if those cannot tell; else NULL. It
 * reports nothing. */
const char *pt_find_unlike_key(const struct pt_model *a, const struct pt_model *b);

/* model_settings.c */

/* A key of the language model: under the GGUF architecture, under text_config, or at the top. */
const cJSON *pt_model_setting(const struct pt_model *model, const char *key);
/* The same, but NULL for a null too. */
const cJSON *pt_model_stated(const struct pt_model *model, const char *key);
const cJSON *pt_model_key(const struct pt_model *model, const struct pt_key *key);
/* Where config.json states it, under any of its keys. It may be a null. */
const cJSON *pt_model_find_setting(const struct pt_model *model, const struct pt_variable *setting);
/* What the pack states for it, in config.json or under its first GGUF key. NULL if that is absent or null. */
const cJSON *pt_model_stated_setting(const struct pt_model *model, const struct pt_variable *setting);
/* For any setting but a size. It reports a value of the wrong type. */
struct pt_result pt_model_resolve_setting(const struct pt_scope *scope, const struct pt_variable *setting);
/* Checks the settings that say what a model is made of, whether or not a formula needs them. */
bool pt_model_check_settings(const struct pt_model *model);

/* These report a setting that is not what it must be. */
bool pt_model_read_count(const struct pt_model *model, const cJSON *setting, uint64_t least, uint64_t *value);
bool pt_model_check_counts(const struct pt_model *model, const cJSON *list);

/* model_requirements.c */

enum pt_occasion { PT_ON_READING, PT_TO_GGUF, PT_TO_SAFETENSORS };
/* Reports each requirement that fails. False if the shapes cannot be derived. */
bool pt_model_check_requirements(const struct pt_model *model, enum pt_occasion occasion);
/* Whether an export to GGUF would be refused for no setting's sake. It reports nothing. */
bool pt_model_suits_gguf(const struct pt_model *model);

#define pt_model_path(model, setting) pt_config_path((model)->config, setting)
/* Notes that a setting or a formula has no value. Returns whether to report it: memory may be the cause. */
static inline bool pt_model_fails(const struct pt_model *model)
{
    model->memory->has_failed = true;
    return !model->memory->is_quiet && !model->pack->findings->out_of_memory.message;
}
#define pt_model_refuse(model, ...) \
    (pt_model_fails(model) && \
     pt_fail((model)->pack->findings, PT_BAD_CONFIG, (model)->config->file, NULL, __VA_ARGS__))

#endif
