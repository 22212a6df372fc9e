#include "geometry/file_map.h"

#include <inttypes.h>
#include <string.h>

void pt_file_map_free(struct pt_file_map *map)
{
    for (size_t i = 0; i < map->files.count; i++)
        pt_file_close(&map->files.items[i]);
    free(map->files.items);
    free(map->segments.items);
}

const struct pt_file *pt_file_map_find(const struct pt_file_map *map, const char *name)
{
    for (size_t i = 0; i < map->files.count; i++) {
        if (strcmp(map->files.items[i].name, name) == 0)
            return &map->files.items[i];
    }
    return NULL;
}

uint64_t pt_file_map_bytes(const struct pt_file_map *map)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < map->files.count; i++)
        bytes += map->files.items[i].size;
    return bytes;
}

uint64_t pt_segment_bytes(const struct pt_segment *segment)
{
    uint64_t bytes = 0;
    for (unsigned i = 0; i < segment->part_count; i++)
        bytes += segment->parts[i].size;
    return bytes;
}

struct pt_range pt_segment_range(const struct pt_segment *segment, unsigned part, uint64_t at, uint64_t size)
{
    const struct pt_range *range = &segment->parts[part];
    if (part == 0 && segment->shard_count > 0) {
        range = &segment->shards[at / segment->shards->size];
        at %= segment->shards->size;
    }
    return (struct pt_range){range->file, range->offset + at, PT_MIN(size, range->size - at)};
}

size_t pt_segment_range_count(const struct pt_segment *segment)
{
    return segment->part_count + (segment->shard_count ? segment->shard_count - 1 : 0);
}

struct pt_range pt_segment_nth_range(const struct pt_segment *segment, size_t index)
{
    size_t added = pt_segment_range_count(segment) - segment->part_count;
    return index < segment->shard_count ? segment->shards[index] : segment->parts[index - added];
}

bool pt_segment_shards_fit(const struct pt_segment *segment)
{
    const struct pt_range *shards = segment->shards;
    uint64_t left = segment->parts->size;
    for (uint32_t i = 0; i < segment->shard_count; i++) {
        if (shards[i].size == 0 || shards[i].size != PT_MIN(shards->size, left))
            return false;
        left -= shards[i].size;
    }
    return segment->shard_count == 0 ||
           (left == 0 && segment->layout == PT_LAYOUT_VERBATIM && shards->file == segment->parts->file &&
            shards->offset == segment->parts->offset);
}

static int compare_tensor_with_segment(const void *key, const void *item)
{
    size_t tensor = *(const size_t *)key;
    const struct pt_segment *segment = item;
    return tensor < segment->first_tensor ? -1 : tensor - segment->first_tensor >= segment->tensor_count;
}

const struct pt_segment *pt_segment_of_tensor(const struct pt_file_map *map, size_t tensor)
{
    /* In most packs each tensor has its own. */
    if (tensor < map->segments.count &&
        compare_tensor_with_segment(&tensor, &map->segments.items[tensor]) == 0)
        return &map->segments.items[tensor];
    return pt_search(&tensor, map->segments.items, map->segments.count, sizeof(struct pt_segment),
                     compare_tensor_with_segment);
}

static int compare_ranges(const void *left, const void *right)
{
    const struct pt_range *a = left;
    const struct pt_range *b = right;
    if (a->file != b->file)
        return a->file < b->file ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static bool add_range(pt_range_list *list, struct pt_range range, struct pt_findings *findings)
{
    return range.size == 0 || PT_PUSH(list, findings, range);
}

static bool list_parts(const struct pt_file_map *map, pt_range_list *parts, struct pt_findings *findings)
{
    for (size_t i = 0; i < map->segments.count; i++) {
        const struct pt_segment *segment = &map->segments.items[i];
        for (size_t range = 0; !segment->is_view && range < pt_segment_range_count(segment); range++) {
            if (!add_range(parts, pt_segment_nth_range(segment, range), findings))
                return false;
        }
    }
    pt_sort(parts->items, parts->count, sizeof *parts->items, compare_ranges);
    return true;
}

bool pt_file_map_residue(const struct pt_file_map *map, pt_range_list *residue, enum pt_code code,
                         struct pt_findings *findings)
{
    pt_range_list parts = {0};
    bool ok = list_parts(map, &parts, findings);
    size_t next = 0;
    for (uint32_t index = 0; ok && index < map->files.count; index++) {
        const struct pt_file *file = &map->files.items[index];
        uint64_t end = 0;
        for (; ok && next < parts.count && parts.items[next].file == index; next++) {
            struct pt_range part = parts.items[next];
            if (part.offset < end || part.offset > file->size || part.size > file->size - part.offset)
                ok =
                    pt_fail(findings, code, file->name, NULL,
                            "the segment at byte %" PRIu64 " overlaps another, or passes the end of the file",
                            part.offset);
            ok = ok && add_range(residue, (struct pt_range){index, end, part.offset - end}, findings);
            end = part.offset + part.size;
        }
        ok = ok && add_range(residue, (struct pt_range){index, end, file->size - end}, findings);
    }
    free(parts.items);
    return ok;
}
