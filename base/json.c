#include "base/json.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text_file.h"

#define MAX_FILE_BYTES UINT64_C(100000000)

static void stop_for_memory(struct pt_json_scanner *json)
{
    if (!json->failed)
        pt_report_no_memory(json->origin.findings);
    pt_json_stop(json);
}

static void check_value_count(struct pt_json_scanner *json, size_t count)
{
    if (json->failed || count <= json->max_tree_values)
        return;
    pt_report(json->origin.findings, PT_LIMIT_EXCEEDED, json->origin.file, NULL,
              "%s has more than %zu values", json->origin.what, json->max_tree_values);
    pt_json_stop(json);
}

cJSON *pt_json_attach(struct pt_json_scanner *json, cJSON *parent, const char *key, cJSON *item)
{
    check_value_count(json, ++json->tree_values);
    if (key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item))
        return item;
    cJSON_Delete(item);
    stop_for_memory(json);
    return NULL;
}

/* Takes `item` over. */
static cJSON *with_spelling(cJSON *item, const char *spelling, size_t size)
{
    char *copy = item ? cJSON_malloc(size + 1) : NULL;
    if (!copy) {
        cJSON_Delete(item);
        return NULL;
    }
    *(char *)mempcpy(copy, spelling, size) = '\0';
    item->valuestring = copy;
    return item;
}

cJSON *pt_json_number(const char *spelling)
{
    return with_spelling(cJSON_CreateNumber(strtod(spelling, NULL)), spelling, strlen(spelling));
}

/* A number, or a word such as true or NaN. */
static cJSON *take_literal(struct pt_json_scanner *json)
{
    const char *token = json->at;
    uint64_t count = 0;
    bool is_count = pt_json_take_count(json, &count);
    size_t size = (size_t)(json->at - token);
    if (json->failed)
        return NULL;
    if (*token == 't' || *token == 'f' || *token == 'n')
        return *token == 'n' ? cJSON_CreateNull() : cJSON_CreateBool(*token == 't');
    cJSON *item = NULL;
    if (is_count)
        item = cJSON_CreateNumber((double)count);
    else if (*token == 'N' || token[*token == '-'] == 'I')
        item = cJSON_CreateArray();
    else if (json->dialect == PT_JSON_COUNTS && strspn(token, "0123456789") < size)
        item = cJSON_CreateObject();
    else
        item = cJSON_CreateNumber(strtod(token, NULL));
    return with_spelling(item, token, size);
}

/* NOLINTNEXTLINE(misc-no-recursion): the scanner bounds the depth */
static cJSON *take_value(struct pt_json_scanner *json)
{
    char byte = pt_json_peek(json);
    if (byte != '{' && byte != '[')
        return byte == '"' ? cJSON_CreateString(pt_json_take_string(json)) : take_literal(json);
    cJSON *container = byte == '{' ? cJSON_CreateObject() : cJSON_CreateArray();
    const char *key = NULL;
    pt_json_enter(json, byte);
    while (container && (byte == '{' ? (key = pt_json_next_key(json)) != NULL : pt_json_next_item(json)))
        pt_json_attach(json, container, key, take_value(json));
    return container;
}

cJSON *pt_json_take_tree(struct pt_json_scanner *json)
{
    /* A text that is long enough to pass the limit is counted first, so that a refusal takes no memory. */
    if (json->tree_values + (size_t)(json->end - json->at) / 2 > json->max_tree_values) {
        struct pt_json_scanner ahead = *json;
        pt_json_skip(&ahead);
        check_value_count(json, json->tree_values + ahead.skipped_values - json->skipped_values);
    }
    cJSON *tree = take_value(json);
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

cJSON *pt_json_parse_value(char *text, size_t size, enum pt_json_dialect dialect,
                           struct pt_json_origin origin)
{
    struct pt_json_scanner json = pt_json_scan(text, size, dialect, origin);
    return keep_if_finished(&json, pt_json_take_tree(&json));
}

static cJSON *take_whole_object(struct pt_json_scanner *json)
{
    if (pt_json_peek(json) != '{')
        pt_json_enter(json, '{'); /* which refuses anything else */
    return keep_if_finished(json, pt_json_take_tree(json));
}

cJSON *pt_json_parse(char *text, size_t size, enum pt_json_dialect dialect, struct pt_json_origin origin)
{
    struct pt_json_scanner json = pt_json_scan(text, size, dialect, origin);
    return take_whole_object(&json);
}

bool pt_json_scan_file(struct pt_json_scanner *json, const struct pt_file *file, enum pt_code code,
                       struct pt_findings *findings)
{
    if (file->size > MAX_FILE_BYTES)
        return pt_fail(findings, PT_LIMIT_EXCEEDED, file->name, NULL,
                       "has %" PRIu64 " bytes, and the limit for a JSON file is %" PRIu64, file->size,
                       MAX_FILE_BYTES);
    struct pt_text text = {.findings = findings};
    if (!pt_text_load(&text, file, code))
        return false;
    *json = pt_json_scan(text.data, text.size, PT_JSON_CONFIG,
                         (struct pt_json_origin){findings, code, file->name, "the file"});
    return true;
}

cJSON *pt_json_parse_file_within(const struct pt_file *file, size_t max_values, enum pt_code code,
                                 struct pt_findings *findings)
{
    struct pt_json_scanner json;
    if (!pt_json_scan_file(&json, file, code, findings))
        return NULL;
    json.max_tree_values = max_values;
    cJSON *root = take_whole_object(&json);
    free(json.start);
    return root;
}

cJSON *pt_json_parse_file(const struct pt_file *file, enum pt_code code, struct pt_findings *findings)
{
    return pt_json_parse_file_within(file, PT_JSON_MAX_VALUES, code, findings);
}

bool pt_json_check_file(const struct pt_file *file, enum pt_code code, struct pt_findings *findings)
{
    struct pt_json_scanner json;
    if (file->size > MAX_FILE_BYTES)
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

bool pt_json_digest(const cJSON *item, struct pt_digest *digest)
{
    const char *text = cJSON_GetStringValue(item);
    if (!text || strspn(text, "0123456789abcdefABCDEF") != PT_DIGEST_TEXT_SIZE - 1 ||
        text[PT_DIGEST_TEXT_SIZE - 1] != '\0')
        return false;
    char high[PT_DIGEST_BYTES + 1] = {0};
    memcpy(high, text, PT_DIGEST_BYTES);
    *digest = (struct pt_digest){strtoull(high, NULL, 16), strtoull(text + PT_DIGEST_BYTES, NULL, 16)};
    return true;
}
