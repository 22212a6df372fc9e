#include "pipeline/prove/zero_runs.h"

#include <inttypes.h>

#include "formats/rows/part_window.h"
#include "pipeline/prove/sanity.h"

enum {
    SHORTEST_RUN = 4096,
    LONG_RUN = 65536,
    PROBE_BYTES = 64,
    PROBE_SPACING = SHORTEST_RUN / 2,
    PADDING_SPACING = 32,
    TILE_PADDING = 256,
    SLACK = 7,        /* the weights beside a run may begin or end with zero bytes */
    LONGEST_GAP = 64, /* the padding between two tensors */
};

/* Whether the run of zeros around `*at` is too short to matter, or is padding. Moves `*at` to its end. The
 * bytes [start, end) lie together in the file. */
static bool is_harmless(const struct pt_slab *slab, unsigned part, uint64_t start, uint64_t end, uint64_t *at)
{
    const struct pt_layout_ops *layout = pt_layout_ops(slab->segment->layout);
    const uint8_t *bytes = slab->parts[part];
    uint64_t first = *at;
    while (first > start && bytes[first - 1] == 0)
        first--;
    while (end - *at >= PROBE_BYTES && pt_all_zero(bytes + *at, PROBE_BYTES))
        *at += PROBE_BYTES;
    while (*at < end && bytes[*at] == 0)
        ++*at;
    if (first > start && *at < end && *at - first < SHORTEST_RUN)
        return true;
    bool is_padding = layout->padding_bits && *at - first > 2 * (uint64_t)SLACK;
    for (uint64_t each = first + SLACK; is_padding && each < *at - SLACK; each += PADDING_SPACING)
        is_padding = layout->padding_bits(slab, part, each) == 0xFF;
    return is_padding;
}

static bool probe(const struct pt_slab *slab, unsigned part, uint64_t start, uint64_t end)
{
    uint64_t size = PT_MIN(end - start, (uint64_t)PROBE_BYTES);
    for (uint64_t next = start, at = start; at + size < end || next == start; next = at + PROBE_SPACING) {
        at = PT_MIN(next, end - size);
        if (pt_all_zero(slab->parts[part] + at, size) && !is_harmless(slab, part, start, end, &at))
            return true;
    }
    return false;
}

uint8_t pt_probe_for_zeros(const struct pt_slab *slab)
{
    unsigned suspects = 0;
    for (unsigned part = 0; part < slab->segment->part_count; part++) {
        /* The slab has a stretch of each of the part's runs, and those lie apart in the file. */
        uint64_t size = slab->part_sizes[part];
        uint64_t stretch = size ? size / slab->stepping.parts[part].runs : 0;
        for (uint64_t start = 0; stretch && start < size && !(suspects >> part); start += stretch)
            suspects |= (unsigned)probe(slab, part, start, start + stretch) << part;
    }
    return (uint8_t)suspects;
}

struct zeros {
    struct pt_range range;
    const struct pt_tensor *tensor;
    unsigned parts;    /* that it touches */
    bool ragged;       /* an end of it ignores the rows */
    bool has_matrix;   /* a whole one */
    bool worth_a_word; /* a long stretch of a matrix that is no vocabulary */
};

struct screen {
    const struct pt_pack *pack;
    const struct pt_run *run;
    const struct pt_origin_check *origin;
    uint64_t *found;
    PT_LIST(struct zeros) at_ends; /* of parts; they may go on in the next */
};

struct scan {
    struct screen *screen;
    const struct pt_tensor *tensor;
    struct pt_part_window window;
    uint64_t size;
    uint64_t row_bytes; /* 0 if it has no rows */
    uint64_t judged;    /* how much of the part an end may be ragged in */
    struct zeros worst; /* of the runs that lie inside it */
    bool failed;
};

/* The fewest last axes that make a row of some length, so that a convolution's kernel is none. */
static uint64_t count_rows(const struct pt_tensor *tensor)
{
    enum { SHORTEST_ROW = 32 };
    if (tensor->shape.rank < 2 || tensor->elements == 0)
        return 1;
    uint64_t length = pt_tensor_row_length(tensor);
    for (unsigned axis = tensor->shape.rank - 2; !tensor->transposed && axis > 0 && length < SHORTEST_ROW;)
        length *= tensor->shape.dims[axis--];
    return tensor->elements / length;
}

static void find_rows(struct scan *scan)
{
    const struct pt_segment *segment = scan->window.segment;
    struct pt_stepping stepping;
    pt_plan_segment(scan->screen->pack, segment, &stepping);
    const struct pt_part_steps *steps = &stepping.parts[scan->window.part];
    uint64_t rows = count_rows(scan->tensor);
    uint64_t whole = segment->layout == PT_LAYOUT_JOINED ? pt_segment_bytes(segment) : scan->size;
    scan->judged = scan->size;
    if (steps->runs > 1) {
        scan->row_bytes = steps->run_bytes;
    } else if (pt_layout_ops(segment->layout)->steps_are_tiles) {
        scan->row_bytes = steps->bytes;
        if (rows % (stepping.elements[0] / pt_tensor_row_length(scan->tensor)) != 0)
            scan->judged -= steps->bytes; /* rows of padding end the last tile */
    } else if (rows > 2 && whole % rows == 0) {
        scan->row_bytes = whole / rows;
    }
}

struct census {
    uint64_t nonzero;
    bool has_gap; /* four zero bytes together, which dense weights hardly ever have */
};

static struct census take_census(struct scan *scan, uint64_t at, uint64_t end)
{
    struct census census = {0};
    unsigned zeros = 0;
    for (uint64_t size = end - at; at < end && !scan->failed; at += size, size = end - at) {
        const uint8_t *bytes = pt_part_window_at(&scan->window, at, &size);
        scan->failed = !bytes;
        for (uint64_t i = 0; bytes && i < size; i++) {
            census.nonzero += bytes[i] != 0;
            zeros = bytes[i] ? 0 : zeros + 1;
            census.has_gap |= zeros >= 4;
        }
    }
    return census;
}

/* Whether ordinary weights lie right beside an end of a run, within `room` bytes. A row that pruning left
 * nearly empty has long runs too, but only a lone weight beside them. */
static bool is_abrupt(struct scan *scan, uint64_t edge, uint64_t room, bool is_start)
{
    enum { WIDTH = 256, ENOUGH = 32, FEWEST = 5 };
    uint64_t width = PT_MIN(room, (uint64_t)WIDTH);
    uint64_t count =
        take_census(scan, is_start ? edge - width : edge, is_start ? edge : edge + width).nonzero;
    return count >= FEWEST && count >= PT_MIN(width / 3, (uint64_t)ENOUGH);
}

static bool is_near_multiple(uint64_t value, uint64_t unit)
{
    return (value + SLACK) % unit <= 2 * (uint64_t)SLACK;
}

/* The parts of a fused or pruned vector are multiples of 32 elements, and a bias is padded with its
 * vocabulary.
 */
static bool cuts_a_vector(struct scan *scan, uint64_t start, uint64_t end)
{
    const struct pt_type_info *type = pt_type_info(scan->tensor->type);
    if (scan->window.part > 0 || (pt_is_unquantised(scan->tensor) && type->type_class == PT_CLASS_INTEGER) ||
        (end == scan->size && strstr(scan->tensor->name, "bias")))
        return false;
    uint64_t unit = 32 * (uint64_t)type->block_bytes;
    return (!is_near_multiple(start, unit) && is_abrupt(scan, start, start, true)) ||
           (!is_near_multiple(end, unit) && is_abrupt(scan, end, scan->size - end, false));
}

/* A few zero bytes prove nothing, unless the row has none elsewhere. */
static bool row_has_weights(struct scan *scan, uint64_t row_start, uint64_t first_column, uint64_t end_column)
{
    uint64_t enough = PT_MAX(PT_MIN(scan->row_bytes / 4, (uint64_t)128), (uint64_t)8);
    if (end_column - first_column >= enough)
        return take_census(scan, row_start + first_column, row_start + end_column).nonzero >= enough;
    return !take_census(scan, row_start, row_start + scan->row_bytes).has_gap;
}

/* Whether the rows above and below the run both have weights in these columns. */
static bool others_have_weights(struct scan *scan, uint64_t start, uint64_t end, uint64_t first_column,
                                uint64_t end_column)
{
    uint64_t row = scan->row_bytes;
    uint64_t above = start / row * row;
    uint64_t below = pt_round_up(end, row);
    return end_column - first_column > SLACK &&
           (above == 0 || row_has_weights(scan, above - row, first_column, end_column)) &&
           (below + row > scan->size || row_has_weights(scan, below, first_column, end_column));
}

/* A table of sines and cosines starts with half a row of zeros. */
static bool is_inside_row(const struct scan *scan, uint64_t edge)
{
    uint64_t column = edge % scan->row_bytes;
    return edge < scan->judged && column > 0 &&
           (column + SLACK < scan->row_bytes / 2 || column > scan->row_bytes / 2 + SLACK);
}

static bool is_ragged(struct scan *scan, uint64_t start, uint64_t end)
{
    uint64_t row = scan->row_bytes;
    if (!row)
        return cuts_a_vector(scan, start, end);
    uint64_t first = start % row;
    uint64_t last = end % row;
    bool in_one_row = start / row == end / row;
    /* A row that is not decoded may be a tile, whose padding starts at a round place and fills it. */
    if (!pt_tensor_is_decodable(scan->tensor) && is_near_multiple(first, TILE_PADDING) &&
        is_near_multiple(end, row))
        return false;
    return (is_inside_row(scan, start) && is_abrupt(scan, start, first, true) &&
            others_have_weights(scan, start, end, first, in_one_row ? last : row)) ||
           (is_inside_row(scan, end) && is_abrupt(scan, end, PT_MIN(row - last, scan->size - end), false) &&
            others_have_weights(scan, start, end, in_one_row ? first : 0, last));
}

static bool is_vocabulary(const struct pt_tensor *tensor)
{
    static const char *const words[] = {"embed", "embd", "wte", "lm_head"};
    for (size_t i = 0; i < PT_COUNT(words); i++) {
        if (strstr(tensor->name, words[i]))
            return true;
    }
    return pt_is_one_of(tensor->name,
                        (const char *[]){"output.weight", "head.weight", "shared.weight", NULL});
}

/* Zeros that keep to rows by chance are still a download's if they fill its chunks, or most of a file. */
static bool is_damage(const struct screen *screen, const struct zeros *zeros)
{
    struct pt_range range = zeros->range;
    uint64_t file_size = pt_source_map(screen->pack)->files.items[range.file].size;
    uint64_t end = range.offset + range.size;
    if (zeros->ragged || range.size < LONG_RUN)
        return zeros->ragged && range.size >= SHORTEST_RUN;
    return (is_near_multiple(range.offset, LONG_RUN) &&
            (end == file_size || is_near_multiple(end, LONG_RUN))) ||
           (zeros->parts > 2 && zeros->has_matrix && range.size > file_size / 2);
}

static void report(const struct screen *screen, const struct zeros *zeros)
{
    const struct pt_pack *pack = screen->pack;
    const char *file = pt_source_map(pack)->files.items[zeros->range.file].name;
    bool damage = is_damage(screen, zeros);
    if (!damage && (!zeros->worth_a_word || pt_origin_vouches(screen->origin, file) == PT_VOUCHED))
        return;
    ++*screen->found;
    pt_report_in_full(
        pack->findings, PT_ZERO_RUN, damage ? PT_EXCUSE_NONE : PT_EXCUSE_STRUCTURAL, NULL, file,
        zeros->tensor->name, "has %" PRIu64 " zero bytes in a row, from byte %" PRIu64 " of the file%s, %s",
        zeros->range.size, zeros->range.offset, zeros->parts > 1 ? " and on into its neighbours" : "",
        damage ? "as a download leaves them" : "as pruning or padding leaves them");
}

static void end_run(struct scan *scan, uint64_t start, uint64_t end)
{
    bool at_an_end = start == 0 || end == scan->size;
    bool is_whole = end - start == scan->size;
    if (end - start < (at_an_end ? 1 : SHORTEST_RUN))
        return;
    bool is_weights = scan->window.part == 0 && pt_is_matrix_of_weights(scan->tensor);
    struct zeros zeros = {pt_segment_range(scan->window.segment, scan->window.part, start, 1), scan->tensor,
                          1, .ragged = is_ragged(scan, start, end), .has_matrix = is_weights && is_whole};
    zeros.range.size = end - start;
    /* A matrix of nothing but zeros has its own warning, and a vocabulary's unused rows need none. */
    zeros.worth_a_word = is_weights && !is_whole && end - start >= LONG_RUN &&
                         (!is_vocabulary(scan->tensor) || end - start > scan->size / 2 + SLACK);
    if (at_an_end) {
        scan->failed |= !PT_PUSH(&scan->screen->at_ends, scan->screen->pack->findings, zeros);
        return;
    }
    bool damage = is_damage(scan->screen, &zeros);
    bool was_damage = scan->worst.tensor && is_damage(scan->screen, &scan->worst);
    if (damage != was_damage ? damage : zeros.range.size > scan->worst.range.size)
        scan->worst = zeros;
}

/* A run that lies within one stretch is too short to matter. */
static bool scan_part(struct screen *screen, const struct pt_segment *segment, unsigned part)
{
    struct scan scan = {screen,
                        &screen->pack->tensors.items[segment->first_tensor],
                        {screen->pack, screen->run, segment, part, NULL, 0, 0},
                        .size = segment->parts[part].size};
    find_rows(&scan);
    uint64_t start = 0;
    for (uint64_t at = 0, size = 0; at < scan.size && !scan.failed; at += size) {
        size = SHORTEST_RUN;
        const uint8_t *bytes = pt_part_window_at(&scan.window, at, &size);
        scan.failed = !bytes;
        if (!bytes || pt_all_zero(bytes, size))
            continue;
        uint64_t first = 0;
        uint64_t end = size;
        while (first + sizeof(uint64_t) <= size && pt_load_le(bytes + first, sizeof(uint64_t)) == 0)
            first += sizeof(uint64_t);
        while (bytes[first] == 0)
            first++;
        while (end >= sizeof(uint64_t) && pt_load_le(bytes + end - sizeof(uint64_t), sizeof(uint64_t)) == 0)
            end -= sizeof(uint64_t);
        while (bytes[end - 1] == 0)
            end--;
        end_run(&scan, start, at + first);
        start = at + end;
    }
    end_run(&scan, start, scan.size);
    if (scan.worst.tensor && !scan.failed)
        report(screen, &scan.worst);
    free(scan.window.bytes);
    return !scan.failed;
}

static int compare_places(const void *left, const void *right)
{
    const struct pt_range *a = &((const struct zeros *)left)->range;
    const struct pt_range *b = &((const struct zeros *)right)->range;
    return a->file != b->file ? (a->file > b->file) - (a->file < b->file)
                              : (a->offset > b->offset) - (a->offset < b->offset);
}

/* Joins the runs that go on from one tensor into the next. */
static void report_joined(struct screen *screen)
{
    const struct zeros *items = screen->at_ends.items;
    pt_sort(screen->at_ends.items, screen->at_ends.count, sizeof *items, compare_places);
    for (size_t i = 0; i < screen->at_ends.count;) {
        struct zeros joined = items[i++];
        for (; i < screen->at_ends.count && items[i].range.file == joined.range.file &&
               items[i].range.offset <= joined.range.offset + joined.range.size + LONGEST_GAP;
             i++) {
            if (joined.range.size <= SLACK)
                joined.tensor = items[i].tensor;
            joined.range.size = items[i].range.offset + items[i].range.size - joined.range.offset;
            joined.parts++;
            joined.ragged |= items[i].ragged;
            joined.has_matrix |= items[i].has_matrix;
            joined.worth_a_word |= items[i].worth_a_word;
        }
        report(screen, &joined);
    }
}

struct prober {
    const struct pt_pack *pack;
    pthread_mutex_t lock;
    uint8_t *suspects;
};

static bool probe_rebuilt(void *context, const struct pt_slab *slab)
{
    struct prober *prober = context;
    if (slab->segment->layout == PT_LAYOUT_VERBATIM)
        return true; /* its planes were probed, and are its parts */
    if (!pt_slab_rebuild(slab, prober->pack))
        return false;
    uint8_t suspects = pt_probe_for_zeros(slab);
    pthread_mutex_lock(&prober->lock);
    prober->suspects[slab->segment->first_tensor] |= suspects;
    pthread_mutex_unlock(&prober->lock);
    return true;
}

bool pt_check_zero_runs(const struct pt_pack *pack, const struct pt_run *run, uint8_t *suspects,
                        const struct pt_origin_check *origin, uint64_t *found)
{
    const struct pt_segment *segments = pt_source_map(pack)->segments.items;
    size_t count = pt_source_map(pack)->segments.count;
    struct prober prober = {pack, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct screen screen = {pack, run, .origin = origin};
    prober.suspects = suspects;
    screen.found = found;
    bool is_relaid = false;
    for (size_t i = 0; i < count; i++)
        is_relaid |= segments[i].layout != PT_LAYOUT_VERBATIM;
    bool ok = !pack->container || !is_relaid ||
              pt_walk(pack, run, (struct pt_walk){segments, count, probe_rebuilt, .context = &prober});
    for (size_t i = 0; i < count; i++) {
        for (unsigned part = 0; ok && !segments[i].is_view && part < segments[i].part_count; part++) {
            if (suspects[segments[i].first_tensor] >> part & 1 && segments[i].parts[part].size > 0)
                ok = scan_part(&screen, &segments[i], part);
        }
    }
    if (ok)
        report_joined(&screen);
    free(screen.at_ends.items);
    return ok;
}
