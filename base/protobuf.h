/* Protocol buffers, read from a file a field at a time. Bulk data is passed over, never loaded. */
#ifndef PT_BASE_PROTOBUF_H
#define PT_BASE_PROTOBUF_H

#include "base/cursor.h"
#include "base/memory.h"

/* The fields in [next, end) of the cursor's file. A malformed one is an overrun of the cursor. */
struct pt_message {
    struct pt_cursor *cursor;
    uint64_t next, end;
};

struct pt_field {
    uint64_t number;
    bool delimited;
    uint64_t value;  /* the number that it holds, or the length of its bytes */
    uint64_t offset; /* of those bytes */
};

static inline struct pt_message pt_whole_message(struct pt_cursor *cursor)
{
    return (struct pt_message){cursor, 0, cursor->file->size};
}

/* False at the end of the message, or once the cursor has stopped. */
bool pt_next_field(struct pt_message *message, struct pt_field *field);
/* A field's bytes as a message, which is empty if the field has none. */
struct pt_message pt_submessage(const struct pt_message *message, const struct pt_field *field);
/* The next of the packed integers that make up `packed`. */
bool pt_next_varint(struct pt_message *packed, uint64_t *value);

/* A copy of a field's text: empty if it has none, is longer than any name, or holds a NUL. NULL only if
 * memory ran out. */
const char *pt_field_text(const struct pt_message *message, const struct pt_field *field,
                          struct pt_arena *arena);

#endif
