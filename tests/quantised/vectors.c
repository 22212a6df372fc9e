#include "tests/quantised/vectors.h"

#include <math.h>

#include "tests/quantised/builder/numbers.h"

static void free_vectors(void *memory)
{
    cJSON_Delete(((struct vectors *)memory)->manifest);
}

static struct vectors *vectors_in(const char *folder)
{
    struct vectors *vectors = scratch_object(sizeof *vectors, free_vectors);
    vectors->folder = folder;
    vectors->manifest = cJSON_Parse(read_text(text("%s/manifest.json", folder)));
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

static uint32_t rotate(uint32_t word, unsigned count)
{
    return word >> count | word << (32 - count);
}

static void sha256_block(uint32_t state[8], const uint32_t constants[64], const uint8_t *block)
{
    uint32_t w[64], v[8];
    for (size_t i = 0; i < 16; i++, block += 4)
        w[i] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 | block[3];
    for (size_t i = 16; i < 64; i++)
        w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
               (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
    memcpy(v, state, sizeof v);
    for (size_t i = 0; i < 64; i++) {
        uint32_t first = v[7] + (rotate(v[4], 6) ^ rotate(v[4], 11) ^ rotate(v[4], 25)) +
                         ((v[4] & v[5]) ^ (~v[4] & v[6])) + constants[i] + w[i];
        uint32_t second = (rotate(v[0], 2) ^ rotate(v[0], 13) ^ rotate(v[0], 22)) +
                          ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));
        memmove(v + 1, v, 7 * sizeof *v);
        v[4] += first;
        v[0] = first + second;
    }
    for (size_t i = 0; i < 8; i++)
        state[i] += v[i];
}

/* FIPS 180-4. Its constants are the fractions of the square and cube roots of the first primes. */
const char *sha256_of_bytes(struct bytes bytes)
{
    uint32_t state[8], constants[64];
    for (unsigned number = 2, primes = 0; primes < 64; number++) {
        unsigned divisor = 2;
        while (number % divisor)
            divisor++;
        if (divisor < number)
            continue;
        if (primes < 8)
            state[primes] = (uint32_t)(fmod(sqrt(number), 1) * 0x1p32);
        constants[primes++] = (uint32_t)(fmod(cbrt(number), 1) * 0x1p32);
    }
    struct bytes padded = copy_bytes(bytes.data, bytes.size);
    add_number(&padded, 1, 0x80, true);
    add_bytes(&padded, NULL, -(padded.size + 8) % 64);
    add_number(&padded, 8, 8 * (uint64_t)bytes.size, true);
    for (size_t at = 0; at < padded.size; at += 64)
        sha256_block(state, constants, padded.data + at);
    struct bytes digits = {0};
    for (size_t i = 0; i < 8; i++)
        add_text(&digits, "%08" PRIx32, state[i]);
    return (const char *)digits.data;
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
