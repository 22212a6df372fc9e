#include "base/memory.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* AddressSanitizer sees an overrun only at the end of a block, so there each item gets its own. */
#if PT_UNDER_ASAN
enum { ARENA_BLOCK_BYTES = 0, ARENA_ROUNDING = 1 };
#else
enum { ARENA_BLOCK_BYTES = 64 << 10, ARENA_ROUNDING = 8 };
#endif

struct pt_arena_block {
    struct pt_arena_block *previous;
    size_t used, size;
    unsigned char data[];
};

void *pt_alloc(struct pt_findings *findings, size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        pt_report_no_memory(findings);
    return memory;
}

void *pt_list_append(void *items_pointer, size_t *count, size_t *capacity, size_t size,
                     struct pt_findings *findings)
{
    char *items = NULL;
    memcpy(&items, items_pointer, sizeof items);
    if (*count == *capacity) {
        size_t grown = *capacity + *capacity / 2 + 8;
        items = reallocarray(items, grown, size);
        if (!items) {
            pt_report_no_memory(findings);
            return NULL;
        }
        memcpy(items_pointer, &items, sizeof items);
        *capacity = grown;
    }
    return memset(items + (*count)++ * size, 0, size);
}

void pt_sort(void *items, size_t count, size_t size, pt_compare_fn *compare)
{
    if (count > 1)
        qsort(items, count, size, compare);
}

void *pt_search(const void *key, const void *items, size_t count, size_t size, pt_compare_fn *compare)
{
    return count ? bsearch(key, items, count, size, compare) : NULL;
}

int pt_compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void *pt_arena_alloc(struct pt_arena *arena, size_t count, size_t size)
{
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) {
        pt_report_no_memory(arena->findings);
        return NULL;
    }
    bytes = (PT_MAX(bytes, 1) + ARENA_ROUNDING - 1) / ARENA_ROUNDING * ARENA_ROUNDING;
    struct pt_arena_block *block = arena->blocks;
    if (!block || bytes > block->size - block->used) {
        size_t block_size = PT_MAX(bytes, (size_t)ARENA_BLOCK_BYTES);
        block = pt_alloc(arena->findings, 1, sizeof *block + block_size);
        if (!block)
            return NULL;
        block->previous = arena->blocks;
        block->size = block_size;
        arena->blocks = block;
    }
    block->used += bytes;
    return block->data + block->used - bytes;
}

void *pt_arena_copy(struct pt_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = pt_arena_alloc(arena, count, size);
    return copy && count ? memcpy(copy, items, count * size) : copy;
}

char *pt_arena_string(struct pt_arena *arena, const char *text)
{
    return pt_arena_copy(arena, text, strlen(text) + 1, 1);
}

char *pt_arena_format(struct pt_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = pt_arena_alloc(arena, size, 1);
    if (text) {
        va_start(arguments, format);
        vsnprintf(text, size, format, arguments);
        va_end(arguments);
    }
    return text;
}

void pt_arena_free(struct pt_arena *arena)
{
    while (arena->blocks) {
        struct pt_arena_block *previous = arena->blocks->previous;
        free(arena->blocks);
        arena->blocks = previous;
    }
}
