#include "formats/gguf/keys.h"

#include "base/bytes.h"
#include "formats/gguf/header.h"

unsigned pt_gguf_width(enum pt_gguf_kind kind)
{
    static const uint8_t widths[PT_GGUF_KIND_COUNT] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    return widths[kind];
}

void pt_gguf_keys_free(struct pt_gguf_keys *keys)
{
    pt_text_free(&keys->bytes);
    free(keys->starts.items);
    *keys = (struct pt_gguf_keys){.bytes.findings = keys->bytes.findings};
}

static void mark_start(struct pt_gguf_keys *keys)
{
    keys->bytes.failed |= !PT_PUSH(&keys->starts, keys->bytes.findings, keys->bytes.size);
}

static uint64_t copy_number(struct pt_text *bytes, struct pt_cursor *cursor, unsigned width,
                            unsigned new_width)
{
    uint64_t bits = pt_cursor_number(cursor, width);
    pt_text_append(bytes, &bits, new_width);
    return bits;
}

/* The header was checked once, but the file may have changed since. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by `depth` */
static void copy_value(struct pt_text *bytes, struct pt_cursor *cursor, unsigned count_width, uint64_t kind,
                       unsigned depth)
{
    if (kind >= PT_GGUF_KIND_COUNT || depth == 0) {
        cursor->stopped = true;
    } else if (kind == PT_GGUF_ARRAY) {
        uint64_t inner = copy_number(bytes, cursor, 4, 4);
        for (uint64_t left = copy_number(bytes, cursor, count_width, 8); left > 0 && !cursor->stopped; left--)
            copy_value(bytes, cursor, count_width, inner, depth - 1);
    } else if (kind == PT_GGUF_STRING) {
        char chunk[1024];
        for (uint64_t left = copy_number(bytes, cursor, count_width, 8); left > 0 && !cursor->stopped;) {
            size_t size = PT_MIN(left, sizeof chunk);
            pt_cursor_read(cursor, chunk, size);
            pt_text_append(bytes, chunk, size);
            left -= size;
        }
    } else {
        unsigned width = pt_gguf_width((enum pt_gguf_kind)kind);
        copy_number(bytes, cursor, width, width);
    }
}

bool pt_gguf_read_keys(struct pt_gguf_keys *keys, const struct pt_file *file,
                       const struct pt_gguf_header *header)
{
    enum { MOST_DEPTH = 16 };
    unsigned count_width = header->version == 1 ? 4 : 8;
    struct pt_cursor cursor;
    pt_cursor_init(&cursor, file, keys->bytes.findings);
    cursor.big_endian = header->big_endian;
    pt_cursor_seek(&cursor, header->keys_start);
    while (cursor.position < header->keys_end && !cursor.stopped && !keys->bytes.failed) {
        mark_start(keys);
        copy_value(&keys->bytes, &cursor, count_width, PT_GGUF_STRING, 1);
        copy_value(&keys->bytes, &cursor, count_width, copy_number(&keys->bytes, &cursor, 4, 4), MOST_DEPTH);
    }
    if (cursor.failed || keys->bytes.failed)
        return false;
    return (!cursor.stopped && cursor.position == header->keys_end) ||
           pt_fail(cursor.findings, PT_SOURCE_CHANGED, file->name, NULL, "changed while it was read");
}

static struct pt_gguf_string take_string(const uint8_t **at)
{
    struct pt_gguf_string string = {(const char *)*at + 8, pt_load_le(*at, 8)};
    *at += 8 + string.size;
    return string;
}

struct pt_gguf_value pt_gguf_key_at(const struct pt_gguf_keys *keys, size_t index)
{
    const uint8_t *at = (const uint8_t *)keys->bytes.data + keys->starts.items[index];
    struct pt_gguf_string name = take_string(&at);
    enum pt_gguf_kind kind = (enum pt_gguf_kind)pt_load_le(at, 4);
    if (kind != PT_GGUF_ARRAY)
        return (struct pt_gguf_value){name, false, kind, 1, at + 4};
    return (struct pt_gguf_value){name, true, (enum pt_gguf_kind)pt_load_le(at + 4, 4), pt_load_le(at + 8, 8),
                                  at + 16};
}

bool pt_gguf_string_is(struct pt_gguf_string string, const char *text)
{
    return string.size == strlen(text) && memcmp(string.data, text, string.size) == 0;
}

bool pt_gguf_string_starts(struct pt_gguf_string string, const char *prefix)
{
    return string.size >= strlen(prefix) && memcmp(string.data, prefix, strlen(prefix)) == 0;
}

bool pt_gguf_string_is_text(struct pt_gguf_string string)
{
    return !memchr(string.data, '\0', string.size) && pt_is_utf8(string.data, string.size);
}

char *pt_copy_gguf_string(struct pt_arena *arena, struct pt_gguf_string string)
{
    char *copy = pt_arena_alloc(arena, string.size + 1, 1);
    return copy ? memcpy(copy, string.data, string.size) : NULL;
}

bool pt_gguf_find(const struct pt_gguf_keys *keys, const char *name, struct pt_gguf_value *value)
{
    for (size_t i = 0; i < keys->starts.count && !keys->bytes.failed; i++) {
        *value = pt_gguf_key_at(keys, i);
        if (pt_gguf_string_is(value->name, name))
            return true;
    }
    return false;
}

static bool is_signed(enum pt_gguf_kind kind)
{
    return kind == PT_GGUF_I8 || kind == PT_GGUF_I16 || kind == PT_GGUF_I32 || kind == PT_GGUF_I64;
}

bool pt_gguf_next_number(struct pt_gguf_value *value, double *number)
{
    unsigned width = pt_gguf_width(value->kind);
    if (value->left == 0 || width == 0)
        return false;
    uint64_t bits = pt_load_le(value->next, width);
    unsigned unused = 64 - 8 * width;
    float single = 0;
    memcpy(&single, &bits, sizeof single);
    if (value->kind == PT_GGUF_F64)
        memcpy(number, &bits, sizeof *number);
    else
        *number = value->kind == PT_GGUF_F32 ? (double)single
                  : is_signed(value->kind)   ? (double)((int64_t)(bits << unused) >> unused)
                                             : (double)bits;
    value->next += width;
    value->left--;
    return true;
}

bool pt_gguf_next_string(struct pt_gguf_value *value, struct pt_gguf_string *string)
{
    if (value->left == 0 || value->kind != PT_GGUF_STRING)
        return false;
    *string = take_string(&value->next);
    value->left--;
    return true;
}

bool pt_gguf_get_number(const struct pt_gguf_keys *keys, const char *name, double *number)
{
    struct pt_gguf_value value;
    return pt_gguf_find(keys, name, &value) && !value.is_array && pt_gguf_next_number(&value, number);
}

bool pt_gguf_get_string(const struct pt_gguf_keys *keys, const char *name, struct pt_gguf_string *string)
{
    struct pt_gguf_value value;
    return pt_gguf_find(keys, name, &value) && !value.is_array && pt_gguf_next_string(&value, string);
}

int64_t pt_gguf_token_id(const struct pt_gguf_keys *keys, const char *text)
{
    struct pt_gguf_value tokens;
    struct pt_gguf_string token;
    bool has_tokens = pt_gguf_find(keys, PT_TOKENS_KEY, &tokens);
    for (int64_t id = 0; has_tokens && pt_gguf_next_string(&tokens, &token); id++) {
        if (pt_gguf_string_is(token, text))
            return id;
    }
    return -1;
}

void pt_gguf_replace_key(struct pt_gguf_keys *keys, const char *name, const struct pt_gguf_keys *with)
{
    size_t *starts = keys->starts.items;
    size_t count = keys->starts.count;
    size_t index = 0;
    keys->bytes.failed |= with->bytes.failed;
    while (!keys->bytes.failed && index < count && !pt_gguf_string_is(pt_gguf_key_at(keys, index).name, name))
        index++;
    size_t old_size = keys->bytes.size;
    size_t size = with->bytes.size;
    if (index == count && size > 0)
        mark_start(keys);
    pt_text_append(&keys->bytes, pt_text_string(&with->bytes), size);
    if (keys->bytes.failed || index == count)
        return;
    size_t start = starts[index];
    size_t end = index + 1 < count ? starts[index + 1] : old_size;
    memmove(keys->bytes.data + start + size, keys->bytes.data + end, old_size - end);
    memcpy(keys->bytes.data + start, pt_text_string(&with->bytes), size);
    keys->bytes.size = old_size - (end - start) + size;
    keys->starts.count -= size == 0;
    for (size_t i = index + 1; i < count; i++)
        starts[i - (size == 0)] = starts[i] - (end - start) + size;
}

void pt_gguf_copy_key(struct pt_gguf_keys *keys, const struct pt_gguf_keys *from, size_t index)
{
    size_t start = from->starts.items[index];
    size_t end = index + 1 < from->starts.count ? from->starts.items[index + 1] : from->bytes.size;
    mark_start(keys);
    pt_text_append(&keys->bytes, from->bytes.data + start, end - start);
}

void pt_gguf_append_number(struct pt_text *bytes, enum pt_gguf_kind kind, double number)
{
    if (kind == PT_GGUF_F32)
        pt_text_append(bytes, &(float){(float)number}, sizeof(float));
    else if (kind == PT_GGUF_F64)
        pt_text_append(bytes, &number, sizeof number);
    else
        pt_text_append(bytes, &(uint64_t){is_signed(kind) ? (uint64_t)(int64_t)number : (uint64_t)number},
                       pt_gguf_width(kind));
}

void pt_gguf_append_string(struct pt_text *bytes, const char *data, size_t size)
{
    pt_text_append(bytes, &(uint64_t){size}, 8);
    pt_text_append(bytes, data, size);
}

void pt_gguf_append_text(struct pt_text *bytes, const char *text)
{
    pt_gguf_append_string(bytes, text, strlen(text));
}

void pt_gguf_begin_key(struct pt_gguf_keys *keys, const char *name, enum pt_gguf_kind kind)
{
    mark_start(keys);
    pt_gguf_append_text(&keys->bytes, name);
    pt_text_append(&keys->bytes, &(uint64_t){kind}, 4);
}

void pt_gguf_put_number(struct pt_gguf_keys *keys, const char *name, enum pt_gguf_kind kind, double number)
{
    pt_gguf_begin_key(keys, name, kind);
    pt_gguf_append_number(&keys->bytes, kind, number);
}

void pt_gguf_put_string(struct pt_gguf_keys *keys, const char *name, const char *text)
{
    pt_gguf_begin_key(keys, name, PT_GGUF_STRING);
    pt_gguf_append_text(&keys->bytes, text);
}

void pt_gguf_put_array(struct pt_gguf_keys *keys, const char *name, enum pt_gguf_kind kind, uint64_t count)
{
    pt_gguf_begin_key(keys, name, PT_GGUF_ARRAY);
    pt_text_append(&keys->bytes, &(uint64_t){kind}, 4);
    pt_text_append(&keys->bytes, &(uint64_t){count}, 8);
}

void pt_gguf_replace_string(struct pt_gguf_keys *keys, const char *name, const char *text)
{
    struct pt_gguf_keys key = {.bytes.findings = keys->bytes.findings};
    pt_gguf_put_string(&key, name, text);
    pt_gguf_replace_key(keys, name, &key);
    pt_gguf_keys_free(&key);
}

void pt_gguf_list_templates(struct pt_gguf_keys *keys)
{
    struct pt_gguf_keys list = {.bytes.findings = keys->bytes.findings};
    size_t prefix = strlen(PT_TEMPLATE_KEY ".");
    uint64_t count = 0;
    for (size_t i = 0; i < keys->starts.count; i++)
        count += pt_gguf_string_starts(pt_gguf_key_at(keys, i).name, PT_TEMPLATE_KEY ".");
    if (count)
        pt_gguf_put_array(&list, PT_TEMPLATE_KEY "s", PT_GGUF_STRING, count);
    for (size_t i = 0; i < keys->starts.count; i++) {
        struct pt_gguf_string name = pt_gguf_key_at(keys, i).name;
        if (pt_gguf_string_starts(name, PT_TEMPLATE_KEY "."))
            pt_gguf_append_string(&list.bytes, name.data + prefix, name.size - prefix);
    }
    pt_gguf_replace_key(keys, PT_TEMPLATE_KEY "s", &list);
    pt_gguf_keys_free(&list);
}
