#include "pipeline/prove/checks.h"

#include <math.h>

#include "base/correlation.h"

/* The sample is whole chunks: the first, the last, and one seeded chunk of each stratum. It depends on the
 * tensor's size alone. */
enum {
    CHUNK = PT_MAX_BLOCK_ELEMENTS,
    LEAST_STRATA = 16,
    LONGEST_STRATUM = 4096,   /* chunks */
    LEAST_TRELLIS_STRATA = 2, /* its chunks are its blocks, which are 64 times as large */
    BATCH = 8 * CHUNK,
    BUFFER = PT_TRELLIS_BLOCK,
};

static size_t grain_of(const struct pt_tensor *tensor, size_t usual)
{
    return tensor->codec == PT_CODEC_TRELLIS ? PT_TRELLIS_BLOCK : usual;
}

static void keep_first(struct pt_difference *kept, struct pt_difference other)
{
    if (other.found && (!kept->found || other.element < kept->element))
        *kept = other;
}

void pt_observations_merge(struct pt_observations *into, const struct pt_observations *from)
{
    into->compared += from->compared;
    into->nonfinite += from->nonfinite;
    into->nonzero |= from->nonzero;
    into->nan |= from->nan;
    into->plus_infinity |= from->plus_infinity;
    into->ordinary |= from->ordinary;
    into->steps += from->steps;
    into->padding_bytes += from->padding_bytes;
    into->code_distance += from->code_distance;
    into->zero_correlation += from->zero_correlation;
    keep_first(&into->value, from->value);
    keep_first(&into->device, from->device);
    keep_first(&into->unsteady, from->unsteady);
    if (from->bytes_differ && (!into->bytes_differ || from->differing_offset < into->differing_offset)) {
        into->bytes_differ = true;
        into->differing_file = from->differing_file;
        into->differing_offset = from->differing_offset;
    }
}

void pt_check_round_trip(const struct pt_slab *slab, struct pt_observations *seen)
{
    const struct pt_layout_ops *layout = pt_layout_ops(slab->segment->layout);
    if (!layout->repack)
        return;
    layout->repack(slab, slab->repacked);
    for (unsigned part = 0; part < slab->segment->part_count; part++) {
        if (memcmp(slab->parts[part], slab->repacked[part], slab->part_sizes[part]) == 0)
            continue;
        for (uint64_t at = 0; at < slab->part_sizes[part]; at++) {
            uint8_t difference = slab->parts[part][at] ^ slab->repacked[part][at];
            if (difference == 0)
                continue;
            if (layout->padding_bits && (difference & ~layout->padding_bits(slab, part, at)) == 0) {
                seen->padding_bytes++;
                continue;
            }
            seen->bytes_differ = true;
            seen->differing_file = slab->segment->parts[part].file;
            seen->differing_offset = pt_slab_file_offset(slab, part, at);
            return;
        }
    }
    seen->steps = slab->steps;
}

void pt_check_states(const struct pt_slab *slab, const struct pt_decoders *decoders,
                     struct pt_observations *seen)
{
    if (slab->segment->layout != PT_LAYOUT_EXL3)
        return;
    unsigned rate = slab->pieces[0].tensor->trellis.rate;
    for (uint64_t at = 0; at < slab->part_sizes[0] && !seen->bytes_differ; at += 2 * (uint64_t)rate) {
        uint16_t states[256];
        uint8_t tile[256];
        decoders->trellis_states(slab->parts[0] + at, rate, states);
        if (decoders->trellis_pack(states, rate, tile) &&
            memcmp(tile, slab->parts[0] + at, 2 * (size_t)rate) == 0)
            continue;
        seen->bytes_differ = true;
        seen->differing_file = slab->segment->parts[0].file;
        seen->differing_offset = pt_slab_file_offset(slab, 0, at);
    }
}

static bool same_bits(float a, float b)
{
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

struct pt_difference pt_find_difference(const float *values, const float *expected, uint64_t first,
                                        size_t count)
{
    if (memcmp((const void *)values, (const void *)expected, count * sizeof *values) == 0)
        return (struct pt_difference){0};
    for (size_t i = 0; i < count; i++) {
        if (!same_bits(values[i], expected[i]))
            return (struct pt_difference){true, values[i], expected[i], first + i};
    }
    return (struct pt_difference){0};
}

uint64_t pt_count_weights(const struct pt_tensor *tensor, uint64_t first, uint64_t count)
{
    if (tensor->codec != PT_CODEC_TRELLIS)
        return count;
    uint64_t weights = 0;
    for (uint64_t at = first; at < first + count; at += PT_TRELLIS_BLOCK)
        weights += pt_trellis_block_elements(tensor, at / PT_TRELLIS_BLOCK);
    return weights;
}

/* Compares the tensor's elements [first, end), as far as the piece has them. */
static void compare(const struct pt_piece *piece, const struct pt_reference_job *job,
                    const struct pt_decoders *decoders, uint64_t first, uint64_t end,
                    struct pt_observations *seen)
{
    float fast[BUFFER];
    float reference[BUFFER];
    size_t batch = grain_of(piece->tensor, BATCH);
    end = PT_MIN(end, piece->first + piece->count);
    for (uint64_t at = PT_MAX(first, piece->first); at < end; at += batch) {
        size_t count = PT_MIN(end - at, batch);
        pt_piece_decode(piece, decoders, at - piece->first, count, fast);
        pt_reference_decode(job, at - piece->first, count, reference);
        seen->compared += pt_count_weights(piece->tensor, at, count);
        keep_first(&seen->value, pt_find_difference(fast, reference, at, count));
    }
}

/* The finaliser of SplitMix64. */
static uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
    x = (x ^ x >> 27) * 0x94D049BB133111EBU;
    return x ^ x >> 31;
}

void pt_check_values(const struct pt_slab *slab, unsigned piece_index, const struct pt_run *run,
                     struct pt_observations *seen)
{
    const struct pt_piece *piece = &slab->pieces[piece_index];
    struct pt_reference_job job;
    pt_layout_ops(slab->segment->layout)->describe(slab, piece_index, &job);
    uint64_t end = piece->first + piece->count;
    uint64_t size = grain_of(piece->tensor, CHUNK);
    uint64_t least_strata = size == CHUNK ? LEAST_STRATA : LEAST_TRELLIS_STRATA;
    uint64_t chunks = pt_divide_up(pt_tensor_extent(piece->tensor), size);
    if (run->compare_all || chunks <= least_strata) {
        compare(piece, &job, run->decoders, piece->first, end, seen);
        return;
    }

    compare(piece, &job, run->decoders, 0, size, seen);
    compare(piece, &job, run->decoders, (chunks - 1) * size, end, seen);
    uint64_t stratum = PT_MIN(chunks / least_strata, (uint64_t)LONGEST_STRATUM);
    for (uint64_t start = piece->first / size / stratum * stratum; start * size < end; start += stratum) {
        uint64_t chunk = start + scramble(scramble(chunks) + start) % stratum;
        if (chunk > 0 && chunk < chunks - 1)
            compare(piece, &job, run->decoders, chunk * size, (chunk + 1) * size, seen);
    }
}

void pt_check_sanity(const struct pt_piece *piece, const struct pt_decoders *decoders,
                     struct pt_observations *seen)
{
    bool suspect = pt_piece_may_be_nonfinite(piece, decoders);
    float values[BUFFER];
    /* Ordinary weights end this after the first chunk. */
    for (uint64_t at = 0, count = 0; at < piece->count && (suspect || !seen->nonzero); at += count) {
        count = PT_MIN(piece->count - at, grain_of(piece->tensor, at ? BATCH : CHUNK));
        pt_piece_decode(piece, decoders, at, count, values);
        unsigned nonfinite = 0;
        unsigned nonzero = 0;
        for (size_t i = 0; i < count; i++) {
            nonfinite += !(fabsf(values[i]) < INFINITY);
            nonzero += values[i] != 0;
        }
        for (size_t i = 0; nonfinite && i < count; i++) {
            seen->nan |= isnan(values[i]) != 0;
            seen->plus_infinity |= values[i] == INFINITY;
        }
        seen->nonfinite += nonfinite;
        seen->ordinary |= nonzero > nonfinite;
        seen->nonzero |= nonzero > 0;
    }
}

void pt_check_codes(const struct pt_pack *pack, const struct pt_slab *slab, unsigned piece_index,
                    struct pt_observations *seen)
{
    const struct pt_piece *piece = &slab->pieces[piece_index];
    enum { MOST_ROWS = 64, MOST_COLUMNS = 1024, LEAST_GROUPS = 64 };
    if (!pt_is_plain_4_bit(piece->tensor) || piece->tensor->affine.group % 2 != 0 || piece->first != 0)
        return;
    struct pt_planes planes = pt_tensor_planes(piece->tensor);
    size_t columns = pt_tensor_row_length(piece->tensor);
    size_t group = piece->tensor->affine.group;
    size_t groups = PT_MIN(columns, PT_MAX((size_t)MOST_COLUMNS, group)) / group;
    /* No more rows than a slab that was not widened has, so that the finding does not depend on a GPU. */
    struct pt_stepping usual;
    pt_plan_segment(pack, slab->segment, &usual);
    uint64_t rows = PT_MIN(piece->count, usual.per_slab * usual.elements[piece_index]) / columns;
    struct pt_correlation zeros_and_means = {0};
    uint64_t distance = 0;
    for (size_t row = 0; row < PT_MIN(rows, (uint64_t)MOST_ROWS); row++) {
        const uint8_t *codes =
            piece->planes[PT_PLANE_CODES].bytes + row * planes.items[PT_PLANE_CODES].block_bytes;
        const uint8_t *zeros =
            piece->planes[PT_PLANE_ZEROS].bytes + row * planes.items[PT_PLANE_ZEROS].block_bytes;
        for (size_t index = 0; index < groups; index++, codes += group / 2) {
            unsigned sum = 0;
            unsigned apart = 0;
            for (size_t i = 0; i < group / 2; i++) {
                sum += (codes[i] & 15U) + (codes[i] >> 4);
                apart +=
                    (unsigned)(abs((codes[i] & 15) - zeros[index]) + abs((codes[i] >> 4) - zeros[index]));
            }
            distance += apart;
            pt_correlation_add(&zeros_and_means, zeros[index], (double)sum / (double)group);
        }
    }
    if (zeros_and_means.count < LEAST_GROUPS)
        return;
    seen->code_distance = (float)((double)distance / (zeros_and_means.count * (double)group));
    /* Zero points that hardly vary, as symmetric ones do not, have nothing to follow the codes with. */
    double r = pt_correlation_r(&zeros_and_means);
    if (pt_correlation_x_variance(&zeros_and_means) > 0.25 && isfinite(r))
        seen->zero_correlation = (float)r;
}
