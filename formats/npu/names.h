/* ONNX Runtime GenAI's names for weights, and Hugging Face's. */
#ifndef PT_FORMATS_NPU_NAMES_H
#define PT_FORMATS_NPU_NAMES_H

#include "base/memory.h"

/* All of these take and give NULL when memory has run out. */

/* Whether an initializer's name is that of a quantised matrix's codes. */
bool pt_is_codes_name(const char *name);
bool pt_is_scales_name(const char *name);
/* Its companion: "scales" or "zeros". */
const char *pt_companion_name(const char *codes, bool zeros, struct pt_arena *arena);
/* The module that a matrix's initializer or node belongs to: "model.layers.0.attn.o_proj" */
const char *pt_module_name(const char *name, struct pt_arena *arena);
/* The Hugging Face name of a module or of a plain initializer; one that we do not know stays as it is. */
const char *pt_canonical_name(const char *name, struct pt_arena *arena);
/* That name as the checkpoints of `family` have it, where they depart from Llama's. */
const char *pt_name_in_family(const char *name, const char *family, struct pt_arena *arena);

#endif
