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

/* Its runtime narrows both to bf16 as it loads them, so wider ones would only fit worse. */
static void pack_float32_group(const struct pt_block_fields *fields, uint8_t *restrict block)
{
    const float both[] = {bf16_to_float(fields->d), bf16_to_float(fields->dmin)};
    memcpy(block + FLOAT32_GROUP_D, both, sizeof both);
    pack_fields(fields->codes, 16, 0, 4, block + FLOAT32_GROUP_CODES);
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

/* The trials were chosen one by one, for the least error on rows of GPT-2 and SmolLM2 with and without an
 * importance matrix. */

#define CENTRED_NIBBLES \
    .group_length = 32, .least_level = -8, .greatest_level = 7, \
    .to = {-10.6F, -9.35F, -8.75F, -8.4F, -8.1F, -7.75F, -7.1F, -6.1F}, .retries_best = true

#define OFFSET_NIBBLES \
    .group_length = 32, .has_offset = true, .least_level = 0, .greatest_level = 15, \
    .from = {0, -0.95F, -0.5F, -0.35F, -0.05F, 0, 0.1F, 0.75F, 0.85F}, \
    .to = {15, 15.2F, 15.4F, 14.8F, 15.35F, 14.2F, 15.55F, 14.95F, 14.15F}, .retries_best = true

const struct pt_block_type pt_q4_0_blocks = {Q4_0_BYTES, CENTRED_NIBBLES, .pack = pack_q4_0};
const struct pt_block_type pt_q4_1_blocks = {Q4_1_BYTES, OFFSET_NIBBLES, .pack = pack_q4_1};
const struct pt_block_type pt_signed_groups = {Q4_0_BYTES, CENTRED_NIBBLES, .has_bf16_steps = true,
                                               .pack = pack_q4_0};
const struct pt_block_type pt_affine_groups = {Q4_1_BYTES, OFFSET_NIBBLES, .has_bf16_steps = true,
                                               .pack = pack_q4_1};
const struct pt_block_type pt_float32_groups = {FLOAT32_GROUP_BYTES, OFFSET_NIBBLES, .has_bf16_steps = true,
                                                .pack = pack_float32_group};

const struct pt_block_type pt_q5_0_blocks = {
    .bytes = Q5_0_BYTES,
    .group_length = 32,
    .least_level = -16,
    .greatest_level = 15,
    .to = {-18.75F, -17.35F, -16.7F, -16.25F, -15.8F, -15.05F, -14.1F, -13.05F},
    .retries_best = true,
    .pack = pack_q5_0,
};

const struct pt_block_type pt_q5_1_blocks = {
    .bytes = Q5_1_BYTES,
    .group_length = 32,
    .has_offset = true,
    .least_level = 0,
    .greatest_level = 31,
    .from = {0, -0.5F, -0.4F, -0.15F, 0.1F, 0.15F, 0.2F, 0.85F, 0.85F},
    .to = {31, 30.9F, 31.45F, 30.15F, 31.65F, 31.1F, 30.15F, 30.15F, 30.8F},
    .retries_best = true,
    .pack = pack_q5_1,
};

const struct pt_block_type pt_iq4_nl_blocks = {
    .bytes = IQ4_NL_BYTES,
    .group_length = 32,
    .has_iq4_levels = true,
    .least_level = -127,
    .greatest_level = 113,
    .to = {-152.5F, -137.5F, -129.5F, -122.5F, -106.5F, 111, 120.5F, 134.5F},
    .retries_best = true,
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
    .from = {0, -0.7F, -0.6F, -0.55F, -0.3F, -0.2F, 0.15F},
    .to = {3, 2.95F, 3.65F, 3.05F, 3.2F, 3.65F, 3.65F},
    .divisors = {15, 14},
    .refits_d = true,
    .pack = pack_q2_k,
};

const struct pt_block_type pt_q3_k_blocks = {
    .bytes = Q3_K_BYTES,
    .group_length = 16,
    .least_level = -4,
    .greatest_level = 3,
    .least_scale = -32,
    .greatest_scale = 31,
    .to = {-6.85F, -4.7F, -4.2F, -3.8F, -3.1F, 4.45F},
    .divisors = {-32},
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
    .from = {0, -0.8F, -0.55F, -0.15F, -0.05F, 0, 0.1F, 0.8F},
    .to = {15, 15.1F, 15.4F, 14.8F, 15.35F, 14.15F, 15.6F, 14.9F},
    .divisors = {63, 62, 61},
    .retries_best = true,
    .refits_d = true,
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
    .from = {0, -0.45F, -0.45F, -0.35F, 0.05F, 0.1F, 0.8F, 0.85F},
    .to = {31, 30.15F, 30.9F, 31.35F, 30.15F, 31.45F, 30.95F, 30.2F},
    .divisors = {63, 62, 61, 60},
    .retries_best = true,
    .refits_d = true,
    .pack = pack_q5_k,
};

const struct pt_block_type pt_q6_k_blocks = {
    .bytes = Q6_K_BYTES,
    .group_length = 16,
    .least_level = -32,
    .greatest_level = 31,
    .least_scale = -128,
    .greatest_scale = 127,
    .to = {-32.1F, -31.05F, -30.05F, -29, -28, -27.05F, -26, -25.1F, -23.8F},
    .divisors = {-128, -127},
    .retries_best = true,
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
    .to = {-141, -130.5F, -122.5F, -106.5F, 90, 111, 121, 134.5F},
    .divisors = {-32, -31, -30},
    .retries_best = true,
    .pack = pack_iq4_xs,
};
