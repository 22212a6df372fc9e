#include "formats/codecs/kernels.h"

void pt_portable_affine(const uint8_t *restrict codes, const uint8_t *restrict zeros,
                        const float *restrict scales, size_t group, size_t groups, float *restrict values)
{
    for (size_t index = 0; index < groups; index++, codes += group / 2, values += group) {
        int zero = zeros[index];
        float scale = scales[index];
        for (size_t i = 0; i < group / 2; i++) {
            values[2 * i] = (float)((codes[i] & 15) - zero) * scale;
            values[2 * i + 1] = (float)((codes[i] >> 4) - zero) * scale;
        }
    }
}
