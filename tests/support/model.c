#include "tests/support/model.h"

#include <string.h>

uint64_t shape_elements(struct shape shape)
{
    uint64_t elements = 1;
    for (unsigned axis = 0; axis < shape.rank; axis++)
        elements *= shape.dims[axis];
    return elements;
}

static struct tensor make_tensor(const char *name, const struct type *type, struct shape shape, bool hollow)
{
    uint64_t size = shape_elements(shape) / type->block_elements * type->block_bytes;
    struct tensor tensor = {name, type, shape, hollow ? NULL : scratch_alloc(size), size};
    uint64_t seed = 0;
    for (const char *c = name; *c; c++)
        seed = (seed ^ (uint8_t)*c) * 0x100000001B3;
    if (!hollow)
        random_blocks(type, tensor.data, size, seed);
    return tensor;
}

struct tensor *append_tensor(struct model *model, struct tensor tensor)
{
    if (model->count >= model->capacity) {
        model->capacity = 2 * model->count + 16;
        struct tensor *grown = scratch_alloc(model->capacity * sizeof *grown);
        if (model->count)
            memcpy(grown, model->tensors, model->count * sizeof *grown);
        model->tensors = grown;
    }
    model->tensors[model->count] = tensor;
    return &model->tensors[model->count++];
}

struct tensor *add_tensor_of(struct model *model, const char *name, const struct type *type,
                             struct shape shape)
{
    return append_tensor(model, make_tensor(name, type, shape, model->hollow));
}

struct tensor *add_tensor(struct model *model, const char *name, const char *type, struct shape shape)
{
    return add_tensor_of(model, name, find_type(type), shape);
}

struct tensor *find_tensor(const struct model *model, const char *name)
{
    for (size_t i = 0; i < model->count; i++) {
        if (strcmp(model->tensors[i].name, name) == 0)
            return &model->tensors[i];
    }
    die("the model has no tensor %s", name);
}

void remove_tensor(struct model *model, const char *name)
{
    struct tensor *tensor = find_tensor(model, name);
    model->count--;
    memmove(tensor, tensor + 1, (size_t)(model->tensors + model->count - tensor) * sizeof *tensor);
}

void reshape_tensor(struct model *model, const char *name, struct shape shape)
{
    struct tensor *tensor = find_tensor(model, name);
    *tensor = make_tensor(tensor->name, tensor->type, shape, model->hollow);
}

struct model model_part(const struct model *model, size_t part, size_t parts)
{
    size_t first = model->count * part / parts;
    size_t end = model->count * (part + 1) / parts;
    return (struct model){.tensors = end > first ? model->tensors + first : NULL, .count = end - first};
}

uint64_t model_bytes(const struct model *model)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < model->count; i++)
        bytes += model->tensors[i].size;
    return bytes;
}

void set_config(struct model *model, const char *key, const char *json)
{
    size_t i = 0;
    while (i < model->config_count && strcmp(model->config[i].key, key) != 0)
        i++;
    if (i == COUNT(model->config))
        die("too many config keys");
    model->config[i] = (struct config_entry){key, json};
    model->config_count += i == model->config_count;
}

char *config_text(const struct model *model)
{
    struct bytes json = copy_bytes("{", 1);
    for (size_t i = 0; i < model->config_count; i++) {
        if (model->config[i].json)
            add_text(&json, "%s\n  \"%s\": %s", json.size > 1 ? "," : "", model->config[i].key,
                     model->config[i].json);
    }
    return text("%s\n}\n", (char *)json.data);
}

void edit_config(struct model *model, const char *key, const char *from, const char *to)
{
    for (size_t i = 0; i < model->config_count; i++) {
        if (strcmp(model->config[i].key, key) == 0)
            model->config[i].json = replaced(model->config[i].json, from, to);
    }
}
