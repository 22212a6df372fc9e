#include "tests/formats/npu/builder/protobuf.h"

#include <stdlib.h>
#include <string.h>

#include "tests/formats/npu/builder/files.h"

enum { WIRE_VARINT = 0, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

static void append(struct npu_message *message, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (size > message->capacity - message->size) {
        message->capacity = 2 * (message->size + size);
        uint8_t *grown = realloc(message->bytes, message->capacity);
        if (!grown)
            npu_die("out of memory");
        message->bytes = grown;
    }
    memcpy(message->bytes + message->size, bytes, size);
    message->size += size;
}

static void clear(struct npu_message *message)
{
    free(message->bytes);
    *message = (struct npu_message){0};
}

void npu_put_varint(struct npu_message *message, uint64_t value)
{
    do {
        uint8_t byte = (uint8_t)((value & 0x7F) | (value > 0x7F ? 0x80 : 0));
        append(message, &byte, 1);
        value >>= 7;
    } while (value);
}

void npu_put_integer(struct npu_message *message, unsigned field, uint64_t value)
{
    npu_put_varint(message, field << 3 | WIRE_VARINT);
    npu_put_varint(message, value);
}

void npu_put_float(struct npu_message *message, unsigned field, float value)
{
    npu_put_varint(message, field << 3 | WIRE_FIXED32);
    append(message, &value, sizeof value);
}

void npu_put_bytes(struct npu_message *message, unsigned field, const void *bytes, size_t size)
{
    npu_put_varint(message, field << 3 | WIRE_BYTES);
    npu_put_varint(message, size);
    append(message, bytes, size);
}

void npu_put_string(struct npu_message *message, unsigned field, const char *text)
{
    npu_put_bytes(message, field, text, strlen(text));
}

void npu_put_message(struct npu_message *message, unsigned field, struct npu_message *inner)
{
    npu_put_bytes(message, field, inner->bytes, inner->size);
    clear(inner);
}

void npu_save_message(struct npu_message *message, const char *folder, const char *name)
{
    FILE *file = npu_create(folder, name);
    npu_write(file, message->bytes, message->size);
    npu_close(file);
    clear(message);
}
