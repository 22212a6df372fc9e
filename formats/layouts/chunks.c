#include "formats/layouts/chunks.h"

#include <string.h>

#include "base/memory.h"
#include "formats/layouts/shuffles.h"
#include "formats/layouts/transpose.h"

enum { HALF_ROWS = PT_CHUNK_ROWS / 2, PAIRS = PT_CHUNK_COLUMNS / 2, NIBBLE_HALF_BYTES = HALF_ROWS * PAIRS };

const struct pt_chunk_kind *pt_chunk_kind(uint64_t bytes)
{
    static const struct pt_chunk_kind kinds[] = {
        {PT_SHORT_CHUNK, 4, 1, 2},   {PT_NESTED_CHUNK, 4, 2, 1}, {PT_USUAL_CHUNK, 4, 2, 2},
        {PT_FLOAT32_CHUNK, 4, 2, 4}, {PT_8_BIT_CHUNK, 8, 1, 2},
    };
    for (size_t i = 0; i < PT_COUNT(kinds); i++) {
        if (kinds[i].bytes == bytes)
            return &kinds[i];
    }
    return NULL;
}

/* Two vectors of 32 nibbles. */
struct pair {
    words2 first, second;
};

/* From two columns whose bytes pair rows, to the even rows and the odd rows, whose bytes pair the columns. It
 * is its own inverse. */
static inline struct pair exchange_nibbles(struct pair in)
{
    words2 moved = ((in.first >> 4) ^ in.second) & UINT64_C(0x0F0F0F0F0F0F0F0F);
    return (struct pair){in.first ^ moved << 4, in.second ^ moved};
}

/* From each half's rows of two columns, to each column's rows. It is its own inverse. */
static inline struct pair exchange_halves(struct pair in)
{
    return (struct pair){{in.first[0], in.second[0]}, {in.first[1], in.second[1]}};
}

static inline struct pair load_pair(const uint8_t *first, size_t distance)
{
    struct pair pair;
    memcpy(&pair.first, first, sizeof pair.first);
    memcpy(&pair.second, first + distance, sizeof pair.second);
    return pair;
}

static inline void store_pair(struct pair pair, uint8_t *first, size_t distance)
{
    memcpy(first, &pair.first, sizeof pair.first);
    memcpy(first + distance, &pair.second, sizeof pair.second);
}

/* `crossed` has the even rows of every pair of columns, and then the odd rows. Its transpose has an even row
 * and the odd one after it in each of its 16 rows, which is the order that is wanted. */
static void unpack_nibbles(bool column_order, const uint8_t *codes, uint8_t *rows)
{
    _Alignas(bytes16) uint8_t crossed[2 * NIBBLE_HALF_BYTES];
    for (size_t at = 0; at < NIBBLE_HALF_BYTES; at += sizeof(bytes16)) {
        struct pair columns = column_order ? load_pair(codes + 2 * at, sizeof(bytes16))
                                           : exchange_halves(load_pair(codes + at, NIBBLE_HALF_BYTES));
        store_pair(exchange_nibbles(columns), crossed + at, NIBBLE_HALF_BYTES);
    }
    pt_transpose(rows, crossed, PT_CHUNK_COLUMNS, HALF_ROWS, 1);
}

static void pack_nibbles(bool column_order, const uint8_t *rows, uint8_t *codes)
{
    _Alignas(bytes16) uint8_t crossed[2 * NIBBLE_HALF_BYTES];
    pt_transpose(crossed, rows, HALF_ROWS, PT_CHUNK_COLUMNS, 1);
    for (size_t at = 0; at < NIBBLE_HALF_BYTES; at += sizeof(bytes16)) {
        struct pair columns = exchange_nibbles(load_pair(crossed + at, NIBBLE_HALF_BYTES));
        if (column_order)
            store_pair(columns, codes + 2 * at, sizeof(bytes16));
        else
            store_pair(exchange_halves(columns), codes + at, NIBBLE_HALF_BYTES);
    }
}

void pt_unpack_chunk(const struct pt_chunk_kind *kind, bool column_order, const uint8_t *chunk,
                     struct pt_chunk_rows *rows)
{
    for (unsigned i = 0; i < kind->factors; i++, chunk += (size_t)kind->factor_bytes * PT_CHUNK_GROUPS)
        pt_transpose(rows->factors[i], chunk, PT_GROUPS_ACROSS_CHUNK, PT_CHUNK_ROWS, kind->factor_bytes);
    if (kind->code_bits == 4) {
        unpack_nibbles(column_order, chunk, rows->codes);
        return;
    }
    size_t height = column_order ? PT_CHUNK_ROWS : HALF_ROWS;
    for (size_t at = 0; at < sizeof rows->codes; at += height * PT_CHUNK_COLUMNS)
        pt_transpose(rows->codes + at, chunk + at, PT_CHUNK_COLUMNS, height, 1);
}

/* Returns where the codes go. */
static uint8_t *pack_factors(const struct pt_chunk_kind *kind, const struct pt_chunk_rows *rows,
                             uint8_t *chunk)
{
    for (unsigned i = 0; i < kind->factors; i++, chunk += (size_t)kind->factor_bytes * PT_CHUNK_GROUPS)
        pt_transpose(chunk, rows->factors[i], PT_CHUNK_ROWS, PT_GROUPS_ACROSS_CHUNK, kind->factor_bytes);
    return chunk;
}

void pt_pack_chunk_of_groups(const struct pt_chunk_kind *kind, const struct pt_chunk_rows *rows,
                             uint8_t *chunk)
{
    enum { COLUMN_BYTES = HALF_ROWS / 2, HALF_GROUP = PT_CHUNK_GROUP / 2 };
    _Alignas(bytes16) uint8_t crossed[2 * NIBBLE_HALF_BYTES];
    uint8_t *codes = pack_factors(kind, rows, chunk);
    pt_transpose(crossed, rows->codes, HALF_ROWS, PT_CHUNK_COLUMNS, 1);
    for (size_t pair = 0; pair < PAIRS; pair += 2) {
        struct pair left = exchange_nibbles(load_pair(crossed + pair * sizeof(bytes16), NIBBLE_HALF_BYTES));
        struct pair right =
            exchange_nibbles(load_pair(crossed + (pair + 1) * sizeof(bytes16), NIBBLE_HALF_BYTES));
        size_t column = pair + pair / HALF_GROUP * HALF_GROUP;
        store_pair(exchange_halves((struct pair){left.first, right.first}), codes + column * COLUMN_BYTES,
                   NIBBLE_HALF_BYTES);
        store_pair(exchange_halves((struct pair){left.second, right.second}),
                   codes + (column + HALF_GROUP) * COLUMN_BYTES, NIBBLE_HALF_BYTES);
    }
}

void pt_pack_chunk(const struct pt_chunk_kind *kind, bool column_order, const struct pt_chunk_rows *rows,
                   uint8_t *chunk)
{
    chunk = pack_factors(kind, rows, chunk);
    if (kind->code_bits == 4) {
        pack_nibbles(column_order, rows->codes, chunk);
        return;
    }
    size_t height = column_order ? PT_CHUNK_ROWS : HALF_ROWS;
    for (size_t at = 0; at < sizeof rows->codes; at += height * PT_CHUNK_COLUMNS)
        pt_transpose(chunk + at, rows->codes + at, height, PT_CHUNK_COLUMNS, 1);
}
