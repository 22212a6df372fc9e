/* A walk over fetched files, whose threads do not keep in step. */
#include <semaphore.h>
#include <stdatomic.h>

#include "formats/rows/walk.h"
#include "pipeline/open/open_pack.h"
#include "tests/pipeline/open/remote.h"

/* Together they are more than the fetcher keeps in memory. */
enum { TENSORS = 16, ROWS = 1100, COLUMNS = 900, TENSOR_BYTES = 4 * ROWS * COLUMNS };

struct race {
    struct pt_pack pack;
    const struct pt_segment *first;
    _Atomic uint64_t loaded;
    sem_t all_are_loaded;
    uint8_t bytes[TENSOR_BYTES];
};

static bool load(void *context, const struct pt_slab *slab)
{
    struct race *race = context;
    bool ok = pt_slab_load(slab, &race->pack);
    uint64_t loaded = atomic_fetch_add(&race->loaded, slab->part_sizes[0]) + slab->part_sizes[0];
    if (loaded == (uint64_t)TENSORS * TENSOR_BYTES || !ok)
        sem_post(&race->all_are_loaded);
    return ok;
}

static bool take_first(void *context, const struct pt_segment *segment, void *scratch, uint64_t *bytes)
{
    struct race *race = context;
    (void)scratch;
    *bytes = 0;
    if (race->first)
        return false;
    race->first = segment;
    return true;
}

static bool read_it_last(void *context, void *scratch)
{
    struct race *race = context;
    struct pt_range range = race->first->parts[0];
    (void)scratch;
    return sem_wait(&race->all_are_loaded) == 0 &&
           pt_file_peek(&race->pack.map.files.items[range.file], range.offset, race->bytes, range.size,
                        range.offset + range.size, race->pack.findings);
}

TEST(a_prelude_that_falls_behind_fetches_nothing_again)
{
    static struct race race;
    struct model model = {0};
    for (unsigned i = 0; i < TENSORS; i++)
        add_tensor(&model, text("t%02u", i), "F32", SHAPE(ROWS, COLUMNS));
    write_pack("pack", &model, 1);
    start_hub();
    hub_publish(REPOSITORY, "pack", "");
    struct pt_findings findings = PT_FINDINGS_INIT;
    expect(sem_init(&race.all_are_loaded, 0, 0) == 0);
    expect(pt_open_pack(&race.pack, REMOTE, (struct pt_open_options){0}, &findings));
    expect(pt_walk(&race.pack, &(struct pt_run){.threads = 2},
                   (struct pt_walk){race.pack.map.segments.items, TENSORS, load, &race, .loads_slabs = true,
                                    .prelude = {&race, 0, take_first, read_it_last}}));
    expect(memcmp(race.bytes, read_file("pack/" WEIGHTS).data + race.first->parts[0].offset, TENSOR_BYTES) ==
           0);
    pt_pack_free(&race.pack);
    pt_findings_free(&findings);
    expect(hub_fetched(WEIGHTS) < file_size("pack/" WEIGHTS) + TENSOR_BYTES / 4);
}

RUN(CASE(a_prelude_that_falls_behind_fetches_nothing_again))
