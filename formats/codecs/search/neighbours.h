/* For every four rounded magnitudes, the nearest rows of an IQ3 grid. */
#ifndef PT_FORMATS_CODECS_SEARCH_NEIGHBOURS_H
#define PT_FORMATS_CODECS_SEARCH_NEIGHBOURS_H

#include <stdint.h>

/* Both grids are scaled to the levels 2, 6, 10 ... 30, except that IQ3_XXS's last is 31. A value is then
 * d / 2 * (2 * scale + 1) * level. A cell is four ranks among those levels, of three bits each, lowest first.
 */
enum { PT_LEAST_LEVEL = 2, PT_LEVEL_SPACING = 4, PT_CELLS = 4096, PT_NEIGHBOURS = 16 };

/* An entry has a row's four levels, lowest first, and above them the row's index. */
enum { PT_LEVEL_BITS = 5, PT_ROW_SHIFT = 4 * PT_LEVEL_BITS };

/* PT_NEIGHBOURS entries for each cell, nearest first. The first call builds the table. */
const uint32_t *pt_iq3_xxs_neighbours(void);
const uint32_t *pt_iq3_s_neighbours(void);

#endif
