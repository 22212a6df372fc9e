#include "geometry/pack.h"

#include <inttypes.h>

#include "base/name_sort.h"

void pt_pack_init(struct pt_pack *pack, struct pt_findings *findings)
{
    *pack = (struct pt_pack){.findings = findings, .arena = {.findings = findings}};
}

static void free_container(struct pt_container *container)
{
    if (!container)
        return;
    pt_file_map_free(&container->source);
    free(container->residue.items);
    free(container->plane_digests);
    free(container->residue_map);
    free(container->padding.items);
    free(container);
}

void pt_pack_free(struct pt_pack *pack)
{
    for (size_t i = 0; !pack->container && i < pack->sides.count; i++) {
        struct pt_file *file = &pack->map.files.items[pack->sides.items[i].range.file];
        free(file->held);
        file->held = NULL;
    }
    free_container(pack->container);
    pt_file_map_free(&pack->map);
    free(pack->tensors.items);
    free(pack->by_name);
    free(pack->checksums.items);
    free(pack->sides.items);
    free(pack->overhead.items);
    free(pack->left_out.items);
    free(pack->block_map.items);
    pt_arena_free(&pack->arena);
}

bool pt_pack_open_file(struct pt_pack *pack, const struct pt_folder *folder, const char *name,
                       uint32_t *index)
{
    *index = (uint32_t)pack->map.files.count;
    if (*index == PT_MAX_FILES)
        return pt_fail(pack->findings, PT_LIMIT_EXCEEDED, name, NULL,
                       "is past the limit of %d files in a pack", PT_MAX_FILES);
    struct pt_file *file = PT_APPEND(&pack->map.files, pack->findings);
    if (!file)
        return false;
    if (pt_folder_open_file(folder, name, file, pack->findings))
        return true;
    pack->map.files.count--;
    return false;
}

bool pt_pack_add_tensor(struct pt_pack *pack, const struct pt_tensor *tensor)
{
    if (pack->tensors.count == PT_MAX_TENSORS)
        return pt_fail(pack->findings, PT_LIMIT_EXCEEDED, NULL, NULL,
                       "the pack has more than %" PRIu64 " tensors", PT_MAX_TENSORS);
    return PT_PUSH(&pack->tensors, pack->findings, *tensor);
}

bool pt_pack_add_segment(struct pt_pack *pack, struct pt_file_map *map, struct pt_segment segment)
{
    segment.first_tensor = (uint32_t)(pack->tensors.count - segment.tensor_count);
    segment.parts = pt_arena_copy(&pack->arena, segment.parts, segment.part_count, sizeof *segment.parts);
    bool ok = segment.parts && PT_PUSH(&map->segments, pack->findings, segment);
    if (!ok)
        pack->tensors.count = segment.first_tensor; /* no tensor may be left without a segment */
    return ok;
}

struct pt_fact *pt_add_fact(struct pt_pack *pack, const char *name)
{
    struct pt_fact *fact = name ? pt_arena_alloc(&pack->arena, 1, sizeof *fact) : NULL;
    if (fact) {
        fact->name = name;
        *(pack->ledger.last ? &pack->ledger.last->next : &pack->ledger.first) = fact;
        pack->ledger.last = fact;
    }
    return fact;
}

bool pt_pack_add_side(struct pt_pack *pack, const char *name, struct pt_range range)
{
    return PT_PUSH(&pack->sides, pack->findings, (struct pt_side){name, range});
}

/* NULL unless the side is a whole file that fits in what is left of `room`, and is not held yet. */
static struct pt_file *file_to_hold(const struct pt_pack *pack, size_t side, uint64_t *room)
{
    struct pt_range range = pack->sides.items[side].range;
    struct pt_file *file = &pack->map.files.items[range.file];
    if (range.size < file->size || range.size >= *room)
        return NULL;
    *room -= range.size;
    return file->held ? NULL : file;
}

/* Fetching a file again costs more than reading it again. */
bool pt_pack_hold_sides(const struct pt_pack *pack)
{
    const uint64_t most = pack->container ? 0 : pack->on_hub ? 48 * PT_MIB : 16 * PT_MIB;
    uint64_t room = most;
    for (size_t i = 0; i < pack->sides.count; i++) {
        const struct pt_file *file = file_to_hold(pack, i, &room);
        if (file)
            pt_file_expect(file, 0, file->size);
    }
    room = most;
    for (size_t i = 0; i < pack->sides.count; i++) {
        struct pt_file *file = file_to_hold(pack, i, &room);
        if (!file)
            continue;
        file->held = (uint8_t *)pt_file_load(file, 0, file->size, pack->findings);
        if (!file->held)
            return false;
    }
    return true;
}

bool pt_pack_add_overhead(struct pt_pack *pack, const char *kind, uint64_t bytes)
{
    for (size_t i = 0; i < pack->overhead.count; i++) {
        if (pt_equal(pack->overhead.items[i].name, kind)) {
            pack->overhead.items[i].bytes += bytes;
            return true;
        }
    }
    return PT_PUSH(&pack->overhead, pack->findings, (struct pt_named_bytes){kind, bytes});
}

static void report_duplicate(struct pt_pack *pack, const struct pt_tensor *first,
                             const struct pt_tensor *second)
{
    const char *first_file = pt_pack_file_of(pack, first);
    const char *second_file = pt_pack_file_of(pack, second);
    if (pt_equal(first_file, second_file))
        pt_report(pack->findings, PT_DUPLICATE_TENSOR, second_file, second->name, "is stored twice");
    else
        pt_report(pack->findings, PT_DUPLICATE_TENSOR, second_file, second->name, "is also stored in %s",
                  first_file);
}

bool pt_pack_index(struct pt_pack *pack)
{
    free(pack->by_name);
    pack->by_name = pt_alloc(pack->findings, pack->tensors.count, sizeof *pack->by_name);
    if (!pack->by_name)
        return false;
    pack->plane_count = 0;
    for (size_t i = 0; i < pack->tensors.count; i++) {
        struct pt_tensor *tensor = pt_tensor_in_turn(pack, i);
        pack->by_name[i] = (struct pt_named_tensor){tensor->name, tensor};
        tensor->first_plane = pack->plane_count;
        pack->plane_count += pt_tensor_planes(tensor).count;
    }
    if (!pt_sort_by_name(pack->by_name, pack->tensors.count, sizeof *pack->by_name, pack->findings)) {
        free(pack->by_name);
        pack->by_name = NULL;
        return false;
    }
    for (size_t i = 1; i < pack->tensors.count; i++) {
        if (pt_equal(pack->by_name[i - 1].name, pt_name_in_turn(pack, i)->name) &&
            pack->by_name[i].tensor->slice == 0)
            report_duplicate(pack, pack->by_name[i - 1].tensor, pack->by_name[i].tensor);
    }
    return true;
}

struct pt_tensor *pt_pack_find(const struct pt_pack *pack, const char *name)
{
    const struct pt_named_tensor *found =
        pt_search(&name, pack->by_name, pack->tensors.count, sizeof *pack->by_name, pt_compare_names);
    return found ? found->tensor - found->tensor->slice : NULL;
}

/* The first position whose name, cut to the prefix's length, compares at least `least` with the prefix. */
static size_t bound(const struct pt_pack *pack, const char *prefix, int least)
{
    size_t length = strlen(prefix);
    size_t low = 0;
    for (size_t high = pack->tensors.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strncmp(pack->by_name[middle].name, prefix, length) < least)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct pt_tensor *pt_pack_need(const struct pt_pack *pack, const char *name)
{
    const struct pt_tensor *tensor = pt_pack_find(pack, name);
    if (tensor)
        return tensor;
    /* A stored name is no alias: the values come in canonical order, which may not be the stored one. */
    const char *similar = NULL;
    for (size_t i = 0; i < pack->tensors.count; i++) {
        tensor = pack->by_name[i].tensor;
        if (tensor->stored_name && pt_equal(tensor->stored_name, name)) {
            pt_report(pack->findings, PT_NO_SUCH_TENSOR, NULL, name, "goes by its canonical name, %s",
                      tensor->name);
            return NULL;
        }
        if (!similar && (strcasestr(tensor->name, name) || pt_ends_with(name, tensor->name)))
            similar = tensor->name;
    }
    pt_report(pack->findings, PT_NO_SUCH_TENSOR, NULL, name, "is not in the pack%s%s",
              similar ? ", but there is " : "", similar ? similar : "");
    return NULL;
}

const struct pt_named_tensor *pt_pack_find_prefix(const struct pt_pack *pack, const char *prefix,
                                                  size_t *count)
{
    size_t first = bound(pack, prefix, 0);
    *count = bound(pack, prefix, 1) - first;
    return pack->by_name + first;
}

const char *pt_pack_file_of(const struct pt_pack *pack, const struct pt_tensor *tensor)
{
    const struct pt_segment *segment = pt_segment_of_tensor(&pack->map, pt_pack_index_of(pack, tensor));
    return segment ? pack->map.files.items[segment->parts[0].file].name : NULL;
}

uint64_t pt_pack_elements(const struct pt_pack *pack)
{
    uint64_t elements = 0;
    for (size_t i = 0; i < pack->tensors.count; i++)
        elements += pt_tensor_own_elements(pt_tensor_in_turn(pack, i));
    return elements;
}

size_t pt_pack_tensor_count(const struct pt_pack *pack)
{
    size_t count = 0;
    for (size_t i = 0; i < pack->tensors.count; i++)
        count += pt_tensor_in_turn(pack, i)->slice == 0;
    return count;
}

size_t pt_pack_slices(const struct pt_pack *pack, const struct pt_tensor *tensor)
{
    size_t count = 1;
    while (pt_pack_index_of(pack, tensor) + count < pack->tensors.count && tensor[count].slice > 0)
        count++;
    return count;
}

uint64_t pt_pack_bytes_of(const struct pt_pack *pack, const struct pt_tensor *tensor)
{
    uint64_t bytes = 0;
    for (size_t i = pt_pack_slices(pack, tensor); i > 0; i--)
        bytes += pt_tensor_bytes(&tensor[i - 1]);
    return bytes;
}

static uint64_t share_of_segment(const struct pt_pack *pack, const struct pt_tensor *tensor)
{
    const struct pt_segment *segment = pt_segment_of_tensor(&pack->map, pt_pack_index_of(pack, tensor));
    const struct pt_tensor *first = segment ? &pack->tensors.items[segment->first_tensor] : NULL;
    if (segment && segment->is_view)
        return 0;
    if (!first || tensor->codec != first->codec)
        return pt_tensor_bytes(tensor); /* a bias within tiles */
    uint64_t bytes = pt_segment_bytes(segment);
    unsigned matrices = 1;
    for (unsigned i = 1; i < segment->tensor_count; i++) {
        matrices += first[i].codec == first->codec;
        bytes -= first[i].codec == first->codec ? 0 : pt_tensor_bytes(&first[i]);
    }
    return bytes / matrices;
}

uint64_t pt_pack_source_bytes_of(const struct pt_pack *pack, const struct pt_tensor *tensor)
{
    uint64_t bytes = 0;
    for (size_t i = pt_pack_slices(pack, tensor); i > 0; i--)
        bytes += share_of_segment(pack, &tensor[i - 1]);
    return bytes;
}

bool pt_pack_slices_fit(const struct pt_pack *pack, const struct pt_tensor *tensor)
{
    if (tensor->codec != PT_CODEC_TRELLIS || tensor->slice != 0)
        return tensor->slice == 0 && pt_pack_slices(pack, tensor) == 1;
    size_t count = pt_pack_slices(pack, tensor);
    bool by_rows = count > 1 && tensor[1].trellis.first_row > 0;
    uint64_t next = 0;
    uint64_t elements = 0;
    for (const struct pt_tensor *slice = tensor; slice < tensor + count; slice++) {
        if (slice->codec != PT_CODEC_TRELLIS || slice->slice != slice - tensor ||
            !pt_equal(slice->name, tensor->name) || !pt_shape_equal(slice->shape, tensor->shape) ||
            slice->trellis.first_row != (by_rows ? next : 0) ||
            slice->trellis.first_column != (by_rows ? 0 : next))
            return false;
        next += by_rows ? slice->trellis.rows : slice->trellis.columns;
        elements += pt_tensor_own_elements(slice);
    }
    return elements == tensor->elements;
}
