/* Telling what a file is from its first bytes. */
#include <inttypes.h>
#include <strings.h>

#include "base/bytes.h"
#include "formats/source/format.h"

bool pt_glimpse(const struct pt_file *file, struct pt_glimpse *glimpse, struct pt_findings *findings)
{
    *glimpse = (struct pt_glimpse){.size = file->size};
    size_t tail = PT_MIN(file->size, sizeof glimpse->tail);
    return pt_file_read(file, 0, glimpse->head, PT_MIN(file->size, sizeof glimpse->head - 1), findings) &&
           pt_file_read(file, file->size - tail, glimpse->tail + sizeof glimpse->tail - tail, tail, findings);
}

bool pt_report_impostor(const char *name, const struct pt_glimpse *glimpse, struct pt_findings *findings)
{
    static const struct {
        const char *start;
        enum pt_code code;
        const char *what;
    } signs[] = {
        {PT_LFS_POINTER_START, PT_NOT_WEIGHTS, "a Git LFS pointer, not the file that it stands for"},
        {"<!doctype html", PT_NOT_WEIGHTS, "a saved web page, not the file that it shows"},
        {"<html", PT_NOT_WEIGHTS, "a saved web page, not the file that it shows"},
        {"PK\x03\x04", PT_UNSUPPORTED_FORMAT,
         "a zip archive or a PyTorch pickle, which packtool does not read"},
        {"\x80\x02\x8A\x0A", PT_UNSUPPORTED_FORMAT, "a PyTorch pickle, which packtool does not read"},
        {"\x89HDF", PT_UNSUPPORTED_FORMAT, "an HDF5 file, which packtool does not read"},
        {"lmgg", PT_UNSUPPORTED_FORMAT, "in the GGML format, which GGUF replaced"},
        {"fmgg", PT_UNSUPPORTED_FORMAT, "in the GGMF format, which GGUF replaced"},
        {"tjgg", PT_UNSUPPORTED_FORMAT, "in the GGJT format, which GGUF replaced"},
    };
    const char *text = (const char *)glimpse->head;
    text += strspn(text, " \t\r\n");
    for (size_t i = 0; i < PT_COUNT(signs); i++) {
        if (strncasecmp(text, signs[i].start, strlen(signs[i].start)) == 0) {
            pt_report(findings, signs[i].code, name, NULL, "is %s", signs[i].what);
            return true;
        }
    }
    return false;
}

static bool is_of_format(const struct pt_file *file, const struct pt_format *format,
                         struct pt_findings *findings)
{
    struct pt_glimpse glimpse;
    if (!pt_glimpse(file, &glimpse, findings))
        return false;
    if (format->recognises(&glimpse))
        return true;
    if (pt_report_impostor(file->name, &glimpse, findings))
        return false;
    if (file->size < 10)
        return pt_fail(findings, PT_TRUNCATED, file->name, NULL,
                       "has %" PRIu64 " byte%s, too few for a %s header", file->size, pt_plural(file->size),
                       format->name);
    if (pt_all_zero(glimpse.head, sizeof glimpse.head))
        return pt_fail(findings, PT_BAD_HEADER, file->name, NULL,
                       "starts with zeros where its %s header should be, as an unfinished download does",
                       format->name);
    return pt_fail(findings, PT_BAD_HEADER, file->name, NULL,
                   "does not start as a %s file does: its first bytes are %016" PRIx64, format->name,
                   (uint64_t)__builtin_bswap64(pt_load_le(glimpse.head, 8)));
}

bool pt_open_weights(struct pt_pack *pack, const struct pt_source *source, const struct pt_format *format,
                     const char *name, const char *why_needed, uint32_t *index)
{
    bool ok = name != NULL;
    if (ok && pt_folder_look(source->folder, name).kind != PT_ENTRY_FILE)
        ok = pt_fail(pack->findings, PT_MISSING_FILE, name, NULL, "is missing; %s", why_needed);
    ok = ok && pt_pack_open_file(pack, source->folder, name, index) &&
         is_of_format(&pack->map.files.items[*index], format, pack->findings);
    pack->incomplete |= !ok;
    return ok;
}
