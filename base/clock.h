#ifndef PT_BASE_CLOCK_H
#define PT_BASE_CLOCK_H

#include <time.h>

/* From some fixed moment. Setting the machine's clock does not change it. */
static inline double pt_seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#endif
