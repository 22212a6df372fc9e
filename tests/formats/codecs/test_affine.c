/* The 4-bit affine decoder of one CPU level, against the reference. */
#include <float.h>
#include <stdio.h>

#include "golden/reference.h"
#include "tests/formats/codecs/harness.h"
#include "tests/formats/codecs/random.h"

/* One row of random codes. The zero points count up from `first_zero`, through all that a byte holds. */
static void compare_with_reference(const struct pt_decoders *decoders, const float *scales, size_t group,
                                   size_t groups, unsigned first_zero, size_t misalignment)
{
    size_t count = group * groups;
    uint8_t *allocation = allocate(misalignment + count / 2), *codes = allocation + misalignment;
    uint8_t *zeros = allocate(groups);
    uint64_t seed = count << 16 | first_zero << 8 | misalignment;
    fill_random(codes, count / 2, &seed);
    for (size_t i = 0; i < groups; i++)
        zeros[i] = (uint8_t)(first_zero + i);

    float *expected = allocate(count * sizeof *expected);
    struct pt_reference_job job = {.source = codes,
                                   .type = PT_F32,
                                   .order = PT_REFERENCE_AFFINE_PLANES,
                                   .rows = 1,
                                   .columns = count,
                                   .scales = (const uint8_t *)scales,
                                   .zeros = zeros,
                                   .group = group};
    if (count > 0)
        pt_reference_decode(&job, 0, count, expected);
    struct output output = guarded_output(count, misalignment % 8);
    decoders->affine(codes, zeros, scales, group, groups, output.values);
    char name[32];
    snprintf(name, sizeof name, "groups of %zu", group);
    check_output(name, output, expected);
    free(expected);
    free(zeros);
    free(allocation);
}

static void compare_with_random_scales(const struct subject *subject, size_t group, size_t groups,
                                       size_t misalignment)
{
    float *scales = allocate(groups * sizeof *scales);
    uint64_t seed = group << 32 | groups;
    fill_random((uint8_t *)scales, groups * sizeof *scales, &seed);
    compare_with_reference(&subject->decoders, scales, group, groups, 0, misalignment);
    free(scales);
}

static void a_level_has_its_own_decoder(void **state)
{
    const struct subject *subject = *state;
    struct pt_decoders portable;
    pt_decoders_init(&portable, PT_CPU_PORTABLE);
    assert_int_equal(subject->decoders.affine == portable.affine, subject->level == PT_CPU_PORTABLE);
}

static void random_groups_match(void **state)
{
    for (size_t group = PT_AFFINE_GRAIN; group <= 256; group += PT_AFFINE_GRAIN)
        compare_with_random_scales(*state, group, 1025, 0);
}

static void special_scales_match(void **state)
{
    const struct subject *subject = *state;
    static const float scales[] = {0.0F,         -0.0F,   FLT_TRUE_MIN, -FLT_TRUE_MIN, FLT_MIN,   -1.0F,
                                   FLT_MAX / 15, FLT_MAX, -FLT_MAX,     INFINITY,      -INFINITY, NAN};
    for (unsigned zero = 0; zero < 256; zero++)
        compare_with_reference(&subject->decoders, scales, 128, sizeof scales / sizeof *scales, zero, 0);
}

static void every_length_and_alignment_matches(void **state)
{
    for (size_t group = PT_AFFINE_GRAIN; group <= 64; group += PT_AFFINE_GRAIN) {
        for (size_t groups = 0; groups <= 9; groups++) {
            for (size_t misalignment = 0; misalignment < 16; misalignment++)
                compare_with_random_scales(*state, group, groups, misalignment);
        }
    }
}

int main(int argc, char **argv)
{
    struct subject subject;
    if (!choose_subject(argc, argv, &subject))
        return 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_level_has_its_own_decoder, &subject),
        cmocka_unit_test_prestate(random_groups_match, &subject),
        cmocka_unit_test_prestate(special_scales_match, &subject),
        cmocka_unit_test_prestate(every_length_and_alignment_matches, &subject),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
