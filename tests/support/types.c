#include "tests/support/types.h"

#include <string.h>

#include "tests/support/random.h"

const struct type all_types[] = {
    {"BOOL", -1, true, 1, 1, 0, 0},        {"F4", -1, true, 2, 1, 0, 0},
    {"F6_E2M3", -1, true, 4, 3, 0, 0},     {"F6_E3M2", -1, true, 4, 3, 0, 0},
    {"U8", -1, true, 1, 1, 0, 0},          {"I8", 24, true, 1, 1, 0, 0},
    {"F8_E5M2", -1, true, 1, 1, 0, 0},     {"F8_E4M3", 43, true, 1, 1, 0, 0},
    {"F8_E8M0", -1, true, 1, 1, 0, 0},     {"F8_E4M3FNUZ", -1, true, 1, 1, 0, 0},
    {"F8_E5M2FNUZ", -1, true, 1, 1, 0, 0}, {"I16", 25, true, 1, 2, 0, 0},
    {"U16", -1, true, 1, 2, 0, 0},         {"F16", 1, true, 1, 2, 0, 0},
    {"BF16", 30, true, 1, 2, 0, 0},        {"I32", 26, true, 1, 4, 0, 0},
    {"U32", -1, true, 1, 4, 0, 0},         {"F32", 0, true, 1, 4, 0, 0},
    {"C64", -1, true, 1, 8, 0, 0},         {"F64", 28, true, 1, 8, 0, 0},
    {"I64", 27, true, 1, 8, 0, 0},         {"U64", -1, true, 1, 8, 0, 0},
    {"Q4_0", 2, false, 32, 18, 0, 1},      {"Q4_1", 3, false, 32, 20, 0, 2},
    {"Q5_0", 6, false, 32, 22, 0, 1},      {"Q5_1", 7, false, 32, 24, 0, 2},
    {"Q8_0", 8, false, 32, 34, 0, 1},      {"Q8_1", 9, false, 32, 36, 0, 2},
    {"Q2_K", 10, false, 256, 84, 80, 2},   {"Q3_K", 11, false, 256, 110, 108, 1},
    {"Q4_K", 12, false, 256, 144, 0, 2},   {"Q5_K", 13, false, 256, 176, 0, 2},
    {"Q6_K", 14, false, 256, 210, 208, 1}, {"Q8_K", 15, false, 256, 292, 0, 0},
    {"IQ2_XXS", 16, false, 256, 66, 0, 1}, {"IQ2_XS", 17, false, 256, 74, 0, 1},
    {"IQ3_XXS", 18, false, 256, 98, 0, 1}, {"IQ1_S", 19, false, 256, 50, 0, 1},
    {"IQ4_NL", 20, false, 32, 18, 0, 1},   {"IQ3_S", 21, false, 256, 110, 0, 1},
    {"IQ2_S", 22, false, 256, 82, 0, 1},   {"IQ4_XS", 23, false, 256, 136, 0, 1},
    {"IQ1_M", 29, false, 256, 56, 0, 0},   {"TQ1_0", 34, false, 256, 54, 52, 1},
    {"TQ2_0", 35, false, 256, 66, 64, 1},  {"MXFP4", 39, false, 32, 17, 0, 0},
    {"NVFP4", 40, false, 64, 36, 0, 0},    {"Q1_0", 41, false, 128, 18, 0, 1},
    {"Q2_0", 42, false, 64, 18, 0, 1},     {0},
};

/* The byte whose bit 6 is the top bit of an exponent. With that bit clear the number is finite. */
static const struct {
    const char *name;
    unsigned at;
} exponent_bytes[] = {{"F8_E5M2", 0}, {"F8_E4M3", 0}, {"F8_E8M0", 0},
                      {"Q8_K", 3},    {"IQ1_M", 55},  {"MXFP4", 0}};

const struct type *find_type(const char *name)
{
    for (const struct type *type = all_types; type->name; type++) {
        if (strcmp(type->name, name) == 0)
            return type;
    }
    die("there is no type %s", name);
}

/* Magnitudes from 2^-7 to 2^-5, or for F64 up to 2. */
static void tame_floats(const struct type *type, uint8_t *data, size_t size)
{
    bool half = strcmp(type->name, "F16") == 0;
    uint8_t exponent = half ? 0x20 : type->block_bytes == 8 ? 0x3F : 0x3C;
    for (size_t top = type->block_bytes - 1; top < size; top += type->block_bytes)
        data[top] = (data[top] & (half ? 0x87 : 0x80)) | exponent;
}

void random_blocks(const struct type *type, uint8_t *data, size_t size, uint64_t seed)
{
    random_bytes(data, size, &seed);
    if (strcmp(type->name, "F32") == 0 || strcmp(type->name, "F64") == 0 || strstr(type->name, "F16"))
        tame_floats(type, data, size);
    for (size_t at = 0; type->scale_count && at < size; at += type->block_bytes)
        tame_floats(find_type("F16"), data + at + type->scales_at, 2 * type->scale_count);
    for (size_t i = 0; i < COUNT(exponent_bytes); i++) {
        if (strcmp(type->name, exponent_bytes[i].name) != 0)
            continue;
        bool biased_byte = strcmp(type->name, "MXFP4") == 0;
        for (size_t at = exponent_bytes[i].at; at < size; at += type->block_bytes)
            data[at] = biased_byte ? 120 + data[at] % 8 : data[at] & 0xBF;
    }
    for (size_t at = 0; strstr(type->name, "FNUZ") && at < size; at++)
        data[at] |= data[at] == 0x80;
}

static void reverse(uint8_t *number, unsigned width)
{
    for (unsigned i = 0; i < width / 2; i++) {
        uint8_t low = number[i];
        number[i] = number[width - 1 - i];
        number[width - 1 - i] = low;
    }
}

void swap_blocks(const struct type *type, uint8_t *data, size_t size)
{
    bool plain = type->block_elements == 1;
    unsigned width = plain ? type->block_bytes : 2;
    bool has_fifth_bits = type == find_type("Q5_0") || type == find_type("Q5_1");
    unsigned high_bits_width = has_fifth_bits ? 4 : type == find_type("IQ4_XS") ? 2 : 0;
    for (size_t at = 0; at < size; at += type->block_bytes) {
        uint8_t *number = data + at + type->scales_at;
        for (unsigned n = 0; n < (plain ? 1 : type->scale_count); n++, number += width)
            reverse(number, width);
        reverse(number, high_bits_width);
    }
}
