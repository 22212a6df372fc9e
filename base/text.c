#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static bool reserve(struct pt_text *text, size_t more)
{
    if (text->failed)
        return false;
    if (text->data && more < text->capacity - text->size)
        return true;
    size_t capacity = text->size + text->size / 2 + more + 128;
    char *data = realloc(text->data, capacity);
    if (!data) {
        pt_report_no_memory(text->findings);
        text->failed = true;
        return false;
    }
    text->data = data;
    text->capacity = capacity;
    return true;
}

void pt_text_append(struct pt_text *text, const void *bytes, size_t size)
{
    if (!reserve(text, size))
        return;
    memcpy(text->data + text->size, bytes, size);
    text->size += size;
    text->data[text->size] = '\0';
}

void pt_text_format(struct pt_text *text, const char *format, ...)
{
    for (size_t wanted = 64; reserve(text, wanted);) {
        va_list arguments;
        va_start(arguments, format);
        size_t room = text->capacity - text->size;
        wanted = (size_t)vsnprintf(text->data + text->size, room, format, arguments);
        va_end(arguments);
        if (wanted < room) {
            text->size += wanted;
            return;
        }
    }
}

void pt_text_clear(struct pt_text *text)
{
    text->size = 0;
    if (text->data)
        text->data[0] = '\0';
}

void pt_text_free(struct pt_text *text)
{
    free(text->data);
    *text = (struct pt_text){.findings = text->findings};
}

const char *pt_after_prefix(const char *text, const char *prefix)
{
    while (text && *prefix)
        text = *text == *prefix++ ? text + 1 : NULL;
    return text;
}

bool pt_ends_with(const char *text, const char *suffix)
{
    size_t text_length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return text_length >= suffix_length && pt_equal(text + text_length - suffix_length, suffix);
}

bool pt_matches_any(const char *text, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, text, FNM_CASEFOLD) != 0)
        patterns++;
    return *patterns != NULL;
}

bool pt_is_one_of(const char *text, const char *const *list)
{
    while (*list && !pt_equal(*list, text))
        list++;
    return *list != NULL;
}

const char *pt_parse_digits(const char *text, uint64_t *value)
{
    size_t digits = text ? strspn(text, "0123456789") : 0;
    if (digits == 0 || digits > 18)
        return NULL;
    *value = 0;
    for (size_t i = 0; i < digits; i++)
        *value = *value * 10 + (uint64_t)(text[i] - '0');
    return text + digits;
}

bool pt_parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *value)
{
    const char *rest = pt_parse_digits(text, value);
    return rest && *rest == '\0' && *value >= least && *value <= most;
}

const char *pt_last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

size_t pt_utf8_length(const uint8_t *bytes, size_t available)
{
    uint8_t lead = bytes[0];
    if (lead < 0x80)
        return 1;
    size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
    if (lead < 0xC2 || lead > 0xF4 || length > available)
        return 0;
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    uint8_t least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint8_t most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (bytes[1] < least || bytes[1] > most)
        return 0;
    for (size_t i = 2; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
    }
    return length;
}

bool pt_is_utf8(const char *text, size_t size)
{
    for (size_t at = 0, length = 0; at < size; at += length) {
        length = pt_utf8_length((const uint8_t *)text + at, size - at);
        if (length == 0)
            return false;
    }
    return true;
}

#define BARE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@,%"

void pt_add_shell_word(struct pt_text *text, const char *before, const char *word)
{
    bool is_bare = *word && !word[strspn(word, BARE_CHARACTERS)];
    pt_text_format(text, "%s%s", before, is_bare ? "" : "'");
    /* A report would show a control character, or a byte that is no UTF-8, in a way that no shell reads. */
    for (size_t size = strlen(word), length = 0; size > 0; word += length, size -= length) {
        length = pt_utf8_length((const uint8_t *)word, size);
        if (length == 0 || iscntrl((uint8_t)*word))
            pt_text_format(text, "'$'\\x%02X''", (uint8_t)*word);
        else
            pt_text_append(text, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : length);
        length += length == 0;
    }
    pt_text_add(text, is_bare ? "" : "'");
}
