/* Writes GGUF files from the format's description. It shares no code with formats/. */
#ifndef PT_TESTS_SUPPORT_GGUF_H
#define PT_TESTS_SUPPORT_GGUF_H

#include "tests/support/model.h"

enum gguf_kind {
    GGUF_U8,
    GGUF_I8,
    GGUF_U16,
    GGUF_I16,
    GGUF_U32,
    GGUF_I32,
    GGUF_F32,
    GGUF_BOOL,
    GGUF_STRING,
    GGUF_ARRAY,
    GGUF_U64,
    GGUF_I64,
    GGUF_F64,
};

struct gguf_key {
    const char *name;
    enum gguf_kind kind;
    uint64_t bits;      /* of a number */
    const char *string; /* of a string */
    /* An array holds `count` copies of that number or string, inside `nesting` more arrays of one item. */
    enum gguf_kind item_kind;
    uint64_t count;
    unsigned nesting;
    const uint64_t *items; /* in place of the copies of a number */
};

/* Start it zeroed: that is version 3, little-endian, aligned to 32. */
struct gguf {
    unsigned version;
    bool big_endian;
    uint64_t alignment; /* of the data; see set_gguf_alignment() */
    struct gguf_key keys[96];
    size_t key_count;
    struct model model; /* names, shapes (row-major) and rows as the file has them */
};

/* Appends, even if the name is taken. */
void add_gguf_key(struct gguf *gguf, struct gguf_key key);
/* These replace a key of the same name. */
void set_gguf_key(struct gguf *gguf, struct gguf_key key);
void set_gguf_u32(struct gguf *gguf, const char *name, uint64_t value);
void set_gguf_string(struct gguf *gguf, const char *name, const char *string);
void set_gguf_list(struct gguf *gguf, const char *name, const uint64_t *items, size_t count);
void set_gguf_alignment(struct gguf *gguf, uint64_t alignment);
void remove_gguf_key(struct gguf *gguf, const char *name);

/* Where things came to lie, for a test to patch them. */
struct gguf_places {
    uint64_t keys_end, table_end, data_start;
    struct {
        uint64_t name, rank, type, offset, data;
    } * tensors;
};

struct gguf_places write_gguf(const char *path, const struct gguf *gguf);

/* Part `number`, counted from 1, with its split keys. Only the first has the other keys. */
struct gguf gguf_part(const struct gguf *gguf, size_t number, size_t count);
/* "PREFIX-00002-of-00003.gguf" */
char *gguf_part_name(const char *prefix, size_t number, size_t count);
void write_split_gguf(const char *prefix, const struct gguf *gguf, size_t count);

#endif
