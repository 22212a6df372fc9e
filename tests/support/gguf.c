#include "tests/support/gguf.h"

#include <string.h>

#include "tests/support/files.h"

void add_gguf_key(struct gguf *gguf, struct gguf_key key)
{
    if (gguf->key_count == COUNT(gguf->keys))
        die("too many GGUF keys");
    gguf->keys[gguf->key_count++] = key;
}

void remove_gguf_key(struct gguf *gguf, const char *name)
{
    size_t kept = 0;
    for (size_t i = 0; i < gguf->key_count; i++) {
        if (strcmp(gguf->keys[i].name, name) != 0)
            gguf->keys[kept++] = gguf->keys[i];
    }
    gguf->key_count = kept;
}

void set_gguf_key(struct gguf *gguf, struct gguf_key key)
{
    remove_gguf_key(gguf, key.name);
    add_gguf_key(gguf, key);
}

void set_gguf_u32(struct gguf *gguf, const char *name, uint64_t value)
{
    set_gguf_key(gguf, (struct gguf_key){name, GGUF_U32, .bits = value});
}

void set_gguf_string(struct gguf *gguf, const char *name, const char *string)
{
    set_gguf_key(gguf, (struct gguf_key){name, GGUF_STRING, .string = string});
}

void set_gguf_list(struct gguf *gguf, const char *name, const uint64_t *items, size_t count)
{
    set_gguf_key(gguf,
                 (struct gguf_key){name, GGUF_ARRAY, .item_kind = GGUF_U64, .count = count,
                                   .items = (const uint64_t *)copy_bytes(items, count * sizeof *items).data});
}

void set_gguf_alignment(struct gguf *gguf, uint64_t alignment)
{
    gguf->alignment = alignment;
    set_gguf_u32(gguf, "general.alignment", alignment);
}

struct writer {
    const struct gguf *gguf;
    struct bytes out;
};

static void put(struct writer *writer, unsigned width, uint64_t value)
{
    add_number(&writer->out, width, value, writer->gguf->big_endian);
}

static void put_count(struct writer *writer, uint64_t count)
{
    put(writer, writer->gguf->version == 1 ? 4 : 8, count);
}

static void put_string(struct writer *writer, const char *string)
{
    put_count(writer, strlen(string));
    add_bytes(&writer->out, string, strlen(string));
}

static void put_item(struct writer *writer, enum gguf_kind kind, const struct gguf_key *key)
{
    static const unsigned widths[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    if (kind == GGUF_STRING)
        put_string(writer, key->string);
    else if (kind < COUNT(widths))
        put(writer, widths[kind], key->bits);
}

static void put_key(struct writer *writer, const struct gguf_key *key)
{
    put_string(writer, key->name);
    put(writer, 4, key->kind);
    if (key->kind != GGUF_ARRAY) {
        put_item(writer, key->kind, key);
        return;
    }
    for (unsigned level = 0; level < key->nesting; level++) {
        put(writer, 4, GGUF_ARRAY);
        put_count(writer, 1);
    }
    put(writer, 4, key->item_kind);
    put_count(writer, key->count);
    for (uint64_t i = 0; i < key->count; i++)
        put_item(writer, key->item_kind,
                 key->items ? &(struct gguf_key){.bits = key->items[i], .string = ""} : key);
}

static uint64_t padded(const struct gguf *gguf, uint64_t size)
{
    uint64_t alignment = gguf->alignment ? gguf->alignment : 32;
    return (size + alignment - 1) / alignment * alignment;
}

/* Returns the size of the data. */
static uint64_t put_table(struct writer *writer, struct gguf_places *places)
{
    const struct model *model = &writer->gguf->model;
    uint64_t offset = 0;
    for (size_t i = 0; i < model->count; i++) {
        const struct tensor *tensor = &model->tensors[i];
        places->tensors[i].name = writer->out.size;
        put_string(writer, tensor->name);
        places->tensors[i].rank = writer->out.size;
        put(writer, 4, tensor->shape.rank);
        for (unsigned axis = tensor->shape.rank; axis > 0; axis--)
            put_count(writer, tensor->shape.dims[axis - 1]);
        places->tensors[i].type = writer->out.size;
        put(writer, 4, (uint64_t)tensor->type->gguf_id);
        places->tensors[i].offset = writer->out.size;
        put(writer, 8, offset);
        places->tensors[i].data = offset;
        offset += padded(writer->gguf, tensor->size);
    }
    return offset;
}

struct gguf_places write_gguf(const char *path, const struct gguf *gguf)
{
    const struct model *model = &gguf->model;
    struct gguf_places places = {.tensors = scratch_alloc(model->count * sizeof *places.tensors)};
    const void *mark = scratch_mark();
    struct writer writer = {gguf, copy_bytes("GGUF", 4)};
    put(&writer, 4, gguf->version ? gguf->version : 3);
    put_count(&writer, model->count);
    put_count(&writer, gguf->key_count);
    for (size_t i = 0; i < gguf->key_count; i++)
        put_key(&writer, &gguf->keys[i]);
    places.keys_end = writer.out.size;
    uint64_t data_size = put_table(&writer, &places);
    places.table_end = writer.out.size;
    places.data_start = padded(gguf, places.table_end);
    write_file(path, writer.out);
    resize_file(path, places.data_start + data_size);

    for (size_t i = 0; i < model->count; i++) {
        const struct tensor *tensor = &model->tensors[i];
        places.tensors[i].data += places.data_start;
        if (!tensor->data)
            continue;
        struct bytes data = copy_bytes(tensor->data, tensor->size);
        if (gguf->big_endian)
            swap_blocks(tensor->type, data.data, data.size);
        patch_file(path, places.tensors[i].data, data.data, data.size);
    }
    scratch_release(mark);
    return places;
}

struct gguf gguf_part(const struct gguf *gguf, size_t number, size_t count)
{
    struct gguf part = *gguf;
    part.model = model_part(&gguf->model, number - 1, count);
    if (number > 1)
        part.key_count = 0;
    if (gguf->alignment)
        set_gguf_alignment(&part, gguf->alignment);
    set_gguf_key(&part, (struct gguf_key){"split.no", GGUF_U16, .bits = number - 1});
    set_gguf_key(&part, (struct gguf_key){"split.count", GGUF_U16, .bits = count});
    set_gguf_key(&part, (struct gguf_key){"split.tensors.count", GGUF_I32, .bits = gguf->model.count});
    return part;
}

char *gguf_part_name(const char *prefix, size_t number, size_t count)
{
    return text("%s-%05zu-of-%05zu.gguf", prefix, number, count);
}

void write_split_gguf(const char *prefix, const struct gguf *gguf, size_t count)
{
    for (size_t number = 1; number <= count; number++) {
        struct gguf part = gguf_part(gguf, number, count);
        write_gguf(gguf_part_name(prefix, number, count), &part);
    }
}
