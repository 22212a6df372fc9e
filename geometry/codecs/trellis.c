/* EXL3. Named by its bits a weight and its codebook, like "K4-mul1" and "K2.5-mul1". */
#include <stdio.h>

#include "base/memory.h"
#include "geometry/codecs/codec.h"

enum { SIDE = PT_TRELLIS_SIDE, MAX_SHIFT = 32 };
enum { ROWS, COLUMNS, FIRST_ROW, FIRST_COLUMN, SHIFT, SLICE, REPEATS_SCALES, PARAM_COUNT };

const char *pt_codebook_name(enum pt_codebook codebook)
{
    static const char *const names[PT_CODEBOOK_COUNT] = {"3inst", "mcg", "mul1"};
    return names[codebook];
}

bool pt_trellis_rate_is_known(uint64_t rate, enum pt_codebook codebook)
{
    return (rate % 16 == 0 && rate >= 16 && rate <= 128) ||
           (codebook == PT_CODEBOOK_MUL1 && (rate == 24 || rate == 40 || rate == 56));
}

/* How much of [first, first + size) lies below `limit`. */
static uint64_t within(uint64_t first, uint64_t size, uint64_t limit)
{
    return first < limit ? PT_MIN(size, limit - first) : 0;
}

uint64_t pt_tensor_own_elements(const struct pt_tensor *tensor)
{
    const struct pt_trellis *trellis = &tensor->trellis;
    return tensor->codec != PT_CODEC_TRELLIS
               ? tensor->elements
               : within(trellis->first_row, trellis->rows, tensor->shape.dims[0]) *
                     within(trellis->first_column, trellis->columns, tensor->shape.dims[1]);
}

/* A row of each plane is a band of 128 outputs; the trellis has its tiles by input, then by output. */
static struct pt_planes planes(const struct pt_tensor *tensor)
{
    const struct pt_trellis *trellis = &tensor->trellis;
    uint64_t bands = trellis->rows / SIDE;
    uint64_t band = (uint64_t)SIDE * trellis->columns;
    return (struct pt_planes){
        3,
        {
            pt_row_plane("trellis", PT_U8, bands, (uint64_t)trellis->columns * trellis->rate, band),
            pt_row_plane("input_scales", PT_F16, 1, trellis->columns, 0),
            pt_row_plane("output_scales", PT_F16, bands, SIDE, band),
        }};
}

static bool is_valid(const struct pt_tensor *tensor)
{
    const struct pt_trellis *trellis = &tensor->trellis;
    return !tensor->transposed && tensor->shape.rank == 2 &&
           tensor->shape.dims[1] <= PT_TRELLIS_MAX_COLUMNS && trellis->columns <= PT_TRELLIS_MAX_COLUMNS &&
           (trellis->rows | trellis->columns | trellis->first_row | trellis->first_column) % SIDE == 0 &&
           pt_tensor_own_elements(tensor) > 0 && trellis->shift <= MAX_SHIFT &&
           pt_trellis_rate_is_known(trellis->rate, trellis->codebook);
}

static void name_type(struct pt_tensor *tensor)
{
    snprintf(tensor->type_name, sizeof tensor->type_name, "K%d%s-%s", tensor->trellis.rate / 16,
             tensor->trellis.rate % 16 ? ".5" : "", pt_codebook_name(tensor->trellis.codebook));
}

static size_t get_params(const struct pt_tensor *tensor, uint64_t *params)
{
    const struct pt_trellis *trellis = &tensor->trellis;
    const uint64_t values[PARAM_COUNT] = {trellis->rows,          trellis->columns, trellis->first_row,
                                          trellis->first_column,  trellis->shift,   tensor->slice,
                                          trellis->repeats_scales};
    memcpy(params, values, sizeof values);
    return PARAM_COUNT;
}

static bool parse_type(struct pt_tensor *tensor, const char *text, const uint64_t *params)
{
    uint32_t bits = 0;
    text = pt_parse_number(pt_after_prefix(text, "K"), &bits);
    const char *after_half = pt_after_prefix(text, ".5");
    text = pt_after_prefix(after_half ? after_half : text, "-");
    tensor->type = PT_F16;
    tensor->slice = (uint16_t)params[SLICE];
    tensor->trellis = (struct pt_trellis){.rows = (uint32_t)params[ROWS],
                                          .columns = (uint32_t)params[COLUMNS],
                                          .first_row = (uint32_t)params[FIRST_ROW],
                                          .first_column = (uint32_t)params[FIRST_COLUMN],
                                          .rate = (uint8_t)(16 * bits + (after_half ? 8 : 0)),
                                          .shift = (uint8_t)params[SHIFT],
                                          .repeats_scales = params[REPEATS_SCALES] != 0};
    for (enum pt_codebook codebook = 0; text && codebook < PT_CODEBOOK_COUNT; codebook++) {
        if (pt_equal(text, pt_codebook_name(codebook)))
            tensor->trellis.codebook = (uint8_t)codebook;
    }
    return text != NULL;
}

const struct pt_codec_ops pt_trellis_codec = {"trellis", planes, is_valid, parse_type, name_type, get_params};
