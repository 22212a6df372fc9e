/* Sources that lie among the outputs. An output step guards only its own pack's files. */
#include <errno.h>
#include <stdio.h>

#include "base/output_steps.h"
#include "cli/batch/batch.h"
#include "cli/batch/files.h"

static bool note_if_among(struct pt_batch *batch, const struct pt_job *job, const char *place)
{
    const char *rest = pt_after_prefix(place, batch->folder);
    if (!rest || (*rest != '/' && !pt_ends_with(batch->folder, "/")))
        return true;
    rest += *rest == '/';
    const char *entry = pt_arena_format(&batch->arena, "%.*s", (int)strcspn(rest, "/"), rest);
    return entry && PT_PUSH(&batch->held, batch->findings, (struct pt_held_entry){entry, job});
}

bool pt_find_held_entries(struct pt_batch *batch)
{
    bool ok = true;
    for (size_t i = 0; ok && i < batch->jobs.count; i++) {
        const struct pt_job *job = &batch->jobs.items[i];
        if (!job->path)
            continue;
        /* A place leaves a file's link as it is. */
        const char *target = pt_real_path(job->place, &batch->arena);
        ok = target && note_if_among(batch, job, job->place) && note_if_among(batch, job, target);
    }
    return ok;
}

/* A place has a star for a part's number. */
static bool is_part_of(const char *entry, const char *name, const char *extension)
{
    const char *rest = pt_after_prefix(entry, name);
    int length = 0;
    if (rest)
        sscanf(rest, "-%*5[0-9*]-of-%*5[0-9]%n", &length);
    return length > 0 && pt_equal(rest + length, extension);
}

bool pt_check_other_sources(const struct pt_batch *batch, const struct pt_job *job, struct pt_arena *arena)
{
    const char *output = pt_job_output(batch, job, NULL, arena);
    const char *extension = batch->options->to ? batch->options->to->extension : NULL;
    for (size_t i = 0; output && i < batch->held.count; i++) {
        struct pt_held_entry held = batch->held.items[i];
        if (held.job != job &&
            (pt_equal(held.name, output) || (extension && is_part_of(held.name, job->name, extension))))
            return pt_fail_advised(job->findings, PT_BAD_OUTPUT, "Give -o a folder that holds no source.",
                                   pt_output_join(batch->options->output, held.name, arena), NULL,
                                   "is an input of this batch, as %s, and inputs are never replaced",
                                   held.job->source);
    }
    return output != NULL;
}
