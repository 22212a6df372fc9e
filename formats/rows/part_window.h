/* Any bytes of one part of a source's segment, through a bounded window. From a container they are rebuilt.
 */
#ifndef PT_FORMATS_ROWS_PART_WINDOW_H
#define PT_FORMATS_ROWS_PART_WINDOW_H

#include "formats/rows/walk.h"

/* Set the first four, and free() `bytes` afterwards. */
struct pt_part_window {
    const struct pt_pack *pack;
    const struct pt_run *run;
    const struct pt_segment *segment; /* of the source's map */
    unsigned part;
    uint8_t *bytes;
    uint64_t start, size;
};

/* Gives the bytes from `at`, and lowers `size` to how many the window has. NULL if they cannot be read. */
const uint8_t *pt_part_window_at(struct pt_part_window *window, uint64_t at, uint64_t *size);

#endif
