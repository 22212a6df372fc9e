#include "base/json.h"

#include <inttypes.h>

#include "base/memory.h"

/* cJSON takes 80 bytes for a value, however short. A real header of the largest size has about 6,000,000. */
enum { MAX_VALUES = 16000000 };

static void stop_for_memory(struct pt_json_scanner *json)
{
    if (!json->failed)
        pt_report_no_memory(json->origin.findings);
    pt_json_stop(json);
}

cJSON *pt_json_attach(struct pt_json_scanner *json, cJSON *parent, const char *key, cJSON *item)
{
    if (!json->failed && ++json->tree_values > MAX_VALUES) {
        pt_report(json->origin.findings, PT_LIMIT_EXCEEDED, json->origin.file, NULL,
                  "%s has more than %d values", json->origin.what, MAX_VALUES);
        pt_json_stop(json);
    }
    if (key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item))
        return item;
    cJSON_Delete(item);
    stop_for_memory(json);
    return NULL;
}

/* A number, or a word such as true or NaN. */
static cJSON *take_literal(struct pt_json_scanner *json)
{
    const char *token = json->at;
    uint64_t count = 0;
    bool is_count = pt_json_take_count(json, &count);
    if (json->failed)
        return NULL;
    if (strchr("tfn", *token))
        return *token == 'n' ? cJSON_CreateNull() : cJSON_CreateBool(*token == 't');
    size_t size = (size_t)(json->at - token);
    char *spelling = cJSON_malloc(size + 1);
    if (!spelling)
        return NULL;
    *(char *)mempcpy(spelling, token, size) = '\0';
    cJSON *item = NULL;
    if (is_count)
        item = cJSON_CreateNumber((double)count);
    else if (strpbrk(spelling, "NI"))
        item = cJSON_CreateArray();
    else if (json->dialect == PT_JSON_COUNTS && strpbrk(spelling, "-.eE"))
        item = cJSON_CreateObject();
    else
        item = cJSON_CreateNumber(strtod(spelling, NULL));
    if (item)
        item->valuestring = spelling;
    else
        cJSON_free(spelling);
    return item;
}

/* NOLINTNEXTLINE(misc-no-recursion): the scanner bounds the depth */
static cJSON *take_container(struct pt_json_scanner *json, char bracket)
{
    cJSON *container = bracket == '{' ? cJSON_CreateObject() : cJSON_CreateArray();
    if (!container)
        stop_for_memory(json);
    pt_json_enter(json, bracket);
    for (const char *key = NULL;
         bracket == '{' ? (key = pt_json_next_key(json)) != NULL : pt_json_next_item(json);)
        pt_json_attach(json, container, key, pt_json_take_tree(json));
    return container;
}

/* NOLINTNEXTLINE(misc-no-recursion): the scanner bounds the depth */
cJSON *pt_json_take_tree(struct pt_json_scanner *json)
{
    char byte = pt_json_peek(json);
    cJSON *tree = byte == '"'                  ? cJSON_CreateString(pt_json_take_string(json))
                  : byte == '{' || byte == '[' ? take_container(json, byte)
                                               : take_literal(json);
    if (tree && !json->failed)
        return tree;
    cJSON_Delete(tree);
    stop_for_memory(json);
    return NULL;
}

static cJSON *keep_if_finished(struct pt_json_scanner *json, cJSON *root)
{
    if (pt_json_finish(json))
        return root;
    cJSON_Delete(root);
    return NULL;
}

static struct pt_json_scanner scan_after_mark(char *text, size_t size, enum pt_json_dialect dialect,
                                              struct pt_json_origin origin)
{
    struct pt_json_scanner json = pt_json_scan(text, size, dialect, origin);
    json.at += dialect != PT_JSON_COUNTS && pt_after_prefix(text, PT_BYTE_ORDER_MARK) ? 3 : 0;
    return json;
}

cJSON *pt_json_parse_value(char *text, size_t size, enum pt_json_dialect dialect,
                           struct pt_json_origin origin)
{
    struct pt_json_scanner json = scan_after_mark(text, size, dialect, origin);
    return keep_if_finished(&json, pt_json_take_tree(&json));
}

static cJSON *take_whole_object(struct pt_json_scanner *json)
{
    return keep_if_finished(json, take_container(json, '{'));
}

cJSON *pt_json_parse(char *text, size_t size, enum pt_json_dialect dialect, struct pt_json_origin origin)
{
    struct pt_json_scanner json = scan_after_mark(text, size, dialect, origin);
    return take_whole_object(&json);
}

/* Rewrites UTF-16 as ASCII. JSON's own escapes are UTF-16 units, so no pairing of surrogates is needed. */
static void narrow_utf16(struct pt_text *narrow, const uint8_t *bytes, size_t size)
{
    bool big_endian = bytes[0] == 0xFE;
    pt_text_add(narrow, "");
    for (size_t at = 2; at + 1 < size; at += 2) {
        unsigned unit = (unsigned)bytes[at + !big_endian] << 8 | bytes[at + big_endian];
        char ascii = (char)unit;
        if (unit < 0x80)
            pt_text_append(narrow, &ascii, 1);
        else
            pt_text_format(narrow, "\\u%04x", unit);
    }
}

bool pt_json_load_text(const struct pt_file *file, struct pt_text *text)
{
    if (file->size > PT_JSON_MAX_FILE_BYTES)
        return pt_fail(text->findings, PT_LIMIT_EXCEEDED, file->name, NULL,
                       "has %" PRIu64 " bytes, and the limit for a JSON file is %" PRIu64, file->size,
                       PT_JSON_MAX_FILE_BYTES);
    char *bytes = pt_file_load(file, 0, file->size, text->findings);
    if (!bytes)
        return false;
    if (pt_after_prefix(bytes, "\xFF\xFE") || pt_after_prefix(bytes, "\xFE\xFF")) {
        narrow_utf16(text, (const uint8_t *)bytes, file->size);
        free(bytes);
    } else {
        *text = (struct pt_text){text->findings, bytes, file->size, file->size + 1, false};
    }
    return !text->failed;
}

bool pt_json_scan_file(struct pt_json_scanner *json, const struct pt_file *file, enum pt_code code,
                       struct pt_findings *findings)
{
    struct pt_text text = {.findings = findings};
    if (!pt_json_load_text(file, &text)) {
        pt_text_free(&text);
        return false;
    }
    *json = scan_after_mark(text.data, text.size, PT_JSON_CONFIG,
                            (struct pt_json_origin){findings, code, file->name, "the file"});
    return true;
}

cJSON *pt_json_parse_file(const struct pt_file *file, enum pt_code code, struct pt_findings *findings)
{
    struct pt_json_scanner json;
    if (!pt_json_scan_file(&json, file, code, findings))
        return NULL;
    cJSON *root = take_whole_object(&json);
    free(json.start);
    return root;
}

bool pt_json_check_file(const struct pt_file *file, enum pt_code code, struct pt_findings *findings)
{
    struct pt_json_scanner json;
    if (file->size > PT_JSON_MAX_FILE_BYTES)
        return true;
    if (!pt_json_scan_file(&json, file, code, findings))
        return false;
    json.allows_lone_surrogates = true;
    pt_json_skip(&json);
    bool ok = pt_json_finish(&json);
    free(json.start);
    return ok;
}

const cJSON *pt_json_member(const cJSON *object, const char *key)
{
    const cJSON *found = NULL;
    for (const cJSON *member = cJSON_IsObject(object) ? object->child : NULL; member; member = member->next) {
        if (pt_equal(member->string, key))
            found = member;
    }
    return found;
}

const char *pt_json_string(const cJSON *object, const char *key)
{
    const cJSON *member = pt_json_member(object, key);
    return cJSON_IsString(member) ? member->valuestring : NULL;
}

bool pt_json_count(const cJSON *item, uint64_t *value)
{
    if (!cJSON_IsNumber(item) ||
        !(item->valuedouble >= 0 && item->valuedouble <= (double)PT_JSON_MAX_INTEGER))
        return false;
    *value = (uint64_t)item->valuedouble;
    return (double)*value == item->valuedouble;
}

bool pt_json_counts(const cJSON *item, uint64_t *values, size_t capacity, size_t *count)
{
    *count = 0;
    if (!cJSON_IsArray(item))
        return false;
    for (const cJSON *element = item->child; element; element = element->next) {
        if (*count == capacity || !pt_json_count(element, &values[(*count)++]))
            return false;
    }
    return true;
}
