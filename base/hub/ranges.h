/* The fetcher's state, and the life of a range: it is queued, fetched by one of the connections, read, and
 * evicted. fetcher.c decides which ranges there should be. The caller of each function holds the fetcher's
 * lock. */
#ifndef PT_BASE_HUB_RANGES_H
#define PT_BASE_HUB_RANGES_H

#include <sys/queue.h>

#include "base/bytes.h"
#include "base/hub/blocks.h"
#include "base/hub/request.h"

/* Expected reads are fetched up to a window ahead, a range at a time. With 50 ms to the server, the window
 * bounds the rate at about 600 MB/s. */
#define PT_FETCH_WINDOW_BYTES (32 * PT_MIB)
#define PT_FETCH_RANGE_BYTES (2 * PT_MIB)
/* How far to fetch ahead of a read that was not expected, or of a peek. Memory holds the window, and this
 * much for each of up to 16 such readers. */
#define PT_FETCH_GUESS_BYTES (6 * PT_MIB)
enum { PT_MAX_CONNECTIONS = 20 };

/* Whole blocks of one file, in memory or on their way there. */
struct pt_fetched_range {
    struct pt_remote_file *file;
    uint64_t offset, end;
    uint8_t *bytes;
    enum { PT_RANGE_QUEUED, PT_RANGE_FETCHING, PT_RANGE_READY } state;
    bool is_in_window; /* it is expected, and no read has reached it yet */
    bool is_repeat;    /* it was fetched before, for a reader that has come back to it */
    unsigned waiters;
    TAILQ_ENTRY(pt_fetched_range) by_use; /* in `window` or in `others` */
    TAILQ_ENTRY(pt_fetched_range) by_turn;
};

TAILQ_HEAD(pt_fetched_ranges, pt_fetched_range);

struct pt_range_slot {
    struct pt_fetched_range *range;
};

struct pt_remote_file {
    struct pt_fetcher *fetcher;
    struct pt_remote_file *next;
    struct pt_hub_address address;
    struct pt_blocks blocks;
    PT_LIST(struct pt_range_slot) ranges; /* by offset */
    uint64_t run_start, run_end;          /* of the latest reads that followed each other, unexpected */
};

struct pt_expectation {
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

    PT_LIST(struct pt_expectation) expected;
    size_t next_expected; /* those before it have their ranges */
    bool expects;

    struct pt_fetched_ranges window; /* in the order in which they are expected */
    struct pt_fetched_ranges others; /* the longest unused first */
    struct pt_fetched_ranges queue;  /* what a reader waits for comes first */
    uint64_t window_bytes, held_bytes;
    unsigned readers, most_readers; /* that may ask for more than they read */

    pthread_t threads[PT_MAX_CONNECTIONS];
    size_t thread_count, busy_count, queue_length;
};

enum pt_fetch_purpose { PT_FOR_WINDOW, PT_FOR_READ, PT_FOR_PEEK };

/* Sees to it that the byte at `offset` is there or will come, with those up to `limit` that lie or can be
 * fetched with it. Returns where they end. */
uint64_t pt_provide_range(struct pt_remote_file *file, uint64_t offset, uint64_t limit,
                          enum pt_fetch_purpose purpose);
/* NULL if no range has that byte. */
struct pt_fetched_range *pt_range_at(const struct pt_remote_file *file, uint64_t offset);
/* Until it is ready, or the fetcher has stopped. */
void pt_wait_for_range(struct pt_fetcher *fetcher, struct pt_fetched_range *range);
/* Those that no reader waits for. The window must be empty. */
void pt_drop_queued_ranges(struct pt_fetcher *fetcher);
/* Takes NULL too. */
void pt_free_range(struct pt_fetched_range *range);

void pt_fetcher_stop(struct pt_fetcher *fetcher);
/* Those become its failure, unless it has stopped already. */
void pt_fetcher_stop_with(struct pt_fetcher *fetcher, const struct pt_findings *faults);

#endif
