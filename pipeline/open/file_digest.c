#include "pipeline/open/file_digest.h"

#include "base/bytes.h"
#include "base/memory.h"
#include "base/text.h"

#define MAX_TEXT_BYTES (64 * PT_MIB)

bool pt_digest_file(const struct pt_file *file, struct pt_digest_request request, struct pt_sha_text *digest,
                    struct pt_findings *findings)
{
    struct pt_sha sha = request.as_blob ? pt_blob_id_begin(file->size) : pt_sha256_begin();
    uint8_t buffer[64 << 10];
    bool ok = true;
    for (uint64_t at = 0; ok && at < file->size; at += sizeof buffer) {
        size_t size = PT_MIN(file->size - at, sizeof buffer);
        ok = pt_run_progress(request.run, at, file->size, findings) &&
             pt_file_read(file, at, buffer, size, findings) &&
             (!request.watch || request.watch(request.context, at, buffer, size));
        if (ok)
            pt_sha_add(&sha, buffer, size);
    }
    return pt_sha_finish(&sha, digest, findings) && ok;
}

bool pt_differs_in_line_ends(const struct pt_file *file, const char *digest, struct pt_findings *findings)
{
    char *text = pt_is_blob_id(digest) && file->size <= MAX_TEXT_BYTES
                     ? pt_file_load(file, 0, file->size, findings)
                     : NULL;
    if (!text)
        return false;
    size_t size = 0;
    for (size_t i = 0; i < file->size; i++) {
        if (text[i] != '\r' || text[i + 1] != '\n')
            text[size++] = text[i];
    }
    struct pt_sha sha = pt_blob_id_begin(size);
    struct pt_sha_text id;
    pt_sha_add(&sha, text, size);
    free(text);
    return pt_sha_finish(&sha, &id, findings) && size < file->size && pt_equal(id.text, digest);
}
