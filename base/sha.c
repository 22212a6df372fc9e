#include "base/sha.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <openssl/evp.h>

static const char hex_digits[] = "0123456789abcdef";

static struct pt_sha begin(const EVP_MD *algorithm)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    return (struct pt_sha){context, context && EVP_DigestInit_ex(context, algorithm, NULL)};
}

struct pt_sha pt_sha256_begin(void)
{
    return begin(EVP_sha256());
}

struct pt_sha pt_sha1_begin(void)
{
    return begin(EVP_sha1());
}

struct pt_sha pt_blob_id_begin(uint64_t size)
{
    char header[32];
    int length = snprintf(header, sizeof header, "blob %" PRIu64, size);
    struct pt_sha sha = pt_sha1_begin();
    pt_sha_add(&sha, header, (size_t)length + 1);
    return sha;
}

void pt_sha_add(struct pt_sha *sha, const void *bytes, size_t size)
{
    sha->ok = sha->ok && EVP_DigestUpdate(sha->context, bytes, size);
}

bool pt_sha_finish(struct pt_sha *sha, struct pt_sha_text *digest, struct pt_findings *findings)
{
    uint8_t bytes[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    bool ok = sha->ok && EVP_DigestFinal_ex(sha->context, bytes, &size);
    EVP_MD_CTX_free(sha->context);
    *digest = pt_hex(bytes, ok ? size : 0);
    return ok || pt_fail(findings, PT_OUT_OF_MEMORY, NULL, NULL,
                         "libcrypto could not compute a digest, for lack of memory or by its configuration; "
                         "--no-origin does without");
}

struct pt_sha_text pt_hex(const uint8_t *bytes, size_t size)
{
    struct pt_sha_text hex = {{0}};
    for (size_t i = 0; i < size; i++) {
        hex.text[2 * i] = hex_digits[bytes[i] >> 4];
        hex.text[2 * i + 1] = hex_digits[bytes[i] & 15];
    }
    return hex;
}

bool pt_is_hex(const char *text, size_t digits)
{
    return strspn(text, hex_digits) == digits && text[digits] == '\0';
}
