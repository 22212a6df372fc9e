/* EXL3 blocks to their final weights, by a Hadamard transform that never rounds.
 *
 * Each of the 14 stages of H * Q * H acts on one bit of the input or output index, and they may come in any
 * order. A stage needs no shuffle while its bit chooses between registers, so each is done at such a moment.
 */
#include "formats/codecs/avx2/codebooks.h"

/* Loops over registers must unroll, and the codebook must be a constant. */
#define INLINED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

/* One tile's inputs, eight to a register, for every output. */
struct strip {
    __m256i of[BLOCK_SIDE][2];
};

/* The stage between registers `distance` apart. */
INLINED void butterflies(__m256i *x, int count, int distance)
{
    UNROLLED
    for (int i = 0; i < count; i++) {
        if (i & distance)
            continue;
        __m256i sum = _mm256_add_epi32(x[i], x[i + distance]);
        x[i + distance] = _mm256_sub_epi32(x[i], x[i + distance]);
        x[i] = sum;
    }
}

/* Within each half: the lanes' low bit comes to choose the register, and the register's becomes their high.
 */
INLINED void rotate_bits(__m256i *first, __m256i *second)
{
    __m256 a = _mm256_castsi256_ps(*first), b = _mm256_castsi256_ps(*second);
    *first = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88));
    *second = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xDD));
}

/* Decodes a tile, and does the stages of input bits 0, 1 and 3 and output bit 3. Of 32 positions, the four
 * registers start with input bits 0 and 1, their lanes with input bit 3 and output bit 3, and their halves
 * with input bit 2. Two rotations leave eight inputs in order in each register. */
INLINED void decode_tile(enum pt_codebook codebook, const struct ring *ring, unsigned rate,
                         const struct state_picker pickers[2], __m256i (*outputs)[2])
{
    for (unsigned output = 0; output < 8; output++) {
        __m256i x[4];
        UNROLLED
        for (unsigned i = 0; i < 2; i++) {
            const uint8_t *window = ring_window(ring, rate, i) + output * (rate / 4);
            look_up_states(codebook, pick_states(&pickers[i], window, window + rate / 8), x + 2 * i);
        }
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
            outputs[output + 8 * (i / 2)][i % 2] = x[i];
    }
}

INLINED void decode_strip(enum pt_codebook codebook, const uint8_t *tiles, unsigned rate, struct strip *strip)
{
    __m256i evens_first = _mm256_setr_epi16(0, 2, 4, 6, 1, 3, 5, 7, 0, 2, 4, 6, 1, 3, 5, 7);
    struct state_picker pickers[2] = {make_picker(evens_first, rate),
                                      make_picker(_mm256_add_epi16(evens_first, splat_16(8)), rate)};
    /* All are filled first, as a load that spans two recent stores stalls. */
    struct ring rings[BLOCK_TILES];
    for (int tile = 0; tile < BLOCK_TILES; tile++)
        fill_ring(&rings[tile], tiles + tile * 2 * rate, rate);
    for (int tile = 0; tile < BLOCK_TILES; tile++)
        decode_tile(codebook, &rings[tile], rate, pickers, strip->of + TILE_SIDE * tile);
}

/* Three stages over eight registers. The strides are in registers. */
INLINED void transform_8(const __m256i *from, int from_stride, float *to, int to_stride)
{
    __m256i x[8];
    UNROLLED
    for (int i = 0; i < 8; i++)
        x[i] = from[i * from_stride];
    butterflies(x, 8, 1);
    butterflies(x, 8, 2);
    butterflies(x, 8, 4);
    UNROLLED
    for (int i = 0; i < 8; i++)
        _mm256_storeu_si256((void *)(to + 8 * i * to_stride), x[i]);
}

/* The stages of output bits 0 to 2, then 4 to 6. The integers wait in the place of the block's values. */
static void transform_strip(struct strip *strip, float *columns)
{
    for (int output = 0; output < BLOCK_SIDE; output += 8) {
        for (int i = 0; i < 2; i++)
            transform_8(&strip->of[output][i], 2, (float *)&strip->of[output][i], 2);
    }
    for (int output = 0; output < TILE_SIDE; output++) {
        for (int i = 0; i < 2; i++)
            transform_8(&strip->of[output][i], 2 * TILE_SIDE, columns + output * BLOCK_SIDE + 8 * i,
                        TILE_SIDE * BLOCK_SIDE / 8);
    }
}

INLINED void store_scaled_4(__m256d sums, const double *input_scales, __m256d output_scale, float *values)
{
    __m256d scales = _mm256_mul_pd(_mm256_load_pd(input_scales), output_scale);
    _mm_storeu_ps(values, _mm256_cvtpd_ps(_mm256_mul_pd(sums, scales)));
}

/* The stages of input bits 4 and 5; then, in float64 as int32 can overflow, of bits 6 and 2; then the scales.
 */
static void finish_row(float *row, const double *input_scales, double output_scale)
{
    __m256d scale = _mm256_set1_pd(output_scale);
    for (int first = 0; first < TILE_SIDE; first += 8) {
        __m256i x[8];
        UNROLLED
        for (int i = 0; i < 8; i++)
            x[i] = load_32_bytes(row + first + TILE_SIDE * i);
        butterflies(x, 8, 1);
        butterflies(x, 8, 2);
        UNROLLED
        for (int i = 0; i < 4; i++) {
            __m256d a = _mm256_cvtepi32_pd(_mm256_castsi256_si128(x[i]));
            __m256d b = _mm256_cvtepi32_pd(_mm256_extracti128_si256(x[i], 1));
            __m256d c = _mm256_cvtepi32_pd(_mm256_castsi256_si128(x[i + 4]));
            __m256d d = _mm256_cvtepi32_pd(_mm256_extracti128_si256(x[i + 4], 1));
            __m256d near_sum = _mm256_add_pd(a, b), near_difference = _mm256_sub_pd(a, b);
            __m256d far_sum = _mm256_add_pd(c, d), far_difference = _mm256_sub_pd(c, d);
            int near = first + TILE_SIDE * i, far = near + BLOCK_SIDE / 2;
            store_scaled_4(_mm256_add_pd(near_sum, far_sum), input_scales + near, scale, row + near);
            store_scaled_4(_mm256_add_pd(near_difference, far_difference), input_scales + near + 4, scale,
                           row + near + 4);
            store_scaled_4(_mm256_sub_pd(near_sum, far_sum), input_scales + far, scale, row + far);
            store_scaled_4(_mm256_sub_pd(near_difference, far_difference), input_scales + far + 4, scale,
                           row + far + 4);
        }
    }
}

static void decode_trellis(const struct pt_trellis_block *block, float *restrict values)
{
    for (int input_tile = 0; input_tile < BLOCK_TILES; input_tile++) {
        const uint8_t *tiles = block->tiles + input_tile * BLOCK_TILES * 2 * block->rate;
        struct strip strip;
        if (block->codebook == PT_CODEBOOK_MUL1)
            decode_strip(PT_CODEBOOK_MUL1, tiles, block->rate, &strip);
        else if (block->codebook == PT_CODEBOOK_MCG)
            decode_strip(PT_CODEBOOK_MCG, tiles, block->rate, &strip);
        else
            decode_strip(PT_CODEBOOK_3INST, tiles, block->rate, &strip);
        transform_strip(&strip, values + TILE_SIDE * input_tile);
    }

    _Alignas(32) double input_scales[BLOCK_SIDE];
    for (int input = 0; input < BLOCK_SIDE; input++)
        input_scales[input] = _cvtsh_ss(load_u16(block->input_scales + 2 * input));
    double unit = codebook_unit(block->codebook == PT_CODEBOOK_MUL1) / BLOCK_SIDE;
    for (int output = 0; output < BLOCK_SIDE; output++)
        finish_row(values + output * BLOCK_SIDE, input_scales,
                   unit * _cvtsh_ss(load_u16(block->output_scales + 2 * output)));
}

void pt_install_avx2_trellis(struct pt_decoders *decoders)
{
    decoders->trellis = decode_trellis;
}
