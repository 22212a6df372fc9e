/* Small JSON documents, as cJSON trees that the scanner builds. cJSON forgets whether a number was written 1
 * or 1.0, so each number keeps its spelling in `valuestring`. NaN and Infinity keep theirs too, but are empty
 * arrays, which no caller takes for a number or for null. Likewise in the dialect PT_JSON_COUNTS, a number
 * with a sign, a fraction or an exponent is an empty object. Safe on any thread. */
#ifndef PT_BASE_JSON_H
#define PT_BASE_JSON_H

#include <cJSON.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/json_scanner.h"
#include "base/text.h"

/* Starts to scan a whole file in the config dialect. If this succeeds, free() the scanner's `start`. */
bool pt_json_scan_file(struct pt_json_scanner *json, const struct pt_file *file, enum pt_code code,
                       struct pt_findings *findings);

/* The scanner's next value, for the caller to cJSON_Delete(); NULL after a fault. */
cJSON *pt_json_take_tree(struct pt_json_scanner *json);
/* Appends `item` to an object, or with no key to an array, and returns it. If that fails, or `item` is NULL,
 * the scan ends as out of memory and the result is NULL. */
cJSON *pt_json_attach(struct pt_json_scanner *json, cJSON *parent, const char *key, cJSON *item);

/* A whole text that is any one value, for the caller to cJSON_Delete(). See pt_json_scan() for `text`. */
cJSON *pt_json_parse_value(char *text, size_t size, enum pt_json_dialect dialect,
                           struct pt_json_origin origin);
/* The same, but it must be an object. */
cJSON *pt_json_parse(char *text, size_t size, enum pt_json_dialect dialect, struct pt_json_origin origin);
/* The same for a whole file in the config dialect. */
cJSON *pt_json_parse_file(const struct pt_file *file, enum pt_code code, struct pt_findings *findings);
/* The same, with another limit than PT_JSON_MAX_VALUES. */
cJSON *pt_json_parse_file_within(const struct pt_file *file, size_t max_values, enum pt_code code,
                                 struct pt_findings *findings);

/* Checks that a file is one value in that dialect, and builds no tree. A file past the limit passes unread.
 */
bool pt_json_check_file(const struct pt_file *file, enum pt_code code, struct pt_findings *findings);

/* A number that keeps this spelling; NULL if memory runs out. */
cJSON *pt_json_number(const char *spelling);

/* The last member called `key`, as in Python. It walks the object, so do not use it on a large one. */
const cJSON *pt_json_member(const cJSON *object, const char *key);
/* NULL unless that member is a string. */
const char *pt_json_string(const cJSON *object, const char *key);
/* False unless `item` is a whole number from 0 to PT_JSON_MAX_INTEGER. */
bool pt_json_count(const cJSON *item, uint64_t *value);
/* False unless `item` is an array of at most `capacity` such numbers. */
bool pt_json_counts(const cJSON *item, uint64_t *values, size_t capacity, size_t *count);
/* False unless `item` is a string of 32 hex digits. */
bool pt_json_digest(const cJSON *item, struct pt_digest *digest);

static inline bool pt_json_says(const cJSON *object, const char *key, const char *value)
{
    const char *found = pt_json_string(object, key);
    return found && strcmp(found, value) == 0;
}

/* As Python's bool() has it. */
static inline bool pt_json_is_set(const cJSON *value)
{
    return value->child || cJSON_IsTrue(value) || value->valuedouble != 0 ||
           (cJSON_IsString(value) && *value->valuestring);
}

#endif
