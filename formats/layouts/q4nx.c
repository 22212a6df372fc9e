/* A matrix of q4nx's chunks. A step is one band: the chunks of 32 rows, from left to right. */
#include "formats/layouts/chunks.h"
#include "formats/layouts/layout.h"

enum { SIGNED_ZERO = 8, SIGN_BITS = 0x88, ROW_FACTOR_BYTES = 2, MOST_ACROSS = 1 << 20 };

static bool holds(const struct pt_chunk_kind *kind, const struct pt_tensor *tensor)
{
    static const struct {
        unsigned bytes;
        const char *type_name;
    } types[] = {
        {PT_USUAL_CHUNK, "U4g32-BF16-offset"},    {PT_USUAL_CHUNK, "U4g32-BF16"},
        {PT_USUAL_CHUNK, "U4g32-BF16-floatzero"}, {PT_FLOAT32_CHUNK, "U4g32-F32-offset"},
        {PT_SHORT_CHUNK, "U4g32-BF16"},           {PT_NESTED_CHUNK, "U4g32-U8g256-BF16"},
        {PT_8_BIT_CHUNK, "I8-1x32-BF16"},
    };
    for (size_t i = 0; tensor->codec != PT_CODEC_OPAQUE && i < PT_COUNT(types); i++) {
        if (types[i].bytes == kind->bytes && pt_equal(types[i].type_name, pt_tensor_type_name(tensor)))
            return true;
    }
    return false;
}

static bool plan(const struct pt_segment *segment, const struct pt_tensor *tensor,
                 struct pt_stepping *stepping)
{
    const struct pt_chunk_kind *kind = pt_chunk_kind(segment->params[0]);
    uint64_t across = segment->params[1];
    if (segment->tensor_count != 1 || segment->part_count != 1 || segment->big_endian || !kind ||
        !holds(kind, tensor) || tensor->transposed || tensor->shape.rank != 2 || across > MOST_ACROSS ||
        tensor->shape.dims[1] % PT_CHUNK_GROUP != 0 || tensor->shape.dims[1] > across * PT_CHUNK_COLUMNS)
        return false;
    stepping->count = pt_divide_up(tensor->shape.dims[0], PT_CHUNK_ROWS);
    stepping->elements[0] = PT_CHUNK_ROWS * tensor->shape.dims[1];
    stepping->parts[0] = (struct pt_part_steps){across * kind->bytes, 1, 0};
    return true;
}

/* One chunk of a slab, and the part of the matrix that it holds. */
struct place {
    const struct pt_piece *piece;
    const struct pt_chunk_kind *kind;
    bool column_order, is_signed;
    size_t row, group;    /* the first, of the piece and of a row */
    size_t rows, groups;  /* fewer than a chunk has room for where padding begins */
    size_t groups_across; /* the matrix */
};

static struct place place_of(const struct pt_slab *slab, size_t chunk)
{
    const struct pt_segment *segment = slab->segment;
    const struct pt_piece *piece = &slab->pieces[0];
    size_t columns = piece->tensor->shape.dims[1];
    struct place place = {piece,
                          pt_chunk_kind(segment->params[0]),
                          segment->layout == PT_LAYOUT_Q4NX_COLUMN,
                          pt_is_plain_4_bit(piece->tensor),
                          chunk / segment->params[1] * PT_CHUNK_ROWS,
                          chunk % segment->params[1] * PT_GROUPS_ACROSS_CHUNK,
                          .groups_across = columns / PT_CHUNK_GROUP};
    place.rows = PT_MIN(piece->count / columns - place.row, (size_t)PT_CHUNK_ROWS);
    place.groups = PT_MIN(place.groups_across - PT_MIN(place.group, place.groups_across),
                          (size_t)PT_GROUPS_ACROSS_CHUNK);
    return place;
}

/* The signed codec has zero points in the place of the chunk's offsets, which are then padding. */
static unsigned used_factors(const struct place *place)
{
    return place->is_signed ? 1 : place->kind->factors;
}

/* Copies between a plane and a chunk's rows. `width` is the bytes of a group. */
static inline __attribute__((always_inline)) void move_groups(const struct place *place, unsigned plane,
                                                              uint8_t *rows, size_t width, uint8_t flipped,
                                                              bool to_plane)
{
    size_t size = place->groups * width;
    size_t plane_step = place->groups_across * width;
    uint8_t *in_plane = place->piece->planes[plane].bytes + place->row * plane_step + place->group * width;
    for (size_t left = place->rows; left > 0;
         left--, rows += PT_GROUPS_ACROSS_CHUNK * width, in_plane += plane_step) {
        uint8_t *restrict to = to_plane ? in_plane : rows;
        const uint8_t *restrict from = to_plane ? rows : in_plane;
        /* A constant size lets the usual case compile to a few moves. */
        if (size == PT_GROUPS_ACROSS_CHUNK * width) {
            for (size_t i = 0; i < PT_GROUPS_ACROSS_CHUNK * width; i++)
                to[i] = from[i] ^ flipped;
        } else {
            for (size_t i = 0; i < size; i++)
                to[i] = from[i] ^ flipped;
        }
    }
}

static inline __attribute__((always_inline)) void move_rows(const struct place *place,
                                                            struct pt_chunk_rows *rows, bool to_planes)
{
    if (place->kind->code_bits == 4)
        move_groups(place, PT_PLANE_CODES, rows->codes, PT_CHUNK_GROUP / 2, place->is_signed ? SIGN_BITS : 0,
                    to_planes);
    else
        move_groups(place, PT_PLANE_CODES, rows->codes, PT_CHUNK_GROUP, 0, to_planes);
    for (unsigned i = 0; i < used_factors(place); i++) {
        if (place->kind->factor_bytes == 2)
            move_groups(place, PT_PLANE_SCALES + i, rows->factors[i], 2, 0, to_planes);
        else
            move_groups(place, PT_PLANE_SCALES + i, rows->factors[i], place->kind->factor_bytes, 0,
                        to_planes);
    }
}

/* Of a nested chunk: each row's block scale, then each row's block offset. */
static void move_row_factors(const struct place *place, uint8_t *chunk, bool to_planes)
{
    size_t blocks = pt_divide_up(place->groups_across, PT_GROUPS_ACROSS_CHUNK);
    for (size_t i = 0; place->kind->bytes == PT_NESTED_CHUNK && i < 2; i++) {
        for (size_t row = 0; row < place->rows; row++) {
            uint8_t *in_plane =
                place->piece->planes[PT_PLANE_BLOCK_SCALES + i].bytes +
                ((place->row + row) * blocks + place->group / PT_GROUPS_ACROSS_CHUNK) * ROW_FACTOR_BYTES;
            uint8_t *in_chunk =
                chunk + pt_chunk_codes_end(place->kind) + (i * PT_CHUNK_ROWS + row) * ROW_FACTOR_BYTES;
            memcpy(to_planes ? in_plane : in_chunk, to_planes ? in_chunk : in_plane, ROW_FACTOR_BYTES);
        }
    }
}

static void unpack(const struct pt_slab *slab)
{
    const struct pt_piece *piece = &slab->pieces[0];
    if (pt_is_plain_4_bit(piece->tensor))
        memset(piece->planes[PT_PLANE_ZEROS].bytes, SIGNED_ZERO, piece->planes[PT_PLANE_ZEROS].size);
    for (size_t index = 0; index < slab->steps * slab->segment->params[1]; index++) {
        struct place place = place_of(slab, index);
        uint8_t *chunk = slab->parts[0] + index * place.kind->bytes;
        struct pt_chunk_rows rows;
        if (place.groups == 0)
            continue;
        pt_unpack_chunk(place.kind, place.column_order, chunk, &rows);
        move_rows(&place, &rows, true);
        move_row_factors(&place, chunk, true);
    }
}

static void repack(const struct pt_slab *slab, uint8_t *const parts[])
{
    struct pt_chunk_rows rows = {0};
    for (size_t index = 0; index < slab->steps * slab->segment->params[1]; index++) {
        struct place place = place_of(slab, index);
        uint8_t *chunk = parts[0] + index * place.kind->bytes;
        if (place.rows * place.groups < PT_CHUNK_GROUPS) {
            memset(chunk, 0, place.kind->bytes);
            memset(&rows, 0, sizeof rows);
        }
        if (place.groups == 0)
            continue;
        move_rows(&place, &rows, false);
        pt_pack_chunk(place.kind, place.column_order, &rows, chunk);
        move_row_factors(&place, chunk, false);
    }
}

static void describe(const struct pt_slab *slab, unsigned piece, struct pt_reference_job *job)
{
    struct place first = place_of(slab, 0);
    const struct pt_tensor *tensor = slab->pieces[piece].tensor;
    *job = (struct pt_reference_job){
        .source = slab->parts[0],
        .type = tensor->type,
        .order = PT_REFERENCE_CHUNKS,
        .rows = slab->pieces[piece].count / tensor->shape.dims[1],
        .columns = tensor->shape.dims[1],
        .is_signed = first.is_signed,
        .float_zeros = tensor->codec == PT_CODEC_AFFINE && tensor->affine.float_zeros,
        .chunk_bytes = first.kind->bytes,
        .chunks_across = slab->segment->params[1],
        .column_order = first.column_order,
    };
}

static uint8_t code_padding(const struct place *place, size_t at)
{
    size_t rows_in_byte = 8 / place->kind->code_bits;
    size_t height = place->column_order ? PT_CHUNK_ROWS : PT_CHUNK_ROWS / 2;
    size_t code = at * rows_in_byte;
    size_t row = code / (height * PT_CHUNK_COLUMNS) * height + code % height;
    if (code / height % PT_CHUNK_COLUMNS >= place->groups * PT_CHUNK_GROUP || row >= place->rows)
        return 0xFF;
    return row + rows_in_byte > place->rows ? 0xF0 : 0;
}

static uint8_t padding_bits(const struct pt_slab *slab, unsigned part, uint64_t at)
{
    (void)part;
    struct place place = place_of(slab, at / slab->segment->params[0]);
    const struct pt_chunk_kind *kind = place.kind;
    at %= kind->bytes;
    if (at >= pt_chunk_codes_end(kind))
        return place.groups == 0 ||
                       (at - pt_chunk_codes_end(kind)) / ROW_FACTOR_BYTES % PT_CHUNK_ROWS >= place.rows
                   ? 0xFF
                   : 0;
    if (at >= pt_chunk_codes_at(kind))
        return code_padding(&place, at - pt_chunk_codes_at(kind));
    size_t factor = at / kind->factor_bytes;
    bool is_used = factor / PT_CHUNK_GROUPS < used_factors(&place) && factor % PT_CHUNK_ROWS < place.rows &&
                   factor % PT_CHUNK_GROUPS / PT_CHUNK_ROWS < place.groups;
    return is_used ? 0 : 0xFF;
}

const struct pt_layout_ops pt_q4nx_half_layout = {"q4nx-half",
                                                  plan,
                                                  unpack,
                                                  repack,
                                                  describe,
                                                  padding_bits,
                                                  .padding = PT_PADDING_IS_INFERRED,
                                                  .steps_are_tiles = true};
const struct pt_layout_ops pt_q4nx_column_layout = {
    "q4nx-column",          plan, unpack, repack, describe, padding_bits, .padding = PT_PADDING_IS_INFERRED,
    .steps_are_tiles = true};
