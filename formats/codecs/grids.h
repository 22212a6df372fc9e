/* The IQ types' look-up tables. Element j of a row is byte j, signed. */
#ifndef PT_FORMATS_CODECS_GRIDS_H
#define PT_FORMATS_CODECS_GRIDS_H

#include <stdint.h>

extern const uint64_t pt_codec_grid_iq1[2048];
extern const uint64_t pt_codec_grid_iq2_xxs[256];
extern const uint64_t pt_codec_grid_iq2_xs[512];
extern const uint64_t pt_codec_grid_iq2_s[1024];
extern const uint32_t pt_codec_grid_iq3_xxs[256];
extern const uint32_t pt_codec_grid_iq3_s[512];

/* Element j is -1 if bit j of the index is set, else 0. */
extern const uint64_t pt_codec_sign_masks[256];

/* The same for seven stored signs. The eighth makes the number of negatives even. */
extern const uint64_t pt_codec_even_sign_masks[128];

#endif
