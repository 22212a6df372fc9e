#include "formats/gguf/header.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "formats/gguf/keys.h"

enum {
    NEWEST_VERSION = 3,
    DEFAULT_ALIGNMENT = 32,
    MAX_KEYS = 65536,
    MAX_ARRAY_DEPTH = 8,
    MAX_KEPT_ITEMS = 1 << 17,
    MAX_RANK = 8,
    GGML_MAX_RANK = 4,
    GGML_MAX_NAME = 63,
};

struct parser {
    struct pt_cursor cursor;
    struct pt_pack *pack;
    struct pt_gguf_header *header;
    const char *file;
    unsigned count_width;    /* of counts and lengths: 4 in version 1, then 8 */
    uint64_t items_left;     /* that lists may still keep in memory */
    const char *beyond_ggml; /* the first thing found that the format allows and ggml refuses */
};

static uint64_t read_count(struct parser *parser)
{
    return pt_cursor_number(&parser->cursor, parser->count_width);
}

static uint32_t read_u32(struct parser *parser)
{
    return (uint32_t)pt_cursor_number(&parser->cursor, 4);
}

/* Reports an overrun, naming what was being read. */
static bool check_cursor(struct parser *parser, const char *what, const char *name)
{
    if (parser->cursor.overrun)
        pt_report(parser->pack->findings, PT_TRUNCATED, parser->file, NULL,
                  "ends inside its header: %s%s, at byte %" PRIu64 ", needs more than the file's %" PRIu64
                  " bytes",
                  what, name, parser->cursor.position, parser->cursor.file->size);
    return !parser->cursor.stopped;
}

static void note_beyond_ggml(struct parser *parser, const char *what)
{
    if (!parser->beyond_ggml)
        parser->beyond_ggml = what;
}

static char *read_text(struct parser *parser, uint64_t length)
{
    char *text = pt_arena_alloc(&parser->pack->arena, length + 1, 1);
    if (text)
        pt_cursor_read(&parser->cursor, text, length);
    return text;
}

static char *read_name(struct parser *parser, const char *what)
{
    uint64_t at = parser->cursor.position;
    uint64_t length = read_count(parser);
    if (length > PT_MAX_NAME_BYTES) {
        pt_report(parser->pack->findings, PT_BAD_HEADER, parser->file, NULL,
                  "%s at byte %" PRIu64 " claims %" PRIu64 " bytes, and the limit is %d", what, at, length,
                  PT_MAX_NAME_BYTES);
        return NULL;
    }
    char *name = read_text(parser, length);
    if (!name || !check_cursor(parser, what, ""))
        return NULL;
    if (strlen(name) == length && pt_is_utf8(name, length))
        return name;
    pt_report(parser->pack->findings, PT_BAD_HEADER, parser->file, NULL,
              "%s at byte %" PRIu64 " holds a NUL or is not UTF-8", what, at);
    return NULL;
}

static bool read_value_type(struct parser *parser, const char *key, enum pt_gguf_kind *type)
{
    uint32_t id = read_u32(parser);
    if (id >= PT_GGUF_KIND_COUNT)
        return pt_fail(parser->pack->findings, PT_BAD_HEADER, parser->file, NULL,
                       "the key %s has value type %" PRIu32 ", and the types end at %d", key, id,
                       PT_GGUF_F64);
    *type = (enum pt_gguf_kind)id;
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_ARRAY_DEPTH */
static bool skip_array(struct parser *parser, const char *key, int depth, uint64_t *count)
{
    enum pt_gguf_kind type = PT_GGUF_U8;
    if (depth > MAX_ARRAY_DEPTH)
        return pt_fail(parser->pack->findings, PT_LIMIT_EXCEEDED, parser->file, NULL,
                       "the key %s nests arrays deeper than %d levels", key, MAX_ARRAY_DEPTH);
    if (!read_value_type(parser, key, &type))
        return false;
    *count = read_count(parser);
    if (pt_gguf_width(type)) {
        pt_cursor_skip(&parser->cursor, *count, pt_gguf_width(type));
        return true;
    }
    if (type == PT_GGUF_ARRAY)
        note_beyond_ggml(parser, "an array of arrays");
    pt_cursor_has(&parser->cursor, *count, parser->count_width);
    for (uint64_t i = 0; i < *count && !parser->cursor.stopped; i++) {
        uint64_t inner_count = 0;
        if (type == PT_GGUF_STRING)
            pt_cursor_skip(&parser->cursor, read_count(parser), 1);
        else if (!skip_array(parser, key, depth + 1, &inner_count))
            return false;
    }
    return true;
}

static bool read_scalar(struct parser *parser, enum pt_gguf_kind type, cJSON *setting)
{
    uint64_t bits = pt_cursor_number(&parser->cursor, pt_gguf_width(type));
    struct pt_gguf_value value = {.kind = type, .left = 1, .next = (const uint8_t *)&bits};
    pt_gguf_next_number(&value, &setting->valuedouble);
    setting->type = cJSON_Number;
    if (type == PT_GGUF_F32 || type == PT_GGUF_F64) {
        setting->type |= PT_SETTING_IS_FLOAT;
    } else if (type == PT_GGUF_BOOL) {
        setting->valuedouble = bits != 0;
    } else if (setting->valuedouble > (double)PT_JSON_MAX_INTEGER) {
        setting->type |= PT_SETTING_IS_WIDE;
        setting->valuestring = pt_arena_format(&parser->pack->arena, "%" PRIu64, bits);
        return setting->valuestring != NULL;
    }
    return true;
}

/* Only a short array of numbers, other than a tokenizer's scores, keeps its items, and is read again for
 * them. */
static bool read_array(struct parser *parser, cJSON *list)
{
    uint64_t start = parser->cursor.position;
    uint64_t count = 0;
    if (!skip_array(parser, list->string, 1, &count))
        return false;
    list->type = cJSON_Array;
    list->valuedouble = (double)count;
    uint64_t end = parser->cursor.position;
    if (parser->cursor.stopped || count > parser->items_left || count > PT_MAX_SETTING_ITEMS)
        return true;
    pt_cursor_seek(&parser->cursor, start);
    enum pt_gguf_kind type = (enum pt_gguf_kind)read_u32(parser);
    read_count(parser);
    bool is_real = type == PT_GGUF_F32 || type == PT_GGUF_F64;
    if (type < PT_GGUF_KIND_COUNT && pt_gguf_width(type) &&
        !(is_real && pt_after_prefix(list->string, "tokenizer."))) {
        cJSON *items = pt_arena_alloc(&parser->pack->arena, count, sizeof *items);
        if (!items)
            return false;
        for (uint64_t i = 0; i < count; i++) {
            if (!read_scalar(parser, type, &items[i]))
                return false;
            cJSON_AddItemToArray(list, &items[i]);
        }
        parser->items_left -= count;
        list->valuedouble = 0;
    }
    pt_cursor_seek(&parser->cursor, end);
    return true;
}

static bool read_key(struct parser *parser, cJSON *setting)
{
    uint64_t at = parser->cursor.position;
    setting->string = read_name(parser, "a key's name");
    enum pt_gguf_kind type = PT_GGUF_U8;
    if (setting->string && setting->string[0] == '\0')
        return pt_fail(parser->pack->findings, PT_BAD_HEADER, parser->file, NULL,
                       "the key at byte %" PRIu64 " has an empty name", at);
    if (!setting->string || !read_value_type(parser, setting->string, &type))
        return false;
    if (type == PT_GGUF_STRING) {
        uint64_t length = read_count(parser);
        bool kept = length <= PT_MAX_SETTING_TEXT;
        setting->type = cJSON_String;
        setting->valuestring = read_text(parser, kept ? length : 0);
        pt_cursor_skip(&parser->cursor, kept ? 0 : length, 1);
        if (!setting->valuestring)
            return false;
    } else if (type == PT_GGUF_ARRAY ? !read_array(parser, setting) : !read_scalar(parser, type, setting)) {
        return false;
    }
    if (type == PT_GGUF_BOOL)
        setting->type = setting->valuedouble != 0 ? cJSON_True : cJSON_False;
    return check_cursor(parser, "the value of ", setting->string);
}

/* The tree lies in the pack's arena, so the metadata is only its index. */
static bool read_keys(struct parser *parser, uint64_t count)
{
    cJSON root = {.type = cJSON_Object};
    cJSON *settings = pt_arena_alloc(&parser->pack->arena, count, sizeof *settings);
    for (uint64_t i = 0; settings && i < count; i++) {
        if (!read_key(parser, &settings[i]))
            return false;
        cJSON_AddItemToArray(&root, &settings[i]);
    }
    return settings && pt_config_index(&parser->header->metadata, &root, NULL, parser->pack->findings);
}

static bool settle_keys(struct parser *parser)
{
    const struct pt_config *metadata = &parser->header->metadata;
    for (size_t i = 1; i < metadata->index.count; i++) {
        if (pt_equal(metadata->index.items[i - 1].path, metadata->index.items[i].path))
            pt_report(parser->pack->findings, PT_DUPLICATE_KEY, parser->file, NULL,
                      "has the key %s twice, and llama.cpp refuses such a file",
                      metadata->index.items[i].path);
    }
    const cJSON *stated = pt_config_find(metadata, "general.alignment");
    uint64_t alignment = stated ? pt_setting_count(stated, 0) : DEFAULT_ALIGNMENT;
    if (alignment == 0 || alignment > UINT32_MAX)
        return pt_fail(parser->pack->findings, PT_BAD_HEADER, parser->file, NULL,
                       "general.alignment is not a whole number from 1 to 2^32 - 1");
    if (alignment & (alignment - 1))
        note_beyond_ggml(parser, "an alignment that is no power of two");
    parser->header->alignment = alignment;
    return true;
}

static bool read_entry(struct parser *parser, struct pt_gguf_entry *entry)
{
    struct pt_findings *findings = parser->pack->findings;
    entry->name = read_name(parser, "a tensor's name");
    if (!entry->name)
        return false;
    uint32_t rank = read_u32(parser);
    if (rank > MAX_RANK)
        return pt_fail(findings, PT_BAD_HEADER, parser->file, entry->name,
                       "has %" PRIu32 " axes; ggml's tensors have at most %d, and the limit is %d", rank,
                       GGML_MAX_RANK, MAX_RANK);
    uint64_t *dims = pt_arena_alloc(&parser->pack->arena, rank, sizeof *dims);
    if (!dims)
        return false;
    uint64_t largest = 0;
    for (uint32_t axis = rank; axis > 0; axis--) {
        dims[axis - 1] = read_count(parser);
        largest = PT_MAX(largest, dims[axis - 1]);
    }
    entry->shape = (struct pt_shape){rank, dims};
    entry->type_id = read_u32(parser);
    entry->offset = pt_cursor_number(&parser->cursor, 8);
    if (!check_cursor(parser, "the entry of tensor ", entry->name))
        return false;
    /* With these bounds no later sum or product of sizes can overflow. */
    if (!pt_shape_elements(entry->shape, &entry->elements) ||
        PT_MAX(largest, entry->elements) > PT_JSON_MAX_INTEGER)
        return pt_fail(findings, PT_SIZE_MISMATCH, parser->file, entry->name,
                       "has shape %s, which is 2^53 elements or more", pt_shape_text(entry->shape).text);
    if (entry->offset > PT_JSON_MAX_INTEGER)
        return pt_fail(findings, PT_BAD_OFFSET, parser->file, entry->name,
                       "has the offset %" PRIu64 ", far beyond any file", entry->offset);
    if (rank > GGML_MAX_RANK)
        note_beyond_ggml(parser, "a tensor of more than 4 axes");
    if (strlen(entry->name) > GGML_MAX_NAME)
        note_beyond_ggml(parser, "a tensor name of more than 63 bytes");
    return true;
}

static int compare_entries(const void *left, const void *right)
{
    const struct pt_gguf_entry *a = left;
    const struct pt_gguf_entry *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    if (!a->elements != !b->elements)
        return a->elements ? 1 : -1; /* an empty tensor shares its offset with the next */
    return (a->position > b->position) - (a->position < b->position);
}

static void measure_rooms(struct parser *parser, struct pt_gguf_entry *entries, size_t count)
{
    uint64_t file_size = parser->cursor.file->size;
    uint64_t data_size = file_size - PT_MIN(file_size, parser->header->data_start);
    for (size_t i = 1; i < count; i++) {
        if (entries[i].offset < entries[i - 1].offset)
            note_beyond_ggml(parser, "data in another order than its table");
    }
    pt_sort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 0; i < count; i++) {
        entries[i].last = i + 1 == count;
        uint64_t end = entries[i].last ? PT_MAX(data_size, entries[i].offset) : entries[i + 1].offset;
        entries[i].room = end - entries[i].offset;
    }
}

static bool read_version(struct parser *parser)
{
    struct pt_gguf_header *header = parser->header;
    pt_cursor_skip(&parser->cursor, 4, 1);
    header->version = read_u32(parser);
    if (!check_cursor(parser, "the version", ""))
        return false;
    /* The only sign of a big-endian file. */
    header->big_endian = parser->cursor.big_endian = (header->version & 0xFFFF) == 0;
    if (header->big_endian)
        header->version = __builtin_bswap32(header->version);
    parser->count_width = header->version == 1 ? 4 : 8;
    if (header->version == 0)
        return pt_fail(parser->pack->findings, PT_BAD_HEADER, parser->file, NULL, "has GGUF version 0");
    return header->version <= NEWEST_VERSION ||
           pt_fail(parser->pack->findings, PT_NEWER_VERSION, parser->file, NULL,
                   "has GGUF version %" PRIu32 ", and packtool reads versions 1 to %d", header->version,
                   NEWEST_VERSION);
}

static bool check_count(struct parser *parser, const char *what, uint64_t count, uint64_t least_bytes,
                        uint64_t limit)
{
    if (count > pt_cursor_left(&parser->cursor) / least_bytes)
        return pt_fail(parser->pack->findings, count > limit ? PT_BAD_HEADER : PT_TRUNCATED, parser->file,
                       NULL, "claims %" PRIu64 " %s, which its %" PRIu64 " bytes cannot hold", count, what,
                       parser->cursor.file->size);
    return count <= limit || pt_fail(parser->pack->findings, PT_LIMIT_EXCEEDED, parser->file, NULL,
                                     "has %" PRIu64 " %s, and the limit is %" PRIu64, count, what, limit);
}

static bool parse(struct parser *parser, pt_gguf_entry_list *entries)
{
    struct pt_gguf_header *header = parser->header;
    if (!read_version(parser))
        return false;
    uint64_t tensor_count = read_count(parser);
    uint64_t key_count = read_count(parser);
    if (!check_cursor(parser, "a count", "") ||
        !check_count(parser, "keys", key_count, parser->count_width + 5, MAX_KEYS) ||
        !check_count(parser, "tensors", tensor_count, parser->count_width + 16, PT_MAX_TENSORS))
        return false;

    header->keys_start = parser->cursor.position;
    if (!read_keys(parser, key_count))
        return false;
    header->keys_end = parser->cursor.position;
    if (!settle_keys(parser))
        return false;
    uint64_t in_all_parts =
        PT_MAX(entries->count + tensor_count,
               pt_setting_count(pt_config_find(&header->metadata, "split.tensors.count"), 0));
    if (in_all_parts > PT_MAX_TENSORS)
        return pt_fail(parser->pack->findings, PT_LIMIT_EXCEEDED, parser->file, NULL,
                       "is part of a set of %" PRIu64 " tensors or more, and the limit is %" PRIu64,
                       in_all_parts, PT_MAX_TENSORS);

    for (uint32_t position = 0; position < tensor_count; position++) {
        struct pt_gguf_entry *entry = PT_APPEND(entries, parser->pack->findings);
        if (!entry || !read_entry(parser, entry))
            return false;
        entry->file = header->file;
        entry->position = position;
        entry->alignment = header->alignment;
    }
    header->entry_count = tensor_count;
    header->table_end = parser->cursor.position;
    header->data_start = pt_round_up(header->table_end, header->alignment);
    if (tensor_count > 0)
        measure_rooms(parser, entries->items + header->first_entry, tensor_count);
    return true;
}

bool pt_gguf_read_header(struct pt_pack *pack, uint32_t file, struct pt_gguf_header *header,
                         pt_gguf_entry_list *entries)
{
    const struct pt_file *source = &pack->map.files.items[file];
    *header = (struct pt_gguf_header){
        .file = file, .first_entry = entries->count, .metadata = {source->name, .is_gguf = true}};
    struct parser parser = {
        .pack = pack, .header = header, .file = source->name, .items_left = MAX_KEPT_ITEMS};
    pt_cursor_init(&parser.cursor, source, pack->findings);
    if (!parse(&parser, entries)) {
        entries->count = header->first_entry;
        return false;
    }
    if (parser.beyond_ggml)
        pt_report(pack->findings, PT_NONSTANDARD_GGUF, source->name, NULL, "has %s, which llama.cpp refuses",
                  parser.beyond_ggml);
    return true;
}
