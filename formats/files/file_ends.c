/* Telling what a file is from its first and last bytes, and opening a weight file with that check. */
#include <inttypes.h>
#include <strings.h>

#include "base/bytes.h"
#include "base/text_file.h"
#include "formats/files/format.h"

bool pt_read_file_ends(const struct pt_file *file, struct pt_file_ends *ends, struct pt_findings *findings)
{
    *ends = (struct pt_file_ends){.size = file->size};
    size_t tail = PT_MIN(file->size, sizeof ends->tail);
    return pt_file_read(file, 0, ends->head, PT_MIN(file->size, sizeof ends->head - 1), findings) &&
           pt_file_read(file, file->size - tail, ends->tail + sizeof ends->tail - tail, tail, findings);
}

static bool starts_with(const struct pt_file_ends *ends, const char *start)
{
    const char *text = (const char *)ends->head + pt_text_mark_size(ends->head, ends->size);
    return strncasecmp(text + strspn(text, " \t\r\n"), start, strlen(start)) == 0;
}

const char *pt_stand_in(const struct pt_file_ends *ends)
{
    static const struct {
        const char *what, *starts[9];
    } kinds[] = {
        {"a Git LFS pointer, not the file that it stands for", {PT_LFS_POINTER_START}},
        {"a saved web page, not the file that it shows", {"<!doctype html", "<html", "<head", "<!--"}},
        {"a server's error message, not the file that was asked for (a gated model needs a login)",
         {"<?xml", "{\"error\"", "Entry not found", "Repository not found", "Revision not found",
          "Invalid username or password", "Invalid credentials", "Access to model "}},
    };
    for (size_t i = 0; i < PT_COUNT(kinds); i++) {
        for (const char *const *start = kinds[i].starts; *start; start++) {
            if (starts_with(ends, *start))
                return kinds[i].what;
        }
    }
    return NULL;
}

bool pt_check_not_stand_in(const struct pt_file *file, enum pt_code code, struct pt_findings *findings)
{
    struct pt_file_ends ends;
    if (!pt_read_file_ends(file, &ends, findings))
        return false;
    const char *what = pt_stand_in(&ends);
    return !what || pt_fail(findings, code, file->name, NULL, "is %s%s", what,
                            starts_with(&ends, PT_LFS_POINTER_START) ? "; run `git lfs pull`" : "");
}

bool pt_report_wrong_format(const char *name, const struct pt_file_ends *ends, struct pt_findings *findings)
{
    static const struct {
        const char *start, *what;
    } signs[] = {
        {"PK\x03\x04", "a zip, and not of the format that its name or its index calls for"},
        {"\x89HDF", "an HDF5 file, which packtool does not read"},
        {"lmgg", "in the GGML format, which GGUF replaced"},
        {"fmgg", "in the GGMF format, which GGUF replaced"},
        {"tjgg", "in the GGJT format, which GGUF replaced"},
    };
    const char *what = pt_stand_in(ends);
    enum pt_code code = what ? PT_NOT_WEIGHTS : PT_UNSUPPORTED_FORMAT;
    for (size_t i = 0; !what && i < PT_COUNT(signs); i++)
        what = starts_with(ends, signs[i].start) ? signs[i].what : NULL;
    if (what)
        pt_report(findings, code, name, NULL, "is %s", what);
    return what != NULL;
}

bool pt_check_format(const struct pt_file *file, const struct pt_format *format, struct pt_findings *findings)
{
    struct pt_file_ends ends;
    if (!pt_read_file_ends(file, &ends, findings))
        return false;
    if (!format->recognises || format->recognises(&ends))
        return true;
    if (pt_report_wrong_format(file->name, &ends, findings))
        return false;
    if (file->size < 10)
        return pt_fail(findings, PT_TRUNCATED, file->name, NULL,
                       "has %" PRIu64 " byte%s, too few for a %s header", file->size, pt_plural(file->size),
                       format->name);
    if (pt_all_zero(ends.head, sizeof ends.head))
        return pt_fail(findings, PT_BAD_HEADER, file->name, NULL,
                       "starts with zeros where its %s header should be, as an unfinished download does",
                       format->name);
    return pt_fail(findings, PT_BAD_HEADER, file->name, NULL,
                   "does not start as a %s file does: its first bytes are %016" PRIx64, format->name,
                   (uint64_t)__builtin_bswap64(pt_load_le(ends.head, 8)));
}

bool pt_open_weights(struct pt_pack *pack, const struct pt_source *source, const struct pt_format *format,
                     const char *name, const char *why_needed, uint32_t *index)
{
    bool ok = name && pt_need_file(source->folder, name, why_needed, &pack->arena) &&
              pt_pack_open_file(pack, source->folder, name, index) &&
              pt_check_format(&pack->map.files.items[*index], format, pack->findings);
    pack->incomplete |= !ok;
    return ok;
}
