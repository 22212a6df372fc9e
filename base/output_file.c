#include <unistd.h>

#include "base/output_steps.h"
#include "base/text.h"

static bool name_aside(struct pt_output_file *output)
{
    return pt_aside_make_file(&output->aside, &output->sink.fd) ||
           pt_fail_errno(output->arena.findings, output->sink.name, "create it");
}

bool pt_output_file_open(struct pt_output_file *output, struct pt_destination destination,
                         struct pt_findings *findings)
{
    *output = (struct pt_output_file){
        .sink = {destination.path, -1}, .destination = destination, .arena = {.findings = findings}};
    if (pt_ends_with(destination.path, "/"))
        return pt_fail(findings, PT_BAD_OUTPUT, destination.path, NULL,
                       "names a folder, and the output is a file");
    if (!pt_output_check_replaceable(&destination, destination.path, findings) ||
        !pt_output_aside_beside(&output->aside, destination.path, &output->arena))
        return false;
    output->sink.fd = pt_aside_open_nameless(&output->aside);
    return output->sink.fd >= 0 || name_aside(output);
}

bool pt_output_file_commit(struct pt_output_file *output)
{
    struct pt_findings *findings = output->arena.findings;
    /* linkat() never replaces, so a nameless file takes a temporary name first. */
    if (!pt_sink_sync(&output->sink, findings) || !(output->aside.path || name_aside(output)) ||
        !pt_sink_close(&output->sink, findings) ||
        !pt_output_rename(output->aside.path, output->destination.path, output->destination.force, findings))
        return false;
    pt_aside_release(&output->aside);
    pt_output_sync_folder(output->aside.folder);
    return true;
}

void pt_output_file_close(struct pt_output_file *output)
{
    if (output->sink.fd >= 0)
        close(output->sink.fd);
    pt_aside_remove(&output->aside);
    pt_arena_free(&output->arena);
}
