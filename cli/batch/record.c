#include "cli/batch/record.h"

#include "base/folder.h"
#include "base/json.h"
#include "base/json_writer.h"

#define VERSION_KEY "packtool_record"
enum { VERSION = 1 };

static const char *read_string(const cJSON *object, const char *key, struct pt_arena *arena)
{
    const char *string = pt_json_string(object, key);
    return string ? pt_arena_string(arena, string) : NULL;
}

static bool read_digest(const cJSON *object, const char *key, struct pt_digest *digest)
{
    return pt_json_digest(pt_json_member(object, key), digest);
}

static bool read_files(const cJSON *files, struct pt_record *record, struct pt_arena *arena)
{
    if (!cJSON_IsObject(files))
        return false;
    for (const cJSON *file = files->child; file; file = file->next) {
        struct pt_recorded_file read = {.name = pt_arena_string(arena, file->string)};
        if (!read.name || !pt_is_safe_name(read.name) || !pt_json_digest(file, &read.digest) ||
            !PT_PUSH(&record->files, arena->findings, read))
            return false;
    }
    return record->files.count > 0;
}

static bool read_findings(const cJSON *findings, struct pt_record *record, struct pt_arena *arena)
{
    if (!cJSON_IsArray(findings))
        return false;
    for (const cJSON *finding = findings->child; finding; finding = finding->next) {
        const char *code = pt_json_string(finding, "code");
        struct pt_recorded_finding *added = PT_APPEND(&record->findings, arena->findings);
        if (!added || !code || !pt_code_from_name(code, &added->code))
            return false;
        added->file = read_string(finding, "file", arena);
        added->tensor = read_string(finding, "tensor", arena);
        added->text = read_string(finding, "text", arena);
        added->advice = read_string(finding, "advice", arena);
        const char *excuse = pt_json_string(finding, "excuse");
        for (enum pt_excuse each = PT_EXCUSE_PUBLISHED; excuse && each < PT_EXCUSE_COUNT; each++)
            added->excuse = pt_equal(excuse, pt_excuse_name(each)) ? each : added->excuse;
        if (!added->text)
            return false;
    }
    return true;
}

static bool read_output(const cJSON *root, struct pt_record *record, struct pt_arena *arena)
{
    record->options = read_string(root, "options", arena);
    record->origin = read_string(root, "origin", arena);
    record->identity.padded = cJSON_IsTrue(pt_json_member(root, "padded"));
    return record->options && pt_json_count(pt_json_member(root, "checks"), &record->checks) &&
           read_digest(root, "content_id", &record->identity.content_id) &&
           read_digest(root, "side_digest", &record->identity.side_digest) &&
           read_digest(root, "rest", &record->identity.rest) &&
           read_digest(root, "origin_stamp", &record->origin_stamp) &&
           read_digest(root, "source_stamp", &record->source_stamp) &&
           read_digest(root, "output_stamp", &record->output_stamp) &&
           pt_json_count(pt_json_member(root, "output_bytes"), &record->output_bytes) &&
           read_findings(pt_json_member(root, "findings"), record, arena);
}

bool pt_parse_record(const struct pt_file *file, struct pt_record *record, struct pt_arena *arena)
{
    struct pt_findings quiet = PT_FINDINGS_INIT;
    cJSON *root = pt_json_parse_file(file, PT_BAD_CONFIG, &quiet);
    if (quiet.out_of_memory.message)
        pt_report_no_memory(arena->findings);
    pt_findings_free(&quiet);
    uint64_t version = 0;
    record->source = read_string(root, "source", arena);
    bool ok = record->source && pt_json_count(pt_json_member(root, VERSION_KEY), &version) &&
              read_digest(root, "relative_place", &record->relative_place) &&
              read_digest(root, "absolute_place", &record->absolute_place);
    if (!ok || !read_files(pt_json_member(root, "files"), record, arena))
        record->files.count = 0;
    record->complete = record->files.count > 0 && version == VERSION && read_output(root, record, arena);
    cJSON_Delete(root);
    return ok;
}

static void put_output(struct pt_json_writer *json, const struct pt_record *record)
{
    pt_json_put_string(json, "options", record->options);
    pt_json_put_count(json, "checks", record->checks);
    pt_json_put_string(json, "origin", record->origin);
    pt_json_put_digest(json, "origin_stamp", record->origin_stamp);
    pt_json_put_digest(json, "content_id", record->identity.content_id);
    pt_json_put_digest(json, "side_digest", record->identity.side_digest);
    pt_json_put_digest(json, "rest", record->identity.rest);
    pt_json_put_bool(json, "padded", record->identity.padded);
    pt_json_put_digest(json, "source_stamp", record->source_stamp);
    pt_json_put_digest(json, "output_stamp", record->output_stamp);
    pt_json_put_count(json, "output_bytes", record->output_bytes);
    pt_json_open_array(json, "findings");
    for (size_t i = 0; i < record->findings.count; i++) {
        const struct pt_recorded_finding *finding = &record->findings.items[i];
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "code", pt_code_info(finding->code)->name);
        pt_json_put_string(json, "file", finding->file);
        pt_json_put_string(json, "tensor", finding->tensor);
        pt_json_put_string(json, "text", finding->text);
        pt_json_put_string(json, "advice", finding->advice);
        pt_json_put_string(json, "excuse", pt_excuse_name(finding->excuse));
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
}

void pt_format_record(const struct pt_record *record, struct pt_text *text)
{
    struct pt_json_writer json = {.text = *text};
    pt_json_open_object(&json, NULL);
    pt_json_put_count(&json, VERSION_KEY, VERSION);
    pt_json_put_string(&json, "source", record->source);
    pt_json_put_digest(&json, "relative_place", record->relative_place);
    pt_json_put_digest(&json, "absolute_place", record->absolute_place);
    pt_json_open_object(&json, "files");
    for (size_t i = 0; i < record->files.count; i++)
        pt_json_put_digest(&json, record->files.items[i].name, record->files.items[i].digest);
    pt_json_close_object(&json);
    if (record->complete)
        put_output(&json, record);
    pt_json_close_object(&json);
    pt_json_end_line(&json);
    *text = json.text;
}

void pt_record_free(struct pt_record *record)
{
    free(record->files.items);
    free(record->findings.items);
    *record = (struct pt_record){0};
}

struct pt_recorded_finding pt_record_finding(const struct pt_finding *finding)
{
    return (struct pt_recorded_finding){finding->code,   finding->file,
                                        finding->tensor, pt_finding_text(finding),
                                        finding->advice, finding->excuse};
}

void pt_replay_finding(struct pt_findings *findings, struct pt_recorded_finding finding)
{
    pt_report_in_full(findings, finding.code, finding.excuse, finding.advice, finding.file, finding.tensor,
                      "%s", finding.text);
}
