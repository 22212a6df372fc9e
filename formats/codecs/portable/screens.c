/* The screens for NaN and infinity. None branches on the data: each gathers flags and looks once, at the end.
 */
#include "formats/codecs/kernels.h"
#include "formats/codecs/layouts.h"

/* A screen that reads each element's `bits` as `type` and applies a test. */
#define ELEMENT_SCREEN(name, type, is_nonfinite) \
    static bool name(const uint8_t *source, size_t count) \
    { \
        type found = 0; \
        for (size_t i = 0; i < count; i++) { \
            type bits; \
            memcpy(&bits, source + i * sizeof bits, sizeof bits); \
            found |= (type)(is_nonfinite); \
        } \
        return found != 0; \
    }

/* The least f64 that rounds to a float32 infinity: halfway from the largest float32 to 2^128. */
#define F64_OVERFLOW_BITS UINT64_C(0x47EFFFFFF0000000)

ELEMENT_SCREEN(screen_e5m2, uint8_t, (bits & 0x7C) == 0x7C)
ELEMENT_SCREEN(screen_e4m3, uint8_t, (bits & 0x7F) == 0x7F)
ELEMENT_SCREEN(screen_e8m0, uint8_t, bits == 0xFF)
ELEMENT_SCREEN(screen_fnuz, uint8_t, bits == 0x80)
ELEMENT_SCREEN(screen_f16, uint16_t, (bits & 0x7C00) == 0x7C00)
ELEMENT_SCREEN(screen_bf16, uint16_t, (bits & 0x7000) == 0x7000)
ELEMENT_SCREEN(screen_f32, uint32_t, (bits & 0x70000000) == 0x70000000)
/* A borrow, because SSE2 cannot compare 64-bit numbers. */
ELEMENT_SCREEN(screen_f64, uint64_t, (F64_OVERFLOW_BITS - 1 - (bits & INT64_MAX)) >> 63)

/* Codes are small integers, so a block is finite unless an exponent in its scales reaches a limit. The
 * exponents lie in the u32 at `offset`, under `mask`. Adding `headroom` carries into a bit of `alarm` from
 * any that has reached it. */
struct scale_rule {
    uint32_t offset, mask, headroom, alarm;
};

/* One exponent, under bit 31. */
#define EXPONENT_REACHES(offset, mask, limit) \
    ((struct scale_rule){offset, mask, 0x80000000 - (limit), 0x80000000})
#define LEADING_HALF EXPONENT_REACHES(0, 0x7C00, 0x7C00)
/* Read from two bytes earlier, so as to stay within the block. */
#define TRAILING_HALF(offset) EXPONENT_REACHES((offset)-2, 0x7C000000, 0x7C000000)
#define TWO_HALVES(offset) ((struct scale_rule){offset, 0x7C007C00, 0x04000400, 0x80008000})

static inline bool any_scale_alarms(const uint8_t *source, size_t blocks, size_t block_bytes,
                                    struct scale_rule rule)
{
    uint32_t sums = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < blocks; i++)
        sums |= (load_u32(source + i * block_bytes + rule.offset) & rule.mask) + rule.headroom;
    return (sums & rule.alarm) != 0;
}

/* NVFP4 has no row, because no scale byte of it reads as NaN. */
#define SCALE_RULES(ROW) \
    ROW(Q4_0, LEADING_HALF) \
    ROW(Q4_1, TWO_HALVES(Q4_1_D)) \
    ROW(Q5_0, LEADING_HALF) \
    ROW(Q5_1, TWO_HALVES(Q5_1_D)) \
    ROW(Q8_0, LEADING_HALF) \
    ROW(Q8_1, LEADING_HALF) \
    ROW(Q2_K, TWO_HALVES(Q2_K_D)) \
    ROW(Q3_K, TRAILING_HALF(Q3_K_D)) \
    ROW(Q4_K, TWO_HALVES(Q4_K_D)) \
    ROW(Q5_K, TWO_HALVES(Q5_K_D)) \
    ROW(Q6_K, TRAILING_HALF(Q6_K_D)) \
    /* -128 * 2^121 overflows. */ \
    ROW(Q8_K, EXPONENT_REACHES(Q8_K_D, 0x7F800000, (127 + 121) << 23)) \
    ROW(IQ1_S, LEADING_HALF) \
    /* d's exponent is spread over the top nibbles of the last two scale words. */ \
    ROW(IQ1_M, EXPONENT_REACHES(IQ1_M_SCALES + 4, 0x7000C000, 0x7000C000)) \
    ROW(IQ2_XXS, LEADING_HALF) \
    ROW(IQ2_XS, LEADING_HALF) \
    ROW(IQ2_S, LEADING_HALF) \
    ROW(IQ3_XXS, LEADING_HALF) \
    ROW(IQ3_S, LEADING_HALF) \
    ROW(IQ4_NL, LEADING_HALF) \
    ROW(IQ4_XS, LEADING_HALF) \
    ROW(TQ1_0, TRAILING_HALF(TQ1_0_D)) \
    ROW(TQ2_0, TRAILING_HALF(TQ2_0_D)) \
    /* 4 * 2^126 overflows. */ \
    ROW(MXFP4, EXPONENT_REACHES(MXFP4_SCALE, 0xFF, 127 + 126)) \
    ROW(Q1_0, LEADING_HALF) \
    ROW(Q2_0, LEADING_HALF)

#define DEFINE_SCREEN(type, rule) \
    static bool screen_##type(const uint8_t *source, size_t blocks) \
    { \
        return any_scale_alarms(source, blocks, type##_BYTES, rule); \
    }
SCALE_RULES(DEFINE_SCREEN)

void pt_install_portable_screens(struct pt_decoders *decoders)
{
    decoders->may_be_nonfinite[PT_F8_E5M2] = screen_e5m2;
    decoders->may_be_nonfinite[PT_F8_E4M3] = screen_e4m3;
    decoders->may_be_nonfinite[PT_F8_E8M0] = screen_e8m0;
    decoders->may_be_nonfinite[PT_F8_E4M3FNUZ] = screen_fnuz;
    decoders->may_be_nonfinite[PT_F8_E5M2FNUZ] = screen_fnuz;
    decoders->may_be_nonfinite[PT_F16] = screen_f16;
    decoders->may_be_nonfinite[PT_BF16] = screen_bf16;
    decoders->may_be_nonfinite[PT_F32] = screen_f32;
    decoders->may_be_nonfinite[PT_F64] = screen_f64;
#define INSTALL_SCREEN(type, rule) decoders->may_be_nonfinite[PT_##type] = screen_##type;
    SCALE_RULES(INSTALL_SCREEN)
}
