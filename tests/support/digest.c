#include "tests/support/digest.h"

#include <openssl/evp.h>

#include "tests/support/test.h"

static const char *digest_of(struct bytes bytes, const EVP_MD *algorithm)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    if (!EVP_Digest(bytes.data, bytes.size, digest, &size, algorithm, NULL))
        die("cannot compute a digest");
    struct bytes hex = {0};
    for (unsigned i = 0; i < size; i++)
        add_text(&hex, "%02x", digest[i]);
    return (const char *)hex.data;
}

const char *sha256_of_bytes(struct bytes bytes)
{
    return digest_of(bytes, EVP_sha256());
}

const char *sha1_of_bytes(struct bytes bytes)
{
    return digest_of(bytes, EVP_sha1());
}
