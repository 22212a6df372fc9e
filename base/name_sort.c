/* A radix sort from the first byte. A comparison sort would fetch each name, and pass its prefix, at each of
 * its levels. Here a name is fetched once for each eight bytes. */
#include "base/name_sort.h"

#include <stdint.h>
#include <string.h>

#include "base/memory.h"

enum { KEY_BYTES = 8, BUCKETS = 256, FEW = 12 };

struct entry {
    uint64_t key; /* the next bytes of its name, the first one highest, and zeros after its end */
    uint32_t item;
};

struct sorter {
    const char *items;
    size_t size;
    struct entry *spare;
};

static const char *name_of(const struct sorter *sorter, struct entry entry)
{
    return *(const char *const *)(sorter->items + entry.item * sorter->size);
}

static void load_keys(const struct sorter *sorter, struct entry *entries, size_t count, size_t depth)
{
    for (size_t i = 0, fetched = 0; i < count; i++) {
        for (; fetched < PT_MIN(count, i + 2 * (size_t)PT_PREFETCH_ITEMS); fetched++)
            pt_prefetch(name_of(sorter, entries[fetched]) + depth);
        const char *next = name_of(sorter, entries[i]) + depth;
        uint64_t key = 0;
        for (unsigned at = 0; at < KEY_BYTES && next[at]; at++)
            key |= (uint64_t)(uint8_t)next[at] << 8 * (KEY_BYTES - 1 - at);
        entries[i].key = key;
    }
}

static bool comes_before(const struct sorter *sorter, struct entry a, struct entry b, size_t depth)
{
    return a.key != b.key ? a.key < b.key
                          : strcmp(name_of(sorter, a) + depth, name_of(sorter, b) + depth) < 0;
}

static void sort_few(const struct sorter *sorter, struct entry *entries, size_t count, size_t depth)
{
    for (size_t i = 1; i < count; i++) {
        struct entry entry = entries[i];
        size_t at = i;
        for (; at > 0 && comes_before(sorter, entry, entries[at - 1], depth); at--)
            entries[at] = entries[at - 1];
        entries[at] = entry;
    }
}

/* Orders the entries by the byte of their keys at `shift`. */
static void distribute(const struct sorter *sorter, struct entry *entries, size_t count, unsigned shift)
{
    uint32_t next[BUCKETS] = {0};
    unsigned lowest = BUCKETS;
    for (size_t i = 0; i < count; i++) {
        unsigned byte = (uint8_t)(entries[i].key >> shift);
        lowest = PT_MIN(lowest, byte);
        next[byte]++;
    }
    for (uint32_t byte = lowest, start = 0; start < count; byte++) {
        uint32_t size = next[byte];
        next[byte] = start;
        start += size;
    }
    for (size_t i = 0; i < count; i++)
        sorter->spare[next[(uint8_t)(entries[i].key >> shift)]++] = entries[i];
    memcpy(entries, sorter->spare, count * sizeof *entries);
}

/* The names agree in their first `depth` bytes, and the keys hold what follows. */
/* NOLINTNEXTLINE(misc-no-recursion): each call gets at most half of the entries */
static void sort(const struct sorter *sorter, struct entry *entries, size_t count, size_t depth)
{
    while (count > FEW) {
        uint64_t differing = 0;
        for (size_t i = 1; i < count; i++)
            differing |= entries[i].key ^ entries->key;
        if (!differing) {
            if ((uint8_t)entries->key == 0)
                return; /* the names have ended, and are equal */
            load_keys(sorter, entries, count, depth += KEY_BYTES);
            continue;
        }
        unsigned shift = (63 - (unsigned)__builtin_clzll(differing)) / 8 * 8;
        distribute(sorter, entries, count, shift);
        struct entry *majority = entries;
        size_t left = 0;
        for (size_t first = 0, end = 0; first < count; first = end) {
            while (end < count && entries[end].key >> shift == entries[first].key >> shift)
                end++;
            if (end - first > count / 2) {
                majority = entries + first;
                left = end - first;
            } else {
                sort(sorter, entries + first, end - first, depth);
            }
        }
        entries = majority;
        count = left;
    }
    sort_few(sorter, entries, count, depth);
}

bool pt_sort_by_name(void *items, size_t count, size_t size, struct pt_findings *findings)
{
    if (count < 2)
        return true;
    struct entry *entries = pt_alloc(findings, count, sizeof *entries);
    char *spare = entries ? pt_alloc(findings, count, PT_MAX(size, sizeof *entries)) : NULL;
    bool ok = spare != NULL;
    if (ok) {
        const struct sorter sorter = {items, size, (struct entry *)spare};
        for (size_t i = 0; i < count; i++)
            entries[i].item = (uint32_t)i;
        load_keys(&sorter, entries, count, 0);
        sort(&sorter, entries, count, 0);
        for (size_t i = 0; i < count; i++)
            memcpy(spare + i * size, sorter.items + entries[i].item * size, size);
        memcpy(items, spare, count * size);
    }
    free(entries);
    free(spare);
    return ok;
}
