#include "formats/safetensors/usual.h"

#include "base/json.h"
#include "formats/tokenizer/bulk_json.h"

static struct pt_bulk_json start(char *text, size_t size)
{
    return (struct pt_bulk_json){.at = text, .end = text + size};
}

static bool give_up(struct pt_bulk_json *json)
{
    pt_bulk_refuse(json, "unusual");
    return false;
}

static bool is_done(struct pt_bulk_json *json)
{
    pt_bulk_peek(json);
    return !json->problem && json->at == json->end;
}

static const char *keep(const char *text, struct pt_arena *arena)
{
    return strchr(text, PT_JSON_NUL_MARK) ? NULL : pt_arena_string(arena, text);
}

static uint64_t read_count(struct pt_bulk_json *json)
{
    bool starts_with_zero = pt_bulk_peek(json) == '0';
    const char *first = json->at;
    uint64_t count = pt_bulk_count(json);
    if (count > PT_JSON_MAX_INTEGER || (starts_with_zero && json->at > first + 1))
        give_up(json);
    return count;
}

static size_t read_counts(struct pt_bulk_json *json, uint64_t *counts, size_t capacity)
{
    size_t count = 0;
    pt_bulk_open(json, '[');
    while (pt_bulk_more(json, ']') && (count < capacity || give_up(json)))
        counts[count++] = read_count(json);
    return count;
}

/* Three members with none of the three missing are each there once. */
static bool read_entry(struct pt_bulk_json *json, struct pt_header_entry *entry, struct pt_arena *arena)
{
    struct pt_tensor *tensor = &entry->tensor;
    uint64_t dims[PT_MAX_RANK];
    uint64_t offsets[2];
    size_t rank = SIZE_MAX;
    size_t offset_count = 0;
    size_t members = 0;
    const char *dtype = "";
    for (pt_bulk_open(json, '{'); pt_bulk_more(json, '}'); members++) {
        const char *key = pt_bulk_key(json);
        if (pt_equal(key, "dtype"))
            dtype = pt_bulk_string(json);
        else if (pt_equal(key, "shape"))
            rank = read_counts(json, dims, PT_COUNT(dims));
        else if (pt_equal(key, "data_offsets"))
            offset_count = read_counts(json, offsets, PT_COUNT(offsets));
        else
            return false;
    }
    if (json->problem || members != 3 || rank == SIZE_MAX || offset_count != 2 || offsets[1] < offsets[0] ||
        !pt_type_from_name(dtype, &tensor->type) || pt_codec_of_type(tensor->type) != PT_CODEC_PLAIN)
        return false;
    entry->offset += offsets[0];
    entry->size = offsets[1] - offsets[0];
    tensor->shape = (struct pt_shape){(unsigned)rank, pt_arena_copy(arena, dims, rank, sizeof *dims)};
    return tensor->shape.dims && pt_shape_elements(tensor->shape, &tensor->elements) &&
           pt_tensor_is_valid(tensor) && pt_tensor_bytes(tensor) == entry->size;
}

bool pt_read_usual_header(char *text, size_t size, struct pt_arena *arena,
                          struct pt_safetensors_header *header)
{
    struct pt_bulk_json json = start(text, size);
    bool has_metadata = false;
    for (pt_bulk_open(&json, '{'); pt_bulk_more(&json, '}');) {
        const char *name = pt_bulk_key(&json);
        if (pt_equal(name, "__metadata__")) {
            if (has_metadata)
                return false;
            has_metadata = true;
            for (pt_bulk_open(&json, '{'); pt_bulk_more(&json, '}'); pt_bulk_string(&json))
                pt_bulk_key(&json);
            continue;
        }
        struct pt_header_entry *entry = PT_APPEND(&header->entries, arena->findings);
        if (!entry)
            return false;
        entry->tensor.name = keep(name, arena);
        entry->offset = header->data_start;
        if (!entry->tensor.name || !read_entry(&json, entry, arena))
            return false;
    }
    return is_done(&json);
}

bool pt_index_add(struct pt_index *index, const char *tensor, const char *file, struct pt_arena *arena)
{
    while (pt_after_prefix(file, "./"))
        file += 2;
    /* Neighbours are nearly always in one file, so this keeps the list of names short. */
    if (index->files.count == 0 || !pt_equal(index->files.items[index->files.count - 1], file)) {
        const char *kept = keep(file, arena);
        const char **added = kept ? PT_APPEND(&index->files, arena->findings) : NULL;
        if (!added)
            return false;
        *added = kept;
    }
    tensor = keep(tensor, arena);
    struct pt_index_entry *entry = tensor ? PT_APPEND(&index->entries, arena->findings) : NULL;
    if (entry)
        *entry = (struct pt_index_entry){tensor, index->files.items[index->files.count - 1]};
    return entry != NULL;
}

static void read_totals(struct pt_bulk_json *json, struct pt_index *index)
{
    index->has_total_size = false;
    for (pt_bulk_open(json, '{'); pt_bulk_more(json, '}');) {
        if (pt_equal(pt_bulk_key(json), "total_size")) {
            index->total_size = read_count(json);
            index->has_total_size = true;
        } else if (pt_bulk_peek(json) == '"') {
            pt_bulk_string(json);
        } else {
            read_count(json);
        }
    }
}

bool pt_read_usual_index(char *text, size_t size, struct pt_arena *arena, struct pt_index *index)
{
    struct pt_bulk_json json = start(text, size);
    for (pt_bulk_open(&json, '{'); pt_bulk_more(&json, '}');) {
        const char *key = pt_bulk_key(&json);
        if (pt_equal(key, "metadata")) {
            read_totals(&json, index);
            continue;
        }
        if (!pt_equal(key, "weight_map") || index->entries.count > 0)
            return false;
        for (pt_bulk_open(&json, '{'); pt_bulk_more(&json, '}');) {
            const char *tensor = pt_bulk_key(&json);
            if (!pt_index_add(index, tensor, pt_bulk_string(&json), arena))
                return false;
        }
    }
    return is_done(&json) && index->entries.count > 0;
}
