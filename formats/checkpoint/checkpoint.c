#include "formats/checkpoint/checkpoint.h"

#include <inttypes.h>

#include "formats/checkpoint/conventions/conventions.h"
#include "formats/files/companions.h"
#include "geometry/model.h"
#include "geometry/padding.h"

struct totals {
    struct pt_checkpoint_totals sums;
    pt_name_list unread;
    pt_name_list empty; /* those of the unread that an index lists and that have no bytes */
};

bool pt_check_name_length(const char *file, const char *tensor, struct pt_findings *findings)
{
    return strlen(tensor) <= PT_MAX_NAME_BYTES ||
           pt_fail(findings, PT_LIMIT_EXCEEDED, file, NULL,
                   "the tensor name that starts %.40s is longer than %d bytes", tensor, PT_MAX_NAME_BYTES);
}

bool pt_add_stored_tensor(struct pt_pack *pack, const struct pt_tensor *tensor, struct pt_range range)
{
    /* The limit is on tensors, not on headers: a container's entries have longer names. */
    pt_check_name_length(pack->map.files.items[range.file].name, tensor->name, pack->findings);
    struct pt_segment segment = {.part_count = 1, .tensor_count = 1, .parts = &range};
    return pt_pack_add_tensor(pack, tensor) && pt_pack_add_segment(pack, &pack->map, segment);
}

static bool read_shard(struct pt_pack *pack, const struct pt_source *source,
                       const struct pt_checkpoint_kind *kind, const struct pt_shards *shards,
                       const char *name, struct totals *totals)
{
    struct pt_entry entry = pt_folder_look(source->folder, name);
    if (shards->index.name && entry.kind == PT_ENTRY_FILE && entry.size == 0) {
        pack->incomplete = true;
        return pt_add_name(&totals->unread, name, pack->findings) &&
               (!pt_need_file(source->folder, name, "", &pack->arena) ||
                pt_add_name(&totals->empty, name, pack->findings));
    }
    uint32_t file = 0;
    if (pt_need_file(source->folder, name, shards->why_needed, &pack->arena) &&
        pt_pack_open_file(pack, source->folder, name, &file) &&
        kind->read_file(pack, file, source, &totals->sums))
        return true;
    pack->incomplete = true;
    return pt_add_name(&totals->unread, name, pack->findings);
}

/* An empty shard has no header to say what it lacks, but the index does. */
static void report_empty(struct pt_pack *pack, const struct pt_index *index, const char *name,
                         const struct totals *totals)
{
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < index->entries.count; i++) {
        if (pt_equal(index->entries.items[i].file, name) && count++ == 0)
            first = index->entries.items[i].tensor;
    }
    const char *expected = "";
    if (index->has_total_size && index->total_size > totals->sums.by_offsets)
        expected = pt_arena_format(&pack->arena, ", and %" PRIu64 " bytes of data in %s",
                                   index->total_size - totals->sums.by_offsets,
                                   totals->unread.count == 1 ? "all" : "all the shards that cannot be read");
    pt_report(pack->findings, PT_TRUNCATED, name, first,
              "is the first that is cut: the file has 0 bytes, but the index lists %zu tensor%s in it%s",
              count, pt_plural(count), expected ? expected : "");
}

/* Each disagreement behind these sums has been reported with its own file and tensor. */
static void add_facts(struct pt_pack *pack, const struct pt_index *index, const struct totals *totals)
{
    struct pt_fact *count = pt_add_fact(pack, "stored_tensor_count");
    if (index->name)
        pt_witness_count(count, "index", index->entries.count);
    pt_witness_count(count, "headers", pack->stored_tensor_count);

    struct pt_fact *tensor_bytes = pt_add_fact(pack, "tensor_bytes");
    pt_witness_count(tensor_bytes, "dtypes and shapes", totals->sums.by_shapes);
    pt_witness_count(tensor_bytes, "data offsets", totals->sums.by_offsets);
    /* Published indexes hold file sizes, stale totals and worse, and loaders ignore it. */
    if (index->has_total_size && index->total_size == totals->sums.by_offsets)
        pt_witness_count(tensor_bytes, "index", index->total_size);
    else if (index->has_total_size)
        pt_witness_abstain(tensor_bytes, "index",
                           pt_arena_format(&pack->arena,
                                           "abstained: total_size is %" PRIu64 ", and is often wrong",
                                           index->total_size));

    struct pt_fact *file_bytes = pt_add_fact(pack, "weight_file_bytes");
    pt_witness_count(file_bytes, "headers", totals->sums.described);
    pt_witness_count(file_bytes, "file lengths", totals->sums.on_disk);
}

static bool read_shards(struct pt_pack *pack, const struct pt_source *source,
                        const struct pt_checkpoint_kind *kind, const struct pt_shards *shards)
{
    struct totals totals = {0};
    /* From the Hub, the headers would be fetched twice. */
    bool ok = !kind->check_limits || source->folder->repository ||
              kind->check_limits(source->folder, &shards->names, pack->findings);
    for (size_t i = 0; ok && i < shards->names.count; i++)
        ok = read_shard(pack, source, kind, shards, shards->names.items[i], &totals);
    for (size_t i = 0; ok && i < totals.empty.count; i++)
        report_empty(pack, &shards->index, totals.empty.items[i], &totals);
    pack->stored_tensor_count = pack->tensors.count;
    ok = ok && pt_pack_index(pack);
    if (ok && shards->index.name)
        pt_index_check(&shards->index, pack, &totals.unread);
    if (ok && totals.unread.count < shards->names.count)
        add_facts(pack, &shards->index, &totals);
    free(totals.unread.items);
    free(totals.empty.items);
    return ok;
}

static void check_against_config(struct pt_pack *pack, const struct pt_source *source)
{
    const struct pt_file *file = pt_file_map_find(&pack->map, "config.json");
    struct pt_config config = {0};
    bool may_be_padded = false;
    bool ok = !file || (pt_check_not_stand_in(file, PT_BAD_CONFIG, pack->findings) &&
                        pt_config_parse(&config, file, pack->findings));
    if (ok)
        pt_name_family(pack, &config);
    if (ok && pt_strip_wrappers(pack, &config) &&
        pt_apply_conventions(pack, source, &config, &may_be_padded)) {
        /* An export holds an adapter against its base. */
        bool is_checked_later =
            pt_is_adapter_pack(pack) && pack->findings->policy.purpose == PT_PURPOSE_EXPORT;
        if ((pack->tensors.count > 0 || !pack->incomplete) && !is_checked_later)
            pt_model_check_config(pack, &config, may_be_padded);
        pt_check_cut_outputs(pack);
    }
    pt_config_free(&config);
}

void pt_read_checkpoint(struct pt_pack *pack, struct pt_source *source, const struct pt_checkpoint_kind *kind)
{
    struct pt_shards shards;
    bool ok =
        pt_find_shards(pack, source, &kind->naming, &shards) && read_shards(pack, source, kind, &shards);
    pt_shards_free(&shards);
    if (ok && (!source->whole_folder || pt_add_side_files(pack, source, NULL)))
        check_against_config(pack, source);
}

bool pt_read_lone_checkpoint(struct pt_pack *pack, const struct pt_file *file,
                             const struct pt_checkpoint_kind *kind)
{
    struct pt_file *copy = PT_APPEND(&pack->map.files, pack->findings);
    return copy && pt_file_reopen(copy, file, pack->findings) &&
           kind->read_file(pack, 0, NULL, &(struct pt_checkpoint_totals){0}) && pt_pack_index(pack) &&
           pt_findings_ok(pack->findings);
}
