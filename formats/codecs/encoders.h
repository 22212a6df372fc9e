/* The encoders that an export needs, from float32. Every CPU level gives the same bytes. */
#ifndef PT_FORMATS_CODECS_ENCODERS_H
#define PT_FORMATS_CODECS_ENCODERS_H

#include <stddef.h>

#include "base/cpu.h"
#include "geometry/types.h"

/* For F32, F16, BF16 and Q8_0, which only round. Encodes `blocks` blocks, and returns the largest change to a
 * value. That is infinite if the type cannot hold one at all: it is too large, or is not finite and the type
 * has no such values. Every NaN becomes the positive quiet one. */
typedef float pt_encode_fn(const float *restrict values, uint8_t *restrict target, size_t blocks);

/* How much each value's squared error counts. */
struct pt_emphasis {
    const float *importance; /* one for each value, from 2^-14 to 2^24; NULL if all count alike */
    bool favours_large;      /* times sqrt(2 + x^2 / the mean square of the value's block) */
};

/* For the smaller block types: searches for the scales and codes with the least weighted squared error. A
 * block's bytes depend on nothing outside that block. False if a value is not finite, or needs a scale that
 * is too large for f16; the bytes then mean nothing. */
typedef bool pt_search_fn(const float *restrict values, struct pt_emphasis emphasis, uint8_t *restrict target,
                          size_t blocks);

/* Sums of squares: of the changes, and of the values. */
struct pt_error_sums {
    double error, signal;
};

/* Start it zeroed. `largest` is infinite if the type could not hold a value at all. */
struct pt_encoding_error {
    float largest;
    struct pt_error_sums plain, weighted;
};

/* How decoded values differ from their sources. It sums in float32, so give it a few thousand at a time, in
 * multiples of 8. `importance` may be NULL. */
typedef struct pt_encoding_error pt_compare_values_fn(const float *values, const float *decoded,
                                                      const float *importance, size_t count);

struct pt_encoders {
    pt_compare_values_fn *compare;
    /* A type has one of these two, or neither. */
    pt_encode_fn *encode[PT_TYPE_COUNT];
    pt_search_fn *search[PT_TYPE_COUNT];
};

/* `level` must be one that pt_cpu_supports(). */
void pt_encoders_init(struct pt_encoders *encoders, enum pt_cpu_level level);

/* A CPU level leaves short ends and odd blocks to these. */
pt_encode_fn pt_portable_encode_f16, pt_portable_encode_bf16, pt_portable_encode_q8_0;
/* AVX2 or NEON, whichever the architecture has. */
pt_encode_fn pt_vector_encode_f16, pt_vector_encode_bf16, pt_vector_encode_q8_0;

pt_compare_values_fn pt_portable_compare_values, pt_vector_compare_values;

/* Each enters its level's searches in the table. */
void pt_portable_install_searches(struct pt_encoders *encoders);
void pt_vector_install_searches(struct pt_encoders *encoders);
void pt_portable_install_iq3_searches(struct pt_encoders *encoders);
void pt_vector_install_iq3_searches(struct pt_encoders *encoders);

#endif
