/* SHA-256, and the SHA-1 that Git names things by, through libcrypto. */
#ifndef PT_BASE_SHA_H
#define PT_BASE_SHA_H

#include <stdint.h>

#include "base/findings.h"

enum { PT_SHA1_BYTES = 20, PT_SHA1_DIGITS = 40, PT_SHA256_DIGITS = 64 };

struct pt_sha_text {
    char text[PT_SHA256_DIGITS + 1];
};

/* A failure sticks, and pt_sha_finish() reports it. */
struct pt_sha {
    struct evp_md_ctx_st *context;
    bool ok;
};

struct pt_sha pt_sha256_begin(void);
struct pt_sha pt_sha1_begin(void);
/* Git's id of a blob of `size` bytes, which are then added. */
struct pt_sha pt_blob_id_begin(uint64_t size);
void pt_sha_add(struct pt_sha *sha, const void *bytes, size_t size);
/* Also frees it. */
bool pt_sha_finish(struct pt_sha *sha, struct pt_sha_text *digest, struct pt_findings *findings);

/* Up to 32 bytes, in lower case. */
struct pt_sha_text pt_hex(const uint8_t *bytes, size_t size);
bool pt_is_hex(const char *text, size_t digits);

#endif
