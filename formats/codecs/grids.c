#include "formats/codecs/grids.h"

#include "formats/codecs/fields.h"
#include "geometry/iq_grids.h"

const uint64_t pt_codec_grid_iq1[] = {PT_GRID_IQ1};
const uint64_t pt_codec_grid_iq2_xxs[] = {PT_GRID_IQ2_XXS};
const uint64_t pt_codec_grid_iq2_xs[] = {PT_GRID_IQ2_XS};
const uint64_t pt_codec_grid_iq2_s[] = {PT_GRID_IQ2_S};
const uint32_t pt_codec_grid_iq3_xxs[] = {PT_GRID_IQ3_XXS};
const uint32_t pt_codec_grid_iq3_s[] = {PT_GRID_IQ3_S};

/* Bit n of 0x6996 is the parity of the nibble n. */
#define PARITY(byte) (0x6996 >> (((byte) ^ (byte) >> 4) & 15) & 1)
#define SIGN_MASKS(bits) (SPREAD_BITS(bits) * 0xFF)
#define EVEN_SIGN_MASKS(bits) SIGN_MASKS((bits) | PARITY(bits) << 7)

#define ROWS_4(row, first) row(first), row((first) + 1), row((first) + 2), row((first) + 3)
#define ROWS_16(row, first) \
    ROWS_4(row, first), ROWS_4(row, (first) + 4), ROWS_4(row, (first) + 8), ROWS_4(row, (first) + 12)
#define ROWS_64(row, first) \
    ROWS_16(row, first), ROWS_16(row, (first) + 16), ROWS_16(row, (first) + 32), ROWS_16(row, (first) + 48)
#define ROWS_128(row, first) ROWS_64(row, first), ROWS_64(row, (first) + 64)

const uint64_t pt_codec_sign_masks[] = {ROWS_128(SIGN_MASKS, 0), ROWS_128(SIGN_MASKS, 128)};
const uint64_t pt_codec_even_sign_masks[] = {ROWS_128(EVEN_SIGN_MASKS, 0)};
