/* A bounded, buffered cursor over a file. An overrun or a read error sticks and yields zeros, so read a whole
 * record, then check once before using any of it. */
#ifndef PT_BASE_CURSOR_H
#define PT_BASE_CURSOR_H

#include "base/file.h"

struct pt_cursor {
    const struct pt_file *file;
    struct pt_findings *findings;
    uint64_t position; /* at most the file's size; after an overrun, where the failed read began */
    bool big_endian;
    bool stopped; /* by either of the next two */
    bool overrun; /* for the caller to report, as only it knows what was being read */
    bool failed;  /* a read error, already reported */
    uint64_t window_start;
    size_t window_size;
    uint8_t window[32768];
};

void pt_cursor_init(struct pt_cursor *cursor, const struct pt_file *file, struct pt_findings *findings);

static inline uint64_t pt_cursor_left(const struct pt_cursor *cursor)
{
    return cursor->file->size - cursor->position;
}

/* `position` must lie within the file. A stopped cursor stays where it failed. */
static inline void pt_cursor_seek(struct pt_cursor *cursor, uint64_t position)
{
    if (!cursor->stopped)
        cursor->position = position;
}

/* Whether `count` items of `size` bytes are left; if not, that is an overrun. Ask before allocating. */
bool pt_cursor_has(struct pt_cursor *cursor, uint64_t count, uint64_t size);
void pt_cursor_skip(struct pt_cursor *cursor, uint64_t count, uint64_t size);
void pt_cursor_read(struct pt_cursor *cursor, void *bytes, size_t size);
/* An unsigned number of 1 to 8 bytes in the cursor's byte order. */
uint64_t pt_cursor_number(struct pt_cursor *cursor, unsigned width);

#endif
