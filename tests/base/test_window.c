/* The window gives its consumer the file in order, and keeps no more of it than is in use. */
#include <fcntl.h>

#include "base/memory.h"
#include "base/window.h"
#include "tests/support/reads.h"
#include "tests/support/test.h"

enum { BLOCKS = 40, SIZE = BLOCKS * PT_WINDOW_BLOCK_BYTES - 77, STEP = 100003 };

struct reading {
    struct pt_findings findings;
    struct pt_file file;
    struct pt_window window;
    struct bytes content, consumed;
};

static void keep(void *consumed, const uint8_t *bytes, size_t size)
{
    add_bytes(consumed, bytes, size);
}

static void close_reading(void *memory)
{
    struct reading *reading = memory;
    pt_window_close(&reading->window);
    pt_file_close(&reading->file);
    pt_findings_free(&reading->findings);
}

static struct reading *open_reading(void)
{
    struct reading *reading = scratch_object(sizeof *reading, close_reading);
    add_bytes(&reading->content, NULL, SIZE);
    for (size_t i = 0; i < SIZE; i++)
        reading->content.data[i] = (uint8_t)(i % 251);
    write_file("f", reading->content);
    pt_findings_init(&reading->findings, NULL);
    expect(pt_file_open(&reading->file, AT_FDCWD, "f", &reading->findings));
    reading->window =
        (struct pt_window){&reading->file, &reading->findings, keep, .context = &reading->consumed};
    pt_window_open(&reading->window);
    return reading;
}

static void expect_shows(struct reading *reading, const struct pt_view *view, uint64_t at, size_t size)
{
    static uint8_t bytes[STEP];
    expect(pt_view_load(view) && pt_view_read(view, &reading->file, at, bytes, size, &reading->findings));
    expect(memcmp(bytes, reading->content.data + at, size) == 0);
}

TEST(a_view_that_is_held_keeps_only_its_own_blocks)
{
    struct reading *reading = open_reading();
    struct pt_view held = {0};
    struct pt_view view = {0};
    const void *blocks[BLOCKS] = {0};
    size_t distinct = 0;
    bytes_read = 0;
    pt_view_take(&held, &reading->window, 5, STEP);
    for (uint64_t at = STEP; at < SIZE; at += STEP) {
        pt_view_take(&view, &reading->window, at, PT_MIN(SIZE - at, STEP));
        expect_shows(reading, &view, at, PT_MIN(SIZE - at, STEP));
        if (!memmem(blocks, sizeof blocks, view.blocks, sizeof *blocks))
            blocks[distinct++] = view.blocks[0];
        expect(pt_view_release(&view));
    }
    expect_shows(reading, &held, 5, STEP);
    expect(pt_view_release(&held));
    expect_bytes(reading->consumed, reading->content);
    expect_count(bytes_read, SIZE);
    expect(distinct <= 4);
}

TEST(a_file_that_shrinks_fails_every_later_view)
{
    struct reading *reading = open_reading();
    resize_file("f", PT_WINDOW_BLOCK_BYTES + 1);
    for (uint64_t block = 0; block < 4; block++) {
        struct pt_view view = {0};
        pt_view_take(&view, &reading->window, block * PT_WINDOW_BLOCK_BYTES, 10);
        expect_count(pt_view_load(&view), block == 0);
        expect_count(pt_view_release(&view), block == 0);
    }
    expect_count(reading->findings.errors, 1);
    expect_count(reading->consumed.size, PT_WINDOW_BLOCK_BYTES);
}

RUN(CASE(a_view_that_is_held_keeps_only_its_own_blocks), CASE(a_file_that_shrinks_fails_every_later_view))
