#include "formats/rows/values.h"

#include <math.h>

#include "formats/codecs/fields.h"

enum {
    BATCH = 1 << 16,
    TRANSPOSED_BATCH = 1 << 22, /* each batch reads all of a matrix, so they are large */
    SIDE = PT_TRELLIS_SIDE,
};

struct pt_value_reader pt_value_reader(const struct pt_pack *pack, const struct pt_tensor *tensor,
                                       const struct pt_decoders *decoders)
{
    return (struct pt_value_reader){.pack = pack, .tensor = tensor, .decoders = decoders};
}

void pt_value_reader_free(struct pt_value_reader *reader)
{
    pt_slab_free(&reader->slab);
    free(reader->band);
}

static const struct pt_piece *piece_with(struct pt_value_reader *reader, const struct pt_tensor *tensor,
                                         uint64_t element, uint64_t wanted)
{
    if (reader->piece && reader->piece->tensor == tensor &&
        element - reader->piece->first < reader->piece->count)
        return reader->piece;
    size_t index = pt_pack_index_of(reader->pack, tensor);
    const struct pt_segment *segment = pt_segment_of_tensor(&reader->pack->map, index);
    struct pt_stepping stepping;
    pt_plan_segment(reader->pack, segment, &stepping);
    uint64_t per_step = stepping.elements[index - segment->first_tensor];
    uint64_t step = element / per_step;
    /* Slices that lie side by side take turns in the one slab. */
    bool takes_turns = tensor->codec == PT_CODEC_TRELLIS && tensor->trellis.columns < tensor->shape.dims[1];
    if (reader->sparse || takes_turns)
        stepping.per_slab = PT_MIN(stepping.per_slab, (element + wanted - 1) / per_step - step + 1);
    else
        step -= step % stepping.per_slab;
    bool loaded = pt_slab_aim(&reader->slab, reader->pack, segment, &stepping, step) &&
                  pt_slab_load(&reader->slab, reader->pack);
    reader->piece = loaded ? &reader->slab.pieces[index - segment->first_tensor] : NULL;
    return reader->piece;
}

/* Whole blocks, in the order of the planes. */
static bool read_stored(struct pt_value_reader *reader, const struct pt_tensor *tensor, uint64_t first,
                        size_t count, float *values)
{
    for (size_t done = 0; done < count;) {
        const struct pt_piece *piece = piece_with(reader, tensor, first + done, count - done);
        if (!piece)
            return false;
        uint64_t within = first + done - piece->first;
        size_t taken = PT_MIN(count - done, piece->count - within);
        pt_piece_decode(piece, reader->decoders, within, taken, values + done);
        done += taken;
    }
    return true;
}

/* As much of the range as lies in the matrix of its first element; returns how much, or 0 on failure. */
static size_t read_transposed(struct pt_value_reader *reader, uint64_t first, size_t count, float *values)
{
    enum { CHUNK = PT_MAX_BLOCK_ELEMENTS };
    const struct pt_tensor *tensor = reader->tensor;
    uint64_t rows = pt_tensor_row_length(tensor);
    uint64_t columns = tensor->shape.dims[tensor->shape.rank - 1];
    uint64_t matrix = first - first % (rows * columns);
    first -= matrix;
    count = PT_MIN(count, rows * columns - first);
    uint64_t last_row = (first + count - 1) / columns;
    for (uint64_t column = 0; column < columns; column++) {
        for (uint64_t row = first / columns / CHUNK * CHUNK; row <= last_row; row += CHUNK) {
            float chunk[CHUNK];
            size_t taken = PT_MIN(rows - row, (uint64_t)CHUNK);
            if (!read_stored(reader, tensor, matrix + column * rows + row, taken, chunk))
                return 0;
            for (size_t i = 0; i < taken; i++) {
                uint64_t at = (row + i) * columns + column - first; /* wraps for one before the range */
                if (at < count)
                    values[at] = chunk[i];
            }
        }
    }
    return count;
}

/* Lays a slice's blocks into the band that starts at canonical row `top`, less their padding. */
static bool fill_band(struct pt_value_reader *reader, const struct pt_tensor *slice, uint64_t top)
{
    const struct pt_trellis *trellis = &slice->trellis;
    uint64_t columns = slice->shape.dims[1];
    float factor = ldexpf(1, trellis->shift);
    for (uint64_t left = 0; left < trellis->columns && trellis->first_column + left < columns; left += SIDE) {
        float block[PT_TRELLIS_BLOCK];
        if (!read_stored(reader, slice, (top - trellis->first_row) * trellis->columns + left * SIDE,
                         PT_COUNT(block), block))
            return false;
        size_t width = PT_MIN(columns - trellis->first_column - left, (uint64_t)SIDE);
        for (size_t row = 0; row < SIDE; row++) {
            float *to = reader->band + row * columns + trellis->first_column + left;
            for (size_t i = 0; i < width; i++)
                to[i] = block[row * SIDE + i] * factor;
        }
    }
    return true;
}

/* As much of the range as lies in the band of its first element; returns how much, or 0 on failure. */
static size_t read_trellis(struct pt_value_reader *reader, uint64_t first, size_t count, float *values)
{
    const struct pt_tensor *tensor = reader->tensor;
    uint64_t columns = tensor->shape.dims[1];
    uint64_t top = first / columns / SIDE * SIDE;
    if (!reader->band)
        reader->band = pt_alloc(reader->pack->findings, SIDE * columns, sizeof *reader->band);
    if (!reader->band)
        return 0;
    for (size_t i = reader->band_end == top + SIDE ? 0 : pt_pack_slices(reader->pack, tensor); i > 0; i--) {
        const struct pt_tensor *slice = &tensor[i - 1];
        if (top - slice->trellis.first_row < slice->trellis.rows && !fill_band(reader, slice, top))
            return 0;
    }
    reader->band_end = top + SIDE;
    count = PT_MIN(count, reader->band_end * columns - first);
    memcpy(values, reader->band + (first - top * columns), count * sizeof *values);
    return count;
}

bool pt_read_values(struct pt_value_reader *reader, uint64_t first, size_t count, float *values)
{
    const struct pt_tensor *tensor = reader->tensor;
    if (!tensor->transposed && tensor->codec != PT_CODEC_TRELLIS) {
        bool ok = read_stored(reader, tensor, first, count, values);
        for (size_t i = 0; ok && tensor->plus_one && i < count; i++)
            values[i] -= 1;
        return ok;
    }
    for (size_t done = 0, taken = 0; done < count; done += taken) {
        taken = (tensor->transposed ? read_transposed : read_trellis)(reader, first + done, count - done,
                                                                      values + done);
        if (taken == 0)
            return false;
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
            pt_read_values(&reader, first, count, values);
        for (size_t i = 0; ok && i < count; i++)
            values[i] = canonical_nan(values[i]);
        ok = ok && consume(context, values, count);
    }
    pt_value_reader_free(&reader);
    free(values);
    return ok;
}
