/* How EXL3 packs store a layer, an unquantised matrix that was padded, and a bias in slices. */
#include "formats/layouts/layout.h"
#include "formats/layouts/transpose.h"

enum { SIDE = PT_TRELLIS_SIDE, TILE_SIDE = 16, HALF_ONE = 0x3C00, HALF_SIGN = 0x8000 };

/* A layer: the source has its tiles by input and then by output, so a step, 128 outputs, is a run of 8 tiles
 * from each row of them. Either side's scales may be legacy signs, one bit each. */

static bool has_signs(const struct pt_segment *segment, unsigned part)
{
    return segment->params[0] >> (part - PT_PLANE_SCALES) & 1;
}

static uint64_t scale_bytes(const struct pt_segment *segment, unsigned part, uint64_t count)
{
    return has_signs(segment, part) ? count / 8 : 2 * count;
}

static bool plan_layer(const struct pt_segment *segment, const struct pt_tensor *tensor,
                       struct pt_stepping *stepping)
{
    const struct pt_trellis *trellis = &tensor->trellis;
    if (segment->tensor_count != 1 || segment->part_count != 3 || segment->big_endian ||
        segment->params[0] > 3 || tensor->codec != PT_CODEC_TRELLIS)
        return false;
    stepping->count = trellis->rows / SIDE;
    stepping->elements[0] = (uint64_t)SIDE * trellis->columns;
    stepping->parts[PT_PLANE_CODES] = (struct pt_part_steps){(uint64_t)SIDE / TILE_SIDE * 2 * trellis->rate,
                                                             trellis->columns / TILE_SIDE, 0};
    stepping->parts[PT_PLANE_SCALES] =
        (struct pt_part_steps){0, 1, scale_bytes(segment, PT_PLANE_SCALES, trellis->columns)};
    stepping->parts[PT_PLANE_OUTPUT_SCALES] =
        (struct pt_part_steps){scale_bytes(segment, PT_PLANE_OUTPUT_SCALES, SIDE), 1, 0};
    return true;
}

static void unpack_layer(const struct pt_slab *slab)
{
    const struct pt_piece *piece = &slab->pieces[0];
    const struct pt_part_steps *tiles = &slab->stepping.parts[PT_PLANE_CODES];
    pt_transpose(piece->planes[PT_PLANE_CODES].bytes, slab->parts[PT_PLANE_CODES], tiles->runs, slab->steps,
                 tiles->bytes);
    for (unsigned part = PT_PLANE_SCALES; part <= PT_PLANE_OUTPUT_SCALES; part++) {
        uint8_t *scales = piece->planes[part].bytes;
        if (!has_signs(slab->segment, part))
            memcpy(scales, slab->parts[part], slab->part_sizes[part]);
        for (size_t i = 0; has_signs(slab->segment, part) && i < 8 * slab->part_sizes[part]; i++)
            pt_store_le(scales + 2 * i, 2,
                        slab->parts[part][i / 8] >> i % 8 & 1 ? HALF_ONE | HALF_SIGN : HALF_ONE);
    }
}

static void repack_layer(const struct pt_slab *slab, uint8_t *const parts[])
{
    const struct pt_piece *piece = &slab->pieces[0];
    const struct pt_part_steps *tiles = &slab->stepping.parts[PT_PLANE_CODES];
    pt_transpose(parts[PT_PLANE_CODES], piece->planes[PT_PLANE_CODES].bytes, slab->steps, tiles->runs,
                 tiles->bytes);
    for (unsigned part = PT_PLANE_SCALES; part <= PT_PLANE_OUTPUT_SCALES; part++) {
        const uint8_t *scales = piece->planes[part].bytes;
        if (!has_signs(slab->segment, part)) {
            memcpy(parts[part], scales, slab->part_sizes[part]);
            continue;
        }
        memset(parts[part], 0, slab->part_sizes[part]);
        for (size_t i = 0; i < 8 * slab->part_sizes[part]; i++)
            parts[part][i / 8] |= (uint8_t)(scales[2 * i + 1] >> 7 << i % 8);
    }
}

static void describe_layer(const struct pt_slab *slab, unsigned piece, struct pt_reference_job *job)
{
    *job = pt_describe_planes(&slab->pieces[piece]);
    job->order = PT_REFERENCE_TRELLIS;
    job->source = slab->parts[PT_PLANE_CODES];
    job->scales = slab->parts[PT_PLANE_SCALES];
    job->offsets = slab->parts[PT_PLANE_OUTPUT_SCALES];
    job->input_signs = has_signs(slab->segment, PT_PLANE_SCALES);
    job->output_signs = has_signs(slab->segment, PT_PLANE_OUTPUT_SCALES);
}

/* Each tile of 16 by 16 goes to its states and back. */
static uint64_t find_unstable_tile(const struct pt_slab *slab, const struct pt_decoders *decoders)
{
    unsigned rate = slab->pieces[0].tensor->trellis.rate;
    uint64_t at = 0;
    for (; at < slab->part_sizes[0]; at += 2 * (uint64_t)rate) {
        uint16_t states[256];
        uint8_t tile[256];
        decoders->trellis_states(slab->parts[0] + at, rate, states);
        if (!decoders->trellis_pack(states, rate, tile) ||
            memcmp(tile, slab->parts[0] + at, 2 * (size_t)rate) != 0)
            break;
    }
    return at;
}

const struct pt_layout_ops pt_exl3_layout = {
    "exl3", plan_layer, unpack_layer, repack_layer, describe_layer, .find_unstable = find_unstable_tile};

/* The padded and the joined layout only move plain elements, whole rows or whole parts at a time. The
 * reference has no order for that, so it reads their planes, and only the round trip checks the move. */

static bool is_one_plain_tensor(const struct pt_segment *segment, const struct pt_tensor *tensor)
{
    return segment->tensor_count == 1 && !segment->big_endian && tensor->codec == PT_CODEC_PLAIN &&
           tensor->elements > 0 && pt_type_info(tensor->type)->block_elements == 1;
}

static bool plan_padded(const struct pt_segment *segment, const struct pt_tensor *tensor,
                        struct pt_stepping *stepping)
{
    if (!is_one_plain_tensor(segment, tensor) || segment->part_count != 1 || tensor->shape.rank != 2 ||
        segment->params[0] < tensor->shape.dims[1])
        return false;
    stepping->count = tensor->shape.dims[0];
    stepping->elements[0] = tensor->shape.dims[1];
    stepping->parts[0] =
        (struct pt_part_steps){segment->params[0] * pt_type_info(tensor->type)->block_bytes, 1, 0};
    return true;
}

static size_t plane_row_bytes(const struct pt_slab *slab)
{
    return slab->pieces[0].planes[0].size / slab->steps;
}

static void unpack_padded(const struct pt_slab *slab)
{
    size_t row_bytes = plane_row_bytes(slab);
    for (size_t row = 0; row < slab->steps; row++)
        memcpy(slab->pieces[0].planes[0].bytes + row * row_bytes,
               slab->parts[0] + row * slab->stepping.parts[0].bytes, row_bytes);
}

static void repack_padded(const struct pt_slab *slab, uint8_t *const parts[])
{
    size_t row_bytes = plane_row_bytes(slab);
    memset(parts[0], 0, slab->part_sizes[0]);
    for (size_t row = 0; row < slab->steps; row++)
        memcpy(parts[0] + row * slab->stepping.parts[0].bytes,
               slab->pieces[0].planes[0].bytes + row * row_bytes, row_bytes);
}

static uint8_t row_padding(const struct pt_slab *slab, unsigned part, uint64_t at)
{
    return at % slab->stepping.parts[part].bytes < plane_row_bytes(slab) ? 0 : 0xFF;
}

const struct pt_layout_ops pt_padded_rows_layout = {"padded-rows",         plan_padded,
                                                    unpack_padded,         repack_padded,
                                                    pt_describe_as_planes, .padding_bits = row_padding};

static bool plan_joined(const struct pt_segment *segment, const struct pt_tensor *tensor,
                        struct pt_stepping *stepping)
{
    stepping->count = 1;
    stepping->elements[0] = tensor->elements;
    for (unsigned part = 0; part < segment->part_count; part++)
        stepping->parts[part] = (struct pt_part_steps){segment->parts[part].size, 1, 0};
    return is_one_plain_tensor(segment, tensor) && pt_segment_bytes(segment) == pt_tensor_bytes(tensor);
}

static void unpack_joined(const struct pt_slab *slab)
{
    uint8_t *next = slab->pieces[0].planes[0].bytes;
    for (unsigned part = 0; part < slab->segment->part_count; part++)
        next = mempcpy(next, slab->parts[part], slab->part_sizes[part]);
}

static void repack_joined(const struct pt_slab *slab, uint8_t *const parts[])
{
    const uint8_t *next = slab->pieces[0].planes[0].bytes;
    for (unsigned part = 0; part < slab->segment->part_count; next += slab->part_sizes[part++])
        memcpy(parts[part], next, slab->part_sizes[part]);
}

const struct pt_layout_ops pt_joined_layout = {"joined", plan_joined, unpack_joined, repack_joined,
                                               .describe = pt_describe_as_planes};
