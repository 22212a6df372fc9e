/* GGUF values as JSON, to be shown. */
#ifndef PT_FORMATS_GGUF_KEY_VALUES_H
#define PT_FORMATS_GGUF_KEY_VALUES_H

#include "base/json.h"
#include "formats/gguf/keys.h"

/* Each kind's name, and then the two that llama.cpp's --override-kv has besides. Ends with NULL. */
extern const char *const pt_gguf_type_names[];

/* For the caller to cJSON_Delete(). Numbers are spelt exactly. A long list has only its first items, and its
 * length in `valuedouble`. */
cJSON *pt_gguf_value_as_json(struct pt_gguf_value value, struct pt_findings *findings);
/* A NUL becomes a byte that no UTF-8 has. */
cJSON *pt_gguf_string_as_json(struct pt_gguf_string string, struct pt_findings *findings);

#endif
