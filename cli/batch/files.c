#include "cli/batch/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output.h"
#include "base/text.h"
#include "cli/progress.h"

enum { POLL_NANOSECONDS = 20000000 };

const char *pt_real_path(const char *path, struct pt_arena *arena)
{
    char *real = path ? realpath(path, NULL) : NULL;
    if (path && !real && errno == ENOMEM)
        pt_report_no_memory(arena->findings);
    const char *kept = real ? pt_arena_string(arena, real) : errno == ENOMEM ? NULL : path;
    free(real);
    return kept;
}

bool pt_make_folders(const char *path, struct pt_arena *arena)
{
    char *part = pt_arena_format(arena, "%s/", path);
    if (!part)
        return false;
    for (char *slash = strchr(part + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        struct stat status;
        if (stat(part, &status) != 0 &&
            ((mkdir(part, 0777) != 0 && errno != EEXIST) || stat(part, &status) != 0))
            return pt_fail_errno(arena->findings, part, "create the folder");
        if (!S_ISDIR(status.st_mode))
            return pt_fail(arena->findings, PT_BAD_OUTPUT, part, NULL,
                           "is a file, and a folder is needed there");
        *slash = '/';
    }
    return true;
}

bool pt_replace_file(const char *path, bool is_swept, const struct pt_text *text)
{
    if (text->failed)
        return false;
    struct pt_output_file output;
    struct pt_destination destination = {path, .force = true, .is_swept = is_swept};
    bool ok = pt_output_file_open(&output, destination, text->findings) &&
              pt_sink_write(&output.sink, 0, text->data, text->size, text->findings) &&
              pt_output_file_commit(&output);
    pt_output_file_close(&output);
    return ok;
}

/* Signal handlers restart a waiting flock(), so a wait that a signal is to end has to poll. */
static bool wait_for_lock(int fd, bool interruptible)
{
    while (flock(fd, interruptible ? LOCK_EX | LOCK_NB : LOCK_EX) != 0) {
        if ((errno != EWOULDBLOCK && errno != EINTR) || (interruptible && pt_signal_was_caught()))
            return false;
        nanosleep(&(struct timespec){0, POLL_NANOSECONDS}, NULL);
    }
    return true;
}

/* Its holder removes the guard before it lets go, so whoever waited for that one must start again. */
static bool is_still_named(int fd, const char *path)
{
    struct stat held;
    struct stat named;
    return fstat(fd, &held) == 0 && stat(path, &named) == 0 && held.st_ino == named.st_ino;
}

bool pt_guard_take(struct pt_guard *guard, const char *path, bool interruptible, struct pt_arena *arena)
{
    const char *name = pt_last_name(path);
    *guard = (struct pt_guard){pt_arena_format(arena, "%.*s.%s.guard", (int)(name - path), path, name), -1};
    while (guard->path) {
        int fd = open(guard->path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
        if (fd < 0)
            return false;
        bool locked = wait_for_lock(fd, interruptible);
        int cause = errno;
        if (locked && is_still_named(fd, guard->path)) {
            guard->fd = fd;
            return true;
        }
        close(fd);
        if (!locked) {
            if (cause != EWOULDBLOCK) /* the filesystem has no locks, so nobody holds it */
                unlink(guard->path);
            errno = cause;
            return false;
        }
    }
    errno = ENOMEM;
    return false;
}

void pt_guard_release(struct pt_guard *guard)
{
    if (guard->fd < 0)
        return;
    unlink(guard->path);
    close(guard->fd);
    guard->fd = -1;
}
