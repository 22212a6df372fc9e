/* modules.json: the steps that sentence-transformers runs, of which the pack's own weights are the first. */
#ifndef PT_FORMATS_MODEL_MODULES_H
#define PT_FORMATS_MODEL_MODULES_H

#include "formats/files/listed_parts.h"

/* Numbered as in GGUF. */
enum pt_pooling { PT_POOLING_NONE, PT_POOLING_MEAN, PT_POOLING_FIRST, PT_POOLING_LAST };

#define PT_VECTOR_DEFAULTS_FILE "config_sentence_transformers.json"

/* What sentence-transformers does to every text and vector unless it is told otherwise. */
struct pt_vector_defaults {
    const char *prompt; /* empty for none */
    uint64_t length;    /* that vectors are cut to; 0 for none */
};
struct pt_vector_defaults pt_read_vector_defaults(const struct pt_pack *pack, struct pt_arena *arena);

/* Refuses a module whose folder was left out, and for GGUF one that llama.cpp does not run. */
enum pt_pooling pt_read_modules(const struct pt_pack *pack, bool for_gguf, struct pt_arena *arena);

#endif
