/* The keys that a user may add without stating a type. */
#ifndef PT_FORMATS_GGUF_KNOWN_KEYS_H
#define PT_FORMATS_GGUF_KNOWN_KEYS_H

#include "formats/gguf/keys.h"

struct pt_known_key {
    const char *name; /* a shell pattern */
    enum pt_gguf_kind kind;
    bool is_list, is_under_architecture;
};

/* Ends with one that has no name. */
extern const struct pt_known_key pt_known_keys[];
/* `own` is the rest of a key under the architecture, or NULL. Gives NULL if the key is none of them. */
const struct pt_known_key *pt_find_known_key(const char *key, const char *own);

#endif
