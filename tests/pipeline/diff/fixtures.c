#include "tests/pipeline/diff/fixtures.h"

#include <math.h>

struct tensor *add_vector(struct model *model, const char *name, const char *type, size_t count,
                          const void *data)
{
    struct tensor *tensor = add_tensor(model, name, type, SHAPE(count));
    memcpy(tensor->data, data, tensor->size);
    return tensor;
}

struct model build_whole_model(const struct design *design)
{
    struct model model = build_model(design);
    set_config(&model, "max_position_embeddings", text("%" PRIu64, design->positions));
    return model;
}

void scale_tensor(struct model *model, const char *name, float factor)
{
    const struct tensor *tensor = find_tensor(model, name);
    for (size_t i = 0; i < tensor->size / sizeof(float); i++)
        ((float *)tensor->data)[i] *= factor;
}

void write_both(const struct model *a, const struct model *b)
{
    remove_tree("a");
    remove_tree("b");
    write_pack("a", a, 1);
    write_pack("b", b, 1);
}

struct command *diff_models(const struct model *a, const struct model *b)
{
    write_both(a, b);
    return diff_json("a", "b");
}

const char *settings_of(const struct command *command)
{
    const cJSON *list = json_at(command->json, "diff.config");
    expect(list);
    struct bytes joined = copy_bytes("", 0);
    for (const cJSON *item = list->child; item; item = item->next)
        add_text(&joined, "%s%s: %s, %s", joined.size ? "; " : "", json_text(item, "key"),
                 json_text(item, "a"), json_text(item, "b"));
    return (const char *)joined.data;
}

void check_near(struct place place, const struct command *command, const char *path, double expected)
{
    double found = cJSON_GetNumberValue(json_at(command->json, path));
    if (!(fabs(found - expected) <= 1e-6 * fabs(expected)))
        fail_at(place, "%s is %.9g, not %.9g", path, found, expected);
}
