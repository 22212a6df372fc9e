#include "base/hub/ranges.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "base/hub/repository.h"

#define GUESS_RANGE_BYTES PT_MIB
/* The spool's limit for ranges that a reader goes over again and again, as for the columns of a large matrix.
 */
#define MOST_SPARE_BYTES (1024 * PT_MIB)

void pt_fetcher_stop(struct pt_fetcher *fetcher)
{
    atomic_store(&fetcher->stopped, true);
    pthread_cond_broadcast(&fetcher->queued);
    pthread_cond_broadcast(&fetcher->fetched);
}

void pt_fetcher_stop_with(struct pt_fetcher *fetcher, const struct pt_findings *faults)
{
    for (const struct pt_finding *fault = faults->first; fault && !fetcher->stopped; fault = fault->next)
        pt_report_again(&fetcher->failure, fault, fault->file, NULL, pt_finding_text(fault));
    pt_fetcher_stop(fetcher);
}

/* Takes no lock: the range is this thread's while it is being fetched, and so are its blocks' digests. */
static bool fetch(struct pt_hub_line *line, struct pt_fetched_range *range)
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
        struct pt_fetched_range *range = TAILQ_FIRST(&fetcher->queue);
        if (!range) {
            pthread_cond_wait(&fetcher->queued, &fetcher->lock);
            continue;
        }
        TAILQ_REMOVE(&fetcher->queue, range, by_turn);
        fetcher->queue_length--;
        fetcher->busy_count++;
        range->state = PT_RANGE_FETCHING;
        pthread_mutex_unlock(&fetcher->lock);
        bool ok = fetch(&line, range);
        pthread_mutex_lock(&fetcher->lock);
        fetcher->busy_count--;
        range->state = ok ? PT_RANGE_READY : PT_RANGE_FETCHING;
        if (!ok)
            pt_fetcher_stop_with(fetcher, &faults);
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
            PT_MIN(fetcher->busy_count + fetcher->queue_length, (size_t)PT_MAX_CONNECTIONS) &&
        pthread_create(&fetcher->threads[fetcher->thread_count], NULL, serve, fetcher) == 0)
        fetcher->thread_count++;
    pthread_cond_signal(&fetcher->queued);
    if (fetcher->thread_count == 0) {
        pt_report_no_memory(&fetcher->failure);
        pt_fetcher_stop(fetcher);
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

struct pt_fetched_range *pt_range_at(const struct pt_remote_file *file, uint64_t offset)
{
    size_t index = index_at(file, offset);
    return index < file->ranges.count && file->ranges.items[index].range->offset <= offset
               ? file->ranges.items[index].range
               : NULL;
}

/* The heap would keep the memory of ranges of many sizes, in an arena for each thread. */
static struct pt_fetched_range *new_range(uint64_t size)
{
    struct pt_fetched_range *range = malloc(sizeof *range);
    void *bytes =
        range ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (bytes == MAP_FAILED) {
        free(range);
        return NULL;
    }
    *range = (struct pt_fetched_range){.end = size, .bytes = bytes};
    return range;
}

void pt_free_range(struct pt_fetched_range *range)
{
    if (range)
        munmap(range->bytes, range->end - range->offset);
    free(range);
}

static void drop(struct pt_fetcher *fetcher, struct pt_fetched_range *range)
{
    struct pt_remote_file *file = range->file;
    size_t index = index_at(file, range->offset);
    struct pt_range_slot *place = file->ranges.items + index;
    memmove(place, place + 1, (--file->ranges.count - index) * sizeof *place);
    TAILQ_REMOVE(&fetcher->others, range, by_use);
    fetcher->held_bytes -= range->end - range->offset;
    pt_free_range(range);
}

static void make_room(struct pt_fetcher *fetcher, uint64_t size)
{
    uint64_t most =
        PT_FETCH_WINDOW_BYTES + PT_MIN(PT_MAX(fetcher->most_readers, 2U), 16U) * PT_FETCH_GUESS_BYTES;
    for (struct pt_fetched_range *range = TAILQ_FIRST(&fetcher->others), *next = NULL;
         range && fetcher->held_bytes + size > most; range = next) {
        next = TAILQ_NEXT(range, by_use);
        if (range->state != PT_RANGE_READY || range->waiters)
            continue;
        pt_blocks_evict(&range->file->blocks, range->offset, range->bytes, range->end - range->offset,
                        range->is_repeat, &fetcher->failure);
        drop(fetcher, range);
    }
    if (!pt_findings_ok(&fetcher->failure))
        pt_fetcher_stop(fetcher);
    if (fetcher->spool.spare_bytes <= MOST_SPARE_BYTES)
        return;
    for (struct pt_remote_file *file = fetcher->files; file; file = file->next)
        pt_blocks_forget(&file->blocks, true);
    fetcher->spool.spare_bytes = 0;
}

/* For blocks that no range has. */
static void add_range(struct pt_remote_file *file, uint64_t offset, uint64_t end,
                      enum pt_fetch_purpose purpose)
{
    struct pt_fetcher *fetcher = file->fetcher;
    make_room(fetcher, end - offset);
    size_t index = index_at(file, offset);
    struct pt_fetched_range *range = new_range(end - offset);
    if (!range || !PT_APPEND(&file->ranges, &fetcher->failure)) {
        pt_free_range(range);
        pt_report_no_memory(&fetcher->failure);
        pt_fetcher_stop(fetcher);
        return;
    }
    *range = (struct pt_fetched_range){file,
                                       offset,
                                       end,
                                       range->bytes,
                                       PT_RANGE_QUEUED,
                                       purpose == PT_FOR_WINDOW,
                                       .is_repeat = purpose == PT_FOR_PEEK &&
                                                    file->blocks.digests[offset / fetcher->block_size] &&
                                                    !pt_block_is_expected(&file->blocks, offset)};
    struct pt_range_slot *place = file->ranges.items + index;
    memmove(place + 1, place, (file->ranges.count - 1 - index) * sizeof *place);
    place->range = range;
    TAILQ_INSERT_TAIL(range->is_in_window ? &fetcher->window : &fetcher->others, range, by_use);
    TAILQ_INSERT_TAIL(&fetcher->queue, range, by_turn);
    fetcher->window_bytes += range->is_in_window ? end - offset : 0;
    fetcher->held_bytes += end - offset;
    fetcher->queue_length++;
    wake_a_thread(fetcher);
}

uint64_t pt_provide_range(struct pt_remote_file *file, uint64_t offset, uint64_t limit,
                          enum pt_fetch_purpose purpose)
{
    struct pt_fetcher *fetcher = file->fetcher;
    struct pt_fetched_range *range = pt_range_at(file, offset);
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
    end = PT_MIN(end, offset + (purpose == PT_FOR_WINDOW ? PT_FETCH_RANGE_BYTES : GUESS_RANGE_BYTES));
    end =
        pt_blocks_run_end(&file->blocks, offset, PT_MIN(end, pt_round_up(limit, fetcher->block_size)), false);
    add_range(file, offset, end, purpose);
    return end;
}

void pt_wait_for_range(struct pt_fetcher *fetcher, struct pt_fetched_range *range)
{
    if (range->state == PT_RANGE_QUEUED) {
        TAILQ_REMOVE(&fetcher->queue, range, by_turn);
        TAILQ_INSERT_HEAD(&fetcher->queue, range, by_turn);
    }
    range->waiters++;
    while (range->state != PT_RANGE_READY && !fetcher->stopped)
        pthread_cond_wait(&fetcher->fetched, &fetcher->lock);
    range->waiters--;
}

void pt_drop_queued_ranges(struct pt_fetcher *fetcher)
{
    for (struct pt_fetched_range *range = TAILQ_FIRST(&fetcher->queue), *next = NULL; range; range = next) {
        next = TAILQ_NEXT(range, by_turn);
        if (range->waiters)
            continue;
        TAILQ_REMOVE(&fetcher->queue, range, by_turn);
        fetcher->queue_length--;
        drop(fetcher, range);
    }
}
