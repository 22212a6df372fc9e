/* The K types: 256 values in groups of 16 or 32, each group with an integer scale under the block's d. The
 * loops are unrolled so that every shift is a constant. */
#include "formats/codecs/vector/codes.h"

/* Bit `run` of 32 bytes, moved to bit `place`. */
static inline bytes_32 load_high_bits(const uint8_t *high, int run, int place)
{
    return byte_fields(load_32_bytes(high), run - place, 1 << place);
}

/* Each 32 bytes hold two runs of 32 codes. */
static inline bytes_32 load_nibble_run(const uint8_t *packed, int run)
{
    return byte_fields(load_32_bytes(packed + 32 * (run / 2)), 4 * (run % 2), 15);
}

/* Subtracting a term is adding its negative, signed zeros included. */
static inline floats_8 broadcast_negated_half(const uint8_t *source)
{
    return broadcast_half_bits(load_u16(source) ^ 0x8000);
}

static inline void set_16_scales(struct group_scales *scales, floats_8 unit, floats_8 first, floats_8 second)
{
    set_8_scales(scales, 0, multiply(unit, first));
    set_8_scales(scales, 8, multiply(unit, second));
}

/* Q4_K and Q5_K begin alike. Entries 0-7 become d * scale, and 8-15 -(dmin * minimum). */
static inline void set_scales_and_offsets(struct group_scales *scales, const uint8_t *block)
{
    struct six_bit_scales packed = q4_k_scales_and_minimums(block + Q4_K_SCALES);
    set_8_scales(scales, 0, multiply(broadcast_half(block + Q4_K_D), widen_8_bytes(&packed.first)));
    set_8_scales(scales, 8,
                 multiply(broadcast_negated_half(block + Q4_K_DMIN), widen_8_bytes(&packed.second)));
}

/* d * scale * two bits - dmin * minimum. Each 16 values have a byte: the scale under the minimum. */
static void decode_q2_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q2_K_BYTES, values += 256) {
        struct group_scales scales;
        struct group_scales offsets;
        struct floats_32 nibbles = widen_nibbles(block + Q2_K_SCALES);
        set_16_scales(&scales, broadcast_half(block + Q2_K_D), nibbles.eights[0], nibbles.eights[1]);
        set_16_scales(&offsets, broadcast_negated_half(block + Q2_K_DMIN), nibbles.eights[2],
                      nibbles.eights[3]);
        UNROLLED
        for (int run = 0; run < 8; run++) {
            struct floats_32 wide = widen_32(load_bit_pairs(block + Q2_K_CODES, run, 0));
            UNROLLED
            for (int i = 0; i < 4; i++) {
                int group = 2 * run + i / 2;
                store_8(
                    multiply_add(wide.eights[i], group_scale(&scales, group), group_scale(&offsets, group)),
                    values + 32 * run + 8 * i);
            }
        }
    }
}

/* d * (scale - 32) * (two bits + 4 * high bit - 4), with a 6-bit scale for each 16 values */
static void decode_q3_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q3_K_BYTES, values += 256) {
        struct group_scales scales;
        struct six_bit_scales biased = q3_k_scales(block + Q3_K_SCALES);
        set_16_scales(&scales, broadcast_half(block + Q3_K_D),
                      add(widen_8_bytes(&biased.first), broadcast(-32)),
                      add(widen_8_bytes(&biased.second), broadcast(-32)));
        UNROLLED
        for (int run = 0; run < 8; run++) {
            bytes_32 codes = join_bits(load_bit_pairs(block + Q3_K_CODES, run, 0),
                                       load_high_bits(block + Q3_K_HIGH, run, 2));
            store_scaled_halves(widen_32(subtract_zero(codes, 4)), group_scale(&scales, 2 * run),
                                group_scale(&scales, 2 * run + 1), values + 32 * run);
        }
    }
}

/* d * scale * nibble - dmin * minimum, with a 6-bit scale and minimum for each 32 values */
static void decode_q4_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q4_K_BYTES, values += 256) {
        struct group_scales scales;
        set_scales_and_offsets(&scales, block);
        UNROLLED
        for (int part = 0; part < 8; part++) {
            /* 16 bytes hold a half of two runs. */
            struct floats_32 codes = widen_nibbles(block + Q4_K_CODES + 16 * part);
            UNROLLED
            for (int i = 0; i < 4; i++) {
                int run = part / 2 * 2 + i / 2;
                store_8(
                    multiply_add(codes.eights[i], group_scale(&scales, run), group_scale(&scales, 8 + run)),
                    values + 32 * run + 16 * (part % 2) + 8 * (i % 2));
            }
        }
    }
}

/* d * scale * (nibble + 16 * high bit) - dmin * minimum, with Q4_K's scales */
static void decode_q5_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q5_K_BYTES, values += 256) {
        struct group_scales scales;
        set_scales_and_offsets(&scales, block);
        UNROLLED
        for (int run = 0; run < 8; run++) {
            bytes_32 codes = join_bits(load_nibble_run(block + Q5_K_CODES, run),
                                       load_high_bits(block + Q5_K_HIGH, run, 4));
            store_scaled_and_offset(widen_32(codes), group_scale(&scales, run), group_scale(&scales, 8 + run),
                                    values + 32 * run);
        }
    }
}

/* d * scale * (nibble + 16 * two high bits - 32), with the nibbles in runs of 64 bytes and a signed byte of
 * scale for each 16 values */
static void decode_q6_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q6_K_BYTES, values += 256) {
        struct group_scales scales;
        set_16_scales(&scales, broadcast_half(block + Q6_K_D), widen_8_bytes(block + Q6_K_SCALES),
                      widen_8_bytes(block + Q6_K_SCALES + 8));
        UNROLLED
        for (int run = 0; run < 8; run++) {
            bytes_32 bytes = load_32_bytes(block + Q6_K_CODES + 64 * (run / 4) + 32 * (run % 2));
            bytes_32 codes = join_bits(byte_fields(bytes, 4 * (run / 2 % 2), 15),
                                       load_bit_pairs(block + Q6_K_HIGH, run, 4));
            store_scaled_halves(widen_32(subtract_zero(codes, 32)), group_scale(&scales, 2 * run),
                                group_scale(&scales, 2 * run + 1), values + 32 * run);
        }
    }
}

/* d * signed byte, with an f32 d */
static void decode_q8_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q8_K_BYTES, values += 256) {
        floats_8 d = broadcast(float_from_bits(load_u32(block + Q8_K_D)));
        UNROLLED
        for (int run = 0; run < 8; run++)
            store_scaled_bytes(block + Q8_K_CODES + 32 * run, d, values + 32 * run);
    }
}

void pt_install_vector_k(struct pt_decoders *decoders)
{
    decoders->decode[PT_Q2_K] = decode_q2_k;
    decoders->decode[PT_Q3_K] = decode_q3_k;
    decoders->decode[PT_Q4_K] = decode_q4_k;
    decoders->decode[PT_Q5_K] = decode_q5_k;
    decoders->decode[PT_Q6_K] = decode_q6_k;
    decoders->decode[PT_Q8_K] = decode_q8_k;
}
