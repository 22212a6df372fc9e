/* packtool's own main(), run in a child process whose calls to the system pass through this file. A fault
 * strikes at the nth call, and the child is refused a second thread, so no test depends on timing. */
#ifndef PT_TESTS_FAULTS_INJECT_H
#define PT_TESTS_FAULTS_INJECT_H

#include "tests/support/command.h"

/* The test's main() takes another name, as packtool's is in the same program. */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
int main(void) __asm__("__wrap_main");

enum call {
    READ = 1,
    WRITE = 2, /* also resizing, and the closing of a file that was written */
    SYNC = 4,
    NAMING = 8, /* creating, linking and renaming */
    REMOVAL = 16,
    ALLOCATION = 32,
    LOOKUP = 64, /* opening, examining and listing what is there */
    FILE_CALLS = READ | WRITE | SYNC | NAMING | REMOVAL,
};

/* What is left zero does nothing. */
struct fault {
    unsigned calls;          /* the kinds that are counted */
    int signal;              /* is raised before the call */
    long number;             /* of the call that it strikes, from 0 */
    int error;               /* the call fails with this */
    bool lasting;            /* and so do all later ones */
    void (*meanwhile)(void); /* runs in the child before the call */

    bool in_whole_descriptions; /* else few of the compiler's allocations count */
    bool stutters;              /* every read and write is first interrupted, and then does half */
    bool old_system;            /* as on NFS: no nameless files, and no RENAME_NOREPLACE */
    bool has_threads;           /* for a command that fetches; only one of them may make the counted calls */
    uint64_t free_bytes;        /* that the disk claims */
};

struct trial {
    int status;         /* the exit code, or 128 plus the signal */
    const char *report; /* stdout and stderr */
    long calls, writes, threads_refused;
    bool struck;
    bool harmless;       /* the call that it struck is one that a run can do without */
    bool named_unsynced; /* something was renamed while written data was not yet synced */
};

struct trial run_with_fault(const char *const *arguments, struct fault wanted);
/* For `meanwhile` to leave a number for the test. */
int *shared_note(void);

void check_status(struct place place, const struct trial *run, int status, const char *says);
#define expect_status(trial, status, says) check_status(HERE, trial, status, says)

#endif
