#include "geometry/types.h"

#include <string.h>
#include <strings.h>

#include "base/bytes.h"
#include "base/memory.h"

static const struct pt_type_info types[PT_TYPE_COUNT] = {
    [PT_BOOL] = {"BOOL", PT_CLASS_INTEGER, 1, 1, {true, 0, 1, 1, 0}},
    [PT_F4] = {"F4", PT_CLASS_FLOAT, 2, 1, {true, 0, 1, 1, 0}},
    [PT_F6_E2M3] = {"F6_E2M3", PT_CLASS_NO_FLOAT32, 4, 3, {false, 0, 0, 0, 0}},
    [PT_F6_E3M2] = {"F6_E3M2", PT_CLASS_NO_FLOAT32, 4, 3, {false, 0, 0, 0, 0}},
    [PT_U8] = {"U8", PT_CLASS_INTEGER, 1, 1, {true, 0, 1, 1, 0}},
    [PT_I8] = {"I8", PT_CLASS_INTEGER, 1, 1, {true, 0, 1, 1, 0}},
    [PT_F8_E5M2] = {"F8_E5M2", PT_CLASS_FLOAT, 1, 1, {true, 0, 1, 1, 0}},
    [PT_F8_E4M3] = {"F8_E4M3", PT_CLASS_FLOAT, 1, 1, {true, 0, 1, 1, 0}},
    [PT_F8_E8M0] = {"F8_E8M0", PT_CLASS_FLOAT, 1, 1, {true, 0, 1, 1, 0}},
    [PT_F8_E4M3FNUZ] = {"F8_E4M3FNUZ", PT_CLASS_FLOAT, 1, 1, {true, 0, 1, 1, 0}},
    [PT_F8_E5M2FNUZ] = {"F8_E5M2FNUZ", PT_CLASS_FLOAT, 1, 1, {true, 0, 1, 1, 0}},
    [PT_I16] = {"I16", PT_CLASS_INTEGER, 1, 2, {true, 0, 2, 1, 0}},
    [PT_U16] = {"U16", PT_CLASS_INTEGER, 1, 2, {true, 0, 2, 1, 0}},
    [PT_F16] = {"F16", PT_CLASS_FLOAT, 1, 2, {true, 0, 2, 1, 0}},
    [PT_BF16] = {"BF16", PT_CLASS_FLOAT, 1, 2, {true, 0, 2, 1, 0}},
    [PT_I32] = {"I32", PT_CLASS_INTEGER, 1, 4, {true, 0, 4, 1, 0}},
    [PT_U32] = {"U32", PT_CLASS_INTEGER, 1, 4, {true, 0, 4, 1, 0}},
    [PT_F32] = {"F32", PT_CLASS_FLOAT, 1, 4, {true, 0, 4, 1, 0}},
    [PT_C64] = {"C64", PT_CLASS_NO_FLOAT32, 1, 8, {false, 0, 0, 0, 0}},
    [PT_F64] = {"F64", PT_CLASS_FLOAT, 1, 8, {true, 0, 8, 1, 0}},
    [PT_I64] = {"I64", PT_CLASS_INTEGER, 1, 8, {true, 0, 8, 1, 0}},
    [PT_U64] = {"U64", PT_CLASS_INTEGER, 1, 8, {true, 0, 8, 1, 0}},
    [PT_Q4_0] = {"Q4_0", PT_CLASS_GGML_BLOCK, 32, 18, {true, 0, 2, 1, 0}},
    [PT_Q4_1] = {"Q4_1", PT_CLASS_GGML_BLOCK, 32, 20, {true, 0, 2, 2, 0}},
    [PT_Q5_0] = {"Q5_0", PT_CLASS_GGML_BLOCK, 32, 22, {true, 0, 2, 1, 2}},
    [PT_Q5_1] = {"Q5_1", PT_CLASS_GGML_BLOCK, 32, 24, {true, 0, 2, 2, 4}},
    [PT_Q8_0] = {"Q8_0", PT_CLASS_GGML_BLOCK, 32, 34, {true, 0, 2, 1, 0}},
    [PT_Q8_1] = {"Q8_1", PT_CLASS_GGML_BLOCK, 32, 36, {true, 0, 2, 2, 0}},
    [PT_Q2_K] = {"Q2_K", PT_CLASS_GGML_BLOCK, 256, 84, {true, 80, 2, 2, 0}},
    [PT_Q3_K] = {"Q3_K", PT_CLASS_GGML_BLOCK, 256, 110, {true, 108, 2, 1, 0}},
    [PT_Q4_K] = {"Q4_K", PT_CLASS_GGML_BLOCK, 256, 144, {true, 0, 2, 2, 0}},
    [PT_Q5_K] = {"Q5_K", PT_CLASS_GGML_BLOCK, 256, 176, {true, 0, 2, 2, 0}},
    [PT_Q6_K] = {"Q6_K", PT_CLASS_GGML_BLOCK, 256, 210, {true, 208, 2, 1, 0}},
    [PT_Q8_K] = {"Q8_K", PT_CLASS_GGML_BLOCK, 256, 292, {false, 0, 0, 0, 0}},
    [PT_IQ2_XXS] = {"IQ2_XXS", PT_CLASS_GGML_BLOCK, 256, 66, {false, 0, 0, 0, 0}},
    [PT_IQ2_XS] = {"IQ2_XS", PT_CLASS_GGML_BLOCK, 256, 74, {false, 0, 0, 0, 0}},
    [PT_IQ3_XXS] = {"IQ3_XXS", PT_CLASS_GGML_BLOCK, 256, 98, {false, 0, 0, 0, 0}},
    [PT_IQ1_S] = {"IQ1_S", PT_CLASS_GGML_BLOCK, 256, 50, {false, 0, 0, 0, 0}},
    [PT_IQ4_NL] = {"IQ4_NL", PT_CLASS_GGML_BLOCK, 32, 18, {true, 0, 2, 1, 0}},
    [PT_IQ3_S] = {"IQ3_S", PT_CLASS_GGML_BLOCK, 256, 110, {true, 0, 2, 1, 0}},
    [PT_IQ2_S] = {"IQ2_S", PT_CLASS_GGML_BLOCK, 256, 82, {true, 0, 2, 1, 0}},
    [PT_IQ4_XS] = {"IQ4_XS", PT_CLASS_GGML_BLOCK, 256, 136, {true, 0, 2, 2, 0}},
    [PT_IQ1_M] = {"IQ1_M", PT_CLASS_GGML_BLOCK, 256, 56, {false, 0, 0, 0, 0}},
    [PT_TQ1_0] = {"TQ1_0", PT_CLASS_GGML_BLOCK, 256, 54, {true, 52, 2, 1, 0}},
    [PT_TQ2_0] = {"TQ2_0", PT_CLASS_GGML_BLOCK, 256, 66, {true, 64, 2, 1, 0}},
    [PT_MXFP4] = {"MXFP4", PT_CLASS_GGML_BLOCK, 32, 17, {true, 0, 0, 0, 0}},
    [PT_NVFP4] = {"NVFP4", PT_CLASS_GGML_BLOCK, 64, 36, {true, 0, 0, 0, 0}},
    [PT_Q1_0] = {"Q1_0", PT_CLASS_GGML_BLOCK, 128, 18, {true, 0, 2, 1, 0}},
    [PT_Q2_0] = {"Q2_0", PT_CLASS_GGML_BLOCK, 64, 18, {true, 0, 2, 1, 0}},
    [PT_SIGNED_GROUP] = {"signed", PT_CLASS_CHUNK_GROUP, 32, 18, {false, 0, 0, 0, 0}},
    [PT_AFFINE_GROUP] = {"affine", PT_CLASS_CHUNK_GROUP, 32, 20, {false, 0, 0, 0, 0}},
    [PT_FLOAT32_GROUP] = {"float32", PT_CLASS_CHUNK_GROUP, 32, 24, {false, 0, 0, 0, 0}},
};

const struct pt_type_info *pt_type_info(enum pt_type type)
{
    return &types[type];
}

bool pt_type_from_name(const char *name, enum pt_type *type)
{
    for (int i = 0; i < PT_TYPE_COUNT; i++) {
        if (*types[i].name == *name && strcmp(types[i].name, name) == 0 &&
            !pt_is_chunk_group((enum pt_type)i)) {
            *type = (enum pt_type)i;
            return true;
        }
    }
    return false;
}

bool pt_type_bytes(enum pt_type type, uint64_t elements, uint64_t *bytes)
{
    const struct pt_type_info *info = &types[type];
    return elements % info->block_elements == 0 &&
           !__builtin_mul_overflow(elements / info->block_elements, info->block_bytes, bytes);
}

bool pt_type_exceeds_float32(enum pt_type type)
{
    return type == PT_I32 || type == PT_U32 || type == PT_I64 || type == PT_U64 || type == PT_F64;
}

long double pt_exact_value(enum pt_type type, const uint8_t *element)
{
    uint64_t bits = pt_load_le(element, types[type].block_bytes);
    double real = 0;
    memcpy(&real, &bits, sizeof real);
    return type == PT_F64   ? (long double)real
           : type == PT_I64 ? (long double)(int64_t)bits
           : type == PT_I32 ? (long double)(int32_t)bits
                            : (long double)bits;
}

const char *pt_own_spelling(const char *name)
{
    static const char *const spellings[][2] = {{"fp32", "f32"},    {"float32", "f32"}, {"fp16", "f16"},
                                               {"float16", "f16"}, {"half", "f16"},    {"bfloat16", "bf16"}};
    for (size_t i = 0; i < PT_COUNT(spellings); i++) {
        if (strcasecmp(name, spellings[i][0]) == 0)
            return spellings[i][1];
    }
    return name;
}
