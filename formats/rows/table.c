/* Values of 4-bit indexes of a table, with a scale for each run. */
#include <float.h>
#include <math.h>

#include "formats/rows/codec.h"

/* To the nearest value of a narrower float, ties to even. Adding and removing a power of two whose last place
 * is the narrow type's does that; in a double it neither overflows nor rounds twice. */
static float round_to(enum pt_type type, float value)
{
    if (type == PT_F32 || !isfinite(value))
        return value;
    int exponent = 0;
    frexpf(value, &exponent);
    int last_place = type == PT_F16 ? PT_MAX(exponent - 11, -24) : PT_MAX(exponent - 8, -133);
    double lever = ldexp(1, last_place + DBL_MANT_DIG - 1);
    double size = (double)fabsf(value) + lever - lever;
    return copysignf(size > (type == PT_F16 ? 65504 : FLT_MAX) ? INFINITY : (float)size, value);
}

static float table_scale(const struct pt_piece *piece, uint64_t block)
{
    const struct pt_table *table = &piece->tensor->table;
    const uint8_t *scales = piece->planes[PT_PLANE_SCALES].bytes;
    if (!table->nested_block)
        return pt_float_at(scales, block);
    return pt_float_at(piece->planes[PT_PLANE_NESTED_TABLE].bytes, scales[block]) *
               pt_float_at(piece->planes[PT_PLANE_NESTED_SCALES].bytes, block / table->nested_block) +
           table->nested_offset;
}

/* A block has only 16 values. The even element is in the high nibble. */
static void decode_table(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                         size_t count, float *values)
{
    (void)decoders;
    uint64_t block = piece->tensor->table.block;
    const uint8_t *codes = piece->planes[PT_PLANE_CODES].bytes;
    for (uint64_t at = first; at < first + count;) {
        float scale = table_scale(piece, at / block);
        float choices[16];
        for (size_t code = 0; code < PT_COUNT(choices); code++)
            choices[code] =
                round_to(piece->tensor->type, pt_float_at(piece->planes[PT_PLANE_TABLE].bytes, code) * scale);
        for (uint64_t end = PT_MIN(first + count, at - at % block + block); at < end; at++)
            *values++ = choices[at % 2 ? codes[at / 2] & 15 : codes[at / 2] >> 4];
    }
}

static bool screen_table(const struct pt_piece *piece, const struct pt_decoders *decoders)
{
    (void)decoders;
    bool suspect = false;
    for (size_t code = 0; code < 16; code++)
        suspect |= !(fabsf(pt_float_at(piece->planes[PT_PLANE_TABLE].bytes, code)) <= 8);
    for (uint64_t block = 0; block < pt_divide_up(piece->count, piece->tensor->table.block); block++)
        suspect |= !(fabsf(table_scale(piece, block)) < 65504.0F / 8);
    return suspect;
}

const struct pt_value_codec pt_table_values = {.decode = decode_table, .may_be_nonfinite = screen_table};
