#include <errno.h>
#include <unistd.h>

#include "base/output_steps.h"
#include "base/text.h"

static bool name_aside(struct pt_output_file *output, mode_t mode)
{
    return pt_aside_make_file(&output->aside, &output->sink.fd, mode) ||
           pt_fail_errno(output->arena.findings, output->sink.name, "create it");
}

static const char *find_target(const struct pt_destination *destination, const char *folder,
                               struct pt_arena *arena)
{
    const char *path = destination->path;
    const char *target = pt_output_find_target(path, arena);
    if (!target || target == path)
        return target;
    struct stat linked;
    bool exists = stat(target, &linked) == 0;
    for (const char *const *name = destination->superseded; exists && name && *name; name++) {
        const char *part = pt_output_join(folder, *name, arena);
        struct stat status;
        if (!part)
            return NULL;
        if (stat(part, &status) == 0 && status.st_dev == linked.st_dev && status.st_ino == linked.st_ino)
            return path; /* that part is about to be removed */
    }
    return target;
}

bool pt_output_file_open(struct pt_output_file *output, struct pt_destination destination,
                         struct pt_findings *findings)
{
    *output = (struct pt_output_file){
        .sink = {destination.path, .fd = -1}, .destination = destination, .arena = {.findings = findings}};
    struct pt_arena *arena = &output->arena;
    if (pt_ends_with(destination.path, "/"))
        return pt_fail(findings, PT_BAD_OUTPUT, destination.path, NULL,
                       "names a folder, and the output is a file");
    if (!pt_output_check_replaceable(&destination, destination.path, findings))
        return false;
    const char *folder = pt_output_parent(destination.path, arena);
    output->target = folder ? find_target(&destination, folder, arena) : NULL;
    mode_t mode = output->target ? pt_output_first_mode(&destination, folder, output->target, arena) : 0;
    bool is_swept = destination.is_swept && output->target == destination.path;
    if (!mode || !pt_output_aside_beside(&output->aside, output->target, arena) ||
        !(is_swept || pt_aside_sweep(&output->aside)))
        return false;
    output->sink.fd = pt_aside_open_nameless(&output->aside, mode);
    return output->sink.fd >= 0 || name_aside(output, mode);
}

/* They go last, so that a run that fails or is killed has lost nothing. */
static bool remove_superseded(struct pt_output_file *output, const char *folder)
{
    for (const char *const *name = output->destination.superseded; name && *name; name++) {
        const char *path = pt_output_join(folder, *name, &output->arena);
        if (!path || (unlink(path) != 0 && errno != ENOENT))
            return path &&
                   pt_fail_errno(output->arena.findings, path, "remove this part of the earlier model");
    }
    return true;
}

bool pt_output_file_commit(struct pt_output_file *output)
{
    struct pt_findings *findings = output->arena.findings;
    const struct pt_destination *destination = &output->destination;
    const char *folder = pt_output_parent(destination->path, &output->arena);
    /* linkat() never replaces, so a nameless file takes a temporary name first. */
    if (!folder || !pt_sink_sync(&output->sink, findings) || !(output->aside.path || name_aside(output, 0)) ||
        !pt_output_inherit_access(&output->sink, destination, folder, output->target, &output->arena) ||
        !pt_sink_close(&output->sink, findings) ||
        !pt_output_rename(output->aside.path, output->target, destination->force, findings))
        return false;
    pt_aside_release(&output->aside);
    pt_output_sync_folder(output->aside.folder);
    return remove_superseded(output, folder);
}

void pt_output_file_close(struct pt_output_file *output)
{
    if (output->sink.fd >= 0)
        close(output->sink.fd);
    pt_aside_remove(&output->aside);
    pt_arena_free(&output->arena);
}
