/* Makes one of the program's own allocations fail. Link allocations.c, with --wrap for each function in it.
 */
#ifndef PT_TESTS_SUPPORT_ALLOCATIONS_H
#define PT_TESTS_SUPPORT_ALLOCATIONS_H

#include <stdbool.h>

/* Lets `count` allocations succeed, and fails the next. For one thread only. */
void fail_allocation_after(long count);
/* Whether that allocation was reached. */
bool stop_failing_allocations(void);

#endif
