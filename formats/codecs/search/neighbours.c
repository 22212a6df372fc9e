#include "formats/codecs/search/neighbours.h"

#include <pthread.h>

#include "formats/codecs/fields.h"
#include "formats/codecs/grids.h"

enum { MOST_ROWS = 512 };

/* Each is written once, under pthread_once(), and takes no memory until then. A cell fills a cache line. */
static _Alignas(64) uint32_t iq3_xxs_table[PT_CELLS * PT_NEIGHBOURS];
static _Alignas(64) uint32_t iq3_s_table[PT_CELLS * PT_NEIGHBOURS];

/* A key is a row's index plus MOST_ROWS times its squared distance from a cell, so no two are equal. This
 * adds the distance along one element to the keys of all rows. */
static void add_distances(const uint32_t *restrict entries, int rows, int cell, int element,
                          const int *restrict keys, int *restrict sums)
{
    int centre = PT_LEAST_LEVEL + PT_LEVEL_SPACING * bit_field(cell, 3 * element, 3);
    for (int row = 0; row < rows; row++) {
        int miss = bit_field(entries[row], PT_LEVEL_BITS * element, PT_LEVEL_BITS) - centre;
        sums[row] = keys[row] + MOST_ROWS * miss * miss;
    }
}

/* In: the keys of any distinct rows, such as the last cell's, whose keys here limit the search. Out: the
 * least keys, in order. */
static void keep_least(const int *keys, int rows, int least[PT_NEIGHBOURS])
{
    int limit = 0;
    for (int i = 0; i < PT_NEIGHBOURS; i++) {
        int key = keys[least[i] % MOST_ROWS];
        limit = key > limit ? key : limit;
        least[i] = INT32_MAX;
    }
    for (int row = 0; row < rows; row++) {
        if (keys[row] > limit || keys[row] > least[PT_NEIGHBOURS - 1])
            continue;
        int place = PT_NEIGHBOURS - 1;
        for (; place > 0 && least[place - 1] > keys[row]; place--)
            least[place] = least[place - 1];
        least[place] = keys[row];
    }
}

/* A level is a byte of the grid times `quarters` / 4. */
static void build(const uint32_t *grid, int rows, int quarters, uint32_t *table)
{
    uint32_t entries[MOST_ROWS];
    int keys[5][MOST_ROWS]; /* keys[i] counts the elements from i on */
    int least[PT_NEIGHBOURS];
    for (int row = 0; row < rows; row++) {
        entries[row] = (uint32_t)row << PT_ROW_SHIFT;
        for (int i = 0; i < 4; i++)
            entries[row] |= (uint32_t)(bit_field(grid[row], 8 * i, 8) * quarters / 4) << PT_LEVEL_BITS * i;
        keys[4][row] = row;
    }
    memcpy(least, keys[4], sizeof least);
    for (int cell = 0; cell < PT_CELLS; cell++) {
        for (int i = 3; i >= 0; i--)
            if (bit_field(cell, 0, 3 * i) == 0)
                add_distances(entries, rows, cell, i, keys[i + 1], keys[i]);
        keep_least(keys[0], rows, least);
        for (int i = 0; i < PT_NEIGHBOURS; i++)
            *table++ = entries[least[i] % MOST_ROWS];
    }
}

static void build_iq3_xxs(void)
{
    build(pt_codec_grid_iq3_xxs, 256, 2, iq3_xxs_table);
}

static void build_iq3_s(void)
{
    build(pt_codec_grid_iq3_s, 512, 8, iq3_s_table);
}

const uint32_t *pt_iq3_xxs_neighbours(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, build_iq3_xxs);
    return iq3_xxs_table;
}

const uint32_t *pt_iq3_s_neighbours(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, build_iq3_s);
    return iq3_s_table;
}
