#include "formats/safetensors/header.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "formats/checkpoint/checkpoint.h"
#include "geometry/config.h"

struct parser {
    const struct pt_file *file;
    struct pt_arena *arena;
    struct pt_findings *findings;
    struct pt_safetensors_header *header;
};

enum { Q4NX_ALIGNMENT = 64 };
enum { DTYPE, SHAPE, OFFSETS, FIELD_COUNT };
static const char *const field_names[FIELD_COUNT] = {"dtype", "shape", "data_offsets"};

/* A value that should be a list of counts. */
struct counts {
    size_t size; /* may exceed the room in `items`; 0 if it is no list */
    bool are_counts;
    uint64_t items[PT_MAX_RANK];
};

/* What the header says of one tensor, before it is judged. */
struct fields {
    bool found[FIELD_COUNT];
    const char *repeated; /* the first field that came twice, or NULL */
    const char *dtype;    /* NULL if it is no string */
    struct counts shape, offsets;
};

static void take_counts(struct pt_json_scanner *json, struct counts *counts)
{
    counts->size = 0;
    counts->are_counts = pt_json_enter_if(json, '[');
    for (bool is_list = counts->are_counts; is_list && pt_json_next_item(json); counts->size++)
        counts->are_counts &= pt_json_take_count(json, &counts->items[counts->size % PT_MAX_RANK]);
}

static void take_field(struct pt_json_scanner *json, size_t field, struct fields *fields)
{
    if (field >= FIELD_COUNT) {
        pt_json_skip(json);
        return;
    }
    if (fields->found[field] && !fields->repeated)
        fields->repeated = field_names[field];
    fields->found[field] = true;
    if (field == DTYPE)
        fields->dtype = pt_json_take_string_if(json);
    else
        take_counts(json, field == SHAPE ? &fields->shape : &fields->offsets);
}

/* An entry is an object, or the same three values as an array. False if it is neither. */
static bool take_fields(struct pt_json_scanner *json, struct fields *fields)
{
    size_t field = 0;
    memset(fields, 0, offsetof(struct fields, shape.items));
    if (pt_json_peek(json) != '{') {
        for (bool is_list = pt_json_enter_if(json, '['); is_list && pt_json_next_item(json);)
            take_field(json, field++, fields);
        return field == FIELD_COUNT;
    }
    pt_json_enter(json, '{');
    for (const char *key; (key = pt_json_next_key(json)); take_field(json, field, fields)) {
        for (field = 0; field < FIELD_COUNT && !pt_equal(key, field_names[field]);)
            field++;
    }
    return true;
}

static bool read_fields(const struct parser *parser, struct pt_json_scanner *json, const char *name,
                        struct fields *fields)
{
    const char *file = parser->file->name;
    if (!take_fields(json, fields))
        return pt_fail(parser->findings, PT_BAD_HEADER, file, name, "is not described by an object");
    if (fields->repeated)
        return pt_fail(parser->findings, PT_DUPLICATE_KEY, file, name, "has %s twice", fields->repeated);
    for (size_t field = 0; field < FIELD_COUNT; field++) {
        if (!fields->found[field])
            return pt_fail(parser->findings, PT_BAD_HEADER, file, name, "has no %s", field_names[field]);
    }
    return true;
}

static bool check_rank(const char *file, const char *tensor, size_t rank, struct pt_findings *findings)
{
    return rank <= PT_MAX_RANK || pt_fail(findings, PT_LIMIT_EXCEEDED, file, tensor,
                                          "has %zu axes, and the limit is %d", rank, PT_MAX_RANK);
}

static bool read_shape(const struct parser *parser, const struct counts *dims, struct pt_tensor *tensor)
{
    const char *file = parser->file->name;
    if (!check_rank(file, tensor->name, dims->size, parser->findings))
        return false;
    if (!dims->are_counts)
        return pt_fail(parser->findings, PT_BAD_HEADER, file, tensor->name,
                       "has a shape that is not a list of whole numbers below 2^53");
    if (!pt_shape_copy(&tensor->shape, (struct pt_shape){(unsigned)dims->size, dims->items}, parser->arena))
        return false;
    return pt_shape_elements(tensor->shape, &tensor->elements) ||
           pt_fail(parser->findings, PT_SIZE_MISMATCH, file, tensor->name,
                   "has shape %s, whose size overflows 64 bits", pt_shape_text(tensor->shape).text);
}

static bool read_offsets(const struct parser *parser, const struct counts *field,
                         struct pt_header_entry *entry)
{
    const uint64_t *offsets = field->items;
    if (!field->are_counts || field->size != 2)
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

static bool read_dtype(const struct parser *parser, const char *dtype, struct pt_header_entry *entry)
{
    struct pt_tensor *tensor = &entry->tensor;
    const char *file = parser->file->name;
    if (!dtype)
        return pt_fail(parser->findings, PT_BAD_HEADER, file, tensor->name,
                       "has a dtype that is not a string");
    bool is_q4nx = parser->header->is_q4nx;
    dtype = is_q4nx && pt_equal(dtype, "FP16") ? "F16" : dtype;
    if (!pt_type_from_name(dtype, &tensor->type) || pt_codec_of_type(tensor->type) != PT_CODEC_PLAIN) {
        tensor->codec = PT_CODEC_OPAQUE;
        tensor->opaque.type_name = pt_arena_format(parser->arena, "%.32s", dtype);
        tensor->opaque.bytes = entry->size;
        if (!is_q4nx || !pt_equal(dtype, "Q4NX"))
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

static bool read_entry(const struct parser *parser, struct pt_json_scanner *json, const char *name)
{
    struct fields fields;
    if (!read_fields(parser, json, name, &fields) || json->failed)
        return false;
    struct pt_header_entry *entry = PT_APPEND(&parser->header->entries, parser->findings);
    if (!entry)
        return false;
    entry->tensor.name = pt_arena_string(parser->arena, name);
    bool ok = entry->tensor.name && read_shape(parser, &fields.shape, &entry->tensor) &&
              read_offsets(parser, &fields.offsets, entry) && read_dtype(parser, fields.dtype, entry);
    parser->header->entries.count -= !ok;
    return ok;
}

static void check_metadata(const struct parser *parser, struct pt_json_scanner *json)
{
    bool is_null = pt_json_peek(json) == 'n';
    bool is_object = pt_json_enter_if(json, '{');
    if (!is_object && !is_null)
        pt_report(parser->findings, PT_BAD_HEADER, parser->file->name, NULL, "__metadata__ is not an object");
    for (const char *key; is_object && (key = pt_json_next_key(json));) {
        if (!pt_json_take_string_if(json))
            pt_report(parser->findings, PT_BAD_HEADER, parser->file->name, NULL,
                      "the value of %s in __metadata__ is not a string", key);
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
        bool is_aligned = header->is_q4nx && entry->offset - header->data_start ==
                                                 pt_round_up(end - header->data_start, Q4NX_ALIGNMENT);
        if (entry->offset < end)
            pt_report(parser->findings, PT_BAD_OFFSET, parser->file->name, entry->tensor.name,
                      "begins at byte %" PRIu64 ", inside %s, which ends at %" PRIu64, entry->offset,
                      previous, end);
        else if (entry->offset > end && header->complete && !is_aligned)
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
    if (length > PT_MAX_HEADER_BYTES)
        return pt_fail(parser->findings, fits ? PT_LIMIT_EXCEEDED : PT_BAD_HEADER, file->name, NULL,
                       "claims a header of %" PRIu64 " bytes; the limit is %" PRIu64
                       ", and the file has %" PRIu64,
                       length, PT_MAX_HEADER_BYTES, file->size);
    if (!fits)
        return pt_fail(parser->findings, PT_TRUNCATED, file->name, NULL,
                       "is cut inside its header: it has %" PRIu64
                       " bytes, and the header alone needs %" PRIu64,
                       file->size, length + sizeof prefix);
    parser->header->data_start = length + sizeof prefix;
    return true;
}

static void read_members(const struct parser *parser, struct pt_json_scanner *json)
{
    bool has_metadata = false;
    pt_json_enter(json, '{');
    for (const char *name; (name = pt_json_next_key(json));) {
        if (!pt_equal(name, "__metadata__")) {
            parser->header->complete &= read_entry(parser, json, name);
            continue;
        }
        if (has_metadata)
            pt_report(parser->findings, PT_DUPLICATE_KEY, parser->file->name, NULL,
                      "the header has __metadata__ twice");
        has_metadata = true;
        if (parser->header->is_q4nx)
            pt_json_skip(json);
        else
            check_metadata(parser, json);
    }
}

/* Free the scanner's `start` if this succeeds. */
static bool start_scan(const struct parser *parser, struct pt_json_scanner *json)
{
    if (!find_data(parser))
        return false;
    size_t size = parser->header->data_start - sizeof(uint64_t);
    char *text = pt_file_load(parser->file, sizeof(uint64_t), size, parser->findings);
    struct pt_json_origin origin = {parser->findings, PT_BAD_HEADER, parser->file->name, "the header"};
    if (text)
        *json = pt_json_scan(text, size, PT_JSON_COUNTS, origin);
    return text != NULL;
}

/* Text that turns out not to be JSON says nothing of tensors, so their faults are held back to the end. */
static bool read_entries(const struct parser *parser)
{
    struct pt_json_scanner json;
    if (!start_scan(parser, &json))
        return false;
    struct pt_findings held = PT_FINDINGS_INIT;
    read_members(&(struct parser){parser->file, parser->arena, &held, parser->header}, &json);
    bool ok = pt_json_finish(&json);
    for (const struct pt_finding *fault = held.first; ok && fault; fault = fault->next)
        pt_report(parser->findings, fault->code, fault->file, fault->tensor, "%s", pt_finding_text(fault));
    if (!ok)
        parser->header->entries.count = 0;
    pt_findings_free(&held);
    free(json.start);
    return ok;
}

bool pt_safetensors_read_header(const struct pt_file *file, struct pt_arena *arena,
                                struct pt_safetensors_header *header)
{
    header->complete = true;
    struct parser parser = {file, arena, arena->findings, header};
    if (!read_entries(&parser)) {
        header->complete = false;
        return false;
    }
    pt_sort(header->entries.items, header->entries.count, sizeof(struct pt_header_entry), compare_entries);
    check_offsets(&parser);
    check_length(&parser);
    return true;
}

bool pt_safetensors_read_metadata(const struct pt_file *file, cJSON **metadata, struct pt_findings *findings)
{
    *metadata = NULL;
    struct pt_json_scanner json;
    if (!start_scan(&(struct parser){file, NULL, findings, &(struct pt_safetensors_header){0}}, &json))
        return false;
    json.max_tree_values = PT_MAX_CONFIG_VALUES;
    pt_json_enter(&json, '{');
    for (const char *name; (name = pt_json_next_key(&json));) {
        if (!*metadata && pt_equal(name, "__metadata__") && pt_json_peek(&json) == '{')
            *metadata = pt_json_take_tree(&json);
        else
            pt_json_skip(&json);
    }
    bool ok = pt_json_finish(&json);
    free(json.start);
    return ok;
}

struct placed_key {
    cJSON *item;
    size_t place;
};

static int compare_placed_keys(const void *left, const void *right)
{
    const struct placed_key *a = left;
    const struct placed_key *b = right;
    int order = strcmp(a->item->string, b->item->string);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

/* Sorting finds the repeats, as a search for each of a million keys would take hours. */
static bool drop_repeated_keys(cJSON *object, struct pt_findings *findings)
{
    PT_LIST(struct placed_key) keys = {0};
    bool ok = true;
    for (cJSON *item = object ? object->child : NULL; ok && item; item = item->next)
        ok = PT_PUSH(&keys, findings, (struct placed_key){item, keys.count});
    pt_sort(keys.items, keys.count, sizeof *keys.items, compare_placed_keys);
    for (size_t i = keys.count; i > 1; i--) {
        if (pt_equal(keys.items[i - 1].item->string, keys.items[i - 2].item->string))
            cJSON_Delete(cJSON_DetachItemViaPointer(object, keys.items[i - 1].item));
    }
    free(keys.items);
    return ok;
}

bool pt_safetensors_gather_metadata(const struct pt_file *file, cJSON *gathered, struct pt_findings *findings)
{
    cJSON *metadata = NULL;
    bool ok = pt_safetensors_read_metadata(file, &metadata, findings);
    /* An item keeps its key when it is added as to a list. */
    while (ok && metadata && metadata->child) {
        cJSON *item = cJSON_DetachItemViaPointer(metadata, metadata->child);
        if (!cJSON_IsString(item) || !cJSON_AddItemToArray(gathered, item))
            cJSON_Delete(item);
    }
    cJSON_Delete(metadata);
    return ok && drop_repeated_keys(gathered, findings);
}

static bool count_entries(struct pt_json_scanner *json, uint64_t *count, struct pt_findings *findings)
{
    const char *file = json->origin.file;
    pt_json_enter(json, '{');
    for (const char *name; (name = pt_json_next_key(json));) {
        struct fields fields;
        take_fields(json, &fields);
        if (json->failed || pt_equal(name, "__metadata__"))
            continue;
        if (++*count > PT_MAX_TENSORS)
            return pt_fail(findings, PT_LIMIT_EXCEEDED, file, NULL, "takes the pack past %" PRIu64 " tensors",
                           PT_MAX_TENSORS);
        if (!pt_check_name_length(file, name, findings) ||
            !check_rank(file, name, fields.shape.size, findings))
            return false;
    }
    return true;
}

bool pt_safetensors_count_entries(const struct pt_file *file, uint64_t *count, struct pt_findings *findings)
{
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_json_scanner json = {0};
    bool ok = !start_scan(&(struct parser){file, NULL, &quiet, &(struct pt_safetensors_header){0}}, &json) ||
              count_entries(&json, count, findings);
    free(json.start);
    ok &= quiet.status != PT_STATUS_ERROR;
    pt_pass_on_machine_faults(&quiet, findings);
    pt_findings_free(&quiet);
    return ok;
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
