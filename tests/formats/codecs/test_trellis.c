/* The EXL3 kernels of one CPU level: blocks against the reference, and states against their definition. */
#include <stdio.h>

#include "golden/reference.h"
#include "tests/formats/codecs/harness.h"
#include "tests/formats/codecs/random.h"

enum { SIDE = 128, BLOCK_VALUES = SIDE * SIDE, TILES = 64, STATES = 256, RATES = 11, SCALE_BYTES = 2 * SIDE };

static const unsigned rates[RATES] = {16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128};

/* Each part ends where its allocation ends, so that AddressSanitizer sees a read past it. */
struct trial {
    unsigned rate;
    enum pt_codebook codebook;
    size_t misalignment, tile_bytes;
    uint8_t *tiles, *input_scales, *output_scales;
    uint64_t seed;
};

static uint8_t *random_part(struct trial *trial, size_t size)
{
    uint8_t *bytes = (uint8_t *)allocate(trial->misalignment + size) + trial->misalignment;
    fill_random(bytes, size, &trial->seed);
    return bytes;
}

static struct trial random_trial(unsigned rate, enum pt_codebook codebook, size_t misalignment)
{
    struct trial trial = {rate, codebook, misalignment, 2 * rate,
                          .seed = misalignment << 16 | rate << 8 | codebook};
    trial.tiles = random_part(&trial, TILES * trial.tile_bytes);
    trial.input_scales = random_part(&trial, SCALE_BYTES);
    trial.output_scales = random_part(&trial, SCALE_BYTES);
    return trial;
}

/* Frees the trial. */
static void compare_with_reference(const struct subject *subject, struct trial trial)
{
    float *expected = allocate(BLOCK_VALUES * sizeof *expected);
    struct pt_reference_job job = {.source = trial.tiles,
                                   .type = PT_F16,
                                   .order = PT_REFERENCE_TRELLIS_PLANES,
                                   .rows = SIDE,
                                   .columns = SIDE,
                                   .scales = trial.input_scales,
                                   .offsets = trial.output_scales,
                                   .rate = trial.rate,
                                   .codebook = trial.codebook};
    pt_reference_decode(&job, 0, BLOCK_VALUES, expected);

    struct output output = guarded_output(BLOCK_VALUES, trial.misalignment % 8);
    struct pt_trellis_block block = {trial.tiles, trial.rate, trial.codebook, trial.input_scales,
                                     trial.output_scales};
    subject->decoders.trellis(&block, output.values);
    char name[48];
    snprintf(name, sizeof name, "rate %u, codebook %d", trial.rate, trial.codebook);
    check_output(name, output, expected);
    free(expected);
    free(trial.tiles - trial.misalignment);
    free(trial.input_scales - trial.misalignment);
    free(trial.output_scales - trial.misalignment);
}

typedef void trial_edit_fn(struct trial *trial, size_t round);

/* Every rate and codebook, `rounds` times, each round at another alignment. */
static void compare_edited(void **state, size_t rounds, trial_edit_fn *edit)
{
    for (int rate = 0; rate < RATES; rate++) {
        for (int codebook = 0; codebook < PT_CODEBOOK_COUNT; codebook++) {
            for (size_t round = 0; round < rounds; round++) {
                struct trial trial = random_trial(rates[rate], codebook, round);
                if (edit)
                    edit(&trial, round);
                compare_with_reference(*state, trial);
            }
        }
    }
}

static void a_level_has_its_own_kernels(void **state)
{
    const struct subject *subject = *state;
    struct pt_decoders portable;
    pt_decoders_init(&portable, PT_CPU_PORTABLE);
    bool is_portable = subject->level == PT_CPU_PORTABLE;
    assert_int_equal(subject->decoders.trellis == portable.trellis, is_portable);
    assert_int_equal(subject->decoders.trellis_states == portable.trellis_states, is_portable);
    assert_int_equal(subject->decoders.trellis_pack == portable.trellis_pack, is_portable);
}

/* Each codebook meets every state some 40 times. */
static void random_blocks_match(void **state)
{
    compare_edited(state, 16, NULL);
}

/* Every pair of them meets. With constant tiles most sums are zero, and take their sign from the scales. */
static void set_special_scales(struct trial *trial, size_t round)
{
    static const uint16_t halves[] = {0x0000, 0x8000, 0x0001, 0x83FF, 0x0400, 0x3C00, 0xBC00,
                                      0x7BFF, 0xFBFF, 0x7C00, 0xFC00, 0x7C01, 0xFFFF};
    for (size_t i = 0; i < SIDE; i++) {
        const uint16_t *half = &halves[i % (sizeof halves / sizeof *halves)];
        memcpy(trial->input_scales + 2 * i, half, sizeof *half);
        memcpy(trial->output_scales + 2 * i, half, sizeof *half);
    }
    if (round > 0)
        memset(trial->tiles, 0, TILES * trial->tile_bytes);
}

static void special_scales_match(void **state)
{
    compare_edited(state, 2, set_special_scales);
}

/* All zeros, which overflow int32 with mul1, all ones, and each with a few bits flipped. */
static void make_constant(struct trial *trial, size_t round)
{
    size_t size = TILES * trial->tile_bytes;
    memset(trial->tiles, round % 2 ? 0xFF : 0, size);
    for (size_t flip = 0; flip < round / 2; flip++)
        trial->tiles[known_answer_splitmix64(&trial->seed) % size] ^= (uint8_t)(1 << flip);
}

static void constant_blocks_match(void **state)
{
    compare_edited(state, 6, make_constant);
}

/* Equal tiles add up, so the sums range from those that float32 holds to those it does not. */
static void repeat_tiles(struct trial *trial, size_t round)
{
    if (round % 2)
        memset(trial->tiles, 0, trial->tile_bytes / 2);
    for (size_t tile = 1; tile < TILES - 8 * (round / 2) - 1; tile++)
        memcpy(trial->tiles + tile * trial->tile_bytes, trial->tiles, trial->tile_bytes);
}

static void large_sums_match(void **state)
{
    compare_edited(state, 12, repeat_tiles);
}

/* Scales that are all finite and not zero let mul1 take a faster way, and random ones seldom are. */
static void make_scales_ordinary(struct trial *trial)
{
    for (size_t i = 1; i < SCALE_BYTES; i += 2) {
        uint8_t *tops[] = {trial->input_scales + i, trial->output_scales + i};
        for (int side = 0; side < 2; side++) {
            if ((*tops[side] & 0x7C) == 0x7C || (*tops[side] & 0x7F) == 0)
                *tops[side] ^= 0x40;
        }
    }
}

static void repeat_tiles_under_ordinary_scales(struct trial *trial, size_t round)
{
    make_scales_ordinary(trial);
    if (round == 1)
        make_constant(trial, 0);
    /* Two equal tiles, then more and more. */
    for (size_t tile = 1; round > 1 && tile < (size_t)1 << (round - 1); tile++)
        memcpy(trial->tiles + tile * trial->tile_bytes, trial->tiles, trial->tile_bytes);
}

static void ordinary_scales_match(void **state)
{
    compare_edited(state, 8, repeat_tiles_under_ordinary_scales);
}

/* A zero or an infinity, on one side or the other, at a place that changes with the rate. */
static void set_one_special_scale(struct trial *trial, size_t round)
{
    make_scales_ordinary(trial);
    uint16_t half = round % 2 ? 0xFC00 : 0x8000;
    uint8_t *scales = round / 2 ? trial->output_scales : trial->input_scales;
    memcpy(scales + 2 * (trial->rate - 1), &half, sizeof half);
}

static void one_special_scale_matches(void **state)
{
    compare_edited(state, 4, set_one_special_scale);
}

/* The 16 bits of the ring before the position's end. */
static uint16_t defined_state(const uint8_t *tile, unsigned rate, unsigned position)
{
    unsigned ring_bits = 16 * rate, end = (position + 1) * rate / 16, state = 0;
    for (unsigned i = 0; i < 16; i++) {
        unsigned bit = (end + ring_bits - 16 + i) % ring_bits;
        state = state << 1 | (tile[bit / 8 ^ 3] >> (7 - bit % 8) & 1);
    }
    return (uint16_t)state;
}

static void check_round_trip(const struct pt_decoders *decoders, const uint8_t *tile, unsigned rate)
{
    uint16_t states[STATES + 1] = {[STATES] = 0xA5A5};
    decoders->trellis_states(tile, rate, states);
    for (unsigned p = 0; p < STATES; p++) {
        if (states[p] != defined_state(tile, rate, p))
            fail_msg("rate %u: state %u is %04X, not %04X", rate, p, states[p], defined_state(tile, rate, p));
    }
    assert_int_equal(states[STATES], 0xA5A5);

    uint8_t packed[2 * 128 + 2];
    memset(packed, 0xA5, sizeof packed);
    assert_true(decoders->trellis_pack(states, rate, packed + 1));
    assert_memory_equal(packed + 1, tile, 2 * rate);
    assert_int_equal(packed[0], 0xA5);
    assert_int_equal(packed[1 + 2 * rate], 0xA5);
}

/* Random tiles, and each single bit. */
static void tiles_go_to_states_and_back(void **state)
{
    const struct subject *subject = *state;
    for (int i = 0; i < RATES; i++) {
        size_t size = 2 * rates[i];
        for (size_t bit = 0; bit < 8 * size; bit++) {
            struct trial trial = {.misalignment = bit % 16, .seed = size << 16 | bit};
            uint8_t *tile = random_part(&trial, size);
            check_round_trip(&subject->decoders, tile, rates[i]);
            memset(tile, 0, size);
            tile[bit / 8] = (uint8_t)(1 << bit % 8);
            check_round_trip(&subject->decoders, tile, rates[i]);
            free(tile - trial.misalignment);
        }
    }
}

/* Every bit of the ring is in at least two states, so no one bit of a state can change alone. */
static void broken_states_are_refused(void **state)
{
    const struct subject *subject = *state;
    uint16_t *states = allocate(STATES * sizeof *states);
    for (int i = 0; i < RATES; i++) {
        uint8_t tile[2 * 128];
        uint64_t seed = rates[i];
        fill_random(tile, sizeof tile, &seed);
        subject->decoders.trellis_states(tile, rates[i], states);
        for (int bit = 0; bit < 16 * STATES; bit++) {
            states[bit / 16] ^= (uint16_t)(1 << bit % 16);
            if (subject->decoders.trellis_pack(states, rates[i], tile))
                fail_msg("rate %u: took state %d with bit %d flipped", rates[i], bit / 16, bit % 16);
            states[bit / 16] ^= (uint16_t)(1 << bit % 16);
        }
    }
    free(states);
}

int main(int argc, char **argv)
{
    struct subject subject;
    if (!choose_subject(argc, argv, &subject))
        return 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_level_has_its_own_kernels, &subject),
        cmocka_unit_test_prestate(random_blocks_match, &subject),
        cmocka_unit_test_prestate(special_scales_match, &subject),
        cmocka_unit_test_prestate(constant_blocks_match, &subject),
        cmocka_unit_test_prestate(large_sums_match, &subject),
        cmocka_unit_test_prestate(ordinary_scales_match, &subject),
        cmocka_unit_test_prestate(one_special_scale_matches, &subject),
        cmocka_unit_test_prestate(tiles_go_to_states_and_back, &subject),
        cmocka_unit_test_prestate(broken_states_are_refused, &subject),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
