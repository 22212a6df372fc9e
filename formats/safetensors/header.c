#include "formats/safetensors/header.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "base/json.h"
#include "formats/safetensors/usual.h"

struct parser {
    const struct pt_file *file;
    struct pt_arena *arena;
    struct pt_findings *findings;
    struct pt_safetensors_header *header;
};

enum { DTYPE, SHAPE, OFFSETS, FIELD_COUNT };
static const char *const field_names[FIELD_COUNT] = {"dtype", "shape", "data_offsets"};

/* An entry is an object, or the same three values as an array. */
static bool find_fields(const struct parser *parser, const cJSON *member, const cJSON *fields[FIELD_COUNT])
{
    const char *file = parser->file->name;
    bool positional = cJSON_IsArray(member) && cJSON_GetArraySize(member) == FIELD_COUNT;
    if (!positional && !cJSON_IsObject(member))
        return pt_fail(parser->findings, PT_BAD_HEADER, file, member->string,
                       "is not described by an object");
    int position = 0;
    for (const cJSON *field = member->child; field; field = field->next, position++) {
        for (int i = 0; i < FIELD_COUNT; i++) {
            if (positional ? i != position : !pt_equal(field->string, field_names[i]))
                continue;
            if (fields[i])
                return pt_fail(parser->findings, PT_DUPLICATE_KEY, file, member->string, "has %s twice",
                               field_names[i]);
            fields[i] = field;
        }
    }
    for (int i = 0; i < FIELD_COUNT; i++) {
        if (!fields[i])
            return pt_fail(parser->findings, PT_BAD_HEADER, file, member->string, "has no %s",
                           field_names[i]);
    }
    return true;
}

static bool read_shape(const struct parser *parser, const cJSON *field, struct pt_tensor *tensor)
{
    const char *file = parser->file->name;
    uint64_t dims[PT_MAX_RANK];
    size_t rank = 0;
    if (cJSON_IsArray(field) && cJSON_GetArraySize(field) > PT_MAX_RANK)
        return pt_fail(parser->findings, PT_LIMIT_EXCEEDED, file, tensor->name,
                       "has %d axes, and the limit is %d", cJSON_GetArraySize(field), PT_MAX_RANK);
    if (!pt_json_counts(field, dims, PT_MAX_RANK, &rank))
        return pt_fail(parser->findings, PT_BAD_HEADER, file, tensor->name,
                       "has a shape that is not a list of whole numbers below 2^53");
    tensor->shape = (struct pt_shape){(unsigned)rank, pt_arena_copy(parser->arena, dims, rank, sizeof *dims)};
    if (!tensor->shape.dims)
        return false;
    return pt_shape_elements(tensor->shape, &tensor->elements) ||
           pt_fail(parser->findings, PT_SIZE_MISMATCH, file, tensor->name,
                   "has shape %s, whose size overflows 64 bits", pt_shape_text(tensor->shape).text);
}

static bool read_offsets(const struct parser *parser, const cJSON *field, struct pt_header_entry *entry)
{
    uint64_t offsets[2];
    size_t count = 0;
    if (!pt_json_counts(field, offsets, 2, &count) || count != 2)
        return pt_fail(parser->findings, PT_BAD_HEADER, parser->file->name, entry->tensor.name,
                       "has data_offsets that are not two whole numbers below 2^53");
    if (offsets[1] < offsets[0])
        return pt_fail(parser->findings, PT_BAD_OFFSET, parser->file->name, entry->tensor.name,
                       "ends at data offset %" PRIu64 ", before it begins at %" PRIu64, offsets[1],
                       offsets[0]);
    entry->offset = parser->header->data_start + offsets[0];
    entry->size = offsets[1] - offsets[0];
    return true;
}

static bool read_dtype(const struct parser *parser, const cJSON *field, struct pt_header_entry *entry)
{
    struct pt_tensor *tensor = &entry->tensor;
    const char *file = parser->file->name;
    if (!cJSON_IsString(field))
        return pt_fail(parser->findings, PT_BAD_HEADER, file, tensor->name,
                       "has a dtype that is not a string");
    const char *dtype = field->valuestring;
    if (!pt_type_from_name(dtype, &tensor->type) || pt_codec_of_type(tensor->type) != PT_CODEC_PLAIN) {
        tensor->codec = PT_CODEC_OPAQUE;
        tensor->opaque.type_name = pt_arena_format(parser->arena, "%.32s", dtype);
        tensor->opaque.bytes = entry->size;
        pt_report(parser->findings, PT_UNSUPPORTED_TYPE, file, tensor->name,
                  "has the dtype \"%.32s\", which safetensors does not define", dtype);
        return tensor->opaque.type_name != NULL;
    }
    if (!pt_tensor_is_valid(tensor))
        return pt_fail(parser->findings, PT_SIZE_MISMATCH, file, tensor->name,
                       "is %s %s, which is too large or not a whole number of bytes", dtype,
                       pt_shape_text(tensor->shape).text);
    if (pt_tensor_bytes(tensor) != entry->size)
        pt_report(parser->findings, PT_SIZE_MISMATCH, file, tensor->name,
                  "spans %" PRIu64 " bytes by its data_offsets, but %s %s needs %" PRIu64, entry->size, dtype,
                  pt_shape_text(tensor->shape).text, pt_tensor_bytes(tensor));
    return true;
}

static bool read_entry(const struct parser *parser, const cJSON *member)
{
    const cJSON *fields[FIELD_COUNT] = {0};
    struct pt_header_entry entry = {.tensor.name = pt_arena_string(parser->arena, member->string)};
    if (!entry.tensor.name || !find_fields(parser, member, fields) ||
        !read_shape(parser, fields[SHAPE], &entry.tensor) || !read_offsets(parser, fields[OFFSETS], &entry) ||
        !read_dtype(parser, fields[DTYPE], &entry))
        return false;
    struct pt_header_entry *added = PT_APPEND(&parser->header->entries, parser->findings);
    if (added)
        *added = entry;
    return added != NULL;
}

static void check_metadata(const struct parser *parser, const cJSON *metadata)
{
    if (!cJSON_IsObject(metadata) && !cJSON_IsNull(metadata)) {
        pt_report(parser->findings, PT_BAD_HEADER, parser->file->name, NULL, "__metadata__ is not an object");
        return;
    }
    for (const cJSON *member = metadata->child; member; member = member->next) {
        if (!cJSON_IsString(member))
            pt_report(parser->findings, PT_BAD_HEADER, parser->file->name, NULL,
                      "the value of %s in __metadata__ is not a string", member->string);
    }
}

static int compare_entries(const void *left, const void *right)
{
    const struct pt_header_entry *a = left;
    const struct pt_header_entry *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return strcmp(a->tensor.name, b->tensor.name);
}

/* The tensors must follow each other with no hole and no overlap. */
static void check_offsets(const struct parser *parser)
{
    struct pt_safetensors_header *header = parser->header;
    const char *previous = NULL;
    uint64_t end = header->data_start;
    for (size_t i = 0; i < header->entries.count; i++) {
        const struct pt_header_entry *entry = &header->entries.items[i];
        if (entry->offset < end)
            pt_report(parser->findings, PT_BAD_OFFSET, parser->file->name, entry->tensor.name,
                      "begins at byte %" PRIu64 ", inside %s, which ends at %" PRIu64, entry->offset,
                      previous, end);
        else if (entry->offset > end && header->complete)
            pt_report(parser->findings, PT_BAD_OFFSET, parser->file->name, entry->tensor.name,
                      "begins at byte %" PRIu64 ", which leaves a hole after %s, which ends at %" PRIu64,
                      entry->offset, previous ? previous : "the header", end);
        if (entry->offset + entry->size >= end) {
            end = entry->offset + entry->size;
            previous = entry->tensor.name;
        }
    }
    header->described_size = end;
}

static void check_length(const struct parser *parser)
{
    const struct pt_safetensors_header *header = parser->header;
    const struct pt_file *file = parser->file;
    if (header->described_size < file->size && header->complete)
        pt_report(parser->findings, PT_TRAILING_BYTES, file->name, NULL,
                  "has %" PRIu64 " bytes, but its last tensor ends at %" PRIu64, file->size,
                  header->described_size);
    for (size_t i = 0; i < header->entries.count; i++) {
        const struct pt_header_entry *entry = &header->entries.items[i];
        if (entry->offset + entry->size > file->size) {
            pt_report(parser->findings, PT_TRUNCATED, file->name, entry->tensor.name,
                      "is the first that is cut: the file has %" PRIu64
                      " bytes, but its header describes %" PRIu64,
                      file->size, header->described_size);
            return;
        }
    }
}

static bool find_data(const struct parser *parser)
{
    const struct pt_file *file = parser->file;
    uint8_t prefix[8] = {0};
    if (!pt_file_read(file, 0, prefix, PT_MIN(file->size, sizeof prefix), parser->findings))
        return false;
    uint64_t length = pt_load_le(prefix, sizeof prefix);
    bool fits = file->size >= sizeof prefix && length <= file->size - sizeof prefix;
    if (length > PT_MAX_HEADER_BYTES) {
        pt_report(parser->findings, fits ? PT_LIMIT_EXCEEDED : PT_BAD_HEADER, file->name, NULL,
                  "claims a header of %" PRIu64 " bytes; the limit is %" PRIu64 ", and the file has %" PRIu64,
                  length, PT_MAX_HEADER_BYTES, file->size);
        return false;
    }
    if (!fits) {
        pt_report(parser->findings, PT_TRUNCATED, file->name, NULL,
                  "is cut inside its header: it has %" PRIu64 " bytes, and the header alone needs %" PRIu64,
                  file->size, length + sizeof prefix);
        return false;
    }
    parser->header->data_start = length + sizeof prefix;
    return true;
}

static void read_members(const struct parser *parser, const cJSON *root)
{
    bool has_metadata = false;
    for (const cJSON *member = root->child; member; member = member->next) {
        if (!pt_equal(member->string, "__metadata__")) {
            parser->header->complete &= read_entry(parser, member);
            continue;
        }
        if (has_metadata)
            pt_report(parser->findings, PT_DUPLICATE_KEY, parser->file->name, NULL,
                      "the header has __metadata__ twice");
        has_metadata = true;
        check_metadata(parser, member);
    }
}

static bool read_entries(const struct parser *parser)
{
    uint64_t start = sizeof(uint64_t);
    uint64_t length = parser->header->data_start - start;
    char *text = pt_file_load(parser->file, start, length, parser->findings);
    bool ok = text && pt_read_usual_header(text, length, parser->arena, parser->header);
    if (text && !ok) {
        parser->header->entries.count = 0;
        struct pt_json_origin origin = {parser->findings, PT_BAD_HEADER, parser->file->name, "the header"};
        cJSON *root = pt_file_read(parser->file, start, text, length, parser->findings)
                          ? pt_json_parse(text, length, PT_JSON_COUNTS, origin)
                          : NULL;
        ok = root != NULL;
        if (ok)
            read_members(parser, root);
        cJSON_Delete(root);
    }
    free(text);
    return ok;
}

bool pt_safetensors_read_header(const struct pt_file *file, struct pt_arena *arena,
                                struct pt_safetensors_header *header)
{
    *header = (struct pt_safetensors_header){.complete = true};
    struct parser parser = {file, arena, arena->findings, header};
    if (!find_data(&parser) || !read_entries(&parser)) {
        header->complete = false;
        return false;
    }
    pt_sort(header->entries.items, header->entries.count, sizeof(struct pt_header_entry), compare_entries);
    check_offsets(&parser);
    check_length(&parser);
    return true;
}

void pt_safetensors_write_entry(struct pt_json_writer *json, const char *name, enum pt_type type,
                                struct pt_shape shape, uint64_t begin, uint64_t size)
{
    pt_json_open_object(json, name);
    pt_json_put_string(json, field_names[DTYPE], pt_type_info(type)->name);
    pt_json_put_counts(json, field_names[SHAPE], shape.dims, shape.rank);
    pt_json_put_counts(json, field_names[OFFSETS], (const uint64_t[]){begin, begin + size}, 2);
    pt_json_close_object(json);
}
