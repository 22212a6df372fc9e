/* EXL3 blocks to their final weights, by a Hadamard transform that never rounds.
 *
 * Each of the 14 stages of H * Q * H acts on one bit of the input or output index, and they may come in any
 * order. A stage needs no shuffle while its bit chooses between registers, so each is done at such a moment.
 */
#include "formats/codecs/avx2/codebooks.h"

/* Loops over registers must unroll, and the codebook must be a constant. */
#define INLINED static inline __attribute__((always_inline))
#if defined(__clang__)
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED _Pragma("GCC unroll 8")
#endif

enum { STRIP_VALUES = TILE_SIDE * BLOCK_SIDE };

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

/* Two registers for each 32 positions, by input bit 1. Their halves go by input bit 2, and each half holds
 * the even inputs first. */
static void read_states(const uint8_t *tiles, unsigned rate, __m256i *states)
{
    __m256i evens_first = _mm256_setr_epi16(0, 2, 4, 6, 1, 3, 5, 7, 0, 2, 4, 6, 1, 3, 5, 7);
    struct state_picker first = make_picker(evens_first, rate);
    struct state_picker second = make_picker(_mm256_add_epi16(evens_first, splat_16(8)), rate);
    /* All are filled first, as a load that spans two recent stores stalls. */
    struct ring rings[BLOCK_TILES];
    for (int tile = 0; tile < BLOCK_TILES; tile++)
        fill_ring(&rings[tile], tiles + tile * 2 * rate, rate);
    for (int tile = 0; tile < BLOCK_TILES; tile++) {
        const uint8_t *window = ring_window(&rings[tile]);
        for (int p = 0; p < TILE_STATES; p += 32, window += rate / 4) {
            *states++ = pick_states(&first, window, window + rate / 8);
            *states++ = pick_states(&second, window + rate / 16, window + rate / 16 + rate / 8);
        }
    }
}

INLINED void look_up_all(enum pt_codebook codebook, const __m256i *states, __m256i *units)
{
    for (int i = 0; i < STRIP_VALUES / 16; i++)
        look_up_states(codebook, states[i], units + 2 * i);
}

static void look_up_strip(enum pt_codebook codebook, const __m256i *states, __m256i *units)
{
    if (codebook == PT_CODEBOOK_MUL1)
        look_up_all(PT_CODEBOOK_MUL1, states, units);
    else if (codebook == PT_CODEBOOK_MCG)
        look_up_all(PT_CODEBOOK_MCG, states, units);
    else
        look_up_all(PT_CODEBOOK_3INST, states, units);
}

/* The stages of input bits 0, 1 and 3 and output bit 3. The four registers of 32 positions start with input
 * bits 0 and 1, and their lanes with the other two. Two rotations leave eight inputs in order in each. */
static void place_strip(const __m256i *units, struct strip *strip)
{
    for (int tile = 0; tile < BLOCK_TILES; tile++) {
        for (int output = 0; output < 8; output++, units += 4) {
            __m256i x[4] = {units[0], units[1], units[2], units[3]};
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
                strip->of[TILE_SIDE * tile + 8 * (i / 2) + output][i % 2] = x[i];
        }
    }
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

/* The product of two scales and the transform's power of two is exact in float32. */
struct input_scales {
    _Alignas(32) float narrow[BLOCK_SIDE];
    _Alignas(32) double wide[BLOCK_SIDE];
};

/* Inputs `first` to `first` + 7 of each tile of a row, after the stages of input bits 4 and 5. */
INLINED void load_across_tiles(const float *row, int first, __m256i x[8])
{
    UNROLLED
    for (int i = 0; i < 8; i++)
        x[i] = load_32_bytes(row + first + TILE_SIDE * i);
    butterflies(x, 8, 1);
    butterflies(x, 8, 2);
}

INLINED void store_scaled_4(__m256d sums, const double *input_scales, __m256d output_scale, float *values)
{
    __m256d scales = _mm256_mul_pd(_mm256_load_pd(input_scales), output_scale);
    _mm_storeu_ps(values, _mm256_cvtpd_ps(_mm256_mul_pd(sums, scales)));
}

/* The stages of input bits 2 and 6, in float64 as they can overflow int32, and the scales. */
INLINED void finish_wide(float *row, int first, const double *input_scales, double output_scale)
{
    __m256i x[8];
    load_across_tiles(row, first, x);
    __m256d scale = _mm256_set1_pd(output_scale);
    UNROLLED
    for (int i = 0; i < 4; i++) {
        __m256d a = _mm256_cvtepi32_pd(_mm256_castsi256_si128(x[i]));
        __m256d b = _mm256_cvtepi32_pd(_mm256_extracti128_si256(x[i], 1));
        __m256d c = _mm256_cvtepi32_pd(_mm256_castsi256_si128(x[i + 4]));
        __m256d d = _mm256_cvtepi32_pd(_mm256_extracti128_si256(x[i + 4], 1));
        __m256d ab[2] = {_mm256_add_pd(a, b), _mm256_sub_pd(a, b)};
        __m256d cd[2] = {_mm256_add_pd(c, d), _mm256_sub_pd(c, d)};
        UNROLLED
        for (int half = 0; half < 2; half++) {
            int near = first + TILE_SIDE * i + 4 * half, far = near + BLOCK_SIDE / 2;
            store_scaled_4(_mm256_add_pd(ab[half], cd[half]), input_scales + near, scale, row + near);
            store_scaled_4(_mm256_sub_pd(ab[half], cd[half]), input_scales + far, scale, row + far);
        }
    }
}

/* The same in float32, which gives the same bits while every sum is below 2^24: both factors are then exact,
 * as is their float64 product, so either way rounds once. For 3inst and mcg that is 13 standard deviations.
 * False, with nothing written, if a sum could be larger. */
INLINED bool finish_narrow(float *row, int first, const float *input_scales, float output_scale)
{
    __m256i x[8], magnitudes = _mm256_setzero_si256();
    load_across_tiles(row, first, x);
    butterflies(x, 8, 4);
    __m256i signs = _mm256_setr_epi32(1, 1, 1, 1, -1, -1, -1, -1);
    UNROLLED
    for (int i = 0; i < 8; i++) {
        x[i] = _mm256_add_epi32(_mm256_sign_epi32(x[i], signs), _mm256_permute2x128_si256(x[i], x[i], 1));
        magnitudes = _mm256_or_si256(magnitudes, _mm256_abs_epi32(x[i]));
    }
    if (!_mm256_testz_si256(magnitudes, _mm256_set1_epi32(-(1 << 24))))
        return false;
    UNROLLED
    for (int i = 0; i < 8; i++) {
        int input = first + TILE_SIDE * i;
        __m256 scales = _mm256_mul_ps(_mm256_load_ps(input_scales + input), _mm256_set1_ps(output_scale));
        _mm256_storeu_ps(row + input, _mm256_mul_ps(_mm256_cvtepi32_ps(x[i]), scales));
    }
    return true;
}

static void finish_block(const struct pt_trellis_block *block, float *values)
{
    struct input_scales scales;
    for (int input = 0; input < BLOCK_SIDE; input += 8)
        _mm256_store_ps(scales.narrow + input,
                        _mm256_cvtph_ps(load_16_bytes(block->input_scales + 2 * input)));
    for (int input = 0; input < BLOCK_SIDE; input++)
        scales.wide[input] = scales.narrow[input];
    bool is_mul1 = block->codebook == PT_CODEBOOK_MUL1;
    float unit = codebook_unit(is_mul1) / BLOCK_SIDE;
    for (int output = 0; output < BLOCK_SIDE; output++, values += BLOCK_SIDE) {
        float output_scale = unit * _mm256_cvtss_f32(broadcast_half(block->output_scales + 2 * output));
        for (int first = 0; first < TILE_SIDE; first += 8) {
            if (is_mul1 || !finish_narrow(values, first, scales.narrow, output_scale))
                finish_wide(values, first, scales.wide, output_scale);
        }
    }
}

/* The steps are separate loops because one long chain of dependent instructions overlaps badly. */
static void decode_trellis(const struct pt_trellis_block *block, float *restrict values)
{
    for (int input_tile = 0; input_tile < BLOCK_TILES; input_tile++) {
        __m256i states[STRIP_VALUES / 16], units[STRIP_VALUES / 8];
        struct strip strip;
        read_states(block->tiles + input_tile * BLOCK_TILES * 2 * block->rate, block->rate, states);
        look_up_strip(block->codebook, states, units);
        place_strip(units, &strip);
        transform_strip(&strip, values + TILE_SIDE * input_tile);
    }
    finish_block(block, values);
}

void pt_install_avx2_trellis(struct pt_decoders *decoders)
{
    decoders->trellis = decode_trellis;
}
