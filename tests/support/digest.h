/* libcrypto's digests, in hexadecimal. */
#ifndef PT_TESTS_SUPPORT_DIGEST_H
#define PT_TESTS_SUPPORT_DIGEST_H

#include "tests/support/scratch.h"

const char *sha256_of_bytes(struct bytes bytes);
const char *sha1_of_bytes(struct bytes bytes);

#endif
