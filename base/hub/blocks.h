/* What is remembered of a fetched file, block by block.
 *
 * The file's SHA-256 covers one fetch of each byte. So each block's first fetch leaves a digest, which every
 * other fetch must have: whatever was used is then what was hashed.
 *
 * A block that must leave memory while a read of it is still expected waits in the spool. */
#ifndef PT_BASE_HUB_BLOCKS_H
#define PT_BASE_HUB_BLOCKS_H

#include "base/spool.h"

/* One for all files of a repository. Start it as {.file.sink.fd = -1}. */
struct pt_block_spool {
    struct pt_spool file; /* each file has a range of it, which is a hole except where blocks wait */
    struct pt_arena arena;
    uint64_t spare_bytes; /* that wait though no read is expected */
};

struct pt_blocks {
    uint64_t file_size, block_size;
    struct pt_block_spool *spool;
    uint64_t spool_start;
    uint64_t *digests; /* 0 until the block is fetched */
    struct pt_block_state *states;
    uint64_t lost_bytes; /* that found no room in the spool */
};

bool pt_blocks_init(struct pt_blocks *blocks, uint64_t file_size, uint64_t block_size,
                    struct pt_block_spool *spool, struct pt_findings *findings);
void pt_blocks_free(struct pt_blocks *blocks);

/* For whole blocks. False, with the first that differs in `offset`, if any was fetched before with other
 * bytes. */
bool pt_blocks_agree(struct pt_blocks *blocks, uint64_t *offset, const uint8_t *bytes, size_t size);

/* Of the block with that byte. */
bool pt_block_is_expected(const struct pt_blocks *blocks, uint64_t offset);
void pt_blocks_expect(struct pt_blocks *blocks, uint64_t offset, uint64_t size);
/* Counts a read against those that are expected. */
void pt_blocks_count_read(struct pt_blocks *blocks, uint64_t offset, uint64_t size);
/* Empties the file's part of the spool, but for the blocks that are expected if `keep_expected`. */
void pt_blocks_forget(struct pt_blocks *blocks, bool keep_expected);

/* Whole blocks leave memory. Those that are expected go to the spool, or with `all` every one. What finds no
 * room there is dropped, to be fetched again; once that comes to twice the file, it is a fault. */
void pt_blocks_evict(struct pt_blocks *blocks, uint64_t offset, const uint8_t *bytes, size_t size, bool all,
                     struct pt_findings *findings);
/* Where the run of blocks from `offset` that are all in the spool, or all not, ends; at most `limit`. */
uint64_t pt_blocks_run_end(const struct pt_blocks *blocks, uint64_t offset, uint64_t limit, bool are_spooled);
bool pt_blocks_read_spool(const struct pt_blocks *blocks, uint64_t offset, void *bytes, size_t size,
                          struct pt_findings *findings);

#endif
