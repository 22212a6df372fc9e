/* Element i of a block, for ggml's IQ types, whose codes index fixed tables. The notation is that of
 * ggml_blocks.h; a group is 32 elements and an octet is 8. */
#ifndef PT_GOLDEN_IQ_BLOCKS_H
#define PT_GOLDEN_IQ_BLOCKS_H

#include "geometry/iq_grids.h"
#include "golden/scalars.h"

PT_REF_TABLE uint64_t ref_iq1_grid[2048] = {PT_GRID_IQ1};
PT_REF_TABLE uint64_t ref_iq2_xxs_grid[256] = {PT_GRID_IQ2_XXS};
PT_REF_TABLE uint64_t ref_iq2_xs_grid[512] = {PT_GRID_IQ2_XS};
PT_REF_TABLE uint64_t ref_iq2_s_grid[1024] = {PT_GRID_IQ2_S};
PT_REF_TABLE uint32_t ref_iq3_xxs_grid[256] = {PT_GRID_IQ3_XXS};
PT_REF_TABLE uint32_t ref_iq3_s_grid[512] = {PT_GRID_IQ3_S};
PT_REF_TABLE int8_t ref_iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                          1,    13,   25,  38,  53,  69,  89,  113};

PT_REF_FUNCTION float ref_grid_value(uint64_t row, unsigned column)
{
    return (float)(int8_t)(row >> 8 * column & 0xFF);
}

/* An octet may store seven sign bits. The eighth then makes the count of negatives even. */
PT_REF_FUNCTION int ref_sign_with_parity(int seven_signs, unsigned position)
{
    if (position < 7)
        return ref_bits(seven_signs, position, 1);
    int parity = 0;
    for (unsigned bit = 0; bit < 7; bit++)
        parity ^= ref_bits(seven_signs, bit, 1);
    return parity;
}

/* Both IQ1 types: d * (2 * scale + 1) * (grid value + 1/8), or - 1/8 if `shifted_down`. */
PT_REF_FUNCTION float ref_iq1_value(float d, int scale, int row, unsigned i, int shifted_down)
{
    float shifted = ref_grid_value(ref_iq1_grid[row], i % 8) + ref_negate_if(shifted_down, 0.125F);
    return d * (float)(2 * scale + 1) * shifted;
}

/* d@0, the low byte of each octet's row@2, a u16 for each group@34: from its lowest bit, the three high bits
 * of each of its four rows, a 3-bit scale and the shift. */
PT_REF_FUNCTION float ref_iq1_s(struct ref_block block, unsigned i)
{
    unsigned octet = i / 8;
    uint16_t word = ref_u16(block, 34 + 2 * (i / 32));
    int row = ref_u8(block, 2 + octet) + 256 * ref_bits(word, 3 * (octet % 4), 3);
    return ref_iq1_value(ref_f16(block, 0), ref_bits(word, 12, 3), row, i, ref_bits(word, 15, 1));
}

/* The low byte of each octet's row@0; a nibble for each octet@32, the row's three high bits under the shift;
 * four u16@48, each with four 3-bit scales (one for each 16 elements) under one nibble of d. */
PT_REF_FUNCTION float ref_iq1_m(struct ref_block block, unsigned i)
{
    uint32_t d_code = 0;
    for (unsigned word = 0; word < 4; word++)
        d_code |= (uint32_t)ref_bits(ref_u16(block, 48 + 2 * word), 12, 4) << 4 * word;
    int scale = ref_bits(ref_u16(block, 48 + 2 * (i / 64)), 3 * (i / 16 % 4), 3);
    int nibble = ref_packed(block, 32, 4, i / 8);
    int row = ref_u8(block, i / 8) + 256 * ref_bits(nibble, 0, 3);
    return ref_iq1_value(ref_half(d_code), scale, row, i, ref_bits(nibble, 3, 1));
}

/* All IQ2 types: d * (scale + 1/2) * 1/4 * grid value, with a sign. */
PT_REF_FUNCTION float ref_iq2_value(float d, int scale, uint64_t grid_row, unsigned i, int negative)
{
    return ref_negate_if(negative, d * ((float)scale + 0.5F) * 0.25F * ref_grid_value(grid_row, i % 8));
}

/* d@0, then eight bytes for each group: the rows of its four octets, and a u32 of their seven signs each
 * under a 4-bit scale. */
PT_REF_FUNCTION float ref_iq2_xxs(struct ref_block block, unsigned i)
{
    unsigned group_offset = 2 + 8 * (i / 32), octet_in_group = i / 8 % 4;
    int row = ref_u8(block, group_offset + octet_in_group);
    uint32_t word = ref_u32(block, group_offset + 4);
    int negative = ref_sign_with_parity(ref_bits(word, 7 * octet_in_group, 7), i % 8);
    return ref_iq2_value(ref_f16(block, 0), ref_bits(word, 28, 4), ref_iq2_xxs_grid[row], i, negative);
}

/* d@0, a u16 for each octet@2 with a 9-bit row under seven signs, a 4-bit scale for each 16 elements@66. */
PT_REF_FUNCTION float ref_iq2_xs(struct ref_block block, unsigned i)
{
    uint16_t word = ref_u16(block, 2 + 2 * (i / 8));
    int row = ref_bits(word, 0, 9);
    int negative = ref_sign_with_parity(ref_bits(word, 9, 7), i % 8);
    int scale = ref_packed(block, 66, 4, i / 16);
    return ref_iq2_value(ref_f16(block, 0), scale, ref_iq2_xs_grid[row], i, negative);
}

/* d@0, the low byte of each octet's row@2, sign bits@34, the rows' two high bits@66, a 4-bit scale for each
 * 16 elements@74. */
PT_REF_FUNCTION float ref_iq2_s(struct ref_block block, unsigned i)
{
    int row = ref_u8(block, 2 + i / 8) + 256 * ref_packed(block, 66, 2, i / 8);
    int scale = ref_packed(block, 74, 4, i / 16);
    return ref_iq2_value(ref_f16(block, 0), scale, ref_iq2_s_grid[row], i, ref_packed(block, 34, 1, i));
}

/* d@0, a row for each 4 elements@2, a u32 for each group@66 with seven signs for each octet under a 4-bit
 * scale. d * (scale + 1/2) * 1/2 * grid value, with a sign. */
PT_REF_FUNCTION float ref_iq3_xxs(struct ref_block block, unsigned i)
{
    float grid_value = ref_grid_value(ref_iq3_xxs_grid[ref_u8(block, 2 + i / 4)], i % 4);
    uint32_t word = ref_u32(block, 66 + 4 * (i / 32));
    int scale = ref_bits(word, 28, 4);
    int negative = ref_sign_with_parity(ref_bits(word, 7 * (i / 8 % 4), 7), i % 8);
    return ref_negate_if(negative, ref_f16(block, 0) * ((float)scale + 0.5F) * 0.5F * grid_value);
}

/* d@0, the low byte of a row for each 4 elements@2, the rows' ninth bits@66, sign bits@74, a 4-bit scale for
 * each group@106. d * (2 * scale + 1) * grid value, with a sign. */
PT_REF_FUNCTION float ref_iq3_s(struct ref_block block, unsigned i)
{
    int row = ref_u8(block, 2 + i / 4) + 256 * ref_packed(block, 66, 1, i / 4);
    int scale = ref_packed(block, 106, 4, i / 32);
    float value = ref_f16(block, 0) * (float)(2 * scale + 1) * ref_grid_value(ref_iq3_s_grid[row], i % 4);
    return ref_negate_if(ref_packed(block, 74, 1, i), value);
}

/* d@0, 4-bit codes@2. d * level */
PT_REF_FUNCTION float ref_iq4_nl(struct ref_block block, unsigned i)
{
    return ref_f16(block, 0) * (float)ref_iq4_levels[ref_striped(block, 2, 4, 16, i)];
}

/* d@0; for each group a scale, high two bits@2 and low four@4; 4-bit codes@8. d * (scale - 32) * level */
PT_REF_FUNCTION float ref_iq4_xs(struct ref_block block, unsigned i)
{
    int scale = ref_packed(block, 4, 4, i / 32) + 16 * ref_bits(ref_u16(block, 2), 2 * (i / 32), 2);
    return ref_f16(block, 0) * (float)(scale - 32) * (float)ref_iq4_levels[ref_striped(block, 8, 4, 16, i)];
}

#endif
