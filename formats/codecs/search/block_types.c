/* Each packing undoes the portable decoder of its type, which describes the layout. */
#include "formats/codecs/search/block_types.h"

#include "formats/codecs/layouts.h"

static void store_half(uint8_t *target, uint16_t bits)
{
    memcpy(target, &bits, sizeof bits);
}

/* Byte i of `count` takes a field of `width` bits from each of codes i, i + count, i + 2 * count..., lowest
 * first, until it is full. The field starts at bit `first` of the code. */
static inline void pack_fields(const uint8_t *restrict codes, size_t count, int first, int width,
                               uint8_t *restrict target)
{
    typedef uint64_t sixteen_bytes __attribute__((vector_size(16)));
    for (size_t i = 0; i < count; i += 16) {
        sixteen_bytes packed = {0};
        for (int field = 0; field < 8 / width; field++) {
            sixteen_bytes run;
            memcpy(&run, codes + field * count + i, sizeof run);
            packed |= (run >> first & EACH_BYTE((1U << width) - 1)) << field * width;
        }
        memcpy(target + i, &packed, sizeof packed);
    }
}

/* The same for a block of 256 codes, in runs of `count` bytes. */
static inline void pack_runs(const uint8_t *codes, size_t count, int first, int width, uint8_t *target)
{
    for (size_t done = 0; done < 256; done += count * 8 / width, target += count)
        pack_fields(codes + done, count, first, width, target);
}

/* Bit i is the fifth bit of code i. The product gathers one bit of each of eight bytes in its top byte. */
static void pack_fifth_bits(const uint8_t *codes, uint8_t *target)
{
    for (size_t i = 0; i < 4; i++)
        target[i] =
            (uint8_t)((load_u64(codes + 8 * i) >> 4 & EACH_BYTE(1)) * UINT64_C(0x0102040810204080) >> 56);
}

/* IQ4_NL has the same layout. */
static void pack_q4_0(const struct pt_block_fields *fields, uint8_t *restrict block)
{
    store_half(block + Q4_0_D, fields->d);
    pack_fields(fields->codes, 16, 0, 4, block + Q4_0_CODES);
}

static void pack_q4_1(const struct pt_block_fields *fields, uint8_t *restrict block)
{
    store_half(block + Q4_1_D, fields->d);
    store_half(block + Q4_1_M, fields->dmin);
    pack_fields(fields->codes, 16, 0, 4, block + Q4_1_CODES);
}

static void pack_q5_0(const struct pt_block_fields *fields, uint8_t *restrict block)
{
    store_half(block + Q5_0_D, fields->d);
    pack_fifth_bits(fields->codes, block + Q5_0_HIGH);
    pack_fields(fields->codes, 16, 0, 4, block + Q5_0_CODES);
}

static void pack_q5_1(const struct pt_block_fields *fields, uint8_t *restrict block)
{
    store_half(block + Q5_1_D, fields->d);
    store_half(block + Q5_1_M, fields->dmin);
    pack_fifth_bits(fields->codes, block + Q5_1_HIGH);
    pack_fields(fields->codes, 16, 0, 4, block + Q5_1_CODES);
}

static void pack_q2_k(const struct pt_block_fields *fields, uint8_t *restrict block)
{
    store_half(block + Q2_K_D, fields->d);
    store_half(block + Q2_K_DMIN, fields->dmin);
    for (int group = 0; group < 16; group++)
        block[Q2_K_SCALES + group] = (uint8_t)(fields->scales[group] | fields->minimums[group] << 4);
    pack_runs(fields->codes, 32, 0, 2, block + Q2_K_CODES);
}

static void pack_q3_k(const struct pt_block_fields *fields, uint8_t *restrict block)
{
    uint8_t scales[12] = {0};
    for (int group = 0; group < 16; group++) {
        int scale = fields->scales[group] + 32;
        scales[group % 8] |= (uint8_t)((scale & 15) << 4 * (group / 8));
        scales[8 + group % 4] |= (uint8_t)(scale >> 4 << 2 * (group / 4));
    }
    store_half(block + Q3_K_D, fields->d);
    memcpy(block + Q3_K_SCALES, scales, sizeof scales);
    pack_runs(fields->codes, 32, 0, 2, block + Q3_K_CODES);
    pack_runs(fields->codes, 32, 2, 1, block + Q3_K_HIGH);
}

/* Q4_K and Q5_K begin alike. */
static void pack_scales_and_minimums(const struct pt_block_fields *fields, uint8_t *restrict block)
{
    const int32_t *scales = fields->scales;
    const int32_t *minimums = fields->minimums;
    store_half(block + Q4_K_D, fields->d);
    store_half(block + Q4_K_DMIN, fields->dmin);
    for (int i = 0; i < 4; i++) {
        block[Q4_K_SCALES + i] = (uint8_t)(scales[i] | scales[i + 4] >> 4 << 6);
        block[Q4_K_SCALES + 4 + i] = (uint8_t)(minimums[i] | minimums[i + 4] >> 4 << 6);
        block[Q4_K_SCALES + 8 + i] = (uint8_t)((scales[i + 4] & 15) | (minimums[i + 4] & 15) << 4);
    }
}

static void pack_q4_k(const struct pt_block_fields *fields, uint8_t *restrict block)
{
    pack_scales_and_minimums(fields, block);
    pack_runs(fields->codes, 32, 0, 4, block + Q4_K_CODES);
}

static void pack_q5_k(const struct pt_block_fields *fields, uint8_t *restrict block)
{
    pack_scales_and_minimums(fields, block);
    pack_runs(fields->codes, 32, 0, 4, block + Q5_K_CODES);
    pack_runs(fields->codes, 32, 4, 1, block + Q5_K_HIGH);
}

static void pack_q6_k(const struct pt_block_fields *fields, uint8_t *restrict block)
{
    store_half(block + Q6_K_D, fields->d);
    for (int group = 0; group < 16; group++)
        block[Q6_K_SCALES + group] = (uint8_t)fields->scales[group];
    pack_runs(fields->codes, 64, 0, 4, block + Q6_K_CODES);
    pack_runs(fields->codes, 32, 4, 2, block + Q6_K_HIGH);
}

static void pack_iq4_xs(const struct pt_block_fields *fields, uint8_t *restrict block)
{
    uint32_t low = 0;
    uint32_t high = 0;
    for (int group = 0; group < 8; group++) {
        uint32_t scale = (uint32_t)(fields->scales[group] + 32);
        low |= (scale & 15) << 4 * group;
        high |= scale >> 4 << 2 * group;
    }
    store_half(block + IQ4_XS_D, fields->d);
    store_half(block + IQ4_XS_SCALE_HIGH, (uint16_t)high);
    memcpy(block + IQ4_XS_SCALE_LOW, &low, sizeof low);
    pack_runs(fields->codes, 16, 0, 4, block + IQ4_XS_CODES);
}

const struct pt_block_type pt_q4_0_blocks = {
    .bytes = Q4_0_BYTES,
    .group_length = 32,
    .least_level = -8,
    .greatest_level = 7,
    .trials = {{0, -8.8F},
               {0, -8.5F},
               {0, -8.2F},
               {0, -7.9F},
               {0, -7.6F},
               {0, -7.3F},
               {0, 7.7F},
               {0, 7.4F},
               {0, 7.1F},
               {0, 6.9F}},
    .refinements = 1,
    .pack = pack_q4_0,
};

const struct pt_block_type pt_q4_1_blocks = {
    .bytes = Q4_1_BYTES,
    .group_length = 32,
    .has_offset = true,
    .least_level = 0,
    .greatest_level = 15,
    .trials = {{0.35F, 14.65F},
               {0.35F, 15.1F},
               {0.35F, 15.55F},
               {-0.1F, 14.65F},
               {-0.1F, 15.1F},
               {-0.1F, 15.55F},
               {-0.55F, 14.65F},
               {-0.55F, 15.1F},
               {-0.55F, 15.55F}},
    .refinements = 1,
    .pack = pack_q4_1,
};

const struct pt_block_type pt_q5_0_blocks = {
    .bytes = Q5_0_BYTES,
    .group_length = 32,
    .least_level = -16,
    .greatest_level = 15,
    .trials = {{0, -16.7F},
               {0, -16.35F},
               {0, -16},
               {0, -15.65F},
               {0, -15.3F},
               {0, -14.95F},
               {0, -14.6F},
               {0, -14.25F},
               {0, -13.9F},
               {0, -13.55F}},
    .refinements = 1,
    .pack = pack_q5_0,
};

const struct pt_block_type pt_q5_1_blocks = {
    .bytes = Q5_1_BYTES,
    .group_length = 32,
    .has_offset = true,
    .least_level = 0,
    .greatest_level = 31,
    .trials = {{0.35F, 30.65F},
               {0.35F, 31.1F},
               {0.35F, 31.55F},
               {-0.1F, 30.65F},
               {-0.1F, 31.1F},
               {-0.1F, 31.55F},
               {-0.55F, 30.65F},
               {-0.55F, 31.1F},
               {-0.55F, 31.55F}},
    .refinements = 1,
    .pack = pack_q5_1,
};

const struct pt_block_type pt_iq4_nl_blocks = {
    .bytes = IQ4_NL_BYTES,
    .group_length = 32,
    .has_iq4_levels = true,
    .least_level = -127,
    .greatest_level = 113,
    .trials = {{0, -135},
               {0, -131},
               {0, -127},
               {0, -123},
               {0, -119},
               {0, -115},
               {0, 120},
               {0, 116},
               {0, 113},
               {0, 109}},
    .refinements = 1,
    .pack = pack_q4_0,
};

const struct pt_block_type pt_q2_k_blocks = {
    .bytes = Q2_K_BYTES,
    .group_length = 16,
    .has_offset = true,
    .least_level = 0,
    .greatest_level = 3,
    .least_scale = 0,
    .greatest_scale = 15,
    .trials = {{0.2F, 2.8F},
               {0.2F, 3.2F},
               {0.2F, 3.6F},
               {-0.2F, 2.8F},
               {-0.2F, 3.2F},
               {-0.2F, 3.6F},
               {-0.6F, 2.8F},
               {-0.6F, 3.2F},
               {-0.6F, 3.6F}},
    .divisors = {15, 14, 13, 12},
    .refinements = 1,
    .refits = 1,
    .pack = pack_q2_k,
};

const struct pt_block_type pt_q3_k_blocks = {
    .bytes = Q3_K_BYTES,
    .group_length = 16,
    .least_level = -4,
    .greatest_level = 3,
    .least_scale = -32,
    .greatest_scale = 31,
    .trials = {{0, -4.7F},
               {0, -4.45F},
               {0, -4.2F},
               {0, -3.95F},
               {0, -3.7F},
               {0, -3.45F},
               {0, 3.5F},
               {0, 3.3F},
               {0, 3.1F},
               {0, 2.9F}},
    .divisors = {-32, -31, -30.5F, -30},
    .refinements = 1,
    .refits = 1,
    .pack = pack_q3_k,
};

const struct pt_block_type pt_q4_k_blocks = {
    .bytes = Q4_K_BYTES,
    .group_length = 32,
    .has_offset = true,
    .least_level = 0,
    .greatest_level = 15,
    .least_scale = 0,
    .greatest_scale = 63,
    .trials = {{0.35F, 14.65F},
               {0.35F, 15.1F},
               {0.35F, 15.55F},
               {-0.1F, 14.65F},
               {-0.1F, 15.1F},
               {-0.1F, 15.55F},
               {-0.55F, 14.65F},
               {-0.55F, 15.1F},
               {-0.55F, 15.55F}},
    .divisors = {63, 62, 61, 60},
    .refinements = 1,
    .refits = 1,
    .pack = pack_q4_k,
};

const struct pt_block_type pt_q5_k_blocks = {
    .bytes = Q5_K_BYTES,
    .group_length = 32,
    .has_offset = true,
    .least_level = 0,
    .greatest_level = 31,
    .least_scale = 0,
    .greatest_scale = 63,
    .trials = {{0.35F, 30.65F},
               {0.35F, 31.1F},
               {0.35F, 31.55F},
               {-0.1F, 30.65F},
               {-0.1F, 31.1F},
               {-0.1F, 31.55F},
               {-0.55F, 30.65F},
               {-0.55F, 31.1F},
               {-0.55F, 31.55F}},
    .divisors = {63, 62, 61, 60},
    .refinements = 1,
    .refits = 1,
    .pack = pack_q5_k,
};

const struct pt_block_type pt_q6_k_blocks = {
    .bytes = Q6_K_BYTES,
    .group_length = 16,
    .least_level = -32,
    .greatest_level = 31,
    .least_scale = -128,
    .greatest_scale = 127,
    .trials = {{0, -32.4F},
               {0, -32},
               {0, -31.6F},
               {0, -31.2F},
               {0, -30.8F},
               {0, -30.4F},
               {0, -30},
               {0, -29.6F},
               {0, -29.2F},
               {0, -28.8F},
               {0, -28.4F},
               {0, -28}},
    .divisors = {-128},
    .refinements = 0,
    .refits = 1,
    .pack = pack_q6_k,
};

const struct pt_block_type pt_iq4_xs_blocks = {
    .bytes = IQ4_XS_BYTES,
    .group_length = 32,
    .has_iq4_levels = true,
    .least_level = -127,
    .greatest_level = 113,
    .least_scale = -32,
    .greatest_scale = 31,
    .trials = {{0, -135},
               {0, -131},
               {0, -127},
               {0, -123},
               {0, -119},
               {0, -115},
               {0, 120},
               {0, 116},
               {0, 113},
               {0, 109}},
    .divisors = {-32, -31, -30.5F, -30},
    .refinements = 1,
    .refits = 1,
    .pack = pack_iq4_xs,
};
