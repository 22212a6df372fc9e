/* The rows of Qwen4Exp's n-gram table that a token reads. */
#ifndef PT_GOLDEN_OPS_NGRAM_IDS_H
#define PT_GOLDEN_OPS_NGRAM_IDS_H

#include <stdint.h>

struct pt_ngram_hash {
    uint64_t order;           /* the longest n-gram; the shortest is 2 */
    uint64_t heads_per_order; /* heads of one order differ only in their size */
    uint64_t eos;
    const uint64_t *multipliers;     /* one for each token of a context */
    const uint64_t *sizes, *offsets; /* of each head's run of rows */
};

/* `history` has the order - 1 tokens before `token`, oldest first, and eos before a sequence's start. It is
 * moved on by one. `context` gets `order` tokens, newest first. */
void pt_ngram_advance(const struct pt_ngram_hash *hash, uint64_t *history, uint64_t token, uint64_t *context);
/* One for each head: (order - 1) * heads_per_order of them. */
void pt_ngram_ids(const struct pt_ngram_hash *hash, const uint64_t *context, uint64_t *ids);

#endif
