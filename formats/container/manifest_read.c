#include <inttypes.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/folder.h"
#include "base/json.h"
#include "formats/container/entries.h"
#include "geometry/description/catalogue.h"

enum { BUFFER_BYTES = 1 << 15, MAX_LINE_BYTES = 1 << 20, MAX_FACTS = 4096 };

struct reader {
    struct pt_pack *pack;
    struct pt_container *container;
    const struct pt_file *file;
    struct pt_text line;
    uint64_t line_number;
    size_t facts;
    size_t unplaced; /* tensors since the last segment */
    uint8_t deflated[BUFFER_BYTES];
    char text[BUFFER_BYTES];
};

static bool refuse(const struct reader *reader, const char *problem)
{
    return pt_fail(reader->pack->findings, PT_BAD_CONTAINER, reader->file->name, NULL,
                   "line %" PRIu64 " of the manifest %s", reader->line_number, problem);
}

/* The manifest's digest has been checked, so a word that we do not know was written on purpose. */
static bool refuse_as_newer(const struct reader *reader, const char *what, const char *word)
{
    if (!word)
        return refuse(reader, "lacks a member that it needs");
    return pt_fail(reader->pack->findings, PT_NEWER_VERSION, reader->file->name, NULL,
                   "uses the %s \"%s\", which this packtool does not know", what, word);
}

/* Copies a member that is a string; one that is null or absent gives NULL. */
static bool keep_string(const struct reader *reader, const cJSON *record, const char *key, const char **kept)
{
    const char *value = pt_json_string(record, key);
    *kept = value ? pt_arena_string(&reader->pack->arena, value) : NULL;
    return !value || *kept;
}

static bool read_stored_findings(const struct reader *reader, const cJSON *listed)
{
    for (const cJSON *item = listed ? listed->child : NULL; item; item = item->next) {
        const char *code = pt_json_string(item, "code");
        struct pt_stored_finding stored_finding = {.tensor = pt_json_string(item, "tensor"),
                                                   .text = pt_json_string(item, "text")};
        if (!code || !stored_finding.text ||
            !pt_json_count(pt_json_member(item, "count"), &stored_finding.count))
            return refuse(reader, "does not describe a caveat");
        const char *excuse = pt_json_string(item, "excuse");
        for (enum pt_excuse each = PT_EXCUSE_NONE + 1; excuse && each < PT_EXCUSE_COUNT; each++)
            stored_finding.excuse = pt_equal(excuse, pt_excuse_name(each)) ? each : stored_finding.excuse;
        if (!pt_recall_stored_finding(&reader->pack->stored_findings, code, stored_finding,
                                      reader->file->name, &reader->pack->arena))
            return false;
    }
    return true;
}

/* A description that this release cannot read costs the container its rules, and nothing else. */
static bool read_descriptions(struct reader *reader, const cJSON *list)
{
    struct pt_pack *pack = reader->pack;
    struct pt_description *files = pt_arena_alloc(&pack->arena, pt_setting_length(list), sizeof *files);
    struct pt_description *file = files;
    for (const cJSON *item = list->child; files && item; item = item->next, file++) {
        if (!keep_string(reader, item, "name", &file->name) ||
            !keep_string(reader, item, "text", &file->text))
            return false;
        if (!file->name || !file->text)
            return refuse(reader, "does not hold a description");
        file->next = item->next ? file + 1 : NULL;
    }
    if (!files)
        return false;
    struct pt_findings quiet = PT_FINDINGS_INIT;
    pack->arena.findings = &quiet;
    pack->rules = pt_compile_family(files, &pack->arena);
    pack->arena.findings = pack->findings;
    bool ok = pt_pass_on_machine_faults(&quiet, pack->findings);
    pt_findings_free(&quiet);
    pt_report(pack->findings, PT_SUPPLIED_FAMILY, reader->file->name, NULL,
              pack->rules ? "holds %.100s, the description that it was imported with, and follows that"
                          : "holds %.100s, a description that this release cannot read, so no rules apply",
              files->name);
    return ok;
}

static bool read_rules(struct reader *reader, const cJSON *record)
{
    struct pt_pack *pack = reader->pack;
    const cJSON *descriptions = pt_json_member(record, "descriptions");
    const char *name = pt_json_string(record, "rules");
    pack->supplied = NULL;
    if (pt_setting_length(descriptions) > 0 && !read_descriptions(reader, descriptions))
        return false;
    if (name)
        pack->rules = pt_built_in_family(name, &pack->arena);
    else if (!descriptions)
        pt_choose_family(pack, pack->family, NULL);
    /* A later release may have had rules for a family that this one lacks. */
    pack->family_rules &= pack->rules != NULL;
    return true;
}

static bool read_source(struct reader *reader, const cJSON *record)
{
    struct pt_pack *pack = reader->pack;
    struct pt_container *container = reader->container;
    pack->family_rules = cJSON_IsTrue(pt_json_member(record, "family_rules"));
    /* A container is taken as it was imported, whatever the options are now. */
    pack->rules_waived = cJSON_IsTrue(pt_json_member(record, "rules_waived"));
    if (pack->rules_waived)
        pt_report(pack->findings, PT_RULES_WAIVED, reader->file->name, NULL,
                  "was imported with --no-family-rules, so its shapes were not checked against a config");
    if (!keep_string(reader, record, "format", &container->source_format) ||
        !keep_string(reader, record, "variant", &container->source_variant) ||
        !keep_string(reader, record, "family", &pack->family) ||
        !keep_string(reader, record, "tied_head", &pack->tied_head) ||
        !keep_string(reader, record, "tied_embedding", &pack->tied_embedding) ||
        !read_stored_findings(reader, pt_json_member(record, "caveats")) || !read_rules(reader, record))
        return false;
    return (container->source_format && pt_json_count(pt_json_member(record, "stored_tensor_count"),
                                                      &container->source_stored_tensor_count)) ||
           refuse(reader, "does not describe the source");
}

static bool read_file(struct reader *reader, const cJSON *record)
{
    struct pt_file file = {.fd = -1};
    if (!keep_string(reader, record, "name", &file.name))
        return false;
    if (!file.name || !pt_json_count(pt_json_member(record, "size"), &file.size) ||
        reader->container->source.files.count == PT_MAX_FILES)
        return refuse(reader, "does not describe a file");
    if (!pt_is_safe_name(file.name))
        return pt_fail(reader->pack->findings, PT_UNSAFE_PATH, reader->file->name, NULL,
                       "names the file \"%s\", which is not a path inside a folder", file.name);
    return PT_PUSH(&reader->container->source.files, reader->pack->findings, file);
}

static bool read_fact(struct reader *reader, const cJSON *record)
{
    const char *name = NULL;
    const cJSON *witnesses = pt_json_member(record, "witnesses");
    if (!keep_string(reader, record, "name", &name))
        return false;
    if (!name || !cJSON_IsArray(witnesses) || ++reader->facts > MAX_FACTS)
        return refuse(reader, "does not describe a fact");
    struct pt_fact *fact = pt_add_fact(reader->pack, name);
    for (const cJSON *item = witnesses->child; fact && item; item = item->next) {
        struct pt_witness witness = {0};
        if (!keep_string(reader, item, "name", &witness.name) ||
            !keep_string(reader, item, "detail", &witness.detail) ||
            !keep_string(reader, item, "value", &witness.value.text))
            return false;
        if (witness.value.text)
            witness.value.kind = PT_VALUE_TEXT;
        else if (pt_json_count(pt_json_member(item, "value"), &witness.value.count))
            witness.value.kind = PT_VALUE_COUNT;
        pt_witness_add(fact, witness);
    }
    return fact != NULL;
}

static bool read_encoding(struct reader *reader, const cJSON *record, struct pt_tensor *tensor)
{
    const char *codec = pt_json_string(record, "codec");
    const char *type = pt_json_string(record, "type");
    tensor->transposed = cJSON_IsTrue(pt_json_member(record, "transposed"));
    tensor->plus_one = cJSON_IsTrue(pt_json_member(record, "plus_one"));
    if (!codec || !pt_codec_from_name(codec, &tensor->codec))
        return refuse_as_newer(reader, "codec", codec);
    if (tensor->codec == PT_CODEC_OPAQUE)
        return keep_string(reader, record, "type", &tensor->opaque.type_name) &&
               (pt_json_count(pt_json_member(record, "bytes"), &tensor->opaque.bytes) ||
                refuse(reader, "gives an opaque tensor no size"));
    uint64_t params[PT_MAX_CODEC_PARAMS] = {0};
    size_t count = 0;
    const cJSON *listed = pt_json_member(record, "params");
    if (listed && !pt_json_counts(listed, params, PT_MAX_CODEC_PARAMS, &count))
        return refuse(reader, "gives a tensor params that are not a few numbers");
    return (type && pt_tensor_parse_type(tensor, type, params)) || refuse_as_newer(reader, "type", type);
}

static bool read_tensor(struct reader *reader, const cJSON *record)
{
    struct pt_tensor tensor = {0};
    uint64_t dims[PT_MAX_RANK];
    size_t rank = 0;
    if (!keep_string(reader, record, "name", &tensor.name) ||
        !keep_string(reader, record, "stored_name", &tensor.stored_name) ||
        !read_encoding(reader, record, &tensor))
        return false;
    if (!tensor.name || !pt_json_counts(pt_json_member(record, "shape"), dims, PT_MAX_RANK, &rank))
        return refuse(reader, "does not describe a tensor");
    if (!pt_shape_copy(&tensor.shape, (struct pt_shape){(unsigned)rank, dims}, &reader->pack->arena))
        return false;
    if (!pt_shape_elements(tensor.shape, &tensor.elements) || !pt_tensor_is_valid(&tensor))
        return refuse(reader, "gives a tensor a shape that its codec cannot hold");
    if (++reader->unplaced > PT_MAX_SEGMENT_TENSORS)
        return refuse(reader, "is one tensor too many for a segment");
    return pt_pack_add_tensor(reader->pack, &tensor);
}

static bool read_ranges(const struct reader *reader, const cJSON *listed, struct pt_range *ranges,
                        size_t most, size_t *count)
{
    *count = 0;
    for (const cJSON *item = listed->child; item; item = item->next) {
        uint64_t numbers[3];
        size_t found = 0;
        if (*count == most || !pt_json_counts(item, numbers, 3, &found) || found != 3 ||
            numbers[0] >= reader->container->source.files.count)
            return refuse(reader, "has a part that is not a range of one of the files");
        ranges[(*count)++] = (struct pt_range){(uint32_t)numbers[0], numbers[1], numbers[2]};
    }
    return true;
}

static bool read_shards(const struct reader *reader, const cJSON *listed, struct pt_segment *segment)
{
    if (!listed)
        return true;
    size_t count = PT_MIN((size_t)cJSON_GetArraySize(listed), (size_t)PT_MAX_SHARDS);
    struct pt_range *shards = pt_arena_alloc(&reader->pack->arena, count, sizeof *shards);
    if (!shards || !read_ranges(reader, listed, shards, count, &count))
        return false;
    segment->shards = shards;
    segment->shard_count = (uint32_t)count;
    return (count > 0 && pt_segment_shards_fit(segment)) ||
           refuse(reader, "has shards that do not make up the first part of a verbatim segment");
}

static bool read_segment(struct reader *reader, const cJSON *record)
{
    struct pt_range parts[PT_MAX_PARTS];
    struct pt_segment segment = {.tensor_count = (uint8_t)reader->unplaced,
                                 .big_endian = cJSON_IsTrue(pt_json_member(record, "big_endian")),
                                 .is_view = pt_equal(pt_json_string(record, "record"), "view"),
                                 .parts = parts};
    const char *layout = pt_json_string(record, "layout");
    if (!layout || !pt_layout_from_name(layout, &segment.layout))
        return refuse_as_newer(reader, "layout", layout);
    size_t count = 0;
    const cJSON *params = pt_json_member(record, "params");
    const cJSON *listed = pt_json_member(record, "parts");
    if (!segment.tensor_count || !cJSON_IsArray(listed) || !listed->child ||
        (params && !pt_json_counts(params, segment.params, PT_LAYOUT_PARAMS, &count)))
        return refuse(reader, "does not describe a segment");
    if (!read_ranges(reader, listed, parts, PT_MAX_PARTS, &count))
        return false;
    segment.part_count = (uint8_t)count;
    if (!read_shards(reader, pt_json_member(record, "shards"), &segment))
        return false;
    reader->unplaced = 0;
    return pt_pack_add_segment(reader->pack, &reader->container->source, segment);
}

static bool read_record(struct reader *reader, const cJSON *record)
{
    static const struct {
        const char *kind;
        bool (*read)(struct reader *reader, const cJSON *record);
    } kinds[] = {{"source", read_source}, {"file", read_file},       {"fact", read_fact},
                 {"tensor", read_tensor}, {"segment", read_segment}, {"view", read_segment}};
    const char *kind = pt_json_string(record, "record");
    for (size_t i = 0; kind && i < PT_COUNT(kinds); i++) {
        if (!pt_equal(kind, kinds[i].kind))
            continue;
        if ((kinds[i].read == read_source) != (reader->line_number == 1))
            return refuse(reader, "is out of order: the source record comes first, and once");
        return kinds[i].read(reader, record);
    }
    return refuse_as_newer(reader, "record", kind);
}

static bool take_text(struct reader *reader, const char *text, size_t size)
{
    for (const char *end = text + size; text < end;) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        pt_text_append(&reader->line, text, (size_t)((newline ? newline : end) - text));
        if (reader->line.failed)
            return false;
        if (reader->line.size > MAX_LINE_BYTES)
            return refuse(reader, "is longer than 1 MiB");
        if (!newline)
            break;
        struct pt_json_origin origin = {reader->pack->findings, PT_BAD_CONTAINER, reader->file->name,
                                        "a line of the manifest"};
        cJSON *record = pt_json_parse(reader->line.data, reader->line.size, PT_JSON_COUNTS, origin);
        bool ok = record && read_record(reader, record);
        cJSON_Delete(record);
        if (!ok)
            return false;
        pt_text_clear(&reader->line);
        reader->line_number++;
        text = newline + 1;
    }
    return true;
}

static bool inflate_records(struct reader *reader, z_stream *stream, struct pt_range range, uint64_t limit)
{
    for (int result = Z_OK; result != Z_STREAM_END;) {
        if (stream->avail_in == 0) {
            stream->next_in = reader->deflated;
            stream->avail_in = (uInt)PT_MIN(range.size - stream->total_in, sizeof reader->deflated);
            if (!pt_file_read(reader->file, range.offset + stream->total_in, reader->deflated,
                              stream->avail_in, reader->pack->findings))
                return false;
        }
        stream->next_out = (Bytef *)reader->text;
        stream->avail_out = sizeof reader->text;
        result = inflate(stream, Z_NO_FLUSH);
        if (result == Z_MEM_ERROR) {
            pt_report_no_memory(reader->pack->findings);
            return false;
        }
        if (result != Z_OK && result != Z_STREAM_END)
            return refuse(reader, "is not part of a whole zlib stream");
        if (stream->total_out > limit)
            return refuse(reader, "lies past the size that a manifest of this header can have");
        if (!take_text(reader, reader->text, sizeof reader->text - stream->avail_out))
            return false;
    }
    return (stream->total_in == range.size && reader->line.size == 0 && reader->unplaced == 0 &&
            reader->container->source.files.count > 0) ||
           refuse(reader, "is where it ends, unfinished");
}

bool pt_manifest_read(struct pt_pack *pack, struct pt_range range, uint64_t limit)
{
    struct reader reader = {.pack = pack,
                            .container = pack->container,
                            .file = &pack->map.files.items[range.file],
                            .line.findings = pack->findings,
                            .line_number = 1};
    z_stream stream = {0};
    if (inflateInit(&stream) != Z_OK) {
        pt_report_no_memory(pack->findings);
        return false;
    }
    bool ok = inflate_records(&reader, &stream, range, limit);
    inflateEnd(&stream);
    pt_text_free(&reader.line);
    return ok;
}
