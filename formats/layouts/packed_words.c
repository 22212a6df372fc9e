/* Affine matrices whose codes and zero points are fields of 32-bit words: GPTQ, AWQ and compressed-tensors.
 * A step is as many rows as make zero points that are packed along the rows end on a word. */
#include "formats/layouts/layout.h"
#include "formats/layouts/nibble_strips.h"
#include "formats/layouts/transpose.h"

enum { WORD_BITS = 32, WORD_BYTES = 4, STEP_ROWS = 32 };

/* How fields lie in words: as one little-endian bit stream, or `per_word` to a word with the rest empty. */
struct packing {
    unsigned bits, per_word;
    size_t stride; /* from a word to the next */
};

static uint64_t words_for(struct packing packing, uint64_t fields)
{
    return pt_packed_words(fields, packing.bits, packing.per_word);
}

static size_t first_bit(struct packing packing, size_t index)
{
    return packing.per_word ? index / packing.per_word * WORD_BITS + index % packing.per_word * packing.bits
                            : index * packing.bits;
}

static size_t byte_at(struct packing packing, size_t bit)
{
    return bit / WORD_BITS * packing.stride + bit % WORD_BITS / 8;
}

static unsigned get_field(const uint8_t *words, struct packing packing, size_t index)
{
    size_t bit = first_bit(packing, index);
    unsigned pair = words[byte_at(packing, bit)] | (unsigned)words[byte_at(packing, bit + packing.bits - 1)]
                                                       << 8;
    return pair >> bit % 8 & ((1U << packing.bits) - 1);
}

/* Into words that start as zeros. */
static void put_field(uint8_t *words, struct packing packing, size_t index, unsigned value)
{
    size_t bit = first_bit(packing, index);
    unsigned pair = (value & ((1U << packing.bits) - 1)) << bit % 8;
    words[byte_at(packing, bit)] |= (uint8_t)pair;
    words[byte_at(packing, bit + packing.bits - 1)] |= (uint8_t)(pair >> 8);
}

/* A slab's share of the matrix, and its planes. */
struct matrix {
    size_t rows, columns, groups;
    size_t code_bytes; /* of a row of the plane */
    unsigned scale_bytes, zero_bytes;
    struct packing stream; /* of adjacent words */
    uint8_t *codes, *scales, *zeros;
};

static struct matrix shape_of(const struct pt_tensor *tensor, uint64_t elements)
{
    size_t columns = pt_tensor_row_length(tensor);
    unsigned bits = tensor->affine.bits;
    return (struct matrix){.rows = elements / columns,
                           .columns = columns,
                           .groups = pt_divide_up(columns, tensor->affine.group),
                           .code_bytes = pt_divide_up(columns * bits, 8),
                           .scale_bytes = pt_type_info(tensor->type)->block_bytes,
                           .zero_bytes = bits == 8 ? 2 : 1,
                           .stream = {bits, 0, WORD_BYTES}};
}

static struct matrix matrix_of(const struct pt_slab *slab)
{
    const struct pt_piece *piece = &slab->pieces[0];
    struct matrix matrix = shape_of(piece->tensor, piece->count);
    matrix.codes = piece->planes[PT_PLANE_CODES].bytes;
    matrix.scales = piece->planes[PT_PLANE_SCALES].bytes;
    matrix.zeros = piece->planes[PT_PLANE_ZEROS].bytes;
    return matrix;
}

static unsigned get_zero(const struct matrix *matrix, size_t row, size_t group)
{
    const uint8_t *zero = matrix->zeros + (row * matrix->groups + group) * matrix->zero_bytes;
    return matrix->zero_bytes == 2 ? (unsigned)pt_load_le(zero, 2) : *zero;
}

static void put_zero(const struct matrix *matrix, size_t row, size_t group, unsigned value)
{
    uint8_t *zero = matrix->zeros + (row * matrix->groups + group) * matrix->zero_bytes;
    zero[matrix->zero_bytes - 1] = (uint8_t)(value >> 8);
    zero[0] = (uint8_t)value;
}

/* The group index, if there is one, is the last part, as it is the last plane. */
static bool plan_common(const struct pt_segment *segment, const struct pt_tensor *tensor, unsigned parts,
                        uint64_t step_rows, struct pt_stepping *stepping)
{
    if (segment->tensor_count != 1 || segment->big_endian || tensor->codec != PT_CODEC_AFFINE ||
        tensor->affine.offsets || segment->part_count != parts + tensor->affine.shuffled ||
        pt_tensor_row_length(tensor) > UINT32_MAX)
        return false;
    stepping->count = pt_divide_up(pt_matrix_rows(tensor), step_rows);
    stepping->elements[0] = step_rows * pt_tensor_row_length(tensor);
    if (tensor->affine.shuffled)
        stepping->parts[parts] = (struct pt_part_steps){0, 1, WORD_BYTES * pt_tensor_row_length(tensor)};
    return true;
}

static void unpack_group_index(const struct pt_slab *slab)
{
    unsigned last = slab->segment->part_count - 1U;
    if (slab->pieces[0].tensor->affine.shuffled)
        memcpy(slab->pieces[0].planes[PT_PLANE_GROUPS].bytes, slab->parts[last], slab->part_sizes[last]);
}

static void repack_group_index(const struct pt_slab *slab, uint8_t *const parts[])
{
    unsigned last = slab->segment->part_count - 1U;
    if (slab->pieces[0].tensor->affine.shuffled)
        memcpy(parts[last], slab->pieces[0].planes[PT_PLANE_GROUPS].bytes, slab->part_sizes[last]);
}

static bool is_by_word(const struct pt_segment *segment)
{
    return segment->layout == PT_LAYOUT_GPTQ && segment->params[1] == PT_GPTQ_BY_WORD;
}

static bool has_awq_flag(const struct pt_segment *segment, unsigned flag)
{
    return segment->layout == PT_LAYOUT_AWQ && segment->params[1] & flag;
}

static void describe(const struct pt_slab *slab, unsigned piece, struct pt_reference_job *job)
{
    const struct pt_segment *segment = slab->segment;
    bool compressed = segment->layout == PT_LAYOUT_COMPRESSED;
    *job = pt_describe_planes(&slab->pieces[piece]);
    job->order = compressed                         ? PT_REFERENCE_COMPRESSED
                 : segment->layout == PT_LAYOUT_AWQ ? PT_REFERENCE_AWQ
                                                    : PT_REFERENCE_GPTQ;
    job->source = slab->parts[PT_PLANE_CODES];
    job->scales = slab->parts[PT_PLANE_SCALES];
    job->zeros = compressed && !segment->params[0] ? NULL : slab->parts[PT_PLANE_ZEROS];
    job->group_index = job->group_index ? slab->parts[segment->part_count - 1] : NULL;
    job->zero_bias = compressed ? 0 : (unsigned)segment->params[0];
    job->adds_by_word = is_by_word(segment);
    job->is_signed = has_awq_flag(segment, PT_AWQ_SIGNED);
    job->in_order = has_awq_flag(segment, PT_AWQ_IN_ORDER);
    job->fields_per_word = compressed ? (unsigned)segment->params[1] : 0;
}

/* GPTQ and AWQ keep scales as [groups, rows], and zero points likewise, packed along the rows. AWQ has the
 * even rows of each word first, then the odd. */

static bool interleaves(const struct pt_slab *slab)
{
    return slab->segment->layout == PT_LAYOUT_AWQ && !has_awq_flag(slab->segment, PT_AWQ_IN_ORDER);
}

static size_t field_of_row(const struct pt_slab *slab, size_t row)
{
    return interleaves(slab) ? row - row % 8 + row % 8 / 2 + 4 * (row % 2) : row;
}

/* A word with 1 in each field. */
static uint32_t ones_of(const struct matrix *matrix)
{
    return UINT32_MAX / ((1U << matrix->stream.bits) - 1);
}

/* Flipping the top bit of a signed nibble adds 8 to it, and the planes have codes and zero points so. */
static unsigned sign_flip(const struct pt_slab *slab)
{
    return has_awq_flag(slab->segment, PT_AWQ_SIGNED) ? 8 : 0;
}

static unsigned read_zero(const struct pt_slab *slab, const struct matrix *matrix, const uint8_t *words,
                          size_t row)
{
    unsigned bits = matrix->stream.bits;
    if (is_by_word(slab->segment))
        return ((uint32_t)pt_load_le(words + row * bits / WORD_BITS * WORD_BYTES, WORD_BYTES) +
                ones_of(matrix)) >>
                   row * bits % WORD_BITS &
               ((1U << bits) - 1);
    return (get_field(words, matrix->stream, field_of_row(slab, row)) ^ sign_flip(slab)) +
           (unsigned)slab->segment->params[0];
}

static bool plan_by_groups(const struct pt_segment *segment, const struct pt_tensor *tensor,
                           struct pt_stepping *stepping)
{
    if (!plan_common(segment, tensor, 3, STEP_ROWS, stepping) || segment->params[0] > 1)
        return false;
    struct matrix matrix = shape_of(tensor, tensor->elements);
    uint64_t bits = matrix.stream.bits;
    stepping->parts[PT_PLANE_SCALES] = (struct pt_part_steps){
        (uint64_t)STEP_ROWS * matrix.scale_bytes, matrix.groups, matrix.rows * matrix.scale_bytes};
    stepping->parts[PT_PLANE_ZEROS] =
        (struct pt_part_steps){STEP_ROWS * bits / 8, matrix.groups, matrix.rows * bits / 8};
    return matrix.rows * bits % WORD_BITS == 0;
}

static void unpack_by_groups(const struct pt_slab *slab, const struct matrix *matrix)
{
    pt_transpose(matrix->scales, slab->parts[PT_PLANE_SCALES], matrix->groups, matrix->rows,
                 matrix->scale_bytes);
    for (size_t group = 0; group < matrix->groups; group++) {
        const uint8_t *words = slab->parts[PT_PLANE_ZEROS] + group * matrix->rows * matrix->stream.bits / 8;
        for (size_t row = 0; row < matrix->rows; row++)
            put_zero(matrix, row, group, read_zero(slab, matrix, words, row));
    }
    unpack_group_index(slab);
}

static void repack_by_groups(const struct pt_slab *slab, const struct matrix *matrix, uint8_t *const parts[])
{
    pt_transpose(parts[PT_PLANE_SCALES], matrix->scales, matrix->rows, matrix->groups, matrix->scale_bytes);
    memset(parts[PT_PLANE_ZEROS], 0, slab->part_sizes[PT_PLANE_ZEROS]);
    for (size_t group = 0; group < matrix->groups; group++) {
        uint8_t *words = parts[PT_PLANE_ZEROS] + group * matrix->rows * matrix->stream.bits / 8;
        for (size_t row = 0; row < matrix->rows; row++)
            put_field(words, matrix->stream, field_of_row(slab, row),
                      (get_zero(matrix, row, group) - (unsigned)slab->segment->params[0]) ^ sign_flip(slab));
    }
    for (size_t at = 0; is_by_word(slab->segment) && at < slab->part_sizes[PT_PLANE_ZEROS]; at += WORD_BYTES)
        pt_store_le(parts[PT_PLANE_ZEROS] + at, WORD_BYTES,
                    pt_load_le(parts[PT_PLANE_ZEROS] + at, WORD_BYTES) - ones_of(matrix));
    repack_group_index(slab, parts);
}

/* GPTQ: a row's codes are a column of words, so the plane is their transpose at any width. */

static bool plan_gptq(const struct pt_segment *segment, const struct pt_tensor *tensor,
                      struct pt_stepping *stepping)
{
    if (!plan_by_groups(segment, tensor, stepping) ||
        (segment->params[1] &&
         (!is_by_word(segment) || segment->params[0] || WORD_BITS % tensor->affine.bits != 0)))
        return false;
    uint64_t row_bits = pt_tensor_row_length(tensor) * tensor->affine.bits;
    stepping->parts[PT_PLANE_CODES] = (struct pt_part_steps){
        (uint64_t)STEP_ROWS * WORD_BYTES, row_bits / WORD_BITS, pt_matrix_rows(tensor) * WORD_BYTES};
    return row_bits % WORD_BITS == 0;
}

static void unpack_gptq(const struct pt_slab *slab)
{
    struct matrix matrix = matrix_of(slab);
    pt_transpose(matrix.codes, slab->parts[PT_PLANE_CODES], matrix.code_bytes / WORD_BYTES, matrix.rows,
                 WORD_BYTES);
    unpack_by_groups(slab, &matrix);
}

static void repack_gptq(const struct pt_slab *slab, uint8_t *const parts[])
{
    struct matrix matrix = matrix_of(slab);
    pt_transpose(parts[PT_PLANE_CODES], matrix.codes, matrix.rows, matrix.code_bytes / WORD_BYTES,
                 WORD_BYTES);
    repack_by_groups(slab, &matrix, parts);
}

const struct pt_layout_ops pt_gptq_layout = {"gptq", plan_gptq, unpack_gptq, repack_gptq,
                                             .describe = describe};

/* AWQ: the codes are [columns, rows], packed like the zero points. */

static bool plan_awq(const struct pt_segment *segment, const struct pt_tensor *tensor,
                     struct pt_stepping *stepping)
{
    if (!pt_is_plain_4_bit(tensor) || segment->params[0] != 0 ||
        segment->params[1] > (PT_AWQ_SIGNED | PT_AWQ_IN_ORDER) || !plan_by_groups(segment, tensor, stepping))
        return false;
    stepping->parts[PT_PLANE_CODES] =
        (struct pt_part_steps){STEP_ROWS / 2, pt_tensor_row_length(tensor), pt_matrix_rows(tensor) / 2};
    return true;
}

static void unpack_awq(const struct pt_slab *slab)
{
    struct matrix matrix = matrix_of(slab);
    size_t run = matrix.rows / 2;
    size_t whole = matrix.columns - matrix.columns % STRIP_COLUMNS;
    for (size_t column = 0; column < whole; column += STRIP_COLUMNS) {
        for (size_t row = 0; row < matrix.rows; row += OCTET) {
            uint8_t words[STRIP_BYTES];
            for (size_t i = 0; i < STRIP_COLUMNS; i++)
                memcpy(words + i * WORD_BYTES, slab->parts[PT_PLANE_CODES] + (column + i) * run + row / 2,
                       WORD_BYTES);
            unpack_strip(words, matrix.codes + row * matrix.code_bytes + column / 2, matrix.code_bytes, OCTET,
                         interleaves(slab));
        }
    }
    for (size_t row = 0; whole < matrix.columns && row < matrix.rows; row++) {
        uint8_t *codes = matrix.codes + row * matrix.code_bytes;
        memset(codes + whole / 2, 0, matrix.code_bytes - whole / 2);
        for (size_t column = whole; column < matrix.columns; column++)
            put_field(codes, matrix.stream, column,
                      get_field(slab->parts[PT_PLANE_CODES] + column * run, matrix.stream,
                                field_of_row(slab, row)));
    }
    for (size_t row = 0; sign_flip(slab) && row < matrix.rows; row++) {
        for (size_t byte = 0; byte < matrix.code_bytes; byte++)
            matrix.codes[row * matrix.code_bytes + byte] ^= 2 * byte + 1 < matrix.columns ? 0x88 : 0x08;
    }
    unpack_by_groups(slab, &matrix);
}

static void repack_awq(const struct pt_slab *slab, uint8_t *const parts[])
{
    struct matrix matrix = matrix_of(slab);
    size_t run = matrix.rows / 2;
    size_t whole = matrix.columns - matrix.columns % STRIP_COLUMNS;
    for (size_t column = 0; column < whole; column += STRIP_COLUMNS) {
        for (size_t row = 0; row < matrix.rows; row += OCTET) {
            uint8_t words[STRIP_BYTES];
            repack_strip(words, matrix.codes + row * matrix.code_bytes + column / 2, matrix.code_bytes, OCTET,
                         interleaves(slab));
            for (size_t i = 0; i < STRIP_COLUMNS; i++)
                memcpy(parts[PT_PLANE_CODES] + (column + i) * run + row / 2, words + i * WORD_BYTES,
                       WORD_BYTES);
        }
    }
    memset(parts[PT_PLANE_CODES] + whole * run, 0, (matrix.columns - whole) * run);
    for (size_t column = whole; column < matrix.columns; column++) {
        for (size_t row = 0; row < matrix.rows; row++)
            put_field(parts[PT_PLANE_CODES] + column * run, matrix.stream, field_of_row(slab, row),
                      get_field(matrix.codes + row * matrix.code_bytes, matrix.stream, column));
    }
    for (size_t at = 0, size = sign_flip(slab) ? slab->part_sizes[PT_PLANE_CODES] : 0; at < size; at++)
        parts[PT_PLANE_CODES][at] ^= 0x88;
    repack_by_groups(slab, &matrix, parts);
}

const struct pt_layout_ops pt_awq_layout = {"awq", plan_awq, unpack_awq, repack_awq, .describe = describe};

/* compressed-tensors: rows of words, and scales as the plane has them. Zero points are [words, groups], each
 * column packed along the rows; without them every one is half the range. */

static struct packing compressed_packing(const struct pt_segment *segment, const struct matrix *matrix,
                                         unsigned part)
{
    return (struct packing){matrix->stream.bits, (unsigned)segment->params[1],
                            part == PT_PLANE_ZEROS ? matrix->groups * WORD_BYTES : WORD_BYTES};
}

static bool plan_compressed(const struct pt_segment *segment, const struct pt_tensor *tensor,
                            struct pt_stepping *stepping)
{
    uint64_t per_word = segment->params[1];
    uint64_t step_rows = per_word ? per_word : STEP_ROWS;
    if (segment->params[0] > 1 || per_word > WORD_BITS ||
        !plan_common(segment, tensor, segment->params[0] ? 3 : 2, step_rows, stepping))
        return false;
    struct matrix matrix = shape_of(tensor, tensor->elements);
    struct packing packing = compressed_packing(segment, &matrix, PT_PLANE_ZEROS);
    const uint64_t row_bytes[] = {words_for(packing, matrix.columns) * WORD_BYTES,
                                  matrix.groups * matrix.scale_bytes};
    for (unsigned part = 0; part < PT_COUNT(row_bytes); part++)
        stepping->parts[part] =
            (struct pt_part_steps){step_rows * row_bytes[part], 1, matrix.rows * row_bytes[part]};
    if (segment->params[0])
        stepping->parts[PT_PLANE_ZEROS] =
            (struct pt_part_steps){words_for(packing, step_rows) * packing.stride, 1,
                                   words_for(packing, matrix.rows) * packing.stride};
    return per_word == 0 || per_word == WORD_BITS / packing.bits;
}

/* Copies a row's fields, into a row that starts as zeros. */
static void copy_codes(uint8_t *to, struct packing to_packing, const uint8_t *from,
                       struct packing from_packing, size_t columns)
{
    size_t whole =
        to_packing.per_word || from_packing.per_word ? 0 : columns - columns % 8; /* that end on a byte */
    memcpy(to, from, whole * to_packing.bits / 8);
    for (size_t column = whole; column < columns; column++)
        put_field(to, to_packing, column, get_field(from, from_packing, column));
}

static void unpack_compressed(const struct pt_slab *slab)
{
    struct matrix matrix = matrix_of(slab);
    struct packing codes = compressed_packing(slab->segment, &matrix, PT_PLANE_CODES);
    struct packing zeros = compressed_packing(slab->segment, &matrix, PT_PLANE_ZEROS);
    size_t row_bytes = words_for(codes, matrix.columns) * WORD_BYTES;
    memset(matrix.codes, 0, matrix.rows * matrix.code_bytes);
    memcpy(matrix.scales, slab->parts[PT_PLANE_SCALES], slab->part_sizes[PT_PLANE_SCALES]);
    for (size_t row = 0; row < matrix.rows; row++) {
        copy_codes(matrix.codes + row * matrix.code_bytes, matrix.stream,
                   slab->parts[PT_PLANE_CODES] + row * row_bytes, codes, matrix.columns);
        for (size_t group = 0; group < matrix.groups; group++)
            put_zero(&matrix, row, group,
                     slab->segment->params[0]
                         ? get_field(slab->parts[PT_PLANE_ZEROS] + group * WORD_BYTES, zeros, row)
                         : (1U << codes.bits) / 2);
    }
    unpack_group_index(slab);
}

static void repack_compressed(const struct pt_slab *slab, uint8_t *const parts[])
{
    struct matrix matrix = matrix_of(slab);
    struct packing codes = compressed_packing(slab->segment, &matrix, PT_PLANE_CODES);
    struct packing zeros = compressed_packing(slab->segment, &matrix, PT_PLANE_ZEROS);
    size_t row_bytes = words_for(codes, matrix.columns) * WORD_BYTES;
    for (unsigned part = 0; part < slab->segment->part_count; part++)
        memset(parts[part], 0, slab->part_sizes[part]);
    memcpy(parts[PT_PLANE_SCALES], matrix.scales, slab->part_sizes[PT_PLANE_SCALES]);
    for (size_t row = 0; row < matrix.rows; row++) {
        copy_codes(parts[PT_PLANE_CODES] + row * row_bytes, codes, matrix.codes + row * matrix.code_bytes,
                   matrix.stream, matrix.columns);
        for (size_t group = 0; slab->segment->params[0] && group < matrix.groups; group++)
            put_field(parts[PT_PLANE_ZEROS] + group * WORD_BYTES, zeros, row, get_zero(&matrix, row, group));
    }
    repack_group_index(slab, parts);
}

static uint8_t compressed_padding(const struct pt_slab *slab, unsigned part, uint64_t at)
{
    bool is_zeros = part == PT_PLANE_ZEROS && slab->segment->params[0];
    if (part != PT_PLANE_CODES && !is_zeros)
        return 0;
    struct matrix matrix = matrix_of(slab);
    struct packing packing = compressed_packing(slab->segment, &matrix, part);
    uint64_t word = is_zeros ? at / packing.stride : at / WORD_BYTES % words_for(packing, matrix.columns);
    unsigned padding = 0;
    for (unsigned bit = 0; bit < 8; bit++) {
        uint64_t in_word = at % WORD_BYTES * 8 + bit;
        uint64_t field = packing.per_word ? word * packing.per_word + in_word / packing.bits
                                          : (word * WORD_BITS + in_word) / packing.bits;
        bool spare = packing.per_word && in_word / packing.bits >= packing.per_word;
        padding |= (unsigned)(spare || field >= (is_zeros ? matrix.rows : matrix.columns)) << bit;
    }
    return (uint8_t)padding;
}

const struct pt_layout_ops pt_compressed_layout = {"compressed",      plan_compressed,
                                                   unpack_compressed, repack_compressed,
                                                   describe,          .padding_bits = compressed_padding};
