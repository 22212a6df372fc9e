/* One tensor's float32 values, from any pack, in bounded memory, with pending transforms applied. */
#ifndef PT_FORMATS_ROWS_VALUES_H
#define PT_FORMATS_ROWS_VALUES_H

#include "formats/rows/walk.h"

/* Whole rows that were put together, as the elements [first, end). */
struct pt_band {
    float *values;
    uint64_t first, end;
};

struct pt_value_reader {
    const struct pt_pack *pack;
    const struct pt_tensor *tensor;
    const struct pt_decoders *decoders;
    bool sparse;     /* the reads are few and far apart, so load no more than each needs */
    bool transposed; /* give the transpose of the canonical matrix */
    struct pt_slab slab;
    const struct pt_piece *piece; /* of the slab, if it is loaded */
    struct pt_band of_tiles, of_columns;
};

/* Values in the other order than the planes' are put together in bands of about so many, and each band reads
 * the whole matrix. */
enum { PT_TRANSPOSED_BAND = 1 << 21 };

struct pt_value_reader pt_value_reader(const struct pt_pack *pack, const struct pt_tensor *tensor,
                                       const struct pt_decoders *decoders);
void pt_value_reader_free(struct pt_value_reader *reader);

/* In row-major order, from a tensor that is decodable. */
bool pt_read_values(struct pt_value_reader *reader, uint64_t first, size_t count, float *values);

/* The bytes of a tensor that has one plane, whether it is decodable or not. */
bool pt_read_plane(struct pt_value_reader *reader, uint64_t offset, size_t size, uint8_t *bytes);

/* Gives all the values, a batch at a time. False from `consume` stops it. */
typedef bool pt_consume_fn(void *context, const float *values, size_t count);
bool pt_stream_values(const struct pt_pack *pack, const struct pt_tensor *tensor, const struct pt_run *run,
                      pt_consume_fn *consume, void *context);

#endif
