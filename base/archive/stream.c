#include "base/archive/stream.h"

#include <errno.h>
#include <inttypes.h>

#include "base/bytes.h"
#include "base/memory.h"

#define FREE_EXPANSION (256 * PT_MIB)
enum { BLOCK_BYTES = 128 << 10, MAX_EXPANSION_RATIO = 100, GZIP_WINDOW_BITS = 16 + MAX_WBITS };

bool pt_archive_check_expansion(const struct pt_file *file, uint64_t bytes, struct pt_findings *findings)
{
    uint64_t limit = FREE_EXPANSION + MAX_EXPANSION_RATIO * file->size;
    return bytes <= limit || pt_fail(findings, PT_LIMIT_EXCEEDED, file->name, NULL,
                                     "expands to %" PRIu64
                                     " bytes or more, and the limit for an archive of its size is %" PRIu64
                                     "; if you trust it, unpack it and name the folder",
                                     bytes, limit);
}

static bool is_first_failure(struct pt_archive_stream *stream)
{
    bool first = !stream->failed;
    stream->failed = true;
    return first;
}

static bool fail(struct pt_archive_stream *stream, enum pt_code code, const char *what, const char *why)
{
    if (is_first_failure(stream))
        pt_report(stream->findings, code, stream->file->name, NULL, "the %s archive %s%s%s: %s",
                  stream->kind->name, what, stream->member ? " near " : "",
                  stream->member ? stream->member : "", why);
    return false;
}

static bool lack_memory(struct pt_archive_stream *stream)
{
    if (is_first_failure(stream))
        pt_report_no_memory(stream->findings);
    return false;
}

bool pt_archive_is_cut(struct pt_archive_stream *stream)
{
    char why[64];
    snprintf(why, sizeof why, "it stops after %" PRIu64 " bytes", stream->file->size);
    return fail(stream, PT_BAD_ARCHIVE, "is cut", why);
}

bool pt_archive_is_corrupt(struct pt_archive_stream *stream, const char *why)
{
    return fail(stream, PT_BAD_ARCHIVE, "is corrupt", why);
}

bool pt_archive_is_encrypted(struct pt_archive_stream *stream)
{
    return fail(stream, PT_UNSUPPORTED_ARCHIVE, "is encrypted", "packtool takes no password");
}

/* libarchive tells its errors apart only by their text. archive_read_has_encrypted_entries() would crash on a
 * reader that failed to open. */
bool pt_archive_explain(struct pt_archive_stream *stream, struct archive *reader, bool starved)
{
    const char *text = archive_error_string(reader);
    char why[256];
    snprintf(why, sizeof why, "%s", text ? text : "it cannot be parsed");
    why[strcspn(why, "\n")] = '\0';
    if (archive_errno(reader) == ENOMEM)
        return lack_memory(stream);
    if (strcasestr(why, "encrypted"))
        return pt_archive_is_encrypted(stream);
    if (strstr(why, "Unsupported ZIP compression") || strstr(why, "requires too much memory"))
        return fail(stream, PT_UNSUPPORTED_ARCHIVE, "cannot be expanded", why);
    return starved ? pt_archive_is_cut(stream) : pt_archive_is_corrupt(stream, why);
}

static la_ssize_t read_file(struct archive *reader, void *context, const void **block)
{
    (void)reader;
    struct pt_archive_stream *stream = context;
    size_t size = PT_MIN(stream->file->size - stream->file_position, (uint64_t)BLOCK_BYTES);
    if (!pt_file_read(stream->file, stream->file_position, stream->input, size, stream->findings)) {
        stream->failed = true;
        return -1;
    }
    stream->file_position += size;
    stream->file_ended = size == 0;
    *block = stream->input;
    return (la_ssize_t)size;
}

/* Gives the bytes that it made, which may be none; or -1. */
static ssize_t inflate_input(struct pt_archive_stream *stream)
{
    z_stream *gzip = &stream->gzip;
    /* Members may follow each other, and a writer to a pipe pads the last with zeros. */
    if (!stream->in_gzip_member && pt_all_zero(gzip->next_in, gzip->avail_in)) {
        gzip->avail_in = 0;
        return 0;
    }
    gzip->next_out = stream->output;
    gzip->avail_out = BLOCK_BYTES;
    int status = inflate(gzip, Z_NO_FLUSH);
    stream->in_gzip_member = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        inflateReset(gzip);
    else if (status == Z_MEM_ERROR)
        lack_memory(stream);
    else if (status != Z_OK)
        pt_archive_is_corrupt(stream, gzip->msg ? gzip->msg : "it cannot be inflated");
    return stream->failed ? -1 : (ssize_t)(BLOCK_BYTES - gzip->avail_out);
}

/* zlib does this, because libarchive's gzip filter skips the CRC: a flipped bit would be a wrong weight. */
static ssize_t next_of_gzip(struct pt_archive_stream *stream, const void **block)
{
    ssize_t size = 0;
    while (size == 0) {
        if (stream->gzip.avail_in == 0) {
            size = read_file(NULL, stream, block);
            if (size == 0 && stream->in_gzip_member)
                pt_archive_is_cut(stream);
            if (size <= 0)
                return stream->failed ? -1 : 0;
            stream->gzip.next_in = stream->input;
            stream->gzip.avail_in = (uInt)size;
        }
        size = inflate_input(stream);
    }
    *block = stream->output;
    return size;
}

static ssize_t next_of_filter(struct pt_archive_stream *stream, const void **block)
{
    size_t size = 0;
    la_int64_t offset = 0;
    int status = archive_read_data_block(stream->filter, block, &size, &offset);
    if (status == ARCHIVE_OK || status == ARCHIVE_EOF)
        return status == ARCHIVE_OK ? (ssize_t)size : 0;
    pt_archive_explain(stream, stream->filter, stream->file_ended);
    return -1;
}

ssize_t pt_archive_stream_next(struct pt_archive_stream *stream, const void **block)
{
    if (stream->failed || stream->ended)
        return stream->failed ? -1 : 0;
    ssize_t size = stream->kind->form == PT_ARCHIVE_GZIP ? next_of_gzip(stream, block)
                   : stream->filter                      ? next_of_filter(stream, block)
                                                         : read_file(NULL, stream, block);
    stream->ended = size == 0;
    if (size <= 0)
        return size;
    const uint8_t *bytes = *block;
    size_t used = pt_all_zero(bytes, (size_t)size) ? 0 : (size_t)size;
    while (used > 0 && bytes[used - 1] == 0)
        used--;
    if (used > 0)
        stream->zeros_from = stream->position + used;
    stream->position += (uint64_t)size;
    stream->failed = !pt_archive_check_expansion(stream->file, stream->position, stream->findings);
    return stream->failed ? -1 : size;
}

static la_ssize_t read_stream(struct archive *reader, void *context, const void **block)
{
    (void)reader;
    return pt_archive_stream_next(context, block);
}

static la_int64_t seek_stream(struct archive *reader, void *context, la_int64_t offset, int whence)
{
    (void)reader;
    struct pt_archive_stream *stream = context;
    uint64_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? stream->position : stream->file->size;
    uint64_t to = from + (uint64_t)offset;
    if (to > stream->file->size)
        return ARCHIVE_FATAL;
    stream->position = stream->file_position = to;
    stream->ended = false;
    return (la_int64_t)to;
}

/* It stops at the file's end, so that the reader finds out that the rest is missing. */
static la_int64_t skip_stream(struct archive *reader, void *context, la_int64_t wanted)
{
    struct pt_archive_stream *stream = context;
    la_int64_t skipped = PT_MIN(wanted, (la_int64_t)(stream->file->size - stream->position));
    seek_stream(reader, stream, skipped, SEEK_CUR);
    return skipped;
}

int pt_archive_stream_attach(struct pt_archive_stream *stream, struct archive *reader)
{
    if (stream->kind->form == PT_ARCHIVE_ZIP)
        archive_read_set_seek_callback(reader, seek_stream);
    return archive_read_open2(reader, stream, NULL, read_stream,
                              pt_archive_is_compressed(stream->kind) ? NULL : skip_stream, NULL);
}

/* The filter is a reader of its own, so that it can be run on to its checksum after the tar has ended. */
static bool open_filter(struct pt_archive_stream *stream)
{
    struct archive *filter = stream->filter = archive_read_new();
    if (!filter || archive_read_support_format_raw(filter) != ARCHIVE_OK)
        return lack_memory(stream);
    /* A libarchive that lacks the library warns, and would start a program. */
    if ((stream->kind->form == PT_ARCHIVE_XZ ? archive_read_support_filter_xz(filter)
                                             : archive_read_support_filter_zstd(filter)) != ARCHIVE_OK)
        return fail(stream, PT_UNSUPPORTED_ARCHIVE, "cannot be expanded",
                    "this system's libarchive was built without it");
    struct archive_entry *entry = NULL;
    return (archive_read_open(filter, stream, NULL, read_file, NULL) == ARCHIVE_OK &&
            archive_read_next_header(filter, &entry) == ARCHIVE_OK) ||
           pt_archive_explain(stream, filter, stream->file_ended);
}

bool pt_archive_stream_open(struct pt_archive_stream *stream, const struct pt_file *file,
                            const struct pt_archive_kind *kind, struct pt_findings *findings)
{
    *stream = (struct pt_archive_stream){.file = file, .kind = kind, .findings = findings};
    stream->input = pt_alloc(findings, 2, BLOCK_BYTES);
    if (!stream->input)
        return false;
    stream->output = stream->input + BLOCK_BYTES;
    if (kind->form == PT_ARCHIVE_GZIP)
        return inflateInit2(&stream->gzip, GZIP_WINDOW_BITS) == Z_OK || lack_memory(stream);
    return !pt_archive_is_compressed(kind) || open_filter(stream);
}

void pt_archive_stream_close(struct pt_archive_stream *stream)
{
    inflateEnd(&stream->gzip);
    archive_read_free(stream->filter);
    free(stream->input);
}
