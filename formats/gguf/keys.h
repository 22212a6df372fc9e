/* GGUF keys with their whole values, held in memory as a little-endian version 3 file has them. */
#ifndef PT_FORMATS_GGUF_KEYS_H
#define PT_FORMATS_GGUF_KEYS_H

#include "base/cursor.h"
#include "base/memory.h"
#include "base/text.h"

#define PT_TOKENS_KEY "tokenizer.ggml.tokens"
#define PT_PRE_KEY "tokenizer.ggml.pre"
#define PT_TEMPLATE_KEY "tokenizer.chat_template"

enum pt_gguf_kind {
    PT_GGUF_U8,
    PT_GGUF_I8,
    PT_GGUF_U16,
    PT_GGUF_I16,
    PT_GGUF_U32,
    PT_GGUF_I32,
    PT_GGUF_F32,
    PT_GGUF_BOOL,
    PT_GGUF_STRING,
    PT_GGUF_ARRAY,
    PT_GGUF_U64,
    PT_GGUF_I64,
    PT_GGUF_F64,
    PT_GGUF_KIND_COUNT,
};

/* 0 for a string or an array. */
unsigned pt_gguf_width(enum pt_gguf_kind kind);

/* Start it as {.bytes.findings = ...}. A failed allocation is reported and sticks in `bytes.failed`. */
struct pt_gguf_keys {
    struct pt_text bytes;
    PT_LIST(size_t) starts;
};

/* Not NUL-terminated. */
struct pt_gguf_string {
    const char *data;
    size_t size;
};

/* A view, which lasts until the next key is added. A key that is no array has one item. */
struct pt_gguf_value {
    struct pt_gguf_string name;
    bool is_array;
    enum pt_gguf_kind kind; /* of its items */
    uint64_t left;
    const uint8_t *next;
};

void pt_gguf_keys_free(struct pt_gguf_keys *keys);

struct pt_gguf_header;
/* Adds the keys of a file whose header pt_gguf_read_header() accepted. */
bool pt_gguf_read_keys(struct pt_gguf_keys *keys, const struct pt_file *file,
                       const struct pt_gguf_header *header);

struct pt_gguf_value pt_gguf_key_at(const struct pt_gguf_keys *keys, size_t index);
/* Overwrites `value` even if there is no such key. */
bool pt_gguf_find(const struct pt_gguf_keys *keys, const char *name, struct pt_gguf_value *value);
#define pt_gguf_has(keys, name) pt_gguf_find(keys, name, &(struct pt_gguf_value){0})
/* These take the next item. False if none is left, or it is of another kind; a bool is a number. */
bool pt_gguf_next_number(struct pt_gguf_value *value, double *number);
bool pt_gguf_next_string(struct pt_gguf_value *value, struct pt_gguf_string *string);
/* The same for a key that is no array. */
bool pt_gguf_get_number(const struct pt_gguf_keys *keys, const char *name, double *number);
bool pt_gguf_get_string(const struct pt_gguf_keys *keys, const char *name, struct pt_gguf_string *string);
bool pt_gguf_string_is(struct pt_gguf_string string, const char *text);
bool pt_gguf_string_starts(struct pt_gguf_string string, const char *prefix);
/* Whether it is UTF-8 with no NUL. */
bool pt_gguf_string_is_text(struct pt_gguf_string string);
/* A copy with a NUL after it. */
char *pt_copy_gguf_string(struct pt_arena *arena, struct pt_gguf_string string);

/* The first id with that text, or -1. */
int64_t pt_gguf_token_id(const struct pt_gguf_keys *keys, const char *text);

/* Puts the one key of `with` in the place of the key `name`, or else at the end. If `with` is empty, the key
 * is removed. */
void pt_gguf_replace_key(struct pt_gguf_keys *keys, const char *name, const struct pt_gguf_keys *with);
void pt_gguf_replace_string(struct pt_gguf_keys *keys, const char *name, const char *text);
/* Makes the key that lists the named chat templates agree with the keys that hold them. */
void pt_gguf_list_templates(struct pt_gguf_keys *keys);
/* Its value must follow. */
void pt_gguf_begin_key(struct pt_gguf_keys *keys, const char *name, enum pt_gguf_kind kind);
void pt_gguf_copy_key(struct pt_gguf_keys *keys, const struct pt_gguf_keys *from, size_t index);
/* `number` must fit the kind. */
void pt_gguf_put_number(struct pt_gguf_keys *keys, const char *name, enum pt_gguf_kind kind, double number);
void pt_gguf_put_string(struct pt_gguf_keys *keys, const char *name, const char *text);
/* Exactly `count` items must follow. */
void pt_gguf_put_array(struct pt_gguf_keys *keys, const char *name, enum pt_gguf_kind kind, uint64_t count);
void pt_gguf_append_number(struct pt_text *bytes, enum pt_gguf_kind kind, double number);
void pt_gguf_append_string(struct pt_text *bytes, const char *data, size_t size);
void pt_gguf_append_text(struct pt_text *bytes, const char *text);

#endif
