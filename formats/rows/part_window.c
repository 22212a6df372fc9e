#include "formats/rows/part_window.h"

/* A part that slabs cross by columns is rebuilt whole for each window, so its window is wide. */
#define WIDE_WINDOW_BYTES (32 * PT_MIB)

static bool read_bytes(const struct pt_part_window *window)
{
    const struct pt_pack *pack = window->pack;
    for (uint64_t done = 0; done < window->size;) {
        uint64_t at = window->start + done;
        struct pt_range range = pt_segment_range(window->segment, window->part, at,
                                                 window->segment->parts[window->part].size - at);
        uint64_t end = range.offset + range.size;
        range.size = PT_MIN(range.size, window->size - done);
        if (!pt_file_peek(&pack->map.files.items[range.file], range.offset, window->bytes + done, range.size,
                          end, pack->findings))
            return false;
        done += range.size;
    }
    return true;
}

static void take_from_slab(const struct pt_part_window *window, const struct pt_slab *slab)
{
    const struct pt_part_steps *steps = &slab->stepping.parts[window->part];
    uint64_t held = slab->part_sizes[window->part] / steps->runs;
    for (uint64_t run = 0; run < steps->runs; run++) {
        uint64_t start = run * steps->run_bytes + slab->first_step * steps->bytes;
        uint64_t from = PT_MAX(start, window->start);
        uint64_t end = PT_MIN(start + held, window->start + window->size);
        if (from < end)
            memcpy(window->bytes + (from - window->start),
                   slab->parts[window->part] + run * held + (from - start), end - from);
    }
}

static bool rebuild_bytes(const struct pt_part_window *window, const struct pt_stepping *stepping)
{
    const struct pt_part_steps *steps = &stepping->parts[window->part];
    uint64_t first = 0;
    uint64_t end = steps->bytes ? stepping->count : 1;
    if (steps->bytes && steps->runs == 1) {
        first = window->start / steps->bytes / stepping->per_slab * stepping->per_slab;
        end = pt_divide_up(window->start + window->size, steps->bytes);
    }
    struct pt_slab slab = {0};
    bool ok = true;
    for (uint64_t step = first; ok && step < end; step += stepping->per_slab) {
        ok = pt_slab_aim(&slab, window->pack, window->segment, stepping, step) &&
             pt_slab_rebuild(&slab, window->pack);
        if (ok)
            take_from_slab(window, &slab);
    }
    pt_slab_free(&slab);
    return ok;
}

static bool move_to(struct pt_part_window *window, uint64_t at)
{
    const struct pt_pack *pack = window->pack;
    uint64_t part_size = window->segment->parts[window->part].size;
    struct pt_stepping stepping;
    pt_plan_segment(pack, window->segment, &stepping);
    bool by_columns = pack->container && stepping.parts[window->part].runs > 1;
    uint64_t width = PT_MIN(part_size, by_columns ? WIDE_WINDOW_BYTES : PT_SLAB_BYTES);
    if (!window->bytes)
        window->bytes = pt_alloc(pack->findings, width, 1);
    window->start = at / width * width;
    window->size = PT_MIN(width, part_size - window->start);
    bool ok = window->bytes && pt_run_progress(window->run, at, part_size, pack->findings) &&
              (pack->container ? rebuild_bytes(window, &stepping) : read_bytes(window));
    window->size = ok ? window->size : 0;
    return ok;
}

const uint8_t *pt_part_window_at(struct pt_part_window *window, uint64_t at, uint64_t *size)
{
    if ((at < window->start || at >= window->start + window->size) && !move_to(window, at))
        return NULL;
    *size = PT_MIN(*size, window->start + window->size - at);
    return window->bytes + (at - window->start);
}
