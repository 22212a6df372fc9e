/* The EXL3 kernels of one CPU level, against the hashes in ../shared/vectors/exl3. Those of the states come
 * from ExLlamaV3's own code. */
#include <cJSON.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/formats/codecs/harness.h"

#define VECTORS "../shared/vectors/exl3"

enum { SIDE = 128, STATES = 256, MAX_FILE_BYTES = 1 << 20 };

struct layer {
    const cJSON *record; /* of the manifest */
    size_t inputs, outputs;
    unsigned rate;
    enum pt_codebook codebook;
    const uint8_t *tiles, *input_scales, *output_scales;
};

/* Ends with a NUL. NULL if the file is not there. */
static char *read_vector(const char *folder, const char *name, const char *suffix)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/" VECTORS "/%s%s%s", SOURCE_ROOT, folder, name, suffix);
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    char *bytes = allocate(MAX_FILE_BYTES + 1);
    bytes[fread(bytes, 1, MAX_FILE_BYTES, file)] = '\0';
    assert_true(feof(file));
    fclose(file);
    return bytes;
}

static double number(const cJSON *object, const char *key)
{
    return cJSON_GetNumberValue(cJSON_GetObjectItem(object, key));
}

static const char *string(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(cJSON_GetObjectItem(object, key));
}

/* In a safetensors file. NULL if it has no such tensor. */
static const uint8_t *find_tensor(const char *file, const char *name)
{
    uint64_t header_size;
    memcpy(&header_size, file, sizeof header_size);
    cJSON *header = cJSON_ParseWithLength(file + sizeof header_size, header_size);
    const cJSON *offsets = cJSON_GetObjectItem(cJSON_GetObjectItem(header, name), "data_offsets");
    const char *data = offsets ? file + sizeof header_size + header_size + offsets->child->valueint : NULL;
    cJSON_Delete(header);
    return (const uint8_t *)data;
}

static void check_hash(const struct layer *layer, const char *key, const void *bytes, size_t size)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    assert_non_null(SHA256(bytes, size, digest));
    char text[2 * sizeof digest + 1];
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(text + 2 * i, 3, "%02x", digest[i]);
    if (strcmp(text, string(layer->record, key)) != 0)
        fail_msg("%s: %s differs", layer->record->string, key);
}

static void check_states(const struct pt_decoders *decoders, const struct layer *layer)
{
    size_t count = layer->inputs * layer->outputs;
    uint16_t *states = allocate(count * sizeof *states);
    for (size_t tile = 0; tile < count / STATES; tile++) {
        const uint8_t *bytes = layer->tiles + tile * 2 * layer->rate;
        uint8_t packed[2 * 128];
        decoders->trellis_states(bytes, layer->rate, states + tile * STATES);
        assert_true(decoders->trellis_pack(states + tile * STATES, layer->rate, packed));
        assert_memory_equal(packed, bytes, 2 * layer->rate);
    }
    check_hash(layer, "states_sha256", states, count * sizeof *states);
    free(states);
}

/* Into its place in the layer's [outputs, inputs] weights. */
static void decode_block(const struct pt_decoders *decoders, const struct layer *layer, size_t input,
                         size_t output, float *weights)
{
    uint8_t tiles[64 * 2 * 128];
    size_t tile_bytes = 2 * layer->rate;
    for (size_t row = 0; row < 8; row++) {
        size_t first = (input / 16 + row) * (layer->outputs / 16) + output / 16;
        memcpy(tiles + 8 * row * tile_bytes, layer->tiles + first * tile_bytes, 8 * tile_bytes);
    }
    struct pt_trellis_block block = {tiles, layer->rate, layer->codebook, layer->input_scales + 2 * input,
                                     layer->output_scales + 2 * output};
    float values[SIDE * SIDE];
    decoders->trellis(&block, values);
    for (size_t row = 0; row < SIDE; row++)
        memcpy(weights + (output + row) * layer->inputs + input, values + row * SIDE, SIDE * sizeof *values);
}

static void check_weights(const struct pt_decoders *decoders, const struct layer *layer)
{
    if (!layer->input_scales || !layer->output_scales)
        return; /* legacy signs, which the kernel does not take */
    size_t size = layer->inputs * layer->outputs * sizeof(float);
    float *weights = allocate(size);
    for (size_t input = 0; input < layer->inputs; input += SIDE) {
        for (size_t output = 0; output < layer->outputs; output += SIDE)
            decode_block(decoders, layer, input, output, weights);
    }
    check_hash(layer, "exact_f32_sha256", weights, size);
    free(weights);
}

typedef void layer_check_fn(const struct pt_decoders *decoders, const struct layer *layer);

static void check_case(const struct subject *subject, const cJSON *record, layer_check_fn *check)
{
    char *file = read_vector("linear/", record->string, ".safetensors");
    if (!file) {
        fail_msg("%s is missing", record->string);
        return;
    }
    struct layer layer = {
        .record = record,
        .inputs = (size_t)number(record, "in_features"),
        .outputs = (size_t)number(record, "out_features"),
        .rate = (unsigned)(16 * number(record, "K")),
        .codebook = find_tensor(file, "layer.mul1")  ? PT_CODEBOOK_MUL1
                    : find_tensor(file, "layer.mcg") ? PT_CODEBOOK_MCG
                                                     : PT_CODEBOOK_3INST,
        .tiles = find_tensor(file, "layer.trellis"),
        .input_scales = find_tensor(file, "layer.suh"),
        .output_scales = find_tensor(file, "layer.svh"),
    };
    if (layer.tiles)
        check(&subject->decoders, &layer);
    else
        fail_msg("%s has no trellis", record->string);
    free(file);
}

static void for_each_case(void **state, layer_check_fn *check)
{
    char *text = read_vector("", "manifest", ".json");
    if (!text) {
        print_message("# " VECTORS " is not there\n");
        skip();
    }
    cJSON *manifest = cJSON_Parse(text);
    const cJSON *cases = cJSON_GetObjectItem(manifest, "cases"), *record;
    assert_true(cJSON_GetArraySize(cases) > 0);
    cJSON_ArrayForEach (record, cases)
        check_case(*state, record, check);
    cJSON_Delete(manifest);
    free(text);
}

static void states_match_their_hashes(void **state)
{
    for_each_case(state, check_states);
}

static void weights_match_their_hashes(void **state)
{
    for_each_case(state, check_weights);
}

int main(int argc, char **argv)
{
    struct subject subject;
    if (!choose_subject(argc, argv, &subject))
        return 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(states_match_their_hashes, &subject),
        cmocka_unit_test_prestate(weights_match_their_hashes, &subject),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
