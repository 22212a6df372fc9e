#include "tests/support/imatrix.h"

#include <string.h>

enum { CHUNKS = 6, CALLS = 3 };

static float *values_of(const struct tensor *tensor)
{
    return (float *)(void *)tensor->data;
}

float *add_imatrix_entry(struct model *means, const char *name, uint64_t matrices, uint64_t columns)
{
    const struct tensor *entry = add_tensor(means, name, "F32", SHAPE(matrices, columns));
    for (uint64_t i = 0; i < matrices * columns; i++)
        values_of(entry)[i] = (float)(entry->data[4 * i + 1] + 1) / 64;
    return values_of(entry);
}

struct model imatrix_of(const struct gguf *model)
{
    struct model means = {0};
    for (size_t i = 0; i < model->model.count; i++) {
        const struct tensor *tensor = &model->model.tensors[i];
        struct shape shape = tensor->shape;
        if (shape.rank >= 2 && strncmp(tensor->name, "blk.", 4) == 0)
            add_imatrix_entry(&means, tensor->name, shape.rank == 3 ? shape.dims[0] : 1,
                              shape.dims[shape.rank - 1]);
    }
    return means;
}

struct gguf imatrix_as_gguf(const struct model *means)
{
    struct gguf gguf = {0};
    set_gguf_string(&gguf, "general.type", "imatrix");
    add_gguf_key(&gguf, (struct gguf_key){"imatrix.datasets", GGUF_ARRAY, .string = "wiki.txt",
                                          .item_kind = GGUF_STRING, .count = 1});
    set_gguf_u32(&gguf, "imatrix.chunk_count", CHUNKS);
    set_gguf_u32(&gguf, "imatrix.chunk_size", 512);
    for (const struct tensor *entry = means->tensors; entry < means->tensors + means->count; entry++) {
        uint64_t matrices = entry->shape.dims[0];
        uint64_t columns = entry->shape.dims[1];
        float *sums =
            values_of(add_tensor(&gguf.model, text("%s.in_sum2", entry->name), "F32", entry->shape));
        float *counts =
            values_of(add_tensor(&gguf.model, text("%s.counts", entry->name), "F32", SHAPE(matrices, 1)));
        for (uint64_t matrix = 0; matrix < matrices; matrix++) {
            const float *row = values_of(entry) + matrix * columns;
            counts[matrix] = row[0] == 0 ? 0 : (float)(20 + 7 * matrix);
            for (uint64_t column = 0; column < columns; column++)
                sums[matrix * columns + column] = row[column] * counts[matrix];
        }
    }
    return gguf;
}

static void add_string(struct bytes *bytes, const char *string)
{
    add_number(bytes, 4, strlen(string), false);
    add_bytes(bytes, string, strlen(string));
}

struct bytes imatrix_as_dat(const struct model *means)
{
    struct bytes bytes = {0};
    add_number(&bytes, 4, means->count, false);
    for (const struct tensor *entry = means->tensors; entry < means->tensors + means->count; entry++) {
        add_string(&bytes, entry->name);
        add_number(&bytes, 4, CALLS, false);
        add_number(&bytes, 4, shape_elements(entry->shape), false);
        for (uint64_t i = 0; i < shape_elements(entry->shape); i++) {
            float sum =
                CALLS * (values_of(entry)[i - i % entry->shape.dims[1]] == 0 ? 1 : values_of(entry)[i]);
            add_bytes(&bytes, &sum, sizeof sum);
        }
    }
    add_number(&bytes, 4, CHUNKS, false);
    add_string(&bytes, "wiki.txt");
    return bytes;
}
