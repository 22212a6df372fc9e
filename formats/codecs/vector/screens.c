/* The screens for the three common floats. An element is NaN or infinite if its exponent is all ones, and
 * huge if an exponent of 8 bits starts with three. */
#include "formats/codecs/vector/codes.h"

enum { STEP_BYTES = 4 * sizeof(shorts) };

/* Each exponent lies within one 16-bit lane, under its top bit, so one running maximum serves all three
 * types. */
static inline shorts raise_to_exponents(shorts largest, const uint8_t *source, shorts exponents)
{
    shorts fields[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        fields[i] = load_shorts(source + i * sizeof(shorts)) & exponents;
    return larger_shorts(
        largest, larger_shorts(larger_shorts(fields[0], fields[1]), larger_shorts(fields[2], fields[3])));
}

/* `exponent_bits` marks those bits in four bytes of source. */
static bool any_exponent_is_full(const uint8_t *source, size_t bytes, uint32_t exponent_bits)
{
    typedef uint32_t words __attribute__((vector_size(sizeof(shorts))));
    shorts exponents = (shorts)((words){0} + exponent_bits);
    shorts largest = {0};
    for (; bytes >= STEP_BYTES; bytes -= STEP_BYTES, source += STEP_BYTES)
        largest = raise_to_exponents(largest, source, exponents);
    if (bytes > 0) {
        uint8_t last[STEP_BYTES] = {0};
        memcpy(last, source, bytes);
        largest = raise_to_exponents(largest, last, exponents);
    }
    return any_bit((largest == exponents) & exponents);
}

static bool screen_f16(const uint8_t *source, size_t count)
{
    return any_exponent_is_full(source, 2 * count, 0x7C007C00);
}

static bool screen_bf16(const uint8_t *source, size_t count)
{
    return any_exponent_is_full(source, 2 * count, 0x70007000);
}

static bool screen_f32(const uint8_t *source, size_t count)
{
    return any_exponent_is_full(source, 4 * count, 0x70000000);
}

void pt_install_vector_screens(struct pt_decoders *decoders)
{
    decoders->may_be_nonfinite[PT_F16] = screen_f16;
    decoders->may_be_nonfinite[PT_BF16] = screen_bf16;
    decoders->may_be_nonfinite[PT_F32] = screen_f32;
}
