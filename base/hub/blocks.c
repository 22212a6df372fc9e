#include "base/hub/blocks.h"

#include <fcntl.h>

#include "base/bytes.h"
#include "base/hash.h"

/* The output may lie on the same disk. */
#define ROOM_LEFT_FREE (256 * PT_MIB)
#define PAGE_BYTES (4 * PT_KIB)
#define MOST_EXPECTED ((1U << 31) - 1)

struct pt_block_state {
    unsigned expected : 31; /* bytes, counted once for each read */
    unsigned is_spooled : 1;
};

bool pt_blocks_init(struct pt_blocks *blocks, uint64_t file_size, uint64_t block_size,
                    struct pt_block_spool *spool, struct pt_findings *findings)
{
    size_t count = pt_divide_up(file_size, block_size);
    *blocks = (struct pt_blocks){file_size,
                                 block_size,
                                 spool,
                                 spool->file.size,
                                 pt_alloc(findings, count, sizeof *blocks->digests),
                                 pt_alloc(findings, count, sizeof *blocks->states),
                                 0};
    spool->file.size += pt_round_up(file_size, PT_MAX(block_size, PAGE_BYTES));
    return blocks->digests && blocks->states;
}

void pt_blocks_free(struct pt_blocks *blocks)
{
    free(blocks->digests);
    free(blocks->states);
}

bool pt_blocks_agree(struct pt_blocks *blocks, uint64_t *offset, const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += blocks->block_size, *offset += blocks->block_size) {
        uint64_t digest = pt_hash(bytes + at, PT_MIN(size - at, blocks->block_size)).low | 1;
        uint64_t *first = &blocks->digests[*offset / blocks->block_size];
        if (*first && *first != digest)
            return false;
        *first = digest;
    }
    return true;
}

bool pt_block_is_expected(const struct pt_blocks *blocks, uint64_t offset)
{
    return blocks->states[offset / blocks->block_size].expected > 0;
}

/* The end of the block with that byte, or `end` if that comes first. */
static uint64_t end_within(const struct pt_blocks *blocks, uint64_t at, uint64_t end)
{
    return PT_MIN(end, (at / blocks->block_size + 1) * blocks->block_size);
}

void pt_blocks_expect(struct pt_blocks *blocks, uint64_t offset, uint64_t size)
{
    for (uint64_t at = offset, next = 0; at < offset + size; at = next) {
        struct pt_block_state *state = &blocks->states[at / blocks->block_size];
        next = end_within(blocks, at, offset + size);
        state->expected = PT_MIN(state->expected + (next - at), MOST_EXPECTED) & MOST_EXPECTED;
    }
}

/* A disk gives back whole pages, so smaller blocks go with the last of their page. */
static void unspool(struct pt_blocks *blocks, size_t index)
{
    if (!blocks->states[index].is_spooled)
        return;
    blocks->states[index].is_spooled = false;
    uint64_t size = PT_MAX(blocks->block_size, PAGE_BYTES);
    uint64_t start = index * blocks->block_size / size * size;
    uint64_t end = PT_MIN(start + size, blocks->file_size);
    if (pt_blocks_run_end(blocks, start, end, false) == end)
        fallocate(blocks->spool->file.sink.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)(blocks->spool_start + start), (off_t)size);
}

void pt_blocks_count_read(struct pt_blocks *blocks, uint64_t offset, uint64_t size)
{
    for (uint64_t at = offset, next = 0; at < offset + size; at = next) {
        struct pt_block_state *state = &blocks->states[at / blocks->block_size];
        next = end_within(blocks, at, offset + size);
        if (!state->expected)
            continue;
        state->expected = (state->expected - PT_MIN(next - at, (uint64_t)state->expected)) & MOST_EXPECTED;
        if (!state->expected)
            unspool(blocks, at / blocks->block_size);
    }
}

void pt_blocks_forget(struct pt_blocks *blocks, bool keep_expected)
{
    for (size_t i = 0; i * blocks->block_size < blocks->file_size; i++) {
        struct pt_block_state *state = &blocks->states[i];
        if (state->expected ? keep_expected : !state->is_spooled)
            continue;
        unspool(blocks, i);
        state->expected = 0;
    }
}

static bool write_spool(struct pt_blocks *blocks, uint64_t offset, const uint8_t *bytes, size_t size,
                        struct pt_findings *findings)
{
    struct pt_block_spool *spool = blocks->spool;
    struct pt_findings ignored = PT_FINDINGS_INIT;
    spool->arena.findings = &ignored;
    bool ok = pt_spool_check_room(&spool->file, size + ROOM_LEFT_FREE, &spool->arena) &&
              pt_sink_write(&spool->file.sink, blocks->spool_start + offset, bytes, size, &ignored);
    spool->arena.findings = NULL;
    blocks->lost_bytes += ok ? 0 : size;
    if (!ok && blocks->lost_bytes > 2 * blocks->file_size)
        pt_report_advised(findings, PT_NO_SPACE,
                          "Set TMPDIR to a folder with room for the largest tensor and 256 MiB more, or "
                          "download the model.",
                          NULL, NULL, "fetched bytes that are needed again cannot be kept: %s",
                          ignored.first->message);
    pt_findings_free(&ignored);
    return ok;
}

void pt_blocks_evict(struct pt_blocks *blocks, uint64_t offset, const uint8_t *bytes, size_t size, bool all,
                     struct pt_findings *findings)
{
    struct pt_block_state *states = &blocks->states[offset / blocks->block_size];
    size_t count = pt_divide_up(size, blocks->block_size);
    for (size_t first = 0, end = 0; first < count; first = end + 1) {
        for (end = first; end < count && (all || states[end].expected);)
            end++;
        uint64_t start = first * blocks->block_size;
        if (end == first || !write_spool(blocks, offset + start, bytes + start,
                                         PT_MIN(end * blocks->block_size, size) - start, findings))
            continue;
        for (size_t i = first; i < end; i++) {
            states[i].is_spooled = true;
            blocks->spool->spare_bytes += states[i].expected ? 0 : blocks->block_size;
        }
    }
}

uint64_t pt_blocks_run_end(const struct pt_blocks *blocks, uint64_t offset, uint64_t limit, bool are_spooled)
{
    while (offset < limit && blocks->states[offset / blocks->block_size].is_spooled == are_spooled)
        offset = end_within(blocks, offset, limit);
    return offset;
}

bool pt_blocks_read_spool(const struct pt_blocks *blocks, uint64_t offset, void *bytes, size_t size,
                          struct pt_findings *findings)
{
    const struct pt_sink *sink = &blocks->spool->file.sink;
    return pt_file_read(
        &(struct pt_file){sink->name, blocks->file_size, sink->fd, .start = blocks->spool_start}, offset,
        bytes, size, findings);
}
