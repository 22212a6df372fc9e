#include "base/hub/fetcher.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/queue.h>

#include "base/bytes.h"
#include "base/hub/blocks.h"
#include "base/hub/repository.h"

/* Expected reads are fetched so far ahead, in ranges of that size. With 50 ms to the server, that bounds the
 * rate at about 600 MB/s. */
#define WINDOW_BYTES (32 * PT_MIB)
#define RANGE_BYTES (2 * PT_MIB)
/* Likewise for each other reader. Memory holds the window and this much for each of up to 16. */
#define GUESS_BYTES (6 * PT_MIB)
#define GUESS_RANGE_BYTES PT_MIB
/* The spool's limit for ranges that a reader goes over again and again, as for the columns of a large matrix.
 */
#define MOST_SPARE_BYTES (1024 * PT_MIB)

enum { MAX_CONNECTIONS = 20 };

/* Whole blocks of one file, in memory or on their way there. */
struct range {
    struct pt_remote_file *file;
    uint64_t offset, end;
    uint8_t *bytes;
    enum { QUEUED, FETCHING, READY } state;
    bool is_in_window; /* it is expected, and no read has reached it yet */
    bool is_repeat;    /* it was fetched before, for a reader that has come back to it */
    unsigned waiters;
    TAILQ_ENTRY(range) by_use; /* in `window` or in `others` */
    TAILQ_ENTRY(range) by_turn;
};

TAILQ_HEAD(range_list, range);

struct slot {
    struct range *range;
};

struct pt_remote_file {
    struct pt_fetcher *fetcher;
    struct pt_remote_file *next;
    struct pt_hub_address address;
    struct pt_blocks blocks;
    PT_LIST(struct slot) ranges; /* by offset */
    uint64_t run_start, run_end; /* of the latest reads that followed each other, unexpected */
};

struct expectation {
    struct pt_remote_file *file;
    uint64_t offset, end;
};

struct pt_fetcher {
    const struct pt_hub_client *client;
    uint64_t block_size;
    _Atomic uint64_t arrived;
    atomic_bool stopped; /* by a failure, or for the end */

    pthread_mutex_t lock;
    pthread_cond_t queued, fetched;
    struct pt_findings failure;
    struct pt_remote_file *files;
    struct pt_block_spool spool;

    PT_LIST(struct expectation) expected;
    size_t next_expected; /* those before it have their ranges */
    bool expects;

    struct range_list window; /* in the order in which they are expected */
    struct range_list others; /* the longest unused first */
    struct range_list queue;  /* what a reader waits for comes first */
    uint64_t window_bytes, held_bytes;
    unsigned readers, most_readers; /* that may ask for more than they read */

    pthread_t threads[MAX_CONNECTIONS];
    size_t thread_count, busy_count, queue_length;
};

/* The caller of each static function holds the lock, unless the function takes it. */

static void stop(struct pt_fetcher *fetcher)
{
    atomic_store(&fetcher->stopped, true);
    pthread_cond_broadcast(&fetcher->queued);
    pthread_cond_broadcast(&fetcher->fetched);
}

static void fail(struct pt_fetcher *fetcher, const struct pt_findings *faults)
{
    for (const struct pt_finding *fault = faults->first; fault && !fetcher->stopped; fault = fault->next)
        pt_report_again(&fetcher->failure, fault, fault->file, NULL, pt_finding_text(fault));
    stop(fetcher);
}

/* Takes no lock: the range is this thread's while it is being fetched, and so are its blocks' digests. */
static bool fetch(struct pt_hub_line *line, struct range *range)
{
    struct pt_remote_file *file = range->file;
    uint64_t at = range->offset;
    size_t size = range->end - at;
    return pt_hub_fetch(line, &file->address, at, range->bytes, size, &file->fetcher->arrived) &&
           (pt_blocks_agree(&file->blocks, &at, range->bytes, size) ||
            pt_fail_advised(line->findings, PT_SOURCE_CHANGED, PT_ADVICE_FETCH_AGAIN, file->address.path,
                            NULL, "came with other bytes from %" PRIu64 " on when they were fetched again",
                            at));
}

static void *serve(void *context)
{
    struct pt_fetcher *fetcher = context;
    struct pt_findings faults = PT_FINDINGS_INIT;
    struct pt_hub_line line = pt_hub_line(fetcher->client, &fetcher->stopped, &faults);
    pthread_mutex_lock(&fetcher->lock);
    while (!fetcher->stopped) {
        struct range *range = TAILQ_FIRST(&fetcher->queue);
        if (!range) {
            pthread_cond_wait(&fetcher->queued, &fetcher->lock);
            continue;
        }
        TAILQ_REMOVE(&fetcher->queue, range, by_turn);
        fetcher->queue_length--;
        fetcher->busy_count++;
        range->state = FETCHING;
        pthread_mutex_unlock(&fetcher->lock);
        bool ok = fetch(&line, range);
        pthread_mutex_lock(&fetcher->lock);
        fetcher->busy_count--;
        range->state = ok ? READY : FETCHING;
        if (!ok)
            fail(fetcher, &faults);
        if (range->waiters)
            pthread_cond_broadcast(&fetcher->fetched);
    }
    pthread_mutex_unlock(&fetcher->lock);
    pt_http_close(&line.http);
    pt_findings_free(&faults);
    return NULL;
}

/* Threads that cannot be started are done without, if there is one. */
static void wake_a_thread(struct pt_fetcher *fetcher)
{
    if (fetcher->thread_count <
            PT_MIN(fetcher->busy_count + fetcher->queue_length, (size_t)MAX_CONNECTIONS) &&
        pthread_create(&fetcher->threads[fetcher->thread_count], NULL, serve, fetcher) == 0)
        fetcher->thread_count++;
    pthread_cond_signal(&fetcher->queued);
    if (fetcher->thread_count == 0) {
        pt_report_no_memory(&fetcher->failure);
        stop(fetcher);
    }
}

/* Of the file's first range that ends after `offset`. */
static size_t index_at(const struct pt_remote_file *file, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = file->ranges.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (file->ranges.items[middle].range->end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static struct range *range_at(const struct pt_remote_file *file, uint64_t offset)
{
    size_t index = index_at(file, offset);
    return index < file->ranges.count && file->ranges.items[index].range->offset <= offset
               ? file->ranges.items[index].range
               : NULL;
}

/* The heap would keep the memory of ranges of many sizes, in an arena for each thread. */
static struct range *new_range(uint64_t size)
{
    struct range *range = malloc(sizeof *range);
    void *bytes =
        range ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (bytes == MAP_FAILED) {
        free(range);
        return NULL;
    }
    *range = (struct range){.end = size, .bytes = bytes};
    return range;
}

static void free_range(struct range *range)
{
    if (range)
        munmap(range->bytes, range->end - range->offset);
    free(range);
}

static void drop(struct pt_fetcher *fetcher, struct range *range)
{
    struct pt_remote_file *file = range->file;
    size_t index = index_at(file, range->offset);
    struct slot *place = file->ranges.items + index;
    memmove(place, place + 1, (--file->ranges.count - index) * sizeof *place);
    TAILQ_REMOVE(&fetcher->others, range, by_use);
    fetcher->held_bytes -= range->end - range->offset;
    free_range(range);
}

static void make_room(struct pt_fetcher *fetcher, uint64_t size)
{
    uint64_t most = WINDOW_BYTES + PT_MIN(PT_MAX(fetcher->most_readers, 2U), 16U) * GUESS_BYTES;
    for (struct range *range = TAILQ_FIRST(&fetcher->others), *next = NULL;
         range && fetcher->held_bytes + size > most; range = next) {
        next = TAILQ_NEXT(range, by_use);
        if (range->state != READY || range->waiters)
            continue;
        pt_blocks_evict(&range->file->blocks, range->offset, range->bytes, range->end - range->offset,
                        range->is_repeat, &fetcher->failure);
        drop(fetcher, range);
    }
    if (!pt_findings_ok(&fetcher->failure))
        stop(fetcher);
    if (fetcher->spool.spare_bytes <= MOST_SPARE_BYTES)
        return;
    for (struct pt_remote_file *file = fetcher->files; file; file = file->next)
        pt_blocks_forget(&file->blocks, true);
    fetcher->spool.spare_bytes = 0;
}

enum purpose { FOR_WINDOW, FOR_READ, FOR_PEEK };

/* For blocks that no range has. */
static void add_range(struct pt_remote_file *file, uint64_t offset, uint64_t end, enum purpose purpose)
{
    struct pt_fetcher *fetcher = file->fetcher;
    make_room(fetcher, end - offset);
    size_t index = index_at(file, offset);
    struct range *range = new_range(end - offset);
    if (!range || !PT_APPEND(&file->ranges, &fetcher->failure)) {
        free_range(range);
        pt_report_no_memory(&fetcher->failure);
        stop(fetcher);
        return;
    }
    *range = (struct range){file,
                            offset,
                            end,
                            range->bytes,
                            QUEUED,
                            purpose == FOR_WINDOW,
                            .is_repeat = purpose == FOR_PEEK &&
                                         file->blocks.digests[offset / fetcher->block_size] &&
                                         !pt_block_is_expected(&file->blocks, offset)};
    struct slot *place = file->ranges.items + index;
    memmove(place + 1, place, (file->ranges.count - 1 - index) * sizeof *place);
    place->range = range;
    TAILQ_INSERT_TAIL(range->is_in_window ? &fetcher->window : &fetcher->others, range, by_use);
    TAILQ_INSERT_TAIL(&fetcher->queue, range, by_turn);
    fetcher->window_bytes += range->is_in_window ? end - offset : 0;
    fetcher->held_bytes += end - offset;
    fetcher->queue_length++;
    wake_a_thread(fetcher);
}

/* Sees to it that the byte at `offset` is there or will come, with those up to `limit` that lie or can be
 * fetched with it. Returns where they end. */
static uint64_t provide(struct pt_remote_file *file, uint64_t offset, uint64_t limit, enum purpose purpose)
{
    struct pt_fetcher *fetcher = file->fetcher;
    struct range *range = range_at(file, offset);
    if (range && !range->is_in_window) {
        TAILQ_REMOVE(&fetcher->others, range, by_use);
        TAILQ_INSERT_TAIL(&fetcher->others, range, by_use);
    }
    uint64_t end = range ? range->end : pt_blocks_run_end(&file->blocks, offset, limit, true);
    if (end > offset)
        return end;
    offset -= offset % fetcher->block_size;
    size_t next = index_at(file, offset);
    end = next < file->ranges.count ? file->ranges.items[next].range->offset : file->address.size;
    end = PT_MIN(end, offset + (purpose == FOR_WINDOW ? RANGE_BYTES : GUESS_RANGE_BYTES));
    end =
        pt_blocks_run_end(&file->blocks, offset, PT_MIN(end, pt_round_up(limit, fetcher->block_size)), false);
    add_range(file, offset, end, purpose);
    return end;
}

static void fill_window(struct pt_fetcher *fetcher)
{
    while (!fetcher->stopped && fetcher->next_expected < fetcher->expected.count &&
           fetcher->window_bytes + RANGE_BYTES <= WINDOW_BYTES) {
        struct expectation *next = &fetcher->expected.items[fetcher->next_expected];
        /* A reader may have been there first. */
        while (next->offset < next->end && !pt_block_is_expected(&next->file->blocks, next->offset))
            next->offset = pt_round_up(next->offset + 1, fetcher->block_size);
        if (next->offset < next->end)
            next->offset = provide(next->file, next->offset, next->end, FOR_WINDOW);
        fetcher->next_expected += next->offset >= next->end;
    }
    if (fetcher->next_expected == fetcher->expected.count)
        fetcher->next_expected = fetcher->expected.count = 0;
}

/* What was expected before `last` leaves with it, so that a read that never comes holds nothing up. */
static void leave_window(struct pt_fetcher *fetcher, const struct range *last)
{
    while (last->is_in_window) {
        struct range *range = TAILQ_FIRST(&fetcher->window);
        TAILQ_REMOVE(&fetcher->window, range, by_use);
        TAILQ_INSERT_TAIL(&fetcher->others, range, by_use);
        range->is_in_window = false;
        fetcher->window_bytes -= range->end - range->offset;
    }
}

static void wait_for(struct pt_fetcher *fetcher, struct range *range)
{
    if (range->state == QUEUED) {
        TAILQ_REMOVE(&fetcher->queue, range, by_turn);
        TAILQ_INSERT_HEAD(&fetcher->queue, range, by_turn);
    }
    range->waiters++;
    while (range->state != READY && !fetcher->stopped)
        pthread_cond_wait(&fetcher->fetched, &fetcher->lock);
    range->waiters--;
}

/* Asks for all up to `end`. What is asked for beyond that goes in ranges of at least half of `guess`, and
 * stops at `likely_end`. */
static void ask_ahead(struct pt_remote_file *file, uint64_t offset, uint64_t end, uint64_t guess,
                      uint64_t likely_end, enum purpose purpose)
{
    uint64_t limit = PT_MIN(PT_MAX(end, PT_MIN(end + guess, likely_end)), offset + GUESS_BYTES);
    uint64_t last_start = PT_MAX(PT_MIN(end, limit), PT_MIN(limit, end + guess / 2));
    for (uint64_t at = offset; at < last_start && !file->fetcher->stopped;)
        at = provide(file, at, limit, purpose);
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
                       uint64_t likely_end, enum purpose purpose, struct pt_findings *findings)
{
    struct pt_fetcher *fetcher = file->fetcher;
    pthread_mutex_lock(&fetcher->lock);
    bool guesses = likely_end > end;
    fetcher->readers += guesses;
    fetcher->most_readers = PT_MAX(fetcher->most_readers, fetcher->readers);
    uint64_t guess = offset == end         ? 0
                     : purpose == FOR_PEEK ? GUESS_BYTES
                                           : PT_MIN(guess_for_read(file, offset, end), GUESS_BYTES);
    for (uint64_t at = offset, next = 0; at < end && !fetcher->stopped; at = next) {
        fill_window(fetcher);
        ask_ahead(file, at, end, guess, likely_end, purpose);
        struct range *range = range_at(file, at);
        next = range ? PT_MIN(range->end, end) : pt_blocks_run_end(&file->blocks, at, end, true);
        if (range) {
            wait_for(fetcher, range);
            if (range->state == READY)
                memcpy(bytes + (at - offset), range->bytes + (at - range->offset), next - at);
            if (purpose == FOR_READ)
                leave_window(fetcher, range);
        } else if (!pt_blocks_read_spool(&file->blocks, at, bytes + (at - offset), next - at,
                                         &fetcher->failure)) {
            stop(fetcher);
        }
        if (purpose == FOR_READ)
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
    return read_bytes(file, offset, bytes, offset + size, file->address.size, FOR_READ, findings);
}

bool pt_remote_peek(struct pt_remote_file *file, uint64_t offset, void *bytes, size_t size,
                    uint64_t likely_end, struct pt_findings *findings)
{
    return read_bytes(file, offset, bytes, offset + size, likely_end, FOR_PEEK, findings);
}

void pt_remote_expect(struct pt_remote_file *file, uint64_t offset, uint64_t size)
{
    struct pt_fetcher *fetcher = file->fetcher;
    pthread_mutex_lock(&fetcher->lock);
    pt_blocks_expect(&file->blocks, offset, size);
    fetcher->expects = true;
    size_t count = fetcher->expected.count;
    struct expectation *last = count ? &fetcher->expected.items[count - 1] : NULL;
    if (last && last->file == file && last->end == offset)
        last->end += size;
    else if (!PT_PUSH(&fetcher->expected, &fetcher->failure,
                      (struct expectation){file, offset, offset + size}))
        stop(fetcher);
    pthread_mutex_unlock(&fetcher->lock);
}

void pt_fetcher_expect_nothing(struct pt_fetcher *fetcher)
{
    pthread_mutex_lock(&fetcher->lock);
    for (struct pt_remote_file *file = fetcher->files; fetcher->expects && file; file = file->next)
        pt_blocks_forget(&file->blocks, false);
    fetcher->expects = false;
    fetcher->next_expected = fetcher->expected.count = 0;
    if (!TAILQ_EMPTY(&fetcher->window))
        leave_window(fetcher, TAILQ_LAST(&fetcher->window, range_list));
    for (struct range *range = TAILQ_FIRST(&fetcher->queue), *next = NULL; range; range = next) {
        next = TAILQ_NEXT(range, by_turn);
        if (range->waiters)
            continue;
        TAILQ_REMOVE(&fetcher->queue, range, by_turn);
        fetcher->queue_length--;
        drop(fetcher, range);
    }
    pthread_mutex_unlock(&fetcher->lock);
}

void pt_fetcher_fail(struct pt_fetcher *fetcher, const struct pt_findings *faults)
{
    pthread_mutex_lock(&fetcher->lock);
    fail(fetcher, faults);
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
        free_range(file->ranges.items[i].range);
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
    stop(fetcher);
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
