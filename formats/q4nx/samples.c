/* What a few chunks of a matrix show of its codec, its shape and the order of its codes. */
#include <math.h>

#include "formats/codecs/fields.h"
#include "formats/q4nx/reading.h"

enum { MOST_PLANNED = 4, LEAST_GROUPS = 32 };

/* Bell-shaped weights have 34% of their nibbles at 0, 1 or 15 in two's complement, and 7% around 8. */
#define LEAST_SIGNED_SHARE 0.2
/* Weights lie around zero, so the code that stands for zero lies within this of the mean code. */
#define MOST_OFF_CENTRE 5

struct chunk {
    uint64_t band, column; /* in the grid */
    uint8_t bytes[PT_8_BIT_CHUNK];
};

struct sample {
    const struct pt_q4nx_matrix *matrix;
    size_t count;
    struct chunk chunks[MOST_PLANNED + 1];
};

static void plan_chunk(struct sample *sample, uint64_t band, uint64_t column)
{
    for (size_t i = 0; i < sample->count; i++) {
        if (sample->chunks[i].band == band && sample->chunks[i].column == column)
            return;
    }
    if (band < sample->matrix->grid.down && column < sample->matrix->grid.across) {
        sample->chunks[sample->count].band = band;
        sample->chunks[sample->count++].column = column;
    }
}

/* Two ordinary chunks, and those in which the padding of the columns and of the rows begins. */
static void plan_sample(struct sample *sample, const struct pt_q4nx_matrix *matrix)
{
    sample->matrix = matrix;
    sample->count = 0;
    if (matrix->why_kept)
        return;
    plan_chunk(sample, 0, 0);
    plan_chunk(sample, 0, matrix->dims[1] / PT_CHUNK_COLUMNS);
    plan_chunk(sample, matrix->dims[0] / PT_CHUNK_ROWS / 2, matrix->dims[1] / PT_CHUNK_COLUMNS / 2);
    plan_chunk(sample, matrix->dims[0] / PT_CHUNK_ROWS, 0);
}

static uint64_t offset_of(const struct pt_q4nx_matrix *matrix, const struct chunk *chunk)
{
    return matrix->range.offset + (chunk->band * matrix->grid.across + chunk->column) * matrix->kind->bytes;
}

/* Groups are numbered as the chunk stores their scales: down its rows first. */
static bool is_padding(const struct sample *sample, const struct chunk *chunk, size_t group)
{
    return chunk->band * PT_CHUNK_ROWS + group % PT_CHUNK_ROWS >= sample->matrix->dims[0] ||
           chunk->column * PT_CHUNK_COLUMNS + group / PT_CHUNK_ROWS * PT_CHUNK_GROUP >=
               sample->matrix->dims[1];
}

static float bf16_at(const uint8_t *bytes, size_t index)
{
    return bf16_to_float(load_u16(bytes + 2 * index));
}

/* A group's scale if `which` is 0, and else its offset or zero point. */
static float factor_of(const struct sample *sample, const struct chunk *chunk, unsigned which, size_t group)
{
    const struct pt_chunk_kind *kind = sample->matrix->kind;
    size_t index = (size_t)which * PT_CHUNK_GROUPS + group;
    if (which >= kind->factors)
        return 0;
    if (kind->bytes == PT_NESTED_CHUNK)
        return (float)chunk->bytes[index] * bf16_at(chunk->bytes + pt_chunk_codes_end(kind),
                                                    (size_t)which * PT_CHUNK_ROWS + group % PT_CHUNK_ROWS);
    return kind->bytes == PT_FLOAT32_CHUNK ? float_from_bits(load_u32(chunk->bytes + 4 * index))
                                           : bf16_at(chunk->bytes, index);
}

/* Counts over the sample's groups. */
struct census {
    size_t live, negative, with_offset, repeating, live_in_padding;
    size_t near_sign; /* nibbles at 0, 1 or 15 */
};

static void read_codes(const struct pt_chunk_kind *kind, const struct pt_chunk_rows *rows, size_t group,
                       int codes[PT_CHUNK_GROUP])
{
    const uint8_t *row = rows->codes + group % PT_CHUNK_ROWS * pt_chunk_row_bytes(kind);
    for (size_t i = 0, column = group / PT_CHUNK_ROWS * PT_CHUNK_GROUP; i < PT_CHUNK_GROUP; i++, column++)
        codes[i] = kind->code_bits == 8 ? row[column] : row[column / 2] >> column % 2 * 4 & 15;
}

static struct census take_census(const struct sample *sample)
{
    struct census census = {0};
    for (const struct chunk *chunk = sample->chunks; chunk < sample->chunks + sample->count; chunk++) {
        struct pt_chunk_rows rows;
        pt_unpack_chunk(sample->matrix->kind, false, chunk->bytes, &rows);
        for (size_t group = 0; group < PT_CHUNK_GROUPS; group++) {
            float scale = factor_of(sample, chunk, 0, group);
            float offset = factor_of(sample, chunk, 1, group);
            if (is_padding(sample, chunk, group)) {
                census.live_in_padding += scale != 0;
                continue;
            }
            census.live += scale != 0;
            census.negative += scale < 0;
            census.with_offset += offset != 0;
            census.repeating += scale != 0 && offset == scale;
            int codes[PT_CHUNK_GROUP];
            read_codes(sample->matrix->kind, &rows, group, codes);
            for (size_t i = 0; scale != 0 && i < PT_CHUNK_GROUP; i++)
                census.near_sign += codes[i] <= 1 || codes[i] == 15;
        }
    }
    return census;
}

static enum pt_q4nx_codec find_codec(const struct pt_q4nx_family *family, const struct pt_q4nx_matrix *matrix,
                                     const struct census *census)
{
    switch (matrix->kind->bytes) {
    case PT_SHORT_CHUNK:
        return PT_Q4NX_SHORT_SIGNED;
    case PT_NESTED_CHUNK:
        return PT_Q4NX_NESTED;
    case PT_FLOAT32_CHUNK:
        return PT_Q4NX_FLOAT32;
    case PT_8_BIT_CHUNK:
        return PT_Q4NX_8_BIT;
    default:
        break;
    }
    if (matrix->stored.codec == PT_CODEC_OPAQUE)
        return PT_Q4NX_ZERO_POINT;
    if (census->with_offset)
        return PT_Q4NX_AFFINE;
    /* Sparse affine weights can look signed too, so the family must not be against it. */
    bool looks_signed =
        (double)census->near_sign >= LEAST_SIGNED_SHARE * (double)(census->live * PT_CHUNK_GROUP);
    return census->negative || census->live == 0 || (looks_signed && family->codec != PT_Q4NX_AFFINE)
               ? PT_Q4NX_SIGNED
               : PT_Q4NX_UNKNOWN;
}

/* The sums of one order. */
struct tally {
    struct pt_correlation offsets, scales;
    double whole_groups, extremes;
    double padded_groups, clean_padding;
    double centred;
};

struct code_summary {
    double mean, variance;
    double extremes; /* the share of the range's two ends that it has */
    bool is_zeros;
};

/* Two's complement is turned into offset form. An 8-bit group has one end, 127 or -127, which counts
 * for both. */
static struct code_summary summarise(const struct pt_q4nx_matrix *matrix, const int codes[PT_CHUNK_GROUP])
{
    bool is_wide = matrix->codec == PT_Q4NX_8_BIT;
    int sign = is_wide                                                                    ? 128
               : matrix->codec == PT_Q4NX_SIGNED || matrix->codec == PT_Q4NX_SHORT_SIGNED ? 8
                                                                                          : 0;
    int sum = 0;
    int squares = 0;
    int lowest = UINT8_MAX;
    int highest = 0;
    for (size_t i = 0; i < PT_CHUNK_GROUP; i++) {
        int code = codes[i] ^ sign;
        sum += code;
        squares += code * code;
        lowest = PT_MIN(lowest, code);
        highest = PT_MAX(highest, code);
    }
    double mean = (double)sum / PT_CHUNK_GROUP;
    double extremes = is_wide ? lowest <= 1 || highest == UINT8_MAX : ((lowest == 0) + (highest == 15)) / 2.0;
    return (struct code_summary){mean, (double)squares / PT_CHUNK_GROUP - mean * mean, extremes,
                                 lowest == sign && highest == sign};
}

static void tally_chunk(const struct sample *sample, const struct chunk *chunk, int order,
                        struct tally *tally)
{
    const struct pt_q4nx_matrix *matrix = sample->matrix;
    /* In the wrong order, a group of a padded chunk would take the padding's zeros for extremes. */
    bool is_whole = !is_padding(sample, chunk, PT_CHUNK_GROUPS - 1);
    struct pt_chunk_rows rows;
    pt_unpack_chunk(matrix->kind, order == PT_COLUMN_ORDER, chunk->bytes, &rows);
    for (size_t group = 0; !is_padding(sample, chunk, 0) && group < PT_CHUNK_GROUPS; group++) {
        int codes[PT_CHUNK_GROUP];
        read_codes(matrix->kind, &rows, group, codes);
        struct code_summary summary = summarise(matrix, codes);
        double scale = factor_of(sample, chunk, 0, group);
        double offset = factor_of(sample, chunk, 1, group);
        if (is_padding(sample, chunk, group)) {
            tally->padded_groups++;
            tally->clean_padding += summary.is_zeros;
            continue;
        }
        if (scale == 0 || !isfinite(scale))
            continue;
        double zero = matrix->codec == PT_Q4NX_ZERO_POINT ? offset : -offset / scale;
        tally->centred += fabs(summary.mean - zero) < MOST_OFF_CENTRE;
        /* A group that is nearly constant has its zero very far away. */
        pt_correlation_add(&tally->offsets, fmin(fmax(zero, -1), 16), summary.mean);
        if (!is_whole)
            continue;
        pt_correlation_add(&tally->scales, log(fabs(scale)), -sqrt(summary.variance));
        tally->whole_groups++;
        tally->extremes += summary.extremes;
    }
}

static struct pt_q4nx_scores correlation_scores(const struct pt_correlation *half,
                                                const struct pt_correlation *column)
{
    double r[] = {pt_correlation_r(half), pt_correlation_r(column)};
    if (half->count < LEAST_GROUPS || !isfinite(r[0]) || !isfinite(r[1]))
        return (struct pt_q4nx_scores){0};
    return (struct pt_q4nx_scores){half->count, {r[0] * half->count, r[1] * half->count}};
}

static void score(const struct pt_q4nx *q4nx, struct pt_q4nx_matrix *matrix, const struct sample *sample)
{
    struct tally tallies[PT_CODE_ORDERS] = {0};
    for (int order = 0; order < PT_CODE_ORDERS; order++) {
        for (size_t i = 0; i < sample->count; i++)
            tally_chunk(sample, &sample->chunks[i], order, &tallies[order]);
    }
    const struct tally *half = &tallies[PT_HALF_ORDER];
    const struct tally *column = &tallies[PT_COLUMN_ORDER];
    matrix->scores[PT_BY_OFFSETS] = correlation_scores(&half->offsets, &column->offsets);
    matrix->scores[PT_BY_SCALES] = correlation_scores(&half->scales, &column->scales);
    matrix->scores[PT_BY_EXTREMES] =
        (struct pt_q4nx_scores){half->whole_groups, {half->extremes, column->extremes}};
    matrix->scores[PT_BY_PADDING] =
        (struct pt_q4nx_scores){half->padded_groups, {half->clean_padding, column->clean_padding}};
    bool has_offsets = matrix->kind->factors == 2 && matrix->codec != PT_Q4NX_SIGNED;
    if (has_offsets && half->offsets.count >= LEAST_GROUPS &&
        fmax(half->centred, column->centred) < half->offsets.count / 4)
        pt_report(q4nx->pack->findings, PT_ODD_CODES, q4nx->pack->map.files.items[matrix->range.file].name,
                  matrix->stored.name,
                  "has offsets that put most of its groups far from zero, as a converter's wrong sign or "
                  "wrong plane does");
}

static void judge(struct pt_q4nx *q4nx, struct pt_q4nx_matrix *matrix, const struct sample *sample)
{
    struct pt_pack *pack = q4nx->pack;
    struct census census = take_census(sample);
    matrix->codec = find_codec(q4nx->family, matrix, &census);
    matrix->is_blank = census.live + census.with_offset == 0;
    if (census.live > 0 && census.repeating == census.live)
        matrix->why_kept =
            "its offsets repeat its scales, as they do in a converter's faulty or 8-bit chunks";
    else if (census.live_in_padding)
        matrix->why_kept = "it has weights beyond the shape that config.json gives";
    else if (matrix->codec == PT_Q4NX_UNKNOWN)
        matrix->why_kept = "it has no offsets, and yet nothing shows that its codes are signed";
    else
        score(q4nx, matrix, sample);
    if (census.live_in_padding && q4nx->applies_rules)
        pt_report(
            pack->findings, PT_SHAPE_MISMATCH, pack->map.files.items[matrix->range.file].name,
            matrix->stored.name,
            "has weights beyond %s, which config.json gives, where its chunks would be padded with zeros",
            pt_shape_text((struct pt_shape){2, matrix->dims}).text);
}

static bool read_chunk(const struct pt_pack *pack, const struct pt_q4nx_matrix *matrix, struct chunk *chunk,
                       bool *is_blank)
{
    bool ok = pt_file_read(&pack->map.files.items[matrix->range.file], offset_of(matrix, chunk), chunk->bytes,
                           matrix->kind->bytes, pack->findings);
    *is_blank &= ok && pt_all_zero(chunk->bytes, pt_chunk_codes_at(matrix->kind));
    return ok;
}

/* Pruned rows and unused tokens are blank, so the sample then takes the first chunk that is not. */
static bool read_sample(const struct pt_pack *pack, struct sample *sample)
{
    const struct pt_q4nx_matrix *matrix = sample->matrix;
    bool is_blank = true;
    for (size_t i = 0; i < sample->count; i++) {
        if (!read_chunk(pack, matrix, &sample->chunks[i], &is_blank))
            return false;
    }
    struct chunk *further = &sample->chunks[sample->count];
    *further = sample->chunks[0];
    sample->count += is_blank;
    uint64_t across = pt_divide_up(matrix->dims[1], PT_CHUNK_COLUMNS);
    for (uint64_t i = 1; is_blank && i < pt_divide_up(matrix->dims[0], PT_CHUNK_ROWS) * across; i++) {
        further->band = i / across;
        further->column = i % across;
        if (!read_chunk(pack, matrix, further, &is_blank))
            return false;
    }
    return true;
}

bool pt_q4nx_sample(struct pt_q4nx *q4nx)
{
    const struct pt_pack *pack = q4nx->pack;
    struct sample sample;
    PT_EACH_MATRIX(matrix, q4nx)
    {
        plan_sample(&sample, matrix);
        for (size_t i = 0; i < sample.count; i++)
            pt_file_expect(&pack->map.files.items[matrix->range.file], offset_of(matrix, &sample.chunks[i]),
                           matrix->kind->bytes);
    }
    PT_EACH_MATRIX(matrix, q4nx)
    {
        plan_sample(&sample, matrix);
        if (sample.count == 0)
            continue;
        if (!read_sample(pack, &sample))
            return false;
        judge(q4nx, matrix, &sample);
    }
    return true;
}
