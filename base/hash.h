/* XXH3-128, and the leaf sum built on it. They find damage, not tampering. */
#ifndef PT_BASE_HASH_H
#define PT_BASE_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PT_DIGEST_BYTES = 16,
    PT_DIGEST_TEXT_SIZE = 2 * PT_DIGEST_BYTES + 1,
    PT_LEAF_BYTES = 16384, /* part of the container format and of every content id */
};

struct pt_digest {
    uint64_t high, low;
};

struct pt_digest pt_hash(const void *bytes, size_t size);

/* The leaf sum of a byte string is the sum, modulo 2^128, of the hashes of its leaves, each seeded with its
 * number. Leaves can be added in any order, on any thread, in constant memory. This gives the share of
 * `bytes`, which start at leaf `first_leaf` and end at a leaf's end or the string's. */
struct pt_digest pt_leaf_sum(const uint8_t *bytes, size_t size, uint64_t first_leaf);
void pt_digest_add(struct pt_digest *sum, struct pt_digest term);

/* The leaf sum of bytes that arrive in order, in pieces of any size. Start it zeroed. */
struct pt_leaf_stream {
    struct pt_digest sum;
    uint64_t size;
    uint8_t leaf[PT_LEAF_BYTES];
};

void pt_leaf_stream_add(struct pt_leaf_stream *stream, const void *bytes, size_t size);
struct pt_digest pt_leaf_stream_sum(const struct pt_leaf_stream *stream);

bool pt_digest_equal(struct pt_digest a, struct pt_digest b);
/* Digests are stored and printed most significant byte first. */
void pt_digest_store(struct pt_digest digest, uint8_t bytes[PT_DIGEST_BYTES]);
struct pt_digest pt_digest_load(const uint8_t bytes[PT_DIGEST_BYTES]);
const char *pt_digest_text(struct pt_digest digest, char text[PT_DIGEST_TEXT_SIZE]);

#endif
