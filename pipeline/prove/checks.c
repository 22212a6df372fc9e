#include "pipeline/prove/checks.h"

#include <math.h>

/* The sample is whole chunks: the first, the last, and one seeded chunk of each stratum. It depends on the
 * tensor's size alone. */
enum {
    CHUNK = PT_MAX_BLOCK_ELEMENTS,
    LEAST_STRATA = 16,
    LONGEST_STRATUM = 4096, /* chunks */
    LEAST_TILED_STRATA = 2, /* a tiled tensor's chunks are its tiles, which are 64 times as large */
    BATCH = 8 * CHUNK,
    BUFFER = PT_TILE_VALUES,
};

static void keep_first(struct pt_difference *kept, struct pt_difference other)
{
    if (other.found && (!kept->found || other.element < kept->element))
        *kept = other;
}

void pt_observations_merge(struct pt_observations *into, const struct pt_observations *from)
{
    into->compared += from->compared;
    into->nonfinite += from->nonfinite;
    into->huge += from->huge;
    into->nonzero |= from->nonzero;
    into->nan |= from->nan;
    into->plus_infinity |= from->plus_infinity;
    into->ordinary |= from->ordinary;
    into->steps += from->steps;
    into->padding_bytes += from->padding_bytes;
    into->codes.distance += from->codes.distance;
    into->codes.zero_correlation += from->codes.zero_correlation;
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
    const struct pt_layout_ops *layout = pt_layout_ops(slab->segment->layout);
    uint64_t at =
        layout->find_unstable && !seen->bytes_differ ? layout->find_unstable(slab, decoders) : UINT64_MAX;
    if (at >= slab->part_sizes[0])
        return;
    seen->bytes_differ = true;
    seen->differing_file = slab->segment->parts[0].file;
    seen->differing_offset = pt_slab_file_offset(slab, 0, at);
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

/* Compares the tensor's elements [first, end), as far as the piece has them. */
static void compare(const struct pt_piece *piece, const struct pt_reference_job *job,
                    const struct pt_decoders *decoders, uint64_t first, uint64_t end,
                    struct pt_observations *seen)
{
    float fast[BUFFER];
    float reference[BUFFER];
    size_t batch = pt_decode_grain(piece->tensor, BATCH);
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
    uint64_t size = pt_decode_grain(piece->tensor, CHUNK);
    uint64_t least_strata = size == CHUNK ? LEAST_STRATA : LEAST_TILED_STRATA;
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
    bool suspect = pt_value_codec(piece->tensor)->may_be_nonfinite(piece, decoders);
    float values[BUFFER];
    /* Ordinary weights end this after the first chunk. */
    for (uint64_t at = 0, count = 0; at < piece->count && (suspect || !seen->nonzero); at += count) {
        count = PT_MIN(piece->count - at, pt_decode_grain(piece->tensor, at ? BATCH : CHUNK));
        pt_piece_decode(piece, decoders, at, count, values);
        unsigned nonfinite = 0;
        unsigned nonzero = 0;
        unsigned beyond = 0;
        for (size_t i = 0; i < count; i++) {
            nonfinite += !(fabsf(values[i]) < INFINITY);
            beyond += !(fabsf(values[i]) < PT_HUGE_MAGNITUDE);
            nonzero += values[i] != 0;
        }
        for (size_t i = 0; nonfinite && i < count; i++) {
            seen->nan |= isnan(values[i]) != 0;
            seen->plus_infinity |= values[i] == INFINITY;
        }
        seen->nonfinite += nonfinite;
        seen->huge += beyond - nonfinite;
        seen->ordinary |= nonzero > nonfinite;
        seen->nonzero |= nonzero > 0;
    }
}

void pt_check_codes(const struct pt_pack *pack, const struct pt_slab *slab, unsigned piece_index,
                    struct pt_observations *seen)
{
    const struct pt_piece *piece = &slab->pieces[piece_index];
    const struct pt_value_codec *codec = pt_value_codec(piece->tensor);
    /* No more rows than a slab that was not widened has, so that the finding does not depend on a GPU. */
    struct pt_stepping usual;
    if (piece->first == 0 && codec->measure_codes && pt_plan_segment(pack, slab->segment, &usual))
        seen->codes =
            codec->measure_codes(piece, PT_MIN(piece->count, usual.per_slab * usual.elements[piece_index]));
}
