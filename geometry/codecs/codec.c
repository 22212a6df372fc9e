#include "geometry/codecs/codec.h"

#include <stdio.h>

struct pt_plane pt_row_plane(const char *name, enum pt_type type, uint64_t rows, uint64_t columns,
                             uint64_t elements)
{
    uint64_t row_bytes = columns * pt_type_info(type)->block_bytes;
    return (struct pt_plane){name, type, columns, rows * row_bytes, elements, elements ? row_bytes : 0};
}

const char *pt_parse_number(const char *text, uint32_t *number)
{
    uint64_t value = 0;
    const char *rest = pt_parse_digits(text, &value);
    *number = (uint32_t)value;
    return rest;
}

const char *pt_parse_type(const char *text, enum pt_type *type)
{
    if (!text)
        return NULL;
    char name[16];
    size_t length = strcspn(text, "-");
    snprintf(name, sizeof name, "%.*s", (int)length, text);
    return pt_type_from_name(name, type) ? text + length : NULL;
}
