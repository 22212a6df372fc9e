#include "base/window.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define BLOCK PT_WINDOW_BLOCK_BYTES
/* A thread that gets further ahead of the consumer waits. */
#define MOST_AHEAD_BYTES (4 * PT_MIB)

struct pt_window_block {
    /* Aligned, since the kernel's copy from a page to a place 16 bytes into one is several times slower on
     * some processors. */
    _Alignas(64) uint8_t bytes[BLOCK];
    struct pt_window_block *next;
    uint64_t offset, size;
    unsigned views;
    enum { EMPTY, LOADING, LOADED } state;
};

void pt_window_open(struct pt_window *window)
{
    window->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    window->loaded = window->consumed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

static void free_blocks(struct pt_window_block *block)
{
    for (struct pt_window_block *next = NULL; block; block = next) {
        next = block->next;
        free(block);
    }
}

void pt_window_close(struct pt_window *window)
{
    free_blocks(window->oldest);
    free_blocks(window->spare);
    window->oldest = window->newest = window->unconsumed = window->spare = NULL;
}

/* The caller of each static function holds the lock. */

static void add_block(struct pt_window *window)
{
    struct pt_window_block *block =
        window->spare ? window->spare : aligned_alloc(_Alignof(struct pt_window_block), sizeof *block);
    if (!block) {
        pt_report_no_memory(window->findings);
        window->failed = true;
        return;
    }
    window->spare = window->spare ? block->next : NULL;
    block->next = NULL;
    block->offset = window->end;
    block->size = PT_MIN(window->file->size - window->end, BLOCK);
    block->views = 0;
    block->state = EMPTY;
    *(window->oldest ? &window->newest->next : &window->oldest) = block;
    window->newest = block;
    window->unconsumed = window->unconsumed ? window->unconsumed : block;
    window->end += block->size;
}

/* A thread that stalls keeps only the blocks of its own view. */
static void retire_blocks(struct pt_window *window)
{
    for (struct pt_window_block **link = &window->oldest;
         *link != window->unconsumed && (*link)->offset < window->keep_from && (*link)->next;) {
        struct pt_window_block *block = *link;
        if (block->views > 0) {
            link = &block->next;
            continue;
        }
        *link = block->next;
        block->next = window->spare;
        window->spare = block;
    }
}

static bool load_block(struct pt_window *window, struct pt_window_block *block)
{
    if (block->state == EMPTY && !window->failed) {
        block->state = LOADING;
        pthread_mutex_unlock(&window->lock);
        bool ok = pt_file_read(window->file, block->offset, block->bytes, block->size, window->findings);
        pthread_mutex_lock(&window->lock);
        block->state = LOADED;
        window->failed |= !ok;
        pthread_cond_broadcast(&window->loaded);
    }
    while (block->state == LOADING)
        pthread_cond_wait(&window->loaded, &window->lock);
    return !window->failed;
}

static void consume_blocks(struct pt_window *window)
{
    window->is_consuming = true;
    while (window->unconsumed && load_block(window, window->unconsumed)) {
        const struct pt_window_block *block = window->unconsumed;
        pthread_mutex_unlock(&window->lock);
        window->consume(window->context, block->bytes, block->size);
        pthread_mutex_lock(&window->lock);
        window->unconsumed = block->next;
        /* The consumer sets the pace, and it pays for each waking. */
        if (block->offset % (MOST_AHEAD_BYTES / 2) == 0)
            pthread_cond_broadcast(&window->consumed);
        retire_blocks(window);
    }
    window->is_consuming = false;
    pthread_cond_broadcast(&window->consumed);
}

static size_t count_blocks(const struct pt_view *view)
{
    return pt_divide_up(view->end - view->start, BLOCK);
}

void pt_view_take(struct pt_view *view, struct pt_window *window, uint64_t start, uint64_t size)
{
    pthread_mutex_lock(&window->lock);
    view->window = window;
    view->start = view->end = window->keep_from = start - start % BLOCK;
    retire_blocks(window);
    while (window->end < start + size && !window->failed)
        add_block(window);
    for (struct pt_window_block *block = window->oldest; block && block->offset < start + size;
         block = block->next) {
        if (block->offset == view->end) {
            block->views++;
            view->blocks[count_blocks(view)] = block;
            view->end += block->size;
        }
    }
    pthread_mutex_unlock(&window->lock);
}

/* Another thread may be loading the first blocks, for the view before, so this one waits for them last. */
bool pt_view_load(const struct pt_view *view)
{
    struct pt_window *window = view->window;
    if (!window)
        return true;
    pthread_mutex_lock(&window->lock);
    bool ok = !window->failed;
    for (size_t i = 0; ok && i < count_blocks(view); i++)
        ok = view->blocks[i]->state != EMPTY || load_block(window, view->blocks[i]);
    for (size_t i = 0; ok && i < count_blocks(view); i++)
        ok = load_block(window, view->blocks[i]);
    pthread_mutex_unlock(&window->lock);
    return ok;
}

bool pt_view_release(struct pt_view *view)
{
    struct pt_window *window = view->window;
    if (!window)
        return true;
    pthread_mutex_lock(&window->lock);
    for (size_t i = 0; i < count_blocks(view); i++)
        view->blocks[i]->views--;
    while (window->is_consuming && window->unconsumed->offset + MOST_AHEAD_BYTES < view->start)
        pthread_cond_wait(&window->consumed, &window->lock);
    if (!window->is_consuming)
        consume_blocks(window);
    bool ok = !window->failed;
    pthread_mutex_unlock(&window->lock);
    view->window = NULL;
    return ok;
}

bool pt_view_read(const struct pt_view *view, const struct pt_file *file, uint64_t offset, void *bytes,
                  size_t size, struct pt_findings *findings)
{
    if (!view || !view->window || view->window->file != file || offset < view->start ||
        offset + size > view->end)
        return pt_file_read(file, offset, bytes, size, findings);
    for (size_t done = 0, taken = 0; done < size; done += taken) {
        const struct pt_window_block *block = view->blocks[(offset + done - view->start) / BLOCK];
        uint64_t within = offset + done - block->offset;
        taken = PT_MIN(size - done, block->size - within);
        memcpy((uint8_t *)bytes + done, block->bytes + within, taken);
    }
    return true;
}
