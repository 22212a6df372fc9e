/* A growing string, and questions about strings. */
#ifndef PT_BASE_TEXT_H
#define PT_BASE_TEXT_H

#include <stdint.h>
#include <string.h>

#include "base/findings.h"

/* Start it as {.findings = ...}. A failed allocation is reported and sticks, so check `failed` once. */
struct pt_text {
    struct pt_findings *findings;
    char *data; /* NUL-terminated once anything was added */
    size_t size, capacity;
    bool failed;
};

void pt_text_append(struct pt_text *text, const void *bytes, size_t size);
void pt_text_format(struct pt_text *text, const char *format, ...) PT_PRINTF(2, 3);
/* Appends `before`, and then `word` as a POSIX shell reads it. */
void pt_add_shell_word(struct pt_text *text, const char *before, const char *word);
void pt_text_clear(struct pt_text *text);
void pt_text_free(struct pt_text *text);

static inline void pt_text_add(struct pt_text *text, const char *string)
{
    pt_text_append(text, string, strlen(string));
}

static inline const char *pt_text_string(const struct pt_text *text)
{
    return text->data ? text->data : "";
}

static inline bool pt_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL if it does not start so or is NULL. */
const char *pt_after_prefix(const char *text, const char *prefix);
bool pt_ends_with(const char *text, const char *suffix);
/* Whether `text` is in a list that ends with NULL. */
bool pt_is_one_of(const char *text, const char *const *list);

/* The same for a list of shell patterns. Case does not count. */
bool pt_matches_any(const char *text, const char *const *patterns);
#define PT_PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})
/* Reads a run of up to 18 decimal digits. Returns what follows, or NULL if there is no such run or no text.
 */
const char *pt_parse_digits(const char *text, uint64_t *value);
/* Whether all of `text` is such a run, with a value from `least` to `most`. */
bool pt_parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *value);
/* What follows the last slash; all of `path` if it has none. */
const char *pt_last_name(const char *path);

/* The length of the well-formed UTF-8 character at `bytes`, or 0. */
size_t pt_utf8_length(const uint8_t *bytes, size_t available);
bool pt_is_utf8(const char *text, size_t size);

static inline const char *pt_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

#endif
