/* The JSON parser: a strict scanner that its caller pulls values from, in the order of the text. A fault
 * sticks and ends every loop, so call pt_json_finish() once at the end. */
#ifndef PT_BASE_JSON_SCANNER_H
#define PT_BASE_JSON_SCANNER_H

#include <stdint.h>

#include "base/findings.h"

/* A tree holds numbers as doubles, so only these are exact. */
#define PT_JSON_MAX_INTEGER (((uint64_t)1 << 53) - 1)

/* The most members and items in a document's trees. Each takes up to 150 bytes, however short its text is. */
enum { PT_JSON_MAX_VALUES = 4000000 };

/* A C string cannot hold \u0000, so it is read as U+FFFD unless the dialect says otherwise. */
enum pt_json_dialect {
    /* RFC 8259, for headers. A name in the outermost object must be exact, so \u0000 is refused there. */
    PT_JSON_COUNTS,
    /* What Python writes: also NaN, Infinity and -Infinity. */
    PT_JSON_CONFIG,
    /* The same, but \u0000 is read as PT_JSON_NUL_MARK, since a token may well hold U+FFFD. */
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

struct pt_json_scanner {
    char *start, *at, *end;
    enum pt_json_dialect dialect;
    struct pt_json_origin origin;
    bool allows_lone_surrogates; /* JSON's grammar and Python do, but UTF-8 cannot hold one */
    bool is_first;               /* a bracket was just opened, so no comma is due */
    bool failed;
    unsigned depth;
    size_t tree_values, skipped_values; /* members and items, so far */
    size_t max_tree_values;             /* starts as PT_JSON_MAX_VALUES */
    const char *problem;                /* for pt_json_finish() to report */
    size_t problem_offset;
};

/* `text` must be followed by a NUL. It is overwritten, as strings are decoded in place. */
struct pt_json_scanner pt_json_scan(char *text, size_t size, enum pt_json_dialect dialect,
                                    struct pt_json_origin origin);
/* Ends the scan after a fault that the caller has reported. */
void pt_json_stop(struct pt_json_scanner *json);
/* Reports bad text, or more text after the outermost value. False after any fault. */
bool pt_json_finish(struct pt_json_scanner *json);

/* The first byte of the next token; NUL at the end, and after a fault. */
static inline char pt_json_peek(struct pt_json_scanner *json)
{
    char *at = json->at;
    while ((uint8_t)*at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    json->at = at;
    return *at;
}

/* Passes `bracket`, which is '{' or '['. */
void pt_json_enter(struct pt_json_scanner *json, char bracket);
/* The same if that comes next. Any other value is skipped. */
bool pt_json_enter_if(struct pt_json_scanner *json, char bracket);
/* Whether the array has another item. If not, its bracket is passed. */
bool pt_json_next_item(struct pt_json_scanner *json);
/* The same for an object: the next member's key, or NULL. */
char *pt_json_next_key(struct pt_json_scanner *json);

/* The string lies in the text, and is empty after a fault. */
char *pt_json_take_string(struct pt_json_scanner *json);
/* The same if a string comes next. Any other value is skipped, and gives NULL. */
char *pt_json_take_string_if(struct pt_json_scanner *json);
/* Checks and passes any value, and leaves its text as it is. */
void pt_json_skip(struct pt_json_scanner *json);
/* Passes any value. True if it is written in digits alone, and is at most PT_JSON_MAX_INTEGER. */
bool pt_json_take_count(struct pt_json_scanner *json, uint64_t *count);

#endif
