/* Allocation that reports its own failure, so a caller that gets NULL only has to return. */
#ifndef PT_BASE_MEMORY_H
#define PT_BASE_MEMORY_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/findings.h"

#if defined(__SANITIZE_ADDRESS__)
#define PT_UNDER_ASAN 1
#elif defined(__has_feature)
#define PT_UNDER_ASAN __has_feature(address_sanitizer)
#else
#define PT_UNDER_ASAN 0
#endif

#define PT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PT_MAX(a, b) ((a) > (b) ? (a) : (b))

/* How many items a long pass prefetches ahead of its own. */
enum { PT_PREFETCH_ITEMS = 16 };

static inline void pt_prefetch(const void *address)
{
    __builtin_prefetch(address);
    __asm__ volatile(""); /* or GCC drops the calls to a function that only prefetches */
}

/* Most names lie across two cache lines. */
static inline void pt_prefetch_name(const char *name)
{
    pt_prefetch(name);
    pt_prefetch((const char *)((uintptr_t)name + 56)); /* NOLINT(performance-no-int-to-ptr) */
}

/* Zeroed, and never NULL merely because `count` is 0. Release it with free(). */
void *pt_alloc(struct pt_findings *findings, size_t count, size_t size);

/* A growing array. Start it zeroed, and free() its items. */
#define PT_LIST(type) \
    struct { \
        type *items; /* NOLINT(bugprone-macro-parentheses) */ \
        size_t count, capacity; \
    }

/* A new zeroed last item, or NULL. Earlier items may move. */
#define PT_APPEND(list, findings) \
    pt_list_append(&(list)->items, &(list)->count, &(list)->capacity, sizeof *(list)->items, findings)
/* Appends a value, which is evaluated after the list has grown. False if memory ran out. */
#define PT_PUSH(list, findings, ...) \
    (PT_APPEND(list, findings) && ((list)->items[(list)->count - 1] = (__VA_ARGS__), true))
void *pt_list_append(void *items_pointer, size_t *count, size_t *capacity, size_t size,
                     struct pt_findings *findings);

/* qsort() and bsearch(), which the C library does not define on an empty list's NULL. */
typedef int pt_compare_fn(const void *, const void *);
void pt_sort(void *items, size_t count, size_t size, pt_compare_fn *compare);
void *pt_search(const void *key, const void *items, size_t count, size_t size, pt_compare_fn *compare);
/* Orders items whose first member is their name. The key to search for is a `const char **`. */
int pt_compare_names(const void *a, const void *b);

/* Many small things that are freed together. */
struct pt_arena {
    struct pt_findings *findings;
    struct pt_arena_block *blocks;
};

/* Zeroed and aligned to 8 bytes. */
void *pt_arena_alloc(struct pt_arena *arena, size_t count, size_t size);
void *pt_arena_copy(struct pt_arena *arena, const void *items, size_t count, size_t size);
char *pt_arena_string(struct pt_arena *arena, const char *text);
char *pt_arena_format(struct pt_arena *arena, const char *format, ...) PT_PRINTF(2, 3);
void pt_arena_free(struct pt_arena *arena);

#endif
