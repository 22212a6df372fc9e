#include "tests/support/allocations.h"

#include <errno.h>
#include <stddef.h>

static long allocations_left = -1; /* negative when none is to fail */

static bool fails(void)
{
    if (allocations_left < 0 || allocations_left-- > 0)
        return false;
    errno = ENOMEM;
    return true;
}

/* The linker sends the program's own calls here. */
#define WRAP(name, parameters, arguments) \
    void *real_##name parameters __asm__("__real_" #name); \
    void *wrapped_##name parameters __asm__("__wrap_" #name); \
    void *wrapped_##name parameters \
    { \
        return fails() ? NULL : real_##name arguments; \
    }

WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *memory, size_t size), (memory, size))
WRAP(reallocarray, (void *memory, size_t count, size_t size), (memory, count, size))
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size))

void fail_allocation_after(long count)
{
    allocations_left = count;
}

bool stop_failing_allocations(void)
{
    bool was_reached = allocations_left < 0;
    allocations_left = -1;
    return was_reached;
}
