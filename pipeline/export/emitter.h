/* One thread's writing: runs of a source tensor are copied, carried or encoded into their targets' places. */
#ifndef PT_PIPELINE_EXPORT_EMITTER_H
#define PT_PIPELINE_EXPORT_EMITTER_H

#include "formats/model/importance.h"
#include "pipeline/export/bands.h"

enum { PT_EMITTER_BYTES = 512 * 1024 };

/* Adjacent runs gather in the buffer, and go out in one write. */
struct pt_emitter {
    struct pt_bands *bands;
    const struct pt_plan *plan;
    const struct pt_target *banded; /* the target that the buffer is of, if it has `band_rows`; else NULL */
    const struct pt_sink *sink;
    uint64_t offset; /* in the sink; or among the blocks of `banded` */
    size_t size;
    uint8_t buffer[PT_EMITTER_BYTES];
    struct pt_importance_row importance;
};

/* Elements [first, end) of a tensor, in the order of its planes: those of a piece, or else ready values. */
struct pt_span {
    uint64_t first, end;
    const struct pt_piece *piece;
    const float *values;
};

/* Writes what the span has of one of the plan's placements, and adds to `error`. */
bool pt_emit(struct pt_emitter *emitter, const struct pt_plan *plan, const struct pt_placement *placement,
             struct pt_span span, struct pt_encoding_error *error);
bool pt_emitter_flush(struct pt_emitter *emitter);

#endif
