#include "base/json_writer.h"

#include <math.h>
#include <stdio.h>

static void put_quoted(struct pt_text *text, const char *string)
{
    pt_text_add(text, "\"");
    const char *end = string + strlen(string);
    const char *plain = string; /* the start of a run that needs no escape */
    for (const char *at = string; at < end;) {
        uint8_t byte = (uint8_t)*at;
        size_t length = pt_utf8_length((const uint8_t *)at, (size_t)(end - at));
        if (length > 0 && byte >= ' ' && byte != '"' && byte != '\\') {
            at += length;
            continue;
        }
        pt_text_append(text, plain, (size_t)(at - plain));
        if (byte == '"' || byte == '\\')
            pt_text_format(text, "\\%c", byte);
        else
            pt_text_format(text, "\\u%04x", length ? byte : 0xFFFD);
        plain = ++at;
    }
    pt_text_add(text, plain);
    pt_text_add(text, "\"");
}

void pt_json_put_literal(struct pt_json_writer *json, const char *key, const char *literal)
{
    if (json->needs_comma)
        pt_text_add(&json->text, ",");
    if (key) {
        put_quoted(&json->text, key);
        pt_text_add(&json->text, ":");
    }
    pt_text_add(&json->text, literal);
    json->needs_comma = *literal != '{' && *literal != '[';
}

void pt_json_open_object(struct pt_json_writer *json, const char *key)
{
    pt_json_put_literal(json, key, "{");
}

void pt_json_close_object(struct pt_json_writer *json)
{
    pt_text_add(&json->text, "}");
    json->needs_comma = true;
}

void pt_json_open_array(struct pt_json_writer *json, const char *key)
{
    pt_json_put_literal(json, key, "[");
}

void pt_json_close_array(struct pt_json_writer *json)
{
    pt_text_add(&json->text, "]");
    json->needs_comma = true;
}

void pt_json_put_string(struct pt_json_writer *json, const char *key, const char *value)
{
    pt_json_put_literal(json, key, value ? "" : "null");
    if (value)
        put_quoted(&json->text, value);
}

void pt_json_put_count(struct pt_json_writer *json, const char *key, uint64_t value)
{
    char digits[21] = {0};
    char *first = digits + sizeof digits - 1;
    do {
        *--first = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    pt_json_put_literal(json, key, first);
}

void pt_json_put_count_if(struct pt_json_writer *json, const char *key, uint64_t value, bool is_known)
{
    if (is_known)
        pt_json_put_count(json, key, value);
    else
        pt_json_put_literal(json, key, "null");
}

void pt_json_put_digest(struct pt_json_writer *json, const char *key, struct pt_digest digest)
{
    char text[PT_DIGEST_TEXT_SIZE];
    pt_json_put_string(json, key, pt_digest_text(digest, text));
}

void pt_json_put_counts(struct pt_json_writer *json, const char *key, const uint64_t *values, size_t count)
{
    pt_json_open_array(json, key);
    for (size_t i = 0; i < count; i++)
        pt_json_put_count(json, NULL, values[i]);
    pt_json_close_array(json);
}

void pt_json_put_real(struct pt_json_writer *json, const char *key, double value)
{
    char number[32] = "null";
    if (isfinite(value))
        snprintf(number, sizeof number, "%.9g", value);
    pt_json_put_literal(json, key, number);
}

void pt_json_put_bool(struct pt_json_writer *json, const char *key, bool value)
{
    pt_json_put_literal(json, key, value ? "true" : "false");
}

void pt_json_end_line(struct pt_json_writer *json)
{
    pt_text_add(&json->text, "\n");
    json->needs_comma = false;
}
