/* JSON through cJSON, with its leniency fenced off: the text is checked before cJSON sees it. */
#ifndef PT_BASE_JSON_H
#define PT_BASE_JSON_H

#include <stdint.h>

#include <cJSON.h>

#include "base/file.h"
#include "base/text.h"

/* cJSON holds numbers as doubles, so only these are exact. */
#define PT_JSON_MAX_INTEGER (((uint64_t)1 << 53) - 1)

#define PT_JSON_MAX_FILE_BYTES ((uint64_t)100000000)

enum pt_json_dialect {
    /* RFC 8259, for headers. cJSON cannot tell 2.0 from 2, so a number with a sign, a fraction or an exponent
     * is read as {}, which no caller takes for a count. */
    PT_JSON_COUNTS,
    /* What Python and editors write: also a BOM, UTF-16, and NaN and Infinity, which are read as no number.
     */
    PT_JSON_CONFIG,
    /* The same, but \u0000 is read as a run of PT_JSON_NUL_MARK, not as U+FFFD, which a token may well hold.
     */
    PT_JSON_TOKENS,
};

/* No UTF-8 text has this byte. */
#define PT_JSON_NUL_MARK '\xFF'

/* Who to blame for bad text: "FILE: WHAT is not valid JSON: ..." under `code`. */
struct pt_json_origin {
    struct pt_findings *findings;
    enum pt_code code;
    const char *file, *what;
};

/* Parses one object, for the caller to cJSON_Delete(). `text` is changed, and must be followed by a NUL.
 * cJSON has global state, so call this on one thread only. */
cJSON *pt_json_parse(char *text, size_t size, enum pt_json_dialect dialect, struct pt_json_origin origin);
/* The same for a whole file in the config dialect. */
cJSON *pt_json_parse_file(const struct pt_file *file, enum pt_code code, struct pt_findings *findings);

/* Checks that a file is one value in that dialect, and builds nothing, as a tokenizer may have millions. One
 * past the limit passes unread. */
bool pt_json_check_file(const struct pt_file *file, enum pt_code code, struct pt_findings *findings);
/* A JSON file's text, into an empty `text`. UTF-16 becomes ASCII with escapes. */
bool pt_json_load_text(const struct pt_file *file, struct pt_text *text);

/* The last member called `key`, as in Python. It walks the object, so do not use it on a large one. */
const cJSON *pt_json_member(const cJSON *object, const char *key);
/* NULL unless that member is a string. */
const char *pt_json_string(const cJSON *object, const char *key);
/* False unless `item` is a whole number from 0 to PT_JSON_MAX_INTEGER. */
bool pt_json_count(const cJSON *item, uint64_t *value);
/* False unless `item` is an array of at most `capacity` such numbers. */
bool pt_json_counts(const cJSON *item, uint64_t *values, size_t capacity, size_t *count);

#endif
