/* EXL3 blocks to their final weights, by a Hadamard transform that never rounds. */
#include "formats/codecs/trellis.h"
#include "formats/codecs/kernels.h"

static inline int32_t round_like_half(float units)
{
    float spread = units * HALF_SPLITTER;
    return (int32_t)(spread - (spread - units));
}

/* The half is always normal, so it widens by a change of bias, which also counts it in units of 2^-13. */
static inline float half_in_units(uint32_t hash)
{
    uint32_t half = (hash & HALF_KEPT) ^ HALF_FLIPPED;
    return float_from_bits((half & 0x8000) << 16 | (((half & 0x7FFF) << 13) + ((127U - 15 + 13) << 23)));
}

/* The codebook's values, in its units. */
static void look_up_tile(enum pt_codebook codebook, const uint16_t *restrict states, int32_t *restrict units)
{
    if (codebook == PT_CODEBOOK_MUL1) {
        for (int p = 0; p < TILE_STATES; p++) {
            uint32_t hash = states[p] * MULTIPLIER_MUL1;
            uint32_t pairs = (hash & 0x00FF00FF) + (hash >> 8 & 0x00FF00FF);
            int32_t sum = (int32_t)((pairs & 0xFFFF) + (pairs >> 16));
            units[p] = round_like_half((float)sum * MUL1_SLOPE + MUL1_OFFSET);
        }
        return;
    }
    uint32_t multiplier = codebook == PT_CODEBOOK_MCG ? MULTIPLIER_MCG : MULTIPLIER_3INST;
    uint32_t increment = codebook == PT_CODEBOOK_MCG ? 0 : INCREMENT_3INST;
    for (int p = 0; p < TILE_STATES; p++) {
        uint32_t hash = states[p] * multiplier + increment;
        units[p] = round_like_half(half_in_units(hash) + half_in_units(hash >> 16));
    }
}

/* Two stages of the transform, at strides `near` and `far`, for `run` neighbouring values. */
static inline void butterflies(int32_t *x, int run, int near, int far)
{
    for (int i = 0; i < run; i++) {
        int32_t a = x[i] + x[i + near], b = x[i] - x[i + near];
        int32_t c = x[i + far] + x[i + far + near], d = x[i + far] - x[i + far + near];
        x[i] = a + c;
        x[i + near] = b + d;
        x[i + far] = a - c;
        x[i + far + near] = b - d;
    }
}

/* The stages at strides `near` and `far`, over `count` values. */
static inline void transform_twice(int32_t *values, int count, int near, int far)
{
    for (int outer = 0; outer < count; outer += 2 * far) {
        for (int inner = 0; inner < far; inner += 2 * near)
            butterflies(values + outer + inner, near, near, far);
    }
}

/* Into rows of BLOCK_SIDE inputs. Positions come in pairs of neighbouring inputs. */
static void place_tile(const int32_t *restrict units, int32_t *restrict corner)
{
    for (int output = 0; output < 8; output++, units += 32, corner += BLOCK_SIDE) {
#pragma GCC unroll 16
        for (int p = 0; p < 32; p += 2) {
            int32_t *pair = corner + 8 * (p >> 2 & 1) * BLOCK_SIDE + 2 * (p >> 3) + 8 * (p >> 1 & 1);
            memcpy(pair, units + p, 2 * sizeof *pair);
        }
    }
}

/* The last two stages, which can overflow int32, and the scales. */
static void finish_row(const int32_t *restrict x, const double *restrict input_scales, double output_scale,
                       float *restrict values)
{
    enum { RUN = BLOCK_SIDE / 4 };
    for (int i = 0; i < RUN; i++) {
        double a = (double)x[i] + x[i + RUN], b = (double)x[i] - x[i + RUN];
        double c = (double)x[i + 2 * RUN] + x[i + 3 * RUN], d = (double)x[i + 2 * RUN] - x[i + 3 * RUN];
        values[i] = (float)((a + c) * (input_scales[i] * output_scale));
        values[i + RUN] = (float)((b + d) * (input_scales[i + RUN] * output_scale));
        values[i + 2 * RUN] = (float)((a - c) * (input_scales[i + 2 * RUN] * output_scale));
        values[i + 3 * RUN] = (float)((b - d) * (input_scales[i + 3 * RUN] * output_scale));
    }
}

/* Each stage of H * Q * H acts on one bit of the input or output index, and they may come in any order. */
static void decode_trellis(const struct pt_trellis_block *block, float *restrict values)
{
    int32_t work[BLOCK_SIDE * BLOCK_SIDE]; /* [output][input] */
    for (int tile = 0; tile < BLOCK_TILES * BLOCK_TILES; tile++) {
        uint16_t states[TILE_STATES];
        int32_t units[TILE_STATES];
        pt_portable_states(block->tiles + tile * 2 * block->rate, block->rate, states);
        look_up_tile(block->codebook, states, units);
        transform_twice(units, TILE_STATES, 1, 2);
        transform_twice(units, TILE_STATES, 4, 8);
        transform_twice(units, TILE_STATES, 16, 32);
        transform_twice(units, TILE_STATES, 64, 128);
        place_tile(units, work + TILE_SIDE * (tile % BLOCK_TILES * BLOCK_SIDE + tile / BLOCK_TILES));
    }
    transform_twice(work, BLOCK_SIDE * BLOCK_SIDE, 16, 16 * BLOCK_SIDE);
    transform_twice(work, BLOCK_SIDE * BLOCK_SIDE, 32 * BLOCK_SIDE, 64 * BLOCK_SIDE);

    double input_scales[BLOCK_SIDE];
    for (int input = 0; input < BLOCK_SIDE; input++)
        input_scales[input] = half_to_float(load_u16(block->input_scales + 2 * input));
    double unit = codebook_unit(block->codebook == PT_CODEBOOK_MUL1) / BLOCK_SIDE;
    for (int output = 0; output < BLOCK_SIDE; output++) {
        double output_scale = unit * half_to_float(load_u16(block->output_scales + 2 * output));
        finish_row(work + output * BLOCK_SIDE, input_scales, output_scale, values + output * BLOCK_SIDE);
    }
}

void pt_install_portable_trellis(struct pt_decoders *decoders)
{
    decoders->trellis = decode_trellis;
}
