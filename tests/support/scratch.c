#include "tests/support/scratch.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct block {
    struct block *previous;
    void (*finish)(void *);
    max_align_t memory[];
};

static struct block *newest;

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

void *scratch_object(size_t size, void (*finish)(void *))
{
    struct block *block = calloc(1, sizeof *block + size);
    if (!block)
        die("out of memory");
    block->previous = newest;
    block->finish = finish;
    newest = block;
    return block->memory;
}

void *scratch_alloc(size_t size)
{
    return scratch_object(size, NULL);
}

const void *scratch_mark(void)
{
    return newest;
}

void scratch_release(const void *mark)
{
    while (newest && newest != mark) {
        struct block *block = newest;
        newest = block->previous;
        if (block->finish)
            block->finish(block->memory);
        free(block);
    }
}

void add_bytes(struct bytes *bytes, const void *data, size_t size)
{
    if (!bytes->data || bytes->size + size >= bytes->capacity) {
        bytes->capacity = 2 * bytes->size + size + 1;
        uint8_t *grown = scratch_alloc(bytes->capacity);
        if (bytes->data)
            memcpy(grown, bytes->data, bytes->size);
        bytes->data = grown;
    }
    if (data)
        memcpy(bytes->data + bytes->size, data, size);
    else
        memset(bytes->data + bytes->size, 0, size);
    bytes->size += size;
    bytes->data[bytes->size] = 0;
}

__attribute__((format(printf, 2, 0))) static void add_formatted(struct bytes *bytes, const char *format,
                                                                va_list arguments)
{
    char line[256];
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(line, sizeof line, format, arguments);
    add_bytes(bytes, size < sizeof line ? line : NULL, size);
    if (size >= sizeof line)
        vsnprintf((char *)bytes->data + bytes->size - size, size + 1, format, again);
    va_end(again);
}

void add_text(struct bytes *bytes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_formatted(bytes, format, arguments);
    va_end(arguments);
}

char *text(const char *format, ...)
{
    struct bytes bytes = {0};
    va_list arguments;
    va_start(arguments, format);
    add_formatted(&bytes, format, arguments);
    va_end(arguments);
    return (char *)bytes.data;
}

void add_number(struct bytes *bytes, unsigned width, uint64_t value, bool big_endian)
{
    uint8_t digits[8];
    for (unsigned i = 0; i < width; i++)
        digits[big_endian ? width - 1 - i : i] = (uint8_t)(value >> 8 * i);
    add_bytes(bytes, digits, width);
}

struct bytes copy_bytes(const void *data, size_t size)
{
    struct bytes bytes = {0};
    add_bytes(&bytes, data, size);
    return bytes;
}

uint64_t load_number(const uint8_t *data, unsigned width)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < width; i++)
        value |= (uint64_t)data[i] << 8 * i;
    return value;
}

char *replaced(const char *string, const char *from, const char *to)
{
    const char *found = strstr(string, from);
    if (!found)
        die("no %s in %s", from, string);
    return text("%.*s%s%s", (int)(found - string), string, to, found + strlen(from));
}

char *repeated(const char *string, size_t times)
{
    struct bytes bytes = copy_bytes("", 0);
    for (size_t i = 0; i < times; i++)
        add_bytes(&bytes, string, strlen(string));
    return (char *)bytes.data;
}

char *quoted(const char *json)
{
    char *copy = text("%s", json);
    for (char *quote = strchr(copy, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    return copy;
}
