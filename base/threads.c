#include "base/threads.h"

#include <pthread.h>

void pt_run_on_threads(unsigned count, void *(*work)(void *), void *context)
{
    pthread_t others[PT_MAX_THREADS - 1];
    unsigned started = 0;
    while (started + 1 < count && started + 1 < PT_MAX_THREADS &&
           pthread_create(&others[started], NULL, work, context) == 0)
        started++;
    work(context);
    while (started > 0)
        pthread_join(others[--started], NULL);
}
