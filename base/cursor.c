#include "base/cursor.h"

#include "base/bytes.h"
#include "base/memory.h"

void pt_cursor_init(struct pt_cursor *cursor, const struct pt_file *file, struct pt_findings *findings)
{
    *cursor = (struct pt_cursor){.file = file, .findings = findings};
}

bool pt_cursor_has(struct pt_cursor *cursor, uint64_t count, uint64_t size)
{
    uint64_t bytes = 0;
    if (!cursor->stopped && (!pt_multiply(count, size, &bytes) || bytes > pt_cursor_left(cursor)))
        cursor->stopped = cursor->overrun = true;
    return !cursor->stopped;
}

void pt_cursor_skip(struct pt_cursor *cursor, uint64_t count, uint64_t size)
{
    if (pt_cursor_has(cursor, count, size))
        cursor->position += count * size;
}

static bool fill_window(struct pt_cursor *cursor)
{
    cursor->window_start = cursor->position;
    cursor->window_size = PT_MIN(pt_cursor_left(cursor), sizeof cursor->window);
    if (!pt_file_read(cursor->file, cursor->position, cursor->window, cursor->window_size, cursor->findings))
        cursor->stopped = cursor->failed = true;
    return !cursor->stopped;
}

void pt_cursor_read(struct pt_cursor *cursor, void *bytes, size_t size)
{
    size_t done = 0;
    while (done < size && pt_cursor_has(cursor, size - done, 1)) {
        if (cursor->position - cursor->window_start >= cursor->window_size && !fill_window(cursor))
            break;
        size_t at = cursor->position - cursor->window_start;
        size_t taken = PT_MIN(size - done, cursor->window_size - at);
        memcpy((uint8_t *)bytes + done, cursor->window + at, taken);
        cursor->position += taken;
        done += taken;
    }
    if (done < size)
        memset(bytes, 0, size);
}

uint64_t pt_cursor_number(struct pt_cursor *cursor, unsigned width)
{
    uint64_t value = 0;
    uint64_t at = cursor->position - cursor->window_start;
    /* A vocabulary has a length before each of its strings, and nearly all of those lie within the window. */
    if (!cursor->stopped && at < cursor->window_size && cursor->window_size - at >= sizeof value) {
        memcpy(&value, cursor->window + at, sizeof value);
        value &= UINT64_MAX >> (64 - 8 * width);
        cursor->position += width;
    } else {
        pt_cursor_read(cursor, &value, width);
    }
    return cursor->big_endian ? __builtin_bswap64(value) >> (64 - 8 * width) : value;
}
