/* The encoders, against the reference decode and the definitions. The interop checks hold Q8_0 to ggml's
 * bytes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/codecs/encoders.h"
#include "golden/reference.h"
#include "tests/formats/codecs/harness.h"
#include "tests/formats/codecs/random.h"

enum { RUN = 37 }; /* two vectors' worth and a short end */

static pt_encode_fn *encoder(void **state, enum pt_type type)
{
    struct pt_encoders encoders;
    pt_encoders_init(&encoders, ((const struct subject *)*state)->level);
    return encoders.encode[type];
}

static float decoded(enum pt_type type, unsigned bits)
{
    const uint8_t bytes[] = {(uint8_t)bits, (uint8_t)(bits >> 8)};
    float value = 0;
    pt_reference_decode(&(struct pt_reference_job){.source = bytes, .type = type}, 0, 1, &value);
    return value;
}

/* The value stands at a place in the run that changes with `expected`. */
static void expect_encoding(pt_encode_fn *encode, enum pt_type type, float value, unsigned expected)
{
    float values[RUN] = {0};
    uint16_t encoded[RUN];
    size_t at = expected % RUN;
    values[at] = value;
    float change = encode(values, (uint8_t *)encoded, RUN);
    if (encoded[at] != expected || change != (isinf(value) ? 0 : fabsf(decoded(type, expected) - value)))
        fail_msg("%a gives %04x, not %04x, and a change of %a", (double)value, encoded[at], expected,
                 (double)change);
}

static void check_every_value_and_tie(void **state, enum pt_type type, unsigned infinity)
{
    pt_encode_fn *encode = encoder(state, type);
    for (unsigned sign = 0; sign <= 0x8000; sign += 0x8000) {
        for (unsigned bits = sign; bits < sign + infinity; bits++) {
            float value = decoded(type, bits);
            float step = bits + 1 < sign + infinity ? decoded(type, bits + 1) - value
                                                    : value - decoded(type, bits - 1);
            float tie = value + step / 2;
            expect_encoding(encode, type, value, bits);
            expect_encoding(encode, type, nextafterf(tie, 0), bits);
            expect_encoding(encode, type, tie, bits + bits % 2);
            expect_encoding(encode, type, nextafterf(tie, copysignf(INFINITY, tie)), bits + 1);
        }
        expect_encoding(encode, type, sign ? -INFINITY : INFINITY, sign + infinity);
    }
}

static void a_level_has_its_own_encoders(void **state)
{
    bool is_portable = ((const struct subject *)*state)->level == PT_CPU_PORTABLE;
    assert_int_equal(encoder(state, PT_F16) == pt_portable_encode_f16, is_portable);
    assert_int_equal(encoder(state, PT_BF16) == pt_portable_encode_bf16, is_portable);
    assert_int_equal(encoder(state, PT_Q8_0) == pt_portable_encode_q8_0, is_portable);
}

/* Random bits, so NaNs of every payload and subnormals too. Q8_0 refuses most such blocks, so in every other
 * round the exponents are held down. */
static void every_level_writes_the_same_bytes(void **state)
{
    enum { COUNT = 32 * 67 };
    static const enum pt_type types[] = {PT_F16, PT_BF16, PT_Q8_0};
    struct pt_encoders portable;
    pt_encoders_init(&portable, PT_CPU_PORTABLE);
    for (uint64_t round = 0; round < 64; round++) {
        float values[COUNT];
        uint8_t *bytes = (uint8_t *)values;
        fill_random(bytes, sizeof values, &(uint64_t){round});
        for (size_t i = 3; round % 2 && i < sizeof values; i += 4)
            bytes[i] = (uint8_t)((bytes[i] & 0x81) | (round - 1));
        for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
            uint8_t ours[2 * COUNT + 1] = {0}, expected[2 * COUNT + 1] = {0};
            size_t blocks = COUNT / pt_type_info(types[i])->block_elements - round / 2;
            assert_true(encoder(state, types[i])(values, ours + 1, blocks) ==
                        portable.encode[types[i]](values, expected + 1, blocks));
            assert_memory_equal(ours, expected, sizeof ours);
        }
    }
}

static void f16_rounds_to_nearest_even(void **state)
{
    check_every_value_and_tie(state, PT_F16, 0x7C00);
    expect_encoding(encoder(state, PT_F16), PT_F16, 1e30F, 0x7C00);
}

static void bf16_rounds_to_nearest_even(void **state)
{
    check_every_value_and_tie(state, PT_BF16, 0x7F80);
}

static void a_nan_stays_one_and_hides_no_change(void **state)
{
    const uint32_t low_payload = 0x7F800001;
    for (enum pt_type type = PT_F16; type <= PT_BF16; type++) {
        for (size_t at = 1; at < RUN; at++) {
            float values[RUN] = {1 + 0x1p-20F};
            uint16_t encoded[RUN];
            memcpy(&values[at], &low_payload, sizeof low_payload);
            assert_true(encoder(state, type)(values, (uint8_t *)encoded, RUN) == 0x1p-20F);
            assert_true(isnan(decoded(type, encoded[at])));
        }
    }
}

/* x86 makes negative NaNs and Arm positive ones, and only some conversions make a signalling one quiet. */
static void every_nan_is_written_alike(void **state)
{
    const uint32_t nans[] = {0x7F800001, 0x7FA00000, 0xFFC00000, 0xFFFFFFFF};
    float values[RUN];
    for (size_t i = 0; i < RUN; i++)
        memcpy(&values[i], &nans[i % 4], sizeof *values);
    uint32_t singles[RUN];
    uint16_t halves[RUN], tops[RUN];
    encoder(state, PT_F32)(values, (uint8_t *)singles, RUN);
    encoder(state, PT_F16)(values, (uint8_t *)halves, RUN);
    encoder(state, PT_BF16)(values, (uint8_t *)tops, RUN);
    for (size_t i = 0; i < RUN; i++) {
        assert_int_equal(singles[i], 0x7FC00000);
        assert_int_equal(halves[i], 0x7E00);
        assert_int_equal(tops[i], 0x7FC0);
    }
}

enum { BLOCKS = 7, VALUES = 32 * BLOCKS };

static void check_q8_0(pt_encode_fn *encode, const float *values)
{
    uint8_t blocks[34 * BLOCKS];
    float change = encode(values, blocks, BLOCKS);
    float expected = 0;
    for (size_t block = 0; block < BLOCKS; block++, values += 32) {
        float largest = 0;
        for (size_t i = 0; i < 32; i++)
            largest = fmaxf(largest, fabsf(values[i]));
        float step = largest / 127;
        float stored = decoded(PT_F16, blocks[34 * block] | blocks[34 * block + 1] << 8);
        assert_true(fabsf(stored - step) <= fmaxf(step * 0x1p-11F, 0x1p-25F));
        for (size_t i = 0; i < 32; i++) {
            float code = step > 0x1p-127F ? roundf(values[i] * (1 / step)) : 0;
            assert_int_equal(blocks[34 * block + 2 + i], (uint8_t)(int)code);
            expected = fmaxf(expected, fabsf(code * stored - values[i]));
        }
    }
    assert_true(change == expected);
}

static void q8_0_follows_ggmls_formula(void **state)
{
    uint64_t seed = 1;
    float values[VALUES];
    for (int exponent = -149; exponent < 6; exponent += exponent < -135 ? 1 : exponent < -60 ? 75 : 1) {
        for (size_t i = 0; i < VALUES; i++)
            values[i] =
                ldexpf((float)(int16_t)known_answer_splitmix64(&seed) / 32768, exponent + (int)i / 32);
        check_q8_0(encoder(state, PT_Q8_0), values);
    }
    /* With a step of 1, halves go away from zero, and the float just under a half does not. */
    const float ties[] = {127, 0.5F, -0.5F, 2.5F, -126.5F, 0x1.fffffep-2F, 0x1.7ffffep0F, 0};
    for (size_t i = 0; i < VALUES; i++)
        values[i] = ties[i % 8];
    check_q8_0(encoder(state, PT_Q8_0), values);
}

static void q8_0_says_what_it_cannot_hold(void **state)
{
    const float rows[] = {NAN, -INFINITY, 65520.0F * 127};
    uint8_t blocks[34 * BLOCKS];
    for (size_t at = 0; at < VALUES; at += 13) {
        float values[VALUES] = {0};
        for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
            values[at] = rows[row];
            assert_true(isinf(encoder(state, PT_Q8_0)(values, blocks, BLOCKS)));
        }
        values[at] = 65510.0F * 127;
        check_q8_0(encoder(state, PT_Q8_0), values);
    }
}

int main(int argc, char **argv)
{
    struct subject subject;
    if (!choose_subject(argc, argv, &subject))
        return 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_level_has_its_own_encoders, &subject),
        cmocka_unit_test_prestate(every_level_writes_the_same_bytes, &subject),
        cmocka_unit_test_prestate(f16_rounds_to_nearest_even, &subject),
        cmocka_unit_test_prestate(bf16_rounds_to_nearest_even, &subject),
        cmocka_unit_test_prestate(a_nan_stays_one_and_hides_no_change, &subject),
        cmocka_unit_test_prestate(every_nan_is_written_alike, &subject),
        cmocka_unit_test_prestate(q8_0_follows_ggmls_formula, &subject),
        cmocka_unit_test_prestate(q8_0_says_what_it_cannot_hold, &subject),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
