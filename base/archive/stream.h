/* An archive file's bytes in order, with any compression undone and its checksums checked. */
#ifndef PT_BASE_ARCHIVE_STREAM_H
#define PT_BASE_ARCHIVE_STREAM_H

#include <archive.h>
#include <zlib.h>

#include "base/archive/kind.h"

struct pt_archive_stream {
    const struct pt_file *file;
    const struct pt_archive_kind *kind;
    struct pt_findings *findings;
    const char *member; /* being read, for messages; or NULL */
    bool failed;        /* and reported */

    uint64_t position;   /* of the next byte to be given */
    uint64_t zeros_from; /* what was given from here on was all zeros */
    bool ended;          /* more was asked for than there is */

    uint64_t file_position;
    bool file_ended;
    uint8_t *input, *output;
    z_stream gzip;
    bool in_gzip_member;
    struct archive *filter; /* for xz and zstd */
};

/* Close the stream even if this fails. It must not move while it is open. */
bool pt_archive_stream_open(struct pt_archive_stream *stream, const struct pt_file *file,
                            const struct pt_archive_kind *kind, struct pt_findings *findings);
void pt_archive_stream_close(struct pt_archive_stream *stream);

/* The size of the next block: 0 at the end, and -1 after a failure. */
ssize_t pt_archive_stream_next(struct pt_archive_stream *stream, const void **block);
/* Opens a libarchive reader on the stream, and gives its status. */
int pt_archive_stream_attach(struct pt_archive_stream *stream, struct archive *reader);

/* These report the stream's first failure only, and return false. */
bool pt_archive_is_cut(struct pt_archive_stream *stream);
bool pt_archive_is_corrupt(struct pt_archive_stream *stream, const char *why);
bool pt_archive_is_encrypted(struct pt_archive_stream *stream);
/* Names the cause of a reader's last error. `starved` says that its input ran out. */
bool pt_archive_explain(struct pt_archive_stream *stream, struct archive *reader, bool starved);

/* Fails if `file` may not expand to so many bytes. */
bool pt_archive_check_expansion(const struct pt_file *file, uint64_t bytes, struct pt_findings *findings);

static inline bool pt_archive_is_compressed(const struct pt_archive_kind *kind)
{
    return kind->form != PT_ARCHIVE_TAR && kind->form != PT_ARCHIVE_ZIP;
}

#endif
