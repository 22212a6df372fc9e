#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/golden/gpu/double/parts.h"

/* Unmapped room after a device allocation, so that an overrun does not land in the next. */
enum { GAP = 1 << 24 };

static struct allocation {
    struct allocation *next;
    enum space space;
    void *start;
    size_t size;
    uint8_t *bytes;
    uint8_t *written; /* for each byte of the device's */
} * allocations;

void misuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("CUDA double: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void *must_allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        misuse("the host is out of memory");
    return memory;
}

void *allocate(enum space space, size_t size)
{
    if (size == 0)
        misuse("an allocation of no bytes");
    struct allocation *made = must_allocate(sizeof *made);
    *made = (struct allocation){allocations, space, .size = size, .bytes = must_allocate(size)};
    if (space == DEVICE) {
        made->written = must_allocate(size);
        made->start = mmap(NULL, size + GAP, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    } else {
        made->start = memset(made->bytes, 0xA5, size);
    }
    if (made->start == MAP_FAILED)
        misuse("the host is out of addresses");
    allocations = made;
    return made->start;
}

void release(enum space space, uintptr_t address)
{
    struct allocation **link = &allocations;
    while (*link && ((*link)->space != space || (uintptr_t)(*link)->start != address))
        link = &(*link)->next;
    struct allocation *freed = *link;
    if (!freed)
        misuse("%#zx is freed, and is no allocation", (size_t)address);
    *link = freed->next;
    if (space == DEVICE)
        munmap(freed->start, freed->size + GAP);
    free(freed->bytes);
    free(freed->written);
    free(freed);
}

long release_everything(void)
{
    long count = 0;
    for (; allocations; count++)
        release(allocations->space, (uintptr_t)allocations->start);
    return count;
}

uint64_t allocated_bytes(enum space space)
{
    uint64_t bytes = 0;
    for (const struct allocation *each = allocations; each; each = each->next)
        bytes += each->space == space ? each->size : 0;
    return bytes;
}

/* What is found moves to the front, as a kernel will want it again. */
static struct allocation *holding(enum space space, uintptr_t address)
{
    for (struct allocation **link = &allocations; *link; link = &(*link)->next) {
        struct allocation *each = *link;
        if (each->space != space || address - (uintptr_t)each->start >= each->size)
            continue;
        *link = each->next;
        each->next = allocations;
        return allocations = each;
    }
    return NULL;
}

void *reach(enum space space, uintptr_t address, size_t size, size_t alignment, enum access access)
{
    struct allocation *found = holding(space, address);
    size_t at = found ? address - (uintptr_t)found->start : 0;
    if (!found || size > found->size - at)
        misuse("%zu bytes at %#zx are outside %s memory", size, (size_t)address,
               space == DEVICE ? "device" : "pinned");
    if (address & (alignment - 1))
        misuse("%zu bytes at %#zx are misaligned", size, (size_t)address);
    if (space == DEVICE && access == WRITE)
        memset(found->written + at, 1, size);
    else if (space == DEVICE &&
             (size == 1 ? !found->written[at] : memchr(found->written + at, 0, size) != NULL))
        misuse("%zu bytes at %#zx are read, and were never written", size, (size_t)address);
    return found->bytes + at;
}
