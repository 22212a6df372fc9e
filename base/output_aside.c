#include "base/output_aside.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"

#define PREFIX ".packtool-"
#define SUFFIX ".partial"

static const char *new_path(const struct pt_aside *aside)
{
    uint64_t random = 0;
    if (getrandom(&random, sizeof random, 0) != (ssize_t)sizeof random)
        random = (uint64_t)getpid(); /* still safe: the name is created exclusively */
    return pt_arena_format(aside->arena, "%s/%s%016" PRIx64 SUFFIX, aside->folder, aside->stem, random);
}

bool pt_aside_adopt(struct pt_aside *aside, const char *path)
{
    /* NFS locks a file only if it is open for writing. */
    int flags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    int fd = open(path, O_WRONLY | flags);
    if (fd < 0 && (errno == EISDIR || errno == EACCES))
        fd = open(path, O_RDONLY | flags);
    if (fd < 0)
        return false;
    /* By the time that the lock is free, its owner may have given the file its final name. */
    struct stat locked;
    struct stat named;
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 || fstat(fd, &locked) != 0 || lstat(path, &named) != 0 ||
        named.st_ino != locked.st_ino || locked.st_uid != geteuid()) {
        close(fd);
        errno = EBUSY;
        return false;
    }
    aside->path = path;
    aside->lock = fd;
    return true;
}

/* It is renamed first, so that a live owner cannot commit what is half removed. */
static bool remove_if_abandoned(const struct pt_aside *aside, const char *name)
{
    struct pt_aside left = *aside;
    const char *path = pt_arena_format(aside->arena, "%s/%s", aside->folder, name);
    const char *doomed = path ? new_path(aside) : NULL;
    if (doomed && pt_aside_adopt(&left, path) && rename(path, doomed) == 0) {
        left.path = doomed;
        pt_aside_remove(&left);
    }
    pt_aside_release(&left);
    return doomed != NULL;
}

bool pt_aside_init(struct pt_aside *aside, const char *folder, const char *key, struct pt_arena *arena)
{
    const char *stem = pt_arena_format(arena, PREFIX "%016" PRIx64 "-", pt_hash(key, strlen(key)).low);
    *aside = (struct pt_aside){.arena = arena, .folder = folder, .stem = stem};
    return stem != NULL;
}

static const char *next_aside(DIR *listing, const char *stem)
{
    const struct dirent *entry = readdir(listing);
    while (entry && !(pt_after_prefix(entry->d_name, stem) && pt_ends_with(entry->d_name, SUFFIX)))
        entry = readdir(listing);
    return entry ? entry->d_name : NULL;
}

bool pt_aside_sweep(const struct pt_aside *aside)
{
    DIR *listing = opendir(aside->folder);
    if (!listing)
        return true;
    const char *name = next_aside(listing, aside->stem);
    while (name && remove_if_abandoned(aside, name))
        name = next_aside(listing, aside->stem);
    closedir(listing);
    return name == NULL;
}

bool pt_is_swept(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return false;
    bool is_swept = next_aside(listing, PREFIX) == NULL;
    closedir(listing);
    return is_swept;
}

int pt_aside_open_nameless(const struct pt_aside *aside, mode_t mode)
{
    /* Naming it later needs /proc. */
    return access("/proc/self/fd", X_OK) == 0 ? open(aside->folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode)
                                              : -1;
}

bool pt_name_file(int *fd, const char *path, mode_t mode)
{
    if (*fd < 0) {
        *fd = open(path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
        return *fd >= 0;
    }
    char handle[32];
    snprintf(handle, sizeof handle, "/proc/self/fd/%d", *fd);
    return linkat(AT_FDCWD, handle, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* A filesystem that has no locks lets nothing be adopted either. */
static bool hold(struct pt_aside *aside, const char *path, int lock)
{
    aside->path = path;
    aside->lock = lock;
    return lock >= 0 && (flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK);
}

bool pt_aside_make_file(struct pt_aside *aside, int *fd, mode_t mode)
{
    const char *path = new_path(aside);
    if (*fd >= 0)
        flock(*fd, LOCK_EX | LOCK_NB);
    return path && pt_name_file(fd, path, mode) && hold(aside, path, fcntl(*fd, F_DUPFD_CLOEXEC, 0));
}

bool pt_aside_make_folder(struct pt_aside *aside)
{
    const char *path = new_path(aside);
    return path && mkdir(path, 0777) == 0 &&
           hold(aside, path, open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void pt_aside_remove(struct pt_aside *aside)
{
    if (aside->path && remove(aside->path) != 0)
        nftw(aside->path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    pt_aside_release(aside);
}

void pt_aside_release(struct pt_aside *aside)
{
    if (aside->path && aside->lock >= 0)
        close(aside->lock);
    aside->path = NULL;
}
