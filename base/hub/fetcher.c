#include "base/hub/fetcher.h"

#include "base/hub/ranges.h"

/* The caller of each static function holds the lock, unless the function takes it. */

static void fill_window(struct pt_fetcher *fetcher)
{
    while (!fetcher->stopped && fetcher->next_expected < fetcher->expected.count &&
           fetcher->window_bytes + PT_FETCH_RANGE_BYTES <= PT_FETCH_WINDOW_BYTES) {
        struct pt_expectation *next = &fetcher->expected.items[fetcher->next_expected];
        /* A reader may have been there first. */
        while (next->offset < next->end && !pt_block_is_expected(&next->file->blocks, next->offset))
            next->offset = pt_round_up(next->offset + 1, fetcher->block_size);
        if (next->offset < next->end)
            next->offset = pt_provide_range(next->file, next->offset, next->end, PT_FOR_WINDOW);
        fetcher->next_expected += next->offset >= next->end;
    }
    if (fetcher->next_expected == fetcher->expected.count)
        fetcher->next_expected = fetcher->expected.count = 0;
}

/* What was expected before `last` leaves with it, so that a read that never comes holds nothing up. */
static void leave_window(struct pt_fetcher *fetcher, const struct pt_fetched_range *last)
{
    while (last->is_in_window) {
        struct pt_fetched_range *range = TAILQ_FIRST(&fetcher->window);
        TAILQ_REMOVE(&fetcher->window, range, by_use);
        TAILQ_INSERT_TAIL(&fetcher->others, range, by_use);
        range->is_in_window = false;
        fetcher->window_bytes -= range->end - range->offset;
    }
}

/* Asks for all up to `end`. What is asked for beyond that goes in ranges of at least half of `guess`, and
 * stops at `likely_end`. */
static void ask_ahead(struct pt_remote_file *file, uint64_t offset, uint64_t end, uint64_t guess,
                      uint64_t likely_end, enum pt_fetch_purpose purpose)
{
    uint64_t limit = PT_MIN(PT_MAX(end, PT_MIN(end + guess, likely_end)), offset + PT_FETCH_GUESS_BYTES);
    uint64_t last_start = PT_MAX(PT_MIN(end, limit), PT_MIN(limit, end + guess / 2));
    for (uint64_t at = offset; at < last_start && !file->fetcher->stopped;)
        at = pt_provide_range(file, at, limit, purpose);
}

static bool check(struct pt_fetcher *fetcher, struct pt_findings *findings)
{
    const struct pt_finding *fault = fetcher->failure.first;
    if (!fault)
        return true;
    pthread_mutex_lock(&findings->lock);
    bool is_known = pt_find_finding(findings, fault->code) != NULL;
    pthread_mutex_unlock(&findings->lock);
    if (!is_known)
        pt_report_again(findings, fault, fault->file, NULL, pt_finding_text(fault));
    return false;
}

/* Reads that follow each other unexpected, as through a header of unknown length, are taken to go on as far
 * again. */
static uint64_t guess_for_read(struct pt_remote_file *file, uint64_t offset, uint64_t end)
{
    if (pt_block_is_expected(&file->blocks, offset))
        return 0;
    if (offset < file->run_start || offset > file->run_end + file->fetcher->block_size)
        file->run_start = file->run_end = offset;
    file->run_end = PT_MAX(file->run_end, end);
    return offset - file->run_start;
}

/* Takes the lock. */
static bool read_bytes(struct pt_remote_file *file, uint64_t offset, uint8_t *bytes, uint64_t end,
                       uint64_t likely_end, enum pt_fetch_purpose purpose, struct pt_findings *findings)
{
    struct pt_fetcher *fetcher = file->fetcher;
    pthread_mutex_lock(&fetcher->lock);
    bool guesses = likely_end > end;
    fetcher->readers += guesses;
    fetcher->most_readers = PT_MAX(fetcher->most_readers, fetcher->readers);
    uint64_t guess = offset == end ? 0
                     : purpose == PT_FOR_PEEK
                         ? PT_FETCH_GUESS_BYTES
                         : PT_MIN(guess_for_read(file, offset, end), PT_FETCH_GUESS_BYTES);
    for (uint64_t at = offset, next = 0; at < end && !fetcher->stopped; at = next) {
        fill_window(fetcher);
        ask_ahead(file, at, end, guess, likely_end, purpose);
        struct pt_fetched_range *range = pt_range_at(file, at);
        next = range ? PT_MIN(range->end, end) : pt_blocks_run_end(&file->blocks, at, end, true);
        if (range) {
            pt_wait_for_range(fetcher, range);
            if (range->state == PT_RANGE_READY)
                memcpy(bytes + (at - offset), range->bytes + (at - range->offset), next - at);
            if (purpose == PT_FOR_READ)
                leave_window(fetcher, range);
        } else if (!pt_blocks_read_spool(&file->blocks, at, bytes + (at - offset), next - at,
                                         &fetcher->failure)) {
            pt_fetcher_stop(fetcher);
        }
        if (purpose == PT_FOR_READ)
            pt_blocks_count_read(&file->blocks, at, next - at);
    }
    fill_window(fetcher);
    fetcher->readers -= guesses;
    bool ok = check(fetcher, findings);
    pthread_mutex_unlock(&fetcher->lock);
    return ok;
}

bool pt_remote_read(struct pt_remote_file *file, uint64_t offset, void *bytes, size_t size,
                    struct pt_findings *findings)
{
    return read_bytes(file, offset, bytes, offset + size, file->address.size, PT_FOR_READ, findings);
}

bool pt_remote_peek(struct pt_remote_file *file, uint64_t offset, void *bytes, size_t size,
                    uint64_t likely_end, struct pt_findings *findings)
{
    return read_bytes(file, offset, bytes, offset + size, likely_end, PT_FOR_PEEK, findings);
}

void pt_remote_expect(struct pt_remote_file *file, uint64_t offset, uint64_t size)
{
    struct pt_fetcher *fetcher = file->fetcher;
    pthread_mutex_lock(&fetcher->lock);
    pt_blocks_expect(&file->blocks, offset, size);
    fetcher->expects = true;
    size_t count = fetcher->expected.count;
    struct pt_expectation *last = count ? &fetcher->expected.items[count - 1] : NULL;
    if (last && last->file == file && last->end == offset)
        last->end += size;
    else if (!PT_PUSH(&fetcher->expected, &fetcher->failure,
                      (struct pt_expectation){file, offset, offset + size}))
        pt_fetcher_stop(fetcher);
    pthread_mutex_unlock(&fetcher->lock);
}

void pt_remote_keep(struct pt_remote_file *file, uint64_t offset, uint64_t size, bool keeps)
{
    pthread_mutex_lock(&file->fetcher->lock);
    (keeps ? pt_blocks_expect : pt_blocks_count_read)(&file->blocks, offset, size);
    pthread_mutex_unlock(&file->fetcher->lock);
}

void pt_fetcher_expect_nothing(struct pt_fetcher *fetcher)
{
    pthread_mutex_lock(&fetcher->lock);
    for (struct pt_remote_file *file = fetcher->files; fetcher->expects && file; file = file->next)
        pt_blocks_forget(&file->blocks, false);
    fetcher->expects = false;
    fetcher->next_expected = fetcher->expected.count = 0;
    if (!TAILQ_EMPTY(&fetcher->window))
        leave_window(fetcher, TAILQ_LAST(&fetcher->window, pt_fetched_ranges));
    pt_drop_queued_ranges(fetcher);
    pthread_mutex_unlock(&fetcher->lock);
}

void pt_fetcher_fail(struct pt_fetcher *fetcher, const struct pt_findings *faults)
{
    pthread_mutex_lock(&fetcher->lock);
    pt_fetcher_stop_with(fetcher, faults);
    pthread_mutex_unlock(&fetcher->lock);
}

bool pt_fetcher_check(struct pt_fetcher *fetcher, struct pt_findings *findings)
{
    pthread_mutex_lock(&fetcher->lock);
    bool ok = check(fetcher, findings);
    pthread_mutex_unlock(&fetcher->lock);
    return ok;
}

uint64_t pt_fetcher_bytes(const struct pt_fetcher *fetcher)
{
    return fetcher->arrived;
}

struct pt_fetcher *pt_fetcher_new(const struct pt_hub_client *client, uint64_t block_size,
                                  struct pt_findings *findings)
{
    struct pt_fetcher *fetcher = pt_alloc(findings, 1, sizeof *fetcher);
    if (!fetcher)
        return NULL;
    *fetcher = (struct pt_fetcher){client,
                                   block_size,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .queued = PTHREAD_COND_INITIALIZER,
                                   .fetched = PTHREAD_COND_INITIALIZER,
                                   .spool.file.sink.fd = -1};
    pt_findings_init(&fetcher->failure, NULL);
    TAILQ_INIT(&fetcher->window);
    TAILQ_INIT(&fetcher->others);
    TAILQ_INIT(&fetcher->queue);
    return fetcher;
}

static void free_file(struct pt_remote_file *file)
{
    for (size_t i = 0; i < file->ranges.count; i++)
        pt_free_range(file->ranges.items[i].range);
    free(file->ranges.items);
    pt_blocks_free(&file->blocks);
    pt_text_free(&file->address.signed_url);
    free(file);
}

struct pt_remote_file *pt_fetcher_add(struct pt_fetcher *fetcher, const char *path, const char *resolve_url,
                                      uint64_t size, struct pt_findings *findings)
{
    struct pt_remote_file *file = pt_alloc(findings, 1, sizeof *file);
    if (!file)
        return NULL;
    pthread_mutex_lock(&fetcher->lock);
    *file = (struct pt_remote_file){fetcher, fetcher->files,
                                    .address = {PTHREAD_MUTEX_INITIALIZER, path, resolve_url, .size = size}};
    bool ok = pt_blocks_init(&file->blocks, size, fetcher->block_size, &fetcher->spool, findings);
    fetcher->files = ok ? file : fetcher->files;
    pthread_mutex_unlock(&fetcher->lock);
    if (!ok)
        free_file(file);
    return ok ? file : NULL;
}

void pt_fetcher_free(struct pt_fetcher *fetcher)
{
    if (!fetcher)
        return;
    pthread_mutex_lock(&fetcher->lock);
    pt_fetcher_stop(fetcher);
    pthread_mutex_unlock(&fetcher->lock);
    for (size_t i = 0; i < fetcher->thread_count; i++)
        pthread_join(fetcher->threads[i], NULL);
    for (struct pt_remote_file *file = fetcher->files, *next = NULL; file; file = next) {
        next = file->next;
        free_file(file);
    }
    pt_spool_close(&fetcher->spool.file);
    pt_arena_free(&fetcher->spool.arena);
    pt_findings_free(&fetcher->failure);
    free(fetcher->expected.items);
    free(fetcher);
}
