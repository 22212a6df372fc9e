/* What turns a model's hidden states into a vector or a score: the steps that sentence-transformers lists in
 * modules.json, as far as llama.cpp has them. */
#ifndef PT_FORMATS_MODEL_MODULES_H
#define PT_FORMATS_MODEL_MODULES_H

#include "formats/files/listed_parts.h"

/* Numbered as in GGUF. */
enum pt_pooling { PT_POOLING_NONE, PT_POOLING_MEAN, PT_POOLING_FIRST, PT_POOLING_LAST, PT_POOLING_RANK };

#define PT_VECTOR_DEFAULTS_FILE "config_sentence_transformers.json"
#define PT_TRANSFORMER_MODULE_FILE "sentence_bert_config.json"

/* llama.cpp's two dense layers. A family has those that its description has rules for. */
enum { PT_MAX_DENSE = 2 };
struct pt_dense_slot {
    const char *rules[2]; /* GGUF's names of the weight and the bias */
    const char *folder;
    const char *width; /* the derived value that holds the number of its outputs */
};
extern const struct pt_dense_slot pt_dense_slots[PT_MAX_DENSE];

/* For each pooling of vectors, its switch in older releases of sentence-transformers, and its name in newer.
 */
extern const char *const pt_pooling_modes[PT_POOLING_RANK][2];

struct pt_prompt {
    const char *name, *text;
};

/* Its strings and lists are the arena's. */
struct pt_modules {
    enum pt_pooling pooling;
    bool is_stated; /* the pack says whether it normalises */
    bool normalises;
    uint64_t max_length;    /* the tokens that a text is cut to; 0 if nothing says */
    const char *similarity; /* may be NULL */
    const char *activation; /* the class of torch that CrossEncoder applies to scores; may be NULL */
    struct pt_prompt *prompts;
    size_t prompt_count;
    const char **labels; /* of a GGUF file's scores */
    size_t label_count;

    /* The rest is only for a checkpoint. */

    struct pt_dense {
        const char *folder;
        uint64_t inputs, outputs;
        bool has_bias;
    } dense[PT_MAX_DENSE];
    size_t dense_count;
    /* The tokens whose logits a language model scores by: its "yes", and perhaps its "no". */
    uint64_t answers[2];
    size_t answer_count;
    bool lowercases, applies_chat_template;
    const char *default_prompt; /* goes before every text; may be NULL */
    uint64_t vector_length;     /* that vectors are cut to; 0 for none */
};

/* Refuses the steps and settings that llama.cpp does not have for the pack's family. */
struct pt_modules pt_read_modules(const struct pt_pack *pack, struct pt_arena *arena);
/* Refuses a module whose folder was left out of the pack. */
void pt_check_module_folders(const struct pt_pack *pack);
/* Whether the file is one that the modules were read from. */
bool pt_is_module_file(const struct pt_modules *modules, const char *name);

static inline bool pt_pools_vectors(enum pt_pooling pooling)
{
    return pooling != PT_POOLING_NONE && pooling != PT_POOLING_RANK;
}

#endif
