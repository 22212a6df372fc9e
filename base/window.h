/* Reads a file once, for two users. A digest needs all of its bytes in order, and a pass needs ranges of them
 * on several threads. The blocks between the slower and the faster are kept in memory. */
#ifndef PT_BASE_WINDOW_H
#define PT_BASE_WINDOW_H

#include <pthread.h>

#include "base/bytes.h"
#include "base/file.h"

#define PT_WINDOW_BLOCK_BYTES (256 * PT_KIB)
#define PT_MAX_VIEW_BYTES (32 * PT_MIB)

/* Set the first four; it needs no more until it is opened. */
struct pt_window {
    const struct pt_file *file;
    struct pt_findings *findings;
    /* Gets all of the file in order, on one thread at a time. */
    void (*consume)(void *context, const uint8_t *bytes, size_t size);
    void *context;

    pthread_mutex_t lock;
    pthread_cond_t loaded, consumed;
    struct pt_window_block *oldest, *newest, *unconsumed, *spare;
    uint64_t keep_from; /* the start of the latest view; the next may begin there too */
    uint64_t end;       /* of the newest block */
    bool is_consuming, failed;
};

/* A range that stays in memory until it is released. Start it zeroed. */
struct pt_view {
    struct pt_window *window;
    uint64_t start, end; /* of whole blocks */
    struct pt_window_block *blocks[PT_MAX_VIEW_BYTES / PT_WINDOW_BLOCK_BYTES + 1];
};

void pt_window_open(struct pt_window *window);
/* Once no view is left. */
void pt_window_close(struct pt_window *window);

/* Reads nothing yet. Views are taken on one thread at a time, and none starts before the one before it. */
void pt_view_take(struct pt_view *view, struct pt_window *window, uint64_t start, uint64_t size);
/* The next two pass for a view that was not taken. After a failure, which is reported once, every call fails.
 */
bool pt_view_load(const struct pt_view *view);
/* Also consumes all up to the latest view's end, unless another thread is doing that. */
bool pt_view_release(struct pt_view *view);

/* pt_file_read(), from the loaded view if that has the bytes. `view` may be NULL. */
bool pt_view_read(const struct pt_view *view, const struct pt_file *file, uint64_t offset, void *bytes,
                  size_t size, struct pt_findings *findings);

#endif
