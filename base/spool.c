#include "base/spool.h"

#include <fcntl.h>
#include <unistd.h>

/* /tmp is often memory, and a model is large. */
static const char *temporary_folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : access("/var/tmp", W_OK | X_OK) == 0 ? "/var/tmp" : "/tmp";
}

static bool create(struct pt_spool *spool, struct pt_arena *arena)
{
    const char *folder = temporary_folder();
    char *path = pt_arena_format(arena, "%s/.packtool-XXXXXX", folder);
    spool->sink.name = pt_arena_format(arena, "the temporary copy in %s (TMPDIR moves it)", folder);
    if (!path || !spool->sink.name)
        return false;
    spool->sink.fd = open(folder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    if (spool->sink.fd < 0) { /* not every filesystem has O_TMPFILE */
        spool->sink.fd = mkostemp(path, O_CLOEXEC);
        if (spool->sink.fd < 0)
            return pt_fail_errno(arena->findings, spool->sink.name, "create it");
        unlink(path);
    }
    return true;
}

bool pt_spool_check_room(struct pt_spool *spool, uint64_t bytes, struct pt_arena *arena)
{
    return (spool->sink.fd >= 0 || create(spool, arena)) &&
           pt_sink_check_space(&spool->sink, bytes, arena->findings);
}

bool pt_spool_grow(struct pt_spool *spool, uint64_t bytes, struct pt_arena *arena)
{
    if (!pt_spool_check_room(spool, bytes, arena))
        return false;
    spool->size += bytes;
    return ftruncate(spool->sink.fd, (off_t)spool->size) == 0 ||
           pt_fail_errno(arena->findings, spool->sink.name, "write it");
}

void pt_spool_close(struct pt_spool *spool)
{
    if (spool->sink.fd >= 0)
        close(spool->sink.fd);
    spool->sink.fd = -1;
}
