/* Opening a container. Nothing is parsed before its digest has been checked, so damage is called damage. */
#include <inttypes.h>

#include "formats/container/residue.h"
#include "formats/files/format.h"
#include "formats/rows/digests.h"
#include "formats/safetensors/header.h"

struct reader {
    struct pt_pack *pack;
    struct pt_container *container;
    const struct pt_file *file;
    struct pt_safetensors_header header; /* its entries sorted by name */
    bool *claimed;                       /* by entry */
};

static bool ends_as_container(const struct pt_file_ends *ends)
{
    return memcmp(ends->tail, PT_END_MAGIC, PT_END_MAGIC_BYTES) == 0;
}

/* Either end will do: a container with one damaged byte must never pass as a plain safetensors file. */
static bool recognises(const struct pt_file_ends *ends)
{
    return pt_after_prefix((const char *)ends->head + 8, PT_HEADER_START) || ends_as_container(ends);
}

static bool refuse(const struct reader *reader, const char *tensor, const char *problem)
{
    return pt_fail(reader->pack->findings, PT_BAD_CONTAINER, reader->file->name, tensor, "%s", problem);
}

static bool check_digest(const struct reader *reader, uint64_t offset, uint64_t size,
                         struct pt_digest recorded, const char *what)
{
    struct pt_digest found;
    return pt_file_leaf_sum(reader->file, offset, size, &found, reader->pack->findings) &&
           (pt_digest_equal(found, recorded) ||
            pt_fail(reader->pack->findings, PT_DIGEST_MISMATCH, reader->file->name, NULL,
                    "%s does not match its digest, so one of them is damaged", what));
}

/* Whether the header has its recorded digest once the digit at `at` is this version's. */
static bool is_damaged_version(const struct reader *reader, const struct pt_file_ends *ends, size_t at)
{
    struct pt_findings *findings = reader->pack->findings;
    uint64_t length = pt_load_le(ends->head, 8);
    uint8_t trailer[PT_TRAILER_BYTES];
    uint8_t leaf[PT_LEAF_BYTES];
    struct pt_digest found;
    if (!ends_as_container(ends) || ends->size < sizeof trailer + 8 || length < at ||
        length > PT_MIN(ends->size - 8, PT_MAX_HEADER_BYTES))
        return false;
    size_t size = PT_MIN(8 + length, sizeof leaf);
    if (!pt_file_read(reader->file, ends->size - sizeof trailer, trailer, sizeof trailer, findings) ||
        !pt_file_read(reader->file, 0, leaf, size, findings) ||
        !pt_file_leaf_sum(reader->file, 0, 8 + length, &found, findings))
        return false;
    if (leaf[at] == PT_CONTAINER_VERSION[0])
        return false;
    struct pt_digest recorded = pt_seal_load(trailer).header;
    pt_digest_add(&recorded, pt_leaf_sum(leaf, size, 0));
    leaf[at] = PT_CONTAINER_VERSION[0];
    pt_digest_add(&found, pt_leaf_sum(leaf, size, 0));
    return pt_digest_equal(found, recorded);
}

static bool check_version(const struct reader *reader, const struct pt_file_ends *ends)
{
    uint64_t version = 0;
    const char *digits = pt_after_prefix((const char *)ends->head + 8, PT_HEADER_START);
    const char *rest = digits ? pt_parse_digits(digits, &version) : NULL;
    if (rest && *rest == '"' && version > 0 && !pt_after_prefix(digits, PT_CONTAINER_VERSION "\"") &&
        !is_damaged_version(reader, ends, 8 + strlen(PT_HEADER_START)))
        return pt_fail(reader->pack->findings, PT_NEWER_VERSION, reader->file->name, NULL,
                       "has container version %" PRIu64
                       ", which is newer than this packtool's " PT_CONTAINER_VERSION,
                       version);
    return true;
}

static bool read_header(struct reader *reader)
{
    struct pt_findings *findings = reader->pack->findings;
    struct pt_file_ends ends;
    if (!pt_read_file_ends(reader->file, &ends, findings) || !check_version(reader, &ends))
        return false;
    uint64_t length = pt_load_le(ends.head, 8);
    bool sealed = ends_as_container(&ends) && ends.size >= PT_TRAILER_BYTES + 8;
    if (sealed) {
        uint8_t trailer[PT_TRAILER_BYTES];
        if (length > PT_MIN(ends.size - 8, PT_MAX_HEADER_BYTES))
            return refuse(reader, NULL,
                          "the header's length is damaged: it passes the end of the file or the limit");
        if (!pt_file_read(reader->file, ends.size - sizeof trailer, trailer, sizeof trailer, findings))
            return false;
        reader->container->seal = pt_seal_load(trailer);
        if (!check_digest(reader, 0, 8 + length, reader->container->seal.header, "the header"))
            return false;
    }
    /* Without a seal the header is read only to say where the file was cut. */
    if (!pt_safetensors_read_header(reader->file, &reader->pack->arena, &reader->header) ||
        !pt_findings_ok(findings))
        return false;
    if (!sealed || !pt_after_prefix((const char *)ends.head + 8, PT_HEADER_START PT_CONTAINER_VERSION "\""))
        return refuse(reader, NULL,
                      sealed ? "does not start with its version" : "does not end with the container's magic");
    pt_sort(reader->header.entries.items, reader->header.entries.count, sizeof(struct pt_header_entry),
            pt_compare_names);
    reader->claimed = pt_alloc(findings, reader->header.entries.count, sizeof *reader->claimed);
    return reader->claimed != NULL;
}

/* Each entry may be claimed once. */
static const struct pt_header_entry *claim(struct reader *reader, const char *name)
{
    const struct pt_header_entry *entries = reader->header.entries.items;
    const struct pt_header_entry *entry =
        pt_search(&name, entries, reader->header.entries.count, sizeof *entry, pt_compare_names);
    if (!entry || reader->claimed[entry - entries]) {
        pt_report(reader->pack->findings, PT_BAD_CONTAINER, reader->file->name, NULL,
                  entry ? "the entry %s is needed twice" : "the entry %s is missing", name);
        return NULL;
    }
    reader->claimed[entry - entries] = true;
    return entry;
}

static bool check_digest_table(struct reader *reader, const struct pt_header_entry *entry)
{
    uint8_t own[PT_DIGEST_BYTES];
    if (entry->size < PT_TRAILER_BYTES || entry->offset + entry->size != reader->file->size)
        return refuse(reader, NULL, "the table of digests is not the last entry");
    uint64_t covered = entry->size - PT_END_MAGIC_BYTES - sizeof own;
    return pt_file_read(reader->file, entry->offset + covered, own, sizeof own, reader->pack->findings) &&
           check_digest(reader, entry->offset, covered, pt_digest_load(own), "the table of digests");
}

static bool load_plane_digests(struct reader *reader, const struct pt_header_entry *entry)
{
    struct pt_pack *pack = reader->pack;
    struct pt_container *container = reader->container;
    if (entry->size != pt_digests_entry_bytes(pack->plane_count))
        return refuse(reader, NULL, "the table of digests does not have one for each plane");
    char *table = pt_file_load(reader->file, entry->offset, entry->size, pack->findings);
    container->plane_digests =
        table ? pt_alloc(pack->findings, pack->plane_count, sizeof(struct pt_digest)) : NULL;
    for (size_t i = 0; container->plane_digests && i < pack->plane_count; i++)
        container->plane_digests[i] = pt_digest_load((const uint8_t *)table + i * PT_DIGEST_BYTES);
    free(table);
    struct pt_digest id;
    return container->plane_digests && pt_content_id(pack, container->plane_digests, &id) &&
           (pt_digest_equal(id, container->seal.content_id) ||
            refuse(reader, NULL, "the content id is not the one that its tensors and their digests give"));
}

/* The container's own map: each tensor is one verbatim segment, whose parts are its planes. */
static bool place_tensor(struct reader *reader, size_t index, struct pt_text *scratch)
{
    struct pt_pack *pack = reader->pack;
    const struct pt_tensor *tensor = &pack->tensors.items[index];
    struct pt_planes planes = pt_tensor_planes(tensor);
    if ((index == 0 || tensor->slice == 0) && !pt_pack_slices_fit(pack, tensor))
        return refuse(reader, tensor->name, "has slices that do not make up its shape");
    struct pt_range *parts = pt_arena_alloc(&pack->arena, planes.count, sizeof *parts);
    for (unsigned i = 0; parts && i < planes.count; i++) {
        struct pt_plane_entry expected;
        pt_plane_entry(tensor, &planes.items[i], scratch, &expected);
        const struct pt_header_entry *entry = scratch->failed ? NULL : claim(reader, expected.name);
        if (!entry)
            return false;
        if (entry->tensor.type != planes.items[i].type ||
            !pt_shape_equal(entry->tensor.shape, expected.shape))
            return refuse(reader, tensor->name,
                          "has another dtype or shape in the header than in the manifest");
        parts[i] = (struct pt_range){0, entry->offset, entry->size};
    }
    struct pt_segment segment = {.part_count = (uint8_t)planes.count,
                                 .tensor_count = 1,
                                 .first_tensor = (uint32_t)index,
                                 .parts = parts};
    return parts && PT_PUSH(&pack->map.segments, pack->findings, segment);
}

static bool place_tensors(struct reader *reader)
{
    struct pt_text scratch = {.findings = reader->pack->findings};
    bool ok = true;
    for (size_t i = 0; ok && i < reader->pack->tensors.count; i++)
        ok = place_tensor(reader, i, &scratch);
    pt_text_free(&scratch);
    return ok;
}

static bool check_source_names(struct reader *reader)
{
    const struct pt_file_map *source = &reader->container->source;
    const char **names = pt_arena_alloc(&reader->pack->arena, source->files.count, sizeof *names);
    if (!names)
        return false;
    for (size_t i = 0; i < source->files.count; i++)
        names[i] = source->files.items[i].name;
    pt_sort(names, source->files.count, sizeof *names, pt_compare_names);
    for (size_t i = 1; i < source->files.count; i++) {
        if (pt_equal(names[i - 1], names[i]))
            return refuse(reader, NULL, "the manifest lists a file twice");
    }
    return true;
}

static bool read_residue_map(struct reader *reader)
{
    struct pt_pack *pack = reader->pack;
    struct pt_container *container = reader->container;
    const struct pt_header_entry *map = claim(reader, PT_RESIDUE_MAP_ENTRY);
    const struct pt_header_entry *pages = claim(reader, PT_RESIDUE_ENTRY);
    if (!map || !pages ||
        !pt_file_map_residue(&container->source, &container->residue, PT_BAD_CONTAINER, pack->findings) ||
        !check_digest(reader, map->offset, map->size, container->seal.residue_map, "the residue's map"))
        return false;
    uint64_t size = pt_ranges_bytes(&container->residue);
    if (map->size != pt_residue_map_bytes(size))
        return refuse(reader, NULL,
                      "the residue's map does not have the size that the source's files call for");
    container->residue_map = (uint8_t *)pt_file_load(reader->file, map->offset, map->size, pack->findings);
    if (!container->residue_map)
        return false;
    if (pages->size != pt_residue_stored_bytes(container->residue_map, size))
        return refuse(reader, NULL, "the residue does not have the size that its map calls for");
    container->stored_pages = (struct pt_range){0, pages->offset, pages->size};
    return pt_pack_add_overhead(pack, "residue", pages->size + map->size);
}

static bool collect_optional_entries(struct reader *reader)
{
    bool ok = true;
    for (size_t i = 0; ok && i < reader->header.entries.count; i++) {
        const struct pt_header_entry *entry = &reader->header.entries.items[i];
        if (reader->claimed[i])
            continue;
        struct pt_range range = {0, entry->offset, entry->size};
        if (pt_equal(entry->tensor.name, PT_PATCHES_ENTRY) && entry->size > PT_DIGEST_BYTES) {
            reader->container->patches = range;
            ok = pt_pack_add_overhead(reader->pack, "residue", entry->size);
        } else if (pt_after_prefix(entry->tensor.name, PT_PADDING_PREFIX) && entry->size < PT_PAGE_BYTES) {
            ok = PT_PUSH(&reader->container->padding, reader->pack->findings, range);
        } else {
            ok = refuse(reader, entry->tensor.name, "is in the header, but not in the manifest");
        }
    }
    return ok;
}

static bool read_contents(struct reader *reader)
{
    struct pt_pack *pack = reader->pack;
    const struct pt_header_entry *digests = claim(reader, PT_DIGESTS_ENTRY);
    const struct pt_header_entry *manifest = claim(reader, PT_MANIFEST_ENTRY);
    pack->stored_tensor_count = reader->header.entries.count;
    uint64_t manifest_limit = 16 * reader->header.data_start + 64 * PT_MIB;
    return digests && manifest && check_digest_table(reader, digests) &&
           check_digest(reader, manifest->offset, manifest->size, reader->container->seal.manifest,
                        "the manifest") &&
           pt_manifest_read(pack, (struct pt_range){0, manifest->offset, manifest->size}, manifest_limit) &&
           place_tensors(reader) && pt_pack_index(pack) && load_plane_digests(reader, digests) &&
           check_source_names(reader) &&
           pt_check_segments(pack, &reader->container->source, PT_BAD_CONTAINER) &&
           pt_pack_add_overhead(pack, "headers",
                                reader->header.data_start + manifest->size + digests->size) &&
           read_residue_map(reader) && collect_optional_entries(reader);
}

static void read_pack(struct pt_pack *pack, struct pt_source *source)
{
    uint32_t file = 0;
    if (!pt_open_weights(pack, source, &pt_container_format, source->file, "its link leads nowhere", &file))
        return;
    pack->container = pt_alloc(pack->findings, 1, sizeof *pack->container);
    struct reader reader = {.pack = pack, .container = pack->container, .file = &pack->map.files.items[file]};
    if (pack->container && read_header(&reader)) {
        pack->variant = "v" PT_CONTAINER_VERSION;
        read_contents(&reader);
    }
    free(reader.header.entries.items);
    free(reader.claimed);
}

static bool copy_source_file(const struct pt_pack *pack, const struct pt_run *run, size_t index,
                             const struct pt_sink *sink)
{
    return pt_residue_write(pack, run, (uint32_t)index, 1, sink);
}

const struct pt_format pt_container_format = {.name = "container",
                                              .extension = ".pack",
                                              .recognises = recognises,
                                              .read = read_pack,
                                              .is_own_output = true,
                                              .copy_source_file = copy_source_file};
