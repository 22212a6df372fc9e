/* Compact JSON with exact integers. cJSON's printer changes large numbers, so it writes nothing of ours. */
#ifndef PT_BASE_JSON_WRITER_H
#define PT_BASE_JSON_WRITER_H

#include "base/hash.h"
#include "base/text.h"

/* Start it as {.text.findings = ...}. The text may be drained between calls. */
struct pt_json_writer {
    struct pt_text text;
    bool needs_comma;
};

/* In all of these, `key` is NULL inside an array and for the outermost value. */
void pt_json_open_object(struct pt_json_writer *json, const char *key);
void pt_json_close_object(struct pt_json_writer *json);
void pt_json_open_array(struct pt_json_writer *json, const char *key);
void pt_json_close_array(struct pt_json_writer *json);
/* NULL is written as null, and a byte that is not UTF-8 as U+FFFD. */
void pt_json_put_string(struct pt_json_writer *json, const char *key, const char *value);
void pt_json_put_count(struct pt_json_writer *json, const char *key, uint64_t value);
/* null unless `is_known`. */
void pt_json_put_count_if(struct pt_json_writer *json, const char *key, uint64_t value, bool is_known);
void pt_json_put_digest(struct pt_json_writer *json, const char *key, struct pt_digest digest);
void pt_json_put_counts(struct pt_json_writer *json, const char *key, const uint64_t *values, size_t count);
/* Nine significant digits, which identify a float32; null if not finite. */
void pt_json_put_real(struct pt_json_writer *json, const char *key, double value);
void pt_json_put_bool(struct pt_json_writer *json, const char *key, bool value);
/* `literal` is a number, true, false or null, already spelt as JSON. */
void pt_json_put_literal(struct pt_json_writer *json, const char *key, const char *literal);
/* Ends an outermost value with a newline, so that another may follow. */
void pt_json_end_line(struct pt_json_writer *json);

#endif
