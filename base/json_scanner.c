#include "base/json_scanner.h"

#include <ctype.h>

#include "base/memory.h"
#include "base/text.h"

enum { MAX_DEPTH = 128 };

static const char syntax_error[] = "a syntax error";

/* NOLINTNEXTLINE(readability-non-const-parameter): the scanner writes to the text */
struct pt_json_scanner pt_json_scan(char *text, size_t size, enum pt_json_dialect dialect,
                                    struct pt_json_origin origin)
{
    return (struct pt_json_scanner){
        text, text, text + size, dialect, .origin = origin, .max_tree_values = PT_JSON_MAX_VALUES};
}

void pt_json_stop(struct pt_json_scanner *json)
{
    json->failed = true;
    json->at = json->end;
}

static void refuse(struct pt_json_scanner *json, const char *problem)
{
    if (!json->failed) {
        json->problem = problem;
        json->problem_offset = (size_t)(json->at - json->start);
    }
    pt_json_stop(json);
}

/* Refuses what comes next as `problem`, unless it is no token at all. */
static void refuse_token(struct pt_json_scanner *json, const char *problem)
{
    uint8_t byte = (uint8_t)*json->at;
    if (json->at == json->end)
        problem = json->depth == 0 ? "it is empty" : "the text ends before the object does";
    else if (byte < ' ' || byte >= 0x7F)
        problem = "a byte that cannot stand outside a string";
    refuse(json, problem);
}

bool pt_json_finish(struct pt_json_scanner *json)
{
    pt_json_peek(json);
    if (json->at != json->end)
        refuse_token(json, "more text after the object");
    if (json->problem)
        pt_report(json->origin.findings, json->origin.code, json->origin.file, NULL,
                  "%s is not valid JSON: %s, at its byte %zu", json->origin.what, json->problem,
                  json->problem_offset);
    return !json->failed;
}

static inline bool expect(struct pt_json_scanner *json, char byte, const char *problem)
{
    if (pt_json_peek(json) != byte) {
        refuse_token(json, problem);
        return false;
    }
    json->at++;
    return true;
}

void pt_json_enter(struct pt_json_scanner *json, char bracket)
{
    if (json->depth == MAX_DEPTH)
        refuse(json, "nesting deeper than 128 levels");
    json->depth += expect(json, bracket,
                          bracket == '{' ? "something other than an object" : "something other than a list");
    json->is_first = true;
}

bool pt_json_enter_if(struct pt_json_scanner *json, char bracket)
{
    bool comes_next = pt_json_peek(json) == bracket;
    if (comes_next)
        pt_json_enter(json, bracket);
    else
        pt_json_skip(json);
    return comes_next;
}

static inline bool has_more(struct pt_json_scanner *json, char closing_bracket)
{
    bool is_first = json->is_first;
    json->is_first = false;
    if (pt_json_peek(json) != closing_bracket)
        return is_first ? !json->failed : expect(json, ',', syntax_error);
    json->at++;
    json->depth--;
    return false;
}

bool pt_json_next_item(struct pt_json_scanner *json)
{
    return has_more(json, ']');
}

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

/* The 16 bits of a \u escape, or -1. */
static int32_t read_unit(const char *escape)
{
    if (escape[0] != '\\' || escape[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (const char *digit = escape + 2; digit < escape + 6; digit++) {
        if (!isxdigit((unsigned char)*digit))
            return -1;
        unit = unit * 16 + (*digit & 15) + 9 * (*digit >> 6); /* bit 6 marks a letter */
    }
    return unit;
}

static char *put_utf8(char *out, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[more] | point >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    return out;
}

/* Writes the escape's character at `out`, and returns what follows that. No character is longer than its
 * escape. */
static char *decode_escape(struct pt_json_scanner *json, char *out)
{
    static const char letters[] = "\"\\/bfnrt";
    int32_t point = read_unit(json->at);
    if (point < 0) {
        const char *letter = json->at[1] ? strchr(letters, json->at[1]) : NULL;
        if (!letter) {
            refuse(json, json->at + 1 == json->end ? "the text ends inside a string" : "a bad escape");
            return out;
        }
        json->at += 2;
        *out = "\"\\/\b\f\n\r\t"[letter - letters];
        return out + 1;
    }
    size_t length = 6;
    if (point >= 0xD800 && point < 0xE000) {
        int32_t low = point < 0xDC00 ? read_unit(json->at + length) : -1;
        if (low >= 0xDC00 && low < 0xE000) {
            point = 0x10000 + (point - 0xD800) * 1024 + low - 0xDC00;
            length *= 2;
        } else if (!json->allows_lone_surrogates) {
            refuse(json, "a bad escape");
            return out;
        }
    } else if (point == 0 && json->dialect == PT_JSON_COUNTS && json->depth == 1) {
        refuse(json, "a NUL character in a string");
        return out;
    }
    json->at += length;
    if (point != 0 || json->dialect != PT_JSON_TOKENS)
        return put_utf8(out, point ? (uint32_t)point : 0xFFFD);
    *out = PT_JSON_NUL_MARK;
    return out + 1;
}

static bool is_plain(char byte)
{
    return (int8_t)byte > '"' ? byte != '\\' : byte == ' ' || byte == '!';
}

/* Passes the characters of a string that stand for themselves. */
static inline char *skip_unescaped(char *at, const char *end)
{
    for (size_t length = 1; length > 0; at += length) {
        while (is_plain(*at))
            at++;
        length = (uint8_t)*at < 0x80 ? 0 : pt_utf8_length((const uint8_t *)at, (size_t)(end - at));
    }
    return at;
}

/* Unless it `decodes`, the string is only checked, and the text stays as it is. */
static inline char *take_string(struct pt_json_scanner *json, const char *problem, bool decodes)
{
    if (!expect(json, '"', problem))
        return json->end;
    char *string = json->at;
    char *out = json->at = skip_unescaped(string, json->end);
    while (*json->at == '\\') {
        char discarded[4];
        char *decoded_end = decode_escape(json, decodes ? out : discarded);
        char *run = json->at;
        json->at = skip_unescaped(run, json->end);
        if (decodes)
            out = (char *)memmove(decoded_end, run, (size_t)(json->at - run)) + (json->at - run);
    }
    if (*json->at != '"') {
        refuse(json, json->at == json->end      ? "the text ends inside a string"
                     : (uint8_t)*json->at < ' ' ? "a control character in a string"
                                                : "bytes that are not UTF-8");
        return json->end;
    }
    json->at++;
    if (decodes)
        *out = '\0';
    return string;
}

char *pt_json_take_string(struct pt_json_scanner *json)
{
    return take_string(json, "something other than a string", true);
}

char *pt_json_take_string_if(struct pt_json_scanner *json)
{
    if (pt_json_peek(json) == '"')
        return pt_json_take_string(json);
    pt_json_skip(json);
    return NULL;
}

static inline char *next_key(struct pt_json_scanner *json, bool decodes)
{
    char *key = has_more(json, '}') ? take_string(json, syntax_error, decodes) : NULL;
    return key && expect(json, ':', syntax_error) ? key : NULL;
}

char *pt_json_next_key(struct pt_json_scanner *json)
{
    return next_key(json, true);
}

/* NULL if there is no digit. */
static char *skip_digits(char *first)
{
    char *at = first;
    while (is_digit(*at))
        at++;
    return at == first ? NULL : at;
}

static void skip_number(struct pt_json_scanner *json)
{
    char *digits = json->at + (*json->at == '-');
    char *at = digits[0] == '0' && is_digit(digits[1]) ? NULL : skip_digits(digits);
    if (at && *at == '.')
        at = skip_digits(at + 1);
    if (at && (*at == 'e' || *at == 'E'))
        at = skip_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    if (at)
        json->at = at;
    else
        refuse(json, "a malformed number");
}

static bool skip_word(struct pt_json_scanner *json)
{
    static const char *const words[] = {"true", "false", "null", "NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < (json->dialect == PT_JSON_COUNTS ? 3 : PT_COUNT(words)); i++) {
        if (*json->at == *words[i] && pt_after_prefix(json->at, words[i])) {
            json->at += strlen(words[i]);
            return true;
        }
    }
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
void pt_json_skip(struct pt_json_scanner *json)
{
    char byte = pt_json_peek(json);
    if (byte == '"') {
        take_string(json, syntax_error, false);
    } else if (byte == '{' || byte == '[') {
        pt_json_enter(json, byte);
        for (; byte == '{' ? next_key(json, false) != NULL : has_more(json, ']'); json->skipped_values++)
            pt_json_skip(json);
    } else if (is_digit(byte) || (byte == '-' && json->at[1] != 'I')) {
        skip_number(json);
    } else if (!skip_word(json)) {
        refuse_token(json, syntax_error);
    }
}

bool pt_json_take_count(struct pt_json_scanner *json, uint64_t *count)
{
    pt_json_peek(json);
    const char *digit = json->at;
    pt_json_skip(json);
    uint64_t value = 0;
    for (; is_digit(*digit) && value <= PT_JSON_MAX_INTEGER; digit++)
        value = value * 10 + (uint64_t)(*digit - '0');
    *count = value;
    return !json->failed && digit == json->at && value <= PT_JSON_MAX_INTEGER;
}
