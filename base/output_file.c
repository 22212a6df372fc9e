#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/output_steps.h"
#include "base/text.h"

static bool open_temporary(struct pt_output_file *output)
{
    /* A file with no name leaves nothing behind even after SIGKILL. Naming it later needs /proc. */
    if (access("/proc/self/fd", X_OK) == 0)
        output->sink.fd = open(output->folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (output->sink.fd >= 0)
        return true;
    const char *name = pt_output_temporary_name(output->folder, &output->arena);
    if (!name)
        return false;
    output->sink.fd = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    if (output->sink.fd < 0)
        return pt_fail_errno(output->arena.findings, output->sink.name, "create it");
    output->temporary = name;
    return true;
}

bool pt_output_file_open(struct pt_output_file *output, struct pt_destination destination,
                         struct pt_findings *findings)
{
    *output = (struct pt_output_file){
        .sink = {destination.path, -1}, .destination = destination, .arena = {.findings = findings}};
    if (pt_ends_with(destination.path, "/"))
        return pt_fail(findings, PT_BAD_OUTPUT, destination.path, NULL,
                       "names a folder, and the output is a file");
    if (!pt_output_check_replaceable(&destination, destination.path, findings))
        return false;
    output->folder = pt_output_parent(destination.path, &output->arena);
    return output->folder && open_temporary(output);
}

/* linkat() never replaces, so the file takes a temporary name first. */
static bool link_temporary(struct pt_output_file *output)
{
    char handle[32];
    snprintf(handle, sizeof handle, "/proc/self/fd/%d", output->sink.fd);
    const char *name = pt_output_temporary_name(output->folder, &output->arena);
    if (!name)
        return false;
    if (linkat(AT_FDCWD, handle, AT_FDCWD, name, AT_SYMLINK_FOLLOW) != 0)
        return pt_fail_errno(output->arena.findings, output->sink.name, "create it");
    output->temporary = name;
    return true;
}

bool pt_output_file_commit(struct pt_output_file *output)
{
    struct pt_findings *findings = output->arena.findings;
    if (fsync(output->sink.fd) != 0)
        return pt_fail_errno(findings, output->sink.name, "write it");
    if (!output->temporary && !link_temporary(output))
        return false;
    int closed = close(output->sink.fd);
    output->sink.fd = -1;
    if (closed != 0)
        return pt_fail_errno(findings, output->sink.name, "write it");
    if (!pt_output_rename(output->temporary, output->destination.path, output->destination.force, findings))
        return false;
    output->temporary = NULL;
    pt_output_sync_folder(output->folder);
    return true;
}

void pt_output_file_close(struct pt_output_file *output)
{
    if (output->sink.fd >= 0)
        close(output->sink.fd);
    if (output->temporary)
        unlink(output->temporary);
    pt_arena_free(&output->arena);
}
