#include "formats/layouts/transpose.h"
#include "tests/formats/codecs/random.h"
#include "tests/support/packs.h"

static void expect_transposed(size_t rows, size_t columns, size_t width)
{
    uint64_t seed = rows * columns;
    size_t size = rows * columns * width;
    uint8_t *from = scratch_alloc(size);
    uint8_t *to = scratch_alloc(size);
    uint8_t *expected = scratch_alloc(size);
    fill_random(from, size, &seed);
    for (size_t item = 0; item < rows * columns; item++)
        memcpy(expected + (item % columns * rows + item / columns) * width, from + item * width, width);
    pt_transpose(to, from, rows, columns, width);
    expect_bytes(copy_bytes(to, size), copy_bytes(expected, size));
}

TEST(each_item_moves_across_the_edges_of_squares_and_bands)
{
    static const size_t widths[] = {1, 2, 4, 8, 96};
    static const size_t sides[] = {1, 3, 4, 7, 8, 9, 16, 21, 32, 75};
    for (size_t w = 0; w < COUNT(widths); w++) {
        for (size_t i = 0; i < COUNT(sides) * COUNT(sides); i++) {
            size_t rows = sides[i / COUNT(sides)];
            size_t columns = sides[i % COUNT(sides)];
            begin_row("%zu by %zu items of %zu bytes", rows, columns, widths[w]);
            expect_transposed(rows, columns, widths[w]);
        }
    }
}

RUN(CASE(each_item_moves_across_the_edges_of_squares_and_bands))
