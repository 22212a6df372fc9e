/* A value of metadata on one line, with what is long folded. */
#ifndef PT_FORMATS_MODEL_FOLDING_H
#define PT_FORMATS_MODEL_FOLDING_H

#include "geometry/config.h"

/* As JSON spells it, but with at most so many items of a list and bytes of a text. A list whose items were
 * not all kept has its length in `valuedouble`. */
void pt_fold_value(const cJSON *value, size_t most_items, size_t most_bytes, struct pt_text *text);

/* Whether a key of a config or of GGUF holds the id of a token, or a list of them. */
static inline bool pt_names_tokens(const char *key)
{
    return pt_ends_with(key, "_token_id") || pt_ends_with(key, "_token_index") ||
           pt_ends_with(key, "suppress_tokens");
}

#endif
