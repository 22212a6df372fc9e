
#include <errno.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/output_steps.h"

#define ACCESS_LIST "system.posix_acl_access"

enum { MAX_ACCESS_LIST_BYTES = 4096 };

/* Sets `*path` to the file whose access is inherited, or to NULL. */
static bool find_predecessor(const struct pt_destination *destination, const char *folder, const char **path,
                             struct stat *status, struct pt_arena *arena)
{
    for (const char *const *next = destination->superseded; destination->force; next++) {
        if (stat(*path, status) == 0)
            return true;
        if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
            return pt_fail_errno(arena->findings, *path, "examine it");
        if (!next || !*next)
            break;
        *path = pt_output_join(folder, *next, arena);
        if (!*path)
            return false;
    }
    *path = NULL;
    return true;
}

mode_t pt_output_first_mode(const struct pt_destination *destination, const char *folder, const char *path,
                            struct pt_arena *arena)
{
    struct stat status;
    if (!find_predecessor(destination, folder, &path, &status, arena))
        return 0;
    return path ? 0600 : 0666;
}

/* A list that the folder handed down is dropped too. False if the two lists may now differ. */
static bool copy_access_list(int fd, const char *path)
{
    char list[MAX_ACCESS_LIST_BYTES];
    ssize_t size = getxattr(path, ACCESS_LIST, list, sizeof list);
    if (size >= 0)
        return fsetxattr(fd, ACCESS_LIST, list, (size_t)size, 0) == 0;
    return errno == ENOTSUP ||
           (errno == ENODATA && (fremovexattr(fd, ACCESS_LIST) == 0 || errno == ENODATA || errno == ENOTSUP));
}

bool pt_output_inherit_access(const struct pt_sink *sink, const struct pt_destination *destination,
                              const char *folder, const char *path, struct pt_arena *arena)
{
    struct stat old;
    if (!find_predecessor(destination, folder, &path, &old, arena))
        return false;
    if (!path)
        return true;
    mode_t mode = old.st_mode & 0777;
    /* Only root may give a file away. The group's bits are the old group's, or with a list the mask of that.
     */
    bool same_group =
        fchown(sink->fd, old.st_uid, old.st_gid) == 0 || fchown(sink->fd, (uid_t)-1, old.st_gid) == 0;
    if (!same_group || !copy_access_list(sink->fd, path))
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
    /* FAT and the like give every file one mode, and refuse another. */
    struct stat now;
    return fchmod(sink->fd, mode) == 0 ||
           (fstat(sink->fd, &now) == 0 && !(now.st_mode & 0777 & ~old.st_mode)) ||
           pt_fail_errno(arena->findings, sink->name, "give it the earlier file's permissions");
}
