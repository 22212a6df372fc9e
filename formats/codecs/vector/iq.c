/* The IQ types. Below four bits a weight, each 8 values are one row of a fixed grid (two rows, for IQ3). Rows
 * are fetched with plain loads, as gathers are slow on many processors. */
#include "formats/codecs/grids.h"
#include "formats/codecs/vector/codes.h"

/* Every IQ1, IQ2 and IQ3 scale is d * fraction * (2 * scale + 1). The product is exact, whatever the order.
 */
static inline void set_odd_multiples(struct group_scales *scales, int first, floats_8 d, float fraction,
                                     floats_8 eight)
{
    set_8_scales(scales, first,
                 multiply(d, multiply_add(eight, broadcast(2 * fraction), broadcast(fraction))));
}

/* IQ2_XS and IQ2_S have a nibble of scale for each 16 values. */
static inline void set_iq2_scales(struct group_scales *scales, floats_8 d, const uint8_t *nibbles)
{
    for (int half = 0; half < 2; half++)
        set_odd_multiples(scales, 8 * half, d, 0.125F, widen_fields(load_u32(nibbles + 4 * half), 4));
}

static inline void store_signed_row(grid_row magnitudes, const uint64_t *sign_masks, floats_8 scale,
                                    float *values)
{
    store_8(multiply(widen_signed_row(magnitudes, load_row(sign_masks)), scale), values);
}

/* IQ1 shifts a row by an eighth, up or down. The sum comes first, or a zero scale would give wrong signs. */
static inline void store_shifted_row(int row, int down, floats_8 scale, float *values)
{
    static const float shifts[2] = {0.125F, -0.125F};
    store_8(multiply(add(widen_8_bytes(pt_codec_grid_iq1 + row), broadcast(shifts[down])), scale), values);
}

/* d * (2 * scale + 1) * (grid +- 1/8). Each 32 values have a u16: three high index bits for each of four
 * rows, three bits of scale, and the shift's sign. */
static void decode_iq1_s(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ1_S_BYTES) {
        struct group_scales scales;
        set_odd_multiples(&scales, 0, broadcast_half(block + IQ1_S_D), 1,
                          widen_iq1_s_scales(block + IQ1_S_WORDS));
        for (int group = 0; group < 8; group++) {
            uint32_t word = load_u16(block + IQ1_S_WORDS + 2 * group);
            for (int i = 0; i < 4; i++, values += 8)
                store_shifted_row(block[IQ1_S_ROWS + 4 * group + i] | bit_field(word, 3 * i, 3) << 8,
                                  bit_field(word, 15, 1), group_scale(&scales, group), values);
        }
    }
}

/* d * (2 * scale + 1) * (grid +- 1/8). Each row has a nibble: three high index bits and the shift's sign.
 * Each 64 values have a u16: four 3-bit scales and a nibble of d. */
static void decode_iq1_m(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ1_M_BYTES) {
        struct group_scales scales;
        floats_8 d = broadcast_half_bits(iq1_m_d_bits(block));
        for (int half = 0; half < 2; half++) {
            uint32_t words = load_u32(block + IQ1_M_SCALES + 4 * half);
            int adjacent = bit_field(words, 0, 12) | bit_field(words, 16, 12) << 12;
            set_odd_multiples(&scales, 8 * half, d, 1, widen_fields((uint32_t)adjacent, 3));
        }
        for (int group = 0; group < 16; group++) {
            uint32_t nibbles = block[IQ1_M_HIGH + group];
            for (int i = 0; i < 2; i++, values += 8)
                store_shifted_row(block[IQ1_M_ROWS + 2 * group + i] | bit_field(nibbles, 4 * i, 3) << 8,
                                  bit_field(nibbles, 4 * i + 3, 1), group_scale(&scales, group), values);
        }
    }
}

/* d * (2 * scale + 1) / 8 * +-grid. Each 32 values have four row indices, then a u32: seven signs for each
 * row, and four bits of scale. */
static void decode_iq2_xxs(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ2_XXS_BYTES) {
        /* The indices pass through as if they were words too, so the scales are the odd entries. */
        struct group_scales scales;
        for (int half = 0; half < 2; half++)
            set_odd_multiples(&scales, 8 * half, broadcast_half(block + IQ2_XXS_D), 0.125F,
                              widen_top_nibbles(block + IQ2_XXS_GROUPS + 32 * half));
        for (int group = 0; group < 8; group++) {
            const uint8_t *rows = block + IQ2_XXS_GROUPS + 8 * group;
            uint32_t word = load_u32(rows + 4);
            for (int i = 0; i < 4; i++, values += 8)
                store_signed_row(load_row(pt_codec_grid_iq2_xxs + rows[i]),
                                 pt_codec_even_sign_masks + bit_field(word, 7 * i, 7),
                                 group_scale(&scales, 2 * group + 1), values);
        }
    }
}

/* d * (2 * scale + 1) / 8 * +-grid. Each row is a u16: a 9-bit index under seven signs. */
static void decode_iq2_xs(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ2_XS_BYTES) {
        struct group_scales scales;
        set_iq2_scales(&scales, broadcast_half(block + IQ2_XS_D), block + IQ2_XS_SCALES);
        for (int group = 0; group < 16; group++) {
            for (int i = 0; i < 2; i++, values += 8) {
                uint32_t word = load_u16(block + IQ2_XS_WORDS + 4 * group + 2 * i);
                store_signed_row(load_row(pt_codec_grid_iq2_xs + (word & 511)),
                                 pt_codec_even_sign_masks + (word >> 9), group_scale(&scales, group), values);
            }
        }
    }
}

/* d * (2 * scale + 1) / 8 * +-grid. Each row has an index byte, two high index bits and a byte of signs. */
static void decode_iq2_s(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ2_S_BYTES) {
        struct group_scales scales;
        set_iq2_scales(&scales, broadcast_half(block + IQ2_S_D), block + IQ2_S_SCALES);
        for (int run = 0; run < 8; run++) {
            uint32_t high = block[IQ2_S_HIGH + run];
            for (int i = 0; i < 4; i++, values += 8) {
                int row = block[IQ2_S_ROWS + 4 * run + i] | bit_field(high, 2 * i, 2) << 8;
                store_signed_row(load_row(pt_codec_grid_iq2_s + row),
                                 pt_codec_sign_masks + block[IQ2_S_SIGNS + 4 * run + i],
                                 group_scale(&scales, 2 * run + i / 2), values);
            }
        }
    }
}

/* d * (2 * scale + 1) / 4 * +-grid. Each 4 values have a row index, and each 32 a u32 like IQ2_XXS's. */
static void decode_iq3_xxs(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ3_XXS_BYTES) {
        struct group_scales scales;
        set_odd_multiples(&scales, 0, broadcast_half(block + IQ3_XXS_D), 0.25F,
                          widen_top_nibbles(block + IQ3_XXS_WORDS));
        for (int group = 0; group < 8; group++) {
            const uint8_t *rows = block + IQ3_XXS_ROWS + 8 * group;
            uint32_t word = load_u32(block + IQ3_XXS_WORDS + 4 * group);
            for (int i = 0; i < 4; i++, rows += 2, values += 8)
                store_signed_row(join_rows(pt_codec_grid_iq3_xxs + rows[0], pt_codec_grid_iq3_xxs + rows[1]),
                                 pt_codec_even_sign_masks + bit_field(word, 7 * i, 7),
                                 group_scale(&scales, group), values);
        }
    }
}

/* d * (2 * scale + 1) * +-grid. Each 4 values have an index byte and a high index bit, each 32 a nibble of
 * scale, and each value a sign. */
static void decode_iq3_s(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ3_S_BYTES) {
        struct group_scales scales;
        set_odd_multiples(&scales, 0, broadcast_half(block + IQ3_S_D), 1,
                          widen_fields(load_u32(block + IQ3_S_SCALES), 4));
        uint16_t indices[64];
        for (int i = 0; i < 4; i++)
            join_ninth_bits(block + IQ3_S_ROWS + 16 * i, block + IQ3_S_HIGH + 2 * i, indices + 16 * i);
        for (int group = 0; group < 8; group++) {
            const uint16_t *rows = indices + 8 * group;
            for (int i = 0; i < 4; i++, rows += 2, values += 8)
                store_signed_row(join_rows(pt_codec_grid_iq3_s + rows[0], pt_codec_grid_iq3_s + rows[1]),
                                 pt_codec_sign_masks + block[IQ3_S_SIGNS + 4 * group + i],
                                 group_scale(&scales, group), values);
        }
    }
}

/* d * level[nibble], in Q4_0's order */
static void decode_iq4_nl(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ4_NL_BYTES, values += 32)
        store_scaled(look_up(iq4_levels, load_nibbles(block + IQ4_NL_CODES)),
                     broadcast_half(block + IQ4_NL_D), values);
}

/* d * (scale - 32) * level[nibble]. Each 32 values are in Q4_0's order, with a low nibble and two high bits
 * of scale. */
static void decode_iq4_xs(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += IQ4_XS_BYTES, values += 256) {
        struct group_scales scales;
        floats_8 low = add(widen_fields(load_u32(block + IQ4_XS_SCALE_LOW), 4), broadcast(-32));
        floats_8 high = widen_fields(load_u32(block + IQ4_XS_SCALE_HIGH), 2);
        set_8_scales(&scales, 0,
                     multiply(broadcast_half(block + IQ4_XS_D), multiply_add(high, broadcast(16), low)));
        for (int group = 0; group < 8; group++)
            store_scaled(look_up(iq4_levels, load_nibbles(block + IQ4_XS_CODES + 16 * group)),
                         group_scale(&scales, group), values + 32 * group);
    }
}

void pt_install_vector_iq(struct pt_decoders *decoders)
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
