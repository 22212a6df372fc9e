/* The one table of element types: the safetensors dtypes, ggml's block types, and the groups of q4nx. */
#ifndef PT_GEOMETRY_TYPES_H
#define PT_GEOMETRY_TYPES_H

#include <stdbool.h>
#include <stdint.h>

/* These numbers are never stored: files and digests use the names. */
enum pt_type {
    PT_BOOL,
    PT_F4,
    PT_F6_E2M3,
    PT_F6_E3M2,
    PT_U8,
    PT_I8,
    PT_F8_E5M2,
    PT_F8_E4M3,
    PT_F8_E8M0,
    PT_F8_E4M3FNUZ,
    PT_F8_E5M2FNUZ,
    PT_I16,
    PT_U16,
    PT_F16,
    PT_BF16,
    PT_I32,
    PT_U32,
    PT_F32,
    PT_C64,
    PT_F64,
    PT_I64,
    PT_U64,
    PT_Q4_0,
    PT_Q4_1,
    PT_Q5_0,
    PT_Q5_1,
    PT_Q8_0,
    PT_Q8_1,
    PT_Q2_K,
    PT_Q3_K,
    PT_Q4_K,
    PT_Q5_K,
    PT_Q6_K,
    PT_Q8_K,
    PT_IQ2_XXS,
    PT_IQ2_XS,
    PT_IQ3_XXS,
    PT_IQ1_S,
    PT_IQ4_NL,
    PT_IQ3_S,
    PT_IQ2_S,
    PT_IQ4_XS,
    PT_IQ1_M,
    PT_TQ1_0,
    PT_TQ2_0,
    PT_MXFP4,
    PT_NVFP4,
    PT_Q1_0,
    PT_Q2_0,
    /* Q4_0 and Q4_1 with bf16 in place of f16, and Q4_1 with float32. */
    PT_SIGNED_GROUP,
    PT_AFFINE_GROUP,
    PT_FLOAT32_GROUP,
    PT_TYPE_COUNT,
};

enum pt_type_class {
    PT_CLASS_INTEGER,
    PT_CLASS_FLOAT,
    PT_CLASS_NO_FLOAT32, /* a dtype with no float32 reading: complex, or of unspecified bit order */
    PT_CLASS_GGML_BLOCK,
    /* No file holds these, and no name finds them: an export encodes them, and its writer rearranges them. */
    PT_CLASS_CHUNK_GROUP,
};

/* EXL3's maps from a 16-bit state to a value. */
enum pt_codebook { PT_CODEBOOK_3INST, PT_CODEBOOK_MCG, PT_CODEBOOK_MUL1, PT_CODEBOOK_COUNT };

/* What a block's scale does to a code: GPTQModel's FP8 divides, and bitsandbytes' int8 stores 127 times it.
 */
enum pt_scale_use { PT_SCALE_MULTIPLIES, PT_SCALE_DIVIDES, PT_SCALE_IS_ABSMAX };
#define PT_ONE_127TH 7.874015718698502e-3F

/* Every type's block length divides this. */
#define PT_MAX_BLOCK_ELEMENTS 256

struct pt_type_info {
    const char *name;
    enum pt_type_class type_class;
    uint16_t block_elements, block_bytes;
    /* A big-endian GGUF file reverses `count` adjacent numbers of `width` bytes at `offset` in each block,
     * and a 32-bit number at `word_offset` unless that is 0. `known` is false where upstream's converter
     * does not settle what happens to a block's wider integers. */
    struct {
        bool known;
        uint16_t offset, width, count, word_offset;
    } big_endian;
};

const struct pt_type_info *pt_type_info(enum pt_type type);
bool pt_type_from_name(const char *name, enum pt_type *type);
/* "f16" for what a user may call it, such as "fp16"; any other name as it is. */
const char *pt_own_spelling(const char *name);

static inline bool pt_is_chunk_group(enum pt_type type)
{
    return pt_type_info(type)->type_class == PT_CLASS_CHUNK_GROUP;
}

static inline bool pt_is_block_type(enum pt_type type)
{
    return pt_type_info(type)->type_class == PT_CLASS_GGML_BLOCK || pt_is_chunk_group(type);
}

/* False if `elements` is not a whole number of blocks, or the size overflows. */
bool pt_type_bytes(enum pt_type type, uint64_t elements, uint64_t *bytes);

/* Whether reading the type as float32 may round. */
bool pt_type_exceeds_float32(enum pt_type type);
/* The exact value of one little-endian element of such a type. */
long double pt_exact_value(enum pt_type type, const uint8_t *element);

#endif
