/* The nth read, write or allocation fails while an archive is imported: the archive is never blamed. */
#include <errno.h>

#include "tests/base/archive/sample.h"
#include "tests/faults/inject.h"

static void fail_each(struct fault first, const char *reason)
{
    struct members members = sample_members(40000);
    expect_clean(import("p", "expected.pack"));
    for (enum form form = 0; form < FORMS; form++) {
        write_file("a", build_archive(form, &members));
        struct trial trial = {.struck = true};
        for (struct fault fault = first; trial.struck; fault.number++) {
            name_row("%s, call %ld", form_names[form], fault.number);
            trial = run_with_fault(ARGUMENTS("import", "a", "-o", "m.pack", "--threads", "1"), fault);
            expect(trial.struck ? trial.status == 0 || trial.status == 4
                                : fault.number > 0 && trial.status == 0);
            expect_lacks(trial.report, "-archive]");
            if (trial.status == 0 || exists("m.pack"))
                expect_same_files("m.pack", "expected.pack");
            else
                expect_contains(trial.report, reason);
            remove_tree("m.pack");
        }
    }
}

TEST(any_read_or_write_fails)
{
    fail_each((struct fault){READ | WRITE, .error = EIO}, "Input/output error");
}

TEST(any_allocation_fails)
{
    fail_each((struct fault){ALLOCATION, .error = ENOMEM}, "error[out-of-memory]");
}

TEST(a_system_with_no_nameless_files_keeps_no_spool)
{
    struct members members = sample_members(7);
    write_file("a", build_archive(TAR_GZIP, &members));
    make_folder("spool");
    setenv("TMPDIR", "spool", 1);
    struct trial trial = run_with_fault(ARGUMENTS("verify", "a"), (struct fault){.old_system = true});
    unsetenv("TMPDIR");
    expect_count(trial.status, 0);
    expect_text(list_files("spool"), "");
}

RUN(CASE(any_read_or_write_fails), CASE(any_allocation_fails),
    CASE(a_system_with_no_nameless_files_keeps_no_spool))
