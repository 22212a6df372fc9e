#include "cli/batch/lock_file.h"

#include <inttypes.h>

#include "base/json.h"
#include "base/json_writer.h"

#define VERSION_KEY "packtool_lock"
enum { VERSION = 1 };

struct parser {
    const char *file;
    struct pt_arena *arena;
};

static bool refuse(struct parser parser, const char *pack, const char *problem, const char *key)
{
    return pt_fail(parser.arena->findings, PT_BAD_LOCK, parser.file, NULL, "the pack \"%s\" %s \"%s\"", pack,
                   problem, key);
}

static bool read_digest(struct parser parser, const cJSON *entry, const char *key, struct pt_digest *digest)
{
    return pt_json_digest(pt_json_member(entry, key), digest) ||
           refuse(parser, entry->string, "needs 32 hex digits for", key);
}

static bool read_sides(struct parser parser, const cJSON *sides, struct pt_locked_pack *pack)
{
    if (!cJSON_IsObject(sides))
        return refuse(parser, pack->name, "needs an object for", "side_files");
    pack->sides = pt_arena_alloc(parser.arena, (size_t)cJSON_GetArraySize(sides), sizeof *pack->sides);
    if (!pack->sides)
        return false;
    for (const cJSON *side = sides->child; side; side = side->next) {
        struct pt_locked_side *added = &pack->sides[pack->side_count++];
        added->name = pt_arena_string(parser.arena, side->string);
        if (!added->name)
            return false;
        if (!pt_json_digest(side, &added->digest))
            return refuse(parser, pack->name, "needs 32 hex digits for", side->string);
    }
    pt_sort(pack->sides, pack->side_count, sizeof *pack->sides, pt_compare_names);
    for (size_t i = 1; i < pack->side_count; i++) {
        if (pt_equal(pack->sides[i - 1].name, pack->sides[i].name))
            return refuse(parser, pack->name, "has two digests for", pack->sides[i].name);
    }
    return true;
}

static bool read_pack(struct parser parser, const cJSON *entry, struct pt_locked_pack *pack)
{
    const char *source = pt_json_string(entry, "source");
    const cJSON *sides = pt_json_member(entry, "side_files");
    pack->name = pt_arena_string(parser.arena, entry->string);
    pack->source = pt_arena_string(parser.arena, source ? source : "");
    pack->whole_folder = cJSON_IsTrue(pt_json_member(entry, "whole_folder"));
    return pack->name && pack->source && read_digest(parser, entry, "content_id", &pack->content_id) &&
           read_digest(parser, entry, "side_digest", &pack->side_digest) &&
           (!sides || cJSON_IsNull(sides) || read_sides(parser, sides, pack));
}

static bool read_packs(struct parser parser, const cJSON *root, pt_locked_packs *packs)
{
    struct pt_findings *findings = parser.arena->findings;
    uint64_t version = 0;
    if (!pt_json_count(pt_json_member(root, VERSION_KEY), &version) || version == 0)
        return pt_fail(findings, PT_BAD_LOCK, parser.file, NULL,
                       "is not a lock file: it has no version number under \"" VERSION_KEY "\"");
    if (version > VERSION)
        return pt_fail(findings, PT_NEWER_VERSION, parser.file, NULL,
                       "has lock version %" PRIu64 ", which is newer than this packtool's %d", version,
                       VERSION);
    const cJSON *entries = pt_json_member(root, "packs");
    if (!cJSON_IsObject(entries))
        return pt_fail(findings, PT_BAD_LOCK, parser.file, NULL, "has no object under \"packs\"");
    for (const cJSON *entry = entries->child; entry; entry = entry->next) {
        struct pt_locked_pack *pack = PT_APPEND(packs, findings);
        if (!pack || !read_pack(parser, entry, pack))
            return false;
    }
    pt_sort(packs->items, packs->count, sizeof *packs->items, pt_compare_names);
    for (size_t i = 1; i < packs->count; i++) {
        if (pt_equal(packs->items[i - 1].name, packs->items[i].name))
            return refuse(parser, packs->items[i].name, "occurs twice under", "packs");
    }
    return true;
}

bool pt_parse_lock(const struct pt_file *file, pt_locked_packs *packs, struct pt_arena *arena)
{
    cJSON *root = pt_json_parse_file(file, PT_BAD_LOCK, arena->findings);
    bool ok = root && read_packs((struct parser){file->name, arena}, root, packs);
    cJSON_Delete(root);
    return ok;
}

/* Starts a member on a line of its own. Its value comes next. */
static void put_key(struct pt_json_writer *json, int depth, const char *key)
{
    pt_text_format(&json->text, "%s\n%*s", json->needs_comma ? "," : "", 2 * depth, "");
    json->needs_comma = false;
    pt_json_put_string(json, NULL, key);
    pt_text_add(&json->text, ": ");
    json->needs_comma = false;
}

static void close_object(struct pt_json_writer *json, int depth)
{
    if (json->needs_comma)
        pt_text_format(&json->text, "\n%*s", 2 * depth, "");
    pt_json_close_object(json);
}

static void put_pack(struct pt_json_writer *json, const struct pt_locked_pack *pack)
{
    put_key(json, 2, pack->name);
    pt_json_open_object(json, NULL);
    put_key(json, 3, "source");
    pt_json_put_string(json, NULL, pack->source);
    put_key(json, 3, "content_id");
    pt_json_put_digest(json, NULL, pack->content_id);
    put_key(json, 3, "side_digest");
    pt_json_put_digest(json, NULL, pack->side_digest);
    if (pack->whole_folder) {
        put_key(json, 3, "whole_folder");
        pt_json_put_bool(json, NULL, true);
    }
    if (pack->sides) {
        put_key(json, 3, "side_files");
        pt_json_open_object(json, NULL);
        for (size_t i = 0; i < pack->side_count; i++) {
            put_key(json, 4, pack->sides[i].name);
            pt_json_put_digest(json, NULL, pack->sides[i].digest);
        }
        close_object(json, 3);
    }
    close_object(json, 2);
}

void pt_format_lock(const pt_locked_packs *packs, struct pt_text *text)
{
    struct pt_json_writer json = {.text = *text};
    pt_json_open_object(&json, NULL);
    put_key(&json, 1, VERSION_KEY);
    pt_json_put_count(&json, NULL, VERSION);
    put_key(&json, 1, "packs");
    pt_json_open_object(&json, NULL);
    for (size_t i = 0; i < packs->count; i++)
        put_pack(&json, &packs->items[i]);
    close_object(&json, 1);
    close_object(&json, 0);
    pt_json_end_line(&json);
    *text = json.text;
}
