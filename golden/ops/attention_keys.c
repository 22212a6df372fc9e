#include "golden/ops/attention_keys.h"

/* An entry is visible from the last position of its group on. */
struct pt_visible_keys pt_visible_keys(const struct pt_key_rules *rules, uint64_t position)
{
    uint64_t seen = position + 1;
    uint64_t raw = seen < rules->window ? seen : rules->window;
    uint64_t compressed = rules->ratio ? seen / rules->ratio : 0;
    uint64_t attended = rules->top_k && compressed > rules->top_k ? rules->top_k : compressed;
    return (struct pt_visible_keys){seen - raw, raw, compressed, attended};
}

uint64_t pt_compressed_position(uint64_t ratio, uint64_t entry)
{
    return entry * ratio;
}
