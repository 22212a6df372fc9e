#define ZLIB_CONST
#include <zlib.h>

#include "formats/container/entries.h"
#include "geometry/family.h"

enum { BUFFER_BYTES = 1 << 16 };

struct writer {
    struct pt_json_writer json;
    z_stream stream;
    struct pt_text *deflated;
};

static void deflate_text(struct writer *writer, int flush)
{
    uint8_t buffer[BUFFER_BYTES];
    writer->stream.next_in = (const Bytef *)pt_text_string(&writer->json.text);
    writer->stream.avail_in = (uInt)writer->json.text.size;
    do {
        writer->stream.next_out = buffer;
        writer->stream.avail_out = sizeof buffer;
        deflate(&writer->stream, flush);
        pt_text_append(writer->deflated, buffer, sizeof buffer - writer->stream.avail_out);
    } while (writer->stream.avail_out == 0);
    writer->stream.next_out = NULL;
    pt_text_clear(&writer->json.text);
}

static struct pt_json_writer *begin_record(struct writer *writer, const char *kind)
{
    pt_json_open_object(&writer->json, NULL);
    pt_json_put_string(&writer->json, "record", kind);
    return &writer->json;
}

static void end_record(struct writer *writer)
{
    pt_json_close_object(&writer->json);
    pt_json_end_line(&writer->json);
    if (writer->json.text.size >= BUFFER_BYTES)
        deflate_text(writer, Z_NO_FLUSH);
}

static void write_stored_findings(struct pt_json_writer *json, const struct pt_pack *pack)
{
    struct pt_arena arena = {.findings = pack->findings};
    struct pt_stored_findings stored_findings = pack->stored_findings;
    json->text.failed |= !pt_gather_stored_findings(&stored_findings, &arena);
    bool any = false;
    for (enum pt_code code = 0; code < PT_CODE_COUNT; code++) {
        const struct pt_stored_finding *stored_finding = &stored_findings.of[code];
        if (!stored_finding->text)
            continue;
        if (!any)
            pt_json_open_array(json, "caveats");
        any = true;
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "code", pt_code_info(code)->name);
        pt_json_put_string(json, "tensor", stored_finding->tensor);
        pt_json_put_string(json, "text", stored_finding->text);
        pt_json_put_count(json, "count", stored_finding->count);
        if (stored_finding->excuse)
            pt_json_put_string(json, "excuse", pt_excuse_name(stored_finding->excuse));
        pt_json_close_object(json);
    }
    if (any)
        pt_json_close_array(json);
    pt_arena_free(&arena);
}

/* A user's description goes with all that it uses, which a later release may change. A built-in one is named
 * only where the family's name does not lead to it. */
static void write_description(struct pt_json_writer *json, const struct pt_pack *pack)
{
    const struct pt_family *family = pt_applied_family(pack);
    if (family && !family->is_supplied &&
        (family->serves_when || !pt_lists_word(family->model_types, pack->family)))
        pt_json_put_string(json, "rules", family->sources->name);
    if (!family || !family->is_supplied)
        return;
    pt_json_open_array(json, "descriptions");
    for (const struct pt_description *file = family->sources; file; file = file->next) {
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "name", file->name);
        pt_json_put_string(json, "text", file->text);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
}

static void write_source(struct writer *writer, const struct pt_pack *pack)
{
    const struct pt_container *container = pack->container;
    struct pt_json_writer *json = begin_record(writer, "source");
    pt_json_put_string(json, "format", container ? container->source_format : pack->format);
    pt_json_put_string(json, "variant", container ? container->source_variant : pack->variant);
    pt_json_put_string(json, "family", pack->family);
    pt_json_put_bool(json, "family_rules", pack->family_rules);
    write_description(json, pack);
    if (pack->rules_waived)
        pt_json_put_bool(json, "rules_waived", true);
    pt_json_put_count(json, "stored_tensor_count",
                      container ? container->source_stored_tensor_count : pack->stored_tensor_count);
    pt_json_put_string(json, "tied_head", pack->tied_head);
    pt_json_put_string(json, "tied_embedding", pack->tied_embedding);
    write_stored_findings(json, pack);
    end_record(writer);
}

static void write_tensor(struct writer *writer, const struct pt_tensor *tensor)
{
    struct pt_json_writer *json = begin_record(writer, "tensor");
    pt_json_put_string(json, "name", tensor->name);
    if (tensor->stored_name)
        pt_json_put_string(json, "stored_name", tensor->stored_name);
    pt_json_put_counts(json, "shape", tensor->shape.dims, tensor->shape.rank);
    pt_json_put_string(json, "codec", pt_codec_name(tensor->codec));
    pt_json_put_string(json, "type", pt_tensor_type_name(tensor));
    if (tensor->codec == PT_CODEC_OPAQUE)
        pt_json_put_count(json, "bytes", tensor->opaque.bytes);
    uint64_t params[PT_MAX_CODEC_PARAMS];
    size_t param_count = pt_tensor_params(tensor, params);
    if (param_count > 0)
        pt_json_put_counts(json, "params", params, param_count);
    if (tensor->transposed)
        pt_json_put_bool(json, "transposed", true);
    if (tensor->plus_one)
        pt_json_put_bool(json, "plus_one", true);
    end_record(writer);
}

static void write_ranges(struct pt_json_writer *json, const char *key, const struct pt_range *ranges,
                         size_t count)
{
    pt_json_open_array(json, key);
    for (const struct pt_range *range = ranges; range < ranges + count; range++)
        pt_json_put_counts(json, NULL, (const uint64_t[]){range->file, range->offset, range->size}, 3);
    pt_json_close_array(json);
}

static void write_segment(struct writer *writer, const struct pt_segment *segment)
{
    struct pt_json_writer *json = begin_record(writer, segment->is_view ? "view" : "segment");
    pt_json_put_string(json, "layout", pt_layout_ops(segment->layout)->name);
    if (segment->big_endian)
        pt_json_put_bool(json, "big_endian", true);
    size_t params = PT_LAYOUT_PARAMS;
    while (params > 0 && segment->params[params - 1] == 0)
        params--;
    if (params > 0)
        pt_json_put_counts(json, "params", segment->params, params);
    write_ranges(json, "parts", segment->parts, segment->part_count);
    if (segment->shard_count > 0)
        write_ranges(json, "shards", segment->shards, segment->shard_count);
    end_record(writer);
}

static void write_records(struct writer *writer, const struct pt_pack *pack)
{
    const struct pt_file_map *source = pt_source_map(pack);
    write_source(writer, pack);
    for (size_t i = 0; i < source->files.count; i++) {
        struct pt_json_writer *json = begin_record(writer, "file");
        pt_json_put_string(json, "name", source->files.items[i].name);
        pt_json_put_count(json, "size", source->files.items[i].size);
        end_record(writer);
    }
    for (const struct pt_fact *fact = pack->ledger.first; fact; fact = fact->next) {
        pt_fact_write_json(fact, begin_record(writer, "fact"));
        end_record(writer);
    }
    for (size_t i = 0; i < source->segments.count; i++) {
        const struct pt_segment *segment = &source->segments.items[i];
        for (unsigned tensor = 0; tensor < segment->tensor_count; tensor++)
            write_tensor(writer, &pack->tensors.items[segment->first_tensor + tensor]);
        write_segment(writer, segment);
    }
}

bool pt_manifest_write(const struct pt_pack *pack, struct pt_text *deflated)
{
    struct writer writer = {.json.text.findings = pack->findings, .deflated = deflated};
    if (deflateInit(&writer.stream, Z_BEST_SPEED) != Z_OK) {
        pt_report_no_memory(pack->findings);
        return false;
    }
    write_records(&writer, pack);
    deflate_text(&writer, Z_FINISH);
    deflateEnd(&writer.stream);
    bool ok = !writer.json.text.failed && !deflated->failed;
    pt_text_free(&writer.json.text);
    return ok;
}
