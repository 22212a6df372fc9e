#include "formats/codecs/neon/codes.h"

/* A zero point may be any byte, so the codes are centred as they widen to 16 bits. */
void pt_vector_affine(const uint8_t *restrict codes, const uint8_t *restrict zeros,
                      const float *restrict scales, size_t group, size_t groups, float *restrict values)
{
    for (size_t index = 0; index < groups; index++) {
        uint8x8_t zero = vdup_n_u8(zeros[index]);
        floats_8 scale = broadcast(scales[index]);
        for (size_t i = 0; i < group; i += 16, codes += 8, values += 16) {
            uint8x8_t bytes = vld1_u8(codes), even = vand_u8(bytes, vdup_n_u8(15)), odd = vshr_n_u8(bytes, 4);
            int16x8_t first = vreinterpretq_s16_u16(vsubl_u8(vzip1_u8(even, odd), zero));
            int16x8_t second = vreinterpretq_s16_u16(vsubl_u8(vzip2_u8(even, odd), zero));
            store_8(multiply(widen_shorts(first), scale), values);
            store_8(multiply(widen_shorts(second), scale), values + 8);
        }
    }
}
