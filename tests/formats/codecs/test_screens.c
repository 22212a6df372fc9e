/* The non-finite screens of one CPU level. The reference decode says which blocks are finite. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/formats/codecs/harness.h"

enum block_kind {
    ORDINARY,
    NEAR_OVERFLOW, /* finite, but only thanks to its codes, which a screen does not read */
    NONFINITE,     /* or huge, in BF16 and F32 */
};

/* Blocks, with what the reference makes of each. */
struct samples {
    struct blocks blocks;
    enum block_kind *kinds;
};

static enum block_kind kind_of(const struct blocks *blocks, const float *values)
{
    bool is_scaled = pt_type_info(blocks->type)->type_class == PT_CLASS_GGML_BLOCK;
    enum block_kind kind = ORDINARY;
    for (size_t i = 0; i < blocks->block_elements; i++) {
        bool is_wide = blocks->type == PT_BF16 || blocks->type == PT_F32;
        if (!isfinite(values[i]) || (is_wide && fabsf(values[i]) >= 0x1p97F))
            return NONFINITE;
        if (is_scaled && fabsf(values[i]) >= 0x1p121F)
            kind = NEAR_OVERFLOW;
    }
    return kind;
}

static struct samples classify(struct blocks blocks)
{
    struct samples samples = {blocks, allocate(blocks.count * sizeof *samples.kinds)};
    float *values = reference_values(&blocks);
    for (size_t i = 0; i < blocks.count; i++)
        samples.kinds[i] = kind_of(&blocks, values + i * blocks.block_elements);
    free(values);
    return samples;
}

static struct samples random_samples(enum pt_type type)
{
    return classify(random_blocks(type, pt_type_info(type)->block_elements > 32 ? 2048 : 16384, 0));
}

static void free_samples(struct samples *samples)
{
    free(samples->kinds);
    free_blocks(&samples->blocks);
}

/* Copies the next sample of a kind, going round, to place `index` of `run`. */
static void place_next(const struct samples *samples, enum block_kind kind, size_t *cursor,
                       struct blocks *run, size_t index)
{
    for (size_t tried = 0; tried < samples->blocks.count; tried++) {
        *cursor = (*cursor + 1) % samples->blocks.count;
        if (samples->kinds[*cursor] == kind) {
            memcpy(run->bytes + index * run->block_bytes, samples->blocks.bytes + *cursor * run->block_bytes,
                   run->block_bytes);
            return;
        }
    }
    fail_msg("%s: no sample of kind %d", pt_type_info(run->type)->name, kind);
}

static struct blocks ordinary_run(const struct samples *samples, size_t count, size_t *cursor)
{
    struct blocks run = random_blocks(samples->blocks.type, count, count % 7);
    for (size_t i = 0; i < count; i++)
        place_next(samples, ORDINARY, cursor, &run, i);
    return run;
}

/* Past two steps of the widest loop, and so through every length of tail. */
static size_t longest_run(enum pt_type type)
{
    return pt_type_info(type)->type_class == PT_CLASS_GGML_BLOCK ? 19
                                                                 : 259 / pt_type_info(type)->block_bytes + 1;
}

/* Frees the samples. A missing screen claims that everything is finite. */
static void screen_one_by_one(pt_screen_fn *screen, struct samples samples)
{
    const struct blocks *blocks = &samples.blocks;
    for (size_t i = 0; i < blocks->count; i++) {
        bool fired = screen && screen(blocks->bytes + i * blocks->block_bytes, 1);
        if (samples.kinds[i] == (fired ? ORDINARY : NONFINITE))
            fail_msg("%s: %s block %zu", pt_type_info(blocks->type)->name, fired ? "fired on" : "missed", i);
    }
    free_samples(&samples);
}

static void check_single_blocks(const struct pt_decoders *decoders, enum pt_type type)
{
    screen_one_by_one(decoders->may_be_nonfinite[type], random_samples(type));
    screen_one_by_one(decoders->may_be_nonfinite[type], classify(special_blocks(type)));
}

static void single_blocks_are_judged_rightly(void **state)
{
    for_each_type(state, check_single_blocks);
}

/* Only the code -128 overflows at the least scale that can, so random blocks may not show the limit. */
static void q8_k_fires_from_the_first_scale_that_overflows(void **state)
{
    const struct subject *subject = *state;
    struct blocks block = random_blocks(PT_Q8_K, 1, 0);
    const float scales[] = {0x1.FFFFFEp120F, 0x1p121F};
    block.bytes[4] = 0x80;
    for (int overflows = 0; overflows < 2; overflows++) {
        memcpy(block.bytes, &scales[overflows], sizeof *scales);
        float *values = reference_values(&block);
        assert_int_equal(!isfinite(values[0]), overflows);
        assert_int_equal(subject->decoders.may_be_nonfinite[PT_Q8_K](block.bytes, 1), overflows);
        free(values);
    }
    free_blocks(&block);
}

static void check_ordinary_runs(const struct pt_decoders *decoders, enum pt_type type)
{
    pt_screen_fn *screen = decoders->may_be_nonfinite[type];
    if (!screen)
        return;
    struct samples samples = random_samples(type);
    size_t cursor = 0;
    for (size_t count = 0; count <= longest_run(type); count++) {
        struct blocks run = ordinary_run(&samples, count, &cursor);
        if (screen(run.bytes, count))
            fail_msg("%s: fired on %zu finite blocks", pt_type_info(type)->name, count);
        free_blocks(&run);
    }
    free_samples(&samples);
}

static void finite_runs_are_quiet(void **state)
{
    for_each_type(state, check_ordinary_runs);
}

static void check_every_position(const struct pt_decoders *decoders, enum pt_type type)
{
    pt_screen_fn *screen = decoders->may_be_nonfinite[type];
    if (!screen)
        return;
    struct samples samples = random_samples(type);
    size_t good_cursor = 0, bad_cursor = 0;
    for (size_t count = 1; count <= longest_run(type); count++) {
        struct blocks run = ordinary_run(&samples, count, &good_cursor);
        for (size_t position = 0; position < count; position++) {
            place_next(&samples, NONFINITE, &bad_cursor, &run, position);
            if (!screen(run.bytes, count))
                fail_msg("%s: missed block %zu of %zu", pt_type_info(type)->name, position, count);
            place_next(&samples, ORDINARY, &good_cursor, &run, position);
        }
        free_blocks(&run);
    }
    free_samples(&samples);
}

static void one_bad_block_fires_at_every_position(void **state)
{
    for_each_type(state, check_every_position);
}

int main(int argc, char **argv)
{
    struct subject subject;
    if (!choose_subject(argc, argv, &subject))
        return 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(single_blocks_are_judged_rightly, &subject),
        cmocka_unit_test_prestate(q8_k_fires_from_the_first_scale_that_overflows, &subject),
        cmocka_unit_test_prestate(finite_runs_are_quiet, &subject),
        cmocka_unit_test_prestate(one_bad_block_fires_at_every_position, &subject),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
