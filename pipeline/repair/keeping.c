#include "pipeline/repair/keeping.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/output_steps.h"
#include "formats/files/paths.h"

static bool find_in_cache(struct pt_keeping *keeping, const char *name)
{
    const struct pt_download *download = &keeping->comparison->download;
    struct pt_arena *arena = keeping->arena;
    const char *digest = keeping->file->listed->digest;
    const char *home = pt_arena_format(arena, "%s/%s", download->where, download->home);
    const char *entry = home ? pt_absolute_path(home, false, arena) : NULL;
    if (!entry)
        return false;
    const char *own = pt_last_name(entry);
    keeping->lock_path =
        pt_arena_format(arena, "%.*s.locks/%s/%s.lock", (int)(own - entry), entry, own, digest);
    keeping->draft_folder = pt_arena_format(arena, "%s/blobs", entry);
    keeping->draft_prefix = "";
    struct stat status;
    bool exists = lstat(keeping->path, &status) == 0;
    /* Where there are no links, a snapshot holds the files themselves. */
    if (exists && !S_ISLNK(status.st_mode))
        return keeping->lock_path && keeping->draft_folder;
    /* The link is made as soon as the blob is whole. */
    keeping->downloaded = exists ? (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9 : 0;
    keeping->target = pt_arena_format(arena, "%s/blobs/%s", entry, digest);
    keeping->link_text = pt_arena_format(arena, "%sblobs/%s", download->home, digest);
    for (; keeping->link_text && (name = strchr(name, '/')); name++)
        keeping->link_text = pt_arena_format(arena, "../%s", keeping->link_text);
    return keeping->lock_path && keeping->draft_folder && keeping->target && keeping->link_text;
}

static bool find_in_local_dir(struct pt_keeping *keeping, const char *name)
{
    const struct pt_download *download = &keeping->comparison->download;
    struct pt_arena *arena = keeping->arena;
    const char *stem =
        pt_arena_format(arena, "%s/%s%s%s", download->where, download->home, download->inner, name);
    keeping->metadata = stem ? pt_arena_format(arena, "%s" PT_METADATA_SUFFIX, stem) : NULL;
    keeping->lock_path = stem ? pt_arena_format(arena, "%s.lock", stem) : NULL;
    keeping->downloaded = pt_read_local_dir_record(&download->folder, keeping->metadata, arena).seconds;
    return keeping->metadata && keeping->lock_path;
}

/* A clone brings its links along, and a new file must not follow one out of the folder. */
static bool check_stays_inside(const struct pt_download *download, const char *name, struct pt_arena *arena)
{
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *folder = pt_arena_format(arena, "%.*s", (int)(slash - name), name);
        if (!folder)
            return false;
        if (pt_folder_look(&download->folder, folder).is_link)
            return pt_fail_advised(arena->findings, PT_BAD_OUTPUT,
                                   "To fetch it into that place, repair the linked folder itself.", name,
                                   NULL, "is missing, and its folder %s is a link", folder);
    }
    return true;
}

bool pt_find_keeping(struct pt_keeping *keeping, const struct pt_comparison *comparison,
                     const struct pt_compared_file *file, bool follows_link, struct pt_arena *arena)
{
    const struct pt_download *download = &comparison->download;
    const char *name = file->local ? file->local : file->name;
    const char *path = pt_output_join(download->where, name, arena);
    *keeping =
        (struct pt_keeping){comparison, file, arena, path, path, .draft_prefix = ".packtool-", .lock = -1};
    if (!path || (!file->local && !check_stays_inside(download, name, arena)))
        return false;
    /* A renamed copy is no file of the downloader's. */
    bool is_kept = download->inner && pt_equal(name, file->name);
    if (is_kept && download->keeper == PT_KEEPER_HUB_CACHE)
        return find_in_cache(keeping, name);
    keeping->target = follows_link ? pt_output_find_target(path, arena) : path;
    keeping->draft_folder = keeping->target ? pt_output_parent(keeping->target, arena) : NULL;
    return keeping->draft_folder &&
           (!is_kept || download->keeper != PT_KEEPER_LOCAL_DIR || find_in_local_dir(keeping, name));
}

/* Those that `path` lies in. */
static bool make_folders(const char *path, struct pt_arena *arena)
{
    char *copy = path ? pt_arena_string(arena, path) : NULL;
    for (char *slash = copy; slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (access(copy, F_OK) != 0 && mkdir(copy, 0777) != 0 && errno != EEXIST)
            return pt_fail_errno(arena->findings, copy, "create the folder");
    }
    return copy != NULL;
}

bool pt_begin_keeping(struct pt_keeping *keeping, const struct pt_run *run)
{
    struct pt_arena *arena = keeping->arena;
    if (!make_folders(keeping->path, arena) ||
        (*keeping->draft_prefix == '\0' &&
         !make_folders(pt_output_join(keeping->draft_folder, "", arena), arena)))
        return false;
    if (!keeping->lock_path)
        return true;
    if (!make_folders(keeping->lock_path, arena))
        return false;
    /* The file stays, and the others of a group that shares the cache must be able to open it. */
    keeping->lock = open(keeping->lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0664);
    if (keeping->lock < 0)
        return pt_fail_errno(arena->findings, keeping->lock_path, "open the lock");
    (void)fchmod(keeping->lock, 0664);
    /* A signal would not end a wait within flock(), which is restarted. */
    while (flock(keeping->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (!pt_run_progress(run, 0, 1, arena->findings))
            return false;
        nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    }
    return true;
}

void pt_end_keeping(struct pt_keeping *keeping)
{
    if (keeping->lock >= 0)
        close(keeping->lock);
    keeping->lock = -1;
}

/* The lock makes this name ours. */
static const char *link_aside(const struct pt_keeping *keeping)
{
    return pt_arena_format(keeping->arena, "%s.link", keeping->target);
}

bool pt_check_keeping(const struct pt_keeping *keeping, const struct pt_file *file)
{
    struct stat status;
    /* A link that the user has led elsewhere stays. */
    if (keeping->link_text && stat(keeping->target, &status) == 0 && status.st_ino == file->inode) {
        const char *link = link_aside(keeping);
        return link && lstat(link, &status) != 0 && !pt_was_written_after(file, keeping->downloaded);
    }
    struct pt_aside aside;
    if (!keeping->metadata || !pt_output_aside_beside(&aside, keeping->metadata, keeping->arena) ||
        !pt_aside_sweep(&aside))
        return true;
    struct pt_local_dir_record record =
        pt_read_local_dir_record(&keeping->comparison->download.folder, keeping->metadata, keeping->arena);
    return record.etag && pt_equal(record.etag, keeping->file->listed->digest) && record.seconds > 0 &&
           !pt_was_written_after(file, record.seconds);
}

static bool write_metadata(const struct pt_keeping *keeping)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const char *text =
        pt_arena_format(keeping->arena, "%s\n%s\n%lld.%06ld\n", keeping->comparison->repository->commit,
                        keeping->file->listed->digest, (long long)now.tv_sec, now.tv_nsec / 1000);
    if (!text)
        return false;
    struct pt_findings *findings = keeping->arena->findings;
    struct pt_output_file output;
    bool ok =
        pt_output_file_open(&output, (struct pt_destination){keeping->metadata, .force = true}, findings) &&
        pt_sink_write(&output.sink, 0, text, strlen(text), findings) && pt_output_file_commit(&output);
    pt_output_file_close(&output);
    return ok;
}

/* The link is made anew even if it was right, since its time says when the blob was last whole. */
static bool write_link(const struct pt_keeping *keeping)
{
    struct pt_findings *findings = keeping->arena->findings;
    const char *aside = link_aside(keeping);
    if (!aside)
        return false;
    unlink(aside);
    if (symlink(keeping->link_text, aside) == 0)
        return pt_output_rename(aside, keeping->path, true, findings);
    return errno == EPERM || errno == ENOTSUP
               ? pt_output_rename(keeping->target, keeping->path, true, findings)
               : pt_fail_errno(findings, keeping->path, "link it to its blob");
}

bool pt_record_keeping(const struct pt_keeping *keeping)
{
    return keeping->metadata ? write_metadata(keeping) : !keeping->link_text || write_link(keeping);
}
