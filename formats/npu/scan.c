#include "formats/npu/scan.h"

#include "base/bytes.h"
#include "geometry/npu_block.h"

#define WINDOW_BYTES (1024 * PT_MIB)
#define PIECE_BYTES (8 * PT_MIB)
enum {
    CHUNK_BYTES = 256 << 10,
    SPAN_BYTES = 256,
    ENOUGH_ANCHORS = 96,
    ENOUGH_MARKERS = 4,
    MOST_MARKERS = 8192,
    LEAST_ANCHORS = 6,
    LEAST_BALLOTS = 4,
};

typedef uint32_t words4 __attribute__((vector_size(16)));

struct scanner {
    struct pt_npu_scan *scan;
    struct pt_findings *findings;
    uint32_t anchor_word; /* epsilon and two zero bytes; the marker word once no more anchors are wanted */
    uint64_t least_words;
    struct pt_marker_run run;
};

/* Nearly every span has neither word, and this says so at the speed of the cache. */
static bool span_may_match(const uint8_t *span, uint32_t anchor_word)
{
    words4 hits = {0};
    for (size_t at = 0; at < SPAN_BYTES; at += sizeof hits) {
        words4 words;
        memcpy(&words, span + at, sizeof words);
        hits |= (words4)(words == anchor_word) | (words4)(words == PT_NPU_MARKER_WORD);
    }
    return hits[0] | hits[1] | hits[2] | hits[3];
}

static bool end_run(struct scanner *scanner)
{
    struct pt_marker_run run = scanner->run;
    scanner->run = (struct pt_marker_run){0};
    if (run.words < scanner->least_words || scanner->scan->markers.count == MOST_MARKERS)
        return true;
    return PT_PUSH(&scanner->scan->markers, scanner->findings, run);
}

static bool take_word(struct scanner *scanner, const uint8_t *bytes, uint64_t offset, uint64_t file_size)
{
    uint64_t word = pt_load_le(bytes, 4);
    if (word == PT_NPU_MARKER_WORD) {
        if (offset != scanner->run.offset + 4 * scanner->run.words && !end_run(scanner))
            return false;
        if (scanner->run.words++ == 0)
            scanner->run.offset = offset;
        return true;
    }
    /* Zero points can spell epsilon, but never at a multiple of 4 with all 62 zeros after it. */
    if (word != scanner->anchor_word || offset + PT_NPU_HEADER_BYTES > file_size ||
        !pt_all_zero(bytes + 4, PT_NPU_HEADER_BYTES - 4))
        return true;
    return PT_PUSH(&scanner->scan->anchors, scanner->findings, offset);
}

static bool scan_chunk(struct scanner *scanner, const struct pt_file *file, uint64_t start, uint8_t *chunk)
{
    /* A header that starts in this chunk may end in the next. */
    size_t size = PT_MIN(file->size - start, (uint64_t)CHUNK_BYTES + PT_NPU_HEADER_BYTES);
    memset(chunk + size, 0, CHUNK_BYTES + PT_NPU_HEADER_BYTES - size);
    bool ok = pt_file_read(file, start, chunk, size, scanner->findings);
    for (size_t span = 0; ok && span < PT_MIN(size, (size_t)CHUNK_BYTES); span += SPAN_BYTES) {
        if (!span_may_match(chunk + span, scanner->anchor_word))
            continue;
        for (size_t at = span; ok && at < span + SPAN_BYTES; at += 4)
            ok = take_word(scanner, chunk + at, start + at, file->size);
    }
    bool run_goes_on = scanner->run.offset + 4 * scanner->run.words == start + CHUNK_BYTES;
    return ok && (run_goes_on || end_run(scanner));
}

bool pt_npu_scan(struct pt_npu_scan *scan, const struct pt_file *file, uint64_t end, uint16_t epsilon,
                 uint64_t least_words, struct pt_findings *findings)
{
    *scan = (struct pt_npu_scan){0};
    struct scanner scanner = {scan, findings, epsilon ? epsilon : PT_NPU_MARKER_WORD, least_words, {0}};
    uint8_t *chunk = pt_alloc(findings, 1, CHUNK_BYTES + PT_NPU_HEADER_BYTES);
    bool ok = chunk != NULL;
    for (uint64_t start = 0; ok && start < PT_MIN(end, file->size); start += CHUNK_BYTES) {
        bool in_window = start < WINDOW_BYTES;
        if (!in_window || (start % PIECE_BYTES == 0 && scan->anchors.count >= ENOUGH_ANCHORS))
            scanner.anchor_word = PT_NPU_MARKER_WORD;
        bool wants_anchors = scanner.anchor_word != PT_NPU_MARKER_WORD;
        /* One marker gives no spacing, so the search for a second goes on past the window. */
        bool wants_markers = in_window ? scan->markers.count < ENOUGH_MARKERS : scan->markers.count == 1;
        if (!wants_anchors && !wants_markers && scanner.run.words == 0)
            break;
        if (wants_anchors)
            scan->anchors_end = PT_MIN(start + CHUNK_BYTES, file->size);
        ok = scan_chunk(&scanner, file, start, chunk);
    }
    free(chunk);
    return ok && end_run(&scanner);
}

void pt_npu_scan_free(struct pt_npu_scan *scan)
{
    free(scan->anchors.items);
    free(scan->markers.items);
}

int pt_compare_offsets(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static size_t run_length(const uint64_t *sorted, size_t first, size_t count)
{
    size_t end = first;
    while (end < count && sorted[end] == sorted[first])
        end++;
    return end - first;
}

/* Counts the ballots and frees them. */
static struct pt_poll count_ballots(uint64_t *ballots, size_t count)
{
    struct pt_poll poll = {.ballots = ballots ? count : 0};
    pt_sort(ballots, poll.ballots, sizeof *ballots, pt_compare_offsets);
    for (size_t first = 0, votes = 0; first < poll.ballots; first += votes) {
        votes = run_length(ballots, first, count);
        if (votes > poll.votes) {
            poll.votes = votes;
            poll.distance = ballots[first];
        }
    }
    free(ballots);
    return poll;
}

struct pt_poll pt_poll_markers(const struct pt_npu_scan *scan, struct pt_findings *findings)
{
    size_t count = scan->markers.count ? scan->markers.count - 1 : 0;
    uint64_t *ballots = pt_alloc(findings, count, sizeof *ballots);
    for (size_t i = 0; ballots && i < count; i++)
        ballots[i] = scan->markers.items[i + 1].offset - scan->markers.items[i].offset;
    struct pt_poll poll = count_ballots(ballots, count);
    poll.won = 2 * poll.votes > poll.ballots;
    return poll;
}

struct pt_poll pt_poll_anchors(const struct pt_npu_scan *scan, const unsigned *lags,
                               struct pt_findings *findings)
{
    struct pt_poll best = {0};
    for (; *lags && scan->anchors.count >= PT_MAX((size_t)LEAST_ANCHORS, (size_t)*lags + LEAST_BALLOTS);
         lags++) {
        size_t count = scan->anchors.count - *lags;
        uint64_t *ballots = pt_alloc(findings, count, sizeof *ballots);
        for (size_t i = 0; ballots && i < count; i++)
            ballots[i] = scan->anchors.items[i + *lags] - scan->anchors.items[i];
        struct pt_poll poll = count_ballots(ballots, count);
        poll.lag = *lags;
        poll.won = poll.ballots && 3 * poll.votes >= 2 * poll.ballots;
        if (poll.won && 5 * poll.votes >= 4 * poll.ballots)
            return poll;
        if (!best.won && (best.ballots == 0 || poll.votes * best.ballots > best.votes * poll.ballots))
            best = poll;
    }
    return best;
}

struct pt_residues pt_count_residues(const struct pt_npu_scan *scan, uint64_t stride, uint64_t most_blocks,
                                     struct pt_findings *findings)
{
    struct pt_residues residues = {.blocks = PT_MIN(scan->anchors_end / stride, most_blocks)};
    uint64_t *offsets = pt_alloc(findings, scan->anchors.count, sizeof *offsets);
    size_t count = 0;
    for (; offsets && count < scan->anchors.count && scan->anchors.items[count] < residues.blocks * stride;
         count++)
        offsets[count] = scan->anchors.items[count] % stride;
    pt_sort(offsets, count, sizeof *offsets, pt_compare_offsets);
    for (size_t first = 0, blocks = 0; first < count; first += blocks) {
        blocks = run_length(offsets, first, count);
        if (2 * blocks <= residues.blocks) {
            residues.strays += blocks;
        } else if (residues.recurring++ < PT_COUNT(residues.first)) {
            residues.first[residues.recurring - 1] = offsets[first];
        }
    }
    free(offsets);
    return residues;
}
