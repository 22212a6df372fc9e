#include "tests/pipeline/vectors/arrays.h"

#include <math.h>

static const cJSON *parse(const uint8_t *data, size_t size)
{
    const cJSON *json = parse_json(data, size);
    expect(json);
    return json;
}

static const cJSON *member_of_header(struct bytes file, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(parse(file.data + 8, load_number(file.data, 8)), name);
}

bool has_array(const char *path, const char *name)
{
    return member_of_header(read_file(path), name) != NULL;
}

const char *metadata_of(const char *path, const char *key)
{
    return cJSON_GetStringValue(
        cJSON_GetObjectItemCaseSensitive(member_of_header(read_file(path), "__metadata__"), key));
}

double number_at(const cJSON *json, const char *path)
{
    expect(cJSON_IsNumber(json_at(json, path)));
    return json_at(json, path)->valuedouble;
}

struct array new_array(struct shape shape)
{
    size_t count = shape_elements(shape);
    return (struct array){.shape = shape, .count = count, .values = scratch_alloc(count * sizeof(double))};
}

struct array read_array(const char *path, const char *name)
{
    struct bytes file = read_file(path);
    const cJSON *entry = member_of_header(file, name);
    expect(entry);
    struct shape shape = {0};
    for (const cJSON *dim = json_at(entry, "shape")->child; dim; dim = dim->next)
        shape.dims[shape.rank++] = (uint64_t)dim->valuedouble;
    struct array array = new_array(shape);
    array.type = json_text(entry, "dtype");
    size_t begin = (size_t)number_at(entry, "data_offsets.0");
    size_t start = 8 + load_number(file.data, 8) + begin;
    array.bytes = copy_bytes(file.data + start, (size_t)number_at(entry, "data_offsets.1") - begin);
    for (size_t i = 0; i < array.count; i++) {
        unsigned width = (unsigned)(array.bytes.size / array.count);
        expect(width > 0 && start % width == 0);
        const uint8_t *at = array.bytes.data + i * width;
        float narrow = 0;
        if (same(array.type, "F64"))
            memcpy(&array.values[i], at, sizeof(double));
        else if (same(array.type, "F32"))
            array.values[i] = *(float *)memcpy(&narrow, at, sizeof narrow);
        else
            array.values[i] = (double)(int64_t)load_number(at, width);
    }
    return array;
}

struct array array_of_json(const cJSON *json)
{
    struct shape shape = {0};
    for (const cJSON *level = json; cJSON_IsArray(level); level = level->child)
        shape.dims[shape.rank++] = (uint64_t)cJSON_GetArraySize(level);
    expect(shape.rank == 1 || shape.rank == 2);
    struct array array = new_array(shape);
    size_t count = 0;
    for (const cJSON *row = json->child; row; row = row->next) {
        if (shape.rank == 1)
            array.values[count++] = row->valuedouble;
        for (const cJSON *item = row->child; item; item = item->next)
            array.values[count++] = item->valuedouble;
    }
    return array;
}

void add_array(struct model *model, const char *name, const char *type, struct array array)
{
    struct tensor *tensor = add_tensor(model, name, type, array.shape);
    tensor->data = scratch_alloc(tensor->size);
    for (size_t i = 0; i < array.count; i++) {
        unsigned width = (unsigned)(tensor->size / array.count);
        double value = array.values[i];
        uint64_t bits = same(type, "F64")    ? load_number((const uint8_t *)&value, 8)
                        : same(type, "F32")  ? bits_of((float)value)
                        : same(type, "BF16") ? bits_of(rounded_to("BF16", (float)value)) >> 16
                                             : (uint64_t)(int64_t)value;
        store_number(tensor->data + i * width, width, bits);
    }
}

void write_array(const char *path, const char *name, const char *type, struct array array)
{
    struct model model = {0};
    add_array(&model, name, type, array);
    write_safetensors(path, &model);
}

void check_close(struct place place, struct array found, struct array expected, double absolute,
                 double relative)
{
    check_count(place, "the count", found.count, expected.count);
    for (size_t i = 0; i < found.count; i++) {
        if (!(fabs(found.values[i] - expected.values[i]) <= absolute + relative * fabs(expected.values[i])))
            fail_at(place, "element %zu is %.17g, not %.17g", i, found.values[i], expected.values[i]);
    }
}

void check_refusal(struct place place, struct command *command, int status, const char *code,
                   const char *part)
{
    check_exit(place, command, status);
    const cJSON *finding = json_at(command->json, "findings")->child;
    while (!same(json_text(finding, "severity"), "error"))
        finding = finding->next;
    check_contains(place, json_text(finding, "message"), part, true);
    check_text(place, json_text(finding, "code"), code);
}

const cJSON *known_answer(const char *path)
{
    struct bytes file = read_file(shared_file("vectors/families.json"));
    const cJSON *value = json_at(parse(file.data, file.size), path);
    expect(value);
    return value;
}
