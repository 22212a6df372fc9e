/* ggml's first block types: 32 values under one scale. Byte i of the nibbles holds values i and i + 16. */
#include "formats/codecs/vector/codes.h"

/* Bit i of the four bytes at `high` is the fifth bit of code i. */
static inline bytes_32 load_five_bits(const uint8_t *nibbles, const uint8_t *high)
{
    return join_bits(load_nibbles(nibbles), byte_fields(load_bit_masks(high), 0, 16));
}

/* (nibble - 8) * d */
static void decode_q4_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q4_0_BYTES, values += 32)
        store_centred_nibbles(block + Q4_0_CODES, broadcast_half(block + Q4_0_D), values);
}

/* nibble * d + m */
static void decode_q4_1(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q4_1_BYTES, values += 32)
        store_scaled_and_offset(widen_nibbles(block + Q4_1_CODES), broadcast_half(block + Q4_1_D),
                                broadcast_half(block + Q4_1_M), values);
}

static inline floats_8 broadcast_bf16(const uint8_t *source)
{
    return broadcast(bf16_to_float(load_u16(source)));
}

/* store_centred_nibbles() may divide its scale by 2^28, which a small bf16 would not survive. */
static void decode_signed_group(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q4_0_BYTES, values += 32)
        store_scaled(subtract_zero(load_nibbles(block + Q4_0_CODES), 8), broadcast_bf16(block + Q4_0_D),
                     values);
}

static void decode_affine_group(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q4_1_BYTES, values += 32)
        store_scaled_and_offset(widen_nibbles(block + Q4_1_CODES), broadcast_bf16(block + Q4_1_D),
                                broadcast_bf16(block + Q4_1_M), values);
}

/* (five bits - 16) * d. That is the nibble, under four set bits if the fifth bit is clear. */
static void decode_q5_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q5_0_BYTES, values += 32) {
        bytes_32 sign = bits_unless(load_bit_masks(block + Q5_0_HIGH), 0xF0);
        store_scaled(join_bits(load_nibbles(block + Q5_0_CODES), sign), broadcast_half(block + Q5_0_D),
                     values);
    }
}

/* five bits * d + m */
static void decode_q5_1(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q5_1_BYTES, values += 32)
        store_scaled_and_offset(widen_32(load_five_bits(block + Q5_1_CODES, block + Q5_1_HIGH)),
                                broadcast_half(block + Q5_1_D), broadcast_half(block + Q5_1_M), values);
}

/* signed byte * d */
static void decode_q8_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q8_0_BYTES, values += 32)
        store_scaled_bytes(block + Q8_0_CODES, broadcast_half(block + Q8_0_D), values);
}

/* signed byte * d */
static void decode_q8_1(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q8_1_BYTES, values += 32)
        store_scaled_bytes(block + Q8_1_CODES, broadcast_half(block + Q8_1_D), values);
}

void pt_install_vector_legacy(struct pt_decoders *decoders)
{
    decoders->decode[PT_Q4_0] = decode_q4_0;
    decoders->decode[PT_Q4_1] = decode_q4_1;
    decoders->decode[PT_SIGNED_GROUP] = decode_signed_group;
    decoders->decode[PT_AFFINE_GROUP] = decode_affine_group;
    decoders->decode[PT_Q5_0] = decode_q5_0;
    decoders->decode[PT_Q5_1] = decode_q5_1;
    decoders->decode[PT_Q8_0] = decode_q8_0;
    decoders->decode[PT_Q8_1] = decode_q8_1;
}
