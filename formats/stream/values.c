#include "formats/stream/values.h"

enum {
    BATCH = 1 << 16,
    TRANSPOSED_BATCH = 1 << 22, /* each batch reads all of the tensor, so they are large */
};

struct pt_value_reader pt_value_reader(const struct pt_pack *pack, const struct pt_tensor *tensor,
                                       const struct pt_decoders *decoders)
{
    return (struct pt_value_reader){.pack = pack, .tensor = tensor, .decoders = decoders};
}

void pt_value_reader_free(struct pt_value_reader *reader)
{
    pt_slab_free(&reader->slab);
}

static const struct pt_piece *piece_with(struct pt_value_reader *reader, uint64_t element, uint64_t wanted)
{
    if (reader->piece && element - reader->piece->first < reader->piece->count)
        return reader->piece;
    size_t index = pt_pack_index_of(reader->pack, reader->tensor);
    const struct pt_segment *segment = pt_segment_of_tensor(&reader->pack->map, index);
    struct pt_stepping stepping;
    pt_plan_segment(reader->pack, segment, &stepping);
    uint64_t per_step = stepping.elements[index - segment->first_tensor];
    uint64_t step = element / per_step;
    if (reader->sparse)
        stepping.per_slab = PT_MIN(stepping.per_slab, (element + wanted - 1) / per_step - step + 1);
    else
        step -= step % stepping.per_slab;
    bool loaded = pt_slab_aim(&reader->slab, reader->pack, segment, &stepping, step) &&
                  pt_slab_load(&reader->slab, reader->pack);
    reader->piece = loaded ? &reader->slab.pieces[index - segment->first_tensor] : NULL;
    return reader->piece;
}

bool pt_read_stored_values(struct pt_value_reader *reader, uint64_t first, size_t count, float *values)
{
    for (size_t done = 0; done < count;) {
        const struct pt_piece *piece = piece_with(reader, first + done, count - done);
        if (!piece)
            return false;
        uint64_t within = first + done - piece->first;
        size_t taken = PT_MIN(count - done, piece->count - within);
        pt_piece_decode(piece, reader->decoders, within, taken, values + done);
        done += taken;
    }
    return true;
}

/* Canonical elements [first, first + count) of a matrix that is stored as its transpose. */
static bool read_transposed(struct pt_value_reader *reader, uint64_t first, size_t count, float *values)
{
    enum { CHUNK = PT_MAX_BLOCK_ELEMENTS };
    uint64_t rows = reader->tensor->shape.dims[0];
    uint64_t columns = reader->tensor->shape.dims[1];
    uint64_t last_row = (first + count - 1) / columns;
    for (uint64_t column = 0; column < columns; column++) {
        for (uint64_t row = first / columns / CHUNK * CHUNK; row <= last_row; row += CHUNK) {
            float chunk[CHUNK];
            size_t taken = PT_MIN(rows - row, (uint64_t)CHUNK);
            if (!pt_read_stored_values(reader, column * rows + row, taken, chunk))
                return false;
            for (size_t i = 0; i < taken; i++) {
                uint64_t at = (row + i) * columns + column - first; /* wraps for one before the range */
                if (at < count)
                    values[at] = chunk[i];
            }
        }
    }
    return true;
}

bool pt_stream_values(const struct pt_pack *pack, const struct pt_tensor *tensor, const struct pt_run *run,
                      pt_consume_fn *consume, void *context)
{
    size_t batch = PT_MIN(tensor->elements, (uint64_t)(tensor->transposed ? TRANSPOSED_BATCH : BATCH));
    float *values = pt_alloc(pack->findings, batch, sizeof *values);
    struct pt_value_reader reader = pt_value_reader(pack, tensor, run->decoders);
    bool ok = values != NULL;
    for (uint64_t first = 0; ok && first < tensor->elements; first += batch) {
        size_t count = PT_MIN(tensor->elements - first, batch);
        ok =
            pt_run_progress(run, first * sizeof *values, tensor->elements * sizeof *values, pack->findings) &&
            (tensor->transposed ? read_transposed : pt_read_stored_values)(&reader, first, count, values) &&
            consume(context, values, count);
    }
    pt_value_reader_free(&reader);
    free(values);
    return ok;
}
