/* ggml's first block types: 32 values under one scale. Byte i of the nibbles holds values i and i + 16. */
#include "formats/codecs/portable/codes.h"

/* Bit i of the four bytes at `high` is the fifth bit of code i. */
static inline void unpack_five_bits(const uint8_t *nibbles, const uint8_t *high, int8_t codes[32])
{
    for (int i = 0; i < 4; i++) {
        uint64_t low = load_u64(nibbles + 8 * (i % 2)) >> 4 * (i / 2) & EACH_BYTE(15);
        store_eight_codes(codes + 8 * i, low | SPREAD_BITS(high[i]) << 4);
    }
}

/* (nibble - 8) * d */
static void decode_q4_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q4_0_BYTES, values += 32) {
        int8_t codes[32];
        unpack_nibbles(block + Q4_0_CODES, 16, codes);
        scale_codes(codes, 32, 8, load_half(block + Q4_0_D), values);
    }
}

/* nibble * d + m */
static void decode_q4_1(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q4_1_BYTES, values += 32) {
        int8_t codes[32];
        unpack_nibbles(block + Q4_1_CODES, 16, codes);
        scale_and_offset_codes(codes, 32, load_half(block + Q4_1_D), load_half(block + Q4_1_M), values);
    }
}

static void decode_signed_group(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q4_0_BYTES, values += 32) {
        int8_t codes[32];
        unpack_nibbles(block + Q4_0_CODES, 16, codes);
        scale_codes(codes, 32, 8, bf16_to_float(load_u16(block + Q4_0_D)), values);
    }
}

static void decode_affine_group(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q4_1_BYTES, values += 32) {
        int8_t codes[32];
        unpack_nibbles(block + Q4_1_CODES, 16, codes);
        scale_and_offset_codes(codes, 32, bf16_to_float(load_u16(block + Q4_1_D)),
                               bf16_to_float(load_u16(block + Q4_1_M)), values);
    }
}

static void decode_float32_group(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += FLOAT32_GROUP_BYTES, values += 32) {
        int8_t codes[32];
        unpack_nibbles(block + FLOAT32_GROUP_CODES, 16, codes);
        scale_and_offset_codes(codes, 32, float_from_bits(load_u32(block + FLOAT32_GROUP_D)),
                               float_from_bits(load_u32(block + FLOAT32_GROUP_M)), values);
    }
}

/* (five bits - 16) * d */
static void decode_q5_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q5_0_BYTES, values += 32) {
        int8_t codes[32];
        unpack_five_bits(block + Q5_0_CODES, block + Q5_0_HIGH, codes);
        scale_codes(codes, 32, 16, load_half(block + Q5_0_D), values);
    }
}

/* five bits * d + m */
static void decode_q5_1(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q5_1_BYTES, values += 32) {
        int8_t codes[32];
        unpack_five_bits(block + Q5_1_CODES, block + Q5_1_HIGH, codes);
        scale_and_offset_codes(codes, 32, load_half(block + Q5_1_D), load_half(block + Q5_1_M), values);
    }
}

/* signed byte * d */
static void decode_q8_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q8_0_BYTES, values += 32)
        scale_codes((const int8_t *)block + Q8_0_CODES, 32, 0, load_half(block + Q8_0_D), values);
}

/* signed byte * d. The f16 after d is a sum for dot products, and no part of any value. */
static void decode_q8_1(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q8_1_BYTES, values += 32)
        scale_codes((const int8_t *)block + Q8_1_CODES, 32, 0, load_half(block + Q8_1_D), values);
}

void pt_install_portable_legacy(struct pt_decoders *decoders)
{
    decoders->decode[PT_Q4_0] = decode_q4_0;
    decoders->decode[PT_Q4_1] = decode_q4_1;
    decoders->decode[PT_SIGNED_GROUP] = decode_signed_group;
    decoders->decode[PT_AFFINE_GROUP] = decode_affine_group;
    decoders->decode[PT_FLOAT32_GROUP] = decode_float32_group;
    decoders->decode[PT_Q5_0] = decode_q5_0;
    decoders->decode[PT_Q5_1] = decode_q5_1;
    decoders->decode[PT_Q8_0] = decode_q8_0;
    decoders->decode[PT_Q8_1] = decode_q8_1;
}
