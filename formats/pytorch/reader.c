/* torch.save's files as a kind of checkpoint. */
#include <inttypes.h>

#include "base/archive/kind.h"
#include "base/archive/zip_record.h"
#include "formats/checkpoint/conventions/conventions.h"
#include "formats/files/companions.h"
#include "formats/pytorch/pytorch.h"

/* Tensors may share bytes, and a stride of 0 makes any number of elements from one. */
enum { MOST_EXPANSION = 16 };
#define FREE_EXPANSION_BYTES (64 * PT_MIB)

static bool recognises(const struct pt_file_ends *ends)
{
    return pt_is_torch_zip(ends) || pt_is_torch_legacy(ends);
}

/* A file that was chosen by its name may be any zip, as one that was zipped again is. */
static bool read_either_form(struct pt_torch_file *torch)
{
    const struct pt_file *file = torch->file;
    struct pt_file_ends ends;
    if (!pt_read_file_ends(file, &ends, torch->findings))
        return false;
    if (pt_is_torch_legacy(&ends))
        return pt_read_torch_legacy(torch);
    if (memcmp(ends.head, PT_ZIP_RECORD_MAGIC, 4) == 0)
        return pt_read_torch_zip(torch);
    const struct pt_archive_kind *archive = NULL;
    if (!pt_find_archive_kind(file, &archive, torch->findings))
        return false;
    if (archive && archive->form == PT_ARCHIVE_TAR)
        return pt_fail_advised(torch->findings, PT_UNSUPPORTED_FORMAT, "Load it in torch, and save it again.",
                               file->name, NULL, "is a tar archive, as the first format of torch.save was");
    if (ends.head[0] == 0x80 && ends.head[1] >= 2 && ends.head[1] <= 5 && ends.head[2] != 0x8A &&
        file->size > 2)
        return pt_fail(torch->findings, PT_UNSUPPORTED_FORMAT, file->name, NULL,
                       "is a pickle that torch.save did not write");
    return pt_check_format(file, &pt_pytorch_format, torch->findings);
}

static bool check_expansion(const struct pt_torch_file *torch, size_t first)
{
    const struct pt_pack *pack = torch->pack;
    uint64_t most = MOST_EXPANSION * torch->file->size + FREE_EXPANSION_BYTES;
    uint64_t bytes = 0;
    for (size_t i = first; i < pack->tensors.count; i++) {
        bytes += pt_tensor_bytes(&pack->tensors.items[i]);
        if (bytes > most)
            return pt_fail(torch->findings, PT_LIMIT_EXCEEDED, torch->file->name, pack->tensors.items[i].name,
                           "is a view with which the file's %" PRIu64
                           " bytes would expand to more than %" PRIu64,
                           torch->file->size, most);
    }
    return true;
}

/* An index counts a shared storage once. */
static bool add_sizes(const struct pt_torch_file *torch, size_t first, struct pt_checkpoint_totals *totals)
{
    struct pt_pack *pack = torch->pack;
    uint64_t stored = 0;
    for (size_t i = 0, count = 0; i < torch->pickle.storages.count; i += count) {
        struct pt_storage *const *mentions =
            pt_find_storage(torch, torch->pickle.storages.items[i]->key, &count);
        bool holds_weights = false;
        for (size_t each = 0; each < count; each++)
            holds_weights |= mentions[each]->holds_weights;
        stored += (*mentions)->size;
        totals->by_shapes += holds_weights ? (*mentions)->size : 0;
    }
    totals->by_offsets = totals->by_shapes; /* each storage was held against its place */
    totals->described += torch->described_size;
    totals->on_disk += torch->file->size;
    uint64_t in_segments = 0;
    for (size_t i = first; i < pack->map.segments.count; i++)
        in_segments +=
            pack->map.segments.items[i].is_view ? 0 : pt_segment_bytes(&pack->map.segments.items[i]);
    return pt_pack_add_overhead(pack, "headers", torch->described_size - stored) &&
           pt_pack_add_overhead(pack, "other storage", stored - in_segments);
}

static bool read_file(struct pt_pack *pack, uint32_t index, const struct pt_source *source,
                      struct pt_checkpoint_totals *totals)
{
    const struct pt_file *file = &pack->map.files.items[index];
    struct pt_torch_file torch = {pack, pack->findings, file, index,
                                  .pickle = {file->name, .arena.findings = pack->findings}};
    size_t first = pack->tensors.count;
    bool ok = read_either_form(&torch) && pt_add_state_dict(&torch, source ? source->state_dict : NULL) &&
              check_expansion(&torch, first) && pt_mark_views(pack, first) &&
              add_sizes(&torch, first, totals);
    /* Their sizes may be any, and the pack is measured even if it has errors. */
    if (!ok)
        pack->tensors.count = pack->map.segments.count = first;
    pt_file_expect_nothing(file);
    pt_pickle_free(&torch.pickle);
    return ok;
}

static bool is_index(const char *name)
{
    return strstr(name, ".bin.index.") && pt_ends_with(name, ".json");
}

static const struct pt_checkpoint_kind kind = {{"pytorch_model", ".bin", PT_PICKLED_FILE_NAME,
                                                PT_PICKLED_FILE_NAME ".index.json", "diffusion_", is_index},
                                               .read_file = read_file};

static bool is_indexed(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    return pt_is_later_slice(folder, name) || pt_checkpoint_is_indexed(&kind.naming, folder, name, arena);
}

/* Loaders take a single file before an index, and that before shards without one. */
static bool is_outranked(const struct pt_folder *folder, enum pt_rank rank, struct pt_arena *arena)
{
    for (size_t i = 0; i < folder->entries.count; i++) {
        const char *name = folder->entries.items[i].name;
        const char *usual = pt_as_model_name(&kind.naming, name);
        if ((pt_equal(usual, kind.naming.single) || pt_equal(usual, kind.naming.index)) &&
            pt_checkpoint_standing(&kind.naming, folder, name, arena).rank > rank)
            return true;
    }
    return false;
}

static enum pt_rank rank_of(const struct pt_folder *folder, const char *name,
                            struct pt_standing as_checkpoint, struct pt_arena *arena)
{
    if (pt_companion_kind(name) == PT_COMPANION_TRAINING && !pt_is_named_as_slice(folder, name))
        return 0;
    if (pt_equal(name, PT_PICKLED_ADAPTER_WEIGHTS) &&
        pt_folder_look(folder, PT_ADAPTER_WEIGHTS).kind != PT_ENTRY_FILE)
        return PT_RANK_EXTRA;
    /* Many repositories keep the index of shards that they have replaced. */
    bool is_stale = is_index(name) && as_checkpoint.bytes == 0;
    return as_checkpoint.rank >= PT_RANK_USUAL_PARTS && !is_stale &&
                   !is_outranked(folder, as_checkpoint.rank, arena)
               ? PT_RANK_USUAL_PICKLE
               : PT_RANK_OTHER_PICKLE;
}

static struct pt_standing standing(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    struct pt_standing as_checkpoint = pt_checkpoint_standing(&kind.naming, folder, name, arena);
    return (struct pt_standing){rank_of(folder, name, as_checkpoint, arena), as_checkpoint.bytes};
}

/* A head or a trainer's statistics may be all that has arrived of a model. */
static void check_is_the_model(struct pt_pack *pack, const struct pt_source *source)
{
    if (source->is_guessed && !source->state_dict && pack->family && pt_findings_ok(pack->findings) &&
        standing(source->folder, source->file, &pack->arena).rank == PT_RANK_OTHER_PICKLE &&
        !pack->family_rules && !pt_has_layers(pack))
        pt_report_advised(pack->findings, PT_NOT_A_PACK,
                          "Download the model's weights. If this file is the model, choose it with --select.",
                          source->file, NULL, "has no layer of the %s that config.json describes",
                          pack->family);
}

static void read_pack(struct pt_pack *pack, struct pt_source *source)
{
    pt_check_slice_name(source->folder, source->file, pack->findings);
    if (!pt_findings_ok(pack->findings))
        return;
    pt_read_checkpoint(pack, source, &kind);
    pack->format = pt_pytorch_format.name; /* whatever its convention */
    pt_witness_count(pt_add_fact(pack, "members_with_crc"), "zip directories", pack->checksums.count);
    /* A convention may have joined segments, and a name that went may have held the embedding's bytes. */
    if (pack->by_name && pt_drop_tied_names(pack) && pt_mark_views(pack, 0))
        pt_check_slice_shapes(pack);
    if (pack->by_name)
        check_is_the_model(pack, source);
}

static bool read_lone_file(struct pt_pack *pack, const struct pt_file *file)
{
    return pt_read_lone_checkpoint(pack, file, &kind);
}

const struct pt_format pt_pytorch_format = {
    .name = "pytorch",
    .recognises = recognises,
    .has_name = pt_is_torch_name,
    .is_index = is_index,
    .is_indexed = is_indexed,
    .standing = standing,
    .has_state_dicts = true,
    .read = read_pack,
    .read_lone_file = read_lone_file,
    .is_checkpoint = true,
    .knows_quantisation = pt_is_known_method,
    .check_import = pt_check_container_reading,
    .check_loadable = pt_check_names_load,
};
