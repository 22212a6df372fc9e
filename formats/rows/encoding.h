/* Encoding values, and measuring what that did to them by decoding the bytes again. */
#ifndef PT_FORMATS_ROWS_ENCODING_H
#define PT_FORMATS_ROWS_ENCODING_H

#include "formats/codecs/decoders.h"
#include "formats/codecs/encoders.h"

/* Small enough for the values to stay in the first cache between decoding and encoding. */
enum { PT_ENCODING_CHUNK = 2048 };

struct pt_encoding {
    const struct pt_encoders *encoders;
    const struct pt_decoders *decoders;
    enum pt_type type;
    struct pt_emphasis emphasis;
};

/* Takes whole blocks, of at most a chunk in all, and adds to `error`. Of a plain type, the last few values
 * may go uncompared. */
void pt_encode_and_compare(struct pt_encoding how, const float *values, size_t count, uint8_t *target,
                           struct pt_encoding_error *error);
void pt_add_errors(struct pt_encoding_error *error, const struct pt_encoding_error *more);
/* The root of their ratio; 0 for no change. */
double pt_relative_error(struct pt_error_sums sums);

#endif
