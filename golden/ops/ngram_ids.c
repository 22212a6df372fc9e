#include "golden/ops/ngram_ids.h"

#include <string.h>

/* An eos hides all that came before it from later tokens, but not from itself. */
void pt_ngram_advance(const struct pt_ngram_hash *hash, uint64_t *history, uint64_t token, uint64_t *context)
{
    uint64_t kept = hash->order - 1;
    context[0] = token;
    for (uint64_t back = 1; back <= kept; back++)
        context[back] = back > 1 && context[back - 1] == hash->eos ? hash->eos : history[kept - back];
    memmove(history, history + 1, (kept - 1) * sizeof *history);
    history[kept - 1] = token;
}

/* Unsigned and wrapping. With tokens inside the vocabulary nothing reaches 2^63, so signed would agree. */
void pt_ngram_ids(const struct pt_ngram_hash *hash, const uint64_t *context, uint64_t *ids)
{
    uint64_t mixed = context[0] * hash->multipliers[0];
    uint64_t head = 0;
    for (uint64_t back = 1; back < hash->order; back++) {
        mixed ^= context[back] * hash->multipliers[back];
        for (uint64_t i = 0; i < hash->heads_per_order; i++, head++)
            ids[head] = hash->offsets[head] + mixed % hash->sizes[head];
    }
}
