#include "base/signals.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/memory.h"

static atomic_int caught_signal;

static void note_signal(int number)
{
    atomic_store(&caught_signal, number);
}

void pt_catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    if (pt_signal_was_caught())
        return;
    /* A second signal kills at once. */
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
    for (size_t i = 0; i < PT_COUNT(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
    signal(SIGXFSZ, SIG_IGN); /* a file-size limit is then a failed write like any other */
}

bool pt_signal_was_caught(void)
{
    return atomic_load(&caught_signal) != 0;
}

void pt_die_by_caught_signal(void)
{
    int number = atomic_load(&caught_signal);
    if (number)
        raise(number);
}
