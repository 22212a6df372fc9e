/* One tensor's float32 values, from any pack, in bounded memory, with pending transforms applied. */
#ifndef PT_FORMATS_ROWS_VALUES_H
#define PT_FORMATS_ROWS_VALUES_H

#include "formats/rows/walk.h"

struct pt_value_reader {
    const struct pt_pack *pack;
    const struct pt_tensor *tensor;
    const struct pt_decoders *decoders;
    bool sparse; /* the reads are few and far apart, so load no more than each needs */
    struct pt_slab slab;
    const struct pt_piece *piece; /* of the slab, if it is loaded */
    float *band;                  /* for a trellis: the 128 canonical rows that end at `band_end` */
    uint64_t band_end;
};

/* The tensor must be decodable. */
struct pt_value_reader pt_value_reader(const struct pt_pack *pack, const struct pt_tensor *tensor,
                                       const struct pt_decoders *decoders);
void pt_value_reader_free(struct pt_value_reader *reader);

/* In canonical row-major order. The range is whole blocks of the type, as whole rows or multiples of 256 are.
 * Each call on a transposed tensor reads all of a matrix. */
bool pt_read_values(struct pt_value_reader *reader, uint64_t first, size_t count, float *values);

/* Gives all the values, a batch at a time. False from `consume` stops it. */
typedef bool pt_consume_fn(void *context, const float *values, size_t count);
bool pt_stream_values(const struct pt_pack *pack, const struct pt_tensor *tensor, const struct pt_run *run,
                      pt_consume_fn *consume, void *context);

#endif
