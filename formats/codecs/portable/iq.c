/* The IQ types. Below four bits a weight, each 8 values are one row of a fixed grid (two rows, for IQ3). */
#include "formats/codecs/grids.h"
#include "formats/codecs/portable/codes.h"

/* Negates the masked bytes as ~x + 1. No magnitude is 0, so nothing carries into the next byte. */
static inline uint64_t apply_signs(uint64_t magnitudes, uint64_t masks)
{
    return (magnitudes ^ masks) + (masks & EACH_BYTE(1));
}

/* IQ1 shifts a row of -1, 0 and 1 by an eighth, up or down. This gives the result in eighths, plus 9. */
static inline uint64_t shifted_eighths(int row, int down)
{
    uint64_t from_zero = ((pt_codec_grid_iq1[row] & EACH_BYTE(3)) + EACH_BYTE(1)) & EACH_BYTE(3);
    return 8 * from_zero + EACH_BYTE(2) * (uint64_t)(1 - down);
}

static inline uint64_t join_rows(uint32_t first, uint32_t second)
{
    return first | (uint64_t)second << 32;
}

/* Every IQ1, IQ2 and IQ3 scale is an odd multiple of a unit. The product is exact, whatever the order. */
static inline float odd_multiple(float unit, int scale)
{
    return unit * (float)(2 * scale + 1);
}

/* A nibble of scale for each `size` values, low nibble first. */
static inline void scale_by_nibbles(const int8_t *codes, int size, const uint8_t *scales, float unit,
                                    float *values)
{
    for (int group = 0; group < 256 / size; group++)
        scale_codes(codes + size * group, size, 0,
                    odd_multiple(unit, bit_field(scales[group / 2], 4 * (group % 2), 4)),
                    values + size * group);
}

/* d * (2 * scale + 1) * (grid +- 1/8). Each 32 values have a u16: three high index bits for each of four
 * rows, three bits of scale, and the shift's sign. */
static void decode_iq1_s(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ1_S_BYTES, values += 256) {
        int8_t codes[256];
        for (int i = 0; i < 32; i++) {
            uint32_t word = load_u16(block + IQ1_S_WORDS + 2 * (i / 4));
            int row = block[IQ1_S_ROWS + i] | bit_field(word, 3 * (i % 4), 3) << 8;
            store_eight_codes(codes + 8 * i, shifted_eighths(row, bit_field(word, 15, 1)));
        }
        float unit = load_half(block + IQ1_S_D) / 8;
        for (int group = 0; group < 8; group++) {
            int scale = bit_field(load_u16(block + IQ1_S_WORDS + 2 * group), 12, 3);
            scale_codes(codes + 32 * group, 32, 9, odd_multiple(unit, scale), values + 32 * group);
        }
    }
}

/* d * (2 * scale + 1) * (grid +- 1/8). Each row has a nibble: three high index bits and the shift's sign.
 * Each 64 values have a u16: four 3-bit scales and a nibble of d. */
static void decode_iq1_m(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ1_M_BYTES, values += 256) {
        int8_t codes[256];
        for (int i = 0; i < 32; i++) {
            int nibble = bit_field(block[IQ1_M_HIGH + i / 2], 4 * (i % 2), 4);
            store_eight_codes(codes + 8 * i,
                              shifted_eighths(block[IQ1_M_ROWS + i] | (nibble & 7) << 8, nibble >> 3));
        }
        float unit = half_to_float(iq1_m_d_bits(block)) / 8;
        for (int group = 0; group < 16; group++) {
            int scale = bit_field(load_u16(block + IQ1_M_SCALES + 2 * (group / 4)), 3 * (group % 4), 3);
            scale_codes(codes + 16 * group, 16, 9, odd_multiple(unit, scale), values + 16 * group);
        }
    }
}

/* d * (2 * scale + 1) / 8 * +-grid. Each 32 values have four row indices, then a u32: seven signs for each
 * row, and four bits of scale. */
static void decode_iq2_xxs(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ2_XXS_BYTES, values += 256) {
        int8_t codes[256];
        for (int i = 0; i < 32; i++) {
            const uint8_t *group = block + IQ2_XXS_GROUPS + 8 * (i / 4);
            uint64_t masks = pt_codec_even_sign_masks[bit_field(load_u32(group + 4), 7 * (i % 4), 7)];
            store_eight_codes(codes + 8 * i, apply_signs(pt_codec_grid_iq2_xxs[group[i % 4]], masks));
        }
        float unit = load_half(block + IQ2_XXS_D) / 8;
        for (int group = 0; group < 8; group++) {
            int scale = block[IQ2_XXS_GROUPS + 8 * group + 7] >> 4;
            scale_codes(codes + 32 * group, 32, 0, odd_multiple(unit, scale), values + 32 * group);
        }
    }
}

/* d * (2 * scale + 1) / 8 * +-grid. Each row is a u16: a 9-bit index under seven signs. */
static void decode_iq2_xs(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ2_XS_BYTES, values += 256) {
        int8_t codes[256];
        for (int i = 0; i < 32; i++) {
            uint32_t word = load_u16(block + IQ2_XS_WORDS + 2 * i);
            store_eight_codes(codes + 8 * i, apply_signs(pt_codec_grid_iq2_xs[word & 511],
                                                         pt_codec_even_sign_masks[word >> 9]));
        }
        scale_by_nibbles(codes, 16, block + IQ2_XS_SCALES, load_half(block + IQ2_XS_D) / 8, values);
    }
}

/* d * (2 * scale + 1) / 8 * +-grid. Each row has an index byte, two high index bits and a byte of signs. */
static void decode_iq2_s(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ2_S_BYTES, values += 256) {
        int8_t codes[256];
        for (int i = 0; i < 32; i++) {
            int row = block[IQ2_S_ROWS + i] | bit_field(block[IQ2_S_HIGH + i / 4], 2 * (i % 4), 2) << 8;
            store_eight_codes(codes + 8 * i, apply_signs(pt_codec_grid_iq2_s[row],
                                                         pt_codec_sign_masks[block[IQ2_S_SIGNS + i]]));
        }
        scale_by_nibbles(codes, 16, block + IQ2_S_SCALES, load_half(block + IQ2_S_D) / 8, values);
    }
}

/* d * (2 * scale + 1) / 4 * +-grid. Each 4 values have a row index, and each 32 a u32 like IQ2_XXS's. */
static void decode_iq3_xxs(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ3_XXS_BYTES, values += 256) {
        int8_t codes[256];
        for (int i = 0; i < 32; i++) {
            const uint8_t *rows = block + IQ3_XXS_ROWS + 2 * i;
            int signs = bit_field(load_u32(block + IQ3_XXS_WORDS + 4 * (i / 4)), 7 * (i % 4), 7);
            uint64_t magnitudes = join_rows(pt_codec_grid_iq3_xxs[rows[0]], pt_codec_grid_iq3_xxs[rows[1]]);
            store_eight_codes(codes + 8 * i, apply_signs(magnitudes, pt_codec_even_sign_masks[signs]));
        }
        float unit = load_half(block + IQ3_XXS_D) / 4;
        for (int group = 0; group < 8; group++) {
            int scale = block[IQ3_XXS_WORDS + 4 * group + 3] >> 4;
            scale_codes(codes + 32 * group, 32, 0, odd_multiple(unit, scale), values + 32 * group);
        }
    }
}

/* d * (2 * scale + 1) * +-grid. Each 4 values have an index byte and a high index bit, and each value a sign.
 */
static void decode_iq3_s(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ3_S_BYTES, values += 256) {
        int8_t codes[256];
        for (int i = 0; i < 32; i++) {
            const uint8_t *rows = block + IQ3_S_ROWS + 2 * i;
            int high = bit_field(block[IQ3_S_HIGH + i / 4], 2 * (i % 4), 2);
            uint64_t magnitudes = join_rows(pt_codec_grid_iq3_s[rows[0] | (high & 1) << 8],
                                            pt_codec_grid_iq3_s[rows[1] | (high & 2) << 7]);
            store_eight_codes(codes + 8 * i,
                              apply_signs(magnitudes, pt_codec_sign_masks[block[IQ3_S_SIGNS + i]]));
        }
        scale_by_nibbles(codes, 32, block + IQ3_S_SCALES, load_half(block + IQ3_S_D), values);
    }
}

/* d * level[nibble], in Q4_0's order */
static void decode_iq4_nl(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ4_NL_BYTES, values += 32)
        scale_levels(block + IQ4_NL_CODES, 16, iq4_levels, load_half(block + IQ4_NL_D), values);
}

/* d * (scale - 32) * level[nibble]. Each 32 values are in Q4_0's order, with a low nibble and two high bits
 * of scale. */
static void decode_iq4_xs(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ4_XS_BYTES, values += 256) {
        float d = load_half(block + IQ4_XS_D);
        uint32_t low = load_u32(block + IQ4_XS_SCALE_LOW);
        uint32_t high = load_u16(block + IQ4_XS_SCALE_HIGH);
        for (int group = 0; group < 8; group++) {
            int scale = bit_field(low, 4 * group, 4) | bit_field(high, 2 * group, 2) << 4;
            scale_levels(block + IQ4_XS_CODES + 16 * group, 16, iq4_levels, d * (float)(scale - 32),
                         values + 32 * group);
        }
    }
}

void pt_install_portable_iq(struct pt_decoders *decoders)
{
    decoders->decode[PT_IQ1_S] = decode_iq1_s;
    decoders->decode[PT_IQ1_M] = decode_iq1_m;
    decoders->decode[PT_IQ2_XXS] = decode_iq2_xxs;
    decoders->decode[PT_IQ2_XS] = decode_iq2_xs;
    decoders->decode[PT_IQ2_S] = decode_iq2_s;
    decoders->decode[PT_IQ3_XXS] = decode_iq3_xxs;
    decoders->decode[PT_IQ3_S] = decode_iq3_s;
    decoders->decode[PT_IQ4_NL] = decode_iq4_nl;
    decoders->decode[PT_IQ4_XS] = decode_iq4_xs;
}
