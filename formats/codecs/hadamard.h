/* An EXL3 block's codebook values to its final weights, by a Hadamard transform that never rounds. Every CPU
 * level shares it, through the compilers' generic vectors. Before including this, define LANES as 4 or 8,
 * and MULTIPLY_ADD(a, b, c) if the level can round a * b + c once.
 *
 * Each of the 14 stages of H * Q * H acts on one bit of the input or output index, and they may come in any
 * order. A stage needs no shuffle while its bit chooses between registers, so each is done at such a moment.
 * The first 11 are done a strip at a time, which stays in the first cache. */
#ifndef PT_FORMATS_CODECS_HADAMARD_H
#define PT_FORMATS_CODECS_HADAMARD_H

#include "formats/codecs/decoders.h"
#include "formats/codecs/trellis.h"
#include "formats/codecs/unrolling.h"

typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef float floats __attribute__((vector_size(4 * LANES)));
/* Within an array of floats or of shorter numbers. */
typedef int32_t stored_ints __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

enum {
    RUN_STATES = 32, /* positions that share output bits 0 to 2 */
    RUN_VECTORS = RUN_STATES / LANES,
    ROW_VECTORS = BLOCK_SIDE / LANES,
    STRIP_VALUES = TILE_SIDE * BLOCK_SIDE,
};

/* One tile's outputs, for every input. */
struct strip {
    ints of[TILE_SIDE][ROW_VECTORS];
};

static inline const uint8_t *tile_of_strip(const struct pt_trellis_block *block, int strip, int tile)
{
    return block->tiles + (tile * BLOCK_TILES + strip) * 2 * block->rate;
}

/* `values` * `unit`, rounded to f16's 11 bits, ties to even. They have at most 23 bits, so 8193 times one is
 * rounded just there, and taking 8192 times it away is exact. The few f16 subnormals need no rounding. */
INLINED ints round_like_half(floats values, float unit)
{
    floats spread = values * (8193 * unit);
#if defined(MULTIPLY_ADD)
    floats rounded = MULTIPLY_ADD(values, (floats){0} - 8192 * unit, spread);
#else
    floats rounded = spread - values * (8192 * unit);
#endif
    return __builtin_convertvector(rounded, ints);
}

/* The stage between registers `distance` apart. */
INLINED void butterflies(ints *x, int count, int distance)
{
    UNROLLED
    for (int i = 0; i < count; i++) {
        if (i & distance)
            continue;
        ints sum = x[i] + x[i + distance];
        x[i + distance] = x[i] - x[i + distance];
        x[i] = sum;
    }
}

/* Within each four lanes: the lanes' low bit comes to choose the register, and the register's becomes their
 * high. As floats, because x86 has this shuffle only for them. */
INLINED void rotate_bits(ints *first, ints *second)
{
#if LANES == 8
#define EVERY_OTHER(i) (i), (i) + 2, (i) + 8, (i) + 10, (i) + 4, (i) + 6, (i) + 12, (i) + 14
#else
#define EVERY_OTHER(i) (i), (i) + 2, (i) + 4, (i) + 6
#endif
    floats a = (floats)*first, b = (floats)*second;
#if defined(__clang__)
    *first = (ints)__builtin_shufflevector(a, b, EVERY_OTHER(0));
    *second = (ints)__builtin_shufflevector(a, b, EVERY_OTHER(1));
#else
    *first = (ints)__builtin_shuffle(a, b, (ints){EVERY_OTHER(0)});
    *second = (ints)__builtin_shuffle(a, b, (ints){EVERY_OTHER(1)});
#endif
}

/* The stages of input bits 0, 1 and 3 and output bit 3, for a run whose stage of input bit 2 is done. Input
 * bits 0 and 1 choose among four registers, and the other two among four lanes; two rotations exchange them.
 * Input bit 2 chooses the second four registers, or lanes. */
INLINED void place_run(ints x[RUN_VECTORS], int tile, int run, struct strip *strip)
{
    UNROLLED
    for (int four = 0; four < RUN_VECTORS / 4; four++, x += 4) {
        butterflies(x, 4, 1);
        butterflies(x, 4, 2);
        rotate_bits(&x[0], &x[1]);
        rotate_bits(&x[2], &x[3]);
        butterflies(x, 4, 1);
        rotate_bits(&x[0], &x[2]);
        rotate_bits(&x[1], &x[3]);
        butterflies(x, 4, 2);
        UNROLLED
        for (int i = 0; i < 4; i++)
            strip->of[8 * (i / 2) + run][(TILE_SIDE * tile + 8 * (i % 2)) / LANES + four] = x[i];
    }
}

/* Three stages over eight registers, `stride` values apart. */
INLINED void transform_8(const void *from, void *to, size_t stride)
{
    ints x[8];
    UNROLLED
    for (int i = 0; i < 8; i++)
        x[i] = *(const ints *)((const int32_t *)from + i * stride);
    butterflies(x, 8, 1);
    butterflies(x, 8, 2);
    butterflies(x, 8, 4);
    UNROLLED
    for (int i = 0; i < 8; i++)
        *(stored_ints *)((int32_t *)to + i * stride) = x[i];
}

/* The stages of output bits 0 to 2, then of input bits 4 to 6. */
static void transform_strip(struct strip *strip, float *rows)
{
    for (int output = 0; output < TILE_SIDE; output += 8) {
        for (int i = 0; i < ROW_VECTORS; i++)
            transform_8(&strip->of[output][i], &strip->of[output][i], BLOCK_SIDE);
    }
    for (int output = 0; output < TILE_SIDE; output++, rows += BLOCK_SIDE) {
        for (int i = 0; i < TILE_SIDE / LANES; i++)
            transform_8(&strip->of[output][i], rows + LANES * i, TILE_SIDE);
    }
}

/* The product of two scales and the transform's power of two is exact in float32. */
struct block_scales {
    float inputs[BLOCK_SIDE], outputs[BLOCK_SIDE];
};

/* The same place in each strip, after the stage of output bit 4: the last that cannot overflow. */
INLINED void load_across_strips(const float *place, ints x[8])
{
    UNROLLED
    for (int i = 0; i < 8; i++)
        x[i] = *(const stored_ints *)(place + i * STRIP_VALUES);
    butterflies(x, 8, 1);
}

/* The last stages and the scales, as they are defined: in float64. */
static void finish_wide(float *restrict place, const float *restrict input_scales,
                        const float *restrict output_scales)
{
    ints x[8];
    load_across_strips(place, x);
    UNROLLED
    for (int i = 0; i < 2; i++) {
        KEEP_LOOP
        for (int lane = 0; lane < LANES; lane++) {
            double a = (double)x[i][lane] + x[i + 2][lane], b = (double)x[i][lane] - x[i + 2][lane];
            double c = (double)x[i + 4][lane] + x[i + 6][lane], d = (double)x[i + 4][lane] - x[i + 6][lane];
            const double sums[4] = {a + c, b + d, a - c, b - d};
            UNROLLED
            for (int strip = i; strip < 8; strip += 2)
                place[strip * STRIP_VALUES + lane] =
                    (float)(sums[strip / 2] * (input_scales[lane] * output_scales[strip * TILE_SIDE]));
        }
    }
}

/* True if each lane is from -limit to limit - 1, for a power of two. */
INLINED bool are_within(const ints x[8], uint32_t limit)
{
    words beyond = {0};
    UNROLLED
    for (int i = 0; i < 8; i++)
        beyond |= (words)x[i] + limit;
    uint64_t pairs[LANES / 2], any = 0;
    memcpy(pairs, &beyond, sizeof pairs);
    UNROLLED
    for (int i = 0; i < LANES / 2; i++)
        any |= pairs[i];
    return ((any | any >> 32) & (0U - 2 * limit)) == 0;
}

/* Float32 gives the same bits wherever it too rounds the exact product once. */
enum product {
    /* For sums up to 2^24, which float32 holds. That is all but one in a billion of 3inst's and mcg's. */
    PRODUCT_PLAIN,
    /* For sums up to 2^27, as mul1's are. What float32 drops of one is at most 4, so its product with the
     * scales' 22 bits is exact, and can be added before the rounding. No scale may be zero or infinite. */
    PRODUCT_SPLIT,
    PRODUCT_WIDE,
};

/* False, with nothing written, if a sum could be too large. */
INLINED bool finish_narrow(enum product product, float *place, const float *input_scales,
                           const float *output_scales)
{
    ints x[8];
    load_across_strips(place, x);
    if (!are_within(x, product == PRODUCT_PLAIN ? 1 << 22 : 1 << 25))
        return false;
    butterflies(x, 8, 2);
    butterflies(x, 8, 4);
    floats inputs = (floats) * (const stored_ints *)input_scales;
    UNROLLED
    for (int i = 0; i < 8; i++) {
        floats scales = inputs * output_scales[i * TILE_SIDE];
        floats sums = __builtin_convertvector(x[i], floats), weights = sums * scales;
#if defined(MULTIPLY_ADD)
        if (product == PRODUCT_SPLIT) {
            ints dropped = x[i] - __builtin_convertvector(sums, ints);
            weights = MULTIPLY_ADD(sums, scales, __builtin_convertvector(dropped, floats) * scales);
        }
#endif
        *(stored_ints *)(place + i * STRIP_VALUES) = (ints)weights;
    }
    return true;
}

INLINED void finish_strips(enum product product, const struct block_scales *scales, float *values)
{
    for (int output = 0; output < TILE_SIDE; output++, values += BLOCK_SIDE) {
        for (int input = 0; input < BLOCK_SIDE; input += LANES) {
            if (product == PRODUCT_WIDE ||
                !finish_narrow(product, values + input, scales->inputs + input, scales->outputs + output))
                finish_wide(values + input, scales->inputs + input, scales->outputs + output);
        }
    }
}

static bool can_split(const struct pt_trellis_block *block)
{
#if defined(MULTIPLY_ADD)
    uint16_t largest = 0; /* of the sizes less 1, where zero wraps round */
    for (int i = 0; i < 2 * BLOCK_SIDE; i += 2) {
        uint16_t input = (uint16_t)((load_u16(block->input_scales + i) & 0x7FFF) - 1);
        uint16_t output = (uint16_t)((load_u16(block->output_scales + i) & 0x7FFF) - 1);
        largest = input > largest ? input : largest;
        largest = output > largest ? output : largest;
    }
    return largest < 0x7C00 - 1;
#else
    (void)block;
    return false;
#endif
}

/* The stages of output bits 4 to 6, and the scales. */
static void finish_block(const struct pt_trellis_block *block, float *values)
{
    bool is_mul1 = block->codebook == PT_CODEBOOK_MUL1;
    float unit = codebook_unit(is_mul1) / BLOCK_SIDE;
    struct block_scales scales;
    for (int i = 0; i < BLOCK_SIDE; i++) {
        scales.inputs[i] = half_to_float(load_u16(block->input_scales + 2 * i));
        scales.outputs[i] = unit * half_to_float(load_u16(block->output_scales + 2 * i));
    }
    if (!is_mul1)
        finish_strips(PRODUCT_PLAIN, &scales, values);
    else if (can_split(block))
        finish_strips(PRODUCT_SPLIT, &scales, values);
    else
        finish_strips(PRODUCT_WIDE, &scales, values);
}

/* A level's own part: each run of the strip's tiles, from its bits to place_run(). */
typedef void fill_strip_fn(const struct pt_trellis_block *block, enum pt_codebook codebook, int index,
                           struct strip *strip);

/* `fill_strip` is inlined once for each codebook. The integers wait in the place of the block's values. */
INLINED void decode_by_strips(fill_strip_fn *fill_strip, const struct pt_trellis_block *block, float *values)
{
    for (int index = 0; index < BLOCK_TILES; index++) {
        struct strip strip;
        if (block->codebook == PT_CODEBOOK_MUL1)
            fill_strip(block, PT_CODEBOOK_MUL1, index, &strip);
        else if (block->codebook == PT_CODEBOOK_MCG)
            fill_strip(block, PT_CODEBOOK_MCG, index, &strip);
        else
            fill_strip(block, PT_CODEBOOK_3INST, index, &strip);
        transform_strip(&strip, values + index * STRIP_VALUES);
    }
    finish_block(block, values);
}

#endif
