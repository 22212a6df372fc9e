/* The nth read, write, sync or rename fails, for every n, with and without the newer system calls. */
#include <errno.h>
#include <sys/stat.h>

#include "tests/support/families.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

static long calls_left = -1; /* negative when none is to fail */
static bool old_system;      /* no /proc, so no nameless files; and no RENAME_NOREPLACE */

static bool output_failed; /* the call that failed was one that an output depends on */

static int next_error(bool for_output)
{
    if (calls_left < 0 || calls_left-- > 0)
        return 0;
    output_failed = for_output;
    return EIO;
}

static bool is_file(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

/* The linker sends the program's own calls here. Each fails with `error` unless that is 0. */
#define WRAP(type, name, error, parameters, arguments) \
    type real_##name parameters __asm__("__real_" #name); \
    type wrapped_##name parameters __asm__("__wrap_" #name); \
    type wrapped_##name parameters \
    { \
        int number = error; \
        errno = number ? number : errno; \
        return number ? -1 : real_##name arguments; \
    }

WRAP(ssize_t, pread64, next_error(false), (int fd, void *bytes, size_t size, off_t at), (fd, bytes, size, at))
WRAP(ssize_t, pwrite64, next_error(true), (int fd, const void *bytes, size_t size, off_t at),
     (fd, bytes, size, at))
WRAP(int, fsync, next_error(is_file(fd)), (int fd), (fd))
WRAP(int, access, old_system ? ENOENT : 0, (const char *path, int mode), (path, mode))
WRAP(int, renameat2, old_system ? EINVAL : next_error(true),
     (int a, const char *from, int b, const char *to, unsigned flags), (a, from, b, to, flags))

static void fail_each_call(enum operation operation, const char *path)
{
    expect_clean(run_job((struct job){operation, .path = path, .output = "expected"}));
    const char *before = list_files(".");
    long failures = 0;
    for (long n = 0, left = -1; left < 0; n++) {
        const void *mark = scratch_mark();
        name_row("%s, call %ld", path, n / 2);
        old_system = n % 2 == 0;
        calls_left = n / 2;
        output_failed = false;
        struct outcome *outcome = run_job((struct job){operation, .path = path, .output = "out"});
        left = old_system ? -1 : calls_left;
        calls_left = -1;
        old_system = false;
        /* A glimpse of a folder's file may fail harmlessly, and so may the sync of a folder. */
        if (pt_findings_ok(&outcome->findings)) {
            expect(!output_failed);
            expect_same_files("out", "expected");
            remove_tree("out");
        } else {
            failures++;
            expect_finding(outcome, "io-error", "Input/output error");
            expect_count(outcome->findings.status, PT_STATUS_ERROR);
        }
        expect_text(list_files("."), before);
        scratch_release(mark);
    }
    expect(failures > 40);
}

static void write_sources(void)
{
    struct design design = tiny_design("llama");
    design.layers = 1;
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    write_pack("safetensors", &model, 2);
    write_split_gguf("gguf/m", &gguf, 2);
}

TEST(importing_safetensors)
{
    write_sources();
    fail_each_call(IMPORT, "safetensors");
}

TEST(importing_gguf)
{
    write_sources();
    fail_each_call(IMPORT, "gguf");
}

TEST(restoring)
{
    write_sources();
    expect_clean(import("gguf", "m.pack"));
    fail_each_call(RESTORE, "m.pack");
}

RUN(CASE(importing_safetensors), CASE(importing_gguf), CASE(restoring))
