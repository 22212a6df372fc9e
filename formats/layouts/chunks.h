/* One chunk of a q4nx matrix: 32 rows by 256 columns, which it stores column by column. docs/formats/q4nx.md
 * has the layouts. */
#ifndef PT_FORMATS_LAYOUTS_CHUNKS_H
#define PT_FORMATS_LAYOUTS_CHUNKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PT_CHUNK_ROWS = 32,
    PT_CHUNK_COLUMNS = 256,
    PT_CHUNK_GROUP = 32,
    PT_GROUPS_ACROSS_CHUNK = PT_CHUNK_COLUMNS / PT_CHUNK_GROUP,
    PT_CHUNK_GROUPS = PT_CHUNK_ROWS * PT_GROUPS_ACROSS_CHUNK,
};

/* A chunk's size says which kind it is. */
enum {
    PT_SHORT_CHUNK = 4608,
    PT_NESTED_CHUNK = 4736,
    PT_USUAL_CHUNK = 5120,
    PT_FLOAT32_CHUNK = 6144,
    PT_8_BIT_CHUNK = 8704,
};

/* A chunk starts with one or two factors for each group: all the scales, then all the offsets. The codes
 * follow, and in a nested chunk two more factors for each row. */
struct pt_chunk_kind {
    unsigned bytes, code_bits;
    unsigned factors, factor_bytes;
};

/* NULL for any other size. */
const struct pt_chunk_kind *pt_chunk_kind(uint64_t bytes);

static inline size_t pt_chunk_codes_at(const struct pt_chunk_kind *kind)
{
    return (size_t)kind->factors * kind->factor_bytes * PT_CHUNK_GROUPS;
}

static inline size_t pt_chunk_row_bytes(const struct pt_chunk_kind *kind)
{
    return (size_t)PT_CHUNK_COLUMNS / 8 * kind->code_bits;
}

static inline size_t pt_chunk_codes_end(const struct pt_chunk_kind *kind)
{
    return pt_chunk_codes_at(kind) + PT_CHUNK_ROWS * pt_chunk_row_bytes(kind);
}

/* The same codes and groups' factors row by row, with the even column in a byte's low nibble. */
struct pt_chunk_rows {
    _Alignas(64) uint8_t codes[PT_CHUNK_ROWS * PT_CHUNK_COLUMNS];
    uint8_t factors[2][PT_CHUNK_GROUPS * sizeof(float)];
};

/* In column order a column's 32 codes lie together. In half order the first 16 rows of all columns come
 * first. */
void pt_unpack_chunk(const struct pt_chunk_kind *kind, bool column_order, const uint8_t *chunk,
                     struct pt_chunk_rows *rows);
void pt_pack_chunk(const struct pt_chunk_kind *kind, bool column_order, const struct pt_chunk_rows *rows,
                   uint8_t *chunk);
/* The same in half order, for 4-bit rows in which byte t of a group has its columns t and t + 16. */
void pt_pack_chunk_of_groups(const struct pt_chunk_kind *kind, const struct pt_chunk_rows *rows,
                             uint8_t *chunk);

#endif
