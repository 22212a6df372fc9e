#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/output_merge.h"
#include "base/output_steps.h"

static bool is_empty_folder(const char *path)
{
    DIR *listing = opendir(path);
    if (!listing)
        return false;
    int entries = 0;
    while (entries <= 2 && readdir(listing))
        entries++;
    closedir(listing);
    return entries <= 2; /* "." and ".." */
}

static bool check_subfolders(struct pt_output_folder *output)
{
    bool ok = true;
    for (size_t i = 0; ok && i < output->count; i++)
        ok = pt_output_subfolders(output->destination.path, output->files[i].name, false, &output->arena);
    for (const char *const *name = output->destination.superseded; ok && name && *name; name++)
        ok = pt_output_subfolders(output->destination.path, *name, false, &output->arena);
    return ok;
}

static bool prepare_destination(struct pt_output_folder *output)
{
    struct pt_findings *findings = output->arena.findings;
    const struct pt_destination *destination = &output->destination;
    const char *path = destination->path;
    struct stat status;
    if (lstat(path, &status) != 0)
        return errno == ENOENT ? pt_output_aside_beside(&output->aside, path, &output->arena) &&
                                     (destination->is_swept || pt_aside_sweep(&output->aside))
                               : pt_fail_errno(findings, path, "create it");
    if (!pt_output_follow_link(path, &status, findings))
        return false;
    if (!S_ISDIR(status.st_mode))
        return pt_fail(findings, PT_BAD_OUTPUT, path, NULL, "is a file, and the output is a folder");
    output->existed = true;
    /* It may be a mount point, so the files are written inside it. */
    const char *key = destination->among_others && output->count > 0 ? output->files[0].name : "";
    if (!pt_aside_init(&output->aside, path, key, &output->arena) || !pt_aside_sweep(&output->aside) ||
        !pt_undo_killed_merge(&output->aside))
        return false;
    if (!destination->force && !destination->among_others && !is_empty_folder(path))
        return pt_fail(findings, PT_OUTPUT_EXISTS, path, NULL, "already exists and is not empty");
    bool ok = true;
    for (size_t i = 0; i < output->count; i++)
        ok &= pt_output_check_replaceable(destination, output->sinks[i].name, findings);
    return ok && check_subfolders(output);
}

static bool size_file(struct pt_output_folder *output, size_t index)
{
    return ftruncate(output->sinks[index].fd, (off_t)output->files[index].size) == 0 ||
           pt_fail_errno(output->arena.findings, output->sinks[index].name, "create it");
}

/* 0 after a failure. */
static mode_t first_mode(struct pt_output_folder *output, size_t index)
{
    return pt_output_first_mode(&output->destination, output->destination.path, output->sinks[index].name,
                                &output->arena);
}

/* Gives a file its name in the aside folder, and creates it if it is not open yet. */
static bool name_file(struct pt_output_folder *output, size_t index)
{
    struct pt_aside *aside = &output->aside;
    struct pt_sink *sink = &output->sinks[index];
    const char *name = output->files[index].name;
    const char *path =
        output->existed ? pt_merge_new_path(aside, index) : pt_output_join(aside->path, name, &output->arena);
    bool is_new = sink->fd < 0;
    mode_t mode = is_new ? first_mode(output, index) : 0;
    if (!path || (is_new && !mode) ||
        !(output->existed || pt_output_subfolders(aside->path, name, true, &output->arena)))
        return false;
    if (!pt_name_file(&sink->fd, path, mode))
        return pt_fail_errno(output->arena.findings, sink->name, "create it");
    if (!is_new)
        return true;
    /* A folder may have more files than the process may hold open. */
    sink->parked_at = pt_fd_is_scarce(sink->fd) ? path : NULL;
    return size_file(output, index) && (!sink->parked_at || pt_sink_close(sink, output->arena.findings));
}

static bool name_files(struct pt_output_folder *output)
{
    bool ok = pt_aside_make_folder(&output->aside) ||
              pt_fail_errno(output->arena.findings, output->destination.path, "create it");
    for (size_t i = 0; ok && i < output->count; i++)
        ok = name_file(output, i);
    return ok;
}

/* A nameless file lives only while it is open, so where descriptors run short the files have names at once.
 */
static bool create_files(struct pt_output_folder *output)
{
    for (size_t i = 0; i < output->count; i++) {
        mode_t mode = first_mode(output, i);
        if (!mode)
            return false;
        int fd = output->sinks[i].fd = pt_aside_open_nameless(&output->aside, mode);
        if (fd >= 0 && !size_file(output, i))
            return false;
        if (fd < 0 || pt_fd_is_scarce(fd))
            return name_files(output);
    }
    return true;
}

bool pt_output_folder_open(struct pt_output_folder *output, struct pt_destination destination,
                           const struct pt_file *files, size_t count, struct pt_findings *findings)
{
    *output = (struct pt_output_folder){
        .files = files, .destination = destination, .arena = {.findings = findings}};
    output->sinks = pt_arena_alloc(&output->arena, count, sizeof *output->sinks);
    if (!output->sinks)
        return false;
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const char *name = pt_output_join(destination.path, files[i].name, &output->arena);
        if (!name)
            return false;
        output->sinks[output->count++] = (struct pt_sink){name, .fd = -1};
        if (!pt_add(bytes, files[i].size, &bytes))
            bytes = UINT64_MAX;
    }
    return prepare_destination(output) && pt_output_check_space(destination.path, bytes, &output->arena) &&
           create_files(output);
}

static bool rename_folder(struct pt_output_folder *output)
{
    pt_output_sync_folder(output->aside.path);
    if (!pt_output_rename(output->aside.path, output->destination.path, false, output->arena.findings))
        return false;
    pt_aside_release(&output->aside);
    return true;
}

static bool finish_file(struct pt_output_folder *output, struct pt_sink *sink)
{
    struct pt_findings *findings = output->arena.findings;
    if (sink->parked_at)
        sink->fd = open(sink->parked_at, O_WRONLY | O_CLOEXEC);
    return (sink->fd >= 0 || pt_fail_errno(findings, sink->name, "write it")) &&
           (!sink->parked_at || pt_sink_sync(sink, findings)) &&
           pt_output_inherit_access(sink, &output->destination, output->destination.path, sink->name,
                                    &output->arena) &&
           pt_sink_close(sink, findings);
}

bool pt_output_folder_commit(struct pt_output_folder *output)
{
    struct pt_findings *findings = output->arena.findings;
    bool ok = true;
    for (size_t i = 0; ok && i < output->count; i++)
        ok = output->sinks[i].parked_at || pt_sink_sync(&output->sinks[i], findings);
    ok = ok && (output->aside.path || name_files(output));
    for (size_t i = 0; ok && i < output->count; i++)
        ok = finish_file(output, &output->sinks[i]);
    if (ok && output->existed)
        ok = check_subfolders(output) &&
             pt_merge_files(&output->aside, output->files, output->count, &output->destination);
    else if (ok)
        ok = rename_folder(output);
    if (ok)
        pt_output_sync_folder(output->aside.folder);
    return ok;
}

void pt_output_folder_close(struct pt_output_folder *output)
{
    for (size_t i = 0; i < output->count; i++) {
        if (output->sinks[i].fd >= 0)
            close(output->sinks[i].fd);
    }
    pt_aside_remove(&output->aside);
    pt_arena_free(&output->arena);
}
