#include "base/json.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "base/bytes.h"
#include "base/memory.h"
#include "base/text.h"

/* cJSON takes 80 bytes for a value, however short. A real header of the largest size has about 6,000,000. */
enum { MAX_DEPTH = 128, MAX_VALUES = 16000000 };

struct scan {
    char *at, *end;
    enum pt_json_dialect dialect;
    int depth;
    int values; /* inside objects and arrays; an empty one counts as holding one */
    const char *problem;
};

static bool refuse(struct scan *scan, const char *problem)
{
    scan->problem = problem;
    return false;
}

/* Overwrites the `length` bytes at the scan with a shorter token, and moves past them. */
static bool replace(struct scan *scan, size_t length, const char *token)
{
    memset(scan->at, ' ', length);
    for (size_t i = 0; token[i]; i++)
        scan->at[i] = token[i];
    scan->at += length;
    return true;
}

static bool scan_escape(struct scan *scan)
{
    if (scan->at[1] != 'u') {
        scan->at += 2;
        return scan->at <= scan->end || refuse(scan, "the text ends inside a string");
    }
    for (int i = 2; i < 6; i++) {
        if (!isxdigit((unsigned char)scan->at[i]))
            return refuse(scan, "a bad \\u escape");
    }
    if (strncmp(scan->at + 2, "0000", 4) != 0) {
        scan->at += 6;
        return true;
    }
    /* cJSON would end the string at a NUL. A tensor's name must be exact; elsewhere a stand-in will do. */
    if (scan->dialect == PT_JSON_COUNTS && scan->depth == 1)
        return refuse(scan, "a NUL character in a string");
    if (scan->dialect != PT_JSON_TOKENS)
        return replace(scan, 6, "\\ufffd");
    memset(scan->at, PT_JSON_NUL_MARK, 6);
    scan->at += 6;
    return true;
}

static bool scan_string(struct scan *scan)
{
    for (scan->at++; scan->at < scan->end;) {
        /* Nearly every byte is plain ASCII, and the NUL after the text is not. */
        char *plain = scan->at;
        while ((uint8_t)(*plain - ' ') < 0x80 - ' ' && *plain != '"' && *plain != '\\')
            plain++;
        scan->at = plain;
        if (plain == scan->end)
            break;
        uint8_t byte = (uint8_t)*scan->at;
        if (byte == '"') {
            scan->at++;
            return true;
        }
        if (byte == '\\') {
            if (!scan_escape(scan))
                return false;
            continue;
        }
        if (byte < ' ')
            return refuse(scan, "a control character in a string");
        size_t length = pt_utf8_length((uint8_t *)scan->at, (size_t)(scan->end - scan->at));
        if (length == 0)
            return refuse(scan, "bytes that are not UTF-8");
        scan->at += length;
    }
    return refuse(scan, "the text ends inside a string");
}

static const char *skip_digits(const char *text)
{
    while (*text >= '0' && *text <= '9')
        text++;
    return text;
}

static bool scan_number(struct scan *scan)
{
    const char *digits = scan->at + (*scan->at == '-');
    const char *next = skip_digits(digits);
    const char *integer_end = next;
    if (next == digits || (*digits == '0' && next - digits > 1))
        return refuse(scan, "a malformed number");
    if (*next == '.') {
        const char *fraction = next + 1;
        next = skip_digits(fraction);
        if (next == fraction)
            return refuse(scan, "a malformed number");
    }
    if (*next == 'e' || *next == 'E') {
        const char *exponent = next + 1 + (next[1] == '+' || next[1] == '-');
        next = skip_digits(exponent);
        if (next == exponent)
            return refuse(scan, "a malformed number");
    }
    size_t length = (size_t)(next - scan->at);
    if (scan->dialect == PT_JSON_COUNTS && (digits != scan->at || next != integer_end))
        return replace(scan, length, "{}");
    scan->at += length;
    return true;
}

static bool skip_python_constant(struct scan *scan)
{
    const char *rest = *scan->at == 'N' ? pt_after_prefix(scan->at, "NaN")
                                        : pt_after_prefix(scan->at + (*scan->at == '-'), "Infinity");
    return rest && replace(scan, (size_t)(rest - scan->at), "[]"); /* null would stand for a default */
}

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

/* Checks what cJSON does not: the tokens themselves. The grammar is left to it. */
static bool scan_tokens(struct scan *scan)
{
    while (scan->at < scan->end) {
        char byte = *scan->at;
        bool ok = true;
        if (byte == '"') {
            ok = scan_string(scan);
        } else if (scan->dialect != PT_JSON_COUNTS && skip_python_constant(scan)) {
            continue;
        } else if (byte == '-' || (byte >= '0' && byte <= '9')) {
            ok = scan_number(scan);
        } else if (((uint8_t)byte < ' ' && !is_space(byte)) || (uint8_t)byte >= 0x7F) {
            ok = refuse(scan, "a byte that cannot stand outside a string");
        } else {
            bool opens = byte == '{' || byte == '[';
            scan->depth += opens - (byte == '}' || byte == ']');
            scan->values += opens || byte == ',';
            if (scan->values > MAX_VALUES)
                return false;
            ok = scan->depth <= MAX_DEPTH || refuse(scan, "nesting deeper than 128 levels");
            scan->at += ok;
        }
        if (!ok)
            return false;
    }
    return scan->depth <= 0 || refuse(scan, "the text ends before the object does");
}

static cJSON *parse_tokens(struct scan *scan, char *text)
{
    const char *stop = text;
    errno = 0;
    cJSON *root = cJSON_ParseWithLengthOpts(text, (size_t)(scan->end - text), &stop, false);
    if (!root && errno == ENOMEM)
        return NULL;
    for (scan->at = text + (stop - text); root && is_space(*scan->at);)
        scan->at++;
    if (!root) {
        refuse(scan, text == scan->end ? "it is empty" : "a syntax error");
    } else if (scan->at != scan->end) {
        refuse(scan, "more text after the object");
    } else if (!cJSON_IsObject(root)) {
        scan->at = text;
        refuse(scan, "something other than an object");
    } else {
        return root;
    }
    cJSON_Delete(root);
    return NULL;
}

cJSON *pt_json_parse(char *text, size_t size, enum pt_json_dialect dialect, struct pt_json_origin origin)
{
    struct scan scan = {.at = text, .end = text + size, .dialect = dialect};
    if (dialect != PT_JSON_COUNTS && pt_after_prefix(text, PT_BYTE_ORDER_MARK))
        replace(&scan, 3, "");
    cJSON *root = scan_tokens(&scan) ? parse_tokens(&scan, text) : NULL;
    if (scan.problem)
        pt_report(origin.findings, origin.code, origin.file, NULL,
                  "%s is not valid JSON: %s, at its byte %zu", origin.what, scan.problem,
                  (size_t)(scan.at - text));
    else if (scan.values > MAX_VALUES)
        pt_report(origin.findings, PT_LIMIT_EXCEEDED, origin.file, NULL, "%s has more than %d values",
                  origin.what, MAX_VALUES);
    else if (!root)
        pt_report_no_memory(origin.findings);
    return root;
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

cJSON *pt_json_parse_file(const struct pt_file *file, enum pt_code code, struct pt_findings *findings)
{
    struct pt_text text = {.findings = findings};
    struct pt_json_origin origin = {findings, code, file->name, "the file"};
    cJSON *root =
        pt_json_load_text(file, &text) ? pt_json_parse(text.data, text.size, PT_JSON_CONFIG, origin) : NULL;
    pt_text_free(&text);
    return root;
}

/* Moves past `byte` and any space before it, if that comes next. */
static bool take(struct scan *scan, char byte)
{
    while (is_space(*scan->at))
        scan->at++;
    bool found = *scan->at == byte;
    scan->at += found;
    return found;
}

static bool take_word(struct scan *scan, const char *word)
{
    const char *rest = pt_after_prefix(scan->at, word);
    scan->at += rest ? rest - scan->at : 0;
    return rest != NULL;
}

static bool take_string(struct scan *scan)
{
    return take(scan, '"') && (scan->at--, scan_string(scan));
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static bool take_value(struct scan *scan, int depth)
{
    bool is_object = take(scan, '{');
    if (!is_object && !take(scan, '[')) {
        if (*scan->at == '"')
            return scan_string(scan);
        if (isdigit((unsigned char)scan->at[*scan->at == '-']))
            return scan_number(scan);
        return take_word(scan, "true") || take_word(scan, "false") || take_word(scan, "null") ||
               skip_python_constant(scan);
    }
    char close = is_object ? '}' : ']';
    if (depth == MAX_DEPTH)
        return refuse(scan, "nesting deeper than 128 levels");
    if (take(scan, close))
        return true;
    do {
        if ((is_object && !(take_string(scan) && take(scan, ':'))) || !take_value(scan, depth + 1))
            return false;
    } while (take(scan, ','));
    return take(scan, close);
}

bool pt_json_check_file(const struct pt_file *file, enum pt_code code, struct pt_findings *findings)
{
    struct pt_text text = {.findings = findings};
    if (file->size > PT_JSON_MAX_FILE_BYTES)
        return true;
    bool ok = pt_json_load_text(file, &text);
    if (ok) {
        struct scan scan = {.at = text.data, .end = text.data + text.size, .dialect = PT_JSON_CONFIG};
        take_word(&scan, PT_BYTE_ORDER_MARK);
        ok = take_value(&scan, 0) && take(&scan, '\0') && --scan.at == scan.end;
        if (!ok)
            pt_report(findings, code, file->name, NULL, "the file is not valid JSON: %s, at its byte %zu",
                      scan.problem          ? scan.problem
                      : scan.at == scan.end ? "the text ends before the object does"
                                            : "a syntax error",
                      (size_t)(scan.at - text.data));
    }
    pt_text_free(&text);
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
