/* What a GGUF tensor type id may mean. Forks reuse ids, live ones included, and no header names its fork, so
 * an id can have several meanings; the room that its tensors take decides. */
#ifndef PT_FORMATS_GGUF_TYPE_IDS_H
#define PT_FORMATS_GGUF_TYPE_IDS_H

#include "formats/gguf/header.h"

struct pt_gguf_type {
    uint32_t id;
    enum pt_type type;                    /* for an upstream type */
    const char *name;                     /* NULL for an upstream type */
    const char *origin;                   /* completes "a type ..." */
    uint16_t block_elements, block_bytes; /* 0 if not known */
    uint8_t row_bytes, tensor_bytes;      /* further bytes for each row, and for the whole */
};

/* The meaning that fits the most of these entries, which share one id, or NULL if the id has none that is
 * plausible. */
const struct pt_gguf_type *pt_gguf_choose_type(const struct pt_gguf_entry *const *entries, size_t count);

/* For one of upstream's types. */
uint32_t pt_gguf_type_id(enum pt_type type);

/* False if the type's size is unknown, or the rows are not whole blocks. */
bool pt_gguf_entry_bytes(const struct pt_gguf_entry *entry, const struct pt_gguf_type *type, uint64_t *bytes);

#endif
