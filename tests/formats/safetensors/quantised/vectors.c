#include "tests/formats/safetensors/quantised/vectors.h"

#include <math.h>

#include "tests/formats/safetensors/quantised/builder/numbers.h"

static struct vectors *vectors_in(const char *folder)
{
    struct vectors *vectors = scratch_alloc(sizeof *vectors);
    *vectors = (struct vectors){folder, read_json(text("%s/manifest.json", folder))};
    return vectors;
}

struct vectors *own_vectors(void)
{
    return vectors_in(VECTORS_FOLDER);
}

struct vectors *shared_vectors(void)
{
    return vectors_in(shared_file("vectors/exl3"));
}

struct model read_safetensors(const char *path)
{
    struct bytes file = read_file(path);
    uint64_t header_size = load_number(file.data, 8);
    cJSON *header = cJSON_ParseWithLength((const char *)file.data + 8, header_size);
    struct model model = {0};
    for (const cJSON *entry = header->child; entry; entry = entry->next) {
        if (strcmp(entry->string, "__metadata__") == 0)
            continue;
        uint64_t start = (uint64_t)json_at(entry, "data_offsets.0")->valuedouble;
        struct tensor tensor = {.name = text("%s", entry->string),
                                .type = find_type(json_text(entry, "dtype")),
                                .data = file.data + 8 + header_size + start,
                                .size = (uint64_t)json_at(entry, "data_offsets.1")->valuedouble - start};
        for (const cJSON *dim = json_at(entry, "shape")->child; dim; dim = dim->next)
            tensor.shape.dims[tensor.shape.rank++] = (uint64_t)dim->valuedouble;
        append_tensor(&model, tensor);
    }
    cJSON_Delete(header);
    return model;
}

const struct tensor *tensor_if_any(const struct model *model, const char *name)
{
    for (size_t i = 0; i < model->count; i++) {
        if (strcmp(model->tensors[i].name, name) == 0)
            return &model->tensors[i];
    }
    return NULL;
}

const char *sha256_of_floats(const float *values, size_t count)
{
    struct bytes bytes = {scratch_alloc(4 * count), 4 * count, 4 * count};
    for (size_t i = 0; i < count; i++)
        store_number(bytes.data + 4 * i, 4, bits_of(values[i]));
    return sha256_of_bytes(bytes);
}

void expect_near_upstream(const float *values, const struct tensor *upstream)
{
    const float *theirs = floats_of(upstream);
    double error_squares = 0, squares = 0, error_peak = 0, peak = 0;
    for (uint64_t i = 0; i < shape_elements(upstream->shape); i++) {
        double error = (double)values[i] - theirs[i];
        error_squares += error * error;
        squares += (double)theirs[i] * theirs[i];
        error_peak = fmax(error_peak, fabs(error));
        peak = fmax(peak, fabsf(theirs[i]));
    }
    expect(sqrt(error_squares / squares) <= 1e-3);
    expect(error_peak / peak <= 2e-3);
}

double cosine_with(const float *values, uint64_t columns, const struct tensor *original)
{
    const float *theirs = floats_of(original);
    uint64_t width = original->shape.dims[1];
    double product = 0, our_squares = 0, their_squares = 0;
    for (uint64_t i = 0; i < shape_elements(original->shape); i++) {
        double ours = values[i / width * columns + i % width];
        product += ours * theirs[i];
        our_squares += ours * ours;
        their_squares += (double)theirs[i] * theirs[i];
    }
    return product / sqrt(our_squares * their_squares);
}
