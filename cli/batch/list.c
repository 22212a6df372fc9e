#include "cli/batch/list.h"

#include <limits.h>

#include "base/hub/name.h"
#include "base/text_file.h"

/* Spaces; the no-break space that comes with text from a web page; and the zero-width one, which is left
 * where two lists were joined. */
static size_t space_at(const char *text)
{
    return *text == ' ' || *text == '\t'     ? 1
           : pt_after_prefix(text, "\u00A0") ? 2
           : pt_after_prefix(text, "\uFEFF") ? 3
                                             : 0;
}

/* NULL for a comment or an empty line. */
static const char *path_of_line(char *line)
{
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
    pt_strip_url(line);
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
        if (!kept || !PT_PUSH(paths, arena->findings, kept))
            return false;
    }
    return paths->count > 0 || pt_fail(arena->findings, PT_BAD_LIST, file, NULL, "names no pack");
}

bool pt_parse_list(const char *bytes, size_t size, const char *file, pt_paths *paths, struct pt_arena *arena)
{
    if (size > PT_MAX_LIST_BYTES)
        return pt_fail(arena->findings, PT_LIMIT_EXCEEDED, file, NULL,
                       "has more than %d bytes, which is the limit for a list", PT_MAX_LIST_BYTES);
    if (!pt_looks_like_text(bytes, size))
        return pt_fail(arena->findings, PT_BAD_LIST, file, NULL, "holds a NUL byte, so it is not text");
    struct pt_text text = {.findings = arena->findings};
    pt_text_append(&text, size ? bytes : "", size);
    bool ok =
        !text.failed && pt_text_decode(&text, file, PT_BAD_LIST) && add_lines(text.data, file, paths, arena);
    pt_text_free(&text);
    return ok;
}
