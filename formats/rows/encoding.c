#include "formats/rows/encoding.h"

#include <math.h>

void pt_encode_and_compare(struct pt_encoding how, const float *values, size_t count, uint8_t *target,
                           struct pt_encoding_error *error)
{
    size_t blocks = count / pt_type_info(how.type)->block_elements;
    pt_search_fn *search = how.encoders->search[how.type];
    bool holds = search ? search(values, how.emphasis, target, blocks)
                        : !isinf(how.encoders->encode[how.type](values, target, blocks));
    float decoded[PT_ENCODING_CHUNK];
    struct pt_encoding_error own = {.largest = INFINITY};
    if (holds) {
        how.decoders->decode[how.type](target, decoded, blocks);
        own = how.encoders->compare(values, decoded, how.emphasis.importance, count - count % 8);
    }
    pt_add_errors(error, &own);
}

void pt_add_errors(struct pt_encoding_error *error, const struct pt_encoding_error *more)
{
    error->largest = fmaxf(error->largest, more->largest);
    error->plain.error += more->plain.error;
    error->plain.signal += more->plain.signal;
    error->weighted.error += more->weighted.error;
    error->weighted.signal += more->weighted.signal;
}

double pt_relative_error(struct pt_error_sums sums)
{
    return sums.signal > 0 ? sqrt(sums.error / sums.signal) : 0;
}
