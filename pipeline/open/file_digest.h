/* The digest of one whole file, outside a pass. */
#ifndef PT_PIPELINE_OPEN_FILE_DIGEST_H
#define PT_PIPELINE_OPEN_FILE_DIGEST_H

#include "base/file.h"
#include "base/sha.h"
#include "formats/rows/jobs.h"

struct pt_digest_request {
    bool as_blob; /* Git's id, in place of the SHA-256 */
    const struct pt_run *run;
    /* Also gets the bytes, in order. False stops the reading. May be NULL. */
    bool (*watch)(void *context, uint64_t offset, const uint8_t *bytes, size_t size);
    void *context;
};

bool pt_digest_file(const struct pt_file *file, struct pt_digest_request request, struct pt_sha_text *digest,
                    struct pt_findings *findings);

static inline bool pt_is_blob_id(const char *digest)
{
    return pt_is_hex(digest, PT_SHA1_DIGITS);
}

/* Whether the file has that Git id once its CRLF line ends are turned into LF, as they were before Git on
 * Windows checked it out. */
bool pt_differs_in_line_ends(const struct pt_file *file, const char *digest, struct pt_findings *findings);

#endif
