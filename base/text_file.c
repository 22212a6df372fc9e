#include "base/text_file.h"

#include <errno.h>
#include <iconv.h>

#include "base/memory.h"

enum { UTF16_MARK_SIZE = 2, UTF8_MARK_SIZE = 3 };

size_t pt_text_mark_size(const void *bytes, size_t size)
{
    if (size >= UTF16_MARK_SIZE && (memcmp(bytes, "\xFF\xFE", 2) == 0 || memcmp(bytes, "\xFE\xFF", 2) == 0))
        return UTF16_MARK_SIZE;
    return size >= UTF8_MARK_SIZE && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0 ? UTF8_MARK_SIZE : 0;
}

bool pt_looks_like_text(const char *bytes, size_t size)
{
    size_t unit = pt_text_mark_size(bytes, size) == UTF16_MARK_SIZE ? 2 : 1;
    for (size_t at = 0; at + unit <= size; at += unit) {
        if (bytes[at] == '\0' && bytes[at + unit - 1] == '\0')
            return false;
    }
    return true;
}

bool pt_text_decode(struct pt_text *text, const char *file, enum pt_code code)
{
    size_t mark = pt_text_mark_size(text->data, text->size);
    if (mark == UTF8_MARK_SIZE)
        memmove(text->data, text->data + mark, (text->size -= mark) + 1);
    if (mark != UTF16_MARK_SIZE)
        return true;
    iconv_t converter = iconv_open("UTF-8", "UTF-16"); /* which reads the mark, and drops it */
    if ((intptr_t)converter == -1)
        return pt_fail_errno(text->findings, file, "convert it from UTF-16");
    size_t capacity =
        text->size / 2 * 3; /* a unit gives at most 3 bytes, and the mark leaves room for a NUL */
    char *utf8 = pt_alloc(text->findings, capacity, 1);
    char *in = text->data;
    char *out = utf8;
    size_t left = text->size;
    size_t room = capacity;
    bool ok = utf8 && iconv(converter, &in, &left, &out, &room) != (size_t)-1;
    if (utf8 && !ok)
        pt_report(text->findings, code, file, NULL, "starts as UTF-16, but %s, at its byte %zu",
                  errno == EINVAL ? "ends inside a character" : "has half of a surrogate pair",
                  text->size - left);
    iconv_close(converter);
    free(ok ? text->data : utf8);
    if (ok)
        *text = (struct pt_text){text->findings, utf8, capacity - room, capacity, false};
    return ok;
}

bool pt_text_load(struct pt_text *text, const struct pt_file *file, enum pt_code code)
{
    char *bytes = pt_file_load(file, 0, file->size, text->findings);
    *text = (struct pt_text){text->findings, bytes, file->size, file->size + 1, false};
    bool ok = bytes && pt_text_decode(text, file->name, code);
    if (!ok)
        pt_text_free(text);
    return ok;
}
