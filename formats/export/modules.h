/* modules.json: the steps that sentence-transformers runs, of which the pack's own weights are the first. */
#ifndef PT_FORMATS_EXPORT_MODULES_H
#define PT_FORMATS_EXPORT_MODULES_H

#include "formats/source/sides.h"

#define PT_MODULES_FILE "modules.json"

/* Numbered as in GGUF. */
enum pt_pooling { PT_POOLING_NONE, PT_POOLING_MEAN, PT_POOLING_FIRST, PT_POOLING_LAST };

/* Refuses a module whose folder the pack lacks, and for GGUF one that llama.cpp does not run. */
enum pt_pooling pt_read_modules(const struct pt_pack *pack, bool for_gguf, struct pt_arena *arena);

#endif
