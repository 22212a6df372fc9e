/* The encoders that an export needs: from float32 to F32, F16, BF16 and Q8_0. Every CPU level gives the same
 * bytes, and every NaN becomes the positive quiet one. */
#ifndef PT_FORMATS_CODECS_ENCODERS_H
#define PT_FORMATS_CODECS_ENCODERS_H

#include <stddef.h>

#include "base/cpu.h"
#include "geometry/types.h"

/* Encodes `blocks` blocks, and returns the largest change to a value. That is infinite if the type cannot
 * hold one at all: it is too large, or is not finite and the type has no such values. */
typedef float pt_encode_fn(const float *restrict values, uint8_t *restrict target, size_t blocks);

struct pt_encoders {
    pt_encode_fn *encode[PT_TYPE_COUNT]; /* NULL for the other types */
};

/* `level` must be one that pt_cpu_supports(). */
void pt_encoders_init(struct pt_encoders *encoders, enum pt_cpu_level level);

/* A CPU level leaves short ends and odd blocks to these. */
pt_encode_fn pt_portable_encode_f16, pt_portable_encode_bf16, pt_portable_encode_q8_0;
/* AVX2 or NEON, whichever the architecture has. */
pt_encode_fn pt_vector_encode_f16, pt_vector_encode_bf16, pt_vector_encode_q8_0;

#endif
