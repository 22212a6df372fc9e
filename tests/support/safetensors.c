#include "tests/support/safetensors.h"

#include <inttypes.h>
#include <string.h>

#include "tests/support/files.h"

static struct bytes framed(const char *header)
{
    struct bytes file = {0};
    add_number(&file, 8, strlen(header), false);
    add_bytes(&file, header, strlen(header));
    return file;
}

void write_raw_safetensors(const char *path, const char *header, size_t data_size)
{
    struct bytes file = framed(header);
    for (size_t i = 0; i < data_size; i++)
        add_number(&file, 1, 2 + i % 59, false);
    write_file(path, file);
}

char *safetensors_header(const struct model *model)
{
    struct bytes json = {0};
    add_text(&json, "{\"__metadata__\":{\"format\":\"pt\"}");
    uint64_t offset = 0;
    for (size_t i = 0; i < model->count; i++) {
        const struct tensor *tensor = &model->tensors[i];
        add_text(&json, ",\"%s\":{\"dtype\":\"%s\",\"shape\":[", tensor->name, tensor->type->name);
        for (unsigned axis = 0; axis < tensor->shape.rank; axis++)
            add_text(&json, "%s%" PRIu64, axis ? "," : "", tensor->shape.dims[axis]);
        add_text(&json, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", offset, offset + tensor->size);
        offset += tensor->size;
    }
    add_text(&json, "}");
    return (char *)json.data;
}

void write_safetensors_with_header(const char *path, const char *header, const struct model *model)
{
    write_file(path, framed(header));
    uint64_t offset = 8 + strlen(header);
    resize_file(path, offset + model_bytes(model));
    for (size_t i = 0; i < model->count; offset += model->tensors[i++].size) {
        if (model->tensors[i].data)
            patch_file(path, offset, model->tensors[i].data, model->tensors[i].size);
    }
}

void write_safetensors(const char *path, const struct model *model)
{
    const void *mark = scratch_mark();
    const char *header = safetensors_header(model);
    write_safetensors_with_header(path, text("%s%*s", header, (int)(-strlen(header) % 8), ""), model);
    scratch_release(mark);
}

char *shard_name(size_t number, size_t count)
{
    return text("model-%05zu-of-%05zu.safetensors", number, count);
}

void write_index(const char *path, const struct model *model, const char *const *files, size_t count)
{
    struct bytes json = {0};
    add_text(&json, "{\n  \"metadata\": {\"total_size\": %" PRIu64 "},\n  \"weight_map\": {",
             model_bytes(model));
    const char *separator = "";
    for (size_t n = 0; n < count; n++) {
        struct model part = model_part(model, n, count);
        for (size_t i = 0; i < part.count; i++, separator = ",")
            add_text(&json, "%s\n    \"%s\": \"%s\"", separator, part.tensors[i].name, files[n]);
    }
    add_text(&json, "\n  }\n}\n");
    write_file(path, json);
}

void write_shards(const char *folder, const struct model *model, const char *const *files, size_t count,
                  const char *index)
{
    for (size_t n = 0; n < count; n++) {
        struct model part = model_part(model, n, count);
        write_safetensors(text("%s/%s", folder, files[n]), &part);
    }
    if (index)
        write_index(text("%s/%s", folder, index), model, files, count);
}

void write_pack(const char *folder, const struct model *model, size_t shards)
{
    const char **files = scratch_alloc(shards * sizeof *files);
    for (size_t n = 0; n < shards; n++)
        files[n] = shards == 1 ? "model.safetensors" : shard_name(n + 1, shards);
    write_shards(folder, model, files, shards, shards > 1 ? INDEX_NAME : NULL);
    if (model->config_count)
        write_text(text("%s/config.json", folder), config_text(model));
}
