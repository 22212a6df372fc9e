#include "tests/faults/inject.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <zlib.h>

#include "base/memory.h"
#include "geometry/description/catalogue.h"

int packtool_main(int argc, char **argv) __asm__("__real_main");

enum { MOST_FILES = 256 };

/* These are set only in the child, which runs on one thread. */
static struct fault fault;
static struct trial *trial; /* shared with the parent */
static bool written[MOST_FILES], unsynced[MOST_FILES];
static long in_description; /* counts its allocations from 1, while one is compiled */
static bool in_json;        /* the last allocation was cJSON's */

/* Whether the call is to fail; errno is then set. */
static bool strikes(enum call kind, bool harmless)
{
    in_json = false;
    if (!trial || !(fault.calls & kind))
        return false;
    /* Under the sanitizers a description takes over a thousand allocations, and every run compiles one. */
    if (in_description && !fault.in_whole_descriptions && in_description++ % 256 != 1)
        return false;
    long number = trial->calls++;
    if (number < fault.number || (number > fault.number && !fault.lasting))
        return false;
    trial->harmless = harmless && (trial->harmless || !trial->struck);
    trial->struck = true;
    if (fault.meanwhile) {
        struct trial *paused = trial;
        trial = NULL;
        fault.meanwhile();
        trial = paused;
    }
    if (fault.signal)
        raise(fault.signal);
    errno = fault.error ? fault.error : errno;
    return fault.error != 0;
}

static bool refuses(int error)
{
    errno = error;
    return true;
}

static bool stutters(size_t *size)
{
    static bool interrupted;
    if (!trial || !fault.stutters)
        return false;
    *size -= *size / 2;
    interrupted = !interrupted;
    return interrupted && refuses(EINTR);
}

/* Not the copy in memory of a container's side file. */
static bool is_on_disk(int fd)
{
    return trial && fd >= 0 && fd < MOST_FILES && written[fd];
}

/* The linker sends the program's own calls to the function whose body follows. */
#define WRAP(type, name, ...) \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name); \
    type wrapped_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
    type wrapped_##name(__VA_ARGS__)

WRAP(int, open64, const char *path, int flags, mode_t mode)
{
    bool nameless = (flags & O_TMPFILE) == O_TMPFILE;
    bool creates = nameless || flags & O_CREAT;
    if ((trial && nameless && fault.old_system && refuses(EOPNOTSUPP)) ||
        (creates ? strikes(NAMING, nameless) : strikes(LOOKUP, true)))
        return -1;
    int fd = real_open64(path, flags, mode);
    if (trial && fd >= 0 && fd < MOST_FILES)
        written[fd] = creates;
    return fd;
}

#define WRAP_LOOKUP(type, failure, name, arguments, ...) \
    WRAP(type, name, __VA_ARGS__) \
    { \
        return strikes(LOOKUP, true) ? (failure) : real_##name arguments; \
    }

WRAP_LOOKUP(int, -1, openat64, (at, path, flags, mode), int at, const char *path, int flags, mode_t mode)
WRAP_LOOKUP(int, -1, stat64, (path, status), const char *path, struct stat *status)
WRAP_LOOKUP(int, -1, lstat64, (path, status), const char *path, struct stat *status)
WRAP_LOOKUP(int, -1, fstat64, (fd, status), int fd, struct stat *status)
WRAP_LOOKUP(int, -1, fstatat64, (at, path, status, flags), int at, const char *path, struct stat *status,
            int flags)
WRAP_LOOKUP(ssize_t, -1, readlinkat, (at, path, target, size), int at, const char *path, char *target,
            size_t size)
WRAP_LOOKUP(DIR *, NULL, opendir, (path), const char *path)
WRAP_LOOKUP(DIR *, NULL, fdopendir, (fd), int fd)
WRAP_LOOKUP(struct dirent *, NULL, readdir64, (listing), DIR *listing)

/* A read of the ends of a folder's file may fail, if the file turns out not to be needed. */
WRAP(ssize_t, pread64, int fd, void *bytes, size_t size, off_t at)
{
    return stutters(&size) || strikes(READ, true) ? -1 : real_pread64(fd, bytes, size, at);
}

WRAP(ssize_t, pwrite64, int fd, const void *bytes, size_t size, off_t at)
{
    if (stutters(&size) || strikes(WRITE, false))
        return -1;
    if (is_on_disk(fd)) {
        unsynced[fd] = true;
        trial->writes++;
    }
    return real_pwrite64(fd, bytes, size, at);
}

WRAP(int, ftruncate64, int fd, off_t size)
{
    return strikes(WRITE, false) ? -1 : real_ftruncate64(fd, size);
}

/* Nothing is really synced: that would only be slow. */
WRAP(int, fsync, int fd)
{
    if (strikes(SYNC, !is_on_disk(fd)))
        return -1;
    if (is_on_disk(fd))
        unsynced[fd] = false;
    return 0;
}

WRAP(int, close, int fd)
{
    bool fails = is_on_disk(fd) && strikes(WRITE, false);
    int error = errno;
    if (is_on_disk(fd))
        written[fd] = false;
    return real_close(fd) != 0 || (fails && refuses(error)) ? -1 : 0;
}

static bool renaming_fails(bool harmless)
{
    if (trial && memchr(unsynced, true, sizeof unsynced))
        trial->named_unsynced = true;
    return strikes(NAMING, harmless);
}

WRAP(int, rename, const char *from, const char *to)
{
    return renaming_fails(false) ? -1 : real_rename(from, to);
}

WRAP(int, renameat2, int a, const char *from, int b, const char *to, unsigned flags)
{
    if ((trial && fault.old_system && refuses(EINVAL)) || renaming_fails(false))
        return -1;
    return real_renameat2(a, from, b, to, flags);
}

WRAP(int, linkat, int a, const char *from, int b, const char *to, int flags)
{
    return strikes(NAMING, false) ? -1 : real_linkat(a, from, b, to, flags);
}

WRAP(int, mkdir, const char *path, mode_t mode)
{
    return strikes(NAMING, false) ? -1 : real_mkdir(path, mode);
}

WRAP(int, remove, const char *path)
{
    return strikes(REMOVAL, true) ? -1 : real_remove(path);
}

static int claim_space(int result, struct statvfs *disk)
{
    if (result == 0 && trial && fault.free_bytes) {
        disk->f_frsize = 1;
        disk->f_blocks = disk->f_bfree = disk->f_bavail = fault.free_bytes;
    }
    return result;
}

WRAP(int, statvfs64, const char *path, struct statvfs *disk)
{
    return claim_space(real_statvfs64(path, disk), disk);
}

WRAP(int, fstatvfs64, int fd, struct statvfs *disk)
{
    return claim_space(real_fstatvfs64(fd, disk), disk);
}

#define WRAP_ALLOCATION(name, arguments, ...) \
    WRAP(void *, name, __VA_ARGS__) \
    { \
        return strikes(ALLOCATION, true) ? NULL : real_##name arguments; \
    }

WRAP_ALLOCATION(malloc, (size), size_t size)
WRAP_ALLOCATION(calloc, (count, size), size_t count, size_t size)
WRAP_ALLOCATION(realloc, (memory, size), void *memory, size_t size)
WRAP_ALLOCATION(reallocarray, (memory, count, size), void *memory, size_t count, size_t size)
WRAP_ALLOCATION(aligned_alloc, (alignment, size), size_t alignment, size_t size)

WRAP(const struct pt_family *, pt_compile_family, const struct pt_description *files, struct pt_arena *arena)
{
    in_description = 1;
    const struct pt_family *family = real_pt_compile_family(files, arena);
    in_description = 0;
    return family;
}

/* cJSON allocates for each value, and all that packtool sees is that the parse failed. So a parse counts
 * once. */
static void *allocate_for_json(size_t size)
{
    void *memory = in_json ? real_malloc(size) : wrapped_malloc(size);
    in_json = true;
    return memory;
}

/* These allocate inside their libraries, where the linker cannot reach. */

WRAP(int, vasprintf, char **string, const char *format, va_list arguments)
{
    return strikes(ALLOCATION, true) ? -1 : real_vasprintf(string, format, arguments);
}

WRAP(int, deflateInit_, z_stream *stream, int level, const char *version, int size)
{
    return strikes(ALLOCATION, true) ? Z_MEM_ERROR : real_deflateInit_(stream, level, version, size);
}

WRAP(int, inflateInit_, z_stream *stream, const char *version, int size)
{
    return strikes(ALLOCATION, true) ? Z_MEM_ERROR : real_inflateInit_(stream, version, size);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *how, void *(*work)(void *), void *context)
{
    if (!trial || fault.has_threads)
        return real_pthread_create(thread, how, work, context);
    trial->threads_refused++;
    return EAGAIN;
}

static void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        die("cannot share memory");
    return memory;
}

int *shared_note(void)
{
    static int *note;
    note = note ? note : shared_memory(sizeof *note);
    return note;
}

#if PT_UNDER_ASAN
size_t heap_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes");
#else
static size_t heap_bytes(void)
{
    return 0;
}
#endif

static _Noreturn void run_child(const char *const *arguments, struct fault wanted, struct trial *shared)
{
    /* A background job inherits some as ignored, and cmocka catches others. */
    for (int number = 1; number < SIGSYS; number++)
        signal(number, SIG_DFL);
    int count = 0;
    char *argv[32] = {text("packtool")};
    while (arguments[count++])
        argv[count] = text("%s", arguments[count - 1]);
    memset(written, 0, sizeof written);
    memset(unsynced, 0, sizeof unsynced);
    cJSON_InitHooks(&(cJSON_Hooks){allocate_for_json, free});
    static char buffers[2][BUFSIZ];
    setvbuf(stdout, buffers[0], _IOFBF, BUFSIZ);
    setvbuf(stderr, buffers[1], _IOLBF, BUFSIZ);
    size_t held = heap_bytes();
    fault = wanted;
    trial = shared;
    int status = packtool_main(count, argv);
    trial = NULL;
    /* The search for leaks at exit takes longer than the run, so it is skipped if all was freed. */
    if (heap_bytes() > held)
        exit(status);
    _exit(status);
}

struct trial run_with_fault(const char *const *arguments, struct fault wanted)
{
    struct trial *shared = shared_memory(sizeof *shared);
    int report = memfd_create("report", 0);
    fflush(NULL);
    pid_t child = fork();
    if (report < 0 || child < 0)
        die("cannot start packtool");
    if (child == 0) {
        dup2(report, STDOUT_FILENO);
        dup2(report, STDERR_FILENO);
        run_child(arguments, wanted, shared);
    }
    int status = 0;
    if (waitpid(child, &status, 0) < 0)
        die("cannot wait for packtool");
    struct trial result = *shared;
    munmap(shared, sizeof *shared);
    result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    struct bytes printed = copy_bytes(NULL, (size_t)lseek(report, 0, SEEK_END));
    if (pread(report, printed.data, printed.size, 0) < 0 || close(report) != 0)
        die("cannot read packtool's report");
    result.report = (char *)printed.data;
    return result;
}

void check_status(struct place place, const struct trial *run, int status, const char *says)
{
    const char *findings = strstr(run->report, "\"findings\":");
    if (run->status != status || !strstr(run->report, says))
        fail_at(place, "the status is %d; expected %d and \"%s\"\n%.3000s", run->status, status, says,
                findings ? findings : run->report);
}
