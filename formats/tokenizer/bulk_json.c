#include "formats/tokenizer/bulk_json.h"

#include "base/json.h"
#include "base/text.h"

void pt_bulk_refuse(struct pt_bulk_json *json, const char *problem)
{
    if (!json->problem)
        json->problem = json->at >= json->end ? "the text ends before the object does" : problem;
}

char pt_bulk_peek(struct pt_bulk_json *json)
{
    if (json->problem)
        return '\0';
    char *at = json->at;
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')
        at++;
    json->at = at;
    return *at;
}

static bool expect(struct pt_bulk_json *json, char byte, const char *problem)
{
    if (pt_bulk_peek(json) == byte)
        json->at++;
    else
        pt_bulk_refuse(json, problem);
    return !json->problem;
}

void pt_bulk_open(struct pt_bulk_json *json, char bracket)
{
    expect(json, bracket, bracket == '{' ? "something other than an object" : "something other than a list");
    json->is_first = true;
}

bool pt_bulk_more(struct pt_bulk_json *json, char bracket)
{
    bool is_first = json->is_first;
    json->is_first = false;
    if (pt_bulk_peek(json) == bracket) {
        json->at++;
        return false;
    }
    return is_first ? !json->problem : expect(json, ',', "a syntax error");
}

/* The UTF-16 unit of a \u escape, or -1. */
static int32_t read_unit(const char *escape)
{
    static const char digits[] = "0123456789abcdef0123456789ABCDEF";
    if (escape[0] != '\\' || escape[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        const char *digit = escape[i] ? strchr(digits, escape[i]) : NULL;
        if (!digit)
            return -1;
        unit = unit * 16 + (int32_t)(digit - digits) % 16;
    }
    return unit;
}

static char *put_character(char *out, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(point == 0 ? (uint8_t)PT_JSON_NUL_MARK : leads[more] | point >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    return out;
}

static char *decode_escape(struct pt_bulk_json *json, char *out)
{
    static const char letters[] = "\"\\/bfnrt";
    const char *letter = json->at[1] ? strchr(letters, json->at[1]) : NULL;
    if (letter) {
        json->at += 2;
        *out = "\"\\/\b\f\n\r\t"[letter - letters];
        return out + 1;
    }
    int32_t unit = read_unit(json->at);
    bool is_surrogate = unit >= 0xD800 && unit < 0xE000;
    int32_t low = is_surrogate && unit < 0xDC00 ? read_unit(json->at + 6) : -1;
    if (unit < 0 || (is_surrogate && (low < 0xDC00 || low >= 0xE000))) {
        pt_bulk_refuse(json, "a bad escape");
        return out;
    }
    json->at += is_surrogate ? 12 : 6;
    return put_character(out,
                         (uint32_t)(is_surrogate ? 0x10000 + (unit - 0xD800) * 1024 + low - 0xDC00 : unit));
}

char *pt_bulk_string(struct pt_bulk_json *json)
{
    if (!expect(json, '"', "something other than a string"))
        return json->end;
    char *string = json->at;
    char *out = string;
    while (!json->problem) {
        uint8_t byte = (uint8_t)*json->at;
        if (byte == '"') {
            json->at++;
            *out = '\0';
            return string;
        }
        if (byte == '\\') {
            out = decode_escape(json, out);
            continue;
        }
        size_t length =
            byte < 0x80 ? byte >= ' ' : pt_utf8_length((uint8_t *)json->at, (size_t)(json->end - json->at));
        if (length == 0)
            pt_bulk_refuse(json, byte < ' ' ? "a control character in a string" : "bytes that are not UTF-8");
        for (; length > 0; length--)
            *out++ = *json->at++;
    }
    return json->end;
}

char *pt_bulk_key(struct pt_bulk_json *json)
{
    char *key = pt_bulk_string(json);
    expect(json, ':', "a syntax error");
    return key;
}

uint64_t pt_bulk_count(struct pt_bulk_json *json)
{
    uint64_t count = 0;
    const char *after = pt_bulk_peek(json) ? pt_parse_digits(json->at, &count) : NULL;
    if (!after || *after == '.' || *after == 'e' || *after == 'E')
        pt_bulk_refuse(json, "an id that is no whole number");
    else
        json->at += after - json->at;
    return count;
}

static void skip_string(struct pt_bulk_json *json)
{
    if (!expect(json, '"', "something other than a string"))
        return;
    while (json->at < json->end && *json->at != '"')
        json->at += *json->at == '\\' && json->at + 1 < json->end ? 2 : 1;
    expect(json, '"', "");
}

const char *pt_bulk_skip_key(struct pt_bulk_json *json)
{
    pt_bulk_peek(json);
    const char *key = json->at;
    skip_string(json);
    expect(json, ':', "a syntax error");
    return key;
}

void pt_bulk_skip_value(struct pt_bulk_json *json)
{
    for (size_t depth = 0; !json->problem;) {
        char byte = pt_bulk_peek(json);
        bool closes = byte == '}' || byte == ']';
        if (depth == 0 && (closes || byte == ','))
            return;
        if (byte == '"') {
            skip_string(json);
        } else if (byte == '\0') {
            pt_bulk_refuse(json, "a byte that cannot stand outside a string");
        } else {
            depth = depth + (byte == '{' || byte == '[') - closes;
            json->at++;
        }
    }
}
