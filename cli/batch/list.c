#include "cli/batch/list.h"

#include <iconv.h>
#include <limits.h>

#include "base/text.h"

/* As Windows PowerShell redirects. */
static bool is_utf16(const char *bytes, size_t size)
{
    return size >= 2 && (memcmp(bytes, "\xFF\xFE", 2) == 0 || memcmp(bytes, "\xFE\xFF", 2) == 0);
}

bool pt_looks_like_list(const char *bytes, size_t size)
{
    size_t unit = is_utf16(bytes, size) ? 2 : 1;
    for (size_t at = 0; at + unit <= size; at += unit) {
        if (bytes[at] == '\0' && bytes[at + unit - 1] == '\0')
            return false;
    }
    return true;
}

static bool narrow(char *wide, size_t size, char *text, size_t room)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return false;
    bool ok = iconv(converter, &wide, &size, &text, &room) != (size_t)-1;
    iconv_close(converter);
    return ok;
}

/* A copy that ends with a NUL, for the caller to free. Bytes other than UTF-16 are kept: a path need not be
 * UTF-8. */
static char *decode(const char *bytes, size_t size, const char *file, struct pt_findings *findings)
{
    char *copy = pt_alloc(findings, size + 1, 1);
    if (copy && size > 0)
        memcpy(copy, bytes, size);
    if (!copy || !is_utf16(bytes, size))
        return copy;
    char *text = pt_alloc(findings, 2 * size + 1, 1);
    if (text && !narrow(copy, size, text, 2 * size)) {
        pt_report(findings, PT_BAD_LIST, file, NULL, "starts as UTF-16, but cannot be read as that");
        free(text);
        text = NULL;
    }
    free(copy);
    return text;
}

/* Spaces, and the no-break space that comes with text from a web page. */
static size_t space_at(const char *text)
{
    return *text == ' ' || *text == '\t' ? 1 : pt_after_prefix(text, "\xC2\xA0") ? 2 : 0;
}

/* NULL for a comment or an empty line. */
static const char *path_of_line(char *line)
{
    if (pt_after_prefix(line, PT_BYTE_ORDER_MARK)) /* on any line, as lists get joined */
        line += strlen(PT_BYTE_ORDER_MARK);
    while (space_at(line))
        line += space_at(line);
    char *end = line;
    for (char *at = line; *at; at += PT_MAX(space_at(at), (size_t)1))
        end = space_at(at) ? end : at + 1;
    if (*line == '#')
        return NULL;
    if (end - line >= 2 && (*line == '"' || *line == '\'') && end[-1] == *line) {
        line++;
        end--;
    }
    *end = '\0';
    return *line ? line : NULL;
}

static bool add_lines(char *text, const char *file, pt_paths *paths, struct pt_arena *arena)
{
    for (size_t number = 1; *text; number++) {
        char *line = text;
        char *end = line + strcspn(line, "\r\n");
        text = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        const char *path = path_of_line(line);
        if (!path)
            continue;
        if (strlen(path) >= PATH_MAX)
            return pt_fail(arena->findings, PT_BAD_LIST, file, NULL, "line %zu is longer than any path",
                           number);
        if (paths->count == PT_MAX_BATCH_PACKS)
            return pt_fail(arena->findings, PT_LIMIT_EXCEEDED, file, NULL, "has more than %d paths",
                           PT_MAX_BATCH_PACKS);
        const char *kept = pt_arena_string(arena, path);
        const char **added = kept ? PT_APPEND(paths, arena->findings) : NULL;
        if (!added)
            return false;
        *added = kept;
    }
    return paths->count > 0 || pt_fail(arena->findings, PT_BAD_LIST, file, NULL, "names no pack");
}

bool pt_parse_list(const char *bytes, size_t size, const char *file, pt_paths *paths, struct pt_arena *arena)
{
    if (size > PT_MAX_LIST_BYTES)
        return pt_fail(arena->findings, PT_LIMIT_EXCEEDED, file, NULL,
                       "has more than %d bytes, which is the limit for a list", PT_MAX_LIST_BYTES);
    if (!pt_looks_like_list(bytes, size))
        return pt_fail(arena->findings, PT_BAD_LIST, file, NULL, "holds a NUL byte, so it is not text");
    char *text = decode(bytes, size, file, arena->findings);
    bool ok = text && add_lines(text, file, paths, arena);
    free(text);
    return ok;
}
