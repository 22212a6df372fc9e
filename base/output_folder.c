#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output_steps.h"
#include "base/text.h"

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

static bool check_destination(struct pt_output_folder *output)
{
    struct pt_findings *findings = output->arena.findings;
    const char *path = output->destination.path;
    struct stat status;
    if (lstat(path, &status) != 0)
        return errno == ENOENT || pt_fail_errno(findings, path, "create it");
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return pt_fail(findings, PT_BAD_OUTPUT, path, NULL, "is a file, and the output is a folder");
    output->existed = true;
    if (!output->destination.force && !output->destination.among_others && !is_empty_folder(path))
        return pt_fail(findings, PT_OUTPUT_EXISTS, path, NULL, "already exists and is not empty");
    bool ok = true;
    for (size_t i = 0; i < output->count; i++)
        ok &= pt_output_check_replaceable(&output->destination, output->sinks[i].name, findings);
    return ok;
}

/* Creates the subfolders of `root` that `name` lies in. A link among them could lead outside, so none is
 * followed. */
static bool make_subfolders(struct pt_output_folder *output, const char *root, const char *name)
{
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *path = pt_arena_format(&output->arena, "%s/%.*s", root, (int)(slash - name), name);
        if (!path)
            return false;
        struct stat status;
        if (mkdir(path, 0777) != 0 &&
            (errno != EEXIST || lstat(path, &status) != 0 || !S_ISDIR(status.st_mode)))
            return pt_fail_errno(output->arena.findings, path, "create the folder");
    }
    return true;
}

static const char *temporary_path(struct pt_output_folder *output, size_t file)
{
    return pt_arena_format(&output->arena, "%s/%s", output->temporary, output->files[file].name);
}

static bool create_files(struct pt_output_folder *output)
{
    struct pt_findings *findings = output->arena.findings;
    /* An existing folder may be a mount point, so the files are written inside it. */
    const char *beside = output->existed ? output->destination.path
                                         : pt_output_parent(output->destination.path, &output->arena);
    const char *name = beside ? pt_output_temporary_name(beside, &output->arena) : NULL;
    if (!name)
        return false;
    if (mkdir(name, 0777) != 0)
        return pt_fail_errno(findings, output->destination.path, "create it");
    output->temporary = name;

    for (size_t i = 0; i < output->count; i++) {
        struct pt_sink *sink = &output->sinks[i];
        const char *path = temporary_path(output, i);
        if (!path || !make_subfolders(output, output->temporary, output->files[i].name))
            return false;
        sink->fd = open(path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
        if (sink->fd < 0 || ftruncate(sink->fd, (off_t)output->files[i].size) != 0)
            return pt_fail_errno(findings, sink->name, "create it");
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
    const char *separator = pt_ends_with(destination.path, "/") ? "" : "/";
    for (size_t i = 0; i < count; i++) {
        const char *name =
            pt_arena_format(&output->arena, "%s%s%s", destination.path, separator, files[i].name);
        if (!name)
            return false;
        output->sinks[output->count++] = (struct pt_sink){name, -1};
    }
    return check_destination(output) && create_files(output);
}

static bool move_files_in(struct pt_output_folder *output)
{
    const struct pt_destination *destination = &output->destination;
    const char **paths = pt_arena_alloc(&output->arena, output->count, sizeof *paths);
    if (!paths)
        return false;
    /* All that can be expected to fail comes before the first rename. */
    for (size_t i = 0; i < output->count; i++) {
        paths[i] = temporary_path(output, i);
        if (!paths[i] || !make_subfolders(output, destination->path, output->files[i].name))
            return false;
    }
    for (size_t i = 0; i < output->count; i++) {
        if (!pt_output_rename(paths[i], output->sinks[i].name, destination->force, output->arena.findings))
            return false;
    }
    pt_output_sync_folder(destination->path);
    return true;
}

bool pt_output_folder_commit(struct pt_output_folder *output)
{
    struct pt_findings *findings = output->arena.findings;
    for (size_t i = 0; i < output->count; i++) {
        struct pt_sink *sink = &output->sinks[i];
        if (fsync(sink->fd) != 0)
            return pt_fail_errno(findings, sink->name, "write it");
        int closed = close(sink->fd);
        sink->fd = -1;
        if (closed != 0)
            return pt_fail_errno(findings, sink->name, "write it");
    }
    if (output->existed)
        return move_files_in(output);

    const char *parent = pt_output_parent(output->destination.path, &output->arena);
    pt_output_sync_folder(output->temporary);
    if (!parent || !pt_output_rename(output->temporary, output->destination.path, false, findings))
        return false;
    output->temporary = NULL;
    pt_output_sync_folder(parent);
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void pt_output_folder_close(struct pt_output_folder *output)
{
    for (size_t i = 0; i < output->count; i++) {
        if (output->sinks[i].fd >= 0)
            close(output->sinks[i].fd);
    }
    if (output->temporary)
        nftw(output->temporary, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    pt_arena_free(&output->arena);
}
