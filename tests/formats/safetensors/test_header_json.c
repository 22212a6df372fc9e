/* The readers of headers and indexes build no tree. cJSON's own parser must read alike what they accept. */
#include <fcntl.h>

#include "formats/checkpoint/index.h"
#include "tests/support/header_oracle.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

#define HEADER \
    "{\"__metadata__\":{\"k\":\"v\"},\"a\\u0010\":{\"dtype\":\"F16\",\"shape\":[2,10],\"data_offsets\":[0," \
    "40]}," \
    "\"\xC3\xA9\":{\"data_offsets\":[40,41],\"dtype\":\"U8\",\"shape\":[]}} "
#define INDEX \
    "{\"metadata\": {\"total_size\": 41, \"k\": \"v\"}, \"weight_map\": {\"a\\u0010\": " \
    "\"./m.safetensors\", " \
    "\"\xC3\xA9\": \"m.safetensors\"}}\n"

typedef bool read_fn(struct bytes json, struct pt_arena *arena);

static bool read_header(struct bytes json, struct pt_arena *arena)
{
    struct bytes bytes = {0};
    add_bytes(&bytes, &(uint64_t){json.size}, 8);
    add_bytes(&bytes, json.data, json.size);
    add_bytes(&bytes, (const uint8_t[41]){0}, 41);
    write_file("m", bytes);
    struct pt_file file;
    struct pt_safetensors_header header = {0};
    expect(pt_file_open(&file, AT_FDCWD, "m", arena->findings));
    bool ok = pt_safetensors_read_header(&file, arena, &header) && pt_findings_ok(arena->findings);
    expect(!ok || oracle_agrees(text("%.*s", (int)json.size, json.data), &header));
    free(header.entries.items);
    pt_file_close(&file);
    return ok;
}

static void expect_index_alike(const struct pt_index *index, const char *json)
{
    cJSON *root = cJSON_ParseWithOpts(json, NULL, true);
    const cJSON *map = pt_json_member(root, "weight_map");
    expect_count(index->entries.count, cJSON_GetArraySize(map));
    for (size_t i = 0; i < index->entries.count; i++) {
        const char *file = pt_json_string(map, index->entries.items[i].tensor);
        expect(file != NULL);
        expect_text(index->entries.items[i].file, pt_after_prefix(file, "./") ? file + 2 : file);
    }
    uint64_t total = 0;
    expect_count(index->has_total_size,
                 pt_json_count(pt_json_member(pt_json_member(root, "metadata"), "total_size"), &total));
    expect(!index->has_total_size || index->total_size == total);
    cJSON_Delete(root);
}

static bool read_index(struct bytes json, struct pt_arena *arena)
{
    write_file("m", json);
    struct pt_file file;
    struct pt_index index;
    expect(pt_file_open(&file, AT_FDCWD, "m", arena->findings));
    bool ok = pt_index_read(&index, &file, arena, arena->findings);
    const char *string = text("%.*s", (int)json.size, json.data);
    if (ok && !strstr(string, "\\u0000"))
        expect_index_alike(&index, string);
    pt_index_free(&index);
    pt_file_close(&file);
    return ok;
}

/* The codes of the findings, each with a space after it. */
static const char *codes_for(read_fn *read, struct bytes json)
{
    struct pt_findings findings;
    pt_findings_init(&findings, NULL);
    struct pt_arena arena = {.findings = &findings};
    bool ok = read(json, &arena);
    const char *codes = "";
    for (const struct pt_finding *finding = findings.first; finding; finding = finding->next)
        codes = text("%s%s ", codes, pt_code_info(finding->code)->name);
    pt_arena_free(&arena);
    pt_findings_free(&findings);
    expect_count(ok, !*codes);
    return codes;
}

static struct bytes bytes_of(const char *json)
{
    return copy_bytes(json, strlen(json));
}

static void change_each_byte(read_fn *read, const char *json, const char *only_code)
{
    static const char others[] = "\0\"\\,}]0-. \xFF";
    expect_text(codes_for(read, bytes_of(json)), "");
    for (size_t at = 0; json[at]; at++) {
        /* The last turn takes the byte out. */
        for (size_t other = 0; other < sizeof others; other++) {
            const void *mark = scratch_mark();
            name_row("byte %zu, change %zu", at, other);
            struct bytes changed = bytes_of(json);
            changed.data[at] = (uint8_t)others[other];
            if (other + 1 == sizeof others)
                memmove(changed.data + at, changed.data + at + 1, --changed.size - at);
            const char *codes = codes_for(read, changed);
            cJSON *root = cJSON_ParseWithOpts(text("%.*s", (int)changed.size, changed.data), NULL, true);
            bool is_json = root != NULL;
            cJSON_Delete(root);
            if (!is_json)
                expect_text(codes, only_code);
            scratch_release(mark);
        }
    }
}

TEST(a_header_with_any_byte_changed)
{
    change_each_byte(read_header, HEADER, "bad-header ");
}

TEST(an_index_with_any_byte_changed)
{
    change_each_byte(read_index, INDEX, "bad-index ");
}

TEST(what_the_usual_writers_never_write)
{
    static const char *const rows[][3] = {
        {"[2,10]", "[2,10,9007199254740992,0]", "bad-header "},
        {"[2,10]", "[2,10,18446744073709551617]", "bad-header "},
        {"[2,10]", "[2e0,10]", "bad-header "},
        {"[2,10]", "[2,[10]]", "bad-header "},
        {"[2,10]", "{\"a\":[2,10]}", "bad-header "},
        {"[2,10]", "[2,10],\"shape\":[2,10]", "duplicate-key "},
        {"[40,41]", "[40,41,42]", "bad-header "},
        {"\"shape\":[]", "\"dtype\":\"U8\"", "duplicate-key "},
        {"\"U8\"", "\"Q8_0\"", "unsupported-type "},
        {"\"U8\",\"shape\":[]}", "\"Q8_0\",\"shape\":[]},", "bad-header "},
        {"\"U8\"", "\"U8\",\"more\":1", ""},
        {"\"U8\"", "\"U8\",\"more\":\"\\ud800\"", "bad-header "},
        {"\"v\"},", "\"v\"},\"b\":[\"U8\",[0],[0,0],1],", "bad-header "},
        {"\"v\"},", "1},\"b\":[],\"c\":[\"u8\",[0],[0,0]],", "bad-header bad-header unsupported-type "},
        {"\"v\"},", "\"v\"},\"__metadata__\":{},", "duplicate-key "},
        {"\"k\": \"v\"}", "\"k\": \"v\"}, \"weight_map\": {\"b\": \"c\", \"d\": 1, \"e\": \"/\"}", ""},
        {"\"m.safetensors\"}", "\"m\"}, \"weight_map\": []", "bad-index "},
        {"\"m.safetensors\"}", "\"m\", \"b\": {}, \"c\": \"/\", \"c\": \"m\"}",
         "bad-index duplicate-key unsafe-path "},
        {"\"k\": \"v\"", "\"total_size\": \"v\"", ""},
        {"\"k\": \"v\"}", "\"k\": NaN,}", "bad-index "},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][1]);
        bool in_header = strstr(HEADER, rows[i][0]);
        struct bytes json = bytes_of(replaced(in_header ? HEADER : INDEX, rows[i][0], rows[i][1]));
        expect_text(codes_for(in_header ? read_header : read_index, json), rows[i][2]);
    }
}

RUN(CASE(a_header_with_any_byte_changed), CASE(an_index_with_any_byte_changed),
    CASE(what_the_usual_writers_never_write))
