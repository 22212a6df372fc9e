#include "base/protobuf.h"

#include <string.h>

enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_DELIMITED = 2, WIRE_32_BITS = 5 };
enum { MAX_TEXT_BYTES = 4096 };

static bool malformed(struct pt_message *message)
{
    if (!message->cursor->stopped)
        message->cursor->stopped = message->cursor->overrun = true;
    return false;
}

static bool read_varint(struct pt_message *message, uint64_t *value)
{
    struct pt_cursor *cursor = message->cursor;
    pt_cursor_seek(cursor, message->next);
    *value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->position < message->end && !cursor->stopped; shift += 7) {
        uint64_t byte = pt_cursor_number(cursor, 1);
        *value |= (byte & 0x7F) << shift;
        if (byte < 0x80) {
            message->next = cursor->position;
            return !cursor->stopped;
        }
    }
    return malformed(message);
}

bool pt_next_varint(struct pt_message *packed, uint64_t *value)
{
    return packed->next < packed->end && read_varint(packed, value);
}

bool pt_next_field(struct pt_message *message, struct pt_field *field)
{
    uint64_t key = 0;
    if (!pt_next_varint(message, &key))
        return false;
    unsigned wire = key & 7;
    *field = (struct pt_field){.number = key >> 3, .delimited = wire == WIRE_DELIMITED};
    if (field->number == 0)
        return malformed(message);
    if (wire == WIRE_64_BITS || wire == WIRE_32_BITS) {
        unsigned width = wire == WIRE_64_BITS ? 8 : 4;
        if (width > message->end - message->next)
            return malformed(message);
        field->value = pt_cursor_number(message->cursor, width);
        message->next += width;
        return !message->cursor->stopped;
    }
    if ((wire != WIRE_VARINT && wire != WIRE_DELIMITED) || !read_varint(message, &field->value))
        return malformed(message);
    field->offset = message->next;
    if (field->delimited && field->value > message->end - message->next)
        return malformed(message);
    message->next += field->delimited ? field->value : 0;
    return true;
}

struct pt_message pt_submessage(const struct pt_message *message, const struct pt_field *field)
{
    return (struct pt_message){message->cursor, field->offset,
                               field->offset + (field->delimited ? field->value : 0)};
}

const char *pt_field_text(const struct pt_message *message, const struct pt_field *field,
                          struct pt_arena *arena)
{
    if (!field->delimited || field->value > MAX_TEXT_BYTES)
        return "";
    char *text = pt_arena_alloc(arena, field->value + 1, 1);
    if (!text)
        return NULL;
    pt_cursor_seek(message->cursor, field->offset);
    pt_cursor_read(message->cursor, text, field->value);
    return strlen(text) == field->value ? text : "";
}
