/* Reading all of a container back: the source's files from its planes and residue. */
#include <inttypes.h>
#include <stdatomic.h>

#include "formats/container/residue.h"
#include "formats/rows/digests.h"

struct restore {
    const struct pt_pack *pack;
    const struct pt_sink *sinks;
    struct pt_digester digester;
    const struct pt_tensor *_Atomic not_inverse; /* one whose rebuilt bytes unpack to other planes */
};

static bool check_padding(const struct pt_pack *pack)
{
    const struct pt_file *file = &pack->map.files.items[0];
    bool ok = true;
    for (size_t i = 0; i < pack->container->padding.count; i++) {
        struct pt_range range = pack->container->padding.items[i];
        uint8_t bytes[PT_PAGE_BYTES];
        if (!pt_file_read(file, range.offset, bytes, range.size, pack->findings))
            return false;
        if (!pt_all_zero(bytes, range.size))
            ok = pt_fail(pack->findings, PT_DIGEST_MISMATCH, file->name, NULL,
                         "the padding at byte %" PRIu64 " is damaged: it is not all zeros", range.offset);
    }
    return ok;
}

bool pt_container_check_rest(const struct pt_pack *pack, const struct pt_run *run)
{
    bool ok = check_padding(pack);
    ok &= pt_patches_read(pack, NULL, NULL);
    return pt_residue_read(pack, &pack->container->residue, run, NULL, NULL) && ok;
}

static struct pt_digest digest_planes(const struct pt_slab *slab)
{
    struct pt_digest sum = {0};
    for (const struct pt_piece *piece = slab->pieces; piece < slab->pieces + slab->segment->tensor_count;
         piece++) {
        for (unsigned i = 0; i < piece->plane_count; i++)
            pt_digest_add(&sum, pt_hash(piece->planes[i].bytes, piece->planes[i].size));
    }
    return sum;
}

static bool restore_slab(void *context, const struct pt_slab *slab)
{
    struct restore *restore = context;
    if (!pt_slab_load_planes(slab, restore->pack) || !pt_digester_add(&restore->digester, slab))
        return false;
    const struct pt_layout_ops *layout = pt_layout_ops(slab->segment->layout);
    if (layout->repack) {
        struct pt_digest read = digest_planes(slab);
        layout->repack(slab, slab->parts);
        layout->unpack(slab);
        if (!pt_digest_equal(read, digest_planes(slab)))
            atomic_store(&restore->not_inverse, slab->pieces[0].tensor);
    }
    return slab->segment->is_view || pt_slab_store(slab, restore->sinks, restore->pack->findings);
}

static bool restore_patch(void *context, struct pt_range range, const uint8_t *bytes)
{
    const struct restore *restore = context;
    return pt_sink_write(&restore->sinks[range.file], range.offset, bytes, range.size,
                         restore->pack->findings);
}

bool pt_container_restore(const struct pt_pack *pack, const struct pt_run *run, const struct pt_sink *sinks)
{
    const struct pt_container *container = pack->container;
    struct restore restore = {.pack = pack, .sinks = sinks};
    const struct pt_file_map *source = &container->source;
    if (pt_digester_init(&restore.digester, pack) &&
        pt_walk(pack, run,
                (struct pt_walk){source->segments.items, source->segments.count, restore_slab,
                                 .context = &restore})) {
        for (size_t i = 0; i < pack->tensors.count; i++)
            pt_digests_match(pack, &pack->tensors.items[i], restore.digester.planes,
                             container->plane_digests);
        const struct pt_tensor *odd = atomic_load(&restore.not_inverse);
        if (odd && pt_findings_ok(pack->findings))
            pt_report(pack->findings, PT_ROUND_TRIP_MISMATCH, pt_pack_file_of(pack, odd), odd->name,
                      "matches its digest, but the bytes rebuilt from it do not unpack to it");
        check_padding(pack);
        pt_patches_read(pack, restore_patch, &restore);
        pt_residue_write(pack, run, 0, source->files.count, sinks);
    }
    pt_digester_free(&restore.digester);
    /* The header and the manifest were checked in one read, and parsed in another. */
    pt_file_check_unchanged(&pack->map.files.items[0], pack->findings);
    return pt_findings_ok(pack->findings);
}
