/* Element i of a block, for ggml's types other than the IQ family.
 *
 * Layouts are written field@offset, and d, m and dmin are f16 unless said. Integer terms are worked out as
 * integers and products are taken left to right: regrouping changes a rounding or the sign of a zero. */
#ifndef PT_GOLDEN_GGML_BLOCKS_H
#define PT_GOLDEN_GGML_BLOCKS_H

#include "golden/scalars.h"

/* d@0, sign bits@2. d if the bit is set, else -d. */
PT_REF_FUNCTION float ref_q1_0(struct ref_block block, unsigned i)
{
    return ref_negate_if(!ref_packed(block, 2, 1, i), ref_f16(block, 0));
}

/* d@0, 2-bit codes@2. (code - 1) * d */
PT_REF_FUNCTION float ref_q2_0(struct ref_block block, unsigned i)
{
    return (float)(ref_packed(block, 2, 2, i) - 1) * ref_f16(block, 0);
}

/* d@0, 4-bit codes@2. (code - 8) * d */
PT_REF_FUNCTION float ref_q4_0(struct ref_block block, unsigned i)
{
    return (float)(ref_striped(block, 2, 4, 16, i) - 8) * ref_f16(block, 0);
}

/* d@0, m@2, 4-bit codes@4. code * d + m */
PT_REF_FUNCTION float ref_q4_1(struct ref_block block, unsigned i)
{
    return (float)ref_striped(block, 4, 4, 16, i) * ref_f16(block, 0) + ref_f16(block, 2);
}

/* d@0, the codes' fifth bits@2, their low four@6. (code - 16) * d */
PT_REF_FUNCTION float ref_q5_0(struct ref_block block, unsigned i)
{
    int code = ref_striped(block, 6, 4, 16, i) + 16 * ref_bits(ref_u32(block, 2), i, 1);
    return (float)(code - 16) * ref_f16(block, 0);
}

/* d@0, m@2, the codes' fifth bits@4, their low four@8. code * d + m */
PT_REF_FUNCTION float ref_q5_1(struct ref_block block, unsigned i)
{
    int code = ref_striped(block, 8, 4, 16, i) + 16 * ref_bits(ref_u32(block, 4), i, 1);
    return (float)code * ref_f16(block, 0) + ref_f16(block, 2);
}

/* d@0, int8 codes@2. code * d */
PT_REF_FUNCTION float ref_q8_0(struct ref_block block, unsigned i)
{
    return (float)ref_i8(block, 2 + i) * ref_f16(block, 0);
}

/* d@0, a sum for dot products@2, int8 codes@4. code * d */
PT_REF_FUNCTION float ref_q8_1(struct ref_block block, unsigned i)
{
    return (float)ref_i8(block, 4 + i) * ref_f16(block, 0);
}

/* For each 16 elements a byte@0, scale in the low nibble and minimum in the high; 2-bit codes@16, d@80,
 * dmin@82. d * scale * code - dmin * minimum */
PT_REF_FUNCTION float ref_q2_k(struct ref_block block, unsigned i)
{
    int scale = ref_bits(ref_u8(block, i / 16), 0, 4);
    int minimum = ref_bits(ref_u8(block, i / 16), 4, 4);
    int code = ref_striped(block, 16, 2, 32, i);
    return ref_f16(block, 80) * (float)scale * (float)code - ref_f16(block, 82) * (float)minimum;
}

/* The codes' third bits@0, their low two@32; for each 16 elements a scale, low four bits@96 and high two@104;
 * d@108. d * (scale - 32) * (code - 4) */
PT_REF_FUNCTION float ref_q3_k(struct ref_block block, unsigned i)
{
    int scale = ref_striped(block, 96, 4, 8, i / 16) + 16 * ref_striped(block, 104, 2, 4, i / 16);
    int code = ref_striped(block, 32, 2, 32, i) + 4 * ref_striped(block, 0, 1, 32, i);
    return ref_f16(block, 108) * (float)(scale - 32) * (float)(code - 4);
}

/* The head of Q4_K and Q5_K: d@0, dmin@2, and a 6-bit scale and minimum for each 32 elements. The first four
 * scales@4 and minimums@8 have a byte each. The last four pairs share a byte@12 for their low nibbles, and
 * keep their high bits on top of the first four's bytes. d * scale * code - dmin * minimum */
PT_REF_FUNCTION float ref_scale_k_code(struct ref_block block, unsigned i, int code)
{
    unsigned group = i / 32;
    uint8_t scale_byte = ref_u8(block, 4 + group % 4), minimum_byte = ref_u8(block, 8 + group % 4);
    int scale = ref_bits(scale_byte, 0, 6), minimum = ref_bits(minimum_byte, 0, 6);
    if (group >= 4) {
        uint8_t low_nibbles = ref_u8(block, 12 + group % 4);
        scale = ref_bits(low_nibbles, 0, 4) + 16 * ref_bits(scale_byte, 6, 2);
        minimum = ref_bits(low_nibbles, 4, 4) + 16 * ref_bits(minimum_byte, 6, 2);
    }
    return ref_f16(block, 0) * (float)scale * (float)code - ref_f16(block, 2) * (float)minimum;
}

/* That head, then 4-bit codes@16. */
PT_REF_FUNCTION float ref_q4_k(struct ref_block block, unsigned i)
{
    return ref_scale_k_code(block, i, ref_striped(block, 16, 4, 32, i));
}

/* That head, then the codes' fifth bits@16 and their low four@48. */
PT_REF_FUNCTION float ref_q5_k(struct ref_block block, unsigned i)
{
    int code = ref_striped(block, 48, 4, 32, i) + 16 * ref_striped(block, 16, 1, 32, i);
    return ref_scale_k_code(block, i, code);
}

/* The codes' low four bits@0, their high two@128, an int8 scale for each 16 elements@192, d@208.
 * d * scale * (code - 32) */
PT_REF_FUNCTION float ref_q6_k(struct ref_block block, unsigned i)
{
    int code = ref_striped(block, 0, 4, 64, i) + 16 * ref_striped(block, 128, 2, 32, i);
    return ref_f16(block, 208) * (float)ref_i8(block, 192 + i / 16) * (float)(code - 32);
}

/* f32 d@0, int8 codes@4, sums for dot products@260. d * code */
PT_REF_FUNCTION float ref_q8_k(struct ref_block block, unsigned i)
{
    return ref_f32(block, 0) * (float)ref_i8(block, 4 + i);
}

/* Each byte of the run is a fraction of 256 whose base-3 digits are trits. The first digits of all the
 * run's bytes come first, then their second digits, and so on. */
PT_REF_FUNCTION int ref_trit(struct ref_block block, unsigned offset, unsigned run, unsigned index)
{
    int fraction = ref_u8(block, offset + index % run);
    for (unsigned digit = 0; digit < index / run; digit++)
        fraction = fraction * 3 % 256;
    return fraction * 3 / 256;
}

/* 160 trits in 32 bytes@0, 80 in 16 bytes@32, 16 in 4 bytes@48, d@52. (trit - 1) * d */
PT_REF_FUNCTION float ref_tq1_0(struct ref_block block, unsigned i)
{
    int trit = i < 160   ? ref_trit(block, 0, 32, i)
               : i < 240 ? ref_trit(block, 32, 16, i - 160)
                         : ref_trit(block, 48, 4, i - 240);
    return (float)(trit - 1) * ref_f16(block, 52);
}

/* 2-bit codes@0, d@64. (code - 1) * d */
PT_REF_FUNCTION float ref_tq2_0(struct ref_block block, unsigned i)
{
    return (float)(ref_striped(block, 0, 2, 32, i) - 1) * ref_f16(block, 64);
}

/* ggml doubles E2M1 into integers and halves the scale. So, unlike F4, code 8 is +0. */
PT_REF_TABLE int8_t ref_doubled_e2m1[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* An exponent@0, E2M1 codes@1. code * 2^(exponent - 127); unlike F8_E8M0, 255 is not NaN. */
PT_REF_FUNCTION float ref_mxfp4(struct ref_block block, unsigned i)
{
    float half_scale = ref_power_of_two(ref_u8(block, 0) - 128);
    return (float)ref_doubled_e2m1[ref_striped(block, 1, 4, 16, i)] * half_scale;
}

/* An E4M3 scale for each 16 elements@0, E2M1 codes@4. code * scale
 * The scale's top bit is no sign, and no scale is NaN: 0x7F is 0 and 0xFF is 480. */
PT_REF_FUNCTION float ref_nvfp4(struct ref_block block, unsigned i)
{
    uint8_t scale_code = ref_u8(block, i / 16);
    float half_scale = scale_code == 0x7F ? 0.0F : 0.5F * ref_finite_float(scale_code & 0x7F, 4, 3, 7);
    return (float)ref_doubled_e2m1[ref_striped(block, 4, 4, 8, i)] * half_scale;
}

#endif
