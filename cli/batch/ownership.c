#include "cli/batch/ownership.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output_steps.h"
#include "cli/batch/files.h"
#include "formats/model/projector.h"

bool pt_save_record(struct pt_work *work, const struct pt_record *record)
{
    struct pt_text text = {.findings = work->job->findings};
    pt_format_record(record, &text);
    bool ok = pt_replace_file(work->record_path, work->batch->is_swept, &text);
    pt_text_free(&text);
    return ok;
}

bool pt_record_file(struct pt_work *work, struct pt_record *record, const char *name)
{
    return name && PT_PUSH(&record->files, work->job->findings, (struct pt_recorded_file){.name = name});
}

const char *pt_recorded_name(struct pt_work *work, const struct pt_plan *plan, size_t index)
{
    const char *name = plan->files.items[index].name;
    return plan->options.writer->extension ? name : pt_output_join(work->job->name, name, &work->arena);
}

static bool is_recorded(const struct pt_record *record, const char *name)
{
    for (size_t i = 0; i < record->files.count; i++) {
        if (pt_equal(record->files.items[i].name, name))
            return true;
    }
    return false;
}

/* A record gives leave to replace only the files that it lists. The others must be free, and join the list
 * before they appear, in case the run is killed. */
static bool claim_new_files(struct pt_work *work, const struct pt_plan *plan)
{
    struct pt_record *earlier = &work->earlier;
    for (size_t i = 0; i < plan->files.count; i++) {
        const char *name = pt_recorded_name(work, plan, i);
        const char *path = name ? pt_output_join(work->folder, name, &work->arena) : NULL;
        if (path && is_recorded(earlier, name))
            continue;
        struct pt_destination destination = {.force = work->batch->options->force};
        if (!path || !pt_output_check_replaceable(&destination, path, work->job->findings) ||
            !pt_record_file(work, earlier, name))
            return false;
    }
    return true;
}

/* Until the new output has its record, the old one's digests would take it for a user's edit. */
static bool reopen_record(struct pt_work *work)
{
    struct pt_record open = work->earlier;
    open.complete = false;
    work->reopened = pt_save_record(work, &open);
    return work->reopened;
}

bool pt_claim_output(struct pt_work *work)
{
    const struct pt_plan *plan = work->exporting ? work->outcome.result : NULL;
    if (work->owns_output)
        return (!plan || work->earlier.files.count == 0 || claim_new_files(work, plan)) &&
               reopen_record(work);
    bool listed = true;
    for (size_t i = 0; plan && listed && i < plan->files.count; i++)
        listed = pt_record_file(work, &work->record, pt_recorded_name(work, plan, i));
    work->claimed = listed && pt_save_record(work, &work->record);
    work->record.files.count = 0;
    return work->claimed;
}

static bool is_output_as_it_was(struct pt_work *work)
{
    struct pt_stamp stamp;
    return pt_stamp_outputs(work->folder, &work->earlier, &stamp, &work->arena) &&
           pt_digest_equal(stamp.digest, work->earlier.output_stamp);
}

void pt_withdraw_claim(struct pt_work *work)
{
    if (work->claimed)
        unlink(work->record_path);
    work->earlier.files.count = work->listed_before;
    if (work->reopened && work->earlier.complete && is_output_as_it_was(work))
        pt_save_record(work, &work->earlier);
}

/* Anyone may edit a record, so only what an export of this name can write counts. */
static const char *as_planned(const char *file, const char *name, const char *extension)
{
    const char *of_projector = pt_after_prefix(pt_after_prefix(file, PT_PROJECTOR_PREFIX), name);
    if (of_projector && extension && pt_equal(of_projector, extension))
        return file;
    const char *rest = pt_after_prefix(file, name);
    if (!rest || !extension)
        return rest && *rest == '/' ? rest + 1 : NULL;
    int length = 0;
    sscanf(rest, "-%*5[0-9]-of-%*5[0-9]%n", &length);
    return pt_equal(rest + length, extension) ? file : NULL;
}

static bool check_ownership(struct pt_work *work)
{
    const char *path = work->options.output;
    struct stat status;
    if (work->options.force || lstat(path, &status) != 0 ||
        (S_ISDIR(status.st_mode) && !work->earlier.source))
        return true;
    if (work->earlier.source)
        return pt_fail(work->job->findings, PT_OUTPUT_EXISTS, path, NULL,
                       "is the output of another source, %s", work->earlier.source);
    return pt_fail(work->job->findings, PT_OUTPUT_EXISTS, path, NULL, "already exists, and %s",
                   work->exporting ? "no batch has a record of it"
                                   : "is neither this source's container nor a batch's earlier output");
}

/* A batch makes no links, and what one leads to is not the batch's. */
static bool check_is_no_link(struct pt_work *work)
{
    struct stat status;
    return work->batch->options->force || lstat(work->options.output, &status) != 0 ||
           !S_ISLNK(status.st_mode) ||
           pt_fail_advised(work->job->findings, PT_OUTPUT_EXISTS,
                           "Remove the link to keep what it leads to, or give --force to replace that.",
                           work->options.output, NULL, "is a link, which no batch wrote");
}

bool pt_is_output_untouched(struct pt_work *work)
{
    struct pt_stamp stamp;
    return pt_stamp_outputs(work->folder, &work->earlier, &stamp, &work->arena) &&
           pt_stamp_holds(&stamp, work->earlier.output_stamp, work->recorded_at);
}

/* A file that is gone is no loss. */
static bool check_unedited(struct pt_work *work)
{
    const struct pt_record *earlier = &work->earlier;
    if (work->batch->options->force || !work->owns_output || !earlier->complete ||
        pt_is_output_untouched(work))
        return true;
    for (size_t i = 0; i < earlier->files.count; i++) {
        const char *path = pt_output_join(work->folder, earlier->files.items[i].name, &work->arena);
        struct stat status;
        if (!path)
            return false;
        if (lstat(path, &status) != 0 && errno == ENOENT)
            continue;
        if (!pt_is_as_recorded(path, earlier, i, &work->pass.run, work->job->findings))
            return pt_findings_ok(work->job->findings) &&
                   pt_fail_advised(work->job->findings, PT_OUTPUT_EXISTS,
                                   "Move it away to keep it, or give --force to replace it.", path, NULL,
                                   "is no longer what the batch wrote");
    }
    return true;
}

static bool list_superseded(struct pt_work *work)
{
    if (!work->exporting || !work->owns_output || work->earlier.files.count == 0)
        return true;
    const struct pt_record *earlier = &work->earlier;
    const char **files = pt_arena_alloc(&work->arena, earlier->files.count + 1, sizeof *files);
    for (size_t i = 0, count = 0; files && i < earlier->files.count; i++) {
        files[count] = as_planned(earlier->files.items[i].name, work->job->name, work->options.to->extension);
        count += files[count] != NULL;
    }
    work->options.superseded = files;
    return files != NULL;
}

bool pt_may_write_output(struct pt_work *work)
{
    work->listed_before = work->earlier.files.count;
    work->options.spares_unlisted = !work->options.force;
    work->options.force |= work->owns_output;
    return check_ownership(work) && check_is_no_link(work) && check_unedited(work) && list_superseded(work);
}
