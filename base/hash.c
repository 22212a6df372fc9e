#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>

#include <xxhash.h>
#ifdef PT_HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h> /* renames the calls below to versions that pick a vector width at run time */
#endif

#include "base/bytes.h"
#include "base/memory.h"

static struct pt_digest hash_seeded(const void *bytes, size_t size, uint64_t seed)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, size, seed);
    return (struct pt_digest){hash.high64, hash.low64};
}

struct pt_digest pt_hash(const void *bytes, size_t size)
{
    return hash_seeded(bytes, size, 0);
}

void pt_digest_add(struct pt_digest *sum, struct pt_digest term)
{
    sum->low += term.low;
    sum->high += term.high + (sum->low < term.low);
}

struct pt_digest pt_leaf_sum(const uint8_t *bytes, size_t size, uint64_t first_leaf)
{
    struct pt_digest sum = {0};
    for (size_t at = 0; at < size; at += PT_LEAF_BYTES)
        pt_digest_add(&sum, hash_seeded(bytes + at, PT_MIN(size - at, (size_t)PT_LEAF_BYTES), first_leaf++));
#ifdef PT_HAVE_XXH_DISPATCH
    /* xxHash 0.8.1 leaves the upper halves of the vector registers in use, which slows this thread's SHA-256
     * by a third. */
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroupper");
#endif
    return sum;
}

void pt_leaf_stream_add(struct pt_leaf_stream *stream, const void *bytes, size_t size)
{
    for (const uint8_t *next = bytes; size > 0;) {
        size_t held = stream->size % PT_LEAF_BYTES;
        size_t taken = PT_MIN(size, PT_LEAF_BYTES - held);
        const uint8_t *leaf = next;
        if (taken < PT_LEAF_BYTES) {
            memcpy(stream->leaf + held, next, taken);
            leaf = stream->leaf;
        }
        if (held + taken == PT_LEAF_BYTES)
            pt_digest_add(&stream->sum, pt_leaf_sum(leaf, PT_LEAF_BYTES, stream->size / PT_LEAF_BYTES));
        stream->size += taken;
        next += taken;
        size -= taken;
    }
}

struct pt_digest pt_leaf_stream_sum(const struct pt_leaf_stream *stream)
{
    struct pt_digest sum = stream->sum;
    pt_digest_add(&sum,
                  pt_leaf_sum(stream->leaf, stream->size % PT_LEAF_BYTES, stream->size / PT_LEAF_BYTES));
    return sum;
}

bool pt_digest_equal(struct pt_digest a, struct pt_digest b)
{
    return a.high == b.high && a.low == b.low;
}

void pt_digest_store(struct pt_digest digest, uint8_t bytes[PT_DIGEST_BYTES])
{
    pt_store_le(bytes, 8, __builtin_bswap64(digest.high));
    pt_store_le(bytes + 8, 8, __builtin_bswap64(digest.low));
}

struct pt_digest pt_digest_load(const uint8_t bytes[PT_DIGEST_BYTES])
{
    return (struct pt_digest){__builtin_bswap64(pt_load_le(bytes, 8)),
                              __builtin_bswap64(pt_load_le(bytes + 8, 8))};
}

const char *pt_digest_text(struct pt_digest digest, char text[PT_DIGEST_TEXT_SIZE])
{
    snprintf(text, PT_DIGEST_TEXT_SIZE, "%016" PRIx64 "%016" PRIx64, digest.high, digest.low);
    return text;
}
