/* What a file beside the weights is, by its path within the pack. `import`, `verify` and `export` all go by
 * this. */
#ifndef PT_FORMATS_FILES_COMPANIONS_H
#define PT_FORMATS_FILES_COMPANIONS_H

#include "geometry/pack.h"

/* Where transformers saves the chat templates that have names. */
#define PT_TEMPLATE_FOLDER "additional_chat_templates"
#define PT_ADAPTER_CONFIG "adapter_config.json"
#define PT_ADAPTER_WEIGHTS "adapter_model.safetensors"
#define PT_PICKLED_ADAPTER_WEIGHTS "adapter_model.bin"

enum pt_companion {
    PT_COMPANION_FOREIGN, /* hidden files, archives, containers, unfinished downloads */
    PT_COMPANION_TRAINING,
    PT_COMPANION_COPY,  /* the weights in another form */
    PT_COMPANION_PAPER, /* a licence, a model card, a picture. From here on they belong to the model. */
    PT_COMPANION_OTHER,
    PT_COMPANION_CODE,
    PT_COMPANION_VOCABULARY,
    PT_COMPANION_TOKENIZER, /* its settings, merges and templates */
    PT_COMPANION_SETTINGS,
    PT_COMPANION_ADAPTER,
    PT_COMPANION_WEIGHTS, /* a head, a projector or a module that a loader adds */
};

/* A folder's path ends with a slash. */
enum pt_companion pt_companion_kind(const char *path);
/* Whether the name starts as those do that loaders look for, such as model.fp16.safetensors. */
bool pt_is_named_as_model(const char *name);
/* The text files at the top that every format keeps, and that the side digest covers. */
bool pt_is_side_name(const char *path);

static inline bool pt_is_of_tokenizer(enum pt_companion kind)
{
    return kind == PT_COMPANION_VOCABULARY || kind == PT_COMPANION_TOKENIZER;
}

/* The model runs as well without a paper, or a file that no loader knows. */
static inline enum pt_code pt_code_for_broken(enum pt_companion kind)
{
    return kind >= PT_COMPANION_CODE ? PT_BAD_SIDE_FILE : PT_CHANGED_SIDE_FILE;
}

/* For each file of the source, whether it is a companion: no tensor lies in it, and it is no index. The array
 * is the arena's. */
const bool *pt_find_companions(const struct pt_pack *pack, struct pt_arena *arena);
/* Whether the pack's own tensors are those of a PEFT adapter. */
bool pt_is_adapter_pack(const struct pt_pack *pack);

#endif
