#include "formats/rows/values.h"

#include "formats/codecs/fields.h"
#include "formats/layouts/transpose.h"
#include "formats/rows/update.h"

enum { BATCH = 1 << 16 };

struct pt_value_reader pt_value_reader(const struct pt_pack *pack, const struct pt_tensor *tensor,
                                       const struct pt_decoders *decoders)
{
    return (struct pt_value_reader){.pack = pack, .tensor = tensor, .decoders = decoders};
}

void pt_value_reader_free(struct pt_value_reader *reader)
{
    pt_slab_free(&reader->slab);
    free(reader->of_tiles.values);
    free(reader->of_columns.values);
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
    /* Slices may lie side by side, and then take turns in the one slab. */
    bool takes_turns = pt_tensor_own_elements(tensor) < tensor->elements;
    if (reader->sparse || takes_turns)
        stepping.per_slab = PT_MIN(stepping.per_slab, (element + wanted - 1) / per_step - step + 1);
    else
        step -= step % stepping.per_slab;
    reader->slab.reads_on = !reader->sparse;
    bool loaded = pt_slab_aim(&reader->slab, reader->pack, segment, &stepping, step) &&
                  pt_slab_load(&reader->slab, reader->pack);
    reader->piece = loaded ? &reader->slab.pieces[index - segment->first_tensor] : NULL;
    return reader->piece;
}

bool pt_read_plane(struct pt_value_reader *reader, uint64_t offset, size_t size, uint8_t *bytes)
{
    struct pt_plane plane = pt_tensor_planes(reader->tensor).items[0];
    for (size_t done = 0; done < size;) {
        const struct pt_piece *piece =
            piece_with(reader, reader->tensor, (offset + done) / plane.block_bytes * plane.block_elements, 1);
        if (!piece)
            return false;
        uint64_t within = offset + done - piece->planes[0].offset;
        size_t taken = PT_MIN(size - done, piece->planes[0].size - within);
        memcpy(bytes + done, piece->planes[0].bytes + within, taken);
        done += taken;
    }
    return true;
}

typedef bool fill_fn(struct pt_value_reader *reader, uint64_t element);

/* `fill` makes the band that has an element. */
static bool read_from_band(struct pt_value_reader *reader, struct pt_band *band, fill_fn *fill,
                           uint64_t first, size_t count, float *values)
{
    for (uint64_t at = first; at < first + count; at = band->end) {
        if ((at < band->first || at >= band->end) && !fill(reader, at)) {
            band->end = 0;
            return false;
        }
        memcpy(values + (at - first), band->values + (at - band->first),
               (PT_MIN(band->end, first + count) - at) * sizeof *values);
    }
    return true;
}

static bool keep_row(void *context, uint64_t first, size_t count, const float *values)
{
    const struct pt_band *band = context;
    memcpy(band->values + (first - band->first), values, count * sizeof *values);
    return true;
}

/* A slice's tiles lie by rows, so those that start at the canonical row `top` follow each other. */
static bool add_tiles(struct pt_value_reader *reader, const struct pt_tensor *slice, uint64_t top)
{
    uint64_t per_band = pt_tensor_planes(slice).items[PT_PLANE_CODES].block_elements;
    uint64_t first_row = pt_value_codec(slice)->tile_at(slice, 0).row;
    uint64_t at = (top - first_row) / PT_TILE_WIDTH * per_band;
    for (uint64_t end = at + per_band; top >= first_row && at < PT_MIN(end, pt_tensor_extent(slice));) {
        float tile[PT_TILE_VALUES];
        const struct pt_piece *piece = piece_with(reader, slice, at, end - at);
        uint64_t last = piece ? PT_MIN(end - piece->first, piece->count) : 0;
        if (!piece || !pt_tiles_to_rows(piece, reader->decoders, at - piece->first, last, tile, 1, keep_row,
                                        &reader->of_tiles))
            return false;
        at = piece->first + last;
    }
    return true;
}

static bool fill_from_tiles(struct pt_value_reader *reader, uint64_t element)
{
    const struct pt_tensor *tensor = reader->tensor;
    struct pt_band *band = &reader->of_tiles;
    uint64_t size = PT_TILE_WIDTH * tensor->shape.dims[1];
    if (!band->values)
        band->values = pt_alloc(reader->pack->findings, size, sizeof *band->values);
    band->first = element - element % size;
    band->end = band->first + size;
    bool ok = band->values != NULL;
    for (size_t i = pt_pack_slices(reader->pack, tensor); ok && i > 0; i--)
        ok = add_tiles(reader, &tensor[i - 1], element / size * PT_TILE_WIDTH);
    return ok;
}

static bool read_planes(struct pt_value_reader *reader, uint64_t first, size_t count, float *values)
{
    if (pt_is_tiled(reader->tensor))
        return read_from_band(reader, &reader->of_tiles, fill_from_tiles, first, count, values);
    for (size_t done = 0; done < count;) {
        const struct pt_piece *piece = piece_with(reader, reader->tensor, first + done, count - done);
        if (!piece)
            return false;
        uint64_t within = first + done - piece->first;
        size_t taken = PT_MIN(count - done, piece->count - within);
        pt_piece_values(piece, reader->decoders, within, taken, false, values + done);
        done += taken;
    }
    return true;
}

/* Along the rows that the planes hold. */
static bool read_stored_rows(struct pt_value_reader *reader, uint64_t first, size_t count, float *values)
{
    const struct pt_update *update = reader->tensor->update;
    return (pt_is_replaced(reader->tensor) ? pt_gather(update->start, first, count, values, &(float){0})
                                           : read_planes(reader, first, count, values)) &&
           (!update || pt_apply_update(update, first, count, values));
}

/* Columns [left, right) of one stored matrix become the band's rows. */
static bool fill_from_columns(struct pt_value_reader *reader, uint64_t element)
{
    enum { LINES = 16, BLOCK = PT_MAX_BLOCK_ELEMENTS };
    const struct pt_tensor *tensor = reader->tensor;
    struct pt_band *band = &reader->of_columns;
    uint64_t width = pt_tensor_row_length(tensor);
    uint64_t height = tensor->shape.dims[tensor->shape.rank - (tensor->transposed ? 1 : 2)];
    uint64_t most = PT_MIN(width, PT_TRANSPOSED_BAND / height + 2);
    uint64_t matrix = element - element % (width * height);
    uint64_t left = (element - matrix) / height;
    uint64_t right = PT_MIN(width, left + most);
    uint64_t block_left = left - left % BLOCK;
    uint64_t block_right = PT_MIN(width, pt_round_up(right, BLOCK));
    if (!band->values)
        band->values = pt_alloc(reader->pack->findings, most * height, sizeof *band->values);
    band->first = matrix + left * height;
    band->end = matrix + right * height;

    float *lines = band->values
                       ? pt_alloc(reader->pack->findings, LINES * most + 2 * (uint64_t)BLOCK, sizeof *lines)
                       : NULL;
    bool ok = lines != NULL;
    for (uint64_t top = 0; ok && top < height; top += LINES) {
        size_t count = PT_MIN(height - top, (uint64_t)LINES);
        for (size_t i = 0; ok && i < count; i++) {
            float *line = lines + i * (right - left);
            ok = read_stored_rows(reader, matrix + (top + i) * width + block_left, block_right - block_left,
                                  line);
            memmove(line, line + (left - block_left), (right - left) * sizeof *line);
        }
        pt_transpose_into((uint8_t *)(band->values + top), height, (const uint8_t *)lines, count,
                          right - left, sizeof *lines);
    }
    free(lines);
    return ok;
}

bool pt_read_values(struct pt_value_reader *reader, uint64_t first, size_t count, float *values)
{
    return reader->transposed == reader->tensor->transposed
               ? read_stored_rows(reader, first, count, values)
               : read_from_band(reader, &reader->of_columns, fill_from_columns, first, count, values);
}

bool pt_stream_values(const struct pt_pack *pack, const struct pt_tensor *tensor, const struct pt_run *run,
                      pt_consume_fn *consume, void *context)
{
    size_t batch = PT_MIN(tensor->elements, (uint64_t)BATCH);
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
