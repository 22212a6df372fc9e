/* Which keys a query may see in a DeepSeek-V4 layer. Their rope frequencies are in rope.h. */
#ifndef PT_GOLDEN_OPS_ATTENTION_KEYS_H
#define PT_GOLDEN_OPS_ATTENTION_KEYS_H

#include <stdint.h>

struct pt_key_rules {
    uint64_t window; /* of raw keys, the query's own among them; it does not limit compressed ones */
    uint64_t ratio;  /* 0 in a layer without a compressor */
    uint64_t top_k;  /* 0 in a layer without an indexer */
};

struct pt_visible_keys {
    uint64_t raw_first, raw_count; /* a raw key is rotated for its own position */
    uint64_t compressed_count;     /* from entry 0 on */
    uint64_t attended_count;       /* how many of those the indexer keeps */
};

struct pt_visible_keys pt_visible_keys(const struct pt_key_rules *rules, uint64_t position);
/* The position that a compressed entry is rotated for: the first of its group. */
uint64_t pt_compressed_position(uint64_t ratio, uint64_t entry);

#endif
